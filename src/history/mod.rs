//! What was there before, and the way back to it: checkpoints, undo, retention and reports.

pub(crate) mod checkpoint;
pub(crate) mod committed;
pub(crate) mod damage;
pub(crate) mod gc;
pub(crate) mod reports;
mod uncommit;
pub(crate) mod undo;

pub use checkpoint::{Checkpoint, CheckpointOptions, RestoreOptions, RestoreReport};
pub use gc::Collected;
pub use reports::{Event, Uncommitted};
pub use undo::UndoOptions;

use crate::Result;
use crate::apply::journal::Draft;
use crate::repo::entry::Entry;

impl Draft<'_> {
    /// Puts a file, or removes the one that is there.
    pub(crate) fn set(&mut self, path: &[u8], file: Option<&Entry>) -> Result<()> {
        match file {
            Some(file) => self.put_entry(path, file, None),
            None => self.remove(path),
        }
    }
}
