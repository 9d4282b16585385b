//! The merge queue.
//!
//! **Resource:** a target branch. **Invariant:** it moves only from the commit that was merged onto
//! to the commit that was checked, by compare-and-swap. That alone is what makes landing safe. The
//! queue only saves work: without it, all but one of the landers would check in vain.
//!
//! A lander commits the worker's work ([`seal`]), enters that commit in the worker's record, and
//! queues for the target's named lock. Whoever gets the lock leads: it lands a [`batch`] of the entries
//! whose landers are alive, and writes each one's verdict. The others find theirs when their turn comes.
//!
//! A lander can die at any point. The leader records which commits it has made before it moves the
//! target. Whether they have landed is read from the target's history and never from a record, so the
//! next try either finds them there or lands the work.

pub(crate) mod actor;
mod after;
mod batch;
mod check;
mod continuation;
mod message;
mod options;
pub(crate) mod progress;
mod pull_request;
mod refusal;
mod remote;
mod reverts;
mod route;
mod seal;
mod strategy;
mod target;
pub(crate) mod undo;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt as _;
use std::sync::Arc;
use std::time::Duration;

pub use options::{LandOptions, Landing, Strategy};
pub use pull_request::PullRequest;

use super::lifecycle::Phase;
use super::record::{Entry, Holding, Record, Route, Verdict, as_path, now};
use super::registry::Role;
use super::removal::{self, Manner};
use super::worktree::Stage;
use super::{Registry, Worker, external, log, survivors, worktree};
use crate::barrier::Caller;
use crate::git::Head;
use crate::printable;
use crate::state::lock::LockSpec;
use crate::state::task::Cancel;
use crate::state::{Client, LockOptions};
use crate::store::operation::Id;
use crate::sys::Backoff;
use crate::{Error, ErrorKind, Result};

/// How long a leader waits for landers who are still committing their work. They save a whole check.
const LONGEST_GATHERING: Duration = Duration::from_secs(2);

/// Without an id, the worker whose worktree `registry` is at.
pub(crate) fn one(
    registry: &Registry,
    id: Option<&str>,
    options: &LandOptions,
    cancel: &Cancel,
) -> Result<Landing> {
    let record = match id {
        Some(id) => registry.find_holder(id)?,
        None => {
            let hint = "Use `interlock land ID` or `interlock land --all`. `interlock worker list` has the ids.";
            let mut here = external::find(registry, ".")?;
            // The main checkout's branch can only go elsewhere.
            if here.is_none()
                && (options.onto.is_some() || options.pull_request)
                && let Some(branch) = Head::of(&registry.repo).branch()
            {
                here = external::find(registry, &String::from_utf8_lossy(branch))?;
            }
            let here = here.ok_or_else(|| {
                Error::new(ErrorKind::Usage, "this is no worktree that can land", hint)
            })?;
            if here.is_external() {
                here
            } else {
                worktree::locate(registry, registry.look(here)?)?
            }
        }
    };
    let record = external::adopt(registry, record)?;
    let ticket = enter(registry, &record, options)?;
    await_verdicts(registry, &[&ticket], options, cancel)?;
    conclude(registry, ticket, options)
}

/// Every worker that has succeeded, has not landed and still has its worktree.
pub(crate) fn all(
    registry: &Registry,
    options: &LandOptions,
    cancel: &Cancel,
) -> Result<Vec<Result<Landing>>> {
    let mut records = registry.read(|table| table.listed(0))?;
    // One that has landed while it was live may have done more since.
    let is_done = |record: &Record| {
        record.has_landed()
            && record.landing.as_ref().is_some_and(|entry| Some(entry.since) >= record.ended)
    };
    records.retain(|record| {
        record.life.phase == Phase::Succeeded && !record.is_external() && !is_done(record)
    });
    let has_check = options.check.is_some() || registry.settings.text("interlock.check")?.is_some();
    let enter = |record: Record| {
        // Nobody has asked for this one by name, so a check that it had to pass still binds it.
        let earlier = record.landing.as_ref().and_then(|entry| entry.route.check.as_deref());
        let earlier = earlier.filter(|_| !has_check).map(|check| OsStr::from_bytes(check).into());
        let options = LandOptions { check: earlier.or(options.check.clone()), ..options.clone() };
        enter(registry, &worktree::locate(registry, record)?, &options)
    };
    let mut outcomes = Vec::new();
    while !records.is_empty() {
        // A worker that others land on goes after them.
        let targets: Vec<_> =
            records.iter().filter_map(|record| record.held()?.target.clone()).collect();
        let is_target =
            |record: &Record| record.held().is_some_and(|tree| targets.contains(&tree.branch));
        let is_cycle = records.iter().all(is_target);
        let round = records.extract_if(.., |record| is_cycle || !is_target(record));
        let tickets: Vec<Result<Ticket>> = round.map(enter).collect();
        await_verdicts(registry, &Vec::from_iter(tickets.iter().flatten()), options, cancel)?;
        outcomes.extend(tickets.into_iter().map(|ticket| conclude(registry, ticket?, options)));
    }
    Ok(outcomes)
}

