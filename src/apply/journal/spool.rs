//! Holds new content until the draft is committed, so that memory holds one file at a time.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt as _;
use std::path::{Path, PathBuf};

use super::folder::discard;
use super::record::Phase;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Version, pour};
use crate::sys::{self, disk};

/// The transaction's folder and the file that becomes its record. Dropping it removes both, unless
/// it has been released.
pub(super) struct Spool<'a> {
    repo: &'a RepoPaths,
    pub(super) folder: PathBuf,
    path: PathBuf,
    file: File,
    unwritten: Vec<u8>,
    written: u64,
    pub(super) is_released: bool,
}

impl<'a> Spool<'a> {
    const BUFFER: usize = 1 << 18;

    pub(super) fn create(repo: &'a RepoPaths, folder: PathBuf) -> io::Result<Self> {
        disk::create_folder(&folder, 0o700)?;
        sys::fs::give_to_folder_owner(&folder);
        disk::stop_shaping_new_files(&folder);
        let path = folder.join(Phase::Draft.name());
        let file = disk::create(&path, 0o600).inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        sys::fs::give_to_folder_owner(&path);
        Ok(Self { repo, folder, path, file, unwritten: Vec::new(), written: 0, is_released: false })
    }

    pub(super) fn length(&self) -> u64 {
        self.written + self.unwritten.len() as u64
    }

    pub(super) fn append(
        &mut self,
        content: impl Read,
        likely_size: u64,
        mode: u32,
    ) -> io::Result<(Version, u64)> {
        let offset = self.length();
        Ok((pour(content, likely_size, mode, |piece| self.push(piece))?, offset))
    }

    pub(super) fn push(&mut self, piece: &[u8]) -> io::Result<()> {
        self.unwritten.extend_from_slice(piece);
        if self.unwritten.len() >= Self::BUFFER { self.flush() } else { Ok(()) }
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        disk::write(&self.file, &self.path, &self.unwritten)?;
        self.written = self.length();
        self.unwritten.clear();
        Ok(())
    }

    pub(super) fn read(&self, offset: u64, size: u64) -> io::Result<Vec<u8>> {
        let on_disk = self.written.saturating_sub(offset).min(size) as usize;
        let mut bytes = vec![0; on_disk];
        self.file.read_exact_at(&mut bytes, offset)?;
        let start = offset.saturating_sub(self.written) as usize;
        bytes.extend_from_slice(&self.unwritten[start..][..size as usize - on_disk]);
        Ok(bytes)
    }

    pub(super) fn copy(&self, offset: u64, size: u64, to: &File, path: &Path) -> io::Result<()> {
        let mut starts = (0..size).step_by(Self::BUFFER);
        starts.try_for_each(|start| {
            disk::write(
                to,
                path,
                &self.read(offset + start, (size - start).min(Self::BUFFER as u64))?,
            )
        })
    }
}

impl Drop for Spool<'_> {
    fn drop(&mut self) {
        if !self.is_released {
            // An empty record says that nothing was begun. What stays is cleared by the next recovery.
            let _ = self.file.set_len(0).and_then(|()| discard(self.repo, &self.folder));
        }
    }
}
