//! GitHub Copilot CLI.

use std::env;
use std::path::Path;

use bstr::ByteSlice as _;
use serde_json::{Value, json};

use super::shared;
use crate::Result;
use crate::agents::adapter::{Adapter, Commands, Form, Layout, McpClient, Prefix, Settings, Shell};
use crate::agents::hook::event::{Action, Event, Moment, Payload, Report, Use};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::reply::{Answer, Reply};
use crate::agents::{hook, shells};
use crate::guard::tools::intent::{Intent, Replacement};

const WRITERS: &str = "create|edit|str_replace_editor|apply_patch|bash";

pub(super) static ADAPTER: Adapter = Adapter {
    code: "copilot",
    title: "GitHub Copilot CLI",
    settings: Settings {
        folder: ".copilot",
        moved_by: Some(("COPILOT_HOME", "")),
        user_file: "hooks/interlock.json",
        project_file: ".github/hooks/interlock.json",
        form: Form::Commands(Commands {
            events: &[
                ("sessionStart", ""),
                ("preToolUse", "view|create|edit|str_replace_editor|apply_patch|bash|interlock-.*"),
                ("postToolUse", WRITERS),
                ("postToolUseFailure", ""),
                ("userPromptSubmitted", ""),
                ("agentStop", ""),
                ("subagentStart", ""),
                ("subagentStop", ""),
                ("sessionEnd", ""),
            ],
            worktree_events: &[],
            layout: Layout::Handlers,
            allows_comments: false,
            must_succeed: true,
            names_the_event: true,
            handler: |command, _| {
                let timeout = hook::TIMEOUT.as_secs();
                json!({ "type": "command", "bash": command, "timeoutSec": timeout })
            },
        }),
        switch_files: (
            "settings.json",
            &[".github/copilot/settings.local.json", ".github/copilot/settings.json"],
        ),
        switch_that_is_off: shared::switch_that_is_off,
        ..Settings::DEFAULT
    },
    shell: Shell {
        marker: Some("COPILOT_CLI"),
        session: Some("COPILOT_AGENT_SESSION_ID"),
        prefix: Prefix::ForWriters,
        trace_note: Some("is traced only if you start it as BASH_ENV=FILE copilot --bash-env"),
        ..Shell::DEFAULT
    },
    read,
    write,
    // It also runs the hooks in a project's settings for Claude Code. Those get no event's name as an
    // argument, and are ignored: their payloads lack what its own have.
    is_sender: |fields| fields.has("timestamp") && env::var_os("COPILOT_PROJECT_DIR").is_some(),
    // The subagent of a subagent names no conversation, and must belong to the process's.
    has_many_conversations: false,
    // Its limit is 20 KiB, and it takes a file's text twice: as a block, and as structured content.
    mcp: Some(McpClient { name: "copilot", page: 10_000 }),
    ..Adapter::DEFAULT
};

fn read(payload: &Payload<'_>) -> Result<Event> {
    let (fields, folder, name) = (&payload.fields, payload.folder(), payload.event_name);
    let moment = || {
        Some(match name {
            "sessionStart" => Moment::Start { continues: false },
            "preToolUse" => Moment::Before(tool_use(fields, &folder)?),
            "postToolUse" | "postToolUseFailure" => {
                Moment::After(tool_use(fields, &folder)?, report(fields))
            }
            "userPromptSubmitted" => Moment::Between { is_stop: false },
            "agentStop" => Moment::Between { is_stop: true },
            "subagentStart" => Moment::SubagentStart,
            "subagentStop" => Moment::SubagentStop,
            // This is all that tells of a `/clear`.
            "sessionEnd" if fields.text("reason") == "user_exit" => Moment::Clear,
            _ => return None,
        })
    };
    let moment = moment().unwrap_or_default();
    let session = fields.get("parentAgentId").unwrap_or_else(|| fields.text("sessionId"));
    let thread = fields.text("agentId");
    Ok(Event { name: name.into(), session, thread, folder, moment, ..Event::default() })
}

/// A call has no id, so its arguments stand for one.
fn tool_use(fields: &Fields<'_>, folder: &Path) -> Option<Use> {
    let (tool, input) = (fields.text("toolName"), fields.object("toolArgs"));
    let file = || Some(folder.join(input.path("path")?));
    let mut id = fields.raw("toolArgs")?.as_bytes().to_vec();
    let verb = if tool == "str_replace_editor" { input.text("command") } else { tool.clone() };
    let action = match verb.as_str() {
        "view" => Action::Read(vec![file()?]),
        "create" => Action::write(file()?, Intent::Whole(input.bytes("file_text"))),
        "edit" | "str_replace" => {
            let (old, new) = (input.bytes("old_str")?, input.bytes("new_str").unwrap_or_default());
            Action::write(
                file()?,
                Intent::Replace(vec![Replacement { old, new, everywhere: false }]),
            )
        }
        // It goes by a line's number, so it is as blind as a write of the whole file.
        "insert" => Action::write(file()?, Intent::Whole(None)),
        "apply_patch" => {
            Action::patch(&fields.bytes("toolArgs").or_else(|| input.bytes("input"))?, folder)
        }
        "bash" => {
            id = shells::without_prefix(input.bytes("command")?);
            Action::command(id.clone(), folder.into(), input.text("mode") == "async")
        }
        _ => Action::mcp(tool.strip_prefix("interlock-")?, &input, folder),
    };
    Some(Use { tool, id, replaces: None, action })
}

fn report(fields: &Fields<'_>) -> Report {
    let output = fields.object("toolResult").bytes("textResultForLlm").unwrap_or_default();
    let last = output.lines().next_back().unwrap_or_default();
    let status = last.rsplit_once_str(" with exit code ").map(|(_, status)| status);
    Report {
        has_failed: fields.has("error"),
        seems_failed: status.is_some_and(|status| status != b"0>"),
        goes_on: status.is_none() && !fields.has("error"),
        ..Report::default()
    }
}

fn write(answer: &Answer<'_>) -> Vec<Value> {
    let output = match answer.reply {
        Reply::Deny(reason) => {
            Some(json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }))
        }
        Reply::Rewrite(command) => {
            answer.input_with("toolArgs", command).map(|input| json!({ "modifiedArgs": input }))
        }
        _ => answer.for_model().map(|text| json!({ "additionalContext": text })),
    };
    let notice = answer.for_user().map(|text| json!({ "type": "progress", "message": text }));
    notice.into_iter().chain(output).collect()
}
