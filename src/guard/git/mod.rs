//! Runs a user's Git command under the narrowest lock that it needs, and judges it by what it did.
//!
//! [`command_line`], [`classify`] and [`shell_alias`] pick the lock, [`plan`] turns that into a
//! request to the barrier, and [`run`] carries it out. Inside the section, [`protect`] saves what
//! [`watch`] says, takes a [`snapshot`], runs Git, lets [`check`] compare, and may [`rollback`].

mod arguments;
mod carry_over;
mod check;
mod classify;
mod command_line;
mod commits;
mod context;
mod hints;
mod leave_out;
mod lookup;
mod need;
mod plan;
#[cfg(feature = "cli")]
pub(crate) mod program_copy;
mod protect;
mod reach;
pub(crate) mod recovery;
mod refresh;
mod refusals;
mod rollback;
mod run;
mod sent;
mod shell_alias;
pub(crate) mod shim;
mod snapshot;
mod stash;
mod subcommands;
mod watch;

pub use run::Git;
