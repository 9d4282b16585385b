//! All that a worker has changed, committed or not.

use super::record::{Verdict, as_path};
use super::{Registry, worktree};
use crate::git::{Depth, FileStat, ObjectId, Repository, index};
use crate::{Error, ErrorKind, Result};

pub(crate) fn of(registry: &Registry, id: &str) -> Result<Vec<u8>> {
    compare(registry, id, |git, old, new| git.patch(old, new))
}

pub(crate) fn stat(registry: &Registry, id: &str) -> Result<Vec<FileStat>> {
    compare(registry, id, |git, old, new| git.stat(old, new))
}

/// Hands `ask` the old revision and the new one. Without a new one it is the working tree.
fn compare<T>(
    registry: &Registry,
    id: &str,
    ask: impl FnOnce(&Repository, &str, Option<&ObjectId>) -> Result<Vec<T>>,
) -> Result<Vec<T>> {
    let record = registry.find_holder(id)?;
    match record.verdict().filter(|_| record.held().is_none()) {
        Some(Verdict::Landed(merge) | Verdict::Contained(Some(merge))) => {
            return ask(&registry.git()?, &format!("{merge}^"), Some(merge));
        }
        Some(Verdict::Contained(None)) => return Ok(Vec::new()),
        _ => {}
    }
    let tree = record.require_tree("compare")?;
    let repo = worktree::at(registry, as_path(&tree.path))?
        .filter(|repo| !worktree::was_never_filled(repo));
    let git = repo.as_ref().map_or_else(|| registry.git(), |repo| Repository::at(repo.root()))?;
    let Some(tip) = git.resolve(if repo.is_some() { &b"HEAD"[..] } else { &tree.branch })? else {
        return Ok(Vec::new());
    };
    let mut others = Vec::new();
    for name in tree.target.as_deref().into_iter().chain([&tree.from[..]]) {
        others.extend(git.resolve(name)?);
    }
    let base = git.merge_base(&tip, &others)?.ok_or_else(|| {
        let message = format!("{} has no commit in common with where it started", record.shown());
        Error::new(ErrorKind::Invalid, message, format!("See `git log {tip:.12}`."))
    })?;
    let Some(git_dir) = repo.and_then(|repo| repo.git_dir) else {
        return ask(&git, base.as_str(), Some(&tip));
    };

    // New files are added to a copy, so that the worker's own index stays as it is.
    let failure = |error| Error::io("copy the index in", &git_dir, error);
    let folder = tempfile::tempdir().map_err(failure)?;
    let copy = folder.path().join("copy");
    index::copy(&index::path(&git_dir), &copy).map_err(failure)?;
    let git = git.with_index(&copy);
    let status = git.status(Depth::Untracked)?;
    let untracked = status.files.iter().filter(|file| file.is_untracked);
    git.intend_to_add(&untracked.map(|file| &file.path).collect::<Vec<_>>())?;
    ask(&git, base.as_str(), None)
}
