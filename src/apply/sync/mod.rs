//! Merges an outside copy into the checkout, three ways.
//!
//! A name's base is what the outside copy held when it was last merged: a file in `sync/` that
//! lists versions in the content store. The journal that changes the files also installs the new
//! base, under a lock on the name, so the base is adopted exactly if the merge is applied.
//!
//! A file in conflict keeps its old base and its local content, and the outside version becomes a
//! kept copy. So it comes up at every sync until it merges or a side is picked.

mod merge;
mod options;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};
pub use options::{SyncOptions, SyncReport};

use self::merge::{Merge, Picks};
use super::journal::Draft;
use super::{ApplyOptions, Filled, Receipt, kept, transact};
use crate::barrier::{Request, below_top};
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::contention::{self, Outcome, Subject};
use crate::store::frame;
use crate::store::operation::{Kind, Operation};
use crate::{Error, ErrorKind, Result, printable};

pub(crate) const BASES: &str = "sync";

/// Paths are relative to `into`.
#[derive(Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Base {
    into: Vec<u8>,
    pub(crate) files: BTreeMap<Vec<u8>, Version>,
    /// The outside version that was last kept for each conflict, and that copy's id.
    offered: BTreeMap<Vec<u8>, (Version, String)>,
}

/// One call, with its paths looked up.
struct Call<'a> {
    request: &'a Request,
    options: &'a SyncOptions,
    name: &'a str,
    repo: RepoPaths,
    /// In the working tree's state.
    base_file: String,
    outside: PathBuf,
    outside_names: BTreeSet<Vec<u8>>,
    into: Option<Vec<u8>>,
    picks: Picks,
}

pub(crate) fn run(
    request: &Request,
    name: &str,
    outside: &Path,
    options: &SyncOptions,
) -> Result<SyncReport> {
    const MOST_TRIES: usize = 8;
    let call = Call::new(request, name, outside, options)?;
    for _ in 0..MOST_TRIES {
        if let Some(report) = call.attempt()? {
            return Ok(report);
        }
    }
    let message = "other syncs of this name keep getting in first";
    Err(Error::new(ErrorKind::Timeout, message, "Run the sync again."))
}

impl<'a> Call<'a> {
    fn new(
        request: &'a Request,
        name: &'a str,
        outside: &Path,
        options: &'a SyncOptions,
    ) -> Result<Self> {
        if name.is_empty() {
            return Err(invalid("the name is empty".into(), "Give each outside copy a name."));
        }
        let repo = RepoPaths::find(&request.path)?;
        let named = request.path.join(outside);
        let outside = named.canonicalize().map_err(|error| Error::lookup(&named, error))?;
        if repo.root().starts_with(&outside) {
            let message = format!("{} holds the checkout itself", printable::path(&outside));
            return Err(invalid(message, "Name the folder of the outside copy."));
        }
        let in_checkout = |path: &PathBuf| below_top(&repo.chain, &request.path, path);
        let picks = Picks {
            ours: options.ours.iter().map(in_checkout).collect::<Result<_>>()?,
            theirs: options.theirs.iter().map(in_checkout).collect::<Result<_>>()?,
        };
        let into = options.into.as_ref().map(in_checkout).transpose()?;
        let mut outside_names = BTreeSet::new();
        walk(&outside, Path::new(""), &mut outside_names)?;
        let base_file = format!("{BASES}/{}", blake3::hash(name.as_bytes()));
        Ok(Self { request, options, name, repo, base_file, outside, outside_names, into, picks })
    }

    /// The base says which paths to lock, so it is read again once they are locked. `None` if it
    /// has changed by then.
    fn attempt(&self) -> Result<Option<SyncReport>> {
        let stored = self.stored_base()?;
        let first = Base { into: self.into.clone().unwrap_or_default(), ..Base::default() };
        let old = stored.as_ref().unwrap_or(&first);
        let merge = Merge::new(self, old)?;
        let paths = merge.paths().chain([[b"\0", self.base_file.as_bytes()].concat()]).collect();
        let writing = ApplyOptions { key: None, ..self.options.apply.clone() };
        let mut outcome = None;
        let fill = |draft: &mut Draft<'_>| {
            if self.stored_base()? != stored {
                return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
            }
            let merged = outcome.insert(merge.fill(draft)?);
            if self.options.dry_run {
                return Ok(Filled::Answer(Receipt::new(draft.id(), draft.check()?)));
            }
            draft.install(self.base_file.clone(), &merged.base)?;
            let label = format!("sync --name {}", self.name);
            Ok(Filled::Commit(Operation::new(Kind::Sync, label, &self.repo, &self.request.caller)))
        };
        let receipt =
            transact(self.request, &self.repo, paths, &writing, || blake3::hash(&[]), fill)?;
        let Some(merged) = outcome else { return Ok(None) };
        let id = (!self.options.dry_run).then_some(receipt.id);
        if id.is_some() && !merged.conflicts.is_empty() {
            let paths = merged.conflicts.iter().map(|path| path.as_os_str().as_encoded_bytes());
            let caller = &self.request.caller;
            contention::record(&self.repo, caller, Subject::files(paths), Outcome::Conflict);
        }
        for (name, offer @ (_, copy)) in &old.offered {
            if id.is_some() && merged.base.offered.get(name) != Some(offer) {
                // Settled, or replaced by a later version. One that stays marked is only shown again.
                let _ = kept::dismiss(&self.repo, copy);
            }
        }
        Ok(Some(SyncReport { id, files: receipt.files, conflicts: merged.conflicts }))
    }

    fn stored_base(&self) -> Result<Option<Base>> {
        match (frame::load::<Base>(&self.repo.own.path().join(&self.base_file))?, &self.into) {
            (Some(base), Some(into)) if base.into != *into => {
                let (name, folder) = (printable::text(self.name), printable::text(&base.into));
                Err(invalid(
                    format!("`{name}` is synced into `./{folder}`"),
                    "Leave out --into, or choose another name for another folder.",
                ))
            }
            (base, _) => Ok(base),
        }
    }
}

fn invalid(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Invalid, message, hint)
}

/// Lists the files and symlinks below `top`, leaving out every `.git`.
fn walk(top: &Path, below: &Path, names: &mut BTreeSet<Vec<u8>>) -> Result<()> {
    let folder = top.join(below);
    let failure = |error| Error::lookup(&folder, error);
    for entry in fs::read_dir(&folder).map_err(failure)? {
        let entry = entry.map_err(failure)?;
        let (kind, name) = (entry.file_type().map_err(failure)?, below.join(entry.file_name()));
        if entry.file_name() == ".git" {
            continue;
        }
        if kind.is_dir() {
            walk(top, &name, names)?;
        } else if kind.is_file() || kind.is_symlink() {
            names.insert(name.into_os_string().into_vec());
        }
    }
    Ok(())
}
