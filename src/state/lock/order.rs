//! Whose turn it is: a pure function of the requests in a store.
//!
//! **Exclusion.** A request is granted only if no holder excludes it. An exclusive ancestor lends
//! what it holds, so descendants queue only among themselves. All names are granted in one step,
//! so no request holds some while it waits for others.
//!
//! **Order.** A request gives way to every earlier waiter that it conflicts with.
//!
//! **Cycles.** A holder is taken to wait for its descendants. So every cycle of waits passes
//! through a nested request. If that request merely gives way to a waiter in the cycle, it passes
//! the waiter, which could not have moved before it. What is left are cycles of holders. Only an
//! arrival can close one, since a new holder has no descendants yet, and that arrival is refused.

use super::entry::Entry;

/// Entries are named by their index.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Grant,
    Wait {
        /// Nothing changes for the request until this entry leaves…
        behind: usize,
        /// …unless it comes to wait for the request's ancestors, which nobody announces.
        may_pass_later: bool,
        holder: Option<usize>,
    },
    /// The request, a holder that it waits for, that holder's waiting descendant, and so on.
    Deadlock(Vec<usize>),
}

pub(super) fn decide(entries: &[Entry], me: usize, now: u64) -> Verdict {
    let request = &entries[me];
    let all = || 0..entries.len();
    let is_nested = !request.ancestors.is_empty();
    if is_nested && let Some(cycle) = cycle_of_holders(entries, me) {
        return Verdict::Deadlock(cycle);
    }
    let holder =
        all().filter(|&at| excludes(&entries[at], request)).max_by_key(|&at| entries[at].token);
    let is_passable = |at: usize| is_nested && entries[at].ancestors != request.ancestors;
    let mut earlier: Vec<usize> =
        all().filter(|&at| goes_first(&entries[at], request, now)).collect();
    if earlier.iter().any(|&at| is_passable(at)) {
        let waits_for_me = waiting_for(entries, me, now);
        earlier.retain(|&at| !(is_passable(at) && waits_for_me[at]));
    }
    // Each waiter sleeps on the one before it, so that a release wakes one and not all.
    match earlier.into_iter().max_by_key(|&at| entries[at].ticket).or(holder) {
        Some(behind) => {
            let may_pass_later = !entries[behind].holds() && is_passable(behind);
            Verdict::Wait { behind, may_pass_later, holder }
        }
        None => Verdict::Grant,
    }
}

fn conflict(one: &Entry, other: &Entry) -> bool {
    one.id != other.id
        && !(one.shared && other.shared)
        && one.keys.iter().any(|key| other.keys.binary_search(key).is_ok())
}

fn excludes(holder: &Entry, request: &Entry) -> bool {
    let is_lent = || {
        !holder.shared
            && request.ancestors.iter().any(|ancestor| ancestor.id == holder.id && ancestor.lends)
    };
    holder.holds() && conflict(holder, request) && !is_lent()
}

fn goes_first(waiter: &Entry, request: &Entry, now: u64) -> bool {
    !waiter.holds()
        && waiter.ticket < request.ticket
        && waiter.deadline > now
        && conflict(waiter, request)
}

/// Whether `one` cannot end before `other` has, whatever the order.
fn depends_on(one: &Entry, other: &Entry) -> bool {
    match one.holds() {
        true => !other.holds() && other.ancestors.iter().any(|ancestor| ancestor.id == one.id),
        false => excludes(other, one),
    }
}

fn cycle_of_holders(entries: &[Entry], me: usize) -> Option<Vec<usize>> {
    let holders: Vec<usize> = (0..entries.len()).filter(|&at| entries[at].holds()).collect();
    let waiters: Vec<usize> = (0..entries.len()).filter(|&at| !entries[at].holds()).collect();
    let mut reached_from = vec![None; entries.len()];
    let mut pending = std::collections::VecDeque::from([me]);
    while let Some(at) = pending.pop_front() {
        for &next in if entries[at].holds() { &waiters } else { &holders } {
            if reached_from[next].is_some() || !depends_on(&entries[at], &entries[next]) {
                continue;
            }
            if next == me {
                let mut cycle: Vec<usize> =
                    std::iter::successors(Some(at), |&at| reached_from[at]).collect();
                cycle.reverse();
                return Some(cycle);
            }
            reached_from[next] = Some(at);
            pending.push_back(next);
        }
    }
    None
}

