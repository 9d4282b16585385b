//! Moves a weave's tip to a new text.
//!
//! | What the diff shows | What becomes of the pieces there |
//! |---|---|
//! | Lines that were there at a lower level | The layers above it go |
//! | A deletion | Uncommitted lines go. Lines of the base get an empty layer. |
//! | As many new lines as old | Each is a change of its own, so that neighbours stay independent |
//! | Any other | One change, with a layer on each piece |

use std::collections::HashSet;
use std::ops::Range;

use super::explain::{Likely, UNSURE};
use super::reformat::{Removed, matching_runs, refined};
use super::{
    Cursor, GUESSED, Layer, Lines, OwnerId, Piece, Weave, base_of, changes, compact, has_words,
    levels_giving, owned, split, tip_of,
};
use crate::apply::merge::Change;

/// Who makes an edit, and how sure that is.
#[derive(Clone, Copy)]
pub(in crate::ownership) enum Author {
    Known(OwnerId),
    /// A rewrite of one owner's lines stays that owner's, as after a formatter or an undo. The
    /// rest is this one's.
    Deferring(OwnerId),
    /// Nobody, and the edit may only be an effect of comparing versions from different times.
    Guessed,
    /// Lines that only change their form or their place stay their owners'.
    Shell(OwnerId),
    /// The user's lines that it changes become its own.
    Tool(OwnerId),
}

impl Author {
    pub(in crate::ownership) fn owner(self) -> OwnerId {
        match self {
            Self::Known(owner)
            | Self::Deferring(owner)
            | Self::Shell(owner)
            | Self::Tool(owner) => owner,
            Self::Guessed => OwnerId::NOBODY,
        }
    }
}

/// Lines of the tip, and who wrote what in their place, one over the other.
struct Edit {
    range: Range<usize>,
    layers: Vec<(Author, Lines)>,
}

impl Weave {
    pub(in crate::ownership) fn edit(&mut self, author: Author, text: &[u8]) {
        let new = split(text);
        let (old, mut removed) = (tip_of(&self.pieces), None);
        let mut hunks = changes(&old, &new);
        let mut layers = self.pieces.iter().flat_map(|piece| &piece.layers);
        if matches!(author, Author::Shell(own) if layers.any(|layer| layer.owner != own)) {
            hunks = hunks.into_iter().flat_map(|hunk| refined(hunk, &old, &new)).collect();
            removed = Some(Removed::by(&hunks, &self.pieces));
        }
        let edit = |hunk: Change| {
            let lines = &new[hunk.new];
            let moved = removed.as_ref().filter(|_| hunk.old.is_empty());
            let author =
                moved.and_then(|moved| moved.owner_of(lines)).map_or(author, Author::Known);
            Edit { range: hunk.old, layers: vec![(author, owned(lines))] }
        };
        let edits = hunks.into_iter().map(edit).collect();
        self.apply(edits);
    }

    /// Makes the changes of `other`, whose base is this tip, as their owners. Those of the
    /// placeholder are made by `author`.
    pub(in crate::ownership) fn append(&mut self, other: Self, author: Author) {
        let (mut edits, mut place) = (Vec::new(), 0);
        for Piece { base, mut layers } in other.pieces {
            let range = place..place + base.len();
            place = range.end;
            // What the author has written over never came back.
            if layers.last().is_some_and(|top| top.owner == OwnerId::PLACEHOLDER) {
                layers.drain(..layers.len() - 1);
            }
            let by = |layer: Layer| match layer.owner {
                OwnerId::PLACEHOLDER => (author, layer.lines),
                owner => (Author::Known(owner), layer.lines),
            };
            let layers: Vec<_> = layers.into_iter().map(by).collect();
            edits.extend((!layers.is_empty()).then_some(Edit { range, layers }));
        }
        self.apply(edits);
    }

    /// Takes the tip back to `text`, if that only leaves changes out.
    pub(in crate::ownership) fn revert_to(&mut self, text: &[u8], likely: Likely<'_>) -> bool {
        let Some(levels) = self.explain(&split(text), likely) else {
            return false;
        };
        for (piece, level) in self.pieces.iter_mut().zip(levels.0) {
            piece.layers.truncate(level);
        }
        self.pieces = compact(std::mem::take(&mut self.pieces));
        true
    }

