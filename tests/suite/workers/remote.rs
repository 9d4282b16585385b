use crate::support::postgres::Server;
use crate::support::{Dir, Run as _, sandbox};

/// A bare remote, and two clones that each have a worker `w` with a file named after the clone.
fn clones(home: &Dir) -> [Dir; 3] {
    home.init("seed").git("clone -q --bare . ../remote.git");
    let clone = |name: &str| {
        home.git(&format!("clone -q remote.git {name}"));
        home.at(name).work("w", &format!("touch {name}"));
        home.at(name)
    };
    [home.at("remote.git"), clone("one"), clone("two")]
}

#[test]
fn a_push_that_is_overtaken_is_merged_and_checked_again() {
    let [remote, one, two] = clones(&sandbox());
    let gate = one.gate("gate");
    one.write("a.txt", "uncommitted");
    let slow = one
        .interlock("land w --push --check")
        .arg(format!("echo $(ls) >> ~/checks; {gate}"))
        .start();
    gate.reached();
    two.interlock("land w --push").ok();
    (0..2).for_each(|_| gate.open());
    slow.ok();
    assert_eq!(one.noted("checks"), "a.txt one a.txt one two");
    assert_eq!((remote.tip(), remote.merges()), (one.tip(), 2));
    assert!(one.has("two") && one.changes() == " M a.txt" && one.git("branch") == "* main");
}

#[test]
fn a_remote_that_was_rewound_during_the_check_does_not_get_the_dropped_commit_back() {
    let [remote, one, two] = clones(&sandbox());
    let first = remote.tip();
    two.interlock("land w --push").ok();
    let rewind =
        format!("run land-advance#1 git -C ~/remote.git update-ref refs/heads/main {first}");
    one.interlock("land w --push").env("INTERLOCK_FAULT", rewind).ok();
    assert_eq!(remote.git("ls-tree --name-only main"), "a.txt\none");
}

#[test]
fn machines_take_turns_through_the_store() {
    let Some(server) = Server::start() else { return };
    let [remote, one, two] = clones(&sandbox().on_store(server.url("15s")));
    let gate = one.gate("gate");
    let check = format!("echo $(ls) >> ~/checks; test -e two || {gate}");
    let first = one.interlock("land w --push --check").arg(&check).start();
    gate.reached();
    let second = two.line_up(2, two.interlock("land w --push --check").arg(&check));
    gate.open();
    [first, second].into_iter().for_each(|lander| _ = lander.ok());
    assert_eq!((one.noted("checks"), remote.merges()), ("a.txt one a.txt one two".into(), 2));
}

#[test]
fn a_remote_that_refuses_or_is_missing_changes_nothing() {
    let [remote, one, _] = clones(&sandbox());
    remote.script("hooks/pre-receive", "echo protected branch; exit 1");
    assert!(
        one.interlock("land w --push").run().fails(73, "conflict").contains("protected branch")
    );
    one.git("remote add gone ../nowhere");
    one.interlock("land w --push --remote gone").run().fails(69, "unavailable");
    assert!(one.merges() + remote.merges() == 0 && one.worktree("w").has("one"));
}

#[test]
fn killed_after_the_push_it_has_landed_once_and_local_commits_are_left_alone() {
    let [remote, one, two] = clones(&sandbox());
    one.interlock("land w --push").env("INTERLOCK_FAULT", "kill land-verdict#1").run();
    assert!(one.interlock("land w --push").ok().contains("had already landed"));
    two.git("commit -q --allow-empty -m local");
    two.work("later", "touch later");
    assert!(two.interlock("land w --push").run().stderr.contains("could not follow"));
    assert_eq!((remote.merges(), two.git("log -1 --format=%s")), (2, "local".into()));
    assert!(
        two.interlock("land later --push")
            .run()
            .stderr
            .contains("also pushes the commits of the local main")
    );
}
