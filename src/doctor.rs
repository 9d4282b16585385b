//! Tries out what a disk and a set-up support.

use crate::apply::journal::recover;
use crate::apply::kept;
use crate::commit::interrupted::Killed;
use crate::git::{Config, Repository, index, program};
use crate::guard::git::shim;
use crate::history::damage::{self, Survey};
use crate::repo::discover::{Chain, Root};
use crate::repo::locks;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::sys::{self, disk};
use crate::{Epoch, Error, Result, barrier, printable};

/// The outcome of one check.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What was checked. The names are stable.
    pub name: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What was found, in one line that is safe to print.
    pub detail: String,
    /// What to do about it.
    pub hint: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum Severity {
    /// It works.
    Ok,
    /// Something is unguarded, or only part of Interlock works.
    Warning,
    /// Interlock cannot work here.
    Failure,
}

impl Severity {
    /// The `severity` in the command's JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Warning => "warning",
            Self::Failure => "failure",
        }
    }
}

enum Outcome {
    Fine(String),
    Warning(String, String),
}

fn warning(detail: impl Into<String>, hint: impl Into<String>) -> Result<Outcome> {
    Ok(Outcome::Warning(detail.into(), hint.into()))
}

pub(crate) fn examine(chain: &Chain) -> Vec<Finding> {
    let root = chain.own();
    let checks = [
        ("checkout", checkout(chain)),
        ("locks", locks(chain)),
        ("state", state(chain)),
        ("exchange", exchange(root)),
        ("applies", applies(chain)),
        ("git", git(root)),
        ("shim", shim()),
        ("settings", settings(root)),
        ("index", index(root)),
        ("saved", saved(chain)),
        ("space", space(root)),
    ];
    let finding = |(name, outcome): (&'static str, Result<Outcome>)| {
        let (severity, detail, hint) = match outcome {
            Ok(Outcome::Fine(detail)) => (Severity::Ok, detail, None),
            Ok(Outcome::Warning(detail, hint)) => (Severity::Warning, detail, Some(hint)),
            Err(error) => (Severity::Failure, error.to_string(), Some(error.hint().to_owned())),
        };
        Finding { name, severity, detail, hint }
    };
    checks.map(finding).into()
}

fn checkout(chain: &Chain) -> Result<Outcome> {
    let paths: Vec<String> =
        chain.roots().iter().rev().map(|root| printable::path(&root.path)).collect();
    if chain.own().is_git() {
        return Ok(Outcome::Fine(paths.join(", inside ")));
    }
    warning(
        format!("{} is outside Git, so its subfolders are other checkouts", paths[0]),
        "Name the same folder everywhere, or run `git init`.",
    )
}

fn locks(chain: &Chain) -> Result<Outcome> {
    let repo = RepoPaths::of(chain.clone())?;
    locks::probe_afresh(&repo)?;
    match [repo.root(), repo.shared.path()].into_iter().find_map(sys::fs::remote_file_system) {
        None => Ok(Outcome::Fine("kernel locks exclude other processes on this disk".into())),
        Some(kind) => warning(
            format!("locks on this {kind} mount exclude only those who use this very mount"),
            "Work on this checkout from one side only: not also from another machine, from a container's host, or in the folder behind the mount.",
        ),
    }
}

fn state(chain: &Chain) -> Result<Outcome> {
    Epoch::read(chain)?;
    let state = State::of(chain.own())?;
    if sys::fs::is_writable(state.path()) {
        return Ok(Outcome::Fine(printable::path(state.path())));
    }
    let detail = format!(
        "{} cannot be written: only plain edits and reads work",
        printable::path(state.path())
    );
    warning(detail, "Run everything else where that folder is writable.")
}

fn exchange(root: &Root) -> Result<Outcome> {
    let state = State::of(root)?;
    let on_one_disk = disk::mount_of(state.path()).ok() == disk::mount_of(&root.path).ok();
    let trial =
        || {
            let folder = tempfile::Builder::new()
                .prefix(".interlock-")
                .tempdir_in(if on_one_disk { state.path() } else { &root.path })?;
            let [one, other] = ["one", "other"].map(|name| folder.path().join(name));
            std::fs::write(&one, "").and_then(|()| std::fs::write(&other, ""))?;
            disk::exchange(&one, &other)
        };
    match trial() {
        Ok(true) => Ok(Outcome::Fine("this disk swaps files in one step".into())),
        Ok(false) => warning(
            "this disk cannot swap files: an apply moves each aside first, so a reader may find it missing for an instant",
            "Nothing can be lost. For atomic swaps use a local disk, such as ext4, XFS or Btrfs.",
        ),
        Err(error) => warning(
            format!("could not be tried: {error}"),
            "Run this where the checkout and its state are writable.",
        ),
    }
}

