//! What was there before, and the way back to it: checkpoints, undo, retention and reports.

pub(crate) mod checkpoint;
pub(crate) mod committed;
pub(crate) mod damage;
pub(crate) mod events;
pub(crate) mod gc;
mod past;
#[cfg(feature = "cli")]
pub(crate) mod recent;
pub(crate) mod reports;
pub(crate) mod restore;
pub(crate) mod show;
pub(crate) mod undo;
pub(crate) mod way_back;
pub(crate) mod when;

pub use checkpoint::{Checkpoint, CheckpointOptions, RestoreOptions, RestoreReport};
pub use events::{Event, Follower, HistoryOptions};
pub use gc::Collected;
pub use reports::{BlamedLine, LineCount, Uncommitted};
pub use restore::{PastVersion, Restored};
pub use show::Shown;
pub use undo::UndoOptions;
pub use way_back::Preview;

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
