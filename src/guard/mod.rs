//! Keeps one actor's step from destroying or taking another's work, and records what it did.
//!
//! A step is a Git command ([`git`]), a call of an agent's own tool ([`tools`]) or an [`edit`] of
//! named paths. One that may discard work gets a checkpoint first, from [`safeguard`].

pub(crate) mod edit;
pub(crate) mod git;
pub(crate) mod in_use;
pub(crate) mod losses;
mod rule;
pub(crate) mod safeguard;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod shell;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod tools;

use crate::barrier::Caller;
use crate::history::gc::{self, Collected, Pace};
use crate::ownership::upkeep;
use crate::repo::paths::RepoPaths;

/// Applies retention now. What agents' open tool calls need is kept.
pub(crate) fn collect(
    repo: &RepoPaths,
    caller: &Caller,
    limit: Option<u64>,
) -> crate::Result<Collected> {
    let (collected, notice) = gc::collect(repo, Pace::ByHand { limit }, tools::sweep)?;
    notice.inspect(|notice| caller.tell(notice));
    Ok(collected)
}

/// What a writer does on its way out: it folds ownership and applies retention, if either is due.
pub(crate) fn tidy_up(repo: &RepoPaths, caller: &Caller) {
    fold_if_due(repo);
    collect_if_due(repo, true).inspect(|notice| caller.tell(notice));
}

pub(crate) fn fold_if_due(repo: &RepoPaths) {
    // The next question does the work instead.
    if let Err(error) = upkeep::fold_if_due(repo) {
        tracing::info!(%error, "ownership was not folded");
    }
}

/// Returns what the user has to be told.
pub(crate) fn collect_if_due(repo: &RepoPaths, may_run_git: bool) -> Option<String> {
    // A failure shows when `gc` is run by hand, and the next writer tries again.
    let collect = || gc::collect(repo, Pace::InPassing { may_run_git }, tools::sweep).ok();
    gc::is_due(repo).then(collect)??.1
}
