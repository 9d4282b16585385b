//! The barrier's protocol, in steps that never wait.
//!
//! **Resource:** a folder, called a board. A party wants one [`Level`] on each of its boards.
//!
//! **Invariant:** two parties whose levels conflict on a board are never both inside, unless one
//! has joined the other.
//!
//! **States:** arrived → joined → (waiting →) inside → closed → gone, and from each to gone by
//! death. Every flag falls when its party is gone.
//!
//! **Exclusion.** A party raises its held flags and *then* looks for conflicting ones. Of two that
//! race, the later to raise sees the other, so at most one enters. One that sees a conflict lowers
//! all its held flags, so nobody waits while holding. Each look is one system call, so it cannot
//! miss a hand-over between two parties. Exclusion rests on nothing else: not on the queue, the
//! clock or a wake-up.
//!
//! **Joining.** A party inside offers its section. A descendant lists itself as a member and *then*
//! reads the offer; an owner closes the offer and *then* looks for members. So either the owner
//! sees the member and waits for it, or the descendant sees the offer closed and is a stranger.
//!
//! **Death.** A member holds by its own flags, raised outside and within each section that it
//! joined, so its owner's death frees nothing that it uses. It skips only the conflicts that an
//! ancestor has already ruled out, and confirms *last* that the ancestor is still live. If it is,
//! the two overlapped and nobody came between them. If not, the member tries again without it.
//!
//! **Order** is the business of [`queue`](super::queue).

use std::io;
use std::ops::Range;

use super::board::Boards;
use super::flag::{Level, Offer, Scope, SectionId, Table};
use super::party::{Claim, Obstacle, Party};
use super::queue;
use crate::sys::range_lock;

#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub(super) enum Verdict {
    Go,
    Blocked(Obstacle),
    /// The party would wait for its own section, of this level on this board.
    Deadlock(usize, Level),
}

impl Party {
    /// On each board, joins the innermost section of `lineage` that is open, and the live ones
    /// around it. Returns those that are live but have been closed to this party.
    pub(super) fn join(
        &mut self,
        boards: &impl Boards,
        lineage: &[SectionId],
    ) -> io::Result<Vec<SectionId>> {
        let mut closed = Vec::new();
        for board in 0..self.claims.len() {
            // The party lists itself in all sections before it reads any offer, because an open
            // section vouches for the closing ones around it only while it lives.
            for &section in lineage {
                boards.raise(board, self.flag(board, Table::Listed, section.scope()).range())?;
            }
            for &section in lineage.iter().rev() {
                let membership = self.flag(board, Table::Listed, section.scope()).range();
                let ancestors = &mut self.claims[board].ancestors;
                match offer(boards, board, section)? {
                    Some(offer) if offer.open || !ancestors.is_empty() => {
                        ancestors.insert(0, (section, offer.level))
                    }
                    refused => {
                        closed.extend(refused.map(|_| section));
                        boards.lower(board, membership)?;
                        boards.wake_watchers(board, self.id.tag());
                    }
                }
            }
        }
        closed.retain(|&section| !self.has_joined(section));
        Ok(closed)
    }

    /// Says whether it is this party's turn, and raises nothing: a party that is only refused must
    /// not get in the way of the one that it is refused for.
    pub(super) fn look(
        &mut self,
        boards: &impl Boards,
        now: impl Fn() -> u64,
    ) -> io::Result<Verdict> {
        self.forget_ended_ancestors(boards)?;
        let mut own_levels = Vec::new();
        for (board, claim) in self.claims.iter().enumerate() {
            for &(_, level) in &claim.ancestors {
                // Two parties that share a board and both wanted it whole would wait for each other.
                if level < Level::Bulk
                    && claim.level >= Level::Bulk
                    && level.conflicts_with(claim.level)
                {
                    return Ok(Verdict::Deadlock(board, level));
                }
                own_levels.push((board, level));
            }
            for &section in self.callers_own.iter().filter(|&&section| !self.has_joined(section)) {
                match offer(boards, board, section)? {
                    Some(own) if own.level.conflicts_with(claim.level) => {
                        return Ok(Verdict::Deadlock(board, own.level));
                    }
                    own => own_levels.extend(own.map(|own| (board, own.level))),
                }
            }
        }
        let obstacle = match queue::predecessor(self, boards, &own_levels, now)? {
            Some(waiter) => Some(waiter),
            None => self.conflicting_holder(boards)?,
        };
        Ok(obstacle.map_or(Verdict::Go, Verdict::Blocked))
    }

