//! `restore --at`.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use crate::support::*;
use crate::undoing_many::quoted;

/// A time that no operation or commit shares.
fn moment() -> String {
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let next_second = || {
        // Files are stamped by a coarser clock, so what has just happened must be well before.
        let start = (now() + std::time::Duration::from_millis(100)).as_secs();
        eventually("the clock has moved", || now().as_secs() > start);
        now()
    };
    let moment = next_second();
    next_second();
    format!("{:.3}", moment.as_secs_f64())
}

#[test]
fn a_wrecked_file_comes_back_with_its_owners_and_other_files_stay() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    let then = moment();
    repo.edit_as("bob", ".", "echo wrecked > f; echo later > a.txt");
    repo.edit_as("bob", "f", "rm f");
    let before = repo.snapshot();
    assert!(repo.interlock(&format!("restore f --at {then} --dry-run")).ok().contains("+A\n"));
    assert_eq!(repo.snapshot(), before);

    let outcome = repo.interlock(&format!("restore f --at {then}")).run();
    assert!(outcome.stderr.contains("f: exactly"), "{outcome:?}");
    assert_eq!([repo.squeezed("f"), repo.squeezed("a.txt")], ["A23456789", "later"]);
    assert_eq!(repo.json("blame f"), json!([{ "line": 1, "actor": "ann", "text": "A" }]));
    let again = repo.json(&format!("restore f --at {then}"));
    assert_eq!(again, json!({ "id": null, "files": [], "versions": [] }));
    assert_eq!(quoted(&outcome.stderr, "undo"), format!("interlock undo {}", outcome.ok()));
    repo.sh(quoted(&outcome.stderr, "undo")).ok();
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn an_id_is_just_after_its_operation_and_with_a_tilde_just_before() {
    let repo = project();
    let first = repo.replace_as("ann", "f", "1", "A");
    repo.sh("sed -i s/5/U/ f").ok();
    let checkpoint = repo.interlock("checkpoint save").ok();
    repo.sh("sed -i s/6/V/ f").ok();
    let second = repo.replace_as("bob", "f", "9", "B");
    for (when, expected) in [
        (format!("{first}~"), "123456789"),
        (first, "A23456789"),
        (checkpoint, "A234U6789"),
        (format!("{second}^"), "A234UV789"),
        (second.clone(), "A234UV78B"),
        (format!("{second}-0"), "A234UV789"),
    ] {
        let restored = repo.json(&format!("restore f --at {when}"));
        assert_eq!(
            (repo.squeezed("f"), &restored["versions"][0]["exact"]),
            (expected.into(), &json!(true))
        );
    }
}

#[test]
fn between_two_recorded_versions_it_takes_the_nearer_and_names_the_other() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    moment();
    repo.sh("sed -i s/5/U/ f").ok();
    let just_before = repo.replace_as("cy", "a.txt", repo.read("a.txt").trim(), "C");
    repo.edit_as("bob", "f", "echo wrecked > f");
    let outcome = repo.interlock(&format!("restore f --at {just_before}")).run();
    assert!(outcome.stderr.contains("after that moment"), "{outcome:?}");
    assert_eq!(repo.squeezed("f"), "A234U6789");
    repo.sh(quoted(&outcome.stderr, "restore")).ok();
    assert_eq!(repo.squeezed("f"), "A23456789");
}

#[test]
fn what_no_operation_saw_comes_from_the_commit_that_was_checked_out() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.sh("git commit -qam ann && seq 3 > f && git commit -qam pulled").ok();
    let then = moment();
    repo.sh("echo later > f && git commit -qam later && echo by hand > a.txt").ok();
    let outcome = repo.interlock(&format!("restore f a.txt --at {then}")).run();
    assert!(outcome.stderr.contains(&repo.git("rev-parse --short=12 HEAD^")), "{outcome:?}");
    assert_eq!((repo.squeezed("f"), repo.changes()), ("123".into(), " M f".into()));
    repo.interlock("undo").ok();
    assert_eq!([repo.squeezed("f"), repo.squeezed("a.txt")], ["later", "by hand"]);
}

#[test]
fn a_folder_gets_its_files_back_and_keeps_those_that_nothing_has_recorded() {
    let repo = project();
    repo.sh("mkdir -p src/deep && seq 3 | tee src/a src/deep/b && git add . && git commit -qm src")
        .ok();
    repo.edit_as("ann", "src", "echo ann > src/anns; chmod 751 src/anns; ln -s a src/link");
    let before = repo.snapshot();
    let then = moment();
    repo.edit_as("bob", "src", "rm -r src; mkdir src; echo bob > src/bobs");
    repo.write("src/by-hand", "mine");
    let outcome = repo.interlock(&format!("restore src --at {then}")).run();
    assert!(outcome.stderr.contains("left alone") && repo.has("src/by-hand"), "{outcome:?}");
    for path in ["src/by-hand", "never"] {
        repo.interlock(&format!("restore {path} --at {then}")).run().fails(65, "invalid");
    }
    repo.sh("rm src/by-hand").ok();
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn a_named_actor_cannot_restore_over_anothers_work() {
    let repo = project();
    let anns = repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "9", "B");
    let error = repo.by("ann", &format!("restore f --at {anns}~")).run().fails(77, "owned");
    assert!(error.contains("bob (f)") && repo.squeezed("f") == "A2345678B", "{error}");
    repo.by("bob", &format!("restore f --at {anns}")).ok();
    assert_eq!(repo.squeezed("f"), "A23456789");
}

#[test]
fn a_deleted_folder_comes_back_by_its_name_and_a_misspelt_one_is_invalid() {
    let repo = project();
    repo.sh("mkdir -p src/deep && seq 3 | tee src/a src/deep/b && git add . && git commit -qm src")
        .ok();
    let (before, then) = (repo.snapshot(), repo.interlock("checkpoint save").ok());
    repo.sh("rm -r src").ok();
    repo.interlock(&format!("restore scr --at {then}")).run().fails(65, "invalid");
    repo.interlock(&format!("restore src --at {then}")).ok();
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn a_submodule_is_left_alone() {
    let repo = project();
    let then = repo.interlock("checkpoint save").ok();
    repo.sh("git init -q sub && seq 3 > sub/s && git -C sub add s && git -C sub commit -qm s").ok();
    repo.sh("git submodule add -q ./sub && git commit -qm sub && echo more >> sub/s").ok();
    let error = repo.interlock(&format!("restore sub/s --at {then}")).run().fails(65, "invalid");
    assert!(error.contains("-C"), "{error}");
    repo.interlock(&format!("restore . --at {then}")).ok();
    assert_eq!((repo.squeezed("sub/s"), repo.has(".gitmodules")), ("123more".into(), false));
}

#[test]
fn a_file_that_was_made_before_the_moment_is_not_deleted_for_an_earlier_absence() {
    let repo = project();
    repo.interlock("checkpoint save").ok();
    repo.write("notes", "one");
    let then = moment();
    repo.sh("echo two >> notes").ok();
    let outcome = repo.interlock(&format!("restore . --at {then}")).run();
    assert!(outcome.stderr.contains("left alone") && repo.has("notes"), "{outcome:?}");
}
