//! A named actor's `git stash` beside other active actors' changes.
//!
//! Git gets a private index, and is kept away from every file that holds another's change. For a
//! file that the caller shares, that index has HEAD's version with the caller's lines, so the stash
//! gets them. Interlock then takes those lines out of the file itself, and puts them back for a pop.
//!
//! **Invariant:** at every moment the caller's lines are in the file or in a stash, and the others'
//! lines are in the file. A push writes the file after Git has run, and a pop before.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;

use bstr::ByteSlice as _;
use tempfile::TempDir;

use super::arguments::Arguments;
use super::context::GuardContext;
use super::leave_out::{FollowUp, Rewrite, command_line, private_index, tell};
use super::need::Invocation;
use super::subcommands::STASH_VALUES;
use crate::apply::merge::{Merged, changes, merge_lines};
use crate::apply::{Filled, transact};
use crate::barrier::Level;
use crate::commit::selection::Selection;
use crate::commit::staging::OthersStaging;
use crate::git::{
    Config, Conversions, Depth, Head, NewCommit, ObjectId, RepoPath, Repository, Restaging, Status,
    StatusEntry, TreeChange,
};
use crate::ownership::authorship::{self, Owner, Purpose};
use crate::ownership::ledger::{self, Ledger, Side};
use crate::ownership::versions::Versions;
use crate::printable::{self, some_of};
use crate::repo::entry::Entry;
use crate::store::operation::{Kind, Mark, Operation};
use crate::store::{log, presence};
use crate::{ApplyOptions, Error, ErrorKind, Options, Result};

const TRY_INSTEAD: &str = "a stash does not give you HEAD, as their changes stay; to run a command on HEAD alone: `interlock try --clean -- CMD`";

/// What has to be done around Git's own push or pop.
pub(super) struct Around {
    /// The paths whose entries in the private index are not to reach the real one.
    hidden: BTreeSet<RepoPath>,
    shared: Vec<Shared>,
    direction: Direction,
    /// Empty folders that keep their parents from being removed while the command runs.
    _placeholders: Vec<TempDir>,
}

enum Direction {
    /// With the newest stash before the push, and what takes the caller's lines out of the index.
    Push(Option<ObjectId>, Vec<Restaging>),
    Pop,
}

/// A file on disk, with and without the caller's lines.
struct Shared {
    path: RepoPath,
    with: Option<Entry>,
    without: Option<Entry>,
}

