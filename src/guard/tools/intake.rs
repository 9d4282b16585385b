//! Logs what traced commands have written, from their journals and without a scan.
//!
//! The caller has the [turn](super::command) to scan. Journals that name one file are read together, so
//! its changes reach the log in order. A window's record moves on only after they have, and a change
//! that the log has is not logged again, so a kill costs a repeat.

use std::collections::{BTreeMap, HashSet};

use super::baseline;
use super::compare::{self, Comparison, Found, Row, Rows, is_replaced};
use super::evidence::Evidence;
use super::listing::{Class, Listing};
use super::outputs::Outputs;
use super::spooled::Spooled;
use super::timeline::{self, Seen, Step};
use super::trace::{Tail, Trace};
use super::window::{Credit, Interval, Open, Phase};
use crate::Result;
use crate::barrier::Request;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::version::Hash;
use crate::store::log::Bookmark;
use crate::store::operation::{How, Taking};
use crate::tracer::{FolderKind, Scans, Sight};

/// By the places of their windows.
type Tails = BTreeMap<usize, (Trace, Tail)>;
/// By path.
type Steps = BTreeMap<Vec<u8>, Vec<Step>>;

/// Takes in the journals of the wanted windows, and those that share a file with them.
pub(super) fn run(
    request: &Request,
    repo: &RepoPaths,
    open: &mut [Open],
    is_wanted: impl Fn(&Open) -> bool,
) -> Result<()> {
    let (now, mut tails) = (Bookmark::now(&repo.shared), read(open, is_wanted));
    if tails.is_empty() {
        return Ok(());
    }
    if !open.iter().any(Open::is_scanned) {
        // A later one would hide the changes that the first has left to the scans.
        let saved =
            tails.values().filter_map(|(trace, tail)| Some((tail.saved_all?, &trace.spool)));
        let first = saved.min_by_key(|&(time, _)| time);
        first.map(|(_, spool)| baseline::adopt(repo, spool)).transpose()?;
    }
    let (spooled, outputs) = (Spooled::new(repo), Outputs::new(repo));
    Intake { repo, open, spooled, outputs, rounds: vec![Default::default()] }
        .log(request, &mut tails)?;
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
    repo: &'a RepoPaths,
    open: &'a [Open],
    spooled: Spooled<'a>,
    outputs: Outputs<'a>,
    /// An operation has a file once, so its second change goes into a second round.
    rounds: Vec<(Vec<Found<'a>>, Rows<'a>)>,
}

impl<'a> Intake<'a> {
    fn log(mut self, request: &Request, tails: &mut Tails) -> Result<()> {
        let (repo, open) = (self.repo, self.open);
        let (steps, moved) = self.steps(tails)?;
        let since = tails.values().map(|(trace, _)| trace.log).reduce(Bookmark::earlier);
        let logged = since.filter(|_| !steps.is_empty()).map(|since| compare::steps(repo, since));
        let logged = logged.transpose()?.unwrap_or_default();
        let (listing, interval) = (&Listing::of_paths(repo, steps.keys())?, Interval::default());
        self.add_steps(steps, &moved, &logged, listing)?;
        tails.iter_mut().for_each(|(&place, (trace, _))| self.add_folders(&open[place], trace));
        self.spooled.commit()?;
        let comparison = Comparison { request, repo, listing, open, coming: None, interval };
        let mut rounds =
            self.rounds.into_iter().filter(|(found, rows)| found.len() + rows.len() > 0);
        rounds.try_for_each(|(found, rows)| comparison.record(found, rows))?;
        self.outputs.store()
    }

    /// Also returns the content that has been moved. What is still being written stays in the traces.
    fn steps(&mut self, tails: &mut Tails) -> Result<(Steps, HashSet<Hash>)> {
        let mut timelines: BTreeMap<Vec<u8>, Vec<Seen>> = BTreeMap::new();
        for (&command, (trace, tail)) in tails.iter_mut() {
            for (path, seen) in self.sights(command, trace, tail) {
                timelines.entry(path).or_default().push(seen);
            }
        }
        timelines.values_mut().for_each(|sights| sights.sort_by_key(|seen| seen.time));
        let (mut all, moved) = (Steps::new(), timeline::moved(timelines.values()));
        for (path, timeline) in timelines {
            let (steps, writers) = timeline::steps(&timeline, &moved);
            for Seen { time, command, file, .. } in writers {
                self.spooled.keep(&path, file)?;
                tails
                    .entry(command)
                    .and_modify(|(trace, _)| _ = trace.writing.insert(path.clone(), (time, file)));
            }
            all.extend((!steps.is_empty()).then_some((path, steps)));
        }
        Ok((all, moved))
    }

