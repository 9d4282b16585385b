//! One owner's uncommitted changes, step by step.
//!
//! They are worked out backwards from the files as they are, as an undo would. A file has no earlier
//! step once it is HEAD's again, which leaves out what has been committed or taken back.

use std::collections::BTreeSet;

use super::Files;
use crate::Result;
use crate::git::{Conversions, RepoPath};
use crate::ownership::authorship::combine;
use crate::ownership::versions::Versions;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::store::log::{Log, Query};
use crate::store::operation::{Kind, Operation};

/// Any before these count as one.
const MOST_STEPS: usize = 1000;

/// Newest first.
pub(super) struct Steps(Vec<Step>);

struct Step {
    /// `None` for what no recorded step accounts for.
    operation: Option<Operation>,
    /// Each file with and without this step, in the form that Git stores.
    files: Vec<(RepoPath, [Option<Entry>; 2])>,
}

impl Steps {
    /// `alone` has HEAD's files with only this owner's changes, and `head` the same without.
    pub(super) fn of(
        repo: &RepoPaths,
        owner: Option<&str>,
        mut alone: Files,
        head: &Files,
    ) -> Result<Self> {
        let (mut versions, mut conversions) = (Versions::new(repo), Conversions::at(repo)?);
        let mut open: BTreeSet<RepoPath> = alone.keys().cloned().collect();
        let query =
            Query { paths: open.iter().map(|path| path.to_vec()).collect(), ..Query::default() };
        let (log, mut steps, mut is_whole) = (Log::open(&repo.shared)?, Vec::new(), true);
        for operation in log.newest_first(&query)? {
            let operation = operation?;
            if open.is_empty() || steps.len() == MOST_STEPS {
                break;
            }
            let is_its = match (operation.actor.as_deref(), owner) {
                (Some(actor), Some(owner)) => crate::store::presence::is_within(actor, owner),
                (actor, owner) => actor == owner,
            };
            if !is_its
                || operation.worktree != repo.worktree()
                || matches!(operation.kind, Kind::Land | Kind::Rollback)
            {
                continue;
            }
            let mut files = Vec::new();
            for change in &operation.changes {
                let Some(path) = open.take(&change.path[..]) else { continue };
                let mut read = |version: Option<_>| {
                    let file = version.map(|version| versions.read(operation.id, &path, &version));
                    let convert = |file| conversions.for_git(&path, file, head[&path].as_ref());
                    file.transpose()?.map(convert).transpose()
                };
                // A version may have expired.
                let (Ok(after), Ok(before)) = (read(change.after), read(change.before)) else {
                    is_whole = false;
                    continue;
                };
                let sides = [after, before];
                let earlier = take_out(&sides, alone[&path].as_ref());
                if earlier != head[&path] {
                    open.insert(path.clone());
                }
                if alone.insert(path.clone(), earlier.clone()) != Some(earlier) {
                    files.push((path, sides));
                }
            }
            steps.extend((!files.is_empty()).then_some(Step { operation: Some(operation), files }));
        }
        if !(is_whole && open.is_empty()) || steps.is_empty() {
            steps.push(Step { operation: None, files: Vec::new() });
        }
        Ok(Self(steps))
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// `number` counts from the oldest, and from 0.
    pub(super) fn operation(&self, number: usize) -> Option<&Operation> {
        self.0[self.count() - 1 - number].operation.as_ref()
    }

    /// Leaves only the first `count` steps in `files`.
    pub(super) fn cut(&self, count: usize, files: &mut Files) {
        for (path, sides) in self.0[..self.count() - count].iter().flat_map(|step| &step.files) {
            files.entry(path.clone()).and_modify(|file| *file = take_out(sides, file.as_ref()));
        }
    }
}

fn take_out([with, without]: &[Option<Entry>; 2], file: Option<&Entry>) -> Option<Entry> {
    combine([with.as_ref(), without.as_ref(), file])
}
