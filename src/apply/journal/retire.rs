//! Ends a transaction: its effects happen, and its folder becomes the kept copies.

use std::fs;
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use super::draft::parent;
use super::record::{Effect, KEPT, Phase, Transaction, look};
use super::recover;
use super::swap::exists;
use crate::barrier::Caller;
use crate::git::command::Launcher;
use crate::repo::site::Site;
use crate::repo::version::{Found, pour};
use crate::store::log;
use crate::sys::disk;
use crate::{Error, Result, printable};

/// The ending of a kept copy that needs the user's attention.
pub(crate) const ATTENTION: &str = "saved";
/// The ending of one that has had it.
pub(crate) const SEEN: &str = "seen";

impl Transaction<'_> {
    /// For a live change that has been checked and made durable.
    pub(super) fn complete(&mut self, caller: &Caller) -> Result<()> {
        self.still_written.iter().for_each(|&index| self.tell_of_writer(index, caller));
        self.mark_done()?;
        self.retire(false, caller).map(drop)
    }

    pub(super) fn mark_done(&mut self) -> Result<()> {
        log::append(&self.site.shared, &self.record.operation)?;
        self.enter(Phase::Done).map_err(|error| self.unwritable(error))
    }

    /// Puts everything back. Returns how many strangers' saves had to be kept.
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

    /// What a power cut left of a draft's new files is nobody's save.
    fn drop_emptied_slots(&self) -> io::Result<()> {
        let slots = (0..self.changes().len()).map(|index| self.slot(index));
        slots
            .filter(|slot| fs::symlink_metadata(slot).is_ok_and(|slot| slot.len() == 0))
            .try_for_each(|slot| disk::remove(&slot))
    }

    /// `unchecked` says that the slots may hold strangers' saves. Returns how many did.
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
            return discard(self.site, &self.folder).map(|()| 0).map_err(failure);
        }
        let kept = self.site.shared.create_folder(KEPT)?.join(self.record.operation.id.to_string());
        disk::rename(&self.folder, &kept).map_err(failure)?;
        recover::untell_outer_checkouts(self.site, &self.folder);
        Ok(sorted.saves)
    }

    fn remove_emptied_folders(&self) {
        let mut one_of_each_folder: Vec<usize> = self.deletions().collect();
        one_of_each_folder.dedup_by_key(|index| parent(&self.changes()[*index].path));
        for index in one_of_each_folder {
            self.remove_empty_folders(index, usize::MAX);
        }
    }

    /// Each uses up its staged file, so that it happens once.
    fn run_effects(&self) -> Result<()> {
        let (state, mut unsynced) = (&self.site.own, Vec::new());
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
                        Launcher::at(self.site.root())?.update_index(&entries)?;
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
        let (folders, mut unsynced) = (folders_inside_tree(self.site, &self.folder)?, Vec::new());
        for (_, folder) in &folders {
            for slot in &entries(folder)? {
                let Some(index) = slot_number(slot) else { continue };
                // Going back must need no space.
                if !self.is_done() && self.fate(index, slot, caller)? == Fate::Dropped {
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
            let fate = if is_marked { Fate::Attention } else { self.fate(index, &slot, caller)? };
            match fate {
                Fate::Dropped => disk::remove(&slot)?,
                Fate::Attention if !is_marked => {
                    disk::rename(&slot, &slot.with_extension(ATTENTION))?
                }
                Fate::Attention | Fate::Kept => {}
            }
            sorted.copies += usize::from(fate != Fate::Dropped);
            if let (Fate::Attention, Some(change)) = (fate, self.changes().get(index)) {
                sorted.saves += 1;
                let name = printable::text(slot.file_stem().unwrap_or_default().as_bytes());
                let (id, path) = (self.record.operation.id, printable::text(&change.path));
                caller.tell(&format!("someone else saved {path} during an apply; that save is kept, see `interlock kept diff {id}-{name}`"));
            }
        }
        Ok(sorted)
    }

    fn fate(&self, index: usize, slot: &Path, caller: &Caller) -> io::Result<Fate> {
        let Some(change) = self.changes().get(index) else {
            return Ok(if self.is_done() { Fate::Attention } else { Fate::Dropped });
        };
        // Asked first, so that a write is either seen now or comes from a known writer.
        let is_written =
            matches!(Found::at(slot)?, Found::File(file, _) if disk::has_writer(&file));
        let found = look(slot)?;
        if is_written {
            self.tell_of_writer(index, caller);
        }
        Ok(match found == change.before {
            false if !self.is_new(index, found) => Fate::Attention,
            false if !is_written => Fate::Dropped,
            _ => Fate::Kept,
        })
    }

    fn tell_of_writer(&self, index: usize, caller: &Caller) {
        let path = printable::text(&self.changes()[index].path);
        caller.tell(&format!("a program still has the old {path} open; what it writes goes to a kept copy, see `interlock kept list`"));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Dropped,
    Kept,
    Attention,
}

#[derive(Default)]
struct Sorted {
    copies: usize,
    /// Those copies that are strangers' saves.
    saves: usize,
}

/// Removes a transaction's folder, none of whose slots holds anything from the working tree.
pub(super) fn discard(site: &Site, folder: &Path) -> io::Result<()> {
    for (link, inside) in folders_inside_tree(site, folder)? {
        remove_folder_inside_tree(&link, &inside)?;
    }
    // The record last: without it, nobody could tell that what remains is of no value.
    let mut files = entries(folder)?;
    files.sort_by_key(|file| Phase::ALL.iter().any(|phase| file.ends_with(phase.name())));
    files.iter().try_for_each(|file| disk::remove(file))?;
    disk::remove_folder(folder)?;
    recover::untell_outer_checkouts(site, folder);
    Ok(())
}

/// The number in a slot's name.
pub(crate) fn slot_number(slot: &Path) -> Option<usize> {
    slot.file_stem()?.to_str()?.trim_end_matches('a').parse().ok()
}

pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == Io::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

/// Each with the link that notes it.
pub(super) fn folders_inside_tree(
    site: &Site,
    folder: &Path,
) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let named = |path: &Path, start: &[u8]| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(start))
    };
    let links = entries(folder)?.into_iter().filter(|entry| named(entry, b"beside-"));
    let folders = links
        .map(|link| fs::read_link(&link).map(|folder| (link, site.root().join(folder))))
        .collect::<io::Result<Vec<_>>>()?;
    Ok(folders.into_iter().filter(|(_, folder)| named(folder, b".interlock-")).collect())
}

fn remove_folder_inside_tree(link: &Path, folder: &Path) -> io::Result<()> {
    if exists(folder)? {
        entries(folder)?.iter().try_for_each(|entry| disk::remove(entry))?;
        disk::remove_folder(folder)?;
        disk::sync(&Vec::from_iter(folder.parent().map(Path::to_owned)))?;
    }
    disk::remove(link)
}

/// Replaces what an earlier try left at `to`.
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
