//! `once`, on both stores.

use rustix::process::Signal;

use crate::support::postgres::on_both_stores;
use crate::support::*;

on_both_stores![
    eight_callers_share_one_refresh_of_a_single_use_token,
    a_failure_is_shared_with_those_who_wait_and_not_kept,
    exactly_one_waiter_takes_over_from_a_dead_runner,
    at_most_once_reports_an_unknown_outcome,
    a_key_belongs_to_one_command,
    a_success_is_kept_for_as_long_as_asked,
    a_run_that_needs_itself_is_a_deadlock,
];

/// The runner, stopped at `gate`, and those who wait for it.
fn crowd(repo: &Dir, once: &str, script: &str, gate: &Gate) -> (Running, Vec<Running>) {
    let runner = repo.wrap(once, script).start();
    gate.reached();
    let waiters = (0..7).map(|_| repo.wrap(once, script).start()).collect();
    repo.until_lockers(8);
    (runner, waiters)
}

fn eight_callers_share_one_refresh_of_a_single_use_token(repo: Dir) {
    let gate = repo.gate("runner");
    repo.write("token", "");
    let script = format!("rm token || exit 1; {gate}; echo fresh $$; echo note >&2");
    let (runner, waiters) = crowd(&repo, "once token", &script, &gate);
    let late = || repo.wrap("once token", &script).start();
    gate.open();
    let first = runner.ok();
    for caller in waiters.into_iter().chain([late()]) {
        let outcome = caller.finish();
        assert_eq!(outcome.ok(), first);
        assert!(outcome.stderr.ends_with("note\n"));
    }
}

fn a_failure_is_shared_with_those_who_wait_and_not_kept(repo: Dir) {
    let gate = repo.gate("runner");
    let script = format!("echo >> runs; [ -e mended ] && exit; {gate}; echo no; exit 3");
    let (runner, waiters) = crowd(&repo, "once k", &script, &gate);
    repo.write("mended", "");
    gate.open();
    for outcome in waiters.into_iter().chain([runner]).map(Running::finish) {
        assert_eq!((outcome.code(), &*outcome.stdout), (Some(3), "no\n"));
    }
    assert_eq!(repo.read("runs"), "\n");
    repo.wrap("once k", &script).ok();
    assert_eq!(repo.read("runs"), "\n\n");
}

fn exactly_one_waiter_takes_over_from_a_dead_runner(repo: Dir) {
    for (key, death) in [("killed", Signal::KILL), ("interrupted", Signal::TERM)] {
        let gate = repo.gate(key);
        let script = format!("echo >> {key}; {gate}; echo $$");
        let (runner, waiters) = crowd(&repo, &format!("once {key}"), &script, &gate);
        runner.signal_group(death);
        gate.reached();
        gate.open();
        let outputs: Vec<String> = waiters.into_iter().map(Running::ok).collect();
        assert!(outputs.iter().all(|output| *output == outputs[0]), "{outputs:?}");
        assert_eq!(repo.read(key), "\n\n");
    }
}

fn at_most_once_reports_an_unknown_outcome(repo: Dir) {
    let gate = repo.gate("runner");
    let script = format!("echo >> runs; {gate}");
    let (runner, waiters) = crowd(&repo, "once pay --at-most-once", &script, &gate);
    runner.signal_group(Signal::KILL);
    waiters.into_iter().for_each(|waiter| drop(waiter.finish().fails(77, "unknown")));
    repo.wrap("once pay --at-most-once", &script).run().fails(77, "unknown");
    assert_eq!(repo.read("runs"), "\n");
    gate.open();
    repo.wrap("once pay", &script).ok();
    for _ in 0..2 {
        let missing = repo.interlock("once other --at-most-once -- no-such-program").run();
        missing.fails(127, "command_not_found");
    }
}

fn a_key_belongs_to_one_command(repo: Dir) {
    let gate = repo.gate("runner");
    let runner = repo.wrap("once k", &gate.to_string()).start();
    gate.reached();
    repo.wrap("once k", "touch ran").run().fails(65, "invalid");
    repo.wrap("lock k --wait 0", "true").ok();
    gate.open();
    runner.ok();
    repo.wrap("once k", "touch ran").run().fails(65, "invalid");
    assert!(!repo.has("ran"));
    assert_eq!(repo.wrap("once k --keep 0", "echo replaced").ok(), "replaced");
}

fn a_success_is_kept_for_as_long_as_asked(repo: Dir) {
    let pid = |once: &str| repo.wrap(once, "echo $$").ok();
    let (kept, brief) = (pid("once kept"), pid("once brief --keep 100ms"));
    eventually("the result expired", || pid("once brief") != brief);
    assert_eq!(pid("once kept"), kept);
    assert_ne!(pid("once kept --keep 0"), kept);
    let same_bytes = "head -c 3000000 /dev/urandom > big; interlock once big -- cat big > /dev/null
        mv big was; interlock once big -- cat big | cmp - was";
    repo.sh(same_bytes).ok();
}

fn a_run_that_needs_itself_is_a_deadlock(repo: Dir) {
    repo.script("again", "exec interlock once k -- ./again");
    repo.command("./again").run().fails(76, "deadlock");
}
