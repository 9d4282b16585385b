//! Runs one Git command of Interlock's own, and logs it with its time.
//!
//! Such a command stays out of the user's terminal and traces, and takes no optional lock. Failures
//! are told apart by exit status and by what is on disk, since Git translates its messages.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::PathBuf;
use std::process::{ChildStdin, ChildStdout, Command, Output, Stdio};
use std::time::Instant;

use super::Repository;
use crate::{Error, ErrorKind, printable, sys};

/// A command line can hold a thousand paths.
const MOST_LOGGED_WORDS: usize = 16;

/// Why Git gave no answer.
#[derive(Debug)]
pub(crate) enum GitError {
    /// Git could not be started.
    Spawn { program: PathBuf, source: io::Error },
    /// Another process kept one of Git's lock files for longer than we wait.
    Locked { lock: PathBuf },
    /// Git ran and failed. `stderr` is for people only.
    Failed { command: String, stderr: Vec<u8> },
}

impl From<GitError> for Error {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Spawn { program, source } => Self::spawn(program.as_os_str(), source),
            GitError::Locked { lock } => Self::new(
                ErrorKind::Io,
                format!("another Git holds {}", printable::path(&lock)),
                format!(
                    "Try again when it has ended. If no Git is running, run `rm {}`.",
                    printable::pasteable(&lock)
                ),
            ),
            GitError::Failed { command, stderr } => Self::new(
                ErrorKind::Io,
                format!("`git {command}` failed: {}", printable::text(stderr.trim_ascii())),
                "Fix what Git reports, then run the command again.",
            ),
        }
    }
}

#[must_use]
pub(super) struct GitCommand<'a> {
    process: Command,
    /// How many of the arguments are the repository's global options.
    globals: usize,
    /// How many of the arguments after those may be logged.
    logged: usize,
    input: &'a [u8],
}

impl Repository {
    /// Starts a command line with `words`, which are fixed text and are split at spaces.
    pub(super) fn command<'a>(&self, words: &'static str) -> GitCommand<'a> {
        let mut process = self.process();
        process.args(words.split(' ')).stdin(Stdio::null());
        process.env_remove("GIT_CONFIG").env("GIT_OPTIONAL_LOCKS", "0");
        // They would change what our own pathspecs match.
        for variable in [
            "GIT_LITERAL_PATHSPECS",
            "GIT_GLOB_PATHSPECS",
            "GIT_NOGLOB_PATHSPECS",
            "GIT_ICASE_PATHSPECS",
        ] {
            process.env_remove(variable);
        }
        for trace in
            ["GIT_TRACE", "GIT_TRACE_SETUP", "GIT_TRACE2", "GIT_TRACE2_EVENT", "GIT_TRACE2_PERF"]
        {
            process.env(trace, "0");
        }
        GitCommand { process, globals: self.globals().len(), logged: MOST_LOGGED_WORDS, input: &[] }
    }
}

impl<'a> GitCommand<'a> {
    pub(super) fn arg(mut self, word: impl AsRef<[u8]>) -> Self {
        self.process.arg(OsStr::from_bytes(word.as_ref()));
        self
    }

    pub(super) fn args(self, words: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        words.into_iter().fold(self, Self::arg)
    }

    /// Keeps the arguments that follow out of the log, because they are the user's own text.
    pub(super) fn unlogged(self) -> Self {
        Self { logged: self.logged.min(self.process.get_args().len() - self.globals), ..self }
    }

    pub(super) fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    /// Sets a stream or a variable.
    pub(super) fn configure(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.process);
        self
    }

    /// For a command that takes one of Git's locks. With a process group of its own it ends in
    /// order, and drops the lock, even if our group is killed.
    pub(super) fn in_own_group(self) -> Self {
        self.configure(|process| process.process_group(0))
    }

    /// What it prints. It must succeed.
    pub(super) fn output(mut self) -> Result<Vec<u8>, GitError> {
        let output = self.run()?;
        if output.status.success() { Ok(output.stdout) } else { Err(self.failure(output.stderr)) }
    }

    /// What it prints, or `None` if its exit status says no. A Git that is killed has not said no.
    pub(super) fn try_output(mut self) -> Result<Option<Vec<u8>>, GitError> {
        let output = self.run()?;
        match output.status.code() {
            Some(0) => Ok(Some(output.stdout)),
            Some(_) => Ok(None),
            None => Err(self.failure(output.status.to_string().into_bytes())),
        }
    }

    /// Runs it, for a caller that knows what each exit status means.
    pub(super) fn run(&mut self) -> Result<Output, GitError> {
        let started = Instant::now();
        let output = self.pass_input().and_then(|()| self.process.output());
        let output = output.map_err(|source| self.spawn_failure(source))?;
        tracing::debug!(command = self.line(), status = output.status.code(), time = ?started.elapsed(), "git");
        Ok(output)
    }

    /// Runs it while `talk` writes to it and reads from it. If it has [`input`](Self::input), there
    /// is nothing to write to.
    pub(super) fn converse<T>(
        mut self,
        talk: impl FnOnce(Option<ChildStdin>, ChildStdout) -> crate::Result<T>,
    ) -> crate::Result<T> {
        let started = Instant::now();
        self.process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let child = self.pass_input().and_then(|()| self.process.spawn());
        let mut child = child.map_err(|source| self.spawn_failure(source))?;
        let stdout = child.stdout.take().expect("its output is a pipe");
        let answer = talk(child.stdin.take(), stdout);
        let status = child.wait().map_err(|source| self.spawn_failure(source))?;
        tracing::debug!(command = self.line(), status = status.code(), time = ?started.elapsed(), "git");
        answer
    }

    /// For a caller that runs it under its own supervision.
    pub(super) fn into_process(self) -> Command {
        tracing::debug!(command = self.line(), "prepare git");
        self.process
    }

    pub(super) fn failure(&self, stderr: Vec<u8>) -> GitError {
        let words = self.process.get_args().skip(self.globals).take(4);
        GitError::Failed { command: printable::command_line(words), stderr }
    }

    fn pass_input(&mut self) -> io::Result<()> {
        if !self.input.is_empty() {
            self.process.stdin(sys::fs::in_memory(self.input)?);
        }
        Ok(())
    }

    fn spawn_failure(&self, source: io::Error) -> GitError {
        GitError::Spawn { program: self.process.get_program().into(), source }
    }

    /// The user's global options are left out, since `-c` can hold a secret.
    fn line(&self) -> String {
        printable::command_line(self.process.get_args().skip(self.globals).take(self.logged))
    }
}

/// The fields of output that was asked for with `-z`.
pub(super) fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}
