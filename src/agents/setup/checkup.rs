//! Whether each installed agent really runs the hooks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::file::SettingsFile;
use super::{codex, hooks};
use crate::agents::Agent;
use crate::agents::identity::Registry;
use crate::guard::git::{program_copy, shim};
use crate::repo::duration;
use crate::repo::paths::RepoPaths;
use crate::{Finding, Result, Severity, printable, sys};

pub(super) const TRUST: &str = "Start Codex, enter `/hooks`, and trust Interlock's hooks.";
pub(super) const PROFILE: &str = "Add `eval \"$(interlock env)\"` to your shell's profile.";

/// What is wrong, and what to do about it.
type Trouble = (String, String);

/// For a session that starts in the folder `here`.
pub(crate) fn examine(here: &Path) -> Vec<Finding> {
    let finding = |agent: Agent| {
        let (severity, detail, hint) = match checkup(agent, here) {
            Ok(Ok(detail)) => (Severity::Ok, detail, None),
            Ok(Err((detail, hint))) => (Severity::Warning, detail, Some(hint)),
            Err(error) => (Severity::Warning, error.to_string(), Some(error.hint().to_owned())),
        };
        Finding { name: agent.code(), severity, detail, hint }
    };
    let installed = || Agent::ALL.into_iter().filter(|agent| agent.is_installed());
    let is_hooked =
        |agent| matches!(in_settings(agent), Ok(None)) && in_project(agent, here).is_none();
    let none = (!installed().any(is_hooked)).then(|| Finding {
        name: "agents",
        // Whoever has only scripts needs no hooks.
        severity: if installed().next().is_some() { Severity::Warning } else { Severity::Ok },
        detail: "no agent is hooked, so their edits have no owner and cannot be undone".into(),
        hint: Some(
            "Run `interlock setup`, once Claude Code, Codex or Gemini CLI is installed.".into(),
        ),
    });
    installed().map(finding).chain(none).collect()
}

fn checkup(agent: Agent, here: &Path) -> Result<Result<String, Trouble>> {
    if let Some(trouble) = in_project(agent, here).or(in_settings(agent)?) {
        return Ok(Err(trouble));
    }
    if let Some(trouble) = other_installation(agent)? {
        return Ok(Err(trouble));
    }
    // Only this proves that no policy, flag or project turns them off.
    let Some(heard) = Registry::open()?.last_heard(agent) else {
        let hint = format!("Restart {}, and send it a prompt.", agent.title());
        return Ok(Err(("the hooks are installed, but have not run yet".into(), hint)));
    };
    let ago = Duration::from_secs(heard.elapsed().unwrap_or_default().as_secs().max(1));
    Ok(Ok(format!(
        "the hooks are active; a session last started with them {} ago",
        duration::show(ago)
    )))
}

pub(super) fn in_settings(agent: Agent) -> Result<Option<Trouble>> {
    let file = SettingsFile::read(agent.hooks_file()?)?;
    let (settings, name) = (hooks::read(agent, &file)?, printable::path(&file.path));
    let config = (agent == Agent::Codex).then(codex::Config::read).transpose()?;
    let trouble = |detail: String, hint: &str| Ok(Some((detail, hint.to_owned())));
    let set_up = format!("Run `interlock setup {}`.", agent.code());

    let mut is_trusted = true;
    for (event, wanted) in agent.hooks(&program_copy::path()?, false)? {
        let Some((program, group, place)) = find(agent, &settings["hooks"][event], &wanted) else {
            return trouble(
                format!("it is unguarded: {name} lacks Interlock's {event} hook"),
                &set_up,
            );
        };
        if program.is_absolute() && !sys::fs::is_executable_file(&program) {
            return trouble(
                format!("its hooks run {}, which is gone", printable::path(&program)),
                &set_up,
            );
        }
        is_trusted &=
            config.as_ref().is_none_or(|config| config.trusts(&file.path, event, group, place));
    }
    if let Some(trouble) = switch_that_is_off(agent, &settings, &file.path, config.as_ref()) {
        return Ok(Some(trouble));
    }
    match config {
        _ if shim::is_turned_off() => {
            trouble("INTERLOCK_OFF turns its hooks off".into(), "Run `unset INTERLOCK_OFF`.")
        }
        _ if !is_trusted => trouble("it skips the hooks until you trust them".into(), TRUST),
        Some(config) if !config.guards_shells() && !crate::agents::shells::are_guarded() => {
            trouble("Git is unguarded in its shells".into(), PROFILE)
        }
        _ => Ok(None),
    }
}

/// The hooks work, but an upgrade of this program would not reach them.
fn other_installation(agent: Agent) -> Result<Option<Trouble>> {
    let settings = hooks::read(agent, &SettingsFile::read(agent.hooks_file()?)?)?;
    let hook = find(agent, &settings["hooks"]["SessionStart"], &Value::Null);
    Ok(hook.and_then(|(program, ..)| program_copy::other_source(&program)).map(|source| {
        let state = if source.exists() { "is another installation" } else { "is gone" };
        let detail = format!("its hooks run a copy of {}, which {state}", printable::path(&source));
        (detail, format!("Run `interlock setup {}`, from the installation to use.", agent.code()))
    }))
}

/// In the settings of `here` and of the folders above it in its checkout.
fn in_project(agent: Agent, here: &Path) -> Option<Trouble> {
    let names: &[&str] = match agent {
        Agent::Claude => &[".claude/settings.local.json", ".claude/settings.json"],
        Agent::Codex => &[".codex/config.toml"],
        Agent::Gemini => &[".gemini/settings.json"],
    };
    let (here, repo) = (here.canonicalize().ok()?, RepoPaths::find(here).ok()?);
    let folders = here.ancestors().take_while(|folder| folder.starts_with(repo.root()));
    let files = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.filter(|path| path.is_file()).find_map(|path| {
        let file = SettingsFile::read(path.clone()).ok()?;
        let (settings, config) = match agent {
            Agent::Codex => (Value::Null, codex::Config::parse(file).ok()),
            _ => (hooks::read(agent, &file).ok()?, None),
        };
        switch_that_is_off(agent, &settings, &path, config.as_ref())
    })
}

/// Interlock's handler among `groups`, with its group and the positions of both.
fn find<'a>(
    agent: Agent,
    groups: &'a Value,
    wanted: &Value,
) -> Option<(PathBuf, &'a Value, (usize, usize))> {
    let mut groups = groups.as_array()?.iter().enumerate();
    groups.find_map(|(first, group)| {
        let handlers =
            group["hooks"].as_array().filter(|_| group["matcher"] == wanted["matcher"])?;
        let mut handlers = handlers.iter().enumerate();
        handlers.find_map(|(second, handler)| {
            Some((agent.program_of(handler)?, group, (first, second)))
        })
    })
}

fn switch_that_is_off(
    agent: Agent,
    settings: &Value,
    file: &Path,
    config: Option<&codex::Config>,
) -> Option<Trouble> {
    let disabled = settings["hooksConfig"]["disabled"].as_array();
    let key = match agent {
        Agent::Claude if settings["disableAllHooks"] == true => "disableAllHooks",
        Agent::Gemini if settings["hooksConfig"]["enabled"] == false => "hooksConfig.enabled",
        Agent::Gemini if disabled?.contains(&"interlock".into()) => "hooksConfig.disabled",
        Agent::Codex if config?.has_hooks_off() => "features.hooks",
        _ => return None,
    };
    let file = if config.is_some() { &file.with_file_name("config.toml") } else { file };
    let hint = format!("Remove that setting from {}.", printable::path(file));
    Some((format!("its hooks are turned off by `{key}`"), hint))
}
