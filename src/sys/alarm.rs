//! Wakes a waiter when its bell is rung or a process ends.
//!
//! A bell is a datagram socket. A sandbox may forbid it, anyone may ring it, and the kernel may have
//! no descriptor for a process. So a wake-up is only ever a hint.

use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use super::backend::bell_address;
use super::lifeline;
use super::process::{self, Handle};

#[derive(Debug)]
pub(crate) struct Alarm {
    bell: Option<UnixDatagram>,
    process: Option<OwnedFd>,
}

impl Alarm {
    pub(crate) fn new(name: u64) -> Self {
        let bell = bell_address(name).and_then(|address| UnixDatagram::bind_addr(&address)).ok();
        Self { bell: bell.filter(|bell| bell.set_nonblocking(true).is_ok()), process: None }
    }

    /// Also wakes when `pid` ends, in place of the process watched before.
    pub(crate) fn watch(&mut self, pid: u32) {
        self.process = Handle::open(pid).and_then(Handle::into_descriptor);
    }

    /// Forgets past wake-ups, so that the next sleep is not cut short by them.
    pub(crate) fn reset(&mut self) {
        if let Some(bell) = &self.bell {
            (0..64).find(|_| bell.recv(&mut [0]).is_err());
        }
        self.process.take_if(|handle| process::is_ready(handle));
    }

    pub(crate) fn sleep(&self, limit: Duration) {
        lifeline::sleep(self.sources(), limit);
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

impl Drop for Alarm {
    fn drop(&mut self) {
        let address = self.bell.as_ref().and_then(|bell| bell.local_addr().ok());
        if let Some(file) = address.as_ref().and_then(|address| address.as_pathname()) {
            let _ = std::fs::remove_file(file);
        }
    }
}

/// Rings the bell called `name`, if there is one. Never waits.
pub(crate) fn ring(name: u64) {
    if let (Ok(address), Ok(socket)) = (bell_address(name), UnixDatagram::unbound())
        && socket.set_nonblocking(true).is_ok()
    {
        let _ = socket.send_to_addr(&[0], &address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_raised(alarm: &Alarm) -> bool {
        alarm.sources().any(process::is_ready)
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
    fn a_bell_leaves_no_file() {
        let name = crate::sys::host::random();
        drop(Alarm::new(name));
        assert!(bell_address(name).unwrap().as_pathname().is_none_or(|file| !file.exists()));
    }

    #[test]
    #[cfg_attr(all(posix_backend, target_os = "linux"), ignore = "this build polls instead")]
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
