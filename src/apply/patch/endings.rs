//! Chooses the endings of new lines that replace lines with mixed endings.

use crate::apply::merge::changes;
use crate::git::convert::lines::{Ending, Line};

/// Returns an ending for each of the `new` lines that replace the `old` ones.
///
/// A line that stays or is rewritten keeps its own ending. An inserted line takes the ending of the
/// line before it, or at the start that of the line after it. `fallback` stands in for an old line
/// that has no ending.
pub(super) fn inherit(old: &[Line<'_>], new: &[&[u8]], fallback: Ending) -> Vec<Ending> {
    let texts: Vec<&[u8]> = old.iter().map(|line| line.text).collect();
    let ending_of = |at: usize| old.get(at).and_then(|line| line.ending).unwrap_or(fallback);
    let mut endings = Vec::with_capacity(new.len());
    let mut unchanged_from = 0;
    for change in changes(&texts, new) {
        endings.extend((unchanged_from..change.old.start).map(ending_of));
        let last = change.old.end.saturating_sub(1);
        endings
            .extend((change.old.start..).take(change.new.len()).map(|at| ending_of(at.min(last))));
        unchanged_from = change.old.end;
    }
    endings.extend((unchanged_from..old.len()).map(ending_of));
    endings
}
