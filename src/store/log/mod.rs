//! The repository's log of operations: frames, appended in the order in which they happened.
//!
//! An append happens under a lock on the file, so frames never mix. A crash can leave a torn
//! frame, which readers skip, or repeat one, which they read once. Trimming replaces the file under
//! the same lock, so a writer checks that the file it has locked still has the name.
//!
//! Frames are written as version 2, which a release that knows only version 1 refuses. Such a
//! release could not read compressed content, and its `gc` would trim what ownership still needs.

mod index;
mod search;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read as _, Seek as _, Write as _};
use std::ops::Range;
use std::os::unix::fs::FileExt as _;
use std::path::PathBuf;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use self::index::Index;
pub(crate) use self::search::{Log, Moment, Query};
use super::frame;
use super::operation::{Id, Kind, Operation};
use crate::repo::discover::identity;
use crate::repo::state::{State, birth};
use crate::sys::{Backoff, Durability, PendingFile, disk, range_lock};
use crate::{Error, Result};

const FILE: &str = "log";
const VERSION: u8 = 2;

/// For an operation that its actor has just done, which makes that actor active.
pub(crate) fn append(state: &State, operation: &Operation) -> Result<()> {
    operation.actor.iter().for_each(|actor| super::presence::forget_ended(state, actor));
    append_on_behalf(state, operation)
}

/// For one whose actor may have ended since.
pub(crate) fn append_on_behalf(state: &State, operation: &Operation) -> Result<()> {
    let (mut file, path) = lock(state)?;
    let mut write = || {
        let (start, mut length) = (file.seek(io::SeekFrom::End(0))?, 0);
        frame::write_version(VERSION, operation, |piece| {
            length += piece.len() as u64;
            disk::write(&file, &path, piece)
        })?;
        Ok((start, length))
    };
    let written = write();
    let _ = range_lock::unlock(&file, range_lock::ALL);
    let (start, length) = written.map_err(|error| Error::state(&path, error))?;
    // A large change is not read back, which would double its memory. The next reader does that.
    if length < index::STRIDE && start % index::STRIDE + length >= index::STRIDE {
        let _ = Index::of(state, &file, 0);
    }
    Ok(())
}

/// The log's end at one moment. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Bookmark {
    /// The file's inode and birth, which trimming changes.
    file: (u64, u128),
    length: u64,
    /// No later operation has a smaller id.
    least_id: u64,
}

impl Bookmark {
    pub(crate) fn earlier(self, other: Self) -> Self {
        std::cmp::min_by_key(self, other, |one| (one.least_id, one.length))
    }

    pub(crate) fn now(state: &State) -> Self {
        fs::metadata(state.path().join(FILE)).map(|log| Self::at_end_of(&log)).unwrap_or_default()
    }

    fn at_end_of(log: &fs::Metadata) -> Self {
        Self { file: Self::file(log), length: log.len(), least_id: Id::new().number() >> 20 << 20 }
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
    read_on(state, bookmark).map(|(operations, _)| operations)
}

/// The same, with the bookmark at which to go on.
pub(crate) fn read_on(state: &State, bookmark: Bookmark) -> Result<(Vec<Operation>, Bookmark)> {
    let (mut least_id, mut next, mut start) = (bookmark.least_id, bookmark, 0);
    let bytes = tail(state, |log| {
        if Bookmark::file(log) == bookmark.file {
            (least_id, start) = (0, bookmark.length);
        }
        next = Bookmark { length: start, ..Bookmark::at_end_of(log) };
        start
    })?;
    let (mut operations, mut seen) = (Vec::new(), HashSet::new());
    for operation in scan(state, &bytes) {
        let (place, operation) = operation?;
        next.length = start + place.end as u64;
        let is_wanted = operation.id.number() >= least_id
            && operation.kind != Kind::Dropped
            && seen.insert(operation.id);
        operations.extend(is_wanted.then_some(operation));
    }
    Ok((operations, next))
}

/// The last operation that a reader has seen. Unlike a [`Bookmark`] it is exact after trimming too,
/// provided that [`trim`] is told of it.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Position {
    pub(crate) id: Id,
    /// Where its frame started.
    offset: u64,
}

/// Hands each operation after `position` to `visit`, and returns the position of the last.
pub(crate) fn follow(
    state: &State,
    position: Option<Position>,
    mut visit: impl FnMut(Operation),
) -> Result<Option<Position>> {
    let mut start = position.map_or(0, |position| position.offset);
    let mut bytes = tail(state, |_| start)?;
    // Where the last operation seen is in `bytes`, among its first few frames.
    let find = |bytes: &[u8], frames: usize| {
        let mut operations = scan(state, bytes).take(frames).flatten();
        let id = position?.id;
        operations.find(|(_, operation)| operation.id == id).map(|(place, _)| place)
    };
    let mut found = find(&bytes, 1);
    if position.is_some() && found.is_none() {
        (start, bytes) = (0, tail(state, |_| 0)?);
        found = find(&bytes, usize::MAX);
    }
    let at = |id: Id, place: usize| Position { id, offset: start + place as u64 };
    let skipped = found.as_ref().map_or(0, |place| place.end);
    let mut last = position.map(|seen| found.as_ref().map_or(seen, |to| at(seen.id, to.start)));
    for operation in scan(state, &bytes[skipped..]) {
        let (place, operation) = operation?;
        last = Some(at(operation.id, skipped + place.start));
        // Without the frame, as after a power cut, the ids' times have to decide.
        if found.is_some() || position.is_none_or(|seen| operation.id > seen.id) {
            visit(operation);
        }
    }
    Ok(last)
}

