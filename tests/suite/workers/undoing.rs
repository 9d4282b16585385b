//! Taking a landing back.

use super::pausing;
use crate::support::{Dir, Run as _, project};
use crate::undoing_many::quoted;

/// Lands a worker that changes the first line of `f` and adds `new`. Returns its row's id.
fn landed(repo: &Dir, options: &str) -> String {
    repo.work("w", "sed -i s/1/W/ f; touch new");
    repo.interlock(&format!("land w {options}")).ok();
    let row = &repo.json("history -n 1")[0];
    assert_eq!(row["kind"], "land");
    row["id"].as_str().unwrap().into()
}

#[test]
fn with_nothing_after_it_the_branch_moves_back_and_that_can_be_undone() {
    let repo = project();
    let before = repo.tip();
    repo.replace_as("ann", "f", "9", "A");
    let (id, after) = (landed(&repo, ""), repo.tip());
    repo.interlock("undo").run().fails(65, "invalid");
    assert!(repo.interlock(&format!("undo {id} --dry-run")).ok().contains("-W\n+1\n"));
    assert_eq!((repo.tip(), repo.git("branch")), (after.clone(), "* main".into()));

    let outcome = repo.interlock(&format!("undo {id}")).run();
    assert!(outcome.stderr.contains("changed f, new"), "{outcome:?}");
    assert_eq!(
        (repo.tip(), repo.squeezed("f"), repo.changes()),
        (before.clone(), "12345678A".into(), " M f".into())
    );
    assert_eq!(repo.json("status")["unowned"], serde_json::json!([]));
    assert_eq!(repo.git(&format!("rev-parse interlock/undone-{after:.12}")), after);
    repo.interlock("undo").run().fails(65, "invalid");
    repo.interlock(&format!("undo {id}")).run().fails(65, "invalid");
    assert_eq!(repo.tip(), before);

    repo.sh(quoted(&outcome.stderr, "undo")).ok();
    assert_eq!(
        (repo.tip(), repo.squeezed("f"), repo.git("branch")),
        (after, "W2345678A".into(), "* main".into())
    );
}

#[test]
fn after_another_commit_it_is_reverted_by_a_commit() {
    let repo = project();
    landed(&repo, "");
    repo.sh("sed -i s/5/L/ f && git commit -qam later").ok();
    let later = repo.tip();
    let undo = repo.interlock("undo w").ok();
    assert_eq!((repo.git("rev-parse main^"), repo.squeezed("HEAD:f")), (later, "1234L6789".into()));
    assert!(repo.changes().is_empty() && !repo.has("new"));
    assert!(repo.interlock("undo w").run().fails(65, "invalid").contains("already"));

    repo.sh("sed -i s/9/M/ f && git commit -qam more").ok();
    repo.interlock(&format!("undo {undo}")).ok();
    assert_eq!(repo.squeezed("HEAD:f"), "W234L678M");
}

#[test]
fn what_was_pushed_is_reverted_and_nothing_is_pushed() {
    let repo = project();
    repo.sh("git clone -q --bare . ../remote.git && git remote add origin ../remote.git").ok();
    let (id, pushed) = (landed(&repo, "--push"), repo.tip());
    let outcome = repo.interlock(&format!("undo {id}")).run();
    assert!(outcome.stderr.contains("git push"), "{outcome:?}");
    assert_eq!([repo.git("rev-parse main^"), repo.home().at("remote.git").tip()], [&*pushed; 2]);
    assert_eq!(repo.squeezed("f"), "123456789");
}

#[test]
fn a_branch_that_no_checkout_has_open_moves_back_too() {
    let repo = project();
    repo.git("branch release");
    let id = landed(&repo, "--onto release");
    assert!(repo.interlock(&format!("show {id}")).ok().contains("+W"));
    assert_eq!(repo.json(&format!("undo {id}"))["files"][1]["action"], "deleted");
    assert_eq!(repo.git("rev-parse release"), repo.tip());
}

#[test]
fn an_overlap_with_later_work_changes_nothing() {
    let repo = project();
    let id = landed(&repo, "");
    for later in ["sed -i s/W/X/ f", "git commit -qam later"] {
        repo.sh(later).ok();
        let before = (repo.snapshot(), repo.git("show-ref"));
        repo.interlock(&format!("undo {id}")).run().fails(73, "conflict");
        assert_eq!((repo.snapshot(), repo.git("show-ref")), before);
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_commit_that_comes_while_the_branch_moves_back_is_kept() {
    let repo = project();
    let (id, gate) = (landed(&repo, ""), repo.gate("ref"));
    let undo = pausing(&mut repo.interlock(&format!("undo {id}")), "advance-ref", &gate).start();
    gate.reached();
    let later = repo.git("commit-tree -p main -m later main^{tree}");
    repo.git(&format!("update-ref refs/heads/main {later}"));
    gate.open();
    undo.ok();
    assert_eq!((repo.git("rev-parse main^"), repo.squeezed("f")), (later, "123456789".into()));
    assert_eq!((repo.changes(), repo.git("branch")), (String::new(), "* main".into()));
}

#[cfg(debug_assertions)]
#[test]
fn killed_at_any_step_it_is_whole_or_absent() {
    let mut outcomes = std::collections::BTreeSet::new();
    let repo = project();
    let before = repo.tip();
    repo.sh("sed -i s/9/U/ f").ok();
    let (id, after) = (landed(&repo, ""), repo.tip());
    for step in 1.. {
        let mut undo = repo.interlock(&format!("undo {id}"));
        let has_ended = undo.env("INTERLOCK_FAULT", format!("kill {step}")).run().code().is_some();
        repo.interlock("recover").ok();
        let is_undone = repo.tip() == before;
        let expected = if is_undone { "12345678U" } else { "W2345678U" };
        assert_eq!(
            (repo.squeezed("f"), repo.changes()),
            (expected.into(), " M f".into()),
            "{step}"
        );
        assert!(repo.git(&format!("branch --contains {after}")).contains(if is_undone {
            "undone"
        } else {
            "main"
        }));
        outcomes.insert((has_ended, is_undone));
        if has_ended {
            break;
        }
        repo.sh(&format!("git reset -q --hard {after}; sed -i s/9/U/ f")).ok();
    }
    assert_eq!(outcomes, [(false, false), (false, true), (true, true)].into());
}
