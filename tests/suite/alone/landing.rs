//! `land --actor`, and the pull that brings the lines back.

use serde_json::json;

use super::{LOOK, share, shared};
use crate::support::{Dir, Run as _, assert_says, project};

const SEND: &str = "land --actor ann --push --onto feature -m Anns";

/// A shared checkout, its remote, and a clone of that in which requests are merged.
fn published() -> [Dir; 3] {
    let repo = project();
    repo.sh("git clone -q --bare . ../remote.git; git clone -q ../remote.git ../server
        git remote add origin ../remote.git; git fetch -q; git branch -qu origin/main")
        .ok();
    share(&repo);
    ["repo", "remote.git", "server"].map(|name| repo.home().at(name))
}

fn files(repo: &Dir) -> String {
    repo.sh(LOOK).ok()
}

#[test]
fn the_lines_are_checked_alone_and_land_on_the_checkouts_branch() {
    for (strategy, log) in
        [("", "Anns second"), ("--strategy merge", "Merge branch 'interlock/ann' second")]
    {
        let repo = shared();
        repo.sh("echo secret > .env; git add f").ok();
        let outcome = repo
            .interlock(&format!("land --actor ann -m Anns {strategy} --check"))
            .arg(format!("{LOOK} $(cat .env) > ~/saw"))
            .ok();
        assert_says(&outcome, &["ann landed on main as ", ", checked"]);
        assert_eq!(repo.home().read("saw"), "A23456789 ann secret\n");
        assert_eq!(repo.git("log -2 --first-parent --format=%s").replace('\n', " "), log);
        assert_eq!(
            ["HEAD:f", ":f", "f"].map(|name| repo.squeezed(name)),
            ["A23456789", "AB3456789", "AB3456789"]
        );
        assert_eq!(
            (repo.changes(), repo.git("branch")),
            ("M  f,?? bob,?? notes".into(), "* main".into())
        );
        assert_eq!(
            (repo.json("blame f"), repo.json("worker list")),
            (json!([{ "line": 2, "actor": "bob", "text": "B" }]), json!([]))
        );
        repo.interlock("land --actor ann").run().fails(65, "invalid");
    }
}

#[test]
fn what_happens_during_the_check_is_kept_and_a_moved_target_is_checked_again() {
    let repo = shared();
    let gate = repo.gate("gate");
    let lander = repo
        .interlock("land --actor ann --check")
        .arg(format!("{LOOK} >> ~/saw; test -e notes || {gate}"))
        .start();
    gate.reached();
    repo.replace_as("ann", "f", "A", "A2");
    repo.by("", "commit -m notes notes").ok();
    gate.open();
    lander.ok();
    assert_eq!(repo.home().read("saw"), "A23456789 ann\nA23456789 ann notes\n");
    assert_eq!(["HEAD:f", "f"].map(|name| repo.squeezed(name)), ["A23456789", "A2B3456789"]);
}

#[test]
fn two_actors_in_the_queue_are_each_checked_without_the_other() {
    let repo = project();
    ["ann", "bob", "cy"].iter().for_each(|name| repo.edit_as(name, name, &format!("touch {name}")));
    let gate = repo.gate("gate");
    repo.set(
        "interlock.check",
        &format!("test -e ann || test -e bob || {gate}; test -e bob || test ! -e ann"),
    );
    let first = repo.interlock("land --actor cy").start();
    gate.reached();
    let [ann, bob] = [(2, "ann"), (3, "bob")].map(|(place, name)| {
        repo.line_up(place, &mut repo.interlock(&format!("land --actor {name}")))
    });
    gate.open();
    [first, bob].into_iter().for_each(|lander| _ = lander.ok());
    ann.finish().fails(1, "check_failed");
}

#[test]
fn whose_lines_they_depend_on_is_said() {
    let repo = shared();
    let before = repo.everything();
    let refusal =
        repo.interlock("land --actor ann --check 'test -e bob'").run().fails(1, "check_failed");
    assert_says(
        &refusal,
        &[
            "the work of ann did not land",
            "passes with the uncommitted changes of bob,",
            "land --actor=ann",
        ],
    );
    assert!(
        !repo
            .interlock("land --actor ann --check false")
            .run()
            .fails(1, "check_failed")
            .contains("depends")
    );
    repo.by("bob", "land --actor ann").run().fails(77, "owned");
    repo.script(".git/hooks/pre-commit", "false");
    repo.by("ann", "land --actor ann").run().fails(1, "hook_failed");
    assert_eq!(repo.everything(), before);
    assert!(!repo.interlock("status").ok().contains("sent"));
    repo.replace_as("ann", "f", "B", "Z");
    assert_says(
        &repo.interlock("land --actor ann").run().fails(73, "conflict"),
        &["lines that bob has changed"],
    );
}

#[test]
fn sent_lines_stay_are_marked_and_a_second_call_adds_to_their_branch() {
    let [repo, remote, server] = published();
    repo.sh("git commit -q --allow-empty -m unpushed").ok();
    let before = repo.snapshot();
    assert_says(&repo.interlock(SEND).ok(), &["ann was pushed to feature"]);
    assert_eq!((repo.snapshot(), repo.git("branch")), (before, "* main".into()));
    assert_says(&repo.interlock("status").ok(), &["f    +1 -1  sent to origin/feature"]);

    server.sh("git fetch -q; git switch -q feature; sed -i s/9/review/ f; git commit -qam Review; git push -q").ok();
    repo.replace_as("ann", "f", "5", "new");
    let sent = Vec::from_iter(
        repo.json("blame f").as_array().unwrap().iter().map(|line| line["sent"].clone()),
    );
    assert_eq!(json!(sent), json!(["origin/feature", null, null]));
    repo.replace_as("ann", "f", "A", "A2");
    repo.edit_as("ann", "ann", "rm ann");
    repo.interlock(&format!("{SEND} --check false")).run().fails(1, "check_failed");
    assert_says(&repo.interlock(SEND).run().stderr, &["gone from ann"]);
    assert_eq!(remote.git("log --format=%s main..feature"), "Anns\nReview\nAnns");
    assert_eq!(
        (remote.squeezed("feature:f"), remote.git("ls-tree --name-only feature ann")),
        ("A2234new678review".into(), String::new())
    );
    assert_eq!(repo.json(SEND)["new"], false);
}

#[test]
fn a_local_branch_gets_only_the_lines_and_a_conflict_with_it_changes_nothing() {
    let repo = project();
    repo.sh("git branch release; touch later; git add later; git commit -qm later").ok();
    share(&repo);
    repo.interlock("land --actor ann --onto release").ok();
    assert_eq!(repo.git("diff --name-only main~ release"), "ann\nf");
    repo.sh("git worktree add -q ../r release; cd ../r; sed -i s/2/fixed/ f; git commit -qam fix")
        .ok();
    let before = repo.everything();
    assert_says(
        &repo.interlock("land --actor bob --onto release").run().fails(73, "conflict"),
        &["conflicts with release in f"],
    );
    assert_eq!((repo.everything(), files(&repo)), (before, "AB3456789 ann bob notes".into()));
}

#[test]
fn a_pull_of_the_merged_work_goes_through_and_keeps_everyone_elses() {
    let merges = [
        "git merge -q --no-ff -m merged origin/feature",
        "git merge -q --squash origin/feature; git commit -qm merged",
    ];
    for (merge, (local, pull)) in merges.into_iter().cycle().zip([
        (false, "git pull"),
        (false, "git pull --ff-only origin main"),
        (true, "git pull --no-rebase"),
        (true, "git pull --rebase"),
        (false, "git merge origin/main"),
    ]) {
        let [repo, _, server] = published();
        repo.interlock(SEND).ok();
        server
            .sh(&format!(
                "git fetch -q; {merge}; sed -i s/9/theirs/ f; git commit -qam later; git push -q"
            ))
            .ok();
        repo.replace_as("ann", "f", "A", "A2");
        if local {
            repo.edit_as("cy", "cy", "touch cy");
            repo.by("cy", "commit -m cys").ok();
        }
        pull.contains("merge").then(|| repo.git("fetch -q"));
        repo.script(".git/hooks/post-merge", "git diff --name-only ORIG_HEAD HEAD >> ~/merged");
        let outcome = repo.by("bob", pull).run();
        assert!(!outcome.stderr.contains("error"), "{pull}: {outcome:?}");
        outcome.ok();
        assert_eq!(
            ["HEAD:f", ":f", "f"].map(|name| repo.squeezed(name)),
            ["A2345678theirs", "A2345678theirs", "A2B345678theirs"],
            "{pull}"
        );
        assert_eq!(
            (repo.changes(), repo.home().read("merged")),
            (" M f,?? bob,?? notes".into(), "ann\nf\n".into())
        );
        assert_eq!(
            repo.json("blame f"),
            json!([{ "line": 1, "actor": "ann", "text": "A2" }, { "line": 2, "actor": "bob", "text": "B" }])
        );
        assert_eq!(repo.git("rev-list --count HEAD..origin/main"), "0");
        assert_eq!(repo.git("rev-parse origin/main"), server.git("rev-parse main"));
        if pull.contains("--rebase") {
            repo.by("bob", "git commit --amend -m taken").run().fails(77, "owned");
        }
    }
}

#[test]
fn a_pull_of_other_work_on_the_same_lines_is_refused_as_ever() {
    let [repo, _, server] = published();
    repo.interlock(SEND).ok();
    server.sh("sed -i s/1/theirs/ f; git commit -qam theirs; git push -q").ok();
    let (before, outcome) = (repo.snapshot(), repo.interlock("git pull").run());
    assert_eq!((outcome.code(), repo.snapshot()), (Some(1), before), "{outcome:?}");
    assert_eq!(outcome.stderr.matches("origin/main").count(), 1, "{outcome:?}");
}

#[test]
fn pushed_to_the_checkouts_own_branch_it_is_followed_at_once() {
    let [repo, remote, _] = published();
    repo.interlock("land --actor ann --push").ok();
    assert_eq!(repo.git("rev-parse HEAD"), remote.git("rev-parse main"));
    assert_eq!(
        (repo.changes(), files(&repo)),
        (" M f,?? bob,?? notes".into(), "AB3456789 ann bob notes".into())
    );
}

#[cfg(debug_assertions)]
#[test]
fn killed_at_any_step_the_lines_stay_and_land_once() {
    for (line, branch) in [("land --actor ann -m Anns", "main"), (SEND, "origin/feature")] {
        for step in crate::support::share_of(1..) {
            let [repo, ..] = published();
            let is_done = repo
                .interlock(line)
                .env("INTERLOCK_FAULT", format!("kill {step}"))
                .run()
                .code()
                .is_some();
            assert_eq!(files(&repo), "AB3456789 ann bob notes", "{line}: {step}");
            repo.interlock(line).run();
            assert_eq!(
                repo.git(&format!("log --format=%s origin/main..{branch}")),
                "Anns",
                "{line}: {step}"
            );
            repo.replace_as("ann", "f", "A", "A2");
            repo.interlock(line).ok();
            assert_eq!(repo.squeezed(&format!("{branch}:f")), "A223456789", "{line}: {step}");
            if is_done {
                assert!(step > 3);
                break;
            }
        }
    }
}