pub(super) fn push(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    invocation: &Invocation,
    whole: &Status,
) -> Result<Rewrite> {
    let first = invocation.arguments.first().and_then(|word| word.to_str());
    let verb = first.filter(|&verb| verb == "push" || verb == "save");
    let rest = &invocation.arguments[usize::from(verb.is_some())..];
    let arguments = Arguments::scan(rest, STASH_VALUES);
    let depth = match () {
        () if arguments.mentions("-a --all") => Depth::Ignored,
        () if arguments.mentions("-u --include-untracked") => Depth::Untracked,
        () => Depth::Tracked,
    };
    let status = match depth {
        Depth::Tracked => {
            let files = whole.files.iter().filter(|file| !file.is_untracked).cloned().collect();
            Status { head: whole.head.clone(), files, ..Status::default() }
        }
        _ => context.git.status(depth)?,
    };
    let all: Vec<&StatusEntry> = status.files.iter().collect();
    let others_changes = ledger.others_changes(&context.git, &all, &context.sweep)?;
    if others_changes.is_empty() {
        return Ok(Rewrite::default());
    }
    if arguments.mentions("--pathspec-from-file") {
        let whose = ledger::describe(&others_changes);
        let message = format!("`{}` may take uncommitted changes of {whose}", context.label);
        let hint = "Name the files as arguments: `git stash push -- FILE`.";
        return Err(Error::new(ErrorKind::Owned, message, hint));
    }
    let hidden: BTreeSet<RepoPath> = others_changes.values().flatten().cloned().collect();
    let (message, specs) = match (verb, &arguments.operands[..]) {
        (Some("save"), words @ [_, ..]) => (Some(words.join(&b' ')), Vec::new()),
        (_, specs) => (
            arguments.value("-m --message").map(<[u8]>::to_vec),
            specs.iter().map(|spec| spec.to_vec()).collect(),
        ),
    };
    // Git refuses a wrong pathspec itself.
    let named = (!specs.is_empty())
        .then(|| context.users_git.status_matching(depth, &specs).unwrap_or_default());
    let named = named.as_ref().unwrap_or(&status);

    // With these options Git would have to see the file itself, so a shared one stays whole.
    let splits = !arguments.mentions("-k --keep-index -S --staged -p --patch");
    let is_split =
        |file: &&StatusEntry| splits && file.index.len() < 2 && named.file(&file.path).is_some();
    let theirs: Vec<&StatusEntry> = hidden.iter().filter_map(|path| status.file(path)).collect();
    let takes = |path: &[u8], owner: Owner<'_>| !ledger.protects(&context.sweep, path, owner);
    let to_split: Vec<&StatusEntry> = theirs.iter().copied().filter(is_split).collect();
    let mut selection =
        Selection::of(ledger, &context.git, &to_split, (Side::Disk, Purpose::Remove), &takes)?;
    tell(context, &others_changes, &selection);
    // A script that only has a name cannot take advice.
    let actor = context.actor().map(|actor| presence::parent_of(actor).unwrap_or(actor));
    if actor.is_some_and(|actor| presence::of(&context.repo.shared, actor).next().is_some()) {
        context.section.caller().tell(TRY_INSTEAD);
    }
    selection.files.retain(|one| one.parts.chosen.as_ref() != one.authorship.head());

    let index = private_index(context, "")?;
    let private = context.git.with_index(&index);
    let (shared, unstaging) = prepare_index(context, &private, &theirs, &selection)?;
    let has_more =
        !named.ignored.is_empty() || named.files.iter().any(|file| !hidden.contains(&file.path));
    let words = match (&status.head, shared.is_empty() || has_more) {
        (Some(head), false) => {
            store_by_hand(context, &private, head, message, arguments.has("-q --quiet"))?
        }
        _ => {
            let is_operand = |word: &OsString| {
                arguments
                    .operands
                    .iter()
                    .any(|operand| std::ptr::eq(*operand, word.as_encoded_bytes()))
            };
            let options = rest.iter().filter(|&word| !is_operand(word) && word != "--").cloned();
            let message = message
                .filter(|_| verb == Some("save"))
                .map(|text| [&b"--message="[..], &text].concat());
            let specs = if specs.is_empty() { vec![b":/".to_vec()] } else { specs };
            let exclusions =
                hidden.iter().map(|path| [&b":(top,literal,exclude)"[..], path].concat());
            let ending = message.into_iter().chain([b"--".to_vec()]).chain(specs).chain(exclusions);
            ["push".into()]
                .into_iter()
                .chain(options)
                .chain(ending.map(OsString::from_vec))
                .collect()
        }
    };
    let direction = Direction::Push(context.git.stashes()?.into_iter().next(), unstaging);
    let around =
        Around { hidden, shared, direction, _placeholders: placeholders(context, &status) };
    Ok(Rewrite {
        words: Some(command_line(context, invocation, words)),
        index: Some(index),
        follow_up: FollowUp::Stash(around),
        ..Rewrite::default()
    })
}

