use std::time::Instant;

use serde_json::{Value, json};

use super::pick;
use crate::support::{Dir, Run as _, eventually, project, unprivileged_sandbox};

fn shared(repo: &Dir, keys: &str) -> Value {
    repo.json("audit")["shared"].as_array().unwrap().iter().map(|one| pick(one, keys)).collect()
}

#[test]
fn work_that_never_meets_records_and_reports_nothing() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "one");
    repo.replace_as("ann", "f", "2", "two");
    repo.edit_as("bob", "g", "echo new > g");
    repo.wrap("lock x", "interlock bulk -- true").ok();
    assert!(repo.interlock("audit").ok().contains("no two actors wrote one file"));
    assert!(!repo.has(".git/interlock/contention"));
}

#[test]
fn a_file_of_two_actors_is_separated_until_they_conflict() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "one");
    repo.replace_as("bob", "f", "9", "nine");
    let keys = "path actors writes conflicts rung command";
    let separate = json!([["f", ["ann", "bob"], 2, 0, "separate", "interlock run --land -- CMD"]]);
    assert_eq!(shared(&repo, keys), separate);

    let edits = json!({ "edits": [
        { "op": "replace", "path": "a.txt", "old": "one", "new": "1" },
        { "op": "replace", "path": "f", "old": "1\n", "new": "uno\n" },
    ] });
    repo.home().write("late.json", edits.to_string());
    repo.by("cat", "apply ../late.json").run().fails(73, "conflict");
    let claim = "interlock --as NAME claim f";
    assert_eq!(
        shared(&repo, keys),
        json!([["f", ["ann", "bob", "cat"], 2, 1, "serialize", claim]])
    );
    assert!(
        repo.interlock("audit").ok().starts_with("f\n  ann, bob, cat; writes: 2; conflicts: 1\n")
    );
    assert_eq!(repo.json("audit --since 0")["shared"], json!([]));
}

#[test]
fn a_wait_is_measured() {
    let repo = project();
    let gate = repo.gate("filter");
    let first = repo.wrap("--as ann update n", &format!("{gate}; echo 1")).start();
    gate.reached();
    let earliest = Instant::now();
    let second = repo.wrap("--as bob update n", "echo 2").start();
    eventually("it waited for a second", || second.stderr().contains("waiting up to"));
    gate.open();
    first.ok();
    second.ok();
    let longest = earliest.elapsed().as_secs_f64();
    assert_eq!(
        shared(&repo, "path writes waits gave_up rung"),
        json!([["n", 2, 1, 0, "separate"]])
    );
    let waited = repo.json("audit")["shared"][0]["waited_seconds"].as_f64().unwrap();
    assert!((0.5..longest).contains(&waited), "{waited}");
}

#[test]
fn refusals_locks_and_gits_index_are_told_apart() {
    let repo = project();
    let bulk = repo.hold("bulk");
    repo.by("ann", "edit -- true").run().fails(75, "suspended");
    bulk.release();

    let gate = repo.gate("holder");
    let holder = repo.wrap("lock port", &gate.to_string()).start();
    gate.reached();
    repo.by("bob", "lock --wait 0 port -- true").run().fails(75, "timeout");
    gate.open();
    holder.ok();

    let mut commit = repo.interlock("git commit --allow-empty");
    let commit = commit.env("GIT_EDITOR", format!("{gate}; echo message >")).start();
    gate.reached();
    let add = repo.queue(1, &mut repo.interlock("git add f"));
    gate.open();
    commit.ok();
    add.ok();

    let mut found = shared(&repo, "kind name actors waits gave_up");
    found.as_array_mut().unwrap().sort_by_key(Value::to_string);
    let expected = json!([
        ["checkout", null, ["ann"], 1, 1],
        ["index", null, [null], 1, 0],
        ["lock", "port", ["bob"], 1, 1],
    ]);
    assert_eq!(found, expected);
}

#[test]
fn a_writer_that_bypasses_interlock_is_counted() {
    let repo = project();
    repo.wrap("update f", "[ -e ../saved ] || { touch ../saved; echo save > f; }; echo new").ok();
    assert_eq!(
        shared(&repo, "path bypassed command"),
        json!([["f", 1, "interlock edit --path f -- CMD"]])
    );
}

#[test]
fn a_commit_that_conflicts_is_counted() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "one");
    repo.replace_as("bob", "f", "one", "uno");
    repo.by("bob", "commit -m Mine").run().fails(73, "conflict");
    assert_eq!(shared(&repo, "path conflicts"), json!([["f", 1]]));
}

#[test]
fn a_state_that_cannot_be_written_changes_no_outcome() {
    let repo = unprivileged_sandbox().init("repo");
    let bulk = repo.hold("bulk");
    repo.chmod(".git/interlock", 0o555);
    let edit = repo.queue(1, &mut repo.interlock("edit --wait 60 -- true"));
    bulk.release();
    edit.ok();
    assert_eq!(shared(&repo, "kind"), json!([]));
    repo.chmod(".git/interlock", 0o755);
}
