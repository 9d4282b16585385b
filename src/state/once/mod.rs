//! One run of a command for many callers.
//!
//! **Resource:** the latest run under a key. **Invariant:** only the holder of the key's lock runs
//! the command or replaces the record, and a record is replaced all at once.
//!
//! **States:** none → started → ended, and from any of them to started by the next run.
//!
//! A caller first reads the record without the lock, and is done if it is a kept success. Otherwise
//! it queues for the lock and reads again. A run that has ended since the first reading is shared,
//! even a failure; the queue's order lets all who waited see it before a newcomer replaces it. A
//! run that is still "started" has lost its runner, whose lock the caller now holds, so exactly one
//! caller at a time takes over.

mod run;

use std::fs::{self, File};
use std::io::{Read as _, Seek as _};
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use self::run::Run;
use super::client::{Client, Store, check_name, wall_clock};
use super::lock::{Lock, LockSpec};
use super::task::Cancel;
use crate::store::records::millis;
use crate::sys::host;
use crate::{Error, ErrorKind, Result, printable};

const DEFAULT_KEEP: Duration = Duration::from_secs(3600);
/// How long a run whose end nobody saw is remembered.
const KEEP_UNFINISHED: Duration = Duration::from_secs(14 * 86_400);

/// How to run a command once.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct OnceOptions {
    pub(crate) keep: Option<Duration>,
    pub(crate) wait: Option<Duration>,
    pub(crate) at_most_once: bool,
}

impl OnceOptions {
    /// The defaults: a success is kept for an hour and a run is awaited for 60 seconds, unless the
    /// settings `interlock.onceKeep` and `interlock.wait` say otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keeps a success for this long, and accepts none that is older.
    pub fn keep(mut self, time: Duration) -> Self {
        self.keep = Some(time);
        self
    }

    /// Waits this long at most for someone else's run.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }

    /// Fails as [`OutcomeUnknown`](ErrorKind::OutcomeUnknown) where it would take over from a dead
    /// runner.
    pub fn at_most_once(mut self, at_most_once: bool) -> Self {
        self.at_most_once = at_most_once;
        self
    }
}

/// What a command printed, and how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: Vec<u8>,
    /// Whether this caller was the one to run it.
    pub ran: bool,
}

/// A call as its caller made it. It can be sent to the thread that waits.
pub(crate) struct OnceCall {
    key: String,
    command: Command,
    options: OnceOptions,
    spec: LockSpec,
}

impl OnceCall {
    pub(crate) fn new(key: &str, command: Command, options: OnceOptions) -> Self {
        Self { key: key.to_owned(), command, spec: LockSpec::for_once(key, options.wait), options }
    }

    pub(crate) fn make(mut self, client: &Client, cancel: &Cancel) -> Result<Outcome> {
        check_name("a key", &self.key)?;
        let (first, now) = Run::read(client, &self.key)?;
        let (mut ended_before, mut runs_another) = (None, false);
        match first {
            Some(run) if self.is_kept(&run, now) => return self.share(run),
            Some(run) if run.outcome.is_some() => ended_before = Some(run.id),
            Some(run) => runs_another = run.command != fingerprint(&self.command),
            None => {}
        }
        if runs_another {
            self.spec.options.wait = Some(Duration::ZERO);
        }
        let lock = match self.spec.acquire(client.clone(), cancel) {
            Err(error) if runs_another && error.kind() == ErrorKind::Timeout => {
                return Err(self.another_command());
            }
            acquired => acquired?,
        };
        match Run::read(client, &self.key)? {
            (Some(run), _) if run.outcome.is_none() && self.options.at_most_once => {
                Err(self.unknown())
            }
            (Some(run), now)
                if self.is_kept(&run, now)
                    || (run.outcome.is_some() && Some(run.id) != ended_before) =>
            {
                self.share(run)
            }
            _ => {
                cancel.check()?;
                let outcome = self.run(client, &lock);
                drop(lock);
                if host::random().is_multiple_of(32) {
                    sweep(client);
                }
                outcome
            }
        }
    }

    fn is_kept(&self, run: &Run, now: u64) -> bool {
        let keep = self.options.keep.map_or(run.keep, |keep| millis(keep).min(run.keep));
        run.outcome.as_ref().is_some_and(|outcome| outcome.status.success())
            && now.saturating_sub(run.written) < keep
    }

    fn share(&self, run: Run) -> Result<Outcome> {
        let is_same = run.command == fingerprint(&self.command);
        run.outcome.filter(|_| is_same).ok_or_else(|| self.another_command())
    }