/// Gives the files with others' changes their version in HEAD, plus the selected lines. Returns
/// those with such lines, and what leaves only the others' staging of them in the real index.
fn prepare_index(
    context: &GuardContext<'_>,
    private: &Repository,
    theirs: &[&StatusEntry],
    selection: &Selection<'_>,
) -> Result<(Vec<Shared>, Vec<Restaging>)> {
    let as_committed = theirs.iter().filter(|file| file.is_staged());
    private.update_index(&Vec::from_iter(
        as_committed.map(|file| file.restaging(Vec::from_iter(file.head.clone()))),
    ))?;
    let files: Vec<&StatusEntry> = selection.files.iter().map(|one| one.file).collect();
    let entries = private.store(selection.files.iter().map(|one| one.parts.chosen.as_ref()))?;
    let with_lines =
        files.iter().zip(entries).map(|(file, entry)| file.restaging(Vec::from_iter(entry)));
    private.update_index(&with_lines.collect::<Vec<_>>())?;

    let staging = OthersStaging::among(&context.git, &files, selection)?;
    let (mut conversions, mut shared, mut unstaging) =
        (Conversions::at(&context.repo)?, Vec::new(), Vec::new());
    for selected in &selection.files {
        let (file, path) = (selected.file, selected.file.path.clone());
        let unchanged =
            TreeChange { path: path.clone(), old: file.head.clone(), new: file.head.clone() };
        unstaging.push(file.restaging(staging.on_top_of(&context.git, &unchanged)?));
        let without = selected
            .parts
            .rest
            .clone()
            .map(|rest| conversions.for_disk(&path, rest))
            .transpose()?;
        shared.push(Shared { with: context.repo.read(&path)?, without, path });
    }
    unstaging.retain(|change| change.before != change.after);
    Ok((shared, unstaging))
}

/// Git finds nothing to save if all of the caller's changes are in files that it may not look at.
/// So this makes the stash's commits, and returns the arguments that put them on the list.
fn store_by_hand(
    context: &GuardContext<'_>,
    private: &Repository,
    head: &ObjectId,
    message: Option<Vec<u8>>,
    is_quiet: bool,
) -> Result<Vec<OsString>> {
    let current = Head::of(&context.repo);
    let branch = current.branch().map_or(&b"(no branch)"[..], |branch| branch.short());
    let on_head = [branch, b": ", &private.summary(head)?].concat();
    let title = match message {
        Some(message) => [b"On ", branch, b": ", &message].concat(),
        None => [&b"WIP on "[..], &on_head].concat(),
    };
    let (tree, unsigned) = (private.index_tree()?, Config::fixed(&[]));
    let message = [&b"index on "[..], &on_head].concat();
    let index = private.write_commit(
        &NewCommit { tree: &tree, parents: vec![head], message: &message },
        &unsigned,
    )?;
    let stash = private.write_commit(
        &NewCommit { tree: &tree, parents: vec![head, &index], message: &title },
        &unsigned,
    )?;
    if !is_quiet {
        context
            .section
            .caller()
            .tell(&format!("stashed your lines as `{}`", printable::text(&title)));
    }
    Ok(vec!["store".into(), "--message".into(), OsString::from_vec(title), stash.as_str().into()])
}

/// With paths, Git removes and remakes a folder whose every file it takes, from under any shell.
fn placeholders(context: &GuardContext<'_>, status: &Status) -> Vec<TempDir> {
    let changed = status.files.iter().filter(|file| file.head.is_some());
    let folders =
        changed.filter_map(|file| Some(context.repo.file(&file.path).parent()?.to_owned()));
    let folders: BTreeSet<_> = folders.chain([context.users_git.locate(b".")]).collect();
    folders
        .iter()
        .filter_map(|folder| TempDir::with_prefix_in(".interlock-", folder).ok())
        .collect()
}

