//! Whether a branch's work is in another branch, as its own commits or in another form.
//!
//! Work has landed if the target has a commit into which merging it changes nothing. That holds after a
//! squash and after a rebase, whoever made them. Like a merged commit, it stays landed when it is
//! reverted.

use std::collections::{HashMap, HashSet};

use super::Registry;
use super::record::Record;
use crate::Result;
use crate::git::{Commit, Fork, MergeResult, ObjectId, RepoPath, Repository};

/// Bounds a search in files that the target changes all the time.
const MOST_MERGES: usize = 48;

/// A commit of the branch whose work the target has, and the target's commit that first had it.
pub(super) struct Part {
    pub(super) own: ObjectId,
    pub(super) by: ObjectId,
}

/// The newest such commit on the right of `fork`, whose left ends in `target`.
pub(super) fn landed_part(
    git: &Repository,
    record: &Record,
    target: &ObjectId,
    fork: &Fork,
) -> Result<Option<Part>> {
    let has = |side: &[Commit], id: &ObjectId| side.iter().position(|commit| commit.id == *id);
    let ours = record.more.made.as_ref().and_then(|made| {
        let place = has(&fork.right, &made.tip)
            .filter(|_| has(&fork.left, &made.new).is_some() || made.new == *target)?;
        Some((place, Part { own: made.tip.clone(), by: made.new.clone() }))
    });
    let mut merges = 0..MOST_MERGES;
    for place in (ours.as_ref().map_or(0, |(place, _)| place + 1)..fork.right.len()).rev() {
        let own = &fork.right[place].id;
        for (candidate, _) in candidates(&fork.left, &fork.right[..=place]).zip(&mut merges) {
            if matches!(git.merge_commits(&candidate.id, own)?, MergeResult::Tree(tree) if tree == candidate.tree)
            {
                return Ok(Some(Part { own: own.clone(), by: candidate.id.clone() }));
            }
        }
        if merges.is_empty() || fork.left.is_empty() {
            break;
        }
    }
    Ok(ours.map(|(_, part)| part))
}

/// Those of `theirs` that change a file of `own`, and by which all those files have been changed.
fn candidates<'a>(theirs: &'a [Commit], own: &'a [Commit]) -> impl Iterator<Item = &'a Commit> {
    let mut ends = HashMap::new();
    for change in own.iter().filter(|commit| !commit.is_merge()).flat_map(|commit| &commit.changes)
    {
        ends.entry(&change.path).or_insert([&change.old; 2])[1] = &change.new;
    }
    let changed: HashSet<&RepoPath> =
        ends.into_iter().filter(|(_, [old, new])| old != new).map(|(path, _)| path).collect();
    let mut untouched = changed.clone();
    theirs.iter().filter(move |commit| {
        commit.changes.iter().for_each(|change| _ = untouched.remove(&change.path));
        untouched.is_empty() && commit.changes.iter().any(|change| changed.contains(&change.path))
    })
}

/// Whether the branch that the worker lands on has all the work of `tip`, here or in a remote.
pub(super) fn has_landed(registry: &Registry, record: &Record, tip: &ObjectId) -> Result<bool> {
    let git = registry.git()?;
    let entry = record.landing.as_ref().filter(|entry| entry.route.method.base.is_none());
    let own = record.tree.as_ref().and_then(|tree| tree.target.as_ref());
    let upstream =
        own.map(|own| registry.settings.remote_of(own).map(|remote| own.in_remote(remote)));
    let names = entry.map(|entry| entry.route.local_name()).into_iter().chain(own.cloned());
    let mut targets = git.resolve_all(&Vec::from_iter(names.chain(upstream.transpose()?)))?;
    targets.dedup();
    for target in targets.iter().flatten() {
        let fork = git.fork(target, tip)?;
        if fork.right.is_empty()
            || landed_part(&git, record, target, &fork)?.is_some_and(|part| part.own == *tip)
        {
            return Ok(true);
        }
        // Commits that change nothing in the end, for which a squash has made no commit.
        if record.made_of(tip).is_some_and(|made| made.old == made.new) && record.has_landed() {
            return Ok(true);
        }
    }
    Ok(false)
}
