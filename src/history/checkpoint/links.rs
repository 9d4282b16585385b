//! Hard links to the files that are too many or too large to copy before a command.
//!
//! **Invariant:** a linked file's bytes stay on disk until it is known to have outlasted the command,
//! or is in the checkpoint, or has been named as lost.
//!
//! Git replaces and deletes files, and does not write into them, so a link keeps the old bytes.
//! The links are in `links/ID/`, with a list that is written last and is locked by its maker. A list
//! that nobody has locked is of a killed command, and anyone may [`settle`] it. The links go only
//! after the checkpoint has been saved, so doing that twice changes nothing.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::CheckpointRecord;
use super::capture::Budget;
use crate::apply::journal::entries;
use crate::barrier::Caller;
use crate::git::Config;
use crate::history::gc;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Found;
use crate::store::content::{Batch, Pin};
use crate::store::frame;
use crate::store::operation::Id;
use crate::sys::range_lock;
use crate::{Error, Result};

const FOLDER: &str = "links";
const LIST: &str = "list";

/// A file that a checkpoint may hold.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Candidate {
    pub(super) path: Vec<u8>,
    /// The name under which it is reported: its own, or that of its ignored folder.
    pub(super) group: Vec<u8>,
    pub(super) is_ignored: bool,
    pub(super) size: u64,
    inode: u64,
    modified: (i64, i64),
}

impl Candidate {
    pub(super) fn new(path: Vec<u8>, group: Option<Vec<u8>>, found: &Metadata) -> Self {
        Self {
            is_ignored: group.is_some(),
            group: group.unwrap_or_else(|| path.clone()),
            path,
            size: found.len(),
            inode: found.ino(),
            modified: (found.mtime(), found.mtime_nsec()),
        }
    }
}

#[derive(BorshSerialize, BorshDeserialize)]
struct List {
    top: Vec<u8>,
    /// Each link is named by its file's position.
    files: Vec<Candidate>,
    /// The ignored files that were copied instead, which share their budget with these.
    copied: Vec<Candidate>,
}

/// The files that a checkpoint has not copied.
pub(crate) struct Links {
    folder: PathBuf,
    list: List,
    _lock: File,
}

impl Links {
    /// Also returns the files that cannot be linked, as on another disk.
    pub(super) fn make(
        repo: &RepoPaths,
        id: Id,
        files: Vec<Candidate>,
        copied: Vec<Candidate>,
    ) -> Result<(Self, Vec<Candidate>)> {
        let folder = repo.shared.create_folder(FOLDER)?.join(id.to_string());
        let failure = |error| Error::state(&folder, error);
        fs::create_dir(&folder).map_err(failure)?;
        let is_refused = |(position, file): &(usize, &Candidate)| {
            fs::hard_link(repo.file(&file.path), folder.join(position.to_string())).is_err()
        };
        let refused = files.iter().enumerate().filter(is_refused);
        let refused = refused.map(|(_, file)| file.clone()).collect();
        let list = List { top: repo.root().as_os_str().as_bytes().to_vec(), files, copied };
        let write = || {
            let mut lock = File::create_new(folder.join(LIST))?;
            range_lock::try_exclude(&lock, range_lock::ALL)?;
            lock.write_all(&frame::encode(&list)?).map(|()| lock)
        };
        let _lock = write().map_err(failure)?;
        Ok((Self { folder, list, _lock }, refused))
    }

    /// Adds to `record` the files that are no longer in their place, and saves it if there are any.
    /// Returns the groups that have lost something else. The caller holds a pin.
    pub(crate) fn keep_the_lost(
        &self,
        repo: &RepoPaths,
        record: &mut CheckpointRecord,
    ) -> Result<BTreeSet<Vec<u8>>> {
        let top = Path::new(OsStr::from_bytes(&self.list.top));
        let now = |path: &[u8]| top.join(OsStr::from_bytes(path)).symlink_metadata().ok();
        let (mut unsaved, mut lost) = (BTreeSet::new(), Vec::new());
        for (position, file) in self.list.files.iter().enumerate() {
            match now(&file.path).filter(|now| now.ino() == file.inode) {
                _ if record.version(&file.path).is_some() => {}
                None => lost.push((position, file)),
                // A log that grows has lost nothing.
                Some(now) if now.len() > file.size => {}
                Some(now) if (now.mtime(), now.mtime_nsec()) == file.modified => {}
                Some(_) => _ = unsaved.insert(file.group.clone()),
            }
        }
        if lost.is_empty() {
            return Ok(unsaved);
        }
        let mut budget = Budget::for_ignored(&Config::of(repo.chain.own())?)?;
        budget.spend(self.list.copied.iter().filter(|file| now(&file.path).is_none()));
        lost.sort_by_key(|(_, file)| (file.group != file.path, file.size));
        let mut batch = Batch::new(&repo.shared);
        for (position, file) in lost {
            let link = (!file.is_ignored || budget.take(file.size))
                .then(|| Found::at(&self.folder.join(position.to_string())).ok())
                .flatten();
            match link.map(|link| batch.add_found(&file.path, &link)).transpose()?.flatten() {
                Some(version) => record.files.push((file.path.clone(), Some(version))),
                None => _ = unsaved.insert(file.group.clone()),
            }
        }
        gc::note_growth(repo, batch.size());
        batch.commit()?;
        record.files.sort_by(|one, other| one.0.cmp(&other.0));
        record.save(repo).map(|()| unsaved)
    }

    /// The names under which its files are reported.
    pub(crate) fn groups(&self) -> BTreeSet<&[u8]> {
        self.list.files.iter().map(|file| &file.group[..]).collect()
    }

    pub(crate) fn remove(self) {
        // Whatever stays is removed by the next bulk change.
        let _ = fs::remove_file(self.folder.join(LIST));
        let _ = fs::remove_dir_all(&self.folder);
    }
}

/// Completes the checkpoints of commands that were killed.
pub(crate) fn settle(repo: &RepoPaths, caller: &Caller, wait: Option<Duration>) -> Result<()> {
    const TIME_TO_LINK: Duration = Duration::from_secs(3600);
    for folder in entries(&repo.shared.path().join(FOLDER)).unwrap_or_default() {
        let file = folder.join(LIST);
        let Ok(Some(list)) = frame::load(&file) else {
            if gc::is_older(&folder, TIME_TO_LINK) {
                let _ = fs::remove_dir_all(&folder);
            }
            continue;
        };
        let Ok(_lock) = File::options().write(true).open(&file) else { continue };
        if !range_lock::try_exclude(&_lock, range_lock::ALL).unwrap_or(false) || !file.exists() {
            continue;
        }
        let _pin = Pin::hold(repo, wait)?;
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let links = Links { folder, list, _lock };
        // Without a checkpoint the command has not run.
        if let Ok(mut record) = CheckpointRecord::load(repo, &id) {
            let unsaved = links.keep_the_lost(repo, &mut record)?;
            record.tell_skipped(caller, |path| unsaved.contains(path));
        }
        links.remove();
    }
    Ok(())
}
