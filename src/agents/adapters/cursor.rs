//! Cursor, as its documentation has it. It has not been run.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::shared::{self, EDIT_KEYS};
use crate::Result;
use crate::agents::adapter::{Adapter, Commands, Form, Layout, Prefix, Settings, Shell};
use crate::agents::hook::event::{Action, Event, Moment, Payload, Report, replacements};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::reply::{Answer, Reply};
use crate::agents::{hook, shells};
use crate::guard::tools::intent::Intent;

const WRITERS: &str = "Write|StrReplace|Delete|ApplyPatch|Shell";

pub(super) static ADAPTER: Adapter = Adapter {
    code: "cursor",
    title: "Cursor",
    settings: Settings {
        folder: ".cursor",
        user_file: "hooks.json",
        project_file: ".cursor/hooks.json",
        form: Form::Commands(Commands {
            events: &[
                ("sessionStart", ""),
                ("preToolUse", "Read|Write|StrReplace|Delete|ApplyPatch|Shell"),
                ("postToolUse", WRITERS),
                ("postToolUseFailure", WRITERS),
                ("stop", ""),
                ("sessionEnd", ""),
            ],
            worktree_events: &[],
            layout: Layout::Handlers,
            allows_comments: true,
            must_succeed: false,
            names_the_event: false,
            handler: |command, _| json!({ "command": command, "timeout": hook::TIMEOUT.as_secs() }),
        }),
        ..Settings::DEFAULT
    },
    shell: Shell {
        session: Some("CURSOR_CONVERSATION_ID"),
        prefix: Prefix::ForGit,
        trace_note: Some("is not traced"),
        ..Shell::DEFAULT
    },
    read,
    write,
    is_sender: |fields| fields.has("cursor_version"),
    ..Adapter::DEFAULT
};

/// A subagent's tools do not name its parent, so each is a conversation of its own.
fn read(payload: &Payload<'_>) -> Result<Event> {
    let fields = &payload.fields;
    // A user's hooks do not start in the workspace, and only some events have a `cwd`.
    let roots: Vec<PathBuf> = fields.get("workspace_roots").unwrap_or_default();
    let folder = fields.folder("cwd", roots.first().map_or(payload.here, PathBuf::as_path));
    let name = fields.text("hook_event_name");
    let moment = || {
        let action =
            |tool: &str, input: &Fields<'_>, folder: &Path| action(tool, input, fields, folder);
        let tool = || shared::tool_use(fields, &folder, "mcp__interlock__", action);
        // Hooks that it has taken from Claude Code's settings may get that agent's spelling.
        Some(match name.to_ascii_lowercase().as_str() {
            "sessionstart" => Moment::Start { continues: false },
            "pretooluse" => Moment::Before(tool()?),
            "posttooluse" | "posttoolusefailure" => Moment::After(tool()?, report(fields)),
            // Neither can tell the model anything.
            "stop" | "beforesubmitprompt" => Moment::Between { is_stop: true },
            "sessionend" => Moment::End,
            _ => return None,
        })
    };
    let moment = moment().unwrap_or_default();
    let session = fields.get("conversation_id").unwrap_or_else(|| fields.text("session_id"));
    Ok(Event { name, session, folder, moment, ..Event::default() })
}

/// Its documentation leaves out the input of the file tools, so each spelling that is reported counts.
fn action(tool: &str, input: &Fields<'_>, fields: &Fields<'_>, folder: &Path) -> Option<Action> {
    let file = || Some(folder.join(input.path("file_path").or_else(|| input.path("path"))?));
    let edit = || replacements(std::slice::from_ref(input), EDIT_KEYS);
    let content = || input.bytes("content").or_else(|| input.bytes("contents"));
    Some(match tool {
        "Read" => Action::Read(vec![file()?]),
        "Write" | "StrReplace" | "Delete" => {
            Action::write(file()?, edit().unwrap_or_else(|| Intent::Whole(content())))
        }
        "ApplyPatch" => {
            Action::patch(&fields.bytes("tool_input").or_else(|| input.bytes("patch"))?, folder)
        }
        "Shell" => {
            let folder = input.folder("working_directory", &input.folder("cwd", folder));
            Action::command(shells::without_prefix(input.bytes("command")?), folder, false)
        }
        _ => return None,
    })
}

fn report(fields: &Fields<'_>) -> Report {
    let output = fields.text("tool_output");
    let status = Fields::parse(&output).unwrap_or_default().get::<i64>("exitCode");
    Report {
        has_failed: fields.has("error_message"),
        seems_failed: status.is_some_and(|status| status != 0),
        ran: fields.millis("duration"),
        goes_on: status.is_none(),
        ..Report::default()
    }
}

/// Some versions take an empty answer for a broken one. Only a denial is shown to the user, so the
/// model has to pass their notices on.
fn write(answer: &Answer<'_>) -> Vec<Value> {
    let passed_on = answer.for_user().map(|text| format!("For the user: {text}"));
    let context = Vec::from_iter(answer.for_model().into_iter().chain(passed_on)).join("\n");
    vec![match answer.reply {
        Reply::Deny(reason) => {
            json!({ "permission": "deny", "agent_message": reason, "user_message": reason })
        }
        Reply::Rewrite(command) => answer
            .input_with("tool_input", command)
            .map_or_else(|| json!({}), |input| json!({ "updated_input": input })),
        Reply::Warn(warning) => json!({ "user_message": warning, "additional_context": context }),
        Reply::Report(_) => json!({ "additional_context": context }),
        Reply::Silence | Reply::Duplicate => json!({}),
    }]
}
