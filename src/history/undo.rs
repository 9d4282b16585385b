//! Reverts operations, and keeps everything that came after them.
//!
//! Each file gets a three-way merge from the operation's new version back to its old one. All of it
//! is one journaled change, which is itself an operation and can be undone.

use std::collections::BTreeSet;
use std::time::Duration;

use super::checkpoint::restore::{restage, revive_content, revive_folders};
use super::checkpoint::{CheckpointRecord, commits};
use crate::apply::journal::{Draft, Permissions};
use crate::apply::merge::{Merged, merge_path};
use crate::apply::{Filled, transact};
use crate::barrier::{Caller, Guard, Level, Request};
use crate::git::{Conversions, ObjectId, RepoPath, Repository, Restaging};
use crate::ownership::versions::Versions;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Version, is_alike};
use crate::store::log;
use crate::store::operation::{self, Change, How, Id, Kind, Mark, Operation};
use crate::{ApplyOptions, Error, ErrorKind, Options, Receipt, Result, printable};

/// What to undo. By default, the caller's last operation in this working tree.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct UndoOptions {
    pub(crate) which: Which,
    pub(crate) wait: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Which {
    #[default]
    Last,
    Operation(String),
    Since(String),
}

impl UndoOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// This operation instead, whoever's it is.
    pub fn operation(mut self, id: impl Into<String>) -> Self {
        self.which = Which::Operation(id.into());
        self
    }

    /// All of the caller's operations after this checkpoint or operation instead.
    pub fn since(mut self, id: impl Into<String>) -> Self {
        self.which = Which::Since(id.into());
        self
    }

    /// Waits this long at most, in place of the setting `interlock.wait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

/// `request` is for an edit.
pub(crate) fn run(request: &Request, which: &Which) -> Result<Receipt> {
    let repo = RepoPaths::find_history(&request.path)?;
    let caller = &request.caller;
    if !repo.has_files() {
        return run_in_git_dir(&repo, caller, which);
    }
    // A dead apply of the caller's may be its last operation.
    drop(Guard::enter(request.edit_of([]))?);
    let chosen = choose(&repo, caller, which)?;
    if let (Which::Operation(_), [operation]) = (which, &chosen[..])
        && let Some(commit) = commit_of_the_users(operation)
    {
        let undoing = undoing(&repo, caller, which, &chosen, None);
        return super::uncommit::run(request, &repo, commit, &undoing);
    }
    // Git's index is only changed under a bulk change.
    let restages = chosen.iter().any(|operation| !operation.restagings().is_empty());
    let bulk =
        restages.then(|| Guard::enter(request.clone().with_level(Level::Bulk))).transpose()?;
    let request = bulk.as_ref().map_or_else(
        || request.clone(),
        |bulk| bulk.nested(Level::Edit, Options { wait: bulk.wait(), ..Options::new() }),
    );
    let mut paths: BTreeSet<Vec<u8>> = chosen
        .iter()
        .flat_map(|operation| &operation.changes)
        .map(|change| change.path.clone())
        .collect();
    paths.insert([b"\0undo", caller.actor.as_deref().unwrap_or_default().as_bytes()].concat());

    let receipt = transact(
        &request,
        &repo,
        paths.into_iter().collect(),
        &ApplyOptions::new(),
        || blake3::hash(&[]),
        |draft| {
            if choose(&repo, caller, which)? != chosen {
                let message = "the caller has done something else meanwhile; nothing was undone";
                return Err(Error::new(
                    ErrorKind::Stale,
                    message,
                    "See `interlock history`, and name the operation to undo.",
                ));
            }
            let mut versions = Versions::new(&repo);
            let mut conversions = Conversions::at(&repo)?;
            for operation in chosen.iter().rev() {
                operation.changes.iter().try_for_each(|change| {
                    revert(draft, &mut versions, &mut conversions, operation, change)
                })?;
            }
            let staging = if restages { unstage(&repo, &chosen)? } else { Vec::new() };
            let marks = restage(draft, &staging);
            Ok(Filled::Commit(undoing(&repo, caller, which, &chosen, marks)))
        },
    )?;
    revive(&repo, caller, &chosen)?;
    Ok(receipt)
}

/// The commit that an operation has made, if that took changes of the user's.
fn commit_of_the_users(operation: &Operation) -> Option<&ObjectId> {
    operation.commit().filter(|_| operation.takings().any(|one| one.how == How::Committed))
}

/// The operation, with the other parts of its shell command.
fn whole(operation: Operation, all: &[Operation]) -> Vec<Operation> {
    match operation.command() {
        Some(command) => {
            all.iter().filter(|part| part.command() == Some(command)).cloned().collect()
        }
        None => vec![operation],
    }
}

