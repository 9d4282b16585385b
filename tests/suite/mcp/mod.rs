mod annotations;
mod client;
mod protocol;

use serde_json::{Value, json};

use self::client::Client;
use crate::support::*;

fn serve(repo: &Dir) -> Client {
    Client::of(repo.by("ann", "mcp"))
}

fn write(path: &str, content: &str) -> Value {
    json!({ "edits": [{ "op": "write", "path": path, "content": content, "expect": null }] })
}

#[test]
fn the_official_client_drives_every_tool_in_both_eras() {
    let Some(python) = std::env::var_os("INTERLOCK_TEST_PYTHON") else {
        return skip("the official MCP client, as INTERLOCK_TEST_PYTHON is not set");
    };
    for era in [["legacy", "2025-11-25"], ["auto", "2026-07-28"]] {
        let script = ["-c", include_str!("official_client.py")];
        let driven = project().command(&python).args(script).args(era).ok();
        assert_eq!(
            driven,
            "status read apply claim release checkpoint undo restore history show blame commit try land conflicts facts inbox more"
        );
    }
}

#[test]
fn the_actor_is_the_flag_else_the_variable_else_named_after_the_client() {
    let repo = repository();
    let you = |server| Client::of(server).ok("status", json!({}))["you"].clone();
    assert_eq!(you(repo.by("ann", "mcp --as bob")), "bob");
    assert_eq!(you(repo.by("ann", "mcp")), "ann");
    assert_eq!(you(repo.interlock("mcp")), format!("mcp-{}", std::process::id()));
}

#[test]
fn a_whole_file_is_only_written_over_what_was_read() {
    let repo = repository();
    repo.sh("mkdir below && ln -s a.txt link").ok();
    let mut client = serve(&repo.at("below"));
    client.fails("apply", write("a.txt", "blind"), "stale");
    let mut write_after_reading = |path: &str, meanwhile: &str, code: Option<&str>| {
        let (read, mut edits) = (client.ok("read", json!({ "path": path })), write(path, path));
        edits["edits"][0]["expect"] = read["hash"].clone();
        repo.sh(meanwhile).ok();
        match code {
            Some(code) => client.fails("apply", edits, code),
            None => client.ok("apply", edits),
        }
    };
    write_after_reading("a.txt", "echo theirs > a.txt", Some("stale"));
    write_after_reading("new", "echo theirs > new", Some("stale"));
    assert_eq!(repo.read("a.txt") + &repo.read("new"), "theirs\ntheirs\n");
    for path in ["a.txt", "link", "newer", &format!("{}/a.txt", repo.text())] {
        write_after_reading(path, "", None);
        assert_eq!(repo.read(path), path);
    }
}

#[test]
fn read_stays_in_the_checkout_and_never_blocks() {
    let repo = repository();
    repo.sh("mkfifo pipe && mkdir folder && ln -s ../.gitconfig out").ok();
    let mut client = serve(&repo);
    for path in ["../.gitconfig", "out", ".git/config", "pipe", "folder", ""] {
        client.fails("read", json!({ "path": path }), "invalid");
    }
}

#[test]
fn read_pages_through_any_file() {
    let repo = repository();
    let long: String = (0..30_000).map(|line| format!("é{line}\r\n")).collect::<String>() + "end";
    repo.write("long", &long);
    repo.write("wide", "€".repeat(100_000) + "\nnext\n");
    repo.write("latin", b"caf\xe9");
    repo.write("binary", b"a\0b");
    repo.write("empty", "");
    let mut client = serve(&repo);
    let (mut text, mut offset) = (String::new(), json!(1));
    while !offset.is_null() {
        let page = client.ok("read", json!({ "path": "long", "offset": offset }));
        assert_eq!(page["hash"], blake3::hash(long.as_bytes()).to_string());
        assert!(page["lines"] == 30_001 && page["lossy"].is_null());
        text += page["content"].as_str().unwrap();
        offset = page["next_offset"].clone();
    }
    assert!(text == long);

    let mut read = |path: &str| client.ok("read", json!({ "path": path }));
    let wide = read("wide");
    assert!(wide["left_out"].is_array() && wide["next_offset"] == 2 && wide["lossy"].is_null());
    assert_eq!(read("latin")["lossy"], true);
    assert!(read("binary")["binary"] == true && read("binary")["content"].is_null());
    assert!(read("empty")["content"] == "" && read("empty")["lines"] == 0);
    let past = client.ok("read", json!({ "path": "long", "offset": u64::MAX, "limit": u64::MAX }));
    assert_eq!(past["content"], "");
}

#[test]
fn bad_calls_are_answered_and_change_nothing() {
    let repo = repository();
    let mut client = serve(&repo);
    for (tool, arguments, code) in [
        ("read", json!({}), "usage"),
        ("read", json!({ "path": "a.txt", "offset": 0 }), "usage"),
        ("status", json!({ "verbose": true }), "usage"),
        ("apply", json!({}), "usage"),
        ("apply", json!({ "patch": "nonsense" }), "invalid"),
        ("apply", write("../outside", ""), "invalid"),
        ("claim", json!({ "globs": [] }), "usage"),
        ("claim", json!({ "globs": ["a"], "ttl": "soon" }), "usage"),
        ("checkpoint", json!({ "action": "restore" }), "usage"),
        ("undo", json!({ "id": "--help" }), "invalid"),
        ("commit", json!({ "message": "a\0b" }), "invalid"),
        ("facts", json!({ "action": "put", "key": "k", "value": "x".repeat(1 << 22) }), "invalid"),
    ] {
        client.fails(tool, arguments, code);
    }
    client.begin("no-such-tool", json!({}));
    assert_eq!(client.receive()["error"]["code"], -32602);
    client.send("{ not json");
    let last = client.begin("status", json!({}));
    while client.receive()["id"] != last {}
    assert_eq!(repo.changes(), "");
    assert_eq!(repo.interlock("mcp").ok(), "");
}

