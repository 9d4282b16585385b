//! Blocked signals, which a handler writes to a pipe.
//!
//! They are let in only while their thread sleeps or asks for them. So the handler interrupts no
//! other call, and never runs in a forked child. One that comes just before the sleep starts is in
//! the pipe by then, so it is not missed.

use std::cell::Cell;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd as _, BorrowedFd, RawFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::sys::process::session;
use crate::sys::signals::{Received, Set};

/// Where the handler writes: the pipe of the newest queue.
static PIPE: AtomicI32 = AtomicI32::new(-1);

thread_local! {
    /// The signals of this thread's newest queue.
    static QUEUED: Cell<Option<Set>> = const { Cell::new(None) };
}

pub(crate) struct SignalQueue {
    reader: PipeReader,
    _writer: PipeWriter,
    mask: Set,
    actions: Vec<(i32, libc::sigaction)>,
    outer: (RawFd, Option<Set>),
}

extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a live `siginfo_t`, and `write` is async-signal-safe. It could
    // change `errno` only with a full pipe, which at worst makes a sleep end early.
    unsafe {
        let record = [signal, (*info).si_pid()];
        libc::write(PIPE.load(Ordering::SeqCst), record.as_ptr().cast(), size_of_val(&record));
    }
}

/// Lets in the signals of this thread's queue while `sleep` runs.
pub(super) fn admit<T>(sleep: impl FnOnce() -> T) -> T {
    let mask = QUEUED.get().map(|signals| signals.unblock());
    let result = sleep();
    mask.iter().for_each(Set::restore);
    result
}

impl SignalQueue {
    pub(crate) fn open(signals: &[i32]) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&reader, true)?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        let set = Set::of(signals);
        let mask = set.block();
        let outer = (PIPE.swap(writer.as_raw_fd(), Ordering::SeqCst), QUEUED.replace(Some(set)));
        // SAFETY: all zeroes is a `sigaction`, the pointers are live, and the handler is safe.
        let install = |&signal: &i32| unsafe {
            let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
            new.sa_sigaction = handle as *const () as libc::sighandler_t;
            new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &raw const new, &raw mut old);
            (signal, old)
        };
        let actions = signals.iter().map(install).collect();
        Ok(Self { reader, _writer: writer, mask, actions, outer })
    }

    pub(crate) fn take(&self) -> Option<Received> {
        let (signal, sender) = admit(|| self.read())?;
        Some(Received::new(signal, sender, is_from_terminal(sender)))
    }

    fn read(&self) -> Option<(i32, i32)> {
        let mut record = [[0; 4]; 2];
        rustix::io::read(&self.reader, record.as_flattened_mut()).ok()?;
        Some((i32::from_ne_bytes(record[0]), i32::from_ne_bytes(record[1])))
    }

    pub(crate) fn undo(&self) -> impl Fn() + Send + Sync + 'static {
        let (mask, actions) = (self.mask, self.actions.clone());
        move || {
            for (signal, action) in &actions {
                // SAFETY: the pointer is to an action that the kernel gave us.
                unsafe { libc::sigaction(*signal, action, null_mut()) };
            }
            mask.restore();
        }
    }
}

/// macOS names whoever wrote the key to the terminal as the sender. That is the terminal's emulator
/// or server, which is in another session. For a signal that came while blocked it names nobody.
fn is_from_terminal(sender: i32) -> bool {
    let is_in_front = |terminal: std::fs::File| {
        // SAFETY: the descriptor is open.
        unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) == libc::getpgrp() }
    };
    let is_outsider = sender == 0 || ![-1, session(0)].contains(&session(sender as u32));
    is_outsider && std::fs::File::open("/dev/tty").is_ok_and(is_in_front)
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.reader.as_fd()
    }
}

impl Drop for SignalQueue {
    fn drop(&mut self) {
        // Those that nobody took become pending again.
        while let Some((signal, _)) = self.read() {
            // SAFETY: the signal is blocked, so nothing runs yet.
            unsafe { libc::raise(signal) };
        }
        PIPE.store(self.outer.0, Ordering::SeqCst);
        QUEUED.set(self.outer.1);
        self.undo()();
    }
}
