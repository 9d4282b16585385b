//! Puts hunks at the lines that the patch states, in one pass and with no search.

use super::splice::Splicer;
use super::target::Target;
use crate::apply::patch::hunk::{Hunk, Sign};
use crate::git::convert::lines::Lines;

/// Returns the new text, or `None` unless every hunk plainly fits at its stated line.
pub(super) fn at_stated_lines(target: &Target<'_>, hunks: &[Hunk<'_>]) -> Option<Vec<u8>> {
    let mut splicer = Splicer::new(target, hunks);
    for &hunk in hunks {
        let at = hunk.start? as usize;
        splicer.keep_until(at)?;
        let here = splicer.rest;
        let mut after = here;
        let fits =
            hunk.old_lines().all(|old| after.next().is_some_and(|line| line.text == old.text));
        if !fits
            || hunk.at_end && !after.rest.is_empty()
            || may_be_applied(hunk, here, after) && !(target.is_base)()
        {
            return None;
        }
        let knows_endings = target.shows_endings(hunk, here);
        for run in hunk.runs() {
            splicer.replace(at + run.offset, run, knows_endings)?;
        }
    }
    Some(splicer.finish())
}

/// Returns whether the hunk may be applied already. In doubt it says yes, and a search decides.
fn may_be_applied(hunk: Hunk<'_>, mut here: Lines<'_>, after: Lines<'_>) -> bool {
    if here.rest.is_empty() && hunk.start == Some(0) {
        return false;
    }
    let signs = hunk.lines().map(|(sign, _)| sign);
    let (growth, last) = signs.fold((0_isize, None), |(growth, _), sign| {
        (growth + isize::from(sign == Sign::Added) - isize::from(sign == Sign::Removed), Some(sign))
    });
    let open_start = hunk.body.starts_with(b"+");
    let open_end = last == Some(Sign::Added) && !after.rest.is_empty();
    growth > 0
        && (open_start
            || open_end
            || hunk.new_lines().all(|new| here.next().is_some_and(|line| line.text == new.text)))
}
