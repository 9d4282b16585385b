//! Everything about where a checkout keeps things.

use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::discover::{Chain, common_dir_of};
use super::state::State;
use crate::Result;

#[derive(Clone, Debug)]
pub(crate) struct RepoPaths {
    pub(crate) chain: Chain,
    pub(crate) git_dir: Option<PathBuf>,
    pub(crate) common_dir: Option<PathBuf>,
    /// For what ends with this working tree.
    pub(crate) own: State,
    /// For what outlives it: the state of the repository's main worktree.
    pub(crate) shared: State,
}

impl RepoPaths {
    pub(crate) fn find(path: &Path) -> Result<Self> {
        Self::of(Chain::find(path)?)
    }

    pub(crate) fn of(chain: Chain) -> Result<Self> {
        let git_dir = chain.own().git_dir()?;
        // Not by way of a linked worktree's own folder, which may be removed while this is in use.
        let direct = |git_dir: &Path| match common_dir_of(git_dir) {
            common_dir if common_dir == git_dir => common_dir,
            common_dir => common_dir.canonicalize().unwrap_or(common_dir),
        };
        let common_dir = git_dir.as_deref().map(direct);
        let own = git_dir
            .as_deref()
            .map_or_else(|| State::of(chain.own()), |git_dir| Ok(State::in_git_dir(git_dir)))?;
        let shared = common_dir.as_deref().map_or_else(|| own.clone(), State::in_git_dir);
        Ok(Self { chain, git_dir, common_dir, own, shared })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.chain.own().path
    }

    /// The file at a path below the top.
    pub(crate) fn file(&self, path: &[u8]) -> PathBuf {
        self.root().join(std::ffi::OsStr::from_bytes(path))
    }

    /// Git's name for a linked worktree. Empty for the main one.
    pub(crate) fn worktree(&self) -> Vec<u8> {
        let linked = self.git_dir.as_ref().filter(|_| self.git_dir != self.common_dir);
        linked.and_then(|git_dir| git_dir.file_name()).unwrap_or_default().as_bytes().to_vec()
    }

    /// Whether that worktree is this one, or is gone and so has left its records to all the others.
    pub(crate) fn is_heir_of(&self, worktree: &[u8]) -> bool {
        let exists = |common_dir: &PathBuf| {
            common_dir.join("worktrees").join(std::ffi::OsStr::from_bytes(worktree)).exists()
        };
        self.worktree() == worktree
            || !(worktree.is_empty() || self.common_dir.as_ref().is_some_and(exists))
    }
}
