//! What is stored about one file. Fields and variants are only ever added at the end.

use std::collections::{BTreeMap, BTreeSet};

use borsh::{BorshDeserialize, BorshSerialize};

use super::deferred::Deferred;
use super::difference::{Content, Difference, File, text};
use super::weave::{OwnerId, StoredWeave};
use crate::git::{Head, IndexEntry};
use crate::repo::version::{Hash, Version};
use crate::store::operation::Id;

#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Record {
    /// As of the last step that was folded in. `None` where the file was then as in HEAD.
    pub(super) folded: Option<Snapshot>,
    /// What has been logged since, oldest first.
    pub(super) steps: Vec<Step>,
    /// Earlier states that may come back, oldest first.
    pub(super) earlier: Deferred<Vec<Earlier>>,
    /// Everyone who has changed the file, with the branch that they believe to be on.
    pub(super) writers: BTreeMap<OwnerId, Head>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum Step {
    Change(Change),
    /// This checkpoint has saved the file.
    Checkpoint(Id),
    /// The file at another path has become this one. The next step is the change that says so.
    Move {
        from: Vec<u8>,
        record: Box<Record>,
        mover: OwnerId,
    },
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Change {
    pub(super) operation: Id,
    pub(super) owner: OwnerId,
    pub(super) before: Option<Version>,
    pub(super) after: Option<Version>,
    pub(super) means: Means,
}

/// How a change was made, which says whether it may have brought earlier work back.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum Means {
    Edit,
    /// A Git command or a bulk change, which may hold an autostash.
    Bulk,
    /// A restore or the like, whose purpose is to bring something back.
    Restore,
    /// The undo of operations, of which this is the oldest.
    Undo(Id),
    /// An agent's shell command, which may be a formatter.
    Shell,
    /// An agent's edit tool.
    Tool,
}

impl Means {
    pub(super) fn is_edit(self) -> bool {
        matches!(self, Self::Edit | Self::Shell | Self::Tool)
    }
}

/// A [`Difference`] without its two versions.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Snapshot {
    pub(super) origin: Origin,
    /// Of the tip in Git's form.
    pub(super) digest: Hash,
    lines: Option<StoredWeave>,
    whole: Option<OwnerId>,
    kind_owner: Option<OwnerId>,
    mover: Option<OwnerId>,
}

/// Where the two versions of a difference are to be found.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Origin {
    /// What HEAD had at the path.
    pub(super) head: Option<IndexEntry>,
    /// The same, unless the file has been moved.
    pub(super) base: Option<IndexEntry>,
    /// `None` where no operation has saved it.
    pub(super) tip: Option<Saved>,
}

/// A version on disk, and an operation that names it.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Saved {
    /// `None` for one that a question has found and saved, and that is not in the log.
    pub(super) operation: Option<Id>,
    pub(super) version: Option<Version>,
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Earlier {
    pub(super) reason: Reason,
    /// The operation that ended or saved this state, or else just the time.
    pub(super) operation: Id,
    pub(super) snapshot: Snapshot,
}

/// Why a state is remembered.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) enum Reason {
    /// An edit has removed uncommitted lines, and may be undone.
    Edited,
    /// The index holds it.
    Staged,
    /// HEAD has moved on, and may be reset.
    Committed,
    Checkpoint,
    /// It was stashed, discarded or undone.
    Displaced,
}

impl Record {
    pub(super) fn remember(&mut self, earlier: Earlier) {
        let most = match earlier.reason {
            Reason::Staged => 2,
            Reason::Edited => 4,
            Reason::Committed => 16,
            Reason::Checkpoint | Reason::Displaced => 32,
        };
        let is_alike = |other: &Earlier| other.reason == earlier.reason;
        self.earlier.retain(|other| !is_alike(other) || other.snapshot != earlier.snapshot);
        if self.earlier.iter().filter(|other| is_alike(other)).count() >= most
            && let Some(oldest) = self.earlier.iter().position(is_alike)
        {
            self.earlier.remove(oldest);
        }
        self.earlier.push(earlier);
    }

