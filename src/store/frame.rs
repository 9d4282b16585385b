//! One record on disk, so that damage and a later release's format are both noticed.
//!
//! A frame is `\xffILK`, a version byte, the body's length (64 bits, little-endian), the body in
//! Borsh, and the first 8 bytes of the body's BLAKE3 hash.

use std::path::Path;
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::repo::state;
use crate::sys::{self, disk};
use crate::{Error, ErrorKind, Result, printable};

pub(super) const MAGIC: &[u8; 4] = b"\xffILK";
const VERSION: u8 = 1;
const HEADER: usize = 13;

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
    let mut frame = [&MAGIC[..], &[VERSION], &[0; 8]].concat();
    record.serialize(&mut frame)?;
    let (length, check) = (frame.len() - HEADER, blake3::hash(&frame[HEADER..]));
    frame[HEADER - 8..HEADER].copy_from_slice(&(length as u64).to_le_bytes());
    frame.extend_from_slice(&check.as_bytes()[..8]);
    Ok(frame)
}

/// The record at the start of `bytes`, and what follows it.
pub(crate) fn decode<T: BorshDeserialize>(bytes: &[u8]) -> Result<(T, &[u8]), Unreadable> {
    let parts = || {
        let (&version, rest) = bytes.strip_prefix(MAGIC)?.split_first()?;
        let (length, rest) = rest.split_first_chunk()?;
        let (body, rest) =
            rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        let (check, rest) = rest.split_first_chunk::<8>()?;
        blake3::hash(body).as_bytes().starts_with(check).then_some((version, body, rest))
    };
    match parts().ok_or(Unreadable::Damaged)? {
        (VERSION, body, rest) => {
            Ok((borsh::from_slice(body).map_err(|_| Unreadable::Newer)?, rest))
        }
        _ => Err(Unreadable::Newer),
    }
}

/// The records of a file of appended frames, past any that are torn. An error is a newer one.
pub(super) fn scan<T: BorshDeserialize>(
    mut rest: &[u8],
) -> impl Iterator<Item = Result<T, Unreadable>> {
    std::iter::from_fn(move || {
        loop {
            let start = memchr::memmem::find(rest, MAGIC)?;
            let decoded = decode(&rest[start..]);
            rest = decoded.as_ref().map_or(&rest[start + 1..], |(_, after)| after);
            if !matches!(decoded, Err(Unreadable::Damaged)) {
                return Some(decoded.map(|(record, _)| record));
            }
        }
    })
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

pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_file_name(format!(".draft-{:x}", sys::host::random()));
    let write = || {
        disk::write(&disk::create(&draft, 0o600)?, &draft, bytes)?;
        state::hand_over(&draft);
        disk::sync(std::slice::from_ref(&draft))?;
        disk::rename(&draft, path)?;
        disk::sync(&Vec::from_iter(path.parent().map(Path::to_owned)))
    };
    write().map_err(|error| {
        let _ = fs::remove_file(&draft);
        Error::state(path, error)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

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
