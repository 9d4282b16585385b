//! Looking at other processes.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags};

/// A descriptor that becomes readable when the process ends.
pub(super) fn handle(pid: u32) -> Result<OwnedFd, Errno> {
    rustix::process::pidfd_open(Pid::from_raw(pid as i32).ok_or(Errno::SRCH)?, PidfdFlags::empty())
}

pub(super) fn has_ended(handle: impl AsFd) -> bool {
    rustix::event::poll(&mut [PollFd::new(&handle, PollFlags::IN)], Some(&Timespec::default()))
        == Ok(1)
}

/// Whether no running process has this id in the caller's PID namespace.
pub(crate) fn is_gone(pid: u32) -> bool {
    handle(pid).map_or_else(|error| error == Errno::SRCH, has_ended)
}

pub(crate) fn arguments(pid: u32) -> Option<Vec<OsString>> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let words = line.strip_suffix(b"\0")?.split(|&byte| byte == 0);
    Some(words.map(|word| OsString::from_vec(word.to_vec())).collect())
}

/// A running process, as far as the caller may see it.
pub(crate) struct Process {
    pub(crate) pid: u32,
    folder: PathBuf,
}

impl Process {
    pub(crate) fn all() -> io::Result<impl Iterator<Item = Self>> {
        Ok(fs::read_dir("/proc")?.flatten().filter_map(|entry| {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            Some(Self { pid, folder: entry.path() })
        }))
    }

    pub(crate) fn is_git(&self) -> bool {
        let program = fs::read_link(self.folder.join("exe")).unwrap_or_default();
        program.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"git"))
    }

    pub(crate) fn working_folder(&self) -> Option<PathBuf> {
        fs::read_link(self.folder.join("cwd")).ok()
    }

    pub(crate) fn has_open(&self, path: &Path) -> bool {
        let descriptors = fs::read_dir(self.folder.join("fd")).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).any(|open| open == path)
    }
}
