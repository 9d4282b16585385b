//! The rule, for commits and stashes: those of other active actors are still reachable, or have been
//! rebased with the same patch, author and message.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::snapshot::{Observed, Tree};
use crate::Result;
use crate::git::{ObjectId, RefName, Repository};
use crate::history::checkpoint::commits::{Dropped, ids};
use crate::ownership::ledger::Ledger;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Mark;

/// Actors, each with commits of its own.
pub(super) type OthersCommits = BTreeMap<String, Vec<ObjectId>>;

/// What has become of others' commits, whose refs a command has moved.
#[derive(Default)]
pub(super) struct Fate {
    pub(super) lost: OthersCommits,
    /// Those that only a remote had, and no longer has.
    pub(super) lost_in_remote: OthersCommits,
    /// What gives the rebased ones their authors.
    pub(super) marks: Vec<Mark>,
}

impl Fate {
    pub(super) fn in_tree(tree: &Tree, now: &Observed, caller: Option<&str>) -> Result<Self> {
        if now.dropped.moved.is_empty() {
            return Ok(Self::default());
        }
        let repo = RepoPaths::of_git_dir(tree.git_dir())?;
        Self::of(&now.git, &now.dropped, &Ledger::read_only(&repo)?.others_commits(caller))
    }

    pub(super) fn of(
        git: &Repository,
        dropped: &Dropped,
        theirs: &HashMap<&ObjectId, &str>,
    ) -> Result<Self> {
        let mut fate = Self::default();
        if theirs.is_empty() {
            return Ok(fate);
        }
        let note = |lost: &mut OthersCommits, commits: Vec<&ObjectId>| {
            for (commit, actor) in commits.into_iter().filter_map(|id| Some((id, theirs.get(id)?)))
            {
                lost.entry((*actor).to_owned()).or_default().push(commit.clone());
            }
        };
        note(&mut fate.lost, ids(dropped.lost.iter().filter(|(name, _)| name.is_stash())));

        // A stash is soon dropped, so it does not keep the commit that it was made on.
        let among = |tips, is_wanted: fn(&RefName) -> bool| -> Vec<&ObjectId> {
            ids(<[_]>::iter(tips)
                .filter(|(name, _): &&(RefName, _)| !name.is_stash() && is_wanted(name)))
        };
        let [old, new] =
            [&dropped.moved, &dropped.tips].map(|tips| among(tips, |name| !name.is_remote()));
        let mut left = git.messages_only_in(&old, &new)?;
        left.retain(|(id, _)| theirs.contains_key(id));
        let left = fate.take_rebased(git, left, &old, &new)?;
        let all = among(&dropped.tips, |_| true);
        if !left.is_empty() {
            let mut unreachable: HashSet<ObjectId> =
                git.commits_only_in(&Vec::from_iter(&left), &all)?.into_iter().collect();
            // A remote's copy does not excuse rewriting a branch: the next push would replace it for good.
            let is_rewritten = |(name, _): &&(RefName, ObjectId)| {
                name.is_branch() && dropped.tips.iter().any(|(other, _)| other == name)
            };
            unreachable.extend(
                git.commits_only_in(&ids(dropped.moved.iter().filter(is_rewritten)), &new)?,
            );
            note(&mut fate.lost, left.iter().filter(|&id| unreachable.contains(id)).collect());
        }
        let remote = among(&dropped.lost, RefName::is_remote);
        if !remote.is_empty() {
            let mut left = git.messages_only_in(&remote, &all)?;
            left.retain(|(id, _)| theirs.contains_key(id));
            let left = fate.take_rebased(git, left, &remote, &all)?;
            note(&mut fate.lost_in_remote, left.iter().collect());
        }
        Ok(fate)
    }

    /// Marks those of the `left` commits that have an equal in `new`, and returns the others.
    fn take_rebased(
        &mut self,
        git: &Repository,
        left: Vec<(ObjectId, Vec<u8>)>,
        old: &[&ObjectId],
        new: &[&ObjectId],
    ) -> Result<Vec<ObjectId>> {
        if left.is_empty() {
            return Ok(Vec::new());
        }
        let messages: HashSet<&Vec<u8>> = left.iter().map(|(_, message)| message).collect();
        let mut alike = git.messages_only_in(new, old)?;
        alike.retain(|(_, message)| messages.contains(message));
        let patches =
            git.patch_ids(&Vec::from_iter(left.iter().chain(&alike).map(|(id, _)| id)))?;
        let mut rest = Vec::new();
        for (id, message) in left {
            let is_equal = |(other, text): &(ObjectId, Vec<u8>)| {
                *text == message && patches.get(other) == patches.get(&id)
            };
            match alike.iter().position(is_equal) {
                Some(place) => {
                    self.marks.push(Mark::Rebased { old: id, new: alike.remove(place).0 })
                }
                None => rest.push(id),
            }
        }
        Ok(rest)
    }
}

/// The commits that the command has made on HEAD, newest first.
pub(super) fn made(tree: &Tree, now: &Observed) -> Result<Vec<ObjectId>> {
    const MOST: usize = 1000;
    let Some(head) = &now.head else { return Ok(Vec::new()) };
    let fetched = now.git.resolve("FETCH_HEAD")?;
    let remote = now.tips.iter().filter(|(name, _)| name.is_remote());
    let mut known = ids(tree.tips.iter().chain(remote));
    known.extend(&fetched);
    let mut commits = now.git.commits_only_in(&[head], &known)?;
    commits.truncate(MOST);
    Ok(commits)
}
