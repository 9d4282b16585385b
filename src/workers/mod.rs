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
//! A worktree is its live worker's alone. Afterwards it is resumed, landed or removed, and each of
//! these begins with a transaction that fails if another is under way.

mod bounded;
pub(crate) mod control;
pub(crate) mod diff;
pub(crate) mod inbox;
mod include;
pub(crate) mod land;
pub(crate) mod launch;
mod lifecycle;
pub(crate) mod log;
#[cfg(test)]
mod model;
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

pub use inbox::Delivery;
pub use land::{LandOptions, Landing};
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

/// The pause before retry `number`, from 1: between half and all of `first`, doubled each time up to
/// a minute.
fn jittered(first: std::time::Duration, number: u32) -> std::time::Duration {
    let longest = first.max(std::time::Duration::from_secs(60));
    let full = first.saturating_mul(1 << number.saturating_sub(1).min(20)).min(longest);
    full.mul_f64(0.5 + fastrand::Rng::with_seed(crate::sys::host::random()).f64() / 2.0)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::time::Duration;

    #[test]
    fn pauses_double_up_to_a_minute_and_differ() {
        for (number, full) in [(1, 1), (2, 2), (4, 8), (7, 60), (u32::MAX, 60)] {
            let full = Duration::from_secs(full);
            let pauses: HashSet<Duration> =
                (0..50).map(|_| super::jittered(Duration::from_secs(1), number)).collect();
            assert!(
                pauses.len() > 40 && pauses.iter().all(|pause| (full / 2..=full).contains(pause))
            );
        }
    }
}
