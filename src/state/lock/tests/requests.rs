//! From a request to its end.

use std::time::Instant;

use super::super::entry::MOST_ANCESTORS;
use super::*;
use crate::sys::{host, lifeline};

fn place(machine: &Machine, id: u64) -> local::QueuePosition {
    let entry = Entry { id, keys: vec![0], deadline: u64::MAX, ..Entry::default() };
    local::QueuePosition::new(&machine.state, entry).unwrap()
}

fn is_granted(place: &mut local::QueuePosition) -> bool {
    matches!(place.step().unwrap(), Step::Granted(_))
}

#[test]
fn a_waiter_keeps_its_one_entry_until_it_is_granted() {
    let machine = Machine::new();
    let (mut holder, mut waiter) = (place(&machine, 2), place(&machine, 4));
    assert!(is_granted(&mut holder) && !is_granted(&mut waiter));
    let ticket = machine.tickets()[1];
    drop(holder);
    assert!(is_granted(&mut waiter));
    assert_eq!(machine.tickets(), [ticket]);
}

#[test]
fn a_waiter_publishes_its_deadline_once_that_is_known() {
    let machine = Machine::new();
    let _holder = machine.lock("x", within(0)).unwrap();
    let (mut waiter, _) =
        QueuePosition::new(&machine.client, "lock", &["x".into()], &LockOptions::new(), vec![])
            .unwrap();
    let before = host::uptime_millis();
    waiter.await_grant(&machine.client, &within(20), &Cancel::default()).unwrap_err();
    let deadline = Table::peek(&machine.state).unwrap()[1].deadline;
    assert!((before..=host::uptime_millis()).contains(&(deadline - 20)));
}

#[test]
fn a_holder_has_a_lifeline_and_ends_though_a_fork_has_its_descriptors() {
    let machine = Machine::new();
    let mut holder = place(&machine, 2);
    assert!(is_granted(&mut holder));
    assert!(lifeline::watch(&machine.state.path().join("locks/1")).is_some());
    let copies = Vec::from_iter(holder.descriptors().iter().map(|own| own.try_clone_to_owned()));
    assert_eq!(copies.len(), 2);
    drop(holder);
    assert!(is_granted(&mut place(&machine, 4)));
}

#[test]
fn an_arrival_buries_two_of_the_dead_that_its_id_picks() {
    let machine = Machine::new();
    (1..=4).for_each(|slot| machine.table().write(slot, &entry(slot as u64)).unwrap());
    assert!(is_granted(&mut place(&machine, 2 << 32 | 3 << 1)));
    assert_eq!(machine.tickets(), [1, 2]);
}

#[test]
fn only_holders_count_as_ancestors_and_only_so_many() {
    let holders = (1..=MOST_ANCESTORS as u64 + 1).map(|ticket| Entry { token: 1, ..entry(ticket) });
    let listed: Vec<Entry> = holders.chain([entry(100)]).collect();
    let kept = |tickets: Vec<u64>| {
        let ancestor = |ticket| Ancestor { id: entry(ticket).id, lends: true };
        let ancestors = tickets.into_iter().map(ancestor).collect();
        let mut request = Entry { ancestors, ..Entry::default() };
        keep_listed_ancestors(&mut request, &listed).ok().map(|()| request.ancestors.len())
    };
    assert_eq!(kept(vec![1, 100, 101]), Some(1));
    assert_eq!(kept((1..=32).collect()), Some(32));
    assert_eq!(kept((1..=33).collect()), None);
}

#[test]
fn shared_holders_admit_each_other_and_a_short_wait_is_not_told() {
    let machine = Machine::new();
    let _both = [(); 2].map(|()| machine.lock("x", within(0).shared(true)).unwrap());
    assert_eq!(machine.lock("x", within(20)).unwrap_err().kind(), ErrorKind::Timeout);
    assert!(machine.notices.lock().unwrap().is_empty());
}

#[test]
fn a_thread_owns_exactly_the_locks_that_it_still_holds() {
    let machine = Machine::new();
    let [kept, dropped] = ["x", "y"].map(|name| machine.lock(name, within(0)).unwrap().owned());
    drop(dropped);
    assert_eq!(LockSpec::new(["z"], within(0)).callers_own, [kept.id]);
}

#[test]
#[cfg(feature = "tokio")]
fn a_task_borrows_from_the_lock_that_it_nests_in() {
    let machine = Machine::new();
    let outer = machine.lock("x", within(0)).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert!(runtime.block_on(outer.lock_async(["x"], within(0))).unwrap().fence() > outer.fence());
}

#[test]
fn a_paused_turn_is_borne_for_two_seconds_and_then_named() {
    let machine = Machine::new();
    let table = machine.table();
    let (_paused, started) = (table.turn(Duration::ZERO).unwrap(), Instant::now());
    let error = machine.lock("x", within(0)).unwrap_err();
    assert!(error.to_string().starts_with("another process keeps"), "{error}");
    assert!(started.elapsed() >= Duration::from_secs(2));
}
