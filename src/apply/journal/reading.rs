//! Reads the working tree for a draft, which remembers each file as it first saw it.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::sync::Arc;

use super::draft::{Draft, lower_case, parent, refusal};
use super::files::{FileMetadata, Tracked};
use crate::repo::discover::identity;
use crate::repo::entry::Entry;
use crate::repo::version::{Found, Version};
use crate::{Error, Result};

impl Draft<'_> {
    /// The file that a conflict is about, since files are worked out one at a time.
    pub(crate) fn last_read(&self) -> Option<&[u8]> {
        self.last_read.as_deref()
    }

    /// The file as it was before this draft.
    pub(crate) fn original(&mut self, path: &[u8]) -> Result<Option<Entry>> {
        let found = self.find(path)?;
        self.read(path, &found)
    }

    pub(super) fn read(&mut self, path: &[u8], found: &Found) -> Result<Option<Entry>> {
        path.clone_into(self.last_read.get_or_insert_default());
        let read = found.read().map_err(|error| self.unreadable(path, error))?;
        self.remember(path, found, read.as_ref().map(|(version, _)| *version))?;
        Ok(read.map(|(version, bytes)| Entry::of(&version, bytes)))
    }

    /// The version of the file before this draft. Its content is not held in memory.
    pub(crate) fn version(&mut self, path: &[u8]) -> Result<Option<Version>> {
        if let Some(known) = self.files.get(path) {
            return Ok(known.before);
        }
        let found = self.find(path)?;
        let version = found.version().map_err(|error| self.unreadable(path, error))?;
        self.remember(path, &found, version).map(|()| version)
    }

    /// Whether `path` is a folder now, and is reached through no symlink.
    pub(super) fn is_real_folder(&mut self, path: &[u8]) -> bool {
        if let Some(&known) = self.real_folders.get(path) {
            return known;
        }
        let is_real = path.is_empty()
            || (self.is_real_folder(parent(path))
                && fs::symlink_metadata(self.repo.file(path)).is_ok_and(|found| found.is_dir()));
        self.real_folders.insert(path.to_vec(), is_real);
        is_real
    }

    pub(super) fn unreadable(&self, path: &[u8], error: io::Error) -> Error {
        match error.kind() {
            io::ErrorKind::InvalidFilename => {
                refusal(path, "has a name that is too long for this disk", "Choose a shorter name.")
            }
            _ => Error::io("read", &self.repo.file(path), error),
        }
    }

    pub(super) fn find(&mut self, path: &[u8]) -> Result<Found> {
        if !self.is_real_folder(parent(path)) || self.is_known_by_another_name(path) {
            return Ok(Found::Nothing);
        }
        match Found::at(&self.repo.file(path)).map_err(|error| self.unreadable(path, error))? {
            Found::Special => {
                Err(refusal(path, "is a pipe, socket or device", "Name a regular file."))
            }
            found => Ok(found),
        }
    }

    /// On a disk that ignores letter case, a rename from `a` to `A` would find its own source. The
    /// inodes show that also in a folder which ignores case where the checkout's top does not.
    pub(super) fn is_known_by_another_name(&self, path: &[u8]) -> bool {
        if self.misspelled.contains(path) {
            return true;
        }
        let inode = |path: &[u8]| {
            let found = fs::symlink_metadata(self.repo.file(path)).ok()?;
            (found.nlink() == 1).then(|| identity(&found))
        };
        let other = (!self.removed.is_empty()).then(|| self.removed.get(&lower_case(path)));
        other.flatten().is_some_and(|other| {
            other != path
                && !self.misspelled.contains(other)
                && inode(other).is_some_and(|other| Some(other) == inode(path))
        })
    }

    pub(super) fn remember(
        &mut self,
        path: &[u8],
        found: &Found,
        before: Option<Version>,
    ) -> Result<()> {
        if let Some(known) = self.files.get(path) {
            self.raced =
                self.raced.take().or_else(|| (known.before != before).then(|| path.to_vec()));
            return Ok(());
        }
        let metadata = match found {
            Found::File(file, stat) => {
                let metadata = FileMetadata::of(file, stat);
                Some(Arc::new(metadata.map_err(|error| self.unreadable(path, error))?))
            }
            _ => None,
        };
        let is_folder = matches!(found, Found::Folder);
        self.files.add(Tracked { path: path.to_vec(), before, metadata, is_folder, after: None });
        Ok(())
    }
}
