//! Keeps other active actors' changes out of a named actor's `add`, `commit` and `stash`, and out
//! of harm's way when it gives up a merge or rebase.
//!
//! Their files on disk are never moved aside. `add` runs as typed and their entries are then put
//! back; `commit` and [`stash`] get a private index without their changes. So whenever the command
//! dies, the worst that remains is staging, which the next commit filters again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;

use tempfile::TempPath;

use super::arguments::Arguments;
use super::context::GuardContext;
use super::need::Invocation;
use super::risk::Role;
use super::stash;
use super::subcommands::COMMIT_VALUES;
use crate::apply::merge::{Merged, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::commit::pending::GitsCommit;
use crate::commit::selection::{Obstacle, Selection, Takes};
use crate::commit::staging::OthersStaging;
use crate::git::{
    Conversions, Depth, Index, RepoPath, Repository, Restaging, StatusEntry, TreeChange, index,
};
use crate::ownership::authorship::{Owner, Purpose};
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
    pub(super) follow_up: FollowUp,
}

#[derive(Default)]
pub(super) enum FollowUp {
    #[default]
    Nothing,
    /// With the index as it was.
    Unstage(Index),
    FollowCommit(GitsCommit),
    Stash(stash::Around),
    CarryOver(Vec<Carried>),
}

/// A file on disk without and with other actors' changes.
pub(super) struct Carried {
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
        Role::Stash => stash::push(context, ledger, invocation),
        Role::Unstash(Some(name)) => stash::pop(context, ledger, invocation, name),
        Role::Abandon => Ok(Rewrite {
            follow_up: FollowUp::CarryOver(carried(context, ledger)?),
            ..Rewrite::default()
        }),
        _ => Ok(Rewrite::default()),
    }
}

impl Rewrite {
    /// Runs once the checkpoint has been saved, just before Git.
    pub(super) fn start(&self, context: &GuardContext<'_>) -> Result<()> {
        match &self.follow_up {
            FollowUp::Stash(around) => around.start(context),
            _ => Ok(()),
        }
    }

    pub(super) fn finish(self, context: &GuardContext<'_>, has_succeeded: bool) -> Result<()> {
        match (self.follow_up, &self.index) {
            (FollowUp::Unstage(before), _) => unstage(context, &before),
            (FollowUp::FollowCommit(following), _) => following.finish(&context.repo, &context.git),
            (FollowUp::Stash(around), Some(private)) => {
                around.finish(context, &context.git.with_index(private), has_succeeded)
            }
            (FollowUp::CarryOver(carried), _) => carry_over(context, &carried),
            (FollowUp::Nothing | FollowUp::Stash(_), _) => Ok(()),
        }
    }
}

fn require_same_branch(context: &GuardContext<'_>, ledger: &Ledger<'_>) -> Result<()> {
    let me = Owner::of(context.actor());
    let mut elsewhere = ledger.paths_of(context.actor());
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

/// Splits what `git`'s index has staged among `files`.
fn select_staged<'a>(
    ledger: &'a Ledger<'a>,
    git: &Repository,
    files: impl IntoIterator<Item = &'a StatusEntry>,
    takes: Takes<'a>,
) -> Result<Selection<'a>> {
    let is_suspect = |file: &&StatusEntry| {
        file.is_staged() && file.index.len() < 2 && ledger.has_seen(&file.path)
    };
    let suspect: Vec<&StatusEntry> = files.into_iter().filter(is_suspect).collect();
    Selection::of(ledger, git, &suspect, (Side::Proposal, Purpose::Copy), takes)
}

/// The entries that leave only the selected changes staged.
fn without_others(git: &Repository, selection: &Selection<'_>) -> Result<Vec<Restaging>> {
    let shared = || selection.files.iter().filter(|one| !one.left.is_empty());
    let entries = git.store(shared().map(|one| one.parts.chosen.as_ref()))?;
    Ok(shared()
        .zip(entries)
        .map(|(one, entry)| one.file.restaging(Vec::from_iter(entry)))
        .collect())
}

