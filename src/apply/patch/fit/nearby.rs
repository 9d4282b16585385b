//! Places a hunk whose context somebody has changed.
//!
//! Each run of changed lines is placed by itself. What it removes must be there, unchanged, and
//! what is left of its context must single that place out. A place where the context fits better
//! without those lines is where somebody else changed them: a true overlap.

use std::cmp::Reverse;

use super::index::{Id, Index, Text, has_substance};
use super::misfit::{MAX_NAMED, Problem};
use super::overlook::Overlook;
use crate::apply::patch::change::Format;
use crate::apply::patch::hunk::{Hunk, Run};

/// Lines of context weighed on each side of a run.
const CONTEXT: usize = 6;
/// Lines that may have come between a run and its context.
const SLACK: usize = 8;
/// A line that stands more often than this says nothing about where to look.
const COMMON: usize = 32;
/// The score of a matching line with substance. Others score 1, and a line of shift costs 1.
const TELLING: i32 = 4;

/// The line to show, and what is wrong there.
type Refusal = (usize, Problem);

/// Each run with its first line. `drift` is how far the last placed lines were from their stated place.
pub(super) fn place<'a>(
    text: &Text<'_>,
    format: Format,
    hunk: Hunk<'a>,
    drift: &mut isize,
) -> Result<Vec<(usize, Run<'a>)>, Refusal> {
    let overlook =
        if format == Format::Envelope { Overlook::TrailingBlanks } else { Overlook::Nothing };
    let index = text.index(overlook);
    let weigh = |line: &[u8]| (index.id(line), if has_substance(line) { TELLING } else { 1 });
    let old: Vec<Weighed> = hunk.old_lines().map(|line| weigh(line.text)).collect();
    let mut start = hunk.start.map(|start| start as isize + *drift);
    let mut floor = 0;
    if format == Format::Envelope && !hunk.anchor.is_empty() {
        let anchors = text.anchors(hunk.anchor).map_err(|problem| (0, problem))?;
        floor = *anchors.first().ok_or((0, Problem::NoAnchor))? as usize;
    }
    if hunk.at_end {
        start = start.or(Some(index.ids.len() as isize - old.len() as isize));
    }
    if hunk.at_end && format == Format::Envelope {
        floor = floor.max(index.ids.len().saturating_sub(old.len() + SLACK));
    }

    let mut placed = Vec::new();
    for run in hunk.runs() {
        let (before, rest) = old.split_at(run.offset);
        let (removed, after) = rest.split_at(run.removed);
        let repo = RepoPaths {
            text,
            index,
            before: &before[before.len().saturating_sub(CONTEXT)..],
            removed: removed.iter().map(|(id, _)| *id).collect(),
            removes_substance: removed.iter().any(|(_, weight)| *weight == TELLING),
            added: index.ids_of(run.lines.new_lines()),
            after: &after[..after.len().min(CONTEXT)],
            expected: start.and_then(|start| run.offset.checked_add_signed(start)),
            floor,
        };
        let at = repo.choose()?;
        start = Some(at as isize - run.offset as isize);
        floor = at + run.removed;
        placed.push((at, run));
    }
    if let Some((found, stated)) = start.zip(hunk.start) {
        *drift = found - stated as isize;
    }
    Ok(placed)
}

/// A line of the hunk, and what finding it is worth.
type Weighed = (Id, i32);

/// One run, with all that tells where it goes.
struct RepoPaths<'a, 't> {
    text: &'a Text<'t>,
    index: &'a Index<'t>,
    before: &'a [Weighed],
    removed: Vec<Id>,
    removes_substance: bool,
    added: Vec<Id>,
    after: &'a [Weighed],
    expected: Option<usize>,
    /// The run cannot start before this line.
    floor: usize,
}

impl RepoPaths<'_, '_> {
    fn choose(&self) -> Result<usize, Refusal> {
        let hints = self.hints();
        let fallback = self.expected.unwrap_or(self.floor);
        let chosen =
            self.text.spend(16 * hints.len()).and_then(|()| match self.removed.is_empty() {
                true => self.choose_gap(&hints),
                false => self.choose_lines(&hints),
            });
        match chosen {
            Ok(at) if self.is_applied(at) => Err((at, Problem::AlreadyApplied)),
            Ok(at) => Ok(at),
            Err(problem) => {
                let likeliest = hints.iter().copied().max_by_key(|&at| self.support_if_changed(at));
                let at = likeliest.unwrap_or(fallback);
                let shows_new_lines = !self.added.is_empty() && self.index.has_at(at, &self.added);
                Err((at, if shows_new_lines { Problem::AlreadyApplied } else { problem }))
            }
        }
    }

