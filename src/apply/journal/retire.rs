//! Ends a transaction: its effects happen, and its folder becomes the kept copies.

use std::fs;
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::record::{Effect, KEPT, Phase, Transaction, look};
use super::recover;
use super::swap::exists;
use crate::barrier::Caller;
use crate::repo::real_git::Launcher;
use crate::store::version::Found;
use crate::sys::disk;
use crate::{Error, Result, printable};

/// The ending of a kept copy that needs the user's attention.
pub(crate) const ATTENTION: &str = "saved";
/// The ending of one that has had it.
pub(crate) const SEEN: &str = "seen";

impl Transaction<'_> {
    /// For a live change that has been checked, made durable and logged.
    pub(super) fn complete(&mut self, durable: bool, caller: &Caller) -> Result<()> {
        self.enter(Phase::Done).map_err(|error| Error::state(&self.folder, error))?;
        for &index in self.still_written.borrow().iter() {
            let path = printable::text(&self.changes()[index].path);
            caller.tell(&format!("a program still has the old {path} open; what it writes goes to a kept copy, see `interlock kept list`"));
        }
        self.retire(durable, false, caller).map(drop)
    }

    /// Puts everything back. Returns how many strangers' saves had to be kept.
    pub(super) fn abort(&mut self, durable: bool, caller: &Caller) -> Result<usize> {
        let was_draft = self.phase == Phase::Draft;
        if self.phase == Phase::Journal {
            // Should this fail and a crash follow, recovery may go forward again, which is whole too.
            let _ = self
                .enter(Phase::Undoing)
                .and_then(|()| disk::sync(std::slice::from_ref(&self.folder)));
        }
        self.backward()?;
        if durable {
            self.sync_tree()?;
        }
        if was_draft {
            let emptied = (0..self.changes().len())
                .map(|index| self.slot(index))
                .filter(|slot| fs::symlink_metadata(slot).is_ok_and(|slot| slot.len() == 0));
            emptied.for_each(|slot| drop(disk::remove(&slot)));
        }
        self.enter(Phase::Undone).map_err(|error| Error::state(&self.folder, error))?;
        self.retire(durable, true, caller)
    }

    /// `unchecked` says that the slots may hold strangers' saves. Returns how many did.
    pub(super) fn retire(
        &mut self,
        durable: bool,
        unchecked: bool,
        caller: &Caller,
    ) -> Result<usize> {
        let failure = |error| Error::state(&self.folder, error);
        if self.is_done() {
            self.run_effects(durable)?;
        } else {
            // The slots are about to go, and with them what tells that nothing is left to swap.
            disk::sync(std::slice::from_ref(&self.folder)).map_err(failure)?;
        }
        self.gather().map_err(failure)?;
        let (saves, kept) = if unchecked || !self.record.offers.is_empty() {
            self.sort_out(caller).map_err(failure)?
        } else {
            (0, 1)
        };
        if self.is_done() {
            let deleted =
                (0..self.changes().len()).filter(|&index| self.changes()[index].after.is_none());
            let mut last_of_each_folder: Vec<usize> = deleted.collect();
            last_of_each_folder
                .dedup_by_key(|index| super::draft::parent(&self.changes()[*index].path));
            last_of_each_folder
                .into_iter()
                .for_each(|index| self.remove_empty_folders(index, usize::MAX));
        }
        if self.is_done() || kept > 0 {
            let kept =
                self.site.shared.create_folder(KEPT)?.join(self.record.operation.id.to_string());
            disk::rename(&self.folder, &kept).map_err(failure)?;
        } else {
            discard(&self.folder).map_err(failure)?;
        }
        recover::untell_outer_checkouts(self.site, &self.folder);
        Ok(saves)
    }

    fn run_effects(&self, durable: bool) -> Result<()> {
        let mut unsynced = Vec::new();
        for (number, effect) in self.record.effects.iter().enumerate() {
            let staged = self.folder.join(format!("effect-{number}"));
            let outcome =
                match effect {
                    Effect::Install(name) | Effect::Remove(name) => {
                        let path = self.site.own.path().join(name);
                        unsynced.push(self.site.own.create_folder(
                            name.rsplit_once('/').map_or("", |(folder, _)| folder),
                        )?);
                        if matches!(effect, Effect::Install(_)) {
                            disk::rename(&staged, &path)
                        } else {
                            disk::remove(&path)
                        }
                    }
                    Effect::Stage => match fs::read(&staged) {
                        Ok(entries) => {
                            Launcher::at(self.site.root())?.update_index(&entries)?;
                            disk::remove(&staged)
                        }
                        Err(error) => Err(error),
                    },
                };
            match outcome {
                Err(error) if error.kind() != Io::NotFound => {
                    return Err(Error::state(self.site.own.path(), error));
                }
                _ => {}
            }
        }
        if durable && !self.record.effects.is_empty() {
            unsynced.push(self.folder.clone());
            disk::sync(&unsynced).map_err(|error| Error::state(self.site.own.path(), error))?;
        }
        Ok(())
    }

    /// Brings the slots that were inside the working tree into the transaction's folder.
    fn gather(&self) -> io::Result<()> {
        if self.record.places.iter().all(|place| place.beside.is_none()) {
            return Ok(());
        }
        for (link, folder) in folders_inside_tree(&self.folder)? {
            let slots: Vec<PathBuf> =
                entries(&folder)?.into_iter().filter(|slot| slot_number(slot).is_some()).collect();
            let mut unsynced = Vec::new();
            for slot in &slots {
                let copy = self.folder.join(slot.file_name().unwrap_or_default());
                if disk::rename(slot, &copy).is_err() {
                    copy_file(slot, &copy)?;
                    unsynced.extend(Some(copy).filter(|copy| !copy.is_symlink()));
                }
            }
            unsynced.push(self.folder.clone());
            disk::sync(&unsynced)?;
            remove_folder_inside_tree(&link, &folder)?;
        }
        Ok(())
    }

    /// Marks what needs attention, and drops new files that never took effect. Returns how many
    /// strangers' saves there are, and how many copies in all.
    fn sort_out(&self, caller: &Caller) -> io::Result<(usize, usize)> {
        let (mut saves, mut kept) = (0, 0);
        for slot in entries(&self.folder)? {
            let Some(index) = slot_number(&slot) else { continue };
            let change = self.changes().get(index);
            if slot.extension().is_none() {
                let found = look(&slot)?;
                let is_written = || matches!(Found::at(&slot), Ok(Found::File(file, _)) if disk::has_writer(&file));
                match change {
                    Some(change) if found == change.before => {}
                    Some(_) if self.is_new(index, found) && is_written() => {}
                    Some(_) if !self.is_new(index, found) => {
                        disk::rename(&slot, &slot.with_extension(ATTENTION))?
                    }
                    None if self.is_done() => disk::rename(&slot, &slot.with_extension(ATTENTION))?,
                    _ => {
                        disk::remove(&slot)?;
                        continue;
                    }
                }
            }
            kept += 1;
            if let Some(change) =
                change.filter(|_| slot.with_extension(ATTENTION).symlink_metadata().is_ok())
            {
                saves += 1;
                let id = format!(
                    "{}-{}",
                    self.record.operation.id,
                    printable::text(slot.file_stem().unwrap_or_default().as_bytes())
                );
                caller.tell(&format!("someone else saved {} during an apply; that save is kept, see `interlock kept diff {id}`", printable::text(&change.path)));
            }
        }
        Ok((saves, kept))
    }
}

/// Removes a transaction's folder, none of whose slots holds anything from the working tree.
pub(super) fn discard(folder: &Path) -> io::Result<()> {
    // The record first: without it, what remains is never taken for a change to finish.
    for record in Phase::ALL.map(|phase| folder.join(phase.name())) {
        if exists(&record)? {
            disk::remove(&record)?;
        }
    }
    for (link, inside) in folders_inside_tree(folder)? {
        remove_folder_inside_tree(&link, &inside)?;
    }
    entries(folder)?.iter().try_for_each(|entry| disk::remove(entry))?;
    disk::remove_folder(folder)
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

fn folders_inside_tree(folder: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let named = |path: &Path, start: &[u8]| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(start))
    };
    let links = entries(folder)?.into_iter().filter(|entry| named(entry, b"beside-"));
    let folders = links
        .map(|link| fs::read_link(&link).map(|folder| (link, folder)))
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
        Found::File(mut file, metadata) => {
            let mut copy = disk::create(to, 0o600)?;
            io::copy(&mut file, &mut copy)?;
            copy.set_permissions(metadata.permissions())
        }
        _ => Err(io::Error::other("it is not a file")),
    }
}
