//! Three-way merge of text. Line endings are not compared, and the result has ours.

use super::sequence::{self, Piece};
use crate::git::convert::lines::{Ending, Joiner, Lines};

/// The smallest unit that two sides may not both change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Grain {
    Lines,
    Words,
}

/// The line, from 0, at which the first conflict starts.
pub(crate) struct Collision {
    pub(crate) in_base: usize,
    pub(crate) in_ours: usize,
}

pub(crate) fn merge_text(
    base: &[u8],
    ours: &[u8],
    theirs: &[u8],
    grain: Grain,
) -> Result<Vec<u8>, Collision> {
    let [base_lines, our_lines, their_lines] =
        [base, ours, theirs].map(|text| Lines::new(text).map(|line| line.text).collect::<Vec<_>>());
    let our_endings: Vec<Ending> = Lines::new(ours).filter_map(|line| line.ending).collect();
    let fallback = our_endings.last().copied().or_else(|| Lines::new(theirs).next()?.ending);
    let ending_at = |line: usize| our_endings.get(line).copied().or(fallback).unwrap_or(Ending::Lf);

    let mut merged = Joiner::with_capacity(ours.len());
    let mut ending = ending_at(0);
    for piece in sequence::merge(&base_lines, &our_lines, &their_lines) {
        let mut push = |lines: &[&[u8]]| lines.iter().for_each(|text| merged.push(text, ending));
        match piece {
            Piece::Ours(range) => {
                ending = ending_at(range.end);
                range.for_each(|line| merged.push(our_lines[line], ending_at(line)));
            }
            Piece::Theirs(range) => push(&their_lines[range]),
            Piece::Conflict { base, ours, theirs } => {
                let collision = Collision { in_base: base.start, in_ours: ours.start };
                let sides = [&base_lines[base], &our_lines[ours], &their_lines[theirs]];
                let text = (grain == Grain::Words).then(|| merge_words(sides)).flatten();
                push(
                    &Lines::new(&text.ok_or(collision)?).map(|line| line.text).collect::<Vec<_>>(),
                );
            }
        }
    }
    let [in_base, in_ours, in_theirs] =
        [base, ours, theirs].map(|text| text.is_empty() || text.ends_with(b"\n"));
    let final_newline = if in_ours == in_base { in_theirs } else { in_ours };
    Ok(merged.finish(final_newline))
}

/// Merges the colliding lines of base, ours and theirs, word by word.
fn merge_words(sides: [&[&[u8]]; 3]) -> Option<Vec<u8>> {
    let [base, ours, theirs] = sides.map(words);
    let mut merged = Vec::new();
    for piece in sequence::merge(&base, &ours, &theirs) {
        match piece {
            Piece::Ours(range) => merged.extend(ours[range].concat()),
            Piece::Theirs(range) => merged.extend(theirs[range].concat()),
            Piece::Conflict { .. } => return None,
        }
    }
    Some(merged)
}

/// Words, runs of blanks, punctuation marks and line breaks.
fn words<'a>(lines: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let in_word =
        |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"'-_\\".contains(&byte);
    let joined = move |&one: &u8, &next: &u8| {
        in_word(one) && in_word(next) || one.is_ascii_whitespace() && next.is_ascii_whitespace()
    };
    lines.iter().flat_map(|line| line.chunk_by(joined).chain([&b"\n"[..]])).collect()
}
