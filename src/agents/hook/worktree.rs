//! Makes and removes an agent's worktrees, as [hosted](crate::workers::hosted) workers.
//!
//! These hooks do the work in the agent's place, so they also run where the others are turned off, and
//! a failure is the agent's to report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Caller;
use super::event::Event;
use crate::agents::{identity, shells};
use crate::workers::hosted;
use crate::workers::removal::Manner;
use crate::{Checkout, Error, ErrorKind, Result};

/// Long enough for `interlock.prepare` to install a project's packages.
pub(in crate::agents) const TIMEOUT: Duration = Duration::from_secs(900);

pub(super) fn create(caller: &Caller<'_>, event: &Event, name: &str) -> Result<PathBuf> {
    let process = identity::agent_process(event.pid).ok_or_else(|| {
        Error::new(
            ErrorKind::Lookup,
            "the agent's process cannot be seen",
            "Run `interlock doctor`.",
        )
    })?;
    let checkout = caller.checkout(&event.folder);
    let limit = TIMEOUT - Duration::from_secs(10);
    let hosted = hosted::start(&checkout.registry()?, name, caller.agent.code, process.pid, limit)?;
    shells::offer_ports(&process, &hosted)?;
    Ok(hosted.top)
}

/// The agent has asked its user by now, and what is lost goes into a checkpoint.
pub(super) fn remove(top: &str) -> Result<()> {
    match Path::new(top).is_dir() {
        true => hosted::end(&Checkout::at(top).registry()?, top, Manner::Forced),
        false => Ok(()),
    }
}

/// For the worktree of a subagent that has stopped.
pub(super) fn leave(here: &Path, name: &str) -> Result<()> {
    hosted::end(&Checkout::at(here).registry()?, name, Manner::Leaving)
}
