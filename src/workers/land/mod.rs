//! The merge queue.
//!
//! **Resource:** a target branch. **Invariant:** it moves only from the commit that was merged onto
//! to the merge that was checked, by compare-and-swap. That alone is what makes landing safe. The
//! queue only saves work: without it, all but one of the landers would check in vain.
//!
//! A lander commits the worker's work ([`seal`]), enters that commit in the worker's record, and
//! queues for the target's named lock. Whoever gets the lock leads: it lands a [`batch`] of the entries
//! whose landers are alive, and writes each one's verdict. The others find theirs when their turn comes.
//!
//! A lander can die at any point. Whether a commit has landed is read from the target's history and
//! never from a record, so the next try either finds it there or lands it.

mod batch;
pub(super) mod check;
mod options;
mod seal;
mod target;
pub(crate) mod undo;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt as _;
use std::sync::Arc;

pub use options::{LandOptions, Landing};

use super::lifecycle::Phase;
use super::record::{Entry, Holding, Record, Route, Verdict, now};
use super::registry::Role;
use super::removal::{self, Manner};
use super::{Registry, Worker, survivors, worktree};
use crate::barrier::Caller;
use crate::printable::{self, some_of};
use crate::state::lock::LockSpec;
use crate::state::task::Cancel;
use crate::state::{Client, LockOptions};
use crate::store::operation::Id;
use crate::{Error, ErrorKind, Result};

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
            let here = registry
                .read(|table| table.holder_of(registry.repo.root().as_os_str().as_bytes()))?;
            let hint = "Use `interlock land ID` or `interlock land --all`. `interlock worker list` has the ids.";
            registry.look(here.ok_or_else(|| {
                Error::new(ErrorKind::Usage, "this is no worker's worktree", hint)
            })?)?
        }
    };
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
    records.retain(|record| record.life.phase == Phase::Succeeded && !record.has_landed());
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
}

fn enter(registry: &Registry, record: &Record, options: &LandOptions) -> Result<Ticket> {
    survivors::require_none(registry, record)?;
    let (id, mut role) = (record.id, None);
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
    let Some(own) = &role else { return Ok(Ticket { id, role }) };
    let route = target::route(registry, &record, options)?;
    let (tip, verdict) = match seal::commit(registry, &record, &route, options)? {
        seal::Sealed::At(tip) => (Some(tip), None),
        seal::Sealed::Unresolved(paths) => (None, Some(Verdict::Conflict(paths))),
    };
    registry.milestone("land-enter")?;
    registry.update_among(id, |record, _| {
        // Or the other would take this verdict for that of its own check.
        if record.landing.as_ref().is_some_and(|entry| entry.route != route) {
            registry.require_sole(own, record, Role::Lander)?;
        }
        record.landing = Some(Entry { route, tip, since: now(), verdict });
        Ok(())
    })?;
    Ok(Ticket { id, role })
}

/// Whether this only repeats a landing, which has not been taken off its target since.
fn has_landed_as_asked(
    registry: &Registry,
    record: &Record,
    options: &LandOptions,
) -> Result<bool> {
    let is_plain = options.onto.is_none() && options.remote.is_none() && !options.push;
    let Some(entry) = record.landing.as_ref().filter(|_| is_plain && record.has_landed()) else {
        return Ok(false);
    };
    let git = registry.git()?;
    let target = git.resolve(entry.route.local_name())?;
    target.zip(entry.tip.as_ref()).map_or(Ok(true), |(target, tip)| git.is_ancestor(tip, &target))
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
    let is_mate =
        |record: &Record| record.landing.as_ref().is_some_and(|entry| entry.route == *route);
    Ok(waiting(registry)?.into_iter().filter(is_mate).take(registry.settings.batch()?).collect())
}

fn conclude(registry: &Registry, ticket: Ticket, options: &LandOptions) -> Result<Landing> {
    let (id, was_queued) = (ticket.id, ticket.role.is_some());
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
    refuse(&record, route, verdict)?;
    if was_queued && !options.keep && record.held().is_some() {
        registry.milestone("land-clear")?;
        if let Err(error) = removal::clear_away(registry, &record, Manner::Careful) {
            registry.caller.tell(&error.to_string());
        }
    }
    let worker = Worker::of(registry, &registry.get(id)?)?;
    Ok(Landing {
        target: OsStr::from_bytes(route.target.short()).to_owned(),
        commit: worker.commit.clone(),
        is_new: was_queued && matches!(verdict, Verdict::Landed(_)),
        checked: route.check.is_some() && matches!(verdict, Verdict::Landed(_)),
        worker,
    })
}

fn refuse(record: &Record, route: &Route, verdict: &Verdict) -> Result<()> {
    let (id, target) = (record.id, printable::text(route.target.short()));
    let mut again = format!("interlock land {id}");
    let is_own_target =
        record.tree.as_ref().is_some_and(|tree| tree.target.as_ref() == Some(&route.target));
    let onto = Some(route.target.short()).filter(|_| !is_own_target);
    for (flag, value) in [
        ("--onto", onto),
        ("--push --remote", route.remote.as_deref()),
        ("--check", route.check.as_deref()),
    ] {
        again.extend(value.map(|value| format!(" {flag}={}", printable::pasteable_bytes(value))));
    }
    let resume = format!(
        "`interlock run --resume {id} -- CMD` starts a worker in its worktree, with {target} merged in. Then run `{again}`."
    );
    let (kind, why, hint) = match verdict {
        Verdict::Landed(_) | Verdict::Contained(_) => return Ok(()),
        Verdict::Conflict(paths) => (
            ErrorKind::Conflict,
            format!("it conflicts with {target} in {}", some_of(paths)),
            resume,
        ),
        Verdict::Overlap(paths) => (
            ErrorKind::Conflict,
            format!(
                "it overlaps uncommitted changes to {} where {target} is checked out",
                some_of(paths)
            ),
            format!("Commit or stash those, then run `{again}`."),
        ),
        Verdict::CheckFailed(why) => (
            ErrorKind::CheckFailed,
            why.clone(),
            format!("`interlock worker logs --check {id}` has the output. {resume}"),
        ),
        Verdict::Refused(why) => (
            ErrorKind::Conflict,
            why.clone(),
            format!("See `interlock worker diff {id}`, fix the cause, then run `{again}`."),
        ),
    };
    Err(Error::new(kind, format!("{} did not land: {why}", record.shown()), hint))
}
