//! Many replacements in one file, each at a cost that does not depend on the file's size.
//!
//! One pass finds the blocks in which each edit's text may start. An edit then sees only those
//! blocks and their margins, and what it writes is searched for the later edits. So each sees what
//! those before it left, as if they had run one by one. Any doubt is left to [`replace`].

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::iter::successors;

use aho_corasick::Input;
use aho_corasick::automaton::Automaton as _;
use aho_corasick::nfa::contiguous::NFA;
use bstr::ByteSlice as _;

use super::replace;
use crate::apply::patch::edit::Action;
use crate::apply::patch::limits::MAX_PATCH_BYTES;
use crate::git::convert::Conversion;
use crate::git::convert::encoding::UTF8_BOM;
use crate::git::convert::lines::{Ending, with_ending, with_lf};

/// Fewer are quicker one by one.
pub(super) const FEWEST: usize = 8;
/// Small in tests, so that short texts cross every border.
const BLOCK: usize = if cfg!(test) { 4 } else { 128 };
const LONGEST_KEY: usize = 2 * BLOCK;
/// Stands between two stretches of an excerpt. Neither the text nor an edit holds it.
const GAP: u8 = b'\r';

pub(super) struct Replacement<'a> {
    old: Cow<'a, [u8]>,
    new: Cow<'a, [u8]>,
    all: bool,
}

impl<'a> Replacement<'a> {
    /// `None` for any other action, and for one that is about line endings or a byte-order mark.
    pub(super) fn of(action: &Action<'a>) -> Option<Self> {
        let &Action::Replace { old, new, all } = action else { return None };
        let (old, new) = (old.bytes().ok()?, new.bytes().ok()?);
        let is_plain = |text: &[u8]| !text.contains(&b'\r') && !text.contains_str(UTF8_BOM);
        (is_plain(&old) && is_plain(&new)).then_some(Self { old, new, all })
    }

    fn key(&self) -> &[u8] {
        &self.old[..self.old.len().min(LONGEST_KEY)]
    }
}

/// The content after some of the first `edits`, and how many those are. `None` unless it is UTF-8
/// with one kind of line ending.
pub(super) fn apply(
    content: &[u8],
    conversion: &Conversion,
    edits: &[Replacement<'_>],
) -> Option<(Vec<u8>, usize)> {
    let body = content.strip_prefix(UTF8_BOM).unwrap_or(content);
    let mut text = with_lf(body);
    let (mut lines, crs) = (newlines(&text), body.len() - text.len());
    if conversion.has_encoding()
        || !(crs == 0 || crs == lines)
        || text.contains(&GAP)
        || text.contains_str(UTF8_BOM)
        || str::from_utf8(&text).is_err()
    {
        return None;
    }
    // Without a line to go by, new lines get the checkout's ending.
    let needs_a_line = crs > 0 || conversion.writes_crlf();
    let (mut done, mut room) = (0, MAX_PATCH_BYTES);
    while done < edits.len() {
        let batch = batch_for(text.len(), &edits[done..]);
        let mut index = Index::new(&text, batch)?;
        let mut step = |edit: &Replacement<'_>| {
            if needs_a_line && lines == 0 {
                return None;
            }
            let count = index.replace(edit, &mut room)?;
            lines = lines + count * newlines(&edit.new) - count * newlines(&edit.old);
            Some(())
        };
        let made = batch.iter().map_while(&mut step).count();
        (text, done) = (index.text().into(), done + made);
        if made < batch.len() {
            break;
        }
    }
    let mut edited = if crs > 0 { with_ending(&text, Ending::CrLf) } else { text.into_owned() };
    edited.splice(..0, content[..content.len() - body.len()].iter().copied());
    Some((edited, done))
}

fn newlines(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

/// The automaton takes many times the memory of its keys, and each batch takes a pass over the text.
fn batch_for<'e, 'a>(text_length: usize, edits: &'e [Replacement<'a>]) -> &'e [Replacement<'a>] {
    let mut room = (text_length / 16).max(BLOCK * BLOCK * 8);
    let fits = |edit: &&Replacement<'_>| {
        room.checked_sub(edit.key().len()).map(|left| room = left).is_some()
    };
    &edits[..edits.iter().take_while(fits).count()]
}

/// One link of a ring. It is empty once it has been replaced.
#[derive(Default)]
struct Block<'a> {
    bytes: Cow<'a, [u8]>,
    previous: usize,
    next: usize,
}

struct Index<'a> {
    /// The first is empty, and stands before the text's start and after its end.
    blocks: Vec<Block<'a>>,
    keys: HashMap<&'a [u8], usize>,
    longest_key: usize,
    finder: NFA,
    /// For each key, the blocks in which it starts.
    starts: Vec<Vec<usize>>,
}

