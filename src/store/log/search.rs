//! Finds operations, newest first, and reads only those parts of the log that may have them.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::ops::{Range, RangeInclusive};

use super::index::{self, Block, Index, Key};
use super::{FILE, Position, VERSION};
use crate::git::is_within;
use crate::repo::state::State;
use crate::store::operation::{Id, Kind, Operation};
use crate::store::{frame, presence};
use crate::{Error, Result};

/// A point in the history. An id is made before its operation is appended, so the log's order
/// decides where the log has the id, and the ids' times decide where it does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    Before(Id),
    After(Id),
}

impl Moment {
    pub(crate) fn id(self) -> Id {
        let (Self::Before(id) | Self::After(id)) = self;
        id
    }

    /// Whether `id` was made after it.
    pub(crate) fn precedes(self, id: Id) -> bool {
        match self {
            Self::Before(own) => own <= id,
            Self::After(own) => own < id,
        }
    }
}

/// Which operations are wanted. The default is all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Query {
    pub(crate) ids: Option<RangeInclusive<u64>>,
    /// Those that changed a file at or below one of these.
    pub(crate) paths: Vec<Vec<u8>>,
    /// Those of this actor and its subagents. The unnamed user's name is empty.
    pub(crate) actor: Option<String>,
    pub(crate) since: Option<Moment>,
    pub(crate) until: Option<Moment>,
}

impl Query {
    pub(crate) fn wants_actor(&self, actor: Option<&str>) -> bool {
        let actor = actor.unwrap_or_default();
        self.actor.as_ref().is_none_or(|wanted| presence::is_within(actor, wanted))
    }

    pub(crate) fn wants_path(&self, path: &[u8]) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|wanted| is_within(path, wanted))
    }

    /// All but `since` and `until`, which depend on its place.
    pub(crate) fn wants(&self, operation: &Operation) -> bool {
        let mut changes = operation.changes.iter();
        operation.kind != Kind::Dropped
            && self.ids.as_ref().is_none_or(|ids| ids.contains(&operation.id.number()))
            && self.wants_actor(operation.doer())
            && (self.paths.is_empty() || changes.any(|change| self.wants_path(&change.path)))
    }
}

/// The log as it was when it was opened. It holds no lock.
pub(crate) struct Log<'a> {
    state: &'a State,
    /// `None` if there is no log yet.
    file: Option<File>,
    index: Index,
    length: u64,
}

/// The operations at these offsets that have these ids.
struct Window {
    offsets: Range<u64>,
    ids: RangeInclusive<u64>,
}

