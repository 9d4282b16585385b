//! Replaces one file with what a filter makes of it.
//!
//! **Resource:** the file, by its physical path, so that every name for it leads to one path lock.
//! The lock is held from the read to the swap. The [journal](super::journal) compares what the swap
//! displaced with what was read, so a writer that takes no lock makes the filter run again.
//!
//! **Versions.** Every replacement is a new inode, and a version names the inode and its last
//! change as well as the content. So a file that went from A to B and back has a new version. For
//! a missing file that role falls to a note, which each update that creates the file replaces.

use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::journal::Draft;
use super::{ApplyOptions, Filled, Receipt, transact};
use crate::barrier::{Request, Section, below_top, default_wait};
use crate::git::{Config, Speller};
use crate::repo::discover::resolve;
use crate::repo::entry::{Entry, Kind as FileKind};
use crate::repo::paths::RepoPaths;
use crate::repo::spelling::Folding;
use crate::repo::state::birth;
use crate::repo::version::Found;
use crate::state::permit;
use crate::store::frame;
use crate::store::operation::{Id, Kind, Operation};
use crate::{Error, ErrorKind, Fence, Result, printable, sys};

const VERSION_DIGITS: usize = 32;

/// How to update a file.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct UpdateOptions {
    pub(crate) apply: ApplyOptions,
    pub(crate) if_version: Option<String>,
}

impl UpdateOptions {
    /// The defaults: durable, and a wait of 60 seconds unless `interlock.wait` says otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits this long at most, for other writers and for a bulk change. Zero never waits.
    pub fn wait(self, limit: Duration) -> Self {
        Self { apply: self.apply.wait(limit), ..self }
    }

    /// See [`ApplyOptions::durable`].
    pub fn durable(self, durable: bool) -> Self {
        Self { apply: self.apply.durable(durable), ..self }
    }

    /// See [`ApplyOptions::fence`].
    pub fn fence(self, fence: Fence) -> Self {
        Self { apply: self.apply.fence(fence), ..self }
    }

    /// Fails as [`Stale`](ErrorKind::Stale) unless the file still has this
    /// [version](crate::Checkout::version).
    pub fn if_version(self, version: impl Into<String>) -> Self {
        Self { if_version: Some(version.into()), ..self }
    }
}

/// A file, and the checkout that it is in: outside Git, its own folder.
struct Target {
    repo: RepoPaths,
    file: PathBuf,
    below_top: Vec<u8>,
}

impl Target {
    fn find(here: &Path, named: &Path) -> Result<Self> {
        let file = resolve(&here.join(named)).map_err(|error| Error::lookup(named, error))?;
        let repo = RepoPaths::find(file.parent().ok_or_else(|| not_a_file(named))?)?;
        Ok(Self { below_top: below_top(&repo.chain, here, &file)?, repo, file })
    }

    fn creation_note(&self) -> String {
        let key = Folding::of(self.repo.chain.own()).key(&self.below_top);
        format!("created/{}", blake3::hash(&key))
    }

    fn version(&self) -> Result<String> {
        let unreadable = |error| Error::io("read", &self.file, error);
        let found = Found::at(&self.file).map_err(unreadable)?;
        let facts = match &found {
            Found::Nothing => {
                let note = frame::load::<Id>(&self.repo.own.path().join(self.creation_note()))?;
                format!("missing {}", note.map(|id| id.to_string()).unwrap_or_default())
            }
            Found::File(file, metadata) => {
                let content = found.version().map_err(unreadable)?.map(|version| version.hex());
                let (generation, born) = (sys::fs::generation(file), birth(metadata));
                let (inode, changed) = (metadata.ino(), (metadata.ctime(), metadata.ctime_nsec()));
                let (generation, born) = (generation.unwrap_or(0), born.unwrap_or(0));
                let content = content.unwrap_or_default();
                format!("{content} {inode} {generation} {born} {} {}", changed.0, changed.1)
            }
            _ => return Err(not_a_file(&self.file)),
        };
        Ok(blake3::hash(facts.as_bytes()).to_hex()[..VERSION_DIGITS].to_owned())
    }

