//! Coding agents: their hooks, their settings, and the MCP server.

mod adapter;
pub(crate) mod adapters;
pub(crate) mod hook;
pub(crate) mod identity;
pub(crate) mod mcp;
pub(crate) mod setup;
pub(crate) mod shells;
pub(crate) mod source;
mod steps;
pub(crate) mod traces;

pub(crate) use adapter::Agent;
