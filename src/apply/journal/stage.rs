//! Takes a draft through its states.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};

use super::draft::{Commit, Draft, Spool, Traits, parent, refusal};
use super::record::{Effect, Phase, Place, Record, Transaction};
use super::recover;
use super::swap::Forward;
use crate::apply::Progress;
use crate::store::log;
use crate::store::operation::{Change, Operation};
use crate::store::version::Version;
use crate::sys::disk;
use crate::{Error, ErrorKind, Result, printable};

impl Draft<'_> {
    /// Refuses what could not be put in place. Returns the changes.
    pub(crate) fn check(&mut self) -> Result<Vec<Change>> {
        let changes = self.changes();
        for change in changes.iter().filter(|change| change.after.is_some()) {
            let path = &change.path[..];
            let file = &self.files[path];
            if file.traits.as_ref().is_some_and(|traits| traits.links > 1) {
                let hint = "Replacing it would part it from the others. Edit it in place, inside `interlock edit --path FILE -- …`.";
                return Err(refusal(path, "has other hard links", hint));
            }
            if path.split(|&byte| byte == b'/').any(|name| name.len() > 255) {
                return Err(refusal(
                    path,
                    "has a name that is too long for this disk",
                    "Choose a shorter name.",
                ));
            }
            if file.is_folder && !self.is_emptied(path) {
                return Err(in_the_way(path, "is a folder that holds files"));
            }
            self.check_folders(path)?;
        }
        Ok(changes)
    }

    /// Puts the change in place. `operation` gets this draft's id and changes.
    pub(crate) fn commit(
        mut self,
        operation: Operation,
        durable: bool,
        progress: &Progress,
    ) -> Result<Commit> {
        if let Some(path) = self.overtaken.take() {
            return Ok(Commit::Overtaken(path));
        }
        let changes = self.check()?;
        let places = self.places(&changes).map_err(|error| self.unwritable(error))?;
        let offers =
            self.offers.iter().map(|(path, version, _)| (path.clone(), *version)).collect();
        let effects = self.effects.iter().map(|(effect, _)| effect.clone()).collect();
        let record = Record {
            operation: Operation { id: self.id, changes, ..operation },
            places,
            offers,
            effects,
        };
        let mut transaction =
            Transaction::new(self.site, self.spool.folder.clone(), Phase::Draft, record);

        let mut unsynced = self.stage(&transaction, progress)?;
        let mut seal = || {
            self.spool.flush(&transaction.record.trailer(self.spool.length())?)?;
            unsynced.extend([transaction.record_file(), transaction.folder.clone()]);
            unsynced.extend(transaction.folder.parent().map(Path::to_owned));
            unsynced.extend(recover::tell_outer_checkouts(self.site, &transaction.folder));
            if durable {
                disk::sync(&unsynced)?;
            }
            transaction.enter(Phase::Journal)
        };
        seal().map_err(|error| Error::state(self.site.own.path(), error))?;
        self.spool.is_released = true;
        self.files.clear();

        let caller = self.section.caller();
        let swapped = transaction
            .forward(Forward::Live, progress)
            .and_then(|()| transaction.first_surprise());
        let confirm = |surprise: Option<usize>| match surprise {
            None if durable => transaction
                .sync_tree()
                .and_then(|()| log::append(&self.site.shared, &transaction.record.operation))
                .map(|()| None),
            None => log::append(&self.site.shared, &transaction.record.operation).map(|()| None),
            Some(index) => Ok(Some(transaction.changes()[index].path.clone())),
        };
        let failure = match swapped
            .map_err(|stop| stop.into_result(&transaction))
            .or_else(|stopped| stopped.map(Some))
            .and_then(confirm)
        {
            Ok(None) => {
                // The change stands. Whatever fails from here on is finished by the next writer.
                if let Err(error) = transaction.complete(durable, caller) {
                    caller.tell(&format!(
                        "the change is in place, but {error}; the next writer finishes that"
                    ));
                }
                return Ok(Commit::Done(transaction.record.operation));
            }
            Ok(Some(path)) => Ok(path),
            Err(error) => Err(error),
        };
        let saves = transaction
            .abort(durable, caller)
            .map_err(|error| recover::stuck(&transaction.folder, &error.to_string()))?;
        match failure? {
            path if saves == 0 => Ok(Commit::Overtaken(path)),
            path => Err(crate::apply::keeps_changing(&path)),
        }
    }

    fn is_emptied(&self, folder: &[u8]) -> bool {
        fs::read_dir(self.site.file(folder)).is_ok_and(|mut entries| {
            entries.all(|entry| {
                let Ok(entry) = entry else { return false };
                let path = [folder, b"/", entry.file_name().as_bytes()].concat();
                match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    true => self.is_emptied(&path),
                    false => self
                        .files
                        .get(&path)
                        .is_some_and(|file| matches!(file.after, Some((None, _)))),
                }
            })
        })
    }

    /// In the end, nothing but folders may be above `path`.
    fn check_folders(&mut self, path: &[u8]) -> Result<()> {
        for folder in std::iter::successors(Some(parent(path)), |folder| Some(parent(folder)))
            .take_while(|folder| !folder.is_empty())
        {
            let obstacle = match self.files.get(folder).and_then(|file| file.after) {
                Some((after, _)) => after,
                None if self.is_real_folder(folder) => None,
                None => self.version(folder)?,
            };
            match obstacle {
                Some(link) if link.is_symlink() => {
                    return Err(refusal(
                        path,
                        "is behind a symlink",
                        "Name the file by the path where it really is.",
                    ));
                }
                Some(_) => return Err(in_the_way(folder, "is a file, where a folder is needed")),
                None => {}
            }
        }
        Ok(())
    }

    fn places(&mut self, changes: &[Change]) -> io::Result<Vec<Place>> {
        let (site, home) = (self.site, disk::mount_of(&self.spool.folder)?);
        let depth = |path: &[u8]| {
            if path.is_empty() { 0 } else { 1 + memchr::memchr_iter(b'/', path).count() as u16 }
        };
        let mut known: HashMap<(&[u8], bool), Option<u16>> = HashMap::new();
        let mut places = Vec::with_capacity(changes.len());
        for change in changes {
            let mut folder = parent(&change.path);
            while !self.is_real_folder(folder) {
                folder = parent(folder);
            }
            let is_new = change.before.is_none();
            let find = || -> io::Result<Option<u16>> {
                if is_new && disk::shapes_new_files(&site.file(folder)) {
                    return Ok(Some(depth(folder)));
                }
                // As high as the mount goes, since this change may remove the folders below.
                let (mount, mut top) = (disk::mount_of(&site.file(folder))?, folder);
                while mount != home
                    && !top.is_empty()
                    && disk::mount_of(&site.file(parent(top)))? == mount
                {
                    top = parent(top);
                }
                Ok((mount != home).then(|| depth(top)))
            };
            let beside = match known.get(&(folder, is_new)) {
                Some(&beside) => beside,
                None => *known.entry((folder, is_new)).or_insert(find()?),
            };
            let offset = self.files[&change.path].after.map_or(0, |(_, offset)| offset);
            places.push(Place {
                offset,
                beside,
                new_folders: depth(parent(&change.path)) - depth(folder),
            });
        }
        Ok(places)
    }

    /// Fills the slots, and returns what has to be synced.
    fn stage(&self, transaction: &Transaction<'_>, progress: &Progress) -> Result<Vec<PathBuf>> {
        let (mut unsynced, count) = (Vec::new(), transaction.changes().len());
        let inside_tree =
            (0..count).filter(|&index| transaction.record.places[index].beside.is_some());
        for (number, folder) in inside_tree
            .map(|index| transaction.slot_folder(index))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .enumerate()
        {
            let create = || {
                // Noted first, so that it is found if the record is never written.
                disk::symlink(
                    folder.as_os_str(),
                    &transaction.folder.join(format!("beside-{number}")),
                )?;
                disk::sync(&[transaction.folder.clone(), transaction.folder.join("..")])?;
                disk::create_folder(&folder, 0o700)?;
                let ignore = folder.join(".gitignore");
                disk::write(&disk::create(&ignore, 0o600)?, &ignore, b"*\n")
            };
            create().map_err(|error| Error::io("create", &folder, error))?;
            unsynced.extend(folder.parent().map(Path::to_owned));
            unsynced.push(folder);
        }
        for (index, change) in transaction.changes().iter().enumerate() {
            progress.tell(index, 2 * count);
            let Some(after) = &change.after else { continue };
            let (slot, traits) =
                (transaction.slot(index), self.files[&change.path].traits.as_ref());
            let filled = fill(&slot, after, &self.spool, transaction.record.places[index].offset)
                .map_err(|error| self.unwritable(error))?;
            if let Some(file) = filled {
                dress(&file, change, traits).map_err(|error| {
                    let problem = format!("cannot be replaced by a file with the same owner, mode and attributes ({error})");
                    refusal(&change.path, &problem, "Run this as the file's owner, or edit it in place, inside `interlock edit --path FILE -- …`.")
                })?;
                unsynced.push(slot);
            }
        }
        let mut others = || {
            for (number, (_, version, offset)) in self.offers.iter().enumerate() {
                let slot = transaction.folder.join((count + number).to_string());
                unsynced.extend(fill(&slot, version, &self.spool, *offset)?.map(|_| slot));
            }
            for (number, (_, content)) in self
                .effects
                .iter()
                .enumerate()
                .filter(|(_, (effect, _))| !matches!(effect, Effect::Remove(_)))
            {
                let path = transaction.folder.join(format!("effect-{number}"));
                disk::write(&disk::create(&path, 0o600)?, &path, content)?;
                crate::repo::state::hand_over(&path);
                unsynced.push(path);
            }
            Ok(())
        };
        others().map_err(|error| self.unwritable(error))?;
        Ok(unsynced)
    }
}

/// Returns the file, unless it is a symlink.
fn fill(
    slot: &Path,
    version: &Version,
    spool: &Spool,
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

/// Makes the new file what the old one was.
fn dress(file: &fs::File, change: &Change, traits: Option<&Traits>) -> io::Result<()> {
    let (made, mode) = (file.metadata()?, change.after.map_or(0, |after| after.mode));
    let changes_owner = traits.is_some_and(|traits| traits.owner != (made.uid(), made.gid()));
    if let Some(Traits { owner: (user, group), attributes, .. }) = traits {
        if changes_owner {
            std::os::unix::fs::fchown(file, Some(*user), Some(*group))?;
        }
        disk::set_attributes(file, attributes)?;
    }
    if made.mode() != mode
        || changes_owner
        || traits.is_some_and(|traits| !traits.attributes.is_empty())
    {
        let set = file.set_permissions(fs::Permissions::from_mode(mode & 0o7777));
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

fn in_the_way(path: &[u8], problem: &str) -> Error {
    let message = format!("{} {problem}; nothing was written", printable::text(path));
    Error::new(ErrorKind::Conflict, message, "Delete or rename it as part of the same change.")
}
