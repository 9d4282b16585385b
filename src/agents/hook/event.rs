//! What an agent has sent, in words that are the same for all of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::envelope;
use super::fields::Fields;
use crate::agents::steps;
use crate::guard::tools::intent::{Intent, Replacement};
use crate::repo::discover::is_checkout_top;

/// What a hook is given.
pub(in crate::agents) struct Payload<'a> {
    pub(in crate::agents) fields: Fields<'a>,
    /// From the command line, or empty.
    pub(in crate::agents) event_name: &'a str,
    pub(in crate::agents) here: &'a Path,
}

impl Payload<'_> {
    pub(in crate::agents) fn folder(&self) -> PathBuf {
        self.fields.folder("cwd", self.here)
    }
}

#[derive(Default)]
pub(in crate::agents) struct Event {
    /// As the agent spells it.
    pub(in crate::agents) name: String,
    pub(in crate::agents) session: String,
    /// The subagent, or empty.
    pub(in crate::agents) thread: String,
    pub(in crate::agents) folder: PathBuf,
    pub(in crate::agents) moment: Moment,
    /// What the agent calls itself, where its adapter serves many.
    pub(in crate::agents) kind: Option<String>,
    /// The agent's process, if it says.
    pub(in crate::agents) pid: Option<u32>,
    /// The name that the subagent's worktree has, if Interlock has made it one.
    pub(in crate::agents) worktree: Option<String>,
}

#[derive(Default)]
pub(in crate::agents) enum Moment {
    /// One that `continues` carries on the process's last conversation, as after `/clear`.
    Start {
        continues: bool,
    },
    /// The process's next conversation will carry this one on.
    Clear,
    /// The conversation is over, though its process may go on.
    End,
    Before(Use),
    After(Use, Report),
    /// No tool of this thread is running. At a stop, news would make the turn go on.
    Between {
        is_stop: bool,
    },
    SubagentStart,
    SubagentStop,
    /// With its name.
    CreateWorktree(String),
    /// With its path.
    RemoveWorktree(String),
    /// The user's editor writes this file.
    BeforeSave(PathBuf),
    AfterSave(PathBuf),
    #[default]
    Other,
}

impl Event {
    /// What tells it from others, in the same words for each installation of the hooks.
    pub(super) fn identity(&self) -> [&[u8]; 4] {
        let (kind, id): (&str, &[u8]) = match &self.moment {
            Moment::Before(call) => ("before", &call.id),
            Moment::After(call, _) => ("after", &call.id),
            Moment::Start { .. } | Moment::SubagentStart => ("start", &[]),
            Moment::Between { is_stop: false } => ("between", &[]),
            Moment::Between { is_stop: true } => ("stop", &[]),
            _ => ("end", &[]),
        };
        [self.session.as_bytes(), self.thread.as_bytes(), kind.as_bytes(), id]
    }
}

/// One use of a tool.
pub(in crate::agents) struct Use {
    pub(in crate::agents) tool: String,
    /// The same before and after.
    pub(in crate::agents) id: Vec<u8>,
    /// The shell command that the agent has turned into this write, and whose end it will not report.
    pub(in crate::agents) replaces: Option<Vec<u8>>,
    pub(in crate::agents) action: Action,
}

/// Paths are absolute.
pub(in crate::agents) enum Action {
    Read(Vec<PathBuf>),
    Write(Vec<(PathBuf, Intent)>),
    Command {
        text: Vec<u8>,
        folder: PathBuf,
        is_background: bool,
    },
    /// A call of Interlock's MCP server, by its digest, with the file that it reads.
    Mcp(Vec<u8>, Option<PathBuf>),
    /// A write to a path that the agent will not take as it stands.
    Unclear(PathBuf),
}

impl Action {
    pub(in crate::agents) fn write(file: PathBuf, intent: Intent) -> Self {
        Self::Write(vec![(file, intent)])
    }

    /// For one that starts with `*** Begin Patch`.
    pub(in crate::agents) fn patch(patch: &[u8], folder: &Path) -> Self {
        Self::Write(envelope::intents(patch, folder))
    }

    pub(in crate::agents) fn mcp(tool: &str, input: &Fields<'_>, folder: &Path) -> Self {
        let top = folder.ancestors().find(|folder| is_checkout_top(folder));
        let read = top.zip(input.path("path")).filter(|_| tool == "read");
        Self::Mcp(steps::digest(tool, &input.to_value()), read.map(|(top, path)| top.join(path)))
    }

    pub(in crate::agents) fn command(text: Vec<u8>, folder: PathBuf, is_background: bool) -> Self {
        Self::Command { text, folder, is_background }
    }
}

#[derive(Default)]
pub(in crate::agents) struct Report {
    pub(in crate::agents) has_failed: bool,
    /// Whether a command's status or output says so.
    pub(in crate::agents) seems_failed: bool,
    /// The text that a write has found in its file.
    pub(in crate::agents) replaced: Option<Vec<u8>>,
    /// Whether the tool may have run a formatter on what it wrote.
    pub(in crate::agents) is_formatted: bool,
    pub(in crate::agents) ran: Option<Duration>,
    /// Whether the agent has let the command go on without waiting.
    pub(in crate::agents) goes_on: bool,
}

/// Each of the `edits` has these keys: the old text, the new, and whether it is for every place.
pub(in crate::agents) fn replacements(
    edits: &[Fields<'_>],
    [old, new, everywhere]: [&str; 3],
) -> Option<Intent> {
    let one = |edit: &Fields<'_>| {
        let everywhere = edit.is_true(everywhere);
        Some(Replacement { old: edit.bytes(old)?, new: edit.bytes(new)?, everywhere })
    };
    let all: Vec<Replacement> = edits.iter().map(one).collect::<Option<_>>()?;
    Some(match &all[..] {
        [] => return None,
        // This is how an edit makes a file.
        [only] if only.old.is_empty() => Intent::Whole(Some(only.new.clone())),
        _ => Intent::Replace(all),
    })
}
