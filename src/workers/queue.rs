//! Whose turn it is to run.
//!
//! A queued worker starts when fewer than the cap are ahead of it: those that run, and those that
//! queued earlier. So one that is paused in the queue wastes one place and blocks nobody else. A
//! worker that was started from within another does not count its ancestors or the queue, because
//! they may be waiting for it.

use super::lifecycle::Phase;
use super::record::Record;

#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(super) enum Turn<'a> {
    Go,
    /// The end of any of these may bring its turn.
    Next(Vec<&'a Record>),
    /// It is not next before this one has started or ended.
    Behind(&'a Record),
}

/// For `live[position]`, which is queued. `live` is in the order of arrival.
pub(super) fn turn(live: &[Record], position: usize) -> Turn<'_> {
    let waiter = &live[position];
    if let Some(first) = same_key_before(live, position) {
        return Turn::Next(vec![first]);
    }
    let is_ancestor = |record: &Record| waiter.ancestors.contains(&record.id);
    let runs = |record: &&Record| record.life.phase != Phase::Queued && !is_ancestor(record);
    let earlier: Vec<&Record> = (0..if live.iter().any(is_ancestor) { 0 } else { position })
        .filter(|&at| live[at].life.phase == Phase::Queued && same_key_before(live, at).is_none())
        .map(|at| &live[at])
        .collect();
    let ahead: Vec<&Record> = live.iter().filter(runs).chain(earlier.iter().copied()).collect();
    match earlier.last() {
        _ if ahead.len() < waiter.cap as usize => Turn::Go,
        Some(last) if ahead.len() > waiter.cap as usize => Turn::Behind(last),
        _ => Turn::Next(ahead),
    }
}

/// Those who must look again after a worker has started or ended.
pub(super) fn front(live: &[Record]) -> impl Iterator<Item = &Record> {
    let is_in_front = |&at: &usize| {
        live[at].life.phase == Phase::Queued
            && same_key_before(live, at).is_none()
            && !matches!(turn(live, at), Turn::Behind(_))
    };
    (0..live.len()).filter(is_in_front).map(|at| &live[at])
}

fn same_key_before(live: &[Record], position: usize) -> Option<&Record> {
    let key = live[position].coalesce.as_ref()?;
    live[..position].iter().rfind(|record| record.coalesce.as_ref() == Some(key))
}
