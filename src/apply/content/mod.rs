//! What a file is: its path, its bytes, and how Git's settings spell them on disk.

mod splice;

pub(crate) use crate::git::RepoPath as RelPath;
pub(super) use crate::git::blob;
pub(crate) use crate::git::convert::Conversion;
pub(super) use crate::git::convert::{encoding, lines};
pub(crate) use crate::repo::entry::{Entry, Kind, is_binary};
pub(crate) use splice::{Opened, Splice, Spliced};
