//! Builds the new text in one pass over the old.

use super::Target;
use super::hunk::{Hunk, Run};
use crate::apply::content::lines::{Ending, Joiner, Lines};
use crate::apply::patch::change::Format;

pub(super) struct Splicer<'a> {
    target: &'a Target<'a>,
    /// What is not yet copied or replaced.
    pub(super) rest: Lines<'a>,
    passed: usize,
    last_ending: Option<Ending>,
    first_ending: Option<Ending>,
    final_newline: bool,
    new: Joiner,
}

impl<'a> Splicer<'a> {
    pub(super) fn new(target: &'a Target<'a>, hunks: &[Hunk<'_>]) -> Self {
        let old = target.lines;
        let growth: usize = hunks.iter().map(|hunk| hunk.body.len()).sum();
        Self {
            target,
            rest: old,
            passed: 0,
            last_ending: None,
            first_ending: old.peek().and_then(|line| line.ending),
            final_newline: old
                .rest
                .last()
                .is_none_or(|&last| last == b'\n' || old.split_at_cr && last == b'\r'),
            new: Joiner::with_capacity(old.rest.len() + growth),
        }
    }

    /// Keeps the lines before line `at`. `None` if it is already passed or beyond the end.
    pub(super) fn keep_until(&mut self, at: usize) -> Option<()> {
        (0..at.checked_sub(self.passed)?).try_for_each(|_| self.keep_line())
    }

    fn keep_line(&mut self) -> Option<()> {
        let line = self.rest.next()?;
        self.passed += 1;
        self.last_ending = line.ending.or(self.last_ending);
        self.new.push(
            line.text,
            self.last_ending.or(self.target.checkout_ending).unwrap_or(Ending::Lf),
        );
        Some(())
    }

    /// Replaces lines from line `at` on.
    pub(super) fn replace(&mut self, at: usize, run: Run<'_>, knows_endings: bool) -> Option<()> {
        self.keep_until(at)?;
        let next_ending = || self.rest.peek()?.ending;
        let file_ending = match self.target.format {
            Format::Envelope => self.first_ending,
            _ if run.removed == 0 => self.last_ending.or_else(next_ending),
            _ => next_ending().or(self.last_ending),
        };
        let forced_ending = match self.target.checkout_ending {
            Some(checkout) => file_ending.or(Some(checkout)),
            None if knows_endings || run.changes_endings() => None,
            None => file_ending,
        };
        for _ in 0..run.removed {
            self.last_ending = self.rest.next()?.ending.or(self.last_ending);
            self.passed += 1;
        }
        let mut new_is_open = false;
        for line in run.lines.new_lines() {
            new_is_open = line.ending.is_none();
            let ending = forced_ending.or(line.ending).or(file_ending);
            self.new.push(line.text, ending.unwrap_or(Ending::Lf));
        }
        if self.rest.rest.is_empty() {
            let old_is_open = run.lines.old_lines().any(|line| line.ending.is_none());
            if old_is_open != new_is_open {
                self.final_newline = old_is_open;
            }
        }
        Some(())
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        while self.keep_line().is_some() {}
        self.new.finish(self.final_newline)
    }
}
