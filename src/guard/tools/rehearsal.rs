//! What an update in a `*** Begin Patch` envelope would make of one file, worked out in memory.

use std::io;

use crate::Result;
use crate::apply::patch::{Patch, Workspace};
use crate::apply::splice::{Opened, Splice};
use crate::git::RepoPath;
use crate::git::convert::Conversion;
use crate::repo::entry::{Entry, Kind};

/// `None` where the chunks are malformed or have no one place.
pub(super) fn patched(file: &[u8], chunks: &[u8]) -> Option<Vec<u8>> {
    let envelope = [b"*** Begin Patch\n*** Update File: f\n", chunks, b"*** End Patch\n"].concat();
    let patch =
        Patch::parse(&envelope).ok()?.with_additions_at_end().locate(b"", &|_| None).ok()?;
    let mut one = OneFile(Some(Entry { kind: Kind::PLAIN, bytes: file.to_vec() }));
    patch.resolve(&mut one).ok()?;
    one.0.map(|file| file.bytes)
}

/// For a patch of one change.
struct OneFile(Option<Entry>);

impl Workspace for OneFile {
    type LargeFile = io::Empty;

    fn original(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        self.current(path)
    }

    fn current(&mut self, _: &RepoPath) -> Result<Option<Entry>> {
        Ok(self.0.clone())
    }

    fn open(&mut self, path: &RepoPath) -> Result<Opened<io::Empty>> {
        self.current(path).map(Opened::Whole)
    }

    fn splice(&mut self, _: &RepoPath, _: io::Empty, _: &[Splice]) -> Result<()> {
        unreachable!("the file is opened whole")
    }

    fn put(&mut self, _: &RepoPath, entry: Entry, _: Option<&RepoPath>) -> Result<()> {
        self.0 = Some(entry);
        Ok(())
    }

    fn remove(&mut self, _: &RepoPath) -> Result<()> {
        self.0 = None;
        Ok(())
    }

    fn base(&mut self, _: &str) -> Option<Vec<u8>> {
        None
    }

    fn conversion(&mut self, _: &RepoPath) -> Result<Conversion> {
        Ok(Conversion::default())
    }
}
