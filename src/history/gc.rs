//! Retention: drops what is too old or too much, and stores what stays only once.
//!
//! **Invariant:** content that a record names is never removed.
//!
//! Whoever stores content holds a [`Pin`] until its record is saved. Collection holds the same lock
//! exclusively while it reads the records and removes the content that none names, and removes a
//! record before its content. So a collection that is killed leaves only garbage.
//!
//! Never dropped: pinned checkpoints, the newest checkpoint (unless by hand), kept copies that need attention or are
//! under seven days old, the bases of `sync`, and any record that cannot be read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use super::checkpoint::CheckpointRecord;
use crate::apply::journal::{Transaction, entries};
use crate::apply::{kept, plan, receipt, sync};
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::{Found, Hash};
use crate::store::content::{self, Batch, Pin};
use crate::store::operation::Id;
use crate::store::{frame, log, presence};
use crate::sys::disk;
use crate::{Error, Result, barrier};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
const COPIES_STAY: Duration = Duration::from_secs(7 * 24 * 3600);
/// Its time is that of the last collection.
const STAMP: &str = "collected";
/// Its length is how many KiB have been stored since.
const GROWTH: &str = "grown";

/// What a collection did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Collected {
    /// How many checkpoints, operations and workers were dropped.
    pub dropped: usize,
    /// How many bytes that freed.
    pub freed_bytes: u64,
    /// How many bytes of saved content there still are.
    pub kept_bytes: u64,
}

/// A checkpoint, or an operation with its kept copies.
#[derive(Default)]
struct Item {
    content: Vec<Hash>,
    /// Of a transaction, and the bytes in it.
    folder: Option<(PathBuf, u64)>,
    is_checkpoint: bool,
    stays: bool,
}

/// Who is collecting.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// A writer on its way out, which waits for nobody and spends little time.
    InPassing,
    /// The user, who waits this long for those who store.
    ByHand(Duration),
}

/// Drops a higher layer's records that are older than an age, and gives the content that the rest name.
pub(crate) type Sweep = fn(&State, Duration) -> Result<Vec<Hash>>;

/// Counts towards the next collection. An update that is lost in a race only delays it.
pub(crate) fn note_growth(repo: &RepoPaths, bytes: u64) {
    if let Some(Ok(file)) = (bytes >= 1024).then(|| repo.shared.open(GROWTH)) {
        let _ = file.metadata().and_then(|grown| file.set_len(grown.len() + bytes / 1024));
    }
}

/// Whether an hour has passed or much has been stored. Usually this is two `stat`s.
pub(crate) fn is_due(repo: &RepoPaths) -> bool {
    let state = repo.shared.path();
    let is_late = match fs::metadata(state.join(STAMP)).and_then(|stamp| stamp.modified()) {
        Ok(last) => last.elapsed().is_ok_and(|since| since > HOUR),
        Err(_) => {
            let _ = repo.shared.open(STAMP);
            false
        }
    };
    let grown = fs::metadata(state.join(GROWTH)).map_or(0, |grown| grown.len() * 1024);
    is_late
        || (grown > 0
            && Config::of(repo.chain.own())
                .and_then(|config| size_limit(&config))
                .is_ok_and(|limit| grown > limit / 16))
}

pub(crate) fn retention(config: &Config) -> Result<Duration> {
    Ok(config.duration("interlock.retention")?.unwrap_or(14 * DAY))
}

fn size_limit(config: &Config) -> Result<u64> {
    Ok(config.size("interlock.retentionsize")?.unwrap_or(2 << 30))
}

