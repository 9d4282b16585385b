//! Git diffs and plain unified diffs. Text between files is skipped, unless that would drop a change.

use bstr::ByteSlice as _;

use super::diff_hunk;
use super::names::{self, Side};
use super::reader::{Reader, number};
use crate::Result;
use crate::apply::patch::binary::{self, Binary};
use crate::apply::patch::change::{Body, Change, Format, Header, Name, Operation, Parsed, push};
use crate::apply::patch::limits::check_size;
use crate::git::blob;
use crate::repo::entry::Kind;

const REMAKE: &str = "Make the patch again with `git diff --binary`.";
const SUBMODULE: &str = "a submodule's commit cannot be changed by a patch";
const WITHOUT_SUBMODULES: &str = "Make the patch with `git diff --ignore-submodules`, and check the commit out in the submodule.";

pub(super) fn parse(mut reader: Reader<'_>) -> Result<Vec<Parsed<'_>>> {
    let mut changes = Vec::new();
    let (mut starts_commit, mut unpacked) = (false, 0_usize);
    while let Some(line) = reader.peek() {
        let mut change = if reader.sees("diff --git ") {
            git_file(&mut reader)?
        } else if reader.sees_plain_diff() {
            plain_file(&mut reader)?
        } else {
            refuse_unreadable_change(reader, line)?;
            starts_commit |= reader.sees("From ") || reader.sees("commit ");
            reader.advance();
            continue;
        };
        change.header.starts_commit = std::mem::take(&mut starts_commit);
        if let Body::Binary(binary) = &change.body {
            unpacked = unpacked.saturating_add(binary.size);
            check_size(unpacked)?;
        }
        push(&mut changes, change)?;
    }
    Ok(changes)
}

fn refuse_unreadable_change(reader: Reader<'_>, line: &[u8]) -> Result<()> {
    let is_encoded_mail = || {
        let value = line.to_ascii_lowercase();
        value.starts_with(b"content-transfer-encoding:")
            && (value.contains_str("quoted-printable") || value.contains_str("base64"))
    };
    let (problem, hint) = if reader.sees("@@ -") || line.trim_ascii_end() == b"@@" {
        (
            "this hunk does not follow a file header or another hunk",
            "Remove the text before it, or repeat the `---` and `+++` lines.",
        )
    } else if reader.sees("diff --cc ") || reader.sees("diff --combined ") {
        (
            "a merge's combined diff cannot be applied",
            "Diff against one parent: `git diff --binary COMMIT^ COMMIT`.",
        )
    } else if is_binary_notice(line) {
        ("the diff lacks this file's data", REMAKE)
    } else if reader.sees("Submodule ") && line.contains_str("..") && line.ends_with(b":") {
        (SUBMODULE, WITHOUT_SUBMODULES)
    } else if reader.sees_envelope() {
        ("an envelope follows a diff", "Use one format for the whole patch.")
    } else if is_encoded_mail() {
        (
            "the mail is encoded for transport",
            "Decode it first: `git mailinfo message patch < MAIL`.",
        )
    } else {
        return Ok(());
    };
    Err(reader.malformed(problem, hint))
}

fn is_binary_notice(line: &[u8]) -> bool {
    line.starts_with(b"Binary files ") && line.trim_ascii_end().ends_with(b" differ")
}

fn sides<'a>(reader: &mut Reader<'a>) -> Result<(Side<'a>, Side<'a>)> {
    let mut side = |marker| {
        let at = *reader;
        let side = reader.take(marker).and_then(Side::parse);
        side.ok_or_else(|| at.malformed("the file name is badly quoted", REMAKE))
    };
    Ok((side("--- ")?, side("+++ ")?))
}

fn plain_file<'a>(reader: &mut Reader<'a>) -> Result<Parsed<'a>> {
    let start = *reader;
    let (old, new) = sides(reader)?;
    let hunks = diff_hunk::one_or_more(reader)?;
    let from_nothing =
        hunks.iter().all(|hunk| hunk.start == Some(0) && hunk.old_lines().next().is_none());
    let (operation, path) = match (old.name, new.name) {
        (None, None) => return Err(start.malformed("both names are /dev/null", REMAKE)),
        (None, Some(name)) => {
            (Operation::Create, names::strip_prefix_if(name.starts_with(b"b/"), name))
        }
        (Some(name), None) => {
            (Operation::Delete, names::strip_prefix_if(name.starts_with(b"a/"), name))
        }
        (Some(old_name), Some(new_name)) => {
            let strip = names::have_prefixes(&old_name, &new_name);
            let [old_name, new_name] =
                [old_name, new_name].map(|name| names::strip_prefix_if(strip, name));
            let operation = if from_nothing && old.dated_at_epoch {
                Operation::Create
            } else if from_nothing {
                Operation::CreateOrEdit
            } else if new.dated_at_epoch
                && hunks.iter().all(|hunk| hunk.new_lines().next().is_none())
            {
                Operation::Delete
            } else {
                Operation::Edit
            };
            // `x.orig` against `x`, and `x` against `x.new`, both mean `x`.
            (operation, if new_name.starts_with(&old_name) { old_name } else { new_name })
        }
    };
    Ok(Change { path, operation, body: Body::Hunks(hunks), header: Header::of(Format::Plain) })
}

/// What the lines after `diff --git` say about the file's name and existence.
#[derive(Default)]
struct NameHeaders<'a> {
    created: bool,
    deleted: bool,
    copied: bool,
    from: Option<Name<'a>>,
    to: Option<Name<'a>>,
}

