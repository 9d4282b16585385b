//! Ends a transaction: its effects happen, and its folder becomes the kept copies.

use std::fs;
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use super::draft::parent;
use super::folder::{
    discard, entries, exists, folders_inside_tree, remove_folder_inside_tree, slot_number,
};
use super::nested;
use super::record::{Effect, KEPT, Phase, Transaction, version_at};
use crate::barrier::Caller;
use crate::git::Repository;
use crate::repo::version::{Found, pour};
use crate::store::log;
use crate::sys::disk;
use crate::{Error, Result, printable};

/// The ending of a kept copy that needs the user's attention.
pub(crate) const ATTENTION: &str = "saved";
/// The ending of a kept copy that the user has looked at.
pub(crate) const SEEN: &str = "seen";

impl Transaction<'_> {
    /// Logs and ends a change whose swaps have been checked and made durable.
    pub(super) fn complete(&mut self, caller: &Caller) -> Result<()> {
        self.still_written.iter().for_each(|&index| self.tell_of_writer(index, caller));
        self.mark_done()?;
        self.retire(false, caller).map(drop)
    }

    pub(super) fn mark_done(&mut self) -> Result<()> {
        log::append(&self.repo.shared, &self.record.operation)?;
        self.enter(Phase::Done).map_err(|error| self.unwritable(error))
    }

    /// Puts everything back. Returns how many saves by other programs had to be kept.
    pub(super) fn abort(&mut self, caller: &Caller) -> Result<usize> {
        if self.phase == Phase::Journal {
            // Should this fail and a crash follow, recovery may go forward again, which is whole too.
            let _ = self.enter(Phase::Undoing).and_then(|()| self.sync_folder());
        }
        self.backward()?;
        self.sync_tree()?;
        if self.phase == Phase::Draft {
            self.drop_emptied_slots().map_err(|error| self.unwritable(error))?;
        }
        self.enter(Phase::Undone).map_err(|error| self.unwritable(error))?;
        self.retire(true, caller)
    }

    /// Removes the slots that a power cut has emptied, so that they are not taken for saves.
    fn drop_emptied_slots(&self) -> io::Result<()> {
        let slots = (0..self.changes().len()).map(|index| self.slot(index));
        slots
            .filter(|slot| fs::symlink_metadata(slot).is_ok_and(|slot| slot.len() == 0))
            .try_for_each(|slot| disk::remove(&slot))
    }

    /// `unchecked` says that the slots may hold other programs' saves. Returns how many did.
    pub(super) fn retire(&self, unchecked: bool, caller: &Caller) -> Result<usize> {
        let failure = |error| self.unwritable(error);
        let is_scattered = self.record.places.iter().any(|place| place.beside.is_some());
        if is_scattered || !self.is_done() {
            // The slots are about to go, and with them what tells that nothing is left to swap.
            self.sync_folder().map_err(failure)?;
        }
        if self.is_done() {
            self.run_effects()?;
        }
        if is_scattered {
            self.gather(caller).map_err(failure)?;
        }
        let sorted = match unchecked || !self.record.offers.is_empty() {
            true => self.sort_out(caller).map_err(failure)?,
            false => Sorted::default(),
        };
        if self.is_done() {
            self.remove_emptied_folders();
        } else if sorted.copies == 0 {
            return discard(self.repo, &self.folder).map(|()| 0).map_err(failure);
        }
        let kept = self.repo.shared.create_folder(KEPT)?.join(self.record.operation.id.to_string());
        disk::rename(&self.folder, &kept).map_err(failure)?;
        nested::unlink_from_outer_checkouts(self.repo, &self.folder);
        Ok(sorted.saves)
    }

    fn remove_emptied_folders(&self) {
        let mut one_of_each_folder: Vec<usize> = self.deletions().collect();
        one_of_each_folder.dedup_by_key(|index| parent(&self.changes()[*index].path));
        for index in one_of_each_folder {
            self.remove_empty_folders(index, usize::MAX);
        }
    }

    /// Runs the effects. Each uses up its staged file, so that it happens only once.
    fn run_effects(&self) -> Result<()> {
        let (state, mut unsynced) = (&self.repo.own, Vec::new());
        for (number, effect) in self.record.effects.iter().enumerate() {
            if let Effect::Install(name) | Effect::Remove(name) = effect {
                let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
                unsynced.push(state.create_folder(folder)?);
            }
            let staged = self.effect_file(number);
            let outcome = match effect {
                Effect::Install(name) => disk::rename(&staged, &state.path().join(name)),
                Effect::Remove(name) => disk::remove(&state.path().join(name)),
                Effect::Stage => match fs::read(&staged) {
                    Ok(entries) => {
                        // Any reader may have to finish this step, and reading must run no hook.
                        Repository::at(self.repo.root())?
                            .without_hooks()
                            .run_index_instructions(&entries)?;
                        disk::remove(&staged)
                    }
                    Err(error) => Err(error),
                },
            };
            if let Some(error) = outcome.err().filter(|error| error.kind() != Io::NotFound) {
                return Err(Error::state(state.path(), error));
            }
        }
        unsynced.extend(self.record.effects.first().map(|_| self.folder.clone()));
        self.sync(&unsynced).map_err(|error| Error::state(state.path(), error))
    }

    /// Brings the slots that were inside the working tree into the transaction's folder.
    fn gather(&self, caller: &Caller) -> io::Result<()> {
        let (folders, mut unsynced) = (folders_inside_tree(self.repo, &self.folder)?, Vec::new());
        for (_, folder) in &folders {
            for slot in &entries(folder)? {
                let Some(index) = slot_number(slot) else { continue };
                // Going back must need no space.
                if !self.is_done() && self.disposition(index, slot, caller)? == Disposition::Dropped
                {
                    continue;
                }
                let copy = self.folder.join(slot.file_name().unwrap_or_default());
                if disk::rename(slot, &copy).is_err() {
                    copy_file(slot, &copy)?;
                    unsynced.push(copy);
                }
            }
        }
        unsynced.push(self.folder.clone());
        self.sync(&unsynced)?;
        folders.iter().try_for_each(|(link, folder)| remove_folder_inside_tree(link, folder))
    }

    /// Marks what needs attention, and drops new files that never took effect.
    fn sort_out(&self, caller: &Caller) -> io::Result<Sorted> {
        let mut sorted = Sorted::default();
        for slot in entries(&self.folder)? {
            let Some(index) = slot_number(&slot) else { continue };
            let is_marked = slot.extension().is_some();
            let disposition = if is_marked {
                Disposition::Attention
            } else {
                self.disposition(index, &slot, caller)?
            };
            match disposition {
                Disposition::Dropped => disk::remove(&slot)?,
                Disposition::Attention if !is_marked => {
                    disk::rename(&slot, &slot.with_extension(ATTENTION))?
                }
                Disposition::Attention | Disposition::Kept => {}
            }
            sorted.copies += usize::from(disposition != Disposition::Dropped);
            if let (Disposition::Attention, Some(change)) = (disposition, self.changes().get(index))
            {
                sorted.saves += 1;
                let name = printable::text(slot.file_stem().unwrap_or_default().as_bytes());
                let (id, path) = (self.record.operation.id, printable::text(&change.path));
                caller.tell(&format!("someone else saved {path} during an apply; that save is kept, see `interlock kept diff {id}-{name}`"));
            }
        }
        Ok(sorted)
    }

    fn disposition(&self, index: usize, slot: &Path, caller: &Caller) -> io::Result<Disposition> {
        let Some(change) = self.changes().get(index) else {
            return Ok(if self.is_done() { Disposition::Attention } else { Disposition::Dropped });
        };
        // This comes before the read, so a write is either seen or comes from a known writer.
        let is_written =
            matches!(Found::at(slot)?, Found::File(file, _) if disk::has_writer(&file));
        let found = version_at(slot)?;
        if is_written {
            self.tell_of_writer(index, caller);
        }
        Ok(match found == change.before {
            false if !self.is_new(index, found) => Disposition::Attention,
            false if !is_written => Disposition::Dropped,
            _ => Disposition::Kept,
        })
    }

    fn tell_of_writer(&self, index: usize, caller: &Caller) {
        let path = printable::text(&self.changes()[index].path);
        caller.tell(&format!("a program still has the old {path} open; what it writes goes to a kept copy, see `interlock kept list`"));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Disposition {
    Dropped,
    Kept,
    Attention,
}

#[derive(Default)]
struct Sorted {
    copies: usize,
    /// How many of the copies are saves by other programs.
    saves: usize,
}

/// Copies a file or symlink, replacing what an earlier try left at `to`.
fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    if exists(to)? {
        disk::remove(to)?;
    }
    match Found::at(from)? {
        Found::Symlink(target) => disk::symlink(std::ffi::OsStr::from_bytes(&target), to),
        Found::File(file, _) if disk::has_writer(&file) => Err(io::Error::other(format!(
            "a program has {} open for writing",
            printable::path(from)
        ))),
        Found::File(file, metadata) => {
            let copy = disk::create(to, 0o600)?;
            pour(file, metadata.len(), 0, |piece| disk::write(&copy, to, piece))?;
            disk::set_mode(&copy, to, metadata.mode() & 0o7777)
        }
        _ => Err(io::Error::other("it is not a file")),
    }
}