    /// Where the run would start, going by each line of context that is rare.
    fn hints(&self) -> Vec<usize> {
        let leading = (1..).zip(self.before.iter().rev());
        let trailing = (self.removed.len() as isize..).map(|distance| -distance).zip(self.after);
        let mut hints = Vec::new();
        for (distance, &(id, _)) in leading.chain(trailing) {
            let places = self.index.places(id);
            if places.len() <= COMMON {
                hints.extend(
                    places
                        .iter()
                        .filter_map(|&place| (place as usize).checked_add_signed(distance)),
                );
            }
        }
        hints.retain(|&at| self.is_allowed(at));
        hints.sort_unstable();
        hints.dedup();
        hints
    }

    /// The place of a run that removes lines.
    fn choose_lines(&self, hints: &[usize]) -> Result<usize, Problem> {
        let mut fits =
            self.text.find(self.index, &self.removed, self.floor..usize::MAX, COMMON + 1)?;
        let is_unique = fits.len() == 1;
        if fits.len() > COMMON {
            fits = hints.iter().flat_map(|&at| self.around(at)).chain(self.expected).collect();
            fits.sort_unstable();
            fits.dedup();
            self.text.spend(fits.len() * self.removed.len())?;
            fits.retain(|&at| self.is_allowed(at) && self.index.has_at(at, &self.removed));
        }
        let ranked = self.rank(&fits, |at| self.support(at, self.removed.len()));
        let &(support, at) = ranked.first().ok_or(Problem::Overlap)?;
        let is_expected = Some(at) == self.expected;

        // The stated line outweighs a lookalike far away, once some context agrees with it.
        let far_rivals = hints.iter().copied().filter(|_| !is_expected || support < TELLING);
        let rivals = self.around(at).chain(far_rivals).chain(self.expected);
        let mut rivals =
            rivals.filter(|&rival| self.is_allowed(rival) && fits.binary_search(&rival).is_err());
        if rivals.any(|rival| self.support_if_changed(rival) >= support + TELLING) {
            return Err(Problem::Overlap);
        }
        if is_expected {
            return Ok(at);
        }
        if is_unique {
            let is_close = self.expected.is_none_or(|expected| expected.abs_diff(at) <= SLACK);
            let is_sure = support >= TELLING || self.removes_substance && is_close;
            return if is_sure { Ok(at) } else { Err(Problem::Overlap) };
        }
        let possible: i32 = self.before.iter().chain(self.after).map(|(_, weight)| weight).sum();
        let leads = ranked.get(1).is_none_or(|(second, _)| support >= second + TELLING);
        let fits_where_expected = self.expected.is_some_and(|expected| fits.contains(&expected));
        match leads && !fits_where_expected && self.is_pinned(at) && 3 * support >= possible {
            true => Ok(at),
            false if ranked.len() == 1 => Err(Problem::Overlap),
            false => Err(ambiguous(&ranked)),
        }
    }

    /// The place of a run that only adds lines.
    fn choose_gap(&self, hints: &[usize]) -> Result<usize, Problem> {
        let score = |at| self.support(at, 0) + self.neighbours_in_place(at);
        let mut gaps = hints.to_vec();
        gaps.extend(
            self.expected.filter(|&at| self.is_allowed(at) && hints.binary_search(&at).is_err()),
        );
        let ranked = self.rank(&gaps, score);
        let &(best, at) = ranked.first().ok_or(Problem::Overlap)?;
        let is_expected = Some(at) == self.expected;

        // A tie close by means that somebody else inserted lines at this very point.
        let is_tied = self.around(at).any(|other| other != at && score(other) >= best);
        let is_held = self.neighbours_in_place(at) > 0 || self.is_between_rewritten_lines(at);
        if is_tied || !is_held || !is_expected && (best < TELLING || !self.is_pinned(at)) {
            return Err(Problem::Overlap);
        }
        let is_rival = |&(score, other): &(i32, usize)| {
            let is_plausible =
                score + TELLING > best || Some(other) == self.expected && 2 * score >= best;
            let is_unshifted =
                Some(other) == self.expected && self.is_between_rewritten_lines(other);
            is_unshifted || other.abs_diff(at) > SLACK && is_plausible
        };
        if !is_expected && ranked.iter().any(is_rival) {
            let contenders: Vec<_> =
                ranked.iter().copied().filter(|gap| gap.1 == at || is_rival(gap)).collect();
            return Err(ambiguous(&contenders));
        }
        Ok(at)
    }

