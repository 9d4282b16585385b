//! The right to scan a working tree, and to open and close the windows of its shell commands.
//!
//! **Resource:** the last scan. **Invariant:** each version that a scan has saved, and that a later
//! one finds changed while a scanned window was open, is the start of a change in the log. That change
//! is an actor's only on [evidence](super::window::Credit), and is otherwise logged as found.
//!
//! Scans take turns under a lock on the file `scan`, and scanned windows open and close only there, after
//! a scan. So a change between two scans has exactly the open windows as its suspects, and is logged
//! once. A hook that has waited for a scan which began after its own start needs none of its own, so
//! it waits for two at most. A scan is stored after its operations, so a kill costs a repeat.
//!
//! A traced window needs no scan. Each scan takes in all journals first, and puts off what they have
//! gained by the time that it has read the files. So it never logs a traced write as another's.

use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::call::{Call, Since};
use super::compare::{self, Comparison};
use super::evidence::Footprint;
use super::listing::{Class, Listing};
use super::window::{Interval, Open, Phase, Window};
use super::{harm, intake, scan};
use crate::barrier::{Guard, Request};
use crate::git::{Config, ObjectId};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::content::{Batch, Pin};
use crate::store::frame;
use crate::store::operation::Id;
use crate::sys::{Backoff, disk, host, range_lock};
use crate::{Epoch, Error, Result};

const LOCK: &str = "scan";
/// For other scans, where the caller has no limit of its own.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// Of the clock that stamps files.
const LONGEST_TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    Second,
}

/// What the lock's file says of the last scan.
#[derive(Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Last {
    pub(super) began: i128,
    pub(super) since: Since,
    pub(super) head: Option<ObjectId>,
    pub(super) has_put_off: bool,
}

impl Last {
    pub(super) fn of(state: &State) -> Self {
        frame::load(&state.path().join(LOCK)).ok().flatten().unwrap_or_default()
    }

    pub(super) fn store(&self, state: &State) -> Result<()> {
        let file = state.open(LOCK)?;
        let written = frame::encode(self).and_then(|last| file.write_all_at(&last, 0));
        written.map_err(|error| Error::state(state.path(), error))
    }
}

pub(super) struct Turn<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    /// When it was asked for.
    arrived: i128,
    pub(super) open: Vec<Open>,
    lock: File,
    _pin: Pin,
    /// It keeps bulk changes away, unless it could not be had in time.
    pub(super) section: Option<Guard<'static>>,
}

impl<'a> Turn<'a> {
    /// Waits `for_bulk` at most for a bulk change, if there are windows whose changes it would blur.
    pub(super) fn take(
        request: &'a Request,
        repo: &'a RepoPaths,
        for_bulk: Duration,
    ) -> Result<Self> {
        let arrived = host::file_time();
        let mut edit = request.edit_of([]);
        edit.options.wait = Some(for_bulk);
        let section = Call::has_any(&repo.own).then(|| Guard::enter(edit).ok()).flatten();
        let wait = request.options.wait.unwrap_or(PATIENCE);
        let (_pin, lock) = (Pin::hold(repo, Some(wait))?, repo.own.open(LOCK)?);
        let backoff =
            Backoff::up_to(wait).with_pauses(Duration::from_micros(200), Duration::from_millis(2));
        range_lock::exclude_within(&lock, backoff)
            .map_err(|error| Error::io("lock", &repo.own.path().join(LOCK), error))?;
        Ok(Self { request, repo, arrived, open: Open::all(&repo.own), lock, _pin, section })
    }

    /// Takes in the journals of the wanted windows.
    pub(super) fn take_in(&mut self, is_wanted: impl Fn(&Open) -> bool) -> Result<()> {
        intake::run(self.request, self.repo, &mut self.open, is_wanted)
    }

    /// Logs what the wanted windows have changed, and those that are not running. It scans only if one
    /// of them needs that.
    pub(super) fn catch_up(&mut self, is_wanted: impl Fn(&Open) -> bool) -> Result<()> {
        let is_due = |one: &Open| one.phase != Phase::Running || is_wanted(one);
        self.take_in(|one| is_due(one) || one.window.is_in_background())?;
        let mut scanned = self.open.iter().filter(|one| one.is_scanned()).peekable();
        let needs_scan = match scanned.peek() {
            Some(_) => scanned.any(is_due),
            None => Last::of(&self.repo.own).has_put_off,
        };
        if needs_scan { self.scan(None) } else { Ok(()) }
    }

    /// `coming` is the command that is about to run.
    pub(super) fn scan(&mut self, coming: Option<&Footprint>) -> Result<()> {
        self.scan_from_now(coming, Attempt::First)
    }

