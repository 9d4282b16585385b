//! The Git commands that a named actor may not run, because of another active actor's work.

use super::context::GuardContext;
use super::risk::{Discards, Risk, Role};
use crate::git::{Depth, ObjectId, StatusEntry, is_within};
use crate::guard::in_use;
use crate::ownership::ledger::{self, Ledger};
use crate::store::operation::Mark;
use crate::{Error, ErrorKind, Result, printable};

/// `at_risk` is the untracked paths that the command will delete or overwrite.
pub(super) fn check(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    risk: &Risk,
    at_risk: &[Vec<u8>],
) -> Result<()> {
    match &risk.role {
        Role::Commit | Role::Sequence => {
            ledger.refuse_others_unfinished(&context.layout.git_dir, context.actor())?
        }
        // Others' edits are carried over it, or neither actor could ever go on.
        Role::Abandon => {
            return ledger.refuse_others_unfinished(&context.layout.git_dir, context.actor());
        }
        Role::Unstash(which) => check_stash(context, ledger, which.as_deref())?,
        _ => {}
    }
    if risk.discards != Discards::Nothing && ledger.has_other_owners(context.actor()) {
        check_files(context, ledger, &risk.discards, at_risk)
    } else {
        Ok(())
    }
}

fn check_stash(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    which: Option<&[u8]>,
) -> Result<()> {
    let stashes = context.git.stashes()?;
    let taken = match which {
        Some(name) => Vec::from_iter(context.git.resolve(name)?),
        None => stashes.clone(),
    };
    let Some(owner) = taken
        .into_iter()
        .find_map(|oid| ledger.other_author_of(&Mark::Stashed(oid), context.actor()))
    else {
        return Ok(());
    };
    let is_mine = |oid: &ObjectId| ledger.author_of(&Mark::Stashed(oid.clone())) == context.actor();
    let hint = match stashes.iter().position(is_mine) {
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

fn check_files(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    discards: &Discards,
    at_risk: &[Vec<u8>],
) -> Result<()> {
    let status = context.git.status(Depth::Untracked)?;
    let matching = match discards {
        Discards::Tracked(specs) | Discards::Unstaged(specs) | Discards::Staged(specs)
            if !specs.is_empty() =>
        {
            // Git refuses a wrong pathspec itself.
            Some(context.users_git.status_matching(Depth::Tracked, specs).unwrap_or_default())
        }
        _ => None,
    };
    let is_lost = |file: &&StatusEntry| {
        let is_named = !file.is_untracked
            && matching.as_ref().is_none_or(|matching| matching.file(&file.path).is_some());
        at_risk.iter().any(|at_risk| is_within(&file.path, at_risk))
            || match discards {
                Discards::Worktree => true,
                Discards::Tracked(_) => is_named,
                Discards::Unstaged(_) => is_named && file.is_unstaged,
                Discards::Staged(_) => is_named && file.is_staged() && file.is_unstaged,
                Discards::Nothing | Discards::Cleaned | Discards::Destination(_) => false,
            }
    };
    let lost: Vec<&StatusEntry> = status.files.iter().filter(is_lost).collect();
    let others_changes = ledger.others_changes(&context.git, &lost, context.actor())?;
    if others_changes.is_empty() {
        return Ok(());
    }
    let touched = ledger.paths_of(context.actor());
    let is_mine_alone = |file: &&&StatusEntry| {
        touched.contains(&file.path[..])
            && others_changes.values().all(|paths| !paths.contains(&file.path))
    };
    let mine: Vec<String> = lost
        .iter()
        .filter(is_mine_alone)
        .take(20)
        .map(|file| printable::pasteable_bytes(&[b":/", &file.path[..]].concat()))
        .collect();
    let mine = if mine.is_empty() { "FILE".into() } else { mine.join(" ") };
    let hint = match discards {
        Discards::Worktree => "Leave the worktree until they have committed. `interlock status` there shows their files.".into(),
        Discards::Cleaned => format!("Limit it to your own files: `git clean -f -- {mine}`."),
        Discards::Staged(_) => format!("Limit it to your own files: `git restore --staged -- {mine}`."),
        _ => format!("Limit it to your own files: `git restore --staged --worktree -- {mine}`. In a shared file, `interlock undo` reverts only your change."),
    };
    Err(Error::new(
        ErrorKind::Owned,
        format!(
            "`{}` would discard uncommitted changes of {}",
            context.label,
            ledger::describe(&others_changes)
        ),
        hint,
    ))
}

/// Fails if the worktree is in use, or holds work that would be lost with it.
pub(super) fn refuse_removal(context: &GuardContext<'_>) -> Result<()> {
    let (repo, duties) = (&context.repo, context.section.caller().duties);
    duties.map_or(Ok(()), |duties| duties.before_removal(context.section, repo))?;
    let reason = in_use::user(repo)
        .map_or_else(|| in_use::work(repo, &context.git, None), |user| Ok(Some(user)))?;
    reason.map_or(Ok(()), |reason| {
        let message = format!("{} was not removed: {reason}", printable::path(repo.root()));
        let hint = format!(
            "To save a checkpoint and remove it all the same: `git worktree remove --force {}`.",
            printable::pasteable(repo.root())
        );
        Err(Error::new(ErrorKind::InUse, message, hint))
    })
}
