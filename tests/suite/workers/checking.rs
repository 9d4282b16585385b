//! Where a check runs, and how it is watched.

use crate::support::{Run as _, Terminal, eventually, project};

#[test]
fn it_runs_in_no_hidden_folder() {
    for home in ["../trees", "../.hidden/trees"] {
        let repo = project();
        repo.set("interlock.worktrees", home);
        repo.work("w", "touch new");
        repo.interlock("land w --check 'pwd -P > ~/where'").ok();
        let place = repo.noted("where");
        assert!(!place.trim_start_matches(repo.home().text()).contains("/."), "{place}");
        assert_eq!(repo.json("worker list").as_array().unwrap().len(), 1);
        repo.interlock("gc").ok();
        assert!(!repo.has(&place));
    }
}

#[test]
fn its_output_and_the_place_in_the_queue_can_be_followed() {
    let repo = project();
    ["a", "b"].iter().for_each(|name| _ = repo.work(name, &format!("touch {name}")));
    for name in ["a", "b"] {
        repo.interlock(&format!("land {name} --check 'echo stale; false'"))
            .run()
            .fails(1, "check_failed");
    }
    let (gate, terminal) = (repo.gate("gate"), Terminal::new(&repo, 80, 24));
    repo.set(
        "interlock.check",
        &format!("echo begun $(ls [ab]); test -e b || {gate}; printf ended"),
    );
    let first = terminal.start(&format!("land a 2> {}", terminal.name()));
    gate.reached();
    terminal.shows(&["begun a"]);
    terminal.shows(&["a is 1 of 1 in the queue for main, being checked: "]);
    let second = repo.line_up(2, &mut repo.interlock("land b"));
    let [own, other] =
        ["a", "b"].map(|name| repo.interlock(&format!("worker logs --check {name}")).run());
    assert!(
        own.ok() == "begun a"
            && own.stderr.contains("1 of 2 in the queue for main, being checked, "),
        "{own:?}"
    );
    assert!(
        other.ok().is_empty() && other.stderr.contains("2 of 2 in the queue for main, "),
        "{other:?}"
    );
    let follower = repo.interlock("worker logs --check --follow b").start();
    eventually("it follows", || follower.stderr().contains("so far"));
    gate.open();
    [first, second].into_iter().for_each(|lander| _ = lander.ok());
    terminal.until("the end", |screen| {
        screen.contents().starts_with("begun a\nended\na landed on main")
    });
    assert_eq!(follower.ok(), "begun a b\nended");
}

#[test]
fn only_the_end_of_a_long_output_is_kept() {
    let repo = project();
    repo.set("interlock.logSize", "1k");
    repo.work("w", "touch new");
    repo.interlock("land w --check 'seq 10000'").ok();
    let log = repo.interlock("worker logs --check w").ok();
    assert!(log.len() <= 1024 && log.ends_with("\n10000"), "{log}");
}

#[test]
fn gc_removes_the_worktree_in_which_the_first_release_checked() {
    let repo = project();
    repo.work("w", "true");
    repo.sh("git worktree add -q --detach ../repo.workers/.check-1a2b3c4d-0; touch .git/interlock/workers/check-0").ok();
    assert_eq!(repo.json("worker list").as_array().unwrap().len(), 1);
    repo.interlock("gc").ok();
    assert!(
        !repo.git("worktree list").contains(".check-")
            && !repo.has("../repo.workers/.check-1a2b3c4d-0")
    );
}

#[test]
fn a_ref_that_a_check_makes_stays() {
    let repo = project();
    repo.work("w", "touch new");
    repo.interlock("land w --check 'git tag checked'").ok();
    assert_eq!(repo.git("rev-parse checked"), repo.tip());
}
