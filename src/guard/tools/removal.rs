//! Denies a command that plainly deletes what no scan could bring back: the Git folder, which holds
//! all saved copies, or a whole checkout with another's work.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::evidence::Name;
use crate::barrier::Request;
use crate::git::{Depth, Repository, worktrees};
use crate::history::checkpoint::{self, CheckpointOptions};
use crate::ownership::ledger::{self, Ledger};
use crate::ownership::sweep::{Act, Standing, Sweep, is_users};
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::store::log;
use crate::{Error, ErrorKind, Result, printable};

/// `home` is the checkout that the agent started in. Fails as `owned`.
pub(crate) fn check(
    request: &Request,
    removed: &[Name],
    home: Option<&RepoPaths>,
    may_run_git: impl Fn(&RepoPaths) -> bool,
) -> Result<()> {
    let is_removed = |path: &Path| removed.iter().any(|name| name.covers(path));
    let common_dir = home.and_then(|home| home.common_dir.as_deref());
    home.filter(|home| has_store_in(home, is_removed)).map_or(Ok(()), |home| Err(refusal(home)))?;
    let linked = common_dir.into_iter().flat_map(worktrees::linked);
    let linked = linked.filter(|one| is_removed(&one.top.join(".git")) || is_removed(&one.git_dir));
    let named =
        removed.iter().map(Name::base).flat_map(|path| [Some(path), path.parent()]).flatten();
    let named = named.filter(|top| is_removed(&top.join(".git")));
    let tops: BTreeSet<PathBuf> =
        linked.map(|one| one.top).chain(named.map(PathBuf::from)).collect();
    for top in tops.iter().filter(|top| is_checkout_top(top)) {
        let (repo, actor) = (RepoPaths::find(top)?, request.caller.actor.as_deref());
        // Elsewhere a repository is the agent's to delete, as a whole or before it has a history here.
        if has_store_in(&repo, is_removed) && !is_removed(top) && log::length(&repo.shared) > 0 {
            return Err(refusal(&repo));
        }
        let is_worktree = repo.git_dir != repo.common_dir;
        let is_homes = repo
            .common_dir
            .as_deref()
            .zip(common_dir)
            .is_some_and(|(one, other)| worktrees::is_same(one, other));
        // What is unowned in a scratch clone is the agent's own, made where no hook was looking.
        let sweep = match is_homes {
            true => Sweep::of(&repo, actor, Act::Stash)?,
            false => Sweep::among_actors(actor, Act::Stash),
        };
        let ledger = Ledger::read_only(&repo)?;
        if !may_run_git(&repo) || !(is_worktree || ledger.may_hold(&sweep, Standing::Protected)) {
            continue;
        }
        let git = Repository::at(top)?;
        let status = git.status_without_submodules(Depth::Untracked)?;
        let theirs = ledger.others_changes(&git, &Vec::from_iter(&status.files), &sweep)?;
        if !theirs.is_empty() {
            let (shown, whose) = (printable::path(top), ledger::describe(&theirs));
            let message = format!("this would delete {shown}, with uncommitted changes of {whose}");
            let hint = match is_worktree && theirs.keys().all(|title| is_users(title)) {
                true => format!(
                    "If they may go, `git worktree remove --force {}` saves them first.",
                    printable::pasteable(top)
                ),
                false => "Leave it until they have finished.".into(),
            };
            return Err(Error::new(ErrorKind::Owned, message, hint));
        }
        // A worktree's checkpoints outlive it.
        if is_worktree && !status.files.is_empty() {
            let mut request = request.clone();
            request.path.clone_from(top);
            let label = format!("before {}", request.options.label.as_deref().unwrap_or_default());
            checkpoint::save(&request, &CheckpointOptions::new().label(label))?;
        }
    }
    Ok(())
}

/// Whether the repository's commits or its saved copies are among what is removed.
fn has_store_in(repo: &RepoPaths, is_removed: impl Fn(&Path) -> bool) -> bool {
    let objects = repo.common_dir.iter().map(|common_dir| common_dir.join("objects"));
    objects.chain([repo.shared.path().to_owned()]).any(|store| is_removed(&store))
}

fn refusal(repo: &RepoPaths) -> Error {
    let message = format!(
        "this would delete {}, or a part of it that holds the commits or all saved copies",
        printable::path(repo.common_dir.as_deref().unwrap_or(repo.root()))
    );
    Error::new(ErrorKind::Owned, message, "If the user wants that, ask them to run it.")
}
