//! Finds the text of each folder's `.gitattributes`, where Git would find it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::git::{RepoPath, Repository, index_file};
use crate::repo::cache;
use crate::repo::stamp::Stamp;
use crate::sys::{Durability, atomic_write};
use crate::{Error, Result};

const NAME: &[u8] = b".gitattributes";

/// Files by path. `None` is one that is not there.
type Files = HashMap<RepoPath, Option<Vec<u8>>>;

pub(super) struct Sources {
    pub(super) top: PathBuf,
    /// The index that has the files which are not on disk, as in a sparse checkout.
    index: Option<PathBuf>,
    /// Those files, once one has been looked for.
    only_in_index: Option<Files>,
    /// What is about to be checked out, which counts before anything else.
    pub(super) incoming: Files,
}

impl Sources {
    pub(super) fn new(top: &Path, index: Option<PathBuf>) -> Self {
        Self { top: top.to_owned(), index, only_in_index: None, incoming: Files::new() }
    }

    /// The attributes of `folder`: from `tree` if Git has been told to use one, else from the disk.
    pub(super) fn read(&mut self, folder: &[u8], tree: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let path = if folder.is_empty() { NAME.to_vec() } else { [folder, b"/", NAME].concat() };
        if let Some(tree) = tree {
            return Repository::at(&self.top)?.blob([tree, b":", &path].concat());
        }
        if let Some(incoming) = self.incoming.get(&path[..]) {
            return Ok(incoming.clone());
        }
        let file = self.top.join(OsStr::from_bytes(&path));
        match file.symlink_metadata() {
            // Git follows no symlink here.
            Ok(found) if found.is_file() => read_file(&file),
            _ => Ok(self.only_in_index()?.get(&path[..]).cloned().flatten()),
        }
    }

    fn only_in_index(&mut self) -> Result<&Files> {
        let files = match self.only_in_index.take() {
            Some(files) => files,
            None => self.ask_index()?,
        };
        Ok(self.only_in_index.insert(files))
    }

    fn ask_index(&self) -> Result<Files> {
        let is_missing = |path: &[u8]| {
            is_attributes_file(path) && !self.top.join(OsStr::from_bytes(path)).is_file()
        };
        let Some(index) = &self.index else { return Ok(Files::new()) };
        let may_be_missing = match self.listed_in_large(index)? {
            Some(listed) => listed.iter().any(|path| is_missing(path)),
            None => index_file::may_list(index, is_missing),
        };
        if !may_be_missing {
            return Ok(Files::new());
        }
        let git = Repository::at(&self.top)?;
        let mut index = git.index_matching(&["*.gitattributes"])?.0;
        index.retain(|path, _| is_missing(path));
        let blobs = git.blobs(index.values().flatten())?;
        let files = index.into_iter().map(|(path, entries)| {
            // During a conflict, our side counts.
            let entry = entries.iter().find(|entry| matches!(entry.stage, 0 | 2));
            (path, blobs.file(entry).map(|file| file.bytes))
        });
        Ok(files.collect())
    }

    /// The attributes files that a large index has. They are cached for as long as it is not replaced,
    /// so that a question about one file takes no longer in a larger tree.
    fn listed_in_large(&self, index: &Path) -> Result<Option<Vec<RepoPath>>> {
        const LARGE: u64 = 1 << 20;
        let stamp = Stamp::at(index).filter(|stamp| stamp.size > LARGE);
        let name = || format!("attributes/{}", blake3::hash(index.as_os_str().as_bytes()).to_hex());
        let Some((stamp, file)) = stamp.and_then(|stamp| Some((stamp, cache::path(&name())?)))
        else {
            return Ok(None);
        };
        let cached =
            fs::read(&file).ok().and_then(|bytes| borsh::from_slice::<(Stamp, _)>(&bytes).ok());
        if let Some((_, listed)) = cached.filter(|(then, _)| *then == stamp) {
            return Ok(Some(listed));
        }
        let listed = RefCell::new(Vec::new());
        let note = |path: &[u8]| {
            listed.borrow_mut().extend(is_attributes_file(path).then(|| RepoPath::recorded(path)));
            false
        };
        let listed = match index_file::may_list(index, note) {
            true => Repository::at(&self.top)?
                .index_matching(&["*.gitattributes"])?
                .0
                .into_keys()
                .collect(),
            false => listed.into_inner(),
        };
        if let Some(Ok(bytes)) =
            cache::create_folder_of(&file).map(|()| borsh::to_vec(&(stamp, &listed)))
        {
            let _ = atomic_write(&file, &bytes, Durability::Unsynced);
        }
        Ok(Some(listed))
    }
}

pub(crate) fn is_attributes_file(path: &[u8]) -> bool {
    path.strip_suffix(NAME).is_some_and(|folder| folder.is_empty() || folder.ends_with(b"/"))
}

/// `None` for a file that is not there. Git also goes on without one that it may not read.
pub(super) fn read_file(file: &Path) -> Result<Option<Vec<u8>>> {
    if !file.is_file() {
        return Ok(None);
    }
    match fs::read(file) {
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Ok(None),
        read => read.map(Some).map_err(|cause| Error::io("read", file, cause)),
    }
}
