//! Settings, which are Git config keys.
//!
//! Git alone interprets its config, so precedence, conditional includes and its distrust of other
//! users' repositories all hold. Starting Git costs more than a whole bulk change, though, so its
//! answer is kept in a [`cache`] for as long as the files that it came from are unchanged.

mod cache;
mod snapshot;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(super) use self::snapshot::conditional_files;
use self::snapshot::{Setting, Snapshot};
use super::Repository;
use crate::repo::discover::Root;
use crate::repo::duration;
use crate::{Error, ErrorKind, Result, printable};

/// The config as one repository sees it, at the moment when the first key is asked for.
///
/// Keys are given in lower case, but for a subsection.
#[derive(Debug)]
pub(crate) struct Config {
    source: Source,
    git_dir: Option<PathBuf>,
    cached: OnceLock<Arc<Snapshot>>,
    /// For keys of the sections that are not cached.
    complete: OnceLock<Arc<Snapshot>>,
}

#[derive(Debug)]
enum Source {
    Checkout(PathBuf),
    GitDir(PathBuf),
    Repository(Repository),
}

impl Config {
    pub(crate) fn of(root: &Root) -> Result<Self> {
        Ok(Self::new(Source::Checkout(root.path.clone()), root.git_dir()?))
    }

    /// For a repository that may have no working tree.
    pub(super) fn of_git_dir(git_dir: &Path) -> Self {
        Self::new(Source::GitDir(git_dir.to_owned()), Some(git_dir.to_owned()))
    }

    /// As `git` sees it, which has reported `git_dir` as its directory.
    pub(crate) fn seen_by(git: &Repository, git_dir: Option<&Path>) -> Self {
        Self::new(Source::Repository(git.clone()), git_dir.map(Path::to_owned))
    }

    /// Only these settings, whatever Git's files say.
    pub(crate) fn fixed(settings: &[(&str, &str)]) -> Self {
        let setting =
            |&(key, value): &(&str, &str)| Setting { key: key.into(), value: value.into() };
        let snapshot =
            Snapshot { settings: settings.iter().map(setting).collect(), ..Snapshot::default() };
        let snapshot = OnceLock::from(Arc::new(snapshot));
        Self { cached: snapshot.clone(), complete: snapshot, ..Self::of_git_dir(Path::new("")) }
    }

    fn new(source: Source, git_dir: Option<PathBuf>) -> Self {
        Self { source, git_dir, cached: OnceLock::new(), complete: OnceLock::new() }
    }

    /// Every value of a key, in Git's order.
    pub(crate) fn all(&self, key: &str) -> Result<Vec<&[u8]>> {
        let settings = self.settings(key)?.iter().filter(|setting| setting.key == key.as_bytes());
        Ok(settings.map(|setting| setting.value.as_slice()).collect())
    }

    /// The value that wins.
    pub(crate) fn get(&self, key: &str) -> Result<Option<&[u8]>> {
        Ok(self.all(key)?.pop())
    }

    /// A list that an empty value clears, so that a repository can drop the user's entries.
    pub(crate) fn list(&self, key: &str) -> Result<Vec<&[u8]>> {
        let values = self.all(key)?;
        Ok(values.rsplit(|value| value.is_empty()).next().unwrap_or_default().to_vec())
    }

    /// Whether `section.SUBSECTION.name` is set for any subsection.
    pub(crate) fn has_any(&self, section: &str, name: &str) -> Result<bool> {
        let prefix = format!("{section}.");
        let suffix = format!(".{name}");
        Ok(self.settings(&format!("{section}.{name}"))?.iter().any(|Setting { key, .. }| {
            key.starts_with(prefix.as_bytes()) && key.ends_with(suffix.as_bytes())
        }))
    }

    /// Whether the key has a value that is not false.
    pub(crate) fn is_on(&self, key: &str) -> Result<bool> {
        Ok(self.get(key)?.is_some() && !self.is_off(key)?)
    }

