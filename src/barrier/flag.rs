//! Flags: facts written as shared byte-range locks on a folder.
//!
//! A flag needs no write access, follows the folder's physical identity and vanishes with its
//! owner. Its offset is its content. One system call finds a flag in a span of offsets, so flags
//! that must be tested together are laid out side by side.
//!
//! This layout is part of the format: every release must read the others' flags.
//!
//! | Bits 62–60 | Flag | Bits 59–0 |
//! |---|---|---|
//! | 0 | held | scope 16, level 3, tag 40, 0 |
//! | 1 | waiting (root scope), member (others) | the same |
//! | 2 | watching | the same, with the watched party's scope |
//! | 3 | offer | section 56, level 3, 0; two bytes long while open, then one |
//! | 4, 5 | ticket, deadline | tag 40, then 19 bits of value in the start and 19 in the end |
//! | 6 | running | count 59, 0 |

use std::ops::Range;

/// How much of a checkout a party keeps to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Level {
    /// Works in a checkout nested in this one.
    Inner,
    Edit,
    /// Writes the index or config. Leaves edits alone.
    Index,
    /// Rewrites this working tree, but no nested one.
    Bulk,
    /// Rewrites everything below this folder.
    Deep,
}

impl Level {
    pub(super) const ALL: [Self; 5] =
        [Self::Inner, Self::Edit, Self::Index, Self::Bulk, Self::Deep];

    /// The levels are ordered so that each conflicts with all from some level upwards.
    pub(super) fn conflicts(self) -> Range<u64> {
        Self::Deep as u64 - self as u64..Self::ALL.len() as u64
    }

    pub(super) fn conflicts_with(self, other: Self) -> bool {
        self.conflicts().contains(&(other as u64))
    }

    fn decode(bits: u64) -> Self {
        // A later release's level counts as the strongest.
        Self::ALL.get((bits & 7) as usize).copied().unwrap_or(Self::Deep)
    }
}

/// One party among those alive: 22 bits of process id and 18 random ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tag(pub(super) u64);

impl Tag {
    /// Returns the process id. It is from the party's own PID namespace, so it is used only for
    /// names and wake-ups.
    pub(super) fn pid(self) -> u32 {
        (self.0 >> 18) as u32
    }

    pub(super) fn scope(self) -> Scope {
        Scope((self.0 as u16).max(1))
    }
}

/// A tag and 16 more random bits, so that a stale id does not name a later section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct SectionId(pub(super) u64);

impl SectionId {
    pub(super) const BITS: u32 = 56;

    pub(super) fn new(pid: u32, random: u64) -> Self {
        Self((u64::from(pid) << 34 | random >> 30) & mask(Self::BITS))
    }

    pub(super) fn tag(self) -> Tag {
        Tag(self.0 >> 16)
    }

    pub(super) fn scope(self) -> Scope {
        self.tag().scope()
    }
}

/// The inside of one section, or the outside of all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope(u16);

impl Scope {
    pub(super) const ROOT: Self = Self(0);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Table {
    Held,
    /// In the root scope, a party that waits. In a section's scope, one that has joined it.
    Listed,
    Watching,
}

/// A party's entry in one scope of one table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Flag {
    pub(super) table: Table,
    pub(super) scope: Scope,
    pub(super) level: Level,
    pub(super) tag: Tag,
}

impl Table {
    /// Where this table's flags of these levels in this scope are.
    pub(super) fn span(self, scope: Scope, levels: Range<u64>) -> Range<u64> {
        let base = (self as u64) << 60 | u64::from(scope.0) << 44;
        // Reaching the top level also reaches the three that are not in use yet.
        let edge = |level: u64| base + (if level > Level::Deep as u64 { 8 } else { level } << 41);
        edge(levels.start)..edge(levels.end)
    }

    pub(super) fn whole(self, scope: Scope) -> Range<u64> {
        self.span(scope, Level::Deep.conflicts())
    }

    /// Reads a flag that was found in one of this table's spans.
    pub(super) fn decode(self, found: &Range<u64>) -> Flag {
        Flag {
            table: self,
            scope: Scope((found.start >> 44) as u16),
            level: Level::decode(found.start >> 41),
            tag: Tag(found.start >> 1 & mask(40)),
        }
    }
}

impl Flag {
    pub(super) fn range(self) -> Range<u64> {
        let level = self.level as u64;
        let start = self.table.span(self.scope, level..level).start | self.tag.0 << 1;
        start..start + 1
    }
}

/// Says that a section is live, and whether it can still be joined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Offer {
    pub(super) level: Level,
    pub(super) open: bool,
}

impl Offer {
    pub(super) fn span(section: SectionId) -> Range<u64> {
        let start = 3 << 60 | section.0 << 4;
        start..start + 16
    }

