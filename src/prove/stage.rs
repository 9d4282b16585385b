//! Where, and as whom, the commands of a proof run.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::barrier::Caller;
use crate::sys::arrivals::{Interrupts, signal_group};
use crate::sys::fs::is_executable_file;
use crate::{Error, Result};

/// While this lives, a request to end the process first stops the commands and removes their files.
pub(crate) struct Stage {
    pub(super) folder: PathBuf,
    caller: Caller,
    pub(super) interrupts: Interrupts,
}

impl Stage {
    pub(crate) fn new(folder: &Path, caller: Caller) -> Result<Self> {
        let folder = folder.canonicalize().map_err(|error| Error::lookup(folder, error))?;
        Ok(Self { folder, caller, interrupts: Interrupts::hold_back().map_err(unwatchable)? })
    }

    /// A script that leads a process group, so that a signal reaches all that it starts.
    pub(super) fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).process_group(0);
        command.current_dir(&self.folder).env("PWD", &self.folder);
        self.caller.export_env(&mut command);
        self.interrupts.exempt(&mut command);
        command
    }

    /// Fails as starting `program` here would.
    pub(super) fn check_program(&self, program: &OsStr) -> Result<()> {
        let folders = match program.as_encoded_bytes().contains(&b'/') {
            true => ".".into(),
            false => std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()),
        };
        let candidates: Vec<PathBuf> = std::env::split_paths(&folders)
            .map(|folder| self.folder.join(folder).join(program))
            .collect();
        let number = match () {
            () if candidates.iter().any(|file| is_executable_file(file)) => return Ok(()),
            () if candidates.iter().any(|file| file.is_file()) => libc::EACCES,
            () => libc::ENOENT,
        };
        Err(Error::spawn(program, io::Error::from_raw_os_error(number)))
    }
}

/// A process group. Unless its leader has been waited for, dropping this kills it.
pub(super) struct Group {
    pub(super) leader: Child,
    is_reaped: bool,
}

impl Group {
    /// `command` comes from [`Stage::shell`].
    pub(super) fn start(mut command: Command) -> Result<Self> {
        let leader = command.spawn().map_err(|error| Error::spawn(command.get_program(), error))?;
        Ok(Self { leader, is_reaped: false })
    }

    pub(super) fn signal(&self, signal: Signal) {
        if !self.is_reaped {
            signal_group(&self.leader, signal);
        }
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.is_reaped |= !matches!(self.leader.try_wait(), Ok(None));
        self.is_reaped
    }

    /// For a leader that has ended or has been killed.
    pub(super) fn reap(&mut self) -> Result<ExitStatus> {
        self.is_reaped = true;
        self.leader.wait().map_err(unwatchable)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.reap();
    }
}

pub(super) fn scratch() -> Result<TempDir> {
    let parent = std::env::temp_dir();
    let made = parent.canonicalize().and_then(|parent| TempDir::with_prefix_in("proof-", parent));
    made.map_err(|error| Error::io("make a folder in", &parent, error))
}

pub(super) fn unwatchable(error: io::Error) -> Error {
    let hint = "Start fewer at once, or raise the limits that `ulimit -a` shows.";
    Error::new(crate::ErrorKind::Io, format!("cannot watch the commands: {error}"), hint)
}

/// Never shown: the signal ends the process once the stage is dropped.
pub(super) fn interrupted() -> Error {
    unwatchable(io::ErrorKind::Interrupted.into())
}
