//! Takes back a Git command that has broken the rule.
//!
//! **Invariant:** nothing that a person has saved or committed meanwhile is erased, short of a save
//! in the very lines that have to come back. That one is in the history, and the caller is told.
//!
//! A [`Verdict`] says what Git has left, and is stored before anything is changed. Each step then
//! compares before it writes, so all of it can be repeated after a kill: Git's state files, the
//! index, the refs by compare-and-swap, and last the [files], as one journaled change.
//!
//! HEAD stays where it is if it has been pushed or has moved on since. Then only the others' lines
//! and commits are put back.

mod files;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::check::Breach;
use super::snapshot::{Observed, Snapshot, Tree};
use crate::barrier::Section;
use crate::commit::interrupted;
use crate::git::{Head, ObjectId, RefName, RepoPath, Repository, Restaging, Unfinished, index};
use crate::guard::losses::Meaning;
use crate::guard::safeguard::{Effects, Safeguard};
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits::Refs;
use crate::printable::{self, some_of};
use crate::repo::discover::{is_git_dir, read_pointer};
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::store::operation::{Kind, Mark, Operation};
use crate::sys::{disk, host};
use crate::{Error, Result};

/// What a command has done, and has to be taken back.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Verdict {
    /// Completes "the command would …".
    pub(super) breach: String,
    /// When Git had ended, in nanoseconds. A file that has changed since is not Git's doing.
    ended: i128,
    /// They go with the snapshot's trees.
    trees: Vec<Left>,
}

/// One tree, as the command left it.
#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Left {
    head: Option<ObjectId>,
    has_moved: bool,
    keeps_head: bool,
    /// Each ref that is to be restored, with its value now and before.
    refs: Vec<(RefName, Option<ObjectId>, Option<ObjectId>)>,
    new_stashes: Vec<ObjectId>,
    lost_stashes: Vec<ObjectId>,
    index: Vec<Restaging>,
    pushed: Vec<RefName>,
}

pub(super) struct Rollback<'a> {
    pub(super) section: &'a Section<'a>,
    pub(super) snapshot: &'a Snapshot,
    /// Where the trees' indexes were saved.
    pub(super) indexes: Vec<PathBuf>,
}

