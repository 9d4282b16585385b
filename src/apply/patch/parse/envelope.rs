//! The `*** Begin Patch` envelope.

use super::reader::Reader;
use crate::Result;
use crate::apply::patch::change::{Body, Change, Format, Header, Name, Operation, Parsed, push};
use crate::apply::patch::hunk::Hunk;

const END: &str = "*** End Patch";

/// Reads every envelope in the input.
pub(super) fn parse(mut reader: Reader<'_>) -> Result<Vec<Parsed<'_>>> {
    let mut changes = Vec::new();
    while let Some(line) = reader.peek() {
        if reader.sees_envelope() {
            reader.advance();
            envelope(&mut reader, &mut changes)?;
        } else if reader.sees("cd ") && reader.following().sees_envelope() {
            return Err(reader.malformed(
                "a `cd` before the envelope is not followed",
                "Remove it, and name the folder with `interlock -C DIR`.",
            ));
        } else if reader.sees_diff() || is_file_marker(line) {
            return Err(reader.malformed(
                "this change is outside the envelope",
                "Put every change between `*** Begin Patch` and `*** End Patch`.",
            ));
        } else {
            reader.advance();
        }
    }
    Ok(changes)
}

fn is_file_marker(line: &[u8]) -> bool {
    ["*** Add File:", "*** Update File:", "*** Delete File:"]
        .iter()
        .any(|marker| line.trim_ascii_start().starts_with(marker.as_bytes()))
}

/// Consumes a marker line, and gives what follows the marker.
fn take_marker<'a>(reader: &mut Reader<'a>, marker: &str) -> Option<Name<'a>> {
    let rest = reader.peek()?.trim_ascii().strip_prefix(marker.as_bytes())?;
    reader.advance();
    Some(rest.trim_ascii().into())
}

fn envelope<'a>(reader: &mut Reader<'a>, changes: &mut Vec<Parsed<'a>>) -> Result<()> {
    let changes_before = changes.len();
    take_marker(reader, "*** Environment ID:");
    loop {
        reader.skip_blank_lines();
        let at = *reader;
        let (path, operation, body) = if let Some(path) = take_marker(reader, "*** Add File:") {
            (path, Operation::Create, added_lines(reader))
        } else if let Some(path) = take_marker(reader, "*** Delete File:") {
            (path, Operation::Delete, Body::none())
        } else if let Some(path) = take_marker(reader, "*** Update File:") {
            match take_marker(reader, "*** Move to:") {
                Some(target) => (target, Operation::RenameFrom(path), chunks(reader)?),
                None => (path, Operation::Edit, chunks(reader)?),
            }
        } else if take_marker(reader, END).is_none() {
            return Err(at.malformed(
                "expected `*** Add File:`, `*** Update File:`, `*** Delete File:` or `*** End Patch`",
                "Start each line of a new file with `+`, and each line of an update with a space, `-` or `+`. Close the patch with `*** End Patch`.",
            ));
        } else if changes.len() == changes_before {
            return Err(
                at.malformed("the envelope is empty", "Add, update or delete a file in it.")
            );
        } else {
            return Ok(());
        };
        if matches!(operation, Operation::Edit) && body.is_none() {
            return Err(at.malformed(
                "this update has no lines",
                "Follow it with `@@` and the lines to change.",
            ));
        }
        let header = Header::of(Format::Envelope);
        push(changes, Change { path, operation, body, header })?;
    }
}

/// Consumes lines that are empty or start with one of `signs`. Trailing empty ones only separate.
fn signed_lines<'a>(reader: &mut Reader<'a>, signs: &[u8], anchor: &'a [u8]) -> Hunk<'a> {
    let (first, mut end) = (reader.lines, reader.lines);
    while let Some(line) = reader.peek() {
        if line.first().is_some_and(|sign| !signs.contains(sign)) || closes_envelope(*reader) {
            break;
        }
        reader.advance();
        if !line.is_empty() {
            end = reader.lines;
        }
    }
    Hunk { body: first.up_to(end), anchor, start: None, at_end: false, saved_with_crlf: true }
}

/// Returns whether the next line is the envelope's closing marker. An indented marker looks like a
/// line of context, and is one if the update goes on after it or another marker closes the envelope.
fn closes_envelope(mut reader: Reader<'_>) -> bool {
    if take_marker(&mut reader, END).is_none_or(|rest| !rest.is_empty()) {
        return false;
    }
    let mut is_in_prose = false;
    while let Some(line) = reader.peek().filter(|_| !reader.sees("*** Begin Patch")) {
        let continues_update = matches!(line, [b'+' | b'-', ..] | [b'@', b'@', ..]);
        if line.trim_ascii() == END.as_bytes() || continues_update && !is_in_prose {
            return false;
        }
        is_in_prose |= !matches!(line, [] | [b' ', ..]);
        reader.advance();
    }
    true
}

fn added_lines<'a>(reader: &mut Reader<'a>) -> Body<'a> {
    Body::Hunks(Box::new([signed_lines(reader, b"+", b"")]))
}

fn chunks<'a>(reader: &mut Reader<'a>) -> Result<Body<'a>> {
    let mut hunks = Vec::new();
    loop {
        let at = *reader;
        let anchor = reader.take("@@").map(<[u8]>::trim_ascii);
        let mut hunk = signed_lines(reader, b" -+", anchor.unwrap_or_default());
        match (hunk.body, anchor) {
            ([], None) => return Ok(Body::Hunks(hunks.into())),
            ([], Some(_)) => {
                return Err(at.malformed("this chunk has no lines", "Give each chunk one `@@` line, then lines that start with a space, `-` or `+`."));
            }
            _ => {}
        }
        let has_no_place = hunk.anchor.is_empty() && hunk.old_lines().next().is_none();
        hunk.at_end = reader.take("*** End of File").is_some() || has_no_place;
        hunks.push(hunk);
    }
}
