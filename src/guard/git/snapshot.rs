//! A repository as a Git command found it, and what has become of its refs.
//!
//! A [`Snapshot`] is stored while a named actor's command runs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::check::Protected;
use crate::Result;
use crate::git::{
    Head, ObjectId, Repository, StateFiles, StatusEntry, Tips, TreeChange, Unfinished, index,
    worktrees,
};
use crate::history::checkpoint::commits::{Before, Dropped, Refs};
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::store::log::Bookmark;
use crate::store::operation::Id;
use crate::sys::parallel;

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Snapshot {
    /// Where it was stored, which tells whether its other paths still hold.
    pub(super) state: Vec<u8>,
    pub(super) actor: Option<String>,
    pub(super) label: String,
    /// It has the files of all the trees.
    pub(super) checkpoint: Id,
    /// Whether all edits wait for the command.
    pub(super) is_bulk: bool,
    pub(super) runs_programs: bool,
    /// The command's own first, and each before those inside it.
    pub(super) trees: Vec<Tree>,
}

/// One repository that the command can reach.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Tree {
    pub(super) git_dir: Vec<u8>,
    /// `None` where the command cannot change its files.
    pub(super) top: Option<Vec<u8>>,
    /// The way to that from the first tree's, with a slash unless it is empty.
    pub(super) prefix: Vec<u8>,
    /// Whether all other guarded writers of its index and HEAD wait for the command.
    pub(super) is_held: bool,
    pub(super) log: Bookmark,
    pub(super) branch: Head,
    pub(super) head: Option<ObjectId>,
    pub(super) refs: Refs,
    pub(super) tips: Tips,
    /// The identity of an unfinished merge or the like.
    pub(super) unfinished: Option<Vec<u8>>,
    /// The rest is only there for an actor whom the rule binds. This is who began that merge.
    pub(super) began_by: Option<String>,
    pub(super) is_anothers: bool,
    pub(super) state: StateFiles,
    /// Before a bulk change, others' changes. Before any other, the staged paths, which give them.
    pub(super) protected: Vec<Protected>,
    pub(super) staged: Vec<StatusEntry>,
}

/// A tree's refs after the command.
pub(super) struct Observed {
    pub(super) git: Repository,
    pub(super) branch: Head,
    pub(super) head: Option<ObjectId>,
    /// Whether it was the command that has changed either of those.
    pub(super) has_moved: bool,
    pub(super) tips: Tips,
    pub(super) dropped: Dropped,
    /// From the old HEAD to the new, if that was asked for.
    pub(super) changes: Vec<TreeChange>,
    pub(super) unfinished: Option<Vec<u8>>,
}

pub(super) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(super) fn as_bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

impl Snapshot {
    /// Follows a repository that has been moved or copied, so that its record is now in `state`.
    /// `None` if a part of it has stayed behind, which must not be acted on.
    pub(super) fn relocated(mut self, state: &Path) -> Option<Self> {
        let (mut old, mut new) = (as_path(&self.state), state);
        if old == new {
            return Some(self);
        }
        while old.file_name().is_some() && old.file_name() == new.file_name() {
            (old, new) = (old.parent()?, new.parent()?);
        }
        let follow = |path: &[u8]| {
            let followed: PathBuf =
                new.join(as_path(path).strip_prefix(old).ok()?).components().collect();
            Some(as_bytes(&followed))
        };
        for tree in &mut self.trees {
            for path in tree.top.iter_mut().chain([&mut tree.git_dir]) {
                *path = follow(path)?;
            }
            tree.state.relocate(follow)?;
        }
        Some(self)
    }
}

impl Tree {
    pub(super) fn git_dir(&self) -> &Path {
        as_path(&self.git_dir)
    }

    /// Where its files are now. A submodule may have been moved or removed.
    pub(super) fn files(&self) -> Option<RepoPaths> {
        let top = as_path(self.top.as_ref()?);
        if self.prefix.is_empty() || is_checkout_top(top) {
            return RepoPaths::find(top).ok().filter(|repo| repo.root() == top);
        }
        worktrees::main(self.git_dir())
    }

    /// Git in its working tree, if it has one. It runs no hook.
    pub(super) fn git(&self) -> Result<Repository> {
        let git_dir = self.git_dir();
        let git = Repository::at_git_dir(git_dir)?;
        // The clone's own setting may name a working tree that is gone.
        let top = self.files().map_or_else(|| git_dir.to_owned(), |repo| repo.root().to_owned());
        Ok(git.pinned_to(git_dir, &index::path(git_dir), &top).without_hooks())
    }

    /// `None` if the repository itself is gone.
    pub(super) fn observe(&self, wants_changes: bool) -> Result<Option<Observed>> {
        let git_dir = self.git_dir();
        if !git_dir.exists() {
            return Ok(None);
        }
        let (git, before) =
            (self.git()?, Before { tips: &self.tips, log: self.log, holds_head: self.is_held });
        let (branch, head, tips) =
            (Head::in_git_dir(git_dir), git.head_commit(git_dir)?, self.refs.read(&git, git_dir)?);
        let is_renamed =
            || self.branch.branch().is_some_and(|old| tips.iter().all(|(name, _)| name != old));
        let has_moved = match head == self.head {
            true => branch != self.branch && (self.is_held || is_renamed()),
            false => !before.head_was_moved_by_another(&git, self.head.as_ref())?,
        };
        let dropped = || before.dropped(&git, git_dir, &tips);
        let (dropped, changes) = match head
            .as_ref()
            .filter(|_| wants_changes && self.refs != Refs::None && has_moved && head != self.head)
        {
            Some(head) => parallel::join(dropped, || git.changes(self.head.as_ref(), head)),
            None => (dropped(), Ok(Vec::new())),
        };
        let (dropped, changes) = (dropped?, changes?);
        let unfinished = Unfinished::in_git_dir(git_dir)?.map(|found| found.identity);
        Ok(Some(Observed { git, branch, head, has_moved, tips, dropped, changes, unfinished }))
    }

    /// The stashes that were not there before, newest first. Unless the command `holds_list`, other
    /// worktrees add some too, which are told apart by the branch that Git names in each.
    pub(super) fn new_stashes<'a>(&self, now: &'a Observed, holds_list: bool) -> Vec<&'a ObjectId> {
        let is_own = |stash: &&ObjectId| {
            let subject = now.git.subject(stash).unwrap_or_default();
            let branch = subject.split(|&byte| byte == b':').next().unwrap_or_default();
            [&self.branch, &now.branch].iter().any(|head| {
                let name = head.branch().map_or(&b"(no branch)"[..], |name| name.short());
                branch.strip_suffix(name).is_some_and(|start| start.ends_with(b"n "))
            })
        };
        let new = now.tips.iter().filter(|tip| tip.0.is_stash() && !self.tips.contains(tip));
        new.map(|(_, id)| id).filter(|stash| holds_list || is_own(stash)).collect()
    }
}
