//! A checkout's uncommitted state at one moment.
//!
//! A checkpoint is one file in `checkpoints/` that names versions in the content store. It holds its
//! own bytes and no Git ref, so Git neither prunes nor publishes it. The content is durable before
//! the record gets its name, so a checkpoint is whole or absent.

pub(crate) mod capture;
pub(crate) mod commits;
pub(crate) mod links;
pub(crate) mod restore;

use std::path::PathBuf;
use std::time::SystemTime;
use std::{fs, io};

use borsh::{BorshDeserialize, BorshSerialize};
pub use restore::{RestoreOptions, RestoreReport};

use self::capture::Scope;
use crate::barrier::{Guard, Request};
use crate::git::{IndexEntry, ObjectId, RepoPath, Repository, Tips};
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Hash, Version};
use crate::store::operation::{self, Id, Kind, Operation};
use crate::store::{frame, log, prefix};
use crate::{Error, ErrorKind, Result, printable};

const FOLDER: &str = "checkpoints";

/// How to save a checkpoint.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct CheckpointOptions {
    pub(crate) label: String,
    pub(crate) pin: bool,
}

impl CheckpointOptions {
    /// The defaults: no label, and it expires.
    pub fn new() -> Self {
        Self::default()
    }

    /// Any text, to know it by.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Whether it stays until it is dropped.
    pub fn pin(mut self, pin: bool) -> Self {
        self.pin = pin;
        self
    }
}

/// A saved state of a checkout's uncommitted work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// What to restore it by.
    pub id: String,
    /// When it was saved.
    pub time: SystemTime,
    /// Who saved it, or ran the command that it was saved for.
    pub actor: Option<String>,
    /// Its label, or that command.
    pub label: String,
    /// Whether it stays until it is dropped.
    pub pinned: bool,
    /// Whether Interlock saved it by itself.
    pub automatic: bool,
    /// How many files it holds.
    pub files: usize,
    /// The files and folders that it does not hold, or not all of.
    pub skipped: Vec<PathBuf>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct CheckpointRecord {
    pub(crate) id: Id,
    pub(crate) actor: Option<String>,
    pub(crate) label: String,
    pub(crate) pinned: bool,
    pub(crate) automatic: bool,
    pub(crate) worktree: Vec<u8>,
    pub(crate) extent: Extent,
    pub(crate) head: Option<ObjectId>,
    /// Sorted. `None` is a tracked file that had been deleted.
    pub(crate) files: Vec<(Vec<u8>, Option<Version>)>,
    /// The index, where it differed from HEAD.
    pub(crate) staged: Vec<(RepoPath, Vec<IndexEntry>)>,
    /// Empty folders, without which a nested repository would be none.
    pub(crate) folders: Vec<Vec<u8>>,
    /// What was there and is not held, or not all of.
    pub(crate) skipped: Vec<Vec<u8>>,
    /// Names and objects: all before the command, and afterwards those that it lost.
    pub(crate) refs: Tips,
    /// The objects that only the lost refs led to.
    pub(crate) pack: Option<Version>,
}

/// What a checkpoint knows of the files that it does not list.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, BorshSerialize, BorshDeserialize)]
pub(crate) enum Extent {
    Nothing,
    /// Tracked files were as in `head`.
    Tracked,
    /// And there were no others, but for ignored and skipped ones.
    Everything,
}

impl CheckpointRecord {
    /// `id` may be a prefix.
    pub(crate) fn load(repo: &RepoPaths, id: &str) -> Result<Self> {
        let found = prefix::in_folder(&Self::folder(repo), id)?;
        let found = found.map(|id| frame::load(&file(repo, id))).transpose()?.flatten();
        found.ok_or_else(|| operation::unknown("checkpoint", id, "checkpoint list"))
    }

    pub(crate) fn folder(repo: &RepoPaths) -> PathBuf {
        repo.shared.path().join(FOLDER)
    }

    pub(crate) fn exists(repo: &RepoPaths, id: Id) -> bool {
        file(repo, id).exists()
    }

    /// Of every worktree, newest first.
    pub(crate) fn ids(repo: &RepoPaths) -> Vec<Id> {
        prefix::ids_in(&Self::folder(repo))
    }

    /// Of every worktree, oldest first.
    pub(crate) fn all(repo: &RepoPaths) -> Result<Vec<Result<Self>>> {
        Ok(Self::files(repo)?.iter().filter_map(|file| frame::load(file).transpose()).collect())
    }

    /// The files of those.
    pub(crate) fn files(repo: &RepoPaths) -> Result<Vec<PathBuf>> {
        let folder = Self::folder(repo);
        let mut files = crate::apply::journal::entries(&folder)
            .map_err(|error| Error::io("read", &folder, error))?;
        files.retain(|file| file.file_name().and_then(|name| Id::parse(name.to_str()?)).is_some());
        files.sort();
        Ok(files)
    }

