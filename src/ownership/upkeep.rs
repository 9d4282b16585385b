//! Folds when nobody has asked for a while, and tells `gc` what ownership still needs.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use super::fold::{Fold, Sources, Subject};
use super::ledger::{Ledger, Side};
use super::record::{Reason, Record};
use super::table::{self, Table};
use crate::git::{Config, Depth, RepoPath, Repository, StatusEntry, literal_pathspec};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::operation::{Id, Mark};
use crate::store::{frame, log};
use crate::{Error, Result};

/// Its length is that of the log at the last fold in passing.
const STAMP: &str = "owners/folded";
/// About 64 operations on one file each.
const FOLD_AFTER_BYTES: u64 = 12 << 10;
/// A record with fewer waiting steps is left to the next question.
const LONGEST_BACKLOG: usize = 16;

/// Folds the records that have many steps waiting. Usually this is two `stat`s.
pub(crate) fn fold_if_due(repo: &RepoPaths) -> Result<()> {
    let (length, stamp) = (log::length(&repo.shared), repo.own.path().join(STAMP));
    let folded = fs::metadata(&stamp).map_or(0, |stamp| stamp.len());
    if length.abs_diff(folded) < FOLD_AFTER_BYTES || repo.git_dir.is_none() || !repo.root().exists()
    {
        return Ok(());
    }
    let ledger = Ledger::read(repo, Some(Duration::ZERO))?;
    // First, so that other writers do not do the same work, and a failure is not repeated at once.
    repo.own.create_folder(table::FOLDER)?;
    repo.own.open(STAMP)?.set_len(length).map_err(|error| Error::state(&stamp, error))?;
    let behind =
        ledger.table.records.iter().filter(|(_, record)| record.backlog() >= LONGEST_BACKLOG);
    fold(&ledger, &behind.map(|(path, _)| &path[..]).collect::<Vec<_>>())
}

/// Folds the records of these files, whether they are uncommitted or not.
fn fold(ledger: &Ledger<'_>, paths: &[&[u8]]) -> Result<()> {
    // Git matches each pathspec against each file.
    const MOST_PATHSPECS: usize = 200;
    if paths.is_empty() {
        return Ok(());
    }
    let git = Repository::at(ledger.repo.root())?;
    let named = paths.iter().filter(|_| paths.len() <= MOST_PATHSPECS);
    let pathspecs: Vec<Vec<u8>> = named.map(|path| literal_pathspec(path)).collect();
    let status = git.status_matching(Depth::Untracked, &pathspecs)?;
    let dirty: Vec<&StatusEntry> = paths.iter().filter_map(|path| status.file(path)).collect();
    ledger.attribute_each(&git, &dirty, Side::Disk, |_, _| {})?;

    let is_news = |record: &Record| record.folded.is_some() || !record.steps.is_empty();
    let clean = paths.iter().filter(|path| status.file(path).is_none());
    let clean: Vec<(RepoPath, &Record)> = clean
        .filter_map(|path| Some((RepoPath::recorded(path), ledger.table.records.get(*path)?)))
        .filter(|(_, record)| is_news(record))
        .collect();
    let entries = git.entries_of_head(&Vec::from_iter(clean.iter().map(|(path, _)| &path[..])))?;
    let subjects: Vec<Subject<'_>> = clean
        .iter()
        .map(|(path, record)| Subject::unstaged(path, entries.get(path), record))
        .collect();
    let mut sources = Sources::new(ledger.repo, &git, &subjects, ledger.table.last_committer())?;
    for subject in &subjects {
        ledger.replace(subject.path, Fold::run(&mut sources, subject, None)?.finish_clean());
    }
    Ok(())
}

/// What one working tree's ownership needs `gc` to keep.
pub(crate) struct Needs {
    pub(crate) content: Vec<Hash>,
    /// The operation up to which its table has read the log.
    pub(crate) position: Option<Id>,
    /// An error here means that the stored table is behind, so the log must not be trimmed.
    pub(crate) stored: Result<()>,
}

