//! Kept copies, keys, plans and the bases of `sync`.

use serde_json::json;

use super::{stored, table};
use crate::support::*;

#[test]
fn kept_copies_come_back_compacted_or_not() {
    let repo = stored("kept-1");
    let copies = repo.json("kept list");
    assert_eq!(table(&copies, &["actor", "path", "attention"]), ["ann f false", "bo f false"]);
    for (id, content) in table(&copies, &["id"]).iter().zip(["123456789", "compacted23456789"]) {
        repo.interlock("kept restore").arg(id).ok();
        assert_eq!(repo.squeezed("f"), content);
    }
}

#[test]
fn a_key_is_still_used_up() {
    let repo = stored("kept-1");
    let patch = r#"{"edits":[{"op":"replace","path":"f","old":"2\n","new":"loose\n"}]}"#;
    repo.home().write("patch", patch);
    let receipt = repo.json("apply --key K ../patch");
    assert_eq!(
        [&receipt["id"], &receipt["repeated"]],
        [&repo.json("history")[1]["id"], &json!(true)]
    );
    repo.home().write("patch", patch.replace("loose", "other"));
    repo.interlock("apply --key K ../patch").run().fails(65, "invalid");
}

#[test]
fn a_plan_applies() {
    let repo = stored("kept-1");
    assert_eq!(repo.json("gc")["dropped"], 0);
    let id = repo.sh("ls .git/interlock/plans").ok();
    repo.interlock("apply --plan").arg(&id).run().fails(73, "stale");

    // An epoch token ends with its folder and its boot. It is the first field of the frame's body.
    let file = format!(".git/interlock/plans/{id}");
    let mut frame = std::fs::read(repo.path.join(&file)).unwrap();
    let (body, check) = frame[13..].split_last_chunk_mut::<8>().unwrap();
    body[4..36].copy_from_slice(repo.token().as_bytes());
    check.copy_from_slice(&blake3::hash(body).as_bytes()[..8]);
    repo.write(&file, frame);
    repo.interlock("apply --plan").arg(&id).ok();
    assert_eq!(repo.squeezed("f"), "compactedlooseplanned456789");
}

#[test]
fn a_sync_goes_on_from_its_base_and_its_conflict() {
    let repo = stored("sync-1");
    assert_eq!(repo.json("gc")["dropped"], 0);
    let offered = repo.json("kept list --attention");
    assert_eq!(table(&offered, &["path"]), ["paper/collides"]);
    assert!(repo.interlock("kept diff").args(table(&offered, &["id"])).ok().contains("theirs"));

    repo.write("paper/merges", "ours\n2\n3\n4\n5\n");
    repo.home().write("outside/merges", "1\n2\n3\n4\ntheirs\n");
    repo.home().write("outside/collides", "theirs\n");
    repo.interlock("sync --name copy --into paper --ours paper/collides ../outside").ok();
    assert_eq!(
        [repo.squeezed("paper/merges"), repo.squeezed("paper/collides")],
        ["ours234theirs", "ours"]
    );
    assert_eq!(repo.json("kept list --attention"), json!([]));
}
