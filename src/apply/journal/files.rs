//! The files of a draft. There may be hundreds of thousands, so each is one entry of one list,
//! whose memory the record's changes then take over.

use std::collections::BTreeMap;
use std::hash::BuildHasher as _;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::repo::version::Version;
use crate::store::operation::Change;
use crate::sys::disk;

/// What a file is besides its content and mode.
#[derive(Debug, PartialEq)]
pub(super) struct Traits {
    pub(super) owner: (u32, u32),
    pub(super) links: u64,
    pub(super) attributes: disk::Attributes,
}

#[derive(Debug)]
pub(super) struct Tracked {
    pub(super) path: Vec<u8>,
    pub(super) before: Option<Version>,
    pub(super) traits: Option<Arc<Traits>>,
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
    /// Of its content in the spool.
    pub(super) offset: u64,
    pub(super) traits: Option<Arc<Traits>>,
}

#[derive(Default)]
pub(super) struct Files {
    /// In the order of their first use.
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

    /// Its path must be new.
    pub(super) fn add(&mut self, mut file: Tracked) {
        // Nearly all files are alike.
        if let Some(last) = self.list.last().filter(|last| last.traits == file.traits) {
            file.traits.clone_from(&last.traits);
        }
        self.list.push(file);
        let hash = |&at: &usize| self.hasher.hash_one(&self.list[at].path[..]);
        self.places.insert_unique(hash(&(self.list.len() - 1)), self.list.len() - 1, hash);
    }

    /// In the order of the paths. `origins` says whose traits a renamed file takes over.
    pub(super) fn into_changes(
        mut self,
        origins: &BTreeMap<Vec<u8>, Vec<u8>>,
    ) -> (Vec<Change>, Vec<Source>) {
        let inherit = |(path, origin): (&Vec<u8>, &Vec<u8>)| {
            Some((self.place(path)?, self.get(origin)?.traits.clone()))
        };
        for (at, traits) in Vec::from_iter(origins.iter().filter_map(inherit)) {
            self.list[at].traits = traits;
        }
        drop(self.places);
        self.list.retain(Tracked::is_changed);
        self.list.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        let source = |file: &mut Tracked| Source {
            offset: file.after.map_or(0, |(_, offset)| offset),
            traits: file.traits.take(),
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
