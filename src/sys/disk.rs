//! The steps by which files are changed. Each passes the seam for faults.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::{
    DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _,
};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, RenameFlags, StatxFlags, XattrFlags};
use rustix::io::Errno;

use super::fault::before as before_storing;
use super::parallel;

fn before(name: &'static str, paths: &[&Path]) -> io::Result<()> {
    before_storing(name, paths, &[])
}

/// A point between two steps that are not file operations, such as two Git commands.
pub(crate) fn milestone(name: &'static str) -> io::Result<()> {
    before(name, &[])
}

/// Opens what is at `path` itself, and never waits for a pipe or a device.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    before("open", &[path])?;
    File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
}

pub(crate) fn create(path: &Path, mode: u32) -> io::Result<File> {
    before_storing("create", &[path], &mode.to_be_bytes())?;
    create_exclusive(path, mode)
}

pub(super) fn create_exclusive(path: &Path, mode: u32) -> io::Result<File> {
    File::options().read(true).write(true).create_new(true).mode(mode).open(path)
}

pub(crate) fn write(mut file: &File, path: &Path, bytes: &[u8]) -> io::Result<()> {
    before_storing("write", &[path], bytes)?;
    file.write_all(bytes)
}

pub(crate) fn set_mode(file: &File, path: &Path, mode: u32) -> io::Result<()> {
    before_storing("chmod", &[path], &mode.to_be_bytes())?;
    file.set_permissions(fs::Permissions::from_mode(mode))
}

pub(crate) fn symlink(target: &OsStr, path: &Path) -> io::Result<()> {
    before_storing("symlink", &[path], target.as_encoded_bytes())?;
    std::os::unix::fs::symlink(target, path)
}

pub(crate) fn create_folder(path: &Path, mode: u32) -> io::Result<()> {
    before("mkdir", &[path])?;
    fs::DirBuilder::new().mode(mode).create(path)
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    before("unlink", &[path])?;
    fs::remove_file(path)
}

pub(crate) fn remove_folder(path: &Path) -> io::Result<()> {
    before("rmdir", &[path])?;
    fs::remove_dir(path)
}

/// Replaces whatever is at `to`.
#[expect(clippy::disallowed_methods, reason = "this is the shared helper")]
pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    before("rename", &[from, to])?;
    fs::rename(from, to)
}

/// Fails if something is at `to`.
pub(crate) fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
    let moved = before("place", &[from, to])
        .and_then(|()| Ok(rustix::fs::renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE)?));
    match moved {
        Err(error) if is_unsupported(&error) => move_by_link(from, to),
        other => other,
    }
}

/// A link cannot replace anything either.
fn move_by_link(from: &Path, to: &Path) -> io::Result<()> {
    match before("link", &[from, to]).and_then(|()| fs::hard_link(from, to)) {
        // All that is left is to look first, or a file that is aside could never go back.
        Err(error) if is_unsupported(&error) || error.raw_os_error() == Some(libc::EPERM) => {
            match fs::symlink_metadata(to) {
                Ok(_) => Err(io::ErrorKind::AlreadyExists.into()),
                Err(_) => rename(from, to),
            }
        }
        linked => linked.and_then(|()| remove(from)),
    }
}

/// Swaps two names in one step. Returns false on a disk that cannot.
pub(crate) fn exchange(one: &Path, other: &Path) -> io::Result<bool> {
    let swapped = before("exchange", &[one, other])
        .and_then(|()| Ok(rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?));
    match swapped {
        Err(error) if is_unsupported(&error) => Ok(false),
        other => other.map(|()| true),
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP))
}

