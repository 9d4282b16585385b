//! Takes a draft through its states.

use std::io;
use std::path::{Path, PathBuf};

use super::draft::Draft;
use super::record::{Phase, Record, Transaction};
use super::swap::{Forward, Stop};
use super::{nested, recover};
use crate::apply::Progress;
use crate::store::operation::Operation;
use crate::sys::{disk, signals};
use crate::{Error, ErrorKind, Result, printable};

/// How a commit ended.
#[must_use]
pub(crate) enum Commit {
    Done(Operation),
    /// Someone else changed this path meanwhile. Nothing has been written.
    Raced(Vec<u8>),
}

impl Draft<'_> {
    /// Puts the change in place. `operation` gets this draft's id and changes.
    pub(crate) fn commit(
        mut self,
        operation: Operation,
        durable: bool,
        progress: &Progress,
    ) -> Result<Commit> {
        if let Some(path) = self.raced.take() {
            return Ok(Commit::Raced(path));
        }
        self.check_files()?;
        let (changes, sources) = std::mem::take(&mut self.files).into_changes(&self.origins);
        let places = match self.places(&changes, &sources) {
            // Another change has just emptied a folder, and removed it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Commit::Raced(b".".to_vec()));
            }
            places => places.map_err(|error| self.unwritable(error))?,
        };
        let record = Record {
            operation: Operation { id: self.id, changes, ..operation },
            places,
            offers: self.offers.iter().map(|(path, version, _)| (path.clone(), *version)).collect(),
            effects: self.effects.iter().map(|(effect, _)| effect.clone()).collect(),
        };
        let mut transaction =
            Transaction::new(self.repo, self.spool.folder.clone(), Phase::Draft, record);
        transaction.durable = durable;

        let mut unsynced = self.stage(&transaction, sources, progress)?;
        unsynced.extend(nested::link_in_outer_checkouts(self.repo, &transaction.folder)?);
        self.seal(&mut transaction, unsynced).map_err(|error| self.unwritable(error))?;

        let caller = self.section.caller();
        let Err(stop) = transaction.swap_all(progress) else {
            // The change stands. Whatever fails from here on is finished by the next writer.
            if let Err(error) = transaction.complete(caller) {
                caller.tell(&format!(
                    "the change is in place, but {error}; the next writer finishes that"
                ));
            }
            return Ok(Commit::Done(transaction.record.operation));
        };
        let saves = transaction
            .abort(caller)
            .map_err(|error| recover::stuck(self.repo, &transaction.folder, &error.to_string()))?;
        match stop {
            Stop::Failed(error) => Err(error),
            Stop::Modified(path) if saves == 0 => Ok(Commit::Raced(path)),
            // Another try would bury the save that had to be moved out of its file.
            Stop::Modified(path) => Err(keeps_changing(&path)),
        }
    }

    /// Writes the record, and makes it the journal once all is durable.
    fn seal(
        &mut self,
        transaction: &mut Transaction<'_>,
        mut unsynced: Vec<PathBuf>,
    ) -> io::Result<()> {
        transaction.record.write_trailer(self.spool.length(), |piece| self.spool.push(piece))?;
        self.spool.flush()?;
        unsynced.extend([transaction.record_file(), transaction.folder.clone()]);
        unsynced.extend(transaction.folder.parent().map(Path::to_owned));
        if transaction.durable {
            disk::sync_lazily(transaction.staged_files().chain(unsynced))?;
        }
        transaction.enter(Phase::Journal)?;
        self.spool.is_released = true;
        Ok(())
    }
}

impl Transaction<'_> {
    fn swap_all(&mut self, progress: &Progress) -> Result<(), Stop> {
        // A Ctrl-C or a cancelled call would otherwise leave half of the change until the next writer.
        signals::uninterrupted(|| self.forward(Forward::Live, progress))?;
        self.check_displaced()?;
        self.sync_tree().map_err(Stop::Failed)
    }
}

/// The error for a file that another program changes faster than an apply can replace it.
pub(crate) fn keeps_changing(path: &[u8]) -> Error {
    let message = format!(
        "something that bypasses Interlock keeps writing {}; nothing was written",
        printable::text(path)
    );
    Error::new(
        ErrorKind::Conflict,
        message,
        "Try again when it has finished, or run it inside `interlock edit --path FILE -- …`.",
    )
}
