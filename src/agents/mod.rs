//! Coding agents: their hooks, their settings, and the MCP server.

pub(crate) mod hook;
pub(crate) mod identity;
mod kind;
pub(crate) mod mcp;
pub(crate) mod setup;
pub(crate) mod shells;
mod steps;

pub(crate) use kind::Agent;
