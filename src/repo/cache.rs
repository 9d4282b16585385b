//! The user's cache folder, whose files can be deleted at any time.

use std::fs;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use super::discover::is_checkout_top;
use super::state::user_folder;
use crate::sys::{self, host};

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
    sys::fs::create_private_folder(file.parent()?).ok()
}
