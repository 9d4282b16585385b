//! Whether each installed agent really runs the hooks.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;

use super::file::SettingsFile;
use super::{Scope, hooks, module, project_top};
use crate::agents::adapter::{Commands, Form, Installed, Trouble};
use crate::agents::identity::Registry;
use crate::agents::source::Source;
use crate::agents::{Agent, adapters};
use crate::guard::git::{program_copy, shim};
use crate::repo::duration;
use crate::{Finding, Result, Severity, printable, sys};

const USER: Scope<'static> = Scope::User { worktrees: None };

/// For a session that starts in the folder `here`.
pub(crate) fn examine(here: &Path) -> Vec<Finding> {
    let (mut findings, mut is_any_hooked) = (Vec::new(), false);
    for &agent in adapters::ALL.iter().filter(|agent| agent.is_installed()) {
        let outcome = sources(agent, here).and_then(|sources| match sources {
            Ok(sources) => {
                is_any_hooked = true;
                activity(agent, &sources)
            }
            Err(trouble) => Ok(Err(trouble)),
        });
        let (severity, detail, hint) = match outcome {
            Ok(Ok(detail)) => (Severity::Ok, detail, None),
            Ok(Err((detail, hint))) => (Severity::Warning, detail, Some(hint)),
            Err(error) => (Severity::Warning, error.to_string(), Some(error.hint().to_owned())),
        };
        findings.push(Finding { name: agent.code, severity, detail, hint });
    }
    if !is_any_hooked {
        findings.push(Finding {
            name: "agents",
            // Whoever has only scripts needs no hooks.
            severity: if findings.is_empty() { Severity::Ok } else { Severity::Warning },
            detail: "no agent is hooked, so their edits have no owner and cannot be undone".into(),
            hint: Some("Run `interlock setup`, once an agent is installed.".into()),
        });
    }
    findings.extend(crate::agents::traces::examine());
    findings
}

/// The installations that are in order, or else what is wrong with the one that the user means to have.
fn sources(agent: Agent, here: &Path) -> Result<Result<Vec<Source>, Trouble>> {
    let top = project_top(here).ok();
    if let Some(trouble) = top.as_ref().and_then(|top| off_in_project(agent, top, here)) {
        return Ok(Err(trouble));
    }
    let mut found = Vec::new();
    for scope in [USER].into_iter().chain(top.as_deref().map(Scope::Project)) {
        if program(agent, scope).is_some() {
            found.push((scope.source(), in_settings(agent, scope)?));
        }
    }
    if (agent.settings.has_plugin)() {
        found.push((Source::Plugin, elsewhere(agent, &[])?));
    }
    if found.is_empty() {
        found.push((Source::User, in_settings(agent, USER)?));
    }
    let sound = found.iter().filter(|(_, trouble)| trouble.is_none());
    let sound = Vec::from_iter(sound.map(|&(source, _)| source));
    let trouble = found.into_iter().find_map(|(_, trouble)| trouble).filter(|_| sound.is_empty());
    Ok(trouble.map_or(Ok(sound), Err))
}

fn activity(agent: Agent, sources: &[Source]) -> Result<Result<String, Trouble>> {
    // The hooks work, but an upgrade of this program would not reach them.
    if let Some(other) = program(agent, USER).and_then(|copy| program_copy::other_source(&copy)) {
        let state = if other.exists() { "is another installation" } else { "is gone" };
        let detail = format!("its hooks run a copy of {}, which {state}", printable::path(&other));
        let hint = format!("Run `interlock setup {}`, from the installation to use.", agent.code);
        return Ok(Err((detail, hint)));
    }
    // Only this proves that no policy, flag or project turns them off.
    let registry = Registry::open()?;
    let heard = |&source: &Source| Some((registry.last_heard(agent, source)?, source));
    let Some((heard, source)) = sources.iter().filter_map(heard).max_by_key(|&(time, _)| time)
    else {
        let trust = if sources.contains(&Source::User) { "" } else { " trust them if it asks," };
        let hint = format!("Restart {},{trust} and send it a prompt.", agent.title);
        return Ok(Err(("the hooks are installed, but have not run yet".into(), hint)));
    };
    let ago = Duration::from_secs(heard.elapsed().unwrap_or_default().as_secs().max(1));
    let whose = if source == Source::User { "".into() } else { format!("{}'s ", source.code()) };
    Ok(Ok(format!(
        "the {whose}hooks are active; a session last started with them {} ago",
        duration::show(ago)
    )))
}

