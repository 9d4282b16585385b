//! A name for the index through which it can be read but not locked.
//!
//! `git diff` refreshes the index whatever it is told, and a writer that comes meanwhile fails on
//! `index.lock`. But it gives up quietly if it cannot take the lock. Git looks for the lock's place
//! through at most five symlinks, and the kernel follows forty. So the shield is a longer chain of
//! links to the index, whose names are so long that no `.lock` fits behind them. Unlike a private
//! copy, it costs nothing for a large index and leaves nothing to clean up.

use std::fs;
use std::path::{Path, PathBuf};

use crate::repo::state::State;
use crate::sys::atomic::atomic_symlink;

const LINKS: usize = 8;
const NAME_MAX: usize = 255;

/// `None` where the state cannot be written. Git cannot lock the index there either.
pub(crate) fn path(git_dir: &Path) -> Option<PathBuf> {
    let folder = State::in_git_dir(git_dir).create_folder("index-shield").ok()?;
    let mut target = PathBuf::from("../../index");
    // Every link is checked each time, so a chain that a clean-up has damaged is made whole again.
    for number in 1..=LINKS {
        let name = PathBuf::from(format!("{number:_<NAME_MAX$}"));
        let link = folder.join(&name);
        if !fs::read_link(&link).is_ok_and(|found| found == target) {
            atomic_symlink(&target, &link).ok()?;
        }
        target = name;
    }
    Some(folder.join(target))
}
