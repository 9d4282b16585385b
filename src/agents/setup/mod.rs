//! Installs the hooks in the user's own settings of each agent, and takes them out again.
//!
//! Every file is read, edited in memory and checked before the first is written. Each is then
//! replaced whole, and the edits are idempotent, so after any interruption a second run finishes.

mod checkup;
mod codex;
mod file;
mod gemini;
mod hooks;
mod wiring;

pub(crate) use checkup::examine;
pub(crate) use file::SettingsFile;

use super::identity::Registry;
use super::{Agent, shells};
use crate::guard::git::program_copy;
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Goal {
    Install,
    Remove,
}

/// What is to change for one agent.
pub(crate) struct Plan {
    pub(crate) agent: Agent,
    pub(crate) files: Vec<SettingsFile>,
    goal: Goal,
    /// On what is left alone.
    note: Option<String>,
}

/// For the `chosen` agents, or else for all that are installed. Without a word on `worktrees`, their
/// hooks stay as they are.
pub(crate) fn plan(chosen: &[Agent], goal: Goal, worktrees: Option<bool>) -> Result<Vec<Plan>> {
    let is_meant =
        |agent: &Agent| chosen.contains(agent) || (chosen.is_empty() && agent.is_installed());
    let agents: Vec<Agent> = Agent::ALL.into_iter().filter(is_meant).collect();
    if agents.is_empty() && goal == Goal::Install {
        return Err(Error::new(
            ErrorKind::Lookup,
            "found none of Claude Code, Codex and Gemini CLI",
            "Install one, or name it: `interlock setup claude`.",
        ));
    }
    agents.into_iter().map(|agent| Plan::make(agent, goal, worktrees)).collect()
}

pub(crate) fn carry_out(plans: &[Plan], may_be_tracked: bool) -> Result<()> {
    plans.iter().flat_map(|plan| &plan.files).try_for_each(|file| file.check(may_be_tracked))?;
    // The shim and the program's copy stay after a removal: a shell or an editor may use them.
    if plans.iter().any(|plan| plan.goal == Goal::Install) {
        shells::install()?;
    }
    for plan in plans.iter().filter(|plan| !plan.files.is_empty()) {
        Registry::open()?.forget_heard(plan.agent);
        plan.files.iter().try_for_each(SettingsFile::write)?;
    }
    Ok(())
}

impl Plan {
    fn make(agent: Agent, goal: Goal, worktrees: Option<bool>) -> Result<Self> {
        let (program, installs) = (program_copy::path()?, goal == Goal::Install);
        let file = SettingsFile::read(agent.hooks_file()?)?;
        let wanted = match installs {
            true => agent.hooks(&program, hooks::makes_worktrees(agent, &file, worktrees)?)?,
            false => Vec::new(),
        };
        let mut files = vec![hooks::set(agent, file, &wanted)?];
        let mut note = None;
        match agent {
            Agent::Claude => {}
            Agent::Codex => {
                let mut config = codex::Config::read()?;
                note = config.note_on_foreign_server();
                match goal {
                    Goal::Install => config.install(&program)?,
                    Goal::Remove => config.uninstall(),
                }
                files.push(config.into_file());
            }
            Agent::Gemini => files.push(gemini::environment(installs)?),
        }
        files.retain(|file| file.new != file.old);
        Ok(Self { agent, files, goal, note })
    }

    /// What is left to the user, once the plan has been carried out.
    pub(crate) fn next_steps(&self) -> Vec<String> {
        let restart = format!("Restart {} if it is running.", self.agent.title());
        let trouble = checkup::in_settings(self.agent).ok().flatten();
        let mend = trouble.filter(|_| self.goal == Goal::Install).map(|(_, hint)| hint);
        (!self.files.is_empty())
            .then_some(restart)
            .into_iter()
            .chain(mend)
            .chain(self.note.clone())
            .collect()
    }
}
