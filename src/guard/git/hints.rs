//! The way forward from a refusal. It names no file that is not the caller's alone.

use std::collections::BTreeSet;

use super::check::Breach;
use super::context::GuardContext;
use super::leave_out;
use super::snapshot::Tree;
use super::subcommands::COMMIT_VALUES;
use super::watch;
use crate::Result;
use crate::git::{Depth, RepoPath, Status, StatusEntry, Unfinished};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sweep::USER;
use crate::printable::{self, some_of};

/// For a command that has been refused, or rolled back. `touched` says which paths it was aimed at.
pub(super) fn after(
    context: &GuardContext<'_>,
    breach: &Breach,
    touched: impl Fn(&[u8]) -> bool,
) -> String {
    let particular = match () {
        () if breach.unfinished.is_some() => None,
        () if !breach.commits.is_empty() => for_commits(context),
        () if !breach.committed.is_empty() => {
            Some(match Unfinished::in_git_dir(&context.layout.git_dir) {
                Ok(Some(_)) => {
                    "`git commit --no-edit` concludes this step without their lines.".into()
                }
                _ => COMMIT_OWN.into(),
            })
        }
        // Its hooks run in a tree of their own.
        () if context.typed("commit").is_some() => Some(COMMIT_OWN.into()),
        () => for_files(context, touched).ok().flatten(),
    };
    let has_users = breach.discarded.keys().any(|title| title == USER);
    match particular {
        Some(particular) if has_users => format!("{particular} {NAME_THE_USERS}"),
        None if has_users && breach.discarded.len() == 1 && breach.has_only_discarded() => {
            format!("{NAME_THE_USERS} Otherwise {}", own_worktree(context))
        }
        particular => particular.unwrap_or_else(|| elsewhere(context)),
    }
}

const NAME_THE_USERS: &str =
    "If the user wants changes of theirs discarded, restore those files by name.";

pub(super) const COMMIT_OWN: &str = "`interlock commit -m MESSAGE` takes only your own lines.";

/// The way that is always open.
fn elsewhere(context: &GuardContext<'_>) -> String {
    format!("Leave that until they have finished, or {}", own_worktree(context))
}

fn own_worktree(context: &GuardContext<'_>) -> String {
    let top = context.layout.top.as_ref().unwrap_or(&context.layout.git_dir);
    let name: String = context
        .actor()
        .unwrap_or_default()
        .chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' })
        .collect();
    let folder = |number| {
        let mut folder = top.clone().into_os_string();
        folder.push(if number == 1 { format!("-{name}") } else { format!("-{name}-{number}") });
        std::path::PathBuf::from(folder)
    };
    let free =
        (1..).map(folder).find(|folder| folder.symlink_metadata().is_err()).unwrap_or_default();
    let free = printable::pasteable(free);
    format!("go on in a worktree of your own: `git worktree add {free}`.")
}

fn for_commits(context: &GuardContext<'_>) -> Option<String> {
    if let Some(typed) = context.typed("commit") {
        let all = if typed.scan(COMMIT_VALUES).has("-a --all") { " -a" } else { "" };
        let has_changes = !all.is_empty() || context.git.has_staged_changes().ok()?;
        return has_changes
            .then(|| format!("Make a commit of your own on top: `git commit{all} -m MESSAGE`."));
    }
    let sequence = Unfinished::in_git_dir(&context.layout.git_dir).ok()??.sequence;
    Some(format!(
        "Their commits must keep their patches and messages. Give this up with `git {sequence} --abort`, and merge instead."
    ))
}

