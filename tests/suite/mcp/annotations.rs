//! A client runs the server outside its sandbox, and goes by the annotations to ask the user first.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{serve, write};
use crate::support::*;

/// Makes every program that Git can be configured to run leave the file `ran` in the home.
fn install_project_code(repo: &Dir) {
    for hook in ["pre-commit", "post-commit", "post-index-change", "reference-transaction"] {
        repo.script(&format!(".git/hooks/{hook}"), ": > ~/ran");
    }
    repo.write(".git/info/attributes", "* filter=mark diff=mark merge=mark\n");
    repo.set("core.fsmonitor", ": > ~/ran; false");
    repo.set("filter.mark.clean", ": > ~/ran; cat");
    repo.set("filter.mark.smudge", ": > ~/ran; cat");
    repo.set("diff.mark.textconv", ": > ~/ran; cat");
    repo.set("merge.mark.driver", ": > ~/ran; false");
}

/// Leaves a worker whose `--notify` command is run by whoever finds that its supervisor has died.
fn lose_a_worker(repo: &Dir, name: &str) {
    let gate = repo.gate(name);
    let id = repo.wrap("run --in-place --detach --notify ': > ~/ran'", &gate.to_string()).ok();
    gate.reached();
    let pid = repo.json(&format!("worker show {id}"))["pid"].as_i64().unwrap();
    signal(pid as u32, Signal::KILL);
    eventually("the supervisor is dead", || !is_running(&pid.to_string()));
}

#[test]
fn every_tool_that_runs_the_projects_code_makes_the_client_ask() {
    let repo = repository();
    repo.git("branch side");
    install_project_code(&repo);
    let mut client = serve(&repo);
    client.request("tools/list", json!({}));
    let tools = client.receive()["result"]["tools"].as_array().unwrap().clone();
    let names = |keep: fn(&Value) -> bool| -> BTreeSet<&str> {
        let kept = tools.iter().filter(|tool| keep(&tool["annotations"]));
        kept.map(|tool| tool["name"].as_str().unwrap()).collect()
    };

    let checkpoint = repo.interlock("checkpoint save").ok();
    let (mut called, mut ran_code) = (BTreeSet::new(), BTreeSet::new());
    for (tool, arguments) in [
        ("status", json!({})),
        ("read", json!({ "path": "a.txt" })),
        ("claim", json!({ "globs": ["new"] })),
        ("apply", write("new", "x")),
        ("release", json!({})),
        ("checkpoint", json!({ "action": "save" })),
        ("history", json!({ "paths": ["new"] })),
        ("show", json!({ "id": checkpoint })),
        ("blame", json!({ "path": "new" })),
        ("restore", json!({ "paths": ["a.txt"], "at": checkpoint })),
        ("try", json!({ "command": "true" })),
        ("conflicts", json!({})),
        ("land", json!({ "message": "m", "onto": "side" })),
        ("commit", json!({ "message": "m" })),
        ("undo", json!({})),
        ("facts", json!({ "action": "put", "key": "k", "value": "v" })),
        ("inbox", json!({})),
    ] {
        lose_a_worker(&repo, tool);
        repo.sh("rm -f ~/ran").ok();
        client.ok(tool, arguments);
        called.insert(tool);
        if repo.home().has("ran") {
            ran_code.insert(tool);
        }
    }
    // It only hands out what another call has left.
    client.fails("more", json!({ "cursor": "none" }), "invalid");
    called.insert("more");
    assert_eq!(called, names(|_| true));
    assert!(ran_code.is_superset(&["commit", "inbox", "status"].into()), "{ran_code:?}");
    let asks_first = names(|hints| {
        hints["readOnlyHint"] != true
            && hints["destructiveHint"] == true
            && hints["openWorldHint"] == true
    });
    assert!(ran_code.is_subset(&asks_first), "{ran_code:?} ran code, and {asks_first:?} ask");
}

#[cfg(debug_assertions)]
#[test]
fn a_read_that_finishes_a_killed_restore_runs_no_hook() {
    let repo = repository();
    repo.sh("echo staged > a.txt; git add a.txt").ok();
    let id = repo.interlock("checkpoint save").ok();
    repo.script(".git/hooks/post-index-change", ": > ~/ran");
    repo.set("core.fsmonitor", ": > ~/ran; false");
    let mut client = serve(&repo);
    let mut has_staged = false;
    for step in 1.. {
        repo.git("reset -q --hard");
        let mut restore = repo.interlock(&format!("checkpoint restore {id}"));
        if restore.env("INTERLOCK_FAULT", format!("kill {step}")).run().code().is_some() {
            break;
        }
        let before = repo.git("show :a.txt");
        repo.sh("rm -f ~/ran").ok();
        client.ok("read", json!({ "path": "a.txt" }));
        assert!(!repo.home().has("ran"), "step {step}");
        has_staged |= repo.git("show :a.txt") != before;
    }
    assert!(has_staged);
}
