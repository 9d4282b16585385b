//! Keeps others' changes, the user's too, out of a named actor's `add`, `commit` and `stash`.
//!
//! Their files on disk are never moved aside. `add` runs as typed and their entries are then put
//! back; `commit` and [`stash`] get a private index without their changes. So whenever the command
//! dies, the worst that remains is staging, which the next commit filters again. This is a
//! convenience: where it misreads an option, the [check](super::check) afterwards catches that.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;

use tempfile::TempPath;

use super::check::Approved;
use super::context::GuardContext;
use super::need::Invocation;
use super::subcommands::COMMIT_VALUES;
use super::{hints, refusals, stash};
use crate::commit::pending::GitsCommit;
use crate::commit::selection::{Obstacle, Selection, Takes};
use crate::commit::staging::OthersStaging;
use crate::git::{
    Config, Depth, ObjectId, RepoPath, Repository, Restaging, Status, StatusEntry, TreeChange,
    Unfinished, index, worktrees,
};
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{self, Ledger, OthersChanges, Side};
use crate::ownership::sweep::{Standing, Sweep, USER};
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result};

/// How the command differs from what was typed, and what has to follow it.
#[derive(Default)]
pub(super) struct Rewrite {
    /// The whole command line, in place of the user's.
    pub(super) words: Option<Vec<OsString>>,
    pub(super) index: Option<TempPath>,
    pub(super) follow_up: FollowUp,
    pub(super) approved: Approved,
    /// Whether a commit has hooks that would see others' changes in the checkout.
    pub(super) hides_from_hooks: bool,
}

#[derive(Default)]
pub(super) enum FollowUp {
    #[default]
    Nothing,
    /// With what was staged before.
    Unstage(Vec<StatusEntry>),
    /// With a link to the real index as it was, and HEAD's commit then.
    FollowCommit(GitsCommit, TempPath, Option<ObjectId>),
    Stash(stash::Around),
}

/// `status` has at least the staged paths, and all tracked ones for `commit -a` or a bulk change.
pub(super) fn plan(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    status: &Status,
) -> Result<Rewrite> {
    let Some(typed) = &context.locks.invocation else { return Ok(Rewrite::default()) };
    match &typed.subcommand[..] {
        // It suspends no edit, so another actor may begin to change a file while it runs.
        b"add" | b"stage" => {
            Ok(Rewrite { follow_up: FollowUp::Unstage(status.files.clone()), ..Rewrite::default() })
        }
        b"commit" => {
            require_same_branch(context, ledger)?;
            let hides_from_hooks = would_hooks_see_others(context, ledger, status)?;
            Ok(Rewrite { hides_from_hooks, ..commit(context, ledger, typed, status)? })
        }
        b"stash" if context.is_bulk() && ledger.may_hold(&context.sweep, Standing::Protected) => {
            match refusals::stash_named(typed) {
                Some(name) => stash::pop(context, ledger, typed, status, &name),
                None => stash::push(context, ledger, typed, status),
            }
        }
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
            (FollowUp::Unstage(before), _) => unstage(context, &context.git, &before),
            (FollowUp::FollowCommit(following, original, head), Some(private)) => {
                let (git, real) = (&context.git, &context.layout.index);
                let adopt = || {
                    git.head_commit(&context.layout.git_dir).is_ok_and(|now| now != head)
                        && index::replace(real, private, || index::is_same_file(real, &original))
                            .unwrap_or(false)
                };
                following.finish(&context.repo, git, adopt)
            }
            (FollowUp::Stash(around), Some(private)) => {
                around.finish(context, &context.git.with_index(private), has_succeeded)
            }
            _ => Ok(()),
        }
    }
}

