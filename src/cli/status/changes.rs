//! The uncommitted changes, owner by owner.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use crate::{Uncommitted, printable};

/// Some files, and the lines that have been counted in them.
#[derive(Clone, Copy, Default)]
pub(in crate::cli) struct Diffstat {
    pub(in crate::cli) files: usize,
    pub(in crate::cli) added: usize,
    pub(in crate::cli) removed: usize,
}

/// One owner's. A folder of many untracked files is one entry, and its path ends in a slash.
#[derive(Default)]
pub(in crate::cli) struct Changes<'a> {
    pub(in crate::cli) total: Diffstat,
    pub(in crate::cli) entries: BTreeMap<&'a Path, Diffstat>,
    /// The files whose changes have all been sent, with the branch.
    pub(in crate::cli) sent: BTreeMap<&'a Path, &'a str>,
}

/// `None` is the user.
pub(in crate::cli) fn by_owner(files: &[Uncommitted]) -> BTreeMap<Option<&str>, Changes<'_>> {
    let mut all: BTreeMap<Option<&str>, Changes<'_>> = BTreeMap::new();
    for file in files {
        let named = file.actors.iter().map(|name| Some(name.as_str()));
        for owner in named.chain(file.unowned.then_some(None)) {
            let count = file.lines.iter().find(|count| count.actor.as_deref() == owner);
            let lines = count.map_or([0; 2], |count| [count.added, count.removed]);
            let changes = all.entry(owner).or_default();
            changes.total.add(lines);
            changes
                .sent
                .extend(count.and_then(|count| Some((&*file.path, count.sent.as_deref()?))));
            changes
                .entries
                .entry(file.crowd.as_ref().unwrap_or(&file.path))
                .or_default()
                .add(lines);
        }
    }
    all
}

impl Diffstat {
    pub(in crate::cli) fn add(&mut self, [added, removed]: [usize; 2]) {
        *self = Self {
            files: self.files + 1,
            added: self.added + added,
            removed: self.removed + removed,
        };
    }

    /// Empty if none have been counted.
    pub(super) fn lines(self) -> String {
        match self {
            Self { added: 0, removed: 0, .. } => String::new(),
            Self { added, removed, .. } => format!("+{added} -{removed}"),
        }
    }
}

impl fmt::Display for Diffstat {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{} {}", printable::count(self.files, "file"), self.lines());
        formatter.write_str(text.trim_end())
    }
}
