//! Runs a user's command with a deadline that holds even if the caller dies.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use crate::barrier::Caller;
use crate::repo::duration;
use crate::sys::keeper;
use crate::sys::watchdog::{self, Watchdog};
use crate::{Error, Result, git};

/// How long a check may take.
pub(crate) fn check_timeout(config: &git::Config) -> Result<Duration> {
    // Far beyond any wait, and safe to add to an instant.
    const LONGEST: Duration = Duration::from_secs(1 << 32);
    Ok(config
        .duration("interlock.checktimeout")?
        .unwrap_or(Duration::from_secs(15 * 60))
        .min(LONGEST))
}

/// `sh -c SCRIPT` in `folder`, without input.
pub(crate) fn shell(script: &[u8], folder: &Path) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(OsStr::from_bytes(script)).stdin(Stdio::null());
    git::clear_repository_variables(command.current_dir(folder).env("PWD", folder));
    command
}

/// How it failed, if it did. `locks` last as long as it does.
pub(crate) fn run(
    command: Command,
    limit: Duration,
    locks: &[BorrowedFd<'_>],
    caller: &Caller,
) -> Result<Option<String>> {
    let program = command.get_program().to_owned();
    let failure = |error| Error::spawn(&program, error);
    let watchdog = Watchdog::new((limit / 4).min(Duration::from_secs(10))).map_err(failure)?;
    watchdog.set(watchdog::now() + limit).map_err(failure)?;
    let started = std::time::Instant::now();
    let ended = keeper::run_with_watchdog(command, locks, &[], Some(&watchdog), caller.signals)
        .map_err(failure)?;
    tracing::debug!(?program, status = ended.status.code(), time = ?started.elapsed(), "run");
    if ended.signalled {
        return Err(Error::interrupted());
    }
    Ok(match watchdog.has_fired() {
        true => Some(format!("did not end within {}", duration::show(limit))),
        false => complaint(ended.status),
    })
}

/// Completes "the command …", unless it succeeded.
pub(crate) fn complaint(status: ExitStatus) -> Option<String> {
    match status.code() {
        Some(0) => None,
        Some(code) => Some(format!("exited with {code}")),
        None => Some(format!("was killed by signal {}", status.signal().unwrap_or_default())),
    }
}