/// Git would refuse to bring lines back into a file that has others' changes.
pub(super) fn pop(
    context: &GuardContext<'_>,
    ledger: &Ledger<'_>,
    invocation: &Invocation,
    status: &Status,
    name: &[u8],
) -> Result<Rewrite> {
    let arguments = Arguments::scan(&invocation.arguments, "");
    let stash =
        context.git.resolve(name)?.filter(|_| matches!(arguments.verb(), b"pop" | b"apply"));
    // Git itself says what is wrong with something that is no stash.
    let in_stash = |stash: &ObjectId| context.git.changes_between(format!("{stash}^"), stash).ok();
    let Some((mut stashed, stash)) = stash.and_then(|stash| Some((in_stash(&stash)?, stash)))
    else {
        return Ok(Rewrite::default());
    };
    let dirty = stashed.iter().filter_map(|change| status.file(&change.path));
    let dirty: Vec<&StatusEntry> = dirty.filter(|file| !file.is_untracked).collect();
    let others_changes = ledger.others_changes(&context.git, &dirty, &context.sweep)?;
    let hidden: BTreeSet<RepoPath> = others_changes.values().flatten().cloned().collect();
    if hidden.is_empty() || dirty.iter().any(|file| file.index.len() > 1) {
        return Ok(Rewrite::default());
    }
    let whose = ledger::describe(&others_changes);
    if arguments.mentions("--index") {
        let message = format!(
            "`--index` cannot restore staging in files with uncommitted changes of {whose}"
        );
        return Err(Error::new(ErrorKind::Owned, message, "Run the command without `--index`."));
    }
    stashed.retain(|change| hidden.contains(&change.path));
    let shared = merge_back(context, &stash, &stashed)?.map_err(|path| {
        let message = format!("your stashed change of {path} overlaps uncommitted changes of {whose}; nothing was done");
        let hint = "The stash is kept. Try again after they have committed, or see it with `git stash show -p`.";
        Error::new(ErrorKind::Conflict, message, hint)
    })?;

    // Git leaves a file alone if the index already has it as the stash does.
    let index = private_index(context, "")?;
    let as_stashed = |change: &TreeChange| Restaging {
        path: change.path.clone(),
        before: status.file(&change.path).map(|file| file.index.clone()).unwrap_or_default(),
        after: Vec::from_iter(change.new.clone()),
    };
    context
        .git
        .with_index(&index)
        .update_index(&stashed.iter().map(as_stashed).collect::<Vec<_>>())?;
    let around = Around { hidden, shared, direction: Direction::Pop, _placeholders: Vec::new() };
    Ok(Rewrite { index: Some(index), follow_up: FollowUp::Stash(around), ..Rewrite::default() })
}

/// The files with the stashed lines back in them, or else the first in which they do not fit.
fn merge_back<'c>(
    context: &GuardContext<'_>,
    stash: &ObjectId,
    stashed: &'c [TreeChange],
) -> Result<Result<Vec<Shared>, &'c RepoPath>> {
    let (repo, mark) = (&context.repo, Mark::Stashed(stash.clone()));
    let push =
        log::read(&repo.shared)?.into_iter().rfind(|operation| operation.marks.contains(&mark));
    let blobs = context
        .git
        .blobs(stashed.iter().flat_map(|change| change.old.iter().chain(&change.new)))?;
    let (mut conversions, mut versions, mut shared) =
        (Conversions::at(repo)?, Versions::new(repo), Vec::new());
    for TreeChange { path, old, new } in stashed {
        let now = repo.read(path)?;
        // Only the file as it was before the push has neighbouring lines in their order.
        let reverted = push.as_ref().and_then(|push| {
            let change = push.changes.iter().find(|change| change.path == path[..])?;
            let [left, found] = [change.after?, change.before?]
                .map(|version| versions.read(push.id, path, &version));
            Some(merge_beside(Some(&left.ok()?), now.as_ref(), Some(&found.ok()?)))
        });
        let mut on_disk = |entry: &Option<_>| {
            blobs.file(entry.as_ref()).map(|file| conversions.for_disk(path, file)).transpose()
        };
        let merged = match reverted {
            Some(merged) => merged,
            None => merge_beside(on_disk(old)?.as_ref(), now.as_ref(), on_disk(new)?.as_ref()),
        };
        let Merged::Clean(with) = merged else { return Ok(Err(path)) };
        shared.push(Shared { path: path.clone(), with, without: now });
    }
    Ok(Ok(shared))
}

