//! Wakes a waiter when its bell is rung or a process ends.
//!
//! A bell is a datagram socket in the abstract namespace: it needs no write access and leaves no
//! file. A sandbox may forbid it, and anyone may ring it, so a wake-up is only ever a hint.

use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt as _;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use super::process;

#[derive(Debug)]
pub(crate) struct Alarm {
    bell: Option<UnixDatagram>,
    process: Option<OwnedFd>,
}

impl Alarm {
    pub(crate) fn new(name: u64) -> Self {
        let bell = address(name).and_then(|address| UnixDatagram::bind_addr(&address).ok());
        Self { bell: bell.filter(|bell| bell.set_nonblocking(true).is_ok()), process: None }
    }

    /// Also wakes when `pid` ends, in place of the process watched before.
    pub(crate) fn watch(&mut self, pid: u32) {
        self.process = process::handle(pid).ok();
    }

    /// Forgets past wake-ups, so that the next sleep is not cut short by them.
    pub(crate) fn reset(&mut self) {
        if let Some(bell) = &self.bell {
            (0..64).find(|_| bell.recv(&mut [0]).is_err());
        }
        self.process.take_if(|handle| process::has_ended(handle));
    }

    pub(crate) fn sleep(&self, limit: Duration) {
        let mut sources: Vec<PollFd<'_>> =
            self.sources().map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        // An interrupted sleep is one more early wake-up.
        let _ =
            rustix::event::poll(&mut sources, Some(&Timespec::try_from(limit).unwrap_or_default()));
    }

    #[cfg(feature = "tokio")]
    pub(crate) async fn sleep_async(&self, limit: Duration) {
        use std::task::Poll;
        use tokio::io::{Interest, unix::AsyncFd};

        let register = |source: OwnedFd| {
            // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
            unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }.ok()
        };
        let sources: Vec<_> = self
            .sources()
            .filter_map(|source| register(source.try_clone_to_owned().ok()?))
            .collect();
        let woken = std::future::poll_fn(|context| {
            let ready = sources.iter().any(|source| source.poll_read_ready(context).is_ready());
            if ready { Poll::Ready(()) } else { Poll::Pending }
        });
        let _ = tokio::time::timeout(limit, woken).await;
    }

    fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let bell = self.bell.iter().map(|bell| bell.as_fd());
        bell.chain(self.process.iter().map(|handle| handle.as_fd()))
    }
}

/// Rings the bell called `name`, if there is one. Never waits.
pub(crate) fn ring(name: u64) {
    if let (Some(address), Ok(socket)) = (address(name), UnixDatagram::unbound())
        && socket.set_nonblocking(true).is_ok()
    {
        let _ = socket.send_to_addr(&[0], &address);
    }
}

fn address(name: u64) -> Option<SocketAddr> {
    SocketAddr::from_abstract_name(format!("interlock/{name:x}")).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_raised(alarm: &Alarm) -> bool {
        alarm.sources().any(process::has_ended)
    }

    #[test]
    fn a_ring_raises_the_alarm_until_it_is_reset() {
        let name = crate::sys::host::random();
        let mut alarm = Alarm::new(name);
        assert!(!is_raised(&alarm));
        ring(name);
        assert!(is_raised(&alarm));
        alarm.reset();
        assert!(!is_raised(&alarm));
    }

    #[test]
    fn the_end_of_the_watched_process_raises_the_alarm() {
        let mut child =
            std::process::Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
        let mut alarm = Alarm::new(crate::sys::host::random());
        alarm.watch(child.id());
        assert!(!is_raised(&alarm));
        child.wait().unwrap();
        assert!(is_raised(&alarm));
        alarm.reset();
        assert!(!is_raised(&alarm));
    }
}
