//! Git's names for objects and refs. Both are stored as their bare text.

use std::ops::Deref;
use std::{fmt, io};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::printable;

/// An object's full id, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct ObjectId(String);

impl ObjectId {
    /// From a word or a line that Git has printed.
    pub(super) fn printed(word: &[u8]) -> Self {
        Self(String::from_utf8_lossy(word.trim_ascii()).into_owned())
    }

    /// From the text of a ref's file, if that is the id of an object.
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let word = text.trim_ascii();
        let is_id = matches!(word.len(), 40 | 64) && word.iter().all(u8::is_ascii_hexdigit);
        (is_id && word.iter().any(|&digit| digit != b'0')).then(|| Self::printed(word))
    }

    /// From output that has one id a line.
    pub(super) fn each_line(output: &[u8]) -> Vec<Self> {
        output.split_inclusive(|&byte| byte == b'\n').map(Self::printed).collect()
    }

    /// The id that stands for no object, in the same hash format as this one.
    pub(super) fn zero(&self) -> Self {
        Self("0".repeat(self.0.len()))
    }

    /// For a stored field in which the empty text stands for no id.
    pub(crate) fn write_or_empty(id: &Option<Self>, writer: &mut impl io::Write) -> io::Result<()> {
        id.as_ref().map_or("", Self::as_str).serialize(writer)
    }

    pub(crate) fn read_or_empty(reader: &mut impl io::Read) -> io::Result<Option<Self>> {
        Self::deserialize_reader(reader).map(|id| Some(id).filter(|id| !id.0.is_empty()))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

impl AsRef<[u8]> for ObjectId {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

/// A precision abbreviates it.
impl fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

/// A ref's full name, such as `refs/heads/main` or `HEAD`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct RefName(Vec<u8>);

const BRANCHES: &[u8] = b"refs/heads/";
const REMOTES: &[u8] = b"refs/remotes/";

impl RefName {
    pub(super) fn printed(name: &[u8]) -> Self {
        Self(name.to_vec())
    }

    pub(crate) fn head() -> Self {
        Self::printed(b"HEAD")
    }

    pub(crate) fn stash() -> Self {
        Self::printed(b"refs/stash")
    }

    /// The branch with this short or full name.
    pub(crate) fn branch(name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        Self([BRANCHES, name.strip_prefix(BRANCHES).unwrap_or(name)].concat())
    }

    pub(crate) fn tag(name: &[u8]) -> Self {
        Self([b"refs/tags/", name].concat())
    }

    /// The ref that tracks this branch of `remote`.
    pub(crate) fn in_remote(&self, remote: &[u8]) -> Self {
        Self([REMOTES, remote, b"/", self.short()].concat())
    }

    /// For a remote-tracking ref, the branch that it stands for.
    #[cfg(feature = "cli")]
    pub(crate) fn tracked_branch(&self) -> Option<Self> {
        let name = self.0.strip_prefix(REMOTES)?.splitn(2, |&byte| byte == b'/').nth(1)?;
        Some(Self([BRANCHES, name].concat()))
    }

    pub(crate) fn is_branch(&self) -> bool {
        self.0.starts_with(BRANCHES)
    }

    pub(crate) fn is_tag(&self) -> bool {
        self.0.starts_with(b"refs/tags/")
    }

    pub(crate) fn is_stash(&self) -> bool {
        self.0 == b"refs/stash"
    }

    pub(crate) fn is_notes(&self) -> bool {
        self.starts_with(b"refs/notes/")
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.0.starts_with(REMOTES) || self.0.starts_with(b"refs/prefetch/")
    }

    /// Whether it is the HEAD of this worktree or of another.
    pub(crate) fn is_a_head(&self) -> bool {
        !self.0.starts_with(b"refs/")
    }

    /// Whether Git would accept the name.
    pub(crate) fn is_valid(&self) -> bool {
        gix_validate::reference::name(self.0[..].into()).is_ok()
    }

    /// A branch's name as users type it. Any other ref keeps its full name.
    pub(crate) fn short(&self) -> &[u8] {
        self.0.strip_prefix(BRANCHES).unwrap_or(&self.0)
    }
}

impl Deref for RefName {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for RefName {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for RefName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&printable::text(self))
    }
}
