//! Decides each file of a sync.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use super::{Base, Call, invalid};
use crate::apply::journal::Draft;
use crate::apply::merge::{Outcome, merge_file, mixes_content};
use crate::apply::physical::Physical;
use crate::git::{Conversions, RepoPath, Speller};
use crate::repo::entry::Entry;
use crate::repo::spelling::Folding;
use crate::repo::version::{Found, Version};
use crate::store::content;
use crate::{Error, ErrorKind, Result, printable};

/// The paths for which the user has chosen a side.
pub(super) struct Picks {
    pub(super) ours: BTreeSet<Vec<u8>>,
    pub(super) theirs: BTreeSet<Vec<u8>>,
}

pub(super) struct Merge<'a> {
    call: &'a Call<'a>,
    old: &'a Base,
    /// Each name in the copy or the base, and where it is in the checkout.
    files: Vec<(&'a [u8], RepoPath)>,
}

pub(super) struct Merged {
    pub(super) base: Base,
    pub(super) conflicts: Vec<PathBuf>,
}

/// A file of the outside copy.
struct Theirs {
    version: Version,
    entry: Entry,
}

impl<'a> Merge<'a> {
    pub(super) fn new(call: &'a Call<'a>, old: &'a Base) -> Result<Self> {
        let names: BTreeSet<&Vec<u8>> = call.outside_names.iter().chain(old.files.keys()).collect();
        let named = |name: &'a Vec<u8>| Ok((&name[..], RepoPath::under(&old.into, name)?));
        let mut merge =
            Self { call, old, files: names.into_iter().map(named).collect::<Result<_>>()? };
        let mut physical = Physical::new(&call.repo, merge.paths().collect());
        for (name, path) in &mut merge.files {
            let is_file = call.outside_names.contains(*name)
                && !call.outside.join(OsStr::from_bytes(name)).is_symlink();
            // A link that the copy itself has brought is replaced, and the user's own is followed.
            let was_link = old.files.get(*name).is_some_and(Version::is_symlink);
            *path = physical.locate(path, is_file && !was_link)?;
        }
        // Two spellings of one name are a rename in the copy, and stay apart.
        let (mut speller, mut counts) = (Speller::new(call.repo.chain.own()), HashMap::new());
        let folding = speller.folding;
        for (_, path) in merge.files.iter().filter(|_| folding != Folding::Nothing) {
            *counts.entry(folding.key(path).into_owned()).or_insert(0) += 1;
        }
        for (_, path) in &mut merge.files {
            if counts.get(&*folding.key(path)) == Some(&1) {
                *path = RepoPath::recorded(&speller.spell(path));
            }
        }
        merge.check_picks().map(|()| merge)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = Vec<u8>> {
        self.files.iter().map(|(_, path)| path.as_bytes().to_vec())
    }

    fn check_picks(&self) -> Result<()> {
        let Picks { ours, theirs } = &self.call.picks;
        let is_unknown =
            |pick: &&Vec<u8>| self.files.iter().all(|(_, path)| path.as_bytes() != *pick);
        let wrong =
            ours.intersection(theirs).next().or_else(|| ours.union(theirs).find(is_unknown));
        wrong.map(printable::text).map_or(Ok(()), |pick| {
            Err(invalid(
                format!("{pick} is picked for both sides, or is no file of this sync"),
                "Name each file in conflict once, by its path in the checkout.",
            ))
        })
    }

    pub(super) fn fill(&self, draft: &mut Draft<'_>) -> Result<Merged> {
        let mut base = Base { into: self.old.into.clone(), ..Base::default() };
        let mut conversions = Conversions::for_apply(&self.call.repo)?;
        let mut batch = content::Batch::new(&self.call.repo.shared);
        let (mut conflicts, mut offers, mut deletions) = (Vec::new(), Vec::new(), 0);
        for &(name, ref path) in &self.files {
            let theirs = self.read_outside(name)?;
            match self.decide(draft, &mut conversions, name, path, theirs.as_ref())? {
                Outcome::Keep => {}
                Outcome::Take(entry) => draft.put_entry(path.as_bytes(), &entry, None)?,
                Outcome::Delete => {
                    deletions += 1;
                    draft.remove(path.as_bytes())?;
                }
                Outcome::Conflict => {
                    conflicts.push(path.as_path().to_owned());
                    base.files.extend(self.old.files.get(name).map(|old| (name.to_vec(), *old)));
                    let Some(Theirs { version, entry }) = theirs else { continue };
                    if let Some(offer) = self.offer_of(name, &version) {
                        base.offered.insert(name.to_vec(), offer.clone());
                    } else {
                        draft.offer(path.as_bytes(), &version, &entry.bytes)?;
                        offers.push((name, version));
                    }
                    continue;
                }
            }
            let Some(Theirs { version, entry }) = theirs else { continue };
            if !self.call.options.dry_run {
                batch.add_bytes(path, &entry.bytes, version.mode)?;
            }
            base.files.insert(name.to_vec(), version);
        }
        self.check_deletions(deletions)?;
        for (slot, (name, version)) in (draft.changes().len()..).zip(offers) {
            base.offered.insert(name.to_vec(), (version, format!("{}-{slot}", draft.id())));
        }
        batch.commit().map(|()| Merged { base, conflicts })
    }

    fn read_outside(&self, name: &[u8]) -> Result<Option<Theirs>> {
        if !self.call.outside_names.contains(name) {
            return Ok(None);
        }
        let file = self.call.outside.join(OsStr::from_bytes(name));
        let read = Found::at(&file).and_then(|found| found.read());
        // It was there a moment ago: this is a copy that is being rewritten, and no deletion.
        let vanished = || {
            let message =
                format!("{} has just vanished; nothing was written", printable::path(&file));
            Error::new(ErrorKind::Stale, message, "Sync again once the outside copy is complete.")
        };
        let (version, bytes) =
            read.map_err(|error| Error::io("read", &file, error))?.ok_or_else(vanished)?;
        Ok(Some(Theirs { version, entry: Entry::of(&version, bytes) }))
    }

    fn decide(
        &self,
        draft: &mut Draft<'_>,
        conversions: &mut Conversions,
        name: &[u8],
        path: &RepoPath,
        theirs: Option<&Theirs>,
    ) -> Result<Outcome> {
        let base = self.old.files.get(name);
        if base == theirs.map(|theirs| &theirs.version) {
            return Ok(Outcome::Keep);
        }
        let read = |base: &Version| {
            content::read(&self.call.repo.shared, &base.hash).map(|bytes| Entry::of(base, bytes))
        };
        let base = base.map(read).transpose()?;
        // Through a symlink, an earlier name may have led to the same file.
        let mut ours = draft.current(path.as_bytes())?;
        if let (None, Some(ours), Some(theirs)) = (&base, &mut ours, theirs)
            && ours.kind.is_symlink() == theirs.version.is_symlink()
        {
            // Exports lose modes, and without a base nothing says that one has changed.
            ours.kind = theirs.entry.kind;
        }
        // Choosing ours turns down the version that the user was shown, not a later one.
        let is_unseen = theirs.is_some_and(|theirs| {
            self.old.offered.contains_key(name) && self.offer_of(name, &theirs.version).is_none()
        });
        let (picks, theirs) = (&self.call.picks, theirs.map(|theirs| &theirs.entry));
        let is_forbidden = mixes_content(base.as_ref(), ours.as_ref(), theirs)
            && !conversions.of(path)?.merges_by_line();
        let outcome = if is_forbidden {
            Outcome::Conflict
        } else {
            merge_file(path, base.as_ref(), ours.as_ref(), theirs)
        };
        Ok(match outcome {
            Outcome::Conflict if picks.ours.contains(path.as_bytes()) && !is_unseen => {
                Outcome::Keep
            }
            Outcome::Conflict if picks.theirs.contains(path.as_bytes()) => {
                theirs.cloned().map_or(Outcome::Delete, Outcome::Take)
            }
            outcome => outcome,
        })
    }

    /// The kept copy that an earlier sync has made of this very content.
    fn offer_of(&self, name: &[u8], version: &Version) -> Option<&(Version, String)> {
        self.old.offered.get(name).filter(|(offered, _)| offered.has_content_of(version))
    }

    fn check_deletions(&self, deletions: usize) -> Result<()> {
        let files = self.old.files.len();
        if 2 * deletions <= files || self.call.options.allow_mass_delete {
            return Ok(());
        }
        Err(invalid(
            format!("this would delete {deletions} of {files} files; nothing was written"),
            "Check that this is the right folder. If it is, pass --allow-mass-delete.",
        ))
    }
}