    fn require(&self, version: &str) -> Result<()> {
        let file = printable::pasteable(&self.file);
        let hint = format!(
            "Get the version with `interlock update --show-version {file}`, then read the file again."
        );
        if version.len() != VERSION_DIGITS || !version.bytes().all(|byte| byte.is_ascii_hexdigit())
        {
            let message = format!("`{}` is not a version", printable::text(version));
            return Err(Error::new(ErrorKind::Invalid, message, hint));
        }
        if self.version()? != version {
            let message = format!("{file} has changed since that version; nothing was written");
            return Err(Error::new(ErrorKind::Stale, message, hint));
        }
        Ok(())
    }

    /// `None` for a missing file.
    fn read(&self, draft: &mut Draft<'_>, path: &[u8]) -> Result<Option<Entry>> {
        match draft.original(path)? {
            None if self.file.is_dir() => Err(not_a_file(&self.file)),
            Some(entry) if entry.kind.is_symlink() => Err(not_a_file(&self.file)),
            found => Ok(found),
        }
    }
}

pub(crate) fn version(here: &Path, named: &Path) -> Result<String> {
    Target::find(here, named)?.version()
}

/// `filter` gives `None` to leave the file as it is.
pub(crate) fn update(
    mut request: Request,
    named: &Path,
    options: &UpdateOptions,
    mut filter: impl FnMut(&[u8], &Section<'_>) -> Result<Option<Vec<u8>>>,
) -> Result<Receipt> {
    let target = Target::find(&request.path, named)?;
    let (repo, path, caller) = (&target.repo, &target.below_top, &request.caller.clone());
    // A token is looked up where the caller got it.
    let issuer = options.apply.fence.map(|_| RepoPaths::find(&request.path)).transpose()?;
    let elsewhere =
        issuer.filter(|issuer| !is_same_folder(issuer.shared.path(), repo.shared.path()));
    let fence = options.apply.fence;
    let apply =
        ApplyOptions { fence: fence.filter(|_| elsewhere.is_none()), ..options.apply.clone() };
    let check_foreign_fence = || {
        let file = [target.file.as_os_str().as_bytes()];
        elsewhere.as_ref().map_or(Ok(()), |issuer| permit(caller, issuer, file, fence))
    };
    request.path = repo.root().to_owned();
    if request.options.wait.is_none() {
        request.options.wait = Some(default_wait(&Config::of(repo.chain.own())?)?);
    }
    let fill = |draft: &mut Draft<'_>| {
        // The writer before this one may have made the file, in another spelling.
        let path = &Speller::new(repo.chain.own()).spell(path);
        // Also before the filter, which may do more than compute.
        check_foreign_fence()?;
        permit(caller, repo, [&path[..]], apply.fence)?;
        let before = target.read(draft, path)?;
        // After the read: a version that still holds now held then.
        options.if_version.as_deref().map(|version| target.require(version)).transpose()?;
        let old = before.as_ref().map(|entry| &entry.bytes[..]);
        let new = filter(old.unwrap_or_default(), draft.section())?;
        let Some(bytes) = new.filter(|new| Some(&new[..]) != old) else {
            return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
        };
        // A second reading, so that a save during the filter is not even swapped out.
        target.read(draft, path)?;
        options.if_version.as_deref().map(|version| target.require(version)).transpose()?;
        check_foreign_fence()?;
        if before.is_none() {
            draft.install(target.creation_note(), &draft.id())?;
        }
        let kind = before.map_or(FileKind::PLAIN, |entry| entry.kind);
        draft.put_entry(path, &Entry { kind, bytes }, None)?;
        Ok(Filled::Commit(Operation::new(Kind::Update, "update", repo, caller)))
    };
    transact(&request, repo, vec![path.clone()], &apply, || blake3::hash(&[]), fill)
}

fn is_same_folder(one: &Path, other: &Path) -> bool {
    one == other || matches!((resolve(one), resolve(other)), (Ok(one), Ok(other)) if one == other)
}

fn not_a_file(path: &Path) -> Error {
    let message = format!("{} is not a regular file; nothing was written", printable::path(path));
    Error::new(ErrorKind::Invalid, message, "Name a file, or a path where one can be made.")
}