pub(crate) fn collect(repo: &RepoPaths, pace: Pace, sweep: Sweep) -> Result<Collected> {
    let config = Config::of(repo.chain.own())?;
    let (retention, limit) = (retention(&config)?, size_limit(&config)?);
    let _alone = Pin::exclude(
        &repo.shared,
        if let Pace::ByHand(patience) = pace { patience } else { Duration::ZERO },
    )?;
    let reset = |name: &str| {
        repo.shared.open(name)?.set_len(0).map_err(|error| Error::state(repo.shared.path(), error))
    };
    reset(STAMP).and_then(|()| reset(GROWTH))?;

    presence::sweep(&repo.shared, retention.max(DAY));
    let mut items = items(repo, pace)?;
    let mut users: HashMap<Hash, usize> = HashMap::new();
    for hash in items
        .values()
        .flat_map(|item| &item.content)
        .copied()
        .chain(held_by_worktrees(repo, retention, sweep)?)
    {
        *users.entry(hash).or_default() += 1;
    }
    let mut stored = stored_content(&repo.shared)?;
    let in_folders = |items: &BTreeMap<Id, Item>| {
        items.values().filter_map(|item| item.folder.as_ref()).map(|(_, bytes)| bytes).sum::<u64>()
    };
    let before = in_folders(&items) + stored.values().sum::<u64>();
    let mut size = in_folders(&items)
        + stored
            .iter()
            .filter(|(hash, _)| users.contains_key(*hash))
            .map(|(_, bytes)| bytes)
            .sum::<u64>();

    let mut dropped = HashSet::new();
    for (id, item) in std::mem::take(&mut items) {
        if item.stays
            || (id.age() < retention
                && (size <= limit || (item.content.is_empty() && item.folder.is_none())))
        {
            continue;
        }
        if let Some((folder, bytes)) = &item.folder {
            fs::remove_dir_all(folder).map_err(|error| Error::state(folder, error))?;
            size -= bytes;
        }
        item.is_checkpoint.then(|| CheckpointRecord::remove(repo, id)).transpose()?;
        for hash in &item.content {
            let left = users.get_mut(hash).map(|count| std::mem::replace(count, *count - 1));
            size -= stored.get(hash).filter(|_| left == Some(1)).unwrap_or(&0);
        }
        dropped.insert(id);
    }
    log::trim(&repo.shared, |operation| !dropped.contains(&operation.id))?;
    stored.retain(|hash, _| users.get(hash).is_none_or(|&count| count == 0));
    for path in stored.keys().map(|hash| content::path(&repo.shared, hash)) {
        fs::remove_file(&path).map_err(|error| Error::state(&path, error))?;
    }
    Ok(Collected {
        dropped: dropped.len(),
        freed_bytes: before.saturating_sub(size),
        kept_bytes: size,
    })
}

