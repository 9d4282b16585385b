//! Refuses the plain forms that would break the rule, before watchers and tests see a wrong tree.
//!
//! Whatever passes here is still [checked](super::check) afterwards. The exception is the removal of
//! a worktree, which cannot be rolled back.

use std::collections::HashSet;

use super::check::Breach;
use super::commits::Fate;
use super::context::GuardContext;
use super::need::Invocation;
use super::snapshot::Tree;
use super::{hints, watch};
use crate::git::{Depth, ObjectId, RefName, RepoPath, Status};
use crate::guard::in_use;
use crate::history::checkpoint::commits::Dropped;
use crate::ownership::ledger::Ledger;
use crate::store::operation::Mark;
use crate::{Error, ErrorKind, Result, printable};

/// What needs no look at the files.
pub(super) fn of_history(context: &GuardContext<'_>, ledger: &Ledger<'_>) -> Result<()> {
    if context.typed(watch::MAKE_COMMITS).is_some() {
        ledger.refuse_others_unfinished(&context.layout.git_dir, context.actor())?;
    }
    context.typed("stash").map_or(Ok(()), |typed| of_stash(context, ledger, typed))
}

/// The stash that a `pop`, `apply`, `branch` or `drop` names.
pub(super) fn stash_named(typed: &Invocation) -> Option<Vec<u8>> {
    let position = match typed.arguments.first()?.to_str()? {
        "pop" | "apply" | "drop" => 1,
        "branch" => 2,
        _ => return None,
    };
    let named = typed.scan("").operands.get(position).copied().unwrap_or(b"0");
    Some(if named.iter().all(u8::is_ascii_digit) {
        [b"stash@{", named, b"}"].concat()
    } else {
        named.to_vec()
    })
}

fn of_stash(context: &GuardContext<'_>, ledger: &Ledger<'_>, typed: &Invocation) -> Result<()> {
    let which = stash_named(typed);
    let taken = match &which {
        Some(name) => Vec::from_iter(context.git.resolve(name)?),
        None if typed.arguments.first().is_some_and(|verb| verb == "clear") => {
            context.git.stashes()?
        }
        None => return Ok(()),
    };
    let owner = |id: ObjectId| ledger.other_author_of(&Mark::Stashed(id), context.actor());
    let Some(owner) = taken.into_iter().find_map(owner) else { return Ok(()) };
    let is_mine = |id: &ObjectId| ledger.author_of(&Mark::Stashed(id.clone())) == context.actor();
    let hint = match context.git.stashes()?.iter().position(is_mine) {
        Some(position) => format!(
            "Your newest stash is stash@{{{position}}}: `git stash pop 'stash@{{{position}}}'`."
        ),
        None => "You have no stash of your own. `git stash list` shows them all.".into(),
    };
    let name = which.map_or_else(|| "one of the stashes".into(), printable::text);
    Err(Error::new(
        ErrorKind::Owned,
        format!("{name} is {}'s; nothing was done", printable::text(owner)),
        hint,
    ))
}

/// `status` is that of `tree`.
pub(super) fn of_files(context: &GuardContext<'_>, tree: &Tree, status: &Status) -> Result<()> {
    // Whoever gives up a merge of their own goes on, and the others' edits are put back.
    if tree.protected.is_empty() || (tree.unfinished.is_some() && !tree.is_anothers) {
        return Ok(());
    }
    let Some(discarded) = plainly_discarded(context, status) else { return Ok(()) };
    let mut breach = Breach::default();
    let theirs =
        tree.protected.iter().filter(|one| !one.is_staged && discarded.contains(&one.file.path));
    theirs.for_each(|one| breach.add_discarded(tree, one));
    refuse(context, &breach, || hints::after(context, &breach, |path| discarded.contains(path)))
}

fn refuse(
    context: &GuardContext<'_>,
    breach: &Breach,
    hint: impl FnOnce() -> String,
) -> Result<()> {
    if breach.is_empty() {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Owned,
        format!("`{}` would {}", context.label, breach.describe()),
        hint(),
    ))
}

