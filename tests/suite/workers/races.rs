//! Each race of the lifecycle, forced both ways. Retry against receipt is with the inbox.

use super::pausing;
use crate::support::{Dir, Run as _, repository};

#[track_caller]
fn assert_one_outcome(repo: &Dir, state: &str, attempts: u32) {
    assert_eq!(repo.end_of("w"), state);
    let inbox = repo.json("inbox");
    let [outcome] = &inbox.as_array().unwrap()[..] else { panic!("{inbox}") };
    assert!(outcome["state"] == state && outcome["attempts"] == attempts, "{outcome}");
}

#[test]
fn a_cancel_before_the_completion_is_written_wins() {
    let repo = repository();
    let end = repo.gate("end");
    let running =
        pausing(&mut repo.wrap("run --in-place --name w", "true"), "worker-end", &end).start();
    end.reached();
    let cancel = repo.interlock("worker cancel w").start();
    repo.until_state("w", "stopping");
    end.open();
    assert_eq!(cancel.ok(), "cancelled");
    running.finish().fails(1, "cancelled");
    assert_one_outcome(&repo, "cancelled", 1);
}

#[test]
fn a_completion_between_a_cancels_read_and_its_write_wins() {
    let repo = repository();
    let (work, write) = (repo.gate("work"), repo.gate("write"));
    let running = repo.wrap("run --in-place --name w", &work.to_string()).start();
    work.reached();
    let cancel = pausing(&mut repo.interlock("worker cancel w"), "worker-cancel", &write).start();
    write.reached();
    work.open();
    running.ok();
    write.open();
    assert_eq!(cancel.ok(), "succeeded");
    assert_one_outcome(&repo, "succeeded", 1);
}

#[test]
fn a_timeout_before_the_completion_is_seen_wins() {
    let repo = repository();
    let (work, due) = (repo.gate("work"), repo.gate("due"));
    let script = format!("echo $$ > ~/pid; {work}");
    let running = pausing(
        &mut repo.wrap("run --in-place --name w --timeout 2", &script),
        "worker-timeout",
        &due,
    )
    .start();
    work.reached();
    due.reached();
    work.open();
    crate::support::eventually("the command ended", || !super::is_running(&repo.noted("pid")));
    due.open();
    running.finish().fails(75, "timeout");
    assert_eq!(repo.worker("w")["exit_code"], 0);
    assert_one_outcome(&repo, "timed_out", 1);
}

#[test]
fn a_completion_that_is_seen_before_the_deadline_wins() {
    let repo = repository();
    let mut command = repo.wrap("run --in-place --name w --timeout 2", "true");
    // The deadline passes between the command's end and its record.
    command.env("INTERLOCK_FAULT", "run worker-end#1 sleep 2").ok();
    assert_one_outcome(&repo, "succeeded", 1);
}

#[test]
fn a_cancel_before_the_retry_is_written_wins() {
    for (step, printed_at_once) in [("worker-end", false), ("worker-retry", true)] {
        let repo = repository();
        repo.set("interlock.retryDelay", "1ms");
        let gate = repo.gate("gate");
        let mut command =
            repo.wrap("run --in-place --name w --retries 1", "echo x >> ~/runs; false");
        let running = pausing(&mut command, step, &gate).start();
        gate.reached();
        let cancel = repo.interlock("worker cancel w").start();
        repo.until_state("w", if printed_at_once { "cancelled" } else { "stopping" });
        gate.open();
        assert_eq!(cancel.ok(), "cancelled");
        running.finish().fails(1, "cancelled");
        assert_eq!(repo.noted("runs"), "x");
        assert_one_outcome(&repo, "cancelled", 1);
    }
}

#[test]
fn a_retry_between_a_cancels_read_and_its_write_is_stopped() {
    let repo = repository();
    repo.set("interlock.retryDelay", "1ms");
    let [retry, write, work] = ["retry", "write", "work"].map(|name| repo.gate(name));
    let script =
        format!("test -e ~/second || {{ touch ~/second; exit 1; }}; echo $$ > ~/pid; {work}");
    let running = pausing(
        &mut repo.wrap("run --in-place --name w --retries 5", &script),
        "worker-retry",
        &retry,
    )
    .start();
    retry.reached();
    let cancel = pausing(&mut repo.interlock("worker cancel w"), "worker-cancel", &write).start();
    write.reached();
    retry.open();
    work.reached();
    write.open();
    assert_eq!(cancel.ok(), "cancelled");
    assert!(!super::is_running(&repo.noted("pid")));
    running.finish().fails(1, "cancelled");
    assert_one_outcome(&repo, "cancelled", 2);
}

#[test]
fn a_cancel_ends_the_pause_before_a_retry() {
    let repo = repository();
    repo.set("interlock.retryDelay", "1h");
    let running = repo.wrap("run --in-place --name w --retries 1", "false").start();
    crate::support::eventually("it paused", || {
        repo.interlock("worker list").ok().contains("retrying")
    });
    assert_eq!(repo.interlock("worker cancel w").ok(), "cancelled");
    running.finish().fails(1, "cancelled");
}

#[test]
fn two_updates_of_one_record_both_stay_in_either_order() {
    for (first, step, second) in
        [("land w --keep", "land-enter", "inbox ack w"), ("inbox", "inbox-take", "land w --keep")]
    {
        let repo = repository();
        let gate = repo.gate("gate");
        repo.work("w", "touch new");
        let paused = pausing(&mut repo.interlock(first), step, &gate).start();
        gate.reached();
        repo.interlock(second).ok();
        gate.open();
        paused.ok();
        assert_eq!(repo.worker("w")["landing"], "landed");
        assert_eq!(repo.json("inbox"), serde_json::json!([]));
    }
}

#[test]
fn of_two_who_find_a_worker_lost_one_records_it() {
    let repo = repository();
    let gate = repo.gate("gate");
    let mut command =
        repo.wrap("run --in-place --name w --notify 'echo x >> ~/told; false'", "true");
    command.env("INTERLOCK_FAULT", "kill worker-end#1").run();
    let late = pausing(&mut repo.interlock("worker cancel w"), "worker-look", &gate).start();
    gate.reached();
    assert_eq!(repo.state_of("w"), "lost");
    gate.open();
    assert_eq!((late.ok(), repo.noted("told")), ("lost".into(), "x".into()));
    assert_one_outcome(&repo, "lost", 1);
}

#[test]
fn a_cancel_whose_caller_died_is_carried_out() {
    let repo = repository();
    let gate = repo.gate("gate");
    repo.detach("--in-place --name w", &gate.to_string());
    gate.reached();
    repo.interlock("worker cancel w").env("INTERLOCK_FAULT", "kill worker-ring#1").run();
    assert_one_outcome(&repo, "cancelled", 1);
}

#[test]
fn no_worktree_is_added_during_a_switch_which_would_die_of_half_an_entry() {
    let repo = crate::support::repository();
    let gate = repo.gate("switching");
    repo.add_branch(2, Some(&gate));
    let switch = repo.interlock("git switch -q other").start();
    gate.reached();
    repo.git("config --unset filter.stop.smudge");
    let mut run = repo.interlock("run --from main -- true").start();
    crate::support::eventually("it waits or has ended", || {
        !run.is_running() || repo.json("status")["waiters"][0].is_object()
    });
    assert!(!repo.has(".git/worktrees"));
    gate.open();
    switch.ok();
    run.ok();
}
