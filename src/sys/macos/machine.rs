//! Clocks and disks, as macOS has them.

use std::ffi::{CStr, CString, c_int, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::ptr::{NonNull, null_mut};
use std::time::Duration;

/// In XNU, one reader's look at an empty named pipe takes its hang-up away from all the others.
pub(crate) const PIPE_RECHECK: Duration = Duration::from_millis(200);

/// The system sets the first three itself, and refuses them to others. The rest sign the old content.
pub(crate) const UNCOPIED_ATTRIBUTES: &[&str] =
    &["com.apple.provenance", "com.apple.macl", "com.apple.rootless", "com.apple.cs."];

fn read(clock: libc::clockid_t) -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live value.
    unsafe { libc::clock_gettime(clock, &raw mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

pub(crate) fn time_awake() -> Duration {
    read(libc::CLOCK_UPTIME_RAW)
}

pub(crate) fn time_with_suspends() -> Duration {
    read(libc::CLOCK_MONOTONIC_RAW)
}

pub(crate) fn file_time() -> Duration {
    read(libc::CLOCK_REALTIME)
}

pub(crate) fn boot_id() -> Vec<u8> {
    let (name, mut id) = (c"kern.bootsessionuuid", vec![0u8; 64]);
    let mut length = id.len();
    // SAFETY: the kernel writes at most `length` bytes.
    let status = unsafe {
        libc::sysctlbyname(name.as_ptr(), id.as_mut_ptr().cast(), &raw mut length, null_mut(), 0)
    };
    id.truncate(if status == 0 { length } else { 0 });
    id
}

pub(crate) const IGNORES_UNICODE_FORM: bool = true;

pub(crate) fn remote_file_system(path: &Path) -> Option<&'static str> {
    let disk = rustix::fs::statfs(path).ok()?;
    let name = disk.f_fstypename.map(|letter| letter as u8);
    match CStr::from_bytes_until_nul(&name).ok()?.to_bytes() {
        b"nfs" => Some("NFS"),
        b"smbfs" => Some("SMB"),
        b"macfuse" | b"osxfuse" => Some("FUSE"),
        _ => (disk.f_flags & libc::MNT_LOCAL as u32 == 0).then_some("network"),
    }
}

/// The kernel leaves the flag to each file system. One that ignored it would replace the other file.
pub(crate) fn may_try_swap(file: &Path) -> bool {
    let disk = rustix::fs::statfs(file.parent().unwrap_or(file));
    disk.is_ok_and(|disk| disk.f_fstypename.map(|letter| letter as u8).starts_with(b"apfs\0"))
}

pub(crate) fn clone_file(source: &File, copy: &Path) -> bool {
    rustix::fs::fclonefileat(source, rustix::fs::CWD, copy, rustix::fs::CloneFlags::empty()).is_ok()
}

/// Only root is told. APFS does not use an inode number twice, and callers also have the birth time.
pub(crate) fn generation(_: &File) -> Option<u64> {
    None
}

/// Here `fsync` leaves the data in the drive's cache. This empties it, for all files synced before.
pub(crate) fn flush_drive(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fcntl_fullfsync(file)?)
}

/// The attribute in which the kernel keeps an access list. Only the `acl_` calls may touch it.
const ACL: &CStr = c"com.apple.system.Security";
const ACL_TYPE_EXTENDED: c_int = 0x100;

// From `<sys/acl.h>`, which the crate `libc` lacks.
unsafe extern "C" {
    safe fn acl_init(count: c_int) -> *mut c_void;
    safe fn acl_get_fd_np(descriptor: c_int, kind: c_int) -> *mut c_void;
    fn acl_set_fd_np(descriptor: c_int, list: *mut c_void, kind: c_int) -> c_int;
    fn acl_size(list: *mut c_void) -> isize;
    fn acl_copy_ext(bytes: *mut c_void, list: *mut c_void, size: isize) -> isize;
    fn acl_copy_int(bytes: *const c_void) -> *mut c_void;
    fn acl_free(list: *mut c_void) -> c_int;
}

struct AccessList(NonNull<c_void>);

impl AccessList {
    fn own(list: *mut c_void) -> io::Result<Self> {
        NonNull::new(list).map(Self).ok_or_else(io::Error::last_os_error)
    }

    fn give_to(&self, file: &File) -> io::Result<()> {
        // SAFETY: the list is live.
        match unsafe { acl_set_fd_np(file.as_raw_fd(), self.0.as_ptr(), ACL_TYPE_EXTENDED) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl Drop for AccessList {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and is not used again.
        unsafe { acl_free(self.0.as_ptr()) };
    }
}

/// The file's access list.
pub(crate) fn unlisted_attribute(file: &File) -> io::Result<Option<(CString, Vec<u8>)>> {
    const NONE: [i32; 3] = [libc::ENOENT, libc::ENOTSUP, libc::EOPNOTSUPP];
    let list = match AccessList::own(acl_get_fd_np(file.as_raw_fd(), ACL_TYPE_EXTENDED)) {
        Err(error) if NONE.iter().any(|&code| error.raw_os_error() == Some(code)) => {
            return Ok(None);
        }
        other => other?,
    };
    // SAFETY: the list is live, and the buffer has the size that is passed.
    unsafe {
        let size = acl_size(list.0.as_ptr()).max(0);
        let mut bytes = vec![0u8; size as usize];
        match acl_copy_ext(bytes.as_mut_ptr().cast(), list.0.as_ptr(), size) {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(Some((ACL.into(), bytes))),
        }
    }
}

pub(crate) fn set_attribute(file: &File, name: &CStr, value: &[u8]) -> io::Result<()> {
    if name != ACL {
        return Ok(rustix::fs::fsetxattr(file, name, value, rustix::fs::XattrFlags::empty())?);
    }
    // SAFETY: only `unlisted_attribute` makes a value with this name.
    AccessList::own(unsafe { acl_copy_int(value.as_ptr().cast()) })?.give_to(file)
}

/// Here a new file always gets its folder's group.
pub(crate) fn shapes_new_files(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|folder| folder.gid() != rustix::process::getegid().as_raw())
        || File::open(folder).is_ok_and(|folder| matches!(unlisted_attribute(&folder), Ok(Some(_))))
}

pub(crate) fn stop_shaping_new_files(folder: &Path) {
    let _ = std::os::unix::fs::chown(folder, None, Some(rustix::process::getegid().as_raw()));
    let _ = AccessList::own(acl_init(0)).and_then(|empty| empty.give_to(&File::open(folder)?));
}
