//! Lets a process sleep until another lets go or dies, at no cost and across sandboxes.
//!
//! A lifeline is a named pipe that nobody writes to. Its owner keeps it open, and the kernel wakes
//! its readers when the last of the owner's descriptors is closed. Some disks have no named pipes,
//! so a lifeline only ever says when to look.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

/// How long a watcher may sleep before it looks again.
pub(crate) use super::kernel::PIPE_RECHECK as RECHECK;
use super::{backend, process};

fn open(path: &Path, access: OFlags) -> Result<File, Errno> {
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    rustix::fs::open(path, flags, Mode::empty()).map(File::from)
}

/// Holds the lifeline at `path`, whose last owner is gone. Also says whether it is a new file.
pub(crate) fn hold(path: &Path) -> io::Result<(File, bool)> {
    // A reader that is left from the last owner would miss its wake-up if the pipe were reused.
    let is_unread = matches!(open(path, OFlags::WRONLY), Err(Errno::NXIO));
    if !is_unread {
        let _ = std::fs::remove_file(path);
        let name = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
        // SAFETY: the name is a live string. Before macOS 13 there is no `mkfifoat`.
        if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok((open(path, OFlags::RDWR)?, !is_unread))
}

/// A descriptor that becomes ready when the lifeline at `path` is let go. `None` if nobody holds it.
pub(crate) fn watch(path: &Path) -> Option<File> {
    let pipe = open(path, OFlags::RDONLY).ok()?;
    (rustix::io::read(&pipe, &mut [0]) == Err(Errno::AGAIN)).then_some(pipe)
}

/// Wakes the owner of a pipe that is used as a bell instead, if it has one.
pub(crate) fn ring(path: &Path) {
    // As a reader too, so that the owner's death raises no `SIGPIPE`. A full bell has been rung.
    let _ = open(path, OFlags::RDWR).and_then(|bell| rustix::io::write(bell, &[0]));
}

/// Whether the bell has been rung since the last call.
#[cfg(feature = "cli")]
pub(crate) fn has_rung(bell: &File) -> bool {
    let rings = std::iter::repeat_with(|| rustix::io::read(bell, &mut [0; 512]));
    rings.take_while(|read| read.is_ok_and(|length| length > 0)).count() > 0
}

/// Sleeps until one of `sources` can be read or has hung up, and says whether one has.
pub(crate) fn sleep<'a>(
    sources: impl IntoIterator<Item = BorrowedFd<'a>>,
    limit: Duration,
) -> bool {
    backend::sleep(&Vec::from_iter(sources), process::timeout(limit))
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd as _;

    use super::*;

    #[test]
    fn a_watcher_is_woken_even_if_the_path_has_a_new_owner_by_then() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("line");
        assert!(watch(&path).is_none());
        let first = hold(&path).unwrap();
        let watcher = watch(&path).unwrap();
        assert!(!sleep([watcher.as_fd()], Duration::ZERO));
        drop(first);
        let _second = hold(&path).unwrap();
        assert!(sleep([watcher.as_fd()], Duration::from_secs(20)));
    }
}
