//! The one way in which Interlock moves a branch: a compare-and-swap that can be repeated.
//!
//! **Resource:** a ref. **Invariant:** it moves only from the commit that the new one was built on,
//! so no commit that someone else has put there is dropped.
//!
//! Git's exit status alone does not say what happened: an earlier attempt that was killed may have
//! succeeded, and others may have built on it since. So after a failure the ref itself is read.

use crate::git::{ObjectId, RefName, Repository};
use crate::{Error, Result};

pub(super) struct BranchMove<'a> {
    /// `HEAD` where it is detached.
    pub(super) name: RefName,
    /// `None` for a branch that has no commit yet.
    pub(super) old: Option<&'a ObjectId>,
    pub(super) new: &'a ObjectId,
    /// For the reflog.
    pub(super) reason: String,
}

/// Where a ref stands, compared with a move.
#[must_use]
pub(super) enum Position {
    /// It is at the new commit or at one that builds on it.
    Moved,
    /// Someone else has put it elsewhere.
    Overtaken,
    /// It is where it was, for this reason.
    Unmoved(Error),
}

impl BranchMove<'_> {
    /// Tries the move. `step` names it at the fault seam.
    pub(super) fn attempt(&self, git: &Repository, step: &'static str) -> Result<Position> {
        let moved = crate::sys::disk::milestone(step)
            .map_err(|error| Error::io("move", "the branch".as_ref(), error))
            .and_then(|()| Ok(git.update_ref(&self.name, self.old, self.new, &self.reason)?));
        let position = match moved {
            Ok(()) => Position::Moved,
            Err(error) if git.resolve(&self.name)?.as_ref() == self.old => Position::Unmoved(error),
            Err(_) if self.has_happened(git)? => Position::Moved,
            Err(_) => Position::Overtaken,
        };
        let has_moved = matches!(position, Position::Moved);
        tracing::info!(branch = ?self.name, new = %self.new, has_moved, "move branch");
        Ok(position)
    }

    /// Whether the ref has the new commit. It changes nothing.
    pub(super) fn has_happened(&self, git: &Repository) -> Result<bool> {
        let Some(tip) = git.resolve(&self.name)? else { return Ok(false) };
        // Before a move back the ref has the new commit too, but still the old one as well.
        let is_yet_to_go_back = |old| -> Result<bool> {
            Ok(git.is_ancestor(old, &tip)? && !git.is_ancestor(old, self.new)?)
        };
        Ok(git.is_ancestor(self.new, &tip)? && !self.old.map_or(Ok(false), is_yet_to_go_back)?)
    }
}
