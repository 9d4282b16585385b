//! Makes a nested checkout's transactions known to the checkouts around it.
//!
//! A bulk change of an outer checkout must settle them first. It finds them by the symlinks in its
//! own `applying/`, and so does not have to search its tree.

use std::fs;
use std::path::{Path, PathBuf};

use super::record::APPLYING;
use crate::repo::discover::Root;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::sys::disk;
use crate::{Error, ErrorKind, Result};

/// Creates the symlinks for the transaction in `folder`, and returns the folders to sync. An outer
/// checkout whose state cannot be written is left out.
pub(super) fn link_in_outer_checkouts(repo: &RepoPaths, folder: &Path) -> Result<Vec<PathBuf>> {
    let link = |outer: &Root| {
        let applying = State::of(outer)?.create_folder(APPLYING)?;
        let inner = repo.root().strip_prefix(&outer.path).unwrap_or(repo.root());
        disk::symlink(inner.as_os_str(), &applying.join(folder.file_name().unwrap_or_default()))
            .map_err(|error| Error::state(&applying, error))?;
        Ok(applying)
    };
    let is_closed = |error: &Error| matches!(error.kind(), ErrorKind::ReadOnly | ErrorKind::Lookup);
    outer_roots(repo).iter().map(link).filter(|made| !made.as_ref().is_err_and(is_closed)).collect()
}

pub(super) fn unlink_from_outer_checkouts(repo: &RepoPaths, folder: &Path) {
    for state in outer_roots(repo).iter().filter_map(|outer| State::of(outer).ok()) {
        let _ = fs::remove_file(
            state.path().join(APPLYING).join(folder.file_name().unwrap_or_default()),
        );
    }
}

fn outer_roots(repo: &RepoPaths) -> &[Root] {
    repo.chain.roots().split_last().map_or(&[], |(_, outer)| outer)
}
