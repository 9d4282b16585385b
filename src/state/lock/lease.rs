//! A request's place among those of many machines.
//!
//! A server cannot tell a dead holder from a cut cable, so each entry is a lease on the server's
//! clock, and whoever finds one expired removes it. The holder counts its lease on its own clock
//! from *before* it asked, so its count ends first. It renews six times a lease. Once two thirds
//! have passed without a renewal its command gets `SIGTERM`, and at five sixths `SIGKILL`.
//!
//! A renewal and a removal meet on one row, so one of them sees the other. Every step finds its
//! entry by id, so a step whose answer was lost can be made again.
//!
//! A waiter polls for the end of the entry before it, because `LISTEN` fails behind a pooler.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::entry::Entry;
use super::order::{self, Verdict};
use super::{Step, Waiting};
use crate::state::task::Cancel;
use crate::store::postgres::{self, Address, Postgres};
use crate::store::records::{Access, Transaction, millis};
use crate::sys::watchdog::{self, Watchdog};
use crate::sys::{Backoff, signals};
use crate::{Error, Result};

const SHORTEST_POLL: Duration = Duration::from_millis(2);
/// Bounds both the delay of a handover and the load that each waiter puts on the server.
const LONGEST_POLL: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(super) struct QueuePosition {
    entry: Entry,
    lease: Duration,
    pub(super) watchdog: Arc<Watchdog>,
    /// Until the grant; then the renewer has it.
    row: Option<QueueRow>,
    renewer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    /// The id of the entry that it waits for.
    behind: u64,
    next_look: Instant,
}

/// A connection that removes its entry when dropped.
#[derive(Debug)]
struct QueueRow {
    server: Postgres,
    id: u64,
    may_be_listed: bool,
}

impl QueuePosition {
    pub(super) fn new(address: &Address, entry: Entry) -> Result<Self> {
        let mut server = Postgres::new(address);
        // The caller retries, so that it can also say so, give up and be cancelled.
        server.patience = Duration::from_millis(500);
        Ok(Self {
            row: Some(QueueRow { server, id: entry.id, may_be_listed: false }),
            entry,
            lease: address.lease,
            watchdog: Arc::new(Watchdog::new(grace(address.lease)).map_err(no_timer)?),
            renewer: None,
            behind: 0,
            next_look: Instant::now(),
        })
    }

    pub(super) fn step(&mut self) -> Result<Step> {
        let Some(row) = &mut self.row else { return Ok(Step::Granted(self.entry.token)) };
        let stepped = row.server.transaction(Access::Exclusive, |transaction| {
            row.may_be_listed = true;
            step(transaction, &mut self.entry, self.lease, |id| self.behind = id)
        });
        let (step, asked_at, rest) = match stepped {
            Err(error) if row.server.may_recover() => return Ok(Step::Stalled(error)),
            stepped => stepped?,
        };
        self.next_look = Instant::now() + rest;
        self.begin_holding(step, asked_at)
    }

    fn begin_holding(&mut self, step: Step, asked_at: Duration) -> Result<Step> {
        if let Step::Granted(token) = step
            && let Some(row) = self.row.take()
        {
            self.entry.token = token;
            let (watchdog, lease) = (Arc::clone(&self.watchdog), self.lease);
            watchdog.set(stop_at(asked_at, lease, true)).map_err(no_timer)?;
            let (keep, dropped) = mpsc::channel();
            let renewer = signals::spawn_deaf(move || row.renew(lease, &watchdog, &dropped));
            self.renewer = Some((keep, renewer.map_err(no_timer)?));
        }
        Ok(step)
    }

    /// Returns true once another step may get further and false at the latest after `limit`.
    pub(super) fn sleep(
        &mut self,
        waiting: &Waiting,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<bool> {
        let Some(row) = &mut self.row else { return Ok(true) };
        let due = self.next_look.saturating_duration_since(Instant::now());
        let polls = Backoff::up_to(limit.min(due).min(waiting.next_look))
            .with_pauses(SHORTEST_POLL, LONGEST_POLL);
        while let Some(pause) = polls.next_pause() {
            cancel.sleep(None, pause)?;
            // After an error, the next step reconnects or reports it.
            if !row.server.is_queued(self.behind).unwrap_or(false) {
                return Ok(true);
            }
        }
        if waiting.next_look <= limit.min(due) {
            return Ok(true);
        }
        if limit < due {
            return Ok(false);
        }
        // Keeping one's place takes no turn, or a crowd of waiters would use up all the turns.
        let rest = row.server.transaction(Access::Shared, |own| {
            let is_listed = extend(own, row.id, self.lease)?;
            let sql = "SELECT expires FROM queue WHERE namespace = $1 AND id = $2";
            let awaited = own.query(sql, [self.behind.into()])?;
            let left = awaited.first().and_then(|row| row.number(0).checked_sub(own.now));
            Ok(left.filter(|_| is_listed).map(Duration::from_millis))
        });
        let Ok(Some(rest)) = rest else { return Ok(true) };
        self.next_look = Instant::now() + rest.min(self.lease / 3);
        Ok(false)
    }
}

impl Drop for QueuePosition {
    fn drop(&mut self) {
        if let Some((keep, renewer)) = self.renewer.take() {
            drop(keep);
            let _ = renewer.join();
        }
    }
}

impl QueueRow {
    fn renew(mut self, lease: Duration, watchdog: &Watchdog, dropped: &mpsc::Receiver<()>) {
        (self.server.answer_limit, self.server.patience) =
            (self.server.answer_limit.min(lease / 4), Duration::ZERO);
        let mut pause = lease / 6;
        while dropped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let asked_at = watchdog::now();
            let renewed =
                self.server.transaction(Access::Shared, |own| extend(own, self.id, lease));
            pause = if renewed.is_ok() { lease / 6 } else { lease / 30 };
            if let Ok(is_held) = renewed {
                let _ = watchdog.set(stop_at(asked_at, lease, is_held));
            }
        }
    }
}