fn applies(chain: &Chain) -> Result<Outcome> {
    let repo = RepoPaths::of(chain.clone())?;
    match (
        recover::abandoned(&repo.own).len(),
        kept::list(&repo)?.iter().filter(|copy| copy.needs_attention).count(),
    ) {
        (0, 0) => Ok(Outcome::Fine("none is unfinished, and no kept copy needs attention".into())),
        (0, copies) => warning(
            format!("kept copies that need attention: {copies}"),
            "See `interlock kept list --attention`.",
        ),
        (unfinished, _) => warning(format!("unfinished: {unfinished}"), "Run `interlock recover`."),
    }
}

fn git(root: &Root) -> Result<Outcome> {
    let git = Repository::at(&root.path)?;
    let version = git.version()?;
    let detail = format!("{version} at {}", printable::path(git.program()));
    let number: Vec<u32> = version.split(['.', ' ']).filter_map(|part| part.parse().ok()).collect();
    if number[..] < [2, 38][..] {
        warning(detail, "Install Git 2.38 or newer. All but `land` works from 2.36.")
    } else {
        Ok(Outcome::Fine(detail))
    }
}

fn shim() -> Result<Outcome> {
    if shim::is_turned_off() {
        return warning(
            "INTERLOCK_OFF is set, so plain `git` is unguarded",
            "Run `unset INTERLOCK_OFF`.",
        );
    }
    match program::on_path().next().filter(|git| program::is_shim(git)) {
        Some(shim) => Ok(Outcome::Fine(format!(
            "plain `git` is guarded here; point editors at {}",
            printable::path(shim)
        ))),
        None => warning(
            "plain `git` is unguarded in this shell",
            "Run `eval \"$(interlock env)\"`, and add that to your shell's profile.",
        ),
    }
}

fn settings(root: &Root) -> Result<Outcome> {
    let config = Config::of(root)?;
    barrier::default_wait(&config)?;
    for name in
        ["editwait", "activefor", "retention", "claimttl", "oncekeep", "hookwait", "hooklease"]
    {
        config.duration(&format!("interlock.{name}"))?;
    }
    for name in ["ignoredfilesize", "ignoredtotalsize", "retentionsize"] {
        config.size(&format!("interlock.{name}"))?;
    }
    crate::workers::Settings(Config::of(root)?).check()?;
    let (settlers, unguarded) =
        (config.list("interlock.settler")?, config.list("interlock.unguarded")?);
    if unguarded.is_empty() {
        return Ok(Outcome::Fine(format!("valid; settlers: {}", settlers.len())));
    }
    let names = printable::text(unguarded.join(&b", "[..]));
    warning(
        format!("these Git subcommands run unguarded: {names}"),
        "Keep in `interlock.unguarded` only those that write no files.",
    )
}

fn index(root: &Root) -> Result<Outcome> {
    let Some(git_dir) = root.git_dir()? else {
        return Ok(Outcome::Fine("there is none".into()));
    };
    if let Some(killed) = Killed::all(&git_dir).first() {
        return warning(
            killed.notice(),
            "The next guarded Git command that writes clears a lock that it left.",
        );
    }
    let lock = index::lock_of(&index::path(&git_dir));
    if lock.exists() {
        return warning(
            "index.lock exists",
            format!("If no Git is running, run `rm {}`.", printable::pasteable(&lock)),
        );
    }
    Ok(Outcome::Fine("not locked".into()))
}

fn saved(chain: &Chain) -> Result<Outcome> {
    let Survey { damage, versions: (read, all) } = damage::survey(&RepoPaths::of(chain.clone())?)?;
    match &damage[..] {
        [] => Ok(Outcome::Fine(format!(
            "no damage in the records, nor in {read} of {all} saved versions"
        ))),
        [only] => warning(only.to_string(), only.hint()),
        [first, rest @ ..] => {
            warning(format!("{first}, and so are {} more", rest.len()), first.hint())
        }
    }
}

fn space(root: &Root) -> Result<Outcome> {
    const LITTLE: u64 = 64 << 20;
    let state = State::of(root)?;
    let folder = state.path().ancestors().find(|folder| folder.exists()).unwrap_or(&root.path);
    let free = disk::available(folder).map_err(|error| Error::io("examine", folder, error))?;
    let detail = format!("{} MiB are free for checkpoints", free >> 20);
    if free >= LITTLE {
        return Ok(Outcome::Fine(detail));
    }
    let full = Error::io("write", folder, std::io::ErrorKind::StorageFull.into());
    warning(format!("the disk is full or nearly so: {detail}"), full.hint())
}
