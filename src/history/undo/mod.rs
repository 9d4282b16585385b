//! Reverts operations, and keeps everything that came after them.
//!
//! Each file gets a three-way merge from the operation's new version back to its old one. All of it
//! is one journaled change, which is itself an operation and can be undone.

mod choice;
mod revert;
mod uncommit;

use std::collections::BTreeSet;
use std::time::Duration;

pub(crate) use self::choice::Choice;
use self::revert::Conflicts;
use super::checkpoint::restore::{restage, revive_content, revive_folders};
use super::checkpoint::{CheckpointRecord, commits};
use super::way_back::{Preview, Undone, tell_changed};
use crate::apply::journal::Draft;
use crate::apply::{Filled, transact};
use crate::barrier::{Caller, Guard, Level, Request};
use crate::git::{Repository, Restaging};
use crate::repo::paths::RepoPaths;
use crate::store::operation::{How, Kind, Mark, Operation, Taking};
use crate::store::{log, presence};
use crate::{ApplyOptions, Error, ErrorKind, Options, Receipt, Result, printable};

/// What to undo. By default, the caller's last operation in this working tree.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct UndoOptions {
    pub(crate) id: Option<String>,
    pub(crate) actor: Option<String>,
    pub(crate) since: Option<String>,
    pub(crate) skip_conflicts: bool,
    pub(crate) wait: Option<Duration>,
}

impl UndoOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// This operation instead, whoever's it is. A worker's id stands for its landing.
    pub fn operation(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), actor: None, since: None, ..self }
    }

    /// All the operations of this actor and its subagents instead. The empty name is the unnamed
    /// user's.
    pub fn actor(self, name: impl Into<String>) -> Self {
        Self { id: None, actor: Some(name.into()), ..self }
    }

    /// All those of the caller, or of the [actor](Self::actor), after this moment instead: an id, a
    /// duration such as `20m`, or a time such as `14:05`.
    pub fn since(self, when: impl Into<String>) -> Self {
        Self { id: None, since: Some(when.into()), ..self }
    }

    /// Leaves the files in which a later change overlaps, and undoes the rest.
    pub fn skip_conflicts(self, skip_conflicts: bool) -> Self {
        Self { skip_conflicts, ..self }
    }

    /// Waits this long at most, in place of the setting `interlock.wait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

pub(crate) struct Undo<'a> {
    /// It is for an edit.
    pub(crate) request: &'a Request,
    pub(crate) repo: &'a RepoPaths,
    pub(crate) choice: Choice,
    pub(crate) skip_conflicts: bool,
    pub(crate) is_dry_run: bool,
}

