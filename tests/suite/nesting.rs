//! Descendant processes that join a section.

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_descendant_joins_a_live_section_past_those_who_wait() {
    let repo = repository();
    repo.init("inner");
    let gate = repo.gate("owner");
    let joins = "interlock edit -- true && interlock bulk -- interlock bulk -- interlock git switch -qc x main \
        && interlock -C inner bulk -- true && interlock -C inner edit -- true && echo owner >> order";
    let owner = repo.wrap("bulk", &format!("{gate}; {joins}")).start();
    gate.reached();
    let stranger = repo.queue(1, &mut repo.wrap("bulk", "echo stranger >> order"));
    let inner_stranger = repo.queue(2, &mut repo.interlock("-C inner bulk -- true"));
    gate.open();
    [owner, stranger, inner_stranger].into_iter().for_each(|process| drop(process.ok()));
    assert_eq!(repo.read("order"), "owner\nstranger\n");
}

#[test]
fn an_edit_inside_an_edit_is_admitted_while_a_bulk_change_waits() {
    let repo = repository();
    let edit = repo.hold("edit");
    let bulk = repo.queue(1, &mut repo.interlock("bulk -- true"));
    assert!(!repo.admits_edits());
    edit.adopt(repo.wrap("edit", "echo two > a.txt && interlock git add a.txt")).ok();
    edit.release();
    bulk.ok();
}

#[test]
fn siblings_run_one_at_a_time_and_the_section_ends_after_them() {
    let repo = repository();
    let mut owner = repo.hold("bulk");
    let stranger = repo.queue(1, &mut repo.wrap("bulk", "echo stranger >> order"));
    let gate = repo.gate("first");
    let first = owner.adopt(repo.wrap("bulk", &format!("{gate}; echo first >> order"))).start();
    gate.reached();
    let second = repo.queue(2, &mut owner.adopt(repo.wrap("bulk", "echo second >> order")));
    let third = repo.queue(3, &mut owner.adopt(repo.wrap("bulk", "echo third >> order")));
    owner.dismiss();
    eventually("the owner closes", || {
        owner.adopt(repo.interlock("edit --wait 0 -- true")).run().stderr.contains("waiting for")
    });
    let late = repo.queue(4, &mut owner.adopt(repo.wrap("bulk", "echo late >> order")));
    assert!(owner.is_running());
    gate.open();
    owner.release();
    assert!(repo.read("order").starts_with("first\nsecond\nthird\n"));
    [first, second, third, stranger, late].into_iter().for_each(|process| drop(process.ok()));
    assert_eq!(repo.read("order"), "first\nsecond\nthird\nstranger\nlate\n");
}

#[test]
fn a_joined_edit_waits_for_a_siblings_bulk_change() {
    let repo = repository();
    let owner = repo.hold("bulk");
    let sibling = Hold::enter(&mut owner.adopt(repo.interlock("bulk --hold")));
    let edit = repo.queue(1, &mut owner.adopt(repo.interlock("edit -- true")));
    sibling.release();
    edit.ok();
}

#[test]
fn a_descendant_that_comes_later_is_a_stranger() {
    let repo = repository();
    let owner = repo.hold("bulk");
    let [mut edit, mut again] = [(); 2].map(|()| owner.adopt(repo.interlock("edit -- true")));
    owner.release();
    let other = repo.hold("bulk");
    edit.run().fails(75, "suspended");
    for garbage in ["", "x", "..", "0", "ffffffffffffffffffff"] {
        repo.interlock("edit -- true")
            .env("INTERLOCK_SECTION", garbage)
            .run()
            .fails(75, "suspended");
    }
    other.release();
    again.ok();
}

#[test]
fn a_section_of_one_checkout_opens_no_other() {
    let repo = repository();
    let other = repo.home().init("other");
    let (owner, _stranger) = (repo.hold("bulk"), other.hold("bulk"));
    owner.adopt(other.interlock("edit -- true")).run().fails(75, "suspended");
}

#[test]
fn a_member_still_holds_after_its_owner_is_killed() {
    let repo = repository();
    let owner = repo.hold("bulk");
    let member = Hold::enter(&mut owner.adopt(repo.interlock("bulk --hold")));
    let sibling = repo.queue(1, &mut owner.adopt(repo.interlock("bulk -- touch ran")));
    owner.kill();
    assert!(!repo.admits_edits() && !repo.has("ran"));
    member.release();
    sibling.ok();
    assert!(repo.admits_edits());
}

#[test]
fn an_interrupted_owner_does_not_wait_for_its_member() {
    let repo = repository();
    let (member, command) = (repo.gate("member"), repo.gate("command"));
    let owner =
        repo.wrap("bulk", &format!("interlock bulk -- sh -c '{member}' & {command}")).start();
    member.reached();
    command.reached();
    signal(owner.pid(), Signal::TERM);
    assert_eq!(owner.finish().stderr, "");
    assert!(!repo.admits_edits());
    member.open();
    repo.interlock("bulk -- true").ok();
}

#[test]
fn the_wait_for_members_is_bounded_and_keeps_the_commands_status() {
    let repo = repository();
    repo.set("interlock.wait", "100ms");
    let (member, command) = (repo.gate("member"), repo.gate("command"));
    let owner = repo
        .wrap("bulk", &format!("interlock edit -- sh -c '{member}' & {command}; exit 7"))
        .start();
    member.reached();
    command.reached();
    command.open();
    let outcome = owner.finish();
    assert!(
        outcome.code() == Some(7) && outcome.stderr.contains("holds the section by itself"),
        "{outcome:?}"
    );
    assert!(!repo.is_free());
}

#[test]
fn a_bulk_change_inside_ones_own_edit_is_a_deadlock() {
    let outer = repository();
    outer.init("inner");
    for line in [
        "edit -- interlock bulk -- true",
        "edit -- interlock git reset --hard",
        "bulk -- interlock edit -- interlock bulk -- true",
        "-C inner edit -- interlock -C .. bulk -- true",
        "-C inner bulk -- interlock -C .. bulk -- true",
    ] {
        outer.interlock(line).run().fails(76, "deadlock");
    }
    outer.interlock("edit -- interlock -C inner bulk -- true").ok();
}

#[test]
fn a_hook_may_ask_for_more_than_its_git_holds() {
    let outer = repository();
    let inner = outer.init("inner");
    outer.script(".git/hooks/pre-commit", "interlock bulk -- touch ~/ran");
    let edit = inner.hold("edit");
    let commit = outer.queue(1, &mut outer.interlock("git commit --allow-empty -m hooked"));
    assert!(!outer.home().has("ran"));
    edit.release();
    commit.ok();
    assert!(outer.home().has("ran"));
}

#[test]
fn a_request_out_of_order_does_not_wait_for_one_who_waits_for_it() {
    let repo = repository();
    repo.sh("git init -q --bare ../origin && git remote add origin ../origin && git worktree add -q ../w").ok();
    let gate = repo.gate("hook");
    repo.script(".git/hooks/pre-push", &format!("{gate}; interlock bulk --wait 20 -- true"));
    let push = repo.interlock("git push -qu origin main").start();
    gate.reached();
    let switch = repo.queue(1, &mut repo.interlock("git switch -qc x main"));
    gate.open();
    push.ok();
    switch.ok();

    let linked = repo.home().at("w");
    let edit = linked.hold("edit");
    let remove = linked.queue(1, &mut repo.interlock("git worktree remove w"));
    edit.adopt(linked.interlock("git config a.b c")).ok();
    edit.release();
    remove.ok();
}
