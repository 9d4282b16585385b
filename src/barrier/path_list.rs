//! The file in which a party lists the paths that it wants to lock.
//!
//! A list is a count, that many sorted hashes of paths, and the sorted hashes of their folders, all
//! as little-endian 64-bit words.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs;
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::flag::{SectionId, Tag};
use crate::repo::discover::Root;
use crate::repo::spelling::Folding;
use crate::repo::state::State;
use crate::{Error, Result};

pub(super) const FOLDER: &str = "paths";

#[derive(Debug, Default)]
struct PathSet {
    named: Vec<u64>,
    folders: Vec<u64>,
}

impl PathSet {
    fn of(paths: &[Vec<u8>]) -> Self {
        // Some disks ignore letter case. Elsewhere this only makes `a` and `A` take turns.
        let hash = |path: &[u8]| {
            let digest = blake3::hash(String::from_utf8_lossy(path).to_lowercase().as_bytes());
            u64::from_le_bytes(std::array::from_fn(|index| digest.as_bytes()[index]))
        };
        let above = |path: &'_ Vec<u8>| -> Vec<usize> {
            std::iter::once(0).chain(memchr::memchr_iter(b'/', path)).collect()
        };
        let parent = |path: &[u8]| memchr::memrchr(b'/', path).unwrap_or(0);
        let siblings = paths.chunk_by(|one, other| one[..parent(one)] == other[..parent(other)]);
        let mut folders: Vec<&[u8]> = siblings
            .map(|paths| &paths[0])
            .flat_map(|path| above(path).into_iter().map(|end| &path[..end]))
            .collect();
        folders.sort_unstable();
        folders.dedup();
        let mut set = Self {
            named: paths.iter().map(|path| hash(path)).collect(),
            folders: folders.into_iter().map(hash).collect(),
        };
        set.named.sort_unstable();
        set.folders.sort_unstable();
        set
    }

    fn encode(&self) -> Vec<u8> {
        let words = std::iter::once(self.named.len() as u64)
            .chain(self.named.iter().chain(&self.folders).copied());
        words.flat_map(u64::to_le_bytes).collect()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let words: Vec<u64> = bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let (count, hashes) = words.split_first()?;
        let (named, folders) = hashes.split_at_checked(usize::try_from(*count).ok()?)?;
        Some(Self { named: named.to_vec(), folders: folders.to_vec() })
    }

    fn overlaps(&self, other: &Self) -> bool {
        let meet =
            |one: &[u64], other: &[u64]| one.iter().any(|hash| other.binary_search(hash).is_ok());
        meet(&self.named, &other.named)
            || meet(&self.named, &other.folders)
            || meet(&other.named, &self.folders)
    }
}

/// A party's published list, and what it has learnt of the others'.
#[derive(Debug)]
pub(super) struct PathList {
    pub(super) folder: PathBuf,
    tag: Tag,
    wanted: PathSet,
    ancestors: Vec<Tag>,
    known: Mutex<HashMap<Tag, bool>>,
}

impl PathList {
    /// `None` if that tag has a list already, which may be that of a live party.
    pub(super) fn publish(
        state: &State,
        tag: Tag,
        paths: &[Vec<u8>],
        ancestors: &[SectionId],
    ) -> Result<Option<Self>> {
        let (folder, failure) =
            (state.create_folder(FOLDER)?, |error| Error::state(state.path(), error));
        let mut file = match fs::File::create_new(list_of(&folder, tag)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            created => created.map_err(failure)?,
        };
        let ancestors = ancestors.iter().map(|ancestor| ancestor.tag()).collect();
        let list =
            Self { folder, tag, wanted: PathSet::of(paths), ancestors, known: Mutex::default() };
        file.write_all(&list.wanted.encode()).map_err(failure)?;
        Ok(Some(list))
    }

    /// A later party may have drawn the tag of one that wanted other paths.
    pub(super) fn forget_harmless(&self) {
        self.known.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, overlaps| *overlaps);
    }

    /// Returns whether the party with this tag wants any of the same paths.
    pub(super) fn overlaps_with(&self, tag: Tag) -> bool {
        if self.ancestors.contains(&tag) {
            return false;
        }
        let overlaps = || {
            let theirs =
                fs::read(list_of(&self.folder, tag)).ok().and_then(|bytes| PathSet::decode(&bytes));
            theirs.is_none_or(|theirs| theirs.overlaps(&self.wanted))
        };
        *self
            .known
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(tag)
            .or_insert_with(overlaps)
    }
}

impl Drop for PathList {
    fn drop(&mut self) {
        let _ = fs::remove_file(list_of(&self.folder, self.tag));
    }
}

/// Adds the key of each path that has more spellings than its lower case shows. The paths themselves
/// stay, because an earlier release lists only those.
pub(super) fn with_keys<'a>(root: &Root, paths: &'a [Vec<u8>]) -> Cow<'a, [Vec<u8>]> {
    if paths.iter().all(|path| path.is_ascii()) {
        return paths.into();
    }
    let folding = Folding::of(root);
    let keys = paths.iter().filter(|path| !path.is_ascii()).map(|path| folding.key(path));
    let keys = keys.filter(|_| folding != Folding::Nothing).map(Cow::into_owned);
    paths.iter().cloned().chain(keys).collect()
}

pub(super) fn has_list(folder: &Path, tag: Tag) -> bool {
    list_of(folder, tag).exists()
}

pub(super) fn list_of(folder: &Path, tag: Tag) -> PathBuf {
    folder.join(format!("{:x}", tag.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_has_one_list_and_its_next_owner_is_judged_anew() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::in_git_dir(folder.path());
        let publish =
            |tag, path: &str| PathList::publish(&state, Tag(tag), &[path.into()], &[]).unwrap();
        let (own, first) = (publish(1, "a").unwrap(), publish(2, "b").unwrap());
        assert!(publish(2, "a").is_none() && !own.overlaps_with(Tag(2)));
        drop(first);
        let _second = publish(2, "a").unwrap();
        own.forget_harmless();
        assert!(own.overlaps_with(Tag(2)));
    }

    #[test]
    fn paths_overlap_when_one_is_or_holds_the_other() {
        let set = |path: &str| PathSet::decode(&PathSet::of(&[path.into()]).encode()).unwrap();
        for (one, other, overlap) in [
            ("a/b", "a/b", true),
            ("a/b", "A/B", true),
            ("a", "a/b/c", true),
            ("", "x", true),
            ("a/b", "a/c", false),
            ("a", "ab", false),
        ] {
            assert_eq!(
                (set(one).overlaps(&set(other)), set(other).overlaps(&set(one))),
                (overlap, overlap),
                "{one} {other}"
            );
        }
    }
}
