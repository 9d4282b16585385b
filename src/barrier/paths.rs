//! Path locks: writers of the same file take turns, and all others run in parallel.
//!
//! They use the barrier's own protocol, on one more board: the state's `paths/` folder. Each party
//! first writes there which paths it wants, in a file named by its tag, and then sees only the
//! flags of parties whose paths overlap its own. So any number of paths is taken in one step, in
//! arrival order, and ends with its holder. A list that cannot be read counts as overlapping.
//!
//! A descendant does not see its ancestors, and so borrows their paths. It still raises its own
//! flags, so siblings take turns and an ancestor's death frees nothing that is in use. It passes the
//! strangers in the line, who may be waiting for its ancestor.
//!
//! A list is a count, that many sorted hashes of paths, and the sorted hashes of their folders, all
//! as little-endian 64-bit words.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::board::{Boards as _, Folders};
use super::flag::{Scope, SectionId, Table, Tag};
use super::protocol;
use crate::repo::place::{Chain, resolve};
use crate::repo::state::State;
use crate::{Error, ErrorKind, Result, printable};

const FOLDER: &str = "paths";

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
pub(super) struct Rivals {
    pub(super) folder: PathBuf,
    tag: Tag,
    wanted: PathSet,
    known: Mutex<HashMap<Tag, bool>>,
}

impl Rivals {
    pub(super) fn publish(
        state: &State,
        tag: Tag,
        paths: &[Vec<u8>],
        ancestors: &[SectionId],
    ) -> Result<Self> {
        let known = Mutex::new(ancestors.iter().map(|ancestor| (ancestor.tag(), false)).collect());
        let rivals =
            Self { folder: state.create_folder(FOLDER)?, tag, wanted: PathSet::of(paths), known };
        fs::write(list_of(&rivals.folder, tag), rivals.wanted.encode())
            .map_err(|error| Error::state(state.path(), error))?;
        Ok(rivals)
    }

    pub(super) fn include(&self, tag: Tag) -> bool {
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

impl Drop for Rivals {
    fn drop(&mut self) {
        let _ = fs::remove_file(list_of(&self.folder, self.tag));
    }
}

pub(super) fn has_list(folder: &Path, tag: Tag) -> bool {
    list_of(folder, tag).exists()
}

fn list_of(folder: &Path, tag: Tag) -> PathBuf {
    folder.join(format!("{:x}", tag.0))
}

/// Whether the section with this [key](super::Section::key) still holds its paths.
pub(crate) fn holds_paths(state: &State, key: u64) -> bool {
    let (folder, section) = (state.path().join(FOLDER), key & ((1 << SectionId::BITS) - 1));
    // In doubt it does: taking a live writer for dead would remove its files from under it.
    match Folders::open([folder.as_path()]) {
        Ok(board) => !matches!(protocol::offer(&board, 0, SectionId(section)), Ok(None)),
        Err(_) => folder.exists(),
    }
}

/// Removes the lists of killed parties. Removing one too early only makes others wait for it.
pub(crate) fn sweep_path_lists(state: &State) {
    let folder = state.path().join(FOLDER);
    let Ok(board) = Folders::open([folder.as_path()]) else { return };
    let lists: Vec<PathBuf> =
        fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    let flags = [Table::Listed, Table::Held]
        .into_iter()
        .flat_map(|table| board.entries(0, table, table.whole(Scope::ROOT)).unwrap_or_default());
    let live: Vec<PathBuf> = flags.map(|flag| list_of(&folder, flag.tag)).collect();
    for list in lists.iter().filter(|list| !live.contains(list)) {
        let _ = fs::remove_file(list);
    }
}

/// A path that the user named from `here`, as it is physically spelled below the checkout's top.
pub(crate) fn below_top(chain: &Chain, here: &Path, named: &Path) -> Result<Vec<u8>> {
    let path = resolve(&here.join(named)).map_err(|error| Error::lookup(named, error))?;
    let root = chain.own();
    let is_ours = !root.is_git() || Chain::find(&path).is_ok_and(|found| found.own() == root);
    match path.strip_prefix(&root.path) {
        Ok(below) if is_ours && !enters_git(below) => Ok(below.as_os_str().as_bytes().to_vec()),
        _ => {
            let message = format!(
                "{} is not among the files of {}",
                printable::path(named),
                printable::path(&root.path)
            );
            Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Name a path in this checkout, or pass the other one with -C.",
            ))
        }
    }
}

fn enters_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

#[cfg(test)]
mod tests {
    use super::*;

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
