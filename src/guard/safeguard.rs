//! A checkpoint before a command that may discard work, and the record of what it then did.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::losses::{Losses, Meaning};
use crate::barrier::{Caller, Section};
use crate::git::{
    Depth, ObjectId, RefName, Repository, Restaging, Speller, Status, StatusEntry, is_within,
};
use crate::history::checkpoint::capture::{self, Captured, Scope};
use crate::history::checkpoint::commits::{self, Before, Dropped};
use crate::history::checkpoint::links::Links;
use crate::history::checkpoint::{CheckpointRecord, Extent};
use crate::history::committed;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::store::content::{Batch, Pin};
use crate::store::log::{self, Bookmark};
use crate::store::operation::{Change, How, Kind, Mark, Operation, Taking};
use crate::{Error, Result};

pub(crate) struct Safeguard {
    pub(crate) repo: RepoPaths,
    pub(crate) captured: Captured,
    pub(crate) scope: Scope,
    /// The log's end before the command.
    pub(crate) log: Bookmark,
    is_saved: bool,
    wait: Option<Duration>,
}

/// How to read the command's outcome.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) meaning: Meaning,
    /// Whether files that were clean and are not any more are the actor's work.
    pub(crate) creates: bool,
    /// Whether edits went on, so that what has changed in a file is not the command's doing.
    pub(crate) beside_edits: bool,
    /// Whether the user is in another checkout than the one that has the record.
    pub(crate) is_elsewhere: bool,
    /// Whether the user is to hear of ignored files that are lost.
    pub(crate) tells_user: bool,
    /// Where the caller has worked that out already.
    pub(crate) dropped: Option<Dropped>,
    /// A stash that the command has made.
    pub(crate) stash: Option<ObjectId>,
    pub(crate) marks: Vec<Mark>,
}

fn refusal(error: Error) -> Error {
    let message = format!("no checkpoint could be saved, so nothing was run: {error}");
    Error::new(error.kind(), message, error.hint())
}

impl Safeguard {
    /// Stores the content, and no record of it yet. An error means that the command must not run.
    pub(crate) fn capture(
        repo: &RepoPaths,
        git: &Repository,
        section: &Section<'_>,
        label: &str,
        scope: Scope,
    ) -> Result<Self> {
        let (log, wait) = (Bookmark::now(&repo.shared), section.wait());
        let captured =
            capture::take(repo, git, section.caller(), label, &scope, wait).map_err(refusal)?;
        Ok(Self { repo: repo.clone(), captured, scope, log, is_saved: false, wait })
    }

    /// The same, with the record saved: `always`, or if it holds anything.
    pub(crate) fn take(
        repo: &RepoPaths,
        git: &Repository,
        section: &Section<'_>,
        label: &str,
        scope: Scope,
        always: bool,
    ) -> Result<Self> {
        let mut safeguard = Self::capture(repo, git, section, label, scope)?;
        if always || safeguard.holds_files() || !safeguard.captured.record.refs.is_empty() {
            safeguard.save()?;
        }
        Ok(safeguard)
    }

    pub(crate) fn holds_files(&self) -> bool {
        let Captured { record, links, .. } = &self.captured;
        let holds_staging = self.scope.uncommitted && !record.staged.is_empty();
        holds_staging || links.is_some() || !record.files.is_empty()
    }

    pub(crate) fn save(&mut self) -> Result<()> {
        let CheckpointRecord { id, files, refs, .. } = &self.captured.record;
        tracing::info!(%id, files = files.len(), refs = refs.len(), "checkpoint");
        self.captured.record.save(&self.repo).map_err(refusal)?;
        self.is_saved = true;
        Ok(())
    }

    /// For a command that has not run.
    pub(crate) fn cancel(self) {
        if self.is_saved {
            let _ = CheckpointRecord::remove(&self.repo, self.captured.record.id);
        }
        self.captured.links.into_iter().for_each(Links::remove);
    }