fn require_same_branch(context: &GuardContext<'_>, ledger: &Ledger<'_>) -> Result<()> {
    let is_mine = |owner: &Owner<'_>| owner.is_of(context.actor());
    let mut elsewhere = ledger.paths_of(context.actor());
    elsewhere.retain(|&path| ledger.require_same_branch(context.actor(), [path]).is_err());
    if elsewhere.is_empty() {
        return Ok(());
    }
    let status = context.git.status(Depth::Untracked)?;
    let dirty: Vec<&StatusEntry> =
        elsewhere.into_iter().filter_map(|path| status.file(path)).collect();
    let attributed = ledger.attribute(&context.git, &dirty, Side::Disk)?;
    let still_mine =
        attributed.iter().filter(|(_, authorship)| authorship.owners().iter().any(is_mine));
    ledger.require_same_branch(context.actor(), still_mine.map(|(file, _)| &file.path[..]))
}

/// Splits what `git`'s index has staged among `files`.
fn select_staged<'a>(
    ledger: &'a Ledger<'a>,
    git: &Repository,
    files: &[&'a StatusEntry],
    takes: Takes<'a>,
) -> Result<Selection<'a>> {
    let staged = files.iter().copied().filter(|file| file.is_staged() && file.index.len() < 2);
    Selection::of(ledger, git, &Vec::from_iter(staged), (Side::Proposal, Purpose::Copy), takes)
}

/// Those of `files` that may hold changes which the step has to leave.
fn suspects<'a>(
    sweep: &Sweep,
    ledger: &Ledger<'_>,
    files: &'a [StatusEntry],
) -> Vec<&'a StatusEntry> {
    files.iter().filter(|file| ledger.may_hold_in(sweep, &file.path, Standing::Protected)).collect()
}

/// The entries that leave only the selected changes staged.
fn without_others(git: &Repository, selection: &Selection<'_>) -> Result<Vec<Restaging>> {
    let shared = selection.files.iter().filter(|one| !one.left.is_empty());
    let (theirs, mixed): (Vec<_>, Vec<_>) =
        shared.partition(|one| one.parts.chosen.as_ref() == one.authorship.head());
    let entries = git.store(mixed.iter().map(|one| one.parts.chosen.as_ref()))?;
    let as_committed = theirs.into_iter().map(|one| (one, one.file.head.clone()));
    let entries = mixed.into_iter().zip(entries).chain(as_committed);
    Ok(entries.map(|(one, entry)| one.file.restaging(Vec::from_iter(entry))).collect())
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
        let way = if others_changes.contains_key(USER) {
            "; to take the user's, name each file"
        } else {
            ""
        };
        caller.tell(&format!("left out the changes of {}{way}", ledger::describe(others_changes)));
    }
    let obstacles = selection.obstacles();
    let (named, rest) = obstacles.split_at(obstacles.len().min(MOST_LINES));
    for Obstacle { by, what, why, .. } in named {
        let way = by.name().map_or_else(
            || "name the file to take both".into(),
            |_| format!("take it again after {} has committed", by.shown()),
        );
        caller.tell(&format!("left out {what} too: it {why}; it stays in the file, so {way}"));
    }
    if !rest.is_empty() {
        let paths = some_of(BTreeSet::from_iter(rest.iter().map(|obstacle| obstacle.path)));
        caller.tell(&format!("and likewise changes of yours in {paths}"));
    }
}

/// Takes out of `git`'s index what has been added since `before`, and is not the step's to take.
fn unstage(context: &GuardContext<'_>, git: &Repository, before: &[StatusEntry]) -> Result<()> {
    let (sweep, now) = (&context.sweep, git.staged()?);
    let was = |path: &RepoPath| {
        before.binary_search_by(|file| file.path.cmp(path)).ok().map(|at| &before[at])
    };
    let as_committed = |file: &StatusEntry| StatusEntry {
        index: Vec::from_iter(file.head.clone()),
        ..file.clone()
    };
    let unstaged = before.iter().filter(|file| now.file(&file.path).is_none()).map(as_committed);
    let mut added: Vec<StatusEntry> = now.files.iter().cloned().chain(unstaged).collect();
    // Adding a file in conflict says that it is resolved, as a whole.
    added.retain(|file| {
        was(&file.path).is_none_or(|was| was.index != file.index && was.index.len() < 2)
    });
    let mut changes = without_others_checkouts(context, &added);

    let ledger = Ledger::read(&context.repo, context.section.wait())?;
    let added = suspects(sweep, &ledger, &added);
    let earlier: Vec<&StatusEntry> = added.iter().filter_map(|file| was(&file.path)).collect();
    ledger.note_staging(git, earlier.iter().copied())?;
    let takes = |path: &[u8], owner: Owner<'_>| !ledger.protects(sweep, path, owner);
    let selection = select_staged(&ledger, git, &added, &takes)?;
    let selected =
        without_others(git, &selection)?.into_iter().map(|change| (change.path, change.after));
    let selected: HashMap<_, _> = selected.collect();
    // What they had staged themselves stays staged.
    let theirs = OthersStaging::among(git, &earlier, &selection)?;
    for file in &added {
        let own = selected.get(&file.path).unwrap_or(&file.index);
        let own = TreeChange {
            path: file.path.clone(),
            old: file.head.clone(),
            new: own.first().cloned(),
        };
        changes.push(file.restaging(theirs.on_top_of(git, &own)?));
    }
    changes.retain(|change| change.before != change.after);
    git.update_index(&changes)?;
    tell(context, &selection.others_changes(sweep), &selection);
    Ok(())
}

