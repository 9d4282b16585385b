//! All that one working tree's ownership needs from the log, in the file `owners/table`.
//!
//! **Invariant:** the table is the result of reading the log up to its position, so any table that
//! was ever saved is right, and a crash or a lost race only costs a repeat. `gc` keeps it so: it
//! brings the table to the log's end and saves it before it trims, while it excludes every
//! [`Pin`](crate::store::content::Pin), and a table is only saved under a pin.
//!
//! The file is replaced by rename, under a lock on its folder that nobody waits long for. A writer that
//! finds another table than it has read carries its folded records over to that one.
//!
//! The records' earlier states are most of it, and a question needs few of them. So they follow the
//! table as a frame each, after one with their lengths.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};

use super::authorship::{LIKELY, Owner};
use super::deferred::Deferred;
use super::moves;
use super::record::{Change, Means, Record, Saved, Step};
use super::weave::OwnerId;
use crate::git::ObjectId;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::frame::{self, Unreadable};
use crate::store::log::{self, Position};
use crate::store::operation::{Id, Kind, Mark, Operation};
use crate::sys::{Durability, PendingFile};
use crate::{Error, Result};

pub(super) const FOLDER: &str = "owners";

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Table {
    /// Counts the times that it has been saved.
    pub(super) generation: u64,
    pub(super) position: Option<Position>,
    /// The named owners, numbered from 2. `None` is one whose name a new worker has taken.
    pub(super) names: Vec<Option<String>>,
    /// Each actor's last operation, in any worktree.
    pub(super) last_steps: BTreeMap<String, Id>,
    /// Who made which stash, commit and unfinished merge, oldest first.
    pub(super) made: Vec<Made>,
    pub(super) records: BTreeMap<Vec<u8>, Record>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Made {
    pub(super) operation: Id,
    pub(super) mark: Mark,
    pub(super) actor: Option<String>,
}

impl Table {
    /// A damaged table is made anew, from what the log still has.
    pub(super) fn load(own: &State) -> Result<Self> {
        let path = file(own);
        match fs::File::open(&path).and_then(|file| Self::read(&Arc::new(file))) {
            Ok(Ok(table)) => Ok(table),
            Ok(Err(Unreadable::Newer)) => Err(Error::newer_format(&path)),
            Ok(Err(Unreadable::Damaged)) => Ok(Self::default()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Error::io("read", &path, error)),
        }
    }

    fn read(file: &Arc<fs::File>) -> io::Result<Result<Self, Unreadable>> {
        let (main, index) = (frame::read_next(file)?, frame::read_next(file)?);
        let lengths = frame::decode::<Vec<u64>>(&index).unwrap_or_default().0;
        let mut end = (main.len() + index.len()) as u64;
        Ok(frame::decode(&main).map(|(mut table, _): (Self, _)| {
            for (record, length) in table.records.values_mut().zip(lengths) {
                record.earlier = Deferred::at(file, end..end + length);
                end += length;
            }
            table
        }))
    }

    fn frames(&mut self) -> io::Result<[Vec<u8>; 3]> {
        let apart = self.records.values_mut().map(|record| std::mem::take(&mut record.earlier));
        let (apart, main) = (Vec::from_iter(apart), frame::encode(self));
        self.records.values_mut().zip(apart).for_each(|(record, apart)| record.earlier = apart);
        let parts = self.records.values().map(|record| record.earlier.frame());
        let parts = parts.collect::<io::Result<Vec<_>>>()?;
        let lengths = Vec::from_iter(parts.iter().map(|part| part.len() as u64));
        Ok([main?, frame::encode(&lengths)?, parts.concat()])
    }

    /// Takes in the rest of the log, and returns a measure of how much that was.
    pub(super) fn catch_up(&mut self, shared: &State, worktree: &[u8]) -> Result<usize> {
        let mut count = 0;
        self.position = log::follow(shared, self.position, |operation| {
            count += 1 + operation.changes.len();
            self.take_in(&operation, worktree);
        })?;
        Ok(count)
    }

    /// Saves it with these records in place of its own. The caller holds the lock.
    pub(super) fn merge_into_stored(
        &mut self,
        repo: &RepoPaths,
        mut folded: BTreeMap<Vec<u8>, Record>,
    ) -> Result<()> {
        let mut stored = Self::load(&repo.own)?;
        if stored.generation != self.generation {
            stored.catch_up(&repo.shared, &repo.worktree())?;
            folded.retain(|path, _| stored.records.get(path) == self.records.get(path));
            *self = stored;
        }
        self.records.extend(folded);
        self.save(&repo.own)
    }

    pub(super) fn save(&mut self, own: &State) -> Result<()> {
        self.generation += 1;
        let folder = own.create_folder(FOLDER)?;
        let mut write = || {
            let (set_access, frames) =
                (|file: &fs::File| own.adopt_as(file, FOLDER), self.frames()?);
            let frames = frames.each_ref().map(Vec::as_slice);
            PendingFile::write_in(&folder, &frames, Durability::Synced, set_access)?
                .replace(&file(own))
        };
        write().map_err(|error| Error::state(&folder, error))
    }

    pub(super) fn id_of(&self, actor: Option<&str>) -> Option<OwnerId> {
        let Some(actor) = actor else { return Some(OwnerId::UNNAMED) };
        let place = self.names.iter().rposition(|name| name.as_deref() == Some(actor))?;
        Some(OwnerId(place as u32 + 2))
    }

    pub(super) fn last_committer(&self) -> Option<OwnerId> {
        let last = self.made.iter().rfind(|made| matches!(made.mark, Mark::Committed(_)))?;
        self.id_of(last.actor.as_deref())
    }

    fn take_in(&mut self, operation: &Operation, worktree: &[u8]) {
        let Operation { id, kind, actor, marks, branch, .. } = operation;
        let is_here = operation.worktree == worktree;
        if *kind == Kind::Start {
            let makers = self.made.iter_mut().map(|made| &mut made.actor);
            for name in self.names.iter_mut().chain(makers) {
                name.take_if(|name| {
                    Owner::Named(name.trim_end_matches(LIKELY)).is_of(actor.as_deref())
                });
            }
            if is_here && marks.contains(&Mark::NewWorktree) {
                self.records.clear();
            }
            return;
        }
        if let Some(actor) = actor {
            let last = self.last_steps.entry(actor.clone()).or_insert(*id);
            *last = (*id).max(*last);
        }
        for mark in marks {
            match mark {
                Mark::Stashed(_) | Mark::Committed(_) | Mark::Began(_) => {
                    self.made.push(Made {
                        operation: *id,
                        mark: mark.clone(),
                        actor: actor.clone(),
                    });
                }
                Mark::Rebased { old, new } => self.take_in_rebased(*id, old, new),
                _ => {}
            }
        }
        if !is_here || matches!(kind, Kind::Rollback | Kind::Found) {
            return;
        }
        if marks.contains(&Mark::Switched) {
            let writers = self.records.values_mut().flat_map(|record| &mut record.writers);
            for (&id, believed) in writers {
                if Owner::numbered(id, &self.names).is_of(actor.as_deref()) {
                    believed.clone_from(branch);
                }
            }
        }
        if *kind == Kind::Checkpoint {
            for record in self.records.values_mut() {
                let is_news = match record.steps.last() {
                    Some(last) => !matches!(last, Step::Checkpoint(_)),
                    None => record.folded.is_some(),
                };
                record.steps.extend(is_news.then_some(Step::Checkpoint(*id)));
            }
        }
        if !operation.changes.is_empty() {
            self.take_in_changes(operation);
        }
    }

    fn take_in_rebased(&mut self, operation: Id, old: &ObjectId, new: &ObjectId) {
        let [old, mark] = [old, new].map(|id| Mark::Committed(id.clone()));
        let place_of = |mark: &Mark| self.made.iter().rposition(|made| made.mark == *mark);
        // An equal commit that is the older of the two keeps its own author.
        let is_newer = |&old: &usize| place_of(&mark).is_none_or(|new| new > old);
        if let Some(place) = place_of(&old).filter(is_newer) {
            let actor = self.made[place].actor.clone();
            self.made.retain(|made| made.mark != mark);
            self.made.insert(place.min(self.made.len()), Made { operation, mark, actor });
        }
    }

    fn enrol(&mut self, name: Option<String>) -> OwnerId {
        self.id_of(name.as_deref()).unwrap_or_else(|| {
            self.names.push(name);
            OwnerId(self.names.len() as u32 + 1)
        })
    }

    fn take_in_changes(&mut self, operation: &Operation) {
        let owner = self.enrol(operation.actor.clone());
        let likely = operation.marks.iter().find_map(|mark| match (mark, &operation.actor) {
            (Mark::Likely(paths), Some(actor)) => {
                Some((paths, self.enrol(Some(format!("{actor}{LIKELY}")))))
            }
            _ => None,
        });
        let moves = moves::among(operation);
        let changes = operation.changes.iter().filter(|_| !moves.is_empty());
        let changed: BTreeMap<&[u8], _> =
            changes.map(|change| (&change.path[..], change)).collect();
        for (from, to) in moves {
            let source = self.records.entry(from.to_vec()).or_default();
            let version = changed[from].before;
            // A move with other content is a guess, and the old file may come back as a deleted one does.
            let (folded, steps) = match version.zip(changed[to].after) {
                Some((old, new)) if old.hash != new.hash => {
                    (source.folded.clone(), source.steps.clone())
                }
                _ => (source.folded.take(), std::mem::take(&mut source.steps)),
            };
            let record =
                Record { folded, steps, earlier: source.earlier.clone(), writers: BTreeMap::new() };
            let (mut record, writers) = (Box::new(record), source.writers.clone());
            // This makes the fold see what the file held when it left, logged or not.
            record
                .steps
                .push(Step::Change(Saved { operation: Some(operation.id), version }.unchanged()));
            let target = self.records.entry(to.to_vec()).or_default();
            target.steps.push(Step::Move { from: from.to_vec(), record, mover: owner });
            target.writers.extend(writers);
        }
        let means = means_of(operation);
        for change in &operation.changes {
            let record = self.records.entry(change.path.clone()).or_default();
            let (before, after) = (change.before, change.after);
            let likely = likely.filter(|(paths, _)| paths.binary_search(&change.path).is_ok());
            let owner = likely.map_or(owner, |(_, likely)| likely);
            record.writers.insert(owner, operation.branch.clone());
            record.steps.push(Step::Change(Change {
                operation: operation.id,
                owner,
                before,
                after,
                means,
            }));
        }
    }
}

fn means_of(operation: &Operation) -> Means {
    let undone =
        operation.undone().next().filter(|_| operation.kind != Kind::Land).map(Means::Undo);
    undone.unwrap_or(match operation.kind {
        _ if operation.marks.contains(&Mark::Revives) => Means::Restore,
        _ if operation.marks.contains(&Mark::Deliberate) => Means::Tool,
        _ if operation.command().is_some() => Means::Shell,
        Kind::Git | Kind::Bulk | Kind::Land | Kind::Restore => Means::Bulk,
        _ => Means::Edit,
    })
}

pub(super) fn file(own: &State) -> PathBuf {
    own.path().join(FOLDER).join("table")
}