    pub(crate) fn save(&self, repo: &RepoPaths) -> Result<()> {
        repo.shared.create_folder(FOLDER)?;
        frame::save(&file(repo, self.id), self)
    }

    /// Dropping it twice is no error.
    pub(crate) fn remove(repo: &RepoPaths, id: Id) -> Result<()> {
        match fs::remove_file(file(repo, id)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::state(repo.shared.path(), error))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn version(&self, path: &[u8]) -> Option<Option<Version>> {
        self.files
            .binary_search_by(|(known, _)| known[..].cmp(path))
            .ok()
            .map(|at| self.files[at].1)
    }

    pub(crate) fn content(&self) -> impl Iterator<Item = Hash> {
        let staged = self.staged.iter().flat_map(|(_, entries)| entries).map(|entry| entry.saved);
        self.files
            .iter()
            .map(|(_, version)| *version)
            .chain(staged)
            .chain([self.pack])
            .flatten()
            .map(|version| version.hash)
    }

    /// Names what is not held, a line for each file or folder.
    pub(crate) fn tell_skipped(
        &self,
        caller: &crate::barrier::Caller,
        is_worth_telling: impl Fn(&[u8]) -> bool,
    ) {
        const MOST_LINES: usize = 10;
        let skipped: Vec<&Vec<u8>> =
            self.skipped.iter().filter(|path| is_worth_telling(path)).collect();
        let (named, rest) = skipped.split_at(skipped.len().min(MOST_LINES));
        for names in named
            .iter()
            .map(printable::text)
            .chain((!rest.is_empty()).then(|| printable::some_of(rest)))
        {
            caller.tell(&format!("not in checkpoint {}, or not all of it: {names}", self.id));
        }
    }

    pub(crate) fn summary(&self) -> Checkpoint {
        use std::os::unix::ffi::OsStrExt as _;
        Checkpoint {
            id: self.id.to_string(),
            time: self.id.time(),
            actor: self.actor.clone(),
            label: self.label.clone(),
            pinned: self.pinned,
            automatic: self.automatic,
            files: self.files.len(),
            skipped: self
                .skipped
                .iter()
                .map(|path| std::ffi::OsStr::from_bytes(path).into())
                .collect(),
        }
    }
}

fn file(repo: &RepoPaths, id: Id) -> PathBuf {
    repo.shared.path().join(FOLDER).join(id.to_string())
}

/// The paths and the Git of the checkout at `path`, which must be in a repository.
pub(crate) fn repository(path: &std::path::Path) -> Result<(RepoPaths, Repository)> {
    let repo = RepoPaths::find(path)?;
    if repo.git_dir.is_none() {
        return Err(Error::new(
            ErrorKind::Usage,
            format!("{} is not in a Git repository", printable::path(path)),
            "Run this in one, or run `git init`.",
        ));
    }
    Repository::at(repo.root()).map(|git| (repo, git))
}

pub(crate) fn save(request: &Request, options: &CheckpointOptions) -> Result<Checkpoint> {
    let (repo, git) = repository(&request.path)?;
    // With all path locks no apply is seen half done. A writer that keeps one is not waited out.
    let mut whole = request.edit_of([Vec::new()]);
    whole.options.wait = Some(std::time::Duration::from_millis(900));
    let _section = Guard::enter(whole).or_else(|_| Guard::enter(request.clone()))?;
    let mut captured = capture::take(
        &repo,
        &git,
        &request.caller,
        &options.label,
        &Scope::BY_HAND,
        request.options.wait,
    )?;
    (captured.record.pinned, captured.record.automatic) = (options.pin, false);
    captured.record.save(&repo)?;
    // Its place in the log is what `undo --since` counts from.
    log::append(
        &repo.shared,
        &Operation {
            id: captured.record.id,
            ..Operation::new(Kind::Checkpoint, &options.label, &repo, &request.caller)
        },
    )?;
    captured.record.tell_skipped(&request.caller, |_| true);
    Ok(captured.record.summary())
}

/// This working tree's, and those of worktrees that are gone. Oldest first.
pub(crate) fn list(repo: &RepoPaths, caller: &crate::barrier::Caller) -> Result<Vec<Checkpoint>> {
    let readable = CheckpointRecord::all(repo)?
        .into_iter()
        .filter_map(|record| record.map_err(|error| caller.tell(&error.to_string())).ok());
    Ok(readable
        .filter(|record| repo.is_heir_of(&record.worktree))
        .map(|record| record.summary())
        .collect())
}
