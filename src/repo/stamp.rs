//! What `stat` says of one version of a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::sys::host;

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Stamp {
    pub(crate) inode: u64,
    pub(crate) size: u64,
    pub(crate) changed: i128,
}

impl Stamp {
    pub(crate) fn at(file: &Path) -> Option<Self> {
        file.symlink_metadata().ok().map(|found| Self::of(&found))
    }

    pub(crate) fn of(found: &Metadata) -> Self {
        Self { inode: found.ino(), size: found.len(), changed: host::change_time(found) }
    }
}
