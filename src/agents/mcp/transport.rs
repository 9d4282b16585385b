//! The protocol on stdin and stdout.
//!
//! Every request gets one answer, unless the client cancels it. The library's own transport cannot
//! promise that, because it drops the lines that it cannot parse.

use std::collections::HashSet;
use std::io::{self, Write as _};

use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use super::message::{self, Incoming};

pub(super) struct Stdio {
    messages: mpsc::Receiver<Box<ClientJsonRpcMessage>>,
    unanswered: HashSet<RequestId>,
}

impl Stdio {
    pub(super) fn open() -> io::Result<Self> {
        let (sender, messages) = mpsc::channel(1);
        std::thread::Builder::new().spawn(move || forward_stdin(&sender))?;
        Ok(Self { messages, unanswered: HashSet::new() })
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        if let Some(id) = answered {
            self.unanswered.remove(id);
        }
        let written = start_writing(message);
        async { written.await? }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let message = *self.messages.recv().await?;
            match &message {
                // The library would drop the second of two answers with the same id.
                JsonRpcMessage::Request(request) if !self.unanswered.insert(request.id.clone()) => {
                    let reason = "a request with this id is still running. Use a new id.";
                    let error = ErrorData::invalid_request(reason, None);
                    start_writing(JsonRpcMessage::error(error, Some(request.id.clone())));
                    continue;
                }
                JsonRpcMessage::Notification(notice) => {
                    if let ClientNotification::CancelledNotification(cancel) = &notice.notification
                        && let Some(id) = &cancel.params.request_id
                    {
                        self.unanswered.remove(id);
                    }
                }
                _ => {}
            }
            return Some(message);
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        let reason =
            "the call was stopped because stdin closed. It took effect whole or not at all.";
        for id in std::mem::take(&mut self.unanswered) {
            let error = ErrorData::internal_error(reason, None);
            start_writing(JsonRpcMessage::error(error, Some(id))).await??;
        }
        Ok(())
    }
}

/// Returns when either side has hung up.
fn forward_stdin(server: &mpsc::Sender<Box<ClientJsonRpcMessage>>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    while let Some(incoming) = message::read(&mut stdin)? {
        match incoming {
            Incoming::Message(message) => {
                server.blocking_send(message).map_err(io::Error::other)?
            }
            Incoming::Refusal(error) => write_line(&error)?,
            Incoming::Nothing => {}
        }
    }
    Ok(())
}

/// The write goes on if the handle is dropped, so no line is left half written.
fn start_writing(message: ServerJsonRpcMessage) -> JoinHandle<io::Result<()>> {
    spawn_blocking(move || write_line(&serde_json::to_string(&message)?))
}

fn write_line(json: &str) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{json}")
}
