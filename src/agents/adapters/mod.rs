//! One [`Adapter`](super::adapter::Adapter) for each agent. No other code names one.

mod claude;
mod codex;
mod copilot;
mod cursor;
mod gemini;
pub(super) mod generic;
mod opencode;
mod pi;
mod shared;

use super::Agent;

/// Those that `setup` knows.
pub(crate) static ALL: &[Agent] = &[
    &claude::ADAPTER,
    &codex::ADAPTER,
    &gemini::ADAPTER,
    &opencode::ADAPTER,
    &copilot::ADAPTER,
    &pi::ADAPTER,
    &cursor::ADAPTER,
];

/// Any other agent, and editors.
pub(crate) static GENERIC: Agent = &generic::ADAPTER;

/// The JavaScript with which a module calls its hook.
pub(super) const SEND: &str = include_str!("send.js");
