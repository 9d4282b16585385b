//! What Interlock itself does around sections, which the layers above the barrier supply.

use super::{Delay, Request, Section};
use crate::Result;
use crate::repo::site::Site;

/// Work to do when a section ends, while it is still held.
pub(crate) type Epilogue = Box<dyn FnOnce() + Send + Sync>;

pub(crate) trait Duties: Send + Sync {
    /// Runs inside every bulk change, joined ones too, before the user's settlers.
    fn before_bulk(&self, section: &Section<'_>) -> Result<()>;

    /// Whether a dead writer's work must be settled before this section, which is no bulk change.
    fn has_unfinished(&self, section: &Section<'_>) -> bool;

    /// Settles that work. The section has been left, so that no writer waits while it holds.
    fn finish_unfinished(&self, request: &Request) -> Result<()>;

    /// Starts to watch the paths that an edit has named.
    fn watch(&self, section: &Section<'_>, paths: &[Vec<u8>]) -> Result<Option<Epilogue>>;

    /// Saves a checkpoint before a bulk change that asked for one.
    fn checkpoint(&self, section: &Section<'_>) -> Result<Epilogue>;

    /// Runs after a party that had to wait has left, or has given up.
    fn after_waiting(&self, delay: &Delay);

    /// Runs after a journaled change, when its locks have been let go.
    fn after_writing(&self, site: &Site);

    /// Refuses the removal of a worktree that a worker still needs.
    fn before_removal(&self, section: &Section<'_>, site: &Site) -> Result<()>;
}
