//! The rows of each panel.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt as _;
use std::time::{Duration, SystemTime};

use super::panel::{Row, Tone};
use crate::cli::status::actors::{Actor, State};
use crate::cli::status::changes;
use crate::cli::{events, output};
use crate::ownership::sweep::USER;
use crate::printable::some_of;
use crate::repo::duration;
use crate::{Claim, Event, LockRequest, Participant, SectionKind, Status, Uncommitted};

pub(super) fn actors(here: &BTreeMap<String, Actor>, uncommitted: &[Uncommitted]) -> Vec<Row> {
    let owners = changes::by_owner(uncommitted);
    let present = here.keys().map(|name| Some(name.as_str()));
    let names: BTreeSet<Option<&str>> = present.chain(owners.keys().copied()).collect();
    let row = |name: Option<&str>| {
        let (actor, changes) = (name.and_then(|name| here.get(name)), owners.get(&name));
        let (tone, summary) = match actor {
            Some(Actor { state: State::Idle, summary, .. }) => (Tone::Plain, &summary[..]),
            Some(Actor { state, summary, .. }) => (turn(*state == State::Waiting).0, &summary[..]),
            None if name.is_some() => (Tone::Past, "inactive"),
            None => (Tone::Plain, "(unowned)"),
        };
        let paths = changes.iter().flat_map(|changes| changes.entries.keys());
        // What one holds or waits for has its own panel.
        let detail = match actor.filter(|one| one.state == State::Busy && one.summary != "holds") {
            Some(actor) => actor.doing.clone(),
            None => some_of(paths.map(|path| path.as_os_str().as_bytes())),
        };
        let total = changes.map(|changes| changes.total.to_string()).unwrap_or_default();
        Row::new(tone, [name.unwrap_or(USER), summary, &total, &detail])
    };
    let (users, named): (Vec<_>, Vec<_>) = names.into_iter().partition(Option::is_none);
    named.into_iter().chain(users).map(row).collect()
}

pub(super) fn sections(status: &Status) -> Vec<Row> {
    let everyone: Vec<&Participant> = status.holders.iter().chain(&status.waiters).collect();
    let row = |(place, one): (usize, &&Participant)| {
        let (tone, word) = turn(one.waiting);
        let ahead = everyone[..place].iter().filter(|other| excludes(one.kind, other.kind));
        let state = match names(ahead.map(|other| who(other.actor.as_deref(), other.pid))) {
            _ if !one.waiting => word.to_owned(),
            blockers if blockers.is_empty() => "waits for a writer of its files".to_owned(),
            blockers => format!("waits for {blockers}"),
        };
        let mut command = one.label.clone().unwrap_or_default();
        if one.root != status.epoch.root() {
            command += &format!(" (in {})", one.root.display());
        }
        let name = who(one.actor.as_deref(), one.pid);
        Row::new(tone, [name, one.kind.code().into(), age(one.since), state, command])
    };
    everyone.iter().enumerate().map(row).collect()
}

pub(super) fn locks(locks: &[LockRequest]) -> Vec<Row> {
    let name = |lock: &LockRequest| {
        let host = lock.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
        who(lock.actor.as_deref(), lock.pid) + &host
    };
    let row = |(place, lock): (usize, &LockRequest)| {
        let is_in_the_way = |&(other_place, other): &(usize, &LockRequest)| {
            (other_place < place || other.fence.is_some())
                && other.once == lock.once
                && !(other.shared && lock.shared)
                && other.names.iter().any(|name| lock.names.contains(name))
        };
        let (tone, word) = turn(lock.fence.is_none());
        let ahead = locks.iter().enumerate().filter(is_in_the_way).map(|(_, other)| name(other));
        let state = match names(ahead) {
            blockers if lock.fence.is_some() || blockers.is_empty() => word.to_owned(),
            blockers => format!("waits for {blockers}"),
        };
        let kind = match lock {
            LockRequest { once: true, .. } => " (once)",
            LockRequest { shared: true, .. } => " (shared)",
            _ => "",
        };
        Row::new(tone, [name(lock), lock.names.join(" ") + kind, state])
    };
    locks.iter().enumerate().map(row).collect()
}

pub(super) fn claims(claims: &[Claim]) -> Vec<Row> {
    let row = |claim: &Claim| {
        let left = format!("{} left", seconds(claim.remaining));
        let globs = some_of(claim.globs.iter().map(|glob| glob.as_bytes()));
        Row::new(Tone::Plain, [&claim.actor, &left, &globs])
    };
    claims.iter().map(row).collect()
}

pub(super) fn events(events: &[Event]) -> Vec<Row> {
    let row = |event: &Event| {
        let label = events::short_label(event);
        let files = some_of(event.files.iter().map(|file| file.path.as_os_str().as_bytes()));
        // An edit tool's label names its file.
        let files = if label.ends_with(&files) { "" } else { &files };
        let commit = event.commit.as_ref().and_then(|commit| commit.get(..8));
        let details = [commit.unwrap_or_default(), label, files];
        let details: Vec<_> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
        let (when, actor) = (output::ago(event.time), event.actor.as_deref());
        let actor = actor.unwrap_or("(unnamed)");
        Row::new(Tone::Plain, [&when, actor, event.kind, &details.join("  ")]).with_id(&event.id)
    };
    events.iter().map(row).collect()
}

/// Whether one of two sections has to wait for the other, whatever their files.
fn excludes(one: SectionKind, other: SectionKind) -> bool {
    use SectionKind::{Bulk, Index};
    matches!((one, other), (Bulk, _) | (_, Bulk) | (Index, Index))
}

fn turn(waiting: bool) -> (Tone, &'static str) {
    if waiting { (Tone::Waiting, "waits") } else { (Tone::Busy, "holds") }
}

fn who(actor: Option<&str>, pid: u32) -> String {
    actor.map_or_else(|| format!("pid {pid}"), str::to_owned)
}

fn names(names: impl Iterator<Item = String>) -> String {
    let mut seen = std::collections::HashSet::new();
    some_of(names.filter(|name| seen.insert(name.clone())))
}

pub(super) fn age(since: Option<SystemTime>) -> String {
    since.map(|since| seconds(since.elapsed().unwrap_or_default())).unwrap_or_default()
}

/// Never milliseconds, which would change at every look.
fn seconds(duration: Duration) -> String {
    duration::show(duration.max(Duration::from_secs(1)))
}
