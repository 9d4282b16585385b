//! Files, with POSIX calls alone.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::Path;

use crate::sys::disk::Mount;

/// No manual says that APFS takes byte-range locks on a folder.
pub(crate) const LOCKS_FOLDERS: bool = false;

pub(crate) const START_WRITEBACK: Option<fn(&File)> = None;

pub(crate) fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}

pub(crate) fn is_folder_without_symlinks(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|physical| physical == path) && path.is_dir()
}

pub(crate) fn widen_pipe(_: BorrowedFd<'_>) -> bool {
    false
}

pub(crate) fn has_writer(_: &File) -> Option<bool> {
    None
}

pub(crate) fn mount_of(path: &Path) -> io::Result<Mount> {
    Ok((fs::metadata(path)?.dev(), 0))
}

/// The call `umask` can only swap it, so this looks at what it does to a new file.
pub(crate) fn umask() -> Option<u32> {
    let file =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o777)).tempfile().ok()?;
    Some(!file.as_file().metadata().ok()?.mode() & 0o777)
}

#[cfg(feature = "cli")]
pub(crate) fn own_program() -> io::Result<std::path::PathBuf> {
    crate::sys::host::program()
}

/// # Safety
/// It closes nothing, and says so.
pub(crate) unsafe fn close_range(_: RawFd, _: RawFd) -> bool {
    false
}
