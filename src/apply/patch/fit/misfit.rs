//! Why a hunk does not go in, told so that its author can write it again.

use std::fmt::Write as _;
use std::ops::Range;

use bstr::ByteSlice as _;

use super::overlook::typed;
use crate::apply::patch::hunk::Hunk;
use crate::git::RepoPath;
use crate::git::convert::lines::{Line, Lines};
use crate::{Error, ErrorKind, printable};

/// An error names at most this many of the places that fit.
pub(crate) const MAX_NAMED: usize = 8;
const LINES_BEFORE: usize = 4;
const MAX_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 240;

pub(crate) struct Misfit {
    pub(super) hunk: usize,
    /// The line to show, from 0.
    pub(super) at: usize,
    pub(super) problem: Problem,
}

pub(crate) enum Problem {
    Overlap,
    /// The text is in the file, but with other blanks, quotes or dashes.
    NearMatch,
    /// The candidates' lines, from 0.
    Ambiguous(Vec<usize>),
    AlreadyApplied,
    NoAnchor,
    CrossesAnotherHunk,
    TooRepetitive,
}

impl Misfit {
    pub(in crate::apply::patch) fn into_error(
        self,
        path: &RepoPath,
        hunks: &[Hunk<'_>],
        current: Lines<'_>,
    ) -> Error {
        let old = || hunks.get(self.hunk).into_iter().flat_map(|hunk| hunk.old_lines());
        let problem = match self.problem {
            Problem::Overlap => Problem::mismatch(&whole_lines(old()), &whole_lines(current)),
            other => other,
        };
        let subject = format!("hunk {}", self.hunk + 1);
        problem.into_error(path, &subject, current, self.at..self.at + old().count())
    }
}

/// Puts an LF before and after each line, so that a search finds only whole lines.
fn whole_lines<'a>(lines: impl Iterator<Item = Line<'a>>) -> Vec<u8> {
    let mut text = vec![b'\n'];
    for line in lines {
        text.extend_from_slice(line.text);
        text.push(b'\n');
    }
    text
}

impl Problem {
    /// Tells why `sought` has no place in `text`. A difference that is hard to see gets its own message.
    pub(crate) fn mismatch(sought: &[u8], text: &[u8]) -> Self {
        let visible = |bytes: &[u8]| -> String {
            let is_visible = |character: &char| *character == '\n' || !character.is_whitespace();
            String::from_utf8_lossy(bytes).chars().filter(is_visible).map(typed).collect()
        };
        let shown = visible(sought);
        let is_near = str::from_utf8(sought).is_ok()
            && !shown.trim().is_empty()
            && !text.contains_str(sought)
            && visible(text).contains(&shown);
        if is_near { Self::NearMatch } else { Self::Overlap }
    }

    /// A `conflict` about `subject`, which shows the `current` lines around `place`.
    pub(crate) fn into_error(
        self,
        path: &RepoPath,
        subject: &str,
        current: Lines<'_>,
        mut place: Range<usize>,
    ) -> Error {
        const REDO: &str = "Read the file again, and make the change against its current lines.";
        const WIDEN: &str =
            "Include more of the lines around the change, so that it fits only one place.";
        let (problem, hint) = match self {
            Self::Overlap => ("does not match the file, which may have changed there".into(), REDO),
            Self::NearMatch => (
                "does not match the file: its blanks, quotes or dashes differ".into(),
                "Copy the file's lines exactly, with their tabs, trailing blanks and non-breaking spaces.",
            ),
            Self::Ambiguous(candidates) => {
                let first = candidates.first().copied().unwrap_or(0);
                place = first..first + place.len();
                let lines: Vec<String> = candidates.iter().map(|at| (at + 1).to_string()).collect();
                (
                    format!("is ambiguous: it fits several places, at lines {}", lines.join(", ")),
                    WIDEN,
                )
            }
            Self::AlreadyApplied => (
                "seems to be applied already".into(),
                "If the file is as you want it, there is nothing to do. To add the same lines again, include the existing ones as context.",
            ),
            Self::NoAnchor => ("has an `@@` anchor that is not in the file".into(), REDO),
            Self::CrossesAnotherHunk => {
                ("changes lines that another hunk changes".into(), "Join the two hunks into one.")
            }
            Self::TooRepetitive => ("cannot be placed among so many equal lines".into(), REDO),
        };
        let message = format!("{path}: {subject} {problem}\n{}", excerpt(current, place));
        Error::new(ErrorKind::Conflict, message, hint)
    }
}

fn excerpt(current: Lines<'_>, place: Range<usize>) -> String {
    let total = current.count();
    if total == 0 {
        return "The file is empty.".into();
    }
    let count = (place.len() + 2 * LINES_BEFORE).min(MAX_LINES);
    let first = place.start.saturating_sub(LINES_BEFORE).min(total.saturating_sub(count));
    let mut shown = String::from("Its current lines:");
    for (number, line) in (1_usize..).zip(current).skip(first).take(count) {
        let start = &line.text[..line.text.len().min(MAX_LINE_BYTES)];
        let cut = if start.len() < line.text.len() { "…" } else { "" };
        let _ = write!(shown, "\n{number:>6} | {}{cut}", printable::text(start));
    }
    shown
}
