//! Commits that lose their last reference.
//!
//! A checkpoint lists every ref before the command runs. Which of them the command loses is only
//! known afterwards, and those objects are then packed into the content store. Until then they are
//! in Git, which keeps unreferenced objects for two weeks.

use std::collections::HashSet;
use std::io::Seek as _;

use super::CheckpointRecord;
use crate::git::{ObjectId, RefName, Repository};
use crate::history::gc;
use crate::repo::paths::RepoPaths;
use crate::repo::version::REGULAR;
use crate::store::content::{self, Batch};
use crate::{Error, Result, printable};

/// HEAD, every ref, and every stash. All stashes go by the one name `refs/stash`.
pub(crate) fn tips(git: &Repository) -> Result<Vec<(RefName, ObjectId)>> {
    let refs = git.refs()?;
    let stashes = if refs.contains_key(&RefName::stash()) { git.stashes()? } else { Vec::new() };
    let older = stashes.into_iter().skip(1).map(|id| (RefName::stash(), id));
    Ok(refs.into_iter().chain(older).collect())
}

/// Leaves in `record` only the refs that are lost, with their objects. The caller holds a pin.
pub(crate) fn keep_the_lost(
    repo: &RepoPaths,
    git: &Repository,
    record: &mut CheckpointRecord,
) -> Result<()> {
    fn ids(refs: &[(RefName, ObjectId)]) -> Vec<&ObjectId> {
        refs.iter().map(|(_, id)| id).collect()
    }
    if record.refs.is_empty() {
        return Ok(());
    }
    let now = tips(git)?;
    let kept: HashSet<&ObjectId> = ids(&now).into_iter().collect();
    let mut moved = record.refs.clone();
    moved.retain(|(_, id)| !kept.contains(id));
    // A commit that HEAD shares with a branch goes by the branch's name.
    moved.sort_by_key(|(name, _)| *name == RefName::head());
    let mut seen = HashSet::new();
    moved.retain(|(name, id)| seen.insert(id.clone()) || *name != RefName::head());
    if !moved.is_empty() {
        let unreachable = git.commits_only_in(&ids(&moved), &ids(&now))?;
        // An annotated tag is an object of its own, so it is not among the commits.
        moved.retain(|(name, id)| {
            unreachable.contains(id) || (name.is_tag() && !unreachable.is_empty())
        });
    }
    if !moved.is_empty() {
        let failure = |error| Error::state(repo.shared.path(), error);
        let mut pack = tempfile::tempfile_in(repo.shared.path()).map_err(failure)?;
        git.pack(&ids(&moved), &ids(&now), pack.try_clone().map_err(failure)?)?;
        pack.rewind().map_err(failure)?;
        let mut batch = Batch::new(&repo.shared);
        record.pack = Some(batch.add(b"", &pack, u64::MAX, REGULAR)?);
        gc::note_growth(repo, batch.size());
        batch.commit()?;
    }
    record.refs = moved;
    Ok(())
}

/// Makes sure that Git has the object `id`, which any checkpoint's pack may have to supply.
pub(crate) fn revive_object(repo: &RepoPaths, git: &Repository, id: &ObjectId) -> Result<bool> {
    if git.is_connected(id)? {
        return Ok(true);
    }
    for pack in CheckpointRecord::all(repo)?.into_iter().flatten().filter_map(|record| record.pack)
    {
        git.unpack(content::extract(&repo.shared, &pack.hash)?.into_file())?;
    }
    git.is_connected(id)
}

/// Gives the lost commits a ref again, and returns those refs. No existing ref is moved: a commit
/// whose name is taken gets a branch named after the checkpoint.
pub(crate) fn revive_refs(
    repo: &RepoPaths,
    git: &Repository,
    record: &CheckpointRecord,
) -> Result<Vec<String>> {
    let reason = format!("restored from checkpoint {}", record.id);
    let mut made = Vec::new();
    for (number, (name, id)) in record.refs.iter().enumerate().rev() {
        let now = tips(git)?;
        if now.iter().any(|(_, known)| known == id) || !revive_object(repo, git, id)? {
            continue;
        }
        if *name == RefName::stash() {
            git.store_stash(id, &reason)?;
            made.push(printable::text(name));
            continue;
        }
        let is_free = *name != RefName::head() && now.iter().all(|(known, _)| known != name);
        let spare = RefName::branch(format!("interlock/{}-{number}", record.id));
        let name = if is_free { name } else { &spare };
        git.update_ref(name, None, id, &reason)?;
        made.push(printable::text(name));
    }
    Ok(made)
}
