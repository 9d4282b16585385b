//! Looking at workers, waiting for them and cancelling them.

use std::time::{Duration, Instant};

use super::lifecycle::{Event, Phase};
use super::record::{Record, Tree};
use super::{Registry, Worker, WorkerState, enclosing, external};
use crate::barrier::default_wait;
use crate::repo::duration;
use crate::state::task::Cancel;
use crate::{Error, ErrorKind, Result};

const TELL_AFTER: Duration = Duration::from_secs(1);

/// What to list besides the live workers, the worktrees and the latest others.
#[derive(Clone, Copy, Default)]
pub(crate) struct Listing {
    /// Every worker that has ended.
    pub(crate) all: bool,
    /// The branches without a worktree.
    pub(crate) branches: bool,
}

pub(crate) fn list(registry: &Registry, listing: Listing) -> Result<Vec<Worker>> {
    listed(registry, listing)?.iter().map(|record| Worker::of(registry, record)).collect()
}

/// The same, each with its changes if it has a branch or a worktree that can be read. That takes
/// several runs of Git for each, so they share the cores.
#[cfg(feature = "cli")]
pub(crate) fn list_with_stats(
    registry: &Registry,
    listing: Listing,
) -> Result<Vec<(Worker, Option<super::WorkerStat>)>> {
    let (records, top, caller) =
        (listed(registry, listing)?, registry.repo.root(), &registry.caller);
    let mut stats = vec![None; records.len()];
    let mut wanted = Vec::from_iter(
        records.iter().zip(&mut stats).filter(|(record, _)| record.held().is_some()),
    );
    std::thread::scope(|scope| {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let share = if wanted.is_empty() { 1 } else { wanted.len().div_ceil(cores()) };
        for part in wanted.chunks_mut(share) {
            scope.spawn(move || {
                let Ok(registry) = Registry::at(top, caller) else { return };
                for (record, stat) in part {
                    let record = super::worktree::locate(&registry, record.clone());
                    **stat =
                        record.and_then(|record| super::diff::total_of(&registry, &record)).ok();
                }
            });
        }
    });
    records
        .iter()
        .zip(stats)
        .map(|(record, stat)| Ok((Worker::of(registry, record)?, stat)))
        .collect()
}

fn listed(registry: &Registry, listing: Listing) -> Result<Vec<Record>> {
    let mut records =
        registry.read(|table| table.listed(if listing.all { u64::MAX } else { 20 }))?;
    records.retain(|record| !record.is_external());
    let mut records = registry.look_at_all(records)?;
    records.extend(external::worktrees(registry)?);
    records.extend(
        listing.branches.then(|| external::branches(registry)).transpose()?.into_iter().flatten(),
    );
    let is_target = |tree: &Tree| tree.target.as_ref() == Some(&tree.branch);
    records.retain(|record| !(record.is_external() && record.held().is_some_and(is_target)));
    Ok(records)
}

pub(crate) fn show(registry: &Registry, id: &str) -> Result<Worker> {
    Worker::of(registry, &registry.find(id)?)
}

/// With no ids, for all that are live or landing by themselves, but the caller's own.
pub(crate) fn wait(
    registry: &Registry,
    ids: &[String],
    limit: Option<Duration>,
    cancel: &Cancel,
) -> Result<Vec<Worker>> {
    let (live, own) = (registry.live()?, enclosing());
    let own = live.iter().find(|record| Some(record.id) == own);
    // One that follows the caller's own, under the same key, cannot start either.
    let awaits_caller = |record: &Record| {
        let is_own = |other: &Record| {
            own.is_some_and(|own| own.id == other.id || own.ancestors.contains(&other.id))
        };
        let shares_key =
            |other: &Record| other.coalesce.is_some() && other.coalesce == record.coalesce;
        record.is_live()
            && (is_own(record) || live.iter().any(|other| is_own(other) && shares_key(other)))
    };
    let mut records = ids.iter().map(|id| registry.find(id)).collect::<Result<Vec<_>>>()?;
    if ids.is_empty() {
        records.extend(live.iter().filter(|record| !awaits_caller(record)).cloned());
        let is_new = |record: &Record| live.iter().all(|known| known.id != record.id);
        records.extend(registry.landing_by_themselves()?.into_iter().filter(is_new));
    } else if let Some(record) = records.iter().find(|record| awaits_caller(record)) {
        let message = format!("{} cannot end before this command does", record.shown());
        return Err(Error::new(ErrorKind::Deadlock, message, "Wait for it from outside."));
    }
    let mut wait = Wait::new(registry, registry.settings.patience(limit)?);
    let one = |record| Worker::of(registry, &wait.until_ended(record, cancel)?);
    records.into_iter().map(one).collect()
}

