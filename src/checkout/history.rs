//! Checkpoints, commits, undo and the history.

use std::path::Path;
use std::time::Duration;

use super::Checkout;
use super::ids::Named;
use crate::barrier::{Guard, Level, Request, default_wait};
use crate::git::Config;
use crate::guard::tools;
use crate::history::checkpoint::{self, CheckpointRecord, restore};
use crate::history::undo::{Choice, Undo};
use crate::history::way_back::Undone;
use crate::history::{self, events, reports, show};
use crate::repo::paths::RepoPaths;
use crate::store::log::Query;
use crate::store::operation::{self, Id, Kind};
use crate::workers::land::undo::Landed;
use crate::{
    BlamedLine, Checkpoint, CheckpointOptions, Collected, Commit, CommitOptions, Error, ErrorKind,
    Event, FileChange, Follower, HistoryOptions, Options, Preview, Receipt, RestoreOptions,
    RestoreReport, Restored, Result, Shown, Uncommitted, UndoOptions, commit, printable, workers,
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
            .map(|preview| preview.diff)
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
        let Preview { files, .. } = restore::preview(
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

    /// Reverts the caller's last operation, or those that `options` choose, and keeps everyone's
    /// later changes.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict) if a later change overlaps it,
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is none, and those of [`apply`](Self::apply).
    pub fn undo(&self, options: UndoOptions) -> Result<Receipt> {
        match self.revert(&options, false)? {
            Undone::Receipt(receipt) => Ok(receipt),
            Undone::Preview(_) => unreachable!("it is no dry run"),
        }
    }

    /// What [`undo`](Self::undo) would do. It changes nothing.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn preview_undo(&self, options: UndoOptions) -> Result<Preview> {
        match self.revert(&options, true)? {
            Undone::Preview(preview) => Ok(preview),
            Undone::Receipt(_) => unreachable!("it is a dry run"),
        }
    }

    fn revert(&self, options: &UndoOptions, is_dry_run: bool) -> Result<Undone> {
        let request = &self.patient(Level::Edit, options.wait, "undo")?;
        tools::command::catch_up(request);
        let repo = &RepoPaths::find_history(&self.path)?;
        if repo.has_files() {
            // A dead apply may be the operation that is meant.
            drop(Guard::enter(request.edit_of([]))?);
        }
        let can_be_undone = |one: &Named| matches!(one, Named::Operation(_) | Named::Worker(_));
        let choice = match &options.id {
            Some(id) => match self.lookup(repo, id, can_be_undone)? {
                Some(Named::Operation(operation)) => match Landed::of_operation(&operation) {
                    Some(landed) if operation.kind == Kind::Land => {
                        return landed.undo(&self.registry()?, is_dry_run);
                    }
                    _ => Choice::Operation(operation),
                },
                Some(Named::Worker(id)) => {
                    let registry = self.registry()?;
                    return Landed::of_worker(&registry, id)?.undo(&registry, is_dry_run);
                }
                Some(other) => return Err(other.cannot_be_undone()),
                None => return Err(operation::unknown("operation with the id", id, "history")),
            },
            None if options.actor.is_none() && options.since.is_none() => Choice::Last,
            None => Choice::Steps {
                actor: options.actor.clone(),
                since: options.since.as_ref().map(|when| self.start(repo, when)).transpose()?,
            },
        };
        Undo { request, repo, choice, skip_conflicts: options.skip_conflicts, is_dry_run }.run()
    }

    /// Makes the files and folders in `options` what they were at the moment `when`, as far as that
    /// was recorded. It is an id, a duration such as `20m`, or a time such as `14:05`. The index and
    /// all other files stay as they are.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for a file of which no version is known,
    /// [`Owned`](crate::ErrorKind::Owned) if a named actor would discard another's changes,
    /// [`Usage`](crate::ErrorKind::Usage) without a path, and those of [`apply`](Self::apply).
    pub fn restore_at(&self, when: &str, options: RestoreOptions) -> Result<Restored> {
        if options.paths.is_empty() {
            let hint = "Name the files or folders, or `.` for all.";
            return Err(Error::new(ErrorKind::Usage, "there is no path to restore", hint));
        }
        let request = self.patient(Level::Edit, options.wait, "restore")?;
        tools::command::catch_up(&request);
        let moment = self.moment(&RepoPaths::find(&self.path)?, when)?;
        history::restore::run(&request, moment, &options)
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
        self.history_with(HistoryOptions::new())
    }

    /// Like [`history`](Self::history), with filters. With a limit, its time does not grow with the
    /// length of the history.
    ///
    /// # Errors
    ///
    /// Also [`Invalid`](crate::ErrorKind::Invalid) for a moment that is neither an id nor a time.
    pub fn history_with(&self, options: HistoryOptions) -> Result<Vec<Event>> {
        let repo = RepoPaths::find_history(&self.path)?;
        events::list(&repo, &self.query(&repo, &options)?, options.limit)
    }

    /// The same events, and then each one that happens.
    ///
    /// # Errors
    ///
    /// As [`history_with`](Self::history_with).
    pub fn follow_history(&self, options: HistoryOptions) -> Result<Follower> {
        let repo = RepoPaths::find_history(&self.path)?;
        let query = self.query(&repo, &options)?;
        Follower::start(repo, query, options.limit)
    }

    fn query(&self, repo: &RepoPaths, options: &HistoryOptions) -> Result<Query> {
        Ok(Query {
            paths: self
                .request(Level::Edit, Options::new())
                .files_below_top(repo, &options.paths)?,
            actor: options.actor.clone(),
            since: options.since.as_ref().map(|when| self.start(repo, when)).transpose()?,
            ..Query::default()
        })
    }

    /// The operation, checkpoint, kept copy, plan or worker with this id. Here and wherever an id is
    /// asked for, a prefix is enough if no other id has it.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an id that is unknown or ambiguous.
    pub fn show(&self, id: &str) -> Result<Shown> {
        let (repo, caller) = (&RepoPaths::find_history(&self.path)?, &self.caller);
        match self.lookup(repo, id, |_| true)? {
            Some(Named::Operation(operation)) => show::operation(repo, caller, *operation),
            Some(Named::Checkpoint(id)) => show::checkpoint(repo, caller, id),
            Some(Named::Kept(copy, displacer)) => show::kept_copy(repo, copy, *displacer),
            Some(Named::Plan(id)) => show::plan(repo, caller, id),
            Some(Named::Worker(id)) => self.show_worker(id),
            None => Err(operation::unknown("id", id, "history")),
        }
    }

    fn show_worker(&self, id: Id) -> Result<Shown> {
        let (registry, worker) = (self.registry()?, self.worker(&id.to_string())?);
        let changes = workers::diff::stat(&registry, &worker.id)
            .and_then(|files| Ok((files, workers::diff::of(&registry, &worker.id)?)));
        let (files, diff) = match changes {
            // It works in place, or its worktree is gone.
            Err(error) if error.kind() == ErrorKind::Invalid => {
                self.caller.tell(&error.to_string());
                Default::default()
            }
            changes => changes?,
        };
        let event =
            Event::bare(id, "worker", Some(worker.name), printable::command_line(worker.command));
        let files = files.into_iter().map(FileChange::in_git).collect();
        Ok(Shown { event: Event { files, commit: worker.commit, ..event }, diff })
    }

    /// The uncommitted lines of a file, each with its owner. A relative path starts where this
    /// checkout does.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if it is no file, and
    /// [`Usage`](crate::ErrorKind::Usage) outside Git.
    pub fn blame(&self, file: impl AsRef<Path>) -> Result<Vec<BlamedLine>> {
        reports::blame(&self.request(Level::Edit, Options::new()), file.as_ref())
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
        let repo = RepoPaths::find(&self.path)?;
        let collected = crate::guard::collect(&repo, &self.caller, limit)?;
        crate::side::pool::remove_idle(&repo)?;
        let workers = crate::workers::retention::collect(&self.registry()?)?;
        Ok(Collected { dropped: collected.dropped + workers, ..collected })
    }

    /// A request that waits, also where it is an edit.
    pub(crate) fn patient(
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
