//! Makes and removes Claude Code's worktrees, as [hosted](crate::workers::hosted) workers.
//!
//! These hooks do the work in the agent's place, so they also run where the others are turned off, and
//! a failure is the agent's to report.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Caller;
use super::fields::Fields;
use crate::agents::{identity, shells};
use crate::workers::hosted;
use crate::workers::removal::Manner;
use crate::{Checkout, Error, ErrorKind, Result};

pub(crate) const EVENTS: [&str; 2] = ["WorktreeCreate", "WorktreeRemove"];
/// Long enough for `interlock.prepare` to install a project's packages.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(900);

/// `None` for any other event. For a new worktree, it has the path to print.
pub(crate) fn answer(caller: &Caller<'_>, input: &[u8]) -> Option<Result<Option<PathBuf>>> {
    memchr::memmem::find(input, b"Worktree")?;
    let input = String::from_utf8_lossy(input);
    let fields = Fields::parse(&input).ok()?;
    let here = caller.here.join(fields.path("cwd").unwrap_or_default());
    match fields.text("hook_event_name").as_str() {
        "WorktreeCreate" => Some(create(caller, &here, &fields.text("name")).map(Some)),
        "WorktreeRemove" => Some(remove(&fields.text("worktree_path")).map(|()| None)),
        _ => None,
    }
}

fn create(caller: &Caller<'_>, here: &Path, name: &str) -> Result<PathBuf> {
    let process = identity::agent_process(caller.agent).ok_or_else(|| {
        Error::new(
            ErrorKind::Lookup,
            "the agent's process cannot be seen",
            "Run `interlock doctor`.",
        )
    })?;
    let checkout = caller.store.into_iter().fold(Checkout::at(here), Checkout::with_store);
    let limit = TIMEOUT - Duration::from_secs(10);
    let hosted =
        hosted::start(&checkout.registry()?, name, caller.agent.code(), process.pid, limit)?;
    shells::offer_ports(&process, &hosted)?;
    Ok(hosted.top)
}

/// The agent has asked its user by now, and what is lost goes into a checkpoint.
fn remove(top: &str) -> Result<()> {
    match Path::new(top).is_dir() {
        true => hosted::end(&Checkout::at(top).registry()?, top, Manner::Forced),
        false => Ok(()),
    }
}

/// Claude Code sends no event for the worktree of a subagent that has stopped.
pub(super) fn after_subagent(here: &Path, thread: &str) -> Result<()> {
    hosted::end(&Checkout::at(here).registry()?, &format!("agent-{thread}"), Manner::Leaving)
}
