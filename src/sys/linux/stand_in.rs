//! Runs a command below a supervisor that outlives it, while this process stands in for the command.
//!
//! Where Yama is on, only an ancestor may read a process's memory. So the supervisor is the command's
//! parent and adopts its orphans. It cannot also be the process that the caller waits for.
//!
//! | Process | Process group | Does |
//! |---|---|---|
//! | The stand-in | The caller's choice | Ends when the command does, and in the same way |
//! | The relay | The same | Passes on the signals that only the stand-in has got, and its death |
//! | The supervisor | A session of its own | Holds nothing of the caller's, and heeds no signal |
//! | The command | The stand-in's | Has its terminal, descriptors, folder and signal mask |
//!
//! The kernel does not say whether a signal was sent to a group. One that was has reached the relay
//! too, and before the stand-in, since a group's youngest member is signalled first.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read as _, Write as _};
use std::os::fd::{AsFd, AsRawFd as _, BorrowedFd, RawFd};
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{Pid, Signal, WaitOptions, getpid, set_child_subreaper, wait, waitpid};

use crate::sys::process::Handle;
use crate::sys::signals::{Set, SignalQueue};

/// The others stop the whole group, or cannot be caught.
fn relayed() -> Vec<i32> {
    let stops = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];
    (1..=libc::SIGSYS).filter(|signal| !stops.contains(signal)).collect()
}

/// Runs `work` in a copy of this process, which must have one thread.
fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: no other thread runs, so the copy finds nothing locked or half done.
    match unsafe { libc::fork() } {
        0 => {
            let _ = catch_unwind(AssertUnwindSafe(work));
            // SAFETY: the copy must not return into its caller's code.
            unsafe { libc::_exit(0) }
        }
        copy => Pid::from_raw(copy.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

fn read_number(mut pipe: &PipeReader) -> Option<i32> {
    let mut bytes = [0; 4];
    pipe.read_exact(&mut bytes).ok().map(|()| i32::from_ne_bytes(bytes))
}

fn write_number(mut pipe: &PipeWriter, number: i32) {
    // Its reader may have been killed.
    let _ = pipe.write_all(&number.to_ne_bytes());
}

pub(crate) struct StandIn {
    signals: SignalQueue,
    reports: PipeReader,
    supervisor: Pid,
    command: Pid,
}

impl StandIn {
    /// Runs `supervise` in a new process. `None` if that has not started the command, and this process
    /// is as it was.
    pub(crate) fn start(supervise: impl FnOnce(Supervisor)) -> Option<Self> {
        let (inherited, mask) = (inherited_descriptors().ok()?, Set::of(&[]).block());
        let (signals, (reports, writer)) = (SignalQueue::open(&relayed()).ok()?, io::pipe().ok()?);
        let supervisor = fork(move || {
            Set::all().block();
            let children = SignalQueue::open(&[libc::SIGCHLD]);
            if let (Ok(children), Ok(())) = (children, set_child_subreaper(Some(getpid()))) {
                supervise(Supervisor { reports: writer, children, inherited, mask, command: None });
            }
        });
        let supervisor = supervisor.ok()?;
        let Some(command) = read_number(&reports).and_then(Pid::from_raw) else {
            let _ = waitpid(Some(supervisor), WaitOptions::empty());
            return None;
        };
        // The command becomes its child if the supervisor is killed.
        let _ = set_child_subreaper(Some(getpid()));
        Some(Self { signals, reports, supervisor, command })
    }

    /// How the command has ended.
    pub(crate) fn wait(self) -> ExitStatus {
        let relay = self.start_relay();
        let mut is_supervised = true;
        let status = loop {
            let sources = [self.signals.as_fd(), self.reports.as_fd()];
            let mut sources = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN));
            let _ = rustix::event::poll(&mut sources[..=usize::from(is_supervised)], None);
            for received in std::iter::from_fn(|| self.signals.take()) {
                match &relay {
                    _ if received.signal == libc::SIGCHLD => {}
                    Ok((_, pipe)) => write_number(pipe, received.signal),
                    // SAFETY: the call takes two integers.
                    Err(_) => _ = unsafe { libc::kill(self.command.as_raw_pid(), received.signal) },
                }
            }
            if !sources[1].revents().is_empty() {
                if let Some(status) = read_number(&self.reports) {
                    break status;
                }
                let _ = waitpid(Some(self.supervisor), WaitOptions::empty());
                is_supervised = false;
            }
            match (!is_supervised).then(|| waitpid(Some(self.command), WaitOptions::NOHANG)) {
                None | Some(Ok(None)) => {}
                Some(Ok(Some((_, status)))) => break status.as_raw(),
                Some(Err(_)) => break libc::SIGKILL,
            }
        };
        if let Ok((relay, _pipe)) = relay {
            let _ = rustix::process::kill_process(relay, Signal::KILL);
            let _ = waitpid(Some(relay), WaitOptions::empty());
        }
        // A signal that comes now is too late for the command, and must not change its status.
        std::mem::forget(self.signals);
        ExitStatus::from_raw(status)
    }

    fn start_relay(&self) -> io::Result<(Pid, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let command =
            Handle::open(self.command.as_raw_pid() as u32).ok_or(io::ErrorKind::NotFound)?;
        let mut writer = Some(writer);
        let relay = fork(|| {
            writer = None;
            while let Some(signal) = read_number(&reader) {
                let (set, at_once) = (Set::of(&[signal]), libc::timespec::default());
                // SAFETY: the pointers are to a live set and a live time.
                let own = unsafe { libc::sigtimedwait(&set.0, std::ptr::null_mut(), &at_once) };
                if own != signal {
                    Signal::from_named_raw(signal).map(|signal| command.signal(signal));
                }
            }
            command.signal(Signal::KILL);
        })?;
        Ok((relay, writer.expect("only the relay has closed it")))
    }
}

