//! Which side trees there are, and who holds each.
//!
//! A tree has a numbered file in the state. A kernel lock on that file is the right to the tree, and
//! its content says what the tree was last used for. Others read that only to choose which lock to try
//! first. It is written before the tree is made, so no tree is without one.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::ignored::Given;
use super::place;
use crate::git::{Config, ObjectId};
use crate::repo::paths::RepoPaths;
use crate::store::frame;
use crate::sys::keeper::FileState;
use crate::sys::{self, host, range_lock};
use crate::{Error, ErrorKind, Result};

const FOLDER: &str = "side";
/// More are only made while all of these are held.
const USUAL_TREES: usize = 4;
const MOST_TREES: usize = 64;

/// A tree keeps its ignored files only for the same purpose and the same checkout.
#[derive(Clone, Copy, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Purpose {
    /// To stand in for a checkout, with its ignored files.
    #[default]
    Checkout,
    /// To hold a commit and nothing else.
    Commit,
}

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Record {
    purpose: Purpose,
    /// The top of the checkout.
    source: Vec<u8>,
    /// Empty if there is no tree.
    top: Vec<u8>,
    /// What it was last filled with, if that came to its end.
    pub(super) tree: Option<ObjectId>,
    /// How that left the index.
    pub(super) index: FileState,
    pub(super) ignored: Given,
}

pub(super) struct Slot {
    file: PathBuf,
    pub(super) lock: File,
    pub(super) record: Record,
}

/// Each user has trees of their own.
fn name(number: usize) -> String {
    format!("{FOLDER}/{}-{number}", host::user())
}

/// A record that cannot be read is that of no tree, and whatever is in its place is removed.
fn read(file: &Path) -> Record {
    frame::load(file).ok().flatten().unwrap_or_default()
}

impl Slot {
    pub(super) fn take(repo: &RepoPaths, purpose: Purpose) -> Result<Self> {
        let source = repo.root().as_os_str().as_bytes();
        let is_warm = |record: &Record| record.purpose == purpose && record.source == source;
        let file = |number| repo.shared.path().join(name(number));
        let known = (0..MOST_TREES).take_while(|&number| file(number).exists()).count();
        let mut numbers = Vec::from_iter(0..MOST_TREES);
        numbers[..MOST_TREES.min(known + 1)].sort_by_cached_key(|&number| {
            let last_use = || file(number).metadata().and_then(|found| found.modified()).ok();
            match read(&file(number)) {
                record if is_warm(&record) => (0, None),
                record if record.top.is_empty() => (if number < USUAL_TREES { 1 } else { 3 }, None),
                _ => (2, last_use()),
            }
        });
        repo.shared.create_folder(FOLDER)?;
        for number in numbers {
            let Some(mut slot) = Self::try_lock(repo, number)? else { continue };
            let top = place::of_side_tree(repo, &Config::of(repo.chain.own())?, number)?;
            if !is_warm(&slot.record) || slot.top() != top {
                slot.empty()?;
                let (source, top) = (source.to_vec(), top.as_os_str().as_bytes().to_vec());
                slot.record = Record { purpose, source, top, ..Record::default() };
                slot.empty()?;
            }
            return Ok(slot);
        }
        let message = format!("all {MOST_TREES} side trees are in use");
        Err(Error::new(ErrorKind::Timeout, message, "Try again when a command in one has ended."))
    }

    fn try_lock(repo: &RepoPaths, number: usize) -> Result<Option<Self>> {
        let (file, lock) =
            (repo.shared.path().join(name(number)), repo.shared.open(&name(number))?);
        let is_ours = range_lock::try_exclude(&lock, range_lock::ALL)
            .map_err(|error| Error::state(&file, error))?;
        let mut record = read(&file);
        // A copy of the repository has its original's records, and must leave that one's trees alone.
        if !place::is_side_tree_of(repo, Path::new(OsStr::from_bytes(&record.top)), number) {
            record = Record::default();
        }
        Ok(is_ours.then_some(Self { file, lock, record }))
    }

    pub(super) fn top(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.record.top))
    }

    /// The folder around the tree keeps other users from its copies of secrets.
    pub(super) fn make_folder(&self) -> Result<()> {
        let folder = self.top().parent().unwrap_or(self.top());
        let make = || {
            fs::create_dir_all(folder.parent().unwrap_or(folder))?;
            sys::fs::create_private_folder(folder)
        };
        make().map_err(|error| Error::io("make", folder, error))
    }

    /// Removes the tree's files. It stays the caller's.
    pub(super) fn empty(&mut self) -> Result<()> {
        self.record.tree = None;
        self.save()?;
        if let Some(folder) = self.top().parent() {
            sys::fs::remove_any(folder).map_err(|error| Error::io("remove", folder, error))?;
        }
        self.record.ignored = Given::default();
        self.save()
    }

    pub(super) fn save(&self) -> Result<()> {
        let written =
            frame::encode(&self.record).and_then(|frame| self.lock.write_all_at(&frame, 0));
        written.map_err(|error| Error::state(&self.file, error))
    }
}

/// Removes the caller's trees that nobody holds.
pub(crate) fn remove_idle(repo: &RepoPaths) -> Result<()> {
    let exists = |&number: &usize| repo.shared.path().join(name(number)).exists();
    for number in (0..MOST_TREES).take_while(exists) {
        if let Some(mut slot) = Slot::try_lock(repo, number)? {
            slot.empty()?;
            slot.record = Record::default();
            slot.save()?;
        }
    }
    Ok(())
}
