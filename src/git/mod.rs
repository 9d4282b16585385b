//! Runs the real Git under the narrowest guard that its command line needs.
//!
//! [`command_line`], [`classify`] and [`shell_alias`] decide what a command does, [`plan`] turns
//! that into a request to the barrier, and [`run`] carries it out. Inside the section, [`protect`]
//! looks after the uncommitted work that [`risk`] finds at stake.
//!
//! Interlock's own moves of a branch are here too: [`commit`], and [`advance`] for a landing.

pub(crate) mod advance;
mod arguments;
mod classify;
mod command_line;
pub(crate) mod commit;
pub(crate) mod in_use;
mod index_shield;
pub(crate) mod interrupted;
mod leave_out;
mod need;
mod plan;
mod protect;
mod reach;
mod refusals;
mod repository;
mod risk;
mod run;
mod scene;
mod shell_alias;
pub(crate) mod shim;
mod subcommands;
pub(crate) mod worktrees;

pub use commit::{Commit, CommitOptions};
pub use run::Git;
pub(crate) use scene::unfinished;

/// Settles a commit or a landing that died between the index and the ref. `section` holds the index.
pub(crate) fn settle_refs(section: &crate::Section<'_>) -> crate::Result<()> {
    commit::landing::settle(section)?;
    advance::settle(section)
}

pub(crate) fn has_unsettled_refs(state: &crate::repo::state::State) -> bool {
    commit::landing::is_pending(state) || advance::is_pending(state)
}
