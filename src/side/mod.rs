//! Side trees: where `try`, commit hooks and a landing's check run, away from every checkout.
//!
//! **Resource:** a tree of the [`pool`]. **Invariant:** whoever holds it is alone in it, and after
//! [`SideTree::fill`] it has the files that were asked for and no other file that Git would see.
//!
//! | A tree is | Next |
//! |---|---|
//! | missing | Whoever takes it makes it |
//! | held | Its lock ends with its holder, and with the last Git or command that the holder has started |
//! | idle | It is taken for the same purpose and kept, or for another and made anew; or `gc` removes it |
//!
//! Nothing of an earlier use is trusted, so a kill at any point needs no recovery. Git compares the
//! files with the index and writes only those that differ, which keeps incremental builds warm. If
//! that fails, the tree is made anew.

pub(crate) mod bounded;
mod ignored;
pub(crate) mod include;
pub(crate) mod place;
pub(crate) mod pool;
pub(crate) mod spool;

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

pub(crate) use self::pool::Purpose;
use self::pool::Slot;
use crate::barrier::Caller;
use crate::git::{
    self, Head, MovedRef, ObjectId, RepoPath, Repository, Scratch, ScratchOptions, TreeChange,
    worktrees,
};
use crate::repo::discover::is_checkout_top;
use crate::repo::paths::RepoPaths;
use crate::repo::state::ORIGIN;
use crate::sys::family::{self, Kinship};
use crate::sys::life::Facts;
use crate::sys::{self, disk, host};
use crate::{Error, Result, printable};

/// Marks the processes that were started in one use of a tree.
const VARIABLE: &str = "INTERLOCK_SIDE";

/// A side tree, held.
pub(crate) struct SideTree {
    slot: Slot,
    source: RepoPaths,
    options: ScratchOptions,
    /// With these patterns, no other ignored file stays from an earlier use.
    kept: Option<Vec<Vec<u8>>>,
    /// Until the next fill.
    tidied: Option<Tidied>,
    mark: String,
    taken: Instant,
}

/// A tree without untracked files, and with a fresh repository.
struct Tidied {
    scratch: Scratch,
    /// The files that have changed since the last fill. `None` if the index has too.
    changed: Option<Vec<TreeChange>>,
}

/// What to fill one with.
#[derive(Clone, Copy)]
pub(crate) struct Contents<'a> {
    pub(crate) head: &'a Head,
    pub(crate) commit: Option<&'a ObjectId>,
    /// For the index and the files.
    pub(crate) tree: &'a ObjectId,
    /// The source's ignored paths, if it is to [have them](ignored).
    pub(crate) ignored: Option<&'a [RepoPath]>,
}

impl SideTree {
    /// One that takes after the checkout `source`. It never waits.
    pub(crate) fn take(
        source: &RepoPaths,
        purpose: Purpose,
        options: ScratchOptions,
    ) -> Result<Self> {
        let (slot, mark) = (Slot::take(source, purpose)?, format!("{:x}", host::random()));
        let (source, taken) = (source.clone(), Instant::now());
        Ok(Self { slot, source, options, kept: None, tidied: None, mark, taken })
    }

    /// Makes each fill delete the ignored files too, but for what these patterns match.
    pub(crate) fn keeping_only(self, patterns: Vec<Vec<u8>>) -> Self {
        Self { kept: Some(patterns), ..self }
    }

    pub(crate) fn top(&self) -> &Path {
        self.slot.top()
    }

