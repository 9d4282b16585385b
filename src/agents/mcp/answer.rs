//! What a tool says back.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Map, Value, json};

use super::pages::{self, Rests};
use crate::Error;

/// A JSON object. It is a failure if it has the key `error`.
#[derive(Default)]
pub(super) struct Answer(pub(super) Map<String, Value>);

impl Answer {
    /// From what a command printed under `--json`. A result that is no object goes under `name`.
    pub(super) fn of_command(name: &str, stdout: &[u8], stderr: &[u8]) -> Self {
        let mut answer = match serde_json::from_slice(stdout) {
            Ok(Value::Object(object)) if name.is_empty() => Self(object),
            Ok(other) => Self::default().with(name, other),
            Err(_) => Self::default(),
        };
        let (mut notices, mut output) = (Vec::new(), String::new());
        for line in String::from_utf8_lossy(stderr).lines() {
            // A hook's last line may lack its line break.
            let start = ["{\"error\":{", "{\"notice\":"].iter().find_map(|key| line.rfind(key));
            let ours = start.and_then(|at| Some((at, serde_json::from_str(&line[at..]).ok()?)));
            let (start, mut object): (usize, Map<_, _>) = ours.unwrap_or((line.len(), Map::new()));
            if start > 0 || object.is_empty() {
                output.extend([&line[..start], "\n"]);
            }
            notices.extend(object.remove("notice"));
            answer.0.extend(object.remove_entry("error"));
        }
        answer.0.extend((!output.is_empty()).then(|| ("output".into(), output.into())));
        answer.0.extend((!notices.is_empty()).then(|| ("notices".into(), notices.into())));
        answer
    }

    pub(super) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.to_owned(), value.into());
        self
    }

    pub(super) fn field(&mut self, key: &str) -> Option<&mut Value> {
        self.0.get_mut(key)
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Value> {
        self.0.remove(key)
    }

    pub(super) fn into_result(mut self, rests: &Rests, page: usize) -> CallToolResult {
        // The end of a hook's output is what says why it failed.
        if let Some(Value::String(output)) = self.field("output") {
            let backwards: String = output.chars().rev().take(page).collect();
            let kept = pages::fitting(&backwards, page * 3 / 4);
            output.drain(..output.len() - kept);
        }
        rests.fit(&mut self.0, page);
        // A file's text stands apart and unescaped, so that a model can quote it exactly.
        let content = self.0.remove("content");
        let mut blocks = vec![ContentBlock::text(Value::Object(self.0.clone()).to_string())];
        blocks.extend(content.as_ref().and_then(Value::as_str).map(ContentBlock::text));
        self.0.extend(content.map(|content| ("content".into(), content)));
        let mut result = match self.0.contains_key("error") {
            true => CallToolResult::error(blocks),
            false => CallToolResult::success(blocks),
        };
        result.structured_content = Some(self.0.into());
        result
    }
}

impl From<Error> for Answer {
    fn from(error: Error) -> Self {
        let (code, hint) = (error.kind().code(), error.hint());
        let error = json!({ "code": code, "message": error.to_string(), "hint": hint });
        Self::default().with("error", error)
    }
}
