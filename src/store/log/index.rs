//! Says which parts of the log a search can skip. It is a cache, in the file `log-index`.
//!
//! The log is cut into blocks of whole frames. For each, the index has the range of its ids and two
//! bytes of the hash of each path, folder and actor in it.
//!
//! **Invariant:** an index describes a prefix of the one log file that it names, and bytes that are
//! once in a log never change. So any index that was ever saved is right or is seen not to fit.
//! Writers need no lock: each replaces the file whole, and the loser of a race only costs a repeat.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Bookmark, FILE as LOG, scan};
use crate::repo::state::State;
use crate::store::frame;
use crate::store::operation::Operation;
use crate::sys::{Durability, PendingFile};
use crate::{Error, Result};

const FILE: &str = "log-index";
/// A block ends with the first frame that reaches this many bytes.
const BLOCK: u64 = 16 << 10;
/// Writers extend the index each time that the log has grown by this much.
pub(super) const STRIDE: u64 = 64 << 10;

pub(super) type Key = [u8; 2];

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Index {
    /// The log's inode and birth, which trimming changes.
    log: (u64, u128),
    /// The last bytes that it covers, which a power cut may have taken from the log.
    last_bytes: [u8; 8],
    pub(super) blocks: Vec<Block>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Block {
    pub(super) bytes: Range<u64>,
    pub(super) least_id: u64,
    pub(super) greatest_id: u64,
    /// Sorted, and joined into one string of bytes because that loads faster.
    keys: Vec<u8>,
}

impl Block {
    pub(super) fn may_have(&self, key: &Key) -> bool {
        self.keys.as_chunks().0.binary_search(key).is_ok()
    }
}

pub(super) fn key_of_path(path: &[u8]) -> Key {
    let hash = blake3::hash(path);
    [hash.as_bytes()[0], hash.as_bytes()[1]]
}

/// The unnamed user's name is empty.
pub(super) fn key_of_actor(name: &str) -> Key {
    key_of_path(&[b"\0", name.as_bytes()].concat())
}

impl Index {
    /// The index of `log`, extended and saved if more than `slack` bytes are not yet in it.
    pub(super) fn of(state: &State, log: &File, slack: u64) -> Result<Self> {
        let failure = |error| Error::io("read", &state.path().join(LOG), error);
        let found = log.metadata().map_err(failure)?;
        let identity = Bookmark::file(&found);
        let fits = |index: &Self| {
            index.log == identity
                && last_bytes(log, index.end()).is_ok_and(|bytes| bytes == index.last_bytes)
        };
        let stored = frame::load(&state.path().join(FILE)).ok().flatten().filter(fits);
        let mut index = stored.unwrap_or_else(|| Self { log: identity, ..Self::default() });
        let covered = index.end();
        if found.len().saturating_sub(covered) > slack {
            index.extend(state, log, found.len())?;
        }
        if index.end() > covered {
            index.last_bytes = last_bytes(log, index.end()).map_err(failure)?;
            // A reader may have no right to write, and has its answer all the same.
            let _ = index.save(state);
        }
        Ok(index)
    }

    pub(super) fn end(&self) -> u64 {
        self.blocks.last().map_or(0, |last| last.bytes.end)
    }

    /// Reads the log in pieces, since it may be far larger than a search should be.
    fn extend(&mut self, state: &State, log: &File, length: u64) -> Result<()> {
        let mut piece = 1 << 20;
        loop {
            let start = self.end();
            let end = length.min(start + piece);
            let bytes = super::read_range(state, log, start..end)?;
            let (mut ids, mut keys) = (BTreeSet::new(), BTreeSet::new());
            for frame in scan(state, &bytes) {
                let (place, operation) = frame?;
                ids.insert(operation.id.number());
                add_keys(&operation, &mut keys);
                let bytes = self.end()..start + place.end as u64;
                if bytes.end - bytes.start >= BLOCK {
                    self.blocks.push(Block {
                        bytes,
                        least_id: ids.first().copied().unwrap_or_default(),
                        greatest_id: std::mem::take(&mut ids).pop_last().unwrap_or_default(),
                        keys: std::mem::take(&mut keys).into_iter().flatten().collect(),
                    });
                }
            }
            if end == length {
                return Ok(());
            }
            // One frame may be larger than a piece.
            piece *= if self.end() == start { 2 } else { 1 };
        }
    }

    fn save(&self, state: &State) -> io::Result<()> {
        let set_access = |new: &File| state.adopt_as(new, FILE);
        let frame = frame::encode(self)?;
        PendingFile::write_in(state.path(), &[&frame], Durability::Unsynced, set_access)?
            .replace(&state.path().join(FILE))
    }
}

fn add_keys(operation: &Operation, keys: &mut BTreeSet<Key>) {
    let actor = operation.doer().unwrap_or_default();
    let parent = crate::store::presence::parent_of(actor);
    keys.extend([actor].into_iter().chain(parent).map(key_of_actor));
    for path in operation.changes.iter().map(|change| &change.path) {
        let ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
        keys.extend(ends.map(|end| key_of_path(&path[..end])));
    }
}

fn last_bytes(log: &File, end: u64) -> io::Result<[u8; 8]> {
    let mut bytes = [0; 8];
    log.read_exact_at(&mut bytes, end.saturating_sub(8)).map(|()| bytes)
}
