//! Workers: commands with a worktree each, one final state, and a queue to land through.
//!
//! **Resource:** a worker's record. **Invariant:** it gets one final state, and its outcome enters
//! the inbox in that same write. Every change is one transaction that reads the record, asks
//! [`lifecycle`] and writes the answer, so of two racing events one is first and the other sees it.
//!
//! There is no daemon. Each worker has a supervisor, which raises a kernel lock before the record
//! exists and never lowers it. So a live record without that lock will never hear from its supervisor
//! again, and whoever sees one stops its [`survivors`] and records it as lost.
//!
//! Nobody polls. A waiter sleeps on the supervisor's lifeline, and whoever changes a record rings the
//! supervisors that must look. A ring that is lost with its ringer is made up for by that ringer's
//! own lifeline, or by the next to look.
//!
//! A worktree is resumed or removed only after its worker has ended, and never while it is being
//! landed. Each of the three begins with a transaction that fails if another is under way.

pub(crate) mod conflicts;
mod contained;
pub(crate) mod control;
pub(crate) mod diff;
mod external;
#[cfg(feature = "cli")]
pub(crate) mod hosted;
pub(crate) mod inbox;
pub(crate) mod land;
pub(crate) mod launch;
mod lifecycle;
pub(crate) mod log;
#[cfg(test)]
mod model;
pub(crate) mod objects;
mod prepared;
mod queue;
mod record;
mod registry;
pub(crate) mod removal;
mod report;
pub(crate) mod retention;
mod settings;
#[cfg(feature = "cli")]
pub(crate) mod supervisor;
mod survivors;
mod table;
mod worktree;

pub use conflicts::Conflict;
pub use diff::WorkerStat;
pub use inbox::Delivery;
pub use land::{LandOptions, Landing, PullRequest, Strategy};
pub use launch::RunOptions;
pub(crate) use registry::Registry;
pub use report::{LandingState, Worker, WorkerState};
pub(crate) use settings::Settings;

/// Holds the worker's id, in its command and all that descends from it.
const VARIABLE: &str = "INTERLOCK_WORKER";
/// The process name of a detached supervisor.
pub(crate) const DETACHED: &std::ffi::CStr = c"interlock-super";

/// The worker that this process runs in.
fn enclosing() -> Option<crate::store::operation::Id> {
    crate::store::operation::Id::parse(&std::env::var(VARIABLE).ok()?)
}
