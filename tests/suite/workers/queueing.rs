use std::collections::HashSet;

use rustix::process::Signal;

use super::pausing;
use crate::support::{Run as _, repository, signal};

#[test]
fn past_the_cap_they_queue_and_start_in_order() {
    let repo = repository();
    repo.set("interlock.workers", "2");
    let gates = ["a", "b", "c", "d", "e"].map(|name| repo.gate(name));
    let ids = gates.each_ref().map(|gate| repo.detach("--in-place", &gate.to_string()));
    let states = || ids.each_ref().map(|id| repo.state_of(id)).join(" ");
    assert_eq!(states(), "running running queued queued queued");
    gates[1].open();
    gates[2].reached();
    assert_eq!(states(), "running succeeded running queued queued");
    assert_eq!(repo.interlock(&format!("worker cancel {}", ids[3])).ok(), "cancelled");
    // Nobody but the waiter looks.
    signal(repo.supervisor(&ids[0]), Signal::KILL);
    gates[4].reached();
    assert_eq!(states(), "lost succeeded running cancelled running");
    assert_eq!(repo.worker(&ids[3])["attempts"], 0);
}

#[test]
fn two_that_see_one_free_place_do_not_both_take_it() {
    let repo = repository();
    repo.set("interlock.workers", "1");
    let (enrol, work) = (repo.gate("enrol"), repo.gate("work"));
    let late = pausing(&mut repo.wrap("run -d --in-place", "true"), "worker-enrol", &enrol).start();
    enrol.reached();
    repo.detach("--in-place", &work.to_string());
    enrol.open();
    let id = late.ok();
    assert_eq!(repo.state_of(&id), "queued");
    work.open();
    assert_eq!(repo.end_of(&id), "succeeded");
}

#[test]
fn a_cancel_between_a_turn_and_its_start_wins() {
    let repo = repository();
    repo.set("interlock.workers", "1");
    let (work, start) = (repo.gate("work"), repo.gate("start"));
    repo.detach("--in-place", &work.to_string());
    let running =
        pausing(&mut repo.wrap("run --name w", "touch ~/ran"), "worker-start", &start).start();
    crate::support::eventually("it queued", || running.stderr().contains("is queued behind"));
    work.open();
    start.reached();
    assert_eq!(repo.interlock("worker cancel w").ok(), "cancelled");
    start.open();
    running.finish().fails(1, "cancelled");
    assert!(!repo.home().has("ran"));
    repo.interlock("worker remove w").ok();
}

#[test]
fn the_wait_in_the_queue_has_a_deadline() {
    let repo = repository();
    repo.set("interlock.workers", "1");
    repo.set("interlock.workerWait", "50ms");
    let work = repo.gate("work");
    let first = repo.detach("--in-place", &work.to_string());
    assert!(repo.wrap("run --in-place", "true").run().fails(75, "timeout").contains(&first));
}

#[test]
fn a_queued_worker_gives_up_when_its_repository_has_been_deleted() {
    let repo = repository();
    repo.set("interlock.workers", "1");
    let work = repo.gate("work");
    repo.detach("--in-place", &work.to_string());
    work.reached();
    let queued = repo.wrap("run --in-place", "touch ~/ran").start();
    crate::support::eventually("it queued", || queued.stderr().contains("is queued behind"));
    std::fs::remove_dir_all(&repo.path).unwrap();
    work.open();
    assert!(queued.finish().code() == Some(74) && !repo.home().has("ran"));
}

#[test]
fn a_worker_can_wait_for_its_own_workers_but_not_for_itself() {
    let repo = repository();
    repo.set("interlock.workers", "1");
    let script = "interlock run --in-place -- echo inner && interlock worker wait && interlock worker wait $INTERLOCK_WORKER";
    let outcome = repo.wrap("run --in-place", script).run();
    outcome.fails(76, "deadlock");
    assert_eq!(outcome.stdout, "inner\n");
}

#[test]
fn any_number_of_triggers_become_one_more_run_on_the_latest_commit() {
    let repo = repository();
    let gate = repo.gate("gate");
    let script = format!("cat a.txt >> ~/runs; {gate}");
    let first = repo.detach("--coalesce docs", &script);
    gate.reached();
    let triggers: Vec<_> =
        (0..12).map(|_| repo.wrap("run -d --coalesce docs", &script).start()).collect();
    let ids: Vec<String> =
        Vec::from_iter(triggers.into_iter().map(|trigger| trigger.ok()).collect::<HashSet<_>>());
    assert!(ids.len() == 1 && ids[0] != first && repo.state_of(&ids[0]) == "queued", "{ids:?}");
    assert_eq!(repo.wrap("run --in-place --coalesce other", "echo beside").ok(), "beside");
    let in_foreground = repo.wrap("run --coalesce docs", "never").start();
    crate::support::eventually("it joined", || in_foreground.stderr().contains(&ids[0]));
    repo.sh("echo two > a.txt && git commit -qam two").ok();
    gate.open();
    gate.reached();
    assert_eq!(repo.state_of(&first), "succeeded");
    gate.open();
    in_foreground.ok();
    repo.interlock("worker wait").ok();
    assert_eq!(repo.noted("runs"), "one two");
}

#[test]
fn the_next_run_of_a_key_and_a_wait_for_all_come_after_the_landing() {
    let repo = repository();
    let gate = repo.gate("gate");
    repo.set("interlock.check", &gate.to_string());
    let first = repo.detach("--coalesce k --land", "echo two >> a.txt");
    gate.reached();
    assert!(repo.interlock("worker wait --wait 0").run().fails(75, "timeout").contains(&first));
    repo.detach("--coalesce k --land", "echo three >> a.txt");
    (0..2).for_each(|_| gate.open());
    repo.interlock("worker wait").ok();
    assert_eq!(repo.squeezed("a.txt"), "onetwothree");
}

#[test]
fn a_trigger_that_comes_as_the_follower_starts_gets_a_run_of_its_own() {
    let repo = repository();
    let (work, enrol) = (repo.gate("work"), repo.gate("enrol"));
    let (options, script) = ("-d --in-place --coalesce k", format!("echo x >> ~/runs; {work}"));
    let ids = [(); 2].map(|()| repo.wrap(&format!("run {options}"), &script).ok());
    work.reached();
    let late =
        pausing(&mut repo.wrap(&format!("run {options}"), &script), "worker-enrol", &enrol).start();
    enrol.reached();
    work.open();
    work.reached();
    enrol.open();
    assert!(!ids.contains(&late.ok()));
    (0..2).for_each(|_| work.open());
    repo.interlock("worker wait").ok();
    assert_eq!(repo.noted("runs"), "x x x");
}
