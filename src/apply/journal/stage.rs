//! Gives each new file a slot, from which one rename can put it in place.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use super::draft::{Draft, parent, refusal};
use super::files::{FileMetadata, Source};
use super::record::{Effect, Place, Transaction};
use super::spool::Spool;
use crate::apply::Progress;
use crate::repo::version::Version;
use crate::store::operation::Change;
use crate::sys::{self, disk, parallel};
use crate::{Error, Result};

impl Draft<'_> {
    pub(super) fn places(
        &mut self,
        changes: &[Change],
        sources: &[Source],
    ) -> io::Result<Vec<Place>> {
        let home = disk::mount_of(&self.spool.folder)?;
        let mut known: HashMap<(&[u8], bool), Option<u16>> = HashMap::new();
        let mut places = Vec::with_capacity(changes.len());
        for (change, &Source { offset, .. }) in changes.iter().zip(sources) {
            let mut folder = parent(&change.path);
            while !self.is_real_folder(folder) {
                folder = parent(folder);
            }
            let is_new = change.before.is_none();
            let beside = match known.get(&(folder, is_new)) {
                Some(&beside) => beside,
                None => {
                    *known.entry((folder, is_new)).or_insert(self.beside(folder, is_new, home)?)
                }
            };
            let new_folders = depth(parent(&change.path)) - depth(folder);
            places.push(Place { offset, beside, new_folders });
        }
        Ok(places)
    }

    /// The depth at which a file of `folder` is staged, if the state's mount `home` will not do.
    fn beside(&self, folder: &[u8], is_new: bool, home: disk::Mount) -> io::Result<Option<u16>> {
        if is_new && disk::shapes_new_files(&self.repo.file(folder)) {
            return Ok(Some(depth(folder)));
        }
        let mount = disk::mount_of(&self.repo.file(folder))?;
        if mount == home {
            return Ok(None);
        }
        // The slot goes to the top of that mount, since this change may remove the folders below.
        let mut top = folder;
        while !top.is_empty() && disk::mount_of(&self.repo.file(parent(top)))? == mount {
            top = parent(top);
        }
        Ok(Some(depth(top)))
    }

    /// Fills the slots, and returns what has to be synced besides the changes' own.
    pub(super) fn stage(
        &self,
        transaction: &Transaction<'_>,
        sources: Vec<Source>,
        progress: &Progress,
    ) -> Result<Vec<PathBuf>> {
        let (mut unsynced, count) = (Vec::new(), transaction.changes().len());
        let inside_tree: BTreeSet<PathBuf> = (0..count)
            .filter(|&index| transaction.record.places[index].beside.is_some())
            .map(|index| transaction.slot_folder(index))
            .collect();
        transaction.note_folders(&inside_tree).map_err(|error| self.unwritable(error))?;
        for folder in inside_tree {
            create_ignored_folder(&folder).map_err(|error| Error::io("create", &folder, error))?;
            unsynced.extend(folder.parent().map(Path::to_owned));
            unsynced.push(folder);
        }
        let spool = &self.spool;
        // More than two threads would only wait for the kernel's lock on the slots' folder.
        parallel::try_for_each(
            count,
            2,
            |index| progress.tell(index, 2 * count),
            |index| transaction.stage_change(index, spool, &sources[index]),
        )?;
        self.stage_extras(transaction, &mut unsynced).map_err(|error| self.unwritable(error))?;
        Ok(unsynced)
    }

    /// Writes the files of the offers and the effects.
    fn stage_extras(
        &self,
        transaction: &Transaction<'_>,
        unsynced: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        for (number, (_, version, offset)) in (transaction.changes().len()..).zip(&self.offers) {
            let slot = transaction.folder.join(number.to_string());
            unsynced.extend(fill(&slot, version, &self.spool, *offset)?.map(|_| slot));
        }
        for (number, (effect, content)) in self.effects.iter().enumerate() {
            if !matches!(effect, Effect::Remove(_)) {
                let path = transaction.effect_file(number);
                disk::write(&disk::create(&path, 0o600)?, &path, content)?;
                sys::fs::give_to_folder_owner(&path);
                unsynced.push(path);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Writes one change's new file to its slot, with the metadata of the file that it replaces.
    fn stage_change(&self, index: usize, spool: &Spool<'_>, source: &Source) -> Result<()> {
        let change = &self.changes()[index];
        let slot = self.slot(index);
        let unwritable = |error| Error::state(self.repo.own.path(), error);
        let Some(after) = &change.after else { return Ok(()) };
        let filled = fill(&slot, after, spool, source.offset);
        let Some(file) = filled.map_err(unwritable)? else { return Ok(()) };
        match set_metadata(&file, &slot, change, source.metadata.as_deref()) {
            Ok(()) => Ok(()),
            Err(error) if disk::is_failing(&error) => Err(unwritable(error)),
            Err(error) => Err(refusal(
                &change.path,
                &format!(
                    "cannot be replaced by a file with the same owner, mode and attributes ({error})"
                ),
                "Run this as the file's owner, or edit it in place, inside `interlock edit --path FILE -- …`.",
            )),
        }
    }

    /// The changes' slots that hold a regular file.
    pub(super) fn staged_files(&self) -> impl Iterator<Item = PathBuf> {
        let is_file =
            |&index: &usize| self.changes()[index].after.is_some_and(|new| !new.is_symlink());
        (0..self.changes().len()).filter(is_file).map(|index| self.slot(index))
    }

    /// Notes the slots' folders inside the working tree before they are made, so that they are found
    /// if the record is never written. Paths are relative, as the checkout may be moved or copied.
    fn note_folders(&self, folders: &BTreeSet<PathBuf>) -> io::Result<()> {
        for (number, folder) in folders.iter().enumerate() {
            let relative = folder.strip_prefix(self.repo.root()).unwrap_or(folder);
            disk::symlink(relative.as_os_str(), &self.folder.join(format!("beside-{number}")))?;
        }
        match self.folder.parent().filter(|_| !folders.is_empty()) {
            Some(applying) => self.sync(&[self.folder.clone(), applying.to_owned()]),
            None => Ok(()),
        }
    }
}

fn depth(path: &[u8]) -> u16 {
    if path.is_empty() { 0 } else { 1 + memchr::memchr_iter(b'/', path).count() as u16 }
}

fn create_ignored_folder(folder: &Path) -> io::Result<()> {
    disk::create_folder(folder, 0o700)?;
    let ignore = folder.join(".gitignore");
    disk::write(&disk::create(&ignore, 0o600)?, &ignore, b"*\n")
}

/// Creates the slot with its new content. Returns the open file, or `None` for a symlink.
fn fill(
    slot: &Path,
    version: &Version,
    spool: &Spool<'_>,
    offset: u64,
) -> io::Result<Option<fs::File>> {
    if version.is_symlink() {
        return disk::symlink(OsStr::from_bytes(&spool.read(offset, version.size)?), slot)
            .map(|()| None);
    }
    let file = disk::create(slot, version.mode & 0o777)?;
    spool.copy(offset, version.size, &file, slot)?;
    Ok(Some(file))
}

/// Gives the new file its mode, and the old file's owner and extended attributes.
fn set_metadata(
    file: &fs::File,
    slot: &Path,
    change: &Change,
    metadata: Option<&FileMetadata>,
) -> io::Result<()> {
    let (made, mode) = (file.metadata()?, change.after.map_or(0, |after| after.mode));
    let changes_owner = metadata.is_some_and(|metadata| metadata.owner != (made.uid(), made.gid()));
    if let Some(FileMetadata { owner: (user, group), attributes, .. }) = metadata {
        if changes_owner {
            std::os::unix::fs::fchown(file, Some(*user), Some(*group))?;
        }
        if !attributes.is_empty() && made.mode() & 0o200 == 0 {
            // Even its owner cannot give attributes to a read-only file.
            disk::set_mode(file, slot, 0o600)?;
        }
        disk::set_attributes(file, attributes)?;
    }
    if made.mode() != mode
        || changes_owner
        || metadata.is_some_and(|metadata| !metadata.attributes.is_empty())
    {
        let set = match disk::set_mode(file, slot, mode & 0o7777) {
            Err(error) if disk::is_failing(&error) => return Err(error),
            set => set,
        };
        // A disk without modes shows the same one for every file. That matters only if the mode is
        // all that changes.
        let only_mode = change
            .before
            .zip(change.after)
            .is_some_and(|(before, after)| before.has_content_of(&after));
        if only_mode && file.metadata()?.mode() != mode {
            return Err(set.err().unwrap_or_else(|| io::Error::other("this disk keeps no modes")));
        }
    }
    Ok(())
}
