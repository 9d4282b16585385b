//! Finds the chain of checkouts that a path belongs to.
//!
//! Only the disk decides. Git's environment variables do not, or two processes could disagree
//! about which folder to lock.

use std::ffi::OsStr;
use std::io::{self, ErrorKind as Io};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Component, Path, PathBuf};
use std::{fs, mem};

use super::spelling;
use crate::{Error, Result, sys};

/// The top folder of one checkout.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Root {
    /// Absolute, without symlinks, and spelled as the disk lists it.
    pub(crate) path: PathBuf,
    marker: Option<Marker>,
}

/// What `.git` is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Marker {
    Folder,
    Pointer,
}

impl Root {
    /// The checkout whose top is `folder`, be it in Git or not.
    pub(crate) fn at(folder: &Path) -> Result<Self> {
        let marker = marker_in(folder, &mut PathBuf::new());
        Ok(Self {
            path: folder.to_owned(),
            marker: marker.map_err(|error| Error::lookup(folder, error))?,
        })
    }

    pub(crate) fn is_git(&self) -> bool {
        self.marker.is_some()
    }

    /// The Git directory of this working tree alone. `None` outside Git.
    pub(crate) fn git_dir(&self) -> Result<Option<PathBuf>> {
        let dot_git = self.path.join(".git");
        match self.marker {
            None => Ok(None),
            Some(Marker::Folder) => Ok(Some(dot_git)),
            Some(Marker::Pointer) => {
                let target = read_pointer(&dot_git, b"gitdir: ")
                    .map_err(|error| Error::lookup(&dot_git, error))?;
                let git_dir = self.path.join(target);
                Ok(Some(spelling::respelled(&git_dir).unwrap_or(git_dir)))
            }
        }
    }

    /// The Git directory that all worktrees of the repository share.
    pub(crate) fn common_dir(&self) -> Result<Option<PathBuf>> {
        Ok(self.git_dir()?.map(|git_dir| common_dir_of(&git_dir)))
    }
}

pub(crate) fn common_dir_of(git_dir: &Path) -> PathBuf {
    match read_pointer(&git_dir.join("commondir"), b"") {
        Ok(target) => git_dir.join(target),
        Err(_) => git_dir.to_owned(),
    }
}

/// Reads one of Git's files that hold a single path.
pub(crate) fn read_pointer(file: &Path, prefix: &[u8]) -> io::Result<PathBuf> {
    if !fs::metadata(file)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let content = fs::read(file)?;
    let mut target = content
        .strip_prefix(prefix)
        .ok_or_else(|| io::Error::other("it does not name a Git directory"))?;
    while let [rest @ .., b'\n' | b'\r'] = target {
        target = rest;
    }
    Ok(OsStr::from_bytes(target).into())
}

/// A checkout and every checkout that encloses it, outermost first. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chain(Vec<Root>);

impl Chain {
    /// The chain that `path` is in, or would be in once created.
    pub(crate) fn find(path: &Path) -> Result<Self> {
        Self::find_if_any(path)?.ok_or_else(|| Error::lookup(path, io::Error::from(Io::NotFound)))
    }

    /// `None` for a path that does not exist and would be in no repository.
    pub(crate) fn find_if_any(path: &Path) -> Result<Option<Self>> {
        let (folder, exists) = nearest_folder(path).map_err(|error| Error::lookup(path, error))?;
        let mut roots = Vec::new();
        let mut probe = PathBuf::with_capacity(folder.as_os_str().len() + 16);
        for ancestor in folder.ancestors() {
            if let Some(marker) =
                marker_in(ancestor, &mut probe).map_err(|error| Error::lookup(ancestor, error))?
            {
                roots.push(Root { path: ancestor.to_owned(), marker: Some(marker) });
            }
        }
        roots.reverse();
        if roots.is_empty() && exists {
            roots.push(Root { path: folder, marker: None });
        }
        Ok((!roots.is_empty()).then_some(Self(roots)))
    }

    pub(crate) fn roots(&self) -> &[Root] {
        &self.0
    }

