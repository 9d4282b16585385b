//! What other commands do about an apply that died.

use std::path::Path;

use super::tree::Tree;
use super::*;

/// Leaves `a.txt` changed and `b.txt` not yet. Returns the apply's folder.
fn die_halfway(repo: &Dir) -> Dir {
    repo.write("b.txt", "one\n");
    repo.apply(change("a.txt", "one", "two") + &change("b.txt", "one", "two"))
        .killed_at("exchange#2");
    assert_eq!(both(repo), "two\none\n");
    repo.at(repo.sh("echo $(git rev-parse --git-dir)/interlock/applying/*").ok())
}

fn both(repo: &Dir) -> String {
    repo.read("a.txt") + &repo.read("b.txt")
}

#[test]
fn a_kill_during_a_thousand_files_leaves_all_or_none() {
    let repo = repository();
    let names = || (0..1000).map(|number| format!("d{}/{number}", number % 10));
    names().for_each(|name| repo.write(&name, "old\n"));
    let patch: String = names().map(|name| change(&name, "old", "new")).collect();
    let count_new = || names().filter(|name| repo.read(name) == "new\n").count();
    for (step, before, after) in
        [("create#500", 0, 0), ("exchange#1", 0, 0), ("exchange#500", 499, 1000)]
    {
        repo.with_patch("apply --no-sync", &patch).killed_at(step);
        assert_eq!(count_new(), before);
        repo.interlock("recover").ok();
        assert_eq!(count_new(), after);
    }
}

#[test]
fn a_request_to_end_waits_for_the_last_swap() {
    let repo = repository();
    let names = ["a", "b", "c"];
    names.iter().for_each(|name| repo.write(name, "old\n"));
    let patch: String = names.iter().map(|name| change(name, "old", "new")).collect();
    let outcome = repo.with_patch("apply", &patch).fault("run exchange#2 kill $PPID").run();
    assert_eq!(
        (outcome.code(), names.map(|name| repo.read(name)).concat()),
        (None, "new\n".repeat(3))
    );
}

#[test]
fn recover_reports_what_it_settled_once() {
    let repo = repository();
    die_halfway(&repo);
    assert!(repo.interlock("doctor").run().stdout.contains("unfinished: 1"));
    let report = repo.json("recover");
    let id = &report["recovered"][0]["id"];
    let recovered = json!([{ "id": id, "applied": true, "files": 2 }]);
    assert_eq!(report, json!({ "recovered": recovered, "abandoned": [], "attention": [] }));
    assert_eq!(repo.json("recover")["recovered"], json!([]));
}

#[test]
fn every_writer_settles_first() {
    for writer in [
        "edit -- true",
        "edit --path other -- true",
        "bulk -- true",
        "git add b.txt",
        "git switch -qc other",
    ] {
        let repo = repository();
        die_halfway(&repo);
        let outcome = repo.interlock(writer).run();
        assert!(
            outcome.ok().is_empty() && outcome.stderr.contains("all of it is in place"),
            "{writer}"
        );
        assert_eq!(both(&repo), "two\ntwo\n");
    }
}

#[test]
fn git_that_must_settle_first_still_waits_for_a_bulk_change() {
    let repo = repository();
    let (edit, editor) = (repo.hold("edit"), repo.gate("editor"));
    let mut commit = repo.interlock("git commit --allow-empty -em second");
    let commit = commit.env("GIT_EDITOR", format!("{editor}; true")).start();
    editor.reached();
    die_halfway(&repo);
    let mut add = repo.queue(1, &mut repo.interlock("git add b.txt"));
    let bulk = repo.queue(2, &mut repo.interlock("bulk -- true"));
    editor.open();
    commit.ok();
    eventually("it has left, to settle", || {
        !add.is_running() || repo.json("status")["waiters"][1]["pid"] == add.pid()
    });
    edit.release();
    bulk.ok();
    add.ok();
    assert_eq!(repo.git("show :b.txt"), "two");
}

#[test]
fn a_bulk_change_sees_no_half_apply_in_a_worktree_or_an_inner_checkout() {
    let outer = repository();
    outer.git("worktree add -q linked");
    for inner in ["linked", "deep/inner"] {
        die_halfway(&if outer.has(inner) { outer.at(inner) } else { outer.init(inner) });
        assert_eq!(
            outer.wrap("bulk", &format!("cat {inner}/a.txt {inner}/b.txt")).ok(),
            "two\ntwo"
        );
    }
    assert_eq!(outer.sh("ls .git/interlock/applying").ok(), "");
}