impl Undo<'_> {
    pub(crate) fn run(&self) -> Result<Undone> {
        const MOST_TRIES: usize = 5;
        match &self.choice {
            Choice::Operation(one) if uncommit::is_for(one) && self.repo.has_files() => {
                return uncommit::run(self.request, self.repo, one, self.is_dry_run);
            }
            // An actor that is still at work adds steps, which are meant as well.
            Choice::Steps { .. } => {
                for _ in 1..MOST_TRIES {
                    match self.attempt() {
                        Err(error) if error.kind() == ErrorKind::Stale => {}
                        outcome => return outcome,
                    }
                }
            }
            _ => {}
        }
        self.attempt()
    }

    fn caller(&self) -> &Caller {
        &self.request.caller
    }

    fn choose(&self) -> Result<Vec<Operation>> {
        self.choice.among(self.repo, self.caller().actor.as_deref())
    }

    fn attempt(&self) -> Result<Undone> {
        let (repo, chosen) = (self.repo, self.choose()?);
        if !repo.has_files() {
            return self.in_git_dir(&chosen);
        }
        // Git's index is only changed under a bulk change.
        let restages = !self.is_dry_run && chosen.iter().any(|one| !one.restagings().is_empty());
        let bulk = restages.then(|| Guard::enter(self.request.clone().with_level(Level::Bulk)));
        let bulk = bulk.transpose()?;
        let request = bulk.as_ref().map_or_else(
            || self.request.clone(),
            |bulk| bulk.nested(Level::Edit, Options { wait: bulk.wait(), ..Options::new() }),
        );
        let changes = chosen.iter().flat_map(|operation| &operation.changes);
        let mut paths: BTreeSet<Vec<u8>> = changes.map(|change| change.path.clone()).collect();
        let actor = self.caller().actor.as_deref().unwrap_or_default();
        paths.insert([b"\0undo", actor.as_bytes()].concat());

        let (mut conflicts, mut preview) = (Conflicts::new(), None);
        let fill = |draft: &mut Draft<'_>| {
            if self.choose()? != chosen {
                return Err(Error::new(
                    ErrorKind::Stale,
                    "the caller has done something else meanwhile; nothing was undone",
                    "See `interlock history`, and name the operation to undo.",
                ));
            }
            conflicts = revert::all(draft, &chosen)?;
            let rest = draft.changed_paths().count();
            if !conflicts.is_empty() && (!self.skip_conflicts || rest == 0) {
                return Err(self.overlap(&chosen, &conflicts, rest));
            }
            if self.is_dry_run {
                return draft.preview(&mut preview);
            }
            let staging = if restages { unstage(repo, &chosen, &conflicts)? } else { Vec::new() };
            let marks = [restage(draft, &staging), self.takings(&chosen, draft)];
            Ok(Filled::Commit(self.operation(&chosen, marks)))
        };
        let (paths, options) = (Vec::from_iter(paths), ApplyOptions::new());
        let receipt = transact(&request, repo, paths, &options, || blake3::hash(&[]), fill)?;
        if !conflicts.is_empty() {
            let files = printable::some_of(conflicts.keys());
            self.caller().tell(&format!("skipped, because later changes overlap: {files}"));
        }
        preview.map_or_else(|| self.conclude(&chosen, receipt), |one| Ok(Undone::Preview(one)))
    }

    /// Without a working tree there is only the index, and lost commits.
    fn in_git_dir(&self, chosen: &[Operation]) -> Result<Undone> {
        if chosen.iter().any(|operation| !operation.changes.is_empty()) {
            let message = "that operation changed files, and this is a Git directory";
            return Err(Error::new(ErrorKind::Usage, message, "Run this in the working tree."));
        }
        if self.is_dry_run {
            return Ok(Undone::Preview(Preview::default()));
        }
        let staging = unstage(self.repo, chosen, &Conflicts::new())?;
        git_of(self.repo)?.update_index(&staging)?;
        let restaged = (!staging.is_empty()).then_some(Mark::Restaged(staging));
        let operation = self.operation(chosen, [restaged, None]);
        log::append(&self.repo.shared, &operation)?;
        self.conclude(chosen, Receipt::new(operation.id, Vec::new()))
    }

    fn conclude(&self, chosen: &[Operation], receipt: Receipt) -> Result<Undone> {
        let what = match chosen {
            [one] => format!("undid {}", one.id),
            several => format!("undid {} operations", several.len()),
        };
        tell_changed(self.caller(), &what, &receipt);
        revive(self.repo, self.caller(), chosen).map(|()| Undone::Receipt(receipt))
    }

    fn arguments(&self, chosen: &[Operation]) -> String {
        self.choice.arguments(self.caller().actor.as_deref(), chosen)
    }

    /// The operation that reverts the `chosen` ones.
    fn operation(&self, chosen: &[Operation], marks: [Option<Mark>; 2]) -> Operation {
        let undid = chosen.iter().map(|operation| Mark::Undid(operation.id));
        let marks = undid.chain([Mark::Revives]).chain(marks.into_iter().flatten()).collect();
        let label = format!("undo {}", self.arguments(chosen));
        Operation {
            marks,
            ..Operation::new(Kind::Undo, label.trim_end(), self.repo, self.caller())
        }
    }

    /// Whoever has all its steps undone by a named actor is told so.
    fn takings(&self, chosen: &[Operation], draft: &Draft<'_>) -> Option<Mark> {
        let Choice::Steps { actor: Some(actor), .. } = &self.choice else { return None };
        let caller = self.caller().actor.as_deref()?;
        let from = chosen.first()?.actor.as_ref().map(|_| actor.clone());
        let taking =
            |path: &[u8]| Taking { from: from.clone(), how: How::Discarded, path: path.into() };
        let is_others = !presence::is_within(actor, caller);
        is_others.then(|| Mark::Took(draft.changed_paths().map(taking).collect()))
    }

    /// `rest` is how many files can be undone.
    fn overlap(&self, chosen: &[Operation], conflicts: &Conflicts<'_>, rest: usize) -> Error {
        let files = printable::some_of(conflicts.keys());
        let (&path, &id) = conflicts.first_key_value().expect("there is a conflict");
        let message = match conflicts.len() {
            1 => format!("{files} has since been changed where operation {id} changed it"),
            _ => format!("{files} have since been changed in the same places"),
        };
        let skip = format!(
            "`interlock undo {} --skip-conflicts` undoes the rest, which is {}. ",
            self.arguments(chosen),
            printable::count(rest, "file")
        );
        let first = chosen.iter().find(|one| one.changes.iter().any(|change| change.path == path));
        let hint = format!(
            "{}Compare with `interlock show {id}` and merge by hand, or drop the later changes too with `interlock restore --at {}~ -- {}`.",
            if rest > 0 { &skip } else { "" },
            first.map_or(id, |first| first.id),
            printable::pasteable(self.request.spelling_of(self.repo, path))
        );
        Error::new(ErrorKind::Conflict, format!("{message}; nothing was undone"), hint)
    }
}

