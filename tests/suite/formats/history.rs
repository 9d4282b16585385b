//! The log, checkpoints, content, and what a killed Git or commit leaves.

use super::{stored, table};
use crate::support::*;

#[test]
fn the_log_tells_what_happened() {
    let repo = stored("log-1");
    let history = repo.json("history");
    assert_eq!(
        table(&history, &["actor", "kind", "label"]),
        [
            "ann apply apply",
            "bo update update",
            "ann edit sh -c 'echo edited > g'",
            "ann commit Add g",
            "bo git git switch -qc topic",
            "bo bulk sh -c 'echo bulk > h'",
            &format!("bo undo undo {}", history[5]["id"].as_str().unwrap()),
            "cy edit sh -c 'echo stashed > g'",
            "cy git git stash -q",
        ]
    );
    let hash = blake3::hash(b"bulk\n");
    assert_eq!(
        table(&history[5]["files"], &["action", "path", "hash"]),
        [format!("added h {hash}")]
    );
    assert_eq!(history[5]["checkpoint"], repo.json("checkpoint list")[0]["id"]);
    assert_eq!(history[3]["commit"], repo.git("rev-parse HEAD"));
    assert_eq!(history[0]["time"].as_f64().unwrap() as u64 / 86_400, 18_262, "1 January 2020");
}

#[test]
fn the_log_tells_who_owns_what() {
    let repo = stored("log-1");
    assert!(repo.by("ann", "git stash drop").run().fails(77, "owned").contains("cy"));
    repo.by("ann", "commit -m late").run().fails(73, "stale");
    repo.git("reset -q");
    repo.by("bo", "commit -m mine").ok();
    assert_eq!([repo.squeezed("HEAD:f"), repo.squeezed("f")], ["12345678B", "A2345678B"]);
}

#[test]
fn logged_operations_can_be_undone() {
    let repo = stored("log-1");
    assert_eq!(repo.json("gc")["dropped"], 0);
    let ids = table(&repo.json("history"), &["id"]);
    for undone in [0, 6] {
        repo.interlock("undo").arg(&ids[undone]).ok();
    }
    assert_eq!([repo.squeezed("f"), repo.squeezed("h")], ["12345678B", "bulk"]);
}

#[test]
fn a_checkpoint_gives_back_files_modes_links_and_the_index() {
    let repo = stored("checkpoints-1");
    assert_eq!(repo.json("gc")["dropped"], 0);
    let list = repo.json("checkpoint list");
    assert_eq!(
        table(&list, &["actor", "label", "pinned", "automatic", "files"]),
        [
            "ann by hand true false 5",
            "ann git reset -q --hard false true 5",
            "bo git branch -qD lost false true 0"
        ]
    );
    repo.interlock("checkpoint restore").arg(&table(&list, &["id"])[0]).ok();
    assert_eq!(repo.changes(), "MM f, D g,?? link,?? tool");
    assert_eq!(
        [":f", "f", ".env"].map(|name| repo.squeezed(name)),
        ["staged", "unstaged", "secret"]
    );
    assert_eq!(repo.sh("stat -c %a tool; readlink link").ok(), "755\nf");
}

#[test]
fn undo_gives_back_staging_and_commits_that_git_has_pruned() {
    let repo = stored("checkpoints-1");
    repo.by("ann", "undo").ok();
    assert_eq!([repo.squeezed(":f"), repo.squeezed("f")], ["staged", "unstaged"]);
    repo.by("bo", "undo").ok();
    assert_eq!(repo.git("log -1 --format=%s lost"), "only here");
}

#[test]
fn an_interrupted_commit_lands() {
    for name in ["commit-1", "git-commit-1"] {
        let repo = stored(name);
        assert!(repo.interlock("recover").run().stderr.contains("commit: it has landed"), "{name}");
        let versions = ["HEAD:f", ":f", "f"].map(|name| repo.squeezed(name));
        assert_eq!(versions, ["12345678B", "12345678B", "A2345678B"], "{name}");
    }
}

#[test]
fn an_interrupted_rollback_is_finished() {
    let repo = stored("guarded-1");
    assert!(repo.interlock("recover").run().stderr.contains("rolled back the interrupted"));
    assert_eq!([repo.git("log -1 --format=%s"), repo.squeezed("f")], ["of ann", "A23456789"]);
    repo.by("bo", "git reset --soft HEAD~").run().fails(77, "owned");
}

#[test]
fn the_links_of_a_killed_command_complete_its_checkpoint() {
    let repo = stored("links-1");
    repo.interlock("checkpoint restore")
        .arg(&table(&repo.json("checkpoint list"), &["id"])[0])
        .ok();
    assert_eq!(repo.read("build/settings"), "only copy\n");
}

#[test]
fn the_epoch_counts_on_and_a_killed_git_is_named() {
    let repo = stored("bulk-1");
    assert_eq!(repo.epoch(), 4);
    let notice = repo.interlock("bulk -- true").run().stderr;
    assert!(notice.contains("`git checkout -q 'HEAD~'` was interrupted"), "{notice}");
    assert_eq!(repo.epoch(), 6);
}

#[test]
fn waits_and_conflicts_are_still_counted() {
    let report = stored("contention-1").json("audit --since 36500d");
    let keys = ["kind", "path", "name", "actors", "waits", "gave_up", "conflicts", "bypassed"];
    let mut found = table(&report["shared"], &keys);
    found.sort();
    let expected = [
        r#"checkout null null ["bo"] 1 1 0 0"#,
        r#"file f null ["ann","bo"] 0 0 1 0"#,
        r#"file g null ["ann"] 0 0 0 1"#,
        r#"index null null ["bo"] 1 1 0 0"#,
        r#"lock null port ["bo"] 1 1 0 0"#,
        r#"once null key ["bo"] 1 1 0 0"#,
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_landing_can_be_undone_and_a_plan_has_its_actor() {
    let repo = stored("landed-1");
    let plan = repo.json(&format!("show {}", repo.sh("ls .git/interlock/plans").ok()));
    assert!(plan["actor"] == "bo" && plan["diff"].as_str().unwrap().contains("+P"), "{plan}");
    let rows = repo.json("history --actor ann");
    assert_eq!(table(&rows, &["kind", "label"]), ["land land lexer"]);
    repo.interlock("undo").arg(&table(&rows, &["id"])[0]).ok();
    assert_eq!([repo.git("log --format=%s"), repo.squeezed("f")], ["first", "123456789"]);
}
