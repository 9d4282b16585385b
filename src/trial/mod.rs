//! Runs a command on HEAD plus some owners' uncommitted changes, in a [side tree](crate::side).
//!
//! The changes are read once, during an edit, so no bulk change is seen half done. Nothing of the
//! checkout is held while the command runs, and nothing is written there.

pub(crate) mod blame;
mod search;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt as _;
use std::process::{Command, ExitStatus};

use bstr::ByteSlice as _;

use crate::barrier::{Guard, Request};
use crate::commit::selection::{Obstacle, Selection};
use crate::git::{
    Config, Depth, Head, ObjectId, RepoPath, Repository, ScratchOptions, Status, StatusEntry,
    TreeChange,
};
use crate::history::checkpoint::repository;
use crate::ownership::authorship::{Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::ownership::sweep::{self, USER};
use crate::printable::{self, some_of};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::side::{self, Contents, SideTree};
use crate::sys::{host, keeper};
use crate::{Error, ErrorKind, Result};

/// A larger file that nobody has added or recorded is data, and would be held in memory.
const LARGEST_UNTRACKED: u64 = 32 << 20;

/// Whose changes to run a command on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct TryOptions {
    pub(crate) clean: bool,
    pub(crate) actors: Vec<String>,
}

impl TryOptions {
    /// The defaults: the caller's.
    pub fn new() -> Self {
        Self::default()
    }

    /// Nobody's, so that it runs on HEAD alone.
    pub fn clean(mut self, clean: bool) -> Self {
        self.clean = clean;
        self
    }

    /// Those of this actor and its subagents, and of any others so given, in place of the caller's.
    /// The empty name is the user's.
    pub fn actor(mut self, name: impl Into<String>) -> Self {
        self.actors.push(name.into());
        self
    }
}

/// Files in the form that Git stores. `None` is one that has been deleted.
type Files = BTreeMap<RepoPath, Option<Entry>>;

/// How a checkout stood at one moment.
pub(crate) struct Snapshot {
    pub(crate) git: Repository,
    pub(crate) branch: Head,
    pub(crate) status: Status,
    shows_untracked: bool,
}

/// Some actors' part of the uncommitted changes.
pub(crate) struct Part {
    pub(crate) changes: Vec<TreeChange>,
    /// The files with changes that are not in it.
    left: Vec<RepoPath>,
}

impl Snapshot {
    /// Hands it to `work` with its owners, while no bulk change can run.
    pub(crate) fn read<T>(
        request: &Request,
        repo: &RepoPaths,
        work: impl FnOnce(&Self, &Ledger<'_>) -> Result<T>,
    ) -> Result<(Self, T)> {
        let _section = Guard::enter(request.clone())?;
        let (asked, snapshot) = (host::file_time(), Self::now(repo)?);
        let outcome = work(&snapshot, &Ledger::read_for_report(repo, asked)?)?;
        Ok((snapshot, outcome))
    }

    fn now(repo: &RepoPaths) -> Result<Self> {
        let git = Repository::at(repo.root())?;
        let shown = Depth::Untracked.if_shown(&Config::of(repo.chain.own())?)?;
        let (branch, shows_untracked) = (Head::of(repo), shown == Depth::Untracked);
        Ok(Self { branch, shows_untracked, status: git.status(Depth::Ignored)?, git })
    }

    /// The files that may hold changes of known actors, and with `unowned` all others too.
    fn files(&self, ledger: &Ledger<'_>, unowned: bool) -> Vec<&StatusEntry> {
        let is_small = |file: &StatusEntry| {
            let found = || ledger.repo.file(&file.path).symlink_metadata();
            !file.is_untracked
                || (self.shows_untracked
                    && found().is_ok_and(|found| found.len() <= LARGEST_UNTRACKED))
        };
        let is_wanted =
            |file: &&StatusEntry| ledger.has_seen(&file.path) || (unowned && is_small(file));
        self.status.files.iter().filter(is_wanted).collect()
    }

    /// Fails if their lines stand on another's. `hint` gets that one's name.
    pub(crate) fn part_of(
        &self,
        ledger: &Ledger<'_>,
        actors: &[String],
        hint: impl FnOnce(&str) -> String,
    ) -> Result<Part> {
        let is_users = |name: &String| name.is_empty() || sweep::is_worktree_of(ledger.repo, name);
        let unowned = actors.iter().any(is_users);
        let takes = |_: &[u8], owner: Owner<'_>| match owner.name() {
            Some(_) => actors.iter().any(|actor| owner.is_of(Some(actor))),
            None => unowned,
        };
        let files = if actors.is_empty() { Vec::new() } else { self.files(ledger, unowned) };
        let selection =
            Selection::of(ledger, &self.git, &files, (Side::Disk, Purpose::Copy), &takes)?;
        if let Some(Obstacle { by, what, why, .. }) = selection.obstacles().first() {
            let what = what.replacen("your", "the", 1);
            let message = format!("{what} by {} {why}", titles(actors));
            return Err(Error::new(
                ErrorKind::Conflict,
                message,
                hint(by.name().unwrap_or_default()),
            ));
        }
        let whole = selection.files.iter().filter(|one| one.left.is_empty());
        let whole: BTreeSet<&RepoPath> = whole.map(|one| &one.file.path).collect();
        let left =
            self.status.files.iter().map(|file| &file.path).filter(|path| !whole.contains(path));
        let left = left.cloned().collect();
        let chosen = selection.files.into_iter().filter(|one| !one.taken.is_empty());
        let changes =
            self.store(&chosen.map(|one| (one.file.path.clone(), one.parts.chosen)).collect())?;
        Ok(Part { changes, left })
    }