    /// For a keeper, so that the tree is held for as long as its command runs.
    pub(crate) fn lock(&self) -> BorrowedFd<'_> {
        self.slot.lock.as_fd()
    }

    /// Does the part of the next fill that does not depend on its contents, while `other` runs.
    pub(crate) fn tidy_during<T>(&mut self, other: impl FnOnce() -> T) -> T {
        let (outcome, tidied) = sys::parallel::join(other, || self.tidy().ok());
        self.tidied = tidied;
        outcome
    }

    fn tidy(&self) -> Result<Tidied> {
        self.slot.make_folder()?;
        let scratch = Scratch::open(&self.source, self.top(), &self.options, &self.slot.lock)?;
        // So that `interlock lock` in there excludes those in the checkout.
        let state = RepoPaths::find(self.top())?.own;
        let link = || {
            fs::create_dir(state.path())?;
            std::os::unix::fs::symlink(self.source.shared.path(), state.path().join(ORIGIN))?;
            scratch.exclude(self.slot.record.ignored.excluded())
        };
        link().map_err(|error| Error::io("write to", state.path(), error))?;
        let record = &self.slot.record;
        let is_known =
            record.tree.is_some() && record.index == scratch.index_state() && !scratch.is_sparse;
        let changed = || is_known.then(|| scratch.git.without_hooks().unstaged().ok()).flatten();
        let (cleaned, changed) =
            sys::parallel::join(|| scratch.clean(self.kept.as_deref()), changed);
        cleaned.map(|()| Tidied { scratch, changed })
    }

    /// The result is good until the next fill.
    pub(crate) fn fill(&mut self, contents: Contents<'_>, caller: &Caller) -> Result<Scratch> {
        let is_new = !self.top().exists();
        self.update(contents, caller).or_else(|error| match is_new {
            true => Err(error),
            // An earlier command can have done anything to it.
            false => self.slot.empty().and_then(|()| self.update(contents, caller)),
        })
    }

    fn update(&mut self, contents: Contents<'_>, caller: &Caller) -> Result<Scratch> {
        let Contents { head, commit, tree, ignored } = contents;
        let Tidied { mut scratch, changed } = self.tidied.take().map_or_else(|| self.tidy(), Ok)?;
        let (last, earlier) = (
            self.slot.record.tree.take(),
            Vec::from_iter(self.slot.record.ignored.given().cloned()),
        );
        self.slot.save()?;
        scratch.set_head(head, commit)?;
        let given = ignored.map(|paths| ignored::give(&scratch, &mut self.slot, paths, caller));
        let has_new_output = given.transpose()?.unwrap_or(false);
        disk::milestone("side-fill").map_err(|error| Error::io("fill", self.top(), error))?;
        let changes = match &last {
            Some(last) if last == tree => Vec::new(),
            last => scratch.git.changes(last.as_ref(), tree)?,
        };
        // What the checkout ignores may be tracked here, and has just been replaced.
        let given = BTreeSet::from_iter(self.slot.record.ignored.given().chain(&earlier));
        let changed = changed
            .filter(|_| scratch.git.has_any(tree, &Vec::from_iter(given)).is_ok_and(|has| !has));
        check_out(&scratch, tree, changed.as_ref().map(|changed| changed.iter().chain(&changes)))?;
        let has_new_rules = |change: &TreeChange| {
            [".gitignore", ".gitmodules"].iter().any(|name| change.path.as_path().ends_with(name))
        };
        if last.is_none() || changes.iter().any(has_new_rules) {
            scratch.clean(self.kept.as_deref())?;
        }
        changes.iter().for_each(|change| drop_bytecode(&scratch.top.join(change.path.as_path())));
        if has_new_output || (last.is_none() && !self.slot.record.ignored.is_empty()) {
            touch_what_differs(&scratch, tree)?;
        }
        self.fill_submodules(&scratch)?;
        (self.slot.record.tree, self.slot.record.index) =
            (Some(tree.clone()), scratch.index_state());
        self.slot.save().map(|()| scratch)
    }

    /// Each whose commit the source's clone has is a repository of the same kind.
    fn fill_submodules(&self, parent: &Scratch) -> Result<()> {
        for (path, commit) in parent.git.submodule_commits(&parent.top)? {
            let (real, top) = (parent.source.file(&path), parent.top.join(path.as_path()));
            let has_commit = || Repository::at(&real)?.resolve(format!("{commit}^{{commit}}"));
            // A link there, or on the way there, could lead to the real one.
            let failure = |error| Error::io("empty", &top, error);
            let way = top.ancestors().take_while(|&folder| folder != parent.top);
            let outermost = way.filter(|folder| folder.is_symlink()).last();
            outermost.map_or(Ok(()), fs::remove_file).map_err(failure)?;
            fs::create_dir_all(&top).map_err(failure)?;
            if top.join(".git").is_file() {
                // A command has cloned it.
            } else if is_checkout_top(&real) && has_commit()?.is_some() {
                let (source, options) = (RepoPaths::find(&real)?, ScratchOptions::default());
                let mut inner = Scratch::open(&source, &top, &options, &self.slot.lock)?;
                inner.set_head(&Head::detached(), Some(&commit))?;
                inner.check_out(&commit)?;
                inner.clean(self.kept.as_ref().map(|_| &[][..]))?;
                self.fill_submodules(&inner)?;
            } else {
                sys::fs::remove_any(&top).and_then(|()| fs::create_dir(&top)).map_err(failure)?;
            }
        }
        parent.reset_clones()
    }

    /// Makes `command` run in the folder `below` the top, or the nearest one that is there.
    pub(crate) fn enter(&self, command: &mut Command, below: &Path) {
        let (real, top) = (self.source.root(), self.top());
        let folder: std::path::PathBuf = top.join(below).components().collect();
        let folder = folder.ancestors().find(|folder| folder.is_dir()).unwrap_or(top);
        // An active virtual environment would run the checkout's code. A home folder has other programs.
        let is_home = std::env::home_dir().as_deref() == Some(real);
        let is_place =
            |name: &std::ffi::OsStr| name.as_bytes().ends_with(b"PATH") || name == "VIRTUAL_ENV";
        let moved = |path: std::path::PathBuf| {
            let moved = path.strip_prefix(real).ok().map(|below| top.join(below));
            moved.filter(|moved| moved.exists()).unwrap_or(path)
        };
        for (name, value) in std::env::vars_os().filter(|(name, _)| !is_home && is_place(name)) {
            if command.get_envs().all(|(set, _)| set != name)
                && let Ok(new) = std::env::join_paths(std::env::split_paths(&value).map(moved))
                && new != value
            {
                command.env(name, new);
            }
        }
        git::clear_repository_variables(command.current_dir(folder).env("PWD", folder));
        command.env(VARIABLE, &self.mark).env("INTERLOCK_SOURCE", real);
    }

    /// Stops what the commands have left running, which would go on writing into the next one's tree.
    pub(crate) fn stop_leftovers(&self) {
        let entry = format!("{VARIABLE}={}", self.mark);
        let judge = |process: &Facts| {
            let is_young = process.age() <= self.taken.elapsed();
            let is_ours =
                || process.has_variable(entry.as_bytes()) || process.is_unmarked_in(self.top());
            if is_young && is_ours() { Kinship::Kin } else { Kinship::Unknown }
        };
        family::stop(judge, Duration::from_secs(1));
    }
}

