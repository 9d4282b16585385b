//! Commits what a worker has left uncommitted, as one bulk change of its worktree.
//!
//! While somebody works there, uncommitted changes may be half done. So if the branch has commits to
//! land, those land alone.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;

use super::LandOptions;
use super::message::UNDESCRIBED;
use crate::barrier::{Guard, Level, Section};
use crate::git::{
    Depth, Head, IndexEntry, NewCommit, ObjectId, RefName, RepoPath, Repository, Sequence, Status,
    StatusEntry, TreeChange, Unfinished,
};
use crate::guard::in_use;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::side::spool;
use crate::workers::prepared::Prepared;
use crate::workers::record::{Record, Route, Verdict, as_path};
use crate::workers::{Registry, worktree};
use crate::{Error, ErrorKind, Result};

pub(super) enum Sealed {
    At(ObjectId),
    /// The conflicts of an earlier merge are still in these files.
    Unresolved(Vec<RepoPath>),
}

pub(super) fn commit(
    registry: &Registry,
    record: &Record,
    route: &Route,
    options: &LandOptions,
) -> Result<Sealed> {
    let refusal = |kind, why: &str, hint: &str| {
        Error::new(kind, format!("{} did not land: {why}", record.shown()), hint)
    };
    let missing = || {
        refusal(
            ErrorKind::Invalid,
            "it has no branch",
            "Drop it with `interlock worker remove ID`.",
        )
    };
    let Some(tree) = record.held() else {
        return record.sealed().cloned().map(Sealed::At).ok_or_else(missing);
    };
    let tip =
        |git: &Repository, name: &[u8]| git.resolve(name)?.map(Sealed::At).ok_or_else(missing);
    let Some(repo) = worktree::filled_at(registry, as_path(&tree.path))? else {
        let git = registry.git()?;
        let sealed = tree.own_branch().ok_or_else(missing).and_then(|branch| tip(&git, branch));
        return sealed.or_else(|missing| landed_tip(&git, record)?.map(Sealed::At).ok_or(missing));
    };
    let section = Guard::enter(registry.request(
        repo.root(),
        Level::Bulk,
        &format!("land {}", record.id),
    )?)?;
    let (git, place) = (Repository::at(repo.root())?, printable::pasteable(repo.root()));
    let under_way = Unfinished::at(&repo)?.map(|found| found.sequence);
    if let Some(what) = under_way.filter(|&what| what != Sequence::Merge) {
        let hint = format!("Finish or abort it. See `git -C {place} status`.");
        return Err(refusal(ErrorKind::Conflict, &format!("it has an unfinished {what}"), &hint));
    }
    if Head::of(&repo).is_on(&route.target) && route.method.base.is_none() {
        let hint = format!("Move it to a branch of its own with `git -C {place} switch -c NAME`.");
        return Err(refusal(ErrorKind::Invalid, "its worktree has the target itself open", &hint));
    }
    let status = git.status(Depth::Untracked)?;
    let unresolved =
        status.files.iter().filter(|file| is_unresolved(&repo, file, under_way.is_some()));
    let unresolved: Vec<RepoPath> = unresolved.map(|file| file.path.clone()).collect();
    if !unresolved.is_empty() {
        return Ok(Sealed::Unresolved(unresolved));
    }
    let marked = committed_markers(&repo, &git, route)?;
    if !marked.is_empty() {
        return Ok(Sealed::Unresolved(marked));
    }
    let prepared = Prepared::of(&repo)?;
    let (left, work): (Vec<&StatusEntry>, Vec<_>) =
        status.files.iter().partition(|file| prepared.all.contains(&file.path));
    if !left.is_empty() {
        let paths = some_of(left.iter().map(|file| &file.path));
        registry.caller.tell(&format!("left out {paths}, which the worktree was prepared with"));
    }
    if under_way.is_none()
        && !work.is_empty()
        && options.message.is_none()
        && lands_only_commits(registry, record, route, &repo, &status)?
    {
        let paths = some_of(work.iter().map(|file| &file.path));
        registry.caller.tell(&format!(
            "the uncommitted changes in {paths} stay behind; `--message` lands them too"
        ));
    } else if under_way.is_some() || !work.is_empty() {
        stage(&section, &git, &status, &left)?;
        let message = options
            .message
            .clone()
            .unwrap_or_else(|| format!("{UNDESCRIBED}{}", record.name).into());
        let words = ["commit".into(), "--quiet".into(), "--message".into(), message];
        let words = words.into_iter().chain(options.no_verify.then(|| "--no-verify".into()));
        if (under_way.is_some() || git.has_staged_changes()?)
            && let Some(complaint) = run(&section, words)?
        {
            let why = format!("its work could not be committed:{}", spool::last_words(&complaint));
            let hint = format!(
                "Fix what Git reports in {place} and land again, or see `--message` and `--no-verify`."
            );
            return Err(refusal(ErrorKind::HookFailed, &why, &hint));
        }
    }
    untrack(registry, &git, route, &prepared.new)?;
    tip(&git, b"HEAD")
}

