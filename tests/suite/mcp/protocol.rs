//! Every request gets an answer, whatever is wrong with it.

use serde_json::{Value, json};

use super::{serve, write};
use crate::support::*;

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;

/// A call that writes `content`, which is raw JSON. The id comes last, as JavaScript's SDK puts it.
fn call_with(content: &[u8]) -> Vec<u8> {
    let start = br#"{"method":"tools/call","params":{"name":"apply","arguments":{"edits":[
        {"op":"write","path":"f","content":"#;
    let start: Vec<u8> = start.iter().copied().filter(|&byte| byte != b'\n').collect();
    [&start, content, br#"}]}},"jsonrpc":"2.0","id":70}"#].concat()
}

#[test]
fn an_unreadable_request_is_answered_under_its_id_and_changes_nothing() {
    let repo = repository();
    let mut client = serve(&repo);
    let deep = "[".repeat(5000) + &"]".repeat(5000);
    let long = format!("\"{}\"", "x".repeat(17 << 20));
    for (line, code) in [
        (call_with(br#""cut \ud83d""#), PARSE_ERROR),
        (call_with(br#""\ude00 cut""#), PARSE_ERROR),
        (call_with(b"\"caf\xe9\""), PARSE_ERROR),
        (call_with(b"1e999"), PARSE_ERROR),
        (call_with(deep.as_bytes()), PARSE_ERROR),
        (call_with(long.as_bytes()), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":70,"method":"tools/call","params":{"na"#.into(), PARSE_ERROR),
        (br#"{"jsonrpc":"2.0","id":70,"method":"ping"} and more"#.into(), PARSE_ERROR),
        (br#"{"jsonrpc":"1.0","id":70,"method":"ping"}"#.into(), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":70}"#.into(), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":70,"method":7}"#.into(), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":70,"method":"tools/call","params":7}"#.into(), INVALID_REQUEST),
        (br#"{"jsonrpc":"2.0","id":70,"method":"tools/call"}"#.into(), INVALID_PARAMS),
        (br#"{"jsonrpc":"2.0","id":70,"method":"tools/call","params":{}}"#.into(), INVALID_PARAMS),
        (br#"{"jsonrpc":"2.0","id":70,"method":"nonsense"}"#.into(), METHOD_NOT_FOUND),
        (br#"{"jsonrpc":"2.0","id":70,"method":"notifications/x"}"#.into(), METHOD_NOT_FOUND),
    ] {
        client.send_bytes(&line);
        let (reply, shown) = (client.receive(), line[..line.len().min(200)].escape_ascii());
        assert!(reply["id"] == 70 && reply["error"]["code"] == code, "{shown}: {reply}");
    }
    assert_eq!(repo.changes(), "");
    client.send_bytes(&call_with(br#""whole \ud83d\ude00""#));
    assert_eq!(client.receive()["result"]["isError"], false);
    assert_eq!(repo.read("f"), "whole 😀");
    assert_eq!(client.close(), [""; 0]);
}

#[test]
fn a_request_with_a_forbidden_id_or_in_a_batch_is_answered() {
    let repo = repository();
    let mut client = serve(&repo);
    let ping = |id: &Value| json!({ "jsonrpc": "2.0", "id": id, "method": "ping" });
    for id in [json!(1.5), json!(u64::MAX), json!(null), json!([1])] {
        client.send(ping(&id));
        let reply = client.receive();
        assert!(reply["id"] == id && reply["error"]["code"] == INVALID_REQUEST, "{reply}");
    }
    for (line, code) in [("{ not json", PARSE_ERROR), ("7", INVALID_REQUEST)] {
        client.send(line);
        assert_eq!(client.receive()["error"]["code"], code);
    }
    client.send(json!([ping(&json!("a")), ping(&json!("b"))]));
    let replies = client.receive();
    assert_eq!([&replies[0]["id"], &replies[1]["id"]], ["a", "b"]);
    assert_eq!(client.close(), [""; 0]);
}

#[test]
fn notifications_and_responses_get_no_answer_and_a_last_line_needs_no_line_break() {
    let repo = repository();
    let lines = [
        r#"{"jsonrpc":"2.0","id":1,"result":{}}"#,
        r#"{"jsonrpc":"2.0","error":{"code":-32700,"message":"\ud83d"}}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"message":"\ud83d"}}"#,
        "\r",
        "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":2,\"method\":\"ping\"}",
    ];
    repo.home().write("input", lines.join("\n"));
    let replies = repo.sh("interlock mcp < ~/input").ok();
    assert_eq!(replies, r#"{"jsonrpc":"2.0","id":2,"result":{}}"#);
}

#[test]
fn a_reused_id_and_a_call_that_outlasts_stdin_are_answered() {
    let repo = repository();
    let (mut client, _bulk) = (serve(&repo), repo.hold("bulk"));
    let waiting = client.begin("apply", write("new", "x"));
    repo.until_waiters(1);
    client.send(json!({ "jsonrpc": "2.0", "id": waiting, "method": "ping" }));
    assert_eq!(client.receive()["error"]["code"], INVALID_REQUEST);
    let last: Value = serde_json::from_str(&client.close().concat()).unwrap();
    assert_eq!(last["id"], waiting);
    assert!(last["error"]["message"].as_str().unwrap().contains("stdin closed"), "{last}");
    assert!(!repo.has("new"));
}
