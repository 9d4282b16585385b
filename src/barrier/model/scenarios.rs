//! The casts of parties that are checked, and the bugs that the checker must find in them.

use stateright::{Checker as _, HasDiscoveries, Model as _};

use super::Phase::{self, Left, Looking, Working};
use super::kernel::Bug;
use super::{Barrier, CONTAINMENT, EXCLUSION, PROGRESS, Role, World};
use crate::barrier::flag::Level::{self, Bulk, Deep, Edit, Index, Inner};

fn outer(level: Level) -> Role {
    Role { wants: vec![(0, level)], parent: None, awaited: false }
}

fn inner(level: Level) -> Role {
    Role { wants: vec![(0, Inner), (1, level)], ..outer(level) }
}

impl Role {
    fn started_by(self, parent: usize) -> Self {
        Self { parent: Some(parent), ..self }
    }

    fn awaited_by(self, parent: usize) -> Self {
        Self { awaited: true, ..self.started_by(parent) }
    }
}

fn holds(roles: Vec<Role>) {
    let most_deaths = roles.len();
    let checker = Barrier { roles, most_deaths, bug: None }.checker().spawn_dfs().join();
    checker.assert_properties();
}

fn breaks(property: &'static str, bug: Bug, roles: Vec<Role>) {
    let checker = Barrier { roles, most_deaths: 1, bug: Some(bug) }.checker();
    let checker = checker.finish_when(HasDiscoveries::AnyOf([property].into())).spawn_dfs().join();
    checker.assert_any_discovery(property);
}

fn member_and_stranger() -> Vec<Role> {
    vec![outer(Deep), outer(Deep).started_by(0), outer(Edit)]
}

fn awaited_member_and_stranger() -> Vec<Role> {
    vec![outer(Deep), outer(Deep).awaited_by(0), outer(Deep)]
}

#[test]
fn strangers() {
    holds(vec![outer(Deep), outer(Deep), outer(Edit)]);
}

#[test]
fn strangers_in_nested_checkouts() {
    holds(vec![outer(Deep), inner(Deep), inner(Edit)]);
}

#[test]
fn a_member_beside_a_stranger() {
    holds(member_and_stranger());
    holds(awaited_member_and_stranger());
}

#[test]
fn an_edit_within_an_edit_while_a_bulk_change_waits() {
    holds(vec![outer(Edit), outer(Edit).awaited_by(0), outer(Deep)]);
    holds(vec![inner(Edit), outer(Edit).awaited_by(0), outer(Deep)]);
}

#[test]
fn siblings() {
    holds(vec![outer(Deep), outer(Deep).started_by(0), outer(Deep).started_by(0)]);
    holds(vec![outer(Deep), outer(Deep).awaited_by(0), inner(Edit).started_by(0)]);
}

#[test]
fn a_member_in_a_nested_checkout() {
    holds(vec![outer(Deep), inner(Deep).started_by(0), inner(Edit)]);
    holds(vec![outer(Deep), inner(Edit).awaited_by(0), inner(Deep)]);
}

#[test]
fn a_member_that_wants_more_than_its_owner_holds() {
    holds(vec![outer(Bulk), outer(Deep).awaited_by(0), inner(Edit)]);
    holds(vec![outer(Edit), outer(Index).awaited_by(0), outer(Index)]);
    holds(vec![outer(Edit), outer(Index).started_by(0), outer(Bulk)]);
}

#[test]
fn a_grandchild_beside_its_uncle() {
    holds(vec![
        outer(Deep),
        outer(Deep).started_by(0),
        outer(Deep).started_by(1),
        outer(Deep).started_by(0),
    ]);
}

#[test]
fn the_line_is_served_in_the_order_of_arrival() {
    let model = Barrier { roles: vec![outer(Deep); 3], most_deaths: 0, bug: None };
    let run_alone = |mut world: World, index: usize, until: Phase| {
        for _ in 0..100 {
            match model.step(&world, index).filter(|_| world.processes[index].phase != until) {
                Some(next) => world = next,
                None => break,
            }
        }
        world
    };
    for [first, second] in [[1, 2], [2, 1]] {
        let turns = [(0, Working), (first, Working), (second, Working), (0, Left)];
        let world = turns
            .into_iter()
            .chain([(second, Working), (first, Working)])
            .fold(model.init_states().remove(0), |world, (index, until)| {
                run_alone(world, index, until)
            });
        assert_eq!([first, second].map(|index| world.processes[index].phase), [Working, Looking]);
    }
}

#[test]
fn planted_a_look_before_the_flag_is_not_enough() {
    breaks(EXCLUSION, Bug::NoSecondLook, vec![outer(Deep), outer(Edit)]);
}

#[test]
fn planted_joined_work_outlives_a_killed_owner() {
    breaks(EXCLUSION, Bug::MemberHoldsNothing, member_and_stranger());
}

#[test]
fn planted_a_member_trusts_a_dead_owner() {
    breaks(EXCLUSION, Bug::OwnerNotConfirmed, member_and_stranger());
}

#[test]
fn planted_a_join_slips_in_after_the_end() {
    breaks(CONTAINMENT, Bug::CheckThenJoin, member_and_stranger());
    breaks(CONTAINMENT, Bug::NeverCloses, member_and_stranger());
}

#[test]
fn planted_an_owner_waits_for_a_child_that_waits_for_it() {
    breaks(PROGRESS, Bug::MemberQueuesOutside, awaited_member_and_stranger());
}
