//! The JSON of lists of workers, and of landings.

use crate::Strategy;
use crate::json::{Code, objects, texts};
pub(in crate::cli) use crate::workers::objects::{Outcome, Worker};

objects! {
    /// One with a worktree or a branch also has the counts.
    ListedWorker {
        #[serde(flatten)]
        worker: Worker,
        #[serde(flatten)]
        counts: Option<WorkerCounts>,
        #[serde(skip_serializing_if = "Option::is_none")]
        conflicts_with: Option<Vec<Rival>>,
        /// In bytes.
        #[serde(skip_serializing_if = "Option::is_none")]
        size: Option<u64>,
    }

    WorkerCounts {
        files: usize,
        added: usize,
        removed: usize,
        /// Commits that its target lacks.
        ahead: usize,
    }

    Rival {
        name: String,
        paths: Vec<String>,
    }

    WorktreePath {
        path: String,
    }

    FileCounts {
        path: String,
        added: usize,
        removed: usize,
    }

    /// The next piece of a log.
    Log {
        log: String,
    }

    Landing {
        #[serde(flatten)]
        worker: Worker,
        checked: bool,
        /// False if the target had it before.
        new: bool,
        strategy: Code<Strategy>,
        kept_both: Vec<String>,
        pull_request: Option<PullRequest>,
    }

    PullRequest {
        /// Unless it is `open`, the page that opens it.
        url: Option<String>,
        open: bool,
    }

    Conflict {
        /// Two names. A target comes second.
        between: Vec<String>,
        paths: Vec<String>,
    }

    Acknowledged {
        acknowledged: Vec<String>,
    }
}

impl From<&crate::Landing> for Landing {
    fn from(landing: &crate::Landing) -> Self {
        let request = landing.pull_request.as_ref();
        Self {
            worker: (&landing.worker).into(),
            checked: landing.checked,
            new: landing.is_new,
            strategy: landing.strategy.code().into(),
            kept_both: texts(&landing.kept_both),
            pull_request: request
                .map(|one| PullRequest { url: one.url.clone(), open: one.is_open }),
        }
    }
}
