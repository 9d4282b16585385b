//! Where Interlock keeps its state.
//!
//! A working tree's state is in `interlock/` in its own Git directory, so it goes when Git removes
//! that worktree. A folder outside Git has a place in the user's state directory. There is never a
//! second location: processes that disagreed on it would not see each other.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{
    DirBuilderExt as _, MetadataExt as _, OpenOptionsExt as _, PermissionsExt as _,
};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::discover::Root;
use crate::sys::{self, Durability, PendingFile};
use crate::{Error, ErrorKind, Result};

/// A state folder, which may not exist yet.
#[derive(Clone, Debug)]
pub(crate) struct State {
    folder: PathBuf,
    in_git: bool,
}

impl State {
    pub(crate) fn of(root: &Root) -> Result<Self> {
        match root.git_dir()? {
            Some(git_dir) => Ok(Self::in_git_dir(&git_dir)),
            None => {
                let folders = user_folder("XDG_STATE_HOME", ".local/state")?.join("folders");
                Ok(Self { folder: folders.join(folder_key(&root.path)?), in_git: false })
            }
        }
    }

    pub(crate) fn in_git_dir(git_dir: &Path) -> Self {
        Self { folder: git_dir.join("interlock"), in_git: true }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder
    }

    /// Makes the folder `name` in the state, and the state itself, unless they exist.
    pub(crate) fn create_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        if !folder.is_dir() {
            self.create()
                .and_then(|()| create_like_parent(&folder))
                .map_err(|error| Error::state(&self.folder, error))?;
        }
        Ok(folder)
    }

    /// Opens the file `name` to read and write. A new one is for whoever may use the state folder.
    pub(crate) fn open(&self, name: &str) -> Result<File> {
        let path = self.folder.join(name);
        let open = || File::options().read(true).write(true).open(&path);
        let opened = match open() {
            Err(error) if error.kind() == Io::NotFound => {
                self.create_file(name, &[]).and_then(|()| open())
            }
            other => other,
        };
        opened.map_err(|error| Error::state(&self.folder, error))
    }

    /// Makes the file `name` with all of `content` at once, unless it exists.
    pub(crate) fn create_file(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.create()?;
        let share = |file: &File| self.adopt(file, 0o666);
        let file = PendingFile::write_in(&self.folder, &[content], Durability::Unsynced, share)?;
        file.create_if_absent(&self.folder.join(name)).map(drop)
    }

    /// Opens the file `name`, which only its first user and root may read.
    pub(crate) fn open_private(&self, name: &str) -> io::Result<File> {
        let path = self.folder.join(name);
        let mut options = File::options();
        match options.read(true).write(true).mode(0o600).open(&path) {
            Err(error) if error.kind() == Io::NotFound => {
                self.create()?;
                let file = options.create(true).open(&path)?;
                share_like(&file, &fs::metadata(&self.folder)?, 0o600);
                Ok(file)
            }
            other => other,
        }
    }

    /// Gives a new `file` the state's owner, and those of its permission bits that are in `bits`.
    pub(crate) fn adopt(&self, file: &File, bits: u32) -> io::Result<()> {
        fs::metadata(&self.folder).map(|folder| share_like(file, &folder, bits))
    }

    fn create(&self) -> io::Result<()> {
        if self.in_git {
            create_like_parent(&self.folder)
        } else {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)
        }
    }
}

/// Interlock's folder in the user's base directory named by `variable`.
pub(crate) fn user_folder(variable: &str, under_home: &str) -> Result<PathBuf> {
    let absolute =
        |name: &str| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = absolute(variable).or_else(|| Some(std::env::home_dir()?.join(under_home)));
    let base = base.ok_or_else(|| {
        Error::new(
            ErrorKind::ReadOnly,
            "this user has no home folder",
            format!("Set {variable} to a writable folder."),
        )
    })?;
    Ok(base.join("interlock"))
}

/// Follows a folder through renames, and is new for a folder re-created at the same path.
fn folder_key(folder: &Path) -> Result<String> {
    let metadata = fs::metadata(folder).map_err(|error| Error::lookup(folder, error))?;
    let mut key = blake3::Hasher::new();
    match birth(&metadata) {
        Some(born) => key.update(&metadata.ino().to_le_bytes()).update(&born.to_le_bytes()),
        None => key.update(folder.as_os_str().as_bytes()),
    };
    Ok(key.finalize().to_hex()[..32].to_owned())
}

/// Nanoseconds from 1970 to the file's creation, where the disk records it.
pub(crate) fn birth(metadata: &Metadata) -> Option<u128> {
    Some(metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?.as_nanos())
}

fn create_like_parent(folder: &Path) -> io::Result<()> {
    let parent = fs::metadata(folder.parent().unwrap_or(folder))?;
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == Io::AlreadyExists => Ok(()),
        created => {
            created?;
            let made = File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(folder)?;
            share_like(&made, &parent, 0o2777);
            // What is later synced inside it must be found after a power cut.
            File::open(folder.parent().unwrap_or(folder))?.sync_all()
        }
    }
}

/// Gives `file` the owner and mode of its folder, so that a visit by root or a strict umask does
/// not lock the repository's users out. Some disks have neither.
fn share_like(file: &File, folder: &Metadata, bits: u32) {
    if sys::host::is_root() {
        let _ = std::os::unix::fs::fchown(file, Some(folder.uid()), Some(folder.gid()));
    }
    let _ = file.set_permissions(Permissions::from_mode((folder.mode() | 0o700) & bits));
}
