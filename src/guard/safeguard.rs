//! A checkpoint before a command that may discard work, and the record of what it then did.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::barrier::{Caller, Section};
use crate::git::{Depth, ObjectId, Repository, Restaging, Status, StatusEntry, is_within};
use crate::history::checkpoint::capture::{self, Scope};
use crate::history::checkpoint::{CheckpointRecord, Extent, commits};
use crate::history::committed;
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::store::content::{Batch, Pin};
use crate::store::log;
use crate::store::operation::{Change, Kind, Mark, Operation};
use crate::{Error, Result};

/// What a change of an uncommitted file by this command means.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Meaning {
    /// The content is gone, and the user is told how to get it back.
    #[default]
    Discarded,
    /// The command is meant to move or rewrite it. Only an ignored file's loss is news.
    Expected,
    /// The content is in a stash.
    Stashed,
    /// A commit's hooks may format what is staged, but not touch anything else.
    Formatted,
}

pub(crate) struct Safeguard {
    repo: RepoPaths,
    pub(crate) record: CheckpointRecord,
    pub(crate) status: Status,
    is_saved: bool,
    /// Whether the command may write into ignored folders that were too large to look into.
    may_bring_files: bool,
    /// Held throughout, so that recording the outcome never has to wait for a collection.
    pin: Pin,
}

/// How to read the command's outcome.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) meaning: Meaning,
    /// Whether files that were clean and are not any more are the actor's work.
    pub(crate) creates: bool,
    pub(crate) marks: Vec<Mark>,
}

impl Safeguard {
    /// An error means that the command must not run.
    pub(crate) fn take(
        repo: &RepoPaths,
        git: &Repository,
        section: &Section<'_>,
        label: &str,
        scope: &Scope,
        always: bool,
    ) -> Result<Self> {
        let refuse = |error: Error| {
            Error::new(
                error.kind(),
                format!("no checkpoint could be saved, so nothing was run: {error}"),
                error.hint(),
            )
        };
        let captured = capture::take(repo, git, section.caller(), label, scope, section.wait())
            .map_err(refuse)?;
        let CheckpointRecord { files, staged, refs, .. } = &captured.record;
        let is_saved = always || !(files.is_empty() && staged.is_empty() && refs.is_empty());
        tracing::info!(id = %captured.record.id, files = files.len(), refs = refs.len(), is_saved, "checkpoint");
        if is_saved {
            captured.record.save(repo).map_err(refuse)?;
        }
        Ok(Self {
            repo: repo.clone(),
            record: captured.record,
            status: captured.status,
            is_saved,
            may_bring_files: scope.ignored_entries > 0,
            pin: captured.pin,
        })
    }

    /// Records what has changed and says how to get it back. `git` must work after the command. The
    /// command's own outcome stands whatever happens here, and so does the checkpoint.
    pub(crate) fn conclude(
        mut self,
        git: &Repository,
        caller: &Caller,
        kind: Kind,
        effects: Effects,
    ) {
        if let Err(error) = self.record_outcome(git, caller, kind, effects) {
            let id = self.record.id;
            let way_back = if self.is_saved {
                format!("; `interlock checkpoint restore {id}` brings back what was there")
            } else {
                String::new()
            };
            caller.tell(&format!(
                "what the command changed could not be recorded: {error}{way_back}"
            ));
        }
        drop(self.pin);
        crate::guard::tidy_up(&self.repo, caller);
    }

    fn record_outcome(
        &mut self,
        git: &Repository,
        caller: &Caller,
        kind: Kind,
        effects: Effects,
    ) -> Result<()> {
        let repo = &self.repo.clone();
        let had_refs = !self.record.refs.is_empty();
        commits::keep_the_lost(repo, git, &mut self.record)?;
        let tree_is_gone = !repo.root().exists();
        let mut batch = Batch::new(&repo.shared);
        let mut changes = Vec::new();
        for (path, before) in &self.record.files {
            let after = batch.add_found(path, &repo.open(path)?)?;
            if after != *before {
                changes.push(Change { path: path.clone(), before: *before, after });
            }
        }
        let mut staging = if tree_is_gone { Vec::new() } else { self.lost_staging(git)? };
        let lost = self.lost_paths(&changes, &staging, effects.meaning);
        let is_needed = kind == Kind::Bulk
            || !(changes.is_empty() && staging.is_empty() && self.record.refs.is_empty());
        // For an unnamed user only so that an undo is whole, and so that work gets its owners back.
        let is_wanted =
            is_needed || caller.actor.is_some() || effects.marks.contains(&Mark::Revives);
        if effects.creates && !tree_is_gone && is_wanted {
            let depth = if self.record.extent == Extent::Everything {
                Depth::Untracked
            } else {
                Depth::Tracked
            };
            let now = git.status(depth)?;
            let is_newly_staged = |file: &&StatusEntry| {
                file.is_staged()
                    && !self.status.file(&file.path).is_some_and(StatusEntry::is_staged)
            };
            let staged = |file: &StatusEntry| Restaging {
                path: file.path.clone(),
                before: Vec::from_iter(file.head.clone()),
                after: file.index.clone(),
            };
            staging.extend(now.files.iter().filter(is_newly_staged).map(staged));
            changes.extend(self.new_work(git, &now, &mut batch)?);
            changes.sort_by(|one, other| one.path.cmp(&other.path));
        }
        batch.commit()?;

        let mut operation = Operation {
            changes,
            marks: effects.marks,
            ..Operation::new(kind, &self.record.label, repo, caller)
        };
        operation.worktree.clone_from(&self.record.worktree);
        if !staging.is_empty() {
            operation.marks.push(Mark::Restaged(staging));
        }
        if self.is_saved && is_needed {
            operation.marks.push(Mark::Checkpoint(self.record.id));
        }
        // One that holds the uncommitted files stays, also if the command left them alone.
        let holds_work = self.record.extent > Extent::Nothing && !self.record.files.is_empty();
        if self.is_saved && (is_needed || holds_work) {
            had_refs.then(|| self.record.save(repo)).transpose()?;
        } else if self.is_saved {
            CheckpointRecord::remove(repo, self.record.id)?;
        }
        if !(operation.changes.is_empty()
            && operation.marks.iter().all(|mark| *mark == Mark::Revives))
        {
            log::append(&repo.shared, &operation)?;
        }

        let loses_commits = effects.meaning == Meaning::Discarded && !self.record.refs.is_empty();
        let what = [
            (!lost.is_empty()).then(|| format!("uncommitted content in {}", some_of(&lost))),
            loses_commits.then(|| {
                format!(
                    "commits of {}",
                    some_of(BTreeSet::from_iter(self.record.refs.iter().map(|(name, _)| name)))
                )
            }),
        ];
        if what.iter().any(Option::is_some) {
            let way_back = if tree_is_gone {
                // Anywhere else, a restore would take the place of that checkout's own work.
                let (top, id) = (crate::printable::pasteable(repo.root()), self.record.id);
                let head = self.record.head.as_ref().map_or("HEAD", ObjectId::as_str);
                format!(
                    "git worktree add --detach {top} {head:.12} && interlock -C {top} checkpoint restore {id}"
                )
            } else {
                format!("interlock undo {}", operation.id)
            };
            caller.tell(&format!(
                "discarded {}; `{way_back}` brings it back",
                what.into_iter().flatten().collect::<Vec<_>>().join(" and ")
            ));
        }
        self.tell_what_was_lost_unsaved(git, caller);
        Ok(())
    }

