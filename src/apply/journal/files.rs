//! The files of a draft. There may be hundreds of thousands, so each is one entry of one list,
//! whose memory the record's changes then take over.

use std::collections::BTreeMap;
use std::fs::{File, Metadata};
use std::hash::BuildHasher as _;
use std::io;
use std::os::unix::fs::MetadataExt as _;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::repo::version::Version;
use crate::store::operation::Change;
use crate::sys::disk;

/// A file's metadata, apart from its mode.
#[derive(Debug, PartialEq)]
pub(super) struct FileMetadata {
    pub(super) owner: (u32, u32),
    pub(super) links: u64,
    pub(super) attributes: disk::Attributes,
}

impl FileMetadata {
    pub(super) fn of(file: &File, stat: &Metadata) -> io::Result<Self> {
        let attributes = disk::attributes(file)?;
        Ok(Self { owner: (stat.uid(), stat.gid()), links: stat.nlink(), attributes })
    }
}

/// A regular file that has been read whole.
pub(super) struct SmallFile {
    pub(super) version: Version,
    pub(super) bytes: Vec<u8>,
    pub(super) metadata: FileMetadata,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub(super) path: Vec<u8>,
    pub(super) before: Option<Version>,
    pub(super) metadata: Option<Arc<FileMetadata>>,
    pub(super) is_folder: bool,
    /// The new version, if any, and the offset of its content. `None` while untouched.
    pub(super) after: Option<(Option<Version>, u64)>,
}

impl Tracked {
    pub(super) fn is_changed(&self) -> bool {
        self.after.is_some_and(|(after, _)| after != self.before)
    }

    pub(super) fn new_version(&self) -> Option<Version> {
        self.after?.0
    }
}

/// What a change's new file is made from.
pub(super) struct Source {
    /// Where its content starts in the spool.
    pub(super) offset: u64,
    pub(super) metadata: Option<Arc<FileMetadata>>,
}

#[derive(Default)]
pub(super) struct Files {
    /// The files, in the order of their first use.
    pub(super) list: Vec<Tracked>,
    places: HashTable<usize>,
    hasher: DefaultHashBuilder,
}

impl Files {
    pub(super) fn get(&self, path: &[u8]) -> Option<&Tracked> {
        self.place(path).map(|at| &self.list[at])
    }

    pub(super) fn get_mut(&mut self, path: &[u8]) -> Option<&mut Tracked> {
        self.place(path).map(|at| &mut self.list[at])
    }

    fn place(&self, path: &[u8]) -> Option<usize> {
        self.places.find(self.hasher.hash_one(path), |&at| self.list[at].path == path).copied()
    }

    /// Adds a file whose path is not in the list yet.
    pub(super) fn add(&mut self, mut file: Tracked) {
        // Nearly all files have the same metadata, so neighbours share one copy of it.
        if let Some(last) = self.list.last().filter(|last| last.metadata == file.metadata) {
            file.metadata.clone_from(&last.metadata);
        }
        self.list.push(file);
        let hash = |&at: &usize| self.hasher.hash_one(&self.list[at].path[..]);
        self.places.insert_unique(hash(&(self.list.len() - 1)), self.list.len() - 1, hash);
    }

    /// Returns the changes, sorted by path. `origins` says whose metadata a renamed file inherits.
    pub(super) fn into_changes(
        mut self,
        origins: &BTreeMap<Vec<u8>, Vec<u8>>,
    ) -> (Vec<Change>, Vec<Source>) {
        let inherit = |(path, origin): (&Vec<u8>, &Vec<u8>)| {
            Some((self.place(path)?, self.get(origin)?.metadata.clone()))
        };
        for (at, metadata) in Vec::from_iter(origins.iter().filter_map(inherit)) {
            self.list[at].metadata = metadata;
        }
        drop(self.places);
        self.list.retain(Tracked::is_changed);
        self.list.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let source = |file: &mut Tracked| Source {
            offset: file.after.map_or(0, |(_, offset)| offset),
            metadata: file.metadata.take(),
        };
        let sources = self.list.iter_mut().map(source).collect();
        let change = |file: Tracked| Change {
            after: file.new_version(),
            before: file.before,
            path: file.path,
        };
        let mut changes: Vec<Change> = self.list.into_iter().map(change).collect();
        changes.shrink_to_fit();
        (changes, sources)
    }
}