impl<'a> Index<'a> {
    fn new(text: &'a [u8], edits: &'a [Replacement<'_>]) -> Option<Self> {
        let (mut keys, mut distinct) = (HashMap::new(), Vec::new());
        for key in edits.iter().map(Replacement::key) {
            keys.entry(key).or_insert_with(|| {
                distinct.push(key);
                distinct.len() - 1
            });
        }
        let mut index = Self {
            blocks: vec![Block::default()],
            keys,
            longest_key: distinct.iter().map(|key| key.len()).max()?,
            finder: NFA::new(&distinct).ok()?,
            starts: vec![Vec::new(); distinct.len()],
        };
        index.link(0, text.chunks(BLOCK).map(Cow::Borrowed), 0);
        index.search(1, text);
        Some(index)
    }

    /// Returns the number of matches. `None` changes nothing.
    fn replace(&mut self, edit: &Replacement<'_>, room: &mut usize) -> Option<usize> {
        let stretches = self.stretches(edit);
        let mut excerpt = Vec::new();
        for stretch in &stretches {
            stretch.iter().for_each(|&at| excerpt.extend_from_slice(&self.blocks[at].bytes));
            excerpt.push(GAP);
        }
        let count = replace::check_matches(&excerpt, &edit.old, &edit.new, edit.all).ok()?;
        *room = room.checked_sub(count.checked_mul(edit.new.len())?)?;
        let edited = excerpt.replace(&edit.old, &edit.new);
        for (stretch, text) in stretches.iter().zip(edited.split_str(&[GAP])) {
            let previous = self.blocks[stretch[0]].previous;
            let (next, first) = (self.blocks[stretch[stretch.len() - 1]].next, self.blocks.len());
            stretch.iter().for_each(|&at| self.blocks[at] = Block::default());
            self.link(previous, text.chunks(BLOCK).map(|bytes| bytes.to_vec().into()), next);
            let following =
                self.walk(next, |block| block.next).flat_map(|at| &*self.blocks[at].bytes);
            let reach = text.iter().chain(following.take(self.longest_key)).copied();
            self.search(first, &Vec::from_iter(reach));
        }
        Some(count)
    }

    /// Rows of blocks that hold every match. Their margins hold any `new` that is around one, and
    /// keep a key that starts outside them away from every change.
    fn stretches(&mut self, edit: &Replacement<'_>) -> Vec<Vec<usize>> {
        let key = self.keys[edit.key()];
        self.starts[key].retain(|&at| !self.blocks[at].bytes.is_empty());
        let margin = edit.old.len() + edit.new.len().max(self.longest_key);
        let mut seen = BTreeSet::from_iter(self.starts[key].iter().copied());
        let ways: [fn(&Block<'_>) -> usize; 2] = [|block| block.previous, |block| block.next];
        for way in ways {
            for &start in &self.starts[key] {
                let mut covered = 0;
                for at in self.walk(start, way).skip(1) {
                    seen.insert(at);
                    covered += self.blocks[at].bytes.len();
                    if covered >= margin {
                        break;
                    }
                }
            }
        }
        let firsts = seen.iter().filter(|&&at| !seen.contains(&self.blocks[at].previous));
        let stretch =
            |&first| self.walk(first, |block| block.next).take_while(|at| seen.contains(at));
        firsts.map(|first| stretch(first).collect()).collect()
    }

    fn walk(&self, from: usize, way: fn(&Block<'_>) -> usize) -> impl Iterator<Item = usize> {
        successors(Some(from), move |&at| Some(way(&self.blocks[at]))).take_while(|&at| at != 0)
    }

    fn link(&mut self, mut previous: usize, row: impl Iterator<Item = Cow<'a, [u8]>>, next: usize) {
        for bytes in row {
            self.blocks[previous].next = self.blocks.len();
            self.blocks.push(Block { bytes, previous, next });
            previous = self.blocks.len() - 1;
        }
        self.blocks[previous].next = next;
        self.blocks[next].previous = previous;
    }

    /// Notes the keys that start in the newest blocks, from `first` on. `text` starts with those.
    fn search(&mut self, first: usize, text: &[u8]) {
        for found in self.finder.try_find_overlapping_iter(Input::new(text)).into_iter().flatten() {
            let (at, starts) = (first + found.start() / BLOCK, &mut self.starts[found.pattern()]);
            if at < self.blocks.len() && starts.last() != Some(&at) {
                starts.push(at);
            }
        }
    }

    fn text(self) -> Vec<u8> {
        let blocks = self.walk(self.blocks[0].next, |block| block.next);
        bstr::concat(blocks.map(|at| &self.blocks[at].bytes))
    }
}
