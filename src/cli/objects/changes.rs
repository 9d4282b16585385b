//! The JSON of changes to files, and of their history.

use crate::json::{Code, objects, text, texts, time};
use crate::{Action, Cause};

objects! {
    FileChange {
        path: String,
        action: Code<Action>,
        /// The BLAKE3 hash of its new content.
        hash: Option<String>,
    }

    /// A change that has been made.
    Receipt {
        /// What to undo it by.
        id: String,
        files: Vec<FileChange>,
        /// Whether an earlier call with the same key has made it.
        repeated: bool,
    }

    Plan {
        id: String,
        files: Vec<FileChange>,
        diff: String,
    }

    /// What an undo would change.
    Preview {
        id: (),
        files: Vec<FileChange>,
        diff: String,
    }

    Diff {
        diff: String,
    }

    Version {
        version: String,
    }

    Synced {
        id: Option<String>,
        files: Vec<FileChange>,
        conflicts: Vec<String>,
    }

    Recovery {
        recovered: Vec<Recovered>,
        /// The folders with the files of applies that were given up.
        abandoned: Vec<String>,
        attention: Vec<KeptCopy>,
    }

    Recovered {
        id: String,
        applied: bool,
        files: usize,
    }

    KeptCopy {
        id: String,
        path: String,
        time: f64,
        actor: Option<String>,
        attention: bool,
    }

    Checkpoint {
        id: String,
        time: f64,
        actor: Option<String>,
        label: String,
        pinned: bool,
        automatic: bool,
        files: usize,
        /// What was too large to keep.
        skipped: Vec<String>,
    }

    CheckpointRestored {
        id: Option<String>,
        /// The one that was saved first.
        checkpoint: Option<String>,
        files: Vec<FileChange>,
        /// The refs at which lost commits are back.
        refs: Vec<String>,
    }

    Restored {
        /// Null for a dry run, and if nothing differs.
        id: Option<String>,
        files: Vec<FileChange>,
        versions: Vec<PastVersion>,
        /// Only for a dry run.
        #[serde(skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
    }

    PastVersion {
        path: String,
        exact: bool,
        time: Option<f64>,
        /// The id of an operation, a checkpoint or a commit.
        source: String,
    }

    Commit {
        id: String,
        files: Vec<String>,
        unowned: Vec<String>,
    }

    /// One row of the history.
    Event {
        id: String,
        time: f64,
        /// Null for the user.
        actor: Option<String>,
        kind: &'static str,
        label: String,
        files: Vec<FileChange>,
        checkpoint: Option<String>,
        commit: Option<String>,
    }

    Shown {
        #[serde(flatten)]
        event: Event,
        diff: String,
    }

    BlamedLine {
        /// From 1.
        line: usize,
        /// Null for the user.
        actor: Option<String>,
        text: String,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        likely: bool,
        /// The branch that has it.
        #[serde(skip_serializing_if = "Option::is_none")]
        sent: Option<String>,
    }

    /// Whose changes make a command fail.
    Diagnosis {
        cause: Code<Cause>,
        /// Null for the user.
        actors: Vec<Option<String>>,
        operations: Vec<String>,
        fails_without: bool,
        runs: usize,
        /// Its end.
        output: String,
    }

    Collected {
        dropped: usize,
        freed_bytes: u64,
        kept_bytes: u64,
    }
}

pub(in crate::cli) fn files(files: &[crate::FileChange]) -> Vec<FileChange> {
    let object = |crate::FileChange { path, action, hash }: &crate::FileChange| FileChange {
        path: text(path),
        action: action.code().into(),
        hash: hash.clone(),
    };
    files.iter().map(object).collect()
}

pub(in crate::cli) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

impl From<&crate::KeptCopy> for KeptCopy {
    fn from(copy: &crate::KeptCopy) -> Self {
        Self {
            id: copy.id.clone(),
            path: text(&copy.path),
            time: time(copy.time),
            actor: copy.actor.clone(),
            attention: copy.needs_attention,
        }
    }
}

impl From<&crate::Checkpoint> for Checkpoint {
    fn from(checkpoint: &crate::Checkpoint) -> Self {
        Self {
            id: checkpoint.id.clone(),
            time: time(checkpoint.time),
            actor: checkpoint.actor.clone(),
            label: checkpoint.label.clone(),
            pinned: checkpoint.pinned,
            automatic: checkpoint.automatic,
            files: checkpoint.files,
            skipped: texts(&checkpoint.skipped),
        }
    }
}

impl From<&crate::Event> for Event {
    fn from(event: &crate::Event) -> Self {
        Self {
            id: event.id.clone(),
            time: time(event.time),
            actor: event.actor.clone(),
            kind: event.kind,
            label: event.label.clone(),
            files: files(&event.files),
            checkpoint: event.checkpoint.clone(),
            commit: event.commit.clone(),
        }
    }
}
