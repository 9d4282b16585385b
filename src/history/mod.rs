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
pub(crate) mod when;

pub use checkpoint::{Checkpoint, CheckpointOptions, RestoreOptions, RestoreReport};
pub use events::{Event, Follower, HistoryOptions};
pub use gc::Collected;
pub use reports::{BlamedLine, LineCount, Uncommitted};
pub use restore::{PastVersion, Restored};
pub use show::Shown;
pub use undo::UndoOptions;

use crate::apply::Filled;
use crate::apply::journal::Draft;
use crate::apply::merge::render_diff;
use crate::barrier::Caller;
use crate::git::RepoPath;
use crate::repo::entry::Entry;
use crate::{FileChange, Receipt, Result, printable};

/// What a change would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Preview {
    /// The files that would change.
    pub files: Vec<FileChange>,
    /// The change as a diff, in the files' own bytes. Escape it before it reaches a terminal.
    pub diff: Vec<u8>,
}

/// Says which files an undo or a restore has changed, and how to take that back.
pub(crate) fn tell_changed(caller: &Caller, what: &str, receipt: &Receipt) {
    let paths = receipt.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes());
    let files = if paths.len() == 0 { "no file".into() } else { printable::some_of(paths) };
    let id = &receipt.id;
    caller.tell(&format!("{what}, which changed {files}; `interlock undo {id}` takes that back"));
}

impl Draft<'_> {
    /// Puts a file, or removes the one that is there.
    pub(crate) fn set(&mut self, path: &[u8], file: Option<&Entry>) -> Result<()> {
        match file {
            Some(file) => self.put_entry(path, file, None),
            None => self.remove(path),
        }
    }

    /// Ends a dry run: says in `preview` what the draft would do, and has nothing written.
    fn preview(&mut self, preview: &mut Option<Preview>) -> Result<Filled> {
        let (changes, mut diff) = (self.changes(), Vec::new());
        for path in changes.iter().map(|change| &change.path) {
            let [now, then] = [self.original(path)?, self.current(path)?];
            render_diff(&RepoPath::recorded(path), now.as_ref(), then.as_ref(), &mut diff);
        }
        *preview = Some(Preview { files: FileChange::list(changes), diff });
        Ok(Filled::Answer(Receipt::new(self.id(), Vec::new())))
    }
}
