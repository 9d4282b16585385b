//! Keeps other active actors' changes out of a named actor's `add`, `commit` and `stash`, and out
//! of harm's way when it gives up a merge or rebase.
//!
//! Their files on disk are never moved aside. `add` runs as typed and their entries are then put
//! back; `commit` and `stash` get a private index without their changes. So whenever the command
//! dies, the worst that remains is staging, which the next commit filters again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;

use tempfile::{TempDir, TempPath};

use super::arguments::Arguments;
use super::context::GuardContext;
use super::need::Invocation;
use super::risk::{Role, STASH_VALUES};
use super::subcommands::COMMIT_VALUES;
use crate::apply::merge::{Merged, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::commit::pending::GitsCommit;
use crate::commit::staging::OthersStaging;
use crate::git::{
    Conversions, Depth, Index, RepoPath, Repository, Restaging, StatusEntry, TreeChange, index,
};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{self, Ledger, OthersChanges, Side};
use crate::printable::{self, some_of};
use crate::repo::entry::Entry;
use crate::store::operation::{Kind, Mark, Operation};
use crate::{ApplyOptions, Error, ErrorKind, Options, Result};

/// How the command differs from what was typed, and what has to follow it.
#[derive(Default)]
pub(super) struct Rewrite {
    /// The whole command line, in place of the user's.
    pub(super) words: Option<Vec<OsString>>,
    pub(super) index: Option<TempPath>,
    /// Empty folders that keep their parents from being removed while the command runs.
    _placeholders: Vec<TempDir>,
    follow_up: FollowUp,
}

#[derive(Default)]
enum FollowUp {
    #[default]
    Nothing,
    /// With the index as it was.
    Unstage(Index),
    FollowCommit(GitsCommit),
    /// With the paths that were left out.
    FollowStash(BTreeSet<RepoPath>),
    CarryOver(Vec<Carried>),
}

/// A file on disk without and with other actors' changes.
struct Carried {
    path: RepoPath,
    actor: String,
    without: Option<Entry>,
    with: Option<Entry>,
}

pub(super) fn plan(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    role: &Role,
    invocation: &Invocation,
) -> Result<Rewrite> {
    match role {
        // These two suspend no edit, so another actor may change a file while they run.
        Role::Add => {
            Ok(Rewrite { follow_up: FollowUp::Unstage(context.git.index()?), ..Rewrite::default() })
        }
        Role::Commit => {
            require_same_branch(context, ledger).and_then(|()| commit(context, ledger, invocation))
        }
        _ if !ledger.has_other_owners(context.actor()) => Ok(Rewrite::default()),
        Role::Stash => stash(context, ledger, invocation),
        Role::Abandon => Ok(Rewrite {
            follow_up: FollowUp::CarryOver(carried(context, ledger)?),
            ..Rewrite::default()
        }),
        _ => Ok(Rewrite::default()),
    }
}

impl Rewrite {
    pub(super) fn finish(self, context: &GuardContext<'_>) -> Result<()> {
        match self.follow_up {
            FollowUp::Nothing => Ok(()),
            FollowUp::Unstage(before) => unstage(context, &before),
            FollowUp::FollowCommit(following) => following.finish(&context.repo, &context.git),
            FollowUp::FollowStash(left_out) => {
                let real = context.git.index()?;
                let Some(private) = &self.index else { return Ok(()) };
                let private = context.git.with_index(private).index()?;
                let all = real.0.keys().chain(private.0.keys());
                let paths: BTreeSet<&RepoPath> =
                    all.filter(|path| !left_out.contains(*path)).collect();
                let changes =
                    paths.into_iter().filter_map(|path| real.restaging(path, private.at(path)));
                context.git.update_index(&changes.collect::<Vec<_>>())
            }
            FollowUp::CarryOver(carried) => carry_over(context, &carried),
        }
    }
}

fn require_same_branch(context: &GuardContext<'_>, ledger: &Ledger<'_>) -> Result<()> {
    let me = Owner::of(context.actor());
    let mut elsewhere = ledger.paths_of(me);
    elsewhere.retain(|&path| ledger.require_same_branch(context.actor(), [path]).is_err());
    if elsewhere.is_empty() {
        return Ok(());
    }
    let status = context.git.status(Depth::Untracked)?;
    let dirty: Vec<&StatusEntry> =
        elsewhere.into_iter().filter_map(|path| status.file(path)).collect();
    let attributed = ledger.attribute(&context.git, &dirty, Side::Disk)?;
    let still_mine = attributed.iter().filter(|(_, authorship)| authorship.owners().contains(&me));
    ledger.require_same_branch(context.actor(), still_mine.map(|(file, _)| &file.path[..]))
}

/// The entries that take other actors' changes out of `git`'s index, and whose they were.
fn without_others<'l>(
    context: &GuardContext<'_>,
    ledger: &'l Ledger<'_>,
    git: &Repository,
    files: &[&StatusEntry],
) -> Result<(Vec<Restaging>, OthersChanges<'l>)> {
    let (mut others_changes, mut views, mut changed) =
        (OthersChanges::new(), Vec::new(), Vec::new());
    let is_other_owner = |owner: Owner<'_>| ledger.is_other_owner(owner, context.actor());
    let suspect: Vec<&StatusEntry> = files
        .iter()
        .copied()
        .filter(|file| file.is_staged() && file.index.len() < 2 && ledger.has_seen(&file.path))
        .collect();
    for (file, authorship) in ledger.attribute(git, &suspect, Side::Index)? {
        let others: Vec<&str> = authorship
            .owners()
            .into_iter()
            .filter(|&owner| is_other_owner(owner))
            .filter_map(Owner::name)
            .collect();
        if !others.is_empty() {
            for other in others {
                others_changes.entry(other).or_default().insert(file.path.clone());
            }
            // A change that builds on theirs has to wait for theirs.
            views.push(
                authorship
                    .with_only(|owner| !is_other_owner(owner))
                    .unwrap_or_else(|_| authorship.head.clone()),
            );
            changed.push(file);
        }
    }
    let entries = git.store(views.iter().map(Option::as_ref))?;
    let restage = |(file, entry): (&StatusEntry, _)| Restaging {
        path: file.path.clone(),
        before: file.index.clone(),
        after: Vec::from_iter(entry),
    };
    Ok((changed.into_iter().zip(entries).map(restage).collect(), others_changes))
}

