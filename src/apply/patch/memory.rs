//! A workspace in memory, for tests and fuzzing.

use std::collections::BTreeMap;
use std::io::{Cursor, Read as _};

use super::{Patch, Workspace, decode};
use crate::Result;
use crate::apply::splice::{Opened, Splice, Spliced};
use crate::git::convert::Conversion;
use crate::git::{Conversions, RepoPath, blob};
use crate::repo::entry::Entry;

pub(crate) type Tree = BTreeMap<RepoPath, Entry>;

#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) original: Tree,
    pub(crate) current: Tree,
    pub(crate) blobs: Vec<Vec<u8>>,
    pub(crate) conversions: Option<Conversions>,
    /// Whether every regular file is to be read in pieces.
    pub(crate) all_are_large: bool,
    /// Each call but `conversion`, in order.
    pub(crate) calls: Vec<String>,
}

impl Memory {
    pub(crate) fn new(tree: Tree) -> Self {
        Self { current: tree.clone(), original: tree, ..Self::default() }
    }

    /// Applies a patch from the folder `prefix` of a checkout at `/top`.
    pub(crate) fn apply(&mut self, prefix: &str, patch: &[u8]) -> Result<()> {
        let patch = decode(patch)?;
        Patch::parse(&patch)?
            .locate(prefix.as_bytes(), &|path| Some(path.strip_prefix("/top").ok()?.to_owned()))?
            .resolve(self)
    }
}

impl Workspace for Memory {
    type LargeFile = Cursor<Vec<u8>>;

    fn open(&mut self, path: &RepoPath) -> Result<Opened<Self::LargeFile>> {
        Ok(match self.current(path)? {
            Some(file) if self.all_are_large && !file.kind.is_symlink() => {
                Opened::Large(Cursor::new(file.bytes))
            }
            entry => Opened::Whole(entry),
        })
    }

    fn splice(&mut self, path: &RepoPath, old: Self::LargeFile, splices: &[Splice]) -> Result<()> {
        self.calls.push(format!("splice {path}"));
        assert_eq!(old.position(), old.get_ref().len() as u64);
        let mut bytes = Vec::new();
        Spliced::new(&old.get_ref()[..], splices).read_to_end(&mut bytes).expect("it is in memory");
        self.current.entry(path.clone()).and_modify(|file| file.bytes = bytes);
        Ok(())
    }

    fn original(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        self.calls.push(format!("original {path}"));
        Ok(self.original.get(path).cloned())
    }

    fn current(&mut self, path: &RepoPath) -> Result<Option<Entry>> {
        self.calls.push(format!("current {path}"));
        Ok(self.current.get(path).cloned())
    }

    fn put(&mut self, path: &RepoPath, entry: Entry, origin: Option<&RepoPath>) -> Result<()> {
        let origin = origin.map(|origin| format!(" from {origin}"));
        self.calls.push(format!("put {path}{}", origin.unwrap_or_default()));
        self.current.insert(path.clone(), entry);
        Ok(())
    }

    fn remove(&mut self, path: &RepoPath) -> Result<()> {
        self.calls.push(format!("remove {path}"));
        self.current.remove(path);
        Ok(())
    }

    fn base(&mut self, blob_id: &str) -> Option<Vec<u8>> {
        self.calls.push("base".into());
        self.blobs.iter().find(|blob| blob::has_id(blob, blob_id)).cloned()
    }

    fn conversion(&mut self, path: &RepoPath) -> Result<Conversion> {
        match &mut self.conversions {
            Some(conversions) => conversions.of(path),
            None => Ok(Conversion::default()),
        }
    }
}
