//! The file of requests.

use std::os::unix::fs::FileExt as _;

use super::*;

const SLOT: u64 = 1024;

fn file(machine: &Machine) -> fs::File {
    machine.state.open("locks/table").unwrap()
}

fn draw(table: &Table) -> u64 {
    table.turn(Duration::ZERO).unwrap().unwrap().draw().unwrap()
}

#[test]
fn numbers_follow_each_other_unless_the_counter_is_impossible() {
    let machine = Machine::new();
    let table = machine.table();
    let first = draw(&table);
    assert_eq!([draw(&table), draw(&table)], [first + 1, first + 2]);
    let draw_after = |last: u64| {
        file(&machine).write_all_at(&[last, 0].map(u64::to_le_bytes).concat(), 16).unwrap();
        draw(&table)
    };
    assert_eq!(draw_after(1 << 61), (1 << 61) + 1);
    assert!(draw_after(1 << 62) < 1 << 61);
}

#[test]
fn a_turn_is_awaited_up_to_its_limit() {
    let machine = Machine::new();
    let (one, other, limit) = (machine.table(), machine.table(), Duration::from_millis(5));
    let (turn, started) = (one.turn(limit).unwrap().unwrap(), std::time::Instant::now());
    assert!(other.turn(limit).unwrap().is_none() && started.elapsed() >= limit);
    drop(turn);
    assert!(other.turn(limit).unwrap().is_some());
}

#[test]
fn an_entry_lives_by_its_own_lock_until_it_leaves() {
    let machine = Machine::new();
    let (owner, reader) = (machine.table(), machine.table());
    owner.raise(&entry(1)).unwrap();
    (1..=2).for_each(|slot| owner.write(slot, &entry(slot as u64)).unwrap());
    assert_eq!(Table::peek(&machine.state).unwrap(), [entry(1)]);
    let mut turn = reader.turn(Duration::ZERO).unwrap().unwrap();
    assert_eq!([turn.remove_if_dead(0).unwrap(), turn.remove_if_dead(1).unwrap()], [false, true]);
    drop(turn);
    assert_eq!(machine.tickets(), [1]);
    owner.leave(1);
    assert!(machine.tickets().is_empty() && !reader.is_live(&entry(1)).unwrap());
}

#[test]
fn a_slot_with_an_impossible_ticket_is_free() {
    let machine = Machine::new();
    for (slot, ticket) in [(1, 0), (2, 1 << 62), (3, 7)] {
        machine.table().write(slot, &Entry { ticket, ..entry(1) }).unwrap();
    }
    assert_eq!(machine.tickets(), [7]);
}

#[test]
fn more_than_three_free_slots_at_the_end_are_cut_off() {
    let machine = Machine::new();
    let (table, file) = (machine.table(), file(&machine));
    table.write(1, &entry(1)).unwrap();
    for (before, after) in [(4, 4), (5, 5), (6, 2), (40, 2)] {
        file.set_len(before * SLOT).unwrap();
        assert_eq!(table.turn(Duration::ZERO).unwrap().unwrap().free_slot(), 2);
        assert_eq!(file.metadata().unwrap().len(), after * SLOT);
    }
    assert_eq!(machine.tickets(), [1]);
}

#[test]
fn a_table_that_cannot_be_opened_is_not_taken_for_empty() {
    let machine = Machine::new();
    assert!(Table::peek(&machine.state).unwrap().is_empty());
    let folder = machine.state.create_folder("locks").unwrap();
    std::os::unix::fs::symlink("table", folder.join("table")).unwrap();
    assert_eq!(Table::peek(&machine.state).unwrap_err().kind(), ErrorKind::Io);
}