    /// Whether more than a pattern of common lines speaks for `at`: the stated line is almost
    /// there, or a line of context stands nearby and nowhere else.
    fn is_pinned(&self, at: usize) -> bool {
        let reach = at.saturating_sub(CONTEXT + SLACK)..at + self.removed.len() + CONTEXT + SLACK;
        let stands_only_here = |&(id, weight): &Weighed| match self.index.places(id) {
            &[place] => weight == TELLING && reach.contains(&(place as usize)),
            _ => false,
        };
        self.expected.is_some_and(|expected| expected.abs_diff(at) <= CONTEXT / 2)
            || self.before.iter().chain(self.after).any(stands_only_here)
    }

    /// Scores and places, best first. The expected place wins a tie.
    fn rank(&self, places: &[usize], score: impl Fn(usize) -> i32) -> Vec<(i32, usize)> {
        let mut ranked: Vec<_> = places.iter().map(|&at| (score(at), at)).collect();
        ranked.sort_by_key(|&(score, at)| (Reverse(score), Some(at) != self.expected));
        ranked
    }

    /// How well the context fits around the `length` lines at `at`.
    fn support(&self, at: usize, length: usize) -> i32 {
        let ids = &self.index.ids;
        align(self.before.iter().rev(), ids[..at].iter().rev())
            + align(self.after.iter(), ids.iter().skip(at + length))
    }

    /// The support for `at` if the removed lines were rewritten there, perhaps by this very run.
    fn support_if_changed(&self, at: usize) -> i32 {
        self.support(at, self.removed.len()).max(self.support(at, self.added.len()))
    }

    /// How many of a gap's two neighbours are as the hunk has them. The file's edge can be one.
    fn neighbours_in_place(&self, at: usize) -> i32 {
        let (above, below) = self.index.ids.split_at(at);
        let same =
            |shown: Option<&Weighed>, real: Option<&Id>| i32::from(shown.map(|(id, _)| id) == real);
        same(self.before.last(), above.last()) + same(self.after.first(), below.first())
    }

    /// Whether unshifted context on both sides shows that the neighbours were replaced one for one.
    fn is_between_rewritten_lines(&self, at: usize) -> bool {
        let (above, below) = self.index.ids.split_at(at);
        let holds = |(shown, real): (&Weighed, &Id)| *shown == (*real, TELLING);
        self.before.iter().rev().zip(above.iter().rev()).any(holds)
            && self.after.iter().zip(below).any(holds)
    }

    /// Whether the lines that the run would add already stand at `at`, or close to it.
    fn is_applied(&self, at: usize) -> bool {
        let Some(first) = self.added.first().filter(|_| self.added.len() > self.removed.len())
        else {
            return false;
        };
        let is_also_context = self.before.iter().chain(self.after).any(|(id, _)| id == first);
        let reach = if is_also_context || !self.removed.is_empty() { 0 } else { SLACK / 2 };
        let growth = self.added.len() - self.removed.len();
        let ends = [at.saturating_sub(growth), at];
        let mut starts = ends.into_iter().flat_map(|end| end.saturating_sub(reach)..=end + reach);
        starts.any(|start| self.index.has_at(start, &self.added))
    }

    fn around(&self, at: usize) -> impl Iterator<Item = usize> {
        (at.saturating_sub(SLACK)..=at + SLACK).filter(|&other| self.is_allowed(other))
    }

    fn is_allowed(&self, at: usize) -> bool {
        (self.floor..=self.index.ids.len()).contains(&at)
    }
}

fn ambiguous(ranked: &[(i32, usize)]) -> Problem {
    let mut places: Vec<usize> = ranked.iter().take(MAX_NAMED).map(|(_, at)| *at).collect();
    places.sort_unstable();
    Problem::Ambiguous(places)
}

/// The best score of context against the lines that lead away from a place, both nearest first.
/// A changed line costs nothing; a line that only one side has costs 1.
fn align<'a>(
    context: impl Iterator<Item = &'a Weighed>,
    lines: impl Iterator<Item = &'a Id> + Clone,
) -> i32 {
    let mut row: [i32; CONTEXT + SLACK + 1] = std::array::from_fn(|skipped| -(skipped as i32));
    let mut best = 0;
    for &(id, weight) in context {
        let mut diagonal = row[0];
        row[0] -= 1;
        for (column, &line) in (1..row.len()).zip(lines.clone()) {
            let paired = diagonal + if line == id { weight } else { 0 };
            diagonal = row[column];
            row[column] = paired.max(row[column] - 1).max(row[column - 1] - 1);
            best = best.max(row[column]);
        }
    }
    best
}
