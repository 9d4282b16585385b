//! File system calls that `std` lacks.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd as _};
use std::os::unix::fs::MetadataExt as _;
use std::path::{Component, Path};

use rustix::fs::{Access, CWD, FileType, Mode, OFlags, ResolveFlags};

/// Opens a folder so that locks can be placed on it. Needs no write access.
pub(crate) fn open_folder(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

/// Whether a folder of `PATH` has a program of this name.
pub(crate) fn is_on_path(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| is_executable_file(&folder.join(name)))
}

/// A nameless file with this content, to be read from its start.
pub(crate) fn in_memory(content: &[u8]) -> io::Result<File> {
    let file = File::from(rustix::fs::memfd_create(c"input", rustix::fs::MemfdFlags::CLOEXEC)?);
    std::os::unix::fs::FileExt::write_all_at(&file, content, 0).map(|()| file)
}

/// Whether the absolute `path` is a folder that is spelled without symlinks or `..`. It takes one
/// walk of the path, where `realpath` takes one for each component.
pub(crate) fn is_physical_folder(path: &Path) -> bool {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    path.components().all(|part| part != Component::ParentDir)
        && rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

/// The number that tells apart the files that have had one inode number, where the disk has it.
pub(crate) fn generation(file: &File) -> Option<u64> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most a `long`.
    let status =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut generation) };
    (status == 0).then_some(generation as u64)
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

/// Lets a pipe buffer as much as an ordinary user may ask for. Other streams stay as they are.
pub(crate) fn widen_pipe(stream: impl AsFd) {
    const WIDEST: usize = 1 << 20;
    if rustix::pipe::fcntl_getpipe_size(&stream).is_ok_and(|size| size < WIDEST) {
        let _ = rustix::pipe::fcntl_setpipe_size(&stream, WIDEST);
    }
}

/// The kind of file system, if it is one whose locks may not reach other machines.
pub(crate) fn remote_file_system(path: &Path) -> Option<&'static str> {
    match rustix::fs::statfs(path).ok()?.f_type as u32 {
        0x6969 => Some("NFS"),
        0x517b | 0xfe53_4d42 | 0xff53_4d42 => Some("SMB"),
        0x0102_1997 => Some("9P"),
        0x00c3_6400 => Some("Ceph"),
        0x6573_5546 => Some("FUSE"),
        _ => None,
    }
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
    let mut stream = [PollFd::new(&stream, PollFlags::empty())];
    poll(&mut stream, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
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
