//! The steps by which files are changed. Each passes the seam for faults.

use std::collections::HashMap;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::{
    DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _,
};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{CWD, RenameFlags};

pub(crate) use super::backend::mount_of;
use super::fault::before as before_storing;
/// Whether new files in this folder take a group or an access list from it.
pub(crate) use super::kernel::shapes_new_files;
use super::{backend, kernel, parallel};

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
    if !kernel::may_try_swap(one) {
        return Ok(false);
    }
    let swapped = before("exchange", &[one, other])
        .and_then(|()| Ok(rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)?));
    match swapped {
        Err(error) if is_unsupported(&error) => Ok(false),
        other => other.map(|()| true),
    }
}

fn is_unsupported(error: &io::Error) -> bool {
    // The last two are the same on Linux, but not on macOS.
    let codes = [libc::EINVAL, libc::ENOSYS, libc::EOPNOTSUPP, libc::ENOTSUP];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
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
/// have written, such as a build's output. Each drive's cache is flushed once, at the end.
pub(crate) fn sync_lazily(mut paths: impl Iterator<Item = PathBuf>) -> io::Result<()> {
    const BATCH: usize = 1024;
    // These threads mostly wait, and the kernel merges their cache flushes into one.
    const SYNCING_THREADS: usize = 16;
    let drives = Mutex::new(HashMap::new());
    while let batch @ [_, ..] = &Vec::from_iter(paths.by_ref().take(BATCH))[..] {
        if let Some(start) = backend::START_WRITEBACK {
            parallel::try_for_each(batch.len(), 2, drop, |index| {
                open_to_sync(&batch[index]).map(|file| file.iter().for_each(start))
            })?;
        }
        parallel::try_for_each(batch.len(), SYNCING_THREADS, drop, |index| {
            let Some(file) = open_to_sync(&batch[index])? else { return Ok(()) };
            unless_unsupported(before("fsync", &[&batch[index]]).and_then(|()| fsync(&file)))?;
            let drive = file.metadata()?.dev();
            drives.lock().unwrap_or_else(PoisonError::into_inner).entry(drive).or_insert(file);
            io::Result::Ok(())
        })?;
    }
    let drives = drives.into_inner().unwrap_or_else(PoisonError::into_inner);
    drives.values().try_for_each(flush_drive)
}

/// Makes the open file or folder at `path` durable.
pub(crate) fn sync_file(file: &File, path: &Path) -> io::Result<()> {
    unless_unsupported(before("fsync", &[path]).and_then(|()| make_durable(file)))
}

/// The same, but no step at the fault seam: it is for what happens once, on first use.
pub(crate) fn make_durable(file: &File) -> io::Result<()> {
    unless_unsupported(fsync(file)).and_then(|()| flush_drive(file))
}

fn fsync(file: &File) -> io::Result<()> {
    Ok(rustix::io::retry_on_intr(|| rustix::fs::fsync(file))?)
}

fn flush_drive(file: &File) -> io::Result<()> {
    match kernel::flush_drive(file) {
        // Disks that cannot say so in many ways, and `fsync` has done what they can.
        Err(error) if !is_failing(&error) => Ok(()),
        flushed => flushed,
    }
}

/// Some file systems cannot sync a folder, and need not.
fn unless_unsupported(synced: io::Result<()>) -> io::Result<()> {
    synced.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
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

/// Whether some process has the file open for writing. False where the system cannot tell.
pub(crate) fn has_writer(file: &File) -> bool {
    backend::has_writer(file).unwrap_or(false)
}

/// Equal for two paths exactly if a file can be renamed from one to the other.
pub(crate) type Mount = (u64, u64);

/// Drops what a private folder has inherited from its parent for its new files.
pub(crate) fn stop_shaping_new_files(folder: &Path) {
    if shapes_new_files(folder) {
        kernel::stop_shaping_new_files(folder);
    }
}

/// Extended attributes, which include access lists and security labels.
pub(crate) type Attributes = Vec<(CString, Vec<u8>)>;

pub(crate) fn attributes(file: &File) -> io::Result<Attributes> {
    let mut found = Vec::from_iter(kernel::unlisted_attribute(file)?);
    let size = match rustix::fs::flistxattr_query(file).map_err(io::Error::from) {
        Ok(0) => return Ok(found),
        Err(error) if is_unsupported(&error) => return Ok(found),
        other => other?,
    };
    // The extra room is for what is added meanwhile. Linux allows no more than this.
    let mut names = vec![0; size.max(1 << 16)];
    let length = rustix::fs::flistxattr(file, &mut names[..])?;
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if kernel::UNCOPIED_ATTRIBUTES.iter().any(|start| name.starts_with(start.as_bytes())) {
            continue;
        }
        // A resource fork can have any size, and macOS would cut it to fit.
        let mut value = vec![0; rustix::fs::fgetxattr(file, name, &mut [0; 0])?.max(1 << 16)];
        let length = rustix::fs::fgetxattr(file, name, &mut value[..])?;
        found.push((CString::new(name)?, value[..length].to_vec()));
    }
    Ok(found)
}

pub(crate) fn set_attributes(file: &File, attributes: &Attributes) -> io::Result<()> {
    attributes.iter().try_for_each(|(name, value)| kernel::set_attribute(file, name, value))
}

/// Read without changing it, which would race with other threads.
pub(crate) fn umask() -> u32 {
    backend::umask().unwrap_or(0o022)
}