/// Says whose changes were left out, and which of the caller's with them.
pub(super) fn tell(
    context: &GuardContext<'_>,
    others_changes: &OthersChanges<'_>,
    selection: &Selection<'_>,
) {
    const MOST_LINES: usize = 10;
    let caller = context.section.caller();
    if !others_changes.is_empty() {
        caller.tell(&format!("left out the changes of {}", ledger::describe(others_changes)));
    }
    let obstacles = selection.obstacles();
    let (named, rest) = obstacles.split_at(obstacles.len().min(MOST_LINES));
    for Obstacle { by, what, why, .. } in named {
        let name = by.shown();
        caller.tell(&format!("left out {what} too: it {why}; it stays in the file, so take it again after {name} has committed"));
    }
    if !rest.is_empty() {
        let paths = some_of(BTreeSet::from_iter(rest.iter().map(|obstacle| obstacle.path)));
        caller.tell(&format!("and likewise changes of yours in {paths}"));
    }
}

fn unstage(context: &GuardContext<'_>, before: &Index) -> Result<()> {
    let ledger = Ledger::read(&context.repo, context.section.wait())?;
    if !ledger.has_other_owners(context.actor()) {
        return Ok(());
    }
    let status = context.git.status(Depth::Tracked)?;
    // Adding a file in conflict says that it is resolved, as a whole.
    let is_added = |file: &&StatusEntry| {
        file.index != before.at(&file.path) && before.at(&file.path).len() < 2
    };
    let takes = |_: &[u8], owner: Owner<'_>| !ledger.is_other_owner(owner, context.actor());
    let added: Vec<&StatusEntry> = status.files.iter().filter(is_added).collect();
    let as_before = |file: &&StatusEntry| StatusEntry {
        index: before.at(&file.path).to_vec(),
        ..(*file).clone()
    };
    let mut earlier: Vec<StatusEntry> = added.iter().map(as_before).collect();
    ledger.note_staging(&context.git, &earlier)?;
    let selection = select_staged(&ledger, &context.git, added, &takes)?;
    let mut changes = without_others(&context.git, &selection)?;
    // What they had staged themselves stays staged.
    earlier.retain(|file| changes.binary_search_by(|change| change.path.cmp(&file.path)).is_ok());
    let theirs = OthersStaging::among(&context.git, &Vec::from_iter(&earlier), &selection)?;
    for (change, file) in changes.iter_mut().zip(earlier) {
        let own =
            TreeChange { path: file.path, old: file.head, new: change.after.first().cloned() };
        change.after = theirs.on_top_of(&context.git, &own)?;
    }
    context.git.update_index(&changes)?;
    tell(context, &selection.others_changes(context.actor()), &selection);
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
    // Read again, since an edit may have been logged that the index has just got.
    let ledger = &Ledger::read(&context.repo, context.section.wait())?;
    let takes = |_: &[u8], owner: Owner<'_>| !ledger.is_other_owner(owner, context.actor());
    ledger.note_staging(&context.git, &real.files)?;
    let selection = select_staged(ledger, &git, &staged.as_ref().unwrap_or(&real).files, &takes)?;
    let changes = without_others(&git, &selection)?;
    if changes.is_empty() && !all {
        return Ok(Rewrite::default());
    }
    git.update_index(&changes)?;
    let theirs = OthersStaging::among(&context.git, &Vec::from_iter(&real.files), &selection)?;
    let following = GitsCommit::begin(context.section, &context.repo, &real, theirs)?;
    tell(context, &selection.others_changes(context.actor()), &selection);
    Ok(Rewrite {
        words: Some(command_line(context, invocation, invocation.arguments_with(&["--no-all"]))),
        index: Some(index),
        follow_up: FollowUp::FollowCommit(following),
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
        let without = authorship.split(Purpose::Copy, |owner| !is_other_owner(owner)).chosen;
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

pub(super) fn private_index(context: &GuardContext<'_>) -> Result<TempPath> {
    let path =
        context.repo.own.create_folder("indexes")?.join(format!("{:x}", context.section.key()));
    let real = &context.layout.index;
    match index::copy(real, &path) {
        Err(error) if real.exists() => Err(Error::state(&path, error)),
        _ => TempPath::try_from_path(&path).map_err(|error| Error::state(&path, error)),
    }
}

pub(super) fn command_line(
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
