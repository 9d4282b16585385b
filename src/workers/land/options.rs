//! What a caller asks of a landing, and gets back.

use std::ffi::OsString;
use std::time::Duration;

use crate::Worker;

/// How to land.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct LandOptions {
    pub(crate) check: Option<OsString>,
    pub(crate) onto: Option<OsString>,
    pub(crate) push: bool,
    pub(crate) remote: Option<OsString>,
    pub(crate) message: Option<OsString>,
    pub(crate) no_verify: bool,
    pub(crate) keep: bool,
    pub(crate) wait: Option<Duration>,
}

impl LandOptions {
    /// The defaults: onto the branch that the worker started from, checked by the setting
    /// `interlock.check`, and its worktree and branch removed afterwards.
    pub fn new() -> Self {
        Self::default()
    }

    /// The shell command that must pass on the merged tree, in place of that setting. An empty one
    /// is none.
    pub fn check(mut self, command: impl Into<OsString>) -> Self {
        self.check = Some(command.into());
        self
    }

    /// Lands on this branch.
    pub fn onto(mut self, branch: impl Into<OsString>) -> Self {
        self.onto = Some(branch.into());
        self
    }

    /// Lands on the branch in its remote, or else in `origin`. The local branch follows if it can.
    pub fn push(mut self, push: bool) -> Self {
        self.push = push;
        self
    }

    /// The same, in this remote.
    pub fn remote(mut self, name: impl Into<OsString>) -> Self {
        self.remote = Some(name.into());
        self
    }

    /// For the commit of the worker's uncommitted work.
    pub fn message(mut self, message: impl Into<OsString>) -> Self {
        self.message = Some(message.into());
        self
    }

    /// Whether that commit runs the `pre-commit` and `commit-msg` hooks. It does by default.
    pub fn verify(mut self, verify: bool) -> Self {
        self.no_verify = !verify;
        self
    }

    /// Keeps the worktree and the branch.
    pub fn keep(mut self, keep: bool) -> Self {
        self.keep = keep;
        self
    }

    /// Waits this long at most for its turn, in place of the setting `interlock.workerWait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

/// A worker whose work the target has.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Landing {
    /// The worker afterwards.
    pub worker: Worker,
    /// The branch.
    pub target: OsString,
    /// The merge commit. `None` if there was nothing to merge.
    pub commit: Option<String>,
    /// False if the target had it all before.
    pub is_new: bool,
    /// Whether it is known to have passed a check.
    pub checked: bool,
}
