//! What was there before, and whose it is: checkpoints, ownership, undo and retention.
//! [`tools`] records what agents' own tools change.
//!
//! The [log](crate::store::log) says who took which file from which version to which. Ownership is
//! never stored: [`ledger`] works it out from the log, HEAD and the file as it is now. So commits,
//! resets and editors that bypass Interlock cannot make it wrong, only unknown.

pub(crate) mod activity;
pub(crate) mod authorship;
pub(crate) mod checkpoint;
pub(crate) mod gc;
pub(crate) mod index;
pub(crate) mod ledger;
mod moves;
pub(crate) mod objects;
pub(crate) mod reports;
pub(crate) mod safeguard;
pub(crate) mod survey;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) mod tools;
mod underway;
pub(crate) mod undo;
mod versions;
pub(crate) mod watch;
mod weave;

pub use checkpoint::{Checkpoint, CheckpointOptions, RestoreOptions, RestoreReport};
pub use gc::Collected;
pub use reports::{Event, Uncommitted};
pub use undo::UndoOptions;

use crate::apply::content::{Entry, RelPath};
use crate::apply::journal::Draft;
use crate::apply::merge::{Outcome, merge_file};
use crate::{Result, printable};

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

/// The first few paths, for one line of a message.
pub(crate) fn some_of<P: AsRef<[u8]>>(paths: impl IntoIterator<Item = P>) -> String {
    const MOST: usize = 8;
    let mut paths = paths.into_iter();
    let shown: Vec<String> = paths.by_ref().take(MOST).map(printable::text).collect();
    match paths.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Whether `path` is `folder` or is below it. Everything is below the empty path.
pub(crate) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    folder.is_empty()
        || path
            .strip_prefix(folder)
            .is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/'))
}
