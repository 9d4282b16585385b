//! Puts hunks into a text, or says why they do not go.
//!
//! Each step runs only if the one before leaves a hunk unplaced:
//!
//! 1. The hunks stand at their stated lines. This needs one pass and no index, so [`streamed`]
//!    can do it without holding the text.
//! 2. [`exact`] searches for all of a hunk's old lines.
//! 3. The text that the patch was made from, if Git has it, allows a three-way merge.
//! 4. [`nearby`] places each run of changed lines by what is left of its context.

mod exact;
mod index;
mod misfit;
mod nearby;
mod overlook;
mod splice;
mod stated;
mod streamed;
mod target;

pub(super) use misfit::{MAX_NAMED, Misfit, Problem};
pub(super) use streamed::splices;
pub(super) use target::Target;

use self::index::{Numbered, Text};
use self::splice::Splicer;
use self::stated::at_stated_lines;
use super::hunk::{Hunk, Run};
use crate::apply::merge::{Grain, merge_text};
use crate::git::convert::lines::Lines;

/// A run, and the line at which it starts.
struct Placed<'a> {
    at: usize,
    hunk: usize,
    run: Run<'a>,
    knows_endings: bool,
}

/// Returns the text with the hunks applied. `base` fetches the text that the patch was made from.
pub(super) fn apply(
    target: &Target<'_>,
    hunks: &[Hunk<'_>],
    base: impl FnOnce() -> Option<Vec<u8>>,
) -> Result<Vec<u8>, Misfit> {
    if let Some(new) = at_stated_lines(target, hunks) {
        return Ok(new);
    }
    // The index is dropped before the new text is built.
    let mut runs = {
        let lines = Numbered::new(target.lines);
        let text = Text::new(&lines, hunks);
        let places = exact::place(&text, target, hunks);
        let all_fit = places.as_ref().is_ok_and(|places| places.iter().all(Option::is_some));
        if !all_fit && let Some(merged) = three_way(target, hunks, base) {
            return merged;
        }
        place_runs(&text, target, hunks, places?)?
    };
    runs.sort_unstable_by_key(|placed| (placed.at, placed.run.removed > 0, placed.hunk));
    let mut splicer = Splicer::new(target, hunks);
    for Placed { at, hunk, run, knows_endings } in runs {
        let problem = Problem::CrossesAnotherHunk;
        splicer.replace(at, run, knows_endings).ok_or(Misfit { hunk, at, problem })?;
    }
    Ok(splicer.finish())
}

fn place_runs<'a>(
    text: &Text<'_>,
    target: &Target<'_>,
    hunks: &[Hunk<'a>],
    places: Vec<Option<usize>>,
) -> Result<Vec<Placed<'a>>, Misfit> {
    let mut runs = Vec::new();
    let mut drift = 0;
    for (number, (&hunk, place)) in hunks.iter().zip(places).enumerate() {
        let knows_endings =
            place.is_some_and(|at| target.shows_endings(hunk, text.lines.starting_at(at)));
        let placed = |(at, run)| Placed { at, hunk: number, run, knows_endings };
        if let Some(at) = place {
            runs.extend(hunk.runs().map(|run| placed((at + run.offset, run))));
            drift = hunk.start.map_or(drift, |start| at as isize - start as isize);
        } else {
            let found = nearby::place(text, target.format, hunk, &mut drift);
            let found = found.map_err(|(at, problem)| Misfit { hunk: number, at, problem })?;
            runs.extend(found.into_iter().map(placed));
        }
    }
    Ok(runs)
}

/// Merges the patch with the changes since its base. Returns `None` if there is no base, or if a
/// merge cannot express the patch.
fn three_way(
    target: &Target<'_>,
    hunks: &[Hunk<'_>],
    base: impl FnOnce() -> Option<Vec<u8>>,
) -> Option<Result<Vec<u8>, Misfit>> {
    if target.lines.split_at_cr
        || hunks.iter().flat_map(|hunk| hunk.runs()).any(|run| run.changes_endings())
    {
        return None;
    }
    let base = base()?;
    let base_target = Target { lines: Lines::new(&base), is_base: &|| true, ..*target };
    let patched = at_stated_lines(&base_target, hunks)?;
    let current = target.lines.rest;
    let stated = |hunk: &Hunk<'_>| hunk.start.unwrap_or(0) as usize;
    Some(match merge_text(&base, current, &patched, Grain::Lines) {
        Ok(merged) if merged == current => Err(Misfit {
            hunk: 0,
            at: hunks.first().map_or(0, stated),
            problem: Problem::AlreadyApplied,
        }),
        Ok(merged) => Ok(merged),
        Err(conflict) => Err(Misfit {
            hunk: hunks.iter().rposition(|hunk| stated(hunk) <= conflict.in_base).unwrap_or(0),
            at: conflict.in_ours,
            problem: Problem::Overlap,
        }),
    })
}
