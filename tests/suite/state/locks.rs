//! Named locks, on both stores.

use rustix::process::Signal;

use crate::support::postgres::on_both_stores;
use crate::support::*;

on_both_stores![
    increments_under_a_lock_all_count_and_tokens_rise,
    first_come_is_first_served_and_readers_share,
    names_are_taken_all_or_none,
    a_wait_says_whom_it_is_for_and_ends,
    a_killed_holder_hands_over,
    a_paused_waiter_holds_up_nobody_for_ever,
    descendants_borrow_and_pass_those_who_wait_for_their_ancestor,
    a_cycle_is_refused_once_and_named,
    a_daemon_holds_nothing_and_the_status_passes_through,
    worktrees_share_their_locks,
];

fn is_free(repo: &Dir, arguments: &str) -> bool {
    let outcome = repo.interlock(&format!("lock {arguments} --wait 0 -- true")).run();
    if outcome.code() != Some(0) {
        outcome.fails(75, "timeout");
    }
    outcome.code() == Some(0)
}

fn increments_under_a_lock_all_count_and_tokens_rise(repo: Dir) {
    let gate = repo.gate("holder");
    repo.write("n", "0");
    let holder = repo.wrap("lock n", &gate.to_string()).start();
    gate.reached();
    let script = "n=$(cat n); echo $INTERLOCK_FENCE >> tokens; echo $((n + 1)) > n";
    let all: Vec<Running> = (0..24).map(|_| repo.wrap("lock n", script).start()).collect();
    repo.until_lockers(25);
    gate.open();
    all.into_iter().chain([holder]).for_each(|one| drop(one.ok()));
    assert_eq!(repo.read("n"), "24\n");
    let tokens: Vec<u64> = repo.read("tokens").lines().map(|line| line.parse().unwrap()).collect();
    assert!(tokens.is_sorted_by(|one, next| one < next), "{tokens:?}");
}

fn first_come_is_first_served_and_readers_share(repo: Dir) {
    let (early, late) = (repo.gate("early"), repo.gate("late"));
    let read = |gate: &Gate| repo.wrap("lock x --shared", &format!("{gate}; echo read >> log"));
    let mut all = vec![read(&early).start(), read(&early).start()];
    (0..2).for_each(|_| early.reached());
    all.push(repo.line_up(3, &mut repo.wrap("lock x", "echo first >> log")));
    all.extend([4, 5].map(|position| repo.line_up(position, &mut read(&late))));
    all.push(repo.line_up(6, &mut repo.wrap("lock x", "echo second >> log")));
    assert!(!is_free(&repo, "x --shared"));
    (0..2).for_each(|_| early.open());
    (0..2).for_each(|_| late.reached());
    (0..2).for_each(|_| late.open());
    all.into_iter().for_each(|one| drop(one.ok()));
    assert_eq!(repo.read("log"), "read\nread\nfirst\nread\nread\nsecond\n");
}

fn names_are_taken_all_or_none(repo: Dir) {
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock b", &gate.to_string()).start();
    gate.reached();
    assert!(!is_free(&repo, "a b"));
    assert!(is_free(&repo, "a a"));
    let both = [(2, "lock a b"), (3, "lock b a")]
        .map(|(position, lock)| repo.line_up(position, &mut repo.wrap(lock, "true")));
    gate.open();
    both.into_iter().chain([holder]).for_each(|one| drop(one.ok()));
}

fn a_wait_says_whom_it_is_for_and_ends(repo: Dir) {
    let gate = repo.gate("holder");
    let holder = repo.wrap("--as ann lock 'x\x1b'", &gate.to_string()).start();
    gate.reached();
    let waiter = repo.wrap("lock 'x\x1b'", "true").start();
    let who = format!("`lock 'x\\u{{1b}}'` of ann (pid {}", holder.pid());
    eventually("the notice", || waiter.stderr().contains(&format!("waiting up to 60s for {who}")));
    let refused = repo.wrap("lock 'x\x1b' --wait 50ms", "touch ran").run();
    assert!(refused.fails(75, "timeout").contains(&who) && !repo.has("ran"));
    assert!(repo.interlock("status").ok().contains(&format!("holding: {who}")));
    gate.open();
    waiter.ok();
}

