//! Runs a command so that locks last exactly as long as it does.
//!
//! The command must not inherit the locks, or a daemon that it leaves would keep them. They must
//! not end with the caller either, or killing the caller would free a command that still runs. So
//! the caller forks a keeper, which shares the lock descriptors and exits when the command ends.
//!
//! The command itself tells the keeper its process id, between `fork` and `exec`. Until then it
//! holds the descriptors too, so there is no instant at which the caller's death goes unnoticed.
//! The keeper has a process group of its own and blocks every signal.

use std::cell::Cell;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, PipeReader, Read as _};
use std::os::fd::{AsRawFd as _, BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::FileExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

use super::fuse::Fuse;
use super::range_lock;
use super::signals::{Relay, Set};

/// What happens to signals sent to the caller while the command runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Signals {
    #[default]
    LeftAlone,
    /// Passed on to the command. Only for a process with one thread.
    Relayed,
}

pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    /// Whether the caller was sent a signal that would have ended it.
    pub(crate) signalled: bool,
}

/// Records which file was at a path while the command ran, however the caller dies.
pub(crate) struct Witness {
    path: CString,
    record: File,
    recorded: Cell<Option<Sighting>>,
}

/// One version of one file: inode, size and change time. All zeroes for none.
pub(crate) type Sighting = [u8; 32];

pub(crate) fn sight(path: impl rustix::path::Arg) -> Sighting {
    let mut sighting = Sighting::default();
    if let Ok(stat) = rustix::fs::lstat(path) {
        let facts = [
            stat.st_ino as i128,
            stat.st_size as i128,
            stat.st_ctime as i128,
            stat.st_ctime_nsec as i128,
        ];
        for (field, fact) in sighting.chunks_exact_mut(8).zip(facts) {
            field.copy_from_slice(&fact.to_le_bytes()[..8]);
        }
    }
    sighting
}

impl Witness {
    /// The latest sighting goes to the start of `record`, whose locks end with the command.
    pub(crate) fn new(path: &Path, record: File) -> io::Result<Self> {
        Ok(Self {
            path: CString::new(path.as_os_str().as_bytes())?,
            record,
            recorded: Cell::new(None),
        })
    }

    fn look(&self) {
        let sighting = sight(self.path.as_c_str());
        if self.recorded.replace(Some(sighting)) != Some(sighting) {
            let _ = self.record.write_all_at(&sighting, 0);
        }
    }

    fn testify(&self) {
        self.look();
        let _ = range_lock::unlock(&self.record, range_lock::ALL);
    }
}

/// Runs `command` to its end, with `locks` held open for at least that long.
pub(crate) fn run(
    command: Command,
    locks: &[BorrowedFd<'_>],
    witnesses: &[&Witness],
    signals: Signals,
) -> io::Result<Ended> {
    run_fused(command, locks, witnesses, None, signals)
}

/// Like [`run`]. If `fuse` burns down first, the keeper stops the command.
pub(crate) fn run_fused(
    mut command: Command,
    locks: &[BorrowedFd<'_>],
    witnesses: &[&Witness],
    fuse: Option<&Fuse>,
    signals: Signals,
) -> io::Result<Ended> {
    let relay = (signals == Signals::Relayed).then(Relay::begin);
    let (from_command, to_keeper) = io::pipe()?;
    let keeper = Keeper::fork(&from_command, locks, witnesses, fuse)?;
    let mask = relay.as_ref().map(|relay| relay.before);
    let announce = move || {
        rustix::io::write(&to_keeper, &std::process::id().to_ne_bytes())?;
        mask.iter().for_each(Set::restore);
        Ok(())
    };
    // SAFETY: `announce` makes only async-signal-safe calls and does not allocate.
    let mut child = unsafe { command.pre_exec(announce) }.spawn()?;
    // It may own the ends of pipes whose readers wait for the end of input.
    drop(command);
    let (status, signalled) = match &relay {
        Some(relay) => relay.wait(&mut child)?,
        None => (child.wait()?, false),
    };
    if fuse.is_some_and(Fuse::has_blown) {
        // It is still stopping the command's descendants.
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(keeper.0), WaitOptions::empty())
        });
    }
    drop(keeper);
    witnesses.iter().for_each(|witness| witness.testify());
    Ok(Ended { status, signalled })
}

