//! What several actors of one working tree have written, and what they have waited for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use super::advice::{Advice, Sharing};
use crate::repo::paths::RepoPaths;
use crate::store::contention::{self, Incident, Outcome, Subject};
use crate::store::log;
use crate::store::operation::{Kind, Operation};
use crate::{Result, printable};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    /// Below the checkout's top.
    File(Vec<u8>),
    Checkout,
    Index,
    Lock(String),
    Once(String),
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// Those who wrote it, waited for it or were refused. `None` stands for all unnamed users.
    pub(crate) actors: BTreeSet<Option<String>>,
    pub(crate) writes: usize,
    updates: usize,
    pub(crate) waits: usize,
    pub(crate) waited: Duration,
    pub(crate) longest_wait: Duration,
    /// The waits that ended without a turn.
    pub(crate) gave_up: usize,
    pub(crate) conflicts: usize,
    pub(crate) bypassed: usize,
}

pub(crate) struct Shared {
    pub(crate) resource: Resource,
    pub(crate) tally: Tally,
    pub(crate) advice: Advice,
}

/// Looks back for `period`. The most troubled comes first.
pub(crate) fn status(path: &Path, period: Duration) -> Result<Vec<Shared>> {
    let repo = RepoPaths::find(path)?;
    let mut operations = log::read(&repo.shared)?;
    operations.retain(|one| one.id.age() <= period && one.worktree == repo.worktree());
    let mut incidents = contention::read(&repo.shared)?;
    incidents.retain(|one| {
        let is_everyones = matches!(one.subject, Subject::Lock(_) | Subject::Once(_));
        one.id.age() <= period && (is_everyones || one.worktree == repo.worktree())
    });
    let here = path.canonicalize().unwrap_or_default();
    let advise = |(resource, tally): (Resource, Tally)| {
        let name = match &resource {
            Resource::File(path) => {
                let file = repo.file(path);
                printable::pasteable(file.strip_prefix(&here).unwrap_or(&file))
            }
            Resource::Lock(name) | Resource::Once(name) => printable::pasteable(name),
            Resource::Checkout | Resource::Index => String::new(),
        };
        Shared {
            advice: tally.sharing(&resource, repo.git_dir.is_some()).advice(&name),
            resource,
            tally,
        }
    };
    let tallies = count(operations, incidents).into_iter();
    let mut shared: Vec<Shared> =
        tallies.filter(|(_, tally)| tally.is_shared()).map(advise).collect();
    shared.sort_by_key(|Shared { tally, .. }| {
        std::cmp::Reverse((
            tally.conflicts + tally.bypassed + tally.gave_up,
            tally.waited,
            tally.writes,
        ))
    });
    Ok(shared)
}

fn count(operations: Vec<Operation>, incidents: Vec<Incident>) -> BTreeMap<Resource, Tally> {
    let mut tallies: BTreeMap<Resource, Tally> = BTreeMap::new();
    // What Git changes by a switch or a reset is nobody's writing.
    for operation in operations
        .into_iter()
        .filter(|operation| !matches!(operation.kind, Kind::Git | Kind::Found))
    {
        for change in operation.changes {
            let tally = tallies.entry(Resource::File(change.path)).or_default();
            tally.actors.insert(operation.actor.clone());
            tally.writes += 1;
            tally.updates += usize::from(operation.kind == Kind::Update);
        }
    }
    for incident in incidents {
        let resources = match incident.subject {
            Subject::Files(paths) => {
                let mut files: Vec<Resource> = paths.into_iter().map(Resource::File).collect();
                // A change waits for all of its files at once. One that was written once had no rival.
                let has_rival = |file: &Resource| tallies.get(file).is_some_and(|it| it.writes > 1);
                if matches!(incident.outcome, Outcome::Waited { .. }) && files.iter().any(has_rival)
                {
                    files.retain(has_rival);
                }
                files
            }
            Subject::Checkout => vec![Resource::Checkout],
            Subject::Index => vec![Resource::Index],
            Subject::Lock(name) => vec![Resource::Lock(name)],
            Subject::Once(key) => vec![Resource::Once(key)],
        };
        for resource in resources {
            let tally = tallies.entry(resource).or_default();
            tally.actors.insert(incident.actor.clone());
            tally.add(incident.outcome);
        }
    }
    tallies
}

impl Tally {
    fn add(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Waited { micros, gave_up } => {
                let time = Duration::from_micros(micros);
                self.waits += 1;
                self.waited = self.waited.saturating_add(time);
                self.longest_wait = self.longest_wait.max(time);
                self.gave_up += usize::from(gave_up);
            }
            Outcome::Conflict => self.conflicts += 1,
            Outcome::Bypassed => self.bypassed += 1,
        }
    }

    fn is_shared(&self) -> bool {
        self.actors.len() > 1 || self.waits + self.conflicts + self.bypassed > 0
    }

    fn sharing(&self, resource: &Resource, is_in_git: bool) -> Sharing {
        let is_updated = self.writes > 0 && self.updates == self.writes;
        match resource {
            Resource::Checkout | Resource::Index => Sharing::Worktree,
            Resource::Lock(_) => Sharing::NamedLock,
            Resource::Once(_) => Sharing::Once,
            Resource::File(_) if self.bypassed > 0 => Sharing::Bypassed,
            Resource::File(_) if is_updated && self.waits > 0 => Sharing::QueuedUpdates,
            Resource::File(_) if is_updated => Sharing::Updated,
            // There are neither worktrees nor claims.
            Resource::File(_) if !is_in_git => Sharing::ReadAndRewritten,
            Resource::File(_) if self.conflicts > 0 => Sharing::SameLines,
            Resource::File(_) => Sharing::OtherLines,
        }
    }
}
