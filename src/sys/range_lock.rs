//! Byte-range locks owned by an open file description. They end with its last descriptor, and a
//! shared one needs no write access, so on Linux it can be placed on a folder.

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd as _};

use super::Backoff;
/// Whether folders themselves are locked. If not, a file in the state stands in for each.
pub(crate) use super::backend::LOCKS_FOLDERS as ON_FOLDERS;

// These are an `int` on Linux and a `short` on macOS.
const SHARED: libc::c_short = libc::F_RDLCK as _;
const EXCLUSIVE: libc::c_short = libc::F_WRLCK as _;
const UNLOCKED: libc::c_short = libc::F_UNLCK as _;

/// Every offset that can be locked.
pub(crate) const ALL: Range<u64> = 0..i64::MAX as u64;

/// Places a shared lock. It never waits: nobody can hold an exclusive lock on a folder.
pub(crate) fn share(file: impl AsFd, range: Range<u64>) -> io::Result<()> {
    control(file, libc::F_OFD_SETLK, SHARED, range).map(drop)
}

/// Places an exclusive lock, unless another description holds part of the range.
pub(crate) fn try_exclude(file: impl AsFd, range: Range<u64>) -> io::Result<bool> {
    match control(file, libc::F_OFD_SETLK, EXCLUSIVE, range) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(false),
        other => other.map(|_| true),
    }
}

/// Places an exclusive lock on the whole file, or fails with `TimedOut` when the `backoff` is over.
pub(crate) fn exclude_within(file: impl AsFd, backoff: Backoff) -> io::Result<()> {
    let is_ours = backoff.wait_until(|| try_exclude(&file, ALL).unwrap_or(false));
    if is_ours { Ok(()) } else { Err(io::ErrorKind::TimedOut.into()) }
}

/// Unlocks for every process that shares the description, which closing would not do.
pub(crate) fn unlock(file: impl AsFd, range: Range<u64>) -> io::Result<()> {
    control(file, libc::F_OFD_SETLK, UNLOCKED, range).map(drop)
}

/// The whole extent of one lock of another description that touches `range`, found in one step.
pub(crate) fn find(file: impl AsFd, range: Range<u64>) -> io::Result<Option<Range<u64>>> {
    // To the kernel a length of zero means "to the end".
    if range.is_empty() {
        return Ok(None);
    }
    let found = control(file, libc::F_OFD_GETLK, EXCLUSIVE, range)?;
    let start = found.l_start as u64;
    Ok(match found.l_len {
        _ if found.l_type == UNLOCKED => None,
        0 => Some(start..ALL.end),
        length => Some(start..start + length as u64),
    })
}

fn control(
    file: impl AsFd,
    command: i32,
    kind: libc::c_short,
    range: Range<u64>,
) -> io::Result<libc::flock> {
    // SAFETY: `flock` is plain data, for which all zeroes is a value.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind;
    lock.l_whence = libc::SEEK_SET as libc::c_short;
    lock.l_start = libc::off_t::try_from(range.start).map_err(io::Error::other)?;
    lock.l_len = libc::off_t::try_from(range.end - range.start).map_err(io::Error::other)?;
    // SAFETY: the descriptor is open, and these commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock),
    }
}
