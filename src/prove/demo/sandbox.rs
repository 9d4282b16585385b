//! A repository of the demo's, and the scripts that run in it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::git::program;
use crate::prove::Stage;
use crate::prove::heat::last_lines;
use crate::prove::stage::{Group, interrupted, unwatchable};
use crate::sys::Backoff;
use crate::{Error, ErrorKind, Result, printable};

const PAUSE: &str = "#!/bin/sh\nprintf . >&4; read -r _ <&3; exit 0\n";
const GIT_CONFIG: &str = "[user]\nname = Demo\nemail = demo@example.invalid\n\
    [init]\ndefaultBranch = main\n[maintenance]\nauto = false\n[core]\nfsync = none\n";
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn furnish(home: &Path) -> Result<()> {
    let (git, own) = (program::find()?, crate::sys::host::program().map_err(unwatchable)?);
    let write = || -> io::Result<()> {
        let bin = home.join("bin");
        fs::create_dir(&bin)?;
        symlink(git, bin.join("git"))?;
        symlink(own, bin.join("interlock"))?;
        fs::write(bin.join("pause"), PAUSE)?;
        fs::set_permissions(bin.join("pause"), fs::Permissions::from_mode(0o755))?;
        fs::write(home.join(".gitconfig"), GIT_CONFIG)
    };
    write().map_err(|error| Error::io("write in", home, error))
}

pub(super) struct Sandbox<'a> {
    stage: &'a Stage,
    home: &'a Path,
    pub(super) folder: PathBuf,
}

impl<'a> Sandbox<'a> {
    pub(super) fn new(stage: &'a Stage, home: &'a Path, name: &str) -> Result<Self> {
        let folder = home.join(name);
        fs::create_dir(&folder).map_err(|error| Error::io("write in", home, error))?;
        Ok(Self { stage, home, folder })
    }

    /// The script `files` makes those of the first commit.
    pub(super) fn start_repository(&self, files: &str) -> Result<()> {
        self.step(&format!("set -e; git init -q; {files}; git add .; git commit -qm Start"))
            .map(drop)
    }

    /// Nothing of the user's reaches it: no config, no hook, no actor and no store.
    pub(super) fn shell(&self, script: &str) -> Result<std::process::Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let mut path = self.home.join("bin").into_os_string();
        path.extend([":".as_ref(), inherited.as_os_str()]);
        let log = File::options().append(true).create(true).open(self.log());
        let mut command = self.stage.shell(script);
        command
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.home)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.stderr(log.map_err(|error| Error::io("write", &self.log(), error))?);
        command.current_dir(&self.folder).stdin(std::process::Stdio::null());
        Ok(command)
    }

    /// Runs a script that must succeed, and returns what it printed.
    pub(super) fn step(&self, script: &str) -> Result<String> {
        let answer = self.folder.with_extension("answer");
        let mut command = self.shell(script)?;
        command.stdout(File::create(&answer).map_err(|error| Error::io("write", &answer, error))?);
        let mut group = Group::start(command)?;
        self.until(|| Ok(group.has_ended()))?;
        match group.reap()?.success() {
            true => fs::read_to_string(&answer).map_err(|error| Error::io("read", &answer, error)),
            false => Err(self.failure("failed")),
        }
    }

    pub(super) fn until(&self, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let backoff = Backoff::up_to(PATIENCE);
        while !holds()? {
            if self.stage.interrupts.have_come() {
                return Err(interrupted());
            } else if !backoff.pause() {
                return Err(self.failure("did not end in time"));
            }
        }
        Ok(())
    }

    fn log(&self) -> PathBuf {
        self.folder.with_extension("log")
    }

    pub(super) fn failure(&self, what: &str) -> Error {
        let (name, output) = (
            printable::path(self.folder.file_name().unwrap_or_default()),
            printable::text(last_lines(&self.log())),
        );
        let hint = "Set TMPDIR to a folder on a local disk where programs may run, and see `interlock doctor`.";
        Error::new(ErrorKind::Io, format!("the demo's scene `{name}` {what}: {output}"), hint)
    }
}
