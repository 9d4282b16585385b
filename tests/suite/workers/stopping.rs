use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;

use super::is_running;
use crate::support::{Dir, Gate, Run as _, eventually, repository, signal};

/// A shell with a child, an orphan in a session of its own, and one that also has neither its
/// environment nor a taste for `SIGTERM`. All hold the output pipe, and note their ids in `pids`.
fn brood(repo: &Dir, gate: &Gate) -> String {
    let pids = format!("{}/pids", repo.home().text());
    repo.script(
        "../child",
        &format!("trap \"$1\" TERM; echo $$ >> {pids}; {gate}; exec sleep 120"),
    );
    let child = format!("{}/child", repo.home().text());
    format!(
        "echo $$ >> {pids}; {child} - & (setsid {child} - &); (env -i setsid {child} '' &); wait"
    )
}

fn all_arrive(gate: &Gate) {
    (0..3).for_each(|_| gate.reached());
}

#[track_caller]
fn assert_none_is_left(repo: &Dir) {
    let pids = repo.noted("pids");
    assert_eq!(pids.split(' ').count(), 4);
    assert!(!pids.split(' ').any(is_running), "{pids}");
}

#[test]
fn cancel_stops_every_descendant_before_the_final_state() {
    let repo = repository();
    let (gate, end) = (repo.gate("gate"), repo.gate("end"));
    let id = super::pausing(
        &mut repo.wrap("run -d --grace 200ms", &brood(&repo, &gate)),
        "worker-end",
        &end,
    )
    .ok();
    all_arrive(&gate);
    let cancel = repo.interlock(&format!("worker cancel {id}")).start();
    end.reached();
    assert_none_is_left(&repo);
    assert_eq!(repo.state_of(&id), "stopping");
    end.open();
    assert_eq!(cancel.ok(), "cancelled");
    assert_eq!(repo.interlock(&format!("worker cancel {id}")).ok(), "cancelled");
}

#[test]
fn a_timeout_stops_every_descendant_and_is_not_retried() {
    let repo = repository();
    let (gate, due) = (repo.gate("gate"), repo.gate("due"));
    let mut command = repo.wrap(
        "run --in-place --name w --timeout 2 --grace 200ms --retries 3",
        &brood(&repo, &gate),
    );
    let running = super::pausing(&mut command, "worker-timeout", &due).start();
    all_arrive(&gate);
    due.open();
    running.finish().fails(75, "timeout");
    assert_none_is_left(&repo);
    assert!(repo.state_of("w") == "timed_out" && repo.worker("w")["attempts"] == 1);
}

#[test]
fn the_grace_is_for_tidying_up() {
    let repo = repository();
    let (gate, tidying) = (repo.gate("gate"), repo.gate("tidying"));
    let id = repo.detach(
        "--in-place --grace 60",
        &format!("trap '{tidying}; echo tidied; exit 0' TERM; ({gate}) & wait"),
    );
    gate.reached();
    let cancel = repo.interlock(&format!("worker cancel {id}")).start();
    tidying.reached();
    tidying.open();
    assert_eq!(cancel.ok(), "cancelled");
    assert_eq!(repo.interlock(&format!("worker logs {id}")).ok(), "tidied");
}

#[test]
fn what_a_command_leaves_running_is_stopped_but_for_workers_and_strangers() {
    let repo = repository();
    let [daemon, nested, stranger] = ["daemon", "nested", "stranger"].map(|name| repo.gate(name));
    repo.script("../work", &format!("({daemon}) & echo $! > ~/pid; interlock run -d --in-place --name inner -- sh -c '{nested}; touch $TMPDIR/x'"));
    repo.sh(&format!(
        "({stranger}) & echo $! > ~/stranger; exec interlock run --in-place -- ~/work"
    ))
    .ok();
    assert!(!is_running(&repo.noted("pid")) && is_running(&repo.noted("stranger")));
    nested.reached();
    nested.open();
    assert_eq!(repo.end_of("inner"), "succeeded");
}

#[test]
fn a_signal_to_the_supervisor_cancels_and_one_that_is_paused_is_woken() {
    let repo = repository();
    let gate = repo.gate("gate");
    let running = repo.wrap("run --in-place --name a", &gate.to_string()).start();
    gate.reached();
    signal(running.pid(), Signal::TERM);
    assert_eq!(
        (running.finish().status.signal(), repo.state_of("a")),
        (Some(libc::SIGTERM), "cancelled".into())
    );

    let running = repo.wrap("run --in-place --name b", &gate.to_string()).start();
    gate.reached();
    running.signal_group(Signal::STOP);
    assert_eq!(repo.interlock("worker cancel b").ok(), "cancelled");
    running.finish().fails(1, "cancelled");
}

#[test]
fn a_reader_that_never_reads_holds_up_no_cancel_and_one_that_leaves_ends_the_command() {
    let repo = repository();
    let (gate, reader) = (repo.gate("gate"), repo.gate("reader"));
    let _pipeline = repo.sh(&format!("interlock run --in-place --name w -- sh -c 'head -c 100000 /dev/zero; {gate}' | {reader}")).start();
    gate.reached();
    assert_eq!(repo.interlock("worker cancel w").ok(), "cancelled");
    assert_eq!(repo.sh("interlock run --in-place -- yes | head -1").ok(), "y");
}

