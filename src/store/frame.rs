//! One record on disk, so that damage and a later release's format are both noticed.
//!
//! A frame is `\xffILK`, a version byte, the body's length (64 bits, little-endian), the body in
//! Borsh, and the first 8 bytes of the body's BLAKE3 hash.

use std::io::{Read as _, Write as _};
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::Path;
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::repo::state::State;
use crate::sys::{Durability, atomic_write};
use crate::{Error, ErrorKind, Result, printable};

pub(super) const MAGIC: &[u8; 4] = b"\xffILK";
/// Of every record but those of the log and some of workers.
pub(super) const VERSION: u8 = 1;
const HEADER: usize = 13;
const PIECE: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unreadable {
    Damaged,
    Newer,
}

impl Unreadable {
    pub(crate) fn into_error(self, path: &Path) -> Error {
        match self {
            Self::Newer => Error::newer_format(path),
            Self::Damaged => {
                let hint = format!(
                    "Restore it from a backup, or give it up with `rm {}`.",
                    printable::pasteable(path)
                );
                Error::new(ErrorKind::Io, format!("{} is damaged", printable::path(path)), hint)
            }
        }
    }
}

pub(crate) fn encode(record: &impl BorshSerialize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::new();
    write(record, |piece| frame.write_all(piece)).map(|()| frame)
}

/// Hands the frame to `emit`: a small one whole, and a large one in pieces.
pub(crate) fn write(
    record: &impl BorshSerialize,
    emit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    write_version(VERSION, record, emit)
}

pub(crate) fn write_version(
    version: u8,
    record: &impl BorshSerialize,
    mut emit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let length = borsh::object_length(record)? as u64;
    let piece = [&MAGIC[..], &[version], &length.to_le_bytes()].concat();
    let mut body = Body { piece, unhashed: HEADER, hasher: blake3::Hasher::new(), emit: &mut emit };
    record.serialize(&mut body)?;
    let check = body.hasher.update(&body.piece[body.unhashed..]).finalize();
    body.piece.extend_from_slice(&check.as_bytes()[..8]);
    (body.emit)(&body.piece)
}

struct Body<'a> {
    piece: Vec<u8>,
    /// Where the body starts in `piece`.
    unhashed: usize,
    hasher: blake3::Hasher,
    emit: &'a mut dyn FnMut(&[u8]) -> io::Result<()>,
}

impl io::Write for Body<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() >= PIECE {
            self.flush()?;
        }
        self.piece.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.hasher.update(&self.piece[std::mem::take(&mut self.unhashed)..]);
        (self.emit)(&self.piece).map(|()| self.piece.clear())
    }
}

/// The record at the start of `bytes`, and what follows it.
pub(crate) fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Result<(T, &[u8]), Unreadable> {
    decode_up_to(VERSION, bytes)
}

pub(crate) fn decode_up_to<T: BorshDeserialize>(
    newest: u8,
    bytes: &[u8],
) -> Result<(T, &[u8]), Unreadable> {
    let checked =
        split(bytes).filter(|frame| blake3::hash(frame.body).as_bytes()[..8] == *frame.check);
    match checked.ok_or(Unreadable::Damaged)? {
        Parts { version, body, rest, .. } if (1..=newest).contains(&version) => {
            Ok((borsh::from_slice(body).map_err(|_| Unreadable::Newer)?, rest))
        }
        _ => Err(Unreadable::Newer),
    }
}

/// A frame that has not been checked, and what follows it.
struct Parts<'a> {
    version: u8,
    body: &'a [u8],
    check: &'a [u8; 8],
    rest: &'a [u8],
}

fn split(bytes: &[u8]) -> Option<Parts<'_>> {
    let (&version, rest) = bytes.strip_prefix(MAGIC)?.split_first()?;
    let (length, rest) = rest.split_first_chunk()?;
    let (body, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
    let (check, rest) = rest.split_first_chunk()?;
    Some(Parts { version, body, check, rest })
}

