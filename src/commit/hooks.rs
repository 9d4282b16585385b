//! Runs a commit's hooks where they can see and harm only what is being committed.
//!
//! That is a [side tree](crate::side) with the commit's files, staged. Its HEAD is the one that the
//! changes were chosen on, not read again. So a hook sees the right branch, and may stash and reset as
//! lint-staged does, while HEAD moves on and others keep editing. What it does to files and to refs is
//! then done to the real ones.

use std::ffi::OsStr;
use std::process::ExitStatus;
use std::{fs, io};

use super::tidy;
use crate::apply::journal::Draft;
use crate::apply::merge::{Merged, merge_path};
use crate::apply::{Filled, transact};
use crate::barrier::Request;
use crate::git::{
    Config, Conversions, Head, HooksFolder, ObjectId, Repository, Scratch, ScratchOptions, Status,
    TreeChange,
};
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::side::{self, Contents, Purpose, SideTree};
use crate::store::operation::{Kind, Operation};
use crate::sys::keeper::{self, FileState};
use crate::{ApplyOptions, Error, ErrorKind, Receipt, Result};

/// Where hooks expect the message, relative to the top.
const MESSAGE: &str = ".git/COMMIT_EDITMSG";
/// Those that can refuse a commit.
pub(crate) const BEFORE: [&str; 3] = ["pre-commit", "prepare-commit-msg", "commit-msg"];

/// The hooks of one commit, with a side tree for them.
pub(crate) struct Hooks<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    names: Vec<&'static str>,
    pub(crate) side: SideTree,
}

/// The same, once that tree has been filled.
pub(crate) struct Offer<'a> {
    hooks: Hooks<'a>,
    scratch: Scratch,
    branch: Head,
    pub(crate) head: Option<ObjectId>,
    /// The tree that the hooks are given.
    tree: ObjectId,
    index: FileState,
}

impl<'a> Hooks<'a> {
    /// `None` if no hook would run.
    pub(crate) fn find(
        request: &'a Request,
        repo: &'a RepoPaths,
        config: &Config,
        no_verify: bool,
    ) -> Result<Option<Self>> {
        let folder = HooksFolder::of(repo, &Repository::at(repo.root())?, config)?;
        let mut names = Vec::new();
        for name in BEFORE.into_iter().chain(["post-commit"]) {
            let is_skipped = no_verify && matches!(name, "pre-commit" | "commit-msg");
            if !is_skipped && folder.may_run(name, config)? {
                names.push(name);
            }
        }
        (!names.is_empty()).then(|| Self::these(request, repo, folder, names)).transpose()
    }

    fn these(
        request: &'a Request,
        repo: &'a RepoPaths,
        folder: HooksFolder,
        names: Vec<&'static str>,
    ) -> Result<Self> {
        let options = ScratchOptions { hooks: Some(folder), is_whole: false };
        Ok(Self { request, repo, names, side: SideTree::take(repo, Purpose::Checkout, options)? })
    }

    /// `status` has the ignored paths, and was read while the checkout was on `branch`.
    pub(crate) fn offer(
        mut self,
        status: &Status,
        branch: Head,
        tree: ObjectId,
    ) -> Result<Offer<'a>> {
        let (commit, ignored) = (status.head.as_ref(), Some(&status.ignored[..]));
        let contents = Contents { head: &branch, commit, tree: &tree, ignored };
        let scratch = self.side.fill(contents, &self.request.caller)?;
        let index = scratch.index_state();
        Ok(Offer { hooks: self, scratch, branch, head: status.head.clone(), tree, index })
    }
}

