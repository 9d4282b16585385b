//! Reading Git's index, and changing some of its entries.

use std::collections::HashMap;

use super::command::Launcher;
use super::objects;
use crate::Result;
use crate::repo::site::Site;
use crate::store::content;
use crate::store::operation::{IndexEntry, Restaging};

#[derive(Default)]
pub(crate) struct Index(pub(crate) HashMap<Vec<u8>, Vec<IndexEntry>>);

impl Index {
    /// `git` must be at the top of its tree.
    pub(crate) fn read(git: &Launcher) -> Result<Self> {
        let listing = git.feed(["ls-files", "--stage", "-z"], &[])?;
        let parse = |line: &[u8]| {
            let (facts, path) = line.split_at(memchr::memchr(b'\t', line)?);
            let mut facts = facts.split(|&byte| byte == b' ');
            Some((
                path[1..].to_vec(),
                IndexEntry::parse(facts.next()?, facts.next()?, facts.next()?.first()? - b'0')?,
            ))
        };
        let mut index = Self::default();
        for (path, entry) in listing.split(|&byte| byte == 0).filter_map(parse) {
            index.0.entry(path).or_default().push(entry);
        }
        Ok(index)
    }

    pub(crate) fn at(&self, path: &[u8]) -> &[IndexEntry] {
        self.0.get(path).map_or(&[], Vec::as_slice)
    }

    /// The change that gives `path` these entries, unless it has them.
    pub(crate) fn restaging(&self, path: &[u8], after: &[IndexEntry]) -> Option<Restaging> {
        (self.at(path) != after).then(|| Restaging {
            path: path.to_vec(),
            before: self.at(path).to_vec(),
            after: after.to_vec(),
        })
    }
}

/// The input of `git update-index -z --index-info` that makes these changes.
pub(crate) fn instructions(changes: &[Restaging]) -> Vec<u8> {
    let (mut removals, mut additions) = (Vec::new(), Vec::new());
    for Restaging { path, before, after } in changes {
        // An entry replaces one of its own stage, but not the stages of a conflict.
        let replaces_all = matches!(
            (&before[..], &after[..]),
            ([] | [IndexEntry { stage: 0, .. }], [IndexEntry { stage: 0, .. }])
        );
        if let Some(model) = before.iter().chain(after).next().filter(|_| !replaces_all) {
            removals.extend(
                [format!("0 {}\t", "0".repeat(model.oid.len())).as_bytes(), path, b"\0"].concat(),
            );
        }
        for IndexEntry { mode, oid, stage, .. } in after {
            additions
                .extend([format!("{mode:o} {oid} {stage}\t").as_bytes(), path, b"\0"].concat());
        }
    }
    [removals, additions].concat()
}

pub(crate) fn update(git: &Launcher, changes: &[Restaging]) -> Result<()> {
    if changes.is_empty() { Ok(()) } else { git.update_index(&instructions(changes)) }
}

/// Puts back into Git the saved content of the new entries, which Git may have pruned since.
pub(crate) fn revive_content(site: &Site, git: &Launcher, changes: &[Restaging]) -> Result<()> {
    let saved = changes.iter().flat_map(|change| &change.after).filter_map(|entry| entry.saved);
    objects::store_files(
        git,
        &saved.map(|saved| content::path(&site.shared, &saved.hash)).collect::<Vec<_>>(),
    )
    .map(drop)
}
