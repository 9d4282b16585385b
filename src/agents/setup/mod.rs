//! Installs the hooks in each agent's settings, the user's or a project's, and takes them out again.
//!
//! Every file is read, edited in memory and checked before the first is written. Each is then
//! replaced whole, and the edits are idempotent, so after any interruption a second run finishes.

mod checkup;
mod file;
mod hooks;
mod module;
mod wiring;

use std::path::{Path, PathBuf};

pub(crate) use checkup::examine;
pub(crate) use file::SettingsFile;
pub(super) use wiring::{as_text, is_interlock};

use super::adapter::{Form, OtherFiles};
use super::identity::Registry;
use super::source::Source;
use super::{Agent, adapters, shells};
use crate::repo::discover::resolve;
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Install,
    Remove,
}

/// Whose settings are meant.
#[derive(Clone, Copy)]
pub(crate) enum Scope<'a> {
    /// Without a word on `worktrees`, their hooks stay as they are.
    User { worktrees: Option<bool> },
    /// Those of the checkout with this top folder.
    Project(&'a Path),
}

impl Scope<'_> {
    fn source(self) -> Source {
        match self {
            Self::User { .. } => Source::User,
            Self::Project(_) => Source::Project,
        }
    }

    fn file(self, agent: Agent) -> Result<PathBuf> {
        match self {
            Self::User { .. } => agent.user_file(),
            Self::Project(top) => Ok(top.join(agent.settings.project_file)),
        }
    }
}

/// What is to change for one agent.
pub(crate) struct Plan<'a> {
    pub(crate) agent: Agent,
    pub(crate) files: Vec<SettingsFile>,
    goal: Goal,
    scope: Scope<'a>,
    /// On what is left alone.
    note: Option<String>,
}

/// The top of the Git checkout that `here` is in.
pub(crate) fn project_top(here: &Path) -> Result<PathBuf> {
    let repo = RepoPaths::find(here)?;
    repo.git_dir.as_ref().map(|_| repo.root().to_owned()).ok_or_else(|| {
        let hint = "Run it in the project's checkout, or leave out `--project`.";
        Error::new(ErrorKind::Usage, "this folder is in no Git repository", hint)
    })
}

/// For the `chosen` agents, or else for all that are installed or have something to remove.
pub(crate) fn plan<'a>(chosen: &[Agent], goal: Goal, scope: Scope<'a>) -> Result<Vec<Plan<'a>>> {
    let is_meant = |agent: &Agent| match chosen {
        [] => {
            let has_file = || scope.file(agent).is_ok_and(|file| file.exists());
            agent.is_installed() || (goal == Goal::Remove && has_file())
        }
        _ => chosen.iter().any(|one| one.code == agent.code),
    };
    let agents: Vec<Agent> = adapters::ALL.iter().copied().filter(is_meant).collect();
    if agents.is_empty() && goal == Goal::Install {
        let titles = Vec::from_iter(adapters::ALL.iter().map(|agent| agent.title)).join(", ");
        let hint = format!("Install one, or name it: `interlock setup {}`.", adapters::ALL[0].code);
        return Err(Error::new(ErrorKind::Lookup, format!("found none of {titles}"), hint));
    }
    agents.into_iter().map(|agent| Plan::make(agent, goal, scope)).collect()
}

pub(crate) fn carry_out(plans: &[Plan<'_>], may_be_tracked: bool) -> Result<()> {
    plans.iter().flat_map(|plan| &plan.files).try_for_each(|file| file.check(may_be_tracked))?;
    // The shim and the program's copy stay after a removal: a shell or an editor may use them.
    if plans.iter().any(|plan| plan.goal == Goal::Install) {
        shells::install()?;
    }
    for plan in plans.iter().filter(|plan| !plan.files.is_empty()) {
        Registry::open()?.forget_heard(plan.agent, plan.scope.source());
        plan.files.iter().try_for_each(SettingsFile::write)?;
    }
    Ok(())
}

impl<'a> Plan<'a> {
    fn make(agent: Agent, goal: Goal, scope: Scope<'a>) -> Result<Self> {
        let (installs, source) = (goal == Goal::Install, scope.source());
        let file = SettingsFile::read(scope.file(agent)?)?;
        let (worktrees, OtherFiles { mut files, note }) = match scope {
            Scope::User { worktrees } => (worktrees, (agent.settings.other_files)(goal)?),
            Scope::Project(top) => {
                require_within(top, &file.path, agent)?;
                (Some(false), OtherFiles::default())
            }
        };
        let file = match &agent.settings.form {
            Form::Commands(commands) => {
                let mut wanted = Vec::new();
                if installs {
                    let worktrees = hooks::makes_worktrees(agent, commands, &file, worktrees)?;
                    wanted = agent.hooks(commands, source, worktrees)?;
                }
                hooks::set(agent, commands, file, &wanted)?
            }
            Form::Module(module) => {
                let wanted = installs.then(|| module::text(agent, module, source)).transpose()?;
                module::set(file, wanted.as_deref())?
            }
        };
        files.insert(0, file);
        files.retain(|file| file.new != file.old);
        Ok(Self { agent, files, goal, scope, note })
    }

    /// What is left to the user, once the plan has been carried out.
    pub(crate) fn next_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if !self.files.is_empty() {
            steps.push(format!("Restart {} if it is running.", self.agent.title));
        }
        if let (Scope::Project(_), [_, ..]) = (self.scope, &self.files[..]) {
            steps.push(format!("Commit {}.", self.agent.settings.project_file));
        }
        if self.goal == Goal::Install {
            let trouble = checkup::in_settings(self.agent, self.scope).ok().flatten();
            steps.extend(trouble.map(|(_, hint)| hint));
        }
        steps.extend(self.note.clone());
        steps
    }
}

/// A clone can bring a symlink to any file, and a home folder may be a checkout.
fn require_within(top: &Path, file: &Path, agent: Agent) -> Result<()> {
    let target = resolve(file).map_err(|error| Error::lookup(file, error))?;
    let is_users = agent.user_file().is_ok_and(|own| resolve(&own).is_ok_and(|own| own == target));
    if target.starts_with(top) && !is_users {
        return Ok(());
    }
    let what = if is_users { "is your own settings file" } else { "leads out of the checkout" };
    let message = format!("{} {what}; nothing was changed", printable::path(file));
    Err(Error::new(ErrorKind::Invalid, message, "Name other agents, or leave out `--project`."))
}
