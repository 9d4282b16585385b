//! Turns what several traced commands have seen of one file into each one's changes.
//!
//! What happens between two sights is the work of the command that has last begun to write the file. If
//! none is writing it, that is someone else's, and is no step.

use std::collections::HashSet;

use super::compare::has_changed;
use super::scan::{FileState, Scanned};
use crate::repo::version::{Hash, Version, is_alike};
use crate::store::operation::{Change, Id};

/// A command is given by its place among the open windows.
pub(super) struct Seen {
    pub(super) time: i128,
    pub(super) command: usize,
    pub(super) is_before: bool,
    pub(super) file: Scanned,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) command: usize,
    pub(super) from: Scanned,
    pub(super) to: Scanned,
    began: i128,
    ended: i128,
}

/// The content of the files that were there at first, are gone at last, and have turned up elsewhere.
/// Owners follow such a move only if it is a step of its own. Each timeline is in order.
pub(super) fn moved<'t>(timelines: impl Iterator<Item = &'t Vec<Seen>>) -> HashSet<Hash> {
    let (mut gone, mut arrived) = (HashSet::new(), HashSet::new());
    for sights in timelines {
        let hashes = Vec::from_iter(sights.iter().map(|seen| seen.file.hash()));
        match &hashes[..] {
            [Some(_), .., None] => gone.extend(hashes.iter().rev().flatten().next()),
            [first, later @ ..] => {
                arrived.extend(later.iter().filter(|&hash| hash != first).flatten())
            }
            [] => {}
        }
    }
    &gone & &arrived
}

/// Which of a file's steps is half of a move.
pub(super) fn move_among(steps: &[Step], moved: &HashSet<Hash>) -> Option<usize> {
    let content = |step: &Step| step.to.hash().or(step.from.hash());
    steps.iter().rposition(|step| content(step).is_some_and(|hash| moved.contains(&hash)))
}

/// Also returns the commands that are still writing, each with the last sight by anyone.
pub(super) fn steps(sights: &[Seen], moved: &HashSet<Hash>) -> (Vec<Step>, Vec<Seen>) {
    let (mut steps, mut writers) = (Vec::<Step>::new(), Vec::new());
    for (place, seen) in sights.iter().enumerate() {
        if let Some(&command) = writers.last() {
            let Seen { time: began, file: from, .. } = sights[place - 1];
            let is_moved = from.hash().is_some_and(|hash| moved.contains(&hash));
            match steps.last_mut().filter(|_| !is_moved) {
                Some(last) if last.command == command && !has_changed(Some(last.to), &from) => {
                    (last.to, last.ended) = (seen.file, seen.time);
                }
                _ if !has_changed(Some(from), &seen.file) => {}
                _ => steps.push(Step { command, from, to: seen.file, began, ended: seen.time }),
            }
        }
        writers.retain(|&command| command != seen.command);
        writers.extend(seen.is_before.then_some(seen.command));
    }
    steps.retain(|step| has_changed(Some(step.from), &step.to));
    let still = |(order, command): (usize, usize)| {
        let last = sights.last()?;
        Some(Seen { time: last.time + order as i128, command, is_before: true, file: last.file })
    };
    (steps, writers.into_iter().enumerate().filter_map(still).collect())
}

/// Takes out the steps that come before the last `logged` change of the file, since the log cannot have
/// them after it. Returns those of them that it lacks.
pub(super) fn overtaken(steps: &mut Vec<Step>, logged: &[(Id, Change)]) -> Vec<Step> {
    let Some((id, Change { after, .. })) = logged.last() else { return Vec::new() };
    let time =
        id.time().duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
    let is = |file: Scanned, version: Option<Version>| matches!(file.state, FileState::Saved(saved) if is_alike(saved, version));
    let first = steps.iter().position(|step| step.ended > time || is(step.from, *after));
    let mut late = Vec::from_iter(steps.drain(..first.unwrap_or(steps.len())));
    if let Some(step) = steps.first_mut().filter(|step| step.began < time && !is(step.from, *after))
    {
        let since = Scanned::logged(*after, step.from.class);
        late.push(Step { to: since, ..*step });
        step.from = since;
    }
    late.retain(|step| !logged.iter().any(|(_, change)| is(step.from, change.before)));
    late
}

#[cfg(test)]
mod tests {
    use super::super::listing::Class;
    use super::*;

    fn file(content: char) -> Scanned {
        Scanned::logged(Some(Version::of(0o100_644, &[content as u8])), Class::Tracked)
    }

    fn content(scanned: Scanned) -> char {
        ('a'..='z').find(|&letter| file(letter).state == scanned.state).unwrap()
    }

    /// As in `0(a 0)b`: command 0 has seen `a` before its write, and `b` after it.
    fn seen(text: &str) -> Vec<Seen> {
        let one = |(time, word): (usize, &str)| Seen {
            time: time as i128,
            command: (word.as_bytes()[0] - b'0').into(),
            is_before: word.contains('('),
            file: file(word.chars().last().unwrap()),
        };
        text.split(' ').enumerate().map(one).collect()
    }

    fn show(steps: &[Step]) -> String {
        let one =
            |step: &Step| format!("{}:{}{}", step.command, content(step.from), content(step.to));
        Vec::from_iter(steps.iter().map(one)).join(" ")
    }

    #[test]
    fn each_change_is_that_of_the_latest_writer_and_a_gap_is_nobodys() {
        for (sights, expected) in [
            ("0(a 0)b 0(b 0)c", "0:ac"),
            ("0(a 0)b 0(c 0)d", "0:ab 0:cd"),
            ("0(a 0)b 1(b 1)c 0(c 0)d", "0:ab 1:bc 0:cd"),
            ("0(a 1(b 1)c 0)d", "0:ab 1:bc 0:cd"),
            ("0(a 1(b 0)c 1)c", "0:ab 1:bc"),
            ("0(a 0)b 0(b 0)a", ""),
            ("0)b", ""),
        ] {
            assert_eq!(show(&steps(&seen(sights), &HashSet::new()).0), expected, "{sights}");
        }
    }

    #[test]
    fn a_writer_that_is_not_done_goes_on_from_the_last_sight() {
        let (done, still) = steps(&seen("0(a 1(b 1)c"), &HashSet::new());
        assert_eq!(
            (show(&done), still.len(), content(still[0].file)),
            ("0:ab 1:bc".into(), 1, 'c')
        );
    }

    #[test]
    fn steps_that_the_log_has_or_has_overtaken_are_not_logged_after_it() {
        let version = |letter| Some(Version::of(0o100_644, &[letter as u8]));
        for ([before, after], fresh, lacking) in
            [(['a', 'b'], "1:bc", ""), (['b', 'c'], "", "0:ab"), (['c', 'd'], "", "0:ab 1:bc")]
        {
            let change =
                Change { path: Vec::new(), before: version(before), after: version(after) };
            let (mut steps, _) = steps(&seen("0(a 0)b 1(b 1)c"), &HashSet::new());
            let late = overtaken(&mut steps, &[(Id::new(), change)]);
            assert_eq!((&*show(&steps), &*show(&late)), (fresh, lacking));
        }
    }
}
