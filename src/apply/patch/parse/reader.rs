//! Reads a patch line by line, and recognises the lines at which a format starts.

use crate::git::convert::lines::Lines;
use crate::{Error, ErrorKind, printable};

/// A position in the patch. Copy it to look ahead.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub(super) input: &'a [u8],
    pub(super) lines: Lines<'a>,
}

impl<'a> Reader<'a> {
    pub(super) fn peek(&self) -> Option<&'a [u8]> {
        self.lines.peek().map(|line| line.text)
    }

    pub(super) fn advance(&mut self) {
        self.lines.next();
    }

    /// Returns the position one line further.
    pub(super) fn following(mut self) -> Self {
        self.advance();
        self
    }

    pub(super) fn sees(&self, prefix: &str) -> bool {
        self.lines.rest.starts_with(prefix.as_bytes())
    }

    pub(super) fn sees_diff(&self) -> bool {
        self.sees("diff --git ") || self.sees_plain_diff()
    }

    pub(super) fn sees_plain_diff(&self) -> bool {
        self.sees("--- ") && self.following().sees("+++ ")
    }

    pub(super) fn sees_envelope(&self) -> bool {
        self.peek().is_some_and(|line| line.trim_ascii() == b"*** Begin Patch")
    }

    /// Consumes a line that starts with `prefix`, and gives the rest of it.
    pub(super) fn take(&mut self, prefix: &str) -> Option<&'a [u8]> {
        self.sees(prefix).then(|| self.lines.next())??.text.get(prefix.len()..)
    }

    pub(super) fn skip_blank_lines(&mut self) {
        while self.peek().is_some_and(|line| line.trim_ascii().is_empty()) {
            self.advance();
        }
    }

    pub(super) fn line_number(&self) -> usize {
        let read = Lines::new(self.input).up_to(self.lines);
        memchr::memchr_iter(b'\n', read).count() + 1
    }

    /// Returns an error about the line at this position.
    pub(super) fn malformed(&self, problem: &str, hint: &str) -> Error {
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

pub(super) fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse().ok()
}

pub(super) fn is_fence(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    line.starts_with(b"```") || line.starts_with(b"~~~")
}
