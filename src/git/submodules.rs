//! Submodules: where they are checked out, and what their repositories hold.

use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use super::command::fields;
use super::{ObjectId, RepoPath, Repository, refs};
use crate::Result;

impl Repository {
    /// The paths that `.gitmodules` at `top` lists. They need not be checked out.
    pub(crate) fn submodule_paths(&self, top: &Path) -> Result<Vec<RepoPath>> {
        let list = top.join(".gitmodules");
        if !list.is_file() {
            return Ok(Vec::new());
        }
        let question = self.command("config -z --file").arg(list.as_os_str().as_bytes());
        let answer = question.args(["--get-regexp", r"^submodule\..*\.path$"]).try_output()?;
        let value =
            |entry: &[u8]| entry.splitn(2, |&byte| byte == b'\n').nth(1).map(RepoPath::recorded);
        Ok(fields(&answer.unwrap_or_default()).filter_map(value).collect())
    }

    /// The commit that the index has for each of those.
    pub(crate) fn submodule_commits(&self, top: &Path) -> Result<Vec<(RepoPath, ObjectId)>> {
        let paths = self.submodule_paths(top)?;
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let index = self.index_of(&Vec::from_iter(&paths))?;
        let commit = |path: RepoPath| {
            let entry = index.at(&path).first().filter(|entry| entry.is_submodule())?;
            Some((path, entry.oid.clone()))
        };
        Ok(paths.into_iter().filter_map(commit).collect())
    }
}

/// The folder with a working tree's clones of its submodules. A linked worktree has its own.
pub(crate) fn clones(git_dir: &Path) -> PathBuf {
    git_dir.join("modules")
}

/// Gives those clones a second place, which outlasts the removal of their worktree.
pub(crate) fn link_clones(git_dir: &Path, target: &Path) -> std::io::Result<()> {
    let mut unvisited = vec![(clones(git_dir), target.to_owned())];
    while let Some((source, target)) = unvisited.pop() {
        if source.symlink_metadata()?.is_dir() {
            fs::create_dir_all(&target)?;
            for entry in fs::read_dir(&source)? {
                let name = entry?.file_name();
                unvisited.push((source.join(&name), target.join(name)));
            }
        } else if !target.exists() {
            fs::hard_link(&source, &target).or_else(|_| fs::copy(&source, &target).map(drop))?;
        }
    }
    Ok(())
}

/// The Git directory of one of those clones that has commits which were never pushed.
pub(crate) fn unpushed(git_dir: &Path) -> Result<Option<PathBuf>> {
    let mut unvisited = vec![clones(git_dir)];
    while let Some(folder) = unvisited.pop() {
        if !refs::head_file(&folder).is_file() {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            unvisited.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
            continue;
        }
        let git = Repository::at_git_dir(&folder)?;
        let finds = |question: &str| {
            // The clone's own setting may name a working tree that is gone.
            let walk = git.command("--work-tree=. rev-list -n1").args(question.split(' '));
            walk.output().map(|found| !found.is_empty())
        };
        // A tag may have come with the clone, or have been put on a commit that was made here.
        if finds("--all --not --remotes --tags --")?
            || (finds("--all --not --remotes --")?
                && finds("--walk-reflogs --grep-reflog=^commit HEAD --")?)
        {
            return Ok(Some(folder));
        }
        unvisited.push(clones(&folder));
    }
    Ok(None)
}
