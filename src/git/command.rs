//! Finds and runs the real Git, past Interlock's own `git` on PATH.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use crate::{Error, ErrorKind, Result, printable, sys};

/// What Git sets for a hook, which would point another repository's Git at the wrong place.
const REPOSITORY_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_CONFIG",
];

/// Every `git` on PATH, in order.
pub(crate) fn on_path() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates: Vec<PathBuf> =
        env::split_paths(&path).map(|folder| folder.join("git")).collect();
    candidates.into_iter().filter(|git| sys::fs::is_executable_file(git))
}

/// Whether `git` is a link to some release of Interlock.
pub(crate) fn is_shim(git: &Path) -> bool {
    let leads_here = |target: PathBuf| {
        target.file_name() == Some(OsStr::new("interlock"))
            || env::current_exe().is_ok_and(|own| own == target)
    };
    git.parent().is_some_and(|folder| folder.ends_with("interlock/bin"))
        || (git.is_symlink() && fs::canonicalize(git).is_ok_and(leads_here))
}

pub(crate) fn find() -> Result<PathBuf> {
    first_real(on_path())
}

/// The Git that the shim stands in for. One before the shim on PATH may be a wrapper that called
/// the shim, and calling it back would never end.
#[cfg(feature = "cli")]
pub(crate) fn find_behind_shim() -> Result<PathBuf> {
    first_real(on_path().skip_while(|git| !is_shim(git))).or_else(|_| find())
}

fn first_real(mut candidates: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
    let found = candidates.find(|git| !is_shim(git)).and_then(|git| std::path::absolute(git).ok());
    found.ok_or_else(|| {
        Error::new(
            ErrorKind::CommandNotFound,
            "Git is not on PATH",
            "Install Git, or add its folder to PATH.",
        )
    })
}

/// How to start Git so that it sees one repository: the program, its folder and global options.
#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    pub(crate) program: PathBuf,
    /// `None` keeps the caller's folder, which may be one that no longer has a path.
    pub(crate) folder: Option<PathBuf>,
    pub(crate) globals: Vec<std::ffi::OsString>,
    /// Whether `GIT_DIR` and its like count.
    pub(crate) obeys_environment: bool,
    /// An index to use in place of the repository's.
    pub(crate) index: Option<PathBuf>,
}

impl Launcher {
    /// Git in the checkout at `root`, whatever the environment says.
    pub(crate) fn at(root: &Path) -> Result<Self> {
        Ok(Self {
            program: find()?,
            folder: Some(root.to_owned()),
            globals: Vec::new(),
            obeys_environment: false,
            index: None,
        })
    }

    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.arg0("git").args(&self.globals);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        if !self.obeys_environment {
            forget_repository(&mut command);
        }
        command.envs(self.index.as_ref().map(|index| ("GIT_INDEX_FILE", index)));
        command
    }

    /// Asks Git a question of our own, which stays out of the user's traces and terminal.
    pub(crate) fn ask<A: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = A>,
    ) -> Result<Output> {
        let mut command = self.quiet(arguments);
        command.output().map_err(|error| Error::spawn(self.program.as_os_str(), error))
    }

    /// Runs a command of our own that must succeed, and returns what it printed.
    pub(crate) fn feed<A: AsRef<OsStr>>(
        &self,
        arguments: impl IntoIterator<Item = A>,
        input: &[u8],
    ) -> Result<Vec<u8>> {
        finish(self.quiet(arguments), input)
    }

    /// The same, for one that takes one of Git's locks. It has a process group of its own, so that
    /// it ends in order even if ours is killed, and it waits a moment for a lock that is taken.
    pub(crate) fn feed_to_the_end(&self, arguments: &[&OsStr], input: &[u8]) -> Result<Vec<u8>> {
        let started = Instant::now();
        loop {
            let mut command = self.quiet(arguments);
            command.process_group(0);
            match finish(command, input) {
                Err(error)
                    if error.to_string().contains(".lock")
                        && started.elapsed() < Duration::from_secs(2) =>
                {
                    std::thread::sleep((started.elapsed() / 4).max(Duration::from_millis(1)));
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn update_index(&self, entries: &[u8]) -> Result<()> {
        self.feed_to_the_end(&["update-index", "-z", "--index-info"].map(OsStr::new), entries)
            .map(drop)
    }

    /// Where a path on the command line leads, after every `-C`.
    pub(crate) fn locate(&self, argument: &[u8]) -> PathBuf {
        let mut folder = self.folder.clone().unwrap_or_default();
        folder.extend(self.globals.windows(2).filter(|pair| pair[0] == "-C").map(|pair| &pair[1]));
        folder.join(OsStr::from_bytes(argument))
    }

    /// A command of our own, with no input.
    pub(crate) fn quiet<A: AsRef<OsStr>>(&self, arguments: impl IntoIterator<Item = A>) -> Command {
        let mut command = self.command();
        command
            .args(arguments)
            .stdin(Stdio::null())
            .env_remove("GIT_CONFIG")
            .env("GIT_OPTIONAL_LOCKS", "0");
        for trace in
            ["GIT_TRACE", "GIT_TRACE_SETUP", "GIT_TRACE2", "GIT_TRACE2_EVENT", "GIT_TRACE2_PERF"]
        {
            command.env(trace, "0");
        }
        command
    }
}

/// As a file, so that neither side can block the other.
pub(crate) fn give_input(command: &mut Command, input: &[u8]) -> Result<()> {
    let file = sys::fs::in_memory(input);
    command.stdin(file.map_err(|error| Error::io("buffer the input of", Path::new("git"), error))?);
    Ok(())
}

/// Runs a Git command that must succeed, and returns what it printed.
pub(crate) fn finish(mut command: Command, input: &[u8]) -> Result<Vec<u8>> {
    if !input.is_empty() {
        give_input(&mut command, input)?;
    }
    let output = command.output().map_err(|error| Error::spawn(command.get_program(), error))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let (line, complaint) = (
        printable::command_line(command.get_args().take(4)),
        printable::text(output.stderr.trim_ascii()),
    );
    Err(Error::new(
        ErrorKind::Io,
        format!("`git {line}` failed: {complaint}"),
        "Mend what Git reports, then try again.",
    ))
}

pub(crate) fn forget_repository(command: &mut Command) {
    for variable in REPOSITORY_VARIABLES {
        command.env_remove(variable);
    }
}
