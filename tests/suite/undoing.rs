//! `undo`, `history` and retention.

use interlock::{Checkout, CheckpointOptions, CommitOptions, Options, RestoreOptions, UndoOptions};
use serde_json::json;

use crate::ownership::shared;
use crate::support::*;

fn stored_bytes(repo: &Dir) -> u64 {
    let sizes = repo
        .sh("find .git/interlock/content .git/interlock/kept -type f -printf '%s\\n' || true")
        .ok();
    sizes.lines().map(|size| size.parse::<u64>().unwrap()).sum()
}

#[test]
fn undo_reverts_ones_own_and_keeps_later_changes_and_can_be_undone() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "2", "B");
    repo.sh("sed -i s/9/U/ f").ok();
    for expected in ["1B345678U", "AB345678U", "1B345678U"] {
        repo.by("ann", "undo").ok();
        assert_eq!(repo.squeezed("f"), expected);
    }
    repo.by("carol", "undo").run().fails(65, "invalid");
}

#[test]
fn the_undo_of_a_committed_change_is_ones_own() {
    for commit in ["commit -m next", "git commit -am next"] {
        let repo = project();
        repo.replace_as("bob", "f", "9", "B");
        repo.replace_as("ann", "f", "1", "A");
        repo.by("ann", commit).ok();
        repo.by("ann", "undo").ok();
        assert_eq!(repo.json("status")["unowned"], json!([]));
        repo.by("bob", commit).ok();
        assert_eq!(repo.squeezed("HEAD:f"), "A2345678B");
        repo.by("ann", commit).ok();
        assert_eq!(repo.squeezed("HEAD:f"), "12345678B");
    }
}

#[test]
fn an_overlap_is_a_conflict_and_nothing_is_undone() {
    let repo = project();
    repo.edit_as("ann", ".", "echo ann > a.txt && sed -i s/1/A/ f");
    repo.replace_as("bob", "f", "A", "B");
    let before = repo.snapshot();
    repo.by("ann", "undo").run().fails(73, "conflict");
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn undo_since_a_checkpoint_reverts_ones_whole_turn() {
    let repo = project();
    repo.replace_as("ann", "f", "5", "K");
    let turn = repo.by("ann", "checkpoint save").ok();
    repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "2", "B");
    repo.edit_as("ann", ".", "rm a.txt && echo new > new && chmod +x f");
    repo.replace_as("ann", "f", "A", "C");
    repo.by("ann", &format!("undo --since {turn}")).ok();
    assert_eq!(
        (repo.squeezed("f"), repo.changes(), repo.git("diff --summary")),
        ("1B34K6789".into(), " M f".into(), String::new())
    );
    repo.by("ann", "undo --since 0123456789abcdef").run().fails(65, "invalid");
}

#[test]
fn undoing_a_reset_keeps_what_was_written_after_it() {
    let repo = shared();
    repo.interlock("git reset --hard").ok();
    repo.replace_as("carol", "f", "9", "C");
    repo.interlock("undo").ok();
    assert_eq!(repo.squeezed("f"), "AB345678C");
}

#[test]
fn undo_works_outside_git() {
    let folder = sandbox().mkdir("plain");
    folder.write("f", "1\n2\n");
    folder.edit_as("ann", ".", "echo 3 >> f");
    folder.replace_as("bob", "f", "1", "B");
    folder.by("ann", "undo").ok();
    assert_eq!(folder.squeezed("f"), "B2");
}

#[test]
fn history_shows_who_did_what_with_ids_that_work() {
    let repo = project();
    let apply = repo.replace_as("ann", "f", "1", "A");
    let saved = repo.by("bob", "checkpoint save --label turn").ok();
    let commit = repo.by("ann", "commit -m subject").ok();
    repo.write("a.txt", "lost");
    repo.interlock("git reset --hard").ok();

    let events = repo.json("history");
    let rows: Vec<_> = events
        .as_array()
        .unwrap()
        .iter()
        .map(|event| {
            json!([event["actor"], event["kind"], event["label"], event["files"][0]["path"]])
        })
        .collect();
    let expected = json!([
        ["ann", "apply", "apply", "f"],
        ["bob", "checkpoint", "turn", null],
        ["ann", "commit", "subject", null],
        [null, "git", "git reset --hard", "a.txt"]
    ]);
    assert_eq!(json!(rows), expected);
    assert_eq!(
        json!([events[0]["id"], events[1]["checkpoint"], events[2]["commit"]]),
        json!([apply, saved, commit])
    );
    assert!(
        repo.interlock("history -n 1")
            .ok()
            .contains("(unnamed)  git reset --hard  [a.txt]  [checkpoint ")
    );
    repo.interlock(&format!("checkpoint restore {}", events[3]["checkpoint"])).ok();
    repo.by("bob", &format!("undo {apply}")).ok();
    assert_eq!(repo.squeezed("f") + &repo.read("a.txt"), "123456789lost");
}

