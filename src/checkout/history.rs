//! Checkpoints, commits, undo and the history.

use std::time::Duration;

use super::Checkout;
use crate::barrier::{Level, Request, default_wait};
use crate::git::Config;
use crate::guard::tools;
use crate::history::checkpoint::{self, CheckpointRecord, restore};
use crate::history::{reports, undo};
use crate::repo::paths::RepoPaths;
use crate::{
    Checkpoint, CheckpointOptions, Collected, Commit, CommitOptions, Event, Options, Receipt,
    RestoreOptions, RestoreReport, Result, Uncommitted, UndoOptions, commit,
};

impl Checkout {
    /// Saves what is staged, unstaged and untracked, with exact bytes and modes, and small ignored
    /// files such as `.env`. It suspends no edit.
    ///
    /// # Errors
    ///
    /// [`Usage`](crate::ErrorKind::Usage) outside Git, or if the checkpoint cannot be written.
    pub fn save_checkpoint(&self, options: CheckpointOptions) -> Result<Checkpoint> {
        let request = self.patient(Level::Edit, None, "checkpoint save")?;
        let repo = RepoPaths::find(&self.path)?;
        let saved = checkpoint::save(&request, &options)?;
        crate::guard::tidy_up(&repo, &self.caller);
        Ok(saved)
    }

    /// This working tree's checkpoints, and those of worktrees that are gone. Oldest first.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        checkpoint::list(&RepoPaths::find_history(&self.path)?, &self.caller)
    }

    /// The diff from the files as they are now to the checkpoint, in the files' own bytes.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an unknown id.
    pub fn checkpoint_diff(&self, id: &str) -> Result<Vec<u8>> {
        restore::preview(&self.patient(Level::Edit, None, "checkpoint diff")?, id, &[])
            .map(|(_, diff)| diff)
    }

    /// Puts the files and the index back as the checkpoint has them, whole or not at all, after
    /// saving another checkpoint. It is a bulk change. HEAD stays where it is.
    ///
    /// # Errors
    ///
    /// [`Owned`](crate::ErrorKind::Owned) if a named actor would discard another's changes, and
    /// those of [`bulk_with`](Self::bulk_with) and [`apply`](Self::apply).
    pub fn restore_checkpoint(&self, id: &str, options: RestoreOptions) -> Result<RestoreReport> {
        if !options.dry_run {
            return restore::run(
                &self.patient(Level::Deep, options.wait, "checkpoint restore")?,
                id,
                &options.paths,
            );
        }
        let (files, _) = restore::preview(
            &self.patient(Level::Edit, options.wait, "checkpoint restore --dry-run")?,
            id,
            &options.paths,
        )?;
        Ok(RestoreReport { id: None, checkpoint: None, files, refs: Vec::new() })
    }

    /// Drops a checkpoint, pinned or not. Its content goes with the next collection.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an unknown id.
    pub fn drop_checkpoint(&self, id: &str) -> Result<()> {
        let repo = RepoPaths::find_history(&self.path)?;
        CheckpointRecord::remove(&repo, CheckpointRecord::load(&repo, id)?.id)
    }

    /// Reverts the caller's last operation, and keeps everyone's later changes.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict) if a later change overlaps it,
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is none, and those of [`apply`](Self::apply).
    pub fn undo(&self, options: UndoOptions) -> Result<Receipt> {
        let request = self.patient(Level::Edit, options.wait, "undo")?;
        tools::command::catch_up(&request);
        undo::run(&request, &options.which)
    }

    /// Commits the caller's changes, down to its own lines of a shared file, on top of HEAD. Hooks
    /// print to this process's standard error.
    ///
    /// # Errors
    ///
    /// [`Stale`](crate::ErrorKind::Stale) if someone has switched branch since those changes,
    /// [`Conflict`](crate::ErrorKind::Conflict) if they rewrite another's uncommitted lines,
    /// [`Owned`](crate::ErrorKind::Owned) during another's merge or rebase,
    /// [`HookFailed`](crate::ErrorKind::HookFailed), and [`Invalid`](crate::ErrorKind::Invalid) if
    /// there is nothing to commit.
    pub fn commit(&self, message: impl AsRef<[u8]>, options: CommitOptions) -> Result<Commit> {
        let request = self.patient(Level::Edit, options.wait, "commit")?;
        tools::command::catch_up(&request);
        commit::run(&request, message.as_ref(), &options)
    }

    /// Who did what in this working tree, oldest first.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn history(&self) -> Result<Vec<Event>> {
        reports::history(&RepoPaths::find_history(&self.path)?)
    }

    /// The files that differ from HEAD, and whose the differences are. Empty outside Git.
    ///
    /// # Errors
    ///
    /// If Git or the state cannot be read.
    pub fn uncommitted(&self) -> Result<Vec<Uncommitted>> {
        reports::uncommitted(&RepoPaths::find(&self.path)?)
    }

    /// Drops what has outlived its retention, in all worktrees. Writers do this by themselves.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) if content is being saved the whole time.
    pub fn gc(&self) -> Result<Collected> {
        self.collect(None)
    }

    /// As [`gc`](Self::gc), with a limit in bytes in place of the setting `interlock.retentionSize`.
    ///
    /// # Errors
    ///
    /// As [`gc`](Self::gc).
    pub fn gc_within(&self, max_size: u64) -> Result<Collected> {
        self.collect(Some(max_size))
    }

    fn collect(&self, limit: Option<u64>) -> Result<Collected> {
        // Content first, since that makes room on a full disk for the workers' database.
        let collected = crate::guard::collect(&RepoPaths::find(&self.path)?, &self.caller, limit)?;
        let workers = crate::workers::retention::collect(&self.registry()?)?;
        Ok(Collected { dropped: collected.dropped + workers, ..collected })
    }

    /// A request that waits, also where it is an edit.
    pub(super) fn patient(
        &self,
        level: Level,
        wait: Option<Duration>,
        label: &str,
    ) -> Result<Request> {
        let wait = wait.map_or_else(
            || default_wait(&Config::of(RepoPaths::find(&self.path)?.chain.own())?),
            Ok,
        )?;
        Ok(self.request(level, Options::new().wait(wait).label(label)))
    }
}
