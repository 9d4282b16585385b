//! Commits that lose their last reference.
//!
//! A checkpoint lists every ref before the command runs. Which of them the command loses is only
//! known afterwards, and those objects are then packed into the content store. Until then they are
//! in Git, which keeps unreferenced objects for two weeks.
//!
//! Refs are shared by all worktrees and no lock covers them, so others move them meanwhile. Such a
//! move is told apart by the reflog of the worktree that made it, or by Interlock's log.

use std::collections::HashSet;
use std::io::Seek as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::CheckpointRecord;
use crate::git::{Head, ObjectId, RefName, Repository, Tips, Unfinished, worktrees};
use crate::history::gc;
use crate::repo::discover::common_dir_of;
use crate::repo::paths::RepoPaths;
use crate::repo::version::REGULAR;
use crate::store::content::{self, Batch};
use crate::store::log::{self, Bookmark};
use crate::{Error, Result, printable};

/// How the reflog's messages start when a worktree moves its own HEAD.
const OWN_MOVES: [&str; 10] = [
    "am",
    "checkout",
    "cherry-pick",
    "commit",
    "land",
    "merge",
    "pull",
    "rebase",
    "reset",
    "revert",
];

/// Which refs a command may move.
#[derive(Clone, Copy, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Refs {
    #[default]
    None,
    /// Only HEAD, and the branch that it is on.
    Head,
    All,
}

impl Refs {
    pub(crate) fn read(self, git: &Repository, git_dir: &Path) -> Result<Tips> {
        Ok(match self {
            Self::None => Tips::new(),
            Self::Head => {
                let (head, commit) = (Head::in_git_dir(git_dir), git.head_commit(git_dir)?);
                let names = [RefName::head()].into_iter().chain(head.branch().cloned());
                names.filter_map(|name| Some((name, commit.clone()?))).collect()
            }
            Self::All => git.tips(git_dir)?,
        })
    }
}

/// The refs as a command found them.
pub(crate) struct Before<'a> {
    pub(crate) tips: &'a Tips,
    pub(crate) log: Bookmark,
    /// Whether it has kept all other guarded commands from moving its worktree's HEAD.
    pub(crate) holds_head: bool,
}

/// What a command has taken refs away from.
#[derive(Default)]
pub(crate) struct Dropped {
    /// The refs that it has deleted, or moved to a commit that may lack their old one.
    pub(crate) moved: Tips,
    /// Those of them whose objects no ref leads to any more.
    pub(crate) lost: Tips,
    /// Whether commits are among those objects, and not only annotated tags.
    pub(crate) has_commits: bool,
    /// All refs as they are now, if any was moved.
    pub(crate) tips: Tips,
}

pub(crate) fn ids<'a>(
    tips: impl IntoIterator<Item = &'a (RefName, ObjectId)>,
) -> Vec<&'a ObjectId> {
    tips.into_iter().map(|(_, id)| id).collect()
}

