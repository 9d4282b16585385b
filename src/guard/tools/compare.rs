//! Logs what has changed between two scans, each change as its author's or as found.
//!
//! Files are read first, then what is under way, and then the log. So whoever else has written what
//! the scan saw is known. A path that may be half written is put off: it keeps its last version, and
//! the next scan compares with that. Content that a command is about to destroy is never put off.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::call::{Call, Work};
use super::evidence::Footprint;
use super::harm;
use super::listing::{Class, Listing};
use super::save::Save;
use super::scan::{FileState, Files, Scanned};
use super::seen::Seen;
use super::trace::Trace;
use super::window::{Credit, Interval, Open, Phase};
use crate::barrier::Request;
use crate::git::{StatusEntry, is_within};
use crate::history::committed;
use crate::ownership::underway;
use crate::ownership::versions::Versions;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::version::{Version, is_alike};
use crate::store::content::Batch;
use crate::store::log::{self, Bookmark};
use crate::store::operation::{Change, How, Id, Kind, Mark, Operation, Taking};
use crate::sys::disk;
use crate::{Error, Result};

pub(super) struct Comparison<'a> {
    pub(super) request: &'a Request,
    pub(super) repo: &'a RepoPaths,
    pub(super) listing: &'a Listing,
    pub(super) open: &'a [Open],
    /// The command that is about to run.
    pub(super) coming: Option<&'a Footprint>,
    pub(super) interval: Interval,
}

/// One changed file.
pub(super) struct Found<'a> {
    pub(super) change: Change,
    pub(super) credit: Credit<'a>,
    /// As it was, unless that was as in HEAD.
    pub(super) then: Option<Scanned>,
    pub(super) class: Class,
}

impl Found<'_> {
    pub(super) fn is_deletion(&self) -> bool {
        let size = |version: Option<Version>| version.map(|version| version.size);
        self.change.before.is_some()
            && size(self.change.after) < size(self.change.before).min(Some(1))
    }
}

/// What has been logged for each path, oldest first, each change with its operation.
pub(super) type Steps = BTreeMap<Vec<u8>, Vec<(Id, Change)>>;

pub(super) fn steps(repo: &RepoPaths, since: Bookmark) -> Result<Steps> {
    let (mut steps, worktree) = (Steps::new(), repo.worktree());
    for operation in log::read_since(&repo.shared, since)? {
        // Neither of these starts from where the step before it has ended.
        if operation.worktree == worktree && !matches!(operation.kind, Kind::Found | Kind::Rollback)
        {
            for change in operation.changes {
                steps.entry(change.path.clone()).or_default().push((operation.id, change));
            }
        }
    }
    Ok(steps)
}