/// Takes out the checkouts that have been added as submodules, and are worktrees or have others' work.
fn without_others_checkouts(context: &GuardContext<'_>, added: &[StatusEntry]) -> Vec<Restaging> {
    let is_anothers =
        |inner: RepoPaths| {
            inner.common_dir.as_ref().is_some_and(|common_dir| {
                worktrees::is_same(common_dir, &context.layout.common_dir)
            }) || Ledger::read_only(&inner)
                .is_ok_and(|ledger| ledger.may_hold(&context.among_actors(), Standing::Protected))
        };
    let is_left_out = |file: &&StatusEntry| {
        let top = context.repo.file(&file.path);
        file.head.is_none()
            && file.is_submodule()
            && RepoPaths::find(&top).is_ok_and(|inner| inner.root() == top && is_anothers(inner))
    };
    let checkouts: Vec<&StatusEntry> = added.iter().filter(is_left_out).collect();
    if !checkouts.is_empty() {
        let paths = some_of(checkouts.iter().map(|file| &file.path));
        context.section.caller().tell(&format!("left out {paths}: it is another checkout"));
    }
    checkouts.into_iter().map(|file| file.restaging(Vec::new())).collect()
}

fn commit(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    typed: &Invocation,
    real: &Status,
) -> Result<Rewrite> {
    if !ledger.may_hold(&context.sweep, Standing::Protected) {
        return Ok(Rewrite::default());
    }
    let arguments = typed.scan(COMMIT_VALUES);
    if !arguments.operands.is_empty() {
        let specs: Vec<Vec<u8>> = arguments.operands.iter().map(|spec| spec.to_vec()).collect();
        let named = context.users_git.status_matching(Depth::Tracked, &specs).unwrap_or_default();
        let others_changes =
            ledger.others_changes(&context.git, &Vec::from_iter(&named.files), &context.sweep)?;
        if others_changes.is_empty() {
            return Ok(Rewrite::default());
        }
        let whose = ledger::describe(&others_changes);
        let message = format!("`{}` would commit uncommitted changes of {whose}", context.label);
        return Err(Error::new(ErrorKind::Owned, message, hints::COMMIT_OWN));
    }
    let (index, original) = (private_index(context, "")?, private_index(context, "-original")?);
    let (git, all) = (context.git.with_index(&index), arguments.has("-a --all"));
    let (mut others_changes, mut added) = (OthersChanges::new(), Vec::new());
    // What the user has staged is meant to be committed.
    let mut sweep = context.sweep.clone();
    let staged = real.files.iter().filter(|file| file.is_staged());
    sweep
        .named
        .iter_mut()
        .for_each(|named| named.extend(staged.clone().map(|file| file.path.to_vec())));
    if all {
        (others_changes, added) = part_unstaged(context, ledger, real)?;
        git.stage_tracked(&added)?;
        if sweep.spares_user && staged.clone().any(|file| file.is_unstaged) {
            unstage(context, &git, &Vec::from_iter(staged.cloned()))?;
        }
    }
    // Read again, since an edit may have been logged that the index has just got.
    let ledger = &Ledger::read(&context.repo, context.section.wait())?;
    let has_added_others = added
        .iter()
        .any(|path| sweep.spares_user || ledger.may_hold_in(&sweep, path, Standing::Protected));
    let staged = has_added_others.then(|| git.staged()).transpose()?;
    let (before, now) = (
        suspects(&sweep, ledger, &real.files),
        suspects(&sweep, ledger, &staged.as_ref().unwrap_or(real).files),
    );
    let takes = |path: &[u8], owner: Owner<'_>| !ledger.protects(&sweep, path, owner);
    ledger.note_staging(&context.git, before.iter().copied())?;
    let selection = select_staged(ledger, &git, &now, &takes)?;
    let changes = without_others(&git, &selection)?;
    let entries = now
        .iter()
        .map(|file| (&file.path, &file.index))
        .chain(changes.iter().map(|change| (&change.path, &change.after)));
    let approved =
        entries.map(|(path, entries)| (path.clone(), entries.first().cloned())).collect();
    if changes.is_empty() && !all {
        return Ok(Rewrite { approved, ..Rewrite::default() });
    }
    git.update_index(&changes)?;
    let theirs = OthersStaging::among(&context.git, &before, &selection)?;
    for (actor, paths) in selection.others_changes(&sweep) {
        others_changes.entry(actor).or_default().extend(paths);
    }
    let head = context.git.head_commit(&context.layout.git_dir)?;
    let following = GitsCommit::begin(context.section, &context.repo, head.clone(), real, theirs)?;
    tell(context, &others_changes, &selection);
    Ok(Rewrite {
        words: Some(command_line(context, typed, typed.arguments_with(COMMIT_VALUES, "--no-all"))),
        index: Some(index),
        follow_up: FollowUp::FollowCommit(following, original, head),
        approved,
        ..Rewrite::default()
    })
}