    /// Whether the key has a value that Git reads as false.
    pub(crate) fn is_off(&self, key: &str) -> Result<bool> {
        let Some(value) = self.get(key)? else { return Ok(false) };
        Ok(match &value.to_ascii_lowercase()[..] {
            b"" | b"0" | b"false" | b"no" | b"off" => true,
            [b'1'..=b'9' | b'a'..=b'z', ..] => false,
            // Git knows many more ways to write zero, such as `0x0` and `-0k`.
            _ => {
                let answer =
                    self.git()?.command("config --type=bool --get").arg(key).try_output()?;
                answer.is_some_and(|answer| answer == b"false\n")
            }
        })
    }

    pub(crate) fn duration(&self, key: &str) -> Result<Option<Duration>> {
        let parse = |value: &[u8]| {
            str::from_utf8(value).ok().and_then(duration::parse).ok_or_else(|| {
                let message = format!(
                    "the setting {key} is `{}`, which is not a duration",
                    printable::text(value)
                );
                let hint = format!(
                    "Use {}. `git config --show-origin {key}` shows where it is set.",
                    duration::EXAMPLES
                );
                Error::new(ErrorKind::Invalid, message, hint)
            })
        };
        self.get(key)?.map(parse).transpose()
    }

    /// A number of bytes, with Git's suffixes `k`, `m` and `g`.
    pub(crate) fn size(&self, key: &str) -> Result<Option<u64>> {
        let parse = |value: &[u8]| parse_size(str::from_utf8(value).ok()?);
        let refuse = |value: &[u8]| {
            let message =
                format!("the setting {key} is `{}`, which is not a size", printable::text(value));
            Error::new(
                ErrorKind::Invalid,
                message,
                "Use a number of bytes, or one that ends in k, m or g.",
            )
        };
        self.get(key)?.map(|value| parse(value).ok_or_else(|| refuse(value))).transpose()
    }

    /// The attributes file that Git reads for all users, unless it has been told not to.
    pub(super) fn system_attributes(&self) -> Result<Option<PathBuf>> {
        Ok(self.snapshot("core.attributesfile")?.and_then(Snapshot::system_attributes))
    }

    fn settings(&self, key: &str) -> Result<&[Setting]> {
        Ok(self.snapshot(key)?.map_or(&[], |snapshot| &snapshot.settings))
    }

    /// `None` where Git is missing or fails, and none of its usual files can have set `key`. Locks
    /// and edits then go on working, and no setting is silently ignored.
    fn snapshot(&self, key: &str) -> Result<Option<&Snapshot>> {
        let is_cached = snapshot::is_cached(key.as_bytes());
        let slot = if is_cached { &self.cached } else { &self.complete };
        if let Some(snapshot) = slot.get() {
            return Ok(Some(snapshot));
        }
        let git_dir = self.git_dir.as_deref();
        let ask = |git: Repository| {
            if is_cached {
                cache::snapshot(&git, git_dir)
            } else {
                Snapshot::complete(&git).map(Arc::new)
            }
        };
        match self.git().and_then(ask) {
            Ok(snapshot) => Ok(Some(slot.get_or_init(|| snapshot))),
            Err(error) if snapshot::may_be_set(key, git_dir) => Err(error),
            Err(_) => Ok(None),
        }
    }

    fn git(&self) -> Result<Repository> {
        match &self.source {
            Source::Checkout(top) => Repository::at(top),
            Source::GitDir(git_dir) => Repository::at_git_dir(git_dir),
            Source::Repository(git) => Ok(git.clone()),
        }
    }
}

/// A number of bytes, with Git's suffixes `k`, `m` and `g`.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (digits, shift) = [("k", 10), ("m", 20), ("g", 30), ("", 0)]
        .into_iter()
        .find_map(|(unit, shift)| Some((text.strip_suffix(unit)?, shift)))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// Whether a repository's own config may make `git status` run a command. It errs towards yes, and
/// starts nothing.
#[cfg(feature = "cli")]
pub(crate) fn may_name_commands(common_dir: &Path) -> bool {
    let config = std::fs::read(common_dir.join("config")).unwrap_or_default().to_ascii_lowercase();
    ["fsmonitor", "filter", "include", "promisor", "partialclone", "worktreeconfig"]
        .iter()
        .any(|word| memchr::memmem::find(&config, word.as_bytes()).is_some())
}
