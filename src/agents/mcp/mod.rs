//! The MCP server.
//!
//! It holds no lock between calls, and keeps only the [`pages`] that are yet to be asked for. Every
//! tool but `read` and `more` runs this same program with `--json`, so a tool and its command cannot
//! differ, what a Git hook prints reaches the model, and nothing can touch the protocol's stdin and
//! stdout. A cancelled call is a killed command, which every command survives whole or not at all.

mod answer;
mod call;
pub(super) mod credentials;
mod message;
mod pages;
mod read;
mod tools;
mod transport;

use std::os::fd::AsFd as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CustomRequest, CustomResult,
    ErrorCode, Implementation, InitializeRequestParams, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use self::answer::Answer;
use self::call::Call;
use self::pages::Rests;
use self::transport::Stdio;
use crate::store::presence::is_within;
use crate::{Error, ErrorKind, Result, printable};

const INSTRUCTIONS: &str = "\
Other agents and people may be changing this Git checkout while you work. These tools keep you from \
losing each other's work, and they also work where your sandbox has `.git` read-only. Paths are \
absolute, or relative to the checkout's top folder. Use `commit` in place of `git add` and \
`git commit`, and `undo` in place of `git checkout`, `reset` or `stash`. A failure has a `code`, \
and a `hint` that gives the next step.";

#[derive(Clone)]
pub(crate) struct Server {
    folder: PathBuf,
    actor: Option<String>,
    store: Option<String>,
    rests: Arc<Rests>,
}

impl Server {
    pub(crate) fn new(folder: PathBuf, actor: Option<String>, store: Option<String>) -> Self {
        let actor = actor.or_else(|| std::env::var("INTERLOCK_ACTOR").ok());
        Self { folder, actor: actor.filter(|name| !name.is_empty()), store, rests: Arc::default() }
    }

    /// Returns when stdin has closed and the calls under way have ended.
    pub(crate) fn serve(self) -> Result<()> {
        let not_started = |error| Error::io("start", Path::new("the server"), error);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        let runtime = runtime.map_err(not_started)?;
        let stdio = Stdio::open().map_err(not_started)?;
        runtime.block_on(async {
            match rmcp::serve_server(self, stdio).await {
                Ok(service) => service.waiting().await.map(drop).map_err(broken),
                Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
                Err(error) => Err(broken(error)),
            }
        })
    }

    /// Asked for each call, because an agent's hooks may name it after it has started the server.
    fn actor(&self, call: &[u8]) -> String {
        // The client's id and not the server's, so that the name outlasts a restart of the server.
        let by_client = || format!("mcp-{}", std::os::unix::process::parent_id());
        let is_given =
            |hooked: &String| self.actor.as_ref().is_none_or(|given| is_within(hooked, given));
        let hooked = super::identity::hooked_actor(call).filter(is_given);
        hooked.or_else(|| self.actor.clone()).unwrap_or_else(by_client)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("interlock", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_str(include_str!("tools.json")).map_err(internal)?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = tools::named(&request.name) else {
            let message = format!("there is no tool `{}`", printable::text(&*request.name));
            return Err(ErrorData::invalid_params(message, None));
        };
        let (cancelled, _hangs_up_when_dropped) = std::io::pipe().map_err(internal)?;
        let server = self.clone();
        let page =
            pages::size_for(&context.client_info().map(|client| client.name).unwrap_or_default());
        let work = run_blocking(move || {
            let arguments = request.arguments.unwrap_or_default().into();
            let actor = server.actor(&super::steps::digest(&request.name, &arguments));
            let call = Call::new(&server, actor, page, cancelled.as_fd());
            let answer = call.and_then(|call| tool(&call, arguments)).unwrap_or_else(Answer::from);
            answer.into_result(&server.rests, page)
        });
        match context.ct.run_until_cancelled(work).await {
            Some(result) => Ok(result?.into()),
            None => Err(internal("the call was cancelled")),
        }
    }

    /// The library also sends a known method here, if it cannot parse the parameters.
    async fn on_custom_request(
        &self,
        CustomRequest { method, params, .. }: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        let params = params.unwrap_or_default();
        let error = match &*method {
            "initialize" => serde_json::from_value::<InitializeRequestParams>(params).err(),
            "tools/list" => serde_json::from_value::<PaginatedRequestParams>(params).err(),
            "tools/call" => serde_json::from_value::<CallToolRequestParams>(params).err(),
            _ => return Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, method, None)),
        };
        let reason = error.map(|error| format!(": {error}")).unwrap_or_default();
        Err(ErrorData::invalid_params(format!("wrong parameters for `{method}`{reason}"), None))
    }
}

/// Runs a tool on a thread of its own, where a panic becomes the call's error.
async fn run_blocking(
    tool: impl FnOnce() -> CallToolResult + Send + 'static,
) -> Result<CallToolResult, ErrorData> {
    tokio::task::spawn_blocking(tool).await.map_err(internal)
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

fn broken(error: impl ToString) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("cannot talk to the MCP client: {}", printable::text(error.to_string())),
        "Have an MCP client start `interlock mcp` as a stdio server.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_tool_becomes_an_error() {
        let error = run_blocking(|| panic!("a bug")).await.unwrap_err();
        assert_eq!(error.code, ErrorCode::INTERNAL_ERROR);
        assert!(error.message.contains("a bug"), "{error:?}");
    }
}