/// Without a working tree there is only the index, and lost commits.
fn run_in_git_dir(repo: &RepoPaths, caller: &Caller, which: &Which) -> Result<Receipt> {
    let chosen = choose(repo, caller, which)?;
    if chosen.iter().any(|operation| !operation.changes.is_empty()) {
        let message = "that operation changed files, and this is a Git directory";
        return Err(Error::new(ErrorKind::Usage, message, "Run this in the working tree."));
    }
    let staging = unstage(repo, &chosen)?;
    git_of(repo)?.update_index(&staging)?;
    revive(repo, caller, &chosen)?;
    let marks = (!staging.is_empty()).then_some(Mark::Restaged(staging));
    let operation = undoing(repo, caller, which, &chosen, marks);
    log::append(&repo.shared, &operation)?;
    Ok(Receipt::new(operation.id, Vec::new()))
}

fn git_of(repo: &RepoPaths) -> Result<Repository> {
    match repo.git_dir.as_deref().filter(|_| !repo.has_files()) {
        Some(git_dir) => Repository::at_git_dir(git_dir),
        None => Repository::at(repo.root()),
    }
}

/// The operation that reverts the `chosen` ones.
fn undoing(
    repo: &RepoPaths,
    caller: &Caller,
    which: &Which,
    chosen: &[Operation],
    restaged: Option<Mark>,
) -> Operation {
    let undid = chosen.iter().map(|operation| Mark::Undid(operation.id));
    let marks = undid.chain([Mark::Revives]).chain(restaged).collect();
    let label = match which {
        Which::Since(id) => format!("undo --since {id}"),
        _ => format!(
            "undo {}",
            chosen.last().map(|operation| operation.id.to_string()).unwrap_or_default()
        ),
    };
    Operation { marks, ..Operation::new(Kind::Undo, label, repo, caller) }
}

/// Brings back the empty folders and the commits that the operations' checkpoints hold.
fn revive(repo: &RepoPaths, caller: &Caller, chosen: &[Operation]) -> Result<()> {
    let discards = chosen.iter().filter(|operation| operation.kind != Kind::Restore);
    let checkpoints = discards.filter_map(|operation| operation.checkpoint());
    for record in checkpoints.filter_map(|id| CheckpointRecord::load(repo, &id.to_string()).ok()) {
        revive_folders(repo, record.folders.iter().map(Vec::as_slice));
        if !record.refs.is_empty() {
            for name in commits::revive_refs(repo, &git_of(repo)?, &record)? {
                caller.tell(&format!("the lost commits are back, as {name}"));
            }
        }
    }
    Ok(())
}

/// Oldest first.
fn choose(repo: &RepoPaths, caller: &Caller, which: &Which) -> Result<Vec<Operation>> {
    let (mut operations, worktree) = (log::read(&repo.shared)?, repo.worktree());
    // What came before a worker's start was done by another of its name, or in another worktree.
    let is_new_start = |operation: &Operation| {
        let is_here =
            operation.worktree == worktree && operation.marks.contains(&Mark::NewWorktree);
        operation.kind == Kind::Start && (is_here || operation.actor == caller.actor)
    };
    let earlier = operations.iter().rposition(is_new_start).unwrap_or(0);
    let earlier: BTreeSet<Id> =
        operations[..earlier].iter().map(|operation| operation.id).collect();
    let is_revertible = |operation: &Operation| {
        // Putting back the files of a landing would leave its commit in place.
        operation.kind != Kind::Land
            && (!operation.changes.is_empty()
                || !operation.restagings().is_empty()
                || operation.checkpoint().is_some())
    };
    let is_callers = |operation: &Operation| {
        // Undoing a rollback or a putting back would take the others' work after all.
        !matches!(operation.kind, Kind::Rollback | Kind::Found)
            && !operation.marks.iter().any(|mark| matches!(mark, Mark::PutBack(_)))
            && operation.actor == caller.actor
            && operation.worktree == worktree
            && is_revertible(operation)
            && !earlier.contains(&operation.id)
    };
    match which {
        Which::Last => operations
            .iter()
            .rfind(|one| is_callers(one))
            .map(|last| whole(last.clone(), &operations))
            .ok_or_else(|| {
                let who = caller
                    .actor
                    .as_deref()
                    .map_or_else(|| "the unnamed user".into(), printable::text);
                Error::new(
                    ErrorKind::Invalid,
                    format!("{who} has no operation to undo here"),
                    "See `interlock history`, and name the operation to undo.",
                )
            }),
        Which::Operation(id) => {
            let is_it = |operation: &Operation| {
                // Refs are the same in all worktrees.
                let has_only_refs =
                    operation.changes.is_empty() && operation.restagings().is_empty();
                Id::parse(id) == Some(operation.id)
                    && (operation.worktree == worktree || has_only_refs)
            };
            let found = operations.iter().find(|one| is_it(one)).cloned();
            if found.as_ref().is_some_and(|found| found.kind == Kind::Land) {
                let hint = "Revert its merge commit with `git revert -m 1 COMMIT`.";
                return Err(Error::new(ErrorKind::Invalid, "a landing cannot be undone", hint));
            }
            found
                .filter(|found| is_revertible(found) || commit_of_the_users(found).is_some())
                .map(|found| whole(found, &operations))
                .ok_or_else(|| {
                    operation::unknown("operation to undo here with the id", id, "history")
                })
        }
        Which::Since(id) => {
            let parsed = Id::parse(id)
                .ok_or_else(|| operation::unknown("checkpoint", id, "checkpoint list"))?;
            let itself = operations
                .iter()
                .position(|operation| operation.id == parsed)
                .map(|position| position + 1);
            let start = match itself.or_else(|| {
                operations.iter().position(|operation| operation.checkpoint() == Some(parsed))
            }) {
                Some(start) => start,
                None => CheckpointRecord::load(repo, id).map(|_| {
                    operations.iter().take_while(|operation| operation.id < parsed).count()
                })?,
            };
            Ok(operations.split_off(start).into_iter().filter(is_callers).collect())
        }
    }
}

