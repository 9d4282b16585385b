//! Keeps what other actors have staged while one actor commits or stages the same files.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Result;
use crate::apply::merge::{Merged, merge_lines};
use crate::git::{IndexEntry, RepoPath, Repository, StatusEntry, TreeChange};
use crate::ownership::authorship::Owner;
use crate::ownership::ledger::{Ledger, Side};

/// For each path in which others have staged something: HEAD's file with only that.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct OthersStaging(BTreeMap<RepoPath, Option<IndexEntry>>);

impl OthersStaging {
    /// The staging in `files` that `is_taken` leaves.
    pub(crate) fn among(
        ledger: &Ledger<'_>,
        git: &Repository,
        files: &[&StatusEntry],
        is_taken: impl Fn(&[u8], Owner<'_>) -> bool,
    ) -> Result<Self> {
        let staged: Vec<&StatusEntry> =
            files.iter().copied().filter(|file| file.is_staged() && file.index.len() < 2).collect();
        let mut views = BTreeMap::new();
        for (file, authorship) in ledger.attribute(git, &staged, Side::Index)? {
            let view = authorship
                .with_only(|owner| !is_taken(&file.path, owner))
                .unwrap_or_else(|_| authorship.latest().cloned());
            if view != authorship.head {
                views.insert(file.path.clone(), view);
            }
        }
        let entries = git.store(views.values().map(Option::as_ref))?;
        Ok(Self(views.into_keys().zip(entries).collect()))
    }

    /// The index entries that have both `change` and their staging. Where the two overlap, their
    /// staging stays as it is.
    pub(crate) fn on_top_of(
        &self,
        git: &Repository,
        change: &TreeChange,
    ) -> Result<Vec<IndexEntry>> {
        let TreeChange { path, old, new } = change;
        let Some(theirs) = self.0.get(path) else { return Ok(Vec::from_iter(new.clone())) };
        let blobs = git.blobs([old, new, theirs].into_iter().flatten())?;
        let sides = [old, new, theirs].map(|entry| blobs.file(entry.as_ref()));
        // Both were split from one file by its lines, so its `merge` attribute has no say.
        Ok(Vec::from_iter(match merge_lines(sides.each_ref().map(Option::as_ref)) {
            Merged::Clean(file) => git.store_one(file.as_ref())?,
            Merged::Overlap => theirs.clone(),
        }))
    }
}
