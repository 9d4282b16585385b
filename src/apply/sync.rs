//! Merges an outside copy into the checkout, three ways.
//!
//! A name's base is what the outside copy held when it was last merged: a file in `sync/` that
//! lists versions in the content store. The journal that changes the files also installs the new
//! base, under a lock on the name, so the base is adopted exactly if the merge is applied.
//!
//! A file in conflict keeps its old base and its local content, and the outside version becomes a
//! kept copy. So it comes up at every sync until it merges or a side is picked.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::content::{Entry, RelPath};
use super::journal::Draft;
use super::merge::{Outcome, merge_file};
use super::physical::Physical;
use super::{ApplyOptions, FileChange, Filled, Receipt, kept, transact};
use crate::barrier::{Request, below_top};
use crate::repo::site::Site;
use crate::store::operation::{Kind, Operation};
use crate::store::version::{Found, Version};
use crate::store::{content, frame};
use crate::{Error, ErrorKind, Result, printable};

pub(crate) const BASES: &str = "sync";

/// How to merge an outside copy. Relative paths start where the [`Checkout`](crate::Checkout) does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct SyncOptions {
    pub(crate) apply: ApplyOptions,
    pub(crate) into: Option<PathBuf>,
    pub(crate) dry_run: bool,
    pub(crate) allow_mass_delete: bool,
    pub(crate) ours: Vec<PathBuf>,
    pub(crate) theirs: Vec<PathBuf>,
}

impl SyncOptions {
    /// The defaults: into the name's folder of last time, or else the checkout's top.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the files are written.
    pub fn apply(mut self, options: ApplyOptions) -> Self {
        self.apply = options;
        self
    }

    /// The folder of the checkout that the copy stands for.
    pub fn into_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.into = Some(folder.into());
        self
    }

    /// Reports what would happen, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Goes ahead even if over half of the name's files would be deleted.
    pub fn allow_mass_delete(mut self, allow: bool) -> Self {
        self.allow_mass_delete = allow;
        self
    }

    /// Settles a conflict in this file for what the checkout holds now, merged by hand or not.
    pub fn ours(mut self, path: impl Into<PathBuf>) -> Self {
        self.ours.push(path.into());
        self
    }

    /// Settles a conflict in this file for the outside copy.
    pub fn theirs(mut self, path: impl Into<PathBuf>) -> Self {
        self.theirs.push(path.into());
        self
    }
}

/// What a sync did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SyncReport {
    /// The change's id. `None` for a dry run.
    pub id: Option<String>,
    /// The files that were merged.
    pub files: Vec<FileChange>,
    /// The files that were left as they are, relative to the checkout's top. The outside version
    /// of each is a kept copy.
    pub conflicts: Vec<PathBuf>,
}

/// Paths are relative to `into`.
#[derive(Clone, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Base {
    into: Vec<u8>,
    pub(crate) files: BTreeMap<Vec<u8>, Version>,
    /// The outside version that was last kept for each conflict, and that copy's id.
    offered: BTreeMap<Vec<u8>, (Version, String)>,
}

struct Merge<'a> {
    site: &'a Site,
    outside: &'a Path,
    old: &'a Base,
    outside_names: &'a BTreeSet<Vec<u8>>,
    /// Each name in the copy or the base, and where it is in the checkout.
    files: &'a [(&'a Vec<u8>, RelPath)],
    /// The paths for which the user picked ours, and theirs.
    picks: &'a [Vec<Vec<u8>>; 2],
}

