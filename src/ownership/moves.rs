//! To move a file is not to write it.
//!
//! Ownership goes by path, so a logged move would give all of a file's lines to the mover. Where
//! some are not the mover's, both ends stay out of the log and are nobody's. A move back then gives
//! the lines to their authors again.

use std::collections::{BTreeSet, HashMap};

use super::authorship::Owner;
use super::ledger::Ledger;
use crate::Result;
use crate::git::{Repository, StatusEntry};
use crate::repo::paths::RepoPaths;
use crate::repo::version::Hash;
use crate::store::operation::Change;

/// Both paths of each move among `changes` whose file held uncommitted work that is not `actor`'s.
/// `was_dirty` knows the files that were uncommitted before.
pub(crate) fn of_others_work(
    repo: &RepoPaths,
    git: &Repository,
    actor: &str,
    changes: &[Change],
    was_dirty: impl Fn(&[u8]) -> Option<StatusEntry>,
) -> Result<BTreeSet<Vec<u8>>> {
    let mut arrivals: HashMap<Hash, Vec<&Vec<u8>>> = HashMap::new();
    for change in changes {
        if let (None, Some(after)) = (change.before, change.after) {
            arrivals.entry(after.hash).or_default().push(&change.path);
        }
    }
    let departures = changes.iter().filter(|change| change.after.is_none());
    let moves: Vec<_> = departures
        .filter_map(|change| Some((arrivals.get(&change.before?.hash)?, was_dirty(&change.path)?)))
        .collect();
    let mut paths = BTreeSet::new();
    if moves.is_empty() {
        return Ok(paths);
    }
    let ledger = Ledger::read(repo)?;
    for (targets, source) in moves {
        let Some(held) = repo.read(targets[0])? else { continue };
        if ledger.owners_of(git, &source, held)?.iter().any(|&owner| owner != Owner::Named(actor)) {
            paths.insert(source.path.to_vec());
            if !paths.contains(targets[0]) {
                paths.extend(targets.iter().map(|&target| target.clone()));
            }
        }
    }
    Ok(paths)
}
