//! What an agent has sent, in words that are the same for all of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice as _;

use super::envelope;
use super::fields::Fields;
use crate::agents::{Agent, steps};
use crate::guard::tools::intent::{Intent, Replacement};
use crate::repo::discover::is_checkout_top;

pub(super) struct Event {
    /// As the agent spells it.
    pub(super) name: String,
    pub(super) session: String,
    /// The subagent, or empty.
    pub(super) thread: String,
    pub(super) folder: PathBuf,
    pub(super) moment: Moment,
}

pub(super) enum Moment {
    Start {
        continues: bool,
    },
    Before(Use),
    After(Use, Report),
    /// No tool of this thread is running. At a stop, news would make the turn go on.
    Between {
        is_stop: bool,
    },
    SubagentStart,
    SubagentStop,
    Other,
}

/// One use of a tool.
pub(super) struct Use {
    pub(super) tool: String,
    /// The same before and after.
    pub(super) id: Vec<u8>,
    /// The shell command that Codex has turned into this patch, and whose end it will not report.
    pub(super) replaces: Option<Vec<u8>>,
    pub(super) action: Action,
}

/// Paths are absolute.
pub(super) enum Action {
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

pub(super) struct Report {
    pub(super) has_failed: bool,
    /// Whether what a command has printed says so, where its agent gives no exit status.
    pub(super) seems_failed: bool,
    pub(super) replaced: Option<Vec<u8>>,
    pub(super) ran: Option<Duration>,
    /// Whether the agent has let the command go on without waiting.
    pub(super) goes_on: bool,
}

impl Event {
    pub(super) fn read(agent: Agent, fields: &Fields<'_>, here: &Path) -> Self {
        let name = fields.text("hook_event_name");
        let folder = here.join(fields.path("cwd").unwrap_or_default());
        let tool = || Use::read(agent, fields, &folder);
        let moment = match name.as_str() {
            "SessionStart" => Some(Moment::Start {
                continues: matches!(&*fields.text("source"), "clear" | "compact"),
            }),
            "PreToolUse" | "BeforeTool" => tool().map(Moment::Before),
            "PostToolUse" | "PostToolUseFailure" | "AfterTool" => {
                tool().map(|tool| Moment::After(tool, Report::read(fields)))
            }
            "PostToolBatch" | "UserPromptSubmit" | "BeforeAgent" => {
                Some(Moment::Between { is_stop: false })
            }
            "Stop" | "Interrupt" | "AfterAgent" => Some(Moment::Between { is_stop: true }),
            "SubagentStart" => Some(Moment::SubagentStart),
            "SubagentStop" => Some(Moment::SubagentStop),
            _ => None,
        };
        // Codex says so where the files are on another machine.
        let moment = moment.filter(|_| fields.get("tool_target_is_remote") != Some(true));
        let (session, thread) = (fields.text("session_id"), fields.text("agent_id"));
        Self { name, session, thread, folder, moment: moment.unwrap_or(Moment::Other) }
    }
}

impl Use {
    fn read(agent: Agent, fields: &Fields<'_>, folder: &Path) -> Option<Self> {
        let (tool, input) = (fields.text("tool_name"), fields.object("tool_input"));
        let file = |name: &str| Some(folder.join(input.path(name)?));
        let write = |name: &str, intent| Some(Action::Write(vec![(file(name)?, intent)]));
        let action = match (agent, tool.as_str()) {
            (Agent::Claude, "Read") | (Agent::Gemini, "read_file") => {
                Action::Read(vec![file("file_path")?])
            }
            (Agent::Gemini, "read_many_files") => {
                let names: Vec<String> = input.get("include")?;
                let named = names.iter().map(|name| folder.join(name));
                Action::Read(named.filter(|file| file.is_file()).collect())
            }
            _ if let Some(name) = ["mcp__interlock__", "mcp_interlock_"]
                .iter()
                .find_map(|start| tool.strip_prefix(start)) =>
            {
                let top = folder.ancestors().find(|folder| is_checkout_top(folder));
                let read = top.zip(input.path("path")).filter(|_| name == "read");
                let arguments = fields.get("tool_input").unwrap_or_default();
                Action::Mcp(steps::digest(name, &arguments), read.map(|(top, path)| top.join(path)))
            }
            (Agent::Gemini, "write_file" | "replace") if is_guessed(&input, folder) => {
                Action::Unclear(input.path("file_path")?)
            }
            (Agent::Claude, "Write") | (Agent::Gemini, "write_file") => {
                write("file_path", Intent::Whole(input.bytes("content")))?
            }
            (Agent::Claude, "Edit") | (Agent::Gemini, "replace") => {
                write("file_path", replacements(std::slice::from_ref(&input))?)?
            }
            (Agent::Claude, "MultiEdit") => {
                write("file_path", replacements(&input.objects("edits"))?)?
            }
            // It names a cell and no old text, so it is as blind as a write of the whole file.
            (Agent::Claude, "NotebookEdit") => write("notebook_path", Intent::Whole(None))?,
            (Agent::Codex, "apply_patch") => {
                Action::Write(envelope::intents(&input.bytes("command")?, folder))
            }
            (Agent::Claude | Agent::Codex, "Bash") | (Agent::Gemini, "run_shell_command") => {
                let folder = file("dir_path")
                    .or_else(|| file("workdir"))
                    .unwrap_or_else(|| folder.to_owned());
                let is_background = ["run_in_background", "is_background"]
                    .map(|name| input.get(name))
                    .contains(&Some(true));
                Action::Command {
                    text: without_prefix(agent, input.bytes("command")?),
                    folder,
                    is_background,
                }
            }
            _ => return None,
        };
        // Gemini CLI gives no id, and its user may change the content between the two hooks.
        let id = fields.bytes("tool_use_id").unwrap_or_else(|| match &action {
            Action::Command { text, .. } => [b"$", &text[..]].concat(),
            _ => input.bytes("file_path").unwrap_or_default(),
        });
        let replaces = fields.bytes("parent_tool_use_id").filter(|_| agent == Agent::Codex);
        Some(Self { tool, id, replaces, action })
    }
}

/// Whether Gemini CLI would write another file than the one named: it drops a leading `@`, and
/// searches for a file to edit that is not where it is said to be.
fn is_guessed(input: &Fields<'_>, folder: &Path) -> bool {
    let is_edit = input.bytes("old_string").is_some_and(|old| !old.is_empty());
    input.path("file_path").filter(|path| path.is_relative()).is_some_and(|path| {
        let first = path.iter().next().filter(|first| first.as_encoded_bytes().starts_with(b"@"));
        first.is_some_and(|first| !folder.join(first).exists())
            || (is_edit && !folder.join(&path).exists())
    })
}

/// The command as it was before the first hook changed it.
fn without_prefix(agent: Agent, command: Vec<u8>) -> Vec<u8> {
    let prefix = (agent == Agent::Gemini).then(crate::agents::shells::prefix);
    let bare = prefix.and_then(|prefix| Some(command.strip_prefix(&prefix.ok()?[..])?.to_vec()));
    bare.unwrap_or(command)
}

fn replacements(edits: &[Fields<'_>]) -> Option<Intent> {
    let one = |edit: &Fields<'_>| {
        let everywhere =
            ["replace_all", "allow_multiple"].map(|name| edit.get(name)).contains(&Some(true));
        Some(Replacement {
            old: edit.bytes("old_string")?,
            new: edit.bytes("new_string")?,
            everywhere,
        })
    };
    let all: Vec<Replacement> = edits.iter().map(one).collect::<Option<_>>()?;
    Some(match &all[..] {
        // This is how an edit makes a file.
        [only] if only.old.is_empty() => Intent::Whole(Some(only.new.clone())),
        _ => Intent::Replace(all),
    })
}

impl Report {
    fn read(fields: &Fields<'_>) -> Self {
        let response = fields.object("tool_response");
        let replaced = response.bytes("originalFile");
        let replaced =
            replaced.or_else(|| response.object("returnDisplay").bytes("originalContent"));
        // Gemini CLI adds a line to the output. Codex gives the output alone.
        let has_status = |text: Vec<u8>| {
            text.lines().any(|line| line.starts_with(b"Exit Code: ") && line != b"Exit Code: 0")
        };
        let complains = |text: Vec<u8>| {
            ["error", "fail"].iter().any(|word| text.to_ascii_lowercase().contains_str(word))
        };
        Self {
            seems_failed: response.bytes("llmContent").is_some_and(has_status)
                || fields.bytes("tool_response").is_some_and(complains),
            has_failed: fields.has("error") || response.has("error"),
            replaced: replaced.filter(|text| !text.is_empty()),
            ran: fields
                .get::<u32>("duration_ms")
                .map(|millis| Duration::from_millis(millis.into())),
            goes_on: response.has("backgroundTaskId"),
        }
    }
}
