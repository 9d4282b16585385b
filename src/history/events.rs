//! Who did what: the rows of the history, those of the past and those to come.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use super::checkpoint::CheckpointRecord;
use crate::repo::paths::RepoPaths;
use crate::store::log::{self, Log, Position, Query};
use crate::store::operation::{Id, Kind, Operation};
use crate::sys::Backoff;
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
    /// `apply`, `sync`, `update`, `edit`, `restore`, `undo`, `git`, `bulk`, `commit`, `land`,
    /// `checkpoint`, `rollback` or `found`. Later releases may add more.
    pub kind: &'static str,
    /// The command, or a checkpoint's label.
    pub label: String,
    /// The files that it changed.
    pub files: Vec<FileChange>,
    /// The checkpoint that it is, or that was saved before it.
    pub checkpoint: Option<String>,
    /// The commit that it made, or that it moved a branch to.
    pub commit: Option<String>,
}

/// Which events are wanted. By default, all of this working tree's.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct HistoryOptions {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) actor: Option<String>,
    pub(crate) since: Option<String>,
    pub(crate) limit: Option<usize>,
}

impl HistoryOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those that changed this file or folder, or any other so given. A relative path starts
    /// where the [`Checkout`](crate::Checkout) does.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Only those of this actor and its subagents. The empty name is the unnamed user's.
    pub fn actor(mut self, name: impl Into<String>) -> Self {
        self.actor = Some(name.into());
        self
    }

    /// Only those after this moment: an id, a duration such as `20m`, or a time such as `14:05`.
    pub fn since(mut self, when: impl Into<String>) -> Self {
        self.since = Some(when.into());
        self
    }

    /// Only the newest `count` of those that have happened so far.
    pub fn limit(mut self, count: usize) -> Self {
        self.limit = Some(count);
        self
    }
}

impl Event {
    /// One that changed no file.
    pub(crate) fn bare(id: Id, kind: &'static str, actor: Option<String>, label: String) -> Self {
        let (files, checkpoint, commit) = Default::default();
        Self { id: id.to_string(), time: id.time(), actor, kind, label, files, checkpoint, commit }
    }

    pub(crate) fn of(repo: &RepoPaths, operation: Operation) -> Self {
        let Operation { id, kind, .. } = operation;
        let checkpoint = operation.checkpoint().or((kind == Kind::Checkpoint).then_some(id));
        let checkpoint = checkpoint.filter(|&id| CheckpointRecord::exists(repo, id));
        let commit = operation.commit().or(operation.moved().map(|moved| &moved.new));
        let kind = if operation.undone().next().is_some() { Kind::Undo } else { kind };
        let actor = operation.doer().map(str::to_owned);
        Self {
            checkpoint: checkpoint.map(|id| id.to_string()),
            commit: commit.map(ToString::to_string),
            files: FileChange::list(operation.changes),
            ..Self::bare(id, kind.code(), actor, operation.label)
        }
    }

    pub(crate) fn of_checkpoint(record: &CheckpointRecord) -> Self {
        let (actor, label) = (record.actor.clone(), record.label.clone());
        let event = Self::bare(record.id, Kind::Checkpoint.code(), actor, label);
        Self { checkpoint: Some(event.id.clone()), ..event }
    }
}

/// A branch is the same in every worktree, so all of them show a landing.
fn is_shown(repo: &RepoPaths, operation: &Operation) -> bool {
    operation.kind != Kind::Start
        && (repo.is_heir_of(&operation.worktree)
            || (operation.kind == Kind::Land && operation.moved().is_some()))
}

/// The newest `limit` events, oldest first.
pub(crate) fn list(repo: &RepoPaths, query: &Query, limit: Option<usize>) -> Result<Vec<Event>> {
    let (log, limit) = (Log::open(&repo.shared)?, limit.unwrap_or(usize::MAX));
    let shown = log
        .newest_first(query)?
        .filter(|found| found.as_ref().map_or(true, |operation| is_shown(repo, operation)));
    let events = shown.take(limit).map(|found| Ok(Event::of(repo, found?)));
    let mut events = events.collect::<Result<Vec<Event>>>()?;
    events.reverse();
    if query.paths.is_empty() {
        add_lone_checkpoints(repo, query, &mut events, limit);
    }
    Ok(events)
}

/// Those of commands that still run or were killed, and pinned ones that have outlived their row.
fn add_lone_checkpoints(repo: &RepoPaths, query: &Query, events: &mut Vec<Event>, limit: usize) {
    let oldest = events.first().filter(|_| events.len() == limit).map(|event| event.time);
    let is_recent = |id: &Id| {
        oldest.is_none_or(|oldest| id.time() > oldest)
            && query.since.is_none_or(|since| since.precedes(*id))
    };
    let named: HashSet<Id> =
        events.iter().filter_map(|event| Id::parse(event.checkpoint.as_ref()?)).collect();
    let ids = CheckpointRecord::ids(repo).into_iter().take_while(is_recent);
    let records = ids
        .filter(|id| !named.contains(id))
        .filter_map(|id| CheckpointRecord::load(repo, &id.to_string()).ok())
        .filter(|one| repo.is_heir_of(&one.worktree) && query.wants_actor(one.actor.as_deref()));
    for event in records.take(limit).map(|record| Event::of_checkpoint(&record)) {
        let before = events.iter().rposition(|other| other.time <= event.time);
        events.insert(before.map_or(0, |before| before + 1), event);
    }
    events.drain(..events.len().saturating_sub(limit));
}

/// Gives each event once, in order: first those of the past, and then each new one.
#[derive(Debug)]
pub struct Follower {
    repo: RepoPaths,
    query: Query,
    /// Taken before the past is listed, so that nothing falls between the two.
    position: Option<Position>,
    past: Vec<Event>,
    /// What may come again: the past's last events, and a frame that a crash has repeated.
    given: HashSet<String>,
}

impl Follower {
    pub(crate) fn start(repo: RepoPaths, query: Query, limit: Option<usize>) -> Result<Self> {
        let position = Log::open(&repo.shared)?.end()?;
        let past = list(&repo, &query, limit)?;
        let given = past.iter().map(|event| event.id.clone()).collect();
        Ok(Self { repo, query, position, past, given })
    }

    /// The events that have not been given yet. If there are none, it waits for one, for `limit`
    /// at most, and then gives an empty list.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn next_events(&mut self, limit: Duration) -> Result<Vec<Event>> {
        const LONGEST_PAUSE: Duration = Duration::from_millis(50);
        let Self { repo, query, position, past, given } = self;
        let mut events = std::mem::take(past);
        let backoff = Backoff::up_to(limit).with_pauses(LONGEST_PAUSE / 10, LONGEST_PAUSE);
        loop {
            // Only a moment in the future can lie after a new operation.
            let start = query.since.map(|since| since.id()).filter(|id| id.age().is_zero());
            *position = log::follow(&repo.shared, *position, |operation| {
                if query.wants(&operation)
                    && is_shown(repo, &operation)
                    && start.is_none_or(|start| start <= operation.id)
                    && given.insert(operation.id.to_string())
                {
                    events.push(Event::of(repo, operation));
                }
            })?;
            if !events.is_empty() || !backoff.pause() {
                return Ok(events);
            }
        }
    }
}
