//! Drafts a change of a large file without holding it.
//!
//! The file is read twice: to find the places, and to copy it. Both readings are hashed, and if they
//! differ another program has changed the file.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek as _};
use std::os::unix::fs::MetadataExt as _;

use super::draft::Draft;
use super::writing::Permissions;
use crate::Result;
use crate::apply::splice::{Opened, Splice, Spliced};
use crate::repo::entry::Kind;
use crate::repo::version::{Found, Version};

const LARGEST_HELD: u64 = 4 << 20;

pub(crate) struct LargeFile {
    file: File,
    metadata: Metadata,
    hasher: Box<blake3::Hasher>,
}

impl LargeFile {
    /// Returns the version of the bytes that have been read since the last call.
    fn take_version(&mut self) -> Version {
        let read = std::mem::take(&mut *self.hasher);
        Version { mode: self.metadata.mode(), size: read.count(), hash: read.finalize().into() }
    }
}

impl Read for LargeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|&length| _ = self.hasher.update(&buffer[..length]))
    }
}

impl Draft<'_> {
    /// Like [`current`](Self::current), but leaves a large file on the disk if it is new to this draft.
    pub(crate) fn open(&mut self, path: &[u8]) -> Result<Opened<LargeFile>> {
        if self.files.get(path).is_some() {
            return self.current(path).map(Opened::Whole);
        }
        if let Some(entry) = self.take_prefetched(path) {
            return Ok(Opened::Whole(Some(entry)));
        }
        Ok(match self.find(path)? {
            Found::File(file, metadata) if metadata.len() > LARGEST_HELD => {
                Opened::Large(LargeFile { file, metadata, hasher: Box::default() })
            }
            found => Opened::Whole(self.read(path, &found)?),
        })
    }

    /// Drafts `path` as `old` with `splices` applied. The caller has read `old` to its end.
    pub(crate) fn splice(
        &mut self,
        path: &[u8],
        mut old: LargeFile,
        splices: &[Splice],
    ) -> Result<()> {
        let before = old.take_version();
        let again = old.file.rewind().and_then(|()| old.file.try_clone());
        let found =
            Found::File(again.map_err(|error| self.unreadable(path, error))?, old.metadata.clone());
        self.remember(path, &found, Some(before))?;
        let kind = Kind::File { executable: before.is_executable() };
        let permissions = Permissions::Inherited { kind, origin: None };
        self.put(path, Spliced::new(&mut old, splices), before.size, permissions)?;
        self.remember(path, &found, Some(old.take_version()))
    }
}
