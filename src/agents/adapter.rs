//! All that the rest of the code knows of an agent. Each file in [`adapters`](super::adapters) fills
//! this in for one.

use std::path::Path;

use serde_json::Value;

use super::adapters::generic;
use super::hook::event::{Event, Payload};
use super::hook::fields::Fields;
use super::hook::reply::Answer;
use super::setup::{Goal, SettingsFile};
use super::source::Source;
use crate::Result;
use crate::sys::life::Life;

pub(crate) type Agent = &'static Adapter;

pub(crate) struct Adapter {
    /// Its command, its word in Interlock's commands, and the start of its actors' names.
    pub(crate) code: &'static str,
    pub(crate) title: &'static str,
    pub(super) settings: Settings,
    pub(super) shell: Shell,
    /// Translates what it has sent. An event or a tool that does not matter is no error.
    pub(super) read: fn(&Payload<'_>) -> Result<Event>,
    /// What the hook prints, a value a line.
    pub(super) write: fn(&Answer<'_>) -> Vec<Value>,
    /// Whether it has sent this payload to a hook in another agent's settings.
    pub(super) is_sender: fn(&Fields<'_>) -> bool,
    /// Whether one process holds conversations side by side.
    pub(super) has_many_conversations: bool,
    /// Runs at the start of a conversation, and may have a line for the user.
    pub(super) on_start: fn(Source, Option<&Life>) -> Result<Option<String>>,
    pub(super) mcp: Option<McpClient>,
}

pub(super) struct Settings {
    /// Below the home folder.
    pub(super) folder: &'static str,
    /// The variable that moves that folder, and where it then is below the variable's.
    pub(super) moved_by: Option<(&'static str, &'static str)>,
    /// The file for the hooks, below that folder.
    pub(super) user_file: &'static str,
    /// The same below a checkout's top.
    pub(super) project_file: &'static str,
    pub(super) form: Form,
    /// What `setup` changes besides the user's hooks.
    pub(super) other_files: fn(Goal) -> Result<OtherFiles>,
    /// The file below `folder`, and those of a project, that can turn the hooks off.
    pub(super) switch_files: (&'static str, &'static [&'static str]),
    /// The key in such a file that does so.
    pub(super) switch_that_is_off: fn(SettingsFile) -> Option<&'static str>,
    /// Whether the user has turned on Interlock's plugin.
    pub(super) has_plugin: fn() -> bool,
    /// What else keeps it from being guarded, given the hooks that it has.
    pub(super) trouble: fn(&[Installed<'_>]) -> Result<Option<Trouble>>,
}

pub(super) enum Form {
    /// Commands, under the key `hooks` of a JSON file.
    Commands(Commands),
    /// A JavaScript module that is all Interlock's, and speaks the [generic] protocol.
    Module(&'static str),
}

pub(super) struct Commands {
    /// Each with the tools that it is for, or an empty text.
    pub(super) events: &'static [(&'static str, &'static str)],
    /// Those in which Interlock can make and remove the agent's worktrees.
    pub(super) worktree_events: &'static [&'static str],
    pub(super) layout: Layout,
    pub(super) allows_comments: bool,
    /// Whether a hook that fails stops the tool, so that a missing program would stop all work.
    pub(super) must_succeed: bool,
    /// Whether a payload lacks its event's name, which the command then has to give.
    pub(super) names_the_event: bool,
    /// From a shell command and its event.
    pub(super) handler: fn(String, &str) -> Value,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// An event has groups, each with a `matcher` and its handlers as `hooks`.
    Groups,
    /// An event has handlers, each with its `matcher`, and the file has a `version`.
    Handlers,
}

#[derive(Default)]
pub(super) struct OtherFiles {
    pub(super) files: Vec<SettingsFile>,
    /// For the user, on what is left alone.
    pub(super) note: Option<String>,
}

/// One of Interlock's handlers in a settings file.
pub(super) struct Installed<'a> {
    pub(super) file: &'a Path,
    pub(super) event: &'a str,
    pub(super) group: &'a Value,
    /// The positions of the group, and of the handler in it.
    pub(super) place: (usize, usize),
}

/// What is wrong, and what to do about it.
pub(super) type Trouble = (String, String);

/// How its shell commands are known for its own, and get guarded Git.
pub(super) struct Shell {
    /// A variable that is set in all of them.
    pub(super) marker: Option<&'static str>,
    /// The variables that name the conversation, and the subagent.
    pub(super) session: Option<&'static str>,
    pub(super) thread: Option<&'static str>,
    pub(super) prefix: Prefix,
    /// For the user, if tracing takes more than `setup`. `FILE` stands for the start-up file of Bash.
    pub(super) trace_note: Option<&'static str>,
    /// Whether they may be unable to write to the Git folder.
    pub(super) is_sandboxed: bool,
    /// Whether the command in this payload is sure to get the same shell as the agent's others.
    pub(super) is_the_usual: fn(&Fields<'_>) -> bool,
}

/// Which commands the first hook changes, so that they find guarded Git.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefix {
    Never,
    /// Those that name Git, unless a start-up file has seen to it.
    AsLastResort,
    ForGit,
    /// All that may write. The agent's permission rules overlook the prefix.
    ForWriters,
}

pub(super) struct McpClient {
    /// The start of the name that it gives a server.
    pub(super) name: &'static str,
    /// The longest answer that its model gets whole.
    pub(super) page: usize,
}

impl Adapter {
    pub(super) const DEFAULT: Self = Self {
        code: "",
        title: "",
        settings: Settings::DEFAULT,
        shell: Shell::DEFAULT,
        read: generic::read,
        write: generic::write,
        is_sender: |_| false,
        has_many_conversations: true,
        on_start: |_, _| Ok(None),
        mcp: None,
    };
}

impl Settings {
    pub(super) const DEFAULT: Self = Self {
        folder: "",
        moved_by: None,
        user_file: "",
        project_file: "",
        form: Form::Module(""),
        other_files: |_| Ok(OtherFiles::default()),
        switch_files: ("", &[]),
        switch_that_is_off: |_| None,
        has_plugin: || false,
        trouble: |_| Ok(None),
    };
}

impl Shell {
    pub(super) const DEFAULT: Self = Self {
        marker: None,
        session: None,
        thread: None,
        prefix: Prefix::Never,
        trace_note: None,
        is_sandboxed: false,
        is_the_usual: |_| true,
    };
}
