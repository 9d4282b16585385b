//! Moves files between their slots and the working tree, in either direction. Each function can be
//! run again from wherever it was cut short.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind as Io};
use std::path::{Path, PathBuf};

use super::record::{Phase, Transaction, look};
use crate::apply::Progress;
use crate::repo::place::resolve;
use crate::store::version::Found;
use crate::sys::disk;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Forward {
    /// Nothing has been swapped yet, and a file that has come or gone stops the change.
    Live,
    /// Anything may have been, and such a file is kept.
    Recovering,
}

/// Why going forward ended early, at this change.
pub(super) enum Stop {
    Surprise(usize),
    Failed(usize, io::Error),
}

impl Stop {
    /// The surprising change, or the failure.
    pub(super) fn into_result(self, transaction: &Transaction<'_>) -> Result<usize> {
        match self {
            Self::Surprise(index) => Ok(index),
            Self::Failed(index, error) => {
                Err(Error::io("replace", &transaction.target(index), error))
            }
        }
    }
}

impl Transaction<'_> {
    pub(super) fn forward(&self, mode: Forward, progress: &Progress) -> Result<(), Stop> {
        let count = self.changes().len();
        for (done, index) in self.deletions_first().enumerate() {
            progress.tell(count + done, 2 * count);
            match self.swap_in(index, mode) {
                Err(error)
                    if mode == Forward::Live
                        && matches!(
                            error.kind(),
                            Io::NotFound | Io::AlreadyExists | Io::NotADirectory
                        ) =>
                {
                    return Err(Stop::Surprise(index));
                }
                swapped => swapped.map_err(|error| Stop::Failed(index, error))?,
            }
        }
        Ok(())
    }

    /// The first change whose old file is not the one that was read.
    pub(super) fn first_surprise(&self) -> Result<Option<usize>, Stop> {
        for (index, change) in
            self.changes().iter().enumerate().filter(|(_, change)| change.before.is_some())
        {
            let compare = || {
                let found = match change.after.map(|_| Found::at(&self.slot(index))).transpose()? {
                    None | Some(Found::Nothing) => Found::at(&self.aside(index))?,
                    Some(found) => found,
                };
                // Asked first, so that a write is either seen now or comes from a known writer.
                if matches!(&found, Found::File(file, _) if disk::has_writer(file)) {
                    self.still_written.borrow_mut().push(index);
                }
                found.version()
            };
            if compare().map_err(|error| Stop::Failed(index, error))? != change.before {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    pub(super) fn backward(&self) -> Result<()> {
        let order: Vec<usize> = self.deletions_first().collect();
        order.into_iter().rev().try_for_each(|index| {
            self.swap_back(index).map_err(|error| Error::io("put back", &self.target(index), error))
        })
    }

    /// Makes the swaps durable.
    pub(super) fn sync_tree(&self) -> Result<()> {
        let mut folders = BTreeSet::new();
        for (index, place) in self.record.places.iter().enumerate() {
            folders.extend(
                self.target(index)
                    .ancestors()
                    .skip(1)
                    .take(1 + usize::from(place.new_folders))
                    .map(Path::to_owned),
            );
            folders.extend(place.beside.map(|_| self.slot_folder(index)));
        }
        let folders: Vec<PathBuf> = folders.into_iter().chain([self.folder.clone()]).collect();
        disk::sync(&folders).map_err(|error| Error::io("sync", self.site.root(), error))
    }

    /// Whether the change's file has not been touched yet.
    pub(super) fn is_waiting(&self, index: usize) -> io::Result<bool> {
        Ok(!exists(&self.aside(index))?
            && match self.changes()[index].after {
                Some(_) => {
                    self.is_new(index, look(&self.slot(index))?) && !self.is_half_moved(index)
                }
                None => exists(&self.target(index))?,
            })
    }

    /// So that a file can give way to a folder, and a folder to a file.
    fn deletions_first(&self) -> impl Iterator<Item = usize> {
        let with = |new_file: bool| {
            (0..self.changes().len())
                .filter(move |&index| self.changes()[index].after.is_some() == new_file)
        };
        with(false).chain(with(true))
    }

    fn swap_in(&self, index: usize, mode: Forward) -> io::Result<()> {
        let (change, target, slot, aside) =
            (&self.changes()[index], self.target(index), self.slot(index), self.aside(index));
        let mut replaces = change.before.is_some();
        if mode == Forward::Recovering {
            if self.is_half_moved(index) {
                return disk::remove(&slot);
            }
            if change.after.is_some() && !self.is_new(index, look(&slot)?)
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
        let (change, target, slot, aside) =
            (&self.changes()[index], self.target(index), self.slot(index), self.aside(index));
        if self.check_folder(&target).is_err() {
            return Ok(());
        }
        if self.is_half_moved(index) {
            disk::remove(&slot)?;
        }
        if change.after.is_some() {
            let (in_slot, in_place) = (look(&slot)?, look(&target)?);
            let is_in_place = self.is_new(index, in_place);
            // A draft's slots may have been lost or emptied by a power cut.
            let trusts_slots = self.phase != Phase::Draft;
            match in_slot {
                _ if self.is_new(index, in_slot) => {}
                None if is_in_place
                    || (trusts_slots
                        && in_place.is_some_and(|found| found.mode != 0)
                        && (change.before.is_none() || exists(&aside)?)) =>
                {
                    disk::rename(&target, &slot)?;
                }
                Some(old)
                    if in_slot == change.before
                        || (is_in_place && (trusts_slots || old.size > 0)) =>
                {
                    if in_place.is_none() {
                        place(&slot, &target)?;
                    } else {
                        disk::exchange(&slot, &target)?;
                    }
                }
                // Two strangers' saves: the later stays in the file, and the earlier is kept.
                _ => {}
            }
            self.remove_empty_folders(index, self.record.places[index].new_folders.into());
        }
        match exists(&aside)?.then(|| place(&aside, &target)) {
            Some(Err(error)) if error.kind() != Io::AlreadyExists => Err(error),
            _ => Ok(()),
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
            .take_while(|&folder| folder != self.site.root() && folder != here);
        for folder in folders {
            if disk::remove_folder(folder).is_err_and(|error| error.kind() != Io::NotFound) {
                break;
            }
        }
    }

    /// Where a move is a link and an unlink, both names can be the same file.
    fn is_half_moved(&self, index: usize) -> bool {
        let identity = |path: PathBuf| {
            fs::symlink_metadata(path).ok().map(|found| crate::repo::place::identity(&found))
        };
        identity(self.slot(index)).is_some_and(|slot| Some(slot) == identity(self.target(index)))
    }

    /// A folder may have been replaced by a symlink since the record was written.
    fn check_folder(&self, target: &Path) -> io::Result<()> {
        let folder = target.parent().unwrap_or(target);
        if resolve(folder)? == folder {
            Ok(())
        } else {
            Err(io::Error::other("its folder has become a symlink"))
        }
    }
}

pub(super) fn exists(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), Io::NotFound | Io::NotADirectory) => Ok(false),
        found => found.map(|_| true),
    }
}

/// A second old file, saved by a stranger while the first was aside, must not replace the first.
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
                create_folders(to.parent().unwrap_or(to))?
            }
            Err(error) if error.kind() == Io::AlreadyExists && remove_empty_tree(to) => {}
            placed => return placed,
        }
    }
    Err(Io::NotFound.into())
}

fn create_folders(folder: &Path) -> io::Result<()> {
    match (disk::create_folder(folder, 0o777), folder.parent()) {
        (Err(error), Some(parent)) if error.kind() == Io::NotFound => create_folders(parent),
        (Err(error), _) if error.kind() == Io::AlreadyExists => Ok(()),
        (created, _) => created,
    }
}

fn remove_empty_tree(folder: &Path) -> bool {
    fs::symlink_metadata(folder).is_ok_and(|found| found.is_dir())
        && fs::read_dir(folder)
            .is_ok_and(|entries| entries.flatten().all(|entry| remove_empty_tree(&entry.path())))
        && disk::remove_folder(folder).is_ok()
}
