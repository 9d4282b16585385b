//! Which of a command's changes have lost uncommitted content, and so are worth a notice.
//!
//! All of them are saved and logged, whatever is decided here.

use std::collections::{BTreeSet, HashSet};

use super::rule;
use crate::git::{ObjectId, Repository, Restaging, Status};
use crate::history::checkpoint::CheckpointRecord;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::content;
use crate::store::operation::Change;

/// A larger file is not compared by its lines.
const LARGEST_TEXT: u64 = 16 << 20;

/// What the command is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Meaning {
    /// Whatever has gone is news, commits too.
    #[default]
    Discarded,
    /// It replaces commits, and what was staged.
    Rewritten,
    /// Only a file that it has put another in the place of is news.
    Moved,
    /// It edits files or puts them aside, so only an ignored file is news.
    Edited,
    /// Nothing is news.
    Expected,
}

pub(super) struct Losses<'a> {
    pub(super) repo: &'a RepoPaths,
    pub(super) git: &'a Repository,
    pub(super) checkpoint: &'a CheckpointRecord,
    /// As it was before the command.
    pub(super) status: &'a Status,
    pub(super) meaning: Meaning,
    pub(super) stash: Option<&'a ObjectId>,
}

impl Losses<'_> {
    pub(super) fn among(&self, changes: &[Change], staging: &[Restaging]) -> BTreeSet<Vec<u8>> {
        let arrived: HashSet<_> =
            changes.iter().filter_map(|change| Some(change.after?.hash)).collect();
        let mut lost: Vec<&Change> = changes.iter().filter(|change| self.counts(change)).collect();
        lost.retain(|change| change.before.is_some_and(|before| !arrived.contains(&before.hash)));
        if let Some(stash) = self.stash {
            lost.retain(|change| {
                self.status.file(&change.path).is_none_or(|file| file.is_untracked)
            });
            let untracked =
                (!lost.is_empty()).then(|| self.git.resolve(format!("{stash}^3")).ok()?);
            let untracked = self.git.tree(untracked.flatten().as_ref()).unwrap_or_default();
            lost.retain(|change| !untracked.contains_key(&change.path[..]));
        }
        self.drop_those_that_keep_their_lines(&mut lost);
        // Unstaging loses nothing that the file itself still holds.
        let was_only_staged = |change: &&Restaging| {
            let file = self.status.file(&change.path);
            (self.meaning == Meaning::Discarded
                && self.stash.is_none()
                && !change.before.is_empty())
                && file.is_some_and(|file| {
                    file.is_unstaged && file.index.len() == 1 && !file.is_submodule()
                })
        };
        let staged = staging.iter().filter(was_only_staged).map(|change| change.path.to_vec());
        lost.into_iter().map(|change| change.path.clone()).chain(staged).collect()
    }

    fn counts(&self, change: &Change) -> bool {
        match (self.meaning, self.status.file(&change.path)) {
            // It was as in HEAD.
            _ if self.checkpoint.version(&change.path).is_none() => false,
            (Meaning::Expected, _) => false,
            (Meaning::Moved, _) => change.after.is_some(),
            (Meaning::Discarded, _) | (_, None) => true,
            (Meaning::Rewritten, Some(file)) => file.is_unstaged && file.index.len() < 2,
            (Meaning::Edited, Some(_)) => false,
        }
    }

    /// Such as a file that has only grown, or has been merged with other changes.
    fn drop_those_that_keep_their_lines(&self, lost: &mut Vec<&Change>) {
        let head_of = |change: &Change| self.status.file(&change.path)?.head.as_ref();
        let rewritten = lost.iter().filter(|change| change.after.is_some());
        let Ok(blobs) = self.git.blobs(rewritten.filter_map(|change| head_of(change))) else {
            return;
        };
        let read = |version: &Version| {
            Some(Entry::of(version, content::read(&self.repo.shared, &version.hash).ok()?))
        };
        lost.retain(|change| {
            let (Some(before), Some(after)) = (&change.before, &change.after) else { return true };
            if before.size.max(after.size) > LARGEST_TEXT {
                return after.size <= before.size;
            }
            let (head, before, after) = (blobs.file(head_of(change)), read(before), read(after));
            let has_grown = before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| {
                after.bytes.starts_with(&before.bytes) && head.as_ref() != Some(after)
            });
            let work = || rule::Change::between([head.as_ref(), head.as_ref(), before.as_ref()]);
            !has_grown
                && work()
                    .is_some_and(|work| !work.is_pending_in_any_form(head.as_ref(), after.as_ref()))
        });
    }
}