#[test]
fn an_apply_that_cannot_tell_its_outer_checkout_writes_nothing() {
    let inner = repository().init("inner");
    inner.apply(change("a.txt", "one", "two")).fault("fail symlink#1").run().fails(74, "io");
    assert_eq!(inner.read("a.txt"), "one\n");
}

#[test]
fn a_live_apply_is_left_alone() {
    let repo = repository();
    let gate = repo.gate("live");
    let apply =
        repo.apply(change("a.txt", "one", "two")).fault(&format!("run write#1 {gate}")).start();
    gate.reached();
    assert_eq!(repo.json("recover")["recovered"], json!([]));
    gate.open();
    apply.ok();
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn an_unreadable_journal_refuses_writers_and_names_the_way_out() {
    let outer = repository();
    let repo = outer.init("inner");
    die_halfway(&repo).sh("truncate -s -9 journal").ok();
    let way_out = format!("interlock -C {} recover --abandon", repo.text());
    let apply = format!("apply {}", repo.save_patch(edits([write("ran", "")])));
    for (place, writer) in [
        (&repo, "git reset --hard"),
        (&repo, "recover"),
        (&repo, &apply),
        (&outer, "bulk -- touch inner/ran"),
    ] {
        assert!(place.interlock(writer).run().fails(77, "recovery_required").contains(&way_out));
    }
    assert!(repo.interlock("edit -- true").run().stderr.contains("an apply is unfinished"));
    assert!(!repo.has("ran"));

    let report = repo.json("recover --abandon");
    assert_eq!(repo.at(report["abandoned"][0].as_str().unwrap()).read("0"), "one\n");
    assert_eq!(both(&repo), "two\none\n");
    outer.interlock("bulk -- true").ok();
    repo.interlock(&apply).ok();
}

#[test]
fn removing_a_journal_by_hand_loses_no_displaced_file() {
    let repo = repository();
    die_halfway(&repo).sh("rm journal").ok();
    assert!(repo.interlock("recover").run().stderr.contains("abandoned"));
    assert_eq!(repo.sh("cat .git/interlock/abandoned/*/0").ok(), "one");
}

#[test]
fn a_stray_file_in_the_state_blocks_nobody() {
    let repo = repository();
    repo.write(".git/interlock/applying/.DS_Store", "");
    repo.interlock("bulk -- true").ok();
}

#[test]
fn a_copied_checkout_recovers_apart_from_its_original() {
    let repo = repository();
    repo.mkdir("shared").chmod(".", 0o2755);
    repo.apply(edits([write("a.txt", "two"), write("shared/new", "new")])).killed_at("place#1");
    repo.sh("cp -a . ../copy").ok();
    for place in [repo.at("../copy"), repo] {
        place.interlock("recover").ok();
        assert_eq!(place.sh("cat a.txt; ls -A shared").ok(), "twonew");
    }
}

#[test]
fn recovery_writes_nothing_through_a_folder_that_has_become_a_symlink() {
    let repo = repository();
    let elsewhere = repo.home().mkdir("elsewhere");
    repo.write("d/file", "old");
    repo.apply(edits([write("a.txt", "two"), write("d/file", "new")])).killed_at("exchange#2");
    repo.sh("mv d/file ../elsewhere && rmdir d && ln -s ../elsewhere d && interlock recover").ok();
    assert_eq!([elsewhere.read("file"), repo.read("a.txt")], ["old", "one\n"]);
}

/// A later release has to finish what this one began.
#[test]
fn a_stored_journal_is_still_understood() {
    let repo = repository();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/journal-1");
    Tree::of(&fixture.join("state")).write(&repo.path.join(".git/interlock"));
    Tree::of(&fixture.join("files")).write(&repo.path);
    repo.sh("chmod 644 *.txt && find .git/interlock -type f -exec chmod 644 {} +").ok();
    assert_eq!(repo.json("recover")["recovered"][0]["applied"], true);
    assert_eq!(repo.sh("cat a.txt b.txt new/c.txt; ls").ok(), "two\ntwo\nnew\na.txt\nb.txt\nnew");
    let again = repo.json(&format!(
        "apply --key K {}",
        repo.save_patch(std::fs::read(fixture.join("edits.json")).unwrap())
    ));
    assert_eq!((&again["repeated"], repo.attention()), (&json!(true), vec![]));
    assert_eq!(repo.json("kept list").as_array().unwrap().len(), 3);
}

#[test]
fn doctor_says_whether_the_disk_can_exchange() {
    let repo = repository();
    assert!(repo.interlock("doctor").run().stdout.contains("swaps files in one step"));
    assert!(
        repo.interlock("doctor").fault("lacks exchange").run().stdout.contains("cannot swap files")
    );
}