    /// Notes which layers the index has, if `text` is the base with some of them. `None` is the base.
    pub(in crate::ownership) fn mark_staged(&mut self, text: Option<&[u8]>) {
        let levels = match text {
            Some(text) => self.explain(&split(text), UNSURE).map(|levels| levels.0),
            None => Some(vec![0; self.pieces.len()]),
        };
        for (piece, level) in self.pieces.iter_mut().zip(levels.unwrap_or_default()) {
            piece
                .layers
                .iter_mut()
                .zip(1..)
                .for_each(|(layer, number)| layer.is_staged = number == level);
        }
        self.pieces = compact(std::mem::take(&mut self.pieces));
    }

    /// Makes the guessed changes ordinary ones of nobody.
    pub(in crate::ownership) fn confirm_guesses(&mut self) {
        let layers = self.pieces.iter_mut().flat_map(|piece| &mut piece.layers);
        for layer in layers.filter(|layer| layer.change == GUESSED) {
            self.last_change += 1;
            (layer.change, layer.is_part) = (self.last_change, false);
        }
    }

    fn apply(&mut self, edits: Vec<Edit>) {
        let (mut cursor, mut done) = (Cursor::new(std::mem::take(&mut self.pieces)), Vec::new());
        for Edit { range, layers } in edits {
            done.extend(cursor.take_before(range.start));
            let mut hunk = cursor.take_through(range.end);
            let [before, after] =
                [done.last(), cursor.rest.front()].map(|piece| piece?.layers.last());
            let around = before.zip(after).filter(|(one, other)| one.change == other.change);
            let around = around.map(|(layer, _)| (layer.owner, layer.change));
            for (author, lines) in layers {
                hunk = self.rewrite(hunk, author, lines, around);
            }
            done.append(&mut hunk);
        }
        done.extend(cursor.rest);
        self.pieces = compact(done);
        self.cancel_what_came_back();
    }

    /// `around` is the change that the hunk is in the middle of.
    fn rewrite(
        &mut self,
        mut hunk: Vec<Piece>,
        author: Author,
        new: Lines,
        around: Option<(OwnerId, u32)>,
    ) -> Vec<Piece> {
        let wanted: Vec<&[u8]> = new.iter().map(|line| &line[..]).collect();
        // As few layers go as have to.
        if let Some(levels) = levels_giving(&hunk, &wanted, |_| -1) {
            hunk.iter_mut().zip(levels).for_each(|(piece, level)| piece.revert(level));
            return hunk;
        }
        let top_of = |piece: &Piece| Some(piece.layers.last()?.owner);
        let other =
            |run: &[Piece]| run.iter().filter_map(top_of).find(|&top| top != author.owner());
        if matches!(author, Author::Shell(_))
            && other(&hunk).is_some()
            && let Some(ends) = matching_runs(&hunk, &new)
        {
            let (mut cursor, mut done, mut start) = (Cursor::new(hunk), Vec::new(), 0);
            for (old_end, new_end) in ends {
                let (run, lines) = (cursor.take_through(old_end), new.range(start..new_end));
                let owner = Author::Known(other(&run).unwrap_or(author.owner()));
                done.extend(self.rewrite(run, owner, lines.cloned().collect(), None));
                start = new_end;
            }
            return done;
        }
        if new.len() > 1 && new.len() == hunk.iter().map(|piece| piece.top().len()).sum::<usize>() {
            let (mut cursor, mut done) = (Cursor::new(hunk), Vec::new());
            for (index, line) in new.into_iter().enumerate() {
                let old = cursor.take_through(index + 1);
                done.extend(self.rewrite(old, author, Lines::from([line]), None));
            }
            return done;
        }

        let mut old: Vec<&mut Piece> =
            hunk.iter_mut().filter(|piece| !piece.top().is_empty()).collect();
        let owner = match (author, around) {
            // A formatter has put a blank line or a bracket among another's lines.
            (Author::Shell(_), Some((theirs, _)))
                if old.is_empty() && !new.iter().any(|line| has_words(line)) =>
            {
                theirs
            }
            _ => owner_of(author, &old),
        };
        if matches!(author, Author::Tool(_)) {
            let users = old.iter_mut().filter_map(|piece| piece.layers.last_mut());
            for layer in users.filter(|top| top.owner <= OwnerId::UNNAMED) {
                (layer.owner, layer.change, layer.is_part) = (owner, self.next_change(), false);
            }
        }
        let mut layer = Layer {
            owner,
            change: if matches!(author, Author::Guessed) { GUESSED } else { self.next_change() },
            is_part: old.len() > 1,
            is_staged: false,
            lines: Lines::new(),
        };
        if new.is_empty() {
            old.into_iter().for_each(|piece| piece.delete(layer.clone()));
        } else if old.is_empty() {
            if let Some((_, change)) = around.filter(|&(theirs, _)| theirs == owner) {
                (layer.change, layer.is_part) = (change, true);
            }
            hunk.push(Piece { base: Lines::new(), layers: vec![Layer { lines: new, ..layer }] });
        } else {
            // The new lines go where they have to wait for another's, if they have to at all.
            let has_others = |piece: &&mut Piece| piece.layers.iter().any(|one| one.owner != owner);
            let holder = old.swap_remove(old.iter().position(has_others).unwrap_or(0));
            holder.write(Layer { lines: new, ..layer.clone() });
            old.into_iter().for_each(|piece| piece.write(layer.clone()));
        }
        hunk
    }

