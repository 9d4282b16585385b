//! State that actors share: facts, `once`, named locks and claims.
//!
//! On one machine, locks, facts and the results of `once` are files and kernel locks in the state
//! that all worktrees of a repository share, and claims are in SQLite there. With a server, all
//! four are in PostgreSQL. The rules are the same code on both.

pub(crate) mod claims;
mod client;
pub(crate) mod facts;
mod fence;
mod flight;
mod glob;
pub(crate) mod lock;
pub(crate) mod once;
mod permit;
pub(crate) mod task;

pub use claims::Claim;
pub(crate) use client::Client;
pub use facts::{Fact, Facts};
pub use fence::Fence;
pub use flight::SingleFlight;
pub use lock::{Lock, LockGuard, LockOptions, LockRequest};
pub use once::{OnceOptions, Outcome};
pub(crate) use permit::{claimants, permit};
