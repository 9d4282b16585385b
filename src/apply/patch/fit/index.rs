//! A text's lines as numbers, so that a hunk is found without reading the whole text again.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell};
use std::hash::BuildHasher as _;
use std::iter;
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashTable};

use super::misfit::Problem;
use super::overlook::Overlook;
use crate::apply::patch::hunk::Hunk;
use crate::git::convert::lines::{Line, Lines};

/// The number of the first line that is equal to this one.
pub(super) type Id = u32;
const NOT_IN_TEXT: Id = Id::MAX;

/// Lines by number.
pub(super) struct Numbered<'a> {
    all: Lines<'a>,
    starts: Vec<usize>,
}

impl<'a> Numbered<'a> {
    pub(super) fn new(all: Lines<'a>) -> Self {
        let mut rest = all;
        let starts = iter::from_fn(|| {
            let start = all.up_to(rest).len();
            rest.next().map(|_| start)
        });
        Self { all, starts: starts.collect() }
    }

    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    pub(super) fn starting_at(&self, at: usize) -> Lines<'a> {
        let rest = self.starts.get(at).map_or(&[][..], |&start| &self.all.rest[start..]);
        Lines { rest, ..self.all }
    }

    pub(super) fn text(&self, at: usize) -> &'a [u8] {
        self.starting_at(at).peek().map_or(&[], |line| line.text)
    }
}

pub(super) struct Text<'a> {
    pub(super) lines: &'a Numbered<'a>,
    indexes: [OnceCell<Index<'a>>; 4],
    /// Comparisons still allowed. It keeps the time linear on a text that repeats itself.
    budget: Cell<usize>,
}

impl<'a> Text<'a> {
    pub(super) fn new(lines: &'a Numbered<'a>, hunks: &[Hunk<'_>]) -> Self {
        let patch_bytes: usize = hunks.iter().map(|hunk| hunk.body.len()).sum();
        Self {
            lines,
            indexes: Default::default(),
            budget: Cell::new((1 << 26) + 32 * (lines.all.rest.len() + patch_bytes)),
        }
    }

    pub(super) fn index(&self, overlook: Overlook) -> &Index<'a> {
        self.indexes[overlook as usize].get_or_init(|| Index::new(self.lines, overlook))
    }

    pub(super) fn spend(&self, comparisons: usize) -> Result<(), Problem> {
        let left = self.budget.get().checked_sub(comparisons);
        left.map(|left| self.budget.set(left)).ok_or(Problem::TooRepetitive)
    }

    /// The first `limit` places where `ids` stand wholly inside `within`.
    pub(super) fn find(
        &self,
        index: &Index<'_>,
        ids: &[Id],
        within: Range<usize>,
        limit: usize,
    ) -> Result<Vec<usize>, Problem> {
        let mut found = Vec::new();
        let rarest = ids
            .iter()
            .map(|&id| index.places(id))
            .enumerate()
            .min_by_key(|(_, places)| places.len());
        let Some((offset, places)) = rarest else {
            return Ok(found);
        };
        let first = places.partition_point(|&place| (place as usize) < within.start + offset);
        for at in places[first..].iter().map(|&place| place as usize - offset) {
            if found.len() == limit || at + ids.len() > within.end.min(index.ids.len()) {
                break;
            }
            let same =
                index.ids[at..].iter().zip(ids).take_while(|(one, other)| one == other).count();
            self.spend(same + 1)?;
            if same == ids.len() {
                found.push(at);
            }
        }
        Ok(found)
    }

    /// The lines that an `@@` anchor names: equal to it, or failing that, starting with it.
    pub(super) fn anchors(&self, anchor: &[u8]) -> Result<Cow<'_, [u32]>, Problem> {
        let index = self.index(Overlook::Typography);
        let equal = index.places(index.id(anchor));
        if !equal.is_empty() {
            return Ok(equal.into());
        }
        self.spend(self.lines.len())?;
        let numbered = (0..).zip(self.lines.all);
        Ok(numbered
            .filter(|(_, line)| line.text.trim_ascii_start().starts_with(anchor))
            .map(|(at, _)| at)
            .collect())
    }
}

pub(super) struct Index<'a> {
    overlook: Overlook,
    lines: &'a Numbered<'a>,
    hasher: DefaultHashBuilder,
    known: HashTable<Id>,
    /// Each line's id.
    pub(super) ids: Vec<Id>,
    /// Line numbers, grouped by id; and where each group starts.
    places: Vec<u32>,
    groups: Vec<u32>,
}

impl<'a> Index<'a> {
    fn new(lines: &'a Numbered<'a>, overlook: Overlook) -> Self {
        let hasher = DefaultHashBuilder::default();
        let key_of = |id: &Id| overlook.key(lines.text(*id as usize));
        let mut known = HashTable::with_capacity(lines.len());
        let mut groups = vec![0; lines.len() + 1];
        let mut ids = Vec::with_capacity(lines.len());
        for (at, line) in (0..).zip(lines.all) {
            let key = overlook.key(line.text);
            let entry = known.entry(
                hasher.hash_one(&key),
                |id| key_of(id) == key,
                |id| hasher.hash_one(key_of(id)),
            );
            let id = *entry.or_insert(at).get();
            groups[id as usize] += 1;
            ids.push(id);
        }
        // A counting sort: sizes become ends, and filling backwards turns those into starts.
        for id in 1..groups.len() {
            groups[id] += groups[id - 1];
        }
        let mut places = vec![0; ids.len()];
        for (at, &id) in ids.iter().enumerate().rev() {
            groups[id as usize] -= 1;
            places[groups[id as usize] as usize] = at as u32;
        }
        Self { overlook, lines, hasher, known, ids, places, groups }
    }

    pub(super) fn id(&self, line: &[u8]) -> Id {
        let key = self.overlook.key(line);
        let is_equal = |id: &Id| self.overlook.key(self.lines.text(*id as usize)) == key;
        self.known.find(self.hasher.hash_one(&key), is_equal).copied().unwrap_or(NOT_IN_TEXT)
    }

    pub(super) fn ids_of<'l>(&self, lines: impl Iterator<Item = Line<'l>>) -> Vec<Id> {
        lines.map(|line| self.id(line.text)).collect()
    }

    /// The lines with this id, in order.
    pub(super) fn places(&self, id: Id) -> &[u32] {
        match self.groups.get(id as usize..) {
            Some(&[start, end, ..]) => &self.places[start as usize..end as usize],
            _ => &[],
        }
    }

    pub(super) fn has_at(&self, at: usize, ids: &[Id]) -> bool {
        self.ids.get(at..).is_some_and(|rest| rest.starts_with(ids))
    }
}

/// Whether a line says something: blank lines and lone brackets stand everywhere.
pub(super) fn has_substance(line: &[u8]) -> bool {
    line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
}