/// During a merge they run as Git has it, since they may ask about that merge.
fn would_hooks_see_others(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    known: &Status,
) -> Result<bool> {
    if !crate::commit::hooks::BEFORE.iter().any(|name| context.layout.hooks.has(name))
        || !ledger.may_hold(&context.sweep, Standing::Protected)
        || context.repo.git_dir.is_none()
        || Unfinished::at(&context.repo)?.is_some()
    {
        return Ok(false);
    }
    let depth = Depth::Untracked.if_shown(&Config::of(context.repo.chain.own())?)?;
    let holds_others = |status: &Status| ledger.holds_others(&context.git, status, &context.sweep);
    Ok(holds_others(known)? || holds_others(&context.git.status(depth)?)?)
}

/// Parts the tracked files with unstaged changes into those that are wholly others', and the rest.
fn part_unstaged<'a>(
    context: &GuardContext<'_>,
    ledger: &'a Ledger<'a>,
    status: &'a Status,
) -> Result<(OthersChanges<'a>, Vec<&'a RepoPath>)> {
    let is_unstaged = |file: &&StatusEntry| file.is_unstaged && !file.is_untracked;
    let mut files = suspects(&context.sweep, ledger, &status.files);
    files.retain(|file| is_unstaged(file) && !file.is_staged());
    let (mut others_changes, mut theirs) = (OthersChanges::new(), BTreeSet::new());
    ledger.attribute_each(&context.git, &files, Side::Disk, |file, authorship| {
        let owners = authorship.owners();
        if !owners.is_empty()
            && owners.iter().all(|&owner| ledger.protects(&context.sweep, &file.path, owner))
        {
            ledger.add_others(&mut others_changes, &file.path, owners, &context.sweep);
            theirs.insert(&file.path);
        }
    })?;
    let rest = status.files.iter().filter(is_unstaged).map(|file| &file.path);
    Ok((others_changes, rest.filter(|path| !theirs.contains(path)).collect()))
}

pub(super) fn private_index(context: &GuardContext<'_>, suffix: &str) -> Result<TempPath> {
    let path = context
        .repo
        .own
        .create_folder("indexes")?
        .join(format!("{:x}{suffix}", context.section.key()));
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
