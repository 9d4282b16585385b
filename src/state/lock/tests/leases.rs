//! The transactions and the times of a lease.

use super::super::model::server::Database;
use super::*;

/// The stand-in for the server counts every new lease from this moment.
const NOW: u64 = 6000;
const LEASE: Duration = Duration::from_secs(6);

#[test]
fn a_command_is_stopped_at_two_thirds_of_its_lease_and_killed_a_sixth_later() {
    let seconds = Duration::from_secs;
    assert_eq!(lease::stop_at(seconds(10), LEASE, true), seconds(14));
    assert_eq!(lease::grace(LEASE), seconds(1));
}

#[test]
fn a_holder_whose_answer_was_lost_gets_the_same_token_again() {
    let connection = &mut Database::empty();
    let turn = &mut Transaction { connection, namespace: &[], now: NOW, clock: Vec::new() };
    let tokens = [(); 2].map(|()| match lease::step(turn, &mut entry(1), LEASE, drop).unwrap().0 {
        Step::Granted(token) => token,
        _ => panic!("it was not granted"),
    });
    assert_eq!(tokens[0], tokens[1]);
}

#[test]
fn a_waiter_rests_for_a_third_of_its_lease_or_until_the_holders_ends() {
    let connection = &mut Database::empty();
    let turn = &mut Transaction { connection, namespace: &[], now: NOW, clock: Vec::new() };
    lease::step(turn, &mut entry(1), LEASE, drop).unwrap();
    let mut rest =
        |lease| lease::step(turn, &mut Entry { id: 4, ..entry(1) }, lease, drop).unwrap().2;
    assert_eq!([rest(LEASE), rest(LEASE * 10)], [LEASE / 3, LEASE]);
}
