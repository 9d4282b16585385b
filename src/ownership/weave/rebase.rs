//! Moves a weave's base to a new text, and leaves its tip alone.
//!
//! After a commit of some of the changes, the new base is a choice of levels, and no diff is needed.
//! That matters, because a diff cannot tell one owner's `}` from another's. Any other new base is
//! compared with the old one, and only the places where the two differ are diffed against the tip.

use std::collections::{HashMap, VecDeque};

use super::explain::{Likely, cost_by};
use super::{
    Cursor, Layer, Line, Lines, OwnerId, Piece, Weave, base_of, changes, compact, is_same,
    levels_giving, owned, split, tip_of,
};

/// Whose a difference is that the old weave did not have.
#[derive(Clone, Copy)]
pub(in crate::ownership) enum Unknown {
    /// A removed line goes with the change beside it. The rest is nobody's.
    WithItsHunk,
    Of(OwnerId),
}

impl Weave {
    /// Only if `text` is the base with some of the changes.
    pub(in crate::ownership) fn rebase_exactly(&mut self, text: &[u8], likely: Likely<'_>) -> bool {
        let Some(levels) = self.explain(&split(text), likely) else {
            return false;
        };
        self.pieces.iter_mut().zip(levels.0).for_each(|(piece, level)| piece.accept(level));
        self.pieces = compact(std::mem::take(&mut self.pieces));
        true
    }

    pub(in crate::ownership) fn rebase(
        &mut self,
        text: &[u8],
        unknown: Unknown,
        likely: Likely<'_>,
    ) {
        if self.rebase_exactly(text, likely) {
            return;
        }
        let new = split(text);
        let anchors = anchors(&base_of(&self.pieces), &new);
        let (mut done, mut region) = (Vec::new(), Vec::new());
        let (mut old_place, mut new_place) = (0, 0);
        for piece in std::mem::take(&mut self.pieces) {
            if !piece.layers.is_empty() {
                old_place += piece.base.len();
                region.push(piece);
                continue;
            }
            for line in piece.base {
                let piece = Piece::unchanged(Lines::from([line]));
                if let Some(anchor) = anchors[old_place] {
                    let region = std::mem::take(&mut region);
                    done.extend(self.rebase_region(
                        region,
                        &new[new_place..anchor],
                        unknown,
                        likely,
                    ));
                    done.push(piece);
                    new_place = anchor + 1;
                } else {
                    region.push(piece);
                }
                old_place += 1;
            }
        }
        done.extend(self.rebase_region(region, &new[new_place..], unknown, likely));
        self.pieces = compact(done);
    }

    fn rebase_region(
        &mut self,
        mut pieces: Vec<Piece>,
        base: &[&[u8]],
        unknown: Unknown,
        likely: Likely<'_>,
    ) -> Vec<Piece> {
        if base_of(&pieces) == base {
            return pieces;
        }
        let Some(levels) = levels_giving(&pieces, base, cost_by(likely)) else {
            return self.diff_again(pieces, base, unknown);
        };
        pieces.iter_mut().zip(levels).for_each(|(piece, level)| piece.accept(level));
        pieces
    }

    /// Diffs `base` against the pieces' tip. What still differs keeps its owner.
    pub(super) fn diff_again(
        &mut self,
        pieces: Vec<Piece>,
        base: &[&[u8]],
        unknown: Unknown,
    ) -> Vec<Piece> {
        let tip = tip_of(&pieces);
        let (hunks, length) = (changes(base, &tip), tip.len());
        let mut clues = Clues::of(&pieces, unknown);
        let (mut cursor, mut parts) = (Cursor::new(pieces), Vec::new());
        for hunk in hunks {
            let same = clues.note_matched(cursor.take_before(hunk.new.start));
            parts.push((same, cursor.take_through(hunk.new.end), &base[hunk.old]));
        }
        let last = clues.note_matched(cursor.take_through(length));
        let mut done = Vec::new();
        for (same, hunk, removed) in parts {
            done.push(same);
            done.extend(self.assign(hunk, removed, &mut clues));
        }
        done.push(last);
        done
    }

    /// Shares the lines that one hunk removes out among its pieces.
    fn assign(&mut self, hunk: Vec<Piece>, mut removed: &[&[u8]], clues: &mut Clues) -> Vec<Piece> {
        let mut done: Vec<Piece> = Vec::new();
        // The last piece whose base lines are gone, and which has probably replaced others instead.
        let mut orphan = None;
        for mut piece in hunk {
            if piece.layers.is_empty() {
                let added = piece.base.into_iter().map(|line| (clues.adder_of(&line), line));
                done.extend(
                    added.map(|(owner, line)| self.piece(owner, Lines::new(), [line].into())),
                );
                continue;
            }
            let found = (0..piece.layers.len()).rev().find_map(|level| {
                let lines = piece.at(level);
                let mut runs = removed.windows(lines.len().max(1));
                let place = (!lines.is_empty()).then(|| runs.position(|run| is_same(lines, run)));
                Some((level, place??))
            });
            match found {
                Some((level, place)) => {
                    self.place_removed(&removed[..place], &mut done, orphan.take(), clues);
                    piece.accept(level);
                    removed = &removed[place + piece.base.len()..];
                }
                None if piece.top().is_empty() => continue,
                None if piece.base.is_empty() => {}
                None => (piece.base, orphan) = (Lines::new(), Some(done.len())),
            }
            done.push(piece);
        }
        self.place_removed(removed, &mut done, orphan, clues);
        done
    }

