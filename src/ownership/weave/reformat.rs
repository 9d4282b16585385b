//! Tells a formatter's work from an author's: it changes no word, and so takes no line.

use std::collections::HashMap;

use super::{Lines, OwnerId, Piece, changes, has_words, tip_of};
use crate::apply::merge::Change;

/// A line without its spaces and punctuation.
fn letters(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|&byte| has_words(&[byte])).collect()
}

/// Cuts a hunk that is more than a change of form at the lines which are no more than that.
pub(super) fn refined(hunk: Change, old: &[&[u8]], new: &[&[u8]]) -> Vec<Change> {
    let [old, new]: [Vec<Vec<u8>>; 2] = [&old[hunk.old.clone()], &new[hunk.new.clone()]]
        .map(|lines| lines.iter().map(|line| letters(line)).collect());
    if old.is_empty() || new.is_empty() || old.concat() == new.concat() {
        return vec![hunk];
    }
    // Lines without words are all alike, so they must match nothing.
    let keys = |lines, blank| -> Vec<&[u8]> {
        <[Vec<u8>]>::iter(lines)
            .map(|line| if line.is_empty() { blank } else { &line[..] })
            .collect()
    };
    let (mut parts, mut done) = (Vec::new(), (hunk.old.start, hunk.new.start));
    let mut cut_at = |end: (usize, usize)| {
        parts.extend((end != done).then_some(Change { old: done.0..end.0, new: done.1..end.1 }));
        done = end;
    };
    for part in changes(&keys(&old, b"-"), &keys(&new, b"+")) {
        cut_at((hunk.old.start + part.old.start, hunk.new.start + part.new.start));
        cut_at((hunk.old.start + part.old.end, hunk.new.start + part.new.end));
    }
    cut_at((hunk.old.end, hunk.new.end));
    parts
}

/// Where `new` has the words of `old`: the ends, in both, of the shortest runs that match.
pub(super) fn matching_runs(old: &[Piece], new: &Lines) -> Option<Vec<(usize, usize)>> {
    let old: Vec<Vec<u8>> = tip_of(old).into_iter().map(letters).collect();
    let new: Vec<Vec<u8>> = new.iter().map(|line| letters(line)).collect();
    if old.is_empty() || new.is_empty() || old.concat() != new.concat() {
        return None;
    }
    let (mut ends, mut places, mut counts) = (Vec::new(), [0, 0], [0, 0]);
    while places != [old.len(), new.len()] {
        let next = [old.get(places[0]), new.get(places[1])];
        // Lines without words pair off, and those that are left over stay with the run before.
        let can_end = counts[0] == counts[1]
            && !places.contains(&0)
            && ends.last().is_none_or(|&(one, other)| one < places[0] && other < places[1])
            && next[0].map(Vec::is_empty) == next[1].map(Vec::is_empty);
        if can_end {
            ends.push((places[0], places[1]));
        }
        let start = ends.last().map_or([0, 0], |&(one, other)| [one, other]);
        let side = (0..2).filter(|&side| next[side].is_some()).min_by_key(|&side| {
            (
                counts[side],
                places[side] > start[side],
                next[side].is_some_and(|line| !line.is_empty()),
            )
        })?;
        (places[side], counts[side]) = (places[side] + 1, counts[side] + next[side]?.len());
    }
    ends.push((old.len(), new.len()));
    Some(ends)
}

/// The owners of the uncommitted lines that `hunks` only remove, by their words.
pub(super) struct Removed(HashMap<Vec<u8>, OwnerId>);

impl Removed {
    pub(super) fn by(hunks: &[Change], pieces: &[Piece]) -> Self {
        let owners = pieces.iter().flat_map(|piece| {
            let owner = piece.layers.last().map(|top| top.owner);
            piece.top().iter().map(move |line| (line, owner))
        });
        let owners: Vec<_> = owners.collect();
        let deletions = hunks.iter().filter(|hunk| hunk.new.is_empty());
        let lines = deletions.flat_map(|hunk| &owners[hunk.old.clone()]);
        let lines = lines.filter(|(line, _)| has_words(line));
        Self(lines.filter_map(|(line, owner)| Some((letters(line), (*owner)?))).collect())
    }

    /// Whose `lines` are if they have only been moved, as sorted imports are.
    pub(super) fn owner_of(&self, lines: &[&[u8]]) -> Option<OwnerId> {
        let worded = lines.iter().filter(|line| has_words(line));
        let mut owners = worded.map(|line| self.0.get(&letters(line)).copied());
        owners.next()?.filter(|&first| owners.all(|owner| owner == Some(first)))
    }
}
