//! Lists and removes a transaction's folder. None of this needs a readable record.

use std::fs;
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::nested;
use super::record::Phase;
use crate::repo::paths::RepoPaths;
use crate::sys::disk;

/// The paths in `folder`. A missing folder counts as empty.
pub(crate) fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == Io::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

/// Whether anything is at `path`, even a dangling symlink.
pub(super) fn exists(path: &Path) -> io::Result<bool> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), Io::NotFound | Io::NotADirectory) => Ok(false),
        found => found.map(|_| true),
    }
}

/// The number in a slot's name, or `None` for a file that is not a slot.
pub(crate) fn slot_number(slot: &Path) -> Option<usize> {
    slot.file_stem()?.to_str()?.trim_end_matches('a').parse().ok()
}

/// Removes a transaction's folder, none of whose slots holds anything from the working tree.
pub(super) fn discard(repo: &RepoPaths, folder: &Path) -> io::Result<()> {
    for (link, inside) in folders_inside_tree(repo, folder)? {
        remove_folder_inside_tree(&link, &inside)?;
    }
    // The record goes last, because only it tells recovery that the other files are of no value.
    let mut files = entries(folder)?;
    files.sort_by_key(|file| Phase::ALL.iter().any(|phase| file.ends_with(phase.name())));
    files.iter().try_for_each(|file| disk::remove(file))?;
    disk::remove_folder(folder)?;
    nested::unlink_from_outer_checkouts(repo, folder);
    Ok(())
}

/// The transaction's slot folders inside the working tree, as pairs of the symlink in `folder` that
/// records one and the slot folder itself.
pub(super) fn folders_inside_tree(
    repo: &RepoPaths,
    folder: &Path,
) -> io::Result<Vec<(PathBuf, PathBuf)>> {
    let named = |path: &Path, start: &[u8]| {
        path.file_name().is_some_and(|name| name.as_bytes().starts_with(start))
    };
    let links = entries(folder)?.into_iter().filter(|entry| named(entry, b"beside-"));
    let folders = links
        .map(|link| fs::read_link(&link).map(|folder| (link, repo.root().join(folder))))
        .collect::<io::Result<Vec<_>>>()?;
    Ok(folders.into_iter().filter(|(_, folder)| named(folder, b".interlock-")).collect())
}

/// Removes a slot folder durably, and only then the `link` by which recovery would find it.
pub(super) fn remove_folder_inside_tree(link: &Path, folder: &Path) -> io::Result<()> {
    if exists(folder)? {
        entries(folder)?.iter().try_for_each(|entry| disk::remove(entry))?;
        disk::remove_folder(folder)?;
        disk::sync(&Vec::from_iter(folder.parent().map(Path::to_owned)))?;
    }
    disk::remove(link)
}
