//! Logs what traced commands have written, from their journals and without a scan.
//!
//! The caller has the [turn](super::command) to scan. Journals that name one file are read together, so
//! its changes reach the log in order. A window's record moves on only after they have, and a change
//! that the log has is not logged again, so a kill costs a repeat.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::baseline;
use super::compare::{self, Comparison, Found, Row, Rows, is_replaced};
use super::evidence::Evidence;
use super::listing::{Class, Listing};
use super::scan::{self, FileState, Files, Scanned};
use super::timeline::{self, Seen, Step};
use super::trace::{Entered, Tail, Trace};
use super::window::{Credit, Interval, Open, Phase};
use crate::barrier::Request;
use crate::history::checkpoint::capture::Budget;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::version::{Hash, Version};
use crate::repo::walk::{MOST_IGNORED, files_within};
use crate::store::content::Batch;
use crate::store::log::Bookmark;
use crate::store::operation::{Change, How, Taking};
use crate::tracer::{FolderKind, Saved, Scans, Sight, Spool};
use crate::{Error, Result};

/// By the places of their windows.
type Tails = BTreeMap<usize, (Trace, Tail)>;

/// Takes in the journals of the wanted windows, and those that share a file with them.
pub(super) fn run(
    request: &Request,
    repo: &RepoPaths,
    open: &mut [Open],
    is_wanted: impl Fn(&Open) -> bool,
) -> Result<()> {
    let (now, mut tails) = (Bookmark::now(&repo.shared), read(open, is_wanted));
    if !open.iter().any(Open::is_scanned) {
        // A later one would hide the changes that the first has left to the scans.
        let saved =
            tails.values().filter_map(|(trace, tail)| Some((tail.saved_all?, &trace.spool)));
        let first = saved.min_by_key(|&(time, _)| time);
        first.map(|(_, spool)| baseline::adopt(repo, spool)).transpose()?;
    }
    let since = tails.values().map(|(trace, _)| trace.log).reduce(Bookmark::earlier);
    let mut intake =
        Intake { request, repo, open, sources: HashMap::new(), last: None, moved: HashSet::new() };
    let steps = intake.steps(&mut tails);
    intake.log(steps, since.unwrap_or_default(), &tails)?;
    intake.account_for_folders(&mut tails)?;
    intake.last.map(|files| scan::store(&repo.own, &files)).transpose()?;
    for (place, (mut trace, _)) in tails {
        let Open { name, call, window, phase, .. } = &mut open[place];
        if window.trace.as_ref() != Some(&trace) {
            trace.log = if trace.writing.is_empty() { now } else { trace.log };
            window.trace = Some(trace);
            // One that is about to be closed is only read again after a kill.
            if *phase != Phase::Ended {
                call.replace(&repo.own, name, window.clone())?;
            }
        }
    }
    Ok(())
}

fn read(open: &[Open], is_wanted: impl Fn(&Open) -> bool) -> Tails {
    let tail = |place: usize| {
        let mut trace = open[place].window.trace.clone()?;
        let tail = trace.read_on();
        Some((place, (trace, tail)))
    };
    let paths = |(trace, tail): &(Trace, Tail)| -> Vec<Vec<u8>> {
        tail.sights
            .iter()
            .map(|(sight, _)| &sight.path)
            .chain(trace.writing.keys())
            .cloned()
            .collect()
    };
    let (wanted, others): (Vec<usize>, Vec<usize>) =
        (0..open.len()).partition(|&place| is_wanted(&open[place]));
    let mut tails: Tails = wanted.into_iter().filter_map(tail).collect();
    let mut named: HashSet<Vec<u8>> = tails.values().flat_map(paths).collect();
    let has_any = !named.is_empty() || tails.values().any(|(trace, _)| trace.scans != Scans::No);
    let mut others = Vec::from_iter(others.into_iter().filter(|_| has_any).filter_map(tail));
    while let Some(next) = others.iter().position(|(_, one)| {
        one.1.saved_all.is_some() || paths(one).iter().any(|path| named.contains(path))
    }) {
        let (place, one) = others.swap_remove(next);
        named.extend(paths(&one));
        tails.insert(place, one);
    }
    tails
}

