//! Watches many children at once, and keeps the order in which things happened to them.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, FromRawFd as _, OwnedFd};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::{Timespec, epoll};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal};

use super::process;
use super::signals::Set;

/// Descriptors, each of which is reported once. The kernel lists them as they become ready, so the
/// order is true even if the watcher gets no processor meanwhile.
pub(crate) struct Arrivals {
    list: OwnedFd,
    sources: Vec<OwnedFd>,
}

impl Arrivals {
    /// Raises the limit on open files, if `count` more would not fit.
    pub(crate) fn with_room_for(count: usize) -> io::Result<Self> {
        let (limit, needed) = (rustix::process::getrlimit(Resource::Nofile), count as u64 + 64);
        if limit.current.is_some_and(|current| current < needed) {
            let raised = Rlimit { current: Some(needed), ..limit };
            rustix::process::setrlimit(Resource::Nofile, raised).map_err(|_| Errno::MFILE)?;
        }
        Ok(Self { list: epoll::create(epoll::CreateFlags::CLOEXEC)?, sources: Vec::new() })
    }

    /// Reports `key` when `source` can be read or has hung up.
    pub(crate) fn add(&mut self, source: OwnedFd, key: usize) -> io::Result<()> {
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(&self.list, &source, epoll::EventData::new_u64(key as u64), flags)?;
        self.sources.push(source);
        Ok(())
    }

    /// Reports `key` when `child` has ended. That does not reap it.
    pub(crate) fn add_end(&mut self, child: &Child, key: usize) -> io::Result<()> {
        self.add(process::handle(child.id())?, key)
    }

    /// The keys since the last call, earliest first. Waits for one for `limit` at most.
    pub(crate) fn next(&self, limit: Duration) -> io::Result<Vec<usize>> {
        let mut events = Vec::with_capacity(self.sources.len());
        let limit = Timespec::try_from(limit.min(Duration::from_secs(3600))).unwrap_or_default();
        // `epoll` counts in milliseconds, and `poll` in less.
        let mut list = [rustix::event::PollFd::new(&self.list, rustix::event::PollFlags::IN)];
        let _ = rustix::event::poll(&mut list, Some(&limit));
        epoll::wait(&self.list, spare_capacity(&mut events), Some(&Timespec::default()))?;
        Ok(events.iter().map(|event| event.data.u64() as usize).collect())
    }
}

/// Signals the process group that `leader` leads. Until `leader` is reaped, the id is its own.
pub(crate) fn signal_group(leader: &Child, signal: Signal) {
    let _ = rustix::process::kill_process_group(Pid::from_child(leader), signal);
}

/// Holds back the signals that ask this process to end, so that it can clean up. One that came
/// meanwhile takes effect when this is dropped. Only for a process with one thread.
pub(crate) struct Interrupts {
    pending: OwnedFd,
    before: Set,
}

impl Interrupts {
    pub(crate) fn hold_back() -> io::Result<Self> {
        let (before, mut set) = (Set::all().block(), MaybeUninit::zeroed());
        before.restore();
        // SAFETY: all zeroes is a value of both structures, and every pointer is to a live one.
        // `signalfd` returns a descriptor that nothing else owns.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, null(), &raw mut action);
                // Once blocked, even an ignored signal would be pending.
                if action.sa_sigaction != libc::SIG_IGN {
                    libc::sigaddset(set.as_mut_ptr(), signal);
                }
            }
            let pending = match libc::signalfd(-1, set.as_ptr(), libc::SFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            };
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), null_mut());
            Ok(Self { pending, before })
        }
    }

    /// Becomes readable when a signal has come.
    pub(crate) fn source(&self) -> io::Result<OwnedFd> {
        self.pending.try_clone()
    }

    pub(crate) fn have_come(&self) -> bool {
        process::has_ended(self.pending.as_fd())
    }

    /// Lets `command` take signals as if nothing were held back.
    pub(crate) fn exempt(&self, command: &mut Command) {
        let before = self.before;
        // SAFETY: `restore` is async-signal-safe and does not allocate.
        unsafe {
            command.pre_exec(move || {
                before.restore();
                Ok(())
            })
        };
    }
}

impl Drop for Interrupts {
    fn drop(&mut self) {
        self.before.restore();
    }
}
