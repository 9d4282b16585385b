//! Tells the formats apart, and finds the patch in what surrounds it.

mod diff;
mod diff_hunk;
mod envelope;
mod json;
mod names;
mod reader;

use std::borrow::Cow;

use bstr::ByteSlice as _;

use self::reader::Reader;
use super::change::Parsed;
use super::limits::check_size;
use crate::git::convert::encoding::{Encoding, UTF8_BOM};
use crate::git::convert::lines::Lines;
use crate::{Error, ErrorKind, Result};

/// Undoes saving as UTF-16 or UTF-32, or with CR alone between lines. Borrows otherwise.
pub(crate) fn decode(input: &[u8]) -> Result<Cow<'_, [u8]>> {
    check_size(input.len())?;
    let unmarked = |big_endian| Encoding::Wide { unit: 2, big_endian, bom: false };
    let wide = Encoding::by_bom(input).or(match input {
        [1..=255, 0, 1..=255, 0, ..] => Some(unmarked(false)),
        [0, 1..=255, 0, 1..=255, ..] => Some(unmarked(true)),
        _ => None,
    });
    let text: Cow<'_, [u8]> = match wide.map(|encoding| encoding.decode(input)) {
        None => input.into(),
        Some(Some(text)) => text.into_bytes().into(),
        Some(None) => {
            return Err(Error::new(
                ErrorKind::Invalid,
                "the patch starts as UTF-16 or UTF-32, but is malformed",
                "Save it again as UTF-8; `git diff --output=FILE` does so in any shell.",
            ));
        }
    };
    if text.find_byte(b'\n').is_none() && text.contains(&b'\r') {
        return Ok(text.replace("\r", "\n").into());
    }
    Ok(text)
}

pub(super) fn changes(input: &[u8]) -> Result<Vec<Parsed<'_>>> {
    check_size(input.len())?;
    let input = input.strip_prefix(UTF8_BOM).unwrap_or(input);
    let start = Reader { input, lines: Lines::new(input) };
    // No line of JSON can look like the start of another format, so those are sought first.
    let (mut reader, mut json_start) = (start, None);
    while let Some(line) = reader.peek() {
        if reader.sees_envelope() {
            return envelope::parse(start);
        } else if reader.sees_diff() {
            return diff::parse(start);
        } else if json_start.is_none() && json::starts(line) {
            json_start = Some(reader);
        }
        reader.advance();
    }
    json_start.map_or_else(|| Err(no_patch(input)), json::parse)
}

fn no_patch(input: &[u8]) -> Error {
    let message = if input.trim_ascii().is_empty() {
        "the patch is empty"
    } else if input.contains_str("\x1b[") {
        "the input holds colour codes, and no patch without them"
    } else {
        "the input holds no patch that names a file"
    };
    Error::new(
        ErrorKind::Invalid,
        message,
        "Give the output of `git diff --binary --no-color` or `diff -u`, a `*** Begin Patch` envelope, or JSON edits, not indented.",
    )
}
