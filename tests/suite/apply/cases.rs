//! Patches as users bring them, and failures that other tools are known for.

use std::fs;

use super::tree::Tree;
use super::*;

#[track_caller]
fn turns(old: &[u8], patch: &str, new: &[u8]) {
    let repo = repository();
    repo.write("f", old);
    repo.apply(patch).ok();
    assert_eq!(
        fs::read(repo.path.join("f")).unwrap().escape_ascii().to_string(),
        new.escape_ascii().to_string()
    );
}

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_stale_second_file_changes_nothing_and_shows_its_lines() {
    let repo = repository();
    repo.write("b.txt", "somebody else's line\n");
    let before = Tree::of(&repo.path);
    let outcome = repo.apply(change("a.txt", "one", "two") + &change("b.txt", "one", "two")).run();
    let message = outcome.fails(73, "conflict");
    assert!(message.contains("b.txt") && message.contains("somebody else's line"), "{message}");
    assert_eq!((Tree::of(&repo.path), repo.json("kept list")), (before, json!([])));
}

#[test]
fn eight_parallel_edits_to_one_file_all_land() {
    let repo = repository();
    repo.write("f", (0..8).map(|line| format!("line {line}\n")).collect::<String>());
    let patches: Vec<String> = (0..8)
        .map(|line| {
            let script =
                format!("sed 's/line {line}/done {line}/' f | diff -u --label a/f --label b/f f -");
            repo.sh(&script).run().stdout
        })
        .collect();
    let hold = repo.hold("edit --path f");
    let applies: Vec<Running> = patches.iter().map(|patch| repo.apply(patch).start()).collect();
    repo.until_waiters(8);
    hold.release();
    applies.into_iter().for_each(|apply| drop(apply.ok()));
    assert_eq!(repo.read("f"), (0..8).map(|line| format!("done {line}\n")).collect::<String>());
}

