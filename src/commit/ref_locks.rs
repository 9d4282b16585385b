//! Clears the locks of refs that a killed Git left, which would fail every later commit or switch.
//!
//! **Invariant:** a lock is removed only if it was written while that Git ran, is unchanged since,
//! and every Git that could have made it has ended.
//!
//! Git closes such a lock while it still holds it, so no descriptor shows a holder. But a holder is
//! older than the lock, and therefore among the processes seen after the lock was found.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::git::worktrees;
use crate::repo::discover::common_dir_of;
use crate::sys::Backoff;
use crate::sys::keeper::file_state;
use crate::sys::process::{self, Process};

/// The longest that Git waits for a ref's lock. A program with Git built in gets as long.
const GRACE: Duration = Duration::from_secs(1);

/// Returns the locks written during `run` that it removed, and those that may have a holder.
pub(super) fn clear(git_dir: &Path, run: &RangeInclusive<SystemTime>) -> [Vec<PathBuf>; 2] {
    let common_dir = common_dir_of(git_dir);
    let mut locks = vec![common_dir.join("packed-refs.lock")];
    locks.extend(children(git_dir).filter(|path| !path.ends_with("index.lock")));
    let mut folders = vec![common_dir.join("refs"), common_dir.join("reftable")];
    while let Some(folder) = folders.pop() {
        children(&folder)
            .for_each(|path| if path.is_dir() { folders.push(path) } else { locks.push(path) });
    }
    let locks: Vec<_> = (locks.into_iter())
        .filter(|path| path.extension().is_some_and(|extension| extension == "lock"))
        .map(|path| (file_state(&path), path))
        .filter(|(_, path)| {
            fs::metadata(path).and_then(|lock| lock.modified()).is_ok_and(|at| run.contains(&at))
        })
        .collect();
    if locks.is_empty() {
        return Default::default();
    }
    let gits = gits_in(&common_dir);
    let has_no_holder = || {
        run.end().elapsed().is_ok_and(|age| age >= GRACE)
            && gits.as_ref().is_some_and(|gits| gits.iter().all(|&pid| process::is_gone(pid)))
    };
    let is_free = Backoff::up_to(2 * GRACE).wait_until(has_no_holder);
    let (mut removed, mut kept) = (Vec::new(), Vec::new());
    for (state, path) in locks {
        if state == file_state(&path) {
            let is_removed = is_free && fs::remove_file(&path).is_ok();
            if is_removed { &mut removed } else { &mut kept }.push(path);
        }
    }
    [removed, kept]
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The Gits at work in any checkout of the repository, if that can be told.
fn gits_in(common_dir: &Path) -> Option<Vec<u32>> {
    let checkouts = worktrees::all(common_dir, &[]);
    let places = checkouts.iter().map(|repo| repo.root()).chain([common_dir]);
    let places: Vec<PathBuf> = places.filter_map(|place| fs::canonicalize(place).ok()).collect();
    let is_here = |process: &Process| {
        (process.working_folder())
            .is_some_and(|folder| places.iter().any(|place| folder.starts_with(place)))
    };
    let gits = Process::all().ok()?.filter(|process| process.is_git() && is_here(process));
    Some(gits.map(|process| process.pid).collect())
}
