//! Who gets which side tree, and what is left of them.

use rustix::process::Signal;

use super::{LOOK, shared};
use crate::support::{Dir, Run as _, eventually, is_running, signal};

fn trees(repo: &Dir) -> usize {
    repo.sh("ls -d ../*.workers/side--* 2> /dev/null | wc -l").ok().parse().unwrap()
}

#[test]
fn commands_at_once_get_a_tree_each_and_gc_removes_only_idle_ones() {
    let repo = shared();
    let [first, second] = ["ann", "bob"].map(|actor| {
        let gate = repo.gate(actor);
        let command =
            repo.wrap(&format!("try --actor {actor}"), &format!("{gate}; {LOOK}")).start();
        gate.reached();
        (gate, command)
    });
    assert!(trees(&repo) == 2 && repo.is_free());
    first.0.open();
    assert_eq!(first.1.ok(), "A23456789 ann");
    repo.interlock("gc").ok();
    assert_eq!(trees(&repo), 1);
    second.0.open();
    assert_eq!(second.1.ok(), "1B3456789 bob");
    repo.interlock("gc").ok();
    assert_eq!((trees(&repo), repo.git("worktree list").lines().count()), (0, 1));
}

#[test]
fn a_command_that_outlives_its_caller_keeps_its_tree() {
    let repo = shared();
    let (gate, ended) = (repo.gate("gate"), repo.gate("ended"));
    let first = repo.wrap("try --actor ann", &format!("{gate}; {LOOK} > ~/seen; {ended}")).start();
    gate.reached();
    signal(first.pid(), Signal::KILL);
    assert_eq!(repo.tries("bob", "", LOOK).ok(), "1B3456789 bob");
    gate.open();
    ended.reached();
    assert_eq!(repo.home().read("seen"), "A23456789 ann\n");
}

#[test]
fn a_git_that_outlives_its_caller_keeps_the_tree_too() {
    let repo = shared();
    let gate = repo.gate("gate");
    repo.write(".git/info/attributes", "a.txt filter=slow\n");
    repo.set("filter.slow.smudge", &format!("test -e ~/held || {{ touch ~/held; {gate}; }}; cat"));
    let first = repo.wrap("try --actor ann", "true").start();
    gate.reached();
    signal(first.pid(), Signal::KILL);
    assert_eq!((repo.tries("bob", "", LOOK).ok(), trees(&repo)), ("1B3456789 bob".into(), 2));
    gate.open();
}

#[test]
fn what_a_command_leaves_running_is_stopped() {
    let repo = shared();
    let gate = repo.gate("gate");
    let pid = repo.tries("ann", "", &format!("({gate}) > /dev/null 2>&1 & echo $!")).ok();
    assert!(!is_running(&pid));
}

#[test]
fn so_is_one_that_shows_no_variables() {
    let repo = shared();
    let left = format!("env -i /bin/sh -c ': > left; {}' > /dev/null 2>&1", repo.gate("gate"));
    let script = format!("{left} & echo $!; until test -e left; do :; done");
    assert!(!is_running(&repo.tries("ann", "", &script).ok()));
}

#[test]
fn many_checkouts_take_turns_with_a_few_trees_and_inherit_nothing() {
    let repo = shared();
    for number in 0..6 {
        repo.git(&format!("worktree add -q ../w{number}"));
        repo.home().at(format!("w{number}")).tries("", "--clean", "mkdir build").ok();
    }
    assert_eq!(trees(&repo), 4);
}

#[test]
fn a_copy_of_the_repository_leaves_its_originals_trees_alone() {
    let repo = shared();
    repo.tries("ann", "", "mkdir build").ok();
    repo.sh("cp -a . ../copy; cd ../copy; interlock gc; interlock try --clean -- true").ok();
    repo.tries("ann", "", "test -d build").ok();
}

#[cfg(debug_assertions)]
#[test]
fn a_kill_at_any_step_leaves_the_checkout_whole_and_the_pool_usable() {
    let repo = shared();
    repo.write("build/out", "built\n");
    let before = repo.everything();
    for step in 1.. {
        let outcome =
            repo.wrap("try --actor ann", LOOK).env("INTERLOCK_FAULT", format!("kill {step}")).run();
        // A Git may outlive the kill, and keeps its tree for that long.
        for lock in std::fs::read_dir(repo.path.join(".git/interlock/side")).into_iter().flatten() {
            let file = std::fs::File::options().write(true).open(lock.unwrap().path()).unwrap();
            let how = rustix::fs::FlockOperation::NonBlockingLockExclusive;
            eventually("the tree is free", || rustix::fs::fcntl_lock(&file, how).is_ok());
        }
        assert_eq!(
            repo.tries("bob", "", &format!("{LOOK} $(cat build/out)")).ok(),
            "1B3456789 bob built"
        );
        assert_eq!((repo.everything(), trees(&repo)), (before.clone(), 1));
        if outcome.code().is_some() {
            assert!(step > 1 && outcome.ok() == "A23456789 ann");
            break;
        }
    }
}
