//! Copies into a new worktree the ignored files that it needs: those that `.worktreeinclude` lists, the
//! hooks folder, and for a warm one all. A file is copied only if both trees ignore it, so that none
//! gets committed.

pub(super) mod mirror;
mod relocate;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Component, Path};

use self::mirror::Mirror;
use crate::barrier::Caller;
use crate::git::{Config, Depth, RepoPath, Repository, is_within};
use crate::printable::some_of;
use crate::repo::discover;
use crate::repo::paths::RepoPaths;
use crate::{Error, Result};

const LIST: &str = ".worktreeinclude";

/// All that a checkout ignores. A folder is one entry, and ends in a slash.
pub(crate) fn ignored(source: &RepoPaths) -> Result<Vec<RepoPath>> {
    let mut paths =
        Repository::at(source.root())?.status_without_submodules(Depth::Ignored)?.ignored;
    paths.retain(|path| !mirror::is_linked_worktree(&source.file(path)));
    Ok(paths)
}

/// What a worktree that is not warm goes without, unless the project has chosen its files itself.
pub(crate) fn left_behind(source: &RepoPaths) -> Result<Vec<RepoPath>> {
    if source.root().join(LIST).is_file() {
        return Ok(Vec::new());
    }
    let (mut paths, hooks) = (ignored(source)?, hooks_folder(source)?);
    paths.retain(|path| !hooks.as_ref().is_some_and(|hooks| is_within(path, hooks)));
    // Dependencies and build output are what tests miss.
    paths.sort_by_key(|path| {
        (path.split_inclusive(|&byte| byte == b'/').count(), !path.ends_with(b"/"))
    });
    Ok(paths)
}

/// Copies the listed files and the hooks. It can be repeated, and then overwrites its own copies.
pub(crate) fn copy(source: &RepoPaths, tree: &RepoPaths, caller: &Caller) -> Result<()> {
    copy_these(wanted(source)?, source, tree, caller)
}

/// The same for these files and folders. A folder's copy loses what the source does not have.
pub(crate) fn copy_these(
    mut paths: Vec<RepoPath>,
    source: &RepoPaths,
    tree: &RepoPaths,
    caller: &Caller,
) -> Result<()> {
    let mut checked_folder = None;
    // A link that the tree has in place of a folder could lead anywhere.
    paths.retain(|path| {
        let folder = tree.file(path).parent().map(Path::to_owned).unwrap_or_default();
        let is_real = checked_folder.as_ref() == Some(&folder)
            || discover::resolve(&folder).is_ok_and(|real| real == folder);
        checked_folder = is_real.then_some(folder);
        is_real && !(path.ends_with(b"/") && tree.file(&path[..path.len() - 1]).is_symlink())
    });
    let mirror = Mirror { from: source.root(), to: tree.root(), caller, keeps_newer: false };
    // Such as husky's, which is what ignores its folder.
    let is_new_rule =
        |path: &&RepoPath| path.as_path().ends_with(".gitignore") && !tree.file(path).exists();
    let rules: Vec<&RepoPath> = paths.iter().filter(is_new_rule).collect();
    mirror.run(&rules)?;
    let ignored = Repository::at(tree.root())?.ignored_among(&paths)?;
    for path in rules.into_iter().filter(|&path| !ignored.contains(path)) {
        fs::remove_file(tree.file(path))
            .map_err(|error| Error::io("remove", &tree.file(path), error))?;
    }
    let (copied, left): (Vec<_>, Vec<_>) = paths.iter().partition(|&path| ignored.contains(path));
    mirror.run(&copied)?;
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
    if let Some(hooks) = hooks_folder(source)? {
        paths.extend(git.untracked_within(&hooks)?);
    }
    // A nested repository is listed as its folder, and is not copied.
    paths.retain(|path| !path.ends_with(b"/"));
    paths.sort();
    paths.dedup();
    let ignored = git.ignored_among(&paths)?;
    paths.retain(|path| ignored.contains(path));
    Ok(paths)
}

/// `core.hooksPath`, if that is in the checkout.
fn hooks_folder(source: &RepoPaths) -> Result<Option<Vec<u8>>> {
    let is_inside = |folder: &&[u8]| {
        let folder = Path::new(OsStr::from_bytes(folder));
        folder.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            && folder.file_name().is_some()
    };
    Ok(Config::of(source.chain.own())?.get("core.hookspath")?.filter(is_inside).map(<[u8]>::to_vec))
}
