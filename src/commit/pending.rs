//! Moves the branch and the real index together, for one commit.
//!
//! **Invariant:** once settled, either both have the commit or neither. An index that lagged would
//! make the next plain commit revert it.
//!
//! A record, `landing`, is durable before either moves, and whoever next holds the index settles it.
//! Interlock's own commit updates the index first, so that until then the change merely looks staged;
//! then it moves the [branch](super::branch). Settling tries the ref again, and makes the index agree
//! with whatever the ref says. Where Git itself commits from a private index, settling brings the
//! real one up to the new HEAD. Either way it touches only entries that are as the record expects,
//! so it can be repeated, and leaves later staging alone.

use std::collections::BTreeMap;
use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use super::branch::{BranchMove, Position};
use super::staging::OthersStaging;
use crate::barrier::Section;
use crate::git::{Head, IndexEntry, ObjectId, RepoPath, Repository, Restaging, Status, TreeChange};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::frame;
use crate::sys::disk;
use crate::{Error, ErrorKind, Result};

#[derive(BorshSerialize, BorshDeserialize)]
struct Record {
    /// The key of the section that is committing.
    owner: u64,
    head: Head,
    old: Option<ObjectId>,
    plan: Plan,
}

/// For each staged path, HEAD's entry and the index's.
type Staged = BTreeMap<RepoPath, (Option<IndexEntry>, Vec<IndexEntry>)>;

#[derive(BorshSerialize, BorshDeserialize)]
enum Plan {
    Own { new: ObjectId, subject: String, index: Vec<Restaging> },
    Gits { staged: Staged, theirs: OthersStaging },
}

/// A commit that Interlock has written, and that no ref has yet.
pub(super) struct OwnCommit<'a> {
    pub(super) id: &'a ObjectId,
    pub(super) subject: &'a str,
    pub(super) changes: &'a [TreeChange],
    pub(super) theirs: &'a OthersStaging,
}

impl OwnCommit<'_> {
    /// Puts it into the index and onto the branch. `status` was read inside `section`.
    pub(super) fn publish(
        &self,
        section: &Section<'_>,
        repo: &RepoPaths,
        git: &Repository,
        status: &Status,
    ) -> Result<()> {
        let mut index = Vec::new();
        for change in self.changes {
            let before = match status.file(&change.path) {
                Some(file) => file.index.clone(),
                None => Vec::from_iter(change.old.clone()),
            };
            let after = self.theirs.on_top_of(git, change)?;
            index.push(Restaging { path: change.path.clone(), before, after });
        }
        let plan =
            Plan::Own { new: self.id.clone(), subject: self.subject.into(), index: index.clone() };
        let record =
            Record { owner: section.key(), head: Head::of(repo), old: status.head.clone(), plan };
        frame::save(&file(&repo.own), &record)?;
        let step =
            disk::milestone("update-index").map_err(|error| Error::state(repo.own.path(), error));
        if let Err(error) = step.and_then(|()| git.update_index(&index)) {
            return remove_record(repo).and(Err(error));
        }
        let failure = match record.move_branch(repo, git, self.id, self.subject)? {
            Position::Moved => {
                // A record that stays is settled as committed.
                let _ = remove_record(repo);
                return Ok(());
            }
            Position::Unmoved(error) => error,
            Position::Overtaken => Error::new(
                ErrorKind::Stale,
                "something that bypasses Interlock moved HEAD meanwhile; nothing was committed",
                "Run the commit again.",
            ),
        };
        if record.agree_with_ref(repo, git)? { Ok(()) } else { Err(failure) }
    }
}

/// A commit that Git itself is making from a private index.
pub(crate) struct GitsCommit(Record);

impl GitsCommit {
    pub(crate) fn begin(
        section: &Section<'_>,
        repo: &RepoPaths,
        old: Option<ObjectId>,
        real: &Status,
        theirs: OthersStaging,
    ) -> Result<Self> {
        let staged = real
            .files
            .iter()
            .filter(|file| file.is_staged())
            .map(|file| (file.path.clone(), (file.head.clone(), file.index.clone())))
            .collect();
        let record = Record {
            owner: section.key(),
            head: Head::of(repo),
            old,
            plan: Plan::Gits { staged, theirs },
        };
        frame::save(&file(&repo.own), &record).map(|()| Self(record))
    }