    /// Lines of the base that were removed and added again are no change. That is only concluded
    /// among one owner's changes, or beside a guess: two owners' blocks may well end in the same `}`.
    fn cancel_what_came_back(&mut self) {
        let has_guess = |piece: &Piece| piece.layers.iter().any(|layer| layer.change == GUESSED);
        let belong_together =
            |one: &Piece, other: &Piece| match (&one.layers[..], &other.layers[..]) {
                ([], _) | (_, []) => false,
                ([first], [second]) if first.owner == second.owner => true,
                _ => has_guess(one) || has_guess(other),
            };
        let runs: Vec<usize> = self.pieces.chunk_by(belong_together).map(<[Piece]>::len).collect();
        let (mut rest, mut done) = (std::mem::take(&mut self.pieces).into_iter(), Vec::new());
        for length in runs {
            let run: Vec<Piece> = rest.by_ref().take(length).collect();
            if run[0].layers.is_empty()
                || run.iter().any(Piece::has_staged)
                || !has_line_in_common(&run)
            {
                done.extend(run);
                continue;
            }
            let base: Lines = run.iter().flat_map(|piece| piece.base.iter().cloned()).collect();
            let base: Vec<&[u8]> = base.iter().map(|line| &line[..]).collect();
            done.extend(self.diff_again(run, &base, super::Unknown::WithItsHunk));
        }
        self.pieces = compact(done);
    }
}

impl Piece {
    fn write(&mut self, layer: Layer) {
        let is_own = |earlier: &Layer| earlier.owner == layer.owner;
        if self.is_undone() && !self.layers.iter().all(is_own) {
            self.layers.clear();
        }
        match self.layers.iter().rposition(is_own) {
            // Others' rewrites of this line could not be committed without the rest of that change.
            Some(index) if self.layers[index].is_part => {
                self.layers.truncate(index + 1);
                self.layers.push(Layer {
                    lines: layer.lines,
                    is_staged: false,
                    ..self.layers[index]
                });
            }
            Some(index) if index + 1 < self.layers.len() => {
                self.layers.retain(|earlier| !is_own(earlier));
                self.layers.push(layer);
            }
            // The owner's older layer goes when the pieces are compacted.
            _ => self.layers.push(layer),
        }
    }

    /// The base lines stay removed by whoever first wrote over them.
    fn delete(&mut self, empty: Layer) {
        self.layers.truncate(1);
        let first = self.layers.first().unwrap_or(&empty);
        self.layers.push(Layer { lines: Lines::new(), is_staged: false, ..*first });
    }

    fn revert(&mut self, level: usize) {
        match self.layers.first().filter(|first| level == 0 && first.is_staged) {
            Some(staged) => {
                let undone = Layer { lines: self.base.clone(), is_staged: false, ..*staged };
                self.layers.splice(1.., [undone]);
            }
            None => self.layers.truncate(level),
        }
    }
}

fn owner_of(author: Author, old: &[&mut Piece]) -> OwnerId {
    let mut owners = old.iter().map(|piece| Some(piece.layers.last()?.owner));
    let sole = owners.next().flatten().filter(|&first| owners.all(|owner| owner == Some(first)));
    let defers = matches!(author, Author::Deferring(_) | Author::Guessed);
    sole.filter(|_| defers).unwrap_or(author.owner())
}

fn has_line_in_common(run: &[Piece]) -> bool {
    let (base, tip) = (base_of(run), tip_of(run));
    let removed: HashSet<&[u8]> = base.iter().copied().filter(|line| has_words(line)).collect();
    base == tip || (!removed.is_empty() && tip.iter().any(|line| removed.contains(line)))
}