pub(crate) fn run(
    request: &Request,
    name: &str,
    outside: &Path,
    options: &SyncOptions,
) -> Result<SyncReport> {
    let site = Site::find(&request.path)?;
    let outside = request.path.join(outside);
    let file = format!("{BASES}/{}", blake3::hash(name.as_bytes()));
    let load = || frame::load::<Base>(&site.own.path().join(&file));
    let in_checkout = |path: &PathBuf| below_top(&site.chain, &request.path, path);
    let picks = [&options.ours, &options.theirs]
        .map(|paths| paths.iter().map(in_checkout).collect::<Result<Vec<_>>>());
    let [ours, theirs] = picks;
    let (picks, into) = ([ours?, theirs?], options.into.as_ref().map(in_checkout).transpose()?);
    let mut outside_names = BTreeSet::new();
    walk(&outside, Path::new(""), &mut outside_names)?;

    // The base says which paths to lock, so it is read again once they are locked.
    for _ in 0..8 {
        let stored = load()?;
        let old = stored
            .clone()
            .unwrap_or_else(|| Base { into: into.clone().unwrap_or_default(), ..Base::default() });
        if into.as_ref().is_some_and(|into| *into != old.into) {
            let message = format!(
                "`{}` is synced into `./{}`",
                printable::text(name),
                printable::text(&old.into)
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Leave out --into, or choose another name for another folder.",
            ));
        }
        let names: BTreeSet<&Vec<u8>> = outside_names.iter().chain(old.files.keys()).collect();
        let named = names
            .into_iter()
            .map(|name| Ok((name, RelPath::under(&old.into, name)?)))
            .collect::<Result<Vec<_>>>()?;
        let mut physical =
            Physical::new(&site, named.iter().map(|(_, path)| path.as_bytes().to_vec()).collect());
        let is_link = |name: &Vec<u8>| {
            outside.join(std::ffi::OsStr::from_bytes(name)).is_symlink()
                || !outside_names.contains(name)
        };
        let files = named
            .iter()
            .map(|(name, path)| Ok((*name, physical.locate(path, !is_link(name))?)))
            .collect::<Result<Vec<_>>>()?;
        let merge = Merge {
            site: &site,
            outside: &outside,
            old: &old,
            outside_names: &outside_names,
            files: &files,
            picks: &picks,
        };
        merge.check_picks()?;

        let paths = files
            .iter()
            .map(|(_, path)| path.as_bytes().to_vec())
            .chain([[b"\0", file.as_bytes()].concat()])
            .collect();
        let mut outcome = None;
        let receipt = transact(
            request,
            &site,
            paths,
            &ApplyOptions { key: None, ..options.apply.clone() },
            || blake3::hash(&[]),
            |draft| {
                if load()? != stored {
                    return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
                }
                let (new, conflicts) = merge.fill(draft, options)?;
                draft.install(file.clone(), &new)?;
                outcome = Some((new, conflicts));
                Ok(match options.dry_run {
                    true => Filled::Answer(Receipt::new(draft.id(), draft.check()?)),
                    false => Filled::Commit(Operation::new(
                        Kind::Sync,
                        format!("sync --name {name}"),
                        &site,
                        &request.caller,
                    )),
                })
            },
        )?;
        let Some((new, conflicts)) = outcome else { continue };
        for (_, (_, copy)) in old
            .offered
            .iter()
            .filter(|&(name, offer)| !options.dry_run && new.offered.get(name) != Some(offer))
        {
            // Settled, or replaced by a later outside version.
            let _ = kept::dismiss(&site, copy);
        }
        return Ok(SyncReport {
            id: (!options.dry_run).then_some(receipt.id),
            files: receipt.files,
            conflicts,
        });
    }
    Err(Error::new(
        ErrorKind::Timeout,
        "other syncs of this name keep getting in first",
        "Run the sync again.",
    ))
}

