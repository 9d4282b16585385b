//! One file's new bytes, from its old ones and the body of its change.

use super::checks::conflict;
use super::{replace, text};
use crate::apply::patch::binary::{Binary, Delta};
use crate::apply::patch::change::{Body, FileChange, Format};
use crate::apply::patch::edit::Action;
use crate::apply::patch::fit::Problem;
use crate::apply::patch::hunk::Hunk;
use crate::apply::patch::limits::check_size;
use crate::apply::patch::workspace::Workspace;
use crate::git::convert::Conversion;
use crate::git::convert::encoding::UTF8_BOM;
use crate::git::convert::lines::{Ending, Joiner, Lines};
use crate::git::{RepoPath, blob};
use crate::repo::entry::{Entry, Kind, is_binary};
use crate::{Error, ErrorKind, Result};

pub(super) fn new_bytes(
    change: &FileChange<'_>,
    kind: Kind,
    old: Option<Vec<u8>>,
    workspace: &mut impl Workspace,
) -> Result<Vec<u8>> {
    let (path, source) = (&change.path, change.source().unwrap_or(&change.path));
    if let Body::Json(edit) = &change.body {
        return match edit.action {
            Action::Write(text) => Ok(text.bytes()?.into_owned()),
            Action::WriteBase64(text) => text.base64(),
            Action::KeepContent => Ok(old.unwrap_or_default()),
            Action::Replace { old: sought, new, all } => {
                let mut conversion = workspace.conversion(path)?.without_rewriting();
                let content = conversion.unwrap(path, old.unwrap_or_default())?;
                let edited = replace::apply(
                    path,
                    &conversion,
                    content,
                    &sought.bytes()?,
                    &new.bytes()?,
                    all,
                )?;
                conversion.wrap(path, edited)
            }
        };
    }
    if change.body.is_none() && (source == path || change.header.format != Format::Git) {
        return Ok(old.unwrap_or_default());
    }

    let mut from = conversion(change, kind, source, workspace)?;
    let to = match source == path {
        true => None,
        false => {
            Some(conversion(change, kind, path, workspace)?).filter(|to| !to.stores_like(&from))
        }
    };
    if change.body.is_none() && to.is_none() {
        return Ok(old.unwrap_or_default());
    }
    let old = old.map(|old| from.unwrap(source, old)).transpose()?;
    let to = to.as_ref().unwrap_or(&from);
    match (&change.body, old) {
        (Body::Binary(binary), old) => to.check_out(path, unpack(change, binary, &from, old)?),
        (Body::Hunks(hunks), None) => to.check_out(path, created(path, hunks)?),
        (Body::Hunks(hunks), Some(old)) => {
            to.wrap(path, text::apply(change, hunks, &from, old, workspace)?)
        }
        (Body::Json(_), old) => Ok(old.unwrap_or_default()),
    }
}

/// A diff deletes only the content that it shows or names.
pub(super) fn check_removes_all(
    change: &FileChange<'_>,
    old: Entry,
    workspace: &mut impl Workspace,
) -> Result<()> {
    let path = &change.path;
    let mut conversion = conversion(change, old.kind, path, workspace)?;
    let content = conversion.unwrap(path, old.bytes)?;
    let is_whole = match (&change.body, change.header.old_id) {
        (Body::Hunks(hunks), _) if !hunks.is_empty() => {
            text::shows_all(path, hunks, &conversion, &content)
        }
        (_, Some(id)) => {
            blob::has_id(&content, id)
                || blob::has_id(&conversion.stored_endings(content.clone()), id)
        }
        (_, None) => content.is_empty() || content == UTF8_BOM,
    };
    match is_whole {
        true => Ok(()),
        false if is_binary(&content) => Err(binary_changed(path)),
        false => Err(Problem::Overlap.into_error(
            path,
            "the content to delete",
            Lines::new(&content),
            0..content.len(),
        )),
    }
}

fn conversion(
    change: &FileChange<'_>,
    kind: Kind,
    path: &RepoPath,
    workspace: &mut impl Workspace,
) -> Result<Conversion> {
    match change.header.format {
        _ if kind.is_symlink() => Ok(Conversion::default()),
        Format::Git | Format::Plain => workspace.conversion(path),
        Format::Envelope | Format::Json => {
            workspace.conversion(path).map(Conversion::without_rewriting)
        }
    }
}

fn created(path: &RepoPath, hunks: &[Hunk<'_>]) -> Result<Vec<u8>> {
    let mut new = Joiner::with_capacity(hunks.iter().map(|hunk| hunk.body.len()).sum());
    let mut final_newline = true;
    for hunk in hunks {
        // An empty line that lost its `+` reads as context.
        if hunk.old_lines().any(|line| !line.text.is_empty()) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{path} is new, but its hunk has old lines"),
                "Start every line of a new file with `+`.",
            ));
        }
        for line in hunk.new_lines() {
            new.push(line.text, line.ending.unwrap_or(Ending::Lf));
            final_newline = line.ending.is_some();
        }
    }
    Ok(new.finish(final_newline))
}

fn unpack(
    change: &FileChange<'_>,
    binary: &Binary<'_>,
    from: &Conversion,
    old: Option<Vec<u8>>,
) -> Result<Vec<u8>> {
    let (path, header) = (&change.path, &change.header);
    let invalid = |problem| {
        Error::new(
            ErrorKind::Invalid,
            format!("the binary patch for {path} {problem}"),
            "Make the patch again with `git diff --binary`.",
        )
    };
    let old = match (old, header.old_id) {
        (None, _) => Vec::new(),
        (Some(_), None) => return Err(invalid("has no `index` line to say what it replaces")),
        (Some(old), Some(id)) if blob::has_id(&old, id) => old,
        (Some(old), Some(id)) => Some(from.stored_endings(old))
            .filter(|stored| blob::has_id(stored, id))
            .ok_or_else(|| binary_changed(change.source().unwrap_or(path)))?,
    };
    let damaged = || invalid("is damaged");
    let mut new = binary.inflate().ok_or_else(damaged)?;
    if binary.is_delta {
        let delta = Delta::parse(&new).ok_or_else(damaged)?;
        check_size(delta.new_size)?;
        new = delta.apply(&old).ok_or_else(damaged)?;
    }
    match header.new_id {
        Some(id) if !blob::has_id(&new, id) => Err(damaged()),
        _ => Ok(new),
    }
}

fn binary_changed(path: &RepoPath) -> Error {
    conflict(
        format!("{path} is not the binary file that the patch was made from"),
        "Make the patch again from the current file.",
    )
}
