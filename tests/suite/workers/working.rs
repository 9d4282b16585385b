//! Landing while the worker goes on.

use super::{STRATEGIES, pausing};
use crate::support::{Dir, Gate, Run as _, project};

/// A live worker `w`, which ends when its gate opens.
fn live(repo: &Dir) -> (Dir, Gate) {
    let gate = repo.gate("worker");
    repo.detach("--name w", &gate.to_string());
    gate.reached();
    (repo.worktree("w"), gate)
}

#[test]
fn a_worker_lands_its_commits_from_within_again_and_again() {
    for strategy in STRATEGIES {
        let repo = project();
        repo.set("interlock.landStrategy", strategy);
        let other = if strategy == "ff-only" {
            "true"
        } else {
            "(cd $INTERLOCK_SOURCE; sed -i s/9/other/ f; git commit -qam other)"
        };
        let script = format!(
            "set -e; sed -i s/1/first/ f; touch debug; git add .; git commit -qm first; sed -i s/5/half/ f; echo staged > a.txt; git add a.txt
             {other}; interlock land; test $(git rev-parse HEAD) = $(git rev-parse main); git status -s > ~/left
             git show main:f | paste -s > ~/landed
             sed -i s/first/second/ f; git rm -q debug; git commit -qam second; interlock land; touch last"
        );
        let outcome = repo.wrap("run --name w", &script).run();
        assert!(
            outcome.status.success() && outcome.stderr.contains("a.txt, f stay behind"),
            "{outcome:?}"
        );
        assert!(repo.noted("left") == "M  a.txt  M f" && !repo.noted("landed").contains("half"));
        assert!(
            repo.squeezed("f").starts_with("second234half")
                && !repo.has("debug")
                && !repo.has("last")
        );
        assert_eq!(repo.json("land --all").as_array().unwrap().len(), 1);
        assert!(repo.has("last") && repo.git("branch") == "* main", "{strategy}");
    }
}

#[test]
fn without_a_commit_or_with_a_message_its_uncommitted_work_lands() {
    let repo = project();
    let (tree, gate) = live(&repo);
    tree.sh("touch one").ok();
    repo.interlock("land w").ok();
    tree.sh("git commit -q --allow-empty -m mark; touch two").ok();
    repo.interlock("land w -m Two --check 'test -e three'").run().fails(1, "check_failed");
    tree.sh("touch three").ok();
    repo.interlock("land w --check 'test -e three'").ok();
    assert!(
        ["one", "two", "three"].iter().all(|file| repo.has(file))
            && repo.state_of("w") == "running"
    );
    gate.open();
}

#[test]
fn what_is_committed_and_typed_during_the_check_stays_on_top_of_the_target() {
    for strategy in &STRATEGIES[..3] {
        let repo = project();
        repo.set("interlock.landStrategy", strategy);
        let ((tree, gate), check) = (live(&repo), repo.gate("check"));
        tree.sh("sed -i s/1/first/ f; git commit -qam first").ok();
        repo.sh("sed -i s/9/other/ f; git commit -qam other").ok();
        let lander = repo.interlock("land w --check").arg(check.to_string()).start();
        check.reached();
        tree.sh("sed -i s/first/second/ f; git commit -qam second; sed -i s/5/typed/ f").ok();
        check.open();
        lander.ok();
        assert_eq!([tree.git("rev-parse HEAD^"), tree.changes()], [repo.tip(), " M f".into()]);
        assert_eq!(
            [tree.squeezed("f"), repo.squeezed("f")],
            ["second234typed678other", "first2345678other"]
        );
        gate.open();
    }
}

#[test]
fn a_worktree_that_cannot_go_on_stays_as_it_is_and_lands_only_what_is_new() {
    for (meanwhile, said) in
        [("git commit -qam meanwhile", "moved meanwhile"), ("sed -i s/9/mine/ f", "overlaps")]
    {
        let repo = project();
        repo.set("interlock.landStrategy", "squash");
        let ((tree, gate), pause) = (live(&repo), repo.gate("pause"));
        tree.sh("sed -i s/1/first/ f; git commit -qam first; sed -i s/first/second/ f").ok();
        repo.sh("sed -i s/9/other/ f; git commit -qam other").ok();
        let lander = pausing(&mut repo.interlock("land w"), "land-continue", &pause).start();
        pause.reached();
        tree.sh(meanwhile).ok();
        let before = (tree.git("rev-parse HEAD"), tree.read("f"));
        pause.open();
        let outcome = lander.finish();
        assert!(outcome.ok().contains("landed") && outcome.stderr.contains(said), "{outcome:?}");
        assert_eq!((tree.git("rev-parse HEAD"), tree.read("f")), before);
        tree.sh("sed -i s/mine/9/ f").ok();
        repo.interlock("land w").ok();
        assert_eq!([repo.squeezed("f"), tree.squeezed("f")], ["second2345678other"; 2]);
        gate.open();
    }
}

#[test]
fn killed_at_any_step_its_uncommitted_edits_are_whole() {
    for step in crate::support::share_of(1..) {
        let repo = project();
        let tree = repo.at("../topic");
        repo.sh("git worktree add -q ../topic; sed -i s/9/other/ f; git commit -qam other").ok();
        tree.sh("sed -i s/1/first/ f; git commit -qam first; sed -i s/5/typed/ f").ok();
        let outcome = tree
            .interlock("land --strategy squash")
            .env("INTERLOCK_FAULT", format!("kill {step}"))
            .run();
        [&repo, &tree].iter().for_each(|checkout| _ = checkout.interlock("recover").ok());
        let found = [repo.squeezed("f"), tree.squeezed("f"), tree.squeezed("HEAD:f")];
        let allowed = [
            ["12345678other", "first234typed6789", "first23456789"],
            ["first2345678other", "first234typed6789", "first23456789"],
            ["first2345678other", "first234typed678other", "first2345678other"],
        ];
        assert!(
            allowed.iter().any(|one| *one == found) && tree.changes() == " M f",
            "{step}: {found:?}"
        );
        if outcome.code().is_some() {
            return assert_eq!(found, allowed[2]);
        }
    }
}

#[test]
fn a_worktree_that_is_not_ready_does_not_land() {
    let repo = project();
    let gate = repo.gate("gate");
    repo.set("interlock.prepare", &format!("touch half; {gate}"));
    repo.detach("--name w", "true");
    gate.reached();
    repo.interlock("land w").run().fails(77, "in_use");
    gate.open();
}