pub(crate) fn cancel(registry: &Registry, id: &str, cancel: &Cancel) -> Result<Worker> {
    Worker::of(registry, &stop(registry, registry.find(id)?, cancel)?)
}

/// Returns the record in the final state that won.
pub(super) fn stop(registry: &Registry, record: Record, cancel: &Cancel) -> Result<Record> {
    if !record.is_live() {
        return Ok(record);
    }
    registry.milestone("worker-cancel")?;
    let record = registry.update(record.id, |record| {
        record.hear(Event::Cancel, None);
    })?;
    registry.milestone("worker-ring")?;
    registry.ring(record.id);
    if !record.is_live() {
        return Ok(record);
    }
    // One that was suspended from its terminal could stop nothing.
    record.supervisor.member().inspect(|supervisor| supervisor.resume());
    let limit =
        Duration::from_millis(record.grace).saturating_add(default_wait(&registry.settings.0)?);
    Wait::new(registry, super::settings::bounded(limit)).until_ended(record, cancel)
}

struct Wait<'a> {
    registry: &'a Registry,
    started: Instant,
    limit: Duration,
    has_told: bool,
}

impl<'a> Wait<'a> {
    fn new(registry: &'a Registry, limit: Duration) -> Self {
        Self { registry, started: Instant::now(), limit, has_told: false }
    }

    fn until_ended(&mut self, mut record: Record, cancel: &Cancel) -> Result<Record> {
        let (registry, id) = (self.registry, record.id);
        loop {
            if record.is_external() {
                return Ok(record);
            }
            // Asked before the record is read, so that a landing's verdict is in it.
            let is_supervised = registry.lifeline(id).is_some();
            record = registry.look(registry.get(record.id)?)?;
            let is_landing = is_supervised && record.lands && record.life.phase == Phase::Succeeded;
            if !record.is_live() && !is_landing {
                return Ok(record);
            }
            let state =
                if is_landing { "landing" } else { WorkerState::of(record.life.phase).code() };
            let waited = self.started.elapsed();
            if waited >= self.limit {
                let message = format!(
                    "{} is still {state} after {}",
                    record.shown(),
                    duration::show(self.limit)
                );
                let hint = format!("Wait longer with `interlock worker wait --wait 1h {id}`.");
                return Err(Error::new(ErrorKind::Timeout, message, hint));
            }
            if !self.has_told && waited >= TELL_AFTER {
                self.has_told = true;
                registry.caller.tell(&format!("waiting for {}, which is {state}", record.shown()));
            }
            let wake_at = if self.has_told { self.limit } else { self.limit.min(TELL_AFTER) };
            registry.sleep(&[id], &Vec::from_iter(cancel.source()), wake_at - waited);
            cancel.check()?;
        }
    }
}

/// The workers that an id, a name or a prefix may stand for.
pub(crate) fn ids(registry: &Registry, text: &str) -> Result<Vec<crate::store::operation::Id>> {
    let mut found = registry.candidates(text)?;
    if found.is_empty() {
        found = external::worktrees(registry)?;
        found.retain(|record| record.name == text || record.id.to_string() == text);
    }
    Ok(found.iter().map(|record| record.id).collect())
}
