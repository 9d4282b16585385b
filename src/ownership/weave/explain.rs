//! Finds out which of a weave's changes another text has, without a diff.
//!
//! Where two owners have added equal lines side by side, a diff takes either. This knows more:
//! a commit usually takes what is staged, or whole owners, or else the older changes.

use std::collections::BTreeMap;

use super::{Layer, Levels, OwnerId, Piece, Weave, is_same};

/// Says whether the text is likely to have an owner's changes.
pub(in crate::ownership) type Likely<'a> = &'a dyn Fn(OwnerId) -> bool;

/// Where nothing is known of that.
pub(in crate::ownership) const UNSURE: Likely<'static> = &|_| false;

/// For [`levels_giving`]: likely layers are taken first, then staged ones, and then old ones.
pub(super) fn cost_by(likely: Likely<'_>) -> impl Fn(&Layer) -> i64 + Copy {
    move |layer| match (likely(layer.owner), layer.is_staged) {
        (false, false) => 1 + i64::from(layer.change),
        (is_likely, is_staged) => -2 * i64::from(is_likely) - i64::from(is_staged),
    }
}

impl Weave {
    /// The levels that give these lines. It may cut added runs into single lines to find them.
    pub(super) fn explain(&mut self, wanted: &[&[u8]], likely: Likely<'_>) -> Option<Levels> {
        const MOST_OWNERS: usize = 6;
        let cost = cost_by(likely);
        let Some(by_pieces) = levels_giving(&self.pieces, wanted, cost) else {
            let lines = line_by_line(&self.pieces)?;
            let levels = levels_giving(&lines, wanted, cost)?;
            self.pieces = lines;
            return Some(Levels(levels));
        };
        let mut owners: Vec<OwnerId> = self.weights().into_keys().collect();
        owners.sort_by_key(|&owner| !likely(owner));
        owners.truncate(MOST_OWNERS);
        let staged = |is_wanted: &dyn Fn(OwnerId) -> bool| {
            let level = |piece: &Piece| {
                piece.layers.iter().rposition(|layer| layer.is_staged && is_wanted(layer.owner))
            };
            Levels(
                self.pieces.iter().map(|piece| level(piece).map_or(0, |index| index + 1)).collect(),
            )
        };
        let by_index = [
            staged(likely),
            staged(&|owner| likely(owner) || owner == OwnerId::NOBODY),
            staged(&|_| true),
        ];
        let by_owners = (0..1_u32 << owners.len()).map(|set| {
            let place = |owner| owners.iter().position(|&known| known == owner);
            self.select(|owner| place(owner).is_some_and(|bit| set >> bit & 1 == 1), false).0
        });
        let mut usual = by_index.into_iter().chain(by_owners);
        Some(
            usual
                .find(|levels| is_same(self.lines_at(levels), wanted))
                .unwrap_or(Levels(by_pieces)),
        )
    }
}

/// `None` where there is nothing to cut, or too much.
fn line_by_line(pieces: &[Piece]) -> Option<Vec<Piece>> {
    const MOST_LINES: usize = 10_000;
    let is_run =
        |piece: &Piece| piece.base.is_empty() && piece.layers.len() == 1 && piece.top().len() > 1;
    let added: usize =
        pieces.iter().filter(|piece| is_run(piece)).map(|piece| piece.top().len()).sum();
    let mut cut = Vec::new();
    for mut piece in (1..=MOST_LINES).contains(&added).then(|| pieces.iter().cloned())? {
        while is_run(&piece) {
            cut.push(piece.split_front(1));
        }
        cut.push(piece);
    }
    Some(cut)
}

/// One way in which a piece can end at some place in the wanted lines.
#[derive(Clone, Copy)]
struct Way {
    level: usize,
    start: usize,
    /// Of all layers that are taken up to here.
    cost: i64,
}

/// A level for each piece, so that they add up to `wanted` and their layers cost the least.
pub(super) fn levels_giving(
    pieces: &[Piece],
    wanted: &[&[u8]],
    cost: impl Fn(&Layer) -> i64,
) -> Option<Vec<usize>> {
    // Only a long run of equal lines has more, and would take quadratic time.
    const MOST_WAYS: usize = 256;
    let mut ways = vec![BTreeMap::from([(0, Way { level: 0, start: 0, cost: 0 })])];
    for piece in pieces {
        let mut ends = BTreeMap::<usize, Way>::new();
        for level in 0..=piece.layers.len() {
            let (lines, price) =
                (piece.at(level), piece.layers[..level].iter().map(&cost).sum::<i64>());
            for (&start, before) in ways.last()? {
                let (end, way) =
                    (start + lines.len(), Way { level, start, cost: before.cost + price });
                let fits = wanted.get(start..end).is_some_and(|there| is_same(lines, there));
                if fits && ends.get(&end).is_none_or(|known| way.cost < known.cost) {
                    ends.insert(end, way);
                }
            }
        }
        if ends.is_empty() || ends.len() > MOST_WAYS {
            return None;
        }
        ways.push(ends);
    }
    let (mut levels, mut end) = (vec![0; pieces.len()], wanted.len());
    for (level, ends) in levels.iter_mut().zip(&ways[1..]).rev() {
        let way = ends.get(&end)?;
        (*level, end) = (way.level, way.start);
    }
    (end == 0).then_some(levels)
}
