//! What was there before, and the way back to it: checkpoints, undo, retention and reports.

pub(crate) mod checkpoint;
pub(crate) mod gc;
pub(crate) mod reports;
pub(crate) mod undo;

pub use checkpoint::{Checkpoint, CheckpointOptions, RestoreOptions, RestoreReport};
pub use gc::Collected;
pub use reports::{Event, Uncommitted};
pub use undo::UndoOptions;

use crate::Result;
use crate::apply::content::{Entry, RelPath};
use crate::apply::journal::Draft;
use crate::apply::merge::{Outcome, merge_file};

/// Their change since `base`, made to ours, line by line. `None` if the two overlap.
pub(crate) fn merge(
    base: Option<&Entry>,
    ours: Option<&Entry>,
    theirs: Option<&Entry>,
) -> Option<Option<Entry>> {
    if base == ours {
        return Some(theirs.cloned());
    }
    // A name without an extension is never merged by words.
    match merge_file(&RelPath::recorded(b"lines"), base, ours, theirs) {
        Outcome::Keep => Some(ours.cloned()),
        Outcome::Take(entry) => Some(Some(entry)),
        Outcome::Delete => Some(None),
        Outcome::Conflict => None,
    }
}

impl Draft<'_> {
    /// Puts the outcome of a [`merge`].
    pub(crate) fn set(&mut self, path: &[u8], file: Option<&Entry>) -> Result<()> {
        match file {
            Some(file) => self.put_entry(path, file, None),
            None => self.remove(path),
        }
    }
}