/// What is to be done about a path that has changed.
enum Verdict<'a> {
    PutOff,
    Log(Box<Found<'a>>),
    /// Content that was not saved is gone, perhaps by this author.
    Unsaved(Option<&'a Open>),
    Nothing,
}

impl<'a> Comparison<'a> {
    /// Gives the paths that are put off their old state in `now`, and returns whether they need another scan.
    pub(super) fn log(&self, last: &Files, now: &mut Files, mut batch: Batch<'_>) -> Result<bool> {
        let repo = self.repo;
        let traces = self.open.iter().filter_map(|one| one.window.trace.as_ref());
        let traced: HashSet<Vec<u8>> = traces.flat_map(Trace::unlogged).collect();
        let ((busy, to_be_written), steps) = (self.busy_paths(), steps(repo, self.interval.log)?);
        let (mut found, mut rows, mut put_off) = (Vec::new(), BTreeMap::new(), Vec::new());
        let mut needs_another = false;
        let arrived: HashSet<(u64, u64)> = now
            .iter()
            .filter(|(path, _)| !last.contains_key(*path))
            .filter_map(|(_, new)| new.stamp.map(|new| (new.inode, new.size)))
            .collect();
        now.retain(|path, scanned| {
            let mut then = last.get(path).copied();
            if let Some(steps) = steps.get(path) {
                if let Some(change) = then.and_then(|then| self.gap(then.state, steps, &mut batch))
                {
                    Row::of(&mut rows, None, false).changes.push(change);
                }
                let class = then.map_or(scanned.class, |then| then.class);
                then = steps.last().map(|(_, step)| Scanned::logged(step.after, class));
            }
            if !has_changed(then, scanned)
                || (then.is_none() && self.is_only_listed_anew(path, last))
            {
                return true;
            }
            let is_outdated =
                steps.contains_key(path) && Stamp::at(&repo.file(path)) != scanned.stamp;
            // A tool that may be waiting for permission has not deleted the file that it is to write.
            let is_deleted = scanned.stamp.is_none() && to_be_written.contains(path);
            let is_busy =
                is_outdated || (!is_deleted && busy.iter().any(|folder| is_within(path, folder)));
            let has_moved = then
                .and_then(|then| then.stamp)
                .is_some_and(|old| arrived.contains(&(old.inode, old.size)));
            let is_traced = traced.contains(path);
            match if is_traced { Verdict::PutOff } else { self.judge(path, then, scanned, is_busy) }
            {
                Verdict::PutOff => {
                    // A journal is taken in without another scan.
                    needs_another |= !is_traced;
                    put_off.push(then.filter(|_| scanned.stamp.is_none()).map(|then| then.state));
                    return then.map(|then| *scanned = then).is_some();
                }
                Verdict::Log(one) => found.push(*one),
                Verdict::Unsaved(author) if !has_moved => {
                    let taking = Taking { from: None, how: How::Unsaved, path: path.clone() };
                    Row::of(&mut rows, author, true).takings.push(taking);
                }
                Verdict::Unsaved(_) | Verdict::Nothing => {}
            }
            true
        });
        // Both halves of a move belong in one operation.
        found.retain(|one| {
            let is_other_half = one.then.is_none()
                && one.change.after.is_some()
                && put_off.contains(&Some(FileState::Saved(one.change.after)));
            !(is_other_half && now.remove(&one.change.path).is_some())
        });
        self.find_committed(&mut found, &mut batch)?;
        crate::history::gc::note_growth(repo, batch.size());
        batch.commit()?;
        self.record(found, rows).map(|()| needs_another)
    }

    /// Logs the changes, whose content is in the store, with what they have taken and with the `rows`.
    pub(super) fn record(&self, mut found: Vec<Found<'a>>, mut rows: Rows<'a>) -> Result<()> {
        found.retain(|one| one.change.before != one.change.after);
        let harms = harm::assess(self, &mut found)?;
        let deleted = found.iter().filter(|one| one.is_deletion());
        let deleted: HashSet<_> = deleted.filter_map(|one| Some(one.change.before?.hash)).collect();
        for (one, harm) in found.into_iter().zip(harms) {
            let is_other_half = one.change.after.is_some_and(|new| deleted.contains(&new.hash));
            let is_loss = !harm.is_empty() || one.is_deletion() || is_other_half;
            let Found { change, credit, .. } = one;
            let row = Row::of(&mut rows, credit.author, is_loss);
            row.takings.extend(harm);
            row.likely.extend(credit.is_likely.then(|| change.path.clone()));
            row.changes.push(change);
        }
        disk::milestone("compared").map_err(|error| Error::state(self.repo.own.path(), error))?;
        rows.into_values().try_for_each(|row| self.append(row))
    }

    /// Without `then`, the file was as in HEAD, or was not there. One that `is_busy` has a writer who
    /// will log it.
    fn judge(
        &self,
        path: &[u8],
        then: Option<Scanned>,
        now: &mut Scanned,
        is_busy: bool,
    ) -> Verdict<'a> {
        let Self { repo, open, interval, .. } = self;
        let (file, time) = (repo.file(path), last_change(repo, path));
        // A new file has an old time if its folder was moved here.
        let has_moved_in = |one: &Open| {
            then.is_none()
                && !one.window.is_exact()
                && one.window.footprint.targets().any(|name| name != file && file.starts_with(name))
        };
        let written = (!open.iter().any(has_moved_in)).then_some(time);
        let save = Save::of(repo, path);
        let is_busy = is_busy || save.as_ref().is_some_and(Save::is_under_way);
        let is_users = save.zip(now.stamp).is_some_and(|(save, now)| save.has_made(now.changed));
        let credit =
            Credit::of(if is_busy || is_users { &[] } else { open }, &file, written, interval);
        let is_at_risk = self.coming.is_some_and(|coming| coming.evidence(&file).is_some());
        // A file that has only just gone may have been moved to where Git had already looked.
        let is_half_written = credit.suspects.iter().any(|one| one.phase == Phase::Running)
            && now.stamp.map_or(time >= interval.end, |stamp| stamp.size == 0);
        if is_half_written || (is_busy && !is_at_risk) {
            return Verdict::PutOff;
        }
        let is_suspected = !credit.suspects.is_empty();
        now.is_generated =
            credit.author.is_some() || (is_suspected && now.class == Class::InIgnoredFolder);
        let class = then.map_or(now.class, |then| then.class);
        let (before, after) = match (then, now.state) {
            (None, FileState::Saved(after)) if !class.is_ignored() => (None, after),
            (Some(Scanned { state: FileState::Saved(before), .. }), FileState::Saved(after)) => {
                (before, after)
            }
            (Some(then), _)
                if is_suspected && !then.is_generated && is_replaced(then.stamp, now.stamp) =>
            {
                // Git and the first hook save a worktree that is removed in plain words.
                let is_plain = |one: &&Open| {
                    one.window.footprint.uses_git || one.window.footprint.removes(&file)
                };
                let is_saved = class == Class::Worktree && credit.suspects.iter().any(is_plain);
                return if is_saved { Verdict::Nothing } else { Verdict::Unsaved(credit.author) };
            }
            _ => return Verdict::Nothing,
        };
        let change = Change { path: path.to_vec(), before, after };
        Verdict::Log(Box::new(Found { change, credit, then, class }))
    }

    /// The way from the last scan to where the log took over, if a file's content was lost on it.
    fn gap(
        &self,
        then: FileState,
        steps: &[(Id, Change)],
        batch: &mut Batch<'_>,
    ) -> Option<Change> {
        let (FileState::Saved(before @ Some(_)), (id, first)) = (then, steps.first()?) else {
            return None;
        };
        if steps
            .iter()
            .any(|(_, step)| is_alike(step.before, before) || is_alike(step.after, before))
        {
            return None;
        }
        // An undo merges from that version, which an apply keeps only under its own id.
        if let Some(version) = &first.before
            && let Ok(file) = Versions::new(self.repo).read(*id, &first.path, version)
        {
            let _ = batch.add_bytes(&first.path, &file.bytes, version.mode);
        }
        Some(Change { path: first.path.clone(), before, after: first.before })
    }

    /// The files and folders that an edit, an apply or an agent's tool is writing, and those of them
    /// that a tool will surely leave in place.
    fn busy_paths(&self) -> (Vec<Vec<u8>>, Vec<Vec<u8>>) {
        let (mut busy, mut to_be_written) = (Vec::new(), Vec::new());
        for (_, call) in Call::all(&self.repo.own) {
            if let Work::Write(pending) = &call.work
                && call.has_agent()
            {
                busy.extend(pending.paths());
                to_be_written.extend(pending.paths_with_content());
            }
        }
        busy.extend(underway::all(self.repo).into_iter().flat_map(|one| one.paths));
        (busy, to_be_written)
    }

    /// A file is also listed anew if HEAD has moved, or its folder is no longer ignored.
    fn is_only_listed_anew(&self, path: &[u8], last: &Files) -> bool {
        let mut folders = memchr::memchr_iter(b'/', path).map(|slash| &path[..=slash]);
        (self.interval.has_head_moved || folders.any(|folder| last.contains_key(folder)))
            && self.open.iter().all(|one| last_change(self.repo, path) < one.window.opened)
    }

    /// Fills in the old version of the files that were clean.
    fn find_committed(&self, found: &mut [Found<'_>], batch: &mut Batch<'_>) -> Result<()> {
        let Listing { git, status, .. } = self.listing;
        let clean = found.iter_mut().filter(|one| one.then.is_none());
        let (files, clean): (Vec<&StatusEntry>, Vec<_>) =
            clean.filter_map(|one| Some((status.file(&one.change.path)?, one))).unzip();
        if !files.is_empty() {
            let befores = committed::save(self.repo, git, &files, batch)?;
            clean.into_iter().zip(befores).for_each(|(one, before)| one.change.before = before);
        }
        Ok(())
    }

    fn append(&self, Row { author, mut changes, likely, takings }: Row<'_>) -> Result<()> {
        let Self { request, repo, .. } = self;
        // Undo goes through them in this order, so the later of two steps of one file comes first.
        changes.reverse();
        changes.sort_by(|one, other| one.path.cmp(&other.path));
        let mut marks = Vec::from_iter((!takings.is_empty()).then_some(Mark::Took(takings)));
        let Some(Open { call, window, .. }) = author else {
            let labels: BTreeSet<&str> = self.open.iter().map(|one| &one.call.label[..]).collect();
            let labels =
                Some(crate::printable::some_of(labels)).filter(|labels| !labels.is_empty());
            let label = format!("during {}", labels.as_deref().unwrap_or("a command"));
            let operation = Operation::new(Kind::Found, label, repo, &request.caller);
            return log::append_on_behalf(
                &repo.shared,
                &Operation { actor: None, changes, marks, ..operation },
            );
        };
        marks.push(Mark::PartOf(window.id));
        marks.extend((!likely.is_empty()).then_some(Mark::Likely(likely)));
        let operation = call.log(request, repo, changes, marks)?;
        for Change { path, before, after } in &operation.changes {
            if Seen::load(repo, &call.actor, path).is_some_and(|seen| seen.is(*before)) {
                Seen::note(repo, &call.actor, path, *after)?;
            }
        }
        Ok(())
    }
}

/// What becomes one operation.
#[derive(Default)]
pub(super) struct Row<'a> {
    author: Option<&'a Open>,
    pub(super) changes: Vec<Change>,
    likely: Vec<Vec<u8>>,
    pub(super) takings: Vec<Taking>,
}

