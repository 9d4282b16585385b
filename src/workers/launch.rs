//! Starts a worker from the library. A supervisor must be a process of its own, so this runs the
//! `interlock` command, and speaks to it only in what every release understands.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::barrier::Caller;
use crate::{Error, ErrorKind, Result, printable};

/// How to start a worker.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct RunOptions {
    pub(crate) name: Option<String>,
    pub(crate) from: Option<OsString>,
    pub(crate) in_place: bool,
    pub(crate) resume: Option<String>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) grace: Option<Duration>,
    pub(crate) retries: u32,
    pub(crate) coalesce: Option<String>,
    pub(crate) land: bool,
    pub(crate) check: Option<OsString>,
    pub(crate) notify: Option<OsString>,
    pub(crate) program: Option<PathBuf>,
    pub(crate) warm: bool,
    /// The process that it lasts as long as, in place of running its command.
    pub(crate) host: Option<u32>,
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) view: Option<super::land::progress::View>,
}

impl RunOptions {
    /// The defaults: a new worktree from the current branch, no timeout and no retries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its actor, and the name of its branch and worktree.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Starts from this revision. If that is a branch, the worker lands on it.
    pub fn from(mut self, revision: impl Into<OsString>) -> Self {
        self.from = Some(revision.into());
        self
    }

    /// Works in the checkout itself.
    pub fn in_place(mut self, in_place: bool) -> Self {
        self.in_place = in_place;
        self
    }

    /// Copies all ignored files into its worktree, such as dependencies and build output. Its landing
    /// is checked with them too.
    pub fn warm(mut self, warm: bool) -> Self {
        self.warm = warm;
        self
    }

    /// Goes on in the worktree of this worker, which has ended.
    pub fn resume(mut self, id: impl Into<String>) -> Self {
        self.resume = Some(id.into());
        self
    }

    /// Stops it this long after its first attempt began.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// The time between `SIGTERM` and `SIGKILL`, in place of the setting `interlock.grace`.
    pub fn grace(mut self, grace: Duration) -> Self {
        self.grace = Some(grace);
        self
    }

    /// Tries a command that fails this many more times.
    pub fn retries(mut self, retries: u32) -> Self {
        self.retries = retries;
        self
    }

    /// While a worker with this key is live, all further starts become one more worker after it.
    pub fn coalesce(mut self, key: impl Into<String>) -> Self {
        self.coalesce = Some(key.into());
        self
    }

    /// Lands it when it has succeeded.
    pub fn land(mut self, land: bool) -> Self {
        self.land = land;
        self
    }

    /// The shell command that checks that landing, in place of the setting `interlock.check`.
    pub fn check(mut self, command: impl Into<OsString>) -> Self {
        self.check = Some(command.into());
        self
    }

    /// A shell command that gets the outcome as JSON on stdin. Its success is the acknowledgement.
    pub fn notify(mut self, command: impl Into<OsString>) -> Self {
        self.notify = Some(command.into());
        self
    }

    /// The `interlock` command that supervises it, in place of the one on PATH.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    fn arguments(&self) -> Vec<OsString> {
        let millis = |duration: Duration| {
            format!("{}ms", super::settings::bounded(duration).as_millis()).into()
        };
        let valued: [(&str, Option<OsString>); 10] = [
            ("--host=", self.host.map(|pid| pid.to_string().into())),
            ("--name=", self.name.clone().map(Into::into)),
            ("--from=", self.from.clone()),
            ("--resume=", self.resume.clone().map(Into::into)),
            ("--timeout=", self.timeout.map(millis)),
            ("--grace=", self.grace.map(millis)),
            ("--retries=", Some(self.retries.to_string().into())),
            ("--coalesce=", self.coalesce.clone().map(Into::into)),
            ("--check=", self.check.clone()),
            ("--notify=", self.notify.clone()),
        ];
        let joined = |(name, value): (&str, Option<OsString>)| {
            Some(OsString::from_iter([name.into(), value?]))
        };
        let flags = [("--in-place", self.in_place), ("--land", self.land), ("--warm", self.warm)];
        let flags = flags.into_iter().filter(|flag| flag.1).map(|flag| flag.0.into());
        valued.into_iter().filter_map(joined).chain(flags).collect()
    }
}

/// Returns the worker's id.
pub(crate) fn start(
    folder: &Path,
    caller: &Caller,
    command: &Command,
    options: &RunOptions,
) -> Result<String> {
    let mut run = Command::new(options.program.as_deref().unwrap_or(Path::new("interlock")));
    run.arg("-C").arg(folder).args(["--json", "run", "--detach"]).args(options.arguments());
    caller.export_env(run.arg("--").arg(command.get_program()).args(command.get_args()));
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => run.env(name, value),
            None => run.env_remove(name),
        };
    }
    let output = run
        .stdin(Stdio::null())
        .output()
        .map_err(|error| Error::spawn(run.get_program(), error))?;
    let objects = |bytes: &[u8]| -> Vec<Value> {
        bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect()
    };
    let said = objects(&output.stderr);
    said.iter().filter_map(|line| line["notice"].as_str()).for_each(|notice| caller.tell(notice));
    if let Some(id) = objects(&output.stdout).first().and_then(|worker| worker["id"].as_str()) {
        return Ok(id.to_owned());
    }
    let refusal = said.last().and_then(|line| {
        let [code, message, hint] =
            ["code", "message", "hint"].map(|key| line["error"][key].as_str());
        Some(Error::new(ErrorKind::of_code(code?)?, message?, hint?))
    });
    Err(refusal.unwrap_or_else(|| {
        let message =
            format!("`interlock run` failed: {}", printable::text(output.stderr.trim_ascii()));
        Error::new(ErrorKind::Io, message, "Check that command with `interlock --version`.")
    }))
}
