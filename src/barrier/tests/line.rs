//! Who enters, who gives way, and who is woken.

use std::os::fd::OwnedFd;
use std::time::Instant;

use super::super::board::Boards as _;
use super::super::flag::{Flag, Table, Tag};
use super::super::protocol::Verdict;
use super::super::{SectionKind, config_lane, participants, queue};
use super::*;
use crate::sys::alarm::Alarm;
use crate::sys::host;

#[test]
fn a_party_that_is_overtaken_between_its_look_and_its_entry_backs_off_whole() {
    let repo = Checkout::new();
    let mut slow = repo.ask(Deep).arrives();
    assert_eq!(slow.party.look(&slow.boards, || 0).unwrap(), Verdict::Go);
    let _quick = repo.ask(Edit).enters();
    assert!(!slow.party.try_enter(&slow.boards).unwrap());
    repo.ask(Edit).enters();
}

#[test]
fn a_waiter_goes_first_until_its_deadline() {
    let repo = Checkout::new();
    let (mut waiter, mut later) = (repo.ask(Deep).arrives(), repo.ask(Edit).arrives());
    queue::enqueue(&mut waiter.party, &waiter.boards, 10).unwrap();
    assert!(matches!(later.party.look(&later.boards, || 9).unwrap(), Verdict::Blocked(_)));
    assert_eq!(later.party.look(&later.boards, || 10).unwrap(), Verdict::Go);
    assert!(participants(&repo.chain()).unwrap().is_empty());
}

#[test]
fn a_later_party_with_the_tag_of_an_earlier_one_does_not_get_its_place() {
    let repo = Checkout::new();
    let [mut earlier, mut waiter, mut later] = [Deep; 3].map(|level| repo.ask(level).arrives());
    later.party.id = earlier.party.id;
    for one in [&mut earlier, &mut waiter] {
        queue::enqueue(&mut one.party, &one.boards, u64::MAX).unwrap();
    }
    drop(earlier);
    queue::enqueue(&mut later.party, &later.boards, u64::MAX).unwrap();
    assert!(matches!(later.party.look(&later.boards, || 0).unwrap(), Verdict::Blocked(_)));
    assert_eq!(waiter.party.look(&waiter.boards, || 0).unwrap(), Verdict::Go);
}

#[test]
fn a_waiter_that_gets_in_neither_waits_nor_watches_any_more() {
    let repo = Checkout::new();
    let holder = repo.ask(Edit).enters();
    let mut waiter = repo.ask(Deep).waits();
    let (board, watchers) = (repo.board(), Table::Watching.whole(holder.party.id.scope()));
    let counts = || {
        (
            queue::waiters(&board, 0, Deep).unwrap().len(),
            board.list(0, watchers.clone()).unwrap().len(),
        )
    };
    assert_eq!(counts(), (1, 1));
    drop(holder);
    assert!(waiter.gets_in());
    assert_eq!(counts(), (0, 0));
}

#[test]
fn a_party_on_its_way_in_is_listed_once() {
    let repo = Checkout::new();
    let mut party = repo.ask(Deep).enters();
    queue::enqueue(&mut party.party, &party.boards, u64::MAX).unwrap();
    let listed = participants(&repo.chain()).unwrap();
    let listed: Vec<_> = listed.iter().map(|one| (one.kind.code(), one.waiting)).collect();
    assert_eq!(listed, [("bulk", false)]);
    assert_eq!(SectionKind::of(Index).code(), "index");
}

#[test]
fn a_party_that_leaves_rings_its_watchers() {
    let repo = Checkout::new();
    let holder = repo.ask(Deep).enters();
    let (board, tag, scope) = (repo.board(), Tag(host::random() >> 24), holder.party.id.scope());
    let alarm = Alarm::new(tag.0);
    board.raise(0, Flag { table: Table::Watching, scope, level: Edit, tag }.range()).unwrap();
    drop(holder);
    let (started, timeout) = (Instant::now(), Duration::from_secs(60));
    alarm.sleep(timeout);
    assert!(started.elapsed() < timeout);
}

#[test]
fn a_section_ends_though_a_fork_still_has_its_descriptors() {
    let repo = Checkout::new();
    let holder = repo.ask(Deep).enters();
    let copies: Vec<OwnedFd> =
        holder.boards.descriptors().map(|own| own.try_clone_to_owned().unwrap()).collect();
    assert_eq!(copies.len(), 1);
    drop(holder);
    repo.ask(Deep).enters();
}

