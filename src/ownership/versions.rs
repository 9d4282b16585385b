//! Finds the bytes of a version that an operation names.

use std::fs::File;
use std::io::Read as _;

use crate::apply::kept;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Version};
use crate::store::content;
use crate::store::operation::Id;

/// Remembers the transaction that it read last, since an undo asks for each of its files in turn.
pub(crate) struct Versions<'a> {
    repo: &'a RepoPaths,
    last: Option<(Id, Option<Kept<'a>>)>,
}

struct Kept<'a> {
    transaction: crate::apply::journal::Transaction<'a>,
    copies: Vec<kept::Copy>,
}

impl<'a> Versions<'a> {
    pub(crate) fn new(repo: &'a RepoPaths) -> Self {
        Self { repo, last: None }
    }

    /// `None` once it has expired.
    pub(crate) fn read(&mut self, operation: Id, path: &[u8], version: &Version) -> Option<Entry> {
        let stored = |repo: &RepoPaths| content::read(&repo.shared, &version.hash).ok();
        // The store again at the end, because `gc` may have moved it there meanwhile.
        let bytes = stored(self.repo)
            .or_else(|| self.in_transaction(operation, path, version))
            .or_else(|| stored(self.repo))?;
        Some(Entry::of(version, bytes))
    }

    fn in_transaction(&mut self, operation: Id, path: &[u8], version: &Version) -> Option<Vec<u8>> {
        if self.last.as_ref().is_none_or(|(id, _)| *id != operation) {
            let load = |transaction| {
                Some(Kept { copies: kept::copies(self.repo, &transaction).ok()?, transaction })
            };
            self.last = Some((operation, kept::transaction(self.repo, operation).and_then(load)));
        }
        let Kept { transaction, copies } = self.last.as_ref()?.1.as_ref()?;
        let index =
            transaction.changes().binary_search_by(|change| change.path[..].cmp(path)).ok()?;
        let is_it = |bytes: &Vec<u8>| blake3::hash(bytes) == version.hash;
        if transaction.changes()[index].after.is_some_and(|after| after.hash == version.hash) {
            let (file, mut bytes) = (File::open(transaction.record_file()).ok()?, Vec::new());
            transaction.new_content(&file, index).ok()?.read_to_end(&mut bytes).ok()?;
            return Some(bytes).filter(is_it);
        }
        let first = copies.partition_point(|copy| &copy.path[..] < path);
        let mut candidates = copies[first..].iter().take_while(|copy| copy.path == path);
        candidates.find_map(|copy| Some(Found::at(&copy.file).ok()?.read().ok()??.1).filter(is_it))
    }
}
