//! Puts hunks at their stated lines in a file that is read in pieces.
//!
//! Only the lines around each group of hunks are held. Whatever depends on the file as a whole,
//! such as a search or another encoding, is left to those who have all of it.

use std::cell::Cell;
use std::io::{BufRead as _, BufReader, Read};
use std::ops::Range;

use super::stated::at_stated_lines;
use super::target::Target;
use crate::apply::patch::change::Format;
use crate::apply::patch::hunk::Hunk;
use crate::apply::splice::Splice;
use crate::git::convert::encoding::{Encoding, UTF8_BOM};
use crate::git::convert::lines::{Ending, Lines};

/// Reads `file` to its end, unless it gives up.
pub(in crate::apply::patch) fn splices(
    file: impl Read,
    hunks: &[Hunk<'_>],
    format: Format,
    checkout_ending: Option<Ending>,
) -> Option<Vec<Splice>> {
    hunks.iter().try_for_each(|hunk| str::from_utf8(hunk.body).map(drop)).ok()?;
    let mut scanner = Scanner {
        file: BufReader::with_capacity(1 << 16, file),
        lines: 0,
        bytes: 0,
        needs_utf8: hunks.iter().any(|hunk| !hunk.body.is_ascii()),
    };
    let head = scanner.file.fill_buf().ok()?;
    let has_bom = head.starts_with(UTF8_BOM);
    if Encoding::by_bom(head).is_some() {
        return None;
    }
    let asks_for_base = Cell::new(false);
    let is_base = || asks_for_base.replace(true);
    let (mut splices, mut rest) = (Vec::new(), hunks);
    while !rest.is_empty() {
        let (lines, group) = take_group(&mut rest)?;
        scanner.pass_until(lines.start, |_| {})?;
        let (at, mut old) = (scanner.bytes, Vec::new());
        scanner.pass_until(lines.end, |piece| old.extend_from_slice(piece))?;
        // In a file without LF, a CR may end a line.
        if scanner.lines <= lines.start || (has_bom && at == 0) {
            return None;
        }
        let target = Target { lines: Lines::new(&old), format, checkout_ending, is_base: &is_base };
        let bytes = at_stated_lines(&target, &group).filter(|_| !asks_for_base.get())?;
        splices.push(Splice { at, removed: old.len() as u64, bytes });
    }
    scanner.pass_until(usize::MAX, |_| {}).map(|()| splices)
}

/// The lines that the first hunks look at, and those hunks as counted from the first of the lines.
fn take_group<'a>(hunks: &mut &[Hunk<'a>]) -> Option<(Range<usize>, Vec<Hunk<'a>>)> {
    // New lines take their ending from those before them, of which a file's last may have none.
    const LEAD: u32 = 2;
    let first = hunks.first()?.start?.saturating_sub(LEAD);
    let (mut end, mut group) = (usize::MAX, Vec::new());
    while let Some((&hunk, later)) = hunks.split_first() {
        let start = hunk.start?;
        if start.saturating_sub(LEAD) as usize >= end {
            break;
        }
        let reach = start as usize + hunk.lines().count() + 1;
        end = if group.is_empty() { reach } else { end.max(reach) };
        group.push(Hunk { start: Some(start.checked_sub(first)?), ..hunk });
        *hunks = later;
    }
    Some((first as usize..end, group))
}

struct Scanner<R> {
    file: BufReader<R>,
    /// The line endings and the bytes that have been passed.
    lines: usize,
    bytes: u64,
    needs_utf8: bool,
}

impl<R: Read> Scanner<R> {
    /// Stops before line `end`, or at the file's end.
    fn pass_until(&mut self, end: usize, mut consume: impl FnMut(&[u8])) -> Option<()> {
        while self.lines < end {
            let mut piece = self.file.fill_buf().ok()?;
            if piece.is_empty() {
                break;
            }
            for ending in memchr::memchr_iter(b'\n', piece) {
                self.lines += 1;
                if self.lines == end {
                    piece = &piece[..=ending];
                    break;
                }
            }
            if self.needs_utf8 && Encoding::single_byte(piece).is_some() {
                return None;
            }
            consume(piece);
            let length = piece.len();
            self.file.consume(length);
            self.bytes += length as u64;
        }
        Some(())
    }
}