/// A merge in which lines that both sides have added in one place all stay.
fn merge_beside(base: Option<&Entry>, ours: Option<&Entry>, theirs: Option<&Entry>) -> Merged {
    let merged = merge_lines([base, ours, theirs]);
    let (Merged::Overlap, Some(base), Some(ours), Some(theirs)) = (&merged, base, ours, theirs)
    else {
        return merged;
    };
    let Some(both) = authorship::combine([Some(base), Some(theirs), Some(ours)]) else {
        return Merged::Overlap;
    };
    let [old, new] = [ours, &both].map(|file| file.bytes.lines().collect::<Vec<_>>());
    let committed: HashSet<&[u8]> = base.bytes.lines().collect();
    let keeps_ours = changes(&old, &new)
        .into_iter()
        .all(|hunk| old[hunk.old].iter().all(|line| committed.contains(line)));
    if keeps_ours { Merged::Clean(Some(both)) } else { Merged::Overlap }
}

impl Around {
    /// Runs once the checkpoint has been saved.
    pub(super) fn start(&self, context: &GuardContext<'_>) -> Result<()> {
        match self.direction {
            Direction::Push(..) => Ok(()),
            Direction::Pop => self.write(context, true, Mark::Revives),
        }
    }

    pub(super) fn finish(
        self,
        context: &GuardContext<'_>,
        private: &Repository,
        has_succeeded: bool,
    ) -> Result<()> {
        let (real, private) = (context.git.index()?, private.index()?);
        let paths: BTreeSet<&RepoPath> = real.0.keys().chain(private.0.keys()).collect();
        let paths = paths.into_iter().filter(|path| !self.hidden.contains(*path));
        let changes: Vec<Restaging> =
            paths.filter_map(|path| real.restaging(path, private.at(path))).collect();
        context.git.update_index(&changes)?;
        match &self.direction {
            Direction::Push(before, unstaging) if has_succeeded => {
                let made = context
                    .git
                    .stashes()?
                    .into_iter()
                    .next()
                    .filter(|new| Some(new) != before.as_ref());
                let Some(stash) = made else { return Ok(()) };
                context.git.update_index(unstaging)?;
                self.write(context, false, Mark::Stashed(stash))
            }
            // A pop that has left conflicts has happened.
            Direction::Pop
                if !has_succeeded && changes.iter().all(|change| change.after.len() < 2) =>
            {
                self.write(context, false, Mark::Revives)
            }
            Direction::Pop => {
                // Git's own report comes from the private index.
                let paths = some_of(&self.hidden);
                context
                    .section
                    .caller()
                    .tell(&format!("your lines are back in {paths}, and not staged"));
                Ok(())
            }
            Direction::Push(..) => Ok(()),
        }
    }

    /// Puts the caller's lines into the shared files, or takes them out.
    fn write(&self, context: &GuardContext<'_>, adds: bool, mark: Mark) -> Result<()> {
        if self.shared.is_empty() {
            return Ok(());
        }
        let request = context.section.nested(Level::Edit, Options::new());
        let paths = self.shared.iter().map(|file| file.path.to_vec()).collect();
        transact(
            &request,
            &context.repo,
            paths,
            &ApplyOptions::new(),
            || blake3::hash(&[]),
            |draft| {
                let mut overlapping = Vec::new();
                for Shared { path, with, without } in &self.shared {
                    let (from, to) = if adds { (without, with) } else { (with, without) };
                    // An editor may have saved the file meanwhile.
                    match merge_lines([from.as_ref(), draft.current(path)?.as_ref(), to.as_ref()]) {
                        Merged::Clean(merged) => draft.set(path, merged.as_ref())?,
                        Merged::Overlap => overlapping.push(path),
                    }
                }
                if !overlapping.is_empty() {
                    let message = format!(
                        "{} changed meanwhile; your lines are in the stash",
                        some_of(overlapping)
                    );
                    return Err(Error::new(
                        ErrorKind::Conflict,
                        message,
                        "Compare with `git stash show -p`.",
                    ));
                }
                let label = format!("{}, in shared files", context.label);
                let operation = Operation::new(Kind::Git, label, &context.repo, &request.caller);
                Ok(Filled::Commit(Operation { marks: vec![mark.clone()], ..operation }))
            },
        )
        .map(drop)
    }
}
