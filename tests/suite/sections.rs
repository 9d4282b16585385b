//! Admission, order, and every way for a section to end.

use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn a_bulk_change_closes_admission_and_runs_once_the_current_edits_end() {
    let repo = repository();
    let edits = [repo.hold("edit"), repo.hold("edit"), repo.hold("edit")];
    let bulk = repo.queue(1, &mut repo.wrap("--as bob bulk", "touch ran"));
    for edit in edits {
        let refusal = repo.interlock("edit -- touch late").run().fails(75, "suspended");
        assert!(refusal.contains("bob") && refusal.contains("touch ran"), "{refusal}");
        assert!(!repo.has("ran"));
        edit.release();
    }
    bulk.ok();
    assert!(repo.has("ran") && !repo.has("late") && repo.admits_edits());
}

#[test]
fn everyone_who_waits_is_served_in_arrival_order() {
    let repo = repository();
    let first = repo.hold("bulk");
    let kinds = ["bulk", "bulk", "edit", "bulk", "bulk", "edit", "bulk", "bulk"];
    let waiters: Vec<Running> = (1..)
        .zip(kinds)
        .map(|(position, kind)| {
            repo.queue(
                position,
                &mut repo
                    .wrap(&format!("{kind} --wait 60"), &format!("printf {position} >> order")),
            )
        })
        .collect();
    let listed: Vec<u64> = repo.json("status")["waiters"]
        .as_array()
        .unwrap()
        .iter()
        .map(|waiter| waiter["pid"].as_u64().unwrap())
        .collect();
    assert_eq!(listed, waiters.iter().map(|waiter| u64::from(waiter.pid())).collect::<Vec<_>>());
    first.release();
    waiters.into_iter().for_each(|waiter| drop(waiter.ok()));
    assert_eq!(repo.read("order"), "12345678");
}

#[test]
fn waiting_edits_run_together() {
    let repo = repository();
    let (bulk, gate) = (repo.hold("bulk"), repo.gate("edit"));
    let edits = [1, 2]
        .map(|position| repo.queue(position, &mut repo.wrap("edit --wait 60", &gate.to_string())));
    bulk.release();
    gate.reached();
    gate.reached();
    gate.open();
    gate.open();
    edits.into_iter().for_each(|edit| drop(edit.ok()));
}

#[test]
fn a_stopped_waiter_stops_mattering_at_its_deadline() {
    let repo = repository();
    let edit = repo.hold("edit");
    let waiter = repo.queue(1, &mut repo.wrap("bulk --wait 3", "touch ran"));
    signal(waiter.pid(), Signal::STOP);
    repo.interlock("edit --wait 60 -- true").ok();
    assert!(repo.admits_edits());
    signal(waiter.pid(), Signal::CONT);
    waiter.finish().fails(75, "timeout");
    edit.release();
    assert!(!repo.has("ran"));
}

#[test]
fn a_stopped_holder_keeps_its_section() {
    let repo = repository();
    let bulk = repo.hold("bulk");
    signal(bulk.pid(), Signal::STOP);
    repo.interlock("edit --wait 300ms -- true").run().fails(75, "timeout");
}

#[test]
fn unrelated_checkouts_never_wait_for_each_other() {
    let repo = repository();
    repo.git("worktree add -q ../linked");
    let _bulk = repo.hold("bulk");
    assert!(repo.home().at("linked").is_free() && repo.home().init("other").is_free());
}

#[test]
fn a_wait_says_whom_it_is_for_and_ends_at_its_deadline() {
    let repo = repository();
    let edit = repo.hold("--as alice edit");
    let bulk = repo.interlock("bulk -- true").start();
    eventually("a notice", || {
        bulk.stderr()
            .contains(&format!("waiting up to 60s for an edit by alice (pid {}", edit.pid()))
    });
    drop(bulk);
    repo.set("interlock.wait", "50ms");
    assert!(
        repo.interlock("bulk -- true")
            .run()
            .fails(75, "timeout")
            .contains("after 50ms of waiting for an edit by alice")
    );
    assert!(repo.admits_edits());
}

#[test]
fn a_setting_makes_edits_queue() {
    let repo = repository();
    repo.set("interlock.editWait", "1m");
    let bulk = repo.hold("bulk");
    let edit = repo.queue(1, &mut repo.interlock("edit -- true"));
    bulk.release();
    edit.ok();
}

#[test]
fn a_queued_change_is_refused_if_another_checkout_is_there_at_its_turn() {
    for swap in [
        "mv repo old && git init -q repo",
        "git init -q repo/sub",
        "rm -rf repo/sub && ln -s ../other repo/sub",
    ] {
        let repo = repository();
        let home = repo.home();
        home.init("other");
        repo.mkdir("sub");
        home.git(&format!("config --global interlock.settler 'touch {}/settled'", home.text()));
        let edit = repo.hold("edit");
        let bulk = repo.queue(1, &mut home.wrap("-C repo/sub bulk --skip-missing", "touch ~/ran"));
        home.sh(swap).ok();
        edit.release();
        assert!(bulk.finish().fails(66, "lookup").contains("another checkout"), "{swap}");
        assert!(!home.has("settled") && !home.has("ran"));
    }
}