fn a_killed_holder_hands_over(repo: Dir) {
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &format!("echo $INTERLOCK_FENCE; {gate}")).start();
    gate.reached();
    let next = repo.line_up(2, &mut repo.wrap("lock x", "echo $INTERLOCK_FENCE"));
    holder.signal_group(Signal::KILL);
    let before: u64 = holder.finish().stdout.trim().parse().unwrap();
    assert!(next.ok().parse::<u64>().unwrap() > before);
}

fn a_paused_waiter_holds_up_nobody_for_ever(repo: Dir) {
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    let paused = repo.wrap("lock x --wait 4s", "true").start();
    eventually("it sleeps", || paused.stderr().contains("waiting"));
    paused.signal_group(Signal::STOP);
    let next = repo.wrap("lock x", "true").start();
    gate.open();
    holder.ok();
    next.ok();
}

fn descendants_borrow_and_pass_those_who_wait_for_their_ancestor(repo: Dir) {
    let (gate, sibling) = (repo.gate("outer"), repo.gate("sibling"));
    repo.script("sibling", &sibling.to_string());
    let script = format!(
        "{gate}; interlock lock x y -- ./sibling & {gate}
        interlock lock x --wait 0 -- true; echo $?; {gate}; wait $!"
    );
    let outer = repo.wrap("lock x", &script).start();
    gate.reached();
    let stranger = repo.line_up(2, &mut repo.wrap("lock x y", "true"));
    gate.open();
    sibling.reached();
    gate.reached();
    gate.open();
    gate.reached();
    sibling.open();
    gate.open();
    assert_eq!(outer.ok(), "75");
    stranger.ok();
    let upgrade = repo.interlock("lock x --shared -- interlock lock x -- true").run();
    assert!(upgrade.fails(76, "deadlock").contains("`lock --shared x`"));
}

fn a_cycle_is_refused_once_and_named(repo: Dir) {
    let gate = repo.gate("all");
    let all = [("a", "b"), ("b", "c"), ("c", "a")].map(|(held, wanted)| {
        let script = format!("{gate}; interlock lock {wanted} -- true");
        repo.wrap(&format!("--as {held}-holder lock {held}"), &script).start()
    });
    (0..3).for_each(|_| gate.reached());
    (0..3).for_each(|_| gate.open());
    let mut outcomes = Vec::from(all.map(Running::finish));
    outcomes.retain(|outcome| !outcome.status.success());
    assert_eq!(outcomes.len(), 1, "{outcomes:#?}");
    let message = outcomes[0].fails(76, "deadlock");
    for name in ["a", "b", "c"] {
        assert!(message.contains(&format!("`lock {name}` of {name}-holder")), "{message}");
    }
}

fn a_daemon_holds_nothing_and_the_status_passes_through(repo: Dir) {
    let gate = repo.gate("daemon");
    assert_eq!(repo.wrap("lock x", &format!("({gate}) & exit 7")).run().code(), Some(7));
    gate.reached();
    assert!(is_free(&repo, "x"));
    repo.interlock("lock x -- no-such-program").run().fails(127, "command_not_found");
    repo.interlock("lock '' -- true").run().fails(65, "invalid");
    let many: String = (0..65).map(|name| format!("{name} ")).collect();
    repo.interlock(&format!("lock {many} -- true")).run().fails(65, "invalid");
    assert!(is_free(&repo, "x"));
}

fn worktrees_share_their_locks(repo: Dir) {
    repo.git("worktree add -q ../other");
    let gate = repo.gate("holder");
    let _holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    assert!(!is_free(&repo.at("../other"), "x"));
}