struct Keeper(Pid);

impl Keeper {
    fn fork(
        from_command: &PipeReader,
        locks: &[BorrowedFd<'_>],
        witnesses: &[&Witness],
        fuse: Option<&Fuse>,
    ) -> io::Result<Self> {
        let mut kept: Vec<RawFd> = locks.iter().map(|lock| lock.as_raw_fd()).collect();
        kept.push(from_command.as_raw_fd());
        kept.extend(witnesses.iter().map(|witness| witness.record.as_raw_fd()));
        kept.extend(fuse.into_iter().flat_map(Fuse::descriptors));
        kept.sort_unstable();

        let mask = Set::all().block();
        // SAFETY: the child makes only async-signal-safe calls, does not allocate, and never
        // returns, so it is safe in a process with other threads.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            close_all_but(&kept);
            let _ = rustix::thread::set_name(c"section-keeper");
            let _ = rustix::process::chdir(c"/");
            outlast(from_command, witnesses, fuse);
            witnesses.iter().for_each(|witness| witness.testify());
            // SAFETY: ends the child without running the parent's destructors.
            unsafe { libc::_exit(0) }
        }
        let forked = Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error);
        mask.restore();
        let keeper = Self(forked?);
        rustix::process::setpgid(Some(keeper.0), Some(keeper.0))?;
        Ok(keeper)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        // It ends by itself, unless it has been stopped. Where it has already been reaped, its id
        // is not ours to signal.
        if let Ok(None) = rustix::process::waitpid(Some(self.0), WaitOptions::NOHANG) {
            let _ = rustix::process::kill_process(self.0, Signal::KILL);
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(self.0), WaitOptions::empty())
            });
        }
    }
}

/// Returns when the command has ended, or will never start.
fn outlast(mut from_command: &PipeReader, witnesses: &[&Witness], fuse: Option<&Fuse>) {
    let mut announced = [0; 4];
    if from_command.read_exact(&mut announced).is_err() {
        return;
    }
    let pid = u32::from_ne_bytes(announced);
    let handle = super::process::handle(pid);
    if let (Some(fuse), Ok(handle)) = (fuse, &handle) {
        fuse.guard(pid, handle);
    }
    let mut tick = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
    loop {
        let ended = match &handle {
            Ok(handle) => {
                let limit = witnesses.first().map(|_| &tick);
                rustix::event::poll(&mut [PollFd::new(handle, PollFlags::IN)], limit) == Ok(1)
            }
            Err(Errno::SRCH) => true,
            // A kernel or sandbox without process descriptors.
            Err(_) => {
                let _ = rustix::thread::nanosleep(&tick);
                Pid::from_raw(pid as i32)
                    .is_none_or(|pid| rustix::process::test_kill_process(pid) == Err(Errno::SRCH))
            }
        };
        if ended {
            return;
        }
        // In case the keeper is killed along with the command.
        witnesses.iter().for_each(|witness| witness.look());
        tick.tv_nsec = (tick.tv_nsec + tick.tv_nsec / 16).min(100_000_000);
    }
}

/// `kept` is sorted.
pub(super) fn close_all_but(kept: &[RawFd]) {
    let mut first = 0;
    for &next in kept.iter().chain(&[RawFd::MAX]) {
        // SAFETY: this runs in a new process, which uses no descriptor outside `kept`.
        unsafe {
            if first < next && libc::syscall(libc::SYS_close_range, first, next - 1, 0) != 0 {
                let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
                for descriptor in first..next.min(limit.unwrap_or(u64::MAX).min(1 << 20) as RawFd) {
                    libc::close(descriptor);
                }
            }
        }
        first = next.saturating_add(1);
    }
}
