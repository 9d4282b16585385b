//! One JSON edit, with its strings still escaped as they are in the patch.

use std::borrow::Cow;

use base64::Engine as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{Error, ErrorKind, Result, printable};

#[derive(Debug)]
pub(super) struct Edit<'a> {
    pub(super) expect: Option<Expect>,
    pub(super) action: Action<'a>,
}

/// What must be at the path before the patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Expect {
    Absent,
    Hash(blake3::Hash),
}

#[derive(Debug)]
pub(super) enum Action<'a> {
    Write(Text<'a>),
    WriteBase64(Text<'a>),
    Replace {
        old: Text<'a>,
        new: Text<'a>,
        all: bool,
    },
    /// A deletion or a rename.
    KeepContent,
}

/// What is between the quotes of a string. It is unescaped only when its file's turn comes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Text<'a>(&'a str);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        let inside = raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"'));
        inside.map(Self).ok_or_else(|| serde::de::Error::custom("expected a string"))
    }
}

impl<'a> Text<'a> {
    pub(super) fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Unescapes the string. It works in pieces, because `serde_json` would hold a large string twice.
    pub(super) fn bytes(self) -> Result<Cow<'a, [u8]>> {
        if !self.0.contains('\\') {
            return Ok(self.0.as_bytes().into());
        }
        let (mut rest, mut bytes) = (self.0, Vec::with_capacity(self.0.len()));
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(piece_length(rest));
            let text: String = serde_json::from_str(&format!("\"{piece}\"")).map_err(|_| {
                invalid(
                    "a string holds half of a surrogate pair",
                    "Use `content_base64` for bytes that are not UTF-8.",
                )
            })?;
            bytes.extend_from_slice(text.as_bytes());
        }
        Ok(bytes.into())
    }

    pub(super) fn base64(self) -> Result<Vec<u8>> {
        let mut letters = self.bytes()?;
        if letters.iter().any(u8::is_ascii_whitespace) {
            letters.to_mut().retain(|letter| !letter.is_ascii_whitespace());
        }
        base64::engine::general_purpose::STANDARD.decode(letters).map_err(|cause| {
            invalid(
                &format!("`content_base64` is malformed: {cause}"),
                "Use the standard alphabet, with padding.",
            )
        })
    }
}

/// Returns a length of about 64 KiB that splits no character, escape or surrogate pair.
fn piece_length(escaped: &str) -> usize {
    let (bytes, mut length) = (escaped.as_bytes(), 0);
    while length < bytes.len() && (length < 1 << 16 || !escaped.is_char_boundary(length)) {
        length += match bytes[length..] {
            [
                b'\\',
                b'u',
                b'd' | b'D',
                b'8' | b'9' | b'a' | b'b' | b'A' | b'B',
                _,
                _,
                b'\\',
                b'u',
                ..,
            ] => 12,
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => 1,
        };
    }
    length.min(bytes.len())
}

pub(super) fn invalid(problem: &str, hint: &str) -> Error {
    Error::new(ErrorKind::Invalid, format!("JSON edits: {}", printable::text(problem)), hint)
}
