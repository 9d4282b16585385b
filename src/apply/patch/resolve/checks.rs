//! Refuses a change whose file is missing or of the wrong kind.

use crate::apply::patch::change::{Body, FileChange};
use crate::apply::patch::edit::Action;
use crate::git::RepoPath;
use crate::repo::entry::Kind;
use crate::{Error, ErrorKind, Result};

pub(super) fn check_kind(change: &FileChange<'_>, found: Kind) -> Result<()> {
    let path = change.source().unwrap_or(&change.path);
    let header = &change.header;
    let keeps_content = match &change.body {
        Body::Json(edit) => matches!(edit.action, Action::KeepContent),
        body => body.is_none(),
    };
    if found.is_symlink() && header.old_kind.is_none() && !keeps_content {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{path} is a symlink, and the patch treats it as a file"),
            "Name the file that it points to, or delete the link first.",
        ));
    }
    let mut stated = header.old_kind.iter().chain(&header.new_kind);
    if stated.any(|kind| kind.is_symlink() != found.is_symlink()) {
        let [is, is_not] =
            if found.is_symlink() { ["symlink", "file"] } else { ["file", "symlink"] };
        return Err(conflict(
            format!("{path} is a {is}, but the patch takes it for a {is_not}"),
            "Make the patch again from the current files.",
        ));
    }
    Ok(())
}

pub(super) fn check_symlink(path: &RepoPath, target: &[u8]) -> Result<()> {
    let name = path.as_path().file_name().unwrap_or_default();
    let problem = if target.is_empty() || target.len() > 4095 || target.contains(&0) {
        "its target is empty, too long or holds a NUL byte"
    } else if name.eq_ignore_ascii_case(".gitmodules") {
        "Git forbids it"
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{path} cannot be a symlink: {problem}"),
        "Correct that file's mode or content in the patch.",
    ))
}

pub(super) fn missing(path: &RepoPath) -> Error {
    conflict(
        format!("{path} does not exist"),
        "Check whether it was moved or deleted. A Git diff names files from the checkout's top, other formats from the current folder.",
    )
}

pub(super) fn conflict(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Conflict, message, hint)
}
