//! The interface through which a patch sees files.

use crate::Result;
use crate::apply::splice::{Opened, Splice};
use crate::git::RepoPath;
use crate::git::convert::Conversion;
use crate::repo::entry::Entry;

/// The files that a patch reads, and a place for what it makes of them.
pub(crate) trait Workspace {
    type LargeFile: std::io::Read;

    /// The file as it was before this patch, even if it has since been put or removed.
    fn original(&mut self, path: &RepoPath) -> Result<Option<Entry>>;

    /// The file as this patch has left it so far. A folder whose files were all removed is `None`,
    /// and so is a path below a removed file.
    fn current(&mut self, path: &RepoPath) -> Result<Option<Entry>>;

    /// Works like [`current`](Self::current), except that a large file may be left to be read in
    /// pieces.
    fn open(&mut self, path: &RepoPath) -> Result<Opened<Self::LargeFile>>;

    /// Changes a file from [`open`](Self::open) that has been read to its end.
    fn splice(&mut self, path: &RepoPath, old: Self::LargeFile, splices: &[Splice]) -> Result<()>;

    /// Gives a file its new content. `origin` is the file that it was renamed from.
    fn put(&mut self, path: &RepoPath, entry: Entry, origin: Option<&RepoPath>) -> Result<()>;

    /// Removes a file. The source of a rename is removed before it is read, so it may turn out not
    /// to exist.
    fn remove(&mut self, path: &RepoPath) -> Result<()>;

    /// A blob from Git's object store, by an id of 4 to 64 lower-case hex digits.
    fn base(&mut self, blob_id: &str) -> Option<Vec<u8>>;

    fn conversion(&mut self, path: &RepoPath) -> Result<Conversion>;

    /// Whether a link is a link on disk. If not, it is a file that holds the link's target.
    fn has_symlinks(&self) -> Result<bool> {
        Ok(true)
    }
}
