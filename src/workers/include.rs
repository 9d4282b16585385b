//! Copies into a new worktree the ignored files that it needs: those that `.worktreeinclude` lists,
//! and the hooks folder. A file is copied only if both trees ignore it, so that none gets committed.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use super::record::as_path;
use crate::barrier::Caller;
use crate::git::{Config, RepoPath, Repository};
use crate::printable::some_of;
use crate::repo::discover;
use crate::repo::paths::RepoPaths;
use crate::{Error, Result};

const LIST: &str = ".worktreeinclude";

/// It can be repeated, and then overwrites its own copies.
pub(super) fn copy(source: &RepoPaths, tree: &RepoPaths, caller: &Caller) -> Result<()> {
    let mut paths = wanted(source)?;
    let mut checked_folder = None;
    // A link that the tree has in place of a folder could lead anywhere.
    paths.retain(|path| {
        let folder = tree.file(path).parent().map(Path::to_owned).unwrap_or_default();
        let is_real = checked_folder.as_ref() == Some(&folder)
            || discover::resolve(&folder).is_ok_and(|real| real == folder);
        checked_folder = is_real.then_some(folder);
        is_real
    });
    let copy = |path: &[u8]| {
        copy_file(&source.file(path), &tree.file(path))
            .map_err(|error| Error::io("copy", &source.file(path), error))
    };
    // Such as husky's, which is what ignores its folder.
    let is_new_rule =
        |path: &&RepoPath| as_path(path).ends_with(".gitignore") && !tree.file(path).exists();
    let rules: Vec<&RepoPath> = paths.iter().filter(is_new_rule).collect();
    rules.iter().try_for_each(|path| copy(path))?;
    let ignored = Repository::at(tree.root())?.ignored_among(&paths)?;
    for path in rules.into_iter().filter(|&path| !ignored.contains(path)) {
        fs::remove_file(tree.file(path))
            .map_err(|error| Error::io("remove", &tree.file(path), error))?;
    }
    let (copied, left): (Vec<_>, Vec<_>) = paths.iter().partition(|&path| ignored.contains(path));
    copied.into_iter().try_for_each(|path| copy(path))?;
    if !left.is_empty() {
        caller.tell(&format!(
            "did not copy {}, which the new worktree does not ignore",
            some_of(left)
        ));
    }
    Ok(())
}

fn wanted(source: &RepoPaths) -> Result<Vec<RepoPath>> {
    let git = Repository::at(source.root())?;
    let mut paths = Vec::new();
    if source.root().join(LIST).is_file() {
        paths.extend(git.untracked_matching(LIST)?);
    }
    let config = Config::of(source.chain.own())?;
    let is_inside = |folder: &&[u8]| {
        let folder = as_path(folder);
        folder.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            && folder.file_name().is_some()
    };
    if let Some(hooks) = config.get("core.hookspath")?.filter(is_inside) {
        paths.extend(git.untracked_within(hooks)?);
    }
    // A nested repository is listed as its folder, and is not copied.
    paths.retain(|path| !path.ends_with(b"/"));
    paths.sort();
    paths.dedup();
    let ignored = git.ignored_among(&paths)?;
    paths.retain(|path| ignored.contains(path));
    Ok(paths)
}

fn copy_file(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        let found = from.symlink_metadata()?;
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        let _ = fs::remove_file(to);
        if found.is_symlink() {
            return std::os::unix::fs::symlink(fs::read_link(from)?, to);
        }
        reflink_copy::reflink_or_copy(from, to)?;
        // Build tools go by the time.
        let copy = File::open(to)?;
        copy.set_permissions(found.permissions())?;
        copy.set_modified(found.modified()?)
    };
    // A build in the source may have removed it since it was listed.
    copy().or_else(|error| if from.symlink_metadata().is_err() { Ok(()) } else { Err(error) })
}
