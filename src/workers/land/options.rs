//! What a caller asks of a landing, and gets back.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use borsh::{BorshDeserialize as _, BorshSerialize as _};

use super::PullRequest;
use super::progress::View;
use crate::Worker;

/// Which commits the target gets. Its files come out the same with each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum Strategy {
    /// The branch's own, and a merge commit.
    #[default]
    Merge,
    /// One, with the messages and the authors of all.
    Squash,
    /// One for each of the branch's, in a line.
    Rebase,
    /// The branch's own, which must have all of the target's.
    #[cfg_attr(test, schemars(rename = "ff-only"))]
    FastForwardOnly,
}

impl Strategy {
    pub(crate) const ALL: [Self; 4] =
        [Self::Merge, Self::Squash, Self::Rebase, Self::FastForwardOnly];

    /// Its name on the command line and in the setting `interlock.landStrategy`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
            Self::FastForwardOnly => "ff-only",
        }
    }

    pub(crate) fn named(code: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|strategy| strategy.code().as_bytes() == code)
    }

    pub(in crate::workers) fn write(&self, writer: &mut impl io::Write) -> io::Result<()> {
        self.code().serialize(writer)
    }

    pub(in crate::workers) fn read(reader: &mut impl io::Read) -> io::Result<Self> {
        Self::named(&Vec::deserialize_reader(reader)?)
            .ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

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
    pub(crate) strategy: Option<Strategy>,
    pub(crate) pull_request: bool,
    pub(crate) base: Option<OsString>,
    pub(crate) keep_both: bool,
    pub(crate) allow_revert: bool,
    pub(crate) view: Option<View>,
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

    /// In place of the setting `interlock.landStrategy`.
    pub fn strategy(mut self, strategy: Strategy) -> Self {
        self.strategy = Some(strategy);
        self
    }

    /// Pushes it as a branch of its own, or as [`onto`](Self::onto), and opens a pull request with
    /// `gh` or `glab`.
    pub fn pull_request(mut self, open: bool) -> Self {
        self.pull_request = open;
        self
    }

    /// The branch that the pull request is for, in place of the one that the worker started from.
    pub fn base(mut self, branch: impl Into<OsString>) -> Self {
        self.base = Some(branch.into());
        self
    }

    /// Keeps both sides where every conflict is two insertions at one place. It needs a check.
    pub fn keep_both(mut self, keep: bool) -> Self {
        self.keep_both = keep;
        self
    }

    /// Lets it take back what has landed since it started.
    pub fn allow_revert(mut self, allow: bool) -> Self {
        self.allow_revert = allow;
        self
    }

    /// Lands on this branch. With [`push`](Self::push) it may be a new one.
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

    /// For the commit of the worker's uncommitted work, and for a squash.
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
    /// The target's commit that has the work. `None` if there was nothing to add.
    pub commit: Option<String>,
    /// False if the target had it all before.
    pub is_new: bool,
    /// Whether it is known to have passed a check.
    pub checked: bool,
    /// How it was asked to land.
    pub strategy: Strategy,
    /// The files in which two insertions at one place were both kept.
    pub kept_both: Vec<PathBuf>,
    /// `None` unless one was asked for.
    pub pull_request: Option<PullRequest>,
    /// Whether the target is a branch that was made for it in a remote.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub(crate) is_proposed: bool,
}