/// What any of Interlock's hooks in these settings runs.
fn program(agent: Agent, scope: Scope<'_>) -> Option<PathBuf> {
    program_in_file(agent, &SettingsFile::read(scope.file(agent).ok()?).ok()?)
}

fn program_in_file(agent: Agent, file: &SettingsFile) -> Option<PathBuf> {
    let Form::Commands(commands) = &agent.settings.form else {
        return agent.program_in(&module::hook_words(file)?);
    };
    let settings = file.json();
    let entries = settings["hooks"].as_object()?.values().filter_map(Value::as_array).flatten();
    entries.flat_map(|entry| commands.layout.handlers(entry)).find_map(|one| agent.program_of(one))
}

pub(super) fn in_settings(agent: Agent, scope: Scope<'_>) -> Result<Option<Trouble>> {
    let file = SettingsFile::read(scope.file(agent)?)?;
    let flag = if scope.source() == Source::Project { " --project" } else { "" };
    let trouble =
        |detail: String| Ok(Some((detail, format!("Run `interlock setup{flag} {}`.", agent.code))));
    let name = printable::path(&file.path);

    let program = program_in_file(agent, &file);
    let (settings, mut installed) = (file.json(), Vec::new());
    match &agent.settings.form {
        Form::Commands(commands) => {
            hooks::check(commands, &file)?;
            for (event, wanted) in agent.hooks(commands, scope.source(), false)? {
                let Some((group, place)) =
                    find(agent, commands, &settings["hooks"][event], &wanted)
                else {
                    return trouble(format!(
                        "it is unguarded: {name} lacks Interlock's {event} hook"
                    ));
                };
                installed.push(Installed { file: &file.path, event, group, place });
            }
        }
        Form::Module(_) if program.is_none() => {
            return trouble(format!("it is unguarded: {name} is not there, or not Interlock's"));
        }
        Form::Module(_) => {}
    }
    let is_gone =
        |program: &PathBuf| program.is_absolute() && !sys::fs::is_executable_file(program);
    match program.filter(is_gone) {
        Some(gone) => trouble(format!("its hooks run {}, which is gone", printable::path(&gone))),
        None => elsewhere(agent, &installed),
    }
}

/// What keeps hooks that are all there from running.
fn elsewhere(agent: Agent, installed: &[Installed<'_>]) -> Result<Option<Trouble>> {
    let own_switch = agent.settings_folder()?.join(agent.settings.switch_files.0);
    match switch_that_is_off(agent, own_switch) {
        None if shim::is_turned_off() => Ok(Some((
            "INTERLOCK_OFF turns its hooks off".into(),
            "Run `unset INTERLOCK_OFF`.".into(),
        ))),
        None => (agent.settings.trouble)(installed),
        trouble => Ok(trouble),
    }
}

/// In the settings of `here` and of the folders above it in its checkout.
fn off_in_project(agent: Agent, top: &Path, here: &Path) -> Option<Trouble> {
    let (here, (_, names)) = (here.canonicalize().ok()?, agent.settings.switch_files);
    let folders = here.ancestors().take_while(|folder| folder.starts_with(top));
    let mut files = folders.flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.find_map(|path| switch_that_is_off(agent, path))
}

fn switch_that_is_off(agent: Agent, path: PathBuf) -> Option<Trouble> {
    let hint = format!("Remove that setting from {}.", printable::path(&path));
    let file = path.is_file().then(|| SettingsFile::read(path).ok()).flatten()?;
    let key = (agent.settings.switch_that_is_off)(file)?;
    Some((format!("its hooks are turned off by `{key}`"), hint))
}

/// The one of an event's `entries` that has Interlock's handler, and the positions of both.
fn find<'a>(
    agent: Agent,
    commands: &Commands,
    entries: &'a Value,
    wanted: &Value,
) -> Option<(&'a Value, (usize, usize))> {
    let entries = entries.as_array()?.iter().enumerate();
    entries.filter(|(_, entry)| entry["matcher"] == wanted["matcher"]).find_map(|(first, entry)| {
        let is_ours = |handler| agent.program_of(handler).is_some();
        Some((entry, (first, commands.layout.handlers(entry).iter().position(is_ours)?)))
    })
}
