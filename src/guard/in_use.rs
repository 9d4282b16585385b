//! Why a linked worktree must not be removed. The caller holds it as a bulk change.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::git::command::Launcher;
use crate::git::index::Index;
use crate::git::status::{self, Depth, Survey};
use crate::git::unfinished::unfinished;
use crate::git::{objects, worktrees};
use crate::printable::{self, some_of};
use crate::repo::site::Site;
use crate::sys::process::{self, Process};

/// Who is using it.
pub(crate) fn user(site: &Site) -> Option<String> {
    if site.git_dir.as_ref().is_some_and(|git_dir| git_dir.join("locked").exists()) {
        return Some("it is locked by `git worktree lock`".into());
    }
    let works_here = |process: &Process| {
        process.pid != std::process::id()
            && process.working_folder().is_some_and(|folder| folder.starts_with(site.root()))
    };
    let pid = Process::all().ok()?.find(works_here)?.pid;
    let line = printable::command_line(process::arguments(pid).unwrap_or_default().iter().take(4));
    Some(format!("process {pid} (`{line}`) works in it"))
}

/// What would be lost with it and with `branch`, but for ignored files.
pub(crate) fn work(site: &Site, git: &Launcher, branch: Option<&[u8]>) -> Result<Option<String>> {
    let Some(git_dir) = &site.git_dir else { return Ok(None) };
    if let Some((what, _)) = unfinished(git_dir) {
        return Ok(Some(format!("it has an unfinished {what}")));
    }
    let survey = Survey::take(git, Depth::Untracked)?;
    let hidden = hidden_changes(site, git)?;
    let mut paths =
        survey.files.iter().map(|file| &file.path).chain(&survey.nested).chain(&hidden).peekable();
    if paths.peek().is_some() {
        return Ok(Some(format!("it has uncommitted changes in {}", some_of(paths))));
    }
    history(git_dir, branch)
}

/// The changed files that Git has been told not to look at.
fn hidden_changes(site: &Site, git: &Launcher) -> Result<Vec<Vec<u8>>> {
    let mut hidden = status::hidden_files(git, site.git_dir.as_deref())?;
    hidden.retain(|path| site.file(path).symlink_metadata().is_ok_and(|found| found.is_file()));
    let (index, mut changed) =
        (if hidden.is_empty() { Index::default() } else { Index::read(git)? }, Vec::new());
    for paths in hidden.chunks(1000) {
        let words = ["hash-object", "--"]
            .map(OsStr::new)
            .into_iter()
            .chain(paths.iter().map(|path| OsStr::from_bytes(path)));
        let oids = objects::lines(&git.feed(words, &[])?);
        let differs =
            |(path, oid): &(&Vec<u8>, String)| index.at(path).iter().all(|entry| entry.oid != *oid);
        changed.extend(paths.iter().zip(oids).filter(differs).map(|(path, _)| path.clone()));
    }
    Ok(changed)
}

/// The same as [`work`], of commits only. It needs no working tree.
pub(crate) fn history(git_dir: &Path, branch: Option<&[u8]>) -> Result<Option<String>> {
    if let Some(commit) = lone_commit(&worktrees::with_git_dir(git_dir)?, &[b"HEAD"], branch)? {
        return Ok(Some(format!("its commit {commit} has not landed")));
    }
    let module = unpushed_submodule(git_dir)?;
    Ok(module
        .map(|module| format!("{} has commits that were never pushed", printable::path(module))))
}

/// A commit of `tips` or of `branch` that no other branch, tag or remote has.
pub(crate) fn lone_commit(
    git: &Launcher,
    tips: &[&[u8]],
    branch: Option<&[u8]>,
) -> Result<Option<String>> {
    let name = branch.and_then(|branch| branch.strip_prefix(b"refs/heads/"));
    let except = name.map(|name| [b"--exclude=", name].concat());
    let words = "rev-list -n1 --abbrev-commit --ignore-missing".split(' ').map(str::as_bytes);
    let words = words.chain(tips.iter().copied()).chain(branch).chain([&b"--not"[..]]);
    let words = words
        .chain(except.as_deref())
        .chain("--branches --tags --remotes --".split(' ').map(str::as_bytes));
    let answer = git.feed(words.map(OsStr::from_bytes), &[])?;
    Ok((!answer.is_empty()).then(|| printable::text(answer.trim_ascii())))
}

/// A linked worktree has clones of its own of its submodules, which go with it.
pub(crate) fn unpushed_submodule(git_dir: &Path) -> Result<Option<PathBuf>> {
    let mut unvisited = vec![git_dir.join("modules")];
    while let Some(folder) = unvisited.pop() {
        if !folder.join("HEAD").is_file() {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            unvisited.extend(entries.map(|entry| entry.path()).filter(|path| !path.is_symlink()));
            continue;
        }
        // Its own setting may name a working tree that is gone.
        let git = worktrees::with_git_dir(&folder)?;
        let finds = |question: &str| {
            git.feed(
                ["--work-tree=.", "rev-list", "-n1"].into_iter().chain(question.split(' ')),
                &[],
            )
            .map(|found| !found.is_empty())
        };
        // A tag may have come with the clone, or have been put on a commit that was made here.
        if finds("--all --not --remotes --tags --")?
            || (finds("--all --not --remotes --")?
                && finds("--walk-reflogs --grep-reflog=^commit HEAD --")?)
        {
            return Ok(Some(folder));
        }
        unvisited.push(folder.join("modules"));
    }
    Ok(None)
}
