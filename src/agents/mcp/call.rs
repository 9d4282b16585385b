//! One call of a tool: who makes it, where, and the command that carries it out.

use std::fs::File;
use std::io::{self, Read as _, Seek as _};
use std::os::fd::BorrowedFd;
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::Server;
use super::answer::Answer;
use super::credentials;
use super::pages::Rests;
use crate::barrier::default_wait;
use crate::git::Config;
use crate::repo::discover::Chain;
use crate::{Error, ErrorKind, Result, sys};

/// Clients give a tool a minute, and the model should hear whom it waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Call<'a> {
    pub(super) chain: Chain,
    pub(super) actor: String,
    /// The most bytes in an answer.
    pub(super) page: usize,
    pub(super) rests: &'a Rests,
    store: Option<&'a str>,
    cancelled: BorrowedFd<'a>,
}

/// A command line without the program.
pub(super) struct Words {
    arguments: Vec<String>,
    writes_files: bool,
}

impl Words {
    pub(super) fn new(subcommand: &str) -> Self {
        Self { arguments: subcommand.split(' ').map(str::to_owned).collect(), writes_files: false }
    }

    pub(super) fn flag(mut self, name: &str, is_set: bool) -> Self {
        self.arguments.extend(is_set.then(|| name.to_owned()));
        self
    }

    /// In one word, so that no value is taken for an option.
    pub(super) fn option(mut self, name: &str, value: Option<String>) -> Self {
        self.arguments.extend(value.map(|value| format!("{name}={value}")));
        self
    }

    /// Comes last.
    pub(super) fn operands(mut self, operands: impl IntoIterator<Item = String>) -> Self {
        self.arguments.push("--".into());
        self.arguments.extend(operands);
        self
    }
}

impl<'a> Call<'a> {
    pub(super) fn new(
        server: &'a Server,
        actor: String,
        page: usize,
        cancelled: BorrowedFd<'a>,
    ) -> Result<Self> {
        let chain = Chain::find(&server.folder)?;
        Ok(Self {
            chain,
            actor,
            page,
            rests: &server.rests,
            store: server.store.as_deref(),
            cancelled,
        })
    }

    pub(super) fn top(&self) -> &Path {
        &self.chain.own().path
    }

    pub(super) fn patience(&self) -> Result<Duration> {
        Ok(default_wait(&Config::of(self.chain.own())?)?.min(LONGEST_WAIT))
    }

    /// The start of a command that writes files, and so takes `--wait`.
    pub(super) fn writing(&self, subcommand: &str) -> Result<Words> {
        let wait = format!("{}ms", self.patience()?.as_millis());
        Ok(Words { writes_files: true, ..Words::new(subcommand) }.option("--wait", Some(wait)))
    }

    /// For a command that prints an object, or nothing.
    pub(super) fn run(&self, words: Words) -> Result<Answer> {
        self.feed(words, &[], "")
    }

    /// The same for one that makes a commit, and perhaps `pushes` it.
    pub(super) fn run_committing(&self, words: Words, pushes: bool) -> Result<Answer> {
        let mut answer = self.run(words)?;
        let signs = || Config::of(self.chain.own())?.is_on("commit.gpgsign");
        // Git and `gh` fail as these, whatever they lack.
        if let Some(error) = answer.field("error")
            && [ErrorKind::Io, ErrorKind::Unavailable]
                .iter()
                .any(|kind| error["code"] == kind.code())
            && (pushes || signs().unwrap_or(false))
            && let Some(hint) = credentials::hint(pushes)
        {
            let usual = error["hint"].as_str().unwrap_or_default();
            error["hint"] = format!("{hint} Otherwise: {usual}").into();
        }
        Ok(answer)
    }

    /// The command's result goes under the key `name`.
    pub(super) fn run_into(&self, name: &str, words: Words) -> Result<Answer> {
        self.feed(words, &[], name)
    }

    pub(super) fn feed(&self, words: Words, input: &[u8], name: &str) -> Result<Answer> {
        let mut command = self.command(&words);
        let mut run = || {
            // Files, so that nothing waits for a hook's daemon to close a pipe.
            let (stdout, stderr) = (sys::fs::in_memory(&[])?, sys::fs::in_memory(&[])?);
            command.stdin(sys::fs::in_memory(input)?);
            command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
            let status = sys::job::run(&mut command, self.cancelled)?;
            io::Result::Ok((status, Answer::of_command(name, &content(stdout)?, &content(stderr)?)))
        };
        let (status, mut answer) = run().map_err(not_started)?;
        if status.signal().is_some() && words.writes_files {
            // At once, so that nobody reads half a change until the next writer comes.
            let mut recover = self.command(&Words::new("recover"));
            let _ = recover.stdin(Stdio::null()).stdout(Stdio::null()).status();
        }
        match (status.success(), status.signal(), answer.field("error")) {
            // Whatever looked like an error was a hook's.
            (true, ..) => drop(answer.take("error")),
            (false, None, Some(_)) => {}
            _ => {
                let message = format!("the command ended with {status}");
                let hint = "It took effect whole or not at all. See which with `status` or `read`.";
                return Err(Error::new(ErrorKind::Io, message, hint));
            }
        }
        Ok(answer)
    }

    /// For a command whose output and status are those of the user's own.
    pub(super) fn pass_through(&self, words: &Words) -> Result<Answer> {
        let mut command = self.command(words);
        let mut run = || {
            let output = tempfile::tempfile()?;
            command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
            let status = sys::job::run(&mut command, self.cancelled)?;
            // Only the end is passed on.
            let start = output.metadata()?.len().saturating_sub(2 * self.page as u64);
            let mut bytes = Vec::new();
            (&output)
                .seek(io::SeekFrom::Start(start))
                .and_then(|_| (&output).read_to_end(&mut bytes))?;
            io::Result::Ok((status, Answer::of_command("", &[], &bytes)))
        };
        let (status, mut answer) = run().map_err(not_started)?;
        status.success().then(|| answer.take("error"));
        Ok(answer.with("exit_code", status.code().or(status.signal().map(|signal| 128 + signal))))
    }

    fn command(&self, words: &Words) -> Command {
        let mut command = Command::new(program());
        command.arg0("interlock").arg("--json").args(&words.arguments).current_dir(self.top());
        command.env("PWD", self.top()).env("INTERLOCK_ACTOR", &self.actor);
        command.envs(self.store.map(|store| ("INTERLOCK_STORE", store)));
        command
    }
}

fn program() -> std::path::PathBuf {
    sys::host::own_program().unwrap_or_else(|_| "interlock".into())
}

fn content(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
}

fn not_started(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::ArgumentListTooLong => Error::new(
            ErrorKind::Invalid,
            "an argument holds a NUL character, or is too long",
            "Keep each text but a patch under 128 KiB, and free of NUL.",
        ),
        _ => Error::spawn(program().as_os_str(), error),
    }
}
