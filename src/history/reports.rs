//! Who did what, and whose the uncommitted files are.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use super::checkpoint::CheckpointRecord;
use crate::git::{Config, Depth, Repository, StatusEntry};
use crate::ownership::ledger::{Ledger, Side};
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::store::operation::{Kind, Operation};
use crate::{FileChange, Result};

/// One thing that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What to undo it by. For a checkpoint, what to restore it by.
    pub id: String,
    /// When it happened.
    pub time: SystemTime,
    /// Who did it.
    pub actor: Option<String>,
    /// `apply`, `sync`, `update`, `edit`, `restore`, `undo`, `git`, `bulk`, `commit`,
    /// `checkpoint`, `rollback` or `found`. Later releases may add more.
    pub kind: &'static str,
    /// The command, or a checkpoint's label.
    pub label: String,
    /// The files that it changed.
    pub files: Vec<FileChange>,
    /// The checkpoint that it is, or that was saved before it.
    pub checkpoint: Option<String>,
    /// The commit that it made.
    pub commit: Option<String>,
}

/// A file that differs from HEAD, and whose the differences are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uncommitted {
    /// Relative to the checkout's top.
    pub path: PathBuf,
    /// The named actors that have changes in it.
    pub actors: Vec<String>,
    /// Whether it has changes of no named actor.
    pub unowned: bool,
}

/// Oldest first.
pub(crate) fn history(repo: &RepoPaths) -> Result<Vec<Event>> {
    let operations = log::read(&repo.shared)?;
    let checkpoints: Vec<CheckpointRecord> = CheckpointRecord::all(repo)?
        .into_iter()
        .flatten()
        .filter(|record| repo.is_heir_of(&record.worktree))
        .collect();
    let mut unclaimed: std::collections::BTreeMap<_, _> =
        checkpoints.iter().map(|record| (record.id, record)).collect();
    let mut events = Vec::new();
    let is_shown = |operation: &Operation| {
        operation.kind != Kind::Start && repo.is_heir_of(&operation.worktree)
    };
    for operation in operations.into_iter().filter(is_shown) {
        let checkpoint =
            operation.checkpoint().or((operation.kind == Kind::Checkpoint).then_some(operation.id));
        let commit = operation.commit().map(ToString::to_string);
        events.push(Event {
            id: operation.id.to_string(),
            time: operation.id.time(),
            kind: operation.kind.code(),
            checkpoint: checkpoint
                .and_then(|id| unclaimed.remove(&id))
                .map(|record| record.id.to_string()),
            actor: operation.actor,
            label: operation.label,
            files: FileChange::list(operation.changes),
            commit,
        });
    }
    // Those of commands that still run, or were killed.
    for record in unclaimed.into_values() {
        let (id, time) = (record.id.to_string(), record.id.time());
        let (actor, label, kind) =
            (record.actor.clone(), record.label.clone(), Kind::Checkpoint.code());
        let place =
            events.iter().rposition(|event| event.time <= time).map_or(0, |before| before + 1);
        events.insert(
            place,
            Event {
                checkpoint: Some(id.clone()),
                id,
                time,
                actor,
                kind,
                label,
                files: Vec::new(),
                commit: None,
            },
        );
    }
    Ok(events)
}

pub(crate) fn uncommitted(repo: &RepoPaths) -> Result<Vec<Uncommitted>> {
    if repo.git_dir.is_none() {
        return Ok(Vec::new());
    }
    let (git, asked) = (Repository::at(repo.root())?, crate::sys::host::file_time());
    let status = git.status(Depth::Untracked.if_shown(&Config::of(repo.chain.own())?)?)?;
    let ledger = Ledger::read_for_report(repo, asked)?;
    let recorded: Vec<&StatusEntry> =
        status.files.iter().filter(|file| ledger.has_seen(&file.path)).collect();
    let mut owners = std::collections::HashMap::new();
    ledger.attribute_each(&git, &recorded, Side::Disk, |file, authorship| {
        owners.insert(&file.path, authorship.owners());
    })?;
    let describe = |file: &StatusEntry| {
        let owners = owners.get(&file.path).cloned().unwrap_or_default();
        let names: BTreeSet<&str> = owners.iter().filter_map(|owner| owner.name()).collect();
        Uncommitted {
            path: file.path.as_path().to_owned(),
            unowned: names.is_empty() || owners.iter().any(|owner| owner.name().is_none()),
            actors: names.into_iter().map(str::to_owned).collect(),
        }
    };
    Ok(status.files.iter().map(describe).collect())
}
