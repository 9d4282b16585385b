//! The steps between a file as Git stores it and as it stands on disk.
//!
//! Towards the disk they are `ident`, line endings, encoding, filter; back, the reverse.

pub(crate) mod attributes;
pub(crate) mod encoding;
mod filter;
pub(crate) mod lines;
pub(super) mod sources;

use bstr::ByteSlice as _;

use self::encoding::Encoding;
use self::filter::{Direction, Filter};
use self::lines::Ending;
use super::RepoPath;
use super::blob::ObjectFormat;
use crate::Result;

/// Whether Git stores a file with LF, whatever it has on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Normalize {
    #[default]
    Never,
    IfText,
    Always,
}

/// What Git's attributes and settings ask for one path. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Conversion {
    normalize: Normalize,
    crlf: bool,
    ident: Option<ObjectFormat>,
    encoding: Option<Encoding>,
    filter: Option<Filter>,
    is_indivisible: bool,
}

impl Conversion {
    /// For a patch that was written from the file on disk, not from what Git stores.
    pub(crate) fn without_rewriting(self) -> Self {
        Self { ident: None, filter: None, ..self }
    }

    /// Whether a file can move between two paths with its bytes as they are.
    pub(crate) fn stores_like(&self, other: &Self) -> bool {
        (self.ident, self.encoding, &self.filter) == (other.ident, other.encoding, &other.filter)
    }

    /// Whether two sides' changes may be merged line by line, as the `merge` attribute says.
    pub(crate) fn merges_by_line(&self) -> bool {
        !self.is_indivisible
    }

    /// Where Git only guesses that a file is text, it leaves alone one that it has stored with CRLF.
    fn keeps_endings_of(&self, stored: &[u8]) -> bool {
        self.normalize == Normalize::IfText
            && stored.contains_str("\r\n")
            && looks_like_text(stored)
    }

    pub(crate) fn writes_crlf(&self) -> bool {
        self.crlf
    }

    pub(crate) fn has_encoding(&self) -> bool {
        self.encoding.is_some()
    }

    /// Undoes every step but the line endings, which an edit keeps line by line. Learns the
    /// file's byte order, for [`wrap`](Self::wrap).
    pub(crate) fn unwrap(&mut self, path: &RepoPath, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        if let Some(filter) = &self.filter {
            bytes = filter.run(Direction::Clean, path, bytes)?;
        }
        if let Some(encoding) = &mut self.encoding {
            if let Encoding::Wide { bom: true, .. } = encoding {
                *encoding = Encoding::by_bom(&bytes).unwrap_or(*encoding);
            }
            bytes = encoding.read(path, &bytes)?;
        }
        if self.ident.is_some() {
            bytes = replace_idents(&bytes, b"$Id$");
        }
        Ok(bytes)
    }

    /// The inverse of [`unwrap`](Self::unwrap).
    pub(crate) fn wrap(&self, path: &RepoPath, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        if let Some(format) = self.ident {
            let id = format.id(&self.stored_endings(bytes.clone()));
            bytes = replace_idents(&bytes, format!("$Id: {id} $").as_bytes());
        }
        if let Some(encoding) = self.encoding.filter(|_| !bytes.is_empty()) {
            bytes = encoding.write(path, &bytes)?;
        }
        match &self.filter {
            Some(filter) => filter.run(Direction::Smudge, path, bytes),
            None => Ok(bytes),
        }
    }

    /// Unwrapped content with the endings that Git would store.
    pub(crate) fn stored_endings(&self, bytes: Vec<u8>) -> Vec<u8> {
        match self.normalize {
            Normalize::Never => bytes,
            Normalize::IfText if !looks_like_text(&bytes) => bytes,
            _ => lines::with_lf(&bytes).into_owned(),
        }
    }

    /// The bytes on disk for content that is new as a whole.
    pub(crate) fn check_out(&self, path: &RepoPath, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let sure = || !bytes.contains(&b'\r') && looks_like_text(&bytes);
        if self.crlf && (self.normalize == Normalize::Always || sure()) {
            bytes = lines::with_ending(&bytes, Ending::CrLf);
        }
        self.wrap(path, bytes)
    }
}

/// The test behind `text=auto`: no NUL, no lone CR, and few control codes.
fn looks_like_text(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_suffix(b"\x1a").unwrap_or(bytes);
    let (mut printable, mut control) = (0_usize, 0_usize);
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            0 => return false,
            b'\r' if bytes.get(at + 1) != Some(&b'\n') => return false,
            b'\r' | b'\n' => {}
            0x08 | b'\t' | 0x0c | 0x1b => printable += 1,
            _ if byte.is_ascii_control() => control += 1,
            _ => printable += 1,
        }
    }
    control <= printable / 128
}

/// Puts `keyword` in place of each `$Id$` and each one-line `$Id: word $`. Several words are
/// another system's keyword, which could not be written back.
fn replace_idents(mut rest: &[u8], keyword: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(rest.len());
    while let Some((before, after)) = rest.split_once_str("$Id") {
        replaced.extend_from_slice(before);
        let ours = |value: &[u8]| match value {
            [] => true,
            [b':', word @ ..] => !word.contains(&b'\n') && !word.trim_ascii().contains(&b' '),
            _ => false,
        };
        let (written, next) = match after.split_once_str("$") {
            Some((value, next)) if ours(value) => (keyword, next),
            _ => (&b"$Id"[..], after),
        };
        replaced.extend_from_slice(written);
        rest = next;
    }
    replaced.extend_from_slice(rest);
    replaced
}