fn lands_only_commits(
    registry: &Registry,
    record: &Record,
    route: &Route,
    repo: &RepoPaths,
    status: &Status,
) -> Result<bool> {
    let is_in_use = || registry.repo.root() == repo.root() || in_use::user(repo).is_some();
    let Some(head) =
        status.head.as_ref().filter(|_| record.is_live() || (record.is_external() && is_in_use()))
    else {
        return Ok(false);
    };
    let git = registry.git()?;
    match record.verdict() {
        _ if record.sealed() != Some(head) => {}
        // This only repeats a try that was interrupted.
        None => return Ok(true),
        // The commits alone have landed already, or are known not to pass.
        Some(Verdict::Landed(_) | Verdict::Contained(_) | Verdict::CheckFailed(_)) => {
            return Ok(false);
        }
        Some(_) => {}
    }
    let own = record.tree.as_ref().and_then(|tree| tree.target.clone());
    let names = Vec::from_iter(
        [route.local_name()].into_iter().chain(route.method.base.clone()).chain(own),
    );
    let known = Vec::from_iter(git.resolve_all(&names)?.into_iter().flatten());
    Ok(!git.commits_only_in(&[head], &Vec::from_iter(&known))?.is_empty())
}

/// Stages all but the files that are `left` out.
fn stage(
    section: &Section<'_>,
    git: &Repository,
    status: &Status,
    left: &[&StatusEntry],
) -> Result<()> {
    // Git would commit a nested repository as a submodule that nobody can fetch.
    let nested = status
        .nested
        .iter()
        .map(|path| OsStr::from_bytes(&[b":(exclude,literal)", &path[..]].concat()).into());
    let add = ["add", "--all", "--", "."].map(OsString::from).into_iter().chain(nested);
    run(section, add)?.map_or(Ok(()), |complaint| Err(worktree::failure("git add", &complaint)))?;
    restage(git, left.iter().map(|file| (&file.path, file.head.as_slice())).collect())
}

/// Gives each of these paths those entries in the index.
fn restage(git: &Repository, wanted: Vec<(&RepoPath, &[IndexEntry])>) -> Result<()> {
    if wanted.is_empty() {
        return Ok(());
    }
    let index = git.index()?;
    git.update_index(&Vec::from_iter(
        wanted.iter().filter_map(|(path, after)| index.restaging(path, after)),
    ))
}