fn tell(context: &GuardContext<'_>, others_changes: &OthersChanges<'_>) {
    if !others_changes.is_empty() {
        context
            .section
            .caller()
            .tell(&format!("left out the changes of {}", ledger::describe(others_changes)));
    }
}

fn unstage(context: &GuardContext<'_>, before: &Index) -> Result<()> {
    let ledger = Ledger::read(&context.repo)?;
    if !ledger.has_other_owners(context.actor()) {
        return Ok(());
    }
    let status = context.git.status(Depth::Tracked)?;
    // Adding a file in conflict says that it is resolved, as a whole.
    let added: Vec<&StatusEntry> = status
        .files
        .iter()
        .filter(|file| file.index != before.at(&file.path) && before.at(&file.path).len() < 2)
        .collect();
    let (mut changes, others_changes) = without_others(context, &ledger, &context.git, &added)?;
    // What they had staged themselves stays staged.
    let earlier = |change: &Restaging| {
        Some(StatusEntry {
            index: before.at(&change.path).to_vec(),
            ..status.file(&change.path)?.clone()
        })
    };
    let earlier: Vec<StatusEntry> = changes.iter().filter_map(earlier).collect();
    let theirs = OthersStaging::among(
        &ledger,
        &context.git,
        &earlier.iter().collect::<Vec<_>>(),
        |_, owner| !ledger.is_other_owner(owner, context.actor()),
    )?;
    for (change, file) in changes.iter_mut().zip(earlier) {
        let own =
            TreeChange { path: file.path, old: file.head, new: change.after.first().cloned() };
        change.after = theirs.on_top_of(&context.git, &own)?;
    }
    context.git.update_index(&changes)?;
    tell(context, &others_changes);
    Ok(())
}