pub(super) type Rows<'a> = BTreeMap<(Option<&'a str>, bool), Row<'a>>;

impl<'a> Row<'a> {
    /// Losses of unknown authorship have a row of their own, so that their undo keeps what the user
    /// typed in the same moments.
    pub(super) fn of<'r>(
        rows: &'r mut Rows<'a>,
        author: Option<&'a Open>,
        is_loss: bool,
    ) -> &'r mut Self {
        let key = (author.map(|one| &one.name[..]), is_loss && author.is_none());
        rows.entry(key).or_insert(Self { author, ..Self::default() })
    }
}

pub(super) fn has_changed(then: Option<Scanned>, now: &Scanned) -> bool {
    then.is_none_or(|then| match (then.state, now.state) {
        (FileState::Saved(then), FileState::Saved(now)) => then != now,
        _ => then.stamp != now.stamp,
    })
}

/// Whether what a file held is gone, as far as `stat` can tell. One that grows keeps it.
pub(super) fn is_replaced(then: Option<Stamp>, now: Option<Stamp>) -> bool {
    then.is_some_and(|then| now.is_none_or(|now| now.inode != then.inode || now.size < then.size))
}

/// For a file that is gone, that of the nearest folder.
pub(super) fn last_change(repo: &RepoPaths, path: &[u8]) -> i128 {
    repo.file(path).ancestors().find_map(Stamp::at).map_or(0, |stamp| stamp.changed)
}
