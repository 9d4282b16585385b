//! What an agent and its user have yet to be told. Each thing is told once.
//!
//! The log holds the facts. An actor's record in `news/` has only how far it has read the log, and
//! the files that it has read lately. Its hooks take turns under a lock on that record.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read as _;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{FileExt as _, OpenOptionsExt as _};
use std::path::Path;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::call::{Call, Tool, Work};
use super::command::Ended;
use super::evidence::Evidence;
use super::seen::Seen;
use crate::ownership::sweep;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::store::frame;
use crate::store::log::{self, Bookmark};
use crate::store::operation::{How, Kind, Mark, Operation, Taking};
use crate::sys::{Backoff, range_lock};
use crate::{Error, Result};

pub(super) const FOLDER: &str = "news";
const MOST_READS: usize = 200;
const UNSAVED: &str = "That was too large to keep, or was a repository, so it cannot be undone.";

/// Whole sentences.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) for_model: Vec<String>,
    pub(crate) for_user: Vec<String>,
    /// The paths that have changed since the last time, in any worktree.
    pub(crate) written: BTreeSet<Vec<u8>>,
}

/// A topic, and something that is so of it.
pub(crate) type Facts = BTreeSet<(Vec<u8>, String)>;

#[derive(BorshSerialize, BorshDeserialize)]
struct Record {
    log: Bookmark,
    /// Oldest first.
    reads: Vec<Read>,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Read {
    top: Vec<u8>,
    path: Vec<u8>,
    /// As of the read, or of the last look since.
    stamp: Option<Stamp>,
    seen: Seen,
}

fn update<T>(
    repo: &RepoPaths,
    actor: &str,
    change: impl FnOnce(&mut Record) -> Result<T>,
) -> Result<T> {
    let path = repo.shared.create_folder(FOLDER)?.join(super::file_name(&[actor.as_bytes()]));
    let (failure, mut bytes) = (|error| Error::state(&path, error), Vec::new());
    let mut options = File::options();
    let options = options.read(true).write(true).create(true).truncate(false).mode(0o600);
    let file = options.open(&path).map_err(failure)?;
    range_lock::exclude_within(&file, Backoff::up_to(Duration::from_secs(5)))
        .map_err(|error| Error::io("lock", &path, error))?;
    if (&file).read_to_end(&mut bytes).map_err(failure)? == 0 {
        repo.shared.adopt_as(&file, FOLDER).map_err(failure)?;
    }
    let fresh = |_| Record { log: Bookmark::now(&repo.shared), reads: Vec::new() };
    let mut record = frame::decode(&bytes).map_or_else(fresh, |(record, _)| record);
    let outcome = change(&mut record)?;
    let new = frame::encode(&record).map_err(failure)?;
    file.write_all_at(&new, 0).map_err(failure).map(|()| outcome)
}

/// From here on the actor is told what concerns it. Usually this is one `stat`.
pub(crate) fn subscribe(repo: &RepoPaths, actor: &str) -> Result<()> {
    let record = repo.shared.path().join(FOLDER).join(super::file_name(&[actor.as_bytes()]));
    if record.exists() { Ok(()) } else { update(repo, actor, |_| Ok(())) }
}

/// What the actor has been told that is not in the log.
pub(crate) fn told(repo: &RepoPaths, actor: &str) -> Facts {
    let name = super::file_name(&[actor.as_bytes(), b"told"]);
    frame::load(&repo.shared.path().join(FOLDER).join(name)).ok().flatten().unwrap_or_default()
}

/// Those of the `facts` that are new to the actor, who is told them now. Of the `topics`, nothing else
/// is so any more, and would be new again.
pub(crate) fn untold(
    repo: &RepoPaths,
    actor: &str,
    topics: &BTreeSet<Vec<u8>>,
    facts: Facts,
) -> Result<Facts> {
    let after = |before: &Facts| -> Facts {
        before.iter().filter(|(topic, _)| !topics.contains(topic)).chain(&facts).cloned().collect()
    };
    let before = told(repo, actor);
    if after(&before) == before {
        return Ok(Facts::new());
    }
    update(repo, actor, |_| {
        let (before, name) = (told(repo, actor), super::file_name(&[actor.as_bytes(), b"told"]));
        frame::put(&repo.shared, FOLDER, &name, &after(&before))?;
        Ok(facts.difference(&before).cloned().collect())
    })
}

/// Notes that the actor is about to read the file.
pub(crate) fn note_read(repo: &RepoPaths, actor: &str, path: &[u8]) -> Result<()> {
    let stamp = Stamp::at(&repo.file(path));
    let Some(seen) = Seen::note_read(repo, actor, path)?.filter(|_| stamp.is_some()) else {
        return Ok(());
    };
    update(repo, actor, |Record { reads, .. }| {
        let top = repo.root().as_os_str().as_bytes().to_vec();
        reads.retain(|read| read.path != path || read.top != top);
        reads.drain(..(reads.len() + 1).saturating_sub(MOST_READS));
        reads.push(Read { top, path: path.to_vec(), stamp, seen });
        Ok(())
    })
}

/// For a file that the actor is being told to read again, and so needs no more news of.
pub(super) fn note_told(tool: &Tool<'_>, path: &[u8]) {
    let is_it =
        |read: &Read| read.path == path && read.top == tool.repo.root().as_os_str().as_bytes();
    let _ = update(&tool.repo, tool.actor, |record| {
        record.reads.retain(|read| !is_it(read));
        Ok(())
    });
}

impl News {
    /// `command` is the one that has just ended, if one has. `own_tree` is a
    /// worker's.
    pub(crate) fn add(
        &mut self,
        tool: &Tool<'_>,
        command: Option<&Ended>,
        own_tree: Option<&RepoPaths>,
    ) -> Result<()> {
        let (repo, mut told) = (&tool.repo, BTreeSet::new());
        self.for_model.extend(command.iter().flat_map(|ended| ended.notices.clone()));
        let uses_git = command.is_some_and(|ended| ended.uses_git);
        let command = command.map(|ended| &ended.since);
        let during = command.map(|since| log::read_since(&repo.shared, since.log)).transpose()?;
        let during = during.unwrap_or_default();
        let found =
            during.iter().filter(|one| one.kind == Kind::Found && one.worktree == repo.worktree());
        if found.clone().next().is_some() && sweep::spares_user(repo, tool.actor)? {
            told = self.add_found(tool, &Vec::from_iter(found))?;
        }
        let has_own_bulk =
            command.map_or(Ok(false), |since| since.saw_bulk_change(repo))? && uses_git;
        update(repo, tool.actor, |record| {
            let (operations, next) = log::read_on(&repo.shared, record.log)?;
            record.log = next;
            let changes = operations.iter().flat_map(|operation| &operation.changes);
            self.written.extend(changes.map(|change| change.path.clone()));
            for operation in &operations {
                told.extend(self.add_takings(tool, operation, &operations));
            }
            own_tree.inspect(|own| self.add_strays(tool, own, &operations));
            self.add_changed(tool, &mut record.reads, &told, has_own_bulk)
        })
    }

