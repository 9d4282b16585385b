//! Stops a command when a lease is about to end, even if the lease's holder is paused or dead.
//!
//! A watchdog is a kernel timer that the holder resets with each renewal. The command's keeper
//! shares it. When it expires, the keeper sends the command and its descendants `SIGTERM`, and after
//! a grace period `SIGKILL`. The timer also counts the time that the machine spends suspended.
//!
//! What the keeper runs here is async-signal-safe and does not allocate.

#![cfg_attr(not(feature = "postgres"), allow(dead_code))]

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd as _, OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{Signal, pidfd_send_signal};
use rustix::time::{ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use super::process::{self, has_ended as is_ready};

#[derive(Debug)]
pub(crate) struct Watchdog {
    timer: OwnedFd,
    fired: OwnedFd,
    grace: Duration,
}

/// Returns the time on the clock that watchdogs use.
pub(crate) fn now() -> Duration {
    rustix::time::clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

impl Watchdog {
    pub(crate) fn new(grace: Duration) -> io::Result<Self> {
        // The keeper signals through pidfds, so a kernel without them is refused here, at the start.
        process::handle(std::process::id())?;
        let timer = rustix::time::timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?;
        Ok(Self { timer, fired: rustix::event::eventfd(0, EventfdFlags::CLOEXEC)?, grace })
    }

    /// Makes the timer expire at `moment`, which may already have passed.
    pub(crate) fn set(&self, moment: Duration) -> io::Result<()> {
        // A value of zero would disarm the timer.
        let it_value = moment.max(Duration::from_nanos(1)).try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.timer, TimerfdTimerFlags::ABSTIME, &once)?;
        Ok(())
    }

    pub(crate) fn has_expired(&self) -> bool {
        is_ready(&self.timer) || self.has_fired()
    }

    /// Returns whether a keeper has begun to stop a command.
    pub(crate) fn has_fired(&self) -> bool {
        is_ready(&self.fired)
    }

    pub(super) fn descriptors(&self) -> [RawFd; 2] {
        [self.timer.as_raw_fd(), self.fired.as_raw_fd()]
    }

    /// Waits until the command ends by itself, or kills it and its descendants if the timer expires.
    // If this were inlined, every keeper would page in its large stack frame, even without a watchdog.
    #[inline(never)]
    pub(super) fn watch(&self, pid: u32, command: &OwnedFd) {
        let mut sources = [command, &self.timer].map(|source| PollFd::new(source, PollFlags::IN));
        while rustix::event::poll(&mut sources, None).is_err() {}
        if is_ready(command) {
            return;
        }
        let _ = rustix::io::write(&self.fired, &1u64.to_ne_bytes());
        let kill_at = now() + self.grace;
        let mut tree = ProcessTree { members: [const { None }; ProcessTree::LARGEST] };
        tree.add(pid);
        tree.freeze();
        tree.signal(Signal::TERM);
        tree.signal(Signal::CONT);
        for (_, member) in tree.members() {
            let left = kill_at.saturating_sub(now()).try_into().unwrap_or_default();
            let _ = rustix::event::poll(&mut [PollFd::new(member, PollFlags::IN)], Some(&left));
        }
        tree.freeze();
        tree.signal(Signal::KILL);
    }
}

/// A process and its descendants. Each is signalled through a descriptor, never by a reusable id.
struct ProcessTree {
    members: [Option<(u32, OwnedFd)>; Self::LARGEST],
}

impl ProcessTree {
    const LARGEST: usize = 4096;

    fn members(&self) -> impl Iterator<Item = &(u32, OwnedFd)> {
        self.members.iter().map_while(Option::as_ref)
    }

    fn has(&self, pid: u32) -> bool {
        self.members().any(|(member, handle)| *member == pid && !is_ready(handle))
    }

    fn add(&mut self, pid: u32) -> bool {
        let (Some(free), Ok(handle)) =
            (self.members.iter_mut().find(|member| member.is_none()), process::handle(pid))
        else {
            return false;
        };
        let is_running = !is_ready(&handle) && pidfd_send_signal(&handle, Signal::STOP).is_ok();
        *free = is_running.then_some((pid, handle));
        is_running
    }

    fn signal(&self, signal: Signal) {
        for (_, member) in self.members() {
            let _ = pidfd_send_signal(member, signal);
        }
    }

    /// Stops every member and adds its children, until no more turn up.
    fn freeze(&mut self) {
        self.signal(Signal::STOP);
        while self.add_children() {}
    }

    fn add_children(&mut self) -> bool {
        let Ok(folder) = rustix::fs::open(c"/proc", OFlags::DIRECTORY, Mode::empty()) else {
            return false;
        };
        let (mut buffer, mut added) = ([MaybeUninit::uninit(); 4096], false);
        let mut entries = RawDir::new(&folder, &mut buffer);
        while let Some(Ok(entry)) = entries.next() {
            if let Some(pid) = number(entry.file_name().to_bytes())
                && parent(&folder, entry.file_name()).is_some_and(|parent| self.has(parent))
                && !self.has(pid)
            {
                added |= self.add(pid);
            }
        }
        added
    }
}

fn parent(processes: &OwnedFd, name: &CStr) -> Option<u32> {
    let folder = rustix::fs::openat(processes, name, OFlags::DIRECTORY, Mode::empty()).ok()?;
    let stat = rustix::fs::openat(folder, c"stat", OFlags::RDONLY, Mode::empty()).ok()?;
    let mut line = [0; 256];
    let length = rustix::io::read(stat, &mut line).ok()?;
    // "pid (name) state parent …", where the name can hold anything.
    let fields = line[..length].rsplit(|&byte| byte == b')').next()?;
    number(fields.split(|&byte| byte == b' ').nth(2)?)
}

fn number(digits: &[u8]) -> Option<u32> {
    str::from_utf8(digits).ok()?.parse().ok()
}
