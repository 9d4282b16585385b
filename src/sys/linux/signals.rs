//! Blocked signals, read from a `signalfd`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd as _, OwnedFd};

use crate::sys::signals::{Received, Set};

pub(crate) struct SignalQueue {
    pending: OwnedFd,
    mask: Set,
}

impl SignalQueue {
    pub(crate) fn open(signals: &[i32]) -> io::Result<Self> {
        let set = Set::of(signals);
        // SAFETY: the pointer is to a live set, and a descriptor that is returned is new.
        let pending = unsafe {
            match libc::signalfd(-1, &raw const set.0, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            }
        };
        Ok(Self { pending, mask: set.block() })
    }

    pub(crate) fn take(&self) -> Option<Received> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.pending, &mut info).ok()?;
        let field = |number: usize| i32::from_ne_bytes(info.as_chunks().0[number]);
        Some(Received::new(field(0), field(3), field(2) == libc::SI_KERNEL))
    }

    pub(crate) fn undo(&self) -> impl Fn() + Send + Sync + 'static {
        let mask = self.mask;
        move || mask.restore()
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}

impl Drop for SignalQueue {
    fn drop(&mut self) {
        self.mask.restore();
    }
}
