//! The rows of each panel.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt as _;
use std::time::{Duration, SystemTime};

use super::panel::{Row, Tone};
use crate::agents::identity::Running;
use crate::cli::output;
use crate::printable::some_of;
use crate::repo::duration;
use crate::{Claim, Event, LockRequest, Participant, SectionKind, Status, Uncommitted};

pub(super) fn actors(
    status: &Status,
    locks: &[LockRequest],
    claims: &[Claim],
    agents: &[Running],
    last_acts: &[Event],
    uncommitted: &[Uncommitted],
) -> Vec<Row> {
    // Each later source says more about an actor than those before it.
    let owners = uncommitted.iter().flat_map(|file| &file.actors);
    let owners = owners.map(|name| (Some(name), Tone::Past, "inactive".to_owned()));
    let claimants = claims.iter().map(|claim| (Some(&claim.actor), Tone::Plain, "idle".into()));
    let agents = agents.iter().map(|Running { name, kind, pid }| {
        (Some(name), Tone::Plain, format!("running ({kind}, pid {pid})"))
    });
    let recent = last_acts.iter().map(|event| {
        (event.actor.as_ref(), Tone::Plain, format!("{} {}", event.kind, output::ago(event.time)))
    });
    let lockers = locks.iter().map(|lock| (lock.actor.as_ref(), lock.fence.is_none()));
    let inside = status.holders.iter().chain(&status.waiters);
    let present = lockers.chain(inside.map(|one| (one.actor.as_ref(), one.waiting)));
    let mut present: Vec<_> = present.collect();
    present.sort_by_key(|&(_, waiting)| waiting);
    let present = present.into_iter().map(|(name, waiting)| {
        let (tone, word) = turn(waiting);
        (name, tone, word.to_owned())
    });
    let mut states = BTreeMap::new();
    for (name, tone, state) in owners.chain(claimants).chain(agents).chain(recent).chain(present) {
        states.extend(name.map(|name| (name, (tone, state))));
    }

    let row = |name: &str, tone, state: &str, owns: &dyn Fn(&Uncommitted) -> bool| {
        let files = uncommitted.iter().filter(|file| owns(file));
        let files = some_of(files.map(|file| file.path.as_os_str().as_bytes()));
        Row::new(tone, [name, state, &files])
    };
    let named = states
        .iter()
        .map(|(&name, (tone, state))| row(name, *tone, state, &|file| file.actors.contains(name)));
    let unowned = uncommitted.iter().any(|file| file.unowned);
    named.chain(unowned.then(|| row("(unowned)", Tone::Past, "", &|file| file.unowned))).collect()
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
        let label = event.label.strip_prefix(event.kind).unwrap_or(&event.label).trim_start();
        let files = some_of(event.files.iter().map(|file| file.path.as_os_str().as_bytes()));
        let commit = event.commit.as_ref().and_then(|commit| commit.get(..8));
        let details = [commit.unwrap_or_default(), label, &files];
        let details: Vec<_> = details.into_iter().filter(|detail| !detail.is_empty()).collect();
        let (when, actor) = (output::ago(event.time), event.actor.as_deref());
        let actor = actor.unwrap_or("(unnamed)");
        Row::new(Tone::Plain, [&event.id, &when, actor, event.kind, &details.join("  ")])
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
