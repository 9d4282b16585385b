//! Whose turn it is.
//!
//! A party that must wait takes a ticket above every ticket on its boards and lists itself on all
//! of them. Everyone gives way to the earlier waiters that they conflict with, and a party without
//! a ticket is later than all. Tickets and tags order all waiters in one line, and no waiter holds
//! anything, so the first can only be waiting for a holder: no cycle, and nobody starves.
//!
//! A waiter publishes its deadline, after which nobody gives way to it, even if it is stopped.
//!
//! A party inside a section that the line is waiting for passes the line, which could not move
//! before it anyway. It still queues behind its siblings.

use std::io;

use super::board::Boards;
use super::flag::{Flag, Level, Note, Scope, Table, Tag};
use super::protocol::{Obstacle, Party};

#[derive(Clone, Copy, Debug)]
pub(super) struct Waiter {
    pub(super) flag: Flag,
    pub(super) ticket: u64,
    pub(super) deadline: u64,
}

impl Waiter {
    pub(super) fn place(&self) -> (u64, Tag) {
        (self.ticket, self.flag.tag)
    }
}

/// The waiters on `board` that conflict with `level`.
pub(super) fn waiters(boards: &impl Boards, board: usize, level: Level) -> io::Result<Vec<Waiter>> {
    let mut waiters = Vec::new();
    for flag in
        boards.entries(board, Table::Listed, Table::Listed.span(Scope::ROOT, level.conflicts()))?
    {
        let read = |note: Note| {
            Ok::<_, io::Error>(boards.find(board, note.span(flag.tag))?.as_ref().map(Note::decode))
        };
        if let (Some(ticket), Some(deadline)) = (read(Note::Ticket)?, read(Note::Deadline)?) {
            waiters.push(Waiter { flag, ticket, deadline });
        }
    }
    Ok(waiters)
}

/// Takes a place at the end of the line, until `deadline`.
pub(super) fn step_in(party: &mut Party, boards: &impl Boards, deadline: u64) -> io::Result<()> {
    let mut ticket = 0;
    for board in 0..party.claims.len() {
        ticket = waiters(boards, board, Level::Deep)?
            .iter()
            .fold(ticket, |ticket, waiter| ticket.max(waiter.ticket + 1));
    }
    party.ticket = Some(ticket);
    for board in 0..party.claims.len() {
        boards.raise(board, Note::Ticket.range(party.id.tag(), ticket))?;
        boards.raise(board, Note::Deadline.range(party.id.tag(), deadline))?;
        boards.raise(board, party.flag(board, Table::Listed, Scope::ROOT).range())?;
    }
    Ok(())
}

pub(super) fn step_out(party: &mut Party, boards: &impl Boards) -> io::Result<()> {
    if party.ticket.take().is_some() {
        for board in 0..party.claims.len() {
            boards.lower(board, party.flag(board, Table::Listed, Scope::ROOT).range())?;
            boards.wake_watchers(board, party.id.tag());
        }
    }
    Ok(())
}

/// The last waiter that `party` must give way to. `own_levels` is what its caller already holds.
pub(super) fn predecessor(
    party: &Party,
    boards: &impl Boards,
    own_levels: &[(usize, Level)],
    now: impl Fn() -> u64,
) -> io::Result<Option<Obstacle>> {
    let mut earlier = Vec::new();
    for (board, claim) in party.claims.iter().enumerate() {
        let is_earlier = |waiter: &Waiter| {
            party.ticket.is_none_or(|ticket| waiter.place() < (ticket, party.id.tag()))
        };
        let waiters = waiters(boards, board, claim.level)?.into_iter();
        earlier.extend(
            waiters
                .filter(|waiter| is_earlier(waiter) && waiter.deadline > now())
                .map(|waiter| (board, waiter)),
        );
    }
    if !earlier.is_empty() {
        let (passes_all, siblings) =
            (holds_up_the_line(boards, own_levels)?, siblings(party, boards)?);
        let passes = |board: usize| passes_all || party.claims[board].out_of_order;
        earlier.retain(|&(board, waiter)| !passes(board) || siblings.contains(&waiter.flag.tag));
    }
    let last = earlier.into_iter().max_by_key(|(_, waiter)| waiter.place());
    Ok(last.map(|(board, waiter)| Obstacle {
        board,
        flag: waiter.flag,
        until: Some(waiter.deadline),
    }))
}

fn holds_up_the_line(boards: &impl Boards, own_levels: &[(usize, Level)]) -> io::Result<bool> {
    for &(board, level) in own_levels {
        if boards.find(board, Table::Listed.span(Scope::ROOT, level.conflicts()))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The parties that have joined every section that `party` has. An edit gives way to none.
fn siblings(party: &Party, boards: &impl Boards) -> io::Result<Vec<Tag>> {
    let mut siblings: Option<Vec<Tag>> = None;
    if party.callers_own.iter().all(|&own| party.has_joined(own))
        && party.claims.iter().any(|claim| claim.level > Level::Edit)
    {
        for (board, claim) in party.claims.iter().enumerate() {
            for (section, _) in &claim.ancestors {
                let members =
                    boards.entries(board, Table::Listed, Table::Listed.whole(section.scope()))?;
                let mut members: Vec<Tag> = members.iter().map(|member| member.tag).collect();
                members
                    .retain(|tag| siblings.as_ref().is_none_or(|siblings| siblings.contains(tag)));
                siblings = Some(members);
            }
        }
    }
    Ok(siblings.unwrap_or_default())
}
