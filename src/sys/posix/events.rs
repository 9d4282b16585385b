//! Things to sleep on: `select`, a deadline in shared memory, and sockets in `/tmp`.

use std::io;
use std::os::fd::{AsRawFd as _, BorrowedFd};
use std::os::unix::net::SocketAddr;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustix::event::{FdSetElement, FdSetIter, Timespec, fd_set_insert, fd_set_num_elements};
use rustix::io::Errno;

use crate::sys::kernel::time_with_suspends;

pub(crate) fn sleep(sources: &[BorrowedFd<'_>], limit: Timespec) -> bool {
    ready_among(sources, limit).is_ok_and(|ready| !ready.is_empty())
}

/// This uses `select`, since macOS's `poll` reports neither a named pipe's hang-up nor a terminal.
fn ready_among(sources: &[BorrowedFd<'_>], limit: Timespec) -> Result<Vec<i32>, Errno> {
    let bound = sources.iter().map(|source| source.as_raw_fd()).max().unwrap_or(0) + 1;
    let select = |limit: Timespec| {
        let mut set = vec![FdSetElement::default(); fd_set_num_elements(sources.len(), bound)];
        sources.iter().for_each(|source| fd_set_insert(&mut set, source.as_raw_fd()));
        // SAFETY: the descriptors in the set are borrowed, so they are open.
        unsafe { rustix::event::select(bound, Some(&mut set), None, None, Some(&limit)) }?;
        Ok(FdSetIter::new(&set).collect())
    };
    match super::signals::admit(|| select(limit)) {
        // The signal may have made a source ready.
        Err(Errno::INTR) => rustix::io::retry_on_intr(|| select(Timespec::default())),
        other => other,
    }
}

/// Not in `TMPDIR`, which differs between a worker and those who wait for it.
pub(crate) fn bell_address(name: u64) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(format!("/tmp/interlock-bell-{name:x}"))
}

/// The block's last UDP port stands for it, and leaves all its TCP ports free.
#[cfg(feature = "cli")]
pub(crate) fn reserve_ports(
    block: std::ops::RangeInclusive<u16>,
) -> io::Result<std::os::fd::OwnedFd> {
    std::net::UdpSocket::bind((std::net::Ipv4Addr::LOCALHOST, *block.end())).map(Into::into)
}

/// Descriptors, each of which is reported once.
#[cfg(feature = "cli")]
pub(crate) struct ReadyQueue {
    waiting: Vec<(std::os::fd::OwnedFd, usize)>,
    /// These stay open, so that their other ends notice nothing.
    reported: Vec<std::os::fd::OwnedFd>,
}

#[cfg(feature = "cli")]
impl ReadyQueue {
    pub(crate) const KEEPS_ORDER: bool = false;

    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self { waiting: Vec::new(), reported: Vec::new() })
    }

    pub(crate) fn add(&mut self, source: std::os::fd::OwnedFd, key: usize) -> io::Result<()> {
        self.waiting.push((source, key));
        Ok(())
    }

    pub(crate) fn take(&mut self, limit: Timespec) -> io::Result<Vec<usize>> {
        use std::os::fd::AsFd as _;
        let sources = Vec::from_iter(self.waiting.iter().map(|(source, _)| source.as_fd()));
        let ready = ready_among(&sources, limit)?;
        let (sources, keys): (Vec<_>, Vec<_>) =
            self.waiting.extract_if(.., |(source, _)| ready.contains(&source.as_raw_fd())).unzip();
        self.reported.extend(sources);
        Ok(keys)
    }
}

/// A timer that forked children share: its moment in nanoseconds, in a shared mapping.
#[derive(Debug)]
pub(crate) struct Timer(NonNull<AtomicU64>);

// SAFETY: the mapping belongs to the timer, and is only used as an atomic.
unsafe impl Send for Timer {}
// SAFETY: as above.
unsafe impl Sync for Timer {}

impl Timer {
    /// A sleep notices neither a suspend nor a moment that was moved forward.
    const LONGEST_SLEEP: Duration = Duration::from_millis(100);

    pub(crate) fn new() -> io::Result<Self> {
        let (access, kind) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANON);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let page = unsafe { libc::mmap(null_mut(), size_of::<AtomicU64>(), access, kind, -1, 0) };
        let page = NonNull::new(page).filter(|page| page.as_ptr() != libc::MAP_FAILED);
        let timer = Self(page.ok_or_else(io::Error::last_os_error)?.cast());
        timer.set(Duration::MAX).map(|()| timer)
    }

    fn moment(&self) -> &AtomicU64 {
        // SAFETY: the mapping is aligned, starts as zeroes, and lasts until the drop.
        unsafe { self.0.as_ref() }
    }

    fn left(&self) -> Duration {
        // The clock is read first, so a renewal in between is not missed.
        let now = time_with_suspends();
        Duration::from_nanos(self.moment().load(Ordering::SeqCst)).saturating_sub(now)
    }

    pub(crate) fn set(&self, moment: Duration) -> io::Result<()> {
        self.moment().store(moment.as_nanos().try_into().unwrap_or(u64::MAX), Ordering::SeqCst);
        Ok(())
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.left().is_zero()
    }

    /// What to sleep on, and for how long at most, so as not to miss the expiry.
    pub(crate) fn wake_up(&self) -> (Option<BorrowedFd<'_>>, Duration) {
        (None, self.left().min(Self::LONGEST_SLEEP))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: no reference to the mapping outlives the timer.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<AtomicU64>()) };
    }
}
