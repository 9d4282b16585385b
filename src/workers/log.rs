//! What a worker prints.
//!
//! The log is two files of half the limit each, so the newest output always stays. Nothing is
//! buffered: what the supervisor has read survives its death.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use super::Registry;
use crate::repo::discover::identity;
use crate::{Error, Result};

pub(super) const NEWER: &str = "log";
pub(super) const OLDER: &str = "log.1";
/// What its latest check has printed.
pub(super) const CHECK: &str = "check";

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub(crate) enum Which {
    SoFar,
    /// Until the worker has ended.
    Follow,
}

pub(crate) fn copy(registry: &Registry, id: &str, which: Which, out: &mut dyn Write) -> Result<()> {
    const GLANCE: Duration = Duration::from_millis(100);
    let mut record = registry.find(id)?;
    let folder = registry.folder(record.id);
    let failure = |error| Error::io("copy the log in", &folder, error);
    let mut last = None;
    loop {
        last = catch_up(&folder, last, out).map_err(failure)?;
        if which == Which::SoFar || !record.is_live() {
            return Ok(());
        }
        registry.sleep(&[record.id], &[], GLANCE);
        record = registry.look(registry.get(record.id)?)?;
    }
}

/// Goes on from `last`, the file that was read before, and returns the one to go on from.
fn catch_up(
    folder: &Path,
    mut last: Option<File>,
    out: &mut dyn Write,
) -> io::Result<Option<File>> {
    let inode = |file: &File| file.metadata().map(|file| identity(&file)).ok();
    // In this order, a change of files in between shows as the same file twice.
    let (newer, older) = (open(&folder.join(NEWER))?, open(&folder.join(OLDER))?);
    let mut files: Vec<File> = older.into_iter().chain(newer).collect();
    files.dedup_by_key(|file| inode(file));
    let seen =
        last.as_ref().and_then(|last| files.iter().position(|file| inode(file) == inode(last)));
    for mut file in last.take().into_iter().chain(files.split_off(seen.map_or(0, |at| at + 1))) {
        io::copy(&mut file, out)?;
        last = Some(file);
    }
    out.flush().map(|()| last)
}

fn open(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}
