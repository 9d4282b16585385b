//! The files that change while agents' shell commands run.
//!
//! A command may run for an hour, so it holds nothing. It has a [`Window`] from its first hook to its
//! second. Each hook takes a [`Turn`], in which it scans the working tree or reads the command's [`Trace`].
//!
//! | A window is | Next |
//! |---|---|
//! | open | [`end`] closes it, or moves it to the background; or it is [abandoned](abandon) |
//! | in the background | The first turn after its jobs have ended closes it |

use std::time::Duration;

use super::call::{Call, Since, Tool, Work};
use super::evidence::{Evidence, Footprint};
use super::trace::{Offer, Outcome, Trace};
use super::turn::{Last, PATIENCE, Turn};
use super::window::{Open, Phase, Window};
use crate::Result;
use crate::barrier::Request;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Id;
use crate::store::presence::{is_within, parent_of};
use crate::sys::host;
use crate::sys::life::Life;
use crate::tracer::{Scans, Spool};

/// No hook is held up for longer by a bulk change.
const SHORT_PATIENCE: Duration = Duration::from_secs(2);

/// Opens the command's window. With an `offer`, it may return a spool for the command's shell to claim.
pub(crate) fn begin(
    tool: &Tool<'_>,
    footprint: &Footprint,
    offer: Option<Offer>,
) -> Result<Option<Spool>> {
    let mut turn = Turn::take(&tool.request, &tool.repo, SHORT_PATIENCE)?;
    // Without a spool the scans do the work.
    let trace = offer.and_then(|offer| Trace::offer(&tool.repo, footprint, offer).ok()?);
    let spool = trace.as_ref().map(|trace| trace.spool.clone());
    let is_exact = trace.as_ref().is_some_and(|trace| trace.scans == Scans::No);
    let (name, mut is_overlapped) = (tool.name(), false);
    for other in &mut turn.open {
        if other.name == name && other.window.jobs.is_empty() {
            other.close(Phase::Abandoned);
        } else if other.call.actor != tool.actor
            && other.phase == Phase::Running
            && other.is_in_foreground()
        {
            // A traced command writes nothing that could be taken for another's.
            is_overlapped |= !other.window.is_exact();
            if !is_exact && !std::mem::replace(&mut other.window.is_overlapped, true) {
                other.call.replace(&tool.repo.own, &other.name, other.window.clone())?;
            }
        }
    }
    let open = || {
        match is_exact {
            // Should it fall back beside a scanned window, the last scan is what it starts from.
            true => turn.catch_up(Open::is_scanned)?,
            false => turn.scan(Some(footprint))?,
        }
        turn.finish(|| {
            let (id, opened, footprint) = (Id::new(), host::file_time(), footprint.clone());
            let window = Window { id, opened, footprint, is_overlapped, jobs: Vec::new(), trace };
            tool.save(Since::now(&tool.repo)?, Work::Command(window.into()))
        })
    };
    open().inspect_err(|_| spool.iter().for_each(Spool::remove)).map(|()| spool)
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
    pub(super) notices: Vec<String>,
    pub(crate) tracing: Option<Outcome>,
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
    let Some(place) = turn.open.iter().position(|one| one.name == name) else { return Ok(None) };
    let own = &mut turn.open[place];
    let started = ending.ran.map_or(0, |ran| now - (ran + MARGIN).as_nanos() as i128);
    own.started = own.started.max(started);
    let is_missed = own
        .window
        .trace
        .as_ref()
        .is_some_and(|one| one.scans == Scans::No && one.spool.is_waiting());
    own.close(Phase::Ended);
    turn.take_in(|one| one.name == name)?;
    let own = &mut turn.open[place];
    let was_traced = own.window.trace.as_ref().is_some_and(|trace| trace.is_started);
    let tracing = was_traced.then_some(Outcome::Traced).or(is_missed.then_some(Outcome::Missed));
    let jobs = if ending.may_have_jobs && !was_traced {
        Life::young_ones_in(repo.root(), own.window.opened)
    } else {
        Vec::new()
    };
    own.phase = if jobs.is_empty() { Phase::Ended } else { Phase::Running };
    turn.catch_up(|one| one.name == name)?;
    let Open { call, window, .. } = &turn.open[place];
    let notices = window.trace.iter().flat_map(Trace::notices).collect();
    let (call, window) = (call.clone(), Window { jobs, ..window.clone() });
    let (is_done, uses_git) = (window.jobs.is_empty(), window.footprint.uses_git);
    turn.finish(|| if is_done { Ok(()) } else { call.replace(&repo.own, &name, window) })?;
    Ok(Some(Ended { since: call.since, uses_git, notices, tracing }))
}