    /// Enters the section. If another party got there first, lowers all held flags and returns
    /// false.
    pub(super) fn try_enter(&mut self, boards: &impl Boards) -> io::Result<bool> {
        let held = self.held_flags();
        for (board, range) in held.iter().cloned() {
            boards.raise(board, range)?;
        }
        let entered =
            self.conflicting_holder(boards)?.is_none() && !self.forget_ended_ancestors(boards)?;
        if entered {
            for (board, claim) in self.claims.iter().enumerate() {
                boards.raise(board, Offer::open_range(self.id, claim.level))?;
            }
            queue::dequeue(self, boards)?;
        } else {
            for (board, range) in held {
                boards.lower(board, range)?;
                boards.wake_watchers(board, self.id.tag());
            }
        }
        Ok(entered)
    }

    /// Lets nobody else join.
    pub(super) fn close(&self, boards: &impl Boards) -> io::Result<()> {
        let mut claims = self.claims.iter().enumerate();
        claims.try_for_each(|(board, claim)| {
            boards.lower(board, Offer::open_byte(self.id, claim.level))
        })
    }

    /// Finds a party that has joined this one and has not left.
    pub(super) fn member(&self, boards: &impl Boards) -> io::Result<Option<Obstacle>> {
        for board in 0..self.claims.len() {
            if let Some(found) = boards.find(board, Table::Listed.whole(self.id.scope()))? {
                return Ok(Some(Obstacle {
                    board,
                    flag: Table::Listed.decode(&found),
                    until: None,
                }));
            }
        }
        Ok(None)
    }

    /// Lowers every flag, from whatever state.
    pub(super) fn leave(&self, boards: &impl Boards) -> io::Result<()> {
        for board in (0..self.claims.len()).rev() {
            boards.lower(board, range_lock::ALL)?;
        }
        (0..self.claims.len()).for_each(|board| boards.wake_watchers(board, self.id.tag()));
        Ok(())
    }

    fn held_flags(&self) -> Vec<(usize, Range<u64>)> {
        let on_board = |(board, claim): (usize, &Claim)| {
            claim
                .scopes()
                .map(|(scope, _)| (board, self.flag(board, Table::Held, scope).range()))
                .collect::<Vec<_>>()
        };
        self.claims.iter().enumerate().flat_map(on_board).collect()
    }

    fn conflicting_holder(&self, boards: &impl Boards) -> io::Result<Option<Obstacle>> {
        for (board, claim) in self.claims.iter().enumerate() {
            for (scope, levels) in claim.scopes().filter(|(_, levels)| !levels.is_empty()) {
                if let Some(found) = boards.find(board, Table::Held.span(scope, levels))? {
                    return Ok(Some(Obstacle {
                        board,
                        flag: Table::Held.decode(&found),
                        until: None,
                    }));
                }
            }
        }
        Ok(None)
    }

    /// Returns whether there were any.
    fn forget_ended_ancestors(&mut self, boards: &impl Boards) -> io::Result<bool> {
        let mut forgot = false;
        for (board, claim) in self.claims.iter_mut().enumerate() {
            for index in (0..claim.ancestors.len()).rev() {
                if offer(boards, board, claim.ancestors[index].0)?.is_none() {
                    claim.ancestors.remove(index);
                    forgot = true;
                }
            }
        }
        Ok(forgot)
    }
}

impl Claim {
    /// Each scope that the party is in, with the levels that it must find absent there: those that
    /// conflict with it, less those that an ancestor further in has ruled out.
    fn scopes(&self) -> impl Iterator<Item = (Scope, Range<u64>)> {
        let scopes = std::iter::once(Scope::ROOT)
            .chain(self.ancestors.iter().map(|(section, _)| section.scope()));
        scopes.enumerate().map(|(depth, scope)| {
            let conflicts = self.level.conflicts();
            let strongest = self.ancestors[depth..].iter().map(|&(_, level)| level).max();
            (
                scope,
                conflicts.start..strongest.map_or(conflicts.end, |level| level.conflicts().start),
            )
        })
    }
}

pub(super) fn offer(
    boards: &impl Boards,
    board: usize,
    section: SectionId,
) -> io::Result<Option<Offer>> {
    Ok(boards.find(board, Offer::span(section))?.as_ref().map(Offer::decode))
}