fn git_file<'a>(reader: &mut Reader<'a>) -> Result<Parsed<'a>> {
    let start = *reader;
    let mut pair = reader.take("diff --git ").and_then(names::git_pair);
    let (mut header, mut named) = (Header::of(Format::Git), NameHeaders::default());
    while extended_header(reader, &mut header, &mut named)? {}

    let body = if reader.sees_plain_diff() {
        let (old, new) = sides(reader)?;
        named.created |= old.name.is_none();
        named.deleted |= new.name.is_none();
        pair = old.name.zip(new.name).or(pair);
        Body::Hunks(diff_hunk::one_or_more(reader)?)
    } else if reader.sees("@@") {
        Body::Hunks(diff_hunk::one_or_more(reader)?)
    } else if reader.take("GIT binary patch").is_some() {
        Body::Binary(Box::new(binary_data(reader)?))
    } else {
        // A deletion needs no data: the blob id says what may be deleted.
        if named.deleted && reader.peek().is_some_and(is_binary_notice) {
            reader.advance();
        } else if let Some(line) = reader.peek() {
            refuse_unreadable_change(*reader, line)?;
        }
        Body::none()
    };

    let pair = pair.map(|(old, new)| {
        let strip = names::have_prefixes(&old, &new);
        (names::strip_prefix_if(strip, old), names::strip_prefix_if(strip, new))
    });
    let Some((old, new)) = named.from.zip(named.to).or(pair) else {
        return Err(start.malformed("the file's name cannot be made out", REMAKE));
    };
    let (operation, path) = match (named.created, named.deleted) {
        (true, true) => return Err(start.malformed("the file is both new and deleted", REMAKE)),
        (true, false) => (Operation::Create, new),
        (false, true) => (Operation::Delete, old),
        _ if old == new => (Operation::Edit, new),
        _ if named.copied => (Operation::CopyFrom(old), new),
        _ => (Operation::RenameFrom(old), new),
    };
    let promises_content = |id| header.old_id != Some(id) && !blob::has_id(b"", id);
    let does_nothing = matches!(operation, Operation::Edit) && header.new_kind.is_none();
    if body.is_none() && (does_nothing || header.new_id.is_some_and(promises_content)) {
        return Err(start.malformed("no hunk follows this header", REMAKE));
    }
    Ok(Change { path, operation, body, header })
}

/// Consumes the next line if it is one of Git's extended headers.
fn extended_header<'a>(
    reader: &mut Reader<'a>,
    header: &mut Header<'a>,
    named: &mut NameHeaders<'a>,
) -> Result<bool> {
    let at = *reader;
    let kind = |mode: &[u8]| match u32::from_str_radix(&mode.trim_ascii().to_str_lossy(), 8) {
        Ok(0o120_000) => Ok(Some(Kind::Symlink)),
        Ok(0o160_000) => Err(at.malformed(SUBMODULE, WITHOUT_SUBMODULES)),
        Ok(mode @ 0o100_000..=0o107_777) => Ok(Some(Kind::File { executable: mode & 0o100 != 0 })),
        _ => Err(at.malformed("this is not a file's mode", "Use 100644, 100755 or 120000.")),
    };
    let name = |text| {
        names::unquote(text).ok_or_else(|| at.malformed("the file name is badly quoted", REMAKE))
    };
    if let Some(index) = reader.take("index ") {
        let (ids, mode) = index.split_once_str(" ").unwrap_or((index, b""));
        let (old, new) = ids.split_once_str("..").unwrap_or_default();
        (header.old_id, header.new_id) = (blob_id(old), blob_id(new));
        if !mode.trim_ascii().is_empty() {
            header.old_kind = kind(mode)?;
        }
    } else if let Some(mode) = reader.take("old mode ") {
        header.old_kind = kind(mode)?;
    } else if let Some(mode) = reader.take("new mode ") {
        header.new_kind = kind(mode)?;
    } else if let Some(mode) = reader.take("deleted file mode ") {
        (header.old_kind, named.deleted) = (kind(mode)?, true);
    } else if let Some(mode) = reader.take("new file mode ") {
        (header.new_kind, named.created) = (kind(mode)?, true);
    } else if let Some(text) = reader.take("rename from ") {
        named.from = Some(name(text)?);
    } else if let Some(text) = reader.take("copy from ") {
        (named.from, named.copied) = (Some(name(text)?), true);
    } else if let Some(text) = reader.take("rename to ").or_else(|| reader.take("copy to ")) {
        named.to = Some(name(text)?);
    } else {
        let score =
            reader.take("similarity index ").or_else(|| reader.take("dissimilarity index "));
        return Ok(score.is_some());
    }
    Ok(true)
}

/// `None` for the id of no file, and for one that is made up.
fn blob_id(text: &[u8]) -> Option<&str> {
    let is_hex = text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let names_a_blob = (4..=64).contains(&text.len()) && text.iter().any(|&byte| byte != b'0');
    str::from_utf8(text).ok().filter(|_| is_hex && names_a_blob)
}

/// Reads the forward data. The reverse data after it is skipped as text between files.
fn binary_data<'a>(reader: &mut Reader<'a>) -> Result<Binary<'a>> {
    let (at, is_delta) = (*reader, reader.sees("delta "));
    let size = reader.take("literal ").or_else(|| reader.take("delta "));
    let size = size.and_then(|size| number(size.trim_ascii()));
    let size =
        size.ok_or_else(|| at.malformed("expected `literal SIZE` or `delta SIZE`", REMAKE))?;
    let first = reader.lines;
    while reader.peek().and_then(|line| binary::line_length(line.trim_ascii_end())).is_some() {
        reader.advance();
    }
    let lines = first.up_to(reader.lines);
    Ok(Binary { is_delta, size, lines })
}
