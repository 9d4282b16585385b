//! Paths that stay inside a checkout, judged by their spelling alone.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::fmt;
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use gix_validate::path::component;

use crate::{Error, ErrorKind, Result, printable};

const MAX_PATH_BYTES: usize = 4095;

/// A path below a checkout's top, with no empty, `.`, `..` or `.git` component.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct RepoPath(Box<[u8]>);

impl RepoPath {
    /// Cleans a path that is relative to the top, or refuses it as `invalid`.
    pub(crate) fn new(path: impl AsRef<[u8]>) -> Result<Self> {
        Self::under(b"", path.as_ref())
    }

    /// Like [`new`](Self::new), for a path that is relative to `folder`.
    pub(crate) fn under(folder: &[u8], path: &[u8]) -> Result<Self> {
        let refuse = |reason| Err(Self::refusal(path, reason));
        if path.len() > MAX_PATH_BYTES {
            return Err(Self::refusal(&path[..80], "is longer than 4095 bytes"));
        }
        if path.contains(&0) {
            return refuse("holds a NUL byte");
        }
        if path.starts_with(b"/") {
            return refuse("is outside the checkout");
        }
        if matches!(components(path).next_back(), Some(b"" | b"." | b"..")) {
            return refuse("does not name a file");
        }
        let mut clean = Vec::with_capacity(folder.len() + path.len() + 1);
        for name in components(folder).chain(components(path)) {
            match name {
                b"" | b"." => {}
                b".." if clean.is_empty() => return refuse("is outside the checkout"),
                b".." => clean.truncate(memchr::memrchr(b'/', &clean).unwrap_or(0)),
                _ if spells_dot_git(name) => return refuse("enters .git"),
                _ => {
                    if !clean.is_empty() {
                        clean.push(b'/');
                    }
                    clean.extend_from_slice(name);
                }
            }
        }
        Ok(Self(clean.into()))
    }

    /// A path that Git has listed or that Interlock has recorded. It is not checked: it may be in a
    /// nested repository's `.git`, and a folder's may end in a slash.
    pub(crate) fn recorded(path: &[u8]) -> Self {
        Self(path.into())
    }

    fn refusal(path: &[u8], reason: &str) -> Error {
        Error::new(
            ErrorKind::Invalid,
            format!("the path \"{}\" {reason}", printable::text(path)),
            "Name a file inside the checkout and outside .git.",
        )
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl Deref for RepoPath {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for RepoPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Borrow<[u8]> for RepoPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

/// Whether `path` is `folder` or is below it. Everything is below the empty path.
pub(crate) fn is_within(path: &[u8], folder: &[u8]) -> bool {
    let folder = folder.strip_suffix(b"/").unwrap_or(folder);
    folder.is_empty()
        || path
            .strip_prefix(folder)
            .is_some_and(|rest| rest.first().is_none_or(|&next| next == b'/'))
}

/// The pathspec for this path, in which no character is a wildcard.
pub(crate) fn literal_pathspec(path: &[u8]) -> Vec<u8> {
    [b":(literal)", path].concat()
}

fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/')
}

/// A disk mounted from Windows or macOS has more spellings, and may split at a backslash.
fn spells_dot_git(name: &[u8]) -> bool {
    let options =
        component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    name.split(|&byte| byte == b'\\').any(|piece| {
        let verdict = component(piece.into(), None, options);
        matches!(verdict, Err(component::Error::DotGitDir))
    })
}

/// Safe to show in a terminal.
impl fmt::Display for RepoPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&printable::text(&self.0))
    }
}

impl fmt::Debug for RepoPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "\"{self}\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_cleaned() {
        assert_eq!(RepoPath::new("./a//b/../c").unwrap().as_bytes(), b"a/c");
        assert_eq!(RepoPath::under(b"x/y/", b"../z").unwrap().as_bytes(), b"x/z");
        for name in [&b".github/a"[..], b".gitignore", b"a.git", b"\xe9:\\aux"] {
            assert_eq!(RepoPath::new(name).unwrap().as_bytes(), name);
        }
    }

    #[test]
    fn paths_that_leave_or_enter_git_are_invalid() {
        let long = "a/".repeat(3000) + "a";
        let outside = ["", ".", "a/", "a/..", "../a", "a/../../b", "/a", "a\0", &long];
        let git = [".git", "a/.GiT/b", "GIT~1/b", ".git ./b", ".git:x/b"];
        let disguised = [".g\u{200c}it/b", "a\\.git\\b", ".git/../a"];
        for path in outside.iter().chain(&git).chain(&disguised) {
            let error = RepoPath::new(path).expect_err(path);
            assert_eq!(error.kind(), ErrorKind::Invalid);
        }
    }
}
