//! Takes one worker from its record to its final state, in the process that was asked to run it.

mod attempt;
mod enrol;
mod output;
mod ports;
mod watch;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::attempt::Kit;
use self::enrol::{Enrolled, Seat};
use self::watch::Watch;
use super::lifecycle::{Event, Phase};
use super::queue::{self, Turn};
use super::record::{Record, as_path};
use super::{
    LandOptions, Landing, Registry, RunOptions, Worker, control, inbox, land, retention, settings,
    survivors,
};
use crate::barrier::Caller;
use crate::repo::duration;
use crate::state::task::Cancel;
use crate::sys::keeper::Signals;
use crate::sys::subreaper::Subreaper;
use crate::{Error, ErrorKind, Result, printable};

/// Hears of a detached worker once it has its files or has had to queue. Nobody hears more after that.
pub(crate) type Starter<'a> = Box<dyn FnOnce(&Worker) + 'a>;

/// Returns how the command ended, and its landing. It changes how this process takes signals, and so
/// is only for one with a single thread.
pub(crate) fn run(
    here: &Path,
    caller: &Arc<Caller>,
    command: &[OsString],
    options: &RunOptions,
    mut starter: Option<Starter<'_>>,
) -> Result<(ExitStatus, Option<Landing>)> {
    // While it supervises, signals are the supervisor's own.
    let mut registry = Registry::at(
        here,
        &Arc::new(Caller { signals: Signals::LeftAlone, ..Caller::clone(caller) }),
    )?;
    let limits = Limits::of(&registry)?;
    let parent = Subreaper::install().map_err(|error| Error::io("supervise in", here, error))?;
    let Seat { record, predecessor, bell, lifeline, _role } =
        match enrol::enrol(&registry, command, options)? {
            Enrolled::New(seat) => *seat,
            Enrolled::Joined(record) => {
                drop(parent);
                return follow(&registry, &record, starter).map(|status| (status, None));
            }
        };
    let below_top = registry.repo.folder_below_top(here);
    let is_detached = starter.is_some();
    let mut kit = Kit::new(below_top, is_detached, predecessor, options.host);
    let mut watch = Watch::new(&registry, &parent, record, bell, limits.log_size);
    let mut announce = |record: &Record| {
        if let Ok(worker) = Worker::of(&registry, record) {
            starter.take().into_iter().for_each(|starter| starter(&worker));
        }
    };
    await_turn(&mut watch, limits.patience, &mut announce)?;
    await_landing_of_its_key(&mut watch, &mut announce)?;
    if let Some(tree) = watch.record.held().filter(|_| watch.record.is_live() && !is_detached) {
        caller.tell(&format!(
            "{} works in {}",
            watch.record.shown(),
            printable::path(as_path(&tree.path))
        ));
    }
    let failure = attempts(&mut watch, &mut kit, options, limits.retry_delay, &mut announce)?;
    let Watch { record, signal, pumps, .. } = watch;
    drop((kit, parent, starter));

    registry.caller = Arc::clone(caller);
    let landing = (record.lands && record.life.phase == Phase::Succeeded)
        .then(|| land_it(&registry, &record, options));
    drop(lifeline);
    // What follows cannot change the outcome, which stays in the inbox if it is not delivered.
    if let Err(error) =
        inbox::notify(&registry, &record, 4).and_then(|()| retention::sweep(&registry, 8))
    {
        caller.tell(&error.to_string());
    }
    if matches!(record.life.phase, Phase::Succeeded | Phase::Failed) {
        pumps.into_iter().for_each(|mut pumps| _ = pumps.finish(limits.patience));
    }
    match (record.life.phase, signal, failure) {
        (Phase::Cancelled, Some(signal), _) => Ok((ExitStatus::from_raw(signal), None)),
        (Phase::Failed, _, Some(failure)) => Err(failure),
        _ => Ok((outcome(&Worker::of(&registry, &record)?)?, landing.transpose()?)),
    }
}

/// Read before the record is made, so that a wrong setting starts nothing.
struct Limits {
    patience: Duration,
    retry_delay: Duration,
    log_size: u64,
}

impl Limits {
    fn of(registry: &Registry) -> Result<Self> {
        let settings = &registry.settings;
        settings.check()?;
        Ok(Self {
            patience: settings.patience(None)?,
            retry_delay: settings.retry_delay()?,
            log_size: settings.log_size()?,
        })
    }
}

