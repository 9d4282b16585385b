//! Which operations an undo is about.

use std::collections::HashSet;
use std::time::Duration;

use crate::repo::paths::RepoPaths;
use crate::store::log::{Log, Moment, Query};
use crate::store::operation::{Id, Kind, Mark, Operation};
use crate::store::presence::is_within;
use crate::{Error, ErrorKind, Result, printable};

pub(crate) enum Choice {
    /// The caller's last.
    Last,
    Operation(Box<Operation>),
    /// All of this actor's, or else the caller's. The unnamed user's name is empty.
    Steps {
        actor: Option<String>,
        since: Option<Moment>,
    },
}

impl Choice {
    /// Oldest first.
    pub(super) fn among(&self, repo: &RepoPaths, caller: Option<&str>) -> Result<Vec<Operation>> {
        let log = Log::open(&repo.shared)?;
        match self {
            Self::Last => last(repo, &log, caller),
            Self::Operation(operation) => named(repo, &log, operation),
            Self::Steps { actor, since } => {
                let name = actor.as_deref().or(caller).unwrap_or_default();
                let steps = steps(repo, &log, name, *since)?;
                if steps.is_empty() && actor.is_some() {
                    let time = if since.is_some() { " in that time" } else { "" };
                    return Err(nothing_by(name, time));
                }
                Ok(steps)
            }
        }
    }

    /// The arguments of `undo` that choose the same operations again, whoever runs it and when.
    pub(super) fn arguments(&self, caller: Option<&str>, chosen: &[Operation]) -> String {
        match (self, chosen) {
            (Self::Steps { actor, .. }, [first, ..]) => {
                let name = printable::pasteable(actor.as_deref().or(caller).unwrap_or_default());
                format!("--actor={name} --since {}~", first.id)
            }
            (_, [.., last]) => last.id.to_string(),
            (_, []) => String::new(),
        }
    }
}

fn last(repo: &RepoPaths, log: &Log<'_>, actor: Option<&str>) -> Result<Vec<Operation>> {
    let (worktree, name) = (repo.worktree(), actor.unwrap_or_default());
    for operation in log.newest_first(&Query::default())? {
        let operation = operation?;
        if is_new_start(&operation, &worktree, name) {
            break;
        }
        if operation.actor.as_deref() == actor && is_step(&operation, &worktree) {
            return whole(log, operation);
        }
    }
    Err(nothing_by(name, ""))
}

fn named(repo: &RepoPaths, log: &Log<'_>, operation: &Operation) -> Result<Vec<Operation>> {
    let id = operation.id;
    let refusal = |why: &str, hint: String| {
        Err(Error::new(ErrorKind::Invalid, format!("operation {id} {why}"), hint))
    };
    // Refs are the same in all worktrees.
    let has_only_refs = operation.changes.is_empty() && operation.restagings().is_empty();
    if operation.worktree != repo.worktree() && !has_only_refs {
        let hint = "Run this there: `git worktree list` has the folders.";
        return refusal("was done in another worktree", hint.into());
    }
    match operation.commit() {
        _ if operation.kind == Kind::Land => refusal(
            "has no record of the branch that it moved",
            "Give the worker's id, from `interlock worker list --all`.".into(),
        ),
        _ if is_revertible(operation) => whole(log, operation.clone()),
        Some(commit) => refusal(
            "only made a commit, and changed no file",
            format!("Revert that with `git revert {commit:.12}`."),
        ),
        None => refusal("changed no file", format!("See `interlock show {id}`.")),
    }
}

/// Without what somebody else has already undone.
fn steps(
    repo: &RepoPaths,
    log: &Log<'_>,
    actor: &str,
    since: Option<Moment>,
) -> Result<Vec<Operation>> {
    let (worktree, mut steps) = (repo.worktree(), Vec::new());
    let mut undone: HashSet<(Id, Vec<u8>)> = HashSet::new();
    for operation in log.newest_first(&Query { since, ..Query::default() })? {
        let mut operation = operation?;
        if is_new_start(&operation, &worktree, actor) {
            break;
        }
        let (id, had_changes) = (operation.id, !operation.changes.is_empty());
        operation.changes.retain(|change| !undone.contains(&(id, change.path.clone())));
        let is_its = is_within(operation.actor.as_deref().unwrap_or_default(), actor);
        if had_changes && operation.changes.is_empty() {
            continue;
        } else if is_its && is_step(&operation, &worktree) {
            steps.push(operation);
        } else {
            for id in operation.undone() {
                undone.extend(operation.changes.iter().map(|change| (id, change.path.clone())));
            }
        }
    }
    steps.reverse();
    Ok(steps)
}

/// The operation, with the other parts of its shell command.
fn whole(log: &Log<'_>, operation: Operation) -> Result<Vec<Operation>> {
    // Room for a clock that was put back during the command.
    const SLACK: Duration = Duration::from_secs(3600);
    let Some(command) = operation.command() else { return Ok(vec![operation]) };
    let since = Moment::Before(Id::first_at(command.time() - SLACK));
    let query = Query { since: Some(since), ..Query::default() };
    let is_part = |found: &Result<Operation>| {
        found.as_ref().map_or(true, |one| one.command() == Some(command))
    };
    let mut parts = log.newest_first(&query)?.filter(is_part).collect::<Result<Vec<_>>>()?;
    parts.reverse();
    Ok(parts)
}

/// What came before a worker's start was done by another of its name, or in another worktree.
fn is_new_start(operation: &Operation, worktree: &[u8], actor: &str) -> bool {
    let is_here = operation.worktree == worktree && operation.marks.contains(&Mark::NewWorktree);
    operation.kind == Kind::Start && (is_here || operation.actor.as_deref() == Some(actor))
}

fn is_revertible(operation: &Operation) -> bool {
    !operation.changes.is_empty()
        || !operation.restagings().is_empty()
        || operation.checkpoint().is_some()
}

/// Whether an undo takes it without being given its id.
fn is_step(operation: &Operation, worktree: &[u8]) -> bool {
    // Undoing a rollback or a putting back would take the others' work after all, and putting back
    // the files of a landing would leave its commit in place.
    !matches!(operation.kind, Kind::Rollback | Kind::Found | Kind::Land)
        && !operation.marks.iter().any(|mark| matches!(mark, Mark::PutBack(_)))
        && operation.worktree == worktree
        && is_revertible(operation)
}

fn nothing_by(actor: &str, time: &str) -> Error {
    let who = if actor.is_empty() { "the unnamed user".into() } else { printable::text(actor) };
    Error::new(
        ErrorKind::Invalid,
        format!("{who} has no operation to undo here{time}"),
        "See `interlock history`, and name the operation to undo.",
    )
}