/// Those who wait or are being tested, in the order of their turns.
pub(crate) fn queue(registry: &Registry) -> Result<Vec<Worker>> {
    waiting(registry)?.iter().map(|record| Worker::of(registry, record)).collect()
}

fn waiting(registry: &Registry) -> Result<Vec<Record>> {
    let mut waiting = Vec::new();
    for record in registry.read(|table| table.landing())? {
        if registry.is_attended(record.id, Role::Lander)? {
            waiting.push(record);
        }
    }
    Ok(waiting)
}

/// A place in the queue. It keeps the worktree from being resumed or removed.
struct Ticket {
    id: Id,
    /// `None` for one that had landed and been cleared away before.
    role: Option<File>,
    /// Whether its worker was live.
    was_live: bool,
}

fn enter(registry: &Registry, record: &Record, options: &LandOptions) -> Result<Ticket> {
    let (id, mut role, was_live) = (record.id, None, record.is_live());
    let _sealer = registry.attend(id, Role::Sealer)?;
    let repo = record
        .held()
        .map(|tree| worktree::at(registry, as_path(&tree.path)))
        .transpose()?
        .flatten();
    if !was_live
        || !repo.is_some_and(|repo| record.more.is_foreign || Stage::Prepared.is_done(&repo))
    {
        survivors::require_none(registry, record)?;
    }
    let stands = has_landed_as_asked(registry, record, options)?;
    let record = registry.update_among(id, |record, _| {
        let is_removed = record.tree.as_ref().is_some_and(|tree| tree.holding == Holding::Removed);
        if stands && (is_removed || registry.is_attended(id, Role::Remover)?) {
            return Ok(());
        }
        if !is_removed || record.sealed().is_none() {
            record.require_tree("land")?;
        }
        registry.require_unattended(record, &[Role::Remover])?;
        role = Some(registry.attend(id, Role::Lander)?);
        Ok(())
    })?;
    let Some(own) = &role else { return Ok(Ticket { id, role, was_live }) };
    let route = route::of(registry, &record, options)?;
    let (tip, verdict) = match seal::commit(registry, &record, &route, options)? {
        seal::Sealed::At(tip) => (Some(tip), None),
        seal::Sealed::Unresolved(paths) => (None, Some(Verdict::Conflict(paths))),
    };
    registry.milestone("land-enter")?;
    registry.update_among(id, |record, _| {
        // Or the other would take this verdict for that of its own check.
        if record.landing.as_ref().is_some_and(|entry| entry.route != route || entry.tip != tip) {
            registry.require_sole(own, record, Role::Lander)?;
        }
        // The output of an earlier check would pass for this one's.
        if registry.require_sole(own, record, Role::Lander).is_ok() {
            let _ = std::fs::remove_file(registry.folder(id).join(log::CHECK));
        }
        record.more.message = options.message.as_ref().map(|message| message.as_bytes().to_vec());
        record.more.hint = None;
        record.landing = Some(Entry { route, tip, since: now(), verdict });
        Ok(())
    })?;
    Ok(Ticket { id, role, was_live })
}

/// Whether this only repeats a landing, which has not been taken off its target since.
fn has_landed_as_asked(
    registry: &Registry,
    record: &Record,
    options: &LandOptions,
) -> Result<bool> {
    let is_plain = options.onto.is_none()
        && options.remote.is_none()
        && !options.push
        && !options.pull_request;
    let Some(entry) = record.landing.as_ref().filter(|_| is_plain && record.has_landed()) else {
        return Ok(false);
    };
    let git = registry.git()?;
    let target = git.resolve(entry.route.local_name())?;
    let landed = record.landed_range().map(|(_, new)| new).or(entry.tip.as_ref());
    target.zip(landed).map_or(Ok(true), |(target, tip)| git.is_ancestor(tip, &target))
}