fn items(repo: &RepoPaths, pace: Pace) -> Result<BTreeMap<Id, Item>> {
    let mut items: BTreeMap<Id, Item> = BTreeMap::new();
    for operation in log::read(&repo.shared)? {
        items.entry(operation.id).or_default().content.extend(operation.content());
    }
    // One that cannot be read may name any content, so nothing is collected.
    let checkpoints = CheckpointRecord::all(repo)?.into_iter().collect::<Result<Vec<_>>>()?;
    let newest = checkpoints
        .last()
        .map(|record| record.id)
        .filter(|id| pace == Pace::InPassing && id.age() < HOUR);
    for record in checkpoints {
        let item = items.entry(record.id).or_default();
        item.content.extend(record.content());
        (item.is_checkpoint, item.stays) = (true, record.pinned || Some(record.id) == newest);
    }
    let started = Instant::now();
    for transaction in kept::transactions(repo)? {
        let (operation, copies) =
            (&transaction.record.operation, kept::copies(repo, &transaction)?);
        let is_open = |copy: &kept::Copy| matches!(Found::at(&copy.file), Ok(Found::File(file, _)) if disk::has_writer(&file));
        let loose: Vec<&kept::Copy> = copies.iter().filter(|copy| copy.stored.is_none()).collect();
        let is_in_use = copies.iter().any(|copy| copy.needs_attention)
            || loose.iter().any(|copy| is_open(copy));
        let has_time = pace != Pace::InPassing
            || (operation.id.age() > HOUR && started.elapsed() < Duration::from_millis(200));
        if transaction.is_done() && !is_in_use && has_time {
            compact(repo, &transaction, &loose)?;
        }
        let bytes = entries(&transaction.folder)
            .unwrap_or_default()
            .iter()
            .filter_map(|file| file.symlink_metadata().ok())
            .map(|file| file.len())
            .sum();
        let item = items.entry(operation.id).or_default();
        item.content.extend(operation.content());
        (item.folder, item.stays) = (
            Some((transaction.folder.clone(), bytes)),
            is_in_use || operation.id.age() < COPIES_STAY,
        );
    }
    Ok(items)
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
        let version = batch.add_found(&Found::at(&copy.file).map_err(failure)?)?;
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

/// The content that plans, bases and agents' calls name. Old plans and keys are dropped on the way.
fn held_by_worktrees(repo: &RepoPaths, retention: Duration, sweep: Sweep) -> Result<Vec<Hash>> {
    let linked = repo
        .common_dir
        .iter()
        .flat_map(|common| entries(&crate::git::worktrees::entries(common)).unwrap_or_default());
    let mut held = Vec::new();
    for state in linked.map(|git_dir| State::in_git_dir(&git_dir)).chain([repo.shared.clone()]) {
        let files = |folder: &str| {
            let files = entries(&state.path().join(folder))
                .map_err(|error| Error::io("read", state.path(), error))?;
            Ok::<_, Error>(files.into_iter().filter(|file| !is_draft(file)))
        };
        for file in files(receipt::KEYS)?
            .chain(files(plan::PLANS)?)
            .filter(|file| is_older(file, retention.max(DAY)))
        {
            let _ = fs::remove_file(file);
        }
        for file in files(plan::PLANS)? {
            held.extend(
                frame::load::<plan::Stored>(&file)?
                    .into_iter()
                    .flat_map(|plan| plan.changes)
                    .filter_map(|change| Some(change.after?.hash)),
            );
        }
        // A dead sync's base is still in its journal.
        let staged = crate::apply::journal::recover::abandoned(&state)
            .into_iter()
            .flat_map(|folder| entries(&folder).unwrap_or_default());
        let staged = staged.filter(|file| {
            file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"effect-"))
        });
        let bases = files(sync::BASES)?
            .map(|file| frame::load::<sync::Base>(&file))
            .chain(staged.map(|file| Ok(frame::load(&file).ok().flatten())));
        for base in bases {
            held.extend(
                base?
                    .into_iter()
                    .flat_map(|base| base.files.into_values())
                    .map(|version| version.hash),
            );
        }
        files("indexes")?
            .filter(|file| is_older(file, DAY))
            .for_each(|file| drop(fs::remove_file(file)));
        held.extend(sweep(&state, retention.max(DAY))?);
        barrier::sweep_path_lists(&state);
    }
    Ok(held)
}

/// The size of each file in the store. What killed writers left there is removed.
fn stored_content(state: &State) -> Result<HashMap<Hash, u64>> {
    let folder = state.path().join(content::FOLDER);
    let (drafts, files): (Vec<PathBuf>, _) = entries(&folder)
        .map_err(|error| Error::io("read", &folder, error))?
        .into_iter()
        .partition(|file| is_draft(file));
    drafts.iter().for_each(|draft| drop(fs::remove_file(draft)));
    let describe = |file: &PathBuf| {
        Some((
            blake3::Hash::from_hex(file.file_name()?.as_encoded_bytes()).ok()?.into(),
            file.metadata().ok()?.len(),
        ))
    };
    Ok(files.iter().filter_map(describe).collect())
}

fn is_draft(file: &Path) -> bool {
    file.file_name().is_some_and(|name| {
        name.as_encoded_bytes().starts_with(crate::sys::atomic::TEMP_PREFIX.as_bytes())
    })
}

pub(crate) fn is_older(file: &Path, age: Duration) -> bool {
    file.metadata().and_then(|file| file.modified()).is_ok_and(|changed| {
        SystemTime::now().duration_since(changed).is_ok_and(|since| since > age)
    })
}
