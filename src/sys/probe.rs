//! Tries out whether a disk's locks do what the rest of Interlock takes for granted.
//!
//! A lock is taken, a child is forked, and the parent closes its own descriptor. So only the child
//! can be holding the lock. The parent opens the path anew and must meet that lock, and must no
//! longer meet it once the child has been killed.
//!
//! On anything that others use, only shared locks are taken, and only at offsets that mean nothing.
//! So probes disturb neither one another nor those who are at work.

use std::fs::{File, TryLockError};
use std::io::{self, Read as _};
use std::ops::Range;
use std::os::fd::AsRawFd as _;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};

use super::signals::Set;
use super::{Backoff, host, keeper, range_lock};

/// A fork by another thread has a copy of the lock until it runs its program.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) enum Lock {
    /// A shared byte-range lock, on a folder or a file. It needs no write access.
    Shared,
    /// An exclusive byte-range lock, on a file that nobody else uses.
    Exclusive,
    /// An exclusive `flock`, on a file that nobody else uses.
    Flock,
}

struct Trial<'a> {
    lock: Lock,
    path: &'a Path,
    range: Range<u64>,
}

/// Returns what is wrong with these locks, if anything. Each is taken through its `File`, which is
/// open at its path. An error means that they could not be tried.
pub(crate) fn flaw(locks: Vec<(Lock, &Path, File)>) -> io::Result<Option<String>> {
    // The barrier's flags end below this.
    let start = 7 << 60 | host::random() >> 8;
    let trial = |(lock, path, file)| (Trial { lock, path, range: start..start + 2 }, file);
    let (trials, held): (Vec<Trial<'_>>, Vec<File>) = locks.into_iter().map(trial).unzip();
    for (trial, file) in trials.iter().zip(&held) {
        match trial.take(file) {
            Ok(true) => {}
            Ok(false) => return Ok(Some(format!("{trial} is refused although nobody holds it"))),
            Err(error) => return Ok(Some(format!("{trial} is refused ({error})"))),
        }
    }
    let holder = Holder::fork(held)?;
    let others = trials.iter().map(Trial::open).collect::<io::Result<Vec<File>>>()?;
    for (trial, other) in trials.iter().zip(&others) {
        if !trial.is_met(other)? {
            return Ok(Some(format!("{trial} is not seen by another process")));
        }
    }
    drop(holder);
    for (trial, other) in trials.iter().zip(&others) {
        if !Backoff::up_to(PATIENCE).wait_until(|| matches!(trial.is_met(other), Ok(false))) {
            return Ok(Some(format!("{trial} outlasts its process")));
        }
    }
    Ok(None)
}

impl Trial<'_> {
    fn open(&self) -> io::Result<File> {
        File::options().read(true).write(!matches!(self.lock, Lock::Shared)).open(self.path)
    }

    fn take(&self, file: &File) -> io::Result<bool> {
        match self.lock {
            Lock::Shared => range_lock::share(file, self.range.clone()).map(|()| true),
            Lock::Exclusive => range_lock::try_exclude(file, self.range.clone()),
            Lock::Flock => match file.try_lock() {
                Err(TryLockError::WouldBlock) => Ok(false),
                taken => Ok(taken.map(|()| true)?),
            },
        }
    }

    /// Whether `other` finds the lock with its exact extent, and cannot take an exclusive one.
    fn is_met(&self, other: &File) -> io::Result<bool> {
        let around = self.range.start - 1..self.range.end + 1;
        let is_found = || Ok(range_lock::find(other, around)? == Some(self.range.clone()));
        match self.lock {
            Lock::Shared => is_found(),
            Lock::Exclusive => Ok(is_found()? && !self.take(other)?),
            Lock::Flock => Ok(!self.take(other)?),
        }
    }
}

impl std::fmt::Display for Trial<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self.lock {
            Lock::Shared if self.path.is_dir() => "a lock on a folder",
            Lock::Shared | Lock::Exclusive => "a lock on a file",
            Lock::Flock => "`flock` on a file",
        })
    }
}

/// A child that only keeps descriptors open, until this is dropped or its parent dies.
struct Holder {
    pid: Pid,
    _lifeline: io::PipeWriter,
}

impl Holder {
    fn fork(held: Vec<File>) -> io::Result<Self> {
        let (mut from_parent, lifeline) = io::pipe()?;
        let mut kept = Vec::from_iter(held.iter().map(File::as_raw_fd));
        kept.push(from_parent.as_raw_fd());
        kept.sort_unstable();

        let mask = Set::all().block();
        // SAFETY: the child makes only async-signal-safe calls, does not allocate, and never
        // returns, so it is safe in a process with other threads.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            keeper::close_all_but(&kept);
            let _ = from_parent.read_exact(&mut [0]);
            // SAFETY: ends the child without running the parent's destructors.
            unsafe { libc::_exit(0) }
        }
        let forked = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        mask.restore();
        Ok(Self { pid: forked?, _lifeline: lifeline })
    }
}

impl Drop for Holder {
    fn drop(&mut self) {
        // If something else has reaped it, its id may belong to another process.
        if let Ok(None) = rustix::process::waitpid(Some(self.pid), WaitOptions::NOHANG) {
            let _ = rustix::process::kill_process(self.pid, Signal::KILL);
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(self.pid), WaitOptions::empty())
            });
        }
    }
}
