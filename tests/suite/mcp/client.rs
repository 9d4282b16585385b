//! A bare client, for what the official one would not send.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::support::{PATIENCE, eventually};

pub struct Client {
    server: Child,
    lines: Receiver<String>,
    sent: u64,
}

impl Client {
    pub fn of(mut server: Command) -> Self {
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (heard, lines)) = (server.stdout.take().unwrap(), mpsc::channel());
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().try_for_each(|line| heard.send(line.unwrap()))
        });
        let mut client = Self { server, lines, sent: 0 };
        let us = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": us });
        client.request("initialize", hello);
        assert_eq!(client.receive()["result"]["serverInfo"]["name"], "interlock");
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    pub fn send(&mut self, line: impl std::fmt::Display) {
        self.send_bytes(line.to_string().as_bytes());
    }

    pub fn send_bytes(&mut self, line: &[u8]) {
        self.server.stdin.as_ref().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    /// Returns the request's id.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params }));
        self.sent
    }

    /// Returns the request's id.
    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
    }

    pub fn cancel(&mut self, id: u64) {
        let (method, params) = ("notifications/cancelled", json!({ "requestId": id }));
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).unwrap()).unwrap()
    }

    /// The next line must be its answer.
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: Value, fails: bool) -> Value {
        let id = self.begin(tool, arguments);
        let reply = self.receive();
        assert!(reply["id"] == id && reply["result"]["isError"] == fails, "{reply}");
        let mut answer = reply["result"]["structuredContent"].clone();
        let blocks = &reply["result"]["content"];
        assert_eq!(
            blocks[1]["text"],
            answer.as_object_mut().unwrap().remove("content").unwrap_or_default()
        );
        assert_eq!(blocks[0]["text"], answer.to_string());
        reply["result"]["structuredContent"].clone()
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        self.call(tool, arguments, false)
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value, code: &str) -> Value {
        let answer = self.call(tool, arguments, true);
        assert!(answer["error"]["code"] == code && answer["error"]["hint"].is_string(), "{answer}");
        answer
    }

    /// Returns the lines that were still to come.
    pub fn close(mut self) -> Vec<String> {
        self.server.stdin.take();
        eventually("the server ended", || self.server.try_wait().unwrap().is_some());
        assert!(self.server.wait().unwrap().success());
        self.lines.iter().collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}