impl Before<'_> {
    /// `now` lists at least the same refs.
    pub(crate) fn dropped(&self, git: &Repository, git_dir: &Path, now: &Tips) -> Result<Dropped> {
        let kept: HashSet<&(RefName, ObjectId)> = now.iter().collect();
        let mut moved = self.tips.clone();
        moved.retain(|tip| !kept.contains(tip));
        // Usually refs have only moved forward, which is cheap to see.
        let names: HashSet<&RefName> = moved.iter().map(|(name, _)| name).collect();
        let successors: Vec<_> = now.iter().filter(|(name, _)| names.contains(name)).collect();
        let has_only_advanced = || -> Result<bool> {
            let is_plain = |name: &&RefName| !name.is_tag() && !name.is_stash();
            Ok(successors.len() == moved.len()
                && names.iter().all(is_plain)
                && git.commits_only_in(&ids(&moved), &ids(successors.iter().copied()))?.is_empty())
        };
        if moved.is_empty() || has_only_advanced()? {
            return Ok(Dropped::default());
        }

        let (repo, mut logged) = (&RepoPaths::of_git_dir(git_dir)?, HashSet::new());
        for operation in log::read_since(&repo.shared, self.log)? {
            let id = operation.checkpoint().map(|id| id.to_string());
            let record = id.and_then(|id| CheckpointRecord::load(repo, &id).ok());
            logged.extend(record.into_iter().flat_map(|record| record.refs).map(|(_, id)| id));
        }
        let elsewhere = self.moved_by_worktrees(git, git_dir)?;
        moved.retain(|(name, id)| !logged.contains(id) && !elsewhere.contains(name));

        let tips = git.tips(git_dir)?;
        let unreachable: HashSet<ObjectId> =
            git.commits_only_in(&ids(&moved), &ids(&tips))?.into_iter().collect();
        // An annotated tag is an object of its own, so it is not among the commits.
        let held: HashSet<&ObjectId> = ids(&tips).into_iter().collect();
        let tags = moved.iter().filter(|(name, id)| name.is_tag() && !held.contains(id));
        let tags: Vec<String> = tags.map(|(_, id)| format!("{id}^{{tag}}")).collect();
        let tags: HashSet<ObjectId> = git.resolve_all(&tags)?.into_iter().flatten().collect();
        let mut lost = moved.clone();
        lost.retain(|(_, id)| unreachable.contains(id) || tags.contains(id));
        // A commit that HEAD shares with a branch goes by the branch's name.
        lost.sort_by_key(|(name, _)| name.is_a_head());
        let mut seen = HashSet::new();
        lost.retain(|(name, id)| seen.insert(id.clone()) || !name.is_a_head());
        Ok(Dropped { moved, lost, has_commits: !unreachable.is_empty(), tips })
    }

    /// Whether it was not this command that moved its worktree's HEAD away from `old`.
    pub(crate) fn head_was_moved_by_another(
        &self,
        git: &Repository,
        old: Option<&ObjectId>,
    ) -> Result<bool> {
        Ok(!self.holds_head && has_moved_itself(git, &RefName::head(), old)?.unwrap_or(false))
    }

    /// The HEADs and branches that have been moved from within their own worktrees.
    fn moved_by_worktrees(&self, git: &Repository, git_dir: &Path) -> Result<HashSet<RefName>> {
        let old = |name: &RefName| self.tips.iter().find(|tip| tip.0 == *name).map(|tip| &tip.1);
        let mut names = HashSet::new();
        for (head, other) in worktrees::git_dirs(&common_dir_of(git_dir)) {
            let rebased = Unfinished::in_git_dir(&other)?.and_then(|found| found.rebased);
            let branch = Head::in_git_dir(&other).branch().cloned().or(rebased);
            if worktrees::is_same(&other, git_dir) {
                if self.head_was_moved_by_another(git, old(&RefName::head()))? {
                    names.extend(branch.into_iter().chain([RefName::head()]));
                }
                continue;
            }
            if let Some(branch) = branch.filter(|branch| old(branch).is_some())
                && has_moved_itself(git, &head, old(&branch))?.unwrap_or(true)
            {
                names.insert(branch);
            }
            names.insert(head);
        }
        Ok(names)
    }
}

/// Whether a worktree's own command has last moved `head`, and away from `old`. `None` without a reflog.
fn has_moved_itself(
    git: &Repository,
    head: &RefName,
    old: Option<&ObjectId>,
) -> Result<Option<bool>> {
    Ok(git.last_move(head)?.map(|(id, message)| {
        let verb = message.split(|byte| b" :".contains(byte)).next().unwrap_or_default();
        Some(&id) != old && OWN_MOVES.iter().any(|own| own.as_bytes() == verb)
    }))
}

/// Leaves in `record` only the refs that are lost, with their objects. The caller holds a pin.
pub(crate) fn keep_the_lost(
    repo: &RepoPaths,
    git: &Repository,
    record: &mut CheckpointRecord,
    dropped: &Dropped,
) -> Result<()> {
    if !dropped.lost.is_empty() {
        let failure = |error| Error::state(repo.shared.path(), error);
        let mut pack = tempfile::tempfile_in(repo.shared.path()).map_err(failure)?;
        git.pack(&ids(&dropped.lost), &ids(&dropped.tips), pack.try_clone().map_err(failure)?)?;
        pack.rewind().map_err(failure)?;
        let mut batch = Batch::new(&repo.shared);
        record.pack = Some(batch.add(b"", &pack, u64::MAX, REGULAR)?);
        gc::note_growth(repo, batch.size());
        batch.commit()?;
    }
    record.refs.clone_from(&dropped.lost);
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
    let Some(git_dir) = repo.git_dir.as_ref().filter(|_| !record.refs.is_empty()) else {
        return Ok(Vec::new());
    };
    let (mut made, mut now) = (Vec::new(), git.tips(git_dir)?);
    for (number, (name, id)) in record.refs.iter().enumerate().rev() {
        if now.iter().any(|(_, known)| known == id) || !revive_object(repo, git, id)? {
            continue;
        }
        let is_free = !name.is_a_head() && now.iter().all(|(known, _)| known != name);
        let spare = RefName::branch(format!("interlock/{}-{number}", record.id));
        let name = if name.is_stash() {
            git.store_stash(id, &reason).map(|()| name.clone())?
        // A name is also taken if it has become a folder of refs.
        } else if is_free && git.update_ref(name, None, id, &reason).is_ok() {
            name.clone()
        } else {
            // An annotated tag cannot be a branch's value.
            let spare = if name.is_tag() { RefName::tag(spare.short()) } else { spare };
            git.update_ref(&spare, None, id, &reason).map(|()| spare)?
        };
        made.push(printable::text(&name));
        now.push((name, id.clone()));
    }
    Ok(made)
}
