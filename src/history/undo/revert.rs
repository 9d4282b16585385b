//! Takes some operations' changes out of each file, newest first, and keeps all its other changes.

use std::collections::BTreeMap;

use crate::apply::journal::{Draft, Permissions};
use crate::apply::merge::{Merged, merge_path};
use crate::git::{Conversions, RepoPath};
use crate::ownership::versions::Versions;
use crate::repo::entry::Entry;
use crate::repo::version::{Version, is_alike};
use crate::store::operation::{Change, Id, Operation};
use crate::{Error, Result};

/// The files that stay as they are, each with the operation that a later change overlaps.
pub(super) type Conflicts<'a> = BTreeMap<&'a [u8], Id>;

/// A file on its way back. Only a merge reads any content.
enum Reverted {
    Untouched(Option<Version>),
    /// As this operation found it.
    Recorded(Id, Option<Version>),
    Merged(Option<Entry>),
}

struct Reverter<'r, 'd> {
    draft: &'r mut Draft<'d>,
    versions: Versions<'d>,
    conversions: Conversions,
}

/// `operations` are oldest first.
pub(super) fn all<'a>(draft: &mut Draft<'_>, operations: &'a [Operation]) -> Result<Conflicts<'a>> {
    let mut by_file: BTreeMap<&[u8], Vec<(Id, &Change)>> = BTreeMap::new();
    for operation in operations.iter().rev() {
        for change in &operation.changes {
            by_file.entry(&change.path).or_default().push((operation.id, change));
        }
    }
    let repo = draft.repo();
    let mut reverter =
        Reverter { versions: Versions::new(repo), conversions: Conversions::at(repo)?, draft };
    let mut conflicts = Conflicts::new();
    for (path, changes) in by_file {
        conflicts.extend(reverter.file(path, &changes)?.map(|operation| (path, operation)));
    }
    Ok(conflicts)
}

impl Reverter<'_, '_> {
    /// Returns the operation whose change cannot be taken out, if there is one.
    fn file(&mut self, path: &[u8], changes: &[(Id, &Change)]) -> Result<Option<Id>> {
        let (mut file, mut has_new_mode) = (Reverted::Untouched(self.draft.version(path)?), false);
        for &(id, &Change { before, after, .. }) in changes {
            has_new_mode |= before.map(|one| one.mode) != after.map(|one| one.mode);
            let ours = match file {
                Reverted::Untouched(now) | Reverted::Recorded(_, now) if is_alike(now, after) => {
                    file = Reverted::Recorded(id, before);
                    continue;
                }
                Reverted::Untouched(_) => self.draft.original(path)?,
                Reverted::Recorded(later, version) => self.read(later, path, version)?,
                Reverted::Merged(merged) => merged,
            };
            let sides = [self.read(id, path, after)?, ours, self.read(id, path, before)?];
            let sides = sides.each_ref().map(Option::as_ref);
            match merge_path(&mut self.conversions, &RepoPath::recorded(path), sides)? {
                Merged::Clean(merged) => file = Reverted::Merged(merged),
                Merged::Overlap => return Ok(Some(id)),
            }
        }
        match file {
            Reverted::Untouched(_) => {}
            Reverted::Merged(merged) => self.draft.set(path, merged.as_ref())?,
            Reverted::Recorded(_, None) => self.draft.remove(path)?,
            Reverted::Recorded(id, Some(old)) => {
                let kind = Entry::of(&old, Vec::new()).kind;
                let permissions = match has_new_mode {
                    true => Permissions::Exactly(old.mode),
                    false => Permissions::Inherited { kind, origin: None },
                };
                let content = self.versions.open(id, path, &old).map_err(nothing_undone)?;
                self.draft.put(path, content, old.size, permissions)?;
            }
        }
        Ok(None)
    }

    fn read(&mut self, id: Id, path: &[u8], version: Option<Version>) -> Result<Option<Entry>> {
        let file = version.map(|version| self.versions.read(id, path, &version));
        file.transpose().map_err(nothing_undone)
    }
}

fn nothing_undone(error: Error) -> Error {
    Error::new(error.kind(), format!("{error}; nothing was undone"), error.hint())
}
