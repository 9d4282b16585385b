//! Finds the other checkouts that a Git command can touch.

use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::lookup::Lookup;
use crate::Result;
use crate::git::Layout;
use crate::repo::discover::{is_checkout_top, resolve};

/// The submodules that are checked out. Holding one also holds those inside it.
pub(super) fn submodules(lookup: &Lookup, top: &Path) -> Result<Vec<PathBuf>> {
    let paths = lookup.git.submodule_paths(top)?;
    let folders = paths.iter().filter_map(|path| fs::canonicalize(top.join(path.as_path())).ok());
    Ok(folders.filter(|folder| is_nested_checkout(folder, top)).collect())
}

/// The outermost checkouts at or below `path`.
pub(super) fn checkouts_within(path: &Path, top: &Path) -> Vec<PathBuf> {
    let start =
        fs::canonicalize(path).ok().filter(|folder| folder.starts_with(top) && !path.is_symlink());
    let (mut found, mut unvisited) = (Vec::new(), Vec::from_iter(start));
    while let Some(folder) = unvisited.pop() {
        if is_nested_checkout(&folder, top) {
            found.push(folder);
            continue;
        }
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| {
            entry.file_name() != ".git" && entry.file_type().is_ok_and(|kind| kind.is_dir())
        });
        unvisited.extend(folders.map(|entry| entry.path()));
    }
    found
}

/// The worktree that `git worktree remove` takes `name` for: the only one whose path ends in those
/// components, or else the one at that path.
pub(super) fn worktree(lookup: &Lookup, layout: &Layout, name: &[u8]) -> Option<PathBuf> {
    let linked: Vec<PathBuf> =
        crate::git::worktrees::linked(&layout.common_dir).map(|linked| linked.top).collect();
    let main = layout
        .common_dir
        .parent()
        .filter(|_| layout.common_dir.ends_with(".git"))
        .unwrap_or(&layout.common_dir);

    let ends_in_name = |path: &&Path| {
        let before = path.as_os_str().as_bytes().strip_suffix(name);
        !name.is_empty() && before.is_some_and(|before| before.is_empty() || before.ends_with(b"/"))
    };
    let by_suffix: Vec<&Path> =
        linked.iter().map(PathBuf::as_path).chain([main]).filter(ends_in_name).collect();
    let target = match by_suffix[..] {
        [only] => resolve(only),
        _ => resolve(&std::path::absolute(lookup.git.locate(name)).ok()?),
    };
    // Git refuses the main worktree, and one that is gone has no edits to wait for.
    target.ok().filter(|target| {
        target.is_dir() && linked.iter().any(|path| resolve(path).is_ok_and(|path| path == *target))
    })
}

fn is_nested_checkout(folder: &Path, top: &Path) -> bool {
    folder != top && folder.starts_with(top) && is_checkout_top(folder)
}
