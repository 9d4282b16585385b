//! What has happened lately, for `status` and `watch`.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use crate::repo::paths::RepoPaths;
use crate::store::log::{Log, Query};
use crate::store::operation::{Id, Kind, Mark, Operation};
use crate::store::presence::{self, Presence, parent_of};
use crate::{Event, Result};

/// How far back a report on recent operations looks, however busy the repository is.
const MOST_RECENT: usize = 1000;

/// Hands `visit` this working tree's operations of the last `time`, newest first.
fn each_recent(repo: &RepoPaths, time: Duration, mut visit: impl FnMut(Operation)) -> Result<()> {
    let start = SystemTime::now().checked_sub(time).unwrap_or(SystemTime::UNIX_EPOCH);
    let query = Query { ids: Some(Id::first_at(start).number()..=u64::MAX), ..Query::default() };
    for operation in Log::open(&repo.shared)?.newest_first(&query)?.take(MOST_RECENT) {
        let operation = operation?;
        (operation.kind != Kind::Start && operation.worktree == repo.worktree())
            .then(|| visit(operation));
    }
    Ok(())
}

/// Of those that have acted within `time`, and whose process is not known to have ended.
pub(crate) fn last_of_each_actor(repo: &RepoPaths, time: Duration) -> Result<Vec<Event>> {
    let processes = |actor: &str| presence::of(&repo.shared, actor).collect::<Vec<_>>();
    let has_ended = |actor: &str| match &processes(actor)[..] {
        // A subagent leaves no trace when it stops.
        [] => {
            parent_of(actor).is_some_and(|parent| processes(parent).iter().any(Presence::is_hooked))
        }
        some => !some.iter().any(Presence::may_run),
    };
    let (mut seen, mut events) = (HashSet::new(), Vec::new());
    each_recent(repo, time, |operation| {
        if operation
            .actor
            .as_ref()
            .is_some_and(|actor| seen.insert(actor.clone()) && !has_ended(actor))
        {
            events.push(Event::of(repo, operation));
        }
    })?;
    Ok(events)
}

/// The operations of the last `time` that took another's work, with the takings that have been
/// neither undone nor put back.
pub(crate) fn standing_takings(repo: &RepoPaths, time: Duration) -> Result<Vec<Operation>> {
    let (mut undone, mut back, mut standing) = (HashSet::new(), HashSet::new(), Vec::new());
    each_recent(repo, time, |mut operation| {
        if undone.contains(&operation.id) {
            return;
        }
        undone.extend(operation.undone());
        for mark in &mut operation.marks {
            if let Mark::Took(takings) = mark {
                takings.retain(|taking| !back.contains(&taking.path));
            }
        }
        if operation.marks.iter().any(|mark| matches!(mark, Mark::PutBack(_) | Mark::Revives)) {
            back.extend(operation.changes.iter().map(|change| change.path.clone()));
        }
        standing.extend(operation.takings().next().is_some().then(|| operation.clone()));
    })?;
    Ok(standing)
}
