//! Gemini CLI.

use std::path::Path;

use bstr::ByteSlice as _;
use serde_json::{Value, json};

use super::shared;
use crate::Result;
use crate::agents::adapter::{
    Adapter, Commands, Form, Layout, McpClient, OtherFiles, Prefix, Settings, Shell,
};
use crate::agents::hook::event::{Action, Event, Payload, Report, replacements};
use crate::agents::hook::fields::Fields;
use crate::agents::hook::reply::{Answer, Reply};
use crate::agents::setup::{Goal, SettingsFile, as_text};
use crate::agents::{hook, shells};
use crate::guard::tools::intent::Intent;

pub(super) static ADAPTER: Adapter = Adapter {
    code: "gemini",
    title: "Gemini CLI",
    settings: Settings {
        folder: ".gemini",
        moved_by: Some(("GEMINI_CLI_HOME", ".gemini")),
        user_file: "settings.json",
        project_file: ".gemini/settings.json",
        form: Form::Commands(Commands {
            events: &[
                ("SessionStart", ""),
                (
                    "BeforeTool",
                    "^(read_file|read_many_files|write_file|replace|run_shell_command|mcp_interlock_read)$",
                ),
                ("AfterTool", "^(write_file|replace|run_shell_command)$"),
                ("BeforeAgent", ""),
                ("AfterAgent", ""),
            ],
            worktree_events: &[],
            layout: Layout::Groups,
            allows_comments: true,
            must_succeed: true,
            names_the_event: false,
            handler: |command, _| {
                let timeout = hook::TIMEOUT.as_secs() * 1000;
                json!({ "name": "interlock", "type": "command", "command": command, "timeout": timeout })
            },
        }),
        other_files: |goal| Ok(OtherFiles { files: vec![environment(goal)?], note: None }),
        switch_files: ("settings.json", &[".gemini/settings.json"]),
        switch_that_is_off,
        ..Settings::DEFAULT
    },
    shell: Shell { marker: Some("GEMINI_CLI"), prefix: Prefix::AsLastResort, ..Shell::DEFAULT },
    read,
    write,
    has_many_conversations: false,
    mcp: Some(McpClient { name: "gemini-cli", page: 36_000 }),
    ..Adapter::DEFAULT
};

/// Its `.env`, which is the one way to give its shells a start-up file.
fn environment(goal: Goal) -> Result<SettingsFile> {
    let folder = ADAPTER.settings_folder()?;
    let file = SettingsFile::read(folder.join(".env"))?;
    let is_ours = |line: &&str| line.starts_with("BASH_ENV=") && line.contains("/interlock/shell/");
    let mut text: String =
        file.text().split_inclusive('\n').filter(|line| !is_ours(line)).collect();

    let start_up = shells::bash_file()?;
    let line = format!("BASH_ENV='{}'", as_text(&start_up)?);
    // Gemini CLI reads only the first `.env` that it finds, so a new one would hide the user's.
    let would_hide = text.trim().is_empty() && folder.with_file_name(".env").exists();
    let installs = goal == Goal::Install;
    if installs && !would_hide && !text.contains("BASH_ENV") && line.matches('\'').count() == 2 {
        if file.text().lines().any(|known| known == line) {
            return Ok(file);
        }
        text.extend((!text.is_empty() && !text.ends_with('\n')).then_some('\n'));
        text += &(line + "\n");
    }
    Ok(file.with_text(&text))
}

fn switch_that_is_off(file: SettingsFile) -> Option<&'static str> {
    let config = &file.json()["hooksConfig"];
    if config["enabled"] == false {
        return Some("hooksConfig.enabled");
    }
    config["disabled"].as_array()?.contains(&"interlock".into()).then_some("hooksConfig.disabled")
}

fn read(payload: &Payload<'_>) -> Result<Event> {
    let tool = |fields: &Fields<'_>, folder: &Path| {
        shared::tool_use(fields, folder, "mcp_interlock_", action)
    };
    Ok(shared::event(payload, tool, report))
}

fn action(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Action> {
    const KEYS: [&str; 3] = ["old_string", "new_string", "allow_multiple"];
    let file = || Some(folder.join(input.path("file_path")?));
    Some(match tool {
        "read_file" => Action::Read(vec![file()?]),
        "read_many_files" => {
            let names: Vec<String> = input.get("include")?;
            let named = names.iter().map(|name| folder.join(name));
            Action::Read(named.filter(|file| file.is_file()).collect())
        }
        "write_file" | "replace" if is_guessed(input, folder) => {
            Action::Unclear(input.path("file_path")?)
        }
        "write_file" => Action::write(file()?, Intent::Whole(input.bytes("content"))),
        "replace" => Action::write(file()?, replacements(std::slice::from_ref(input), KEYS)?),
        "run_shell_command" => Action::command(
            shells::without_prefix(input.bytes("command")?),
            input.folder("dir_path", folder),
            input.is_true("is_background"),
        ),
        _ => return None,
    })
}

/// Whether it would write another file than the one named: it drops a leading `@`, and searches for a
/// file to edit that is not where it is said to be.
fn is_guessed(input: &Fields<'_>, folder: &Path) -> bool {
    let is_edit = input.bytes("old_string").is_some_and(|old| !old.is_empty());
    input.path("file_path").filter(|path| path.is_relative()).is_some_and(|path| {
        let first = path.iter().next().filter(|first| first.as_encoded_bytes().starts_with(b"@"));
        first.is_some_and(|first| !folder.join(first).exists())
            || (is_edit && !folder.join(&path).exists())
    })
}

fn report(fields: &Fields<'_>) -> Report {
    let response = fields.object("tool_response");
    let output = response.bytes("llmContent").unwrap_or_default();
    let is_failure = |line: &[u8]| line.starts_with(b"Exit Code: ") && line != b"Exit Code: 0";
    Report {
        seems_failed: output.lines().any(is_failure),
        replaced: response.object("returnDisplay").bytes("originalContent"),
        ..shared::report(fields)
    }
}

fn write(answer: &Answer<'_>) -> Vec<Value> {
    match answer.reply {
        Reply::Deny(reason) => vec![json!({ "decision": "deny", "reason": reason })],
        Reply::Rewrite(command) => {
            vec![shared::specific(answer, json!({ "tool_input": { "command": command } }))]
        }
        _ => shared::write(answer),
    }
}