    /// Finds a piece for removed lines that none has claimed. They come after all base lines of `done`.
    fn place_removed(
        &mut self,
        lines: &[&[u8]],
        done: &mut Vec<Piece>,
        orphan: Option<usize>,
        clues: &mut Clues,
    ) {
        let first_new = done.len();
        for line in owned(lines) {
            let remover = clues.remover_of(&line);
            let owner_of = |index: usize| Some(done[index].layers.first()?.owner);
            let beside = match clues.unknown {
                Unknown::WithItsHunk => orphan.or(done.len().checked_sub(1)),
                Unknown::Of(_) => orphan,
            };
            let host = beside.filter(|&index| {
                // The base keeps its order only if no later piece has lines of it.
                (index + 1 == done.len() || done.len() == first_new)
                    && remover.is_none_or(|remover| owner_of(index) == Some(remover))
            });
            match host {
                Some(index) => done[index].base.push_back(line),
                None => {
                    let owner = remover.unwrap_or(clues.fallback());
                    done.push(self.piece(owner, [line].into(), Lines::new()));
                }
            }
        }
    }

    fn piece(&mut self, owner: OwnerId, base: Lines, lines: Lines) -> Piece {
        Piece {
            base,
            layers: vec![Layer {
                owner,
                change: self.next_change(),
                is_part: false,
                is_staged: false,
                lines,
            }],
        }
    }
}

impl Piece {
    /// Makes this level the base.
    pub(super) fn accept(&mut self, level: usize) {
        if let Some(accepted) = self.layers.drain(..level).next_back() {
            self.base = accepted.lines;
        }
    }
}

/// What the old pieces say about lines that a new diff has placed differently.
struct Clues {
    removers: HashMap<Line, VecDeque<OwnerId>>,
    /// Of added lines that the diff has matched with the new base.
    adders: HashMap<Line, VecDeque<OwnerId>>,
    unknown: Unknown,
}

impl Clues {
    fn of(pieces: &[Piece], unknown: Unknown) -> Self {
        let mut removers = HashMap::<_, VecDeque<_>>::new();
        for piece in pieces {
            for (level, above) in piece.layers.iter().enumerate() {
                for line in piece.at(level) {
                    removers.entry(line.clone()).or_default().push_back(above.owner);
                }
            }
        }
        Self { removers, adders: HashMap::new(), unknown }
    }

    /// Returns the pieces' top lines as one unchanged piece.
    fn note_matched(&mut self, pieces: Vec<Piece>) -> Piece {
        for top in pieces.iter().filter_map(|piece| piece.layers.last()) {
            for line in &top.lines {
                self.adders.entry(line.clone()).or_default().push_back(top.owner);
            }
        }
        Piece::unchanged(pieces.iter().flat_map(Piece::top).cloned().collect())
    }

    fn remover_of(&mut self, line: &Line) -> Option<OwnerId> {
        self.removers.get_mut(line)?.pop_front()
    }

    fn adder_of(&mut self, line: &Line) -> OwnerId {
        self.adders.get_mut(line).and_then(VecDeque::pop_front).unwrap_or(self.fallback())
    }

    fn fallback(&self) -> OwnerId {
        match self.unknown {
            Unknown::WithItsHunk => OwnerId::NOBODY,
            Unknown::Of(owner) => owner,
        }
    }
}

/// For each old line that is well away from any difference: its place in the new text.
fn anchors(old: &[&[u8]], new: &[&[u8]]) -> Vec<Option<usize>> {
    // Among repeated lines a diff may place a hunk a little off.
    const MARGIN: usize = 3;
    let (mut anchors, hunks) = (Vec::with_capacity(old.len()), changes(old, new));
    let (mut start, mut new_start) = (0, 0);
    for index in 0..=hunks.len() {
        let end = hunks.get(index).map_or(old.len(), |next| next.old.start);
        let first = if index == 0 { start } else { start + MARGIN };
        let last = if index == hunks.len() { end } else { end.saturating_sub(MARGIN) };
        let anchor = |place| (first..last).contains(&place).then(|| new_start + place - start);
        anchors.extend((start..end).map(anchor));
        if let Some(next) = hunks.get(index) {
            anchors.resize(next.old.end, None);
            (start, new_start) = (next.old.end, next.new.end);
        }
    }
    anchors
}