#[test]
fn a_worker_whose_supervisor_died_is_lost_once_its_processes_are_gone() {
    for look in ["worker show w", "worker list", "inbox --peek", "worker cancel w", "worker wait w"]
    {
        let repo = repository();
        let gate = repo.gate("gate");
        let script = format!("echo $TMPDIR; echo work > new; {}", brood(&repo, &gate));
        let running = repo
            .wrap(
                "run --name w --grace 100ms --notify 'echo $INTERLOCK_STATE >> ~/told; false'",
                &script,
            )
            .start();
        all_arrive(&gate);
        eventually("the line was logged", || !repo.interlock("worker logs w").ok().is_empty());
        signal(running.pid(), Signal::KILL);
        running.finish();
        assert!(repo.interlock(look).run().stdout.contains("lost"), "{look}");
        assert_none_is_left(&repo);
        assert!(!repo.has(&repo.interlock("worker logs w").ok()));
        assert_eq!(
            (repo.json("inbox")[0]["state"].as_str(), &repo.noted("told")[..]),
            (Some("lost"), "lost")
        );
        repo.interlock("land w").ok();
        assert!(repo.has("new"));
    }
}

#[test]
fn a_survivor_is_found_by_any_one_sign() {
    let closing = "for n in 3 4 5 6 7 8 9 $(seq 10 40); do eval \"exec $n>&-\"; done";
    for start in [format!("{closing}; exec env -i $0"), format!("{closing}; ($0 &); sleep 60")] {
        let repo = repository();
        let gate = repo.gate("gate");
        repo.script("../child", &format!("echo $$ > {}/pid; {gate}", repo.home().text()));
        let running = repo
            .interlock("run --in-place --name w -- bash -c")
            .arg(start)
            .arg(repo.home().path.join("child"))
            .start();
        gate.reached();
        // Its supervisor sleeps only once it has noted the command.
        eventually("it slept", || {
            std::fs::metadata(repo.path.join(format!(
                ".git/interlock/workers/{}/tag",
                repo.worker("w")["id"].as_str().unwrap()
            )))
            .unwrap()
            .len()
                > 0
        });
        signal(running.pid(), Signal::KILL);
        running.finish();
        assert_eq!(repo.state_of("w"), "lost");
        assert!(!is_running(&repo.noted("pid")));
    }
}

#[test]
fn a_waiter_is_woken_by_the_supervisors_death() {
    let repo = repository();
    let gate = repo.gate("gate");
    let id = repo.detach("--in-place", &gate.to_string());
    gate.reached();
    repo.interlock(&format!("worker wait {id} --wait 0")).run().fails(75, "timeout");
    let waiter = repo.interlock("worker wait").start();
    eventually("it said whom it waits for", || waiter.stderr().contains(&id));
    signal(repo.supervisor(&id), Signal::KILL);
    let outcome = waiter.finish();
    assert!(outcome.code() == Some(1) && outcome.stdout.contains("lost"), "{outcome:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn a_survivor_that_cannot_be_stopped_blocks_resume_land_and_removal() {
    let repo = repository();
    let gate = repo.gate("gate");
    // By its name it passes for a worker of its own, and is spared.
    let script =
        format!("echo x > new; sh -c 'printf interlock-super > /proc/$$/comm; {gate}'; true");
    let running = repo.wrap("run --name w", &script).start();
    gate.reached();
    signal(running.pid(), Signal::KILL);
    running.finish();
    for line in ["run --resume w -- true", "land w", "worker remove --force w"] {
        assert!(repo.interlock(line).run().fails(77, "in_use").contains("still runs"));
    }
    gate.open();
    eventually("it could land", || repo.interlock("land w").run().code() == Some(0));
}

#[test]
fn retries_go_on_in_the_same_worktree_until_one_succeeds() {
    let repo = repository();
    repo.set("interlock.retryDelay", "5ms");
    let script = "echo x >> tries; test $(wc -l < tries) = 3";
    repo.wrap("run --name a --retries 5", script).ok();
    assert_eq!(repo.wrap("run --name b --retries 1", script).run().code(), Some(1));
    assert_eq!([&repo.worker("a")["attempts"], &repo.worker("b")["attempts"]], [3, 2]);
    assert_eq!(repo.interlock("worker wait a").run().code(), Some(0));
    assert_eq!(repo.interlock("worker wait a b").run().code(), Some(1));
}

#[test]
fn the_log_is_bounded_keeps_the_end_and_can_be_followed() {
    let repo = repository();
    repo.set("interlock.logSize", "64k");
    let gate = repo.gate("gate");
    let id = repo.detach("--in-place", "seq 100000");
    repo.end_of(&id);
    let log = repo.interlock(&format!("worker logs {id}")).run().stdout;
    assert!(
        (32 << 10..=64 << 10).contains(&log.len())
            && (repo.sh("seq 100000").ok() + "\n").ends_with(&log)
    );

    let id = repo.detach("--in-place", &format!("echo first; {gate}; echo last >&2"));
    let follower = repo.sh(&format!("interlock worker logs --follow {id} >&2")).start();
    eventually("the first line came", || follower.stderr() == "first\n");
    gate.open();
    assert_eq!(follower.finish().stderr, "first\nlast\n");
}
