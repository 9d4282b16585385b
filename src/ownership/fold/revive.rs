//! Remembers work that leaves a file, and gives it its owners again when it comes back.
//!
//! A version that comes back exactly gets the difference that it had. Where the file has changed
//! meanwhile, the remembered difference is carried to the new version, and names the owners of the
//! lines that the step has brought.

use super::Fold;
use crate::Result;
use crate::git::IndexEntry;
use crate::ownership::difference::{Difference, File, text};
use crate::ownership::record::{Earlier, Means, Reason, Snapshot, digest};
use crate::ownership::weave::{Author, OwnerId, UNSURE, Unknown};
use crate::store::operation::Id;

impl Fold<'_, '_> {
    pub(super) fn remembers(&self, file: &File) -> bool {
        let wanted = digest(file);
        let is_it = |earlier: &Earlier| {
            earlier.snapshot.digest == wanted && earlier.reason == Reason::Displaced
        };
        *file == self.difference.base || self.record.earlier.iter().any(is_it)
    }

    pub(super) fn remember(&mut self, reason: Reason, operation: Id) {
        if !self.difference.is_empty() {
            let snapshot = self.snapshot();
            self.record.remember(Earlier { reason, operation, snapshot });
        }
    }

    /// Goes on to `file` with the owners of a remembered state, if it brings one back.
    pub(super) fn revive(&mut self, file: &File, author: Author, means: Means) -> Result<bool> {
        if self.is_fresh
            && means != Means::Shell
            && let Some(uncommitted) = self.uncommitted_again()?
        {
            self.difference.append(author, brought_back(uncommitted, &self.difference.tip, file).0);
            return Ok(true);
        }
        let wanted = digest(file);
        // A command that writes what was once discarded has written it, unless it restores a copy
        // of what it has just deleted.
        let is_it = |one: &&Earlier| {
            one.snapshot.digest == wanted
                && one.reason != Reason::Committed
                && (means != Means::Shell || one.reason == Reason::Edited)
        };
        if let Some(Earlier { snapshot, .. }) = &self.record.earlier.iter().rfind(is_it).cloned()
            && let Some(mut then) = self.load(snapshot, Some(file.clone()))?
        {
            if snapshot.origin.head == self.origin.head {
                (self.difference, self.origin.base) = (then, snapshot.origin.base.clone());
            } else if then.rebase_exactly(&self.difference.base, &self.committer()) {
                self.difference = Difference { mover: self.difference.mover, ..then };
            } else if text(file).is_none() {
                then.rebase(&self.difference.base, Unknown::WithItsHunk, UNSURE);
                self.difference = then;
            } else {
                self.difference.append(author, brought_back(then, &self.difference.tip, file).0);
            }
            return Ok(true);
        }

        let is_meant = matches!(means, Means::Restore | Means::Undo(_));
        if is_meant && let Some((then, base)) = self.beneath_remembered(file)? {
            (self.difference, self.origin.base) = (then, base);
            return Ok(true);
        }
        let is_candidate = |earlier: &Earlier| match means {
            Means::Shell => false,
            Means::Undo(undone) => earlier.operation == undone,
            _ => earlier.reason == Reason::Displaced,
        };
        // A few equal lines are chance, unless the step was meant to bring something back.
        let is_enough =
            |brought: &Difference, is_whole| is_meant || (is_whole && brought.has_known_words());
        let brought = self.best_way_to(file, is_candidate, is_enough)?;
        Ok(brought.map(|brought| self.difference.append(author, brought)).is_some())
    }

    /// A recent state without the changes that had been written over `file`, and its base.
    fn beneath_remembered(
        &mut self,
        file: &File,
    ) -> Result<Option<(Difference, Option<IndexEntry>)>> {
        let is_candidate = |earlier: &&Earlier| {
            earlier.reason == Reason::Edited && earlier.snapshot.origin.head == self.origin.head
        };
        let candidates: Vec<Earlier> =
            self.record.earlier.iter().filter(is_candidate).cloned().collect();
        for Earlier { snapshot, .. } in candidates.into_iter().rev() {
            if let Some(then) =
                self.load(&snapshot, None)?.and_then(|then| then.reverted_to(file, UNSURE))
            {
                return Ok(Some((then, snapshot.origin.base)));
            }
        }
        Ok(None)
    }

    /// The way from the tip to `file`, by the recent state that knows the most of its owners.
    fn best_way_to(
        &mut self,
        file: &File,
        is_candidate: impl Fn(&Earlier) -> bool,
        is_enough: impl Fn(&Difference, bool) -> bool,
    ) -> Result<Option<Difference>> {
        const MOST_TRIED: usize = 4;
        let candidates = self.record.earlier.iter().rev().filter(|earlier| is_candidate(earlier));
        let (mut best, mut most) = (None, 0);
        for Earlier { snapshot, .. } in candidates.take(MOST_TRIED).cloned().collect::<Vec<_>>() {
            let Some(then) = self.load(&snapshot, None)? else { continue };
            let (brought, is_whole) = brought_back(then, &self.difference.tip, file);
            let known =
                brought.weights().into_iter().filter(|&(owner, _)| owner != OwnerId::PLACEHOLDER);
            let weight: usize = known.map(|(_, weight)| weight).sum();
            if weight > most && is_enough(&brought, is_whole) {
                (best, most) = (Some(brought), weight);
            }
        }
        Ok(best)
    }

    /// What had been committed since HEAD last was as it is now, as after `git reset --soft`.
    pub(super) fn uncommitted_again(&mut self) -> Result<Option<Difference>> {
        let committed =
            self.record.earlier.iter().filter(|earlier| earlier.reason == Reason::Committed);
        let commits: Vec<Snapshot> = committed.map(|earlier| earlier.snapshot.clone()).collect();
        let Some(first) = commits.iter().rposition(|then| then.origin.head == self.head_entry)
        else {
            return Ok(None);
        };
        let mut all = Difference::none(self.head.clone());
        for snapshot in &commits[first..] {
            if let Some(then) = self.load(snapshot, None)? {
                all.extend(then);
            }
        }
        Ok(Some(all))
    }
}

impl Difference {
    /// Goes on to the tip of `later`, with its owners as far as it knows them.
    pub(super) fn extend(&mut self, later: Self) {
        let tip = later.tip.clone();
        self.append(Author::Deferring(OwnerId::NOBODY), brought_back(later, &self.tip, &tip).0);
    }
}

/// The way from `old` to `new`, with the owners that `then` has for it and the placeholder for the
/// rest. Also whether all that actors had changed in `then` is in `new`.
fn brought_back(mut then: Difference, old: &File, new: &File) -> (Difference, bool) {
    let weights = then.weights();
    then.edit(Author::Known(OwnerId::PLACEHOLDER), new.clone());
    let now = then.weights();
    let is_whole = weights
        .iter()
        .all(|(owner, weight)| *owner == OwnerId::NOBODY || now.get(owner) == Some(weight));
    then.rebase(old, Unknown::Of(OwnerId::PLACEHOLDER), UNSURE);
    (then, is_whole)
}