fn git_of(repo: &RepoPaths) -> Result<Repository> {
    match repo.git_dir.as_deref().filter(|_| !repo.has_files()) {
        Some(git_dir) => Repository::at_git_dir(git_dir),
        None => Repository::at(repo.root()),
    }
}

/// Brings back the empty folders and the commits that the operations' checkpoints hold.
fn revive(repo: &RepoPaths, caller: &Caller, chosen: &[Operation]) -> Result<()> {
    let discards = chosen.iter().filter(|operation| operation.kind != Kind::Restore);
    let checkpoints = discards.filter_map(|operation| operation.checkpoint());
    for record in checkpoints.filter_map(|id| CheckpointRecord::load(repo, &id.to_string()).ok()) {
        revive_folders(repo, record.folders.iter().map(Vec::as_slice));
        if !record.refs.is_empty() {
            for name in commits::revive_refs(repo, &git_of(repo)?, &record)? {
                caller.tell(&format!("the lost commits are back, as {name}"));
            }
        }
    }
    Ok(())
}

/// Puts back the index entries that nobody has changed since.
fn unstage(
    repo: &RepoPaths,
    operations: &[Operation],
    skipped: &Conflicts<'_>,
) -> Result<Vec<Restaging>> {
    let git = git_of(repo)?;
    let (mut index, mut reverted) = (git.index()?, Vec::new());
    for Restaging { path, before, after } in operations.iter().rev().flat_map(Operation::restagings)
    {
        if index.at(path) == after && !skipped.contains_key(&path[..]) {
            index.0.insert(path.clone(), before.clone());
            reverted.push(Restaging {
                path: path.clone(),
                before: after.clone(),
                after: before.clone(),
            });
        }
    }
    // One change a path: from what is there now to the oldest.
    reverted.sort_by(|one, other| one.path.cmp(&other.path));
    reverted.dedup_by(|older, newer| {
        let is_same_path = older.path == newer.path;
        if is_same_path {
            newer.after = std::mem::take(&mut older.after);
        }
        is_same_path
    });
    revive_content(repo, &git, &reverted).map(|()| reverted)
}