fn revert(
    draft: &mut Draft<'_>,
    versions: &mut Versions<'_>,
    conversions: &mut Conversions,
    operation: &Operation,
    Change { path, before, after }: &Change,
) -> Result<()> {
    let failure = |error: Error| {
        Error::new(error.kind(), format!("{error}; nothing was undone"), error.hint())
    };
    let kind = |version: &Version| Entry::of(version, Vec::new()).kind;
    match (is_alike(draft.version(path)?, *after), before) {
        (true, None) => draft.remove(path),
        (true, Some(before)) => {
            let permissions = match after.is_none_or(|after| after.mode != before.mode) {
                true => Permissions::Exactly(before.mode),
                false => Permissions::Inherited { kind: kind(before), origin: None },
            };
            let old = versions.open(operation.id, path, before).map_err(failure)?;
            draft.put(path, old, before.size, permissions).map(drop)
        }
        (false, _) => {
            let mut read = |version: &Option<Version>| {
                let file = version.map(|version| versions.read(operation.id, path, &version));
                file.transpose().map_err(failure)
            };
            let sides = [read(after)?, draft.current(path)?, read(before)?];
            let sides = sides.each_ref().map(Option::as_ref);
            match merge_path(conversions, &RepoPath::recorded(path), sides)? {
                Merged::Clean(merged) => draft.set(path, merged.as_ref()),
                Merged::Overlap => Err(overlap(operation, path)),
            }
        }
    }
}

fn overlap(operation: &Operation, path: &[u8]) -> Error {
    let (path, id) = (printable::text(path), operation.id);
    let message = format!(
        "{path} has since been changed where operation {id} changed it; nothing was undone"
    );
    let hint = match operation.checkpoint() {
        Some(id) => format!("Compare with `interlock checkpoint diff {id}`, and merge by hand."),
        None => {
            "Undo the later change first, or find the old file with `interlock kept list`.".into()
        }
    };
    Error::new(ErrorKind::Conflict, message, hint)
}

/// Puts back the index entries that nobody has changed since.
fn unstage(repo: &RepoPaths, operations: &[Operation]) -> Result<Vec<Restaging>> {
    let git = git_of(repo)?;
    let (mut index, mut reverted) = (git.index()?, Vec::new());
    for Restaging { path, before, after } in operations.iter().rev().flat_map(Operation::restagings)
    {
        if index.at(path) == after {
            index.0.insert(path.clone(), before.clone());
            reverted.push(Restaging {
                path: path.clone(),
                before: after.clone(),
                after: before.clone(),
            });
        }
    }
    // One change a path: from what is there now to the oldest.
    reverted.sort_by(|one, other| one.path.cmp(&other.path));
    reverted.dedup_by(|older, newer| {
        let is_same_path = older.path == newer.path;
        if is_same_path {
            newer.after = std::mem::take(&mut older.after);
        }
        is_same_path
    });
    revive_content(repo, &git, &reverted).map(|()| reverted)
}
