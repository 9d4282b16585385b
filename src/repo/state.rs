//! Where Interlock keeps its state.
//!
//! A working tree's state is in `interlock/` in its own Git directory, so it goes when Git removes
//! that worktree. A folder outside Git has a place in the user's state directory. There is never a
//! second location: processes that disagreed on it would not see each other.
//!
//! Whoever may use the Git directory may use the state, except for the parts that hold file content
//! or command lines. Those are their owner's alone, unless `git init --shared` has given the
//! repository to a group, whose members then all have to write them.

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

/// The files and folders that hold file content or command lines.
const PRIVATE: [&str; 30] = [
    "abandoned",
    "advancing",
    "applying",
    "bases",
    "calls",
    "checkpoints",
    "content",
    "guarded",
    "keys",
    "kept",
    "landing",
    "links",
    "log",
    "log-index",
    "names",
    "news",
    "once",
    "owners",
    "plans",
    "running",
    "running-inner",
    "saves",
    "scanned",
    "scanned-folders",
    "seen",
    "sent",
    "sync",
    "traces",
    "workers",
    "workers.sqlite",
];

/// In the state of a side tree, a link to that of the repository which it takes after.
pub(crate) const ORIGIN: &str = "origin";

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

    /// One for a short while, which has nothing to do with its parent folder.
    pub(crate) fn private(folder: PathBuf) -> Self {
        Self { folder, in_git: false }
    }

    /// Itself, unless it is a side tree's.
    pub(crate) fn origin(&self) -> Self {
        let origin = fs::read_link(self.folder.join(ORIGIN));
        origin.map_or_else(|_| self.clone(), |folder| Self { folder, in_git: true })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.folder
    }

    /// Makes the folder `name` in the state, and the state itself, unless they exist.
    pub(crate) fn create_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        match folder.metadata() {
            Ok(found) if found.is_dir() => self.restrict_if_exposed(name, &found),
            _ => self
                .create()
                .and_then(|()| create_like_parent(&folder, name))
                .map_err(|error| Error::state(&self.folder, error))?,
        }
        Ok(folder)
    }

    /// Opens the file `name` to read and write, and makes it if it is missing.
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
        self.create_as(&self.folder.join(name), name, content)
    }

    fn create_as(&self, path: &Path, name: &str, content: &[u8]) -> io::Result<()> {
        self.create()?;
        let share = |file: &File| self.adopt_as(file, name);
        let file = PendingFile::write_in(&self.folder, &[content], Durability::Unsynced, share)?;
        file.create_if_absent(path).map(drop)
    }

    /// Opens the state's folder `name`, which must exist, for locks that need no write access.
    pub(crate) fn open_folder_to_lock(&self, name: &str) -> io::Result<File> {
        let folder = sys::fs::open_folder(&self.folder.join(name))?;
        if sys::range_lock::ON_FOLDERS { Ok(folder) } else { self.open_stand_in(name) }
    }

    /// Opens the empty file that takes the locks of `name` where folders cannot be locked. Only
    /// making it needs write access. It is never replaced or removed, so all lock the same one.
    pub(crate) fn open_stand_in(&self, name: &str) -> io::Result<File> {
        let path = self.folder.join(format!("{name}.lock"));
        File::open(&path).or_else(|_| {
            let made = self.create_as(&path, name, &[]);
            File::open(&path).map_err(|error| made.err().unwrap_or(error))
        })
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

    /// The same, with the bits that are right for the state's file or folder `name`.
    pub(crate) fn adopt_as(&self, file: &File, name: &str) -> io::Result<()> {
        let folder = fs::metadata(&self.folder)?;
        share_like(file, &folder, allowed_bits(name, &folder) & 0o666);
        Ok(())
    }

    /// Calls [`restrict`](Self::restrict) if `found` shows that `name` is not as private as it
    /// should be. That is how an older release left it.
    pub(crate) fn restrict_if_exposed(&self, name: &str, found: &Metadata) {
        if found.mode() & 0o077 != 0 && PRIVATE.contains(&name) {
            self.restrict();
        }
    }

    /// Takes from all private files and folders the permissions that they should not have.
    pub(crate) fn restrict(&self) {
        let Ok(folder) = fs::metadata(&self.folder) else { return };
        for name in PRIVATE {
            let (path, allowed) = (self.folder.join(name), allowed_bits(name, &folder));
            if let Ok(found) = path.symlink_metadata()
                && !found.is_symlink()
                && found.mode() & 0o077 & !allowed != 0
            {
                // Only the owner can do this, and does when it next comes by.
                let _ = fs::set_permissions(path, Permissions::from_mode(found.mode() & allowed));
            }
        }
    }

    fn create(&self) -> io::Result<()> {
        if self.in_git {
            create_like_parent(&self.folder, "")
        } else {
            sys::fs::create_private_folder(&self.folder)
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

/// The permission bits that `name` may have in the state `folder`.
fn allowed_bits(name: &str, folder: &Metadata) -> u32 {
    const GROUP_SHARED: u32 = 0o2020;
    match PRIVATE.contains(&name) {
        true if folder.mode() & GROUP_SHARED == GROUP_SHARED => 0o2770,
        true => 0o2700,
        false => 0o2777,
    }
}

fn create_like_parent(folder: &Path, name: &str) -> io::Result<()> {
    let parent = fs::metadata(folder.parent().unwrap_or(folder))?;
    match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == Io::AlreadyExists => Ok(()),
        created => {
            created?;
            let made = File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(folder)?;
            share_like(&made, &parent, allowed_bits(name, &parent));
            // What is later synced inside it must be found after a power cut.
            sys::disk::make_durable(&File::open(folder.parent().unwrap_or(folder))?)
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
