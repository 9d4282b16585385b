//! The working trees of one repository, read from its Git directory.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::command::Launcher;
use crate::Result;
use crate::repo::place::{self, read_pointer};
use crate::repo::site::Site;

/// What Git has on record. The folder may be gone.
pub(crate) struct Linked {
    pub(crate) git_dir: PathBuf,
    pub(crate) top: PathBuf,
}

pub(crate) fn linked(common_dir: &Path) -> impl Iterator<Item = Linked> + use<> {
    let entries = fs::read_dir(common_dir.join("worktrees")).into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let git_dir = entry.path();
        let dot_git = git_dir.join(read_pointer(&git_dir.join("gitdir"), b"").ok()?);
        Some(Linked { top: dot_git.parent()?.to_owned(), git_dir })
    })
}

/// The main working tree, unless there is none or Git does not know where it is.
pub(crate) fn main(common_dir: &Path) -> Option<Site> {
    let beside = common_dir.parent().and_then(|top| at(common_dir, top));
    beside.or_else(|| {
        let answer = with_git_dir(common_dir).ok()?.ask(["config", "-z", "core.worktree"]).ok()?;
        at(common_dir, &common_dir.join(OsStr::from_bytes(answer.stdout.strip_suffix(b"\0")?)))
    })
}

/// The working tree whose top is `top`, if it belongs to this repository.
pub(crate) fn at(common_dir: &Path, top: &Path) -> Option<Site> {
    let site = Site::find(top).ok()?;
    let is_ours =
        place::resolve(site.common_dir.as_ref()?).ok()? == place::resolve(common_dir).ok()?;
    (is_ours && site.root() == place::resolve(top).ok()?).then_some(site)
}

/// All that are there. `hints` are folders where one may be that Git has no record of.
pub(crate) fn all(common_dir: &Path, hints: &[&Path]) -> Vec<Site> {
    let tops = linked(common_dir).map(|linked| linked.top).chain(hints.iter().map(PathBuf::from));
    let mut sites: Vec<Site> = tops.filter_map(|top| at(common_dir, &top)).collect();
    sites.extend(main(common_dir));
    sites.sort_by(|one, other| one.root().cmp(other.root()));
    sites.dedup_by(|one, other| one.root() == other.root());
    sites
}

/// Git in the main working tree, whose attributes then count, or else in none.
pub(crate) fn launcher(common_dir: &Path) -> Result<Launcher> {
    main(common_dir).map_or_else(|| with_git_dir(common_dir), |main| Launcher::at(main.root()))
}

/// Git for questions about objects and refs only.
pub(crate) fn with_git_dir(git_dir: &Path) -> Result<Launcher> {
    let globals = vec!["--git-dir".into(), git_dir.into()];
    Launcher::at(git_dir).map(|git| Launcher { globals, ..git })
}
