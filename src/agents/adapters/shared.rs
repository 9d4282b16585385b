//! The payloads, answers and settings that Claude Code began, and that other agents follow.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::agents::hook;
use crate::agents::hook::event::{Action, Event, Moment, Payload, Report, Use};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::reply::{Answer, Reply};
use crate::agents::setup::SettingsFile;

pub(super) const EDIT_KEYS: [&str; 3] = ["old_string", "new_string", "replace_all"];

/// `tool` reads the use of a tool in the agent's folder, and `report` how that has ended.
pub(super) fn event(
    payload: &Payload<'_>,
    tool: fn(&Fields<'_>, &Path) -> Option<Use>,
    report: fn(&Fields<'_>) -> Report,
) -> Event {
    let (fields, folder) = (&payload.fields, payload.folder());
    let name = fields.text("hook_event_name");
    let moment = match name.as_str() {
        "SessionStart" => {
            Moment::Start { continues: matches!(&*fields.text("source"), "clear" | "compact") }
        }
        "PreToolUse" | "BeforeTool" => tool(fields, &folder).map_or(Moment::Other, Moment::Before),
        "PostToolUse" | "PostToolUseFailure" | "AfterTool" => {
            tool(fields, &folder).map_or(Moment::Other, |tool| Moment::After(tool, report(fields)))
        }
        "PostToolBatch" | "UserPromptSubmit" | "BeforeAgent" => Moment::Between { is_stop: false },
        "Stop" | "Interrupt" | "AfterAgent" => Moment::Between { is_stop: true },
        "SubagentStart" => Moment::SubagentStart,
        "SubagentStop" => Moment::SubagentStop,
        "WorktreeCreate" => Moment::CreateWorktree(fields.text("name")),
        "WorktreeRemove" => Moment::RemoveWorktree(fields.text("worktree_path")),
        _ => Moment::Other,
    };
    let (session, thread) = (fields.text("session_id"), fields.text("agent_id"));
    Event { name, session, thread, folder, moment, ..Event::default() }
}

/// `action` gets the tool's name, its input and the folder. Interlock's own MCP tools start with `server`.
pub(super) fn tool_use(
    fields: &Fields<'_>,
    folder: &Path,
    server: &str,
    action: impl FnOnce(&str, &Fields<'_>, &Path) -> Option<Action>,
) -> Option<Use> {
    let (tool, input) = (fields.text("tool_name"), fields.object("tool_input"));
    let action = match tool.strip_prefix(server) {
        Some(name) => Action::mcp(name, &input, folder),
        None => action(&tool, &input, folder)?,
    };
    // Without an id the content cannot stand for one, since a user may change it between the hooks.
    let id = fields.bytes("tool_use_id").unwrap_or_else(|| match &action {
        Action::Command { text, .. } => [b"$", &text[..]].concat(),
        _ => input.bytes("file_path").unwrap_or_default(),
    });
    Some(Use { tool, id, replaces: None, action })
}

pub(super) fn report(fields: &Fields<'_>) -> Report {
    let millis = fields.get::<u32>("duration_ms");
    Report {
        has_failed: fields.has("error") || fields.object("tool_response").has("error"),
        ran: millis.map(|millis| Duration::from_millis(millis.into())),
        ..Report::default()
    }
}

pub(super) fn write(answer: &Answer<'_>) -> Vec<Value> {
    let output = match answer.reply {
        Reply::Deny(reason) => specific(
            answer,
            json!({ "permissionDecision": "deny", "permissionDecisionReason": reason }),
        ),
        Reply::Report(_) | Reply::Warn(_) => {
            let context = answer.for_model().map(|text| json!({ "additionalContext": text }));
            let mut output = context.map_or_else(|| json!({}), |output| specific(answer, output));
            if let Some(text) = answer.for_user() {
                output["systemMessage"] = text.into();
            }
            output
        }
        Reply::Silence | Reply::Duplicate | Reply::Rewrite(_) => return Vec::new(),
    };
    vec![output]
}

pub(super) fn specific(answer: &Answer<'_>, mut output: Value) -> Value {
    let name = Some(&*answer.event.name).filter(|name| !name.is_empty());
    output["hookEventName"] = name.unwrap_or("PreToolUse").into();
    json!({ "hookSpecificOutput": output })
}

pub(super) fn switch_that_is_off(file: SettingsFile) -> Option<&'static str> {
    (file.json()["disableAllHooks"] == true).then_some("disableAllHooks")
}

pub(super) fn handler(command: String) -> Value {
    json!({ "type": "command", "command": command, "timeout": hook::TIMEOUT.as_secs() })
}