    fn sights(
        &mut self,
        command: usize,
        trace: &mut Trace,
        tail: &mut Tail,
    ) -> Vec<(Vec<u8>, Seen)> {
        let seen = |time, is_before, file| Seen { time, command, is_before, file };
        let writing = std::mem::take(&mut trace.writing).into_iter();
        let mut all =
            Vec::from_iter(writing.map(|(path, (time, file))| (path, seen(time, true, file))));
        for (sight, is_before) in std::mem::take(&mut tail.sights) {
            let file = self.spooled.file(&sight, &trace.spool, is_before);
            all.push((sight.path, seen(sight.time, is_before, file)));
        }
        // A supervisor that was killed has not seen these writes end.
        let latest: BTreeMap<_, _> = all.iter().map(|(path, last)| (path, last)).collect();
        let unended = latest.into_iter().filter(|(_, last)| tail.is_last && last.is_before);
        let ends = Vec::from_iter(unended.map(|(path, last)| {
            let file =
                self.spooled.on_disk(path, last.file.class, Stamp::at(&self.repo.file(path)));
            (path.clone(), seen(Sight::now(), false, file))
        }));
        all.extend(ends);
        all
    }

    fn add_steps(
        &mut self,
        all: Steps,
        moved: &HashSet<Hash>,
        logged: &compare::Steps,
        listing: &Listing,
    ) -> Result<()> {
        let identity = |stamp: Stamp| (stamp.inode, stamp.size);
        let arrived: HashSet<_> =
            all.values().flatten().filter_map(|step| step.to.stamp).map(identity).collect();
        // All moves share a round, so that each has both of its halves in one operation.
        let moves = all.values().filter_map(|steps| timeline::move_among(steps, moved));
        let round_of_moves = moves.max().unwrap_or(0);
        for (path, mut steps) in all {
            for late in
                timeline::overtaken(&mut steps, logged.get(&path).map_or(&[], Vec::as_slice))
            {
                let lost = self
                    .spooled
                    .change(&path, late.from, late.to)?
                    .filter(|one| one.before.is_some());
                lost.into_iter().for_each(|lost| {
                    Row::of(&mut self.rounds[0].1, None, false).changes.push(lost)
                });
            }
            let is_tracked = listing.status.file(&path).is_some_and(|file| file.head.is_some());
            let first = timeline::move_among(&steps, moved).map_or(0, |own| round_of_moves - own);
            self.rounds.resize_with(self.rounds.len().max(first + steps.len()), Default::default);
            for (round, mut step) in (first..).zip(steps) {
                step.from.class = if is_tracked { Class::Tracked } else { step.from.class };
                let has_moved = step.to.stamp.is_none()
                    && step.from.stamp.is_some_and(|old| arrived.contains(&identity(old)));
                self.add_step(round, &path, step, has_moved)?;
            }
        }
        Ok(())
    }

    fn add_step(&mut self, round: usize, path: &[u8], step: Step, has_moved: bool) -> Result<()> {
        let (Step { from: mut then, to, .. }, author) = (step, &self.open[step.command]);
        if then.class.is_ignored() {
            then.is_generated = self.outputs.note_file(path, then.stamp, to);
            if then.stamp.is_none() {
                return Ok(());
            }
        }
        if let Some(change) = self.spooled.change(path, then, to)? {
            let is_named =
                author.window.footprint.evidence(&self.repo.file(path)) > Some(Evidence::Time);
            let credit =
                Credit { suspects: vec![author], author: Some(author), is_likely: false, is_named };
            let (class, then) = (then.class, Some(then).filter(|_| change.before.is_some()));
            self.rounds[round].0.push(Found { change, credit, then, class });
        } else if is_replaced(then.stamp, to.stamp) && !then.is_generated && !has_moved {
            Row::of(&mut self.rounds[round].1, Some(author), true).takings.push(unsaved(path));
        }
        Ok(())
    }

    /// Accounts for the folders that a command has entered, once it is no longer running.
    fn add_folders(&mut self, author: &'a Open, trace: &mut Trace) {
        for (folder, entered) in trace.entered.extract_if(.., |_, _| author.phase != Phase::Running)
        {
            // Git and the first hook save a worktree that is removed in plain words.
            let footprint = &author.window.footprint;
            let is_saved = entered.kind == FolderKind::Worktree
                && (footprint.uses_git || footprint.removes(&self.repo.file(&folder)));
            if self.outputs.note_folder(&folder, entered) && !is_saved {
                Row::of(&mut self.rounds[0].1, Some(author), true).takings.push(unsaved(&folder));
            }
        }
    }
}

fn unsaved(path: &[u8]) -> Taking {
    Taking { from: None, how: How::Unsaved, path: path.into() }
}