    fn tell_what_was_lost_unsaved(&self, git: &Repository, caller: &Caller) {
        const CLOCK_TICK: Duration = Duration::from_millis(10);
        let has_folders = self.record.skipped.iter().any(|path| path.ends_with(b"/"));
        let head = self.record.head.as_ref().filter(|_| has_folders && self.may_bring_files);
        let brought =
            head.and_then(|head| git.changes_between(head, "HEAD").ok()).unwrap_or_default();
        self.record.tell_skipped(caller, |path| match self.repo.file(path).symlink_metadata() {
            Ok(folder) if folder.is_dir() => {
                brought.iter().any(|change| change.old.is_none() && is_within(&change.path, path))
            }
            found => !found
                .and_then(|file| file.modified())
                .is_ok_and(|changed| changed + CLOCK_TICK < self.record.id.time()),
        });
    }

    /// The staged entries that are neither in the index any more nor committed.
    fn lost_staging(&self, git: &Repository) -> Result<Vec<Restaging>> {
        if self.record.staged.is_empty() {
            return Ok(Vec::new());
        }
        let index = git.index()?;
        let lost = self.record.staged.iter().filter(|(path, entries)| index.at(path) != entries);
        Ok(lost
            .map(|(path, before)| Restaging {
                path: path.clone(),
                before: before.clone(),
                after: index.at(path).to_vec(),
            })
            .collect())
    }

    fn lost_paths(
        &self,
        changes: &[Change],
        staging: &[Restaging],
        meaning: Meaning,
    ) -> BTreeSet<Vec<u8>> {
        let counts = |path: &[u8]| match (meaning, self.status.file(path)) {
            (Meaning::Stashed, _) => false,
            (Meaning::Discarded, _) | (_, None) => true,
            (Meaning::Expected, Some(_)) => false,
            (Meaning::Formatted, Some(file)) => file.is_unstaged,
        };
        let on_disk = changes.iter().filter(|change| {
            change.before.is_some_and(|before| {
                change.after.is_none_or(|after| !after.has_content_of(&before))
            })
        });
        // Unstaging loses nothing that the file itself still holds.
        let only_staged = |change: &&Restaging| {
            meaning == Meaning::Discarded
                && !change.before.is_empty()
                && self
                    .status
                    .file(&change.path)
                    .is_some_and(|file| file.is_unstaged && file.index.len() == 1)
        };
        let paths = on_disk
            .map(|change| &change.path[..])
            .filter(|path| counts(path))
            .chain(staging.iter().filter(only_staged).map(|change| &change.path[..]));
        paths.map(<[u8]>::to_vec).collect()
    }

    /// The files that were clean before the command, and are not now.
    fn new_work(
        &self,
        git: &Repository,
        now: &Status,
        batch: &mut Batch<'_>,
    ) -> Result<Vec<Change>> {
        let is_new = |file: &&StatusEntry| {
            !file.is_submodule()
                && self.status.file(&file.path).is_none()
                && self.record.version(&file.path).is_none()
        };
        let files: Vec<&StatusEntry> = now.files.iter().filter(is_new).collect();
        let committed = committed::save(&self.repo, git, &files, batch)?;
        let mut changes = Vec::new();
        for (file, before) in files.into_iter().zip(committed) {
            let after = batch.add_found(&file.path, &self.repo.open(&file.path)?)?;
            if before != after {
                changes.push(Change { path: file.path.to_vec(), before, after });
            }
        }
        Ok(changes)
    }
}
