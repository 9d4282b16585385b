//! Which actors are active: until their process ends, else for a while after their last operation.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Result;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Operation;
use crate::store::presence;

pub(super) fn active(
    repo: &RepoPaths,
    config: &Config,
    log: &[Operation],
) -> Result<BTreeSet<String>> {
    let lately = config.duration("interlock.activefor")?.unwrap_or(Duration::from_secs(30 * 60));
    let mut processes: BTreeMap<String, Vec<Option<bool>>> = BTreeMap::new();
    for presence in presence::all(&repo.shared) {
        processes.entry(presence.actor).or_default().push(presence.process.is_running());
    }
    let has_ended = |actor: &String| {
        processes.get(actor).is_some_and(|runs| runs.iter().all(|&run| run == Some(false)))
    };
    let recent = log.iter().filter(|operation| operation.id.age() < lately);
    let recent = recent.filter_map(|operation| operation.actor.as_ref());
    let running = processes.iter().filter(|(_, runs)| runs.contains(&Some(true)));
    let active = recent.filter(|actor| !has_ended(actor)).chain(running.map(|(actor, _)| actor));
    Ok(active.cloned().collect())
}
