//! The working trees of one repository, read from its Git directory.
//!
//! `git worktree list` cannot stand in for this: it does not say which entry belongs to which tree,
//! and dies of an entry that is half written.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::{Config, RefName, Repository};
use crate::repo::discover::{self, read_pointer};
use crate::repo::paths::RepoPaths;
use crate::{Error, Result};

/// What Git has on record of a linked worktree. The folder may be gone.
pub(crate) struct Linked {
    pub(crate) git_dir: PathBuf,
    pub(crate) top: PathBuf,
}

/// The folder that holds the Git directory of each linked worktree.
pub(crate) fn entries(common_dir: &Path) -> PathBuf {
    common_dir.join("worktrees")
}

pub(crate) fn linked(common_dir: &Path) -> impl Iterator<Item = Linked> + use<> {
    fs::read_dir(entries(common_dir)).into_iter().flatten().flatten().filter_map(|entry| {
        let git_dir = entry.path();
        let dot_git = git_dir.join(read_pointer(&git_dir.join("gitdir"), b"").ok()?);
        Some(Linked { top: dot_git.parent()?.to_owned(), git_dir })
    })
}

/// The Git directory of each working tree, after the name that its HEAD has in all of them.
pub(crate) fn git_dirs(common_dir: &Path) -> Vec<(RefName, PathBuf)> {
    let linked = fs::read_dir(entries(common_dir)).into_iter().flatten().flatten().map(|entry| {
        let name = [b"worktrees/", entry.file_name().as_bytes(), b"/HEAD"].concat();
        (RefName::printed(&name), entry.path())
    });
    linked.chain([(RefName::printed(b"main-worktree/HEAD"), common_dir.to_owned())]).collect()
}

/// Whether two paths lead to one Git directory.
pub(crate) fn is_same(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| discover::identity(&found));
    one == other || identity(one).is_some_and(|one| Some(one) == identity(other))
}

/// The main working tree, unless there is none or Git does not know where it is.
pub(crate) fn main(common_dir: &Path) -> Option<RepoPaths> {
    let beside = common_dir.parent().and_then(|top| at(common_dir, top));
    beside.or_else(|| {
        let config = Config::of_git_dir(common_dir);
        let top = OsStr::from_bytes(config.get("core.worktree").ok()??);
        at(common_dir, &common_dir.join(top))
    })
}

/// The folder by which users know the repository: its main working tree, else the folder whose
/// `.git` leads to it, else the bare repository itself.
pub(crate) fn project_folder(common_dir: &Path) -> PathBuf {
    let repo = main(common_dir).or_else(|| leading_to(common_dir, common_dir.parent()?));
    repo.map_or_else(|| common_dir.to_owned(), |repo| repo.root().to_owned())
}

/// The working tree whose top is `top`, if it belongs to this repository.
pub(crate) fn at(common_dir: &Path, top: &Path) -> Option<RepoPaths> {
    // A folder whose `.git` leads to a bare repository has no index and no files of its own.
    let is_bare = |repo: &RepoPaths| {
        repo.git_dir == repo.common_dir
            && Config::of_git_dir(common_dir).is_on("core.bare").is_ok_and(|is_bare| is_bare)
    };
    leading_to(common_dir, top).filter(|repo| !is_bare(repo))
}

fn leading_to(common_dir: &Path, top: &Path) -> Option<RepoPaths> {
    let repo = RepoPaths::find(top).ok()?;
    let is_ours =
        discover::resolve(repo.common_dir.as_ref()?).ok()? == discover::resolve(common_dir).ok()?;
    (is_ours && repo.root() == discover::resolve(top).ok()?).then_some(repo)
}

/// All that are there. `hints` are folders where one may be that Git has no record of.
pub(crate) fn all(common_dir: &Path, hints: &[&Path]) -> Vec<RepoPaths> {
    let tops = linked(common_dir).map(|linked| linked.top).chain(hints.iter().map(PathBuf::from));
    let mut repos: Vec<RepoPaths> = tops.filter_map(|top| at(common_dir, &top)).collect();
    repos.extend(main(common_dir));
    repos.sort_by(|one, other| one.root().cmp(other.root()));
    repos.dedup_by(|one, other| one.root() == other.root());
    repos
}

/// Git in the main working tree, whose attributes then count, or else in none.
pub(crate) fn whole_repository(common_dir: &Path) -> Result<Repository> {
    match main(common_dir) {
        Some(main) => Repository::at(main.root()),
        None => Repository::at_git_dir(common_dir),
    }
}

/// When the linked worktree with this Git directory was added.
pub(crate) fn birth(git_dir: &Path) -> std::time::SystemTime {
    let written_once = git_dir.join("commondir").metadata();
    written_once.and_then(|file| file.modified()).unwrap_or(std::time::UNIX_EPOCH)
}

/// Whether `git worktree lock` has been run on the worktree with this Git directory.
pub(crate) fn is_locked(git_dir: &Path) -> bool {
    git_dir.join("locked").exists()
}

/// Whether the `.git` file in `top` names a directory that is gone, as after the repository moved.
pub(crate) fn is_cut_off(top: &Path) -> bool {
    read_pointer(&top.join(".git"), b"gitdir: ").is_ok_and(|git_dir| !top.join(git_dir).exists())
}

/// Drops Git's entry for a worktree. Without its pointer Git no longer lists it, and prunes the rest.
pub(crate) fn remove_entry(git_dir: &Path) -> Result<()> {
    let outcome =
        fs::remove_file(git_dir.join("gitdir")).and_then(|()| fs::remove_dir_all(git_dir));
    outcome.map_err(|error| Error::io("remove", git_dir, error))
}
