//! Whose turn it is to run.
//!
//! A queued worker starts when fewer than the cap are ahead of it: those that run, and those that
//! queued earlier. So one that is paused in the queue wastes one place and blocks nobody else. A
//! worker that was started from within another does not count its ancestors or the queue, because
//! they may be waiting for it. A hosted one runs nothing, so it neither waits nor takes a place.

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
    let runs = |record: &&Record| {
        record.life.phase != Phase::Queued && !is_ancestor(record) && !record.more.is_hosted
    };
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

#[cfg(test)]
mod tests {
    use borsh::BorshDeserialize as _;

    use super::*;
    use crate::store::operation::Id;

    /// A word for each worker: `r` runs and `q` is queued. Then `k` is a key to coalesce by, and
    /// `<` says that it was started from within the first.
    fn workers(cap: u32, line: &str) -> Vec<Record> {
        let id = |position: usize| Id::parse(&format!("{position:016x}")).unwrap();
        let worker = |(position, word): (usize, &str)| {
            let mut record = Record::deserialize(&mut &[0; 1024][..]).unwrap();
            (record.id, record.name, record.cap) = (id(position), position.to_string(), cap);
            record.life.phase = if word.starts_with('r') { Phase::Running } else { Phase::Queued };
            record.coalesce = word.contains('k').then(|| "key".into());
            record.ancestors.extend(word.contains('<').then(|| id(0)));
            record
        };
        line.split(' ').enumerate().map(worker).collect()
    }

    fn names<'a>(records: impl IntoIterator<Item = &'a Record>) -> String {
        records.into_iter().map(|record| record.name.as_str()).collect()
    }

    #[test]
    fn the_last_worker_counts_those_who_run_and_those_who_queued_earlier() {
        for (cap, line, expected) in [
            (2, "r q", "go"),
            (2, "r r q", "next after one of 01"),
            (2, "r q q", "next after one of 01"),
            (2, "r r q q", "behind 2"),
            (9, "rk r qk", "next after one of 0"),
            (9, "rk qk qk", "next after one of 1"),
            (2, "rk qk q", "go"),
            (1, "r q q<", "go"),
            (1, "r r< q<", "next after one of 1"),
        ] {
            let live = workers(cap, line);
            let turn = match turn(&live, live.len() - 1) {
                Turn::Go => "go".into(),
                Turn::Next(awaited) => format!("next after one of {}", names(awaited)),
                Turn::Behind(last) => format!("behind {}", last.name),
            };
            assert_eq!(turn, expected, "{line}");
        }
    }

    #[test]
    fn only_those_who_may_start_or_are_next_look_again() {
        assert_eq!(names(front(&workers(2, "rk qk q q q"))), "23");
    }
}
