//! A weave without the lines that its base and its tip hold anyway.

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Layer, Line, Lines, OwnerId, Piece, Weave, split};

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(in crate::ownership) struct StoredWeave {
    pieces: Vec<StoredPiece>,
    last_change: u32,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
struct StoredPiece {
    base_lines: u32,
    tip_lines: u32,
    layers: Vec<StoredLayer>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
struct StoredLayer {
    owner: OwnerId,
    change: u32,
    is_part: bool,
    is_staged: bool,
    /// Empty for the top layer.
    text: Vec<u8>,
}

impl StoredWeave {
    pub(in crate::ownership) fn of(weave: &Weave) -> Self {
        let store = |piece: &Piece| {
            let layer = |(index, layer): (usize, &Layer)| StoredLayer {
                owner: layer.owner,
                change: layer.change,
                is_part: layer.is_part,
                is_staged: layer.is_staged,
                text: super::join(layer.lines.iter().filter(|_| index + 1 < piece.layers.len())),
            };
            StoredPiece {
                base_lines: piece.base.len() as u32,
                tip_lines: piece.top().len() as u32,
                layers: piece.layers.iter().enumerate().map(layer).collect(),
            }
        };
        Self { pieces: weave.pieces.iter().map(store).collect(), last_change: weave.last_change }
    }

    pub(in crate::ownership) fn owners(&self) -> impl Iterator<Item = OwnerId> {
        self.pieces.iter().flat_map(|piece| &piece.layers).map(|layer| layer.owner)
    }

    /// `None` if the tip has another number of lines. Without the `base`, which Git may have
    /// pruned, its removed lines match nothing.
    pub(in crate::ownership) fn load(&self, base: Option<&[u8]>, tip: &[u8]) -> Option<Weave> {
        let (base, tip) = (split(base.unwrap_or_default()), split(tip));
        let (mut pieces, mut base_place, mut tip_place) = (Vec::new(), 0, 0);
        for StoredPiece { base_lines, tip_lines, layers } in &self.pieces {
            let (old, new) = (base_place, tip_place);
            (base_place, tip_place) = (old + *base_lines as usize, new + *tip_lines as usize);
            let top = super::owned(tip.get(new..tip_place)?);
            let load = |layer: &StoredLayer| Layer {
                owner: layer.owner,
                change: layer.change,
                is_part: layer.is_part,
                is_staged: layer.is_staged,
                lines: super::owned(&split(&layer.text)),
            };
            let mut layers: Vec<Layer> = layers.iter().map(load).collect();
            let Some(last) = layers.last_mut() else {
                pieces.push(Piece::unchanged(top));
                continue;
            };
            last.lines = top;
            let line = |place: usize| Line::from(base.get(place).copied().unwrap_or(b"\0"));
            pieces.push(Piece { base: Lines::from_iter((old..base_place).map(line)), layers });
        }
        (tip_place == tip.len()).then_some(Weave { pieces, last_change: self.last_change })
    }
}