#[test]
fn a_queued_change_whose_checkout_is_gone_runs_only_with_skip_missing() {
    let outer = repository();
    let (home, inner) = (outer.home(), outer.init("inner"));
    home.git(&format!("config --global interlock.settler 'touch {}/settled'", home.text()));
    let edit = inner.hold("edit");
    let strict = inner.queue(1, &mut outer.wrap("-C inner bulk", "touch ~/strict"));
    let lenient = inner
        .queue(2, &mut outer.wrap("-C inner bulk --skip-missing", "touch ~/lenient; rm -f a.txt"));
    outer.sh("rm -rf inner").ok();
    edit.release();
    strict.finish().fails(66, "lookup");
    lenient.ok();
    assert!(home.has("lenient") && !home.has("strict") && !home.has("settled"));
    assert!(outer.has("a.txt"), "the command ran in a folder that was not meant");
    home.interlock("-C never/there bulk --skip-missing -- true").ok();
}

#[test]
fn a_waiter_that_is_interrupted_or_killed_reopens_admission() {
    for ending in [Signal::INT, Signal::KILL] {
        let repo = repository();
        let _edit = repo.hold("edit");
        let waiter = repo.queue(1, &mut repo.interlock("bulk -- true"));
        signal(waiter.pid(), ending);
        assert_eq!(waiter.finish().status.signal(), Some(ending.as_raw()));
        assert!(repo.admits_edits());
    }
}

#[test]
fn a_holder_that_is_interrupted_or_killed_reopens_admission() {
    for ending in [Signal::INT, Signal::TERM, Signal::KILL] {
        let repo = repository();
        let gate = repo.gate("bulk");
        let holder = repo.wrap("bulk", &gate.to_string()).start();
        gate.reached();
        let next = repo.queue(1, &mut repo.interlock("bulk -- true"));
        holder.signal_group(ending);
        assert_eq!(holder.finish().status.signal(), Some(ending.as_raw()));
        next.ok();
        assert!(repo.admits_edits());
    }
}

#[test]
fn a_command_that_fails_or_cannot_start_reopens_admission() {
    let repo = repository();
    assert_eq!(repo.wrap("bulk", "exit 42").run().code(), Some(42));
    repo.interlock("bulk -- no-such-program").run().fails(127, "command_not_found");
    repo.interlock("bulk -- ./a.txt").run().fails(126, "command_not_runnable");
    assert!(repo.is_free());
}

#[test]
fn a_closed_folder_on_path_does_not_hide_that_a_command_is_missing() {
    let home = unprivileged_sandbox();
    let script = "mkdir -m 0 closed; PATH=~/closed:$PATH interlock edit -- no-such-program";
    home.sh(script).run().fails(127, "command_not_found");
    home.chmod("closed", 0o700);
}

#[test]
fn killing_only_the_wrapper_does_not_free_its_command() {
    let repo = repository();
    let gate = repo.gate("bulk");
    let wrapper = repo
        .wrap("bulk", &format!("{gate}; interlock edit -- sh -c 'echo first >> order'"))
        .start();
    gate.reached();
    signal(wrapper.pid(), Signal::KILL);
    wrapper.finish();
    assert!(!repo.admits_edits());
    let next = repo.queue(1, &mut repo.wrap("bulk", "echo second >> order"));
    gate.open();
    next.ok();
    assert_eq!(repo.read("order"), "first\nsecond\n");
}

#[test]
fn a_signal_is_passed_on_and_the_section_lasts_until_the_command_ends() {
    let repo = repository();
    let (working, tidying) = (repo.gate("working"), repo.gate("tidying"));
    let wrapper =
        repo.wrap("bulk", &format!("trap '{tidying}; exit 3' TERM; {working} & wait")).start();
    working.reached();
    signal(wrapper.pid(), Signal::TERM);
    tidying.reached();
    assert!(!repo.admits_edits());
    tidying.open();
    assert_eq!(wrapper.finish().code(), Some(3));
    assert!(repo.admits_edits());
}

#[test]
fn a_daemon_holds_nothing() {
    for kill_wrapper in [false, true] {
        let repo = repository();
        let (daemon, command) = (repo.gate("daemon"), repo.gate("command"));
        let wrapper = repo.wrap("bulk", &format!("{daemon} & {command}")).start();
        daemon.reached();
        command.reached();
        if kill_wrapper {
            signal(wrapper.pid(), Signal::KILL);
        }
        command.open();
        wrapper.finish();
        repo.interlock("bulk -- true").ok();
    }
}

#[test]
fn no_edit_overlaps_a_bulk_change_in_a_crowd() {
    let outer = repository();
    outer.init("inner");
    let edit = "f=~/editing.$$; touch $f; test ! -e ~/changing || touch ~/overlap; rm $f";
    let bulk = "mkdir ~/changing || touch ~/overlap; ! ls ~/editing.* 2>/dev/null || touch ~/overlap; rmdir ~/changing";
    let crowd = [("edit", edit), ("-C inner edit", edit), ("edit", edit), ("bulk", bulk), ("bulk", bulk)].map(|(kind, script)| {
        outer.sh(&format!("for i in $(seq 40); do interlock {kind} --wait 60 -- sh -c '{script}' || exit; done")).start()
    });
    crowd.into_iter().for_each(|member| drop(member.ok()));
    assert!(!outer.home().has("overlap"));
    assert_eq!(outer.epoch(), 160);
}
