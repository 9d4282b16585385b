//! Sees which files a shell command writes, and saves each before and after. It watches and never denies.
//!
//! A command's first hook leaves a [`Ticket`] in a [`Journal`], and the command's shell hands itself to
//! [`run`]. From then on the kernel holds each system call that could change a file, until a supervisor
//! has written down what the file was. The hooks read the journal, and decide what it means.
//!
//! Nothing here knows of actors, or writes to the repository: a sandbox may forbid that.

#![cfg_attr(any(posix_backend, not(feature = "cli")), allow(dead_code))]

mod journal;
mod programs;
pub(crate) mod start_up;
#[cfg(all(feature = "cli", not(posix_backend)))]
mod supervisor;

use std::io;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;

pub(crate) use self::journal::{FolderKind, Journal, Record, Saved, Scans, Sight, Spool, Ticket};
#[cfg(feature = "cli")]
pub(crate) use self::programs::can_trace;
use crate::sys::Backoff;
use crate::sys::life::Facts;

/// What the supervisor asks of those who know the repository and the agents.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    /// Saves the uncommitted files of the checkout with this top in the spool, for scans to start from.
    pub(crate) save_all: fn(&Path, &Spool) -> crate::Result<()>,
    /// Whether the process has hooks of its own, which account for what it and its descendants write.
    pub(crate) is_agent: fn(&Facts) -> bool,
}

/// Runs `shell` as if this process had become it, and traces it into each of the `journals`. Where it
/// cannot be traced, this process does become it.
pub(crate) fn run(shell: Command, journals: Vec<Journal>, host: Host) -> io::Result<ExitStatus> {
    #[cfg(all(feature = "cli", not(posix_backend)))]
    let (shell, journals) = match supervisor::run(shell, journals, host) {
        Ok(status) => return Ok(status),
        Err(untouched) => *untouched,
    };
    run_untraced(shell, journals, &[], host)
}

/// Leaves the command to the scans, and becomes `shell`. Its own spool may be any of the `others` too, so
/// it waits for whoever is saving the files for one of those.
pub(crate) fn run_untraced(
    mut shell: Command,
    journals: Vec<Journal>,
    others: &[Spool],
    host: Host,
) -> io::Result<ExitStatus> {
    const PATIENCE: Duration = Duration::from_secs(20);
    journals.into_iter().for_each(|mut journal| journal.leave_to(Scans::ForAll, host));
    Backoff::up_to(PATIENCE)
        .wait_until(|| !others.iter().any(|one| one.is_held() && one.is_waiting()));
    Err(std::os::unix::process::CommandExt::exec(&mut shell))
}

/// Why nothing can be traced from here.
pub(crate) fn obstacle() -> Option<String> {
    #[cfg(all(feature = "cli", not(posix_backend)))]
    return supervisor::obstacle();
    #[cfg(not(all(feature = "cli", not(posix_backend))))]
    Some("only Linux can trace commands".into())
}
