//! Tells the formats apart, and finds the patch in what surrounds it.

mod diff;
mod diff_hunk;
mod envelope;
pub(super) mod json;
mod names;

use std::borrow::Cow;

use bstr::ByteSlice as _;

use super::change::{Change, Name};
use super::{MAX_CHANGES, check_size, past_limit};
use crate::apply::content::encoding::{Encoding, UTF8_BOM};
use crate::apply::content::lines::Lines;
use crate::{Error, ErrorKind, Result, printable};

type Parsed<'a> = Change<'a, Name<'a>>;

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
        if envelope::starts(line) {
            return envelope::parse(start);
        } else if diff::starts(reader) {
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

fn is_fence(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    line.starts_with(b"```") || line.starts_with(b"~~~")
}

fn push<'a>(changes: &mut Vec<Parsed<'a>>, change: Parsed<'a>) -> Result<()> {
    if changes.len() == MAX_CHANGES {
        return Err(past_limit("it changes more than 250,000 files"));
    }
    changes.push(change);
    Ok(())
}

/// A position in the patch. Copy it to look ahead.
#[derive(Clone, Copy)]
struct Reader<'a> {
    input: &'a [u8],
    lines: Lines<'a>,
}

impl<'a> Reader<'a> {
    fn peek(&self) -> Option<&'a [u8]> {
        self.lines.peek().map(|line| line.text)
    }

    fn advance(&mut self) {
        self.lines.next();
    }

    /// The position one line further.
    fn following(mut self) -> Self {
        self.advance();
        self
    }

    fn sees(&self, prefix: &str) -> bool {
        self.lines.rest.starts_with(prefix.as_bytes())
    }

    /// Consumes a line that starts with `prefix`, and gives the rest of it.
    fn take(&mut self, prefix: &str) -> Option<&'a [u8]> {
        self.sees(prefix).then(|| self.lines.next())??.text.get(prefix.len()..)
    }

    fn skip_blank_lines(&mut self) {
        while self.peek().is_some_and(|line| line.trim_ascii().is_empty()) {
            self.advance();
        }
    }

    fn line_number(&self) -> usize {
        let read = Lines::new(self.input).up_to(self.lines);
        memchr::memchr_iter(b'\n', read).count() + 1
    }

    /// An error about the line at this position.
    fn malformed(&self, problem: &str, hint: &str) -> Error {
        let message = match self.peek() {
            None => format!("at the end of the patch: {problem}"),
            Some(line) => {
                let excerpt = printable::text(&line[..line.len().min(120)]);
                format!("line {} of the patch: {problem}: {excerpt}", self.line_number())
            }
        };
        Error::new(ErrorKind::Invalid, message, hint)
    }
}

fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}