fn commit(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    invocation: &Invocation,
) -> Result<Rewrite> {
    let arguments = Arguments::scan(&invocation.arguments, COMMIT_VALUES);
    let all = arguments.has("-a --all") && arguments.operands.is_empty();
    if !all && !ledger.has_other_owners(context.actor()) {
        return Ok(Rewrite::default());
    }
    let real = context.git.status(Depth::Tracked)?;
    if !arguments.operands.is_empty() {
        let specs: Vec<Vec<u8>> = arguments.operands.iter().map(|spec| spec.to_vec()).collect();
        let named = context.users_git.status_matching(Depth::Tracked, &specs).unwrap_or_default();
        let is_taken = |file: &&StatusEntry| {
            named.file(&file.path).is_some() || (arguments.has("-i --include") && file.is_staged())
        };
        let others_changes = ledger.others_changes(
            &context.git,
            &real.files.iter().filter(is_taken).collect::<Vec<_>>(),
            context.actor(),
        )?;
        if others_changes.is_empty() {
            return Ok(Rewrite::default());
        }
        let message = format!(
            "`{}` would commit uncommitted changes of {}",
            context.label,
            ledger::describe(&others_changes)
        );
        return Err(Error::new(
            ErrorKind::Owned,
            message,
            "`interlock commit -m MESSAGE` takes only your own lines of those files.",
        ));
    }
    let index = private_index(context)?;
    let git = context.git.with_index(&index);
    let mut staged = None;
    if all {
        git.stage_tracked()?;
        staged = Some(git.status(Depth::Tracked)?);
    }
    let ledger = &Ledger::read(&context.repo)?;
    let (changes, others_changes) = without_others(
        context,
        ledger,
        &git,
        &staged.as_ref().unwrap_or(&real).files.iter().collect::<Vec<_>>(),
    )?;
    if changes.is_empty() && !all {
        return Ok(Rewrite::default());
    }
    git.update_index(&changes)?;
    let theirs = OthersStaging::among(
        ledger,
        &context.git,
        &real.files.iter().collect::<Vec<_>>(),
        |_, owner| !ledger.is_other_owner(owner, context.actor()),
    )?;
    let following = GitsCommit::begin(context.section, &context.repo, &real, theirs)?;
    tell(context, &others_changes);
    Ok(Rewrite {
        words: Some(command_line(context, invocation, invocation.arguments_with(&["--no-all"]))),
        index: Some(index),
        _placeholders: Vec::new(),
        follow_up: FollowUp::FollowCommit(following),
    })
}

/// A stash takes whole files, so one that is shared is left out.
fn stash(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    invocation: &Invocation,
) -> Result<Rewrite> {
    let verb = invocation
        .arguments
        .first()
        .and_then(|word| word.to_str())
        .filter(|&verb| verb == "push" || verb == "save");
    let rest = &invocation.arguments[usize::from(verb.is_some())..];
    let arguments = Arguments::scan(rest, STASH_VALUES);
    let status = context.git.status(if arguments.mentions("-u -a --include-untracked --all") {
        Depth::Untracked
    } else {
        Depth::Tracked
    })?;
    let others_changes = ledger.others_changes(
        &context.git,
        &status.files.iter().collect::<Vec<_>>(),
        context.actor(),
    )?;
    if others_changes.is_empty() {
        return Ok(Rewrite::default());
    }
    if arguments.mentions("--pathspec-from-file") {
        let message = format!(
            "`{}` may take uncommitted changes of {}",
            context.label,
            ledger::describe(&others_changes)
        );
        return Err(Error::new(
            ErrorKind::Owned,
            message,
            "Name the files as arguments: `git stash push -- FILE`.",
        ));
    }
    let (left_out, index): (BTreeSet<RepoPath>, _) =
        (others_changes.values().flatten().cloned().collect(), private_index(context)?);
    let as_committed = |file: &StatusEntry| Restaging {
        path: file.path.clone(),
        before: file.index.clone(),
        after: Vec::from_iter(file.head.clone()),
    };
    let staged: Vec<Restaging> = left_out
        .iter()
        .filter_map(|path| status.file(path))
        .filter(|file| file.is_staged())
        .map(as_committed)
        .collect();
    context.git.with_index(&index).update_index(&staged)?;

    let is_operand = |word: &OsString| {
        arguments.operands.iter().any(|operand| std::ptr::eq(*operand, word.as_encoded_bytes()))
    };
    let options = rest.iter().filter(|&word| !is_operand(word) && word != "--").cloned();
    let (message, specs) = match (verb, &arguments.operands[..]) {
        (_, []) => (None, vec![b":/".to_vec()]),
        (Some("save"), words) => {
            (Some([&b"--message="[..], &words.join(&b' ')].concat()), vec![b":/".to_vec()])
        }
        (_, specs) => (None, specs.iter().map(|spec| spec.to_vec()).collect()),
    };
    let exclusions = left_out.iter().map(|path| [&b":(top,literal,exclude)"[..], path].concat());
    let ending = message
        .into_iter()
        .chain([b"--".to_vec()])
        .chain(specs)
        .chain(exclusions)
        .map(OsString::from_vec);
    let words = command_line(
        context,
        invocation,
        ["push".into()].into_iter().chain(options).chain(ending).collect(),
    );
    tell(context, &others_changes);
    // With paths, Git removes and remakes a folder whose every file it takes, from under any shell.
    let changed = status
        .files
        .iter()
        .filter(|file| file.head.is_some())
        .map(|file| context.repo.file(&file.path));
    let folders: BTreeSet<_> = changed
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .chain([context.users_git.locate(b".")])
        .collect();
    let placeholders = folders
        .iter()
        .filter_map(|folder| TempDir::with_prefix_in(".interlock-", folder).ok())
        .collect();
    Ok(Rewrite {
        words: Some(words),
        index: Some(index),
        _placeholders: placeholders,
        follow_up: FollowUp::FollowStash(left_out),
    })
}

