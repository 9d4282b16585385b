//! Why a linked worktree must not be removed. The caller holds it as a bulk change.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use crate::barrier::Caller;
use crate::git::{
    Depth, ObjectId, RefName, RepoPath, Repository, Unfinished, submodules, worktrees,
};
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::sys::life::{self, Facts};
use crate::sys::{Backoff, process};
use crate::{Error, Result};

/// How long to wait for a process to leave. `watch`, editors and prompts run Git there all the time.
const PASSING: Duration = Duration::from_secs(2);
/// A process of this age is not waited for.
const SETTLED: Duration = Duration::from_secs(10);

/// What may go with a worktree, though Git has it nowhere else.
#[derive(Default)]
pub(crate) struct Expendable {
    /// Commits whose work has landed in another form.
    pub(crate) commits: Vec<ObjectId>,
    /// Uncommitted files that a command makes again.
    pub(crate) files: HashSet<RepoPath>,
}

/// Who is using it. A process that only passes through does not count.
pub(crate) fn user(repo: &RepoPaths) -> Option<String> {
    user_besides(repo, &[])
}

/// The same, where these processes are known to be leaving.
pub(crate) fn user_besides(repo: &RepoPaths, leaving: &[u32]) -> Option<String> {
    if repo.git_dir.as_deref().is_some_and(worktrees::is_locked) {
        return Some("it is locked by `git worktree lock`".into());
    }
    let oldest = || {
        let is_other =
            |facts: &Facts| facts.pid != std::process::id() && !leaving.contains(&facts.pid);
        life::working_in(repo.root()).filter(is_other).max_by_key(Facts::age)
    };
    let mut found = oldest()?;
    let wait = Backoff::up_to(PASSING).with_pauses(PASSING / 400, PASSING / 40);
    while found.age() < SETTLED && wait.pause() {
        found = oldest()?;
    }
    let pid = found.pid;
    let line = printable::command_line(process::arguments(pid).unwrap_or_default().iter().take(4));
    Some(format!("process {pid} (`{line}`) works in it"))
}

/// What would be lost with it and with `branch`, but for ignored files.
pub(crate) fn work(
    repo: &RepoPaths,
    git: &Repository,
    branch: Option<&RefName>,
    expendable: &Expendable,
) -> Result<Option<String>> {
    let Some(git_dir) = &repo.git_dir else { return Ok(None) };
    if let Some(unfinished) = Unfinished::at(repo)? {
        return Ok(Some(format!("it has an unfinished {}", unfinished.sequence)));
    }
    let status = git.status(Depth::Untracked)?;
    let hidden = hidden_changes(repo, git)?;
    let paths = status.files.iter().map(|file| &file.path).chain(&status.nested).chain(&hidden);
    let mut paths = paths.filter(|&path| !expendable.files.contains(path)).peekable();
    if paths.peek().is_some() {
        return Ok(Some(format!("it has uncommitted changes in {}", some_of(paths))));
    }
    history(git_dir, branch, &expendable.commits)
}

/// The changed files that Git has been told not to look at.
fn hidden_changes(repo: &RepoPaths, git: &Repository) -> Result<Vec<RepoPath>> {
    let mut hidden = git.hidden_files(repo.git_dir.as_deref())?;
    hidden.retain(|path| repo.file(path).symlink_metadata().is_ok_and(|found| found.is_file()));
    if hidden.is_empty() {
        return Ok(hidden);
    }
    let index = git.index()?;
    let ids = git.hash_files(&hidden)?;
    let changed = hidden
        .into_iter()
        .zip(ids)
        .filter(|(path, id)| index.at(path).iter().all(|entry| entry.oid != *id));
    Ok(changed.map(|(path, _)| path).collect())
}

/// The same as [`work`], of commits only. It needs no working tree.
pub(crate) fn history(
    git_dir: &Path,
    branch: Option<&RefName>,
    landed: &[ObjectId],
) -> Result<Option<String>> {
    let head = RefName::head();
    let tips: Vec<&RefName> = [&head].into_iter().chain(branch).collect();
    if let Some(commit) = Repository::at_git_dir(git_dir)?.unshared_commit(&tips, branch, landed)? {
        return Ok(Some(format!("its commit {commit} has not landed")));
    }
    let module = submodules::unpushed(git_dir)?;
    Ok(module
        .map(|module| format!("{} has commits that were never pushed", printable::path(module))))
}

/// Keeps the clones of its submodules if they have unpushed commits, which no checkpoint holds.
pub(crate) fn save_submodules(repo: &RepoPaths, name: &str, caller: &Caller) -> Result<()> {
    let Some(git_dir) = &repo.git_dir else { return Ok(()) };
    if submodules::unpushed(git_dir)?.is_some() {
        let saved = repo.shared.create_folder("abandoned")?.join(format!("{name}-modules"));
        submodules::link_clones(git_dir, &saved).map_err(|error| Error::state(&saved, error))?;
        caller.tell(&format!("its submodules' commits are in {}", printable::path(&saved)));
    }
    Ok(())
}
