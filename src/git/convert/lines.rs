//! Lines and their endings.

use std::borrow::Cow;

use bstr::ByteSlice as _;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Lf,
    CrLf,
    Cr,
}

impl Ending {
    pub(crate) fn bytes(self) -> &'static [u8] {
        match self {
            Self::Lf => b"\n",
            Self::CrLf => b"\r\n",
            Self::Cr => b"\r",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Line<'a> {
    pub(crate) text: &'a [u8],
    /// Only a last line has none.
    pub(crate) ending: Option<Ending>,
}

/// The lines of a text, which can say what is left of it.
#[derive(Clone, Copy)]
pub(crate) struct Lines<'a> {
    pub(crate) rest: &'a [u8],
    /// Whether a CR with no LF after it ends a line. For Git it never does.
    pub(crate) split_at_cr: bool,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Self {
        Self { rest: text, split_at_cr: false }
    }

    pub(crate) fn peek(mut self) -> Option<Line<'a>> {
        self.next()
    }

    /// The bytes between this position and a later one.
    pub(crate) fn up_to(self, later: Self) -> &'a [u8] {
        &self.rest[..self.rest.len() - later.rest.len()]
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = Line<'a>;

    fn next(&mut self) -> Option<Line<'a>> {
        let rest = self.rest;
        if rest.is_empty() {
            return None;
        }
        let found = if self.split_at_cr {
            memchr::memchr2(b'\n', b'\r', rest)
        } else {
            memchr::memchr(b'\n', rest)
        };
        let (length, ending) = match found {
            None => (rest.len(), None),
            Some(at) if rest[at..].starts_with(b"\r\n") => (at, Some(Ending::CrLf)),
            Some(at) if rest[at] == b'\r' => (at, Some(Ending::Cr)),
            Some(at) if rest[..at].ends_with(b"\r") => (at - 1, Some(Ending::CrLf)),
            Some(at) => (at, Some(Ending::Lf)),
        };
        self.rest = &rest[length + ending.map_or(0, |ending| ending.bytes().len())..];
        let text = &rest[..length];
        Some(Line { text, ending })
    }
}

/// Joins lines. An ending is written only once it is known that the line needs one.
pub(crate) struct Joiner {
    bytes: Vec<u8>,
    owed: Option<Ending>,
}

impl Joiner {
    pub(crate) fn with_capacity(capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity), owed: None }
    }

    pub(crate) fn push(&mut self, text: &[u8], ending: Ending) {
        if let Some(owed) = self.owed.replace(ending) {
            self.bytes.extend_from_slice(owed.bytes());
        }
        self.bytes.extend_from_slice(text);
    }

    pub(crate) fn finish(mut self, final_newline: bool) -> Vec<u8> {
        if let Some(owed) = self.owed.filter(|_| final_newline) {
            self.bytes.extend_from_slice(owed.bytes());
        }
        self.bytes
    }
}

/// The text with every CRLF as LF.
pub(crate) fn with_lf(text: &[u8]) -> Cow<'_, [u8]> {
    if text.contains_str("\r\n") { text.replace("\r\n", "\n").into() } else { text.into() }
}

/// The text with every LF and CRLF as `ending`.
pub(crate) fn with_ending(text: &[u8], ending: Ending) -> Vec<u8> {
    let mut joined = Joiner::with_capacity(text.len());
    Lines::new(text).for_each(|line| joined.push(line.text, ending));
    joined.finish(text.ends_with(b"\n"))
}