fn carried(context: &GuardContext<'_>, ledger: &Ledger<'_>) -> Result<Vec<Carried>> {
    let is_other_owner = |owner: Owner<'_>| ledger.is_other_owner(owner, context.actor());
    let status = context.git.status(Depth::Tracked)?;
    let suspect =
        status.files.iter().filter(|file| ledger.may_have_other_owner(&file.path, context.actor()));
    let attributed = ledger.attribute(&context.git, &suspect.collect::<Vec<_>>(), Side::Disk)?;
    let mut conversions = Conversions::at(&context.repo)?;
    let mut carried = Vec::new();
    for (file, authorship) in attributed {
        let Some(actor) = authorship
            .owners()
            .into_iter()
            .find(|&owner| is_other_owner(owner))
            .and_then(Owner::name)
        else {
            continue;
        };
        let without = authorship
            .with_only(|owner| !is_other_owner(owner))
            .unwrap_or_else(|_| authorship.head.clone());
        carried.push(Carried {
            path: file.path.clone(),
            actor: actor.to_owned(),
            without: without
                .map(|without| conversions.for_disk(&file.path, without))
                .transpose()?,
            with: context.repo.read(&file.path)?,
        });
    }
    Ok(carried)
}

fn carry_over(context: &GuardContext<'_>, carried: &[Carried]) -> Result<()> {
    let caller = context.section.caller();
    for actor in carried.iter().map(|file| &file.actor).collect::<BTreeSet<_>>() {
        let (theirs, mut overlapping) =
            (|| carried.iter().filter(|file| file.actor == *actor), BTreeSet::new());
        let (mut request, paths) = (
            context.section.nested(Level::Edit, Options::new()),
            theirs().map(|file| file.path.to_vec()).collect(),
        );
        // It is done in their name, so that it stays theirs.
        std::sync::Arc::make_mut(&mut request.caller).actor = Some(actor.clone());
        transact(
            &request,
            &context.repo,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                for file in theirs() {
                    let now = draft.current(&file.path)?;
                    // Their changes were split from the file by its lines, and go back the same way.
                    match merge_lines([file.without.as_ref(), now.as_ref(), file.with.as_ref()]) {
                        Merged::Clean(merged) => draft.set(&file.path, merged.as_ref())?,
                        Merged::Overlap => _ = overlapping.insert(&file.path),
                    }
                }
                let operation = Operation::new(
                    Kind::Restore,
                    format!("carried over `{}`", context.label),
                    &context.repo,
                    &request.caller,
                );
                Ok(Filled::Commit(Operation { marks: vec![Mark::Revives], ..operation }))
            },
        )?;
        if !overlapping.is_empty() {
            caller.tell(&format!(
                "the changes of {} in {} overlap what was given up, and are only in the checkpoint",
                printable::text(actor),
                some_of(overlapping)
            ));
        }
    }
    Ok(())
}

fn private_index(context: &GuardContext<'_>) -> Result<TempPath> {
    let path =
        context.repo.own.create_folder("indexes")?.join(format!("{:x}", context.section.key()));
    let real = &context.layout.index;
    match index::copy(real, &path) {
        Err(error) if real.exists() => Err(Error::state(&path, error)),
        _ => TempPath::try_from_path(&path).map_err(|error| Error::state(&path, error)),
    }
}

fn command_line(
    context: &GuardContext<'_>,
    invocation: &Invocation,
    arguments: Vec<OsString>,
) -> Vec<OsString> {
    let subcommand = OsString::from_vec(invocation.subcommand.clone());
    context
        .users_git
        .globals()
        .iter()
        .chain(&invocation.globals)
        .cloned()
        .chain([subcommand])
        .chain(arguments)
        .collect()
}
