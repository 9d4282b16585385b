//! What a change did, and the keys under which that is remembered.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;
use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use super::journal::{Draft, Effect};
use crate::git::FileStat;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Hash;
use crate::store::frame;
use crate::store::operation::{Change, Id};
use crate::{Error, ErrorKind, Result, printable};

/// What one change did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// Names the change in the history, and starts the ids of its kept copies.
    pub id: String,
    /// The files that changed, in the order of their paths.
    pub files: Vec<FileChange>,
    /// Whether this is an earlier call's receipt, found by its key.
    pub repeated: bool,
}

/// What happened to one file. A rename is a deletion and an addition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the checkout's top.
    pub path: PathBuf,
    /// How it changed.
    pub action: Action,
    /// The BLAKE3 hash of the new content, in hexadecimal, as JSON edits expect it.
    pub hash: Option<String>,
}

/// How a file changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum Action {
    /// It did not exist.
    Added,
    /// Its content, mode or type changed.
    Modified,
    /// It no longer exists.
    Deleted,
}

impl Action {
    /// The `action` in the command's JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Modified => "modified",
            Self::Deleted => "deleted",
        }
    }
}

impl FileChange {
    /// One between commits, which has no hash.
    pub(crate) fn in_git(FileStat { path, status, .. }: FileStat) -> Self {
        let action = match status {
            b'A' => Action::Added,
            b'D' => Action::Deleted,
            _ => Action::Modified,
        };
        Self { path: path.as_path().to_owned(), action, hash: None }
    }

    pub(crate) fn list(changes: Vec<Change>) -> Vec<Self> {
        let one = |Change { path, before, after }| {
            let action = match (before, after) {
                (None, _) => Action::Added,
                (_, None) => Action::Deleted,
                _ => Action::Modified,
            };
            Self {
                path: OsString::from_vec(path).into(),
                action,
                hash: after.map(|after| after.hex()),
            }
        };
        changes.into_iter().map(one).collect()
    }
}

impl Receipt {
    pub(crate) fn new(id: Id, changes: Vec<Change>) -> Self {
        Self { id: id.to_string(), files: FileChange::list(changes), repeated: false }
    }
}

pub(crate) const KEYS: &str = "keys";

/// An idempotency key. Its file is installed by the change's own journal, so both happen or neither.
pub(super) struct Key<'a> {
    text: &'a str,
    file: String,
    payload: Hash,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Use {
    payload: Hash,
    id: Id,
    changes: Vec<Change>,
}

impl<'a> Key<'a> {
    pub(super) fn new(text: &'a str, payload: blake3::Hash) -> Self {
        Self {
            text,
            file: format!("{KEYS}/{}", blake3::hash(text.as_bytes())),
            payload: payload.into(),
        }
    }

    pub(super) fn lock_name(&self) -> Vec<u8> {
        [b"\0", self.file.as_bytes()].concat()
    }

    pub(super) fn earlier_receipt(&self, repo: &RepoPaths) -> Result<Option<Receipt>> {
        match frame::load::<Use>(&repo.own.path().join(&self.file))? {
            Some(earlier) if earlier.payload != self.payload => {
                let message = format!(
                    "the key `{}` was used for another change, {}",
                    printable::text(self.text),
                    earlier.id
                );
                Err(Error::new(ErrorKind::Invalid, message, "Give each change a key of its own."))
            }
            earlier => Ok(earlier.map(|earlier| Receipt {
                repeated: true,
                ..Receipt::new(earlier.id, earlier.changes)
            })),
        }
    }

    pub(super) fn record_in(&self, draft: &mut Draft<'_>) -> Result<()> {
        let record = Use { payload: self.payload, id: draft.id(), changes: draft.changes() };
        draft.install(self.file.clone(), &record)
    }
}

impl Draft<'_> {
    /// Saves `record` at this path in the working tree's state, exactly if the draft is committed.
    pub(super) fn install(&mut self, name: String, record: &impl BorshSerialize) -> Result<()> {
        let content =
            frame::encode(record).map_err(|error| Error::io("encode", name.as_ref(), error))?;
        self.also(Effect::Install(name), content);
        Ok(())
    }
}
