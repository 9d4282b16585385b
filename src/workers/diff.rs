//! All that a worker has changed, committed or not.

use super::prepared::Prepared;
use super::record::{Record, as_path};
use super::{Registry, worktree};
use crate::git::{Depth, FileStat, ObjectId, Repository, index};
use crate::{Error, ErrorKind, Result};

/// How much a worker has changed, committed or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct WorkerStat {
    /// How many files differ.
    pub files: usize,
    /// Lines.
    pub added: usize,
    /// Lines.
    pub removed: usize,
    /// Its commits that have not landed.
    pub ahead: usize,
}

pub(crate) fn of(registry: &Registry, id: &str) -> Result<Vec<u8>> {
    Ok(compare(registry, &registry.find_holder(id)?, |git, old, new| git.patch(old, new))?.0)
}

pub(crate) fn stat(registry: &Registry, id: &str) -> Result<Vec<FileStat>> {
    Ok(compare(registry, &registry.find_holder(id)?, |git, old, new| git.stat(old, new))?.0)
}

pub(crate) fn total(registry: &Registry, id: &str) -> Result<WorkerStat> {
    total_of(registry, &registry.find_holder(id)?)
}

pub(super) fn total_of(registry: &Registry, record: &Record) -> Result<WorkerStat> {
    let (files, ahead) = compare(registry, record, |git, old, new| git.stat(old, new))?;
    let [added, removed] =
        [0, 1].map(|side| files.iter().map(|file| file.added_and_removed[side]).sum());
    Ok(WorkerStat { files: files.len(), added, removed, ahead })
}

/// The bytes on disk of the files in a folder. Blocks that a reflink shares count in full.
#[cfg(feature = "cli")]
pub(crate) fn size(top: &std::path::Path) -> u64 {
    use std::os::unix::fs::MetadataExt as _;
    let (mut folders, mut size) = (vec![top.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            size += found.blocks() * 512;
            folders.extend(found.is_dir().then(|| entry.path()));
        }
    }
    size
}

/// Hands `ask` the old revision and the new one. Without a new one it is the working tree. Also
/// returns how many commits the worker is ahead.
fn compare<T>(
    registry: &Registry,
    record: &Record,
    ask: impl FnOnce(&Repository, &str, Option<&ObjectId>) -> Result<Vec<T>>,
) -> Result<(Vec<T>, usize)> {
    if record.held().is_none() && record.has_landed() {
        let changes =
            record.landed_range().map(|(old, new)| ask(&registry.git()?, &old, Some(new)));
        return Ok((changes.transpose()?.unwrap_or_default(), 0));
    }
    let tree = record.require_tree("compare")?;
    let repo = worktree::filled_at(registry, as_path(&tree.path))?;
    let git = repo.as_ref().map_or_else(|| registry.git(), |repo| Repository::at(repo.root()))?;
    let landed = record.merged_tip().map(ObjectId::as_ref);
    let own = if repo.is_some() { &b"HEAD"[..] } else { &tree.branch };
    let names = [Some(own), tree.target.as_deref(), Some(&tree.from), landed];
    let mut others = git.resolve_all(&Vec::from_iter(names.into_iter().flatten()))?.into_iter();
    let Some(tip) = others.next().flatten() else { return Ok((Vec::new(), 0)) };
    let others = Vec::from_iter(others.flatten());
    let base = git.merge_base(&tip, &others)?.ok_or_else(|| {
        let message = format!("{} has no commit in common with where it started", record.shown());
        Error::new(ErrorKind::Invalid, message, format!("See `git log {tip:.12}`."))
    })?;
    let ahead =
        if base == tip { 0 } else { git.commits_only_in(&[&tip], &Vec::from_iter(&others))?.len() };
    let Some((repo, git_dir)) = repo.as_ref().and_then(|repo| Some((repo, repo.git_dir.as_ref()?)))
    else {
        return Ok((ask(&git, base.as_str(), Some(&tip))?, ahead));
    };

    // New files are added to a copy, so that the worker's own index stays as it is.
    let failure = |error| Error::io("copy the index in", git_dir, error);
    let folder = tempfile::tempdir().map_err(failure)?;
    let copy = folder.path().join("copy");
    index::copy(&index::path(git_dir), &copy).map_err(failure)?;
    let (git, prepared) = (git.with_index(&copy), Prepared::of(repo)?.all);
    let status = git.status(Depth::Untracked)?;
    let untracked =
        status.files.iter().filter(|file| file.is_untracked && !prepared.contains(&file.path));
    git.intend_to_add(&untracked.map(|file| &file.path).collect::<Vec<_>>())?;
    Ok((ask(&git, base.as_str(), None)?, ahead))
}