    /// How these files, which are among the uncommitted ones, differ from HEAD's.
    fn store(&self, files: &Files) -> Result<Vec<TreeChange>> {
        let entries = self.git.store(files.values().map(Option::as_ref))?;
        let change = |(path, new): (&RepoPath, _)| {
            let old = self.status.file(path).and_then(|file| file.head.clone());
            TreeChange { path: path.clone(), old, new }
        };
        Ok(files.keys().zip(entries).map(change).filter(|one| one.old != one.new).collect())
    }

    /// Something that stands for HEAD's tree with these changes.
    pub(crate) fn tree_with(&self, changes: &[TreeChange]) -> Result<ObjectId> {
        match &self.status.head {
            Some(head) if changes.is_empty() => Ok(head.clone()),
            head => self.git.write_tree(head.as_ref(), changes),
        }
    }

    fn contents<'a>(&'a self, tree: &'a ObjectId) -> Contents<'a> {
        let Self { branch, status, .. } = self;
        Contents {
            head: branch,
            commit: status.head.as_ref(),
            tree,
            ignored: Some(&status.ignored),
        }
    }
}

/// For a message. The empty name is the user's.
pub(crate) fn titles(actors: &[impl AsRef<str>]) -> String {
    some_of(actors.iter().map(AsRef::as_ref).map(|name| if name.is_empty() { USER } else { name }))
}

pub(crate) fn run(
    request: &Request,
    mut command: Command,
    options: &TryOptions,
) -> Result<ExitStatus> {
    let (repo, caller) = (repository(&request.path)?.0, &request.caller);
    let actors = match options {
        TryOptions { clean: true, .. } => Vec::new(),
        TryOptions { actors, .. } if actors.is_empty() => {
            vec![caller.actor.clone().unwrap_or_default()]
        }
        TryOptions { actors, .. } => actors.clone(),
    };
    let hint = |other: &str| {
        let flag = |name: &str| format!(" --actor={}", printable::pasteable(name));
        let flags: String = actors.iter().map(String::as_str).chain([other]).map(flag).collect();
        format!("Take both: `interlock try{flags} -- CMD`.")
    };
    let mut side = SideTree::take(&repo, side::Purpose::Checkout, ScratchOptions::default())?;
    let (snapshot, part, tree) = side.tidy_during(|| {
        let (snapshot, part) = Snapshot::read(request, &repo, |snapshot, ledger| {
            snapshot.part_of(ledger, &actors, hint)
        })?;
        snapshot.tree_with(&part.changes).map(|tree| (snapshot, part, tree))
    })?;
    if part.changes.is_empty() && !options.clean {
        let message = format!("there is no uncommitted change of {}", titles(&actors));
        if !options.actors.is_empty() {
            let hint =
                "`interlock status` shows whose each change is. `--clean` runs it on HEAD alone.";
            return Err(Error::new(ErrorKind::Invalid, message, hint));
        }
        caller.tell(&format!("{message}, so this runs on HEAD alone"));
    }
    side.fill(snapshot.contents(&tree), caller)?;
    warn_of_escapes(request, &repo, &snapshot, &command);
    side.enter(&mut command, &repo.folder_below_top(&request.path));
    caller.export_env(&mut command);
    let program = command.get_program().to_owned();
    let ended = keeper::run(command, &[side.lock()], &[], caller.signals);
    side.stop_leftovers();
    if !ended.as_ref().is_ok_and(|ended| ended.status.success())
        && !options.clean
        && !part.left.is_empty()
    {
        caller.tell(&format!("that ran without the other changes in {}", some_of(&part.left)));
    }
    ended.map(|ended| ended.status).map_err(|error| Error::spawn(&program, error))
}

/// Says where the result may not be about the chosen changes.
fn warn_of_escapes(request: &Request, repo: &RepoPaths, snapshot: &Snapshot, command: &Command) {
    let top = repo.root().as_os_str().as_bytes();
    let names_top = |word: &[u8]| word.ends_with(top) || word.contains_str([top, b"/"].concat());
    if command.get_args().chain([command.get_program()]).any(|word| names_top(word.as_bytes())) {
        request.caller.tell(&format!(
            "the command names {}, and so reaches the checkout's own files; use relative paths",
            printable::path(repo.root())
        ));
    }
    let inner = snapshot.status.files.iter().filter(|file| file.is_submodule());
    let inner = some_of(inner.map(|file| &file.path));
    if !inner.is_empty() {
        request.caller.tell(&format!("the submodule {inner} is there as HEAD has it"));
    }
}
