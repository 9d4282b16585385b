//! A request's place among those of one machine.
//!
//! It is live while the kernel shows its lock on the table, so death frees it at once. The dead are
//! not looked for: each entry that a verdict rests on is checked, and buried if it is dead. A
//! waiter sleeps on the lifeline of the entry before it.

use std::fs::File;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::time::{Duration, Instant};

use super::entry::Entry;
use super::order::{self, Verdict};
use super::table::{Table, TableGuard};
use super::{Step, Waiting};
use crate::Result;
use crate::repo::state::State;
use crate::state::task::Cancel;
use crate::store::records::millis;
use crate::sys::{Backoff, host, lifeline};

/// How long a turn at the table is awaited before the caller hears of it.
const TURN_LIMIT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct QueuePosition {
    state: State,
    table: Table,
    entry: Entry,
    slot: Option<usize>,
    lifeline: Option<File>,
    /// The entry that it waits for, that entry's slot, and since when.
    watched: Option<(Entry, usize, Instant)>,
}

impl QueuePosition {
    pub(super) fn new(state: &State, entry: Entry) -> Result<Self> {
        let table = Table::open(state)?;
        Ok(Self { state: state.clone(), table, entry, slot: None, lifeline: None, watched: None })
    }

    /// Arrives, unless it has, and takes the locks if it may.
    pub(super) fn step(&mut self) -> Result<Step> {
        let Some(mut turn) = self.table.turn(TURN_LIMIT)? else {
            return Ok(Step::Stalled(self.table.stuck()));
        };
        let id = self.entry.id;
        let has_arrived = turn.entries.iter().any(|entry| entry.id == id);
        let slot = match self.slot.filter(|_| has_arrived) {
            Some(slot) => slot,
            None => {
                let slot = arrive(&self.table, &mut turn, &mut self.entry)?;
                self.slot = Some(slot);
                let held = lifeline::hold(&self.table.lifeline(slot)).ok();
                if let Some((pipe, true)) = &held {
                    let _ = self.state.adopt(pipe, 0o666);
                }
                self.lifeline = held.map(|(pipe, _)| pipe);
                slot
            }
        };
        let now = host::uptime_millis();
        let verdict = live_verdict(&mut turn, id, now)?;
        match verdict {
            Verdict::Grant => {
                self.entry.token = if has_arrived { turn.draw()? } else { self.entry.ticket };
                self.table.write(slot, &self.entry)?;
            }
            Verdict::Wait { behind, .. } => {
                let entry = turn.entries[behind].clone();
                self.watched = Some((entry, turn.slots[behind], Instant::now()));
            }
            // Within this turn, so that nobody else is refused for the same cycle.
            Verdict::Deadlock(_) => {
                self.slot.take().into_iter().for_each(|own| self.table.leave(own))
            }
        }
        Ok(Step::of(&verdict, &turn.entries, self.entry.token))
    }

    /// Says for how long others should give way, so that a paused waiter holds up nobody for ever.
    pub(super) fn wait_at_most(&mut self, limit: Duration) -> Result<()> {
        self.entry.deadline = host::uptime_millis() + millis(limit);
        self.slot.map_or(Ok(()), |slot| self.table.write(slot, &self.entry))
    }

    /// Returns true once another step may get further, and false after `limit`.
    pub(super) fn sleep(
        &self,
        waiting: &Waiting,
        limit: Duration,
        cancel: &Cancel,
    ) -> Result<bool> {
        let Some((entry, slot, since)) = &self.watched else { return Ok(true) };
        let started = Instant::now();
        let until_passed = match entry.holds() {
            true => Duration::MAX,
            false => Duration::from_millis(entry.deadline.saturating_sub(host::uptime_millis())),
        };
        let next_look = until_passed.min(waiting.next_look.saturating_sub(since.elapsed()));
        let backoff = Backoff::up_to(limit.min(next_look))
            .with_pauses(Duration::from_micros(50), Duration::from_millis(100));
        loop {
            // In this order, the lifeline is that entry's and no later one's.
            let pipe = lifeline::watch(&self.table.lifeline(*slot));
            if !self.table.is_live(entry)? || started.elapsed() >= next_look {
                return Ok(true);
            }
            let left = limit.min(next_look).saturating_sub(started.elapsed());
            if started.elapsed() >= limit {
                return Ok(false);
            }
            let hung_up = match &pipe {
                Some(pipe) => cancel.sleep(Some(pipe.as_fd()), left.min(lifeline::RECHECK))?,
                None => cancel.sleep(None, backoff.next_pause().unwrap_or_default())?,
            };
            // A dying process closes its files one by one, so its lock may outlast its pipe.
            let grace = Backoff::up_to(Duration::from_millis(2));
            while hung_up && self.table.is_live(entry)? && grace.pause() {}
        }
    }

    /// What must stay open for the entry to stay live.
    pub(super) fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.lifeline.iter().map(|pipe| pipe.as_fd()).chain([self.table.descriptor()]).collect()
    }
}

impl Drop for QueuePosition {
    fn drop(&mut self) {
        if let Some(slot) = self.slot {
            self.table.leave(slot);
        }
    }
}

/// Lists `entry`, and returns its slot.
fn arrive(table: &Table, turn: &mut TableGuard<'_>, entry: &mut Entry) -> Result<usize> {
    entry.ticket = turn.draw()?;
    // The dead that nobody waits for go faster than they can come.
    for probe in [entry.id >> 1, entry.id >> 32] {
        if let Some(index) = (probe as usize).checked_rem(turn.entries.len()) {
            turn.remove_if_dead(index)?;
        }
    }
    super::keep_listed_ancestors(entry, &turn.entries)?;
    let slot = turn.free_slot();
    table.raise(entry)?;
    table.write(slot, entry)?;
    turn.entries.push(entry.clone());
    turn.slots.push(slot);
    Ok(slot)
}

fn live_verdict(turn: &mut TableGuard<'_>, id: u64, now: u64) -> Result<Verdict> {
    'decide: loop {
        let me = turn.entries.iter().position(|entry| entry.id == id).unwrap_or_default();
        let verdict = order::decide(&turn.entries, me, now);
        let relied_on = match &verdict {
            Verdict::Grant => Vec::new(),
            Verdict::Wait { behind, holder, .. } => {
                holder.iter().copied().chain([*behind]).collect()
            }
            Verdict::Deadlock(cycle) => cycle[1..].to_vec(),
        };
        for index in relied_on {
            if turn.remove_if_dead(index)? {
                continue 'decide;
            }
        }
        return Ok(verdict);
    }
}

pub(in crate::state) fn draw_token(state: &State) -> Result<u64> {
    let table = Table::open(state)?;
    table.turn(TURN_LIMIT * 10)?.ok_or_else(|| table.stuck())?.draw()
}
