//! Retention: drops what is too old or too much, and stores what stays only once.
//!
//! **Invariant:** content that a record names is never removed, nor the base of such content.
//!
//! Whoever stores content holds a [`Pin`] until its record is saved. Collection holds the same lock
//! exclusively while it reads the records and removes the content that none names, and removes a
//! record before its content. So a collection that is killed leaves only garbage. The exception is
//! a disk too full to rewrite the log: then the content of dropped operations goes all the same.
//!
//! [`items`] are what can be dropped, [`choice`] says which are, and [`roots`] is what never is.

mod choice;
mod items;
mod roots;

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use self::choice::Usage;
use self::roots::Roots;
use super::checkpoint::CheckpointRecord;
use crate::git::Config;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::content::{self, Pin};
use crate::store::operation::Id;
use crate::store::{log, presence};
use crate::sys::disk;
use crate::{Error, Result};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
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

/// Who is collecting.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pace {
    /// A writer on its way out, which waits for nobody and spends little time.
    InPassing { may_run_git: bool },
    /// The user, who waits for those who store, and may name a limit in place of the setting.
    ByHand { limit: Option<u64> },
}

/// Drops a higher layer's records that are older than an age, and gives the content that the rest name.
pub(crate) type Sweep = fn(&State, Duration) -> Result<Vec<Hash>>;

/// What the steps of one collection share.
struct Run<'a> {
    repo: &'a RepoPaths,
    pace: Pace,
    retention: Duration,
    limit: u64,
}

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

/// Also returns what the user has to be told.
pub(crate) fn collect(
    repo: &RepoPaths,
    pace: Pace,
    sweep: Sweep,
) -> Result<(Collected, Option<String>)> {
    let config = Config::of(repo.chain.own())?;
    let (wait, limit) = match pace {
        Pace::InPassing { .. } => (Some(Duration::ZERO), None),
        Pace::ByHand { limit } => (None, limit),
    };
    let limit = limit.map_or_else(|| size_limit(&config), Ok)?;
    let run = Run { repo, pace, retention: retention(&config)?, limit };
    let _alone = Pin::exclude(repo, wait)?;
    for name in [STAMP, GROWTH] {
        let reset = |file: fs::File| {
            file.set_len(0).map_err(|error| Error::state(repo.shared.path(), error))
        };
        unless_full(repo.shared.open(name).and_then(reset))?;
    }
    presence::sweep(&repo.shared, run.retention.max(DAY));
    unless_full(log::upgrade(&repo.shared))?;

    let mut roots = Roots::default();
    let mut items = items::list(&run, &mut roots)?;
    let mut usage = Usage::of(content::list(&repo.shared)?, &items);
    let before = usage.stored_bytes();
    roots.add_worktrees(&run, sweep, before > limit)?;
    roots.hold(&mut usage, &mut items);

    let dropped = choice::choose(&run, &items, &mut usage);
    for (id, item) in dropped.iter().map(|id| (id, &items[id])) {
        if let Some((folder, _)) = &item.folder {
            fs::remove_dir_all(folder).map_err(|error| Error::state(folder, error))?;
        }
        item.is_checkpoint.then(|| CheckpointRecord::remove(repo, *id)).transpose()?;
    }
    let ids: HashSet<Id> = dropped.iter().copied().collect();
    unless_full(
        roots.tables_stored.and_then(|()| log::trim(&repo.shared, &ids, &roots.positions)),
    )?;
    usage.unused().try_for_each(|hash| content::remove(&repo.shared, hash))?;

    let is_early = |id: &&Id| id.age() < run.retention.min(DAY);
    let notice = match dropped.iter().filter(is_early).count() {
        0 => None,
        count => Some(format!(
            "to stay within its size limit, Interlock has dropped {count} of the last day's steps and checkpoints; `git config interlock.retentionSize SIZE` sets that limit"
        )),
    };
    let (kept_bytes, dropped) = (usage.bytes(), dropped.len());
    Ok((Collected { dropped, freed_bytes: before.saturating_sub(kept_bytes), kept_bytes }, notice))
}

/// A full disk is what a collection is for, so it goes on without the step that needed space.
fn unless_full(step: Result<()>) -> Result<()> {
    step.or_else(|error| if error.cause().is_some_and(disk::is_full) { Ok(()) } else { Err(error) })
}

pub(crate) fn is_older(file: &Path, age: Duration) -> bool {
    file.metadata().and_then(|file| file.modified()).is_ok_and(|changed| {
        SystemTime::now().duration_since(changed).is_ok_and(|since| since > age)
    })
}
