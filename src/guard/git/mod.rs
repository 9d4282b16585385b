//! Runs a user's Git command under the narrowest guard that its command line needs.
//!
//! [`command_line`], [`classify`] and [`shell_alias`] decide what a command does, [`plan`] turns
//! that into a request to the barrier, and [`run`] carries it out. Inside the section, [`protect`]
//! looks after the uncommitted work that [`risk`] finds at stake.

mod arguments;
mod classify;
mod command_line;
mod context;
mod leave_out;
mod lookup;
mod need;
mod plan;
mod protect;
mod reach;
mod refusals;
mod risk;
mod run;
mod shell_alias;
pub(crate) mod shim;
mod stash;
mod subcommands;

pub use run::Git;