fn for_files(
    context: &GuardContext<'_>,
    touched: impl Fn(&[u8]) -> bool,
) -> Result<Option<String>> {
    const MOST_NAMED: usize = 20;
    if context.typed(watch::MAKE_COMMITS).is_some()
        || context.typed("apply sparse-checkout submodule worktree").is_some()
    {
        return Ok(None);
    }
    let status = context.git.status(Depth::Untracked)?;
    if let Some(gentler) = gentler_move(context, &status) {
        return Ok(gentler);
    }
    let ledger = Ledger::read(&context.repo, context.section.wait())?;
    let is_mine = |owner: &Owner<'_>| owner.is_of(context.actor());
    let lately = ledger.paths_of(context.actor());
    let files =
        status.files.iter().filter(|file| lately.contains(&file.path[..]) && touched(&file.path));
    let (mut mine, mut shares) = (Vec::new(), false);
    ledger.attribute_each(
        &context.git,
        &files.collect::<Vec<_>>(),
        Side::Disk,
        |file, authorship| match authorship.owners() {
            owners if !owners.is_empty() && owners.iter().all(is_mine) => mine.push(file),
            owners => shares |= owners.iter().any(is_mine),
        },
    )?;
    let staged_apart = ledger.others_changes(&context.git, &mine, &context.among_actors())?;
    mine.retain(|file| staged_apart.values().all(|paths| !paths.contains(&file.path)));
    let command = |start: &str, is_untracked: bool| {
        let files = mine.iter().filter(|file| file.is_untracked == is_untracked).take(MOST_NAMED);
        let paths: Vec<String> = files.map(|file| pathspec(file)).collect();
        (!paths.is_empty()).then(|| format!("`git {start} -- {}`", paths.join(" ")))
    };
    let restore =
        if context.is_bulk() { "restore --staged --worktree" } else { "restore --staged" };
    let commands: Vec<String> =
        [command(restore, false), command("clean -f", true)].into_iter().flatten().collect();
    let own = (!commands.is_empty())
        .then(|| format!("Limit it to your own files: {}.", commands.join(" and ")));
    let shared = shares
        .then(|| "From a file that you share, `git stash` takes out only your lines.".to_owned());
    Ok([own, shared].into_iter().flatten().reduce(|own, shared| format!("{own} {shared}")))
}

/// For a command that moves HEAD by force: the same move without it, if that can work.
fn gentler_move(context: &GuardContext<'_>, status: &Status) -> Option<Option<String>> {
    let typed = context.typed("checkout reset switch").filter(|_| context.is_bulk())?;
    let arguments = typed.scan(watch::SWITCH_VALUES);
    let revision = watch::named_revision(context).filter(|_| arguments.operands.len() == 1)?;
    let changes = watch::changes_to(context, &revision)?;
    if typed.is("reset")
        && context.git.resolve([&revision[..], b"^{commit}"].concat()).ok()? == status.head
    {
        return None;
    }
    let is_possible = changes.iter().all(|change| status.file(&change.path).is_none())
        && arguments.is_plain("--hard -f --force --discard-changes -q --quiet");
    let command = if typed.is("reset") { "reset --keep" } else { "checkout" };
    let revision = printable::pasteable_bytes(&revision);
    Some(is_possible.then(|| {
        format!("`git {command} {revision}` goes there too, and keeps everyone's changes.")
    }))
}

fn pathspec(file: &StatusEntry) -> String {
    let is_plain = !file.path.iter().any(|byte| b"*?[\\:!^".contains(byte));
    printable::pasteable_bytes(
        &[if is_plain { &b":/"[..] } else { b":(top,literal)" }, &file.path].concat(),
    )
}

/// Git says to commit or stash what is in its way, and the caller can do neither with others' changes.
pub(super) fn after_gits_refusal(context: &GuardContext<'_>, tree: &Tree) -> Option<String> {
    let typed = context.typed("checkout cherry-pick merge pull rebase switch")?;
    if tree.unfinished.is_some() && !(typed.is("rebase") && typed.scan("").mentions("--continue")) {
        return None;
    }
    let theirs = tree.protected.iter();
    let in_the_way: Vec<_> = if typed.is("pull rebase") {
        theirs.filter(|one| !one.file.is_untracked).collect()
    } else {
        let changes = watch::changes_to(context, &watch::named_revision(context)?)?;
        let is_changed = |path: &RepoPath| changes.iter().any(|change| change.path == *path);
        theirs
            .filter(|one| {
                is_changed(&one.file.path)
                    || (one.file.is_staged() && typed.is("cherry-pick merge"))
            })
            .collect()
    };
    let actors: BTreeSet<&str> =
        in_the_way.iter().flat_map(|one| &one.actors).map(String::as_str).collect();
    let can_stash = typed.is("merge pull rebase")
        && !typed.scan("").mentions("--autostash")
        && in_the_way.iter().all(|one| !one.file.is_untracked);
    let way = if tree.unfinished.is_some() {
        "Wait until they have stashed them, or give up with `git rebase --abort`, which keeps them."
            .into()
    } else if can_stash {
        let words = leave_out::command_line(
            context,
            typed,
            [&["--autostash".into()], &typed.arguments[..]].concat(),
        );
        format!("`git {}` puts them back afterwards.", printable::command_line(&words))
    } else {
        elsewhere(context)
    };
    (!actors.is_empty()).then(|| {
        format!(
            "if uncommitted changes are in Git's way: those of {} are not yours to stash. {way}",
            some_of(actors)
        )
    })
}
