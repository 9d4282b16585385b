//! Moves a branch forward, or back for an undo, together with the checkout that has it open.
//!
//! **Resource:** a ref, and that checkout's files and index. **Invariant:** once settled, all three
//! have moved or none has, and the checkout's uncommitted changes are still there.
//!
//! It is a bulk change. One journal merges the new commit's changes into the files and the index, and
//! installs a record, `advancing`. Until the [branch](super::branch) moves, they merely look staged.
//! Whoever next holds the index settles a record that is left: it tries the ref again if nothing has
//! changed since, and otherwise takes back what has not been committed. Both can be repeated.
//!
//! Where no checkout has the branch open, an edit of each keeps them from switching to it meanwhile.

use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use super::branch::{BranchMove, Position};
use super::update::{CheckoutUpdate, is_sparse};
use crate::apply::journal::{Effect, recover};
use crate::barrier::{Guard, Level, Request, Section, config_lane};
use crate::git::{Head, ObjectId, RefName, RepoPath, Repository, Restaging, Unfinished, worktrees};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::frame;
use crate::store::operation::Mark;
use crate::sys::disk;
use crate::{Error, ErrorKind, Result, printable};

const RECORD: &str = "advancing";

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct FastForward {
    pub(crate) branch: RefName,
    pub(crate) old: ObjectId,
    pub(crate) new: ObjectId,
    /// For the reflog and the history.
    pub(crate) reason: String,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Record {
    /// The key of the section that is moving the branch.
    owner: u64,
    forward: FastForward,
    index: Vec<Restaging>,
}

pub(crate) enum Forwarded {
    Done,
    /// The ref is not at the old commit any more.
    Overtaken,
    /// These paths have uncommitted changes that the new commit's would overlap.
    Overlap(Vec<RepoPath>),
    /// Who has the branch open has changed since the caller looked.
    Switched,
}

impl FastForward {
    /// `request` is for the checkout at `repo`, which had the branch open. `marks` are for the history.
    pub(crate) fn with_checkout(
        &self,
        request: Request,
        repo: &RepoPaths,
        marks: &[Mark],
    ) -> Result<Forwarded> {
        let section = enter(request, repo)?;
        let git = Repository::at(repo.root())?;
        self.refuse_if_unfinished(repo)?;
        if !Head::of(repo).is_on(&self.branch) {
            return Ok(Forwarded::Switched);
        }
        if git.resolve(&self.branch)?.as_ref() != Some(&self.old) {
            return Ok(Forwarded::Overtaken);
        }
        let update = self.update(&section, repo, &git);
        let overlaps =
            update.merge_all(&git.changes(Some(&self.old), &self.new)?, marks, |index| {
                let record = Record { owner: section.key(), forward: self.clone(), index };
                let frame =
                    frame::encode(&record).map_err(|error| Error::state(repo.own.path(), error))?;
                Ok((Effect::Install(RECORD.into()), frame))
            })?;
        if !overlaps.is_empty() {
            return Ok(Forwarded::Overlap(overlaps));
        }
        // The journal leaves its last steps to the next writer if they fail. So must the ref.
        if !is_pending(&repo.own) {
            let message = "the checkout's index could not be updated, so the landing is unfinished";
            return Err(Error::new(
                ErrorKind::RecoveryRequired,
                message,
                "Run `interlock recover`.",
            ));
        }
        let position = self.move_branch(&git)?;
        self.conclude(&update, matches!(position, Position::Moved))?;
        outcome(position)
    }

    /// `request` is for no checkout. `held` are those that might open the branch, and `all` lists
    /// every one anew.
    pub(crate) fn without_checkout(
        &self,
        request: Request,
        common_dir: &Path,
        held: &[&Path],
        all: impl FnOnce() -> Vec<RepoPaths>,
    ) -> Result<Forwarded> {
        let edits = held.iter().map(|&top| (top.to_owned(), Level::Edit));
        let extras = edits.chain([(config_lane(common_dir), Level::Index)]).collect();
        let _section = Guard::enter(request.with_extras(extras))?;
        for repo in all() {
            self.refuse_if_unfinished(&repo)?;
            if Head::of(&repo).is_on(&self.branch) {
                return Ok(Forwarded::Switched);
            }
        }
        outcome(self.move_branch(&worktrees::whole_repository(common_dir)?)?)
    }

    /// Ending a merge or a rebase would reset the branch, and drop what has landed meanwhile.
    fn refuse_if_unfinished(&self, repo: &RepoPaths) -> Result<()> {
        let Some(Unfinished { sequence, rebased, .. }) = Unfinished::at(repo)? else {
            return Ok(());
        };
        if !Head::of(repo).is_on(&self.branch) && rebased.as_ref() != Some(&self.branch) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("{} has an unfinished {sequence} on the target", printable::path(repo.root())),
            format!("Finish or abort the {sequence}, then try again."),
        ))
    }

    fn update<'a>(
        &'a self,
        section: &'a Section<'a>,
        repo: &'a RepoPaths,
        git: &'a Repository,
    ) -> CheckoutUpdate<'a> {
        CheckoutUpdate { section, repo, git, label: &self.reason, commits: [&self.old, &self.new] }
    }

    fn branch_move(&self) -> BranchMove<'_> {
        let Self { branch, old, new, reason } = self;
        BranchMove { name: branch.clone(), old: Some(old), new, reason: reason.clone() }
    }

    fn move_branch(&self, git: &Repository) -> Result<Position> {
        self.branch_move().attempt(git, "advance-ref")
    }

    /// Makes the checkout agree with where the ref is, and ends the record.
    fn conclude(&self, update: &CheckoutUpdate<'_>, has_moved: bool) -> Result<()> {
        let CheckoutUpdate { repo, git, .. } = *update;
        let failure = |error| Error::state(repo.own.path(), error);
        disk::milestone("advance-conclude").map_err(failure)?;
        if !has_moved {
            let committed = git.tree(git.resolve("HEAD")?.as_ref())?;
            let mut changes = git.changes(Some(&self.new), &self.old)?;
            changes.retain(|change| committed.get(&change.path) != change.old.as_ref());
            update.merge_what_fits(&changes)?;
        }
        // The new entries lack their times and their sparse marks. If these steps fail, Git is only
        // slower, or shows more files.
        let _ = git.refresh_index();
        if is_sparse(repo)? {
            let _ = git.reapply_sparse_checkout();
        }
        disk::remove(&file(&repo.own)).map_err(failure)
    }
}

