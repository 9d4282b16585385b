//! The differences between two texts, with the owner of each.
//!
//! A weave cuts the *base* text and the *tip* into pieces. A piece is some lines of the base, and
//! the layers that were written over them, oldest first. Its top layer is what the tip has there,
//! and a piece without layers is unchanged.
//!
//! **Invariants:** the pieces' base lines add up to the base, and their top lines to the tip. A
//! piece has at most one layer for each owner, apart from one that the index still holds.
//!
//! Choosing a level in each piece gives a text with only some owners' changes, in the order that
//! they have in the tip. [`edit`] moves the tip, and [`rebase`] moves the base.

mod edit;
mod explain;
mod rebase;
mod reformat;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;

use borsh::{BorshDeserialize, BorshSerialize};

pub(super) use self::edit::Author;
use self::explain::levels_giving;
pub(super) use self::explain::{Likely, UNSURE};
pub(super) use self::rebase::Unknown;
pub(super) use self::stored::StoredWeave;
use crate::apply::merge::{self, Change};

/// An owner, by its number in the [table](super::table).
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub(super) struct OwnerId(pub(super) u32);

impl OwnerId {
    pub(super) const NOBODY: Self = Self(0);
    pub(super) const UNNAMED: Self = Self(1);
    /// For a change whose owner is about to be filled in. It is never stored.
    pub(super) const PLACEHOLDER: Self = Self(u32::MAX);
}

type Line = Rc<[u8]>;
/// A queue, because a long run is cut up from its front.
type Lines = VecDeque<Line>;

#[derive(Clone, Debug, Default)]
pub(super) struct Weave {
    pieces: Vec<Piece>,
    last_change: u32,
}

#[derive(Clone, Debug, Default)]
struct Piece {
    base: Lines,
    layers: Vec<Layer>,
}

#[derive(Clone, Debug)]
struct Layer {
    owner: OwnerId,
    /// Layers with one number are one change, and are taken together or not at all.
    change: u32,
    /// Whether another piece may have a layer of this change.
    is_part: bool,
    /// Whether the index has it. Then it stays when its owner rewrites it, since it may be committed.
    is_staged: bool,
    lines: Lines,
}

/// The number of a change that was worked out from two versions, and that may never have been made.
const GUESSED: u32 = 0;

/// A chosen change that cannot be taken without another owner's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Obstacle {
    /// In the tip, from 1.
    pub(super) line: usize,
    pub(super) owner: OwnerId,
    /// Whether that owner wrote over the chosen change, and not the other way round.
    pub(super) is_above: bool,
}

/// A level for each piece: 0 is its base, and 1 its first layer.
pub(super) struct Levels(Vec<usize>);

impl Weave {
    /// With `text` as both base and tip.
    pub(super) fn new(text: &[u8]) -> Self {
        let base = split(text).into_iter().map(Line::from).collect();
        Self { pieces: vec![Piece::unchanged(base)], last_change: GUESSED }
    }

    /// For each owner, a measure of its changes that shrinks when one of them is lost.
    pub(super) fn weights(&self) -> BTreeMap<OwnerId, usize> {
        let mut weights = BTreeMap::new();
        for piece in self.pieces.iter().filter(|piece| !piece.is_undone()) {
            for (level, layer) in piece.layers.iter().enumerate() {
                let removed = if level == 0 { piece.base.len() } else { 1 };
                *weights.entry(layer.owner).or_default() += layer.lines.len() + removed;
            }
        }
        weights
    }

    /// For each owner, its lines in the tip and the lines of the base that it was first to replace.
    pub(super) fn line_counts(&self) -> BTreeMap<OwnerId, [usize; 2]> {
        let mut counts: BTreeMap<OwnerId, [usize; 2]> = BTreeMap::new();
        for piece in self.pieces.iter().filter(|piece| *piece.top() != piece.base) {
            if let Some((first, top)) = piece.layers.first().zip(piece.layers.last()) {
                counts.entry(top.owner).or_default()[0] += top.lines.len();
                counts.entry(first.owner).or_default()[1] += piece.base.len();
            }
        }
        counts
    }

