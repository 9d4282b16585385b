//! Takes back an agent's commit that holds changes of the user's, or puts it back. No file changes.
//!
//! The branch moves by compare-and-swap, and then the index follows. A kill in between leaves the
//! changes staged.

use crate::barrier::{Guard, Level, Request};
use crate::git::{Head, ObjectId, Repository};
use crate::history::way_back::Undone;
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::store::operation::{How, Kind, Mark, Move, Operation};
use crate::{Error, ErrorKind, Preview, Receipt, Result};

/// Whether undoing this operation is such a move.
pub(super) fn is_for(operation: &Operation) -> bool {
    let took_users = operation.takings().any(|one| one.how == How::Committed);
    (took_users && operation.commit().is_some())
        || (operation.kind == Kind::Undo && operation.moved().is_some())
}

pub(super) fn run(
    request: &Request,
    repo: &RepoPaths,
    undone: &Operation,
    is_dry_run: bool,
) -> Result<Undone> {
    let index = Vec::from_iter(repo.git_dir.clone().map(|git_dir| (git_dir, Level::Index)));
    let _section = Guard::enter(request.whole(Level::Index).with_extras(index))?;
    let git = Repository::at(repo.root())?;
    let branch = Head::of(repo).moving_ref();
    let (from, to) = match (undone.commit(), undone.moved()) {
        (Some(commit), _) if is_plain_and_unpushed(&git, commit)? => {
            (commit, git.resolve(format!("{commit}^"))?)
        }
        (None, Some(moved)) if moved.branch == branch => (&moved.new, Some(moved.old.clone())),
        _ => return Err(too_late(undone)),
    };
    let what = match undone.moved() {
        Some(moved) => format!("commit {:.12} is back", moved.old),
        None => format!("commit {from:.12} is taken back, and its changes are uncommitted again"),
    };
    if is_dry_run && git.resolve(&branch)?.as_ref() == Some(from) {
        request.caller.tell(&format!("no file would change, but afterwards {what}"));
        return Ok(Undone::Preview(Preview::default()));
    }
    let label = format!("undo {}", undone.id);
    if is_dry_run || !git.swap_ref(&branch, Some(from), to.as_ref(), &label)? {
        return Err(too_late(undone));
    }
    let index = git.index()?;
    // From where the branch is now to where it was.
    let changes = git.changes(to.as_ref(), from)?;
    let untouched = changes.iter().filter(|change| index.at(&change.path) == change.new.as_slice());
    let restaged =
        untouched.filter_map(|change| index.restaging(&change.path, change.old.as_slice()));
    git.update_index(&restaged.collect::<Vec<_>>())?;

    let moved = to.map(|new| Mark::Moved(Move { branch, old: from.clone(), new, by: None }));
    let operation = Operation {
        marks: [Mark::Undid(undone.id), Mark::Revives].into_iter().chain(moved).collect(),
        ..Operation::new(Kind::Undo, label, repo, &request.caller)
    };
    log::append(&repo.shared, &operation)?;
    let way_back = match operation.moved() {
        Some(_) => format!("interlock undo {}", operation.id),
        None => format!("git reset {from:.12}"),
    };
    request.caller.tell(&format!("{what}; `{way_back}` takes that back"));
    Ok(Undone::Receipt(Receipt::new(operation.id, Vec::new())))
}

fn is_plain_and_unpushed(git: &Repository, commit: &ObjectId) -> Result<bool> {
    let refs = git.refs()?;
    let remote = Vec::from_iter(refs.iter().filter(|(name, _)| name.is_remote()).map(|one| one.1));
    Ok(git.resolve(format!("{commit}^2"))?.is_none()
        && !git.commits_only_in(&[commit], &remote)?.is_empty())
}

fn too_late(undone: &Operation) -> Error {
    let (commit, why) = match undone.moved() {
        Some(moved) => (Some(&moved.old), "no longer follows HEAD"),
        None => (undone.commit(), "is a merge, has been pushed or is no longer the newest"),
    };
    let commit = commit.map(|commit| format!("{commit:.12}")).unwrap_or_default();
    let hint = format!("Nothing is lost: `git show {commit}` has the changes.");
    Error::new(ErrorKind::Conflict, format!("commit {commit} {why}; nothing was undone"), hint)
}
