//! Plans, keys and epochs.

use super::*;

fn two() -> String {
    change("a.txt", "one", "two")
}

#[test]
fn a_plan_is_previewed_and_applied_once_as_it_was_made() {
    let repo = repository();
    let patch = repo.save_patch(two());
    let made = repo.interlock(&format!("plan {patch}")).run();
    assert!(made.stderr.contains("-one\n+two\n") && repo.read("a.txt") == "one\n");
    repo.write(&patch, change("a.txt", "one", "altered"));
    repo.sh("echo one > a.txt; echo unrelated > other").ok();
    let apply = format!("apply --plan {}", made.ok());
    repo.interlock(&apply).ok();
    assert_eq!(repo.read("a.txt"), "two\n");
    repo.write("a.txt", "one\n");
    for again in [&apply, "apply --plan ../log", "apply --plan 0000000000000000"] {
        repo.interlock(again).run().fails(65, "invalid");
    }
    assert_eq!(repo.read("a.txt"), "one\n");
}

#[test]
fn a_plan_is_stale_after_any_change_of_its_files_or_the_epoch() {
    for event in ["echo more >> a.txt", "chmod +x a.txt", "touch new", "interlock bulk -- true"] {
        let repo = repository();
        let plan = repo.json(&format!(
            "plan {}",
            repo.save_patch(edits([write("a.txt", "two"), write("new", "new")]))
        ));
        assert_eq!(plan["files"][1]["action"], "added");
        assert!(plan["diff"].as_str().unwrap().contains("+new"));
        repo.sh(event).ok();
        repo.interlock(&format!("apply --plan {}", plan["id"])).run().fails(73, "stale");
        assert!(repo.read("a.txt").starts_with("one"));
    }
}

#[test]
fn a_key_gives_the_first_receipt_and_writes_nothing() {
    let repo = repository();
    let apply = format!("apply --key K --epoch {} {}", repo.token(), repo.save_patch(two()));
    let mut first = repo.json(&apply);
    repo.wrap("bulk", "echo one > a.txt").ok();
    first["repeated"] = true.into();
    assert_eq!(repo.json(&apply), first);
    repo.with_patch("apply --key K", change("a.txt", "one", "three")).run().fails(65, "invalid");
    repo.with_patch("apply --key ''", two()).run().fails(65, "invalid");
    assert_eq!(repo.read("a.txt"), "one\n");
}

#[test]
fn a_failure_does_not_use_up_its_key() {
    let repo = repository();
    repo.with_patch("apply --key K", change("a.txt", "wrong", "two")).run().fails(73, "conflict");
    let apply = format!("apply --key K --plan {}", repo.with_patch("plan", two()).ok());
    assert_eq!(repo.interlock(&apply).ok(), repo.interlock(&apply).ok());
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn an_older_epoch_is_stale() {
    let repo = repository();
    let token = repo.token();
    repo.interlock("bulk -- true").ok();
    repo.with_patch(&format!("apply --epoch {token}"), two()).run().fails(73, "stale");
    assert_eq!(repo.read("a.txt"), "one\n");
    repo.with_patch(&format!("apply --epoch {}", repo.token()), two()).ok();
}