fn await_verdicts(
    registry: &Registry,
    tickets: &[&Ticket],
    options: &LandOptions,
    cancel: &Cancel,
) -> Result<()> {
    let unjudged =
        |id| registry.get(id).map(|record| record.landing.filter(|entry| entry.verdict.is_none()));
    let patience = LockOptions::new().wait(registry.settings.patience(options.wait)?);
    let _viewer =
        progress::Viewer::start(registry, tickets.iter().map(|one| one.id).collect(), options.view);
    for &&Ticket { id, .. } in tickets {
        while let Some(Entry { route, .. }) = unjudged(id)? {
            // A branch of this repository is nothing to other machines.
            let store = registry.caller.store.clone().filter(|_| route.remote.is_some());
            let client = Client::new(
                &Arc::new(Caller { store, ..Caller::clone(&registry.caller) }),
                &registry.repo,
            )?;
            registry.milestone("land-queue")?;
            let name = format!("land:{}", printable::text(route.target.short()));
            let _turn = LockSpec::new([name], patience.clone()).acquire(client, cancel)?;
            while unjudged(id)?.is_some_and(|entry| entry.route == route) {
                cancel.check()?;
                batch::lead(registry, &route, next_batch(registry, &route)?)?;
            }
        }
    }
    Ok(())
}

fn next_batch(registry: &Registry, route: &Route) -> Result<Vec<Record>> {
    if route.check.is_some() {
        let gathering = Backoff::up_to(LONGEST_GATHERING)
            .with_pauses(Duration::from_millis(2), Duration::from_millis(10));
        while registry.has_any(Role::Sealer)? && gathering.pause() {
            registry.milestone("land-gather")?;
        }
    }
    let is_mate =
        |record: &Record| record.landing.as_ref().is_some_and(|entry| entry.route == *route);
    let mut batch = Vec::from_iter(waiting(registry)?.into_iter().filter(is_mate));
    // An actor's lines are checked alone, or they could pass by a mate's.
    let together = batch.iter().position(Record::is_actors).unwrap_or(batch.len()).max(1);
    batch.truncate(together.min(registry.settings.batch()?));
    Ok(batch)
}

fn conclude(registry: &Registry, ticket: Ticket, options: &LandOptions) -> Result<Landing> {
    let (id, was_queued, was_live) = (ticket.id, ticket.role.is_some(), ticket.was_live);
    let record = registry.get(id)?;
    drop(ticket);
    let Some(Entry { route, verdict: Some(verdict), .. }) = &record.landing else {
        let message = format!("someone else has queued {} again", record.shown());
        return Err(Error::new(
            ErrorKind::InUse,
            message,
            format!("Wait for it with `interlock land {id}`."),
        ));
    };
    refusal::of(&record, route, verdict, options).map_or(Ok(()), Err)?;
    let is_proposed = route.method.base.is_some();
    if was_queued && !is_proposed && (was_live || !options.keep) && record.held().is_some() {
        match was_live || record.more.is_foreign {
            true => continuation::run(registry, &record, route),
            false => clear_away(registry, &record, route)?,
        }
    }
    let pull_request =
        options.pull_request.then(|| pull_request::open(registry, &record, route, options));
    let worker = Worker::of(registry, &registry.get(id)?)?;
    let made = record
        .more
        .made
        .as_ref()
        .filter(|made| worker.commit.as_deref() == Some(made.new.as_str()));
    Ok(Landing {
        target: OsStr::from_bytes(route.target.short()).to_owned(),
        commit: worker.commit.clone(),
        is_new: was_queued && matches!(verdict, Verdict::Landed(_)),
        checked: route.check.is_some() && matches!(verdict, Verdict::Landed(_)),
        strategy: route.method.strategy,
        kept_both: made
            .iter()
            .flat_map(|made| &made.kept_both)
            .map(|path| path.as_path().to_owned())
            .collect(),
        pull_request: pull_request.transpose()?.flatten(),
        is_proposed,
        worker,
    })
}

/// A worktree that is still needed goes on from the target. One that another lander holds is left to that one.
fn clear_away(registry: &Registry, record: &Record, route: &Route) -> Result<()> {
    registry.milestone("land-clear")?;
    let tell = |error: &Error| registry.caller.tell(&error.to_string());
    if let Ok((now, _role)) = removal::begin(registry, record).inspect_err(tell)
        && removal::clear_away(registry, &now, Manner::Careful).inspect_err(tell).is_err()
    {
        continuation::run(registry, record, route);
    }
    Ok(())
}
