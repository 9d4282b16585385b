//! Makes this process a subreaper, which reads its signals from a descriptor and, where the kernel
//! can, adopts its orphaned descendants. Also detaches it from its caller. Both change the whole
//! process, so only the command uses them.

use std::fs::File;
use std::io::{self, PipeWriter, Read as _, Write as _};
use std::os::fd::{AsFd, AsRawFd as _, BorrowedFd};
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::process::{Command, ExitStatus};

use rustix::io::{Errno, FdFlags};
use rustix::process::{Pid, WaitOptions};

use super::signals::{self, Received, SignalQueue};
use super::{backend, kernel};

pub(crate) struct Subreaper {
    /// Without this, a descendant whose parent has ended must be known by other signs.
    pub(crate) adopts_orphans: bool,
    signals: SignalQueue,
    /// The modes of the terminal on stdin.
    terminal: Option<libc::termios>,
}

impl Subreaper {
    /// Makes this process a subreaper until the result is dropped. No thread may have started yet.
    pub(crate) fn install() -> io::Result<Self> {
        let signals = SignalQueue::open(&[signals::terminating(), vec![libc::SIGCHLD]].concat())?;
        // SAFETY: `termios` is plain data, for which all zeroes is a value.
        let terminal = unsafe {
            let mut modes: libc::termios = std::mem::zeroed();
            (libc::tcgetattr(0, &raw mut modes) == 0).then_some(modes)
        };
        Ok(Self { adopts_orphans: backend::adopt_orphans(true), signals, terminal })
    }

    /// Starts `command` with the original signal mask, and with `inherited` left open.
    pub(crate) fn spawn(&self, mut command: Command, inherited: BorrowedFd<'_>) -> io::Result<u32> {
        self.signals.exempt(&mut command);
        let inherited = inherited.as_raw_fd();
        let prepare = move || {
            // SAFETY: the descriptor is borrowed until `spawn` has returned.
            let inherited = unsafe { BorrowedFd::borrow_raw(inherited) };
            Ok(rustix::io::fcntl_setfd(inherited, FdFlags::empty())?)
        };
        // SAFETY: `prepare` makes only async-signal-safe calls and does not allocate.
        unsafe { command.pre_exec(prepare) }.spawn().map(|child| child.id())
    }

    /// Returns the termination signals that have arrived since the last call.
    pub(crate) fn take_signals(&self) -> Vec<Received> {
        let all = std::iter::from_fn(|| self.signals.take());
        all.filter(|received| received.signal != libc::SIGCHLD).collect()
    }

    /// Reaps the children that have ended, and returns whether any child is left.
    pub(crate) fn reap(&self, mut ended: impl FnMut(u32, ExitStatus)) -> bool {
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    ended(pid.as_raw_pid() as u32, ExitStatus::from_raw(status.as_raw()));
                }
                Ok(None) => return true,
                Err(Errno::INTR) => {}
                Err(_) => return false,
            }
        }
    }

    /// Restores the terminal's modes, which a killed program could not do itself. This does nothing
    /// in a background job.
    pub(crate) fn restore_terminal(&self) {
        if let Some(modes) = &self.terminal {
            // SAFETY: the pointer is to live modes.
            unsafe {
                if libc::tcgetpgrp(0) == libc::getpgrp() {
                    libc::tcsetattr(0, libc::TCSANOW, modes);
                }
            }
        }
    }
}

impl AsFd for Subreaper {
    /// The descriptor is readable when a child has ended or a termination signal has arrived.
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Drop for Subreaper {
    fn drop(&mut self) {
        backend::adopt_orphans(false);
        self.take_signals();
    }
}

pub(crate) enum Side {
    /// This is the original process. The status is success if the detached process became ready, and
    /// otherwise tells how that process ended.
    Caller(ExitStatus),
    Detached(ReadyPipe),
}

/// The original process waits on this pipe until the detached process is ready.
pub(crate) struct ReadyPipe(PipeWriter);

/// Forks a process with a session of its own, and returns in both. The caller must have one thread
/// and own no descriptor.
pub(crate) fn detach(name: &std::ffi::CStr) -> io::Result<Side> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the process has one thread.
    let forked = unsafe { libc::fork() };
    if forked == 0 {
        drop(reader);
        super::keeper::close_all_but(&[0, 1, 2, writer.as_raw_fd()]);
        // A sandbox may forbid it. A worker that this one was started from then stops it too.
        let _ = kernel::set_name(name);
        rustix::process::setsid()?;
        return Ok(Side::Detached(ReadyPipe(writer)));
    }
    let child = Pid::from_raw(forked.max(0)).ok_or_else(io::Error::last_os_error)?;
    drop(writer);
    if reader.read_exact(&mut [0]).is_ok() {
        return Ok(Side::Caller(ExitStatus::default()));
    }
    let wait = || rustix::process::waitpid(Some(child), WaitOptions::empty());
    let status = rustix::io::retry_on_intr(wait)?.map_or(0, |(_, status)| status.as_raw());
    Ok(Side::Caller(ExitStatus::from_raw(status)))
}

impl ReadyPipe {
    /// Redirects the standard streams to `/dev/null`, changes to `/`, and lets the original process end.
    pub(crate) fn notify_ready(mut self) {
        if let Ok(nothing) = File::options().read(true).write(true).open("/dev/null") {
            for stream in 0..=2 {
                // SAFETY: the standard streams stay open, on another file.
                unsafe { libc::dup2(nothing.as_raw_fd(), stream) };
            }
        }
        let _ = rustix::process::chdir(c"/");
        let _ = self.0.write_all(&[0]);
    }
}
