//! Whose each changed line of a text is.
//!
//! The versions of a file are replayed into one list that keeps every line that it ever had, in
//! order, with who added it and who removed it. That list only names authors. What has changed comes
//! from a plain diff of the first text against the last, so a history with gaps can leave a line
//! without an owner but cannot invent or lose one.

use std::collections::HashSet;
use std::rc::Rc;

use super::authorship::Owner;
use crate::apply::merge::changes;

#[derive(Clone)]
struct TrackedLine<'a> {
    text: &'a [u8],
    /// `None` for a line of the first text.
    added_by: Option<Owner<'a>>,
    removed_by: Option<Owner<'a>>,
    replaces: Option<Rc<Replaced<'a>>>,
}

/// Uncommitted lines that were written over.
struct Replaced<'a> {
    owner: Owner<'a>,
    lines: Vec<&'a [u8]>,
    earlier: Option<Rc<Replaced<'a>>>,
}

/// The first text and the last, as one list.
pub(super) struct Attributed<'a>(Vec<Line<'a>>);

enum Line<'a> {
    Same(&'a [u8]),
    Removed(&'a [u8], Owner<'a>),
    /// With the uncommitted lines that it stands in place of, newest first.
    Added(&'a [u8], Owner<'a>, Vec<Rc<Replaced<'a>>>),
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

impl<'a> Attributed<'a> {
    /// Each step is an author and the text that it left.
    pub(super) fn new(first: &'a [u8], steps: &[(Owner<'a>, &'a [u8])]) -> Self {
        let first = lines(first);
        let mut weave: Vec<TrackedLine<'a>> = first
            .iter()
            .map(|&text| TrackedLine { text, added_by: None, removed_by: None, replaces: None })
            .collect();
        for &(author, text) in steps {
            weave = replay(&weave, author, &lines(text));
        }
        let (places, last) = living(&weave);
        let (mut all, mut copied) = (Vec::new(), 0);
        for change in changes(&first, &last) {
            all.extend(first[copied..change.old.start].iter().map(|&text| Line::Same(text)));
            copied = change.old.end;
            let start = change.new.start.checked_sub(1).map_or(0, |before| places[before] + 1);
            let end = places.get(change.new.end).copied().unwrap_or(weave.len());
            all.extend(attribute_hunk(&first[change.old], &weave[start..end]));
        }
        all.extend(first[copied..].iter().map(|&text| Line::Same(text)));
        Self(all)
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = Owner<'a>> {
        self.0.iter().flat_map(|line| {
            let (owner, replaced) = match line {
                Line::Same(_) => (None, &[][..]),
                Line::Removed(_, owner) => (Some(*owner), &[][..]),
                Line::Added(_, owner, replaced) => (Some(*owner), &replaced[..]),
            };
            owner.into_iter().chain(replaced.iter().map(|replaced| replaced.owner))
        })
    }

    /// The first text with only the chosen owners' changes. Fails with the owner whose uncommitted
    /// lines one of those changes rewrites.
    pub(super) fn with_only(
        &self,
        is_chosen: impl Fn(Owner<'a>) -> bool,
    ) -> Result<Vec<u8>, Owner<'a>> {
        let (mut text, mut revived) = (Vec::new(), None);
        let mut push = |line: &[u8]| {
            if text.last().is_some_and(|&last| last != b'\n') {
                text.push(b'\n');
            }
            text.extend_from_slice(line);
        };
        for line in &self.0 {
            match line {
                Line::Removed(_, owner) if is_chosen(*owner) => {}
                Line::Same(line) | Line::Removed(line, _) => push(line),
                Line::Added(line, owner, replaced) => {
                    let mut versions = std::iter::once(*owner)
                        .chain(replaced.iter().map(|replaced| replaced.owner));
                    let Some(newest) = versions.position(&is_chosen) else { continue };
                    if let Some(beneath) = versions.find(|&owner| !is_chosen(owner)) {
                        return Err(beneath);
                    }
                    match newest.checked_sub(1).map(|index| &replaced[index]) {
                        None => push(line),
                        Some(theirs)
                            if revived.replace(Rc::as_ptr(theirs)) != Some(Rc::as_ptr(theirs)) =>
                        {
                            theirs.lines.iter().for_each(|line| push(line))
                        }
                        Some(_) => {}
                    }
                }
            }
        }
        Ok(text)
    }
}

fn living<'a>(weave: &[TrackedLine<'a>]) -> (Vec<usize>, Vec<&'a [u8]>) {
    weave
        .iter()
        .enumerate()
        .filter(|(_, tracked)| tracked.removed_by.is_none())
        .map(|(place, tracked)| (place, tracked.text))
        .unzip()
}

