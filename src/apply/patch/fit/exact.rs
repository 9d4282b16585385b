//! Places the hunks whose old lines are all in the text, in one piece.

use std::ops::Range;

use super::index::{Id, Index, Text, has_substance};
use super::misfit::{MAX_NAMED, Misfit, Problem};
use super::overlook::Overlook;
use super::target::Target;
use crate::apply::patch::change::Format;
use crate::apply::patch::hunk::Hunk;

const ANYWHERE: Range<usize> = 0..usize::MAX;

/// Each hunk's first line, or `None` where its old lines are nowhere.
pub(super) fn place(
    text: &Text<'_>,
    target: &Target<'_>,
    hunks: &[Hunk<'_>],
) -> Result<Vec<Option<usize>>, Misfit> {
    let misfit = |hunk: usize, at: Option<usize>| {
        let stated = hunks[hunk].start.map(|start| start as usize);
        move |problem| Misfit { hunk, at: at.or(stated).unwrap_or(0), problem }
    };
    // A diff from an empty file does not say where it goes in one that has since been filled.
    if let [only] = hunks
        && only.start == Some(0)
        && only.old_lines().next().is_none()
        && !target.lines.rest.is_empty()
        && !(target.is_base)()
    {
        return Err(misfit(0, None)(Problem::Overlap));
    }
    let mut searches = Vec::with_capacity(hunks.len());
    let mut drift = 0;
    for (number, &hunk) in hunks.iter().enumerate() {
        let search =
            Search::begin(text, target.format, hunk, drift).map_err(misfit(number, None))?;
        drift = search.drift().unwrap_or(drift);
        searches.push(search);
    }

    // What is still open may be settled by the hunks after it, and then by those before.
    let (mut next_drift, mut limit) = (None, usize::MAX);
    for search in searches.iter_mut().rev() {
        if let (State::Open, Some(drift)) = (search.state, next_drift) {
            search.state = search.fit_at_drift(drift).map_or(State::Open, State::Chosen);
        }
        next_drift = search.drift().or(next_drift);
        search.limit = limit;
        limit = search.at().unwrap_or(limit);
    }
    let mut cursor = 0;
    for (number, search) in searches.iter_mut().enumerate() {
        if search.state == State::Open {
            search.state = search.choose_after(cursor).map_err(misfit(number, None))?;
        }
        cursor = search.at().map_or(cursor, |at| at + search.old.len());
    }

    let mut limit = usize::MAX;
    for (number, search) in searches.iter().enumerate().rev() {
        search.verify(limit, target).map_err(misfit(number, search.at()))?;
        limit = search.at().unwrap_or(limit);
    }
    Ok(searches.iter().map(Search::at).collect())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Nowhere,
    /// It fits somewhere, and nothing has chosen yet.
    Open,
    /// The first fit after the hunk before. It holds if no other comes before the next hunk.
    First(usize),
    /// The only fit, away from where the patch expects it.
    Only {
        at: usize,
        expected: Option<usize>,
    },
    Chosen(usize),
}

struct Search<'a, 't> {
    text: &'a Text<'t>,
    index: &'a Index<'t>,
    hunk: Hunk<'a>,
    /// In an envelope the anchor is binding. In a diff it only breaks a tie.
    needs_anchor: bool,
    old: Box<[Id]>,
    state: State,
    /// Where the next settled hunk starts.
    limit: usize,
}

impl<'a, 't> Search<'a, 't> {
    fn begin(
        text: &'a Text<'t>,
        format: Format,
        hunk: Hunk<'a>,
        drift: isize,
    ) -> Result<Self, Problem> {
        let mut search = Self {
            text,
            index: text.index(Overlook::Nothing),
            hunk,
            needs_anchor: format == Format::Envelope && !hunk.anchor.is_empty(),
            old: Box::default(),
            state: State::Nowhere,
            limit: usize::MAX,
        };
        for &overlook in Overlook::allowed_in(format) {
            search.index = text.index(overlook);
            search.old = search.index.ids_of(hunk.old_lines()).into();
            search.state = search.first_look(drift)?;
            if search.state != State::Nowhere {
                break;
            }
        }
        Ok(search)
    }

    fn first_look(&self, drift: isize) -> Result<State, Problem> {
        let from = match self.needs_anchor {
            true => {
                *self.text.anchors(self.hunk.anchor)?.first().ok_or(Problem::NoAnchor)? as usize
            }
            false => 0,
        };
        let length = self.text.lines.len();
        if self.hunk.at_end || length == 0 {
            let tail = length.checked_sub(self.old.len());
            return Ok(tail
                .filter(|&at| self.index.has_at(at, &self.old))
                .map_or(State::Nowhere, State::Chosen));
        }
        if let Some(at) = self.fit_at_drift(drift).or_else(|| self.fit_at_drift(0)) {
            return Ok(State::Chosen(at));
        }
        if self.needs_anchor && self.old.is_empty() {
            return Ok(State::Open);
        }
        Ok(match self.find(from..usize::MAX, 2)?[..] {
            [] => State::Nowhere,
            [at] if !self.needs_anchor => State::Only { at, expected: self.expected(drift) },
            _ => State::Open,
        })
    }

    fn choose_after(&self, cursor: usize) -> Result<State, Problem> {
        if self.old.is_empty() {
            return self.only_anchor(cursor).map(|anchor| State::Chosen(anchor + 1));
        }
        if !self.hunk.anchor.is_empty() {
            match self.after_anchor(cursor)? {
                Some(at) => return Ok(State::Chosen(at)),
                None if self.needs_anchor => return Ok(State::Nowhere),
                None => {}
            }
        }
        match self.find(cursor..self.limit, 1)?.first() {
            Some(&at) => Ok(State::First(at)),
            None => Err(Problem::Ambiguous(self.find(ANYWHERE, MAX_NAMED)?)),
        }
    }

    /// Returns the one line that the anchor names. Among several, the neighbouring hunks must choose.
    fn only_anchor(&self, cursor: usize) -> Result<usize, Problem> {
        let all = self.text.anchors(self.hunk.anchor)?;
        let ahead = &all[all.partition_point(|&at| (at as usize) < cursor)..];
        let between = &ahead[..ahead.partition_point(|&at| (at as usize) < self.limit)];
        match if between.is_empty() { &all } else { between } {
            &[anchor] => Ok(anchor as usize),
            several => Err(Problem::Ambiguous(
                several.iter().take(MAX_NAMED).map(|&at| at as usize).collect(),
            )),
        }
    }

    /// The first fit after the anchor, if every line that the anchor may name agrees on it.
    fn after_anchor(&self, cursor: usize) -> Result<Option<usize>, Problem> {
        let anchors = self.text.anchors(self.hunk.anchor)?;
        let (behind, ahead) =
            anchors.split_at(anchors.partition_point(|&at| (at as usize) < cursor));
        // Two hunks in one function both name the anchor that the first has passed.
        for anchors in [ahead, &behind[behind.len().saturating_sub(1)..]] {
            let mut fits: Vec<(usize, usize)> = Vec::new();
            for anchor in anchors.iter().map(|&at| at as usize) {
                self.text.spend(1)?;
                let repeats_anchor = self.hunk.body.starts_with(b" ");
                let from = cursor.max(anchor + usize::from(!repeats_anchor));
                let limit = if self.limit > from { self.limit } else { usize::MAX };
                let Some(&at) = self.find(from..limit, 1)?.first() else {
                    break;
                };
                fits.pop_if(|(_, last)| *last == at);
                fits.push((anchor, at));
                if fits.len() == MAX_NAMED {
                    break;
                }
            }
            match fits[..] {
                [] => {}
                [(anchor, at)] => {
                    return self.refuse_lookalike(anchor, cursor, at).map(|()| Some(at));
                }
                _ => return Err(Problem::Ambiguous(fits.iter().map(|(_, at)| *at).collect())),
            }
        }
        Ok(None)
    }

    /// A fit beyond the anchor's block may be a twin of lines in it that somebody has changed.
    fn refuse_lookalike(&self, anchor: usize, cursor: usize, at: usize) -> Result<(), Problem> {
        let lines = self.text.lines;
        let indent = |at: usize| lines.text(at).len() - lines.text(at).trim_ascii_start().len();
        let leaves_block =
            |&line: &usize| has_substance(lines.text(line)) && indent(line) <= indent(anchor);
        let from = cursor.max(anchor);
        let Some(block_end) = (from.max(anchor + 1)..=at).find(leaves_block) else {
            return Ok(());
        };
        self.text.spend((block_end - from) * self.old.len())?;
        match (from..block_end).find(|&other| self.is_lookalike(other, at)) {
            Some(other) => Err(Problem::Ambiguous(vec![other, at])),
            None => Ok(()),
        }
    }

    /// Whether half of what the hunk says stands at `other`, apart from its fit at `at`.
    fn is_lookalike(&self, other: usize, at: usize) -> bool {
        let (mut telling, mut same) = (0, 0);
        for (offset, line) in self.hunk.old_lines().enumerate() {
            if has_substance(line.text) {
                telling += 1;
                same += usize::from(self.index.ids.get(other + offset) == self.old.get(offset));
            }
        }
        other.abs_diff(at) >= self.old.len() && same > 0 && 2 * same >= telling
    }

    fn verify(&self, limit: usize, target: &Target<'_>) -> Result<(), Problem> {
        match self.state {
            State::First(at) => {
                let fits = self.find(at..if limit > at { limit } else { usize::MAX }, MAX_NAMED)?;
                if fits.len() > 1 {
                    return Err(Problem::Ambiguous(fits));
                }
            }
            State::Only { at, expected: Some(other) } if self.is_lookalike(other, at) => {
                return Err(Problem::Ambiguous(vec![other.min(at), other.max(at)]));
            }
            _ => {}
        }
        match self.at() {
            Some(at) if self.is_applied(at) && !(target.is_base)() => Err(Problem::AlreadyApplied),
            _ => Ok(()),
        }
    }

    /// Returns whether the hunk's new lines are there already. A hunk that only adds lines still
    /// fits after it was applied.
    fn is_applied(&self, at: usize) -> bool {
        let new = self.index.ids_of(self.hunk.new_lines());
        let Some(growth) = new.len().checked_sub(self.old.len()).filter(|&growth| growth > 0)
        else {
            return false;
        };
        let leading =
            self.hunk.runs().next().filter(|run| run.offset == 0).map_or(0, |run| run.added);
        // With no old lines, what precedes the stated line is no sign of anything.
        let shifts = match self.old.is_empty() && !self.hunk.at_end {
            true => [0; 3],
            false => [0, leading, growth],
        };
        let mut starts = shifts.iter().filter_map(|&shift| at.checked_sub(shift));
        starts.any(|start| self.index.has_at(start, &new)) || self.stands_at_an_edge(at)
    }

    /// Returns whether the added lines are at the file's start or end already, with somebody else's
    /// lines between them and their context.
    fn stands_at_an_edge(&self, at: usize) -> bool {
        let ids = &self.index.ids;
        let mut insertions =
            self.hunk.runs().filter(|run| run.removed == 0 && !self.old.is_empty());
        insertions.any(|run| {
            let added = self.index.ids_of(run.lines.new_lines());
            let at_start =
                run.offset == 0 && self.hunk.start == Some(0) && ids[..at].starts_with(&added);
            let at_end =
                run.offset == self.old.len() && ids[at + self.old.len()..].ends_with(&added);
            (at_start || at_end) && run.lines.new_lines().any(|line| has_substance(line.text))
        })
    }

    fn find(&self, within: Range<usize>, limit: usize) -> Result<Vec<usize>, Problem> {
        self.text.find(self.index, &self.old, within, limit)
    }

    fn expected(&self, drift: isize) -> Option<usize> {
        (self.hunk.start? as usize).checked_add_signed(drift)
    }

    fn fit_at_drift(&self, drift: isize) -> Option<usize> {
        self.expected(drift).filter(|&at| self.index.has_at(at, &self.old))
    }

    fn at(&self) -> Option<usize> {
        match self.state {
            State::First(at) | State::Only { at, .. } | State::Chosen(at) => Some(at),
            State::Nowhere | State::Open => None,
        }
    }

    /// How far from its stated line the hunk stands.
    fn drift(&self) -> Option<isize> {
        Some(self.at()? as isize - self.hunk.start? as isize)
    }
}