/// Of only the `differing` files, if those are known and few.
fn check_out<'a>(
    scratch: &Scratch,
    tree: &ObjectId,
    differing: Option<impl Iterator<Item = &'a TreeChange>>,
) -> Result<()> {
    const FEW: usize = 100;
    match differing.map(|all| Vec::from_iter(all.map(|change| &change.path))) {
        Some(paths) if paths.is_empty() => Ok(()),
        Some(paths) if paths.len() <= FEW && scratch.check_out_paths(tree, &paths).is_ok() => {
            Ok(())
        }
        _ => scratch.check_out(tree),
    }
}

/// Makes to the real refs what a command has done to those of `scratch`, each by compare-and-swap.
/// A branch that a checkout has open cannot move without its files.
pub(crate) fn carry_refs_back(
    scratch: &Scratch,
    moved: Vec<MovedRef>,
    caller: &Caller,
) -> Result<()> {
    let Some(common_dir) = scratch.source.common_dir.as_deref().filter(|_| !moved.is_empty())
    else {
        return Ok(());
    };
    let git = Repository::at(scratch.source.root())?;
    let heads = Vec::from_iter(worktrees::all(common_dir, &[]).iter().map(Head::of));
    for MovedRef { name, old, new } in moved {
        let is_carried = !heads.iter().any(|head| head.is_on(&name))
            && (git.swap_ref(&name, old.as_ref(), Some(&new), "from a side tree")?
                || git.resolve(&name)?.as_ref() == Some(&new)
                || (name.is_notes() && git.merge_notes(&name, &new)?)
                // Someone else has fetched since.
                || name.is_remote());
        if !is_carried {
            let name = printable::text(&name);
            caller.tell(&format!("{name} stays as it is, though a command put it at {new:.12}"));
        }
    }
    Ok(())
}

/// Python takes bytecode for fresh if its source has the same size and the same second.
fn drop_bytecode(file: &Path) {
    let is_python = file.extension().is_some_and(|extension| extension == "py");
    let Some(stem) = file.file_stem().filter(|_| is_python) else { return };
    let start = [stem.as_bytes(), b"."].concat();
    let all = fs::read_dir(file.with_file_name("__pycache__")).into_iter().flatten().flatten();
    all.filter(|entry| entry.file_name().as_bytes().starts_with(&start))
        .for_each(|entry| _ = fs::remove_file(entry.path()));
}

/// The checkout's build output was made from other sources. It must be stale wherever these differ,
/// and wherever it is stale in the checkout.
fn touch_what_differs(scratch: &Scratch, tree: &ObjectId) -> Result<()> {
    let differing: HashSet<RepoPath> =
        Repository::at(scratch.source.root())?.files_unlike(tree)?.into_iter().collect();
    let time = |file: &Path| file.symlink_metadata().and_then(|found| found.modified()).ok();
    touch(scratch, tree, |path, file| {
        differing.contains(path) || time(&scratch.source.file(path)) > time(file)
    })
}

/// Gives the wanted files of `tree` the time of now.
pub(crate) fn touch(
    scratch: &Scratch,
    tree: &ObjectId,
    is_wanted: impl Fn(&RepoPath, &Path) -> bool,
) -> Result<()> {
    let now = SystemTime::now();
    for (path, entry) in scratch.git.tree(Some(tree))? {
        let file = scratch.top.join(path.as_path());
        // A sparse checkout lacks some.
        if entry.is_regular_file() && is_wanted(&path, &file) && file.exists() {
            let touched = File::open(&file).and_then(|open| open.set_modified(now));
            touched.map_err(|error| Error::io("touch", &file, error))?;
        }
    }
    // Or the next fill would write them all again.
    let _ = scratch.git.without_hooks().refresh_index();
    Ok(())
}
