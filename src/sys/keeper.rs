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
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};

use super::process::Handle;
use super::signals::{Relay, Set};
use super::watchdog::Watchdog;
use super::{backend, kernel, range_lock};

/// What happens to signals sent to the caller while the command runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Signals {
    #[default]
    LeftAlone,
    /// They are passed on to the command. This works only in a process with one thread.
    Relayed,
}

pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    /// Whether the caller was sent a signal that would have ended it.
    pub(crate) signalled: bool,
}

/// Records which file was at a path while the command ran, however the caller dies.
pub(crate) struct FileMonitor {
    path: CString,
    record: File,
    recorded: Cell<Option<FileState>>,
}

/// The inode, size and change time of a file, or all zeroes if there is no file.
pub(crate) type FileState = [u8; 32];

pub(crate) fn file_state(path: impl rustix::path::Arg) -> FileState {
    let mut state = FileState::default();
    if let Ok(stat) = rustix::fs::lstat(path) {
        let facts = [
            stat.st_ino as i128,
            stat.st_size as i128,
            stat.st_ctime as i128,
            stat.st_ctime_nsec as i128,
        ];
        for (field, fact) in state.chunks_exact_mut(8).zip(facts) {
            field.copy_from_slice(&fact.to_le_bytes()[..8]);
        }
    }
    state
}

impl FileMonitor {
    /// The file's latest state is written to the start of `record`, whose locks end with the command.
    pub(crate) fn new(path: &Path, record: File) -> io::Result<Self> {
        Ok(Self {
            path: CString::new(path.as_os_str().as_bytes())?,
            record,
            recorded: Cell::new(None),
        })
    }

    fn record_state(&self) {
        let state = file_state(self.path.as_c_str());
        if self.recorded.replace(Some(state)) != Some(state) {
            let _ = self.record.write_all_at(&state, 0);
        }
    }

    /// Always writes, so that the record's time is that of the command's end.
    fn finish(&self) {
        self.recorded.set(None);
        self.record_state();
        let _ = range_lock::unlock(&self.record, range_lock::ALL);
    }
}

/// Runs `command` to its end, with `locks` held open for at least that long.
pub(crate) fn run(
    command: Command,
    locks: &[BorrowedFd<'_>],
    monitors: &[&FileMonitor],
    signals: Signals,
) -> io::Result<Ended> {
    run_with_watchdog(command, locks, monitors, None, signals)
}

/// Runs `command` to its end. With nothing to hold, it needs no keeper.
pub(crate) fn run_without_locks(mut command: Command, signals: Signals) -> io::Result<ExitStatus> {
    if signals == Signals::LeftAlone {
        return command.status();
    }
    Relay::begin(&mut command)?.wait(&mut command.spawn()?).map(|(status, _)| status)
}

/// Like [`run`]. If `watchdog` expires first, the keeper stops the command.
pub(crate) fn run_with_watchdog(
    mut command: Command,
    locks: &[BorrowedFd<'_>],
    monitors: &[&FileMonitor],
    watchdog: Option<&Watchdog>,
    signals: Signals,
) -> io::Result<Ended> {
    let (from_command, to_keeper) = io::pipe()?;
    let announce = move || {
        rustix::io::write(&to_keeper, &std::process::id().to_ne_bytes())?;
        Ok(())
    };
    // SAFETY: `announce` makes only async-signal-safe calls and does not allocate.
    unsafe { command.pre_exec(announce) };
    let relay = (signals == Signals::Relayed).then(|| Relay::begin(&mut command)).transpose()?;
    let keeper = Keeper::fork(&from_command, locks, monitors, watchdog)?;
    let mut child = command.spawn()?;
    // The `Command` may own the ends of pipes whose readers wait for the end of input.
    drop(command);
    let (status, signalled) = match &relay {
        Some(relay) => relay.wait(&mut child)?,
        None => (child.wait()?, false),
    };
    if watchdog.is_some_and(Watchdog::has_fired) {
        // The keeper is still stopping the command's descendants.
        let _ = rustix::io::retry_on_intr(|| {
            rustix::process::waitpid(Some(keeper.0), WaitOptions::empty())
        });
    }
    drop(keeper);
    monitors.iter().for_each(|monitor| monitor.finish());
    Ok(Ended { status, signalled })
}

struct Keeper(Pid);

impl Keeper {
    fn fork(
        from_command: &PipeReader,
        locks: &[BorrowedFd<'_>],
        monitors: &[&FileMonitor],
        watchdog: Option<&Watchdog>,
    ) -> io::Result<Self> {
        let mut kept: Vec<RawFd> = locks.iter().map(|lock| lock.as_raw_fd()).collect();
        kept.push(from_command.as_raw_fd());
        kept.extend(monitors.iter().map(|monitor| monitor.record.as_raw_fd()));
        kept.extend(watchdog.into_iter().flat_map(Watchdog::descriptors));
        kept.sort_unstable();

        let mask = Set::all().block();
        // SAFETY: the child makes only async-signal-safe calls, does not allocate, and never
        // returns, so it is safe in a process with other threads.
        let pid = unsafe { libc::fork() };
        if pid == 0 {
            close_all_but(&kept);
            let _ = kernel::set_name(c"section-keeper");
            let _ = rustix::process::chdir(c"/");
            wait_for_command(from_command, monitors, watchdog);
            monitors.iter().for_each(|monitor| monitor.finish());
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
        // The keeper exits by itself unless it has been stopped. If it has already been reaped, its
        // id may belong to another process and must not be signalled.
        if let Ok(None) = rustix::process::waitpid(Some(self.0), WaitOptions::NOHANG) {
            let _ = rustix::process::kill_process(self.0, Signal::KILL);
            let _ = rustix::io::retry_on_intr(|| {
                rustix::process::waitpid(Some(self.0), WaitOptions::empty())
            });
        }
    }
}

/// Returns when the command has ended, or will never start.
fn wait_for_command(
    mut from_command: &PipeReader,
    monitors: &[&FileMonitor],
    watchdog: Option<&Watchdog>,
) {
    let mut announced = [0; 4];
    if from_command.read_exact(&mut announced).is_err() {
        return;
    }
    let Some(command) = Handle::open(u32::from_ne_bytes(announced)) else { return };
    if let Some(watchdog) = watchdog {
        watchdog.watch(&command);
    }
    let mut tick = if monitors.is_empty() { Duration::MAX } else { Duration::from_millis(1) };
    while !command.wait(None, tick) {
        // The state is recorded on every tick, because the keeper may be killed along with the command.
        monitors.iter().for_each(|monitor| monitor.record_state());
        tick = tick.saturating_add(tick / 16).min(Duration::from_millis(100));
    }
}

/// Closes every descriptor that is not in `kept`, which must be sorted.
pub(super) fn close_all_but(kept: &[RawFd]) {
    // The limit on open files can be a million, so the kernel's own bound is asked for first.
    let bound = std::cell::LazyCell::new(|| {
        let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        kernel::descriptor_bound().unwrap_or(limit.unwrap_or(u64::MAX).min(1 << 20) as RawFd)
    });
    let mut first = 0;
    for &next in kept.iter().chain(&[RawFd::MAX]) {
        // SAFETY: this runs in a new process, which uses no descriptor outside `kept`.
        unsafe {
            if first < next && !backend::close_range(first, next - 1) {
                for descriptor in first..next.min(*bound) {
                    libc::close(descriptor);
                }
            }
        }
        first = next.saturating_add(1);
    }
}