impl Rollback<'_> {
    /// `is_overtaken` says that HEAD has moved since Git ended.
    pub(super) fn verdict(
        &self,
        breach: &Breach,
        observed: &[Option<Observed>],
        ended: i128,
        is_overtaken: bool,
    ) -> Result<Verdict> {
        let mut trees = Vec::new();
        for ((tree, now), saved) in self.snapshot.trees.iter().zip(observed).zip(&self.indexes) {
            let Some(now) = now else {
                trees.push(Left::default());
                continue;
            };
            let mut left = self.left_of(tree, now, !breach.commits.is_empty())?;
            left.keeps_head |= is_overtaken;
            if self.snapshot.is_bulk && tree.top.is_some() {
                let (before, after) = (now.git.with_index(saved).index()?, now.git.index()?);
                let paths: BTreeSet<&RepoPath> = before.0.keys().chain(after.0.keys()).collect();
                left.index = paths
                    .into_iter()
                    .filter_map(|path| before.restaging(path, after.at(path)))
                    .collect();
                // A file that was saved since may also have been staged since, which is not Git's change.
                let repo = tree.files();
                let is_saved = |path: &[u8]| {
                    repo.as_ref().is_some_and(|repo| is_later(&repo.file(path), ended))
                };
                let saved: Vec<&[u8]> = left
                    .index
                    .iter()
                    .map(|change| &change.path[..])
                    .filter(|path| is_saved(path))
                    .collect();
                let (head, saved) = (
                    now.git.entries_of_head(&saved)?,
                    HashSet::<RepoPath>::from_iter(saved.into_iter().map(RepoPath::recorded)),
                );
                left.index.retain(|change| {
                    !saved.contains(&change.path) || change.after.first() == head.get(&change.path)
                });
            }
            trees.push(left);
        }
        Ok(Verdict { breach: breach.describe(), ended, trees })
    }

    fn left_of(&self, tree: &Tree, now: &Observed, has_lost_commits: bool) -> Result<Left> {
        let value = |tips: &[(RefName, ObjectId)], name: &RefName| {
            tips.iter().find(|tip| tip.0 == *name).map(|tip| tip.1.clone())
        };
        let tips = now.git.tips(tree.git_dir())?;
        // A command that can move no ref has not moved HEAD, whoever has.
        let has_moved = now.has_moved && tree.refs != Refs::None;
        let mut left = Left { head: now.head.clone(), has_moved, ..Left::default() };
        // Others move refs meanwhile, so only those are restored that are known to be the command's.
        let branches = [Some(&tree.branch), (tree.refs == Refs::All).then_some(&now.branch)];
        let branches = branches.into_iter().flatten().filter(|_| has_moved);
        let mut names: Vec<&RefName> = branches.filter_map(Head::branch).collect();
        let is_lost = |tip: &&(RefName, ObjectId)| {
            now.dropped.lost.contains(tip) || (has_lost_commits && value(&tips, &tip.0).is_none())
        };
        for (name, id) in now
            .dropped
            .moved
            .iter()
            .filter(|tip| has_lost_commits || is_lost(tip))
            .filter(|(name, _)| !name.is_remote())
        {
            if name.is_stash() {
                left.lost_stashes.push(id.clone());
            } else if !name.is_a_head() {
                names.push(name);
            } else if *name != RefName::head() && is_lost(&&(name.clone(), id.clone())) {
                left.refs.push((self.spare_branch(id), None, Some(id.clone())));
            }
        }
        let mut seen = HashSet::new();
        names.retain(|&name| seen.insert(name));
        left.refs.extend(
            names
                .into_iter()
                .map(|name| (name.clone(), value(&tips, name), value(&tree.tips, name))),
        );
        if self.snapshot.is_bulk {
            left.new_stashes = tree.new_stashes(now, false).into_iter().cloned().collect();
        }
        let is_moved = |tip: &&(RefName, ObjectId)| {
            tree.refs == Refs::All && tip.0.is_remote() && !tree.tips.contains(tip)
        };
        for (name, id) in tips.iter().filter(is_moved) {
            if now.git.last_move(name)?.is_some_and(|(_, message)| message == b"update by push") {
                left.pushed.push(name.clone());
                left.keeps_head |= now.has_moved && now.head.as_ref() == Some(id);
            }
        }
        Ok(left)
    }

    fn spare_branch(&self, commit: &ObjectId) -> RefName {
        RefName::branch(format!("interlock/{}-{commit:.7}", self.snapshot.checkpoint))
    }

    fn reason(&self) -> String {
        format!("rollback of `{}`", self.snapshot.label)
    }

    /// Returns whether all of the command has been taken back.
    pub(super) fn run(&self, verdict: &Verdict) -> Result<bool> {
        let caller = self.section.caller();
        let is_later = |path: &Path| is_later(path, verdict.ended);
        let (mut is_whole, mut keeps_heads) = (true, Vec::new());
        for ((tree, left), saved) in
            self.snapshot.trees.iter().zip(&verdict.trees).zip(&self.indexes)
        {
            // A repository that is gone comes back with the files.
            let keeps_head =
                tree.git_dir().exists() && self.restore_repository(tree, left, saved, is_later)?;
            if !left.pushed.is_empty() {
                caller.tell(&format!("the push to {} cannot be taken back", some_of(&left.pushed)));
            }
            if keeps_head {
                caller.tell(
                    "HEAD stays where it is, since it has been pushed, has moved on or is broken",
                );
            }
            let is_spare = |(name, _, then): &&(RefName, _, Option<ObjectId>)| {
                then.as_ref().is_some_and(|then| *name == self.spare_branch(then))
            };
            let spare: Vec<&[u8]> =
                left.refs.iter().filter(is_spare).map(|(name, ..)| name.short()).collect();
            if !spare.is_empty() {
                caller.tell(&format!(
                    "a pruned worktree cannot be brought back, and its commits are on {}",
                    some_of(&spare)
                ));
            }
            is_whole &= !keeps_head && left.pushed.is_empty() && spare.is_empty();
            is_whole &= !tree.git_dir().exists() || self.is_in_place(tree, left)?;
            keeps_heads.push(keeps_head);
        }
        if self.snapshot.is_bulk {
            step("rollback-files")?;
            is_whole &= self.restore_files(verdict, &keeps_heads, is_later)?;
        }
        Ok(is_whole)
    }

    /// Whether the tree's folder and the refs that were to be restored are where they were.
    fn is_in_place(&self, tree: &Tree, left: &Left) -> Result<bool> {
        if tree.prefix.is_empty() && tree.top.is_some() && tree.files().is_none() {
            self.section.caller().tell("the worktree has been moved or removed, and stays so");
            return Ok(false);
        }
        let names = Vec::from_iter(left.refs.iter().map(|(name, ..)| name));
        let now = tree.git()?.resolve_all(&names)?;
        Ok(left.refs.iter().zip(now).all(|((.., then), now)| then.is_none() || now == *then))
    }

    /// A failed checkout can leave a submodule a `.git` that leads nowhere, which stops `git status`.
    fn remove_broken_submodules(&self, tree: &Tree, git: &Repository) -> Result<()> {
        let Some(repo) = tree.files() else { return Ok(()) };
        // The clock of files lags by a tick.
        let began = self.snapshot.checkpoint.time() - Duration::from_millis(10);
        for top in git.submodule_paths(repo.root())?.iter().map(|path| repo.file(path)) {
            let pointer = top.join(".git");
            let is_new = pointer.metadata().and_then(|file| file.modified());
            let leads_nowhere = read_pointer(&pointer, b"gitdir: ")
                .is_ok_and(|git_dir| !is_git_dir(&top.join(git_dir)));
            if leads_nowhere && is_new.is_ok_and(|written| written >= began) {
                disk::remove(&pointer).map_err(|error| Error::io("remove", &pointer, error))?;
            }
        }
        Ok(())
    }

    /// Returns whether HEAD has to stay.
    fn restore_repository(
        &self,
        tree: &Tree,
        left: &Left,
        saved: &Path,
        is_later: impl Fn(&Path) -> bool,
    ) -> Result<bool> {
        let (git_dir, caller) = (tree.git_dir(), self.section.caller());
        let head = tree.git()?.head_commit(git_dir)?;
        let keeps_head =
            left.keeps_head || (tree.is_held && head != left.head && head != tree.head);
        if !keeps_head {
            tree.state.restore(&tree.git()?, tree.is_held.then_some(git_dir), is_later)?;
        }
        let git = tree.git()?;
        self.remove_broken_submodules(tree, &git)?;
        if tree.is_held && !keeps_head && saved.exists() {
            interrupted::settle(git_dir, self.section);
            step("rollback-index")?;
            index::restore(&index::path(git_dir), saved)?;
        }
        if left.has_moved
            || !(left.refs.is_empty()
                && left.new_stashes.is_empty()
                && left.lost_stashes.is_empty())
        {
            let repo = RepoPaths::of_git_dir(git_dir)?;
            // What the command has committed is kept too.
            let scope = Scope { refs: Refs::All, ..Scope::default() };
            let safeguard = Safeguard::capture(&repo, &git, self.section, &self.reason(), scope)?;
            let restored = self
                .restore_refs(&git, tree, left, keeps_head)
                .and_then(|()| restore_stashes(&git, tree, left));
            let effects = Effects { meaning: Meaning::Expected, ..Effects::default() };
            safeguard.conclude(&git, caller, Kind::Rollback, effects);
            restored?;
        }
        // Files that were written anew make it look like another merge.
        let unfinished = Unfinished::in_git_dir(git_dir)?.map(|found| found.identity);
        if let Some(identity) = unfinished.filter(|now| {
            tree.began_by.is_some() && !keeps_head && Some(now) != tree.unfinished.as_ref()
        }) {
            let repo = RepoPaths::of_git_dir(git_dir)?;
            let operation = Operation::new(Kind::Rollback, self.reason(), &repo, caller);
            let (actor, marks) = (tree.began_by.clone(), vec![Mark::Began(identity)]);
            log::append_on_behalf(&repo.shared, &Operation { actor, marks, ..operation })?;
        }
        // Against any other HEAD, clean files would look like the command's changes.
        Ok(keeps_head || (left.has_moved && git.head_commit(git_dir)? != tree.head))
    }

    fn restore_refs(
        &self,
        git: &Repository,
        tree: &Tree,
        left: &Left,
        keeps_head: bool,
    ) -> Result<()> {
        let (reason, open) = (self.reason(), Head::in_git_dir(tree.git_dir()));
        let restore = |(name, now, then): &(RefName, Option<ObjectId>, Option<ObjectId>)| {
            step("rollback-ref")?;
            let found = git.resolve(name)?;
            let is_swapped = found == *then
                || (found == *now
                    && !(keeps_head && open.is_on(name))
                    && git.swap_ref(name, now.as_ref(), then.as_ref(), &reason)?);
            let Some(then) = then.as_ref().filter(|_| !is_swapped) else { return Ok(()) };
            if !found.map_or(Ok(false), |found| git.is_ancestor(then, &found))? {
                let spare = self.spare_branch(then);
                git.reset_ref(&spare, Some(then), &reason)?;
                self.section.caller().tell(&format!(
                    "the commits of {} are back as {}",
                    printable::text(name),
                    printable::text(spare.short())
                ));
            }
            Ok::<_, Error>(())
        };
        // In this order HEAD only ever leads to its old commit or to its new one.
        let (first, rest): (Vec<_>, Vec<_>) =
            left.refs.iter().partition(|(name, ..)| tree.branch.is_on(name));
        first.into_iter().try_for_each(restore)?;
        if left.has_moved && !keeps_head {
            step("rollback-head")?;
            match tree.branch.branch() {
                Some(_) if open == tree.branch => {}
                Some(branch) => git.attach_head(branch, &reason)?,
                None if tree.head.is_some() => {
                    git.reset_ref(&RefName::head(), tree.head.as_ref(), &reason)?;
                }
                None => {}
            }
        }
        rest.into_iter().try_for_each(restore)
    }
}