impl Drop for QueueRow {
    fn drop(&mut self) {
        if self.may_be_listed {
            // Should this fail, the lease ends by itself.
            self.server.answer_limit = Duration::from_secs(2);
            self.server.patience = Duration::from_secs(1);
            let _ = self.server.transaction(Access::Exclusive, |turn| leave(turn, self.id));
        }
    }
}

/// When a holder's command gets `SIGTERM`, given the answer to what it asked at `asked_at`.
pub(super) fn stop_at(asked_at: Duration, lease: Duration, is_held: bool) -> Duration {
    if is_held { asked_at + lease * 2 / 3 } else { Duration::ZERO }
}

/// From then until `SIGKILL`.
pub(super) fn grace(lease: Duration) -> Duration {
    lease / 6
}

/// Also returns the moment from which the lease counts, and how long the caller may rest.
pub(super) fn step(
    transaction: &mut Transaction<'_>,
    entry: &mut Entry,
    lease: Duration,
    waits_for: impl FnOnce(u64),
) -> Result<(Step, Duration, Duration)> {
    let now = transaction.now;
    transaction.query("DELETE FROM queue WHERE namespace = $1 AND expires <= $2", [now.into()])?;
    let mut entries = list(transaction)?;
    let me = match entries.iter().position(|listed| listed.id == entry.id) {
        Some(me) => me,
        None => {
            entry.ticket = postgres::draw(transaction)?;
            super::keep_listed_ancestors(entry, &entries)?;
            entries.push(entry.clone());
            entries.len() - 1
        }
    };
    let verdict = match entries[me].holds() {
        true => Verdict::Grant,
        false => order::decide(&entries, me, now),
    };
    let mut rest = lease / 3;
    match verdict {
        Verdict::Grant if entries[me].holds() => {}
        Verdict::Grant => entries[me].token = postgres::draw(transaction)?,
        Verdict::Wait { behind, .. } => {
            waits_for(entries[behind].id);
            rest = rest.min(Duration::from_millis(entries[behind].deadline.saturating_sub(now)));
        }
        Verdict::Deadlock(_) => {
            leave(transaction, entry.id)?;
            return Ok((Step::of(&verdict, &entries, 0), Duration::ZERO, rest));
        }
    }
    let (listed, asked_at) = (&entries[me], watchdog::now());
    transaction.query(
        "INSERT INTO queue
         VALUES ($1, $2, $3, $4, (extract(epoch FROM clock_timestamp()) * 1000)::bigint + $5, $6)
         ON CONFLICT (namespace, id) DO UPDATE SET token = $4, expires = excluded.expires",
        [
            listed.id.into(),
            listed.ticket.into(),
            listed.token.into(),
            millis(lease).into(),
            listed.encode().as_slice().into(),
        ],
    )?;
    Ok((Step::of(&verdict, &entries, listed.token), asked_at, rest))
}

/// Starts a live entry on a full lease, and says whether it was live.
pub(super) fn extend(transaction: &mut Transaction<'_>, id: u64, lease: Duration) -> Result<bool> {
    let (now, until) = (transaction.now, transaction.now + millis(lease));
    let sql = "UPDATE queue SET expires = $4
               WHERE namespace = $1 AND id = $2 AND expires > $3 RETURNING id";
    Ok(!transaction.query(sql, [id.into(), now.into(), until.into()])?.is_empty())
}

pub(super) fn leave(transaction: &mut Transaction<'_>, id: u64) -> Result<()> {
    transaction.query("DELETE FROM queue WHERE namespace = $1 AND id = $2", [id.into()])?;
    postgres::announce(transaction, id)
}

/// Every entry, expired or not. Its deadline is the end of its lease.
pub(super) fn list(transaction: &mut Transaction<'_>) -> Result<Vec<Entry>> {
    let sql = "SELECT id, ticket, token, expires, request FROM queue WHERE namespace = $1";
    let rows = transaction.query(sql, [])?;
    Ok(rows
        .iter()
        .filter_map(|row| Entry::decode([0, 1, 2, 3].map(|at| row.number(at)), row.bytes(4)))
        .collect())
}

fn no_timer(error: std::io::Error) -> Error {
    Error::io("keep watch over", "a lease".as_ref(), error)
}