impl Merge<'_> {
    fn check_picks(&self) -> Result<()> {
        let is_wrong = |pick: &&Vec<u8>| {
            self.picks.iter().all(|side| side.contains(pick))
                || self.files.iter().all(|(_, path)| path.as_bytes() != *pick)
        };
        self.picks.iter().flatten().find(is_wrong).map_or(Ok(()), |pick| {
            let message = format!(
                "{} is picked for both sides, or is no file of this sync",
                printable::text(pick)
            );
            Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Name each file in conflict once, by its path in the checkout.",
            ))
        })
    }

    /// Returns the new base and the conflicts.
    fn fill(&self, draft: &mut Draft<'_>, options: &SyncOptions) -> Result<(Base, Vec<PathBuf>)> {
        let mut new = Base { into: self.old.into.clone(), ..Base::default() };
        let (mut batch, mut conflicts, mut offers, mut deletions) =
            (content::Batch::new(&self.site.shared), Vec::new(), Vec::new(), 0);
        for &(name, ref path) in self.files {
            let file = self.outside.join(std::ffi::OsStr::from_bytes(name));
            let read = self
                .outside_names
                .contains(name)
                .then(|| Found::at(&file).and_then(|found| found.read()));
            let theirs =
                read.transpose().map_err(|error| Error::io("read", &file, error))?.flatten();
            let (their_version, theirs) =
                theirs.map(|(version, bytes)| (version, Entry::of(&version, bytes))).unzip();
            let base = self.old.files.get(name);
            match self.decide(draft, path, base, their_version.as_ref(), theirs.as_ref())? {
                Outcome::Conflict => {
                    conflicts.push(OsString::from_vec(path.as_bytes().to_vec()).into());
                    new.files.extend(base.map(|base| (name.clone(), *base)));
                    match (their_version.zip(theirs), self.old.offered.get(name)) {
                        (Some((version, _)), Some(offer)) if offer.0.has_content_of(&version) => {
                            drop(new.offered.insert(name.clone(), offer.clone()))
                        }
                        (Some((version, entry)), _) => {
                            draft.offer(path.as_bytes(), &version, &entry.bytes)?;
                            offers.push((name, version));
                        }
                        (None, _) => {}
                    }
                    continue;
                }
                Outcome::Keep => {}
                Outcome::Take(entry) => draft.put_entry(path.as_bytes(), &entry, None)?,
                Outcome::Delete => {
                    deletions += 1;
                    draft.remove(path.as_bytes())?;
                }
            }
            if let Some((version, entry)) = their_version.zip(theirs) {
                new.files.insert(
                    name.clone(),
                    if options.dry_run {
                        version
                    } else {
                        batch.add_bytes(&entry.bytes, version.mode)?
                    },
                );
            }
        }
        if 2 * deletions > self.old.files.len() && !options.allow_mass_delete {
            let message = format!(
                "this would delete {deletions} of {} files; nothing was written",
                self.old.files.len()
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Check that this is the right folder. If it is, pass --allow-mass-delete.",
            ));
        }
        let slots = draft.changes().len()..;
        new.offered.extend(offers.into_iter().zip(slots).map(|((name, version), slot)| {
            (name.clone(), (version, format!("{}-{slot}", draft.id())))
        }));
        batch.commit().map(|()| (new, conflicts))
    }

    fn decide(
        &self,
        draft: &mut Draft<'_>,
        path: &RelPath,
        base: Option<&Version>,
        their_version: Option<&Version>,
        theirs: Option<&Entry>,
    ) -> Result<Outcome> {
        if base == their_version {
            return Ok(Outcome::Keep);
        }
        let base = base
            .map(|base| {
                content::read(&self.site.shared, &base.hash).map(|bytes| Entry::of(base, bytes))
            })
            .transpose()?;
        let ours = draft.original(path.as_bytes())?;
        let [picked_ours, picked_theirs] =
            self.picks.each_ref().map(|side| side.iter().any(|pick| pick == path.as_bytes()));
        Ok(match merge_file(path, base.as_ref(), ours.as_ref(), theirs) {
            Outcome::Conflict if picked_ours => Outcome::Keep,
            Outcome::Conflict if picked_theirs => {
                theirs.cloned().map_or(Outcome::Delete, Outcome::Take)
            }
            outcome => outcome,
        })
    }
}

/// Lists the files and symlinks below `top`, leaving out every `.git`.
fn walk(top: &Path, below: &Path, names: &mut BTreeSet<Vec<u8>>) -> Result<()> {
    let folder = top.join(below);
    let failure = |error| Error::lookup(&folder, error);
    for entry in fs::read_dir(&folder).map_err(failure)? {
        let entry = entry.map_err(failure)?;
        let (kind, name) = (entry.file_type().map_err(failure)?, below.join(entry.file_name()));
        match kind {
            _ if entry.file_name() == ".git" => {}
            kind if kind.is_dir() => walk(top, &name, names)?,
            kind if kind.is_file() || kind.is_symlink() => {
                drop(names.insert(name.into_os_string().into_vec()))
            }
            _ => {}
        }
    }
    Ok(())
}
