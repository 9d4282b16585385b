//! What a killed Git leaves behind.

use rustix::process::Signal;

use crate::support::*;

/// A repository whose guarded `git switch` was killed halfway.
fn killed_switch(kill: impl Fn(&Dir, &Running)) -> Dir {
    let repo = repository();
    let gate = repo.gate("switch");
    repo.add_branch(10, None);
    repo.write(".git/info/attributes", "m-stop filter=stop\n");
    repo.set("filter.stop.smudge", &format!("echo $PPID > ~/git.pid; {gate}"));
    let switch = repo.interlock("git switch -q other").start();
    gate.reached();
    kill(&repo, &switch);
    assert_eq!(switch.finish().code(), None);
    repo.git("config --unset filter.stop.smudge");
    eventually("the keeper is done", || {
        repo.json("status")["interrupted"][0] == "git switch -q other"
    });
    assert!(repo.has(".git/index.lock"));
    repo
}

fn kill_group(_: &Dir, switch: &Running) {
    switch.signal_group(Signal::KILL);
}

fn kill_git_alone(repo: &Dir, _: &Running) {
    signal(repo.home().read("git.pid").trim().parse().unwrap(), Signal::KILL);
}

#[test]
fn the_next_command_runs_and_is_told() {
    for kill in [kill_group, kill_git_alone] {
        for next in ["git switch -qf other", "git add -A", "bulk -- git reset -q --hard"] {
            let repo = killed_switch(kill);
            let outcome = repo.interlock(next).run();
            outcome.ok();
            assert!(
                outcome.stderr.contains("`git switch -q other` was interrupted")
                    && outcome.stderr.lines().count() == 1,
                "{outcome:?}"
            );
            assert_eq!(repo.interlock("git add -A").run().stderr, "");
        }
    }
}

#[test]
fn a_status_is_told_and_changes_nothing() {
    let repo = killed_switch(kill_group);
    assert!(repo.interlock("git status").run().stderr.contains("was interrupted"));
    assert!(repo.interlock("doctor").ok().contains("was interrupted"));
    assert!(repo.has(".git/index.lock"));
}

#[track_caller]
fn assert_lock_is_respected(repo: &Dir) {
    let outcome = repo.interlock("git -c interlock.wait=0 add -A").run();
    assert!(
        outcome.code() == Some(128) && outcome.stderr.contains("index.lock': File exists"),
        "{outcome:?}"
    );
    assert!(repo.has(".git/index.lock"));
}

#[test]
fn a_lock_of_unknown_origin_is_never_touched() {
    let repo = repository();
    repo.write(".git/index.lock", "");
    assert_lock_is_respected(&repo);
}

#[test]
fn a_lock_made_after_the_kill_is_never_touched() {
    let repo = killed_switch(kill_group);
    repo.sh("mv .git/index.lock ~/old && touch .git/index.lock").ok();
    assert_lock_is_respected(&repo);
}

/// Runs `meanwhile` beside a guarded Git that holds no `index.lock`, and then kills that Git.
fn kill_lockless_git<T>(repo: &Dir, meanwhile: impl FnOnce() -> T) -> T {
    let gate = repo.gate("alias");
    repo.set("alias.slow", &format!("!{gate}"));
    let git = repo.interlock("git slow").start();
    gate.reached();
    let started = meanwhile();
    git.signal_group(Signal::KILL);
    git.finish();
    started
}

#[test]
fn a_lock_from_before_the_killed_git_is_never_touched() {
    let repo = repository();
    repo.write(".git/index.lock", "");
    kill_lockless_git(&repo, || ());
    assert_lock_is_respected(&repo);
}

#[test]
fn a_lock_that_a_stranger_took_meanwhile_is_never_touched() {
    for stranger in [
        "exec 3> .git/index.lock; GATE; rm .git/index.lock",
        "echo two > a.txt; GIT_EDITOR='GATE; echo m >' git commit -qa",
    ] {
        let repo = repository();
        let gate = repo.gate("stranger");
        let stranger = kill_lockless_git(&repo, || {
            let stranger = repo.sh(&stranger.replace("GATE", &gate.to_string())).start();
            gate.reached();
            stranger
        });
        assert_lock_is_respected(&repo);
        gate.open();
        stranger.ok();
    }
}

#[test]
fn a_lock_left_in_a_submodule_is_cleared_too() {
    let outer = repository();
    outer.home().init("library");
    outer.sh("git submodule -q add ../library sub && git commit -qm sub").ok();
    let (sub, gate) = (outer.at("sub"), outer.gate("filter"));
    outer.write(".git/modules/sub/info/attributes", "a.txt filter=stop\n");
    sub.set("filter.stop.smudge", &gate.to_string());
    sub.write("a.txt", "changed");
    let git = outer.interlock("git submodule foreach git reset --hard").start();
    gate.reached();
    git.signal_group(Signal::KILL);
    git.finish();
    assert!(outer.has(".git/modules/sub/index.lock"));
    sub.interlock("git add -A").ok();
}

/// Stops the next Git at `gate`, while it holds the locks of its refs.
fn stop_in_transaction(repo: &Dir, gate: &Gate) {
    let hook = format!("#!/bin/sh\n[ $1 = prepared ] || exit 0\nrm $0; {gate}\n");
    repo.write(".git/hooks/reference-transaction", &hook);
    repo.sh("chmod +x .git/hooks/reference-transaction").ok();
}

#[test]
fn the_locks_of_refs_are_cleared_too() {
    let repo = repository();
    repo.sh("touch -d '1 minute ago' .git/refs/heads/older.lock").ok();
    let gate = repo.gate("transaction");
    stop_in_transaction(&repo, &gate);
    let git = repo.interlock("git commit -q --allow-empty -m killed").start();
    gate.reached();
    git.signal_group(Signal::KILL);
    git.finish();
    eventually("the keeper is done", || repo.json("status")["interrupted"][0].is_string());
    assert!(repo.has(".git/HEAD.lock") && repo.has(".git/refs/heads/main.lock"));
    repo.sh("touch -d '1 minute' .git/refs/heads/newer.lock").ok();

    let next = repo.interlock("git commit -q --allow-empty -m next").run();
    next.ok();
    assert!(next.stderr.contains("HEAD.lock that it left"), "{next:?}");
    assert!(repo.has(".git/refs/heads/older.lock") && repo.has(".git/refs/heads/newer.lock"));
}

#[test]
fn the_lock_of_a_ref_that_a_living_git_holds_is_only_named() {
    let repo = repository();
    let gate = repo.gate("stranger");
    let stranger = kill_lockless_git(&repo, || {
        stop_in_transaction(&repo, &gate);
        let stranger = repo.sh("git branch theirs").start();
        gate.reached();
        stranger
    });
    let next = repo.interlock("git add -A").run();
    assert!(next.stderr.contains("may have left"), "{next:?}");
    assert!(repo.has(".git/refs/heads/theirs.lock"));
    gate.open();
    stranger.ok();
}
