//! Which actors are active: until their process ends, else for a while after their last operation.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Result;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Id;
use crate::store::presence;

pub(super) fn active(
    repo: &RepoPaths,
    config: &Config,
    last_steps: &BTreeMap<String, Id>,
) -> Result<BTreeSet<String>> {
    let lately = active_for(config)?;
    let mut processes: BTreeMap<String, Vec<Option<bool>>> = BTreeMap::new();
    for presence in presence::all(&repo.shared) {
        processes.entry(presence.actor).or_default().push(presence.process.is_running());
    }
    let has_ended = |actor: &String| {
        processes.get(actor).is_some_and(|runs| runs.iter().all(|&run| run == Some(false)))
    };
    let recent = last_steps.iter().filter(|(_, id)| id.age() < lately).map(|(actor, _)| actor);
    let running = processes.iter().filter(|(_, runs)| runs.contains(&Some(true)));
    let active = recent.filter(|actor| !has_ended(actor)).chain(running.map(|(actor, _)| actor));
    Ok(active.cloned().collect())
}

/// How long an actor without a process is active after its last operation.
pub(super) fn active_for(config: &Config) -> Result<Duration> {
    Ok(config.duration("interlock.activefor")?.unwrap_or(Duration::from_secs(30 * 60)))
}