    /// How many diffs a fold would take.
    pub(super) fn backlog(&self) -> usize {
        let count = |step: &Step| match step {
            Step::Move { record, .. } => record.backlog(),
            Step::Change(_) | Step::Checkpoint(_) => 1,
        };
        self.steps.iter().map(count).sum()
    }

    /// The file as it was last logged. `None` if that is not known.
    pub(super) fn last_saved(&self) -> Option<Saved> {
        let logged = self.steps.iter().rev().find_map(|step| match step {
            Step::Change(change) => {
                Some(Saved { operation: Some(change.operation), version: change.after })
            }
            Step::Checkpoint(_) | Step::Move { .. } => None,
        });
        logged.or_else(|| self.folded.as_ref()?.origin.tip)
    }

    /// The content without which the owners of its lines could not be told.
    pub(super) fn content(&self) -> Vec<Hash> {
        let tip = self.folded.as_ref().and_then(Snapshot::content);
        let of_step = |step: &Step| match step {
            Step::Change(Change { before, after, .. }) => {
                before.iter().chain(after).map(|version| version.hash).collect()
            }
            Step::Move { record, .. } => record.content(),
            Step::Checkpoint(_) => Vec::new(),
        };
        tip.into_iter().chain(self.steps.iter().flat_map(of_step)).collect()
    }

    /// Itself, and the records that have been moved into it and not been folded yet.
    pub(super) fn with_sources<'a>(&'a self, path: &'a [u8]) -> Vec<(&'a [u8], &'a Self)> {
        let sources = self.steps.iter().flat_map(|step| match step {
            Step::Move { from, record, .. } => record.with_sources(from),
            Step::Change(_) | Step::Checkpoint(_) => Vec::new(),
        });
        [(path, self)].into_iter().chain(sources).collect()
    }
}

impl Saved {
    /// A step that only says that the file held this version.
    pub(super) fn unchanged(self) -> Change {
        let (operation, version) = (self.operation.unwrap_or_else(Id::new), self.version);
        Change {
            operation,
            owner: OwnerId::NOBODY,
            before: version,
            after: version,
            means: Means::Edit,
        }
    }
}

impl Snapshot {
    pub(super) fn of(difference: &Difference, origin: Origin) -> Self {
        let (lines, whole) = match &difference.content {
            Content::Unchanged => (None, None),
            Content::Lines(weave) => (Some(StoredWeave::of(weave)), None),
            Content::Whole(owner) => (None, Some(*owner)),
        };
        let Difference { kind_owner, mover, .. } = *difference;
        Self { origin, digest: digest(&difference.tip), lines, whole, kind_owner, mover }
    }

    /// `None` if `tip` does not fit. `has_base` is false where Git no longer has that.
    pub(super) fn load(&self, base: File, has_base: bool, tip: File) -> Option<Difference> {
        let content = match (&self.lines, self.whole) {
            (Some(lines), _) => {
                Content::Lines(lines.load(text(&base).filter(|_| has_base), text(&tip)?)?)
            }
            (None, Some(owner)) => Content::Whole(owner),
            (None, None) => Content::Unchanged,
        };
        Some(Difference { base, tip, content, kind_owner: self.kind_owner, mover: self.mover })
    }

    pub(super) fn owners(&self) -> BTreeSet<OwnerId> {
        let of_lines = self.lines.iter().flat_map(StoredWeave::owners);
        of_lines.chain(self.whole).chain(self.kind_owner).chain(self.mover).collect()
    }

    pub(super) fn content(&self) -> Option<Hash> {
        Some(self.origin.tip?.version?.hash)
    }
}

pub(super) fn digest(file: &File) -> Hash {
    let mut hasher = blake3::Hasher::new();
    if let Some(file) = file {
        hasher.update(file.kind.git_mode().as_bytes()).update(&file.bytes);
    }
    hasher.finalize().into()
}
