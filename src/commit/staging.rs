//! Keeps what other actors have staged while one actor commits or stages the same files.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::selection::Selection;
use crate::Result;
use crate::git::{IndexEntry, RepoPath, Repository, StatusEntry, TreeChange};
use crate::ownership::authorship::{self, Owner, Purpose};
use crate::ownership::ledger::Side;
use crate::repo::entry::Entry;

#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(crate) struct OthersStaging {
    /// For each path in which others have staged something: HEAD's file with only that.
    staged: BTreeMap<RepoPath, Option<IndexEntry>>,
    /// The selected version of such a file, and the same with their staging. This knows in which
    /// order the lines belong, which a merge after a crash or a hook has to guess.
    #[borsh(skip)]
    with_selected: BTreeMap<RepoPath, [Option<Entry>; 2]>,
}

impl OthersStaging {
    /// The staging in `files` that `selection` does not take.
    pub(crate) fn among(
        git: &Repository,
        files: &[&StatusEntry],
        selection: &Selection<'_>,
    ) -> Result<Self> {
        let staged: Vec<&StatusEntry> =
            files.iter().copied().filter(|file| file.is_staged() && file.index.len() < 2).collect();
        let mut views = BTreeMap::new();
        selection.ledger.attribute_each(git, &staged, Side::Index, |file, authorship| {
            let parts =
                authorship.split(Purpose::Copy, |owner| !(selection.takes)(&file.path, owner));
            // What they have staged on top of the caller's lines stays with those.
            let view =
                if parts.blocked.is_empty() { parts.chosen } else { authorship.latest().cloned() };
            if view.as_ref() != authorship.head() {
                views.insert(file.path.clone(), view);
            }
        })?;
        let mut with_selected = BTreeMap::new();
        for selected in &selection.files {
            let path = &selected.file.path;
            if let Some(view) = views.get(path) {
                let is_taken = |owner: Owner<'_>| (selection.takes)(path, owner);
                let both = selected.authorship.added_to(view.as_ref(), is_taken);
                with_selected.insert(path.clone(), [selected.parts.chosen.clone(), both]);
            }
        }
        let entries = git.store(views.values().map(Option::as_ref))?;
        Ok(Self { staged: views.into_keys().zip(entries).collect(), with_selected })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.staged.is_empty()
    }

    /// The index entries that have both `change` and their staging. Where the two have replaced the
    /// same lines, their staging stays as it is.
    pub(crate) fn on_top_of(
        &self,
        git: &Repository,
        change: &TreeChange,
    ) -> Result<Vec<IndexEntry>> {
        let TreeChange { path, old, new } = change;
        let Some(theirs) = self.staged.get(path) else { return Ok(Vec::from_iter(new.clone())) };
        if old == new {
            return Ok(Vec::from_iter(theirs.clone()));
        }
        let blobs = git.blobs([old, new, theirs].into_iter().flatten())?;
        let sides = [old, theirs, new].map(|entry| blobs.file(entry.as_ref()));
        let both = match self.with_selected.get(path) {
            Some([selected, both]) if *selected == sides[2] => both.clone(),
            _ => authorship::combine(sides.each_ref().map(Option::as_ref)),
        };
        Ok(Vec::from_iter(git.store_one(both.as_ref())?))
    }
}
