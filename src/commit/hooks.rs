//! Runs a commit's hooks where they can see and harm only the caller's changes.
//!
//! The private tree is a [`Scratch`] repository with HEAD's files and the caller's changes, staged. It
//! is made while nothing is held, so its HEAD is the one that the changes were chosen on, not read
//! again. So a hook sees the right branch, and may stash and reset as lint-staged does, while HEAD
//! moves on and others keep editing.

use std::{fs, io};

use super::{Job, tidy};
use crate::apply::journal::Draft;
use crate::apply::merge::{Merged, merge_path};
use crate::apply::{Filled, transact};
use crate::git::{
    Config, Conversions, Depth, Head, HooksFolder, ObjectId, Repository, Scratch, Status,
    TreeChange,
};
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{Kind, Operation};
use crate::{ApplyOptions, Error, ErrorKind, Receipt, Result};

/// Where hooks expect the message, relative to the top.
const MESSAGE: &str = ".git/COMMIT_EDITMSG";

pub(super) struct Hooks {
    folder: HooksFolder,
    names: Vec<&'static str>,
}

pub(super) struct PrivateTree<'a> {
    hooks: &'a Hooks,
    scratch: Scratch,
    head: Option<ObjectId>,
    /// The tree that the hooks were given.
    offered: ObjectId,
}

impl Hooks {
    /// `None` if no hook would run.
    pub(super) fn find(
        repo: &RepoPaths,
        git: &Repository,
        config: &Config,
        no_verify: bool,
    ) -> Result<Option<Self>> {
        let folder = HooksFolder::of(repo, git, config)?;
        let mut names = Vec::new();
        for name in ["pre-commit", "prepare-commit-msg", "commit-msg", "post-commit"] {
            let is_skipped = no_verify && matches!(name, "pre-commit" | "commit-msg");
            if !is_skipped && folder.may_run(name, config)? {
                names.push(name);
            }
        }
        Ok((!names.is_empty()).then_some(Self { folder, names }))
    }

    pub(super) fn prepare(
        &self,
        job: &Job<'_>,
        status: &Status,
        head: &Head,
        changes: &[TreeChange],
    ) -> Result<PrivateTree<'_>> {
        let offered = job.git.write_tree(status.head.as_ref(), changes)?;
        let scratch = Scratch::create(job.repo, &self.folder, head, status, &offered)?;
        Ok(PrivateTree { hooks: self, scratch, head: status.head.clone(), offered })
    }
}

impl PrivateTree<'_> {
    /// Runs the hooks that come before a commit, and returns what they left staged.
    pub(super) fn run_before(
        &self,
        job: &Job<'_>,
        message: &mut Vec<u8>,
    ) -> Result<Vec<TreeChange>> {
        let file = self.scratch.top.join(MESSAGE);
        let failure = |error| Error::io("pass the message through", &file, error);
        fs::write(&file, &message).map_err(failure)?;
        let hooks: [(&str, &[&str]); 3] = [
            ("pre-commit", &[]),
            ("prepare-commit-msg", &[MESSAGE, "message"]),
            ("commit-msg", &[MESSAGE]),
        ];
        let verdict =
            hooks.into_iter().try_for_each(|(name, arguments)| self.run(job, name, arguments));
        let staged = self.scratch.git.index_tree()?;
        // This happens after a refusal too: some formatters refuse so that their work gets looked at.
        self.merge_back(job, &staged)?;
        verdict?;
        *message = tidy(&fs::read(&file).map_err(failure)?)?;
        job.git.changes(self.head.as_ref(), &staged)
    }

    /// The changes on top of `head`, which may have moved since the hooks started.
    pub(super) fn rebase(
        &self,
        job: &Job<'_>,
        changes: Vec<TreeChange>,
        head: Option<&ObjectId>,
    ) -> Result<Vec<TreeChange>> {
        match head.filter(|&head| Some(head) != self.head.as_ref()) {
            Some(head) => super::rebase(job, changes, &job.git.changes(self.head.as_ref(), head)?),
            None => Ok(changes),
        }
    }

    /// Runs the `post-commit` hook. As in Git, it cannot fail the commit.
    pub(super) fn run_after(&self, job: &Job<'_>, commit: &ObjectId) {
        if self.hooks.names.contains(&"post-commit") {
            let _ = self.scratch.reset_to(commit).and_then(|()| self.run(job, "post-commit", &[]));
        }
    }

    fn run(&self, job: &Job<'_>, name: &str, arguments: &[&str]) -> Result<()> {
        if !self.hooks.names.contains(&name) {
            return Ok(());
        }
        let mut command = self.scratch.git.hook_command(name, arguments);
        command
            .stdout(io::stderr())
            .env("GIT_EDITOR", ":")
            .env("PWD", &self.scratch.top)
            .env("INTERLOCK_ROOT", job.repo.root())
            .env_remove("INTERLOCK_ACTOR");
        let started = std::time::Instant::now();
        let status =
            command.status().map_err(|error| Error::spawn(command.get_program(), error))?;
        tracing::debug!(name, status = status.code(), time = ?started.elapsed(), "git hook");
        if status.success() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::HookFailed,
            format!("the {name} hook ended with {status}; nothing was committed"),
            "Fix what the hook reports, then commit again.",
        ))
    }

    /// Makes to the real files the changes that the hooks made to the private ones.
    fn merge_back(&self, job: &Job<'_>, staged: &ObjectId) -> Result<()> {
        let private = RepoPaths::find(&self.scratch.top)?;
        let restaged = job.git.changes(Some(&self.offered), staged)?;
        let mut changed: Vec<_> =
            restaged.into_iter().map(|change| (change.path, change.old)).collect();
        for file in self.scratch.git.status(Depth::Tracked)?.files {
            if file.is_unstaged
                && !file.is_submodule()
                && changed.iter().all(|(path, _)| *path != file.path)
            {
                changed.push((file.path, file.index.first().cloned()));
            }
        }
        if changed.is_empty() {
            return Ok(());
        }
        let blobs = job.git.blobs(changed.iter().filter_map(|(_, old)| old.as_ref()))?;
        let mut overlapping = Vec::new();
        let fill = |draft: &mut Draft<'_>| {
            let mut conversions = Conversions::at(job.repo)?;
            overlapping.clear();
            for (path, old) in &changed {
                let offered = blobs
                    .file(old.as_ref())
                    .map(|old| conversions.for_disk(path, old))
                    .transpose()?;
                let sides = [offered, draft.current(path)?, private.read(path)?];
                match merge_path(&mut conversions, path, sides.each_ref().map(Option::as_ref))? {
                    Merged::Clean(file) => draft.set(path, file.as_ref())?,
                    Merged::Overlap => overlapping.push(path),
                }
            }
            if draft.changes().is_empty() {
                return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
            }
            let label = "changes by the commit's hooks";
            Ok(Filled::Commit(Operation::new(Kind::Edit, label, job.repo, &job.request.caller)))
        };
        let paths = changed.iter().map(|(path, _)| path.to_vec()).collect();
        transact(job.request, job.repo, paths, &ApplyOptions::new(), || blake3::hash(&[]), fill)?;
        if !overlapping.is_empty() {
            job.request.caller.tell(&format!(
                "the hooks' changes of {} overlap newer changes, so those files were left as they are",
                some_of(overlapping)
            ));
        }
        Ok(())
    }
}