    /// The lines of the tip, each with its owner unless it is the base's.
    pub(super) fn lines(&self) -> impl Iterator<Item = (Option<OwnerId>, &[u8])> {
        self.pieces.iter().flat_map(|piece| {
            let top = piece.layers.last().filter(|top| top.lines != piece.base);
            piece.top().iter().map(move |line| (top.map(|top| top.owner), &line[..]))
        })
    }

    /// Whether an owner other than the placeholder has changed a line with a word in it.
    pub(super) fn has_known_words(&self) -> bool {
        let is_known = |piece: &&Piece| {
            piece.layers.last().is_some_and(|top| top.owner != OwnerId::PLACEHOLDER)
        };
        let mut known = self.pieces.iter().filter(is_known);
        known.any(|piece| piece.base.iter().chain(piece.top()).any(|line| has_words(line)))
    }

    /// The highest levels that hold only the chosen owners' changes. With `removable`, also only
    /// those that could be taken out of the tip.
    pub(super) fn select(
        &self,
        is_chosen: impl Fn(OwnerId) -> bool,
        removable: bool,
    ) -> (Levels, Vec<Obstacle>) {
        let (mut obstacles, mut line) = (Vec::new(), 1);
        for piece in &self.pieces {
            let owners = || piece.layers.iter().map(|layer| layer.owner);
            if let Some(owner) = owners().find(|&owner| !is_chosen(owner)) {
                let is_above = !owners().skip_while(|&owner| is_chosen(owner)).any(&is_chosen);
                if !is_above || (removable && owners().any(&is_chosen)) {
                    obstacles.push(Obstacle { line, owner, is_above });
                }
            }
            line += piece.top().len();
        }
        let mut held_back = HashSet::new();
        loop {
            let is_free =
                |layer: &&Layer| is_chosen(layer.owner) && !held_back.contains(&layer.change);
            let level = |piece: &Piece| match piece.layers.iter().take_while(is_free).count() {
                level if removable && level < piece.layers.len() => 0,
                level => level,
            };
            let levels: Vec<usize> = self.pieces.iter().map(level).collect();
            let above =
                self.pieces.iter().zip(&levels).flat_map(|(piece, &level)| &piece.layers[level..]);
            let count = held_back.len();
            held_back.extend(above.map(|layer| layer.change));
            if held_back.len() == count {
                return (Levels(levels), obstacles);
            }
        }
    }

    pub(super) fn text_at(&self, levels: &Levels) -> Vec<u8> {
        join(self.lines_at(levels))
    }

    /// The tip without the changes that [`select`](Self::select) has found removable.
    pub(super) fn text_without(&self, levels: &Levels) -> Vec<u8> {
        let pieces = self.pieces.iter().zip(&levels.0);
        join(pieces.flat_map(|(piece, &level)| if level > 0 { &piece.base } else { piece.top() }))
    }

    fn lines_at<'a>(&'a self, levels: &'a Levels) -> impl Iterator<Item = &'a Line> {
        self.pieces.iter().zip(&levels.0).flat_map(|(piece, &level)| piece.at(level))
    }

    fn next_change(&mut self) -> u32 {
        self.last_change += 1;
        self.last_change
    }
}

impl Piece {
    fn unchanged(base: Lines) -> Self {
        Self { base, layers: Vec::new() }
    }

    fn at(&self, level: usize) -> &Lines {
        level.checked_sub(1).map_or(&self.base, |index| &self.layers[index].lines)
    }

    fn top(&self) -> &Lines {
        self.at(self.layers.len())
    }

    /// Whether its layers, if it has any, add up to no change.
    fn is_undone(&self) -> bool {
        // An empty layer over another's added lines stands for them until those are committed.
        let has_one_owner = self.layers.windows(2).all(|two| two[0].owner == two[1].owner);
        (has_one_owner || !self.base.is_empty())
            && (self.layers.is_empty() || *self.top() == self.base)
    }

    fn has_staged(&self) -> bool {
        self.layers.iter().any(|layer| layer.is_staged)
    }

    /// Splits off the first `count` lines of the top, with everything that lies beneath.
    fn split_front(&mut self, count: usize) -> Self {
        let Some(mut top) = self.layers.pop() else {
            return Self::unchanged(self.base.drain(..count).collect());
        };
        top.is_part = true;
        let lines = top.lines.drain(..count).collect();
        let mut front = std::mem::take(self);
        front.layers.push(Layer { lines, ..top });
        self.layers.push(top);
        front
    }
}

