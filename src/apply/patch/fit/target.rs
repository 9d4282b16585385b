//! The text that hunks go into.

use crate::apply::patch::change::Format;
use crate::apply::patch::hunk::Hunk;
use crate::git::convert::lines::{Ending, Lines};

/// A file's lines, and what decides the endings of new ones.
#[derive(Clone, Copy)]
pub(in crate::apply::patch) struct Target<'a> {
    pub(in crate::apply::patch) lines: Lines<'a>,
    pub(in crate::apply::patch) format: Format,
    /// The ending that Git's settings give new lines, where the text shows none.
    pub(in crate::apply::patch) checkout_ending: Option<Ending>,
    /// Whether the patch was made from exactly this text. It may be slow.
    pub(in crate::apply::patch) is_base: &'a dyn Fn() -> bool,
}

impl Target<'_> {
    /// Whether a Git diff shows the endings that the text has `here`, and so means its own.
    pub(super) fn shows_endings(&self, hunk: Hunk<'_>, here: Lines<'_>) -> bool {
        let mut pairs = hunk.old_lines().zip(here).peekable();
        self.format == Format::Git
            && match pairs.peek() {
                Some(_) => pairs.all(|(shown, real)| shown.ending == real.ending),
                None => (self.is_base)(),
            }
    }
}
