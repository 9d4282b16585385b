//! Codex.

mod config;

use std::fs::File;
use std::io::{Read as _, Seek as _, SeekFrom};
use std::path::Path;

use bstr::ByteSlice as _;
use serde_json::Value;

use self::config::Config;
use super::shared;
use crate::Result;
use crate::agents::adapter::{
    Adapter, Commands, Form, Installed, Layout, McpClient, OtherFiles, Settings, Shell, Trouble,
};
use crate::agents::hook::event::{Action, Report, Use};
use crate::agents::hook::fields::Fields;
use crate::agents::setup::Goal;
use crate::agents::shells;
use crate::agents::source::Source;
use crate::guard::git::program_copy;

/// Codex allows that hook no more.
const LONGEST_INTERRUPT_SECONDS: u64 = 3;
const SET_UP: &str = "Run `interlock setup codex`, which also adds the MCP server.";

pub(super) static ADAPTER: Adapter = Adapter {
    code: "codex",
    title: "Codex",
    settings: Settings {
        folder: ".codex",
        moved_by: Some(("CODEX_HOME", "")),
        user_file: "hooks.json",
        project_file: ".codex/hooks.json",
        form: Form::Commands(Commands {
            events: &[
                ("SessionStart", ""),
                ("PreToolUse", "^(Bash|apply_patch|mcp__interlock__.*)$"),
                ("PostToolUse", "^(Bash|apply_patch)$"),
                ("UserPromptSubmit", ""),
                ("Stop", ""),
                ("Interrupt", ""),
                ("SubagentStart", ""),
                ("SubagentStop", ""),
            ],
            worktree_events: &[],
            layout: Layout::Groups,
            allows_comments: false,
            must_succeed: false,
            names_the_event: false,
            handler: |command, event| {
                let mut handler = shared::handler(command);
                if event == "Interrupt" {
                    handler["timeout"] = LONGEST_INTERRUPT_SECONDS.into();
                }
                handler
            },
        }),
        other_files,
        switch_files: ("config.toml", &[".codex/config.toml"]),
        switch_that_is_off: |file| {
            Config::parse(file).ok()?.has_hooks_off().then_some("features.hooks")
        },
        has_plugin: || Config::read().is_ok_and(|config| config.has_plugin()),
        trouble,
    },
    shell: Shell {
        session: Some("CODEX_SESSION_ID"),
        thread: Some("CODEX_THREAD_ID"),
        is_sandboxed: true,
        is_the_usual: |fields| has_usual_shell(fields).unwrap_or(false),
        ..Shell::DEFAULT
    },
    read: |payload| Ok(shared::event(payload, tool_use, report)),
    write: shared::write,
    on_start: |source, _| {
        // Only the user's own config can give its shells a start-up file.
        let is_unguarded = source != Source::User && !guards_shells(&Config::read()?);
        Ok(is_unguarded.then(|| format!("Git is unguarded in Codex's shells. {SET_UP}")))
    },
    mcp: Some(McpClient { name: "codex", page: 10_000 }),
    ..Adapter::DEFAULT
};

fn other_files(goal: Goal) -> Result<OtherFiles> {
    let mut config = Config::read()?;
    let note = config.note_on_foreign_server();
    match goal {
        Goal::Install => config.install(&program_copy::path()?)?,
        Goal::Remove => config.uninstall(),
    }
    Ok(OtherFiles { files: vec![config.into_file()], note })
}

fn guards_shells(config: &Config) -> bool {
    config.guards_shells() || shells::are_guarded()
}

fn trouble(hooks: &[Installed<'_>]) -> Result<Option<Trouble>> {
    let config = Config::read()?;
    let (detail, hint) = if !hooks.iter().all(|hook| config.trusts(hook)) {
        (
            "it skips the hooks until you trust them",
            "Start Codex, enter `/hooks`, and trust Interlock's hooks.",
        )
    } else if guards_shells(&config) {
        return Ok(None);
    } else if config.has_server() {
        ("Git is unguarded in its shells", shells::ADD_TO_PROFILE)
    } else {
        ("Git is unguarded in its shells", SET_UP)
    };
    Ok(Some((detail.into(), hint.into())))
}

fn tool_use(fields: &Fields<'_>, folder: &Path) -> Option<Use> {
    let call = shared::tool_use(fields, folder, "mcp__interlock__", action)?;
    // The files are on another machine.
    let is_remote = fields.is_true("tool_target_is_remote");
    (!is_remote).then(|| Use { replaces: fields.bytes("parent_tool_use_id"), ..call })
}

fn action(tool: &str, input: &Fields<'_>, folder: &Path) -> Option<Action> {
    let text = input.bytes("command")?;
    match tool {
        "apply_patch" => Some(Action::patch(&text, folder)),
        "Bash" => Some(Action::command(text, input.folder("workdir", folder), false)),
        _ => None,
    }
}

/// The model may ask for any shell, which only the transcript tells.
fn has_usual_shell(fields: &Fields<'_>) -> Option<bool> {
    const TAIL: u64 = 256 << 10;
    let (mut transcript, mut tail) =
        (File::open(fields.path("transcript_path")?).ok()?, Vec::new());
    transcript
        .seek(SeekFrom::Start(transcript.metadata().ok()?.len().saturating_sub(TAIL)))
        .ok()?;
    transcript.read_to_end(&mut tail).ok()?;
    let id = fields.text("tool_use_id");
    let records = tail.lines().rev().filter(|line| line.contains_str(&id));
    let mut calls = records.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let arguments: Value =
        calls.find_map(|call| call["payload"]["arguments"].as_str()?.parse().ok())?;
    let shell = arguments["shell"].as_str().map(Path::new);
    Some(shell.is_none_or(|shell| {
        std::env::var_os("SHELL")
            .is_some_and(|own| shell.file_name() == Path::new(&own).file_name())
    }))
}

/// It gives a command's output, and no exit status.
fn report(fields: &Fields<'_>) -> Report {
    let output = fields.bytes("tool_response").unwrap_or_default().to_ascii_lowercase();
    let seems_failed = ["error", "fail"].iter().any(|word| output.contains_str(word));
    Report { seems_failed, ..shared::report(fields) }
}