struct Intake<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    open: &'a [Open],
    /// Where each version is that may not be in the store. Without a place, it is on the disk.
    sources: HashMap<Hash, Option<(Spool, Saved)>>,
    /// The last scan, once it is needed. It knows which ignored files commands have made.
    last: Option<Files>,
    moved: HashSet<Hash>,
}

impl Intake<'_> {
    /// By path. What is still being written stays in the traces.
    fn steps(&mut self, tails: &mut Tails) -> BTreeMap<Vec<u8>, Vec<Step>> {
        let mut timelines: BTreeMap<Vec<u8>, Vec<Seen>> = BTreeMap::new();
        for (&command, (trace, tail)) in tails.iter_mut() {
            let mut own: Vec<(Vec<u8>, Seen)> = Vec::new();
            for (path, (time, file)) in std::mem::take(&mut trace.writing) {
                own.push((path, Seen { time, command, is_before: true, file }));
            }
            for (sight, is_before) in std::mem::take(&mut tail.sights) {
                let file = self.file(&sight, &trace.spool, is_before);
                own.push((sight.path, Seen { time: sight.time, command, is_before, file }));
            }
            // A supervisor that was killed has not seen these writes end.
            let latest: BTreeMap<_, _> = own.iter().map(|(path, seen)| (path, seen)).collect();
            let unended = latest.into_iter().filter(|(_, seen)| tail.is_last && seen.is_before);
            let ends = Vec::from_iter(unended.map(|(path, seen)| {
                let file = self.on_disk(path, seen.file.class, Stamp::at(&self.repo.file(path)));
                (path.clone(), Seen { time: Sight::now(), command, is_before: false, file })
            }));
            for (path, seen) in own.into_iter().chain(ends) {
                timelines.entry(path).or_default().push(seen);
            }
        }
        timelines.values_mut().for_each(|sights| sights.sort_by_key(|seen| seen.time));
        let mut all = BTreeMap::new();
        self.moved = timeline::moved(timelines.values());
        for (path, timeline) in timelines {
            let (steps, writers) = timeline::steps(&timeline, &self.moved);
            for Seen { time, command, file, .. } in writers {
                let trace = tails.get_mut(&command).into_iter();
                trace.for_each(|(trace, _)| _ = trace.writing.insert(path.clone(), (time, file)));
            }
            all.extend((!steps.is_empty()).then_some((path, steps)));
        }
        all
    }

    fn file(&mut self, sight: &Sight, spool: &Spool, is_before: bool) -> Scanned {
        let class = match (sight.is_in_ignored_folder, sight.is_ignored) {
            (true, _) => Class::InIgnoredFolder,
            (_, true) => Class::Ignored,
            _ => Class::Untracked,
        };
        let saved = sight.copy.and_then(|copy| Some((copy, spool.content(copy).ok()?)));
        match saved {
            Some((copy, bytes)) => {
                let version = Version::of(copy.mode, &bytes);
                self.sources.insert(version.hash, Some((spool.clone(), copy)));
                Scanned::seen(FileState::Saved(Some(version)), class, sight.stamp)
            }
            None if sight.stamp.is_some() && (is_before || class.is_ignored()) => {
                Scanned::seen(FileState::Unsaved, class, sight.stamp)
            }
            None => self.on_disk(&sight.path, class, sight.stamp),
        }
    }

    /// The file as it is, if it still has this stamp.
    fn on_disk(&mut self, path: &[u8], class: Class, stamp: Option<Stamp>) -> Scanned {
        let is_readable = |stamp: &Stamp| {
            stamp.size <= Budget::FOR_SCANS.left()
                && Stamp::at(&self.repo.file(path)) == Some(*stamp)
        };
        let version =
            stamp.filter(is_readable).and_then(|_| self.repo.open(path).ok()?.version().ok()?);
        version.inspect(|version| _ = self.sources.entry(version.hash).or_default());
        let state = if version.is_some() == stamp.is_some() {
            FileState::Saved(version)
        } else {
            FileState::Unsaved
        };
        Scanned::seen(state, class, stamp)
    }

    /// Puts a version in the store. One that was on the disk, and is no more, becomes unsaved.
    fn keep(&self, path: &[u8], file: &mut Scanned, batch: &mut Batch<'_>) -> Result<()> {
        let FileState::Saved(Some(version)) = file.state else { return Ok(()) };
        let kept = match self.sources.get(&version.hash) {
            None => Some(version),
            Some(None) => batch.add_found(path, &self.repo.open(path)?)?,
            Some(Some((spool, copy))) => {
                let bytes =
                    spool.content(*copy).map_err(|error| Error::state(spool.path(), error))?;
                Some(batch.add_bytes(path, &bytes, version.mode)?)
            }
        };
        if kept != Some(version) {
            file.state = FileState::Unsaved;
        }
        Ok(())
    }

    fn last(&mut self) -> &mut Files {
        self.last.get_or_insert_with(|| scan::load(&self.repo.own))
    }

    fn log(
        &mut self,
        mut all: BTreeMap<Vec<u8>, Vec<Step>>,
        since: Bookmark,
        tails: &Tails,
    ) -> Result<()> {
        let (repo, open, mut batch) = (self.repo, self.open, Batch::new(&self.repo.shared));
        for (path, (_, file)) in tails.values().flat_map(|(trace, _)| &trace.writing) {
            self.keep(path, &mut file.clone(), &mut batch)?;
        }
        if all.is_empty() {
            return batch.commit();
        }
        let (listing, logged) =
            (Listing::of_paths(repo, all.keys())?, compare::steps(repo, since)?);
        let arrived: HashSet<(u64, u64)> = all
            .values()
            .flatten()
            .filter_map(|step| step.to.stamp)
            .map(|new| (new.inode, new.size))
            .collect();
        // The log has a file once in an operation, so its second change goes into a second round. All
        // moves share one.
        let moves = all.values().filter_map(|steps| timeline::move_among(steps, &self.moved));
        let round_of_moves = moves.max().unwrap_or(0);
        let mut rounds: Vec<(Vec<Found<'_>>, Rows<'_>)> = vec![Default::default()];
        for (path, steps) in &mut all {
            let is_tracked = listing.status.file(path).is_some_and(|file| file.head.is_some());
            for mut late in timeline::overtaken(steps, logged.get(path).map_or(&[], Vec::as_slice))
            {
                let change = self.change(path, &mut late, &mut batch)?;
                let lost = change.filter(|change| change.before.is_some());
                lost.into_iter()
                    .for_each(|lost| Row::of(&mut rounds[0].1, None, false).changes.push(lost));
            }
            let first =
                timeline::move_among(steps, &self.moved).map_or(0, |own| round_of_moves - own);
            rounds.resize_with(rounds.len().max(first + steps.len()), Default::default);
            for (step, (found, rows)) in steps.iter_mut().zip(&mut rounds[first..]) {
                let (author, mut then) = (&open[step.command], step.from);
                then.class = if is_tracked { Class::Tracked } else { then.class };
                if then.class.is_ignored() {
                    then.is_generated = self.note_generated(path, step);
                    if then.stamp.is_none() {
                        continue;
                    }
                }
                if let Some(change) = self.change(path, step, &mut batch)? {
                    let is_named =
                        author.window.footprint.evidence(&repo.file(path)) > Some(Evidence::Time);
                    let credit = Credit {
                        suspects: vec![author],
                        author: Some(author),
                        is_likely: false,
                        is_named,
                    };
                    let (class, then) =
                        (then.class, Some(then).filter(|_| change.before.is_some()));
                    found.push(Found { change, credit, then, class });
                } else if !then.is_generated
                    && is_replaced(then.stamp, step.to.stamp)
                    && !then.stamp.is_some_and(|old| {
                        step.to.stamp.is_none() && arrived.contains(&(old.inode, old.size))
                    })
                {
                    Row::of(rows, Some(author), true).takings.push(unsaved(path));
                }
            }
        }
        crate::history::gc::note_growth(repo, batch.size());
        batch.commit()?;
        let comparison = self.comparison(&listing);
        rounds.into_iter().try_for_each(|(found, rows)| comparison.record(found, rows))
    }

    /// `None` unless both versions are saved.
    fn change(
        &self,
        path: &[u8],
        step: &mut Step,
        batch: &mut Batch<'_>,
    ) -> Result<Option<Change>> {
        self.keep(path, &mut step.from, batch)?;
        self.keep(path, &mut step.to, batch)?;
        Ok(match (step.from.state, step.to.state) {
            (FileState::Saved(before), FileState::Saved(after)) => {
                Some(Change { path: path.into(), before, after })
            }
            _ => None,
        })
    }

    /// Notes that a command has made this ignored file. Returns whether one had made what it replaces.
    fn note_generated(&mut self, path: &[u8], Step { from, to, .. }: &Step) -> bool {
        let known = match to.stamp {
            Some(_) => self.last().insert(path.into(), Scanned::generated(to.class, to.stamp)),
            None => self.last().remove(path),
        };
        known.is_some_and(|known| known.is_generated && known.stamp == from.stamp)
    }

    /// For the folders that commands which are no longer running have entered: which are destroyed, and
    /// what has been made in the others.
    fn account_for_folders(&mut self, tails: &mut Tails) -> Result<()> {
        let (repo, mut rows) = (self.repo, Rows::new());
        for (&place, (trace, _)) in
            tails.iter_mut().filter(|(place, _)| self.open[**place].phase != Phase::Running)
        {
            let author = &self.open[place];
            for (folder, Entered { kind, stamp, time }) in std::mem::take(&mut trace.entered) {
                let (file, now) = (repo.file(&folder), Stamp::at(&repo.file(&folder)));
                let is_gone = now.map(|now| now.inode) != stamp.map(|then| then.inode);
                let is_generated = self.last().get(&folder).is_some_and(|known| known.is_generated);
                // Git and the first hook save a worktree that is removed in plain words.
                let footprint = &author.window.footprint;
                let is_saved = kind == FolderKind::Worktree
                    && (footprint.uses_git || footprint.removes(&file));
                if is_gone && kind != FolderKind::Small && !is_generated && !is_saved {
                    Row::of(&mut rows, Some(author), true).takings.push(unsaved(&folder));
                }
                let files = (now.is_some()
                    && (kind == FolderKind::Small || (is_gone && kind == FolderKind::Large)))
                    .then(|| files_within(repo.root(), &folder, MOST_IGNORED[0]));
                match files {
                    Some(Some(files)) => {
                        let stamps =
                            files.into_iter().map(|path| (Stamp::at(&repo.file(&path)), path));
                        let made = stamps
                            .filter(|(stamp, _)| stamp.is_some_and(|stamp| stamp.changed >= time));
                        self.last().extend(made.map(|(stamp, path)| {
                            (path, Scanned::generated(Class::InIgnoredFolder, stamp))
                        }));
                    }
                    Some(None) => {
                        _ = self.last().insert(folder, Scanned::generated(Class::Ignored, now))
                    }
                    None if is_gone => _ = self.last().remove(&folder),
                    None => {}
                }
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        self.comparison(&Listing::of_paths(repo, [].iter())?).record(Vec::new(), rows)
    }
}

impl<'a> Intake<'a> {
    fn comparison<'c>(&self, listing: &'c Listing) -> Comparison<'c>
    where
        'a: 'c,
    {
        let Self { request, repo, open, .. } = *self;
        Comparison { request, repo, listing, open, coming: None, interval: Interval::default() }
    }
}

fn unsaved(path: &[u8]) -> Taking {
    Taking { from: None, how: How::Unsaved, path: path.into() }
}
