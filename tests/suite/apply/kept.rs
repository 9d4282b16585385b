//! Kept copies.

use std::io::Write as _;

use super::*;

#[test]
fn a_copy_is_listed_compared_and_restored_and_that_keeps_a_copy_too() {
    let repo = repository();
    repo.chmod("a.txt", 0o600);
    let id = repo.with_patch("--as agent apply", change("a.txt", "one", "two")).ok() + "-0";
    let listed = repo.json("kept list");
    let copy = json!({ "id": id, "path": "a.txt", "time": listed[0]["time"], "actor": "agent", "attention": false });
    assert_eq!(listed, json!([copy]));
    assert!(repo.interlock(&format!("kept diff {id}")).ok().ends_with("-two\n+one"));

    repo.sh("echo later >> a.txt; chmod 644 a.txt").ok();
    let restore = repo.interlock(&format!("kept restore {id}")).ok();
    assert_eq!(repo.sh("stat -c %a a.txt; cat a.txt").ok(), "600\none");
    repo.interlock(&format!("kept restore {restore}-0")).ok();
    assert_eq!(repo.read("a.txt"), "two\nlater\n");
}

#[test]
fn a_deleted_file_comes_back_with_its_folder_but_not_during_a_bulk_change() {
    let repo = repository();
    repo.write("d/file", "precious");
    repo.apply(edits([json!({ "op": "delete", "path": "d/file" })])).ok();
    let restore = format!("kept restore {}", repo.json("kept list")[0]["id"]);
    let bulk = repo.hold("bulk");
    repo.interlock(&restore).run().fails(75, "suspended");
    bulk.release();
    repo.interlock(&restore).ok();
    assert_eq!(repo.read("d/file"), "precious");
}

#[test]
fn a_write_through_an_old_descriptor_needs_attention_until_it_is_dismissed() {
    let repo = repository();
    let mut held = std::fs::File::options().append(true).open(repo.path.join("a.txt")).unwrap();
    let outcome = repo.apply(change("a.txt", "one", "two")).run();
    assert_eq!(outcome.stderr.contains("still has the old a.txt open"), !POSIX);
    assert!(repo.attention().is_empty());
    held.write_all(b"late\n").unwrap();
    let id = outcome.ok() + "-0";
    assert_eq!(repo.attention(), [id.as_str()]);
    assert!(repo.interlock("doctor").run().stdout.contains("need attention: 1"));
    repo.interlock(&format!("kept dismiss {id}")).ok();
    assert!(repo.attention().is_empty());
    assert!(repo.interlock(&format!("kept diff {id}")).ok().contains("+late"));
}

#[test]
fn an_unknown_copy_is_invalid() {
    let repo = repository();
    let id = repo.apply(change("a.txt", "one", "two")).ok();
    for unknown in [
        id.clone(),
        format!("{id}-1"),
        format!("{id}-done"),
        format!("{id}-../../log"),
        "x-0".into(),
    ] {
        for action in ["diff", "restore", "dismiss"] {
            repo.interlock(&format!("kept {action} {unknown}")).run().fails(65, "invalid");
        }
    }
}
