//! Moves files between their slots and the working tree, in either direction. Each function can be
//! run again from wherever it was cut short.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind as Io};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::folder::exists;
use super::record::{Phase, Transaction, version_at};
use crate::apply::Progress;
use crate::repo::discover::{follow_links, identity};
use crate::repo::spelling::is_misspelled;
use crate::repo::version::{Found, Version};
use crate::sys::{disk, parallel};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Forward {
    /// Nothing has been swapped yet, and a file that has come or gone stops the change.
    Live,
    /// Any file may have been swapped already, and one that has come or gone is kept.
    Recovering,
}

/// Why going forward ended early.
pub(super) enum Stop {
    /// Someone else changed this path.
    Modified(Vec<u8>),
    Failed(Error),
}

impl Transaction<'_> {
    /// Deletions go first, so that a file can give way to a folder, and a folder to a file.
    pub(super) fn forward(&self, mode: Forward, progress: &Progress) -> Result<(), Stop> {
        let (count, mut done) = (self.changes().len(), 0);
        let mut swap = |index| {
            done += 1;
            progress.tell(count + done, 2 * count);
            self.swap_in(index, mode).map_err(|error| self.stop(index, error))
        };
        self.deletions().try_for_each(&mut swap)?;
        self.make_new_folders(mode)?;
        self.writes().try_for_each(swap)
    }

    /// Creates and syncs the new folders. Otherwise a power cut could lose a file with its folder.
    fn make_new_folders(&self, mode: Forward) -> Result<(), Stop> {
        let (mut made, mut unsynced) = (BTreeSet::new(), BTreeSet::new());
        for index in self.writes().filter(|&index| self.record.places[index].new_folders > 0) {
            let target = self.target(index);
            let folder = target.parent().unwrap_or(&target);
            if made.contains(folder) {
                continue;
            }
            let mut make = || {
                if mode == Forward::Recovering {
                    if !exists(&self.slot(index))? {
                        return Ok(());
                    }
                    self.check_folder(&target)?;
                }
                made.insert(folder.to_owned());
                unsynced.extend(self.folders_above(index).skip(1));
                create_folders(folder).map(drop)
            };
            make().map_err(|error| self.stop(index, error))?;
        }
        self.sync(&Vec::from_iter(unsynced))
            .map_err(|error| Stop::Failed(Error::io("sync", self.repo.root(), error)))
    }

    fn stop(&self, index: usize, error: io::Error) -> Stop {
        match error.kind() {
            Io::NotFound | Io::AlreadyExists | Io::NotADirectory => self.modified(index),
            _ => Stop::Failed(Error::io("replace", &self.target(index), error)),
        }
    }

    fn modified(&self, index: usize) -> Stop {
        Stop::Modified(self.changes()[index].path.clone())
    }

    /// Stops at the first change whose old file is not the one that was read.
    pub(super) fn check_displaced(&mut self) -> Result<(), Stop> {
        let still_written = Mutex::new(Vec::new());
        parallel::try_for_each(self.changes().len(), 2, drop, |index| {
            let Some(before) = self.changes()[index].before else { return Ok(()) };
            let (found, is_written) =
                self.displaced(index).map_err(|error| self.stop(index, error))?;
            // A file that leaves its mount is copied, and a later write would not reach the copy.
            if found != Some(before) || (is_written && self.record.places[index].beside.is_some()) {
                return Err(self.modified(index));
            }
            if is_written {
                still_written.lock().unwrap_or_else(PoisonError::into_inner).push(index);
            }
            Ok(())
        })?;
        self.still_written = still_written.into_inner().unwrap_or_else(PoisonError::into_inner);
        self.still_written.sort_unstable();
        Ok(())
    }

    /// The file that came out, and whether a program has it open for writing.
    fn displaced(&self, index: usize) -> io::Result<(Option<Version>, bool)> {
        let in_slot = self.changes()[index].after.map(|_| Found::at(&self.slot(index)));
        let found = match in_slot.transpose()? {
            None | Some(Found::Nothing) => Found::at(&self.aside(index))?,
            Some(found) => found,
        };
        // This comes before the read, so a write is either seen or comes from a known writer.
        let is_written = matches!(&found, Found::File(file, _) if disk::has_writer(file));
        Ok((found.version()?, is_written))
    }

    pub(super) fn backward(&self) -> Result<()> {
        self.deletions().chain(self.writes()).rev().try_for_each(|index| {
            self.swap_back(index).map_err(|error| Error::io("put back", &self.target(index), error))
        })
    }

    /// Makes the swaps durable.
    pub(super) fn sync_tree(&self) -> Result<()> {
        if !self.durable {
            return Ok(());
        }
        let mut folders = BTreeSet::new();
        for (index, place) in self.record.places.iter().enumerate() {
            folders.extend(self.folders_above(index));
            folders.extend(place.beside.map(|_| self.slot_folder(index)));
        }
        let folders: Vec<PathBuf> = folders.into_iter().chain([self.folder.clone()]).collect();
        self.sync(&folders).map_err(|error| Error::io("sync", self.repo.root(), error))
    }

    /// Whether the change's file has not been touched yet.
    pub(super) fn is_waiting(&self, index: usize) -> io::Result<bool> {
        Ok(!exists(&self.aside(index))?
            && match self.changes()[index].after {
                Some(_) => {
                    self.is_new(index, version_at(&self.slot(index))?)
                        && !is_same_file(&self.slot(index), &self.target(index))
                }
                None => exists(&self.target(index))?,
            })
    }

    pub(super) fn deletions(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.changes().len()).filter(|&index| self.changes()[index].after.is_none())
    }

    fn writes(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.changes().len()).filter(|&index| self.changes()[index].after.is_some())
    }

    /// The folders that the change's file alters, innermost first.
    fn folders_above(&self, index: usize) -> impl Iterator<Item = PathBuf> {
        let count = 1 + usize::from(self.record.places[index].new_folders);
        std::iter::successors(Some(self.target(index)), |path| path.parent().map(Path::to_owned))
            .skip(1)
            .take(count)
    }

    fn swap_in(&self, index: usize, mode: Forward) -> io::Result<()> {
        let (change, target, slot, aside) =
            (&self.changes()[index], self.target(index), self.slot(index), self.aside(index));
        let mut replaces = change.before.is_some();
        if mode == Forward::Recovering {
            if is_same_file(&slot, &target) {
                return disk::remove(&slot);
            }
            if change.after.is_some() && !self.is_new(index, version_at(&slot)?)
                || change.after.is_none() && exists(&aside)?
            {
                return Ok(());
            }
            self.check_folder(&target)?;
            replaces = fs::symlink_metadata(&target).is_ok_and(|found| !found.is_dir());
        }
        match (change.after, replaces) {
            (None, true) => disk::rename(&target, &aside),
            (None, false) => Ok(()),
            (Some(_), false) => place(&slot, &target),
            (Some(_), true) if disk::exchange(&slot, &target)? => Ok(()),
            // For an instant the file is missing, but nothing can be overwritten.
            (Some(_), true) => {
                move_aside(&target, &aside).and_then(|()| disk::rename_new(&slot, &target))
            }
        }
    }

    fn swap_back(&self, index: usize) -> io::Result<()> {
        let (target, aside) = (self.target(index), self.aside(index));
        match self.check_folder(&target) {
            // Nothing of ours is there, and what was displaced stays as a kept copy.
            Err(error) if error.kind() == Io::NotADirectory => return Ok(()),
            checked => checked?,
        }
        if self.changes()[index].after.is_some() {
            self.take_back(index)?;
            self.remove_empty_folders(index, self.record.places[index].new_folders.into());
        }
        if is_same_file(&aside, &target) {
            return disk::remove(&aside);
        }
        match exists(&aside)?.then(|| place(&aside, &target)) {
            // Another program has saved a file there, which stays.
            Some(Err(error)) if matches!(error.kind(), Io::AlreadyExists | Io::NotADirectory) => {
                Ok(())
            }
            placed => placed.unwrap_or(Ok(())),
        }
    }

    /// Returns the new file, or a save that has replaced it, to the slot.
    fn take_back(&self, index: usize) -> io::Result<()> {
        let (before, target, slot) =
            (self.changes()[index].before, self.target(index), self.slot(index));
        if is_same_file(&slot, &target) {
            disk::remove(&slot)?;
        }
        let in_slot = version_at(&slot)?;
        if self.is_new(index, in_slot) {
            return Ok(());
        }
        let in_place = version_at(&target)?;
        let is_in_place = self.is_new(index, in_place);
        // A draft's slots may have been lost or emptied by a power cut.
        let trusts_slots = self.phase != Phase::Draft;
        let Some(old) = in_slot else {
            let was_moved = before.is_none() || exists(&self.aside(index))?;
            // Before a rename of only the case, the new name leads to the old file.
            let was_moved = was_moved && !(before.is_none() && is_misspelled(&target));
            let is_file = in_place.is_some_and(|found| found.mode != 0);
            let goes_back = was_moved && (is_in_place || (trusts_slots && is_file));
            return if goes_back { disk::rename(&target, &slot) } else { Ok(()) };
        };
        let was_exchanged = in_slot == before || (is_in_place && (trusts_slots || old.size > 0));
        match in_place {
            // Other programs saved twice. The later save stays, and the earlier is kept.
            _ if !was_exchanged => Ok(()),
            None => place(&slot, &target),
            Some(_) => disk::exchange(&slot, &target).map(drop),
        }
    }

    /// Removes at most `most` of the folders above the change's file, innermost first.
    pub(super) fn remove_empty_folders(&self, index: usize, most: usize) {
        let target = self.target(index);
        let here = std::env::current_dir().unwrap_or_default();
        let folders = target
            .ancestors()
            .skip(1)
            .take(most)
            .take_while(|&folder| folder != self.repo.root() && folder != here);
        for folder in folders {
            if disk::remove_folder(folder).is_err_and(|error| error.kind() != Io::NotFound) {
                break;
            }
        }
    }

    /// A folder may have been replaced by a symlink since the record was written.
    fn check_folder(&self, target: &Path) -> io::Result<()> {
        let folder = target.parent().unwrap_or(target);
        if follow_links(folder)? == folder {
            Ok(())
        } else {
            Err(io::Error::new(Io::NotADirectory, "its folder has become a symlink"))
        }
    }
}