/// For each entry, whether it waits for `me`, directly or through others.
fn waiting_for(entries: &[Entry], me: usize, now: u64) -> Vec<bool> {
    let mut waits = vec![false; entries.len()];
    let mut unreached: Vec<usize> = (0..entries.len()).filter(|&at| at != me).collect();
    let mut pending = vec![me];
    while let Some(awaited) = pending.pop() {
        unreached.retain(|&at| {
            let (one, other) = (&entries[at], &entries[awaited]);
            waits[at] = depends_on(one, other) || (!one.holds() && goes_first(other, one, now));
            pending.extend(waits[at].then_some(at));
            !waits[at]
        });
    }
    waits
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::entry::Ancestor;
    use super::*;

    fn arrive(
        entries: &mut Vec<Entry>,
        ticket: u64,
        names: u8,
        shared: bool,
        parent: Option<usize>,
    ) {
        let inherit = |parent: &Entry| {
            [parent.ancestors.clone(), vec![Ancestor { id: parent.id, lends: true }]].concat()
        };
        let ancestors = parent.map(|at| inherit(&entries[at])).unwrap_or_default();
        let keys = (0..8).filter(|bit| names >> bit & 1 == 1).collect();
        let (id, deadline) = (ticket * 2, u64::MAX);
        entries.push(Entry { id, ticket, deadline, shared, keys, ancestors, ..Entry::default() });
    }

    fn descends(entry: &Entry, from: &Entry) -> bool {
        entry.ancestors.iter().any(|ancestor| ancestor.id == from.id)
    }

    /// Grants what can be granted, and checks each grant against the rules.
    fn settle(entries: &mut [Entry]) {
        while let Some(at) = (0..entries.len())
            .rfind(|&at| !entries[at].holds() && decide(entries, at, 0) == Verdict::Grant)
        {
            let granted = &entries[at];
            for other in entries.iter().filter(|other| conflict(other, granted)) {
                match other.holds() {
                    true => assert!(descends(granted, other) && !other.shared),
                    false if other.ticket > granted.ticket => {}
                    false => assert_ne!(other.ancestors, granted.ancestors, "out of order"),
                }
            }
            entries[at].token = 1;
        }
    }

    /// Ends a holder that has no descendants, if there is one.
    fn release(entries: &mut Vec<Entry>, choice: usize) -> bool {
        let is_done = |entry: &Entry| entry.holds() && !entries.iter().any(|e| descends(e, entry));
        let done: Vec<usize> = (0..entries.len()).filter(|&at| is_done(&entries[at])).collect();
        done.get(choice % done.len().max(1)).map(|&at| entries.remove(at)).is_some()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn nested_requests_exclude_keep_order_and_all_end(
            steps in prop::collection::vec((1u8..16, any::<bool>(), 0usize..12, 0u8..5), 1..24)
        ) {
            let mut entries = Vec::new();
            for (ticket, (names, shared, choice, action)) in (1..).zip(steps) {
                if action == 0 {
                    release(&mut entries, choice);
                } else {
                    let parent = (0..entries.len()).filter(|&at| entries[at].holds()).nth(choice % 4);
                    let names = if action < 4 { 1 << (names % 4) } else { names };
                    arrive(&mut entries, ticket, names, shared, parent);
                    if let Verdict::Deadlock(cycle) = decide(&entries, entries.len() - 1, 0) {
                        for (&one, &next) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                            prop_assert!(depends_on(&entries[one], &entries[next]));
                        }
                        entries.pop();
                    }
                }
                settle(&mut entries);
            }
            while release(&mut entries, 0) {
                settle(&mut entries);
            }
            prop_assert_eq!(entries, []);
        }
    }

    #[test]
    fn a_nested_request_passes_only_those_who_wait_for_it() {
        const PARENT: Option<usize> = Some(0);
        let (a, b, c) = (1, 2, 4);
        // The first request of each line holds.
        let verdict = |line: &[(u8, Option<usize>)]| {
            let mut entries = Vec::new();
            for (ticket, &(names, parent)) in (1..).zip(line) {
                arrive(&mut entries, ticket, names, false, parent);
            }
            entries[0].token = 1;
            decide(&entries, line.len() - 1, 0)
        };
        let wait =
            |behind, may_pass_later, holder| Verdict::Wait { behind, may_pass_later, holder };
        assert_eq!(verdict(&[(a, None), (a | b, None), (b, PARENT)]), Verdict::Grant);
        assert_eq!(
            verdict(&[(a, None), (a | b, None), (b | c, None), (c, PARENT)]),
            Verdict::Grant
        );
        assert_eq!(verdict(&[(a, None), (b, None), (b, PARENT)]), wait(1, true, None));
        assert_eq!(verdict(&[(a, None), (b, PARENT), (b, PARENT)]), wait(1, false, None));
        assert_eq!(verdict(&[(a, None), (b, PARENT), (b, None)]), wait(1, false, None));
        assert_eq!(verdict(&[(a, None), (a, None)]), wait(0, false, Some(0)));
    }

    #[test]
    fn nobody_gives_way_to_a_waiter_past_its_deadline() {
        let mut entries = Vec::new();
        arrive(&mut entries, 1, 1, false, None);
        arrive(&mut entries, 2, 1, false, None);
        entries[0].deadline = 10;
        assert!(matches!(decide(&entries, 1, 9), Verdict::Wait { behind: 0, .. }));
        assert_eq!(decide(&entries, 1, 10), Verdict::Grant);
    }
}