impl Offer<'_> {
    /// Runs the hooks that come before a commit, and returns the tree that they have left staged.
    pub(crate) fn run_before(&self, message: &mut Vec<u8>) -> Result<ObjectId> {
        let file = self.scratch.top.join(MESSAGE);
        let failure = |error| Error::io("pass the message through", &file, error);
        fs::write(&file, &message).map_err(failure)?;
        let arguments: [&[&str]; 3] = [&[], &[MESSAGE, "message"], &[MESSAGE]];
        let verdict = BEFORE.into_iter().zip(arguments).try_for_each(|(name, arguments)| {
            let status = self.run(name, arguments)?;
            status.success().then_some(()).ok_or_else(|| {
                Error::new(
                    ErrorKind::HookFailed,
                    format!("the {name} hook ended with {status}; nothing was committed"),
                    "Fix what the hook reports, then commit again.",
                )
            })
        });
        // This happens after a refusal too: some formatters refuse so that their work gets looked at.
        let staged = self.carry_back()?;
        verdict?;
        *message = tidy(&fs::read(&file).map_err(failure)?)?;
        Ok(staged)
    }

    /// Runs the `post-commit` hook. As in Git, it cannot fail the commit.
    pub(super) fn run_after(mut self, commit: &ObjectId, tree: &ObjectId) {
        let caller = &self.hooks.request.caller;
        if !self.hooks.names.contains(&"post-commit") {
            return;
        }
        let mut run = || {
            // The refs that the earlier hooks have made are the real ones by now.
            let is_as_offered = *tree == self.tree && self.scratch.moved_refs()?.is_empty();
            if is_as_offered {
                self.scratch.set_head(&self.branch, Some(commit))?;
            } else {
                let contents =
                    Contents { head: &self.branch, commit: Some(commit), tree, ignored: None };
                self.scratch = self.hooks.side.fill(contents, caller)?;
            }
            self.run("post-commit", &[] as &[&str])?;
            side::carry_refs_back(&self.scratch, self.scratch.moved_refs()?, caller)
        };
        if let Err(error) = run() {
            caller.tell(&format!("the post-commit hook: {error}"));
        }
    }

    fn run(&self, name: &str, arguments: &[impl AsRef<OsStr>]) -> Result<ExitStatus> {
        let Hooks { request, repo, names, side } = &self.hooks;
        if !names.contains(&name) {
            return Ok(ExitStatus::default());
        }
        let mut command = self.scratch.git.hook_command(name, arguments);
        side.enter(&mut command, "".as_ref());
        command.stdout(io::stderr()).env("GIT_EDITOR", ":").env("INTERLOCK_ROOT", repo.root());
        command.env_remove("INTERLOCK_ACTOR");
        let (program, started) = (command.get_program().to_owned(), std::time::Instant::now());
        let ended = keeper::run(command, &[side.lock()], &[], request.caller.signals);
        let ended = ended.map_err(|error| Error::spawn(&program, error))?;
        tracing::debug!(name, status = ended.status.code(), time = ?started.elapsed(), "git hook");
        match ended.signalled {
            true => Err(Error::interrupted()),
            false => Ok(ended.status),
        }
    }

    /// Makes to the real files and refs the changes that the hooks have made. Returns the staged tree.
    fn carry_back(&self) -> Result<ObjectId> {
        let (Hooks { request, repo, .. }, git) = (&self.hooks, &self.scratch.git);
        if !self.hooks.names.iter().any(|name| BEFORE.contains(name)) {
            return Ok(self.tree.clone());
        }
        side::carry_refs_back(&self.scratch, self.scratch.moved_refs()?, &request.caller)?;
        let (mut staged, mut changed) = (self.tree.clone(), Vec::new());
        if self.scratch.index_state() != self.index {
            staged = git.index_tree()?;
            changed = git.changes(Some(&self.tree), &staged)?;
        }
        for change in git.unstaged()? {
            if changed.iter().all(|known| known.path != change.path) {
                changed.push(change);
            }
        }
        changed.retain(|TreeChange { old, new, .. }| {
            !old.iter().chain(new).any(|one| one.is_submodule())
        });
        if changed.is_empty() {
            return Ok(staged);
        }
        let private = RepoPaths::find(&self.scratch.top)?;
        let blobs = git.blobs(changed.iter().filter_map(|change| change.old.as_ref()))?;
        let mut overlapping = Vec::new();
        let fill = |draft: &mut Draft<'_>| {
            let mut conversions = Conversions::at(repo)?;
            overlapping.clear();
            for TreeChange { path, old, .. } in &changed {
                let offered = blobs.file(old.as_ref()).map(|old| conversions.for_disk(path, old));
                let sides = [offered.transpose()?, draft.current(path)?, private.read(path)?];
                match merge_path(&mut conversions, path, sides.each_ref().map(Option::as_ref))? {
                    Merged::Clean(file) => draft.set(path, file.as_ref())?,
                    Merged::Overlap => overlapping.push(path),
                }
            }
            if draft.changes().is_empty() {
                return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
            }
            let label = "changes by the commit's hooks";
            Ok(Filled::Commit(Operation::new(Kind::Edit, label, repo, &request.caller)))
        };
        let paths = changed.iter().map(|change| change.path.to_vec()).collect();
        transact(request, repo, paths, &ApplyOptions::new(), || blake3::hash(&[]), fill)?;
        if !overlapping.is_empty() {
            request.caller.tell(&format!(
                "the hooks' changes of {} overlap newer changes, so those files were left as they are",
                some_of(overlapping)
            ));
        }
        Ok(staged)
    }
}

/// Runs one hook for the `git commit` that has started this process in its place. Git says what it
/// commits by the index that it gives its hooks, so no option of that command has to be understood.
#[cfg(feature = "cli")]
pub(crate) fn run_for_git(
    request: &Request,
    folder: HooksFolder,
    name: &'static str,
    arguments: &[std::ffi::OsString],
) -> Result<ExitStatus> {
    let (repo, real) = crate::history::checkpoint::repository(&request.path)?;
    let index = std::env::var_os("GIT_INDEX_FILE").map(|index| repo.root().join(index));
    let git = index.map_or_else(|| real.clone(), |index| real.with_index(&index));
    let mut hooks = Hooks::these(request, &repo, folder, vec![name])?;
    let status =
        hooks.side.tidy_during(|| real.status_without_submodules(crate::git::Depth::Ignored))?;
    let offer = hooks.offer(&status, Head::of(&repo), git.index_tree()?)?;
    // The first is the file with the message.
    let file = arguments.first().map(|file| repo.root().join(file).into_os_string());
    let ended = offer
        .run(name, &Vec::from_iter(file.into_iter().chain(arguments.iter().skip(1).cloned())))?;
    let changes = git.changes(Some(&offer.tree), &offer.carry_back()?)?;
    let restage = |TreeChange { path, old, new }| crate::git::Restaging {
        path,
        before: Vec::from_iter(old),
        after: Vec::from_iter(new),
    };
    git.update_index(&Vec::from_iter(changes.into_iter().map(restage))).map(|()| ended)
}