/// The descriptors that a command would inherit.
fn inherited_descriptors() -> io::Result<Vec<RawFd>> {
    let names = fs::read_dir("/proc/self/fd")?.flatten().map(|entry| entry.file_name());
    let numbers = names.filter_map(|name| name.to_str()?.parse().ok());
    // SAFETY: the call only reads a descriptor's flags.
    Ok(numbers.filter(|&number| unsafe { libc::fcntl(number, libc::F_GETFD) } == 0).collect())
}

pub(crate) struct Supervisor {
    reports: PipeWriter,
    children: SignalQueue,
    inherited: Vec<RawFd>,
    mask: Set,
    command: Option<Pid>,
}

impl Supervisor {
    /// The files that the command will find open for writing.
    pub(crate) fn inherited_files(&self) -> Vec<PathBuf> {
        // SAFETY: the call only reads a descriptor's flags.
        let is_writable = |number: &&RawFd| unsafe {
            libc::fcntl(**number, libc::F_GETFL) & (libc::O_WRONLY | libc::O_RDWR) != 0
        };
        let links = self.inherited.iter().filter(is_writable);
        links.filter_map(|number| fs::read_link(format!("/proc/self/fd/{number}")).ok()).collect()
    }

    pub(crate) fn prepare(&self, command: &mut Command) {
        let mask = self.mask;
        // SAFETY: `restore` makes one async-signal-safe call and does not allocate.
        unsafe {
            command.pre_exec(move || {
                mask.restore();
                Ok(())
            })
        };
    }

    /// Lets go of all that is the caller's, now that the command runs as `pid`.
    pub(crate) fn detach(&mut self, pid: u32) {
        self.command = Pid::from_raw(pid as i32);
        let _ = (rustix::process::setsid(), rustix::process::chdir("/"));
        if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
            for number in self.inherited.drain(..) {
                // SAFETY: `null` is open, and nothing in this process owns an inherited descriptor.
                unsafe { libc::dup2(null.as_raw_fd(), number) };
            }
        }
        write_number(&self.reports, pid as i32);
    }

    /// Reaps the children that have ended. Returns the command's status if it is among them.
    pub(crate) fn reap(&mut self) -> Option<ExitStatus> {
        self.command?;
        while self.children.take().is_some() {}
        let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?);
        let own = ended.filter(|&(pid, _)| Some(pid) == self.command).last();
        own.map(|(_, status)| ExitStatus::from_raw(status.as_raw()))
    }

    /// Lets the stand-in end.
    pub(crate) fn report(&self, status: ExitStatus) {
        write_number(&self.reports, status.into_raw());
    }

    /// It is readable when there is something to [reap](Self::reap).
    pub(crate) fn children(&self) -> Option<BorrowedFd<'_>> {
        self.command.map(|_| self.children.as_fd())
    }
}