/// The records of a file of appended frames, each with its place, past any that are torn. An error
/// is one whose version is above `newest`.
pub(super) fn scan<T: BorshDeserialize>(
    newest: u8,
    bytes: &[u8],
) -> impl Iterator<Item = Result<(Range<usize>, T), Unreadable>> {
    scan_where(newest, bytes, |_| true)
}

/// The same, without those whose unchecked body `may_match` turns down.
pub(super) fn scan_where<T: BorshDeserialize>(
    newest: u8,
    bytes: &[u8],
    may_match: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = Result<(Range<usize>, T), Unreadable>> {
    let (magic, mut next) = (memchr::memmem::Finder::new(MAGIC), 0);
    std::iter::from_fn(move || {
        loop {
            let start = next + magic.find(&bytes[next..])?;
            if split(&bytes[start..])
                .is_some_and(|one| one.version <= newest && !may_match(one.body))
            {
                // Not by its length, which reaches into the next frames if this one is torn.
                next = start + 1;
                continue;
            }
            let decoded = decode_up_to(newest, &bytes[start..]);
            next = decoded.as_ref().map_or(start + 1, |(_, after)| bytes.len() - after.len());
            if !matches!(decoded, Err(Unreadable::Damaged)) {
                return Some(decoded.map(|(record, _)| (start..next, record)));
            }
        }
    })
}

/// Reads one frame from where `file` is, and no further.
pub(crate) fn read_next(file: &fs::File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(HEADER as u64).read_to_end(&mut bytes)?;
    let length = bytes.last_chunk().map_or(0, |length| u64::from_le_bytes(*length));
    let rest = length.saturating_add(8).min(file.metadata()?.len());
    bytes.reserve(rest as usize);
    file.take(rest).read_to_end(&mut bytes).map(|_| bytes)
}

/// A file that is one frame. `None` if there is none.
pub(crate) fn load<T: BorshDeserialize>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Ok(bytes) => {
            decode(&bytes).map(|(record, _)| Some(record)).map_err(|why| why.into_error(path))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path, error)),
    }
}

/// Replaces the file in one step, durably, for its owner's eyes only.
pub(crate) fn save(path: &Path, record: &impl BorshSerialize) -> Result<()> {
    replace(path, &encode(record).map_err(|error| Error::state(path, error))?)
}

/// Writes a record in place and unsynced. A reader may find it damaged, and then takes it for absent.
pub(crate) fn put(
    state: &State,
    folder: &str,
    name: &str,
    record: &impl BorshSerialize,
) -> Result<()> {
    let path = state.create_folder(folder)?.join(name);
    let write = || {
        // Not truncated, which would make ext4 flush it. What follows a frame is ignored.
        let mut options = fs::File::options();
        let mut file = options.write(true).create(true).truncate(false).mode(0o600).open(&path)?;
        state.adopt_as(&file, folder)?;
        file.write_all(&encode(record)?)
    };
    write().map_err(|error| Error::state(&path, error))
}

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    atomic_write(path, bytes, Durability::Synced).map_err(|error| Error::state(path, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_frame_comes_in_pieces() {
        let (record, mut pieces) = (Vec::from_iter(0..50_000_u32), Vec::new());
        write(&record, |piece| {
            pieces.push(piece.to_vec());
            Ok(())
        })
        .unwrap();
        assert_eq!(pieces.len(), 4);
        assert_eq!(decode(&pieces.concat()), Ok((record, &[][..])));
    }

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        let frame = encode(&String::from("record")).unwrap();
        assert_eq!(decode::<String>(&frame), Ok(("record".into(), &[][..])));
        for at in 0..frame.len() {
            let mut changed = frame.clone();
            changed[at] ^= 2;
            let expected = if at == MAGIC.len() { Unreadable::Newer } else { Unreadable::Damaged };
            assert_eq!(decode::<String>(&changed), Err(expected));
            assert_eq!(decode::<String>(&frame[..at]), Err(Unreadable::Damaged));
        }
    }
}
