//! Reads the next files of a large patch on two threads, before the patch asks for them.
//!
//! This only saves time. A file that is large, or that gives any trouble, is left for the ordinary
//! read, which reports the error. A file that changes after it was read here is noticed when it is
//! swapped, like any other.

use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::draft::{Draft, parent};
use super::files::{FileMetadata, SmallFile, Tracked};
use crate::repo::entry::Entry;
use crate::repo::version::Found;
use crate::sys::parallel;

/// Together these two limit the memory to 8 MiB.
const BATCH: usize = 128;
const LARGEST: u64 = 64 << 10;

impl Draft<'_> {
    /// Reads `path` and the files that follow it in `upcoming`, unless the last batch included it.
    pub(crate) fn read_ahead<'p>(&mut self, path: &[u8], upcoming: impl Iterator<Item = &'p [u8]>) {
        if self.prefetched.contains_key(path) || self.files.get(path).is_some() {
            return;
        }
        let mut batch: Vec<_> = upcoming.skip_while(|&next| next != path).take(BATCH).collect();
        if batch.len() < 2 * parallel::LEAST_PER_THREAD {
            return;
        }
        batch.retain(|path| self.is_real_folder(parent(path)));
        let files: Vec<OnceLock<SmallFile>> = batch.iter().map(|_| OnceLock::new()).collect();
        let repo = self.repo;
        let Ok(()) = parallel::try_for_each(batch.len(), 2, drop, |index| {
            if let Some(file) = read_small(&repo.file(batch[index])) {
                let _ = files[index].set(file);
            }
            Ok::<_, Infallible>(())
        });
        let files = files.into_iter().map(OnceLock::into_inner);
        self.prefetched = batch.into_iter().map(<[u8]>::to_vec).zip(files).collect();
    }

    /// Returns the file at `path` if it was read ahead. The draft must not know that path yet.
    pub(super) fn take_prefetched(&mut self, path: &[u8]) -> Option<Entry> {
        let file = self.prefetched.get_mut(path)?.take()?;
        if self.is_known_by_another_name(path) {
            return None;
        }
        path.clone_into(self.last_read.get_or_insert_default());
        self.files.add(Tracked {
            path: path.to_vec(),
            before: Some(file.version),
            metadata: Some(Arc::new(file.metadata)),
            is_folder: false,
            after: None,
        });
        Some(Entry::of(&file.version, file.bytes))
    }
}

fn read_small(path: &Path) -> Option<SmallFile> {
    let found = Found::at(path).ok()?;
    let Found::File(file, stat) = &found else { return None };
    if stat.len() > LARGEST {
        return None;
    }
    let (version, bytes) = found.read().ok()??;
    Some(SmallFile { version, bytes, metadata: FileMetadata::of(file, stat).ok()? })
}
