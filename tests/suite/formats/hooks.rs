//! What an agent's hooks leave between two calls.

use serde_json::json;

use super::{stored, table};
use crate::agents::{Player, owners, write};
use crate::support::*;

#[test]
fn an_agent_goes_on_where_it_was() {
    let repo = stored("hooks-1");
    repo.sh("mkdir ~/.local && mv .git/user ~/.local/state && rm s y").ok();
    let name = table(&repo.json("history"), &["actor"]).remove(0);
    // It has ended, or its last operation would keep it active.
    repo.by("bo", "git restore f").ok();

    repo.interlock("gc").ok();
    for content in ["scanned\n", "young\n"] {
        assert!(repo.has(&format!(".git/interlock/content/{}", blake3::hash(content.as_bytes()))));
    }
    let agent = Player::new(&repo, "claude", "", "one");
    assert!(agent.is_denied(&write("f", "x")).contains("changed by bo since you read it (line 1)"));
    assert_eq!(agent.hook("PostToolBatch", json!({})), json!(null));
    assert_eq!(owners(&repo), format!("{name}: g; nobody: g"));
    repo.by(&name, "undo").ok();
    assert_eq!(repo.read("g"), "unsaved\n");
}

#[test]
fn shell_commands_keep_their_rows_and_an_open_one_gets_its_own() {
    let repo = stored("shell-1");
    assert_eq!(owners(&repo), "ann: likely; bo: f");
    Player::claude(&repo, "cy").hook("PostToolBatch", json!({}));
    let history = repo.json("history");
    let rows =
        ["edit bo/child", "edit ann", "edit ann", "restore null", "found null", "found null"];
    assert_eq!(table(&history, &["kind", "actor"]), rows);
    repo.interlock(&format!("undo {}", history[5]["id"])).ok();
    assert_eq!(repo.read("notes"), "typed\n");
}
