//! The files that change while agents' shell commands run.
//!
//! A command may run for an hour, so it holds nothing. It has a [`Window`] from its first hook to its
//! second, and each hook makes a [`scan`]. All scans of a working tree form one sequence.
//!
//! **Resource:** the last scan. **Invariant:** each version that a scan has saved, and that a later
//! one finds changed while a window was open, is the start of a change in the log. That change is an
//! actor's only on [evidence](super::window::Credit), and is otherwise logged as found.
//!
//! | A window is | Next |
//! |---|---|
//! | open | [`end`] closes it, or moves it to the background; or it is [abandoned](abandon) |
//! | in the background | The first scan after its jobs have ended closes it |
//!
//! Scans take turns under a lock on the file `scan`, and windows open and close only there, after a
//! scan. So a change between two scans has exactly the open windows as its suspects, and is logged
//! once. A hook that has waited for a scan which began after its own start needs none of its own, so
//! it waits for two at most. A scan is stored after its operations, so a kill costs a repeat.

use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::call::{Call, Since, Tool, Work};
use super::compare::{self, Comparison};
use super::evidence::{Evidence, Footprint};
use super::harm;
use super::listing::{Class, Listing};
use super::scan;
use super::window::{Interval, Open, Phase, Window};
use crate::barrier::{Guard, Request};
use crate::git::{Config, ObjectId};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::content::{Batch, Pin};
use crate::store::frame;
use crate::store::operation::Id;
use crate::store::presence::{is_within, parent_of};
use crate::sys::life::Life;
use crate::sys::{Backoff, disk, host, range_lock};
use crate::{Epoch, Error, Result};

const LOCK: &str = "scan";
/// For other scans, where the caller has no limit of its own.
const PATIENCE: Duration = Duration::from_secs(20);
/// No hook is held up for longer by a bulk change.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

/// Of the clock that stamps files.
const LONGEST_TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    First,
    Second,
}

/// What the lock's file says of the last scan.
#[derive(Default, BorshSerialize, BorshDeserialize)]
struct Last {
    began: i128,
    since: Since,
    head: Option<ObjectId>,
    has_put_off: bool,
}

impl Last {
    fn of(state: &State) -> Self {
        frame::load(&state.path().join(LOCK)).ok().flatten().unwrap_or_default()
    }
}

/// The right to scan, and to open and close windows.
struct Turn<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    /// When it was asked for.
    arrived: i128,
    open: Vec<Open>,
    lock: File,
    _pin: Pin,
    /// It keeps bulk changes away, unless it could not be had in time.
    section: Option<Guard<'static>>,
}

/// Opens the command's window.
pub(crate) fn begin(tool: &Tool<'_>, footprint: &Footprint) -> Result<()> {
    let mut turn = Turn::take(&tool.request, &tool.repo, SHORT_PATIENCE)?;
    let (name, mut is_overlapped) = (tool.name(), false);
    for other in &mut turn.open {
        if other.name == name && other.window.jobs.is_empty() {
            other.phase = Phase::Abandoned;
        } else if other.call.actor != tool.actor
            && other.phase == Phase::Running
            && other.is_in_foreground()
        {
            is_overlapped = true;
            if !std::mem::replace(&mut other.window.is_overlapped, true) {
                other.call.replace(&tool.repo.own, &other.name, other.window.clone())?;
            }
        }
    }
    turn.scan(Some(footprint))?;
    turn.finish(|| {
        let (id, opened, footprint) = (Id::new(), host::file_time(), footprint.clone());
        let window = Window { id, opened, footprint, is_overlapped, jobs: Vec::new() };
        tool.save(Since::now(&tool.repo)?, Work::Command(window))
    })
}

/// How a command has ended, as its agent reports it.
#[derive(Clone, Copy)]
pub(crate) struct Ending {
    /// Without the time that it waited for the user's permission.
    pub(crate) ran: Option<Duration>,
    pub(crate) may_have_jobs: bool,
}

/// What is needed to tell the agent what happened during a command.
pub(crate) struct Ended {
    pub(super) since: Since,
    pub(super) uses_git: bool,
}

/// Logs what the command changed. `None` if it had no window.
pub(crate) fn end(tool: &Tool<'_>, ending: Ending) -> Result<Option<Ended>> {
    // For the agent to start this hook.
    const MARGIN: Duration = Duration::from_secs(2);
    let (repo, name, now) = (&tool.repo, tool.name(), host::file_time());
    if !matches!(Call::load(&repo.own, &name), Some(Call { work: Work::Command(_), .. })) {
        Call::remove(&repo.own, &name);
        return Ok(None);
    }
    let mut turn = Turn::take(&tool.request, repo, SHORT_PATIENCE)?;
    let Some(own) = turn.open.iter_mut().find(|one| one.name == name) else { return Ok(None) };
    let started = ending.ran.map_or(0, |ran| now - (ran + MARGIN).as_nanos() as i128);
    own.started = own.started.max(started);
    let jobs = if ending.may_have_jobs {
        Life::young_ones_in(repo.root(), own.window.opened)
    } else {
        Vec::new()
    };
    own.phase = if jobs.is_empty() { Phase::Ended } else { Phase::Running };
    let (call, window) = (own.call.clone(), Window { jobs, ..own.window.clone() });
    turn.scan(None)?;
    let (is_done, uses_git) = (window.jobs.is_empty(), window.footprint.uses_git);
    turn.finish(|| if is_done { Ok(()) } else { call.replace(&repo.own, &name, window) })?;
    Ok(Some(Ended { since: call.since, uses_git }))
}

/// Closes the window of a call that has turned out to be no shell command.
pub(crate) fn cancel(tool: &Tool<'_>) {
    Call::remove(&tool.repo.own, &tool.name());
}

