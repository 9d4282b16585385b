//! Runs the real Git under the narrowest guard that its command line needs.
//!
//! [`command_line`], [`classify`] and [`shell_alias`] decide what a command does, [`plan`] turns
//! that into a request to the barrier, and [`run`] carries it out.

mod arguments;
mod classify;
mod command_line;
mod index_shield;
pub(crate) mod interrupted;
mod need;
mod plan;
mod reach;
mod repository;
mod run;
mod shell_alias;
pub(crate) mod shim;
mod subcommands;

pub use run::Git;
