//! File calls that only Linux has.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd as _, BorrowedFd, RawFd};
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, MemfdFlags, Mode, OFlags, ResolveFlags, StatxFlags};
use rustix::io::Errno;

use crate::sys::disk::Mount;

pub(crate) const LOCKS_FOLDERS: bool = true;

pub(crate) fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create(c"input", MemfdFlags::CLOEXEC)?.into())
}

/// This takes one walk of the path, where `realpath` takes one for each component.
pub(crate) fn is_folder_without_symlinks(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

pub(crate) fn widen_pipe(stream: BorrowedFd<'_>) -> bool {
    const WIDEST: usize = 1 << 20;
    rustix::pipe::fcntl_getpipe_size(stream).is_ok_and(|size| {
        size >= WIDEST || rustix::pipe::fcntl_setpipe_size(stream, WIDEST).is_ok()
    })
}

/// Starts writing a file to disk without waiting, so that the writes of many files overlap.
pub(crate) const START_WRITEBACK: Option<fn(&File)> = Some(|file| {
    // SAFETY: the descriptor is open, and the call takes only integers.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
});

pub(crate) fn has_writer(file: &File) -> Option<bool> {
    const F_SETSIG: i32 = 10;
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open and these commands take integers. Should someone open the
    // file during the lease, the signal that we get is one that is ignored by default.
    unsafe {
        if libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) != 0 {
            return None;
        }
        if libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK);
            return Some(false);
        }
    }
    // NFS refuses every lease that the server has not delegated.
    let is_refused = io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
        && rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type as u32 != 0x6969);
    is_refused.then_some(true)
}

pub(crate) fn mount_of(path: &Path) -> io::Result<Mount> {
    // From Linux 6.8 on this gives an id that no later mount gets. Older kernels ignore it.
    const MNT_ID_UNIQUE: StatxFlags = StatxFlags::from_bits_retain(0x4000);
    match rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID | MNT_ID_UNIQUE) {
        Ok(found) => Ok((
            u64::from(found.stx_dev_major) << 32 | u64::from(found.stx_dev_minor),
            found.stx_mnt_id,
        )),
        Err(Errno::NOSYS) => Ok((fs::metadata(path)?.dev(), 0)),
        Err(error) => Err(error.into()),
    }
}

pub(crate) fn umask() -> Option<u32> {
    super::processes::own_status("Umask:", 8)
}

/// This goes on leading to the running program after an upgrade has replaced its file.
#[cfg(feature = "cli")]
pub(crate) fn own_program() -> io::Result<std::path::PathBuf> {
    Ok("/proc/self/exe".into())
}

/// Closes the descriptors from `first` to `last`, unless the kernel lacks the call.
///
/// # Safety
/// Nothing may use them afterwards.
pub(crate) unsafe fn close_range(first: RawFd, last: RawFd) -> bool {
    // SAFETY: the caller has promised it.
    unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) == 0 }
}