/// Adds a commit without those of the `prepared` files that the worker's own `git add -A` has taken.
fn untrack(
    registry: &Registry,
    git: &Repository,
    route: &Route,
    prepared: &[RepoPath],
) -> Result<()> {
    let paths: Vec<&[u8]> = prepared.iter().map(|path| &path[..]).collect();
    let mut committed = git.entries_of_head(&paths)?;
    let target = route.method.base.clone().unwrap_or_else(|| route.local_name());
    if !committed.is_empty()
        && let Some(target) = git.resolve(target)?
    {
        let wanted = git.entries_of(target.as_str(), &paths)?;
        committed.retain(|path, _| !wanted.contains_key(path));
    }
    let Some(head) = (!committed.is_empty()).then(|| git.resolve("HEAD")).transpose()?.flatten()
    else {
        return Ok(());
    };
    let changes: Vec<TreeChange> = committed
        .into_iter()
        .map(|(path, old)| TreeChange { path, old: Some(old), new: None })
        .collect();
    let names = some_of(BTreeSet::from_iter(changes.iter().map(|change| &change.path)));
    let (tree, message) =
        (git.write_tree(Some(&head), &changes)?, format!("Stop tracking {names}\n"));
    let commit = NewCommit { tree: &tree, parents: vec![&head], message: message.as_bytes() };
    git.update_ref(
        &RefName::head(),
        Some(&head),
        &git.write_commit(&commit, &registry.settings.0)?,
        "commit",
    )?;
    registry.caller.tell(&format!("left out {names}, which the worktree was prepared with"));
    restage(git, changes.iter().map(|change| (&change.path, &[][..])).collect())
}

/// The commit that has landed before. A clean-up that was killed may have deleted its branch.
fn landed_tip(git: &Repository, record: &Record) -> Result<Option<ObjectId>> {
    let Some((entry, tip)) = record.landing.as_ref().zip(record.sealed()) else { return Ok(None) };
    let made = record.made_of(tip);
    let is_in = |target: ObjectId| git.is_ancestor(made.map_or(tip, |made| &made.new), &target);
    let has_landed =
        record.has_landed() || git.resolve(&entry.route.target)?.map_or(Ok(false), is_in)?;
    Ok(has_landed.then(|| tip.clone()))
}

/// The files in which a resumed worker has committed the markers of our own merge, and still has them.
fn committed_markers(repo: &RepoPaths, git: &Repository, route: &Route) -> Result<Vec<RepoPath>> {
    let marker = [b">>>>>>> ", &route.local_name()[..]].concat();
    let mut files = git.files_changing_line(&route.local_name(), "^>>>>>>>.refs/")?;
    let has_marker = |path: &RepoPath| {
        let file = repo.read(path).ok().flatten();
        file.is_some_and(|file| {
            file.bytes.split(|&byte| byte == b'\n').any(|line| line.trim_ascii_end() == marker)
        })
    };
    files.retain(has_marker);
    Ok(files)
}

/// What Git said, if it failed.
fn run(
    section: &Section<'_>,
    words: impl IntoIterator<Item = OsString>,
) -> Result<Option<Vec<u8>>> {
    let output = section.git(words).ignoring_environment().output()?;
    Ok((!output.status.success()).then(|| [output.stdout, output.stderr].concat()))
}

/// A text whose markers have been edited away counts as resolved. A conflict that never had any,
/// as over a deletion or in a binary file, needs its `git add`.
fn is_unresolved(repo: &RepoPaths, file: &StatusEntry, is_merging: bool) -> bool {
    let has_stage =
        |stage| file.index.iter().any(|entry| entry.stage == stage && entry.is_regular_file());
    let is_unmerged = file.index.iter().any(|entry| entry.stage > 0);
    if !is_unmerged && !is_merging {
        return false;
    }
    let bytes = repo.read(&file.path).ok().flatten().map(|file| file.bytes).unwrap_or_default();
    let has_line =
        |start: &[u8]| bytes.split(|&byte| byte == b'\n').any(|line| line.starts_with(start));
    match is_unmerged {
        true => {
            !(has_stage(2) && has_stage(3))
                || bytes.contains(&0)
                || has_line(b"<<<<<<<")
                || has_line(b">>>>>>>")
        }
        false => has_line(b"<<<<<<< HEAD") && has_line(b">>>>>>> "),
    }
}