/// Where a move is a link and an unlink, one that was cut short leaves both names.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let inode = |path| fs::symlink_metadata(path).ok().map(|found| identity(&found));
    inode(one).is_some_and(|one| Some(one) == inode(other))
}

/// A second old file, saved by another program while the first was aside, must not replace it.
fn move_aside(target: &Path, aside: &Path) -> io::Result<()> {
    let mut name = aside.as_os_str().to_owned();
    while exists(Path::new(&name))? {
        name.push("a");
    }
    disk::rename(target, Path::new(&name))
}

/// Moves a file to where nothing is but, perhaps, empty folders.
fn place(from: &Path, to: &Path) -> io::Result<()> {
    // Another change may remove an empty folder just as this one has made it.
    for _ in 0..8 {
        match disk::rename_new(from, to) {
            Err(error) if error.kind() == Io::NotFound => {
                disk::sync(&create_folders(to.parent().unwrap_or(to))?)?
            }
            Err(error) if error.kind() == Io::AlreadyExists && remove_empty_tree(to)? => {}
            placed => return placed,
        }
    }
    Err(Io::NotFound.into())
}

/// Creates `folder` and its missing parents, and returns the folders that gained an entry.
fn create_folders(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|folder| !folder.is_dir()).collect();
    for folder in missing.iter().rev() {
        match disk::create_folder(folder, 0o777) {
            Err(error) if error.kind() != Io::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Ok(missing.into_iter().filter_map(Path::parent).map(Path::to_owned).collect())
}

/// Removes a tree of empty folders. Returns false if it holds anything else.
fn remove_empty_tree(folder: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(folder) {
        Ok(found) if found.is_dir() => {}
        found => return Ok(found.is_err()),
    }
    for entry in fs::read_dir(folder)? {
        if !remove_empty_tree(&entry?.path())? {
            return Ok(false);
        }
    }
    match disk::remove_folder(folder) {
        Err(error) if error.kind() == Io::DirectoryNotEmpty => Ok(false),
        removed => removed.map(|()| true),
    }
}
