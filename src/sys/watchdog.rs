//! Stops a command when a lease is about to end, even if the lease's holder is paused or dead.
//!
//! A watchdog is a timer that the holder resets with each renewal. The command's keeper shares it.
//! When it expires, the keeper sends the command and its descendants `SIGTERM`, and after a grace
//! period `SIGKILL`. The timer also counts the time that the machine spends suspended.
//!
//! What the keeper runs here is async-signal-safe and does not allocate.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsRawFd as _, RawFd};
use std::time::Duration;

use rustix::process::Signal;

use super::backend::Timer;
use super::kernel;
/// The time on the clock that watchdogs use.
pub(crate) use super::kernel::time_with_suspends as now;
use super::process::{Handle, is_ready};

#[derive(Debug)]
pub(crate) struct Watchdog {
    timer: Timer,
    /// The keeper writes a byte here, which nobody reads.
    fired: (PipeReader, PipeWriter),
    grace: Duration,
}

impl Watchdog {
    pub(crate) fn new(grace: Duration) -> io::Result<Self> {
        Ok(Self { timer: Timer::new()?, fired: io::pipe()?, grace })
    }

    /// Makes the timer expire at `moment`, which may already have passed.
    pub(crate) fn set(&self, moment: Duration) -> io::Result<()> {
        self.timer.set(moment)
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.timer.has_expired() || self.has_fired()
    }

    /// Returns whether a keeper has begun to stop a command.
    pub(crate) fn has_fired(&self) -> bool {
        is_ready(&self.fired.0)
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        let timer = self.timer.wake_up().0.map(|timer| timer.as_raw_fd());
        timer.into_iter().chain([self.fired.1.as_raw_fd()])
    }

    /// Waits until the command ends by itself, or kills it and its descendants if the timer expires.
    // If this were inlined, every keeper would page in its large stack frame, even without a watchdog.
    #[inline(never)]
    pub(super) fn watch(&self, command: &Handle) {
        loop {
            let (timer, limit) = self.timer.wake_up();
            if command.wait(timer, limit) {
                return;
            }
            if self.timer.has_expired() {
                break;
            }
        }
        let _ = rustix::io::write(&self.fired.1, &[0]);
        let kill_at = now() + self.grace;
        let mut tree = ProcessTree { members: [const { None }; ProcessTree::LARGEST] };
        tree.add(command.pid());
        tree.freeze();
        tree.signal(Signal::TERM);
        tree.signal(Signal::CONT);
        for member in tree.members() {
            member.wait(None, kill_at.saturating_sub(now()));
        }
        tree.freeze();
        tree.signal(Signal::KILL);
    }
}

/// A process and its descendants.
struct ProcessTree {
    members: [Option<Handle>; Self::LARGEST],
}

impl ProcessTree {
    const LARGEST: usize = 4096;

    fn members(&self) -> impl Iterator<Item = &Handle> {
        self.members.iter().map_while(Option::as_ref)
    }

    fn has(&self, pid: u32) -> bool {
        self.members().any(|member| member.pid() == pid && !member.has_ended())
    }

    fn add(&mut self, pid: u32) -> bool {
        let Some(free) = self.members.iter_mut().find(|member| member.is_none()) else {
            return false;
        };
        *free = Handle::open(pid).filter(|new| !new.has_ended() && new.signal(Signal::STOP));
        free.is_some()
    }

    fn signal(&self, signal: Signal) {
        for member in self.members() {
            member.signal(signal);
        }
    }

    /// Stops every member and adds its children, until no more turn up.
    fn freeze(&mut self) {
        self.signal(Signal::STOP);
        while self.add_children() {}
    }

    fn add_children(&mut self) -> bool {
        let mut added = false;
        let _ = kernel::for_each_pid(|pid| {
            if matches!(kernel::stat(pid), Ok(Some(stat)) if self.has(stat.parent))
                && !self.has(pid)
            {
                added |= self.add(pid);
            }
        });
        added
    }
}
