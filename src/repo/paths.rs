//! Everything about where a checkout keeps things.

use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::discover::{Chain, common_dir_of, is_git_dir};
use super::state::State;
use crate::{Error, Result};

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

    /// The state in `git_dir`, which need not have a working tree here, or at all.
    pub(crate) fn of_git_dir(git_dir: &Path) -> Result<Self> {
        let around = Self::find(git_dir)?;
        let git_dir = git_dir.canonicalize().map_err(|error| Error::lookup(git_dir, error))?;
        if around
            .git_dir
            .as_ref()
            .is_some_and(|own| own.canonicalize().is_ok_and(|own| own == git_dir))
        {
            return Ok(around);
        }
        let common_dir = common_dir_of(&git_dir).canonicalize().unwrap_or_else(|_| git_dir.clone());
        Ok(Self {
            chain: around.chain,
            own: State::in_git_dir(&git_dir),
            shared: State::in_git_dir(&common_dir),
            git_dir: Some(git_dir),
            common_dir: Some(common_dir),
        })
    }

    /// As [`find`](Self::find), but a Git directory that `path` is in stands for itself. That is
    /// where the history of a bare repository is.
    pub(crate) fn find_history(path: &Path) -> Result<Self> {
        let repo = Self::find(path)?;
        let path = path.canonicalize().unwrap_or_default();
        let mut folders =
            path.ancestors().take_while(|&folder| repo.git_dir.is_none() || folder != repo.root());
        folders.find(|folder| is_git_dir(folder)).map_or(Ok(repo.clone()), Self::of_git_dir)
    }

    /// False where [`root`](Self::root) only surrounds the Git directory, and is not its tree.
    pub(crate) fn has_files(&self) -> bool {
        self.git_dir.is_none() || self.chain.own().git_dir().map_or(true, |own| own == self.git_dir)
    }

    pub(crate) fn root(&self) -> &Path {
        &self.chain.own().path
    }

    /// The file at a path below the top.
    pub(crate) fn file(&self, path: &[u8]) -> PathBuf {
        self.root().join(std::ffi::OsStr::from_bytes(path))
    }

    /// The real path of `folder` from the top. It is empty for one that is not in this checkout.
    pub(crate) fn folder_below_top(&self, folder: &Path) -> PathBuf {
        let real = super::discover::resolve(folder).unwrap_or_default();
        real.strip_prefix(self.root()).unwrap_or(Path::new("")).to_owned()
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