    /// For a command that is about to be rolled back. The checkpoint stays, and nothing is logged.
    pub(crate) fn keep(&mut self, caller: &Caller) -> Result<()> {
        let unsaved = self.keep_linked_files()?;
        self.captured.record.tell_skipped(caller, |path| unsaved.contains(path));
        self.captured.links.take().into_iter().for_each(Links::remove);
        if !self.is_saved {
            return Ok(());
        }
        self.captured.record.refs.clear();
        match self.holds_files() || self.captured.record.extent > Extent::Nothing {
            true => self.captured.record.save(&self.repo),
            false => CheckpointRecord::remove(&self.repo, self.captured.record.id),
        }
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
            let id = self.captured.record.id;
            let way_back = if self.is_saved {
                format!("; `interlock checkpoint restore {id}` brings back what was there")
            } else {
                String::new()
            };
            caller.tell(&format!(
                "what the command changed could not be recorded: {error}{way_back}"
            ));
        }
        match self.captured.pin.take().map(drop) {
            Some(()) if self.repo.has_files() => crate::guard::tidy_up(&self.repo, caller),
            Some(()) => {
                _ = crate::guard::collect_if_due(&self.repo, false)
                    .inspect(|notice| caller.tell(notice))
            }
            None => {}
        }
    }

    /// The Git directory that has the refs now. A removed worktree's has gone.
    fn git_dir(&self) -> Option<&Path> {
        self.repo
            .git_dir
            .as_deref()
            .filter(|git_dir| git_dir.exists())
            .or(self.repo.common_dir.as_deref())
    }

    fn keep_linked_files(&mut self) -> Result<BTreeSet<Vec<u8>>> {
        let Captured { record, links, .. } = &mut self.captured;
        links.as_ref().map_or(Ok(BTreeSet::new()), |links| links.keep_the_lost(&self.repo, record))
    }

    fn find_dropped(&self, git: &Repository) -> Result<Dropped> {
        let tips = &self.captured.record.refs;
        let Some(git_dir) = self.git_dir().filter(|_| !tips.is_empty()) else {
            return Ok(Dropped::default());
        };
        let before = Before { tips, log: self.log, holds_head: true };
        before.dropped(git, git_dir, &self.scope.refs.read(git, git_dir)?)
    }

    fn record_outcome(
        &mut self,
        git: &Repository,
        caller: &Caller,
        kind: Kind,
        mut effects: Effects,
    ) -> Result<()> {
        let repo = &self.repo.clone();
        let unsaved = self.keep_linked_files()?;
        let dropped = effects.dropped.take().map_or_else(|| self.find_dropped(git), Ok)?;
        let tree_is_gone = !repo.root().exists();
        let mut staging = if tree_is_gone { Vec::new() } else { self.lost_staging(git)? };
        let has_news = !(dropped.lost.is_empty() && staging.is_empty() && effects.marks.is_empty());
        if has_news && self.captured.pin.is_none() {
            self.captured.pin = Some(Pin::hold(repo, self.wait)?);
        }
        let had_refs = !self.captured.record.refs.is_empty();
        commits::keep_the_lost(repo, git, &mut self.captured.record, &dropped)?;

        let (mut batch, mut changes) = (Batch::new(&repo.shared), Vec::new());
        let unsaved_staging = staging.iter_mut().map(|change| (&change.path, &mut change.before));
        capture::store_staged(git, &mut batch, unsaved_staging.collect())?;
        let Captured { record, status, .. } = &self.captured;
        let mut speller = Speller::new(repo.chain.own());
        for (path, before) in record.files.iter().filter(|_| !effects.beside_edits) {
            let after = batch.add_found(path, &speller.open(repo, path)?)?;
            if after != *before {
                changes.push(Change { path: path.clone(), before: *before, after });
            }
        }
        let is_needed = kind == Kind::Bulk
            || !(changes.is_empty() && staging.is_empty() && record.refs.is_empty());
        // For an unnamed user only so that an undo is whole, and so that work gets its owners back.
        let is_wanted =
            is_needed || caller.actor.is_some() || effects.marks.contains(&Mark::Revives);
        let lost_staging = staging.len();
        if effects.creates && !tree_is_gone && is_wanted && record.extent > Extent::Nothing {
            let depth =
                if record.extent == Extent::Everything { Depth::Untracked } else { Depth::Tracked };
            let now = git.status(depth)?;
            let is_newly_staged = |file: &&StatusEntry| {
                self.scope.staging
                    && file.is_staged()
                    && !status.file(&file.path).is_some_and(StatusEntry::is_staged)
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
        let losses = Losses {
            repo,
            git,
            checkpoint: record,
            status,
            meaning: effects.meaning,
            stash: effects.stash.as_ref(),
        };
        let lost = losses.among(&changes, &staging[..lost_staging]);

        let ignored = lost.iter().filter(|path| effects.tells_user && status.file(path).is_none());
        let taking =
            |path: &Vec<u8>| Taking { from: None, how: How::Discarded, path: path.clone() };
        effects.marks.extend(
            Some(ignored.map(taking).collect::<Vec<_>>())
                .filter(|all| !all.is_empty())
                .map(Mark::Took),
        );
        let mut operation = Operation {
            changes,
            marks: effects.marks,
            ..Operation::new(kind, &record.label, repo, caller)
        };
        operation.worktree.clone_from(&record.worktree);
        if !staging.is_empty() {
            operation.marks.push(Mark::Restaged(staging));
        }
        let has_checkpoint = (self.is_saved && is_needed) || !record.refs.is_empty();
        // One that holds the uncommitted files stays, also if the command left them alone.
        let holds_work =
            self.is_saved && record.extent > Extent::Nothing && !record.files.is_empty();
        if has_checkpoint {
            operation.marks.push(Mark::Checkpoint(record.id));
        }
        if has_checkpoint || holds_work {
            had_refs.then(|| record.save(repo)).transpose()?;
        } else if self.is_saved {
            CheckpointRecord::remove(repo, record.id)?;
        }
        if !(operation.changes.is_empty()
            && operation.marks.iter().all(|mark| *mark == Mark::Revives))
        {
            log::append(&repo.shared, &operation)?;
        }

        // A remote-tracking ref only follows what the remote has done.
        let is_news = |name: &&RefName| effects.meaning == Meaning::Discarded && !name.is_remote();
        let refs: BTreeSet<_> = record.refs.iter().map(|(name, _)| name).filter(is_news).collect();
        let what = [
            (!lost.is_empty()).then(|| format!("uncommitted content in {}", some_of(&lost))),
            (!refs.is_empty() && dropped.has_commits)
                .then(|| format!("commits of {}", some_of(refs))),
        ];
        if what.iter().any(Option::is_some) {
            let what = what.into_iter().flatten().collect::<Vec<_>>().join(" and ");
            let way_back = self.way_back(&operation, effects.is_elsewhere);
            caller.tell(&format!("discarded {what}; `{way_back}` brings it back"));
        }
        if !effects.beside_edits {
            self.tell_what_was_lost_unsaved(git, caller, &unsaved, &operation.changes);
        }
        self.captured.links.take().into_iter().for_each(Links::remove);
        Ok(())
    }

    fn way_back(&self, operation: &Operation, is_elsewhere: bool) -> String {
        let (repo, record) = (&self.repo, &self.captured.record);
        let top = printable::pasteable(repo.root());
        match &repo.git_dir {
            // Anywhere else, a restore would take the place of that checkout's own work.
            _ if !repo.root().exists() => {
                let (head, id) = (record.head.as_ref().map_or("HEAD", ObjectId::as_str), record.id);
                format!(
                    "git worktree add --detach {top} {head:.12} && interlock -C {top} checkpoint restore {id}"
                )
            }
            Some(git_dir) if !repo.has_files() => {
                format!("interlock -C {} undo {}", printable::pasteable(git_dir), operation.id)
            }
            _ if is_elsewhere => format!("interlock -C {top} undo {}", operation.id),
            _ => format!("interlock undo {}", operation.id),
        }
    }

    /// `unsaved` is what the links have told. Of the rest, only the traces can be seen.
    fn tell_what_was_lost_unsaved(
        &self,
        git: &Repository,
        caller: &Caller,
        unsaved: &BTreeSet<Vec<u8>>,
        changes: &[Change],
    ) {
        const CLOCK_TICK: Duration = Duration::from_millis(10);
        let Captured { record, links, .. } = &self.captured;
        let linked = links.as_ref().map(Links::groups).unwrap_or_default();
        let has_folders =
            record.skipped.iter().any(|path| path.ends_with(b"/") && !linked.contains(&path[..]));
        let head = record.head.as_ref().filter(|_| has_folders && self.scope.ignored_entries > 0);
        let has_moved = |head: &&ObjectId| {
            self.git_dir().is_some_and(|git_dir| {
                git.head_commit(git_dir).ok().flatten().as_ref() != Some(head)
            })
        };
        let committed = head
            .filter(has_moved)
            .and_then(|head| git.changes_between(head, "HEAD").ok())
            .unwrap_or_default();
        let committed =
            committed.iter().filter(|change| change.old.is_none()).map(|change| &change.path[..]);
        let staged =
            changes.iter().filter(|change| change.before.is_none()).map(|change| &change.path[..]);
        let brought: Vec<&[u8]> =
            committed.chain(staged).filter(|path| record.version(path).is_none()).collect();
        record.tell_skipped(caller, |path| match self.repo.file(path).symlink_metadata() {
            _ if linked.contains(path) => unsaved.contains(path),
            Ok(folder) if folder.is_dir() => brought.iter().any(|brought| is_within(brought, path)),
            found => !found
                .and_then(|file| file.modified())
                .is_ok_and(|changed| changed + CLOCK_TICK < record.id.time()),
        });
    }

    /// The staged entries that are not in the index any more.
    fn lost_staging(&self, git: &Repository) -> Result<Vec<Restaging>> {
        let staged = &self.captured.record.staged;
        if staged.is_empty() {
            return Ok(Vec::new());
        }
        let index = git.index_of(&Vec::from_iter(staged.iter().map(|(path, _)| path)))?;
        Ok(staged
            .iter()
            .filter_map(|(path, before)| Some(index.restaging(path, before)?.reversed()))
            .collect())
    }

    /// The files that were clean before the command, and are not now.
    fn new_work(
        &self,
        git: &Repository,
        now: &Status,
        batch: &mut Batch<'_>,
    ) -> Result<Vec<Change>> {
        let Captured { record, status, .. } = &self.captured;
        let is_new = |file: &&StatusEntry| {
            !file.is_submodule()
                && status.file(&file.path).is_none()
                && record.version(&file.path).is_none()
        };
        // A file that has only ceased to be ignored is not the command's.
        let was_ignored = |file: &&StatusEntry| {
            file.is_untracked && record.skipped.iter().any(|skipped| is_within(&file.path, skipped))
        };
        let files: Vec<&StatusEntry> =
            now.files.iter().filter(|file| is_new(file) && !was_ignored(file)).collect();
        let committed = committed::save(&self.repo, git, &files, batch)?;
        let (mut changes, mut speller) = (Vec::new(), Speller::new(self.repo.chain.own()));
        for (file, before) in files.into_iter().zip(committed) {
            let after = batch.add_found(&file.path, &speller.open(&self.repo, &file.path)?)?;
            if before != after {
                changes.push(Change { path: file.path.to_vec(), before, after });
            }
        }
        Ok(changes)
    }
}
