//! A landing that is killed or fails at each of its steps.

use rustix::process::Signal;

use crate::support::{Dir, Run as _, project, signal};

const BEFORE: (&str, &str, bool) = ("123456789", "mine23456789", false);
const AFTER: (&str, &str, bool) = ("1234five6789", "mine234five6789", true);

fn ready() -> Dir {
    ready_for("merge")
}

/// The target has moved on where the strategy allows it, so that new commits have to be made.
fn ready_for(strategy: &str) -> Dir {
    let repo = project();
    repo.set("interlock.landStrategy", strategy);
    repo.work("w", "sed -i s/5/five/ f; git commit -qam five; touch new");
    (strategy != "ff-only").then(|| repo.git("commit -q --allow-empty -m meanwhile"));
    repo.sh("git tag start; sed -i s/1/mine/ f").ok();
    repo
}

#[track_caller]
fn has_landed(repo: &Dir) -> bool {
    let found = (repo.squeezed("main:f"), repo.squeezed("f"), repo.has("new"));
    let found = (&found.0[..], &found.1[..], found.2);
    assert!(found == BEFORE || found == AFTER, "{found:?}");
    let expected = match &*repo.git("config interlock.landStrategy") {
        _ if found == BEFORE => "",
        "merge" => "Merge branch 'interlock/w'",
        "squash" => "five",
        _ => "Work of w\nfive",
    };
    assert_eq!(
        [repo.changes(), repo.git("log --first-parent --format=%s start..")],
        [" M f", expected]
    );
    found == AFTER
}

fn at_every_step(fault: &str, strategy: &str) {
    let mut outcomes = Vec::new();
    for step in crate::support::share_of(1..) {
        let repo = ready_for(strategy);
        let rules = format!("{fault} {step}\ntrace {}/trace", repo.home().text());
        let outcome = repo.interlock("land w").env("INTERLOCK_FAULT", rules).run();
        assert!(!outcome.stderr.contains("panicked"), "{outcome:?}");
        // Any of these settles it, and so does the next landing.
        if let Some(settler) = ["recover", "git add a.txt", "bulk -- true"].get(step % 4) {
            repo.interlock(settler).ok();
            outcomes.push(has_landed(&repo));
            assert!(outcome.code() != Some(0) || outcomes.ends_with(&[true]), "{step}");
        }
        repo.interlock("land w").ok();
        assert!(has_landed(&repo), "{step}");
        assert_eq!(
            (repo.git("branch"), repo.git("worktree list").lines().count()),
            ("* main".into(), 1),
            "{step}"
        );
        if outcome.code() == Some(0)
            && outcome.stderr.is_empty()
            && repo.home().read("trace").lines().count() < step - 1
        {
            break;
        }
    }
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn killed_at_any_step_it_has_landed_once_or_not_at_all() {
    at_every_step("kill", "merge");
}

#[test]
fn a_squash_is_killed_at_any_step() {
    at_every_step("kill", "squash");
}

#[test]
fn a_rebase_is_killed_at_any_step() {
    at_every_step("kill", "rebase");
}

#[test]
fn a_fast_forward_is_killed_at_any_step() {
    at_every_step("kill", "ff-only");
}

#[test]
fn failing_at_any_step_it_has_landed_once_or_not_at_all() {
    at_every_step("fail", "merge");
}

#[test]
fn a_landing_whose_branch_is_gone_has_still_landed() {
    let repo = ready();
    let worktree = repo.worktree("w");
    repo.interlock("land w --keep").ok();
    // What a kill at the end of the clean-up leaves.
    repo.git(&format!("worktree remove {}", worktree.text()));
    repo.git("branch -D interlock/w");
    let again = repo.interlock("land w").env("INTERLOCK_FAULT", "kill land-queue#1").run();
    assert_eq!(again.code(), None, "{again:?}");
    assert_eq!(repo.json("land w")["commit"], repo.tip());
    assert!(has_landed(&repo) && repo.worker("w")["worktree"].is_null());
}

#[test]
fn a_removal_finds_out_whether_a_killed_landing_has_landed() {
    for (step, landing) in [("land-queue", "interrupted"), ("land-verdict", "landed")] {
        let repo = ready();
        repo.interlock("land w").env("INTERLOCK_FAULT", format!("kill {step}#1")).run();
        assert_eq!(repo.json("worker remove --force w")["landing"], landing);
        assert_eq!(repo.interlock("land w").run().status.success(), has_landed(&repo));
    }
}

#[test]
fn what_plain_git_does_before_it_is_settled_is_respected() {
    for (meanwhile, file, committed) in [
        ("git reset -q --hard", "123456789", "123456789"),
        ("git commit -qm swallowed", AFTER.1, AFTER.0),
        ("git commit -q --allow-empty --only -m beside", BEFORE.1, BEFORE.0),
    ] {
        let repo = ready();
        repo.interlock("land w").env("INTERLOCK_FAULT", "kill advance-ref#1").run();
        assert_eq!(repo.worker("w")["landing"], "interrupted");
        repo.sh(meanwhile).ok();
        assert!(repo.interlock("recover").run().stderr.contains("nothing has landed"));
        assert_eq!(
            [repo.squeezed("f"), repo.squeezed(":f"), repo.squeezed("main:f")],
            [file, committed, committed]
        );
        assert_eq!(repo.merges(), 0);
    }
}

#[test]
fn when_the_leader_dies_the_next_leads_beside_its_check() {
    let repo = project();
    let gate = repo.gate("gate");
    ["a", "b"].iter().for_each(|name| _ = repo.work(name, &format!("touch {name}")));
    repo.set("interlock.check", &format!("pwd >> ~/trees; test -e b || {gate}"));
    let leader = repo.interlock("land a").start();
    gate.reached();
    let next = repo.line_up(2, &mut repo.interlock("land b"));
    signal(leader.pid(), Signal::KILL);
    next.ok();
    let trees = repo.noted("trees");
    assert!(trees.split_once(' ').is_some_and(|(first, second)| first != second), "{trees}");
    assert!(repo.has("b") && !repo.has("a") && repo.worker("a")["landing"] == "interrupted");
    gate.open();
}
