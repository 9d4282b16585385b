//! The JSON edit that replaces a piece of text.

use memchr::memmem;

use super::text::Spelling;
use crate::Result;
use crate::apply::patch::endings;
use crate::apply::patch::fit::{MAX_NAMED, Problem};
use crate::apply::patch::limits::check_size;
use crate::git::RepoPath;
use crate::git::convert::Conversion;
use crate::git::convert::encoding::UTF8_BOM;
use crate::git::convert::lines::{Ending, Lines, with_ending, with_lf};

pub(super) fn apply(
    path: &RepoPath,
    conversion: &Conversion,
    content: Vec<u8>,
    old: &[u8],
    new: &[u8],
    all: bool,
) -> Result<Vec<u8>> {
    let spelling =
        Spelling::of(&content, conversion, [old, new].into_iter(), old.starts_with(UTF8_BOM));
    let text = spelling.read(path, &content)?;
    let ends_lines_with_cr = !text.contains(&b'\n') && text.contains(&b'\r');
    let with_cr = ends_lines_with_cr.then(|| [old, new].map(|text| with_ending(text, Ending::Cr)));
    let (old, new) = with_cr.as_ref().map_or((old, new), |[old, new]| (old, new));
    // An `old` that spells out a CR is about the endings themselves.
    let is_literal = old.contains(&b'\r') && memmem::find(&text, old).is_some();
    let [haystack, old, new] =
        [&*text, old, new].map(|text| if is_literal { text.into() } else { with_lf(text) });
    let matches = || memmem::find_iter(&haystack, &old);

    let count = check_matches(&haystack, &old, &new, all).map_err(|(at, problem)| {
        let line = line_of(&haystack, at);
        problem.into_error(
            path,
            "the text to replace",
            Lines::new(&text),
            line..line + Lines::new(&old).count(),
        )
    })?;
    check_size(count.saturating_mul(new.len()))?;

    let has_crlf = haystack.len() < text.len();
    let is_mixed = has_crlf && text.len() - haystack.len() < line_of(&haystack, haystack.len());
    let first_ending = Lines::new(&text).next().and_then(|line| line.ending);
    let ending = first_ending.or(conversion.writes_crlf().then_some(Ending::CrLf));
    let uniform = match ending {
        Some(ending) if !is_literal => with_ending(&new, ending),
        _ => new.to_vec(),
    };
    let mut mixed = (is_mixed && new.contains(&b'\n')).then(|| MixedEndings::new(&text));
    let (mut rest, mut passed) = (&*text, 0);
    let mut edited = Vec::with_capacity(text.len());
    for at in matches() {
        edited.extend_from_slice(take(&mut rest, at - passed, is_literal));
        let matched = take(&mut rest, old.len(), is_literal);
        match &mut mixed {
            Some(mixed) => {
                let last_ending = mixed.ending_at(text.len() - rest.len());
                push_with_endings_of(&mut edited, &new, matched, last_ending);
            }
            None => edited.extend_from_slice(&uniform),
        }
        passed = at + old.len();
    }
    edited.extend_from_slice(rest);
    spelling.write(path, edited)
}

/// Tells the ending of the line at each offset of a text, for offsets that only grow.
struct MixedEndings<'a> {
    length: usize,
    rest: Lines<'a>,
    current: Ending,
}

impl<'a> MixedEndings<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self { length: text.len(), rest: Lines::new(text), current: Ending::Lf }
    }

    /// A last line that has no ending gets that of the line before it.
    fn ending_at(&mut self, offset: usize) -> Ending {
        while self.length - self.rest.rest.len() <= offset
            && let Some(line) = self.rest.next()
        {
            self.current = line.ending.unwrap_or(self.current);
        }
        self.current
    }
}

/// Appends `new`, which has LF endings, with the endings of the `matched` text that it replaces.
/// `last_ending` ends the line in which the match ends.
fn push_with_endings_of(edited: &mut Vec<u8>, new: &[u8], matched: &[u8], last_ending: Ending) {
    let old: Vec<_> = Lines::new(matched).collect();
    let texts: Vec<_> = Lines::new(new).map(|line| line.text).collect();
    for (line, ending) in Lines::new(new).zip(endings::inherit(&old, &texts, last_ending)) {
        edited.extend_from_slice(line.text);
        if line.ending.is_some() {
            edited.extend_from_slice(ending.bytes());
        }
    }
}

/// The number of matches, or an offset to show and what is wrong.
pub(super) fn check_matches(
    text: &[u8],
    old: &[u8],
    new: &[u8],
    all: bool,
) -> Result<usize, (usize, Problem)> {
    let Some(first) = memmem::find(text, old) else {
        let lines =
            Lines::new(old).map(|line| line.text.trim_ascii()).filter(|line| !line.is_empty());
        let likeliest = lines.take(MAX_NAMED).find_map(|line| memmem::find(text, line));
        return Err((likeliest.unwrap_or(0), Problem::mismatch(old, text)));
    };
    let count = memmem::find_iter(text, old).count();
    // Text that is replaced by more of itself is still there afterwards.
    let per_copy = memmem::find_iter(new, old).count();
    if new.len() > old.len() && per_copy * memmem::find_iter(text, new).count() >= count {
        return Err((first, Problem::AlreadyApplied));
    }
    let next = |&at: &usize| memmem::find(&text[at + 1..], old).map(|distance| at + 1 + distance);
    if !all && next(&first).is_some() {
        let starts = std::iter::successors(Some(first), next).take(MAX_NAMED);
        return Err((first, Problem::Ambiguous(starts.map(|at| line_of(text, at)).collect())));
    }
    Ok(count)
}

fn line_of(text: &[u8], at: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..at]).count()
}

/// Takes `length` bytes. A CRLF counts as one, unless the match is literal.
fn take<'a>(rest: &mut &'a [u8], length: usize, is_literal: bool) -> &'a [u8] {
    let width = |at: usize| 1 + usize::from(!is_literal && rest[at..].starts_with(b"\r\n"));
    let is_plain = memchr::memchr(b'\r', &rest[..length]).is_none();
    let end = if is_plain { length } else { (0..length).fold(0, |at, _| at + width(at)) };
    let taken;
    (taken, *rest) = rest.split_at(end);
    taken
}
