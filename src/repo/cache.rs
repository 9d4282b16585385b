//! The user's cache folder, whose files can be deleted at any time.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};

use super::discover::is_checkout_top;
use super::state::user_folder;
use crate::sys::host;

/// Where the cache has `name`, if there is a cache.
pub(crate) fn path(name: &str) -> Option<PathBuf> {
    // Unit tests run with the real home folder.
    if cfg!(test) {
        return None;
    }
    Some(user_folder("XDG_CACHE_HOME", ".cache").ok()?.join(name))
}

/// Makes the folder of `file`, which is a [`path`]. `None` where nothing should be cached.
pub(crate) fn create_folder_of(file: &Path) -> Option<()> {
    // In a home folder that is a checkout, a new `.cache` would show as untracked.
    let ours = path("")?;
    let caches = ours.parent()?;
    (caches.exists() || !is_checkout_top(caches.parent()?)).then_some(())?;
    // Under `sudo`, a folder that root made in the user's home would lock the user out of it.
    let nearest = file.ancestors().find_map(|folder| fs::metadata(folder).ok())?;
    (nearest.uid() == host::user()).then_some(())?;
    DirBuilder::new().recursive(true).mode(0o700).create(file.parent()?).ok()
}
