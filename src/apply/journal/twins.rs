//! Paths of one draft that are spellings of one file, as in a rename of only the case.
//!
//! The file is found under one of them only, whichever is read first, and only one may be left.

use std::collections::{HashMap, HashSet};

use super::draft::Draft;
use crate::git::Speller;
use crate::repo::spelling::Folding;
use crate::{Error, ErrorKind, Result, printable};

impl Draft<'_> {
    /// Must be given all paths of the change, before any is read.
    pub(crate) fn find_twins<'p>(&mut self, paths: impl Iterator<Item = &'p [u8]>) {
        let mut speller = Speller::new(self.repo.chain.own());
        if speller.folding == Folding::Nothing {
            return;
        }
        let mut by_key: HashMap<_, Vec<&[u8]>> = HashMap::new();
        for path in paths.filter(|path| !path.starts_with(b"\0")) {
            let twins = by_key.entry(speller.folding.key(path)).or_default();
            if !twins.contains(&path) {
                twins.push(path);
            }
        }
        by_key.retain(|_, twins| twins.len() > 1);
        self.twins =
            by_key.values().map(|twins| twins.iter().map(|&one| one.into()).collect()).collect();
        self.misspelled = HashSet::new();
        for twins in by_key.values() {
            let listed = Vec::from_iter(twins.iter().map(|path| speller.as_listed(path)));
            for (at, &path) in twins.iter().enumerate() {
                let is_taken =
                    twins.contains(&&listed[at][..]) || listed[..at].contains(&listed[at]);
                if listed[at] != path && is_taken {
                    self.misspelled.insert(path.to_vec());
                }
            }
        }
    }

    pub(super) fn check_twins(&self) -> Result<()> {
        let is_left = |path: &&Vec<u8>| {
            let file = self.files.get(path);
            file.is_some_and(|file| file.after.map_or(file.before, |(after, _)| after).is_some())
        };
        for twins in &self.twins {
            if let [one, other, ..] = Vec::from_iter(twins.iter().filter(is_left))[..] {
                let (one, other) = (printable::text(one), printable::text(other));
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!("{one} and {other} are one file on this disk; nothing was written"),
                    "Give one of them another name, or delete it as part of the same change.",
                ));
            }
        }
        Ok(())
    }
}
