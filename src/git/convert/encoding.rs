//! Text encodings other than UTF-8, read only where writing gives the same bytes back.

use crate::git::RepoPath;
use crate::{Error, ErrorKind, Result};

pub(crate) const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    /// UTF-16 or UTF-32, by the bytes in one unit.
    Wide {
        unit: usize,
        big_endian: bool,
        bom: bool,
    },
    Latin1,
    Legacy(&'static encoding_rs::Encoding),
}

impl Encoding {
    /// A value of the `working-tree-encoding` attribute.
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        let mut plain = name.to_ascii_uppercase();
        plain.retain(|byte| !b"-_".contains(byte));
        let (unit, order) = match plain.split_at_checked(5) {
            Some((b"UTF16", order)) => (2, order),
            Some((b"UTF32", order)) => (4, order),
            _ if plain == b"LATIN1" || plain == b"ISO88591" => return Some(Self::Latin1),
            _ => {
                return encoding_rs::Encoding::for_label(name)
                    .filter(|found| found.output_encoding() == *found)
                    .or((plain == b"CP932").then_some(encoding_rs::SHIFT_JIS))
                    .map(Self::Legacy);
            }
        };
        matches!(order, b"" | b"LE" | b"BE" | b"LEBOM" | b"BEBOM").then(|| Self::Wide {
            unit,
            big_endian: order.starts_with(b"BE"),
            bom: order.len() != 2,
        })
    }

    /// UTF-16 or UTF-32, if the bytes start with its mark.
    pub(crate) fn by_bom(bytes: &[u8]) -> Option<Self> {
        let (unit, big_endian) = match bytes {
            [0xff, 0xfe, 0, 0, ..] => (4, false),
            [0, 0, 0xfe, 0xff, ..] => (4, true),
            [0xff, 0xfe, ..] => (2, false),
            [0xfe, 0xff, ..] => (2, true),
            _ => return None,
        };
        Some(Self::Wide { unit, big_endian, bom: true })
    }

    /// Windows' superset of Latin-1, if the bytes go beyond ASCII but never as UTF-8 does.
    pub(crate) fn single_byte(bytes: &[u8]) -> Option<Self> {
        let foreign =
            !bytes.is_ascii() && bytes.utf8_chunks().all(|chunk| chunk.valid().is_ascii());
        foreign.then_some(Self::Legacy(encoding_rs::WINDOWS_1252))
    }

    /// The text, unless the bytes are malformed or would not survive being written back.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<String> {
        match self {
            Self::Wide { unit, big_endian, bom } => {
                if !bytes.len().is_multiple_of(unit) {
                    return None;
                }
                let shift_in = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
                let mut units = bytes.chunks(unit).map(|bytes| match big_endian {
                    true => bytes.iter().fold(0, shift_in),
                    false => bytes.iter().rfold(0, shift_in),
                });
                if bom && units.next().is_some_and(|mark| mark != 0xfeff) {
                    return None;
                }
                match unit {
                    2 => {
                        char::decode_utf16(units.map(|unit| unit as u16)).map(Result::ok).collect()
                    }
                    _ => units.map(char::from_u32).collect(),
                }
            }
            Self::Latin1 => Some(bytes.iter().copied().map(char::from).collect()),
            Self::Legacy(encoding) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(bytes)?;
                (*encoding.encode(&text).0 == *bytes).then(|| text.into_owned())
            }
        }
    }

    /// The bytes of UTF-8 text, unless this encoding cannot hold it.
    pub(crate) fn encode(self, text: &[u8]) -> Option<Vec<u8>> {
        let text = str::from_utf8(text).ok()?;
        match self {
            Self::Wide { unit, big_endian, bom } => {
                let mut bytes = Vec::with_capacity((text.len() + 1) * unit);
                let mut push = |value: u32| match big_endian {
                    true => bytes.extend_from_slice(&value.to_be_bytes()[4 - unit..]),
                    false => bytes.extend_from_slice(&value.to_le_bytes()[..unit]),
                };
                if bom {
                    push(0xfeff);
                }
                match unit {
                    2 => text.encode_utf16().map(u32::from).for_each(push),
                    _ => text.chars().map(u32::from).for_each(push),
                }
                Some(bytes)
            }
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect(),
            Self::Legacy(encoding) => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
        }
    }

    /// [`decode`](Self::decode), with an error that names the file.
    pub(crate) fn read(self, path: &RepoPath, bytes: &[u8]) -> Result<Vec<u8>> {
        self.decode(bytes).map(String::into_bytes).ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                format!("{path} is not valid {}", self.name()),
                "Repair the file or its `working-tree-encoding` attribute, or replace it whole with a JSON `write`.",
            )
        })
    }

    /// [`encode`](Self::encode), with an error that names the file.
    pub(crate) fn write(self, path: &RepoPath, text: &[u8]) -> Result<Vec<u8>> {
        self.encode(text).ok_or_else(|| {
            Error::new(
                ErrorKind::Invalid,
                format!("{path} is in {}, which cannot hold the new text", self.name()),
                "Use only characters that this encoding has, or convert the file to UTF-8 first.",
            )
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Wide { unit: 2, .. } => "UTF-16",
            Self::Wide { .. } => "UTF-32",
            Self::Latin1 => "Latin-1",
            Self::Legacy(encoding) => encoding.name(),
        }
    }
}