    pub(super) fn open_range(section: SectionId, level: Level) -> Range<u64> {
        let start = Self::span(section).start | (level as u64) << 1;
        start..start + 2
    }

    /// The byte whose release closes the offer.
    pub(super) fn open_byte(section: SectionId, level: Level) -> Range<u64> {
        let open = Self::open_range(section, level);
        open.start + 1..open.end
    }

    pub(super) fn decode(found: &Range<u64>) -> Self {
        Self { level: Level::decode(found.start >> 1), open: found.end - found.start > 1 }
    }
}

/// A number that a waiting party publishes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Note {
    Ticket = 4,
    /// The deadline is in milliseconds of uptime.
    Deadline = 5,
}

impl Note {
    const HALF: u32 = 19;
    pub(super) const LARGEST: u64 = mask(2 * Self::HALF - 1);

    pub(super) fn span(self, tag: Tag) -> Range<u64> {
        let start = (self as u64) << 60 | tag.0 << (Self::HALF + 1);
        start..start + (2 << Self::HALF)
    }

    pub(super) fn range(self, tag: Tag, value: u64) -> Range<u64> {
        let (cell, value) = (self.span(tag).start, value.min(Self::LARGEST));
        cell + (value >> Self::HALF)..cell + (1 << Self::HALF) + (value & mask(Self::HALF))
    }

    pub(super) fn decode(found: &Range<u64>) -> u64 {
        (found.start & mask(Self::HALF)) << Self::HALF | found.end & mask(Self::HALF)
    }
}

/// Returns the owner of a flag, if it is of a kind that can make another party wait.
pub(super) fn owner(found: &Range<u64>) -> Option<Tag> {
    match found.start >> 60 {
        0 | 1 => Some(Table::Held.decode(found).tag),
        3 => Some(SectionId(found.start >> 4 & mask(SectionId::BITS)).tag()),
        _ => None,
    }
}

/// Where the bulk changes with these start counts say that they still run.
pub(super) fn running(counts: Range<u64>) -> Range<u64> {
    let offset = |count: u64| 6 << 60 | (count & mask(59)) << 1;
    offset(counts.start)..offset(counts.end) - 1
}

const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflicts_are_as_documented() {
        let rows = Level::ALL
            .map(|one| Level::ALL.map(|other| if one.conflicts_with(other) { 'x' } else { '.' }));
        assert_eq!(rows.map(String::from_iter), ["....x", "...xx", "..xxx", ".xxxx", "xxxxx"]);
    }

    #[test]
    fn a_flag_is_in_exactly_the_spans_that_conflict_with_it() {
        let tag = SectionId::new(u32::MAX, u64::MAX).tag();
        for level in Level::ALL {
            let flag = Flag { table: Table::Held, scope: tag.scope(), level, tag };
            assert_eq!(Table::Held.decode(&flag.range()), flag);
            for asker in Level::ALL {
                let seen =
                    Table::Held.span(tag.scope(), asker.conflicts()).contains(&flag.range().start);
                assert_eq!(seen, asker.conflicts_with(level));
            }
            assert!(!Table::Listed.whole(Scope::ROOT).contains(&flag.range().start));
        }
    }

    #[test]
    fn notes_hold_their_value_inside_their_cell() {
        for value in [0, 1, (1 << 19) - 1, 1 << 19, 123_456_789_012, Note::LARGEST] {
            let (range, cell) = (Note::Deadline.range(Tag(7), value), Note::Deadline.span(Tag(7)));
            assert_eq!(Note::decode(&range), value);
            assert!(!range.is_empty() && cell.start <= range.start && range.end < cell.end);
        }
    }

    /// Two releases exclude each other only while these numbers stay.
    #[test]
    fn the_layout_is_frozen() {
        let id = SectionId::new(0x1234, 0xabcd_ef01_2345_6789);
        assert_eq!((id.0, id.tag().pid()), (0x48d2_af37_bc04, 0x1234));
        let flag =
            Flag { table: Table::Listed, scope: id.scope(), level: Level::Bulk, tag: id.tag() };
        assert_eq!(flag.range(), 0x1af3_7600_91a5_5e6e..0x1af3_7600_91a5_5e6f);
        assert_eq!(Offer::span(id), 0x3004_8d2a_f37b_c040..0x3004_8d2a_f37b_c050);
        assert_eq!(
            Offer::open_range(id, Level::Edit),
            0x3004_8d2a_f37b_c042..0x3004_8d2a_f37b_c044
        );
        assert_eq!(Note::Ticket.range(Tag(1), 5), 0x4000_0000_0010_0000..0x4000_0000_0018_0005);
        assert_eq!(Note::decode(&Note::Deadline.range(Tag(1), u64::MAX)), (1 << 37) - 1);
        assert_eq!(running(3..4), 0x6000_0000_0000_0006..0x6000_0000_0000_0007);
    }
}