fn outcome(position: Position) -> Result<Forwarded> {
    match position {
        Position::Moved => Ok(Forwarded::Done),
        Position::Overtaken => Ok(Forwarded::Overtaken),
        Position::Unmoved(error) => Err(error),
    }
}

fn enter(request: Request, repo: &RepoPaths) -> Result<Guard<'static>> {
    let index = repo.git_dir.iter().map(|git_dir| (git_dir.clone(), Level::Index));
    Guard::enter(request.with_level(Level::Bulk).with_extras(index.collect()))
}

fn file(state: &State) -> PathBuf {
    state.path().join(RECORD)
}

pub(super) fn is_pending(state: &State) -> bool {
    file(state).exists()
}

/// Settles what a killed fast-forward may have left at `repo`, so that the ref tells the truth.
pub(crate) fn settle_at(request: Request, repo: &RepoPaths) -> Result<()> {
    if is_pending(&repo.own) || !recover::abandoned(&repo.own).is_empty() {
        drop(enter(request, repo)?);
    }
    Ok(())
}

/// Settles the record of a fast-forward that was killed. `section` holds the index.
pub(super) fn settle(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    let found = frame::load::<Record>(&file(&State::of(chain.own())?))?;
    let Some(Record { forward, index, .. }) =
        found.filter(|record| !section.descends_from(record.owner))
    else {
        return Ok(());
    };
    let repo = RepoPaths::of(chain.clone())?;
    let git = Repository::at(section.root())?;
    let now = git.index()?;
    let is_as_left = Head::of(&repo).is_on(&forward.branch)
        && index.iter().all(|change| now.at(&change.path) == change.after);
    let has_moved = if is_as_left {
        matches!(forward.move_branch(&git)?, Position::Moved)
    } else {
        forward.branch_move().has_happened(&git)?
    };
    forward.conclude(&forward.update(section, &repo, &git), has_moved)?;
    let outcome = if has_moved { "it has landed" } else { "nothing has landed" };
    section.caller().tell(&format!("settled an interrupted landing: {outcome}"));
    Ok(())
}
