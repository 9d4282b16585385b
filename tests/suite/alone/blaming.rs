//! `try --blame`.

use serde_json::{Value, json};

use super::shared;
use crate::support::{Dir, Run as _, assert_says, project};

fn blame(repo: &Dir, actor: &str, script: &str) -> Value {
    repo.tries(actor, "--json --blame", script).ok().parse().unwrap()
}

#[test]
fn it_finds_the_actor_and_the_step_among_steps_on_neighbouring_lines() {
    let repo = project();
    // A step that has been committed, and one that has been taken back, are nobody's any more.
    repo.replace_as("bob", "f", "9", "old");
    repo.by("bob", "commit -m old").ok();
    let steps = [
        ("ann", "1"),
        ("bob", "2"),
        ("cy", "3"),
        ("bob", "4"),
        ("ann", "5"),
        ("bob", "6"),
        ("bob", "7"),
    ];
    let ids = steps.map(|(actor, line)| repo.replace_as(actor, "f", line, &format!("new{line}")));
    let before = repo.everything();
    for ((actor, line), id) in steps.into_iter().zip(ids) {
        let found = blame(&repo, "", &format!("! grep new{line} f"));
        assert_eq!(
            [&found["cause"], &found["actors"], &found["operations"]],
            [&json!("actor"), &json!([actor]), &json!([id])]
        );
        assert!(
            found["runs"].as_u64().unwrap() <= 8 && found["output"] == format!("new{line}\n"),
            "{found}"
        );
    }
    assert_eq!(repo.everything(), before);
}

#[test]
fn it_tells_the_other_causes_apart() {
    let repo = shared();
    repo.edit_as(
        "ann",
        "test.sh",
        "printf '#!/bin/sh\\n! grep -q B f' > test.sh; chmod +x test.sh",
    );
    for (script, cause, actors) in [
        ("true", "none", json!([])),
        ("false", "head", json!([])),
        ("! { grep A f && test -e bob; }", "together", json!(["ann", "bob"])),
        ("rm ~/flip 2> /dev/null || ! touch ~/flip", "flaky", json!([])),
        ("test ! -e notes", "actor", json!([null])),
        ("./test.sh", "actor", json!(["bob"])),
    ] {
        let found = blame(&repo, "ann", script);
        assert_eq!((&found["cause"], &found["actors"]), (&json!(cause), &actors), "{script}");
        let known = actors.as_array().unwrap().iter().filter(|actor| !actor.is_null()).count();
        assert_eq!(found["operations"].as_array().unwrap().len(), known, "{script}");
    }
    assert_eq!(blame(&repo, "", "test ! -e ann && test ! -e bob")["fails_without"], true);
    assert_says(&repo.by("ann", "try --blame -- ./test.sh").ok(), &["changes of bob"]);
    assert_eq!(repo.interlock("try --blame -- no-such-program").run().code(), Some(127));
}

#[test]
fn it_shows_each_run_and_a_command_that_hangs_has_failed() {
    let repo = shared();
    repo.set("interlock.checkTimeout", "2s");
    let gate = repo.gate("never");
    let outcome = repo.tries(
        "",
        "--blame",
        &format!("test -e notes || test ! -e ann || exit 0; test ! -e notes || {gate}"),
    );
    assert_says(
        &outcome.stderr,
        &["run 1, on everyone's changes: did not end within", "run 2, on HEAD alone: passed"],
    );
    assert_says(&outcome.ok(), &["The changes of the user make it fail."]);
}
