//! What follows when a landing has changed a checkout's files: its submodules, then its `post-merge` hook.
//!
//! The landing stands whatever happens here, and neither is made up for after a kill.

use std::path::PathBuf;
use std::process::Command;

use super::remote;
use crate::commit::fast_forward::FastForward;
use crate::git::{IndexEntry, Repository, TreeChange, hooks};
use crate::repo::paths::RepoPaths;
use crate::workers::Registry;
use crate::{Result, printable};

/// `worktrees` may have the only copy of a submodule's new commit.
pub(super) fn run(
    registry: &Registry,
    repo: &RepoPaths,
    moved: &FastForward,
    worktrees: &[PathBuf],
) {
    let attempt = |what: &str, command: Command| -> Result<()> {
        let failure = remote::run(registry, command)?.failure;
        failure.inspect(|why| registry.caller.tell(&format!("{what} {why}")));
        Ok(())
    };
    let steps = || -> Result<()> {
        let git = Repository::at(repo.root())?;
        let has_submodules = repo.file(b".gitmodules").exists();
        let changes =
            has_submodules.then(|| git.changes(Some(&moved.old), &moved.new)).transpose()?;
        for change in changes.iter().flatten() {
            if is_to_follow(registry, repo, change, worktrees)? {
                let what =
                    format!("`git submodule update {}`", printable::pasteable_bytes(&change.path));
                attempt(&what, git.update_submodule_command(&change.path))?;
            }
        }
        let Some(hook) = hooks::command(repo, "post-merge", &["0"])? else { return Ok(()) };
        // That is how such a hook finds out what has changed.
        git.set_orig_head(&moved.old)?;
        attempt("the post-merge hook", hook)
    };
    if let Err(error) = steps() {
        registry.caller.tell(&error.to_string());
    }
}

/// A new submodule is, and so is one that is checked out at its old commit.
fn is_to_follow(
    registry: &Registry,
    repo: &RepoPaths,
    change: &TreeChange,
    worktrees: &[PathBuf],
) -> Result<bool> {
    let [old, new] =
        [&change.old, &change.new].map(|entry| entry.as_ref().filter(|entry| entry.is_submodule()));
    let (Some(IndexEntry { oid: old, .. }), Some(IndexEntry { oid: new, .. })) = (old, new) else {
        return Ok(new.is_some());
    };
    let top = repo.file(&change.path);
    if !top.join(".git").exists() {
        return Ok(false);
    }
    let git = Repository::at(&top)?;
    let head = git.resolve("HEAD")?;
    if head.as_ref() != Some(old) {
        let path = printable::text(&change.path);
        let notice = format!("the submodule {path} is on a commit of your own, and stays there");
        (head.as_ref() != Some(new)).then(|| registry.caller.tell(&notice));
        return Ok(false);
    }
    let clones = worktrees.iter().map(|worktree| worktree.join(change.path.as_path()));
    for clone in clones.filter(|clone| clone.join(".git").exists()) {
        if git.resolve(format!("{new}^{{commit}}"))?.is_none() {
            remote::run(registry, git.fetch_commit_command(&clone, new))?;
        }
    }
    Ok(true)
}
