//! The record of one thing that an actor did. Fields and variants are only ever added at the end.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};

use super::version::Version;
use crate::barrier::Caller;
use crate::repo::site::Site;
use crate::{Error, ErrorKind, printable, sys};

/// Names an operation, a plan or a checkpoint: 44 bits of milliseconds since 1970, and 20 random.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub(crate) struct Id(u64);

impl Id {
    pub(crate) fn new() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self((now.as_millis() as u64) << 20 | sys::host::random() >> 44)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(text, 16).ok().filter(|_| is_id).map(Self)
    }

    pub(crate) fn time(self) -> SystemTime {
        UNIX_EPOCH + Duration::from_millis(self.0 >> 20)
    }

    pub(crate) fn age(self) -> Duration {
        self.time().elapsed().unwrap_or_default()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// `lister` is the command that shows the ids that exist.
pub(crate) fn unknown(what: &str, id: &str, lister: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("there is no {what} `{}`", printable::text(id)),
        format!("See `interlock {lister}`."),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Kind {
    Apply,
    Sync,
    Update,
    Edit,
    /// Brings back a kept copy or a checkpoint.
    Restore,
    Undo,
    Git,
    Bulk,
    Commit,
    Checkpoint,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Change {
    pub(crate) path: Vec<u8>,
    pub(crate) before: Option<Version>,
    pub(crate) after: Option<Version>,
}

/// A further fact about an operation.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Mark {
    /// The checkpoint that was taken first.
    Checkpoint(Id),
    /// It reverted this operation.
    Undid(Id),
    /// It brought back earlier work, which stays its author's.
    Revives,
    /// The actor itself left this branch for the operation's.
    LeftBranch(Vec<u8>),
    /// It made the stash with this object id.
    Stashed(String),
    /// It left a merge, rebase or the like unfinished. The bytes tell that one from later ones.
    Began(Vec<u8>),
    /// It made the commit with this object id.
    Committed(String),
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Operation {
    pub(crate) id: Id,
    pub(crate) kind: Kind,
    pub(crate) actor: Option<String>,
    pub(crate) label: String,
    pub(crate) worktree: Vec<u8>,
    pub(crate) branch: Vec<u8>,
    pub(crate) changes: Vec<Change>,
    pub(crate) marks: Vec<Mark>,
}

impl Operation {
    pub(crate) fn new(kind: Kind, label: impl Into<String>, site: &Site, caller: &Caller) -> Self {
        Self {
            id: Id::new(),
            kind,
            actor: caller.actor.clone(),
            label: label.into(),
            worktree: site.worktree(),
            branch: site.branch(),
            changes: Vec::new(),
            marks: Vec::new(),
        }
    }
}