/// In bytes.
pub(crate) fn length(state: &State) -> u64 {
    fs::metadata(state.path().join(FILE)).map_or(0, |log| log.len())
}

/// How many of the log's bytes belong to no whole frame.
pub(crate) fn damaged_bytes(state: &State) -> Result<usize> {
    // Under the lock, so that no frame is half written.
    let _lock = (length(state) > 0).then(|| lock(state).ok());
    let bytes = tail(state, |_| 0)?;
    scan(state, &bytes).try_fold(bytes.len(), |rest, frame| Ok(rest - frame?.0.len()))
}

/// Rewrites a log that starts with a frame of version 1, so that older releases refuse it.
pub(crate) fn upgrade(state: &State) -> Result<()> {
    let mut start = [0; frame::MAGIC.len() + 1];
    let read = File::open(state.path().join(FILE)).and_then(|mut log| log.read_exact(&mut start));
    match (read, start) {
        (Ok(()), [.., 1]) => rewrite(state, Some),
        _ => Ok(()),
    }
}

/// Drops these operations. Those at a reader's [`Position`] leave their id behind.
pub(crate) fn trim(state: &State, dropped: &HashSet<Id>, positions: &HashSet<Id>) -> Result<()> {
    if dropped.is_empty() {
        return Ok(());
    }
    rewrite(state, |operation| {
        if !dropped.contains(&operation.id) && operation.kind != Kind::Dropped {
            return Some(operation);
        }
        positions.contains(&operation.id).then(|| Operation::dropped(operation.id))
    })
}

fn rewrite(state: &State, keep: impl Fn(Operation) -> Option<Operation>) -> Result<()> {
    let (lock, path) = lock(state)?;
    let (old, mut kept) = (tail(state, |_| 0)?, Vec::new());
    for operation in scan(state, &old) {
        kept.extend(keep(operation?.1));
    }
    // An empty log would not show its version.
    if kept.is_empty() {
        kept.push(Operation::dropped(Id::new()));
    }
    let replace = || {
        let mut content = Vec::new();
        for operation in &kept {
            frame::write_version(VERSION, operation, |piece| content.write_all(piece))?;
        }
        let set_access = |new: &File| state.adopt_as(new, FILE);
        PendingFile::write_in(state.path(), &[&content], Durability::Synced, set_access)?
            .replace(&path)
    };
    replace().map_err(|error| Error::state(&path, error))?;
    drop((lock, old, kept));
    // This makes the index of the new file, so that no search has to.
    Log::open(state).map(drop)
}

fn read_range(state: &State, log: &File, range: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    let read = log.read_exact_at(&mut bytes, range.start);
    read.map(|()| bytes).map_err(|error| Error::io("read", &state.path().join(FILE), error))
}

/// The log's bytes from the offset that `start` chooses. None if there is no log.
fn tail(state: &State, start: impl FnOnce(&fs::Metadata) -> u64) -> Result<Vec<u8>> {
    let (path, mut bytes) = (state.path().join(FILE), Vec::new());
    let read = File::open(&path).and_then(|mut file| {
        let log = file.metadata()?;
        state.restrict_if_exposed(FILE, &log);
        file.seek(io::SeekFrom::Start(start(&log)))?;
        file.read_to_end(&mut bytes)
    });
    match read {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("read", &path, error))
        }
        _ => Ok(bytes),
    }
}

fn scan(state: &State, bytes: &[u8]) -> impl Iterator<Item = Result<(Range<usize>, Operation)>> {
    let refuse = |why: frame::Unreadable| why.into_error(&state.path().join(FILE));
    frame::scan(VERSION, bytes).map(move |frame| frame.map_err(refuse))
}

fn lock(state: &State) -> Result<(File, PathBuf)> {
    // A holder needs microseconds, unless it has been stopped.
    const PATIENCE: Duration = Duration::from_secs(10);
    let path = state.path().join(FILE);
    let backoff = Backoff::up_to(PATIENCE);
    loop {
        let file = state.open(FILE)?;
        state.require_locks()?;
        let is_ours = || {
            let log = file.metadata()?;
            state.restrict_if_exposed(FILE, &log);
            Ok(range_lock::try_exclude(&file, range_lock::ALL)?
                && identity(&log) == identity(&fs::metadata(&path)?))
        };
        match is_ours() {
            Ok(true) => return Ok((file, path)),
            Ok(false) if backoff.pause() => {}
            Ok(false) => return Err(Error::io("lock", &path, io::ErrorKind::TimedOut.into())),
            Err(error) => return Err(Error::state(&path, error)),
        }
    }
}
