//! File system calls that `std` lacks.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Component, Path};

use rustix::fs::{Access, FileType, Mode, OFlags};

use super::backend;
/// Whether all local disks take two Unicode forms of a name for one.
pub(crate) use super::kernel::IGNORES_UNICODE_FORM;
/// Makes a new file with another's blocks, mode and times in one step, and says whether it could.
pub(crate) use super::kernel::clone_file;
/// The number that tells apart the files that have had one inode number, where the disk has it.
pub(crate) use super::kernel::generation;
/// The kind of file system, if it is one whose locks may not reach other machines.
pub(crate) use super::kernel::remote_file_system;

/// Opens a folder, and nothing else. Needs no write access.
pub(crate) fn open_folder(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Makes the folder and those above it, where they are missing, for this user alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether a folder of `PATH` has a program of this name.
pub(crate) fn is_on_path(name: &str) -> bool {
    find_on_path(name.as_ref()).is_some()
}

pub(crate) fn find_on_path(name: &Path) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| is_executable_file(file))
}

/// A nameless file with this content, to be read from its start.
pub(crate) fn in_memory(content: &[u8]) -> io::Result<File> {
    let file = backend::nameless_file()?;
    std::os::unix::fs::FileExt::write_all_at(&file, content, 0).map(|()| file)
}

/// Whether the absolute `path` is a folder that is spelled without symlinks or `..`.
pub(crate) fn is_physical_folder(path: &Path) -> bool {
    path.components().all(|part| part != Component::ParentDir)
        && backend::is_folder_without_symlinks(path)
}

/// Gives what root has made to the owner of its folder, who would otherwise be locked out.
pub(crate) fn give_to_folder_owner(made: &Path) {
    if super::host::is_root()
        && let Some(Ok(folder)) = made.parent().map(std::fs::metadata)
        && folder.uid() != 0
    {
        let _ = std::os::unix::fs::lchown(made, Some(folder.uid()), Some(folder.gid()));
    }
}

pub(crate) fn is_executable_file(path: &Path) -> bool {
    rustix::fs::access(path, Access::EXEC_OK).is_ok() && path.is_file()
}

pub(crate) fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// Whether another process may be at the other end. Node.js gives its children sockets for pipes.
pub(crate) fn is_pipe(stream: impl AsFd) -> bool {
    rustix::fs::fstat(stream).is_ok_and(|stat| {
        matches!(FileType::from_raw_mode(stat.st_mode), FileType::Fifo | FileType::Socket)
    })
}

/// Lets a pipe buffer a megabyte. Returns false if this is a pipe that stays narrower.
pub(crate) fn widen_pipe(stream: impl AsFd) -> bool {
    let kind = rustix::fs::fstat(&stream).map(|stat| FileType::from_raw_mode(stat.st_mode));
    kind != Ok(FileType::Fifo) || backend::widen_pipe(stream.as_fd())
}

/// Whether both descriptors lead to one file or pipe.
pub(crate) fn is_same(one: impl AsFd, other: impl AsFd) -> bool {
    let both = (rustix::fs::fstat(one), rustix::fs::fstat(other));
    matches!(both, (Ok(one), Ok(other)) if (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino))
}

/// Writes all of `bytes`, also to a stream that another program has made non-blocking.
#[cfg(feature = "cli")]
pub(crate) fn write_patiently(stream: &File, mut bytes: &[u8]) -> io::Result<()> {
    use rustix::event::{PollFd, PollFlags, poll};
    use rustix::io::Errno;
    while !bytes.is_empty() {
        match rustix::io::write(stream, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(stream, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// Whether this is a pipe, socket or terminal whose other end has been closed.
#[cfg(feature = "cli")]
pub(crate) fn has_no_reader(stream: impl AsFd) -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    // macOS reports a hang-up only to one who asks for something.
    let mut stream = [PollFd::new(&stream, PollFlags::OUT)];
    poll(&mut stream, Some(&Timespec::default())).is_ok()
        && stream[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}

/// Removes a file, a link or a whole folder, unless there is none.
pub(crate) fn remove_any(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(())
        }
        Err(error) => Err(error),
    }
}
