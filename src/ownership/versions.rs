//! Finds the bytes of a version that an operation names.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek as _};

use crate::apply::kept;
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Version, pour};
use crate::store::content;
use crate::store::operation::{Change, Id};
use crate::{Error, ErrorKind, Result, printable};

/// Remembers the transactions that it has read, since each of their files is asked for in turn.
pub(crate) struct Versions<'a> {
    repo: &'a RepoPaths,
    transactions: HashMap<Id, Option<Kept<'a>>>,
    last_base: content::LastBase,
}

struct Kept<'a> {
    transaction: crate::apply::journal::Transaction<'a>,
    copies: Vec<kept::Copy>,
}

impl<'a> Versions<'a> {
    /// The caller holds a pin, or else may be told that a version has expired while `gc` moves it.
    pub(crate) fn new(repo: &'a RepoPaths) -> Self {
        Self { repo, transactions: HashMap::new(), last_base: content::LastBase::default() }
    }

    pub(crate) fn read(&mut self, operation: Id, path: &[u8], version: &Version) -> Result<Entry> {
        let bytes = self.last_base.read(&self.repo.shared, &version.hash).or_else(|error| {
            let mut bytes = Vec::new();
            let read = self.kept_copy(operation, path, version, error)?.read_to_end(&mut bytes);
            read.map(|_| bytes).map_err(|error| Error::io("read", self.repo.shared.path(), error))
        });
        Ok(Entry::of(version, bytes?))
    }

    /// The bytes as a stream, once they have been found to be whole.
    pub(crate) fn open(
        &mut self,
        operation: Id,
        path: &[u8],
        version: &Version,
    ) -> Result<Box<dyn Read>> {
        match content::verify(&self.repo.shared, &version.hash) {
            Ok(()) => Ok(Box::new(content::open(&self.repo.shared, &version.hash)?)),
            Err(error) => self.kept_copy(operation, path, version, error),
        }
    }

    /// An apply keeps its versions itself until `gc` moves them. `error` is that of the store.
    fn kept_copy(
        &mut self,
        operation: Id,
        path: &[u8],
        version: &Version,
        error: Error,
    ) -> Result<Box<dyn Read>> {
        const MOST_REMEMBERED: usize = 256;
        if self.transactions.len() > MOST_REMEMBERED {
            self.transactions.clear();
        }
        let repo = self.repo;
        let load = || {
            let transaction = kept::transaction(repo, operation)?;
            Some(Kept { copies: kept::copies(repo, &transaction).ok()?, transaction })
        };
        let kept = self.transactions.entry(operation).or_insert_with(load).as_ref();
        if let Some(copy) = kept.and_then(|kept| kept.open(path, version)) {
            return Ok(copy);
        }
        let is_stored = content::find(&self.repo.shared, &version.hash).is_some();
        if is_stored && error.cause().is_some() {
            return Err(error);
        }
        // A transaction that is still there has lost the copy, or somebody has written to it.
        let (kind, state) = match is_stored || kept.is_some() {
            true => (ErrorKind::Io, "is damaged"),
            false => (ErrorKind::Invalid, "has expired"),
        };
        Err(Error::new(
            kind,
            format!("the copy of {} from operation {operation} {state}", printable::text(path)),
            "See `interlock checkpoint list` and `interlock kept list` for other versions.",
        ))
    }
}

impl Kept<'_> {
    fn open(&self, path: &[u8], version: &Version) -> Option<Box<dyn Read>> {
        let Self { transaction, copies } = self;
        // Reads the version from where the file stands, and then goes back there.
        let checked = |mut file: File| -> Option<Box<dyn Read>> {
            let start = io::SeekFrom::Start(file.stream_position().ok()?);
            let read = pour((&file).take(version.size), version.size, 0, |_| Ok(())).ok()?;
            file.seek(start).ok().filter(|_| read.hash == version.hash)?;
            Some(Box::new(file.take(version.size)))
        };
        let changes = transaction.changes();
        let has_it = |change: &Change| change.after.is_some_and(|after| after.hash == version.hash);
        // The file may have been moved since, by something that saved nothing.
        let by_path = changes.binary_search_by(|change| change.path[..].cmp(path)).ok();
        let index = by_path.or_else(|| changes.iter().position(has_it))?;
        if has_it(&changes[index]) {
            let file = File::open(transaction.record_file()).ok()?;
            drop(transaction.new_content(&file, index).ok()?);
            return checked(file);
        }
        let first = copies.partition_point(|copy| &copy.path[..] < path);
        let candidates = copies[first..].iter().take_while(|copy| copy.path == path);
        candidates.filter(|copy| copy.stored.is_none()).find_map(|copy| {
            match Found::at(&copy.file).ok()? {
                Found::File(file, _) => checked(file),
                Found::Symlink(target) if blake3::hash(&target) == version.hash => {
                    Some(Box::new(io::Cursor::new(target)))
                }
                _ => None,
            }
        })
    }
}
