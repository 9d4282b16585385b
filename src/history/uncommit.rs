//! Takes back an agent's commit that holds changes of the user's. No file changes.
//!
//! The branch moves by compare-and-swap, and then the index follows. A kill in between leaves the
//! changes staged.

use crate::barrier::{Guard, Level, Request};
use crate::git::{Head, ObjectId, RefName, Repository};
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::store::operation::Operation;
use crate::{Error, ErrorKind, Receipt, Result};

/// `undoing` is what to log.
pub(super) fn run(
    request: &Request,
    repo: &RepoPaths,
    commit: &ObjectId,
    undoing: &Operation,
) -> Result<Receipt> {
    let index = Vec::from_iter(repo.git_dir.clone().map(|git_dir| (git_dir, Level::Index)));
    let _section = Guard::enter(request.whole(Level::Index).with_extras(index))?;
    let git = Repository::at(repo.root())?;
    let (head, refs) = (Head::of(repo), git.refs()?);
    let remote = Vec::from_iter(refs.iter().filter(|(name, _)| name.is_remote()).map(|one| one.1));
    let (parent, branch) = (git.resolve(format!("{commit}^"))?, head.branch().cloned());
    let branch = branch.unwrap_or_else(RefName::head);
    let is_plain = git.resolve(format!("{commit}^2"))?.is_none();
    if !(is_plain
        && !git.commits_only_in(&[commit], &remote)?.is_empty()
        && git.swap_ref(&branch, Some(commit), parent.as_ref(), &undoing.label)?)
    {
        let message = format!(
            "commit {commit:.12} is a merge, has been pushed or is no longer the newest; nothing was undone"
        );
        let hint = format!("Nothing is lost: `git show {commit:.12}` has the changes.");
        return Err(Error::new(ErrorKind::Conflict, message, hint));
    }
    let (index, changes) = (git.index()?, git.changes(parent.as_ref(), commit)?);
    let untouched = changes.iter().filter(|change| index.at(&change.path) == change.new.as_slice());
    let unstaged =
        untouched.filter_map(|change| index.restaging(&change.path, change.old.as_slice()));
    git.update_index(&unstaged.collect::<Vec<_>>())?;
    log::append(&repo.shared, undoing)?;
    request
        .caller
        .tell(&format!("took back commit {commit:.12}; its changes are uncommitted again"));
    Ok(Receipt::new(undoing.id, Vec::new()))
}
