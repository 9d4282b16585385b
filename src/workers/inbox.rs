//! Outcomes on their way to whoever wants them.
//!
//! **Resource:** a worker's outcome, which is part of its record. **Invariant:** it is with at most
//! one consumer at a time, comes back if that one says nothing, and is never handed out after its
//! acknowledgement. Taking it and acknowledging it are transactions, and a notification takes it
//! anew before each try. So a retry that comes second finds the receipt, and one that comes first is
//! one more delivery of the same id.

use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::lifecycle::Post;
use super::record::{Record, as_path, now};
use super::{Registry, Worker};
use crate::side::bounded;
use crate::side::spool::Spool;
use crate::store::records::millis;
use crate::{Error, ErrorKind, Result, sys};

/// An outcome that has not been acknowledged.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Delivery {
    /// The same in every delivery of this outcome.
    pub id: String,
    /// The worker, in its final state.
    pub worker: Worker,
    /// How often it has been handed out, this time included.
    pub deliveries: u32,
    /// Why its latest notification failed. It is safe to print.
    pub failure: Option<String>,
}

impl Delivery {
    fn of(registry: &Registry, record: &Record) -> Result<Self> {
        Ok(Self {
            id: record.id.to_string(),
            worker: Worker::of(registry, record)?,
            deliveries: if let Post::Inbox { count, .. } = record.life.post { count } else { 0 },
            failure: record.notify.as_ref().and_then(|notify| notify.failure.clone()),
        })
    }
}

pub(crate) fn take(
    registry: &Registry,
    most: u64,
    visibility: Option<Duration>,
) -> Result<Vec<Delivery>> {
    if registry.is_unused() {
        return Ok(Vec::new());
    }
    let visibility = millis(visibility.map_or_else(|| registry.settings.visibility(), Ok)?);
    // The lost have outcomes too.
    registry.live()?;
    registry.milestone("inbox-take")?;
    let taken = registry.write(|table| {
        let now = now();
        let mut due = table.due(now, most)?;
        registry.milestone("inbox-read")?;
        due.retain_mut(|record| record.life.take(None, now, now + visibility).is_some());
        due.iter().try_for_each(|record| table.put(record)).map(|()| due)
    })?;
    taken.iter().map(|record| Delivery::of(registry, record)).collect()
}

/// Also those that a consumer has now.
pub(crate) fn peek(registry: &Registry, most: u64) -> Result<Vec<Delivery>> {
    registry.live()?;
    let all = registry.read(|table| table.due(u64::MAX, most))?;
    all.iter().map(|record| Delivery::of(registry, record)).collect()
}

pub(crate) fn acknowledge(registry: &Registry, id: &str) -> Result<()> {
    let record = registry.update(registry.find(id)?.id, |record| {
        record.life.acknowledge();
    })?;
    if record.life.post == Post::Acknowledged {
        return Ok(());
    }
    let hint = format!("Wait for it with `interlock worker wait {}`.", record.id);
    Err(Error::new(ErrorKind::Invalid, format!("{} has no outcome yet", record.shown()), hint))
}

/// Pushes the outcome to the worker's `--notify` command, and leaves it visible if that fails.
pub(super) fn notify(registry: &Registry, record: &Record, tries: u32) -> Result<()> {
    const FIRST_PAUSE: Duration = Duration::from_millis(250);
    let Some(notify) = &record.notify else { return Ok(()) };
    let mut ticket = 0;
    // Whoever can write the records chooses the command, so it runs for their owner only.
    let is_ours =
        registry.folder(record.id).metadata().is_ok_and(|folder| folder.uid() == sys::host::user());
    for number in 0..if is_ours { tries } else { 0 } {
        if number > 0 {
            sys::backoff::pause_before_retry(FIRST_PAUSE, number);
        }
        registry.milestone("notify")?;
        let mut taken = None;
        let record = registry.update(record.id, |record| {
            taken = record.life.take(Some(ticket), now(), now() + notify.visibility);
        })?;
        let Some(taken) = taken else { return Ok(()) };
        ticket = taken;
        // With its grace, it ends before anyone else can be given the outcome.
        let limit = Duration::from_millis(notify.visibility / 2);
        let failure = push(registry, &record, &notify.command, limit)
            .unwrap_or_else(|error| Some(format!("could not run: {error}")));
        let is_delivered = failure.is_none();
        registry.update(record.id, |record| {
            if is_delivered {
                record.life.acknowledge();
            }
            record.notify.iter_mut().for_each(|notify| notify.failure.clone_from(&failure));
        })?;
        if is_delivered {
            return Ok(());
        }
    }
    registry.update(record.id, |record| record.life.give_back(ticket))?;
    registry.caller.tell(&format!(
        "the outcome of {} was not delivered; see `interlock inbox --peek`",
        record.shown()
    ));
    Ok(())
}

fn push(
    registry: &Registry,
    record: &Record,
    script: &[u8],
    limit: Duration,
) -> Result<Option<String>> {
    let source = Some(as_path(&record.source)).filter(|source| source.is_dir());
    let mut command = bounded::shell(script, source.unwrap_or(Path::new("/")));
    let delivery = Delivery::of(registry, record)?;
    let input = crate::sys::fs::in_memory(
        crate::json::line(&super::objects::Outcome::from(&delivery)).as_bytes(),
    );
    command.stdin(input.map_err(|error| Error::io("buffer the input of", Path::new("sh"), error))?);
    command
        .env("INTERLOCK_OUTCOME", &delivery.id)
        .env("INTERLOCK_STATE", delivery.worker.state.code());
    let complaints = Spool::new()?;
    command.stdout(Stdio::null()).stderr(complaints.stream()?);
    let failure = bounded::run(command, limit, &[], &registry.caller)?;
    Ok(failure.map(|how| format!("the command {how}{}", complaints.last_words())))
}
