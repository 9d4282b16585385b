//! A file of the working tree, read whole.

use std::path::Path;

use super::paths::RepoPaths;
use super::version::{Found, Version};
use crate::{Error, Result};

/// What stands at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File { executable: bool },
    Symlink,
}

impl Kind {
    pub(crate) const PLAIN: Self = Self::File { executable: false };

    pub(crate) fn git_mode(self) -> &'static str {
        match self {
            Self::File { executable: false } => "100644",
            Self::File { executable: true } => "100755",
            Self::Symlink => "120000",
        }
    }

    pub(crate) fn is_symlink(self) -> bool {
        self == Self::Symlink
    }
}

/// A file's exact bytes on disk, or a symlink's target.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) kind: Kind,
    pub(crate) bytes: Vec<u8>,
}

impl Entry {
    pub(crate) fn of(version: &Version, bytes: Vec<u8>) -> Self {
        let file = Kind::File { executable: version.is_executable() };
        Self { kind: if version.is_symlink() { Kind::Symlink } else { file }, bytes }
    }

    /// A file that is not executable.
    pub(crate) fn plain(bytes: impl Into<Vec<u8>>) -> Self {
        Self { kind: Kind::PLAIN, bytes: bytes.into() }
    }
}

impl std::fmt::Debug for Entry {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (mode, bytes) = (self.kind.git_mode(), self.bytes.escape_ascii());
        write!(formatter, "{mode} \"{bytes}\"")
    }
}

/// Git's test for diffs and merges: a NUL near the start.
pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    memchr::memchr(0, &bytes[..bytes.len().min(8000)]).is_some()
}

impl RepoPaths {
    /// What is at `path` in the working tree. As for Git, nothing is behind a symlinked folder.
    pub(crate) fn open(&self, path: &[u8]) -> Result<Found> {
        let file = self.file(path);
        let mut folders = file.ancestors().skip(1).take_while(|&folder| folder != self.root());
        if folders.any(Path::is_symlink) {
            return Ok(Found::Nothing);
        }
        Found::at(&file).map_err(|error| Error::io("read", &file, error))
    }

    /// `None` for what is neither a file nor a symlink.
    pub(crate) fn read(&self, path: &[u8]) -> Result<Option<Entry>> {
        let read = self.open(path)?.read();
        let read = read.map_err(|error| Error::io("read", &self.file(path), error))?;
        Ok(read.map(|(version, bytes)| Entry::of(&version, bytes)))
    }
}