/// Brings a working tree's table to the log's end, and stores it. The caller excludes all pins.
///
/// With `repo` this also runs Git, to fold every record and to forget what has expired. Without
/// it, or if Git fails, the content of all waiting steps is needed instead.
pub(crate) fn before_collection(
    own: &State,
    shared: &State,
    worktree: &[u8],
    repo: Option<&RepoPaths>,
    retention: Duration,
) -> Result<Needs> {
    let mut table = Table::load(own)?;
    table.catch_up(shared, worktree)?;
    let position = table.position.map(|position| position.id);
    if table.records.is_empty() && table.generation == 0 {
        return Ok(Needs { content: Vec::new(), position, stored: Ok(()) });
    }
    let folded = repo.map(|repo| fold_all(repo, retention)).transpose();
    let folded = folded.inspect_err(|error| tracing::info!(%error, "ownership was not folded"));
    let unfolded = folded.ok().flatten().map(|folded| std::mem::replace(&mut table, folded));
    let (stored, mut content) = (table.save(own), content_of(&table));
    if let (Err(_), Some(unfolded)) = (&stored, unfolded) {
        // The uncommitted files will have to be folded again.
        let is_dirty =
            |path: &Vec<u8>| table.records.get(path).is_some_and(|now| now.folded.is_some());
        let dirty = unfolded.records.iter().filter(|(path, _)| is_dirty(path));
        content.extend(dirty.flat_map(|(_, record)| record.content()));
    }
    Ok(Needs { content, position: table.position.map(|position| position.id), stored })
}

/// Fails if the working tree's table is damaged.
pub(crate) fn verify(own: &State) -> Result<()> {
    frame::load::<Table>(&table::file(own)).map(drop)
}

fn fold_all(repo: &RepoPaths, retention: Duration) -> Result<Table> {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let ledger = Ledger::with_pin(repo, None)?;
    fold(&ledger, &ledger.table.records.keys().map(Vec::as_slice).collect::<Vec<_>>())?;
    let mut table = ledger.into_table();

    let has_stashes = table.made.iter().any(|made| matches!(made.mark, Mark::Stashed(_)));
    let stashes = if has_stashes { Repository::at(repo.root())?.stashes()? } else { Vec::new() };
    let active_for = super::activity::active_for(&Config::of(repo.chain.own())?)?;
    table.last_steps.retain(|_, last| last.age() < retention.max(active_for));
    table.made.retain(|made| match &made.mark {
        Mark::Stashed(stash) => stashes.contains(stash),
        _ => made.operation.age() < retention.max(DAY),
    });
    let stashed = stash_operations(&table);
    table.records.retain(|_, record| {
        let is_dirty = record.folded.is_some();
        record.earlier.retain(|earlier| match earlier.reason {
            Reason::Staged if is_dirty => true,
            Reason::Edited | Reason::Staged | Reason::Committed => {
                earlier.operation.age() < retention.min(DAY)
            }
            Reason::Checkpoint | Reason::Displaced => {
                earlier.operation.age() < retention || stashed.contains(&earlier.operation)
            }
        });
        is_dirty || !record.steps.is_empty() || !record.earlier.is_empty()
    });
    Ok(table)
}

/// What is stashed is uncommitted too, so the versions that stashes have displaced count.
fn content_of(table: &Table) -> Vec<Hash> {
    let stashed = stash_operations(table);
    let of_record = |record: &Record| {
        let in_stash = record.earlier.iter().filter(|earlier| stashed.contains(&earlier.operation));
        let mut content = record.content();
        content.extend(in_stash.filter_map(|earlier| earlier.snapshot.content()));
        content
    };
    table.records.values().flat_map(of_record).collect()
}

fn stash_operations(table: &Table) -> HashSet<Id> {
    let stashes = table.made.iter().filter(|made| matches!(made.mark, Mark::Stashed(_)));
    stashes.map(|made| made.operation).collect()
}
