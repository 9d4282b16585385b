//! Standing in for a child process towards signals. No handler is installed: signals are blocked
//! and collected, which is only correct in a process with one thread.

use std::io;
use std::mem::MaybeUninit;
use std::process::{Child, ExitStatus};
use std::ptr::null_mut;

const RELAYED: [i32; 7] = [
    libc::SIGHUP,
    libc::SIGINT,
    libc::SIGQUIT,
    libc::SIGTERM,
    libc::SIGALRM,
    libc::SIGUSR1,
    libc::SIGUSR2,
];

/// A set of signals.
#[derive(Clone, Copy)]
pub(super) struct Set(pub(super) libc::sigset_t);

impl Set {
    pub(super) fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: `sigemptyset` initializes the set before anything reads it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    pub(super) fn all() -> Self {
        let mut set = Self::of([]);
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigfillset(&raw mut set.0) };
        set
    }

    /// Blocks these signals in this thread, and returns those that were blocked before.
    pub(super) fn block(&self) -> Self {
        let mut before = Self::of([]);
        // SAFETY: both pointers are to live sets.
        unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &raw const self.0, &raw mut before.0) };
        before
    }

    /// Makes these the only blocked signals. Safe between `fork` and `exec`.
    pub(super) fn restore(&self) {
        // SAFETY: the pointer is to a live set.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, null_mut()) };
    }
}

/// While this lives, signals that would end the process are kept for its child.
pub(super) struct Relay {
    collected: Set,
    pub(super) before: Set,
}

impl Relay {
    pub(super) fn begin() -> Self {
        let collected = Set::of(RELAYED.into_iter().chain([libc::SIGCHLD]));
        Self { before: collected.block(), collected }
    }

    /// Waits for the child. Also says whether a signal arrived meanwhile.
    pub(super) fn wait(&self, child: &mut Child) -> io::Result<(ExitStatus, bool)> {
        let pid = child.id() as libc::pid_t;
        let mut signalled = false;
        loop {
            // SAFETY: `siginfo_t` is plain data, for which all zeroes is a value.
            let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
            // SAFETY: both pointers are to live values.
            match unsafe { libc::sigwaitinfo(&raw const self.collected.0, &raw mut info) } {
                -1 => {}
                libc::SIGCHLD => {
                    if let Some(status) = child.try_wait()? {
                        return Ok((status, signalled));
                    }
                }
                signal => {
                    signalled = true;
                    // A key press reaches the whole process group by itself. A hang-up reaches
                    // only the session's leader.
                    let from_keyboard = info.si_code == libc::SI_KERNEL
                        && matches!(signal, libc::SIGINT | libc::SIGQUIT);
                    // SAFETY: the field is plain data in every variant of the union.
                    if !from_keyboard && unsafe { info.si_pid() } != pid {
                        // SAFETY: the child has not been reaped, so the id is still its own.
                        unsafe { libc::kill(pid, signal) };
                    }
                }
            }
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.before.restore();
    }
}

/// Starts a thread that takes no signal, so that a [`Relay`] on another thread still gets them all.
pub(crate) fn spawn_deaf<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<std::thread::JoinHandle<T>> {
    let before = Set::all().block();
    let spawned = std::thread::Builder::new().name("interlock".into()).spawn(work);
    before.restore();
    spawned
}

/// Undoes an inherited "ignore SIGCHLD", under which children leave no exit status.
#[cfg(feature = "cli")]
pub(crate) fn keep_exit_statuses() {
    // SAFETY: the default disposition runs none of our code.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Ends this process by the signal that ended its child, without a second core dump.
#[cfg(feature = "cli")]
pub(crate) fn die_by(signal: i32) -> ! {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: the default disposition runs none of our code, and the set is live.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        let set = Set::of([signal]);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &raw const set.0, null_mut());
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