fn is_later(path: &Path, time: i128) -> bool {
    path.symlink_metadata().is_ok_and(|found| host::change_time(&found) > time)
}

fn step(name: &'static str) -> Result<()> {
    disk::milestone(name).map_err(|error| Error::io("roll back", "the command".as_ref(), error))
}

/// It adds before it removes, so no stash is ever without an entry.
fn restore_stashes(git: &Repository, tree: &Tree, left: &Left) -> Result<()> {
    let mut list = git.stashes()?;
    let before: Vec<&ObjectId> =
        tree.tips.iter().filter(|(name, _)| name.is_stash()).map(|(_, id)| id).collect();
    let is_missing = |id: &&ObjectId| left.lost_stashes.contains(id) && !list.contains(id);
    if let Some(deepest) = before.iter().rposition(is_missing) {
        let newer = list.iter().filter(|id| !before.contains(id));
        let older =
            before[..=deepest].iter().copied().filter(|id| is_missing(id) || list.contains(id));
        for stash in newer.chain(older).collect::<Vec<_>>().into_iter().rev() {
            step("rollback-stash")?;
            git.store_stash(stash, git.subject(stash)?)?;
        }
        list = git.stashes()?;
    }
    // A reflog may have entries that the list does not show, so each drop is followed by a look.
    for _ in 0..2 * list.len() {
        let is_extra = |(position, stash): (usize, &ObjectId)| {
            let is_repeated = !left.lost_stashes.is_empty() && list[..position].contains(stash);
            is_repeated || left.new_stashes.contains(stash)
        };
        let Some(position) = list.iter().enumerate().rposition(is_extra) else { break };
        step("rollback-stash")?;
        git.drop_stash(position)?;
        list = git.stashes()?;
    }
    Ok(())
}
