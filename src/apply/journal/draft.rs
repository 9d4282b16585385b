//! Collects a change: what each file was when it was read, and what it is to become.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use super::files::{FileMetadata, Files, SmallFile, Tracked};
use super::record::{APPLYING, Effect};
use super::spool::Spool;
use crate::barrier::Section;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::operation::{Change, Id};
use crate::{Error, ErrorKind, Result, printable};

/// A change that is being worked out. Nothing in the working tree changes until it is committed.
pub(crate) struct Draft<'a> {
    pub(super) repo: &'a RepoPaths,
    pub(super) section: &'a Section<'a>,
    pub(super) id: Id,
    pub(super) spool: Spool<'a>,
    pub(super) files: Files,
    pub(super) offers: Vec<(Vec<u8>, Version, u64)>,
    pub(super) effects: Vec<(Effect, Vec<u8>)>,
    /// A file that another program changed between two of this draft's reads.
    pub(super) raced: Option<Vec<u8>>,
    /// For each renamed file, the path where it was before this draft.
    pub(crate) origins: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The removed paths, by their spelling in lower case.
    pub(super) removed: HashMap<String, Vec<u8>>,
    /// Each group of paths that are spellings of one name.
    pub(super) twins: Vec<Vec<Vec<u8>>>,
    /// Those of them at which there is no file, whatever the disk finds.
    pub(super) misspelled: HashSet<Vec<u8>>,
    pub(super) real_folders: HashMap<Vec<u8>, bool>,
    /// The files of the last batch that was read ahead. `None` for one that was skipped or used.
    pub(super) prefetched: HashMap<Vec<u8>, Option<SmallFile>>,
    pub(super) last_read: Option<Vec<u8>>,
    pub(super) umask: Option<u32>,
}

impl<'a> Draft<'a> {
    /// `section` must hold the locks of every path that is given to this draft.
    pub(crate) fn begin(repo: &'a RepoPaths, section: &'a Section<'a>) -> Result<Self> {
        let id = Id::new();
        let folder = repo.own.create_folder(APPLYING)?.join(format!("{id}-{:x}", section.key()));
        let spool =
            Spool::create(repo, folder).map_err(|error| Error::state(repo.own.path(), error))?;
        Ok(Self {
            repo,
            section,
            id,
            spool,
            files: Files::default(),
            offers: Vec::new(),
            effects: Vec::new(),
            raced: None,
            origins: BTreeMap::new(),
            removed: HashMap::new(),
            twins: Vec::new(),
            misspelled: HashSet::new(),
            real_folders: HashMap::new(),
            prefetched: HashMap::new(),
            last_read: None,
            umask: None,
        })
    }

    /// Reserves memory for this many files. Growing the list step by step would raise the peak.
    pub(crate) fn make_room_for(&mut self, files: usize) {
        self.files.list.reserve_exact(files);
    }

    pub(crate) fn id(&self) -> Id {
        self.id
    }

    pub(crate) fn section(&self) -> &'a Section<'a> {
        self.section
    }

    pub(crate) fn repo(&self) -> &'a RepoPaths {
        self.repo
    }

    /// The owner and extended attributes that the new file at `path` must be given.
    pub(super) fn metadata(&self, path: &[u8]) -> Option<&FileMetadata> {
        self.model(path)?.metadata.as_deref()
    }

    /// The file whose metadata `path` inherits: the one it was renamed from, or else its old self.
    pub(super) fn model(&self, path: &[u8]) -> Option<&Tracked> {
        self.files.get(self.origins.get(path).map_or(path, Vec::as_slice))
    }

    /// What would change, in the order of the paths.
    pub(crate) fn changes(&self) -> Vec<Change> {
        let change = |file: &Tracked| Change {
            path: file.path.clone(),
            before: file.before,
            after: file.new_version(),
        };
        let changed = self.files.list.iter().filter(|file| file.is_changed());
        let mut changes: Vec<Change> = changed.map(change).collect();
        changes.sort_unstable_by(|one, other| one.path.cmp(&other.path));
        changes
    }

    /// The paths of [`changes`](Self::changes), in any order.
    pub(crate) fn changed_paths(&self) -> impl Iterator<Item = &[u8]> {
        self.files.list.iter().filter(|file| file.is_changed()).map(|file| &file.path[..])
    }

    pub(super) fn unwritable(&self, error: io::Error) -> Error {
        Error::state(self.repo.own.path(), error)
    }
}

pub(super) fn lower_case(path: &[u8]) -> String {
    String::from_utf8_lossy(path).to_lowercase()
}

pub(super) fn parent(path: &[u8]) -> &[u8] {
    &path[..memchr::memrchr(b'/', path).unwrap_or(0)]
}

pub(super) fn refusal(path: &[u8], problem: &str, hint: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("{} {problem}; nothing was written", printable::text(path)),
        hint,
    )
}