    fn run(mut self, client: &Client, lock: &Lock) -> Result<Outcome> {
        let keep = match self.options.keep {
            Some(keep) => keep,
            None => client.duration_setting("interlock.oncekeep")?.unwrap_or(DEFAULT_KEEP),
        };
        // Files, so that nothing waits for a daemon to close a pipe.
        let failure = |error| Error::io("keep output in", &std::env::temp_dir(), error);
        let spool = || tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
        let (stdout, stderr) = (spool().map_err(failure)?, spool().map_err(failure)?);
        self.command.stdout(stdout.0).stderr(stderr.0);

        let (id, command) = (host::random(), fingerprint(&self.command));
        let keep_unfinished = millis(keep.max(KEEP_UNFINISHED));
        let mut run =
            Run { key: self.key, id, command, written: 0, keep: keep_unfinished, outcome: None };
        run.write(client, lock)?;
        let ended = match lock.supervise(self.command) {
            Err(error) if error.kind() != ErrorKind::Fenced => {
                // It never started, so its outcome is not unknown: it failed.
                let status = i32::from(error.kind().exit_code()) << 8;
                let status = std::os::unix::process::ExitStatusExt::from_raw(status);
                let stderr = format!("interlock: {error}\n").into_bytes();
                run.outcome = Some(Outcome { status, stdout: Vec::new(), stderr, ran: true });
                run.keep = 0;
                return run.write(client, lock).and(Err(error));
            }
            ended => ended?,
        };
        let (stdout, stderr) =
            (content(stdout.1).map_err(failure)?, content(stderr.1).map_err(failure)?);
        let outcome = Outcome { status: ended.status, stdout, stderr, ran: true };
        // An interrupted runner has died, as far as those who wait are concerned.
        if ended.signalled && !ended.status.success() {
            return Ok(outcome);
        }
        run.keep = if ended.status.success() { millis(keep) } else { 0 };
        run.outcome = Some(outcome.clone());
        if let Err(error) = run.write(client, lock) {
            // The output may be the only copy of something.
            client.caller.tell(&format!("the command ran, but its outcome is not shared: {error}"));
        }
        Ok(outcome)
    }

    fn another_command(&self) -> Error {
        Error::new(
            ErrorKind::Invalid,
            format!("the key `{}` is in use for another command", printable::text(&self.key)),
            "Give each command a key of its own. `--keep 0` replaces a kept result.",
        )
    }

    fn unknown(&self) -> Error {
        Error::new(
            ErrorKind::OutcomeUnknown,
            format!(
                "the runner of `{}` died, and its outcome is unknown",
                printable::text(&self.key)
            ),
            "Check whether the command took effect. To run it again, leave out `--at-most-once`.",
        )
    }
}

/// The program and its arguments. Callers differ in folder and environment as a matter of course.
fn fingerprint(command: &Command) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for word in std::iter::once(command.get_program()).chain(command.get_args()) {
        hasher.update(word.as_bytes()).update(&[0]);
    }
    hasher.finalize().into()
}

fn content(mut spool: File) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    spool.rewind().and_then(|()| spool.read_to_end(&mut bytes)).map(|_| bytes)
}

/// Removes this machine's runs that expired long ago, each under its key's lock.
fn sweep(client: &Client) {
    #[cfg_attr(not(feature = "postgres"), allow(irrefutable_let_patterns))]
    let Store::Local(state) = &client.store else { return };
    let long_ago = millis(wall_clock()).saturating_sub(run::LINGERS);
    for file in fs::read_dir(state.path().join(run::FOLDER)).into_iter().flatten().flatten() {
        let expired = || {
            let age = file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
            let bytes = (millis(age) > run::LINGERS).then(|| fs::read(file.path()).ok())??;
            Run::decode(bytes).filter(|run| run.expires() < long_ago)
        };
        if let Some(run) = expired()
            && let Ok(_lock) = LockSpec::for_once(&run.key, Some(Duration::ZERO))
                .acquire(client.clone(), &Cancel::default())
            && expired().is_some()
        {
            let _ = fs::remove_file(file.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::repo::paths::RepoPaths;

    #[test]
    fn a_sweep_removes_only_runs_that_expired_long_ago() {
        let folder = tempfile::tempdir().unwrap();
        crate::repo::discover::init_for_test(folder.path());
        let client =
            Client::new(&Default::default(), &RepoPaths::find(folder.path()).unwrap()).unwrap();
        for (key, days) in [("over", 1), ("kept", 30_000)] {
            let options = OnceOptions::new().keep(Duration::from_secs(days * 86_400));
            OnceCall::new(key, Command::new("true"), options)
                .make(&client, &Cancel::default())
                .unwrap();
        }
        for file in fs::read_dir(folder.path().join(".git/interlock/once")).unwrap() {
            let path = file.unwrap().path();
            let mut bytes = fs::read(&path).unwrap();
            // Written in 1970.
            bytes[48..56].fill(0);
            fs::write(&path, bytes).unwrap();
            File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        sweep(&client);
        let is_there = |key| Run::read(&client, key).unwrap().0.is_some();
        assert_eq!((is_there("over"), is_there("kept")), (false, true));
    }
}
