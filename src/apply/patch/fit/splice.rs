//! Builds the new text in one pass over the old.

use super::target::Target;
use crate::apply::patch::endings;
use crate::apply::patch::hunk::{Hunk, Run};
use crate::git::convert::lines::{Ending, Joiner, Lines};

pub(super) struct Splicer<'a> {
    target: &'a Target<'a>,
    /// What is not yet copied or replaced.
    pub(super) rest: Lines<'a>,
    passed: usize,
    last_ending: Option<Ending>,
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
            final_newline: old
                .rest
                .last()
                .is_none_or(|&last| last == b'\n' || old.split_at_cr && last == b'\r'),
            new: Joiner::with_capacity(old.rest.len() + growth),
        }
    }

    /// Keeps the lines before line `at`. Returns `None` if that line has been passed or is beyond
    /// the end.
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
        let removed = self.rest;
        let next_ending = removed.peek().and_then(|line| line.ending);
        let file_ending = match run.removed {
            0 => self.last_ending.or(next_ending),
            _ => next_ending.or(self.last_ending),
        };
        let mut is_mixed = false;
        for _ in 0..run.removed {
            self.last_ending = self.rest.next()?.ending.or(self.last_ending);
            is_mixed |= self.last_ending != file_ending;
            self.passed += 1;
        }
        let mut inherited = Vec::new();
        if is_mixed && let Some(last) = self.last_ending {
            let old: Vec<_> = removed.take(run.removed).collect();
            let new: Vec<_> = run.lines.new_lines().map(|line| line.text).collect();
            inherited = endings::inherit(&old, &new, last);
        }
        let checkout_ending = self.target.checkout_ending;
        let patch_decides = checkout_ending.is_none() && (knows_endings || run.changes_endings());
        let mut new_is_open = false;
        for (number, line) in run.lines.new_lines().enumerate() {
            new_is_open = line.ending.is_none();
            let in_file = inherited.get(number).copied().or(file_ending).or(checkout_ending);
            let ending =
                if patch_decides { line.ending.or(in_file) } else { in_file.or(line.ending) };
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
