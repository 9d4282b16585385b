//! Reads the client's messages, one a line, and words the error for each request that is unreadable.
//!
//! A client waits until an answer carries its request's id. So the id is looked for even in a line
//! that is not valid JSON or UTF-8, or that is too long to keep.

use std::fmt;
use std::io::{self, BufRead, Read};

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, JsonRpcRequest};
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserializer as _, Serialize};
use serde_json::value::RawValue;

const MAX_LINE_BYTES: usize = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// What one line from the client calls for.
pub(super) enum Incoming {
    /// A request or a notification for the server.
    Message(Box<ClientJsonRpcMessage>),
    /// An error for the client, as JSON.
    Refusal(String),
    Nothing,
}

/// Returns `None` at the end of the input.
pub(super) fn read(input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
    let mut line = Vec::new();
    if input.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
        return Ok(None);
    }
    let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line);
    if line.len() < MAX_LINE_BYTES || line.ends_with(b"\n") {
        return Ok(Some(parse(text.trim_ascii())));
    }
    let mut rest = RestOfLine { input, has_ended: false };
    let envelope = Envelope::scan(io::BufReader::new(text.chain(&mut rest)));
    io::copy(&mut rest, &mut io::sink())?;
    let message = "the request is longer than 16 MiB. Split it into smaller ones.";
    Ok(Some(envelope.refuse(ErrorData::invalid_request(message, None))))
}

fn parse(line: &[u8]) -> Incoming {
    if line.is_empty() {
        return Incoming::Nothing;
    }
    if let Ok(batch) = serde_json::from_slice::<Vec<&RawValue>>(line)
        && !batch.is_empty()
    {
        return refuse_batch(&batch);
    }
    let envelope = Envelope::scan(line);
    if envelope.is_response {
        // This server asks the client nothing.
        return Incoming::Nothing;
    }
    // The general parser would take a request with a bad id for a notification.
    let message = match envelope.id {
        Some(_) => serde_json::from_slice::<JsonRpcRequest<_>>(line).map(JsonRpcMessage::Request),
        None => serde_json::from_slice(line).map(JsonRpcMessage::Notification),
    };
    match message {
        Ok(message) => Incoming::Message(Box::new(message)),
        Err(error) if error.is_data() => {
            let message = format!("this is no valid request: {error}");
            envelope.refuse(ErrorData::invalid_request(message, None))
        }
        Err(error) => {
            let message = format!(
                "the request is not valid JSON: {error}. \
                 Send it again as UTF-8, with no half of a surrogate pair."
            );
            envelope.refuse(ErrorData::parse_error(message, None))
        }
    }
}

fn refuse_batch(batch: &[&RawValue]) -> Incoming {
    let message = "batches are not supported. Send each request on a line of its own.";
    let mut errors = Vec::new();
    for member in batch {
        let envelope = Envelope::scan(member.get().as_bytes());
        if let Incoming::Refusal(error) = envelope.refuse(ErrorData::invalid_request(message, None))
        {
            errors.push(error);
        }
    }
    if errors.is_empty() {
        return Incoming::Nothing;
    }
    Incoming::Refusal(format!("[{}]", errors.join(",")))
}

/// The top-level members of a message that say whether it needs an answer.
#[derive(Default)]
struct Envelope {
    /// Kept as it was written, so that the client recognizes even an id that MCP forbids.
    id: Option<Box<RawValue>>,
    has_method: bool,
    is_response: bool,
    is_complete: bool,
}

impl Envelope {
    /// Keeps what it has found before any syntax error. It does not decode the other members, so
    /// neither bad text nor deep nesting in them stops it.
    fn scan(json: impl Read) -> Self {
        let mut envelope = Self::default();
        let scanned = serde_json::Deserializer::from_reader(json).deserialize_map(&mut envelope);
        envelope.is_complete = scanned.is_ok();
        envelope.is_response &= !envelope.has_method;
        envelope
    }

    /// JSON-RPC forbids an answer to a notification or a response.
    fn refuse(&self, error: ErrorData) -> Incoming {
        #[derive(Serialize)]
        struct Response<'a> {
            jsonrpc: &'static str,
            #[serde(skip_serializing_if = "Option::is_none")]
            id: Option<&'a RawValue>,
            error: ErrorData,
        }

        let is_notification = self.is_complete && self.has_method && self.id.is_none();
        if is_notification || self.is_response {
            return Incoming::Nothing;
        }
        let response = Response { jsonrpc: "2.0", id: self.id.as_deref(), error };
        serde_json::to_string(&response).map_or(Incoming::Nothing, Incoming::Refusal)
    }
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.has_method |= key == "method";
            self.is_response |= key == "result" || key == "error";
            if key == "id" {
                self.id = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

/// Reads through the next line break and no further.
struct RestOfLine<'a, R> {
    input: &'a mut R,
    has_ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        }
        let available = self.input.fill_buf()?;
        let end = memchr::memchr(b'\n', available).map_or(available.len(), |at| at + 1);
        let length = (&available[..end]).read(buffer)?;
        self.has_ended = buffer[..length].ends_with(b"\n");
        self.input.consume(length);
        Ok(length)
    }
}