    /// The innermost checkout: the one that was asked for.
    pub(crate) fn own(&self) -> &Root {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|root| root.path.clone()).collect()
    }
}

/// Physical identity. Unique only among files that exist or are open.
pub(crate) fn identity(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Whether `folder` is the top of a checkout. Where that cannot be told, it may be.
pub(crate) fn is_checkout_top(folder: &Path) -> bool {
    folder.is_dir() && !matches!(marker_in(folder, &mut PathBuf::new()), Ok(None))
}

/// Whether `folder` has what Git asks of its own directory.
pub(crate) fn is_git_dir(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).exists();
    has("HEAD") && ((has("objects") && has("refs")) || has("commondir"))
}

/// The one file that every Git directory has, if `folder` has it.
pub(super) fn head_in(folder: &Path) -> Option<PathBuf> {
    Some(folder.join("HEAD")).filter(|head| head.is_file())
}

fn marker_in(folder: &Path, probe: &mut PathBuf) -> io::Result<Option<Marker>> {
    probe.clear();
    probe.push(folder);
    // One call tells a likely repository, a pointer file and an empty or missing `.git` apart.
    probe.push(".git/HEAD");
    match fs::symlink_metadata(&probe).map_err(|error| (error.kind(), error)) {
        Ok(_) => {
            let mut has = |name: &str| {
                probe.set_file_name(name);
                probe.exists()
            };
            // Git too passes over a `.git` folder that lacks these.
            Ok(((has("objects") && has("refs")) || has("commondir")).then_some(Marker::Folder))
        }
        Err((Io::NotFound, _)) => Ok(None),
        Err((Io::NotADirectory, _)) => Ok(Some(Marker::Pointer)),
        // Someone else's private repository, unless `folder` itself is closed to us.
        Err((Io::PermissionDenied, _)) => {
            fs::symlink_metadata(folder.join(".git")).map(|_| Some(Marker::Folder))
        }
        Err((_, error)) => Err(error),
    }
}

/// The physical folder that is or holds `path`, and whether `path` exists.
fn nearest_folder(path: &Path) -> io::Result<(PathBuf, bool)> {
    let path = std::path::absolute(path)?;
    if sys::fs::is_physical_folder(&path) {
        return Ok((
            spelling::respelled(&path).unwrap_or_else(|| path.components().collect()),
            true,
        ));
    }
    let resolved = resolve(&path)?;
    let exists = resolved.exists();
    let folder = resolved.ancestors().find(|ancestor| ancestor.is_dir()).unwrap_or(Path::new("/"));
    Ok((folder.to_owned(), exists))
}

/// Where the absolute `path` leads, spelled as the disk lists it.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    follow_links(path).map(spelling::as_listed)
}

/// The same, but a symlink at `path` stands for itself.
pub(crate) fn resolve_folders(path: &Path) -> Option<PathBuf> {
    Some(spelling::as_listed(follow_links(path.parent()?).ok()?.join(path.file_name()?)))
}

/// The absolute `path` without symlinks. Unlike `realpath`, it follows symlinks to missing files and
/// keeps a missing tail.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut rest = path.to_owned();
    let mut resolved = PathBuf::new();
    'links: for _ in 0..=MOST_LINKS {
        let pending = mem::take(&mut rest);
        let mut parts = pending.components();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => {
                    resolved.pop();
                    continue;
                }
                _ => resolved.push(part),
            }
            match fs::read_link(&resolved) {
                Ok(target) => {
                    resolved.pop();
                    rest = target.join(parts.as_path());
                    continue 'links;
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        Io::InvalidInput | Io::NotFound | Io::NotADirectory
                    ) => {}
                Err(error) => return Err(error),
            }
        }
        return Ok(resolved);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// Gives `top` the least that makes it the top of a checkout.
#[cfg(test)]
pub(crate) fn init_for_test(top: &Path) {
    fs::create_dir_all(top.join(".git/objects")).unwrap();
    fs::create_dir_all(top.join(".git/refs")).unwrap();
    fs::write(top.join(".git/HEAD"), "ref: refs/heads/main\n").unwrap();
}
