//! A checkout's count of bulk starts and ends.
//!
//! Only starts are stored. A bulk change raises a running flag with its number and *then* records
//! that number, so the epoch is twice the starts less the flags that still stand. An end is the
//! fall of a flag: death ends a change as surely as success does, and writes nothing. A reader
//! reads the count first and looks only at flags up to it, so the epoch never goes back.
//!
//! Only the innermost bulk change of a checkout starts at any one time, so one party writes.
//!
//! The record is not synced. The token holds the boot id instead, and against a re-created checkout
//! or a lost record it holds the folder's birth and a nonce.

use std::fs::File;
use std::io::{self, ErrorKind as Io};
use std::os::unix::fs::{FileExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};

use super::board::{Boards as _, Folders};
use super::flag;
use crate::repo::discover::{Chain, Root};
use crate::repo::state::{self, State};
use crate::{Error, ErrorKind, Result, printable, sys};

const FILE: &str = "epoch";
const TOKEN_DIGITS: usize = 32;

/// How often a checkout, and those around it, have started and ended bulk changes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Epoch {
    chain: Vec<PathBuf>,
    number: u64,
    token: String,
    is_changing: bool,
}

impl Epoch {
    /// The checkout's top folder.
    pub fn root(&self) -> &Path {
        &self.chain[self.chain.len() - 1]
    }

    /// The checkout and every checkout that encloses it, outermost first.
    pub fn chain(&self) -> &[PathBuf] {
        &self.chain
    }

    /// The count, summed over the chain. For people: compare the [`token`](Self::token).
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Opaque text that stays the same until a bulk change starts or ends, and never comes back.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Whether a bulk change was running.
    pub(crate) fn is_changing(&self) -> bool {
        self.is_changing
    }

    pub(crate) fn read(chain: &Chain) -> Result<Self> {
        // The folders are opened again, because the kernel does not report a descriptor's own
        // locks.
        let boards = Folders::open_to_look(chain.roots().iter().map(|root| root.path.as_path()))?;
        let mut digest = blake3::Hasher::new();
        digest.update(&sys::host::boot_id());
        let (mut number, mut is_changing) = (0u64, false);
        for (board, root) in chain.roots().iter().enumerate() {
            let record = Record::load(root, root == chain.own())?;
            let running = boards
                .list(board, flag::running(0..record.starts + 1))
                .map_err(|error| boards.failure(error))?;
            let count = (2 * record.starts).saturating_sub(running.len() as u64);
            number = number.saturating_add(count);
            is_changing |= !running.is_empty();

            let folder = boards
                .folder(board)
                .metadata()
                .map_err(|error| Error::lookup(&root.path, error))?;
            let (born, generation) = (
                state::birth(&folder).unwrap_or(0) as u64,
                sys::fs::generation(boards.folder(board)),
            );
            for fact in [
                folder.dev(),
                folder.ino(),
                born,
                generation.unwrap_or(0),
                record.nonce,
                record.starts,
                count,
            ] {
                digest.update(&fact.to_le_bytes());
            }
        }
        Ok(Self {
            chain: chain.paths(),
            number,
            is_changing,
            token: digest.finalize().to_hex()[..TOKEN_DIGITS].to_owned(),
        })
    }

    pub(crate) fn check_form(token: &str) -> Result<()> {
        if token.len() == TOKEN_DIGITS && token.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(());
        }
        let message = format!("`{}` is not an epoch token", printable::text(token));
        Err(Error::new(ErrorKind::Invalid, message, "Pass what `interlock epoch` prints."))
    }

    pub(crate) fn require(&self, token: &str) -> Result<()> {
        if self.token == token {
            return Ok(());
        }
        let message = format!(
            "the epoch of {} has moved on since that token was taken",
            printable::path(self.root())
        );
        Err(Error::new(
            ErrorKind::Stale,
            message,
            "Take a new token with `interlock epoch`, read the files again, and retry.",
        ))
    }
}

/// Records the start of the bulk change that holds `board`.
pub(super) fn start(root: &Root, boards: &Folders, board: usize) -> Result<()> {
    let state = State::of(root)?;
    let file = state.open(FILE)?;
    let before = Record::read(&file, &state)?.unwrap_or_else(Record::fresh);
    let record = Record { starts: before.starts + 1, ..before };
    boards
        .raise(board, flag::running(record.starts..record.starts + 1))
        .map_err(|error| boards.failure(error))?;
    file.write_all_at(&record.encode(), 0).map_err(|error| Error::state(state.path(), error))
}

