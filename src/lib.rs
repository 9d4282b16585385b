//! Lets many coding agents, editors and scripts work on one Git repository at once without losing
//! each other's work. There is no daemon and no set-up: the locks are the kernel's, so they hold
//! across threads, tasks and processes, and end with their holder.
//!
//! Wrap a small write in an *edit*, and anything that rewrites the working tree in a *bulk change*.
//! The two never overlap.
//!
//! ```
//! use interlock::{Checkout, ErrorKind};
//!
//! # let folder = tempfile::tempdir()?;
//! # std::fs::create_dir_all(folder.path().join(".git/objects"))?;
//! # std::fs::create_dir(folder.path().join(".git/refs"))?;
//! # unsafe { std::env::set_var("XDG_CACHE_HOME", folder.path().join(".git")) };
//! # std::fs::write(folder.path().join(".git/HEAD"), "")?;
//! let checkout = Checkout::at(folder.path());
//!
//! let edit = checkout.edit()?;
//! std::fs::write(edit.root().join("notes.md"), "safe from `git switch`")?;
//! drop(edit);
//!
//! let bulk = checkout.bulk()?;
//! let elsewhere = std::thread::spawn(move || checkout.edit().map(drop));
//! assert_eq!(elsewhere.join().unwrap().unwrap_err().kind(), ErrorKind::Suspended);
//! drop(bulk);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`Checkout`]. The feature `tokio` adds async entry; the default feature `cli` is only
//! for the `interlock` command. The library installs no signal handler and prints nothing.

#![cfg_attr(test, allow(clippy::disallowed_methods))]

#[cfg(feature = "cli")]
mod agents;
mod apply;
mod barrier;
mod checkout;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod commit;
mod doctor;
mod error;
mod git;
mod guard;
mod history;
mod json;
mod ownership;
mod printable;
#[cfg(feature = "cli")]
mod prove;
mod repo;
mod side;
mod state;
mod store;
mod sys;
mod tracer;
mod trial;
mod workers;

#[cfg(fuzzing)]
#[doc(hidden)]
pub use apply::patch::fuzzing;
pub use apply::{
    Action, ApplyOptions, FileChange, KeptCopy, Plan, Receipt, Recovered, SyncOptions, SyncReport,
    UpdateOptions,
};
#[cfg(feature = "tokio")]
pub use barrier::AsyncGuard;
pub use barrier::{Epoch, Guard, Options, Participant, Refusal, Section, SectionKind, Settler};
pub use checkout::{Checkout, Status};
pub use commit::{Commit, CommitOptions};
pub use doctor::{Finding, Severity};
pub use error::{Error, ErrorKind, Result};
pub use guard::git::Git;
pub use history::{
    BlamedLine, Checkpoint, CheckpointOptions, Collected, Event, Follower, HistoryOptions,
    LineCount, PastVersion, Preview, RestoreOptions, RestoreReport, Restored, Shown, Uncommitted,
    UndoOptions,
};
pub use state::{
    Claim, Fact, Facts, Fence, Lock, LockGuard, LockOptions, LockRequest, OnceOptions, Outcome,
    SingleFlight,
};
pub use trial::TryOptions;
pub use trial::blame::{Cause, Diagnosis};
pub use workers::{
    Conflict, Delivery, LandOptions, Landing, LandingState, PullRequest, RunOptions, Strategy,
    Worker, WorkerStat, WorkerState,
};