#[test]
fn a_hooks_words_reach_the_model_and_not_the_protocol() {
    let repo = repository();
    repo.script(".git/hooks/pre-commit", "cat; echo out; printf 'line 3 is too long' >&2; exit 1");
    let mut client = serve(&repo);
    client.ok("apply", write("new", "x"));
    let refusal = client.fails("commit", json!({ "message": "m" }), "hook_failed");
    assert_eq!(refusal["output"], "out\nline 3 is too long\n");
    repo.script(".git/hooks/pre-commit", r#"echo '{"error":{"code":"lint"}}'"#);
    assert_eq!(client.ok("commit", json!({ "message": "m" }))["files"], json!(["new"]));
    assert_eq!(client.close(), [""; 0]);
}

#[test]
fn long_lists_are_cut_and_say_so() {
    let repo = repository();
    repo.sh("seq 250 | xargs touch").ok();
    let status = serve(&repo).ok("status", json!({}));
    assert_eq!(status["unowned"].as_array().unwrap().len(), 200);
    assert_eq!(status["left_out"], json!(["the last 50 items of `unowned`"]));
}

#[test]
fn the_inbox_takes_no_more_than_it_shows() {
    let repo = repository();
    repo.sh("for n in $(seq 12); do interlock run --in-place -- true; done").ok();
    let mut client = serve(&repo);
    let mut take = || client.ok("inbox", json!({}))["outcomes"].as_array().unwrap().len();
    assert_eq!([take(), take(), take()], [10, 2, 0]);
}

#[test]
fn a_call_that_waits_holds_up_no_other() {
    let repo = repository();
    let (mut client, bulk) = (serve(&repo), repo.hold("--as bob bulk"));
    let waiting = [("apply", write("new", "x")), ("read", json!({ "path": "a.txt" }))];
    let waiting = waiting.map(|(tool, arguments)| client.begin(tool, arguments));
    repo.until_waiters(2);
    assert_eq!(client.ok("status", json!({}))["waiters"][1]["actor"], "ann");
    repo.write("a.txt", "switched");
    bulk.release();
    let mut replies = [client.receive(), client.receive()];
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.each_ref().map(|reply| reply["id"].as_u64().unwrap()), waiting);
    assert_eq!(replies[1]["result"]["content"][1]["text"], "switched");
    assert_eq!(repo.read("new"), "x");

    repo.set("interlock.wait", "50ms");
    let _bulk = repo.hold("--as bob bulk");
    assert!(client.fails("apply", write("late", ""), "timeout").to_string().contains("bob"));
}

#[test]
fn a_cancelled_call_gives_up_its_place_and_gets_no_answer() {
    let repo = repository();
    let (mut client, bulk) = (serve(&repo), repo.hold("bulk"));
    let waiting = client.begin("apply", write("new", "x"));
    repo.until_waiters(1);
    let pid = repo.json("status")["waiters"][0]["pid"].clone();
    let started = std::time::Instant::now();
    client.cancel(waiting);
    eventually("the command ended", || is_reaped(&pid.to_string()));
    assert!(started.elapsed().as_secs() < 25, "it only ended by its own deadline");
    bulk.release();
    assert_eq!(client.close(), [""; 0]);
    assert!(!repo.has("new"));
}

#[cfg(debug_assertions)]
#[test]
fn a_call_that_is_cancelled_halfway_leaves_no_half_change() {
    let repo = repository();
    let (gate, mut server) = (repo.gate("halfway"), repo.by("ann", "mcp"));
    let once = format!("mkdir ../stopped 2> /dev/null || exit 0\n{gate}");
    repo.home().script("bin/stop-once", &once);
    server.env("INTERLOCK_FAULT", "run place#2 stop-once");
    let mut client = Client::of(server);
    let add = |name| json!({ "op": "write", "path": name, "content": name });
    let halfway = client.begin("apply", json!({ "edits": [add("first"), add("second")] }));
    gate.reached();
    assert_ne!(repo.has("first"), repo.has("second"));
    client.cancel(halfway);
    assert_eq!(client.close(), [""; 0]);
    assert_eq!(repo.has("first"), repo.has("second"));
}

#[test]
fn where_git_is_read_only_the_command_names_the_tool() {
    let repo = unprivileged_sandbox().init("repo");
    repo.edit_as("ann", "a.txt", "echo two >> a.txt");
    repo.sh("chmod -R a-w .git").ok();
    for (command, tool) in [
        ("commit -m m", "commit"),
        ("git commit -am m", "commit"),
        ("update a.txt -- rev", "apply"),
        ("checkpoint save", "checkpoint"),
        ("undo", "undo"),
        ("claim a.txt", "claim"),
        ("facts put k v", "facts"),
    ] {
        let said = repo.by("ann", command).run().fails(74, "read_only");
        assert!(said.contains("MCP") && said.contains(&format!("`{tool}`")), "{said}");
    }
    assert_eq!(serve(&repo).ok("read", json!({ "path": "a.txt" }))["content"], "one\ntwo\n");
    repo.sh("chmod -R u+w .git").ok();
}

#[test]
fn a_cursor_gives_the_rest_once() {
    let repo = repository();
    repo.sh("seq 250 | xargs touch").ok();
    let mut client = serve(&repo);
    let cursor = json!({ "cursor": client.ok("status", json!({}))["more"] });
    repo.git("clean -f");
    let rest = client.ok("more", cursor.clone());
    assert!(rest["unowned"].as_array().unwrap().len() == 50 && rest["more"].is_null(), "{rest}");
    client.fails("more", cursor, "invalid");
}
