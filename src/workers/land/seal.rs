//! Commits what a worker has left uncommitted, as one bulk change of its worktree.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt as _;

use super::LandOptions;
use crate::barrier::{Guard, Level, Section};
use crate::git::{Depth, Head, ObjectId, RepoPath, Repository, Sequence, StatusEntry, Unfinished};
use crate::repo::paths::RepoPaths;
use crate::workers::record::{Record, Route, as_path};
use crate::workers::{Registry, log, worktree};
use crate::{Error, ErrorKind, Result, printable};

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
    let repo = worktree::at(registry, as_path(&tree.path))?
        .filter(|repo| !worktree::was_never_filled(repo));
    let Some(repo) = repo else {
        let git = registry.git()?;
        let sealed = tip(&git, &tree.branch);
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
    if Head::of(&repo).is_on(&route.target) {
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
    if status.files.is_empty() && under_way.is_none() {
        return tip(&git, b"HEAD");
    }
    // Git would commit a nested repository as a submodule that nobody can fetch.
    let nested = status
        .nested
        .iter()
        .map(|path| OsStr::from_bytes(&[b":(exclude,literal)", &path[..]].concat()).into());
    let add = ["add", "--all", "--", "."].map(OsString::from).into_iter().chain(nested);
    run(&section, add)?
        .map_or(Ok(()), |complaint| Err(worktree::failure("git add", &complaint)))?;
    if under_way.is_some() || git.has_staged_changes()? {
        let message =
            options.message.clone().unwrap_or_else(|| format!("Work of {}", record.name).into());
        let words = ["commit".into(), "--quiet".into(), "--message".into(), message];
        if let Some(complaint) =
            run(&section, words.into_iter().chain(options.no_verify.then(|| "--no-verify".into())))?
        {
            let why = format!("its work could not be committed:{}", log::last_words(&complaint));
            let hint = format!(
                "Fix what Git reports in {place} and land again, or see `--message` and `--no-verify`."
            );
            return Err(refusal(ErrorKind::HookFailed, &why, &hint));
        }
    }
    tip(&git, b"HEAD")
}

/// The commit that has landed before. A clean-up that was killed may have deleted its branch.
fn landed_tip(git: &Repository, record: &Record) -> Result<Option<ObjectId>> {
    let Some((entry, tip)) = record.landing.as_ref().zip(record.sealed()) else { return Ok(None) };
    let is_in = |target: ObjectId| git.is_ancestor(tip, &target);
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
