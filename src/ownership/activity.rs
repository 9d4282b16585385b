//! Which actors are active: until their process ends, else for a while after their last operation.
//!
//! A subagent is active from its first hook until it stops. Its work is then its parent's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Result;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Id;
use crate::store::presence::{self, parent_of};

pub(super) struct Activity {
    pub(super) active: BTreeSet<String>,
    /// The hooked agents, and whether each may still be running.
    agents: BTreeMap<String, bool>,
}

impl Activity {
    pub(super) fn of(
        repo: &RepoPaths,
        config: &Config,
        last_steps: &BTreeMap<String, Id>,
    ) -> Result<Self> {
        let (lately, mut agents) = (active_for(config)?, BTreeMap::new());
        let mut processes: BTreeMap<String, Vec<Option<bool>>> = BTreeMap::new();
        for presence in presence::all(&repo.shared) {
            let is_running = presence.process.is_running();
            if presence.is_hooked() {
                *agents.entry(presence.actor.clone()).or_default() |= is_running != Some(false);
            }
            processes.entry(presence.actor).or_default().push(is_running);
        }
        let has_ended = |actor: &String| {
            processes.get(actor).is_some_and(|runs| runs.iter().all(|&run| run == Some(false)))
        };
        let recent = last_steps.iter().filter(|(_, id)| id.age() < lately).map(|(actor, _)| actor);
        let running = processes.iter().filter(|(_, runs)| runs.contains(&Some(true)));
        let active =
            recent.filter(|actor| !has_ended(actor)).chain(running.map(|(actor, _)| actor));
        Ok(Self { active: active.cloned().collect(), agents })
    }

    /// The actor whose work that of `actor` now is.
    pub(super) fn heir<'a>(&self, actor: &'a str) -> &'a str {
        let parent = parent_of(actor).filter(|&parent| self.agents.contains_key(parent));
        parent.filter(|_| self.agents.get(actor) != Some(&true)).unwrap_or(actor)
    }
}

/// How long an actor without a process is active after its last operation.
pub(crate) fn active_for(config: &Config) -> Result<Duration> {
    Ok(config.duration("interlock.activefor")?.unwrap_or(Duration::from_secs(30 * 60)))
}
