//! Finds where each hunk of a diff ends, whether or not its counts are right.

use bstr::ByteSlice as _;

use super::reader::{Reader, is_fence, number};
use crate::Result;
use crate::apply::patch::hunk::Hunk;
use crate::git::convert::lines::Ending;

/// Lines on the old side and on the new.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    old: usize,
    new: usize,
}

impl Counts {
    /// Counts the line, or returns `false` if no hunk can hold it.
    fn add(&mut self, line: &[u8]) -> bool {
        let sign = line.first().unwrap_or(&b' ');
        self.old += usize::from(b" -".contains(sign));
        self.new += usize::from(b" +".contains(sign));
        b" -+".contains(sign) || line.starts_with(b"\\ ")
    }
}

pub(super) fn one_or_more<'a>(reader: &mut Reader<'a>) -> Result<Box<[Hunk<'a>]>> {
    let mut hunks = Vec::new();
    reader.skip_blank_lines();
    while reader.sees("@@") {
        hunks.push(hunk(reader)?);
        reader.skip_blank_lines();
    }
    if hunks.is_empty() {
        return Err(reader.malformed(
            "expected a hunk",
            "Start each hunk with a line such as `@@ -1,3 +1,4 @@`.",
        ));
    }
    Ok(hunks.into())
}

fn hunk<'a>(reader: &mut Reader<'a>) -> Result<Hunk<'a>> {
    let at = *reader;
    if reader.sees("@@@") {
        return Err(at.malformed(
            "a merge's combined diff cannot be applied",
            "Diff against one parent: `git diff --binary COMMIT^ COMMIT`.",
        ));
    }
    let saved_with_crlf = reader.lines.peek().is_some_and(|line| line.ending == Some(Ending::CrLf));
    let header = reader.take("@@").unwrap_or_default();
    let (ranges, heading) = header.split_once_str("@@").unwrap_or((header, b""));
    let numbers = numbers(ranges);
    let counts = numbers.map(|(_, counts)| counts);
    let end = match counts.and_then(|counts| end_by_counts(*reader, counts)) {
        Some(end) => end,
        None => end_by_shape(*reader, counts)?,
    };
    let anchor = match heading.trim_ascii() {
        [] if numbers.is_none() => ranges.trim_ascii(),
        heading => heading,
    };
    let mut hunk = Hunk {
        body: reader.lines.up_to(end.lines),
        anchor,
        start: None,
        at_end: false,
        saved_with_crlf,
    };
    *reader = end;
    if hunk.body.is_empty() {
        return Err(at.malformed(
            "this hunk has no lines",
            "Start each of its lines with a space, `-` or `+`.",
        ));
    }
    // A hunk with no old lines names the line before it.
    let has_old_lines = hunk.old_lines().next().is_some();
    hunk.start =
        numbers.and_then(|(line, _)| line.saturating_sub(has_old_lines.into()).try_into().ok());
    hunk.at_end = hunk.lines().any(|(_, line)| line.ending.is_none());
    Ok(hunk)
}

/// The first old line and the counts in ` -1,3 +1,4 `.
fn numbers(ranges: &[u8]) -> Option<(usize, Counts)> {
    let range = |text: &[u8], sign: &[u8]| {
        let text = text.trim_ascii().strip_prefix(sign)?;
        let (line, count) = text.split_once_str(",").unwrap_or((text, b"1"));
        number(line).zip(number(count))
    };
    let (old, new) = ranges.trim_ascii().split_once_str(" ")?;
    let ((line, old), (_, new)) = (range(old, b"-")?, range(new, b"+")?);
    Some((line, Counts { old, new }))
}

/// The end that the counts give, unless they cut the hunk short or run past it.
fn end_by_counts(mut reader: Reader<'_>, stated: Counts) -> Option<Reader<'_>> {
    let mut seen = Counts::default();
    let mut before_last_two = [reader; 2];
    while seen != stated {
        if !seen.add(reader.peek()?) || seen.old > stated.old || seen.new > stated.new {
            return None;
        }
        before_last_two = [before_last_two[1], reader];
        reader.advance();
    }
    // Counts that are one too high on each side would swallow the next file's header.
    if before_last_two[0].sees("--- a/") && before_last_two[1].sees("+++ b/") && reader.sees("@@") {
        return None;
    }
    reader.take("\\ ");
    let mut ahead = reader;
    while let Some(line) = ahead.peek().filter(|line| seen.add(line) && !starts_other_text(ahead)) {
        if is_change(line) {
            return None;
        }
        ahead.advance();
    }
    Some(reader)
}

/// The end of the lines that look like a hunk's, without the empty ones that trail them.
fn end_by_shape(mut reader: Reader<'_>, stated: Option<Counts>) -> Result<Reader<'_>> {
    let (mut end, mut last) = (reader, &b""[..]);
    let mut seen = Counts::default();
    while let Some(line) = reader.peek().filter(|line| !starts_other_text(reader) && seen.add(line))
    {
        reader.advance();
        if !line.is_empty() {
            (end, last) = (reader, line);
        }
    }
    let is_short = stated.is_some_and(|stated| seen.old < stated.old || seen.new < stated.new);
    let stops_in_a_change =
        last.starts_with(b"-") || is_change(last) && !reader.input.ends_with(b"\n");
    if is_short && end.peek().is_none() && stops_in_a_change {
        return Err(end.malformed(
            "the last hunk stops early, so the patch seems cut off",
            "Send the whole patch, or correct the counts in that hunk's `@@` line.",
        ));
    }
    // Changes right after a stray line are the rest of this hunk, and must not be dropped.
    let mut ahead = reader;
    while let Some(line) = ahead.peek() {
        let next_part = ["@@", "diff ", "From ", "commit "].iter().any(|start| ahead.sees(start));
        let leaves_hunk = line.is_empty() && !is_short || is_fence(line);
        if next_part || leaves_hunk || starts_other_text(ahead) {
            break;
        } else if is_change(line) {
            return Err(reader.malformed(
                "this line of a hunk has no sign",
                "Start each of a hunk's lines with a space, `-` or `+`.",
            ));
        }
        ahead.advance();
    }
    Ok(end)
}

fn is_change(line: &[u8]) -> bool {
    matches!(line.first(), Some(b'-' | b'+'))
}

/// The next file's header or a mail's signature, though they start as changed lines do.
fn starts_other_text(reader: Reader<'_>) -> bool {
    if !reader.sees("--") {
        return false;
    }
    let next = reader.following();
    let is_signature = matches!(reader.peek(), Some(b"-- " | b"--"))
        && !["@@", "diff "].iter().any(|start| next.sees(start))
        && next.peek().is_some_and(|line| !is_fence(line) && !Counts::default().add(line));
    is_signature || reader.sees_plain_diff() && next.following().sees("@@")
}