fn replay<'a>(
    weave: &[TrackedLine<'a>],
    author: Owner<'a>,
    new: &[&'a [u8]],
) -> Vec<TrackedLine<'a>> {
    let (places, old) = living(weave);
    let (mut next, mut copied) = (Vec::with_capacity(weave.len()), 0);
    for change in changes(&old, new) {
        // Line for line where that is possible, so that neighbours stay independent.
        let pairs: Vec<_> = match change.old.len() == change.new.len() {
            true => {
                change.old.zip(change.new).map(|(old, new)| (old..old + 1, new..new + 1)).collect()
            }
            false => vec![(change.old, change.new)],
        };
        for (removed, added) in pairs {
            let gone: Vec<&TrackedLine<'a>> =
                places[removed.clone()].iter().map(|&place| &weave[place]).collect();
            // What a formatter makes of one actor's lines is still that actor's.
            let sole = gone
                .first()
                .and_then(|first| first.added_by)
                .filter(|&first| gone.iter().all(|tracked| tracked.added_by == Some(first)));
            let author = sole.filter(|_| author == Owner::Nobody).unwrap_or(author);
            let replaces = replaced(&gone, author);

            let end = removed.end.checked_sub(1).map_or(0, |last| places[last] + 1).max(copied);
            let start = places.get(removed.start).copied().unwrap_or(end).min(end);
            next.extend_from_slice(&weave[copied..start]);
            next.extend(weave[start..end].iter().map(|tracked| TrackedLine {
                removed_by: tracked.removed_by.or(Some(author)),
                ..tracked.clone()
            }));
            copied = end;
            next.extend(new[added].iter().map(|&text| TrackedLine {
                text,
                added_by: Some(author),
                removed_by: None,
                replaces: replaces.clone(),
            }));
        }
    }
    next.extend_from_slice(&weave[copied..]);
    next
}

/// Another owner's lines count before the author's own.
fn replaced<'a>(gone: &[&TrackedLine<'a>], author: Owner<'a>) -> Option<Rc<Replaced<'a>>> {
    let owners = || gone.iter().filter_map(|tracked| tracked.added_by);
    let owner = owners().find(|&owner| owner != author).or_else(|| owners().next())?;
    let theirs = || gone.iter().filter(|tracked| tracked.added_by == Some(owner));
    let earlier = theirs().find_map(|tracked| tracked.replaces.clone());
    Some(Rc::new(Replaced {
        owner,
        lines: theirs().map(|tracked| tracked.text).collect(),
        earlier,
    }))
}

/// `removed` is what the hunk takes from the first text, and `tracked_lines` is the weave at that place.
fn attribute_hunk<'a>(removed: &[&'a [u8]], tracked_lines: &[TrackedLine<'a>]) -> Vec<Line<'a>> {
    // Lines as (text, owner, the tracked line of an added one).
    let mut hunk: Vec<(&'a [u8], Option<Owner<'a>>, Option<&TrackedLine<'a>>)> = Vec::new();
    let (mut removals, mut placed) = (removals(removed, tracked_lines).into_iter().peekable(), 0);
    for (place, tracked) in tracked_lines.iter().enumerate() {
        if tracked.removed_by.is_none() {
            hunk.push((tracked.text, tracked.added_by, Some(tracked)));
        } else if let Some((line, _)) = removals.next_if(|&(_, at)| at == place) {
            hunk.extend(removed[placed..line].iter().map(|&text| (text, None, None)));
            hunk.push((tracked.text, tracked.removed_by, None));
            placed = line + 1;
        }
    }
    hunk.extend(removed[placed..].iter().map(|&text| (text, None, None)));
    let committed: HashSet<&[u8]> = removed.iter().copied().collect();

    // Where a repeated line lets the diff place a hunk differently, that line goes with its hunk.
    let mut owner = hunk.iter().find_map(|line| line.1).unwrap_or(Owner::Nobody);
    let line = |(text, known, added): (&'a [u8], Option<Owner<'a>>, Option<&TrackedLine<'a>>)| {
        owner = known.unwrap_or(owner);
        let Some(tracked) = added else { return Line::Removed(text, owner) };
        let history =
            std::iter::successors(tracked.replaces.clone(), |replaced| replaced.earlier.clone());
        Line::Added(
            text,
            owner,
            history
                .take_while(|replaced| !replaced.lines.iter().any(|line| committed.contains(line)))
                .collect(),
        )
    };
    hunk.into_iter().map(line).collect()
}

/// Pairs removed lines with the tracked_lines that tell who removed them, in order.
fn removals(removed: &[&[u8]], tracked_lines: &[TrackedLine<'_>]) -> Vec<(usize, usize)> {
    // A history that starts before the first text was committed takes its lines out, adds them
    // again, and may then remove them for good. Only that last removal counts.
    let gone =
        || tracked_lines.iter().enumerate().filter(|(_, tracked)| tracked.removed_by.is_some());
    let added_again: HashSet<&[u8]> = gone()
        .filter(|(_, tracked)| tracked.added_by.is_some())
        .map(|(_, tracked)| tracked.text)
        .collect();
    let is_artefact = |tracked: &TrackedLine<'_>| {
        (tracked.added_by, tracked.removed_by) == (None, Some(Owner::Nobody))
            && added_again.contains(tracked.text)
    };
    let (places, texts): (Vec<usize>, Vec<&[u8]>) = gone()
        .filter(|(_, tracked)| !is_artefact(tracked))
        .map(|(place, tracked)| (place, tracked.text))
        .unzip();

    let (mut pairs, mut next) = (Vec::new(), (0, 0));
    let ends = changes(removed, &texts).into_iter().map(|change| (change.old, change.new));
    for (old, new) in ends.chain([(removed.len()..removed.len(), texts.len()..texts.len())]) {
        pairs.extend((next.0..old.start).zip(places[next.1..new.start].iter().copied()));
        next = (old.end, new.end);
    }
    pairs
}

#[cfg(test)]
mod tests;
