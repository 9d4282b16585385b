//! Claude Code.

use std::env;
use std::path::Path;

use super::shared::{self, EDIT_KEYS};
use crate::Result;
use crate::agents::adapter::{Adapter, Commands, Form, Layout, McpClient, Settings, Shell};
use crate::agents::hook::event::{Action, Event, Payload, Report, replacements};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::worktree;
use crate::agents::setup::SettingsFile;
use crate::agents::shells;
use crate::guard::tools::intent::Intent;

const WORKTREE_EVENTS: &[&str] = &["WorktreeCreate", "WorktreeRemove"];

pub(super) static ADAPTER: Adapter = Adapter {
    code: "claude",
    title: "Claude Code",
    settings: Settings {
        folder: ".claude",
        moved_by: Some(("CLAUDE_CONFIG_DIR", "")),
        user_file: "settings.json",
        project_file: ".claude/settings.json",
        form: Form::Commands(Commands {
            events: &[
                ("SessionStart", ""),
                ("PreToolUse", "Read|Write|Edit|MultiEdit|NotebookEdit|Bash|mcp__interlock__.*"),
                ("PostToolUse", "Write|Edit|MultiEdit|NotebookEdit|Bash"),
                ("PostToolUseFailure", "Write|Edit|MultiEdit|NotebookEdit|Bash"),
                ("PostToolBatch", ""),
                ("UserPromptSubmit", ""),
                ("SubagentStart", ""),
                ("SubagentStop", ""),
            ],
            worktree_events: WORKTREE_EVENTS,
            layout: Layout::Groups,
            allows_comments: false,
            must_succeed: false,
            names_the_event: false,
            handler: |command, event| {
                let mut handler = shared::handler(command);
                if WORKTREE_EVENTS.contains(&event) {
                    handler["timeout"] = worktree::TIMEOUT.as_secs().into();
                }
                handler
            },
        }),
        switch_files: ("settings.json", &[".claude/settings.local.json", ".claude/settings.json"]),
        switch_that_is_off: shared::switch_that_is_off,
        has_plugin,
        ..Settings::DEFAULT
    },
    shell: Shell {
        marker: Some("CLAUDECODE"),
        session: Some("CLAUDE_CODE_SESSION_ID"),
        ..Shell::DEFAULT
    },
    read,
    write: shared::write,
    has_many_conversations: false,
    on_start: |_, process| {
        // It runs this file before each command.
        let file = env::var_os("CLAUDE_ENV_FILE").filter(|file| !file.is_empty());
        file.map_or(Ok(()), |file| shells::extend(file.as_ref(), process)).map(|()| None)
    },
    mcp: Some(McpClient { name: "claude-code", page: 24_000 }),
    ..Adapter::DEFAULT
};

fn has_plugin() -> bool {
    let settings = ADAPTER.user_file().and_then(SettingsFile::read).map(|file| file.json());
    let settings = settings.unwrap_or_default();
    let mut plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
    plugins.any(|(name, is_on)| name.starts_with("interlock@") && is_on == true)
}

fn read(payload: &Payload<'_>) -> Result<Event> {
    let tool = |fields: &Fields<'_>, folder: &Path| {
        shared::tool_use(fields, folder, "mcp__interlock__", action)
    };
    let event = shared::event(payload, tool, report);
    // It sends no event for the worktree of a subagent that has stopped.
    let worktree = Some(format!("agent-{}", event.thread));
    let pid = env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok());
    Ok(Event { pid, worktree, ..event })
}

fn action(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Action> {
    let file = |name: &str| Some(folder.join(input.path(name)?));
    let intent = match tool {
        "Read" => return Some(Action::Read(vec![file("file_path")?])),
        "Bash" => {
            let is_background = input.is_true("run_in_background");
            return Some(Action::command(input.bytes("command")?, folder.into(), is_background));
        }
        // It names a cell and no old text, so it is as blind as a write of the whole file.
        "NotebookEdit" => return Some(Action::write(file("notebook_path")?, Intent::Whole(None))),
        "Write" => Intent::Whole(input.bytes("content")),
        "Edit" => replacements(std::slice::from_ref(input), EDIT_KEYS)?,
        "MultiEdit" => replacements(&input.objects("edits"), EDIT_KEYS)?,
        _ => return None,
    };
    Some(Action::write(file("file_path")?, intent))
}

fn report(fields: &Fields<'_>) -> Report {
    let response = fields.object("tool_response");
    Report {
        replaced: response.bytes("originalFile"),
        goes_on: response.has("backgroundTaskId"),
        ..shared::report(fields)
    }
}
