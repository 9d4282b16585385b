//! The states of a worker and of its outcome, and every way between them. Nothing here does I/O.

#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use borsh::{BorshDeserialize, BorshSerialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(super) enum Phase {
    Queued,
    Running,
    /// Stopping, after a cancel.
    Cancelling,
    /// Stopping, after its time ran out.
    Expiring,
    Retrying,
    Succeeded,
    Failed,
    Cancelled,
    TimedOut,
    Lost,
}

/// `Succeed`, `Fail` and `Retry` end an attempt, and are sent once all its processes are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Event {
    Start,
    Succeed,
    Fail,
    Retry,
    Cancel,
    TimeOut,
    Lose,
}

impl Phase {
    /// The lifecycle. `None` leaves the state as it is.
    pub(super) fn after(self, event: Event) -> Option<Self> {
        use {Event::*, Phase::*};
        Some(match (self, event) {
            (Queued | Retrying, Start) => Running,
            (Queued | Retrying, Cancel) => Cancelled,
            (Queued | Retrying, TimeOut) => TimedOut,
            (Running, Succeed) => Succeeded,
            (Running, Fail) => Failed,
            (Running, Retry) => Retrying,
            (Running, Cancel) => Cancelling,
            (Running, TimeOut) => Expiring,
            (Cancelling, Succeed | Fail | Retry) => Cancelled,
            (Expiring, Succeed | Fail | Retry) => TimedOut,
            (Queued | Running | Cancelling | Expiring | Retrying, Lose) => Lost,
            (Queued | Retrying, Succeed | Fail | Retry)
            | (Running, Start)
            | (Cancelling | Expiring, Start | Cancel | TimeOut)
            | (Succeeded | Failed | Cancelled | TimedOut | Lost, _) => return None,
        })
    }

    pub(super) fn is_final(self) -> bool {
        self.after(Event::Lose).is_none()
    }
}

/// Where a worker's outcome is. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(super) enum Post {
    /// The worker is live.
    Unwritten,
    /// It has been handed out `count` times, and the last taker has it until `until`.
    Inbox {
        count: u32,
        until: u64,
    },
    Acknowledged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(super) struct Life {
    pub(super) phase: Phase,
    /// How many have been started.
    pub(super) attempt: u32,
    pub(super) post: Post,
}

impl Life {
    pub(super) const NEW: Self = Self { phase: Phase::Queued, attempt: 0, post: Post::Unwritten };

    /// Returns whether `event` counted. One that names an attempt counts only in that attempt. An
    /// outcome that it writes is kept for the worker's own notification until `reserved_until`.
    pub(super) fn hear(&mut self, event: Event, attempt: Option<u32>, reserved_until: u64) -> bool {
        let is_current = attempt.is_none_or(|attempt| attempt == self.attempt);
        let Some(next) = self.phase.after(event).filter(|_| is_current) else { return false };
        self.phase = next;
        self.attempt += u32::from(event == Event::Start);
        if next.is_final() {
            self.post = Post::Inbox { count: 0, until: reserved_until };
        }
        true
    }

    /// Hands the outcome out until `until`, and returns the ticket of this delivery. The holder of
    /// the latest ticket need not wait for its own time to pass; a reservation is ticket 0.
    pub(super) fn take(&mut self, ticket: Option<u32>, now: u64, until: u64) -> Option<u32> {
        match self.post {
            Post::Inbox { count, until: taken } if taken <= now || ticket == Some(count) => {
                let count = count.saturating_add(1);
                self.post = Post::Inbox { count, until };
                Some(count)
            }
            _ => None,
        }
    }

    /// Makes the outcome visible at once, unless it has gone to another since.
    pub(super) fn give_back(&mut self, ticket: u32) {
        if matches!(self.post, Post::Inbox { count, .. } if count == ticket) {
            self.post = Post::Inbox { count: ticket, until: 0 };
        }
    }

    /// False if there is no outcome yet.
    pub(super) fn acknowledge(&mut self) -> bool {
        if self.post != Post::Unwritten {
            self.post = Post::Acknowledged;
        }
        self.post == Post::Acknowledged
    }
}

#[cfg(test)]
mod tests {
    use {Event::*, Phase::*};

    use super::*;

    const PHASES: [(Phase, &str); 10] = [
        (Queued, "queued"),
        (Running, "running"),
        (Cancelling, "stopping (cancel)"),
        (Expiring, "stopping (timeout)"),
        (Retrying, "retrying"),
        (Succeeded, "succeeded"),
        (Failed, "failed"),
        (Cancelled, "cancelled"),
        (TimedOut, "timed_out"),
        (Lost, "lost"),
    ];
    const EVENTS: [Event; 7] = [Start, Succeed, Fail, Retry, Cancel, TimeOut, Lose];

    #[test]
    fn every_pair_of_state_and_event_does_what_the_manual_says() {
        let manual = include_str!("../../docs/workers.md");
        let (_, matrix) = manual
            .split_once("| State | start | succeed | fail | retry | cancel | timeout | lose |\n")
            .unwrap();
        let rows: Vec<&str> = matrix.lines().skip(1).take_while(|row| !row.is_empty()).collect();
        assert_eq!(rows.len(), PHASES.len());
        let named = |name: &str| PHASES.iter().find(|known| known.1 == name).unwrap().0;
        for (row, (phase, name)) in rows.into_iter().zip(PHASES) {
            let cells: Vec<&str> = row.split('|').map(str::trim).collect();
            assert_eq!((cells[1], cells.len()), (name, EVENTS.len() + 3));
            for (&cell, event) in cells[2..].iter().zip(EVENTS) {
                let before = Life { phase, attempt: 2, post: Post::Unwritten };
                let mut life = before;
                assert_eq!(life.hear(event, Some(2), 7), !cell.is_empty(), "{phase:?} {event:?}");
                if cell.is_empty() {
                    assert_eq!(life, before);
                    continue;
                }
                let is_final = PHASES[5..].iter().any(|known| known.1 == cell);
                let post =
                    if is_final { Post::Inbox { count: 0, until: 7 } } else { Post::Unwritten };
                let attempt = if event == Start { 3 } else { 2 };
                assert_eq!(life, Life { phase: named(cell), attempt, post });
                let after = life;
                assert!(!life.hear(event, Some(2), 9) && life == after, "repeating {event:?}");
            }
        }
    }

    #[test]
    fn an_event_from_an_earlier_attempt_is_ignored() {
        for ((phase, _), event) in PHASES.into_iter().flat_map(|phase| EVENTS.map(|e| (phase, e))) {
            let before = Life { phase, attempt: 2, post: Post::Unwritten };
            let mut life = before;
            assert!(!life.hear(event, Some(1), 0) && life == before);
        }
    }

    #[test]
    fn an_outcome_goes_to_one_taker_at_a_time_until_it_is_acknowledged() {
        let mut life = Life::NEW;
        assert!(life.take(None, 0, 10).is_none() && !life.acknowledge());
        life.hear(Cancel, None, 5);
        assert_eq!(life.take(None, 4, 10), None);
        assert_eq!(life.take(Some(0), 4, 10), Some(1));
        assert_eq!(life.take(None, 9, 20), None);
        assert_eq!(life.take(None, 10, 20), Some(2));
        life.give_back(1);
        assert_eq!(life.take(Some(1), 11, 30), None);
        life.give_back(2);
        assert_eq!(life.take(None, 11, 30), Some(3));
        assert!(life.acknowledge() && life.acknowledge());
        life.give_back(3);
        assert_eq!(life.take(Some(3), 99, 100), None);
    }
}
