//! Splits a patch into steps.
//!
//! The files of one Git diff change at once: a rename or a copy reads its source as it was before
//! any of them. A series of diffs, and every change in the other formats, happens in order.

use std::collections::{HashMap, HashSet};

use crate::Result;
use crate::apply::patch::change::{FileChange, Format, Operation};
use crate::apply::patch::workspace::Workspace;
use crate::git::RepoPath;

/// Changes that happen at once.
pub(super) struct Commit<'a> {
    pub(super) changes: &'a [FileChange<'a>],
}

impl<'a> Commit<'a> {
    /// Takes changes until one can only be meant to follow those before it.
    pub(super) fn take(
        rest: &mut &'a [FileChange<'a>],
        workspace: &mut impl Workspace,
    ) -> Result<Self> {
        let mut written: HashMap<&RepoPath, &Operation<RepoPath>> = HashMap::new();
        let mut freed = HashSet::new();
        let mut length = 0;
        for change in *rest {
            let is_diff = matches!(change.header.format, Format::Git | Format::Plain);
            let follows = !is_diff
                || change.header.starts_commit
                || written.contains_key(&change.path)
                || match &change.operation {
                    Operation::Create => false,
                    Operation::Edit | Operation::CreateOrEdit | Operation::Delete => {
                        freed.contains(&change.path)
                    }
                    Operation::RenameFrom(source) | Operation::CopyFrom(source) => {
                        let is_rename = matches!(change.operation, Operation::RenameFrom(_));
                        match written.get(source) {
                            None => is_rename && freed.contains(source),
                            Some(Operation::Create) => !freed.contains(source),
                            Some(Operation::Edit | Operation::CreateOrEdit) => is_rename,
                            // A swap if the source was there all along, or else a second move.
                            Some(_) => workspace.original(source)?.is_none(),
                        }
                    }
                };
            if follows && length > 0 {
                break;
            }
            length += 1;
            freed.extend(change.freed());
            if !matches!(change.operation, Operation::Delete) {
                written.insert(&change.path, &change.operation);
            }
        }
        let changes;
        (changes, *rest) = rest.split_at(length);
        Ok(Self { changes })
    }

    pub(super) fn written_or_removed(&self) -> impl Iterator<Item = &'a RepoPath> + use<'a> {
        self.changes.iter().flat_map(|change| change.freed().into_iter().chain([&change.path]))
    }
}
