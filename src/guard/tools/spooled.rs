//! The versions that journals name. Only those that are logged go into the store, and temporary files do not.

use std::collections::HashMap;

use super::listing::Class;
use super::scan::{FileState, Scanned};
use crate::history::checkpoint::capture::Budget;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::version::{Hash, Version};
use crate::store::content::Batch;
use crate::store::operation::Change;
use crate::tracer::{Saved, Sight, Spool};
use crate::{Error, Result};

pub(super) struct Spooled<'a> {
    repo: &'a RepoPaths,
    /// Where each is that may not be in the store. Without a place, it is in the working tree.
    places: HashMap<Hash, Option<(Spool, Saved)>>,
    batch: Batch<'a>,
}

impl<'a> Spooled<'a> {
    pub(super) fn new(repo: &'a RepoPaths) -> Self {
        Self { repo, places: HashMap::new(), batch: Batch::new(&repo.shared) }
    }

    pub(super) fn file(&mut self, sight: &Sight, spool: &Spool, is_before: bool) -> Scanned {
        let class = match (sight.is_in_ignored_folder, sight.is_ignored) {
            (true, _) => Class::InIgnoredFolder,
            (_, true) => Class::Ignored,
            _ => Class::Untracked,
        };
        match sight.copy.and_then(|copy| Some((copy, spool.content(copy).ok()?))) {
            Some((copy, bytes)) => {
                let version = Version::of(copy.mode, &bytes);
                self.places.insert(version.hash, Some((spool.clone(), copy)));
                Scanned::seen(FileState::Saved(Some(version)), class, sight.stamp)
            }
            None if sight.stamp.is_some() && (is_before || class.is_ignored()) => {
                Scanned::seen(FileState::Unsaved, class, sight.stamp)
            }
            None => self.on_disk(&sight.path, class, sight.stamp),
        }
    }

    /// The file as it is, if it still has this stamp.
    pub(super) fn on_disk(&mut self, path: &[u8], class: Class, stamp: Option<Stamp>) -> Scanned {
        let is_readable = |stamp: &Stamp| {
            stamp.size <= Budget::FOR_SCANS.left()
                && Stamp::at(&self.repo.file(path)) == Some(*stamp)
        };
        let version =
            stamp.filter(is_readable).and_then(|_| self.repo.open(path).ok()?.version().ok()?);
        version.inspect(|version| _ = self.places.entry(version.hash).or_default());
        let is_saved = version.is_some() == stamp.is_some();
        Scanned::seen(
            if is_saved { FileState::Saved(version) } else { FileState::Unsaved },
            class,
            stamp,
        )
    }

    /// Puts the version in the store. `None` for one that is unsaved, or has gone from the working tree.
    pub(super) fn keep(&mut self, path: &[u8], file: Scanned) -> Result<Option<Option<Version>>> {
        let FileState::Saved(wanted) = file.state else { return Ok(None) };
        let kept = match wanted.and_then(|version| self.places.get(&version.hash)) {
            None => wanted,
            Some(None) => self.batch.add_found(path, &self.repo.open(path)?)?,
            Some(Some((spool, copy))) => {
                let bytes =
                    spool.content(*copy).map_err(|error| Error::state(spool.path(), error))?;
                let mode = wanted.map_or(copy.mode, |version| version.mode);
                Some(self.batch.add_bytes(path, &bytes, mode)?)
            }
        };
        Ok((kept == wanted).then_some(kept))
    }

    /// `None` unless both versions are kept.
    pub(super) fn change(
        &mut self,
        path: &[u8],
        from: Scanned,
        to: Scanned,
    ) -> Result<Option<Change>> {
        let both = self.keep(path, from)?.zip(self.keep(path, to)?);
        Ok(both.map(|(before, after)| Change { path: path.into(), before, after }))
    }

    pub(super) fn commit(self) -> Result<()> {
        crate::history::gc::note_growth(self.repo, self.batch.size());
        self.batch.commit()
    }
}
