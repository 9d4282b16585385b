//! Finds a branch that would take back what landed after it started.
//!
//! `git reset --soft main` gives a branch main's history but not main's files. Its next commit then
//! reverts all that has landed meanwhile, and merges without a conflict. What tells that from a revert
//! on purpose is that no commit of the branch ever had those lines.

use std::collections::{HashMap, HashSet};

use bstr::ByteSlice as _;

use super::strategy::Judgement;
use crate::Result;
use crate::apply::merge::{Merged, merge_lines};
use crate::git::{Commit, Fork, IndexEntry, ObjectId, RepoPath, Repository, TreeChange};
use crate::printable::{self, some_of};
use crate::workers::record::{Record, Tree};

const MOST_COMMITS: usize = 2000;

/// `fork` has `onto` on its left, and `tip` on its right.
pub(super) fn refusal(
    git: &Repository,
    record: &Record,
    [onto, tip]: [&ObjectId; 2],
    fork: &Fork,
) -> Result<Option<Judgement>> {
    let Some(tree) = record.held() else { return Ok(None) };
    let own: HashSet<&ObjectId> = fork.right.iter().map(|commit| &commit.id).collect();
    let moves = match tree.folder().filter(|_| !tree.branch.is_branch()) {
        Some(top) => Repository::at(top)?.reflog(&tree.branch).unwrap_or_default(),
        None => git.reflog(&tree.branch)?,
    };
    let Some((start, _)) = moves.last() else { return Ok(None) };
    let mut parents = fork.right.iter().flat_map(|commit| &commit.parents);
    if parents.all(|parent| own.contains(parent) || parent == start) {
        return Ok(None);
    }
    let Some(base) = git.merge_base(tip, std::slice::from_ref(onto))? else { return Ok(None) };
    let mut landed = git.mainline(start, &base, MOST_COMMITS)?;
    // Every other move of a branch brings the files along.
    let has_had = |commit: &Commit| {
        moves.iter().any(|(id, why)| {
            *id == commit.id
                && !why.is_empty()
                && !why.starts_with(b"reset")
                && !why.starts_with(b"branch: Reset")
        })
    };
    landed.drain(..landed.iter().rposition(has_had).map_or(0, |place| place + 1));
    landed.retain(|commit| {
        let notice = format!("This reverts commit {}", commit.id);
        !fork.right.iter().any(|own| own.message.contains_str(&notice))
    });

    let net = git.changes(Some(&base), tip)?;
    let net: HashMap<&RepoPath, &TreeChange> =
        net.iter().map(|change| (&change.path, change)).collect();
    let changes =
        landed.iter().flat_map(|commit| commit.changes.iter().map(move |change| (commit, change)));
    let suspects: Vec<_> = changes.filter(|(_, change)| net.contains_key(&change.path)).collect();
    let later = fork
        .right
        .iter()
        .filter(|commit| commit.parents.first().is_some_and(|parent| own.contains(parent)));
    let later: Vec<&TreeChange> = later
        .flat_map(|commit| &commit.changes)
        .filter(|own| suspects.iter().any(|(_, change)| change.path == own.path))
        .collect();
    let all = suspects
        .iter()
        .flat_map(|(_, change)| [*change, net[&change.path]])
        .chain(later.iter().copied());
    let blobs = git.blobs(all.flat_map(|change| change.old.iter().chain(&change.new)))?;
    let lacks = |file: &Option<IndexEntry>, change: &TreeChange| {
        if [file, &change.old, &change.new].into_iter().flatten().any(IndexEntry::is_submodule) {
            return *file == change.old;
        }
        let [new, file, old] =
            [&change.new, file, &change.old].map(|entry| blobs.file(entry.as_ref()));
        matches!(merge_lines([new.as_ref(), file.as_ref(), old.as_ref()]), Merged::Clean(merged) if merged == file)
    };
    let is_taken_back = |(_, change): &&(&Commit, &TreeChange)| {
        let TreeChange { old, new, .. } = net[&change.path];
        let has_had_it =
            || later.iter().any(|own| own.path == change.path && !lacks(&own.old, change));
        lacks(new, change) && !lacks(old, change) && !has_had_it()
    };
    let taken: Vec<_> = suspects.iter().filter(is_taken_back).collect();
    let Some((first, _)) = taken.first() else { return Ok(None) };
    let paths = std::collections::BTreeSet::from_iter(taken.iter().map(|(_, change)| &change.path));
    let why = format!("it would take back what landed after it started, in {}", some_of(paths));
    Ok(Some(Judgement::refusal(why, remedy(tree, first.parents.first().unwrap_or(start)))))
}

/// `base` is the commit that its files are really built on.
fn remedy(tree: &Tree, base: &ObjectId) -> String {
    let reset = match tree.folder() {
        Some(top) => format!("`git -C {} reset --soft {base:.12}`", printable::pasteable(top)),
        None => format!("`git reset --soft {base:.12}` and a commit on that branch"),
    };
    format!(
        "Its files are older than its history, as after `git reset --soft`. Mend that with {reset}, or pass `--allow-revert` if it is meant."
    )
}