/// Hands out pieces in order, cut at places in the tip.
struct Cursor {
    rest: VecDeque<Piece>,
    place: usize,
}

impl Cursor {
    fn new(pieces: Vec<Piece>) -> Self {
        Self { rest: pieces.into(), place: 0 }
    }

    /// Stops before any deletion that stands exactly at `end`.
    fn take_before(&mut self, end: usize) -> Vec<Piece> {
        let mut taken = Vec::new();
        while self.place < end
            && let Some(next) = self.rest.front_mut()
        {
            let count = next.top().len().min(end - self.place);
            self.place += count;
            match count < next.top().len() {
                true => taken.push(next.split_front(count)),
                false => taken.extend(self.rest.pop_front()),
            }
        }
        taken
    }

    /// Takes those deletions too.
    fn take_through(&mut self, end: usize) -> Vec<Piece> {
        let mut taken = self.take_before(end);
        while let Some(deletion) = self.rest.pop_front_if(|next| next.top().is_empty()) {
            taken.push(deletion);
        }
        taken
    }
}

/// Drops what says nothing, and joins unchanged pieces. Changed ones stay apart, since an older
/// version may be in the index with only some of them.
fn compact(pieces: Vec<Piece>) -> Vec<Piece> {
    let mut compacted: Vec<Piece> = Vec::with_capacity(pieces.len());
    for mut piece in pieces {
        piece.layers.dedup_by(|upper, lower| {
            let is_outdated = upper.owner == lower.owner && !lower.is_staged;
            if is_outdated {
                std::mem::swap(upper, lower);
            }
            is_outdated
        });
        if piece.is_undone() && !piece.has_staged() {
            piece.layers.clear();
        }
        match compacted.last_mut() {
            _ if piece.layers.is_empty() && piece.base.is_empty() => {}
            Some(last) if last.layers.is_empty() && piece.layers.is_empty() => {
                last.base.append(&mut piece.base);
            }
            _ => compacted.push(piece),
        }
    }
    compacted
}

/// Most steps change a few lines of many, so the equal start and end are kept from the diff.
fn changes(old: &[&[u8]], new: &[&[u8]]) -> Vec<Change> {
    // Room for the diff to move a hunk among repeated lines.
    const MARGIN: usize = 64;
    let is_equal = |(one, other): &(&&[u8], &&[u8])| one == other;
    let start = old.iter().zip(new).take_while(is_equal).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(is_equal).count();
    let (start, end) = (start.saturating_sub(MARGIN), end.saturating_sub(MARGIN));
    let shift = |range: Range<usize>| range.start + start..range.end + start;
    let hunks = merge::changes(&old[start..old.len() - end], &new[start..new.len() - end]);
    hunks.into_iter().map(|hunk| Change { old: shift(hunk.old), new: shift(hunk.new) }).collect()
}

fn base_of(pieces: &[Piece]) -> Vec<&[u8]> {
    pieces.iter().flat_map(|piece| &piece.base).map(|line| &line[..]).collect()
}

fn tip_of(pieces: &[Piece]) -> Vec<&[u8]> {
    pieces.iter().flat_map(Piece::top).map(|line| &line[..]).collect()
}

fn is_same<'a>(lines: impl IntoIterator<Item = &'a Line>, other: &[&[u8]]) -> bool {
    lines.into_iter().map(|line| &line[..]).eq(other.iter().copied())
}

/// Blank lines and lone brackets are everywhere, so that two are equal says little.
fn has_words(line: &[u8]) -> bool {
    line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}

fn owned(lines: &[&[u8]]) -> Lines {
    lines.iter().map(|&line| Line::from(line)).collect()
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    bstr::ByteSlice::lines_with_terminator(text).collect()
}

/// A line that was last in its text may not be last here.
fn join<'a>(lines: impl Iterator<Item = &'a Line>) -> Vec<u8> {
    let mut text = Vec::new();
    for line in lines {
        if text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        text.extend_from_slice(line);
    }
    text
}