/// Closes the window of a call that has turned out to be no shell command.
pub(crate) fn cancel(tool: &Tool<'_>) {
    if let Some(Call { work: Work::Command(window), .. }) = Call::load(&tool.repo.own, &tool.name())
    {
        window.trace.inspect(|trace| trace.spool.remove());
    }
    Call::remove(&tool.repo.own, &tool.name());
}

/// Closes the windows of a thread that is between two steps, and those that are over anyway.
pub(super) fn abandon(tool: &Tool<'_>) -> Result<()> {
    let is_left = |one: &Open| {
        one.call.actor == tool.actor
            && one.call.thread == tool.thread
            && !one.window.is_in_background()
    };
    let open = Open::all(&tool.repo.own);
    let is_due = |one: &Open| {
        is_left(one)
            || one.phase != Phase::Running
            || (one.window.is_in_background() && one.is_behind())
    };
    if !(open.iter().any(is_due)
        || (!open.iter().any(Open::is_scanned) && Last::of(&tool.repo.own).has_put_off))
    {
        return Ok(());
    }
    let mut turn = Turn::take(&tool.request, &tool.repo, SHORT_PATIENCE)?;
    turn.open.iter_mut().filter(|one| is_left(one)).for_each(|one| one.close(Phase::Abandoned));
    turn.catch_up(|_| false)?;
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
            || (one.is_scanned() && footprint.targets().next().is_some())
            || one.window.trace.as_ref().is_some_and(Trace::has_any_unlogged)
            || one.phase != Phase::Running
    };
    tell_of(request, catch_up_if(request, &repo, is_needed, is_callers));
}

/// The same for traced commands alone, before a write that would otherwise be logged ahead of theirs.
pub(crate) fn catch_up_on_traces(request: &Request, repo: &RepoPaths) {
    if Open::all(&repo.own).iter().any(Open::is_behind) {
        let turn = Turn::take(request, repo, Duration::ZERO);
        tell_of(request, turn.and_then(|mut turn| turn.take_in(|_| true)));
    }
}

fn tell_of(request: &Request, outcome: Result<()>) {
    // From a sandbox, the command's second hook does it.
    if let Some(error) = outcome.err().filter(|error| error.kind() != crate::ErrorKind::ReadOnly) {
        request.caller.tell(&format!("running commands' changes could not be recorded: {error}"));
    }
}

/// The same, before a tool or an editor writes over these files.
pub(super) fn catch_up_on(request: &Request, repo: &RepoPaths, paths: &[Vec<u8>]) -> Result<()> {
    let is_needed = |one: &Open| {
        let unlogged = one.window.trace.as_ref().map(Trace::unlogged).unwrap_or_default();
        let may_write = |path: &Vec<u8>| {
            unlogged.contains(path) || one.evidence(&repo.file(path), None) > Some(Evidence::Time)
        };
        paths.iter().any(may_write)
    };
    catch_up_if(request, repo, is_needed, |_| false)
}

/// Logs what has changed while any command is scanned for, or was put off when the last one ended.
pub(super) fn catch_up_on_all(request: &Request, repo: &RepoPaths) -> Result<()> {
    if !Open::all(&repo.own).iter().any(Open::is_scanned) && !Last::of(&repo.own).has_put_off {
        return Ok(());
    }
    let mut turn = Turn::take(request, repo, SHORT_PATIENCE)?;
    turn.catch_up(|_| true)?;
    turn.finish(|| Ok(()))
}

fn catch_up_if(
    request: &Request,
    repo: &RepoPaths,
    is_needed: impl Fn(&Open) -> bool,
    is_paused: impl Fn(&Open) -> bool,
) -> Result<()> {
    let needed =
        Vec::from_iter(Open::all(&repo.own).into_iter().filter(is_needed).map(|one| one.name));
    if needed.is_empty() {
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
    for one in &mut turn.open {
        if one.phase == Phase::Running && !one.window.is_in_background() && is_paused(one) {
            one.phase = Phase::Paused;
        }
    }
    turn.catch_up(|one| needed.contains(&one.name))?;
    turn.finish(|| Ok(()))
}
