//! Whose uncommitted changes one step of an actor may take.
//!
//! | The changes are | A commit | A stash | A discard |
//! |---|---|---|---|
//! | Its own, or its subagents' | Takes them | Takes them | Takes them |
//! | Only likely its own | Says so | Says so | Has to name the file |
//! | Its parent's | Takes them | Has to name the file | Has to name the file |
//! | The user's | Has to name the file | Has to name the file | Has to name the file |
//! | An ended actor's | Says so | Says so | Says so |
//! | Any other actor's | Leaves them | Leaves them | Leaves them |
//!
//! Only a hooked agent is kept from the user's changes, since any other actor's own writes may be
//! among them. So may a worker's, in its own worktree.

use std::collections::HashSet;

use super::authorship::Owner;
use super::ledger::{OthersChanges, describe};
use crate::Result;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{How, Mark, Taking};
use crate::store::presence::{self, UNKNOWN_CHILD, is_within, parent_of};

/// The file in a worktree's own state that has the branch of the worker that it was made for.
pub(crate) const WORKERS_BRANCH: &str = "branch";

/// What a step does to the changes that it takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Act {
    Commit,
    Stash,
    Discard,
}

/// How one owner's changes of one file stand to a step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Own,
    /// It may take them, and that is said.
    Foreign,
    Protected,
}

#[derive(Clone)]
pub(crate) struct Sweep {
    pub(crate) actor: Option<String>,
    pub(crate) act: Act,
    /// Whether changes of no known actor are the user's, and not its own.
    pub(crate) spares_user: bool,
    /// The files that it names. `None` where it is limited to what it names.
    pub(crate) named: Option<HashSet<Vec<u8>>>,
}

impl Sweep {
    /// It names no file.
    pub(crate) fn of(repo: &RepoPaths, actor: Option<&str>, act: Act) -> Result<Self> {
        let spares_user = actor.map_or(Ok(false), |actor| spares_user(repo, actor))?;
        Ok(Self { spares_user, ..Self::among_actors(actor, act) })
    }

    /// For a question that leaves the user out.
    pub(crate) fn among_actors(actor: Option<&str>, act: Act) -> Self {
        let (actor, named) = (actor.map(str::to_owned), Some(HashSet::new()));
        Self { actor, act, spares_user: false, named }
    }

    /// The same step, in the checkout at `prefix`.
    pub(crate) fn within(&self, prefix: &[u8]) -> Self {
        let inside = |named: &HashSet<Vec<u8>>| {
            named.iter().filter_map(|path| Some(path.strip_prefix(prefix)?.to_vec())).collect()
        };
        Self { named: self.named.as_ref().map(inside), actor: self.actor.clone(), ..*self }
    }

    /// Without a `path` the answer is for a file that the step does not name.
    pub(super) fn standing(
        &self,
        owner: Owner<'_>,
        is_active: bool,
        path: Option<&[u8]>,
    ) -> Standing {
        let is_named = |path| self.named.as_ref().is_none_or(|named| named.contains(path));
        let unless_named =
            if path.is_some_and(is_named) { Standing::Foreign } else { Standing::Protected };
        let actor = self.actor.as_deref().unwrap_or_default();
        let parent = parent_of(actor);
        let Some(name) = owner.name() else {
            return if self.spares_user { unless_named } else { Standing::Own };
        };
        let may_commit = parent.is_some_and(|parent| {
            name == parent || (actor.ends_with(UNKNOWN_CHILD) && is_within(name, parent))
        });
        match owner {
            _ if !(owner.is_of(self.actor.as_deref())
                || (may_commit && self.act == Act::Commit)) =>
            {
                match is_active {
                    true if parent == Some(name) => unless_named,
                    true => Standing::Protected,
                    false => Standing::Foreign,
                }
            }
            Owner::Likely(_) if self.spares_user && self.act == Act::Discard => unless_named,
            Owner::Likely(_) if self.spares_user => Standing::Foreign,
            _ => Standing::Own,
        }
    }

    /// What to call an owner whose changes are not [`Standing::Own`].
    pub(crate) fn title<'a>(&self, owner: Owner<'a>) -> &'a str {
        match owner {
            Owner::Likely(_) if owner.is_of(self.actor.as_deref()) => MAYBE_USER,
            owner => owner.name().unwrap_or(USER),
        }
    }
}

/// The [foreign](Standing::Foreign) changes that a step has taken.
pub(crate) struct Taken {
    /// For the caller.
    pub(crate) notice: String,
    /// For the log, from which a hook tells the user.
    pub(crate) mark: Option<Mark>,
}

impl Taken {
    /// `None` if there are none.
    pub(crate) fn of<const N: usize>(
        sweep: &Sweep,
        lists: [(How, &OthersChanges<'_>); N],
    ) -> Option<Self> {
        let (mut notices, mut takings) = (Vec::new(), Vec::new());
        for (how, changes) in lists.into_iter().filter(|(_, changes)| !changes.is_empty()) {
            let verb = if how == How::Committed { "committed" } else { "took" };
            notices.push(format!("{verb} changes of {}", describe(changes)));
            // What is likely the caller's own is only news to the user if it is gone.
            let is_news =
                |title| title == USER || (title == MAYBE_USER && sweep.act == Act::Discard);
            let paths = changes.iter().filter(|(title, _)| is_news(**title)).flat_map(|one| one.1);
            takings.extend(paths.map(|path| Taking { from: None, how, path: path.to_vec() }));
        }
        let mark = (!takings.is_empty()).then_some(Mark::Took(takings));
        (!notices.is_empty()).then(|| Self { notice: notices.join(", and "), mark })
    }
}

pub(crate) const USER: &str = "the user";
/// For what has changed during a command of the caller's that did not name the file.
const MAYBE_USER: &str = "you or the user";

pub(crate) fn is_users(title: &str) -> bool {
    [USER, MAYBE_USER].contains(&title)
}

/// Whether `actor` is a hooked agent that has to keep off the user's changes here.
pub(crate) fn spares_user(repo: &RepoPaths, actor: &str) -> Result<bool> {
    let kinds = |actor| presence::of(&repo.shared, actor).filter(presence::Presence::may_run);
    let lineage = || [Some(actor), parent_of(actor)].into_iter().flatten();
    Ok(lineage().flat_map(kinds).any(|presence| presence.is_hooked())
        && !is_worktree_of(repo, actor)
        && !Config::of(repo.chain.own())?.is_off("interlock.protectuser")?)
}

/// Whether this is the worktree of the worker `actor` or of its parent, whose all changes there are.
pub(crate) fn is_worktree_of(repo: &RepoPaths, actor: &str) -> bool {
    let branch = std::fs::read(repo.own.path().join(WORKERS_BRANCH)).unwrap_or_default();
    let mut lineage = [Some(actor), parent_of(actor)].into_iter().flatten();
    lineage.any(|worker| branch.ends_with(format!("/{worker}").as_bytes()))
}
