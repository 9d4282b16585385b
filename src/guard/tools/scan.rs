//! The uncommitted files at one moment, with their content saved.
//!
//! `scanned` remembers the version of each by what `stat` says, so that only changed files are read.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt as _;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Result;
use crate::git::{Config, Depth, Repository, Status};
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::{Hash, Version};
use crate::store::content::{self, Batch};
use crate::store::frame;
use crate::sys::host;

pub(super) const CACHE: &str = "scanned";
const LARGEST_FILE: u64 = 16 << 20;
const MOST_BYTES: u64 = 256 << 20;
const MOST_FILES: usize = 5000;
/// A younger file can change again within its disk's tick, and keep its stamp.
const SETTLES_IN_NANOS: i128 = 2_000_000_000;

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum FileState {
    /// `None` where there is no file.
    Saved(Option<Version>),
    /// Past a limit, or unreadable. Its changes are nobody's.
    Unsaved,
}

pub(super) type FileStates = BTreeMap<Vec<u8>, FileState>;

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: i128,
}

type Cache = BTreeMap<Vec<u8>, (Stamp, Version)>;

pub(super) struct Scan {
    pub(super) git: Repository,
    pub(super) status: Status,
    pub(super) files: FileStates,
}

impl Scan {
    /// Also looks at the `known` paths, which may be clean by now. The caller holds a pin.
    pub(super) fn take(repo: &RepoPaths, known: &FileStates) -> Result<Self> {
        let git = Repository::at(repo.root())?;
        let depth = Depth::Untracked.if_shown(&Config::of(repo.chain.own())?)?;
        let status = git.status_without_submodules(depth)?;
        let (untracked, tracked): (Vec<_>, _) = status
            .files
            .iter()
            .filter(|file| !file.is_submodule())
            .partition(|file| file.is_untracked);
        let listed = tracked.into_iter().chain(untracked).map(|file| &file.path[..]);
        let gone: BTreeSet<_> =
            known.keys().map(Vec::as_slice).filter(|path| status.file(path).is_none()).collect();

        let (cached, mut cache) = (load_cache(&repo.own), Cache::new());
        let cache_file = repo.own.path().join(CACHE);
        let cached_at = cache_file.metadata().map_or(0, |file| host::change_time(&file));
        let mut has_doubted = false;
        let (mut batch, mut files) = (Batch::new(&repo.shared), FileStates::new());
        let (settled_before, mut room) = (host::file_time() - SETTLES_IN_NANOS, MOST_BYTES);
        for (position, path) in listed.chain(gone).enumerate() {
            let mut examine = || {
                let Ok(found) = repo.file(path).symlink_metadata() else {
                    return Ok(FileState::Saved(None));
                };
                let stamp = Stamp {
                    inode: found.ino(),
                    size: found.len(),
                    changed: host::change_time(&found),
                };
                if stamp.size > LARGEST_FILE.min(room) {
                    return Ok(FileState::Unsaved);
                }
                room -= stamp.size;
                // The command may destroy the file, so its copy must be as it was when last read.
                let known = cached.get(path).filter(|(then, _)| *then == stamp);
                let is_sound = |(_, version): &&(Stamp, Version)| {
                    content::is_untouched_since(&repo.shared, &version.hash, cached_at)
                };
                let sound = known.filter(is_sound);
                has_doubted |= known.is_some() && sound.is_none();
                let version = match sound {
                    Some(&(_, version)) => Some(version),
                    None => match repo.open(path) {
                        Ok(found) => batch.add_found(path, &found)?,
                        Err(_) => return Ok(FileState::Unsaved),
                    },
                };
                let settled = version.filter(|_| stamp.changed < settled_before);
                cache.extend(settled.map(|version| (path.to_vec(), (stamp, version))));
                Ok::<_, crate::Error>(FileState::Saved(version))
            };
            let state = if position < MOST_FILES { examine()? } else { FileState::Unsaved };
            files.insert(path.to_vec(), state);
        }
        crate::history::gc::note_growth(repo, batch.size());
        batch.commit()?;
        if cache != cached || has_doubted {
            super::replace(&repo.own, &cache_file, &cache)?;
        }
        Ok(Self { git, status, files })
    }
}

pub(super) fn cached_content(state: &State) -> Vec<Hash> {
    load_cache(state).into_values().map(|(_, version)| version.hash).collect()
}

fn load_cache(state: &State) -> Cache {
    frame::load(&state.path().join(CACHE)).ok().flatten().unwrap_or_default()
}
