//! Whose the staged changes are.
//!
//! The index usually has some of the layers that the file has or had, and the fold marks those.
//! Any other version is mapped onto the file's owners by one diff.

use super::Fold;
use crate::Result;
use crate::ownership::difference::Difference;
use crate::ownership::record::{Earlier, Origin, Reason, Snapshot, digest};
use crate::ownership::weave::{Author, OwnerId, UNSURE, Unknown};
use crate::store::operation::Id;

impl Fold<'_, '_> {
    /// Whose the differences between HEAD and the index are. It may have got a version that
    /// `writer` has not finished.
    pub(in crate::ownership) fn staged_difference(
        &mut self,
        writer: OwnerId,
    ) -> Result<Difference> {
        let version = self.staged.clone();
        if let Some(reverted) = self.difference.reverted_to(&version, UNSURE) {
            return Ok(reverted);
        }
        let wanted = digest(&version);
        let found = self.record.earlier.iter().rfind(|earlier| earlier.snapshot.digest == wanted);
        if let Some(Earlier { snapshot, .. }) = found.cloned()
            && let Some(mut then) = self.load(&snapshot, Some(version.clone()))?
        {
            if snapshot.origin.head != self.head_entry {
                then.rebase(&self.head, Unknown::WithItsHunk, UNSURE);
            }
            return Ok(then);
        }
        let mut mapped = self.difference.clone();
        let author =
            if writer == OwnerId::NOBODY { Author::Guessed } else { Author::Known(writer) };
        mapped.edit(author, version);
        mapped.confirm_guesses();
        Ok(mapped)
    }

    /// Notes whose the staged changes are, while the tip still holds them.
    pub(super) fn note_staged(&mut self) {
        // Until HEAD is the base, the index says nothing about which changes are staged.
        if self.is_proposal || self.origin.head != self.head_entry {
            return;
        }
        self.difference.mark_staged(&self.staged);
        // For when the file is deleted or reverted as a whole, which leaves no layers.
        let wanted = (self.staged != self.head).then(|| digest(&self.staged));
        let is_it = |earlier: &Earlier| {
            Some(earlier.snapshot.digest) == wanted && earlier.reason == Reason::Staged
        };
        if wanted.is_some()
            && !self.record.earlier.iter().any(is_it)
            && let Some(then) = self.difference.reverted_to(&self.staged, UNSURE)
        {
            let snapshot = Snapshot::of(&then, Origin { tip: None, ..self.origin.clone() });
            self.record.remember(Earlier {
                reason: Reason::Staged,
                operation: Id::new(),
                snapshot,
            });
        }
    }
}