#[test]
fn staleness_is_decided_by_content() {
    let repo = repository();
    let expect = blake3::hash(b"one\n").to_string();
    let patch =
        edits([json!({ "op": "write", "path": "a.txt", "content": "two\n", "expect": expect })]);
    repo.sh("cp -p a.txt ../stamp; echo uno > a.txt; touch -r ../stamp a.txt").ok();
    repo.apply(&patch).run().fails(73, "stale");
    repo.sh("echo one > swap; touch -d tomorrow swap; mv swap a.txt").ok();
    repo.apply(&patch).ok();
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn bytes_outside_the_hunks_stay() {
    let insert = "--- a/f\n+++ b/f\n@@ -1,2 +1,3 @@\n one\n+new\n two\n";
    turns(b"\xef\xbb\xbfone\r\ntwo\r\n", insert, b"\xef\xbb\xbfone\r\nnew\r\ntwo\r\n");
    turns(b"one\ntwo\ncaf\xe9\n", insert, b"one\nnew\ntwo\ncaf\xe9\n");
    turns(&utf16("one\r\ntwo\r\né"), insert, &utf16("one\r\nnew\r\ntwo\r\né"));
}

#[test]
fn a_script_keeps_its_mode_and_its_missing_final_newline() {
    let envelope = "*** Begin Patch\n*** Update File: f\n@@\n-old\n+new\n*** End Patch\n";
    let replace = edits([json!({ "op": "replace", "path": "f", "old": "old", "new": "new" })]);
    for patch in [envelope, &replace, "--- a/f\n+++ b/f\n@@ -2 +2 @@\n-old\n+new\n"] {
        let repo = repository();
        repo.write("f", "#!/bin/sh\nold");
        repo.chmod("f", 0o755);
        repo.apply(patch).ok();
        assert_eq!(repo.sh("stat -c %a f; cat f; echo .").ok(), "755\n#!/bin/sh\nnew.");
    }
}

#[test]
fn a_patch_is_read_however_it_was_saved() {
    let repo = repository();
    let diff =
        "--- \"a/caf\\303\\251\"\n+++ \"b/caf\\303\\251\"\n@@ -1,9 +1,1 @@\n one\n\n-old\n+new\n";
    let envelope =
        "*** Begin Patch\n*** Update File: café\n@@\n one\n\n-old\n+new\n*** End Patch\n";
    let json =
        edits([json!({ "op": "replace", "path": "café", "old": "old", "new": "new" })]) + "\n";
    for patch in [diff, envelope, &json] {
        let crlf = patch.replace('\n', "\r\n");
        let fenced = format!("Here it is:\n\n```\n{patch}```\n\nDone.\n");
        for saved in [
            patch.as_bytes().to_vec(),
            format!("\u{feff}{crlf}").into(),
            utf16(&crlf),
            fenced.into(),
        ] {
            repo.write("café", "one\n\nold\n");
            repo.sh(&format!("interlock apply - < {}", repo.save_patch(&saved))).ok();
            assert_eq!(repo.read("café"), "one\n\nnew\n");
        }
    }
    repo.sh("echo two > a.txt; git commit -qm second a.txt; git format-patch -1 --stdout > ../mail; git reset -q --hard @~").ok();
    repo.mkdir("sub").interlock("apply ../../mail").ok();
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn a_hunk_that_fits_twice_is_refused() {
    let repo = repository();
    repo.write("f", "same\nbetween\nsame\n");
    let patch = "*** Begin Patch\n*** Update File: f\n@@\n-same\n+new\n*** End Patch\n";
    let message = repo.apply(patch).run().fails(73, "conflict");
    assert!(message.contains('1') && message.contains('3'), "{message}");
    assert_eq!(repo.read("f"), "same\nbetween\nsame\n");
}

#[test]
fn attributes_and_autocrlf_are_honoured_as_by_git() {
    let patch =
        change("a.txt", "one", "two") + "--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1 @@\n+new\n";
    for setting in ["git config core.autocrlf true", "echo '*.txt eol=crlf' > .gitattributes"] {
        let [ours, gits] = ["interlock", "git"].map(|program| {
            let repo = repository();
            repo.sh(&format!(
                "{setting}; rm a.txt; git checkout -q a.txt; {program} apply {}",
                repo.save_patch(&patch)
            ))
            .ok();
            repo.read("a.txt") + &repo.read("new.txt")
        });
        assert_eq!([ours, gits], ["two\r\nnew\r\n"; 2]);
    }
}

#[test]
fn what_is_no_patch_is_invalid() {
    let repo = repository();
    for input in [&b""[..], b"hello\n", b"\xff\xfe\x00", b"{\"edits\":[{}]}", b"*** Begin Patch\n"]
    {
        repo.apply(input).run().fails(65, "invalid");
    }
    repo.interlock("apply missing.patch").run().fails(65, "invalid");
    repo.interlock("apply .").run().fails(65, "invalid");
}

#[test]
fn a_patch_past_a_limit_is_invalid() {
    let repo = repository();
    fs::File::create(repo.home().path.join("huge")).unwrap().set_len((2 << 30) + 1).unwrap();
    assert!(repo.interlock("apply ../huge").run().fails(65, "invalid").contains("2 GiB"));
    let many =
        format!("*** Begin Patch\n{}*** End Patch\n", "*** Delete File: a.txt\n".repeat(250_001));
    assert!(repo.apply(many).run().fails(65, "invalid").contains("250"));
    for name in [
        "n".repeat(256),
        "n".repeat(256) + "/file",
        "d/".repeat(2048) + "f",
        "d/".repeat(2040) + "f",
    ] {
        repo.apply(edits([write("a.txt", ""), write(&name, "")])).run().fails(65, "invalid");
    }
    assert_eq!(repo.git("status --porcelain"), "");
}

#[test]
fn the_receipt_names_each_file() {
    let repo = repository();
    let patch = edits([json!({ "op": "rename", "path": "a.txt", "to": "b.txt" })]);
    let receipt = repo.json(&format!("apply {}", repo.save_patch(patch)));
    let files = json!([
        { "path": "a.txt", "action": "deleted", "hash": null },
        { "path": "b.txt", "action": "added", "hash": blake3::hash(b"one\n").to_string() },
    ]);
    assert_eq!(receipt, json!({ "id": receipt["id"], "files": files, "repeated": false }));
}

#[test]
fn a_folder_outside_git_works_too() {
    let folder = sandbox().mkdir("plain");
    folder.write("f", "one\n");
    let id = folder.apply(change("f", "one", "two")).ok();
    assert_eq!(folder.sh("ls -A; cat f").ok(), "f\ntwo");
    folder.interlock(&format!("kept restore {id}-0")).ok();
    assert_eq!(folder.read("f"), "one\n");
}
