//! Who is here, and what each is doing.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::agents::identity::{self, Running};
use crate::cli::{events, output};
use crate::git::Config;
use crate::guard::tools::{self, OpenCall};
use crate::history::recent::last_of_each_actor;
use crate::ownership::activity::active_for;
use crate::printable::some_of;
use crate::repo::duration;
use crate::repo::paths::RepoPaths;
use crate::{Claim, Event, LockRequest, Result, Status};

const IDLE: &str = "idle";

#[derive(Clone, Copy, PartialEq)]
pub(in crate::cli) enum State {
    Idle,
    Busy,
    Waiting,
}

/// Its text has not been made printable.
pub(in crate::cli) struct Actor {
    pub(in crate::cli) state: State,
    /// A few words, such as `holds` or `running (claude, pid 7)`.
    pub(in crate::cli) summary: String,
    /// Its running command, or else its last step.
    pub(in crate::cli) doing: String,
}

impl State {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Waiting => "waiting",
        }
    }
}

/// The last step of each actor that counts as active because of it.
pub(in crate::cli) fn last_steps(repo: &RepoPaths) -> Result<Vec<Event>> {
    last_of_each_actor(repo, active_for(&Config::of(repo.chain.own())?)?)
}

pub(in crate::cli) fn here(
    repo: &RepoPaths,
    status: &Status,
    locks: &[LockRequest],
    claims: &[Claim],
    last_steps: &[Event],
) -> BTreeMap<String, Actor> {
    fn of<'a>(all: &'a mut BTreeMap<String, Actor>, name: &str) -> &'a mut Actor {
        let idle = || Actor { state: State::Idle, summary: IDLE.into(), doing: String::new() };
        all.entry(name.into()).or_insert_with(idle)
    }
    // Each later source says more about an actor than those before it.
    let mut all = BTreeMap::new();
    for claim in claims {
        of(&mut all, &claim.actor);
    }
    for Running { name, kind, pid } in identity::running(repo) {
        of(&mut all, &name).summary = format!("running ({kind}, pid {pid})");
    }
    for (event, name) in last_steps.iter().filter_map(|event| Some((event, event.actor.as_ref()?)))
    {
        let files =
            some_of(event.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes()));
        let what = Some(events::short_label(event)).filter(|label| !label.is_empty());
        let (actor, what) = (of(&mut all, name), what.unwrap_or(&files));
        let step = format!("{} {}", event.kind, output::ago(event.time));
        match actor.summary == IDLE {
            true => (actor.summary, actor.doing) = (step, what.into()),
            false => actor.doing = format!("{step}: {what}"),
        }
    }
    for OpenCall { actor, label, since } in tools::open_calls(repo) {
        let actor = of(&mut all, &actor);
        (actor.state, actor.doing) = (State::Busy, lasting(since, &label));
    }
    let lockers = locks.iter().map(|lock| {
        (lock.actor.as_ref(), lock.fence.is_none(), format!("lock {}", lock.names.join(" ")))
    });
    let inside = status.holders.iter().chain(&status.waiters).map(|one| {
        (
            one.actor.as_ref(),
            one.waiting,
            lasting(one.since, one.label.as_deref().unwrap_or_default()),
        )
    });
    let mut present: Vec<_> = lockers.chain(inside).collect();
    present.sort_by_key(|&(_, is_waiting, _)| is_waiting);
    for (name, is_waiting, doing) in present {
        let (state, word) =
            if is_waiting { (State::Waiting, "waits") } else { (State::Busy, "holds") };
        all.extend(name.map(|name| (name.clone(), Actor { state, summary: word.into(), doing })));
    }
    all
}

/// Never milliseconds, which would change at every look.
pub(super) fn lasting(since: Option<SystemTime>, what: &str) -> String {
    let age = since.map(|since| since.elapsed().unwrap_or_default().max(Duration::from_secs(1)));
    age.map_or_else(|| what.into(), |age| format!("for {}: {what}", duration::show(age)))
}
