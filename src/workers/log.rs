//! What a worker prints.
//!
//! The log is two files of half the limit each, so the newest output always stays. Nothing is
//! buffered: what the supervisor has read survives its death.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Registry;
use crate::repo::discover::identity;
use crate::{Error, Result, printable};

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

/// Takes a command's output. It is a file, so that a daemon which keeps it open holds up nobody.
pub(super) struct Spool(File);

impl Spool {
    pub(super) fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).map_err(Self::failure)
    }

    pub(super) fn stream(&self) -> Result<File> {
        self.0.try_clone().map_err(Self::failure)
    }

    pub(super) fn tail(&self, most: u64) -> Vec<u8> {
        let length = self.0.metadata().map_or(0, |file| file.len());
        let mut bytes = vec![0; length.min(most) as usize];
        let start = length - bytes.len() as u64;
        self.0.read_exact_at(&mut bytes, start).map_or(Vec::new(), |()| bytes)
    }

    /// The last few lines, to end a message with.
    pub(super) fn last_words(&self) -> String {
        last_words(&self.tail(4096))
    }

    /// One that can be read at each of these paths while it is written. Without them, only the details
    /// are missing.
    pub(super) fn at_each(paths: &[PathBuf]) -> Result<Self> {
        let folder = paths.first().and_then(|path| path.parent());
        let Some(Ok(file)) = folder.map(tempfile::NamedTempFile::new_in) else {
            return Self::new();
        };
        for path in paths {
            let _ = std::fs::remove_file(path);
            let _ = std::fs::hard_link(file.path(), path);
        }
        Ok(Self(file.into_file()))
    }

    /// Leaves no more than the last `most` bytes at those paths.
    pub(super) fn trim(&self, paths: &[PathBuf], most: u64) {
        let is_whole = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.len() <= most);
        for path in paths.iter().filter(|path| !is_whole(path)) {
            let _ = crate::store::frame::replace(path, &self.tail(most));
        }
    }

    fn failure(error: io::Error) -> Error {
        Error::io("buffer a command's output in", &std::env::temp_dir(), error)
    }
}

pub(super) fn last_words(output: &[u8]) -> String {
    const MOST_LINES: usize = 12;
    let lines: Vec<&[u8]> = output.trim_ascii().split(|&byte| byte == b'\n').collect();
    let last =
        lines[lines.len().saturating_sub(MOST_LINES)..].iter().filter(|line| !line.is_empty());
    last.map(|line| format!("\n  {}", printable::text(line.trim_ascii_end()))).collect()
}
