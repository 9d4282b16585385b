//! Keeps one actor's step from destroying or taking another's work, and records what it did.
//!
//! A step is a Git command ([`git`]), a call of an agent's own tool ([`tools`]) or an [`edit`] of
//! named paths. One that may discard work gets a checkpoint first, from [`safeguard`].

pub(crate) mod edit;
pub(crate) mod git;
pub(crate) mod in_use;
pub(crate) mod safeguard;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod tools;

use crate::history::gc::{self, Collected, Pace};
use crate::repo::paths::RepoPaths;

/// Applies retention now. What agents' open tool calls need is kept.
pub(crate) fn collect(repo: &RepoPaths, pace: Pace) -> crate::Result<Collected> {
    gc::collect(repo, pace, tools::sweep)
}

/// Applies retention if an hour has passed or much has been stored.
pub(crate) fn collect_if_due(repo: &RepoPaths) {
    if gc::is_due(repo) {
        // A failure shows when `gc` is run by hand, and the next writer tries again.
        let _ = collect(repo, Pace::InPassing);
    }
}
