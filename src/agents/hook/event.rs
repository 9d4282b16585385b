//! What an agent has sent, in words that are the same for all of them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::envelope;
use super::fields::Fields;
use crate::agents::Agent;
use crate::guard::tools::intent::{Intent, Replacement};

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
    /// No tool of this thread is running.
    Between,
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
    Command { text: Vec<u8>, folder: PathBuf },
}

pub(super) struct Report {
    pub(super) has_failed: bool,
    pub(super) replaced: Option<Vec<u8>>,
    pub(super) ran: Option<Duration>,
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
            "PostToolBatch" | "UserPromptSubmit" | "Stop" | "Interrupt" | "BeforeAgent"
            | "AfterAgent" => Some(Moment::Between),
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
            (_, "mcp__interlock__read" | "mcp_interlock_read") => {
                let top = folder
                    .ancestors()
                    .find(|folder| crate::repo::discover::is_checkout_top(folder))?;
                Action::Read(vec![top.join(input.path("path")?)])
            }
            // The server learns from this hook which of the process's conversations is calling.
            (Agent::Codex, _) if tool.starts_with("mcp__interlock__") => Action::Read(Vec::new()),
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
                let folder = file("dir_path").unwrap_or_else(|| folder.to_owned());
                Action::Command { text: without_prefix(agent, input.bytes("command")?), folder }
            }
            _ => return None,
        };
        // Gemini CLI gives no id, and its user may change the content between the two hooks.
        let id = fields.bytes("tool_use_id").unwrap_or_else(|| match &action {
            Action::Command { text, .. } => [b"$", &text[..]].concat(),
            Action::Read(_) | Action::Write(_) => input.bytes("file_path").unwrap_or_default(),
        });
        let replaces = fields.bytes("parent_tool_use_id").filter(|_| agent == Agent::Codex);
        Some(Self { tool, id, replaces, action })
    }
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
        Self {
            has_failed: fields.has("error") || response.has("error"),
            replaced: replaced.filter(|text| !text.is_empty()),
            ran: fields
                .get::<u32>("duration_ms")
                .map(|millis| Duration::from_millis(millis.into())),
        }
    }
}