#[test]
fn a_closed_section_waits_for_its_members_and_takes_no_more() {
    let repo = Checkout::new();
    let mut owner = repo.ask(Deep).enters();
    let member = repo.ask(Edit).within(&owner).enters();
    owner.close().unwrap();
    let late = repo.ask(Edit).within(&owner).waits();
    assert_eq!(late.request.lineage, Lineage::default());
    // The member is still open, and so still lets its own descendants in.
    repo.ask(Edit).within(&member).enters();
    assert!(owner.poll_members().unwrap().is_some());
    drop(member);
    assert!(owner.poll_members().unwrap().is_none());
}

#[test]
fn a_member_whose_owner_has_gone_is_a_stranger() {
    let repo = Checkout::new();
    let owner = repo.ask(Deep).enters();
    let mut member = repo.ask(Edit).within(&owner).arrives();
    drop(owner);
    let _next = repo.ask(Deep).enters();
    assert!(!member.gets_in());
}

#[test]
fn a_change_of_one_working_tree_may_hold_another_change() {
    let repo = Checkout::new();
    let owner = repo.ask(Bulk).enters();
    repo.ask(Bulk).within(&owner).enters();
    repo.ask(Deep).within(&owner).enters();
}

#[test]
fn a_nested_change_gives_way_to_a_waiting_sibling_and_a_nested_edit_does_not() {
    let repo = Checkout::new();
    let owner = repo.ask(Deep).enters();
    let first = repo.ask(Edit).within(&owner).enters();
    let _sibling = repo.ask(Deep).within(&owner).waits();
    repo.ask(Edit).within(&owner).enters();
    repo.ask(Index).within(&owner).waits();
    // The sibling waits for `first`, which cannot end before its own thread has got in.
    repo.ask(Index).within(&owner).beside(&first).enters();
}

#[test]
fn a_request_passes_the_line_only_where_that_may_wait_for_its_ancestor() {
    let repo = Checkout::new();
    let (other, git_dir) = (repo.init("../other"), repo.top.join(".git"));
    let passes = |request: Request| {
        let mut admission = request.and(&git_dir, Index).arrives();
        let _blocker = Request { level: None, ..repo.ask(Edit) }.and(&git_dir, Index).enters();
        assert!(!admission.gets_in());
        admission.party.claims.iter().map(|claim| claim.out_of_order).collect::<Vec<_>>()
    };
    // The boards are the checkout, the Git directory and the paths.
    let write = || repo.ask_for("a");
    assert_eq!(passes(write()), [false, false, false]);
    let plain = repo.ask(Edit).enters();
    assert_eq!(passes(write().within(&plain)), [false, false, false]);
    let writer = repo.ask_for("b").enters();
    assert_eq!(passes(write().within(&writer)), [false, false, true]);
    let elsewhere = other.ask(Edit).enters();
    assert_eq!(passes(write().within(&elsewhere)), [false, true, true]);
    assert_eq!(passes(write().beside(&elsewhere)), [false, true, true]);
    let configures = repo.ask(Edit).and(&config_lane(&git_dir), Index).enters();
    assert_eq!(passes(write().within(&configures)), [true, true, true]);
}

#[test]
fn a_folder_that_is_asked_for_twice_is_held_once_at_the_higher_level() {
    let repo = Checkout::new();
    let inner = repo.init("inner");
    let holder = repo.ask(Edit).and(&inner.top, Deep).and(&repo.top, Index).enters();
    let levels: Vec<Level> = holder.party.claims.iter().map(|claim| claim.level).collect();
    assert_eq!(levels, [Index, Deep]);
}

#[test]
fn a_refusal_says_what_is_in_the_way() {
    let repo = Checkout::new();
    let place = format!(") in {}", repo.top.display());
    let writer = repo.ask_for("a").enters();
    let message = repo.ask_for("a").refusal().to_string();
    assert!(message.contains("waiting for an edit (") && message.ends_with(&place), "{message}");
    assert!(repo.ask_for("a").beside(&writer).refusal().to_string().contains("these paths"));
    assert!(repo.ask(Deep).beside(&writer).refusal().hint().starts_with("Let that section end"));
    drop(writer);

    let bulk = repo.ask(Deep).enters();
    assert!(repo.ask(Edit).refusal().to_string().contains("suspended by a bulk change"));
    assert!(repo.ask(Deep).beside(&bulk).refusal().hint().starts_with("Nest the change"));
}

#[test]
fn each_waiter_takes_a_higher_ticket_than_the_last() {
    let repo = Checkout::new();
    let _holder = repo.ask(Deep).enters();
    let waiters = [Deep, Edit, Edit].map(|level| repo.ask(level).waits());
    assert_eq!(waiters.map(|waiter| waiter.party.ticket.unwrap()), [0, 1, 2]);
}
