//! The casts of holders that are checked, and the bugs that the checker must find in them.

use stateright::{Checker as _, HasDiscoveries, Model as _};

use super::Want::{self, Claim, Lock, SharedLock};
use super::server::Server;
use super::{Bug, Leases, NO_STALE_WRITE, ONE_LISTED, ONE_RUNNING, Role, TOKENS_GROW};

fn holder(want: Want) -> Role {
    Role { want, renews: false, writes: false }
}

fn writer(want: Want) -> Role {
    Role { writes: true, ..holder(want) }
}

impl Role {
    fn renewing(self) -> Self {
        Self { renews: true, ..self }
    }
}

#[derive(PartialEq)]
enum Clock {
    True,
    Jumps,
}

fn model(roles: &[Role], clock: Clock, bug: Option<Bug>) -> Leases {
    // A lock draws a ticket and a token. With those of one request more, someone can come back.
    let numbers = |role: &Role| if role.want == Claim { 1 } else { 2 };
    let spare = roles.iter().find(|role| role.renews).map_or(0, numbers);
    Leases {
        roles: roles.to_vec(),
        clock_may_jump: clock == Clock::Jumps,
        most_numbers: roles.iter().map(numbers).sum::<u64>() + spare,
        bug,
        server: Server::new(roles.iter().map(|role| role.want).collect(), bug),
    }
}

fn holds(roles: &[Role], clock: Clock) {
    model(roles, clock, None).checker().spawn_dfs().join().assert_properties();
}

fn breaks(property: &'static str, bug: Bug, roles: &[Role], clock: Clock) {
    let checker = model(roles, clock, Some(bug)).checker();
    let checker = checker.finish_when(HasDiscoveries::AnyOf([property].into())).spawn_bfs().join();
    checker.assert_any_discovery(property);
}

#[test]
fn two_holders_of_a_lock_renew_late() {
    holds(&[holder(Lock).renewing(), holder(Lock).renewing()], Clock::True);
}

#[test]
fn a_lock_holder_renews_and_writes_late() {
    holds(&[writer(Lock).renewing(), writer(Lock)], Clock::True);
}

#[test]
fn lock_holders_write_while_the_clock_jumps() {
    holds(&[writer(Lock), writer(Lock)], Clock::Jumps);
}

#[test]
fn readers_beside_a_writer() {
    holds(&[holder(SharedLock), holder(SharedLock), holder(Lock)], Clock::True);
}

#[test]
fn claimants_renew_and_write_while_the_clock_jumps() {
    holds(&[writer(Claim).renewing(), writer(Claim).renewing()], Clock::Jumps);
}

#[test]
fn a_lock_and_a_claim_write_one_file() {
    holds(&[writer(Lock), writer(Claim)], Clock::Jumps);
}

#[test]
fn planted_a_holder_outlives_its_lease() {
    let roles = [holder(Lock).renewing(), holder(Lock)];
    breaks(ONE_RUNNING, Bug::CountsFromTheAnswer, &roles, Clock::True);
    breaks(ONE_RUNNING, Bug::RenewalAlwaysSucceeds, &roles, Clock::True);
}

#[test]
fn planted_a_clock_that_goes_back_revives_a_claim() {
    breaks(ONE_LISTED, Bug::ExpiredClaimsStay, &[holder(Claim); 2], Clock::Jumps);
}

#[test]
fn planted_a_late_write_lands() {
    for want in [Lock, Claim] {
        breaks(
            NO_STALE_WRITE,
            Bug::ChecksAnOldSnapshot,
            &[writer(want), holder(want)],
            Clock::True,
        );
        breaks(NO_STALE_WRITE, Bug::WritesUnlocked, &[writer(want); 2], Clock::True);
    }
    breaks(NO_STALE_WRITE, Bug::NoHighestToken, &[writer(Lock), writer(Claim)], Clock::True);
}

#[test]
fn planted_a_token_comes_twice() {
    breaks(TOKENS_GROW, Bug::CounterStands, &[holder(Lock), holder(Claim)], Clock::True);
}