    /// Returns the paths that it has named.
    fn add_found(&mut self, tool: &Tool<'_>, found: &[&Operation]) -> Result<BTreeSet<Vec<u8>>> {
        let last = super::scan::load(&tool.repo.own);
        let paths = found.iter().flat_map(|one| &one.changes).map(|change| change.path.clone());
        let paths: BTreeSet<Vec<u8>> = paths
            .filter(|path| last.get(path).is_some_and(|file| !file.class.is_ignored()))
            .collect();
        if !paths.is_empty() {
            self.for_model.push(format!(
                "Changed during your command, and not credited to you: {}. `git add -A` and `git commit -a` leave such changes out; `git add FILE` takes those that are yours.",
                some_of(&paths)
            ));
        }
        for operation in found {
            for (how, paths) in grouped(operation, |taking| taking.from.is_none()) {
                let line = match how {
                    How::Unsaved => format!("Destroyed during a command: {paths}. {UNSAVED}"),
                    _ => format!(
                        "Discarded during a command of {}: {paths}, with uncommitted content. {}",
                        printable::text(tool.actor),
                        way_back(tool, operation)
                    ),
                };
                self.for_model.push(line.clone());
                self.for_user.push(line);
            }
        }
        Ok(paths)
    }

    /// Returns the paths that it has named to the one whose work they held.
    fn add_takings(
        &mut self,
        tool: &Tool<'_>,
        operation: &Operation,
        all: &[Operation],
    ) -> Vec<Vec<u8>> {
        let put_back = operation.command().map(Mark::PutBack);
        let restores =
            all.iter().filter(|one| put_back.as_ref().is_some_and(|mark| one.marks.contains(mark)));
        let restored: BTreeSet<&Vec<u8>> =
            restores.flat_map(|one| &one.changes).map(|one| &one.path).collect();
        let is_back = |taking: &Taking| restored.contains(&taking.path);
        let (me, undo) = (printable::text(tool.actor), way_back(tool, operation));
        let is_mine =
            |taking: &Taking| taking.from.as_deref() == Some(tool.actor) && !is_back(taking);
        for (how, paths) in grouped(operation, is_mine) {
            let who = match &operation.actor {
                Some(actor) => format!("A command of {}", printable::text(actor)),
                None if operation.kind == Kind::Land => {
                    format!("A landing (`{}`)", printable::text(&operation.label))
                }
                None => "Someone unknown".into(),
            };
            self.for_model.push(match how {
                How::BrokeClaim if operation.kind == Kind::Land => {
                    format!("{who} changed {paths}, which you have claimed.")
                }
                How::BrokeClaim => format!("{who} changed {paths}, which you have claimed. {undo}"),
                _ => {
                    format!("{who} {} uncommitted changes of yours in {paths}. {undo}", how.verb())
                }
            });
        }
        if operation.actor.as_deref() == Some(tool.actor) {
            let owners: BTreeSet<_> = operation.takings().map(|taking| &taking.from).collect();
            for from in owners {
                let owner = from.as_ref().map_or(sweep::USER.into(), printable::text);
                let back = operation
                    .takings()
                    .filter(|one| one.from == *from && one.how == How::Deleted && is_back(one));
                let back = some_of(back.map(|taking| &taking.path));
                if !back.is_empty() {
                    self.for_model.push(format!("Put back {back}: your command deleted uncommitted changes of {owner} there."));
                }
                for (how, paths) in
                    grouped(operation, |taking| taking.from == *from && !is_back(taking))
                {
                    let what = |whose: &str| match how {
                        How::Unsaved => format!("destroyed {paths}. {UNSAVED}"),
                        How::BrokeClaim => {
                            format!("changed {paths}, which {owner} has claimed. {undo}")
                        }
                        _ => format!(
                            "{} uncommitted changes of {whose} in {paths}. {undo}",
                            how.verb()
                        ),
                    };
                    // Guarded Git has told the model itself.
                    self.for_model.extend(
                        operation.command().map(|_| format!("Your command {}", what(&owner))),
                    );
                    self.for_user.push(format!(
                        "{me} {}",
                        what(if from.is_none() { "yours" } else { &owner })
                    ));
                }
            }
        }
        operation.takings().filter(|one| is_mine(one)).map(|one| one.path.clone()).collect()
    }

