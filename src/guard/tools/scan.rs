//! The files that Git could not bring back, at one moment, with their content saved.
//!
//! `scanned` has the last scan. It is what the next one is compared with, and it spares reading a
//! file of which `stat` says the same.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::listing::{Class, Listing};
use crate::Result;
use crate::git::{Config, Speller};
use crate::history::checkpoint::capture::Budget;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::repo::state::State;
use crate::repo::version::{Hash, Version};
use crate::store::content::{self, Batch};
use crate::store::frame;
use crate::sys::host;

pub(super) const FILE: &str = "scanned";
const MOST_FILES: usize = 5000;
/// The longest tick of any disk's clock.
pub(super) const SETTLES_IN_NANOS: i128 = 2_000_000_000;

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum FileState {
    /// `None` where there is no file.
    Saved(Option<Version>),
    /// Past a limit, or unreadable.
    Unsaved,
}

/// A younger file can change again within its disk's tick, and keep its stamp.
fn has_settled(stamp: Stamp, now: i128) -> bool {
    let counts_seconds = stamp.changed % 1_000_000_000 == 0;
    now - stamp.changed > if counts_seconds { SETTLES_IN_NANOS } else { SETTLES_IN_NANOS / 40 }
}

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Scanned {
    pub(super) state: FileState,
    pub(super) class: Class,
    pub(super) stamp: Option<Stamp>,
    /// When it was read, if it had settled by then.
    read: Option<i128>,
    /// Whether a command has made it so, as far as can be told.
    pub(super) is_generated: bool,
}

impl Scanned {
    /// For a version that is only known from the log.
    pub(super) fn logged(version: Option<Version>, class: Class) -> Self {
        let state = FileState::Saved(version);
        Self { state, class, stamp: None, read: None, is_generated: true }
    }

    /// For one that a traced command has seen.
    pub(super) fn seen(state: FileState, class: Class, stamp: Option<Stamp>) -> Self {
        Self { state, class, stamp, read: None, is_generated: false }
    }

    /// For an ignored one that a traced command has made.
    pub(super) fn generated(class: Class, stamp: Option<Stamp>) -> Self {
        Self { is_generated: true, ..Self::seen(FileState::Unsaved, class, stamp) }
    }

    pub(super) fn hash(&self) -> Option<Hash> {
        match self.state {
            FileState::Saved(version) => Some(version?.hash),
            FileState::Unsaved => None,
        }
    }
}

/// By path. A folder that is not looked into ends in a slash.
pub(super) type Files = BTreeMap<Vec<u8>, Scanned>;

/// One that cannot be read is no worse than a first one.
pub(super) fn load(state: &State) -> Files {
    frame::load(&state.path().join(FILE)).ok().flatten().unwrap_or_default()
}

pub(super) fn store(state: &State, files: &Files) -> Result<()> {
    super::replace(state, &state.path().join(FILE), files)
}

pub(super) fn content(files: &Files) -> impl Iterator<Item = Hash> {
    files.values().filter_map(Scanned::hash)
}

/// Looks at all that is listed. The caller holds a pin, and commits the `batch`.
pub(super) fn take(
    repo: &RepoPaths,
    config: &Config,
    listing: &Listing,
    last: &Files,
    batch: &mut Batch<'_>,
) -> Result<Files> {
    let (began, mut files) = (host::file_time(), Files::new());
    let (mut budgets, mut saved, mut newly_saved) =
        ([Budget::FOR_SCANS, Budget::for_ignored(config)?], 0, 0);
    // What was saved last time comes before what is new, so that no flood of files pushes it out.
    let was_saved = |path: &[u8]| last.get(path).is_some_and(|one| one.state != FileState::Unsaved);
    let mut paths: Vec<_> = listing.paths.iter().collect();
    paths.sort_by_cached_key(|&(path, &class)| {
        (class.is_ignored(), class != Class::Tracked, !was_saved(path), class)
    });
    let mut speller = Speller::new(repo.chain.own());
    for (path, &class) in paths {
        // The old name of a file whose case has changed still leads to it.
        let may_be_old = matches!(class, Class::Tracked | Class::Unlisted);
        let is_there = |_: &Stamp| !(may_be_old && speller.other_name(path).is_some());
        let (known, stamp) = (last.get(path), Stamp::at(&repo.file(path)).filter(is_there));
        let same = known.filter(|known| known.stamp == stamp);
        let mut fits = |size| {
            // Files that were left out before do not keep a new change from being saved.
            let count = if same.is_some() { saved } else { newly_saved };
            let has_room = class.is_ignored() || was_saved(path) || count < MOST_FILES;
            let fits = has_room && budgets[usize::from(class.is_ignored())].take(size);
            (saved, newly_saved) =
                (saved + usize::from(fits), newly_saved + usize::from(fits && !was_saved(path)));
            // A file that has just outgrown the limit is saved once more, so that this can be undone.
            fits || (same.is_none() && was_saved(path) && size <= Budget::FOR_SCANS.left())
        };
        // A command may destroy the file, so its copy must be as it was when last read.
        let is_sound = |known: &&Scanned| match (known.state, known.read) {
            (FileState::Saved(Some(version)), Some(read)) => {
                content::is_untouched_since(&repo.shared, &version.hash, read)
            }
            _ => false,
        };
        let (state, read) = match stamp {
            None => (FileState::Saved(None), None),
            Some(stamp) if path.ends_with(b"/") || !fits(stamp.size) => (FileState::Unsaved, None),
            Some(_) if let Some(known) = same.filter(is_sound) => (known.state, known.read),
            Some(stamp) => match repo.open(path) {
                Ok(found) => {
                    let read = has_settled(stamp, began).then_some(began);
                    (FileState::Saved(batch.add_found(path, &found)?), read)
                }
                Err(_) => (FileState::Unsaved, None),
            },
        };
        let is_generated = known.is_some_and(|known| {
            known.is_generated && (known.state == state || known.stamp == stamp)
        });
        files.insert(path.clone(), Scanned { state, class, stamp, read, is_generated });
    }
    Ok(files)
}
