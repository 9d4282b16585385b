//! Coding agents: their hooks, their settings, and the MCP server.

#[allow(dead_code)]
pub(crate) mod identity;
#[allow(dead_code)]
mod kind;
pub(crate) mod mcp;

pub(crate) use kind::Agent;