    fn add_strays(&mut self, tool: &Tool<'_>, own: &RepoPaths, operations: &[Operation]) {
        let is_stray = |one: &&Operation| {
            one.kind == Kind::Edit
                && one.actor.as_deref() == Some(tool.actor)
                && one.worktree != own.worktree()
        };
        let changes = operations.iter().filter(is_stray).flat_map(|one| &one.changes);
        let paths: BTreeSet<&Vec<u8>> = changes.map(|change| &change.path).collect();
        if !paths.is_empty()
            && own
                .common_dir
                .as_deref()
                .zip(tool.repo.common_dir.as_deref())
                .is_some_and(|(one, other)| crate::git::worktrees::is_same(one, other))
        {
            self.for_model.push(format!(
                "You have changed {} outside your worktree {}, so that change will not land with your work.",
                some_of(paths),
                printable::path(own.root())
            ));
        }
    }

    /// `has_own_bulk` says that the actor's own Git has just rewritten files, of which it logs few.
    fn add_changed(
        &mut self,
        tool: &Tool<'_>,
        reads: &mut [Read],
        told: &BTreeSet<Vec<u8>>,
        has_own_bulk: bool,
    ) -> Result<()> {
        let mut changed: BTreeMap<String, Vec<Vec<u8>>> = BTreeMap::new();
        for read in reads {
            let top = Path::new(OsStr::from_bytes(&read.top));
            let (file, is_here) =
                (top.join(OsStr::from_bytes(&read.path)), top == tool.repo.root());
            let stamp = Stamp::at(&file);
            if stamp == read.stamp {
                continue;
            }
            let repo = if is_here { Ok(tool.repo.clone()) } else { RepoPaths::find(top) };
            let Some(repo) = repo.ok().filter(|repo| repo.root() == top) else { continue };
            // Its author is not known yet.
            if Call::all(&repo.own).iter().any(|(_, call)| is_writing(call, &read.path, &file)) {
                continue;
            }
            let Some(now) = Seen::now(&repo, &read.path)? else { continue };
            let mut authors = read.seen.changers(&repo, tool.actor, &read.path, now.hash())?;
            authors.has_unknown &= !has_own_bulk;
            if now.hash() != read.seen.hash() && !authors.is_empty() && !told.contains(&read.path) {
                let name = if is_here {
                    read.path.clone()
                } else {
                    file.into_os_string().into_encoded_bytes()
                };
                changed.entry(authors.to_string()).or_default().push(name);
            }
            (read.stamp, read.seen) = (stamp, now);
        }
        let line = |(authors, paths)| {
            format!("Changed by {authors} since you read it: {}.", some_of::<Vec<u8>>(paths))
        };
        self.for_model.extend(changed.into_iter().map(line));
        Ok(())
    }
}

fn is_writing(call: &Call, path: &Vec<u8>, file: &Path) -> bool {
    call.has_agent()
        && match &call.work {
            Work::Write(pending) => pending.paths().contains(path),
            Work::Command(window) => {
                let is_named = window.footprint.evidence(file) == Some(Evidence::Target);
                window.trace.as_ref().is_some_and(|trace| trace.unlogged().contains(path))
                    || (is_named && !window.is_exact() && !window.is_in_background())
            }
            Work::FirstCommand(_) => false,
        }
}

/// The paths of the wanted takings, for each way of taking.
fn grouped(operation: &Operation, is_wanted: impl Fn(&Taking) -> bool) -> Vec<(How, String)> {
    let mut groups: BTreeMap<How, Vec<&Vec<u8>>> = BTreeMap::new();
    for taking in operation.takings().filter(|taking| is_wanted(taking)) {
        groups.entry(taking.how).or_default().push(&taking.path);
    }
    groups.into_iter().map(|(how, paths)| (how, some_of(paths))).collect()
}

fn way_back(tool: &Tool<'_>, operation: &Operation) -> String {
    let (repo, id) = (&tool.repo, operation.id);
    let is_here = operation.worktree == repo.worktree();
    match operation.checkpoint().filter(|_| !is_here && repo.is_heir_of(&operation.worktree)) {
        Some(checkpoint) => {
            format!("Its worktree is gone, and checkpoint {checkpoint} has the files.")
        }
        None if is_here => format!("`interlock undo {id}` takes that back."),
        None => format!("`interlock undo {id}` in that worktree takes that back."),
    }
}
