//! A hunk, read straight from the bytes of the patch.

use std::iter;

use crate::git::convert::lines::{Ending, Line, Lines};

#[derive(Clone, Copy, Debug)]
pub(super) struct Hunk<'a> {
    /// Its lines, with their signs.
    pub(super) body: &'a [u8],
    /// The text after `@@`, trimmed. Empty if there is none.
    pub(super) anchor: &'a [u8],
    /// The number of lines that the patch says come before it.
    pub(super) start: Option<u32>,
    /// The patch says that it reaches the end of the file.
    pub(super) at_end: bool,
    /// One CR at the end of a line is the patch's own, and not the file's.
    pub(super) saved_with_crlf: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Context,
    Removed,
    Added,
}

/// Changed lines with no context between them.
#[derive(Clone, Copy)]
pub(super) struct Run<'a> {
    /// The old lines before it in its hunk.
    pub(super) offset: usize,
    pub(super) removed: usize,
    pub(super) added: usize,
    pub(super) lines: Hunk<'a>,
}

impl<'a> Hunk<'a> {
    pub(super) fn lines(mut self) -> impl Iterator<Item = (Sign, Line<'a>)> {
        iter::from_fn(move || self.take_line())
    }

    pub(super) fn old_lines(self) -> impl Iterator<Item = Line<'a>> {
        self.lines().filter(|(sign, _)| *sign != Sign::Added).map(|(_, line)| line)
    }

    pub(super) fn new_lines(self) -> impl Iterator<Item = Line<'a>> {
        self.lines().filter(|(sign, _)| *sign != Sign::Removed).map(|(_, line)| line)
    }

    pub(super) fn runs(mut self) -> impl Iterator<Item = Run<'a>> {
        let mut passed = 0;
        iter::from_fn(move || {
            let at_change = |hunk: &Self| matches!(hunk.body.first(), Some(b'-' | b'+'));
            while !at_change(&self) {
                self.take_line()?;
                passed += 1;
            }
            let mut run = Run { offset: passed, removed: 0, added: 0, lines: self };
            while at_change(&self) {
                match self.take_line()?.0 {
                    Sign::Added => run.added += 1,
                    _ => run.removed += 1,
                }
            }
            run.lines.body = &run.lines.body[..run.lines.body.len() - self.body.len()];
            passed += run.removed;
            Some(run)
        })
    }

    fn take_line(&mut self) -> Option<(Sign, Line<'a>)> {
        let mut lines = Lines::new(self.body);
        let Line { mut text, ending } = lines.next()?;
        let mut has_cr = ending == Some(Ending::CrLf);
        if self.saved_with_crlf && has_cr {
            has_cr = text.ends_with(b"\r");
            text = &text[..text.len() - usize::from(has_cr)];
        }
        let mut ending = Some(if has_cr { Ending::CrLf } else { Ending::Lf });
        while lines.rest.starts_with(b"\\") {
            // With no newline after it, a CR is part of the text.
            text = &self.body[..text.len() + usize::from(std::mem::take(&mut has_cr))];
            ending = None;
            lines.next();
        }
        self.body = lines.rest;
        let sign = match text.split_off_first() {
            Some(b'-') => Sign::Removed,
            Some(b'+') => Sign::Added,
            _ => Sign::Context,
        };
        Some((sign, Line { text, ending }))
    }
}

impl Run<'_> {
    /// Whether it rewrites its first line only to give it another ending.
    pub(super) fn changes_endings(&self) -> bool {
        let first_lines = self.lines.old_lines().next().zip(self.lines.new_lines().next());
        first_lines.is_some_and(|(old, new)| {
            old.text == new.text && old.ending.zip(new.ending).is_some_and(|(old, new)| old != new)
        })
    }
}
