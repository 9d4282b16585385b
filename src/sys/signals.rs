//! Takes signals as events, and stands in for a child process towards them.
//!
//! A `SignalQueue` blocks its signals, and is a descriptor that is readable when one has come. Those
//! that nobody takes from it have their effect when it is dropped. Its `undo` gives a function that
//! puts everything back between `fork` and `exec`. That is only correct if no other thread takes signals.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd as _;
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

pub(super) use super::backend::SignalQueue;
use super::lifeline;

const RELAYED: [i32; 8] = [
    libc::SIGCHLD,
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
    pub(super) fn of(signals: &[i32]) -> Self {
        let mut set = MaybeUninit::zeroed();
        // SAFETY: `sigemptyset` initializes the set before anything reads it.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for &signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    pub(super) fn all() -> Self {
        let mut set = Self::of(&[]);
        // SAFETY: the pointer is to a live set.
        unsafe { libc::sigfillset(&raw mut set.0) };
        set
    }

    /// Blocks these signals in this thread, and returns those that were blocked before.
    pub(super) fn block(&self) -> Self {
        self.apply(libc::SIG_BLOCK)
    }

    #[cfg(any(posix_backend, feature = "cli"))]
    pub(super) fn unblock(&self) -> Self {
        self.apply(libc::SIG_UNBLOCK)
    }

    /// Makes these the only blocked signals. Safe between `fork` and `exec`.
    pub(super) fn restore(&self) {
        self.apply(libc::SIG_SETMASK);
    }

    fn apply(&self, how: i32) -> Self {
        let mut before = Self::of(&[]);
        // SAFETY: both pointers are to live sets.
        unsafe { libc::pthread_sigmask(how, &raw const self.0, &raw mut before.0) };
        before
    }
}

/// A signal that was taken from a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Received {
    pub(crate) signal: i32,
    /// A key sent it, so the whole process group has it. A hang-up reaches only the session's leader.
    pub(crate) from_keyboard: bool,
    sender: i32,
}

impl Received {
    pub(super) fn new(signal: i32, sender: i32, from_terminal: bool) -> Self {
        let from_keyboard = from_terminal && matches!(signal, libc::SIGINT | libc::SIGQUIT);
        Self { signal, from_keyboard, sender }
    }
}

impl SignalQueue {
    /// Lets `command` take signals as if there were no queue.
    pub(super) fn exempt(&self, command: &mut Command) {
        let undo = self.undo();
        // SAFETY: `undo` makes only async-signal-safe calls and does not allocate.
        unsafe {
            command.pre_exec(move || {
                undo();
                Ok(())
            })
        };
    }
}

/// The signals that ask this process to end. Under `nohup`, a hang-up is not meant for it.
pub(super) fn terminating() -> Vec<i32> {
    // SAFETY: `sigaction` is plain data, and with a null action the call only reads.
    let is_heeded = |&signal: &i32| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction != libc::SIG_IGN
    };
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM]
        .into_iter()
        .filter(is_heeded)
        .collect()
}

/// While this lives, signals that would end the process are kept for its child.
pub(super) struct Relay(SignalQueue);

impl Relay {
    pub(super) fn begin(command: &mut Command) -> io::Result<Self> {
        SignalQueue::open(&RELAYED).inspect(|queue| queue.exempt(command)).map(Self)
    }

    /// Waits for the child. Also says whether a signal arrived meanwhile.
    pub(super) fn wait(&self, child: &mut Child) -> io::Result<(ExitStatus, bool)> {
        let pid = child.id() as libc::pid_t;
        let mut signalled = false;
        loop {
            lifeline::sleep([self.0.as_fd()], Duration::MAX);
            for received in std::iter::from_fn(|| self.0.take()) {
                if received.signal == libc::SIGCHLD {
                    continue;
                }
                signalled = true;
                if !received.from_keyboard && received.sender != pid {
                    // SAFETY: the child has not been reaped, so the id is still its own.
                    unsafe { libc::kill(pid, received.signal) };
                }
            }
            if let Some(status) = child.try_wait()? {
                return Ok((status, signalled));
            }
        }
    }
}

/// Makes this thread take no signal that asks the process to end, until `work` has returned.
pub(crate) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let before = Set::of(&terminating()).block();
    let outcome = work();
    before.restore();
    outcome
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
    super::backend::forgo_core_dump();
    // SAFETY: the default disposition runs none of our code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        Set::of(&[signal]).unblock();
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