    fn scan_from_now(&mut self, coming: Option<&Footprint>, attempt: Attempt) -> Result<()> {
        self.take_in(|_| true)?;
        let (repo, open, last) = (self.repo, &self.open, Last::of(&self.repo.own));
        let (began, files) = (host::file_time(), scan::load(&repo.own));
        let is_hidden = |target: &std::path::Path| {
            files.keys().any(|path| path.ends_with(b"/") && target.starts_with(repo.file(path)))
        };
        if (self.arrived + 1..=began).contains(&last.began)
            && !last.has_put_off
            && !coming.is_some_and(|coming| coming.targets().any(is_hidden))
        {
            return Ok(());
        }

        let (since, config) = (Since::now(repo)?, Config::of(repo.chain.own())?);
        let mut listing = Listing::of(repo, &config, &files)?;
        disk::milestone("listed").map_err(|error| Error::state(repo.own.path(), error))?;
        let scanned = || open.iter().filter(|one| one.is_scanned());
        let footprints = scanned().map(|one| &one.window.footprint).chain(coming);
        listing.add_targets(repo, footprints.flat_map(Footprint::targets));
        // What was put off may have changed in a window that has closed since.
        let compares = scanned().next().is_some() || last.has_put_off;
        if compares {
            listing.add_known(files.keys().chain(compare::steps(repo, last.since.log)?.keys()));
        }
        let mut batch = Batch::new(&repo.shared);
        let mut now = scan::take(repo, &config, &listing, &files, &mut batch)?;
        // This happens twice at most for each window.
        if open.iter().flat_map(|one| &one.window.trace).any(|trace| trace.asks_for_more()) {
            return self.scan_from_now(coming, attempt);
        }
        // Beside a running command, a deletion within the tick of a scan's start is put off. An agent
        // whose command has ended must hear of it now, so that scan starts again one tick later.
        let has = |phase| scanned().any(|one| one.phase == phase);
        let is_just_gone = |(path, file): (&Vec<u8>, &scan::Scanned)| {
            file.stamp.is_none()
                && files.get(path).is_none_or(|then| then.stamp.is_some())
                && compare::last_change(repo, path) >= began
        };
        if attempt == Attempt::First
            && has(Phase::Ended)
            && has(Phase::Running)
            && now.iter().any(is_just_gone)
        {
            let tick = host::file_time();
            Backoff::up_to(LONGEST_TICK).wait_until(|| host::file_time() > tick);
            return self.scan_from_now(coming, Attempt::Second);
        }
        let (head, mut has_put_off) = (listing.status.head.clone(), false);
        if !compares {
            crate::history::gc::note_growth(repo, batch.size());
            batch.commit()?;
        } else {
            let epoch = Epoch::read(&repo.chain)?;
            let interval = Interval {
                log: last.since.log,
                saw_bulk: !last.since.is_at(&epoch),
                is_in_bulk: epoch.is_changing() || !since.is_at(&epoch),
                has_head_moved: head != last.head,
                end: began,
            };
            let comparison = Comparison {
                request: self.request,
                repo,
                listing: &listing,
                open,
                coming,
                interval,
            };
            has_put_off = comparison.log(&files, &mut now, batch)?;
        }
        now.retain(|_, file| file.class != Class::Unlisted);
        if now != files {
            scan::store(&repo.own, &now)?;
        }
        Last { began, since, head, has_put_off }.store(&repo.own)
    }

    /// Closes the windows that are over, or moves them to the background. Then runs `also`, lets go,
    /// and puts back what they have taken.
    pub(super) fn finish(self, also: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self { request, repo, open, lock, _pin, section, .. } = self;
        for Open { name, call, window, phase, .. } in &open {
            match phase {
                Phase::Running => {}
                // What it does from here on is a step of its own, for an undo.
                Phase::Paused => {
                    call.replace(&repo.own, name, Window { id: Id::new(), ..window.clone() })?
                }
                Phase::Ended | Phase::Abandoned => {
                    let mut rest = Window { id: Id::new(), ..window.clone() };
                    // A supervisor that has ended since its journal was read may have added to it.
                    match &mut rest.trace {
                        Some(trace) if trace.spool.is_held() || trace.is_behind() => {
                            trace.move_to_background();
                            // Its agent may use the call's id again.
                            call.replace(&repo.own, &rest.id.to_string(), rest)?;
                        }
                        trace => trace.iter().for_each(|trace| trace.spool.remove()),
                    }
                    Call::remove(&repo.own, name);
                }
            }
        }
        also()?;
        let _ = range_lock::unlock(&lock, range_lock::ALL);
        drop(section);
        for command in open.iter().filter(|one| one.phase != Phase::Running) {
            // Both sides are told of the loss either way, with the undo.
            if let Err(error) = harm::put_back(request, repo, command) {
                tracing::info!(%error, "files were not put back");
            }
        }
        Ok(())
    }
}