#[test]
fn a_torn_record_costs_only_itself() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.sh("head -c 30 .git/interlock/log > torn && cat torn >> .git/interlock/log").ok();
    repo.replace_as("bob", "f", "9", "B");
    assert_eq!(repo.json("history").as_array().unwrap().len(), 2);
}

#[test]
fn content_is_stored_once_and_undo_still_finds_it() {
    let repo = project();
    let large = noise(1, 100_000);
    repo.write("large", format!("{large}\n1\n"));
    for (old, new) in [("1", "2"), ("2", "1"), ("1", "2"), ("2", "1"), ("1", "2")] {
        repo.interlock("checkpoint save").ok();
        repo.replace_as("ann", "large", old, new);
    }
    repo.interlock("gc").ok();
    assert!((70_000..85_000).contains(&stored_bytes(&repo)), "{}", stored_bytes(&repo));
    let copy = &repo.json("kept list")[4]["id"];
    assert!(repo.interlock(&format!("kept diff {copy}")).ok().ends_with("-2\n+1"));
    repo.by("ann", "undo").ok();
    assert_eq!(repo.squeezed("large"), large + "1");
}

#[test]
fn gc_drops_what_is_too_old_but_not_pins_young_copies_or_bases() {
    let repo = project();
    repo.home().write("outside/doc", "base\n");
    repo.interlock("sync --name doc ../outside").ok();
    repo.write("f", "expires");
    let expires = repo.interlock("checkpoint save").ok();
    repo.write("f", "pinned\n");
    let pinned = repo.interlock("checkpoint save --pin").ok();
    repo.replace_as("ann", "f", "pinned", "later");
    assert_eq!(repo.json("gc")["dropped"], 0);

    repo.set("interlock.retention", "0");
    assert_eq!(repo.json("gc")["dropped"], 1);
    assert_eq!(repo.sh("grep -r expires .git/interlock").run().code(), Some(1));
    repo.interlock(&format!("checkpoint restore {expires}")).run().fails(65, "invalid");
    repo.by("ann", "undo").ok();
    repo.write("f", "");
    repo.interlock(&format!("checkpoint restore {pinned}")).ok();
    repo.home().write("outside/doc", "next\n");
    repo.interlock("sync --name doc ../outside").ok();
    assert_eq!(repo.read("f") + &repo.read("doc"), "pinned\nnext\n");
}

#[test]
fn storage_stays_bounded_without_gc() {
    let repo = project();
    repo.set("interlock.retentionSize", "400k");
    for turn in 0..20 {
        repo.write("f", noise(turn, 130_000) + &format!(" {turn}"));
        repo.interlock("git reset -q --hard").ok();
        assert!(stored_bytes(&repo) < 520_000, "turn {turn}");
    }
    repo.interlock("undo").ok();
    assert!(repo.read("f").ends_with(" 19"));
}

#[test]
fn gc_does_not_take_content_that_has_no_record_yet() {
    let repo = project();
    repo.set("interlock.wait", "50ms");
    repo.write("f", "only here\n");
    let edit = repo.hold("--as ann edit --path f");
    repo.write("f", "overwritten\n");
    repo.interlock("gc").run().fails(75, "timeout");
    edit.release();
    repo.interlock("gc").ok();
    repo.by("ann", "undo").ok();
    assert_eq!(repo.read("f"), "only here\n");
}

#[test]
fn the_library_backs_a_timeline() {
    isolated(|repo| {
        let checkout = Checkout::at(&repo.path).with_actor("ann");
        let write = |text: &str| {
            let _edit = checkout.edit_with(Options::new().path("a.txt")).unwrap();
            repo.write("a.txt", text);
        };
        write("first turn");
        let saved =
            checkout.save_checkpoint(CheckpointOptions::new().label("turn 1").pin(true)).unwrap();
        write("second turn");
        assert_eq!(checkout.uncommitted().unwrap()[0].actors, ["ann"]);
        assert_eq!(
            checkout.restore_checkpoint(&saved.id, RestoreOptions::new()).unwrap().files.len(),
            1
        );
        assert_eq!(repo.read("a.txt"), "first turn");
        checkout.undo(UndoOptions::new()).unwrap();
        let commit = checkout.commit("done", CommitOptions::new()).unwrap();
        assert_eq!(repo.git(&format!("show {}:a.txt", commit.id)), "second turn");
        let kinds: Vec<&str> = checkout.history().unwrap().iter().map(|event| event.kind).collect();
        assert_eq!(kinds, ["edit", "checkpoint", "edit", "restore", "undo", "commit"]);
    });
}
