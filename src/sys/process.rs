//! Looking at other processes, waiting for their end, and signalling them.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::kernel;

/// What the kernel says of a running process.
pub(super) struct Stat {
    pub(super) parent: u32,
    /// In the kernel's own unit.
    pub(super) started: u64,
    /// Padded with NULs.
    name: [u8; 15],
}

impl Stat {
    pub(super) fn new(name: &[u8], parent: u32, started: u64) -> Self {
        let name = std::array::from_fn(|index| name.get(index).copied().unwrap_or(0));
        Self { parent, started, name }
    }

    pub(super) fn name(&self) -> &[u8] {
        &self.name[..memchr::memchr(0, &self.name).unwrap_or(self.name.len())]
    }
}

/// One process, as against later ones with its id. Nothing here allocates, so a keeper can use it.
///
/// It is a descriptor where the kernel has one. Otherwise the process is polled, and is told from
/// later ones by its start time.
#[derive(Debug)]
pub(crate) struct Handle {
    pid: Pid,
    descriptor: Option<OwnedFd>,
    started: Option<u64>,
}

impl Handle {
    /// `None` only if the process has ended.
    pub(super) fn open(id: u32) -> Option<Self> {
        let pid = Pid::from_raw(id.try_into().ok()?)?;
        match kernel::end_descriptor(pid) {
            Ok(descriptor) => Some(Self { pid, descriptor: Some(descriptor), started: None }),
            Err(Errno::SRCH) => None,
            Err(_) => match kernel::stat(id) {
                Ok(stat) => Some(Self { pid, descriptor: None, started: Some(stat?.started) }),
                Err(_) => Some(Self { pid, descriptor: None, started: None }),
            },
        }
    }

    pub(super) fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// It becomes readable when the process ends.
    pub(crate) fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.descriptor.as_ref().map(AsFd::as_fd)
    }

    pub(super) fn into_descriptor(self) -> Option<OwnedFd> {
        self.descriptor
    }

    pub(crate) fn has_ended(&self) -> bool {
        if let Some(descriptor) = &self.descriptor {
            return is_ready(descriptor);
        }
        match kernel::stat(self.pid()) {
            Ok(Some(now)) => self.started.is_some_and(|started| started != now.started),
            Ok(None) => true,
            // It may be hidden, as another user's.
            Err(_) => rustix::process::test_kill_process(self.pid) == Err(Errno::SRCH),
        }
    }

    /// Says whether the signal was sent. Unless it can go through the descriptor, the id could pass
    /// to another process between the check and the `kill`.
    pub(super) fn signal(&self, signal: Signal) -> bool {
        match self.descriptor.as_ref().map(|process| kernel::signal_through(process, signal)) {
            Some(Ok(())) => true,
            Some(Err(Errno::SRCH)) => false,
            _ => !self.has_ended() && rustix::process::kill_process(self.pid, signal).is_ok(),
        }
    }

    /// Waits until the process ends, `other` is ready or `limit` has passed. Says whether it has ended.
    pub(super) fn wait(&self, other: Option<BorrowedFd<'_>>, limit: Duration) -> bool {
        const PAUSES: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(50)];
        let began = Instant::now();
        loop {
            let waited = began.elapsed();
            let left = limit.saturating_sub(waited);
            let pause = match self.descriptor {
                Some(_) => left,
                None => left.min((waited / 8).clamp(PAUSES[0], PAUSES[1])),
            };
            let is_woken = poll([self.descriptor(), other], pause);
            let has_ended = self.has_ended();
            if has_ended || is_woken || began.elapsed() >= limit {
                return has_ended;
            }
        }
    }
}

/// Whether it can be read or has hung up. This is not for a named pipe or a terminal.
pub(super) fn is_ready(source: impl AsFd) -> bool {
    poll([Some(source.as_fd()), None], Duration::ZERO)
}

fn poll(sources: [Option<BorrowedFd<'_>>; 2], limit: Duration) -> bool {
    let readable = |source| PollFd::from_borrowed_fd(source, PollFlags::IN);
    let sources: &mut [PollFd<'_>] = match sources {
        [Some(one), Some(other)] => &mut [readable(one), readable(other)],
        [Some(one), None] | [None, Some(one)] => &mut [readable(one)],
        [None, None] => &mut [],
    };
    rustix::event::poll(sources, Some(&timeout(limit))).is_ok_and(|ready| ready > 0)
}

/// A day at most, which every system's calls accept.
pub(super) fn timeout(limit: Duration) -> Timespec {
    limit.min(Duration::from_secs(86_400)).try_into().unwrap_or_default()
}

/// Whether no running process has this id in the caller's PID namespace.
pub(crate) fn is_gone(pid: u32) -> bool {
    Handle::open(pid).is_none_or(|process| process.has_ended())
}

/// The session of a process, or with 0 of this one. It is -1 if there is no such process, and 0 for
/// a session that began outside this PID namespace.
pub(super) fn session(pid: u32) -> i32 {
    // SAFETY: the call takes an integer.
    unsafe { libc::getsid(pid as libc::pid_t) }
}

pub(crate) fn arguments(pid: u32) -> Option<Vec<OsString>> {
    let line = kernel::arguments(pid);
    let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    Some(words.map(|word| OsString::from_vec(word.to_vec())).collect())
}

/// Empty where the kernel withholds its environment.
#[cfg(feature = "cli")]
pub(crate) fn variable_names(pid: u32) -> Vec<Vec<u8>> {
    let name = |entry: &[u8]| Some(entry[..memchr::memchr(b'=', entry)?].to_vec());
    kernel::environment(pid).split(|&byte| byte == 0).filter_map(name).collect()
}

/// A running process, as far as the caller may see it.
pub(crate) struct Process {
    pub(crate) pid: u32,
}

impl Process {
    pub(crate) fn all() -> io::Result<impl Iterator<Item = Self>> {
        let mut all = Vec::new();
        kernel::for_each_pid(|pid| all.push(Self { pid })).map(|()| all.into_iter())
    }

    pub(crate) fn is_git(&self) -> bool {
        let program = kernel::program(self.pid).unwrap_or_default();
        program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"git"))
    }

    pub(crate) fn working_folder(&self) -> Option<PathBuf> {
        kernel::working_folder(self.pid)
    }

    pub(crate) fn has_open(&self, path: &Path) -> bool {
        kernel::has_open(self.pid, path)
    }
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn without_a_descriptor_a_zombie_has_ended_and_a_later_process_is_not_signalled() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let started = kernel::stat(child.id()).unwrap().unwrap().started;
        let polled = |started| Handle {
            pid: Pid::from_child(&child),
            descriptor: None,
            started: Some(started),
        };
        let (earlier, own) = (polled(started - 1), polled(started));
        assert!(earlier.has_ended() && !earlier.signal(Signal::KILL));
        assert!(!own.wait(None, Duration::from_millis(1)));
        drop(child.stdin.take());
        assert!(own.wait(None, Duration::from_secs(60)));
        assert!(child.wait().unwrap().success());
    }
}
