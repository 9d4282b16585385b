//! What retention can drop: checkpoints, and operations with their kept copies.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::roots::Roots;
use super::{DAY, HOUR, Pace, Run};
use crate::apply::journal::{Transaction, entries};
use crate::apply::kept;
use crate::history::checkpoint::CheckpointRecord;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Hash};
use crate::store::content::Batch;
use crate::store::operation::{Change, Id, Operation};
use crate::store::{frame, log};
use crate::sys::disk;
use crate::{Error, Result};

const COPIES_STAY: Duration = Duration::from_secs(7 * 24 * 3600);

pub(super) type Items = BTreeMap<Id, Item>;

#[derive(Default)]
pub(super) struct Item {
    pub(super) content: Vec<Hash>,
    /// Of a transaction, and the bytes in it.
    pub(super) folder: Option<(PathBuf, u64)>,
    pub(super) is_checkpoint: bool,
    /// For a step between two other rewrites of a large file: the bytes of all that file's versions.
    pub(super) rewritten_bytes: Option<u64>,
    pub(super) stays: bool,
}

/// Moves kept copies to the content store on the way.
pub(super) fn list(run: &Run<'_>, roots: &mut Roots) -> Result<Items> {
    let (mut items, is_in_passing) = (Items::new(), matches!(run.pace, Pace::InPassing { .. }));
    let operations = log::read(&run.repo.shared)?;
    for operation in &operations {
        items.entry(operation.id).or_default().content.extend(operation.content());
    }
    for (id, bytes) in intermediate_steps(&operations, (run.limit / 64).min(1 << 20)) {
        items.entry(id).or_default().rewritten_bytes = Some(bytes);
    }
    let mut newest_checkpoint = None;
    for file in CheckpointRecord::files(run.repo)? {
        let Some(record) = roots.load::<CheckpointRecord>(file)? else { continue };
        let item = items.entry(record.id).or_default();
        item.content.extend(record.content());
        (item.is_checkpoint, item.stays) = (true, record.pinned);
        newest_checkpoint = Some(record.id).filter(|id| id.age() < HOUR);
    }
    add_transactions(run, &mut items)?;

    // The user may have just been told how to undo these.
    let last_discard = operations.iter().rfind(|operation| operation.checkpoint().is_some());
    let last_steps = last_discard.into_iter().chain(operations.last());
    let promised = last_steps.filter(|operation| operation.id.age() < run.retention.min(DAY));
    let promised = promised.flat_map(|operation| [Some(operation.id), operation.checkpoint()]);
    for id in promised.chain([newest_checkpoint]).flatten().filter(|_| is_in_passing) {
        items.entry(id).and_modify(|item| item.stays = true);
    }
    Ok(items)
}

/// The edits of files of at least `large` bytes that have an earlier and a later logged change.
/// One that deletes a file or cuts it short is a discard, and does not count.
fn intermediate_steps(operations: &[Operation], large: u64) -> Vec<(Id, u64)> {
    let mut by_file = HashMap::<_, Vec<(&Operation, &Change)>>::new();
    for operation in operations {
        for change in &operation.changes {
            by_file
                .entry((&operation.worktree, &change.path))
                .or_default()
                .push((operation, change));
        }
    }
    let sizes = |change: &Change| Some([change.before?.size, change.after?.size]);
    let is_rewrite = |operation: &Operation, change: &Change| {
        operation.checkpoint().is_none() && sizes(change).is_some_and(|[old, new]| new >= old / 2)
    };
    // For each operation: how many of its changes are intermediate, and the most bytes of a file.
    let mut found: HashMap<Id, (usize, u64)> = HashMap::new();
    for steps in by_file.values() {
        let bytes: u64 = steps.iter().filter_map(|(_, change)| Some(change.after?.size)).sum();
        for [_, (operation, change), _] in steps.array_windows() {
            if is_rewrite(operation, change) {
                let is_large = change.after.is_some_and(|after| after.size >= large);
                let (count, most) = found.entry(operation.id).or_default();
                (*count, *most) = (*count + 1, (*most).max(if is_large { bytes } else { 0 }));
            }
        }
    }
    let intermediate = |operation: &Operation| {
        let &(count, bytes) = found.get(&operation.id)?;
        (count == operation.changes.len() && bytes > 0).then_some((operation.id, bytes))
    };
    operations.iter().filter_map(intermediate).collect()
}

fn add_transactions(run: &Run<'_>, items: &mut Items) -> Result<()> {
    let (repo, started) = (run.repo, Instant::now());
    for transaction in kept::transactions(repo)? {
        let (operation, copies) =
            (&transaction.record.operation, kept::copies(repo, &transaction)?);
        let is_open = |copy: &kept::Copy| matches!(Found::at(&copy.file), Ok(Found::File(file, _)) if disk::has_writer(&file));
        let loose: Vec<&kept::Copy> = copies.iter().filter(|copy| copy.stored.is_none()).collect();
        let is_in_use = copies.iter().any(|copy| copy.needs_attention)
            || loose.iter().any(|copy| is_open(copy));
        let has_time = matches!(run.pace, Pace::ByHand { .. })
            || (operation.id.age() > HOUR && started.elapsed() < Duration::from_millis(200));
        if transaction.is_done()
            && !is_in_use
            && has_time
            && let Err(error) = compact(repo, &transaction, &loose)
        {
            // Its copies stay where they are.
            tracing::info!(%error, "kept copies were not compacted");
        }
        let files = entries(&transaction.folder).unwrap_or_default();
        let bytes =
            files.iter().filter_map(|file| file.symlink_metadata().ok()).map(|file| file.len());
        let item = items.entry(operation.id).or_default();
        item.content.extend(operation.content());
        item.folder = Some((transaction.folder.clone(), bytes.sum()));
        item.stays = is_in_use || operation.id.age() < COPIES_STAY;
    }
    Ok(())
}

/// Moves a transaction's old and new content to the content store.
fn compact(repo: &RepoPaths, transaction: &Transaction<'_>, copies: &[&kept::Copy]) -> Result<()> {
    let (path, mut batch) = (transaction.record_file(), Batch::new(&repo.shared));
    let failure = |error| Error::state(&path, error);
    let (file, bare) =
        (File::open(&path).map_err(failure)?, transaction.record.trailer(0).map_err(failure)?);
    let has_content = file.metadata().map_err(failure)?.len() > bare.len() as u64;
    for (index, after) in transaction
        .changes()
        .iter()
        .enumerate()
        .filter_map(|(index, change)| Some((index, change.after?)))
        .filter(|_| has_content)
    {
        batch.add(
            &transaction.changes()[index].path,
            transaction.new_content(&file, index).map_err(failure)?,
            after.size,
            after.mode,
        )?;
    }
    let old: HashSet<(&[u8], Hash)> = transaction
        .changes()
        .iter()
        .filter_map(|change| Some((&change.path[..], change.before?.hash)))
        .collect();
    let mut moved = Vec::new();
    for copy in copies.iter().filter(|copy| copy.file.extension().is_none()) {
        let version = batch.add_found(&copy.path, &Found::at(&copy.file).map_err(failure)?)?;
        moved.extend(
            version
                .filter(|version| old.contains(&(&copy.path[..], version.hash)))
                .map(|_| &copy.file),
        );
    }
    batch.commit()?;
    moved.into_iter().try_for_each(fs::remove_file).map_err(failure)?;
    if has_content {
        frame::replace(&path, &bare)?;
    }
    Ok(())
}
