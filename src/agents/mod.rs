//! Coding agents: their hooks, their settings, and the MCP server.

pub(crate) mod mcp;