/// On disk: `interlock-epoch`, a version byte, then starts, nonce and a check word, little-endian.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Record {
    starts: u64,
    nonce: u64,
}

impl Record {
    const MAGIC: &[u8; 15] = b"interlock-epoch";
    const VERSION: u8 = 1;
    const SIZE: usize = 40;

    fn fresh() -> Self {
        Self { starts: 0, nonce: sys::host::random() }
    }

    /// Stands for a damaged record: any later record differs from it, and so does any later damage.
    fn damaged_at(seconds: i64, nanos: i64) -> Self {
        Self { starts: 0, nonce: (seconds << 30 ^ nanos) as u64 }
    }

    /// Gives the checkout its nonce if it has none and that is possible.
    fn load(root: &Root, is_own: bool) -> Result<Self> {
        let state = State::of(root)?;
        let path = state.path().join(FILE);
        let opened = File::open(&path).or_else(|_| {
            let _ = state.create_file(FILE, &Self::fresh().encode());
            File::open(&path)
        });
        match opened {
            Ok(file) => match Self::read(&file, &state)? {
                Some(record) => Ok(record),
                None => Ok(file.metadata().map_or(Self::default(), |file| {
                    Self::damaged_at(file.ctime(), file.ctime_nsec())
                })),
            },
            Err(error)
                if error.kind() == Io::NotFound
                    || (error.kind() == Io::PermissionDenied && !is_own) =>
            {
                Ok(Self::default())
            }
            Err(error) => Err(Error::io("read", &path, error)),
        }
    }

    /// Returns `None` if the record is empty or damaged.
    fn read(file: &File, state: &State) -> Result<Option<Self>> {
        Self::read_with(|bytes| file.read_at(bytes, 0), state.path())
    }

    fn read_with(
        mut read: impl FnMut(&mut [u8]) -> io::Result<usize>,
        place: &Path,
    ) -> Result<Option<Self>> {
        let mut before = None;
        // A read can overlap a write, so bad bytes count as damage only if they are read twice.
        for _ in 0..100 {
            let mut bytes = [0; Self::SIZE];
            read(&mut bytes).map_err(|error| Error::io("read", place, error))?;
            if bytes.starts_with(Self::MAGIC) && bytes[Self::MAGIC.len()] > Self::VERSION {
                return Err(Error::newer_format(place));
            }
            let word =
                |at: usize| u64::from_le_bytes(std::array::from_fn(|index| bytes[at + index]));
            let record = Self { starts: word(16), nonce: word(24) };
            if record.encode() == bytes && record.starts < 1 << 58 {
                return Ok(Some(record));
            }
            if before.replace(bytes) == Some(bytes) {
                break;
            }
            std::thread::yield_now();
        }
        Ok(None)
    }

    fn encode(self) -> [u8; Self::SIZE] {
        let check = (self.starts ^ self.nonce.rotate_left(32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut bytes = [Self::VERSION; Self::SIZE];
        bytes[..Self::MAGIC.len()].copy_from_slice(Self::MAGIC);
        for (field, word) in bytes[16..].chunks_exact_mut(8).zip([self.starts, self.nonce, check]) {
            field.copy_from_slice(&word.to_le_bytes());
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_read_is_repeated_and_only_bytes_read_twice_are_damage() {
        let record = |starts| Record { starts, nonce: 7 };
        let torn = |starts| [&record(starts).encode()[..32], &record(0).encode()[32..]].concat();
        let read = |answers: &[&[u8]]| {
            let mut answers = answers.iter();
            let next = |bytes: &mut [u8]| io::Read::read(&mut &**answers.next().unwrap(), bytes);
            Record::read_with(next, Path::new("state")).unwrap()
        };
        assert_eq!(read(&[&torn(1), &torn(2), &record(2).encode()]), Some(record(2)));
        assert_eq!(read(&[&torn(1), &torn(2), &torn(2)]), None);
    }

    #[test]
    fn damage_at_another_time_is_another_record() {
        let now = 1_800_000_000;
        for (seconds, nanos) in [(now + 1, 0), (now, 1), (now + 1, 1), (now - 1, 999_999_999)] {
            assert_ne!(Record::damaged_at(now, 0), Record::damaged_at(seconds, nanos));
        }
    }
}
