//! Saves the committed version of files that were clean before a command changed them.

use crate::Result;
use crate::git::{Conversions, Repository, StatusEntry};
use crate::repo::entry::{Entry, Kind};
use crate::repo::paths::RepoPaths;
use crate::repo::version::{REGULAR, SYMLINK, Version};
use crate::store::content::Batch;

/// Stores HEAD's version of each file, as Git would check it out.
pub(crate) fn save(
    repo: &RepoPaths,
    git: &Repository,
    files: &[&StatusEntry],
    batch: &mut Batch<'_>,
) -> Result<Vec<Option<Version>>> {
    let blobs = git.blobs(files.iter().filter_map(|file| file.head.as_ref()))?;
    let mut conversions = Conversions::at(repo)?;
    let mut save = |file: &StatusEntry| {
        let Some(head) = blobs.file(file.head.as_ref()) else { return Ok(None) };
        let Entry { kind, bytes } = conversions.for_disk(&file.path, head)?;
        let mode = match kind {
            Kind::Symlink => SYMLINK,
            Kind::File { executable: true } => REGULAR | 0o755,
            Kind::File { executable: false } => REGULAR | 0o644,
        };
        batch.add_bytes(&file.path, &bytes, mode).map(Some)
    };
    files.iter().map(|file| save(file)).collect()
}