/// `None` for any command that is not understood in full.
fn plainly_discarded(context: &GuardContext<'_>, status: &Status) -> Option<HashSet<RepoPath>> {
    let typed = context.locks.invocation.as_ref().filter(|typed| typed.globals.is_empty())?;
    let arguments = typed.scan("");
    let is_with = |force, more| {
        arguments.has(force) && arguments.is_plain(&format!("{force} {more} -q --quiet"))
    };
    let resolves =
        || arguments.operands.iter().all(|revision| watch::changes_to(context, revision).is_some());
    let mut paths: Vec<Vec<u8>> = arguments.operands.iter().map(|path| path.to_vec()).collect();
    let (depth, unstaged_only) = match &typed.subcommand[..] {
        b"reset" | b"checkout" | b"switch"
            if is_with("--hard -f --force --discard-changes", "") =>
        {
            let is_move = paths.len() < 2 && arguments.separator.is_none() && resolves();
            let tracked = status.files.iter().filter(|file| !file.is_untracked);
            return is_move.then(|| tracked.map(|file| file.path.clone()).collect());
        }
        b"checkout"
            if arguments.is_plain("-q --quiet")
                && (arguments.separator == Some(0) || paths == [b"."]) =>
        {
            (Depth::Tracked, true)
        }
        b"restore" if arguments.is_plain("-q --quiet -W --worktree") => (Depth::Tracked, true),
        b"rm" if is_with("-f --force", "-r") => (Depth::Tracked, false),
        b"clean" if is_with("-f --force", "-d -x") => {
            if paths.is_empty() {
                paths.push(if arguments.has("-d") { b".".to_vec() } else { b":(glob)*".to_vec() });
            }
            (Depth::Untracked, false)
        }
        _ => return None,
    };
    let named =
        context.users_git.status_matching(depth, &paths).ok().filter(|_| !paths.is_empty())?;
    let files =
        named.files.into_iter().filter(|file| file.is_untracked == (depth == Depth::Untracked));
    Some(files.filter(|file| file.is_unstaged || !unstaged_only).map(|file| file.path).collect())
}

/// For a tree of which Git cannot say what is uncommitted, and so not whose.
pub(super) fn of_unreadable(context: &GuardContext<'_>) -> Error {
    let message = format!(
        "`{}` might discard changes of other actors, since Git cannot tell what is uncommitted",
        context.label
    );
    let hint = "Repair it without touching a file: `git symbolic-ref HEAD refs/heads/BRANCH` for HEAD, or `git read-tree HEAD` for the index.";
    Error::new(ErrorKind::Owned, message, hint)
}

/// Fails if the worktree is in use, or holds work that would be lost with it.
pub(super) fn of_removal(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    trees: &[Tree],
) -> Result<()> {
    let mut breach = Breach::default();
    for tree in trees {
        tree.protected.iter().for_each(|one| breach.add_discarded(tree, one));
    }
    let (moved, tips) =
        trees[0].tips.iter().cloned().partition(|(name, _)| *name == RefName::head());
    let dropped = Dropped { moved, tips, ..Dropped::default() };
    breach.commits =
        Fate::of(&context.git, &dropped, &ledger.others_commits(context.actor()))?.lost;
    let top = printable::pasteable(context.repo.root());
    refuse(context, &breach, || {
        format!(
            "Leave the worktree until they have finished. `interlock -C {top} status` shows their files."
        )
    })?;
    if context.typed("worktree").is_some_and(|typed| typed.scan("").has("-f --force")) {
        return Ok(());
    }
    let (repo, duties) = (&context.repo, context.section.caller().duties);
    duties.map_or(Ok(()), |duties| duties.before_removal(context.section, repo))?;
    let reason = in_use::user(repo).map_or_else(
        || in_use::work(repo, &context.git, None, &in_use::Expendable::default()),
        |user| Ok(Some(user)),
    )?;
    reason.map_or(Ok(()), |reason| {
        let message = format!("{} was not removed: {reason}", printable::path(repo.root()));
        let hint = format!(
            "To save a checkpoint and remove it all the same: `git worktree remove --force {top}`."
        );
        Err(Error::new(ErrorKind::InUse, message, hint))
    })
}
