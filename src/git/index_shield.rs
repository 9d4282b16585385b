//! A name for the index through which it can be read but not locked.
//!
//! `git diff` refreshes the index whatever it is told, and a writer that comes meanwhile fails on
//! `index.lock`. But it gives up quietly if it cannot take the lock. Git looks for the lock's place
//! through at most five symlinks, and the kernel follows forty. So the shield is a longer chain of
//! links to the index, each with its `.lock` name already taken. Unlike a private copy, it costs
//! nothing for a large index and leaves nothing to clean up.

use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::repo::state::State;

const LINKS: usize = 8;

/// `None` where the state cannot be written. Git cannot lock the index there either.
pub(crate) fn path(git_dir: &Path) -> Option<PathBuf> {
    let folder = State::in_git_dir(git_dir).create_folder("index-shield").ok()?;
    let entry = folder.join(format!("index{LINKS}"));
    // The entry is made last, so racing builders and a crash both leave a whole chain or none.
    if !entry.is_symlink() {
        let mut target = String::from("../../index");
        for number in 1..=LINKS {
            let name = format!("index{number}");
            for (link, to) in [(format!("{name}.lock"), "../../HEAD"), (name.clone(), &target)] {
                symlink(to, folder.join(link))
                    .or_else(|error| {
                        if error.kind() == ErrorKind::AlreadyExists { Ok(()) } else { Err(error) }
                    })
                    .ok()?;
            }
            target = name;
        }
    }
    Some(entry)
}
