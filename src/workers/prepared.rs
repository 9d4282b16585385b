//! The files that making a worktree ready has left uncommitted, such as a link to `node_modules`.
//!
//! They are not the worker's work for as long as they stay as they were made.

use std::collections::{BTreeMap, HashSet};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::git::RepoPath;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::frame;
use crate::{Error, Result};

const FILE: &str = "prepared-files";

#[derive(BorshSerialize, BorshDeserialize)]
struct File {
    version: Option<Version>,
    is_new: bool,
}

/// Those that are still as they were made.
#[derive(Default)]
pub(super) struct Prepared {
    pub(super) all: HashSet<RepoPath>,
    /// Those of them that the worktree's first commit did not have.
    pub(super) new: Vec<RepoPath>,
}

fn version(tree: &RepoPaths, path: &[u8]) -> Result<Option<Version>> {
    tree.open(path)?.version().map_err(|error| Error::io("read", &tree.file(path), error))
}

/// For a tree in which nothing but the preparations has run.
#[cfg(feature = "cli")]
pub(super) fn record(tree: &RepoPaths) -> Result<()> {
    let mut files = BTreeMap::new();
    let git = crate::git::Repository::at(tree.root())?;
    for entry in git.status_without_submodules(crate::git::Depth::Untracked)?.files {
        let file = File { version: version(tree, &entry.path)?, is_new: entry.head.is_none() };
        files.insert(entry.path, file);
    }
    if files.is_empty() { Ok(()) } else { frame::save(&tree.own.path().join(FILE), &files) }
}

impl Prepared {
    pub(super) fn of(tree: &RepoPaths) -> Result<Self> {
        let files: Option<BTreeMap<RepoPath, File>> = frame::load(&tree.own.path().join(FILE))?;
        let mut prepared = Self::default();
        for (path, file) in files.unwrap_or_default() {
            if version(tree, &path)? == file.version {
                prepared.new.extend(file.is_new.then(|| path.clone()));
                prepared.all.insert(path);
            }
        }
        Ok(prepared)
    }
}
