//! Many files changed whole or not at all.
//!
//! [`patch`] and [`merge`] work out new content and touch no file. [`journal`] puts it in place.
//! The other modules are the operations, each of which holds an edit with its paths' locks, fills a
//! draft and commits it.

pub(crate) mod journal;
pub(crate) mod kept;
pub(crate) mod merge;
mod options;
pub(crate) mod patch;
pub(crate) mod patching;
mod physical;
pub(crate) mod plan;
pub(crate) mod receipt;
pub(crate) mod splice;
pub(crate) mod sync;
pub(crate) mod update;

use std::sync::Arc;

pub use journal::recover::Recovered;
pub use kept::KeptCopy;
pub use options::ApplyOptions;
pub(crate) use options::Progress;
pub use plan::Plan;
pub use receipt::{Action, FileChange, Receipt};
pub use sync::{SyncOptions, SyncReport};
pub use update::UpdateOptions;

use self::journal::{Commit, Draft, keeps_changing};
use crate::barrier::{Guard, Request};
use crate::repo::paths::RepoPaths;
use crate::state::permit;
use crate::store::content::Pin;
use crate::store::contention::{self, Outcome, Subject};
use crate::store::operation::{Kind, Operation};
use crate::{Error, ErrorKind, Result};

/// What filling a draft came to.
pub(crate) enum Filled {
    /// Commit it as this operation.
    Commit(Operation),
    /// There is nothing to write, and this is the answer.
    Answer(Receipt),
}

/// Locks `paths`, and commits what `fill` drafts. If a writer that bypasses Interlock gets in
/// between, the draft is made again from what that writer left.
pub(crate) fn transact(
    request: &Request,
    repo: &RepoPaths,
    mut paths: Vec<Vec<u8>>,
    options: &ApplyOptions,
    payload: impl FnOnce() -> blake3::Hash,
    mut fill: impl FnMut(&mut Draft<'_>) -> Result<Filled>,
) -> Result<Receipt> {
    const MOST_TRIES: usize = 5;
    if options.key.as_deref() == Some("") {
        let hint = "Give each change a key of its own, or none.";
        return Err(Error::new(ErrorKind::Invalid, "the key is empty", hint));
    }
    let key = options.key.as_deref().map(|key| receipt::Key::new(key, payload()));
    paths.extend(key.as_ref().map(receipt::Key::lock_name));
    let paths: Arc<[Vec<u8>]> = paths.into();
    let mut request = request.edit_of(Arc::clone(&paths));
    // A repeated call gets its first answer, whatever has happened to the epoch since.
    let epoch = request.options.epoch.take();
    let section = Guard::enter(request)?;
    if section.found() != Some(&repo.chain) {
        return Err(Error::lookup(
            repo.root(),
            std::io::Error::other("it now is another checkout"),
        ));
    }
    if let Some(receipt) = key.as_ref().map(|key| key.earlier_receipt(repo)).transpose()?.flatten()
    {
        return Ok(receipt);
    }
    if let Some(token) = &epoch {
        crate::Epoch::check_form(token)?;
        section.epoch()?.require(token)?;
    }
    let pin = Pin::hold(repo, section.wait())?;
    if options.fence.is_some() {
        // A writer whose lease is over hears that, and not that its change no longer fits.
        permit(section.caller(), repo, [], options.fence)?;
    }
    let note = |paths: &[&[u8]], outcome| {
        contention::record(repo, section.caller(), Subject::files(paths), outcome);
    };
    let mut raced = Vec::new();
    for _ in 0..MOST_TRIES {
        let mut draft = Draft::begin(repo, &section)?;
        draft.find_twins(paths.iter().map(Vec::as_slice));
        let filled = fill(&mut draft).inspect_err(|error| {
            if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Stale) {
                note(draft.last_read().as_slice(), Outcome::Conflict);
            }
        });
        let operation = match filled? {
            Filled::Commit(operation) => operation,
            Filled::Answer(receipt) => return Ok(receipt),
        };
        // A claim never stands in the way of bringing back work that was lost.
        if options.fence.is_some()
            || matches!(operation.kind, Kind::Apply | Kind::Sync | Kind::Update)
        {
            permit(section.caller(), repo, draft.changed_paths(), options.fence)?;
        }
        if let Some(key) = &key {
            key.record_in(&mut draft)?;
        }
        match draft.commit(operation, options.durable, &options.progress)? {
            Commit::Done(operation) => {
                tracing::info!(id = %operation.id, kind = operation.kind.code(), files = operation.changes.len(), "write files");
                let caller = Arc::clone(section.caller());
                drop((pin, section, fill, paths));
                caller
                    .duties
                    .inspect(|duties| duties.after_writing(repo, &caller, operation.changes.len()));
                return Ok(Receipt::new(operation.id, operation.changes));
            }
            Commit::Raced(path) => {
                tracing::info!(
                    path = crate::printable::text(&path),
                    "retry: the file changed meanwhile"
                );
                note(&[&path], Outcome::Bypassed);
                raced = path;
            }
        }
    }
    Err(keeps_changing(&raced))
}
