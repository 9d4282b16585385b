//! Watches many children at once, and where it can keeps the order in which things happened to them.

use std::io;
use std::os::fd::{AsFd as _, OwnedFd};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, Signal};

use super::backend::ReadyQueue;
use super::lifeline;
use super::process::{Handle, timeout};
use super::signals::{self, SignalQueue};

/// Descriptors and ends of processes, each of which is reported once.
pub(crate) struct Arrivals {
    queue: ReadyQueue,
    /// The children that have no descriptor. Those without a handle have ended.
    polled: Vec<(Option<Handle>, usize)>,
    keeps_order: bool,
}

impl Arrivals {
    /// Raises the limit on open files, if `count` more would not fit.
    pub(crate) fn with_room_for(count: usize) -> io::Result<Self> {
        let (limit, needed) = (rustix::process::getrlimit(Resource::Nofile), count as u64 + 64);
        if limit.current.is_some_and(|current| current < needed) {
            let raised = Rlimit { current: Some(needed), ..limit };
            rustix::process::setrlimit(Resource::Nofile, raised).map_err(|_| Errno::MFILE)?;
        }
        Ok(Self {
            queue: ReadyQueue::new()?,
            polled: Vec::new(),
            keeps_order: ReadyQueue::KEEPS_ORDER,
        })
    }

    /// Whether the keys of one call of [`next`](Self::next) come earliest first.
    pub(crate) fn keeps_order(&self) -> bool {
        self.keeps_order
    }

    /// Reports `key` when `source` can be read or has hung up.
    pub(crate) fn add(&mut self, source: OwnedFd, key: usize) -> io::Result<()> {
        self.queue.add(source, key)
    }

    /// Reports `key` when `child` has ended. That does not reap it.
    pub(crate) fn add_end(&mut self, child: &Child, key: usize) -> io::Result<()> {
        match Handle::open(child.id()) {
            Some(handle) if handle.descriptor().is_some() => {
                handle.into_descriptor().map_or(Ok(()), |end| self.add(end, key))
            }
            handle => {
                self.keeps_order = false;
                self.polled.push((handle, key));
                Ok(())
            }
        }
    }

    /// The keys since the last call. Waits for one for `limit` at most, and may return sooner.
    pub(crate) fn next(&mut self, limit: Duration) -> io::Result<Vec<usize>> {
        let tick = if self.polled.is_empty() { Duration::MAX } else { Duration::from_millis(1) };
        let mut keys = self.queue.take(timeout(limit.min(tick)))?;
        let ended =
            self.polled.extract_if(.., |(child, _)| child.as_ref().is_none_or(Handle::has_ended));
        let ended = Vec::from_iter(ended.map(|(_, key)| key));
        if !ended.is_empty() {
            // What a child did before its end must not be reported after it.
            keys.extend(self.queue.take(timeout(Duration::ZERO))?);
        }
        Ok([keys, ended].concat())
    }
}

/// Signals the process group that `leader` leads. Until `leader` is reaped, the id is its own.
pub(crate) fn signal_group(leader: &Child, signal: Signal) {
    let _ = rustix::process::kill_process_group(Pid::from_child(leader), signal);
}

/// Holds back the signals that ask this process to end, so that it can clean up. One that came
/// meanwhile takes effect when this is dropped. Only for a process with one thread.
pub(crate) struct Interrupts(SignalQueue);

impl Interrupts {
    pub(crate) fn hold_back() -> io::Result<Self> {
        SignalQueue::open(&signals::terminating()).map(Self)
    }

    /// Becomes readable when a signal has come.
    pub(crate) fn source(&self) -> io::Result<OwnedFd> {
        self.0.as_fd().try_clone_to_owned()
    }

    pub(crate) fn have_come(&self) -> bool {
        lifeline::sleep([self.0.as_fd()], Duration::ZERO)
    }

    /// Lets `command` take signals as if nothing were held back.
    pub(crate) fn exempt(&self, command: &mut Command) {
        self.0.exempt(command);
    }
}
