//! Things to sleep on: `poll`, epoll, timers, and sockets in the abstract namespace.

use std::io;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt as _;
use std::os::unix::net::SocketAddr;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags};

use crate::sys::process::is_ready;

pub(crate) fn sleep(sources: &[BorrowedFd<'_>], limit: Timespec) -> bool {
    let mut sources =
        Vec::from_iter(sources.iter().map(|source| PollFd::new(source, PollFlags::IN)));
    rustix::event::poll(&mut sources, Some(&limit)).is_ok_and(|ready| ready > 0)
}

/// An abstract name needs no write access and leaves no file.
pub(crate) fn bell_address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("interlock/{name:x}"))
}

/// The abstract namespace has the same reach as the ports.
#[cfg(feature = "cli")]
pub(crate) fn reserve_ports(block: std::ops::RangeInclusive<u16>) -> io::Result<OwnedFd> {
    let name = SocketAddr::from_abstract_name(format!("interlock-ports-{}", block.start()))?;
    std::os::unix::net::UnixDatagram::bind_addr(&name).map(OwnedFd::from)
}

/// Descriptors, each of which is reported once.
#[cfg(feature = "cli")]
pub(crate) struct ReadyQueue {
    list: OwnedFd,
    sources: Vec<OwnedFd>,
}

#[cfg(feature = "cli")]
impl ReadyQueue {
    /// The kernel lists them as they become ready, even if the watcher gets no processor meanwhile.
    pub(crate) const KEEPS_ORDER: bool = true;

    pub(crate) fn new() -> io::Result<Self> {
        use rustix::event::epoll;
        Ok(Self { list: epoll::create(epoll::CreateFlags::CLOEXEC)?, sources: Vec::new() })
    }

    pub(crate) fn add(&mut self, source: OwnedFd, key: usize) -> io::Result<()> {
        use rustix::event::epoll;
        let flags = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(&self.list, &source, epoll::EventData::new_u64(key as u64), flags)?;
        self.sources.push(source);
        Ok(())
    }

    pub(crate) fn take(&mut self, limit: Timespec) -> io::Result<Vec<usize>> {
        let mut events = Vec::with_capacity(self.sources.len());
        // `epoll` counts in milliseconds, and `poll` in less.
        sleep(&[self.list.as_fd()], limit);
        let room = rustix::buffer::spare_capacity(&mut events);
        rustix::event::epoll::wait(&self.list, room, Some(&Timespec::default()))?;
        Ok(events.iter().map(|event| event.data.u64() as usize).collect())
    }
}

/// A timer that forked children share. It counts the time that the machine is suspended.
#[derive(Debug)]
pub(crate) struct Timer(OwnedFd);

impl Timer {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(rustix::time::timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC)?))
    }

    pub(crate) fn set(&self, moment: Duration) -> io::Result<()> {
        // A value of zero would disarm the timer.
        let it_value = moment.max(Duration::from_nanos(1)).try_into().map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        rustix::time::timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &once)?;
        Ok(())
    }

    pub(crate) fn has_expired(&self) -> bool {
        is_ready(&self.0)
    }

    /// What to sleep on, and for how long at most, so as not to miss the expiry.
    pub(crate) fn wake_up(&self) -> (Option<BorrowedFd<'_>>, Duration) {
        (Some(self.0.as_fd()), Duration::MAX)
    }
}
