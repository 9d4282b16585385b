//! Clocks and disks, as Linux has them.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// How long a reader of a named pipe may sleep before it looks whether the last writer has gone.
pub(crate) const PIPE_RECHECK: Duration = Duration::MAX;

/// These attributes vouch for the old content, and the kernel drops them at any write.
pub(crate) const UNCOPIED_ATTRIBUTES: &[&str] =
    &["security.capability", "security.ima", "security.evm"];

const DEFAULT_ACL: &str = "system.posix_acl_default";

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}

pub(crate) fn time_awake() -> Duration {
    read(ClockId::Monotonic)
}

pub(crate) fn time_with_suspends() -> Duration {
    read(ClockId::Boottime)
}

/// The time since 1970 on the clock that stamps files.
pub(crate) fn file_time() -> Duration {
    read(ClockId::RealtimeCoarse)
}

pub(crate) fn boot_id() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub(crate) const IGNORES_UNICODE_FORM: bool = false;

pub(crate) fn remote_file_system(path: &Path) -> Option<&'static str> {
    match rustix::fs::statfs(path).ok()?.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x6573_5546 => Some("FUSE"),
        0x6a65_6a63 => Some("Docker Desktop"),
        _ => None,
    }
}

/// The kernel itself refuses a swap that the file system does not know.
pub(crate) fn may_try_swap(_: &Path) -> bool {
    true
}

/// Linux has no such call: an ordinary copy shares the blocks where the disk can.
pub(crate) fn clone_file(_: &File, _: &Path) -> bool {
    false
}

pub(crate) fn generation(file: &File) -> Option<u64> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most a `long`.
    let status =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut generation) };
    (status == 0).then_some(generation as u64)
}

/// Linux's `fsync` has emptied the drive's cache already.
pub(crate) fn flush_drive(_: &File) -> io::Result<()> {
    Ok(())
}

/// Linux lists them all, access lists too.
pub(crate) fn unlisted_attribute(_: &File) -> io::Result<Option<(CString, Vec<u8>)>> {
    Ok(None)
}

pub(crate) fn set_attribute(file: &File, name: &CStr, value: &[u8]) -> io::Result<()> {
    Ok(rustix::fs::fsetxattr(file, name, value, rustix::fs::XattrFlags::empty())?)
}

pub(crate) fn shapes_new_files(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|folder| folder.mode() & libc::S_ISGID != 0)
        || rustix::fs::getxattr(folder, DEFAULT_ACL, &mut [0; 0]).is_ok()
}

pub(crate) fn stop_shaping_new_files(folder: &Path) {
    let _ = rustix::fs::removexattr(folder, DEFAULT_ACL);
    let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
}
