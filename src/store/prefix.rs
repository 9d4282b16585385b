//! An id as users give it: whole, or only as much of its start as tells it from all others.

use std::ops::RangeInclusive;
use std::path::Path;

use super::operation::Id;
use crate::{Error, ErrorKind, Result, printable};

/// How many candidates an error lists.
pub(crate) const MOST_LISTED: usize = 10;

#[derive(Clone, Copy)]
pub(crate) struct Prefix<'a> {
    text: &'a str,
    least: u64,
}

impl<'a> Prefix<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let least = Id::parse(&format!("{text:0<16}")).filter(|_| !text.is_empty())?;
        Some(Self { text, least: least.number() })
    }

    pub(crate) fn whole(self) -> Option<Id> {
        Id::parse(self.text)
    }

    pub(crate) fn range(self) -> RangeInclusive<u64> {
        self.least..=self.least | u64::MAX.unbounded_shr(4 * self.text.len() as u32)
    }

    /// The ids with this prefix that are the names of entries in `folder`, newest first.
    pub(crate) fn among_files(self, folder: &Path) -> Vec<Id> {
        if let Some(id) = self.whole() {
            return Vec::from_iter(folder.join(id.to_string()).exists().then_some(id));
        }
        let mut ids = ids_in(folder);
        ids.retain(|id| self.range().contains(&id.number()));
        ids
    }

    /// The one candidate, if there is any. Several are an error, which has a line for each.
    pub(crate) fn sole<T>(
        self,
        mut candidates: Vec<T>,
        describe: impl Fn(&T) -> String,
    ) -> Result<Option<T>> {
        if candidates.len() < 2 {
            return Ok(candidates.pop());
        }
        let lines = candidates.iter().take(MOST_LISTED).map(|one| format!("\n  {}", describe(one)));
        let more = if candidates.len() > MOST_LISTED { "\n  and more" } else { "" };
        let message = format!(
            "`{}` is ambiguous. It starts these ids:{}{more}",
            printable::text(self.text),
            lines.collect::<String>()
        );
        Err(Error::new(ErrorKind::Invalid, message, "Give more of the id."))
    }
}

/// The entry of `folder` that `text` names, if any.
pub(crate) fn in_folder(folder: &Path, text: &str) -> Result<Option<Id>> {
    let Some(prefix) = Prefix::parse(text) else { return Ok(None) };
    prefix.sole(prefix.among_files(folder), Id::to_string)
}

/// The ids that are the names of entries in `folder`, newest first.
pub(crate) fn ids_in(folder: &Path) -> Vec<Id> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids: Vec<Id> =
        entries.filter_map(|entry| Id::parse(entry.file_name().to_str()?)).collect();
    ids.sort_unstable_by(|one, other| other.cmp(one));
    ids
}