impl<'a> Log<'a> {
    pub(crate) fn open(state: &'a State) -> Result<Self> {
        let path = state.path().join(FILE);
        let failure = |error| Error::io("read", &path, error);
        let file = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { state, file: None, index: Index::default(), length: 0 });
            }
            opened => opened.map_err(failure)?,
        };
        let index = Index::of(state, &file, 2 * index::STRIDE)?;
        let found = file.metadata().map_err(failure)?;
        state.restrict_if_exposed(FILE, &found);
        Ok(Self { state, file: Some(file), index, length: found.len() })
    }

    /// Where to [follow](super::follow) the log from, for what is appended after it was opened.
    pub(crate) fn end(&self) -> Result<Option<Position>> {
        let (all, window) = (Query::default(), Window { offsets: 0..u64::MAX, ids: 0..=u64::MAX });
        let last = self.search(&all, window).next().transpose()?;
        Ok(last.map(|(offset, operation)| Position { id: operation.id, offset }))
    }

    pub(crate) fn newest_first<'s>(
        &'s self,
        query: &'s Query,
    ) -> Result<impl Iterator<Item = Result<Operation>> + 's> {
        let (mut offsets, mut ids) = (0..u64::MAX, [0, u64::MAX]);
        if let Some(wanted) = &query.ids {
            ids = [*wanted.start(), *wanted.end()];
        }
        match query.since.map(|moment| self.cut(moment)).transpose()? {
            Some(Cut::Offset(offset)) => offsets.start = offset,
            Some(Cut::Id(id)) => ids[0] = ids[0].max(id),
            None => {}
        }
        match query.until.map(|moment| self.cut(moment)).transpose()? {
            Some(Cut::Offset(offset)) => offsets.end = offset,
            Some(Cut::Id(id)) => ids[1] = ids[1].min(id.saturating_sub(1)),
            None => {}
        }
        let mut seen = HashSet::new();
        let found = self.search(query, Window { offsets, ids: ids[0]..=ids[1] });
        // A crash can repeat a frame.
        let is_new = move |found: &Result<Operation>| {
            found.as_ref().map_or(true, |operation| seen.insert(operation.id))
        };
        Ok(found.map(|found| found.map(|(_, operation)| operation)).filter(is_new))
    }

    fn locate(&self, id: Id) -> Result<Option<(u64, Operation)>> {
        let window = Window { offsets: 0..u64::MAX, ids: id.number()..=id.number() };
        self.search(&Query::default(), window).next().transpose()
    }

    fn cut(&self, moment: Moment) -> Result<Cut> {
        let step = u64::from(matches!(moment, Moment::After(_)));
        Ok(match self.locate(moment.id())? {
            Some((offset, _)) => Cut::Offset(offset + step),
            None => Cut::Id(moment.id().number().saturating_add(step)),
        })
    }

    fn search<'s>(
        &'s self,
        query: &'s Query,
        window: Window,
    ) -> impl Iterator<Item = Result<(u64, Operation)>> + 's {
        // The top folder has no key.
        let has_top = query.paths.iter().any(Vec::is_empty);
        let paths = if has_top { &[][..] } else { &query.paths[..] };
        let keys: Vec<Key> = paths.iter().map(|path| index::key_of_path(path)).collect();
        let actor = query.actor.as_deref().map(index::key_of_actor);
        let may_have = |block: &&Block| {
            block.bytes.start < window.offsets.end
                && block.bytes.end > window.offsets.start
                && block.least_id <= *window.ids.end()
                && block.greatest_id >= *window.ids.start()
                && actor.is_none_or(|actor| block.may_have(&actor))
                && (keys.is_empty() || keys.iter().any(|key| block.may_have(key)))
        };
        let blocks = self.index.blocks.iter().filter(may_have).map(|block| block.bytes.clone());
        let mut parts: Vec<Range<u64>> = blocks.collect();
        parts.push(self.index.end()..self.length);
        parts.into_iter().rev().flat_map(move |part| match self.read(part, query, &window) {
            Ok(found) => found.into_iter().rev().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }

    /// The wanted operations in this part, with their offsets.
    fn read(
        &self,
        part: Range<u64>,
        query: &Query,
        window: &Window,
    ) -> Result<Vec<(u64, Operation)>> {
        let Some(file) = &self.file else { return Ok(Vec::new()) };
        let bytes = super::read_range(self.state, file, part.clone())?;
        let paths: Vec<_> = query.paths.iter().map(memchr::memmem::Finder::new).collect();
        // An operation starts with its id. Most are ruled out without being checked and decoded.
        let may_match = |body: &[u8]| {
            body.first_chunk().is_some_and(|&id| window.ids.contains(&u64::from_le_bytes(id)))
                && (paths.is_empty() || paths.iter().any(|path| path.find(body).is_some()))
        };
        let mut found = Vec::new();
        for frame in frame::scan_where::<Operation>(VERSION, &bytes, may_match) {
            let (place, operation) =
                frame.map_err(|why| why.into_error(&self.state.path().join(FILE)))?;
            let offset = part.start + place.start as u64;
            if window.offsets.contains(&offset) && query.wants(&operation) {
                found.push((offset, operation));
            }
        }
        Ok(found)
    }
}

/// The first offset, or the least id, that comes after a moment.
enum Cut {
    Offset(u64),
    Id(u64),
}
