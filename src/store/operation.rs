//! The record of one thing that an actor did. Fields and variants are only ever added at the end.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::barrier::Caller;
use crate::git::{Head, ObjectId, RefName, Restaging};
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Hash, Version};
use crate::{Error, ErrorKind, printable, sys};

/// Names an operation, a plan or a checkpoint: 44 bits of milliseconds since 1970, and 20 random.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub(crate) struct Id(u64);

impl Id {
    pub(crate) fn new() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        // Counted, so that no two of one process are alike: the log reads those as one operation.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        static START: OnceLock<u64> = OnceLock::new();
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let low = START.get_or_init(sys::host::random).wrapping_add(count) & 0xf_ffff;
        Self((now.as_millis() as u64) << 20 | low)
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let is_id = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        u64::from_str_radix(text, 16).ok().filter(|_| is_id).map(Self)
    }

    /// The least id that can be made at `time`.
    pub(crate) fn first_at(time: SystemTime) -> Self {
        let millis = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self((millis.min(u128::from(u64::MAX >> 20)) as u64) << 20)
    }

    /// Always the same for a thing that was made at `time` and has this `name`.
    pub(crate) fn derived(time: SystemTime, name: &[u8]) -> Self {
        let [first, second, third, ..] = *blake3::hash(name).as_bytes();
        Self(Self::first_at(time).0 | u64::from(u32::from_le_bytes([first, second, third, 0]) >> 4))
    }

    /// Whether it may be one that [`first_at`](Self::first_at) has made.
    pub(crate) fn is_only_a_time(self) -> bool {
        self == Self::first_at(self.time())
    }

    pub(crate) fn number(self) -> u64 {
        self.0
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
    /// Brings a checkout's files up to a branch that is being advanced.
    Land,
    /// A worker begins. Whatever was done under its name before was someone else's doing.
    Start,
    /// Stands in for a dropped operation, at which a reader of the log has stopped.
    Dropped,
    /// Takes back a Git command that was never logged, so it changes no owner.
    Rollback,
    /// Changes that were found beside an agent's command, and have no known author. It is there to
    /// be undone, and changes no owner.
    Found,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Change {
    pub(crate) path: Vec<u8>,
    pub(crate) before: Option<Version>,
    pub(crate) after: Option<Version>,
}

impl Kind {
    pub(crate) fn code(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Sync => "sync",
            Self::Update => "update",
            Self::Edit => "edit",
            Self::Restore => "restore",
            Self::Undo => "undo",
            Self::Git => "git",
            Self::Bulk => "bulk",
            Self::Commit => "commit",
            Self::Checkpoint => "checkpoint",
            Self::Land => "land",
            Self::Start => "start",
            Self::Dropped => "dropped",
            Self::Rollback => "rollback",
            Self::Found => "found",
        }
    }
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
    /// The actor itself chose the operation's branch.
    Switched,
    /// It made the stash with this object id.
    Stashed(ObjectId),
    /// It left a merge, rebase or the like unfinished. The bytes tell that one from later ones.
    Began(Vec<u8>),
    /// It made the commit with this object id.
    Committed(ObjectId),
    /// It changed these entries of Git's index.
    Restaged(Vec<Restaging>),
    /// Its worktree is new. Earlier operations in one of that name were done elsewhere.
    NewWorktree,
    /// It made the commit `new` in the place of `old`, whose author it keeps.
    Rebased { old: ObjectId, new: ObjectId },
    /// It belongs to this shell command, whose changes may be found in several parts.
    PartOf(Id),
    /// Its changes of these paths are only likely its actor's. They are sorted.
    Likely(Vec<Vec<u8>>),
    /// An agent's edit tool made it, on lines that the agent has read.
    Deliberate,
    /// It did this to work that was not its actor's, which both sides are to be told.
    Took(Vec<Taking>),
    /// It brought back others' files that this shell command had deleted.
    PutBack(Id),
    /// It is a landing, or it took back a landing or a commit.
    Moved(Move),
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Move {
    pub(crate) branch: RefName,
    pub(crate) old: ObjectId,
    pub(crate) new: ObjectId,
    /// Who asked for it. The operation has no actor, since the lines are not that one's.
    pub(crate) by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Taking {
    /// `None` is the user.
    pub(crate) from: Option<String>,
    pub(crate) how: How,
    pub(crate) path: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub(crate) enum How {
    Overwrote,
    /// Or emptied.
    Deleted,
    /// With Git, or by a restore.
    Discarded,
    Committed,
    BrokeClaim,
    /// It destroyed what was too large to keep.
    Unsaved,
}

impl How {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Discarded => "discarded",
            Self::Committed => "committed",
            Self::Overwrote | Self::BrokeClaim | Self::Unsaved => "replaced",
        }
    }
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Operation {
    pub(crate) id: Id,
    pub(crate) kind: Kind,
    pub(crate) actor: Option<String>,
    pub(crate) label: String,
    pub(crate) worktree: Vec<u8>,
    pub(crate) branch: Head,
    pub(crate) changes: Vec<Change>,
    pub(crate) marks: Vec<Mark>,
}

impl Operation {
    pub(crate) fn new(
        kind: Kind,
        label: impl Into<String>,
        repo: &RepoPaths,
        caller: &Caller,
    ) -> Self {
        Self {
            id: Id::new(),
            kind,
            actor: caller.actor.clone(),
            label: label.into(),
            worktree: repo.worktree(),
            branch: Head::of(repo),
            changes: Vec::new(),
            marks: Vec::new(),
        }
    }

    pub(super) fn dropped(id: Id) -> Self {
        Self {
            id,
            kind: Kind::Dropped,
            actor: None,
            label: String::new(),
            worktree: Vec::new(),
            branch: Head::detached(),
            changes: Vec::new(),
            marks: Vec::new(),
        }
    }

    pub(crate) fn checkpoint(&self) -> Option<Id> {
        self.marks
            .iter()
            .find_map(|mark| if let Mark::Checkpoint(id) = mark { Some(*id) } else { None })
    }

    /// The shell command that it belongs to.
    pub(crate) fn command(&self) -> Option<Id> {
        self.marks
            .iter()
            .find_map(|mark| if let Mark::PartOf(id) = mark { Some(*id) } else { None })
    }

    pub(crate) fn commit(&self) -> Option<&ObjectId> {
        self.marks
            .iter()
            .find_map(|mark| if let Mark::Committed(id) = mark { Some(id) } else { None })
    }

    pub(crate) fn moved(&self) -> Option<&Move> {
        self.marks
            .iter()
            .find_map(|mark| if let Mark::Moved(moved) = mark { Some(moved) } else { None })
    }

    /// Its actor, or whoever asked for the landing that it is.
    pub(crate) fn doer(&self) -> Option<&str> {
        self.actor.as_deref().or_else(|| self.moved()?.by.as_deref())
    }

    /// The operations that it reverted.
    pub(crate) fn undone(&self) -> impl Iterator<Item = Id> {
        self.marks
            .iter()
            .filter_map(|mark| if let Mark::Undid(id) = mark { Some(*id) } else { None })
    }

    pub(crate) fn takings(&self) -> impl Iterator<Item = &Taking> {
        self.marks.iter().flat_map(|mark| if let Mark::Took(all) = mark { &all[..] } else { &[] })
    }

    pub(crate) fn restagings(&self) -> &[Restaging] {
        let found = self.marks.iter().find_map(|mark| {
            if let Mark::Restaged(changes) = mark { Some(&changes[..]) } else { None }
        });
        found.unwrap_or_default()
    }

    /// All the content that undoing it, or undoing that, may need.
    pub(crate) fn content(&self) -> impl Iterator<Item = Hash> {
        let staged = self
            .restagings()
            .iter()
            .flat_map(|change| change.before.iter().chain(&change.after))
            .map(|entry| entry.saved);
        self.changes
            .iter()
            .flat_map(|change| [change.before, change.after])
            .chain(staged)
            .flatten()
            .map(|version| version.hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_one_process_all_differ() {
        let ids: std::collections::HashSet<Id> = (0..100_000).map(|_| Id::new()).collect();
        assert_eq!(ids.len(), 100_000);
    }
}