    /// Brings the real index up to whatever Git has committed. If nobody else has staged anything,
    /// `adopt` may put the private index in its place, and says whether it did.
    pub(crate) fn finish(
        self,
        repo: &RepoPaths,
        git: &Repository,
        adopt: impl FnOnce() -> bool,
    ) -> Result<()> {
        disk::milestone("follow-commit").map_err(|error| Error::state(repo.own.path(), error))?;
        if matches!(&self.0.plan, Plan::Gits { theirs, .. } if theirs.is_empty()) && adopt() {
            return remove_record(repo);
        }
        self.0.agree_with_ref(repo, git).map(drop)
    }
}

pub(super) fn is_pending(state: &State) -> bool {
    file(state).exists()
}

/// Settles the record of a commit that was killed. `section` holds the index.
pub(super) fn settle(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    let Some(record) = frame::load::<Record>(&file(&State::of(chain.own())?))?
        .filter(|record| !section.descends_from(record.owner))
    else {
        return Ok(());
    };
    let repo = RepoPaths::of(chain.clone())?;
    let git = Repository::at(section.root())?;
    if let Plan::Own { new, subject, .. } = &record.plan {
        // Wherever the ref is afterwards, the index is made to agree with it.
        let _ = record.move_branch(&repo, &git, new, subject)?;
    }
    let outcome =
        if record.agree_with_ref(&repo, &git)? { "it has landed" } else { "nothing was committed" };
    section.caller().tell(&format!("settled an interrupted commit: {outcome}"));
    Ok(())
}

impl Record {
    fn move_branch(
        &self,
        repo: &RepoPaths,
        git: &Repository,
        new: &ObjectId,
        subject: &str,
    ) -> Result<Position> {
        // Moving HEAD would now move a branch that the commit was not made for.
        if self.head.branch().is_none() && Head::of(repo).branch().is_some() {
            return Ok(Position::Overtaken);
        }
        let kind = if self.old.is_none() { "commit (initial)" } else { "commit" };
        let name = self.head.moving_ref();
        BranchMove { name, old: self.old.as_ref(), new, reason: format!("{kind}: {subject}") }
            .attempt(git, "update-ref")
    }

    /// Makes the index agree with HEAD, and ends the record. Returns whether HEAD has the commit.
    fn agree_with_ref(&self, repo: &RepoPaths, git: &Repository) -> Result<bool> {
        let moved_to = git
            .resolve("HEAD")?
            .filter(|head| Some(head) != self.old.as_ref() && Head::of(repo) == self.head);
        let (is_committed, mut changes) = match (&self.plan, moved_to) {
            (Plan::Own { new, index, .. }, Some(head)) if head == *new => (true, index.clone()),
            (Plan::Own { new, .. }, Some(head)) if git.is_ancestor(new, &head)? => {
                (true, Vec::new())
            }
            (Plan::Own { index, .. }, _) => {
                (false, index.iter().map(Restaging::reversed).collect())
            }
            (Plan::Gits { staged, theirs }, Some(head)) => {
                let committed = git.changes(self.old.as_ref(), &head)?;
                (true, restaging_after(git, committed, staged, theirs)?)
            }
            (Plan::Gits { .. }, None) => (false, Vec::new()),
        };
        let now = git.index()?;
        changes.retain(|change| now.at(&change.path) == change.before);
        git.update_index(&changes)?;
        remove_record(repo).map(|()| is_committed)
    }
}

/// What takes the real index from `staged` to the new commit with the others' staging on top.
fn restaging_after(
    git: &Repository,
    committed: Vec<TreeChange>,
    staged: &Staged,
    theirs: &OthersStaging,
) -> Result<Vec<Restaging>> {
    // `commit -a` also takes back staging that the file itself no longer has.
    let unchanged = staged.iter().map(|(path, (old, _))| TreeChange {
        path: path.clone(),
        old: old.clone(),
        new: old.clone(),
    });
    let by_path: BTreeMap<RepoPath, TreeChange> =
        unchanged.chain(committed).map(|change| (change.path.clone(), change)).collect();
    let restage = |change: TreeChange| {
        let after = theirs.on_top_of(git, &change)?;
        let before =
            staged.get(&change.path).map_or(Vec::from_iter(change.old), |(_, index)| index.clone());
        Ok(Restaging { path: change.path, before, after })
    };
    by_path.into_values().map(restage).collect()
}

fn file(state: &State) -> PathBuf {
    state.path().join("landing")
}

fn remove_record(repo: &RepoPaths) -> Result<()> {
    disk::remove(&file(&repo.own)).map_err(|error| Error::state(repo.own.path(), error))
}
