//! What one party wants and knows. The protocol and the queue both work on this.

use std::ops::Range;

use super::flag::{Flag, Level, Scope, SectionId, Table, Tag};

/// One edit, bulk change or Git command, from its arrival until it leaves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Party {
    pub(super) id: SectionId,
    /// There is one claim for each board.
    pub(super) claims: Vec<Claim>,
    /// Sections that end only after this party's caller returns, but that it has not joined.
    pub(super) callers_own: Vec<SectionId>,
    pub(super) ticket: Option<u64>,
    /// These waiters were in the queue when the party took its ticket, and may still be. They are in order.
    pub(super) ahead: Vec<Earlier>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Claim {
    pub(super) level: Level,
    /// The sections joined on this board, outermost first.
    pub(super) ancestors: Vec<(SectionId, Level)>,
    /// The party may pass the queue on this board, because the waiters there may be waiting for one
    /// of its ancestors on another board.
    pub(super) out_of_order: bool,
}

/// A flag that must fall before the party can go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Obstacle {
    pub(super) board: usize,
    pub(super) flag: Flag,
    /// After this uptime, in milliseconds, the flag is no longer an obstacle.
    pub(super) until: Option<u64>,
}

/// A waiter's flag on one board.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Earlier {
    pub(super) place: (u64, Tag),
    pub(super) board: usize,
    pub(super) flag: Range<u64>,
}

impl Party {
    pub(super) fn new(id: SectionId, levels: impl IntoIterator<Item = Level>) -> Self {
        let claims = levels
            .into_iter()
            .map(|level| Claim { level, ancestors: Vec::new(), out_of_order: false })
            .collect();
        Self { id, claims, callers_own: Vec::new(), ticket: None, ahead: Vec::new() }
    }

    pub(super) fn has_joined(&self, section: SectionId) -> bool {
        self.ancestors().any(|(ancestor, _)| ancestor == section)
    }

    pub(super) fn ancestors(&self) -> impl Iterator<Item = (SectionId, Level)> {
        self.claims.iter().flat_map(|claim| claim.ancestors.iter().copied())
    }

    pub(super) fn flag(&self, board: usize, table: Table, scope: Scope) -> Flag {
        Flag { table, scope, level: self.claims[board].level, tag: self.id.tag() }
    }
}
