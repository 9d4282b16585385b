//! Differences and three-way merges of sequences: lines or words.
//!
//! Unlike Git's merge, this one lets changes to neighbouring items both stand.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, InternedInput};

/// Items `old` of one sequence became items `new` of the other.
pub(crate) struct Change {
    pub(crate) old: Range<usize>,
    pub(crate) new: Range<usize>,
}

pub(crate) fn changes(old: &[&[u8]], new: &[&[u8]]) -> Vec<Change> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_no_heuristic(&input);
    let widen = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| Change { old: widen(hunk.before), new: widen(hunk.after) }).collect()
}

/// A stretch of the merged sequence.
pub(super) enum Piece {
    Ours(Range<usize>),
    Theirs(Range<usize>),
    Conflict { base: Range<usize>, ours: Range<usize>, theirs: Range<usize> },
}

/// One side's changes, consumed in order.
struct Side<'a> {
    items: &'a [&'a [u8]],
    changes: Vec<Change>,
    taken: usize,
}

impl Side<'_> {
    fn next(&self) -> Option<&Change> {
        self.changes.get(self.taken)
    }

    fn last(&self) -> Option<&Change> {
        self.changes[..self.taken].last()
    }

    /// Where a place in the base, at or after every change taken, is on this side.
    fn place(&self, in_base: usize) -> usize {
        self.last().map_or(in_base, |last| last.new.end + in_base - last.old.end)
    }

    /// Takes the next change if it collides with the one that `other` took last.
    fn take_if_colliding(&mut self, other: &Self) -> bool {
        let collides = self.next().zip(other.last()).is_some_and(|(mine, theirs)| {
            let overlaps = mine.old.start < theirs.old.end && theirs.old.start < mine.old.end;
            let touches = mine.old.start == theirs.old.end || mine.old.end == theirs.old.start;
            let (my_items, their_items) =
                (&self.items[mine.new.clone()], &other.items[theirs.new.clone()]);
            // Beside an insertion, the same items on the other side would come out twice.
            let repeats = |inserted: &[&[u8]], beside: &[&[u8]]| {
                beside.starts_with(inserted) || beside.ends_with(inserted)
            };
            overlaps
                || touches
                    && match (mine.old.is_empty(), theirs.old.is_empty()) {
                        (true, true) => true,
                        (true, false) => repeats(my_items, their_items),
                        (false, true) => repeats(their_items, my_items),
                        (false, false) => false,
                    }
        });
        self.taken += usize::from(collides);
        collides
    }
}

pub(super) fn merge<'a>(
    base: &[&[u8]],
    ours: &'a [&'a [u8]],
    theirs: &'a [&'a [u8]],
) -> Vec<Piece> {
    let [mut ours, mut theirs] =
        [ours, theirs].map(|items| Side { items, changes: changes(base, items), taken: 0 });
    let mut pieces = Vec::new();
    let mut copied = 0;
    loop {
        let order = |side: &Side<'_>| side.next().map(|next| (next.old.start, next.old.end));
        let (start, ours_first) = match (order(&ours), order(&theirs)) {
            (None, None) => break,
            (Some(our), Some(their)) => (our.min(their).0, our <= their),
            (Some((start, _)), None) => (start, true),
            (None, Some((start, _))) => (start, false),
        };
        let (our_start, their_start) = (ours.place(start), theirs.place(start));
        let taken_before = (ours.taken, theirs.taken);
        ours.taken += usize::from(ours_first);
        theirs.taken += usize::from(!ours_first);
        while theirs.take_if_colliding(&ours) || ours.take_if_colliding(&theirs) {}
        if theirs.taken == taken_before.1 {
            continue;
        }
        let ends = [ours.last(), theirs.last()].map(|last| last.map_or(0, |last| last.old.end));
        let end = ends[0].max(ends[1]);
        let (our_range, their_range) = (our_start..ours.place(end), their_start..theirs.place(end));
        if ours.items[our_range.clone()] == theirs.items[their_range.clone()] {
            continue;
        }
        pieces.push(Piece::Ours(copied..our_start));
        copied = our_range.end;
        pieces.push(match ours.taken == taken_before.0 {
            true => Piece::Theirs(their_range),
            false => Piece::Conflict { base: start..end, ours: our_range, theirs: their_range },
        });
    }
    pieces.push(Piece::Ours(copied..ours.items.len()));
    pieces
}
