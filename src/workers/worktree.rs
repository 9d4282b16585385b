//! Makes a worktree, and makes it ready to use.
//!
//! Only its entry is made under the repository's lock. The files are checked out afterwards, so many
//! workers start at once. Each finished stage leaves a mark, and an unfinished one can be repeated.

use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Registry;
use super::record::{Record, as_path};
use crate::git::{Repository, hooks, index, worktrees};
use crate::ownership::sweep::WORKERS_BRANCH;
use crate::repo::paths::RepoPaths;
use crate::side::{bounded, place, spool};
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone, Copy)]
pub(super) enum Stage {
    /// It has its tracked and included files.
    Filled,
    Prepared,
}

impl Stage {
    fn mark(self) -> &'static str {
        match self {
            Self::Filled => "filled",
            Self::Prepared => "prepared",
        }
    }

    pub(super) fn is_done(self, tree: &RepoPaths) -> bool {
        tree.own.path().join(self.mark()).exists()
    }

    #[cfg(feature = "cli")]
    pub(super) fn finish(self, tree: &RepoPaths) -> Result<()> {
        tree.own.open(self.mark()).map(drop)
    }
}

/// As [`at`], unless it [`was_never_filled`].
pub(super) fn filled_at(registry: &Registry, path: &Path) -> Result<Option<RepoPaths>> {
    Ok(at(registry, path)?.filter(|repo| !was_never_filled(repo)))
}

/// Then its missing files are not deletions, and it holds nobody's work. Git writes the index last.
pub(super) fn was_never_filled(tree: &RepoPaths) -> bool {
    !Stage::Filled.is_done(tree)
        && tree.git_dir.as_ref().is_some_and(|dir| !index::path(dir).exists())
}

/// The folder that holds this repository's worktrees. It may not exist yet.
pub(super) fn home(registry: &Registry) -> Result<PathBuf> {
    place::home(registry.common_dir()?, &registry.settings.0)
}

/// The worktree at `path`, if that is one of this repository's.
pub(super) fn at(registry: &Registry, path: &Path) -> Result<Option<RepoPaths>> {
    let common_dir = registry.common_dir()?;
    let found = path.is_absolute().then(|| worktrees::at(common_dir, path)).flatten();
    Ok(found.filter(|repo| repo.git_dir != repo.common_dir))
}

/// Says whose it is, for when it has been moved.
#[cfg(feature = "cli")]
pub(super) fn label(repo: &RepoPaths, branch: &[u8]) -> Result<()> {
    repo.own
        .create_file(WORKERS_BRANCH, branch)
        .map_err(|error| Error::state(repo.own.path(), error))
}

/// Follows the worker's worktree if Git has moved it. Afterwards, one that is not at its path is gone.
pub(super) fn locate(registry: &Registry, record: Record) -> Result<Record> {
    let Some(tree) = record.held().filter(|_| !record.is_external()) else { return Ok(record) };
    let path = as_path(&tree.path);
    if at(registry, path)?.is_some() {
        return Ok(record);
    }
    let is_its_own = |repo: &RepoPaths| {
        fs::read(repo.own.path().join(WORKERS_BRANCH)).is_ok_and(|label| label == *tree.branch)
    };
    let common_dir = registry.common_dir()?;
    let mut repos =
        worktrees::linked(common_dir).filter_map(|linked| worktrees::at(common_dir, &linked.top));
    if let Some(repo) = repos.find(is_its_own) {
        let path = repo.root().as_os_str().as_bytes();
        return registry.update(record.id, |record| {
            record.tree.iter_mut().for_each(|tree| tree.path = path.to_vec())
        });
    }
    // The repository has been moved, perhaps together with its worktrees.
    let beside = home(registry).ok().zip(path.file_name()).map(|(home, name)| home.join(name));
    let Some(top) =
        [path.to_owned()].into_iter().chain(beside).find(|top| worktrees::is_cut_off(top))
    else {
        return Ok(record);
    };
    let message = format!("the worktree of {} has lost its link to the repository", record.shown());
    let hint = format!(
        "Repair it with `git worktree repair {}`. Or save what you need of that folder, and delete it.",
        printable::pasteable(&top)
    );
    Err(Error::new(ErrorKind::Lookup, message, hint))
}

#[cfg(feature = "cli")]
pub(super) enum Start<'a> {
    NewBranch { name: &'a crate::git::RefName, from: &'a [u8] },
    Branch(&'a crate::git::RefName),
}

/// Adds one without files.
#[cfg(feature = "cli")]
pub(super) fn add(registry: &Registry, path: &Path, head: Start<'_>) -> Result<RepoPaths> {
    use std::ffi::OsStr;

    use crate::barrier::{Guard, Level};
    use crate::git::program;
    use crate::guard::git::Git;

    let (head, from): (&[&[u8]], _) = match head {
        Start::NewBranch { name, from } => (&[b"--no-track", b"-b", name.short()], from),
        Start::Branch(name) => (&[], name.short()),
    };
    let start = "worktree add --quiet --no-checkout".split(' ').map(str::as_bytes);
    let words = start.chain(head.iter().copied()).chain([b"--", path.as_os_str().as_bytes(), from]);
    let (root, words) = (registry.repo.root(), words.map(|word| OsStr::from_bytes(word).into()));
    let request = registry.request(root, Level::Edit, "worktree add")?;
    // A `git switch` reads every worktree's entry, and dies of one that is half written.
    let (patient, no_switch) = (request.options.clone(), Guard::enter(request)?);
    let request = no_switch.nested(Level::Edit, patient);
    let git = Git::new(request, program::find(), Some(root.to_owned()), words.collect());
    let output = git.ignoring_environment().output()?;
    at(registry, path)?
        .filter(|_| output.status.success())
        .ok_or_else(|| failure("git worktree add", &output.stderr))
}

/// What runs once it has its files, and what each is called in a message.
pub(super) fn preparations(
    registry: &Registry,
    tree: &RepoPaths,
) -> Result<Vec<(&'static str, Command)>> {
    let git = Repository::at(tree.root())?;
    let head = tree.git_dir.as_ref().map(|git_dir| git.head_commit(git_dir)).transpose()?.flatten();
    let hook = head.map(|head| hooks::post_checkout(tree, &head)).transpose()?.flatten();
    let hook = hook.map(|hook| ("the post-checkout hook", hook));
    let prepare = registry.settings.text("interlock.prepare")?;
    let prepare = prepare.map(|script| ("interlock.prepare", bounded::shell(script, tree.root())));
    Ok(hook.into_iter().chain(prepare).collect())
}

pub(super) fn failure(what: &str, complaint: &[u8]) -> Error {
    let message = format!("`{what}` failed:{}", spool::last_words(complaint));
    Error::new(ErrorKind::Io, message, "Fix what Git reports, then run the command again.")
}
