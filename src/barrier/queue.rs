//! Whose turn it is.
//!
//! A party that must wait takes a ticket above every ticket on its boards and lists itself on all
//! of them. Everyone gives way to the earlier waiters that they conflict with, and a party without
//! a ticket is later than all. Tickets and tags order all waiters in one line, and no waiter holds
//! anything, so the first can only be waiting for a holder: no cycle, and nobody starves.
//!
//! The line is read once, to take the ticket. From then on only those who were in it can be in the
//! way, since a later ticket is higher. Two who arrive at one instant may miss each other, and then
//! either goes first. A waiter is known by its tag and its ticket, since a later party may draw the
//! tag of one that has left, and giving way to that one would close a cycle.
//!
//! A waiter publishes its deadline, after which nobody gives way to it, even if it is stopped.
//!
//! A party inside a section that the line is waiting for passes the line, which could not move
//! before it anyway. It still queues behind its siblings.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use super::board::{Boards, search};
use super::flag::{Flag, Level, Note, Scope, Table, Tag};
use super::party::{Earlier, Obstacle, Party};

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

fn line(level: Level) -> Range<u64> {
    Table::Listed.span(Scope::ROOT, level.conflicts())
}

fn read(boards: &impl Boards, board: usize, note: Note, tag: Tag) -> io::Result<Option<u64>> {
    Ok(boards.find(board, note.span(tag))?.as_ref().map(Note::decode))
}

/// The waiters on `board` that conflict with `level`.
pub(super) fn waiters(boards: &impl Boards, board: usize, level: Level) -> io::Result<Vec<Waiter>> {
    let mut waiters = Vec::new();
    for flag in boards.entries(board, Table::Listed, line(level))? {
        let read = |note| read(boards, board, note, flag.tag);
        if let (Some(ticket), Some(deadline)) = (read(Note::Ticket)?, read(Note::Deadline)?) {
            waiters.push(Waiter { flag, ticket, deadline });
        }
    }
    Ok(waiters)
}

/// Takes a place at the end of the line, until `deadline`.
pub(super) fn enqueue(party: &mut Party, boards: &impl Boards, deadline: u64) -> io::Result<()> {
    let mut tickets = HashMap::new();
    for (board, claim) in party.claims.iter().enumerate() {
        for flag in search(line(Level::Deep), |span| boards.find_any(board, span)) {
            let flag = flag?;
            let Flag { tag, level, .. } = Table::Listed.decode(&flag);
            if !tickets.contains_key(&tag) {
                tickets.extend(read(boards, board, Note::Ticket, tag)?.map(|ticket| (tag, ticket)));
            }
            let ticket = tickets.get(&tag).filter(|_| claim.level.conflicts_with(level));
            party.ahead.extend(ticket.map(|&ticket| Earlier { place: (ticket, tag), board, flag }));
        }
    }
    party.ahead.sort_unstable_by_key(|earlier| (earlier.place, earlier.board));
    let ticket = tickets.into_values().max().map_or(0, |last| last + 1);
    party.ticket = Some(ticket);
    // The boards are taken last to first, so that whoever sees this party waiting for a checkout
    // also sees it waiting for the other boards.
    for board in (0..party.claims.len()).rev() {
        boards.raise(board, Note::Ticket.range(party.id.tag(), ticket))?;
        boards.raise(board, Note::Deadline.range(party.id.tag(), deadline))?;
        boards.raise(board, party.flag(board, Table::Listed, Scope::ROOT).range())?;
    }
    Ok(())
}

pub(super) fn dequeue(party: &mut Party, boards: &impl Boards) -> io::Result<()> {
    if party.ticket.take().is_some() {
        party.ahead = Vec::new();
        for board in 0..party.claims.len() {
            boards.lower(board, party.flag(board, Table::Listed, Scope::ROOT).range())?;
            boards.wake_watchers(board, party.id.tag());
        }
    }
    Ok(())
}

/// A waiter that `party` must give way to: the last one, if it has a ticket. `own_levels` is what
/// its caller already holds.
pub(super) fn predecessor(
    party: &mut Party,
    boards: &impl Boards,
    own_levels: &[(usize, Level)],
    now: impl Fn() -> u64,
) -> io::Result<Option<Obstacle>> {
    let still_waiting = |board: usize, found: &Range<u64>| -> io::Result<Option<Obstacle>> {
        let flag = Table::Listed.decode(found);
        let until = read(boards, board, Note::Deadline, flag.tag)?.filter(|&until| until > now());
        Ok(until.map(|_| Obstacle { board, flag, until }))
    };
    let mut right_of_way = None;
    let mut gives_way = |party: &Party, waiter: &Obstacle| -> io::Result<bool> {
        let (passes_all, siblings) = match &right_of_way {
            Some(known) => known,
            None => right_of_way
                .insert((holds_up_the_line(boards, own_levels)?, siblings(party, boards)?)),
        };
        let passes = *passes_all || party.claims[waiter.board].out_of_order;
        Ok(!passes || siblings.contains(&waiter.flag.tag))
    };
    for at in (0..party.ahead.len()).rev() {
        let Earlier { place: (ticket, tag), board, flag } = party.ahead[at].clone();
        let waiter = match boards.find(board, flag)? {
            Some(found) if read(boards, board, Note::Ticket, tag)? == Some(ticket) => {
                still_waiting(board, &found)?
            }
            _ => None,
        };
        match waiter {
            Some(waiter) if gives_way(party, &waiter)? => return Ok(Some(waiter)),
            Some(_) => {}
            None => drop(party.ahead.remove(at)),
        }
    }
    for (board, claim) in party.claims.iter().enumerate().filter(|_| party.ticket.is_none()) {
        for found in search(line(claim.level), |span| boards.find(board, span)) {
            match still_waiting(board, &found?)? {
                Some(waiter) if gives_way(party, &waiter)? => return Ok(Some(waiter)),
                _ => {}
            }
        }
    }
    Ok(None)
}

fn holds_up_the_line(boards: &impl Boards, own_levels: &[(usize, Level)]) -> io::Result<bool> {
    for &(board, level) in own_levels {
        if boards.find(board, line(level))?.is_some() {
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
