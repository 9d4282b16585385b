//! A model server on loopback that says what the test tells it to, in each maker's protocol.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// The tools of one reply, each with its input. None ends the turn.
pub type Step = Vec<(String, Value)>;

#[derive(Clone, Copy)]
pub enum Protocol {
    Messages,
    Responses,
    Contents,
    Completions,
}

/// A conversation whose first prompt has one of these words gets a script of its own.
pub const LANES: [&str; 3] = ["", "lane-one", "lane-two"];

pub struct Model {
    pub url: String,
    /// They go with [`LANES`].
    pub lanes: Vec<Lane>,
    /// It is the agent's proxy too, and refuses. These are the requests that were meant for others.
    pub strays: Arc<Mutex<Vec<String>>>,
}

pub struct Lane {
    /// For each request: the newest part of the conversation, from the last tool's result on.
    pub heard: Receiver<String>,
    pub say: Sender<Step>,
}

struct Server {
    protocol: Protocol,
    lanes: Vec<(Sender<String>, Mutex<Receiver<Step>>)>,
    strays: Arc<Mutex<Vec<String>>>,
}

impl Model {
    pub fn serve(protocol: Protocol) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let lane = |_| {
            let ((tell, heard), (say, steps)) = (channel(), channel());
            (Lane { heard, say }, (tell, steps.into()))
        };
        let ((lanes, ends), strays) = (LANES.into_iter().map(lane).unzip(), Arc::default());
        let server = Arc::new(Server { protocol, lanes: ends, strays: Arc::clone(&strays) });
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = Arc::clone(&server);
                std::thread::spawn(move || server.answer(&stream));
            }
        });
        Self { url, lanes, strays }
    }
}

impl Server {
    fn answer(&self, mut stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let length =
            |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
        let mut body = vec![0; head.iter().find_map(length).unwrap_or(0)];
        reader.read_exact(&mut body).ok()?;
        if !head.first()?.split(' ').nth(1)?.starts_with('/') {
            self.strays.lock().unwrap().push(head[0].clone());
        }
        let (status, body) = match serde_json::from_slice(&body) {
            Ok(request) if head[0].starts_with("POST /") => ("200 OK", self.reply(&request)?),
            _ => ("404 Not Found", String::new()),
        };
        let head = "content-type: text/event-stream\r\nconnection: close";
        write!(
            stream,
            "HTTP/1.1 {status}\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .ok()
    }

    fn reply(&self, request: &Value) -> Option<String> {
        let turns =
            ["messages", "input", "contents"].iter().find_map(|key| request[key].as_array())?;
        // One without tools is the agent's own, such as for a title.
        let mut step = Vec::new();
        if request["tools"].as_array().is_some_and(|tools| !tools.is_empty()) {
            let is_ours = |turn: &&Value| {
                matches!(turn["role"].as_str(), Some("assistant" | "model"))
                    || turn["type"].as_str().is_some_and(|kind| kind.ends_with("_call"))
            };
            let news: Vec<&Value> = turns.iter().rev().take_while(|turn| !is_ours(turn)).collect();
            let start =
                json!(Vec::from_iter(turns.iter().take_while(|turn| !is_ours(turn)))).to_string();
            let (heard, steps) =
                &self.lanes[LANES.iter().rposition(|word| start.contains(word))?];
            heard.send(json!(news).to_string()).ok()?;
            step = steps.lock().unwrap().recv().ok()?;
        }
        let id = format!("call_{:x}", fastrand::u64(..));
        let events = match self.protocol {
            Protocol::Messages => messages(&id, &request["model"], step),
            Protocol::Responses => responses(&id, step),
            Protocol::Contents => contents(step),
            Protocol::Completions => completions(&id, step),
        };
        let frame = |event: &Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let end = if let Protocol::Completions = self.protocol { "data: [DONE]\n\n" } else { "" };
        Some(events.iter().map(frame).collect::<String>() + end)
    }
}

/// A part for each tool, or else `text`.
fn parts<T>(id: &str, step: Step, text: T, tool: impl Fn(String, String, Value) -> T) -> Vec<T> {
    let numbered = step.into_iter().enumerate();
    let calls = numbered.map(|(index, (name, input))| tool(format!("{id}{index}"), name, input));
    Some(Vec::from_iter(calls)).filter(|calls| !calls.is_empty()).unwrap_or(vec![text])
}

fn messages(id: &str, model: &Value, step: Step) -> Vec<Value> {
    let reason = if step.is_empty() { "end_turn" } else { "tool_use" };
    let text =
        (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": "done" }));
    let blocks = parts(id, step, text, |id, name, input| {
        (
            json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
        )
    });
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let message = json!({ "id": id, "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage });
    let mut events = vec![json!({ "type": "message_start", "message": message })];
    for (index, (block, delta)) in blocks.into_iter().enumerate() {
        events.extend([
            json!({ "type": "content_block_start", "index": index, "content_block": block }),
            json!({ "type": "content_block_delta", "index": index, "delta": delta }),
            json!({ "type": "content_block_stop", "index": index }),
        ]);
    }
    events.extend([
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]);
    events
}

fn responses(id: &str, step: Step) -> Vec<Value> {
    let text = json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "done" }] });
    let items = parts(id, step, text, |id, name, input| {
        if input.is_string() {
            return json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input });
        }
        let (namespace, name) =
            name.split_once('.').map_or((None, &*name), |(space, name)| (Some(space), name));
        json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
    });
    let mut events = vec![json!({ "type": "response.created", "response": { "id": id } })];
    events.extend(
        items.iter().map(|item| json!({ "type": "response.output_item.done", "item": item })),
    );
    events.push(json!({ "type": "response.completed", "response": { "id": id } }));
    events
}

fn contents(step: Step) -> Vec<Value> {
    let call = |_, name, input| json!({ "functionCall": { "name": name, "args": input } });
    let parts = parts("", step, json!({ "text": "done" }), call);
    vec![
        json!({ "candidates": [{ "content": { "role": "model", "parts": parts }, "finishReason": "STOP" }] }),
    ]
}

fn completions(id: &str, step: Step) -> Vec<Value> {
    let reason = if step.is_empty() { "stop" } else { "tool_calls" };
    let mut deltas = parts(id, step, json!({ "content": "done" }), |id, name, input| {
        let call = match input {
            Value::String(_) => {
                json!({ "id": id, "type": "custom", "custom": { "name": name, "input": input } })
            }
            _ => {
                json!({ "id": id, "type": "function", "function": { "name": name, "arguments": input.to_string() } })
            }
        };
        json!({ "tool_calls": [call] })
    });
    for (index, delta) in deltas.iter_mut().enumerate() {
        delta["role"] = "assistant".into();
        if let Some(calls) = delta.get_mut("tool_calls") {
            calls[0]["index"] = index.into();
        }
    }
    let chunk = |delta: Value, reason: Option<&str>| {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": reason });
        json!({ "id": id, "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice] })
    };
    deltas
        .into_iter()
        .map(|delta| chunk(delta, None))
        .chain([chunk(json!({}), Some(reason))])
        .collect()
}