/// Whether the disk is broken or full, as against unwilling.
pub(crate) fn is_failing(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EIO | libc::ENOSPC | libc::EDQUOT))
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// How many more bytes an ordinary user can store on the disk that has `path`.
pub(crate) fn available(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    let is_out_of_inodes = disk.f_files > 0 && disk.f_favail == 0;
    Ok(if is_out_of_inodes { 0 } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
}

/// Makes these files and folders durable. Symlinks and those that no longer exist are skipped.
pub(crate) fn sync(paths: &[PathBuf]) -> io::Result<()> {
    sync_lazily(paths.iter().cloned())
}

/// Like [`sync`], for more paths than are worth holding in memory at once.
///
/// Each file gets its own `fsync`. One `syncfs` would also wait for everything that other programs
/// have written, such as a build's output.
pub(crate) fn sync_lazily(mut paths: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    const BATCH: usize = 1024;
    // These threads mostly wait, and the kernel merges their cache flushes into one.
    const SYNCING_THREADS: usize = 16;
    while let batch @ [_, ..] = &Vec::from_iter(paths.by_ref().take(BATCH))[..] {
        parallel::try_for_each(batch.len(), 2, drop, |index| start_writeback(&batch[index]))?;
        parallel::try_for_each(batch.len(), SYNCING_THREADS, drop, |index| {
            open_to_sync(&batch[index])?.map_or(Ok(()), |file| sync_file(&file, &batch[index]))
        })?;
    }
    Ok(())
}

/// Starts writing the file to disk without waiting, so that the writes of many files overlap.
fn start_writeback(path: &Path) -> io::Result<()> {
    if let Some(file) = open_to_sync(path)? {
        // SAFETY: the descriptor is open, and the call takes only integers.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }
    Ok(())
}

/// Makes the open file or folder at `path` durable.
pub(crate) fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    match before("fsync", &[path]).and_then(|()| file.sync_all()) {
        // Some file systems cannot sync a folder, and need not.
        Err(error) if is_unsupported(&error) => Ok(()),
        synced => synced,
    }
}

fn open_to_sync(path: &Path) -> io::Result<Option<File>> {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
    match File::options().read(true).custom_flags(flags).open(path) {
        Err(error)
            if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::ELOOP)) =>
        {
            Ok(None)
        }
        opened => opened.map(Some),
    }
}

/// Whether some process has the file open for writing. False where the disk cannot tell.
pub(crate) fn has_writer(file: &File) -> bool {
    const F_SETSIG: i32 = 10;
    let descriptor = file.as_raw_fd();
    // SAFETY: the descriptor is open and these commands take integers. Should someone open the
    // file during the lease, the signal that we get is one that is ignored by default.
    unsafe {
        if libc::fcntl(descriptor, F_SETSIG, libc::SIGURG) != 0 {
            return false;
        }
        if libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            libc::fcntl(descriptor, libc::F_SETLEASE, libc::F_UNLCK);
            return false;
        }
    }
    // NFS refuses every lease that the server has not delegated.
    io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
        && rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type as u32 != 0x6969)
}

/// Equal for two paths exactly if a file can be renamed from one to the other.
pub(crate) type Mount = (u64, u64);

pub(crate) fn mount_of(path: &Path) -> io::Result<Mount> {
    match rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID) {
        Ok(found) => Ok((
            u64::from(found.stx_dev_major) << 32 | u64::from(found.stx_dev_minor),
            found.stx_mnt_id,
        )),
        Err(Errno::NOSYS) => Ok((fs::metadata(path)?.dev(), 0)),
        Err(error) => Err(error.into()),
    }
}

/// Whether new files in this folder take a group or an access list from it.
pub(crate) fn shapes_new_files(folder: &Path) -> bool {
    fs::metadata(folder).is_ok_and(|folder| folder.mode() & libc::S_ISGID != 0)
        || rustix::fs::getxattr(folder, DEFAULT_ACL, &mut [0; 0]).is_ok()
}

/// Drops what a private folder has inherited from its parent for its new files.
pub(crate) fn stop_shaping_new_files(folder: &Path) {
    if shapes_new_files(folder) {
        let _ = rustix::fs::removexattr(folder, DEFAULT_ACL);
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    }
}

const DEFAULT_ACL: &str = "system.posix_acl_default";

/// Extended attributes, which include access lists and security labels.
pub(crate) type Attributes = Vec<(CString, Vec<u8>)>;

pub(crate) fn attributes(file: &File) -> io::Result<Attributes> {
    const LARGEST: usize = 1 << 16;
    // Most files have none. No name fits in one byte.
    if matches!(rustix::fs::flistxattr(file, &mut [0u8; 1]), Ok(0) | Err(Errno::OPNOTSUPP)) {
        return Ok(Vec::new());
    }
    let mut names = vec![0; LARGEST];
    let length = rustix::fs::flistxattr(file, &mut names[..])?;
    let mut value = vec![0; LARGEST];
    let names = names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    // These vouch for the old content, and the kernel drops them at any write.
    let names = names.filter(|name| {
        ![&b"security.capability"[..], b"security.ima", b"security.evm"].contains(name)
    });
    names
        .map(|name| {
            let name = CString::new(name)?;
            let length = rustix::fs::fgetxattr(file, name.as_c_str(), &mut value[..])?;
            Ok((name, value[..length].to_vec()))
        })
        .collect()
}

pub(crate) fn set_attributes(file: &File, attributes: &Attributes) -> io::Result<()> {
    attributes.iter().try_for_each(|(name, value)| {
        Ok(rustix::fs::fsetxattr(file, name.as_c_str(), value, XattrFlags::empty())?)
    })
}

/// Read without changing it, which would race with other threads.
pub(crate) fn umask() -> u32 {
    let status = fs::read("/proc/self/status").unwrap_or_default();
    let field = String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    field.unwrap_or(0o022)
}
