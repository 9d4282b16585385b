//! The repository's log of operations: frames, appended in the order in which they happened.
//!
//! An append happens under a lock on the file, so frames never mix. A crash can leave a torn
//! frame, which readers skip, or repeat one, which they read once. Trimming replaces the file under
//! the same lock, so a writer checks that the file it has locked still has the name.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read as _, Seek as _};
use std::path::PathBuf;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::frame;
use super::operation::{Id, Operation};
use crate::repo::discover::identity;
use crate::repo::state::{State, birth};
use crate::sys::atomic::copy_access;
use crate::sys::{Backoff, Durability, PendingFile, disk, range_lock};
use crate::{Error, Result};

const FILE: &str = "log";

/// For an operation that its actor has just done, which makes that actor active.
pub(crate) fn append(state: &State, operation: &Operation) -> Result<()> {
    operation.actor.iter().for_each(|actor| super::presence::forget_ended(state, actor));
    append_on_behalf(state, operation)
}

/// For one whose actor may have ended since.
pub(crate) fn append_on_behalf(state: &State, operation: &Operation) -> Result<()> {
    let (mut file, path) = lock(state)?;
    let mut write = || {
        file.seek(io::SeekFrom::End(0))?;
        frame::write(operation, |piece| disk::write(&file, &path, piece))
    };
    let written = write();
    let _ = range_lock::unlock(&file, range_lock::ALL);
    written.map_err(|error| Error::state(&path, error))
}

/// The log's end at one moment. The default is its start.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct Bookmark {
    /// The file's inode and birth, which trimming changes.
    file: (u64, u128),
    length: u64,
    /// No later operation has a smaller id.
    least_id: u64,
}

impl Bookmark {
    pub(crate) fn now(state: &State) -> Self {
        let least_id = Id::new().number() >> 20 << 20;
        let at = |log: fs::Metadata| Self { file: Self::file(&log), length: log.len(), least_id };
        fs::metadata(state.path().join(FILE)).map(at).unwrap_or_default()
    }

    fn file(log: &fs::Metadata) -> (u64, u128) {
        (identity(log).1, birth(log).unwrap_or(0))
    }
}

/// Oldest first.
pub(crate) fn read(state: &State) -> Result<Vec<Operation>> {
    read_since(state, Bookmark::default())
}

/// Reads only the log's tail, unless it has been trimmed since.
pub(crate) fn read_since(state: &State, bookmark: Bookmark) -> Result<Vec<Operation>> {
    let (path, mut bytes) = (state.path().join(FILE), Vec::new());
    let read = File::open(&path).and_then(|mut file| {
        let is_same = Bookmark::file(&file.metadata()?) == bookmark.file;
        file.seek(io::SeekFrom::Start(if is_same { bookmark.length } else { 0 }))?;
        file.read_to_end(&mut bytes).map(|_| if is_same { 0 } else { bookmark.least_id })
    });
    let least_id = match read {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        read => read.map_err(|error| Error::io("read", &path, error))?,
    };
    let (mut operations, mut seen) = (Vec::new(), HashSet::new());
    for operation in frame::scan::<Operation>(&bytes) {
        let operation = operation.map_err(|why| why.into_error(&path))?;
        let is_wanted = operation.id.number() >= least_id && seen.insert(operation.id);
        operations.extend(is_wanted.then_some(operation));
    }
    Ok(operations)
}

/// Drops the operations that `keep` refuses.
pub(crate) fn trim(state: &State, keep: impl Fn(&Operation) -> bool) -> Result<()> {
    let (file, path) = lock(state)?;
    let operations = read(state)?;
    if operations.iter().all(&keep) {
        return Ok(());
    }
    let replace = || {
        let frames = operations.iter().filter(|operation| keep(operation)).map(frame::encode);
        let content = frames.collect::<io::Result<Vec<_>>>()?.concat();
        let keep_access = |new: &File| copy_access(&file.metadata()?, new);
        PendingFile::write_in(state.path(), &[&content], Durability::Synced, keep_access)?
            .replace(&path)
    };
    replace().map_err(|error| Error::state(&path, error))
}

fn lock(state: &State) -> Result<(File, PathBuf)> {
    // A holder needs microseconds, unless it has been stopped.
    const PATIENCE: Duration = Duration::from_secs(10);
    let path = state.path().join(FILE);
    let backoff = Backoff::up_to(PATIENCE);
    loop {
        let file = state.open(FILE)?;
        let is_ours = || {
            Ok(range_lock::try_exclude(&file, range_lock::ALL)?
                && identity(&file.metadata()?) == identity(&fs::metadata(&path)?))
        };
        match is_ours() {
            Ok(true) => return Ok((file, path)),
            Ok(false) if backoff.pause() => {}
            Ok(false) => return Err(Error::io("lock", &path, io::ErrorKind::TimedOut.into())),
            Err(error) => return Err(Error::state(&path, error)),
        }
    }
}