fn await_turn(
    watch: &mut Watch<'_>,
    patience: Duration,
    announce: &mut dyn FnMut(&Record),
) -> Result<()> {
    let (registry, id, mut has_told) = (watch.registry, watch.record.id, false);
    let turn = |live: &[Record]| {
        live.iter().position(|record| record.id == id).map(|at| match queue::turn(live, at) {
            Turn::Go => Vec::new(),
            Turn::Next(ahead) => ahead.iter().map(|record| record.id).collect(),
            Turn::Behind(record) => vec![record.id],
        })
    };
    watch.deadline = Some(Instant::now() + patience);
    while watch.is_still(Phase::Queued) {
        match turn(&registry.live()?) {
            Some(ahead) if !ahead.is_empty() => {
                if !std::mem::replace(&mut has_told, true) {
                    registry.caller.tell(&format!(
                        "{} is queued behind worker {}",
                        watch.record.shown(),
                        ahead[0]
                    ));
                    announce(&watch.record);
                }
                watch.sleep(&ahead, Duration::MAX);
            }
            _ => {
                registry.milestone("worker-start")?;
                watch.record = registry.update_among(id, |record, table| {
                    if turn(&table.live()?).is_some_and(|ahead| ahead.is_empty()) {
                        record.hear(Event::Start, Some(0));
                    }
                    Ok(())
                })?;
            }
        }
    }
    Ok(())
}

/// Or it would start from a commit without the work of the run before it.
fn await_landing_of_its_key(
    watch: &mut Watch<'_>,
    announce: &mut dyn FnMut(&Record),
) -> Result<()> {
    while watch.record.coalesce.is_some() && watch.is_still(Phase::Running) {
        let landing = watch.registry.landing_by_themselves()?;
        let Some(earlier) = landing.iter().find(|other| other.coalesce == watch.record.coalesce)
        else {
            break;
        };
        announce(&watch.record);
        watch.sleep(&[earlier.id], Duration::MAX);
    }
    Ok(())
}

/// Leaves the worker in a final state. Returns what kept its last attempt from running the command.
fn attempts(
    watch: &mut Watch<'_>,
    kit: &mut Kit,
    options: &RunOptions,
    retry_delay: Duration,
    announce: &mut dyn FnMut(&Record),
) -> Result<Option<Error>> {
    let (registry, mut failure) = (watch.registry, None);
    watch.deadline = options.timeout.map(|limit| Instant::now() + settings::bounded(limit));
    while watch.record.is_live() {
        let attempt = kit.attempt(watch, &mut *announce);
        let status = attempt.as_ref().ok().copied().flatten();
        failure = attempt.err();
        watch.clear(status);
        let number = watch.record.life.attempt;
        let event = match status {
            Some(status) if status.success() => Event::Succeed,
            _ if number <= options.retries && watch.survivors.is_empty() => Event::Retry,
            _ => Event::Fail,
        };
        if event != Event::Retry {
            survivors::remove_temp(&watch.record);
        }
        let reason = failure
            .as_ref()
            .map(Error::to_string)
            .or_else(|| survivors::describe(&watch.survivors));
        registry.milestone("worker-end")?;
        watch.send(event, |record| {
            (record.status, record.reason) = (status.map(ExitStatus::into_raw), reason)
        })?;

        let resume_at = Instant::now() + crate::sys::backoff::retry_delay(retry_delay, number);
        while watch.is_still(Phase::Retrying) {
            match resume_at.checked_duration_since(Instant::now()) {
                Some(left) => watch.sleep(&[], left),
                None => {
                    registry.milestone("worker-retry")?;
                    watch.send(Event::Start, |_| {})?;
                }
            }
        }
    }
    survivors::remove_temp(&watch.record);
    watch.flush().map(|()| failure)
}

fn land_it(registry: &Registry, record: &Record, options: &RunOptions) -> Result<Landing> {
    let options =
        LandOptions { check: options.check.clone(), view: options.view, ..LandOptions::new() };
    land::one(registry, Some(&record.id.to_string()), &options, &Cancel::default()).inspect_err(
        |error| {
            // A detached worker has nobody to tell.
            let _ = registry.update(record.id, |record| {
                record.reason = record.verdict().is_none().then(|| error.to_string());
            });
        },
    )
}

/// For a trigger that has become part of another worker.
fn follow(
    registry: &Registry,
    record: &Record,
    starter: Option<Starter<'_>>,
) -> Result<ExitStatus> {
    if let Some(starter) = starter {
        starter(&Worker::of(registry, record)?);
        return Ok(ExitStatus::default());
    }
    let ended = control::wait(registry, &[record.id.to_string()], None, &Cancel::default())?;
    ended.iter().try_fold(ExitStatus::default(), |_, worker| outcome(worker))
}

/// The command's own status where it decided the matter.
fn outcome(worker: &Worker) -> Result<ExitStatus> {
    use super::WorkerState::{Failed, Succeeded, TimedOut};
    let (kind, what) = match (worker.state, worker.status) {
        (Succeeded | Failed, Some(status)) => return Ok(status),
        (TimedOut, _) => {
            let ran = worker.ended.and_then(|ended| {
                ended.duration_since(worker.started.unwrap_or(worker.created)).ok()
            });
            (
                ErrorKind::Timeout,
                format!("timed out after {}", duration::show(ran.unwrap_or_default())),
            )
        }
        (state, _) => (ErrorKind::Cancelled, format!("has ended as {state}")),
    };
    let message = format!("worker {} ({}) {what}", worker.id, printable::text(&worker.name));
    Err(Error::new(kind, message, format!("See `interlock worker show {}`.", worker.id)))
}