/// Closes the windows of a thread that is between two steps, and those that are over anyway.
pub(super) fn abandon(tool: &Tool<'_>) -> Result<()> {
    let is_left = |one: &Open| {
        one.call.actor == tool.actor && one.call.thread == tool.thread && one.window.jobs.is_empty()
    };
    let open = Open::all(&tool.repo.own);
    if !(open.iter().any(|one| is_left(one) || one.phase != Phase::Running)
        || (open.is_empty() && Last::of(&tool.repo.own).has_put_off))
    {
        return Ok(());
    }
    let mut turn = Turn::take(&tool.request, &tool.repo, SHORT_PATIENCE)?;
    turn.open.iter_mut().filter(|one| is_left(one)).for_each(|one| one.phase = Phase::Abandoned);
    turn.scan(None)?;
    turn.finish(|| Ok(()))
}

/// Logs what running commands have changed so far, as in `fmt && git add -A`.
pub(crate) fn catch_up(request: &Request) {
    let Ok(repo) = RepoPaths::find(&request.path) else { return };
    let actor = request.caller.actor.as_deref();
    let is_callers = |one: &Open| actor == Some(&one.call.actor);
    let is_needed = |one: &Open| {
        let (footprint, theirs) = (&one.window.footprint, &one.call.actor[..]);
        let is_kin =
            actor.is_some_and(|actor| is_within(theirs, parent_of(actor).unwrap_or(actor)));
        (is_kin && footprint.may_write())
            || footprint.targets().next().is_some()
            || one.phase != Phase::Running
    };
    if let Err(error) = scan_if(request, &repo, is_needed, is_callers) {
        request.caller.tell(&format!("running commands' changes could not be recorded: {error}"));
    }
}

/// The same, before a tool or an editor writes over these files.
pub(super) fn catch_up_on(request: &Request, repo: &RepoPaths, paths: &[Vec<u8>]) -> Result<()> {
    let names = |one: &Open, path| one.evidence(&repo.file(path), None) > Some(Evidence::Time);
    scan_if(request, repo, |one| paths.iter().any(|path| names(one, path)), |_| false)
}

/// Logs what has changed while any command runs, or was put off when the last one ended.
pub(super) fn catch_up_on_all(request: &Request, repo: &RepoPaths) -> Result<()> {
    if Open::all(&repo.own).is_empty() && !Last::of(&repo.own).has_put_off {
        return Ok(());
    }
    let turn = Turn::take(request, repo, SHORT_PATIENCE)?;
    turn.scan(None)?;
    turn.finish(|| Ok(()))
}

fn scan_if(
    request: &Request,
    repo: &RepoPaths,
    is_needed: impl Fn(&Open) -> bool,
    is_paused: impl Fn(&Open) -> bool,
) -> Result<()> {
    if !Open::all(&repo.own).iter().any(is_needed) {
        return Ok(());
    }
    let mut turn = match Turn::take(request, repo, request.options.wait.unwrap_or(PATIENCE)) {
        // From a sandbox. The command's second hook does it.
        Err(error) if error.kind() == crate::ErrorKind::ReadOnly => return Ok(()),
        turn => turn?,
    };
    // The caller is about to wait for the same bulk change.
    if turn.section.is_none() {
        return Ok(());
    }
    for one in
        turn.open.iter_mut().filter(|one| one.phase == Phase::Running && one.window.jobs.is_empty())
    {
        one.phase = if is_paused(one) { Phase::Paused } else { Phase::Running };
    }
    turn.scan(None)?;
    turn.finish(|| Ok(()))
}

impl<'a> Turn<'a> {
    /// Waits `for_bulk` at most for a bulk change, if there are windows whose changes it would blur.
    fn take(request: &'a Request, repo: &'a RepoPaths, for_bulk: Duration) -> Result<Self> {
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

    /// `coming` is the command that is about to run.
    fn scan(&self, coming: Option<&Footprint>) -> Result<()> {
        self.scan_from_now(coming, Attempt::First)
    }

    fn scan_from_now(&self, coming: Option<&Footprint>, attempt: Attempt) -> Result<()> {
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
        let footprints = open.iter().map(|one| &one.window.footprint).chain(coming);
        listing.add_targets(repo, footprints.flat_map(Footprint::targets));
        // What was put off may have changed in a window that has closed since.
        let compares = !open.is_empty() || last.has_put_off;
        if compares {
            listing.add_known(files.keys().chain(compare::steps(repo, last.since.log)?.keys()));
        }
        let mut batch = Batch::new(&repo.shared);
        let mut now = scan::take(repo, &config, &listing, &files, &mut batch)?;
        // Beside a running command, a deletion within the tick of a scan's start is put off. An agent
        // whose command has ended must hear of it now, so that scan starts again one tick later.
        let has = |phase| open.iter().any(|one| one.phase == phase);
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
        let last = frame::encode(&Last { began, since, head, has_put_off });
        last.and_then(|last| self.lock.write_all_at(&last, 0))
            .map_err(|error| Error::state(repo.own.path(), error))
    }

    /// Closes the windows that are over, runs `also`, lets go, and puts back what they have taken.
    fn finish(self, also: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self { request, repo, open, lock, _pin, section, .. } = self;
        for Open { name, call, window, phase, .. } in &open {
            match phase {
                Phase::Running => {}
                // What it does from here on is a step of its own, for an undo.
                Phase::Paused => {
                    call.replace(&repo.own, name, Window { id: Id::new(), ..window.clone() })?
                }
                Phase::Ended | Phase::Abandoned => Call::remove(&repo.own, name),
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
