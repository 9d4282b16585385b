//! A worker as callers see it.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::lifecycle::Phase;
use super::record::{Holding, Record, Verdict, as_path};
use super::registry::{Registry, Role};
use crate::Result;

/// Where a worker is in its life. It displays as its [`code`](Self::code).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum WorkerState {
    /// It waits for its turn.
    Queued,
    /// Its worktree is being made, or its command runs.
    Running,
    /// Its processes are being stopped, after a cancel or a timeout.
    Stopping,
    /// It waits for its next attempt.
    Retrying,
    /// Its command exited with 0.
    Succeeded,
    /// Its last attempt failed.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its time ran out.
    TimedOut,
    /// Its supervisor died.
    Lost,
    /// It is a worktree or a branch that Interlock has not made. It has no command.
    External,
}

impl WorkerState {
    pub(super) fn of(phase: Phase) -> Self {
        match phase {
            Phase::Queued => Self::Queued,
            Phase::Running => Self::Running,
            Phase::Cancelling | Phase::Expiring => Self::Stopping,
            Phase::Retrying => Self::Retrying,
            Phase::Succeeded => Self::Succeeded,
            Phase::Failed => Self::Failed,
            Phase::Cancelled => Self::Cancelled,
            Phase::TimedOut => Self::TimedOut,
            Phase::Lost => Self::Lost,
        }
    }

    /// Its name in the command's output.
    pub fn code(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Retrying => "retrying",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
            Self::External => "external",
        }
    }

    /// Whether it will never change.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Stopping | Self::Retrying)
    }
}

impl fmt::Display for WorkerState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.code())
    }
}

/// What came of the latest try to land a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum LandingState {
    /// It waits in the land queue, or is being tested.
    Queued,
    /// The target has its work.
    Landed,
    /// It overlaps the target, or uncommitted changes in the target's checkout.
    Conflict,
    /// The merged result failed its check.
    CheckFailed,
    /// Something else stood in the way.
    Refused,
    /// Whoever was landing it gave up or died. Landing it again is safe.
    Interrupted,
}

impl LandingState {
    /// Its name in the command's output.
    pub fn code(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Landed => "landed",
            Self::Conflict => "conflict",
            Self::CheckFailed => "check_failed",
            Self::Refused => "refused",
            Self::Interrupted => "interrupted",
        }
    }
}

/// A worker at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Worker {
    /// What to ask for it by.
    pub id: String,
    /// Its actor. It stands for the latest worker of that name wherever an id is asked for.
    pub name: String,
    /// Where it is in its life.
    pub state: WorkerState,
    /// How many attempts have been started.
    pub attempts: u32,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// `None` if it works in place, and once the worktree has been removed.
    pub worktree: Option<PathBuf>,
    /// `None` if it works in place, and for a worktree that is detached.
    pub branch: Option<OsString>,
    /// The branch that it lands on.
    pub target: Option<OsString>,
    /// Its supervisor's process id while it is live, as that process sees it.
    pub pid: Option<u32>,
    /// When it was asked for.
    pub created: SystemTime,
    /// When its first attempt began.
    pub started: Option<SystemTime>,
    /// When it got its final state.
    pub ended: Option<SystemTime>,
    /// How its latest command ended.
    pub status: Option<ExitStatus>,
    /// What went wrong, other than the command. It is safe to print.
    pub reason: Option<String>,
    /// `None` if nobody has tried to land it.
    pub landing: Option<LandingState>,
    /// The target's commit by which it landed.
    pub commit: Option<String>,
    /// The paths that kept it from landing.
    pub conflicts: Vec<PathBuf>,
    lands: bool,
}

impl Worker {
    pub(super) fn of(registry: &Registry, record: &Record) -> Result<Self> {
        let time = |millis| UNIX_EPOCH + Duration::from_millis(millis);
        let word = |bytes: &[u8]| OsStr::from_bytes(bytes).to_owned();
        let (mut commit, mut conflicts, mut reason) = (None, &[][..], record.reason.clone());
        let landing = match record.landing.as_ref().map(|entry| &entry.verdict) {
            None => None,
            Some(None) if registry.is_attended(record.id, Role::Lander)? => {
                Some(LandingState::Queued)
            }
            Some(None) => Some(LandingState::Interrupted),
            Some(Some(Verdict::Landed(merge))) => {
                commit = Some(merge.to_string());
                Some(LandingState::Landed)
            }
            Some(Some(Verdict::Contained(merge))) => {
                commit = merge.as_ref().map(ToString::to_string);
                Some(LandingState::Landed)
            }
            Some(Some(Verdict::Conflict(paths) | Verdict::Overlap(paths))) => {
                conflicts = paths;
                Some(LandingState::Conflict)
            }
            Some(Some(Verdict::CheckFailed(why))) => {
                reason = Some(why.clone());
                Some(LandingState::CheckFailed)
            }
            Some(Some(Verdict::Refused(why))) => {
                reason = Some(why.clone());
                Some(LandingState::Refused)
            }
        };
        let tree = record.tree.as_ref();
        let target = record.landing.as_ref().map(|entry| &entry.route.target);
        let target = target
            .filter(|target| !target.is_empty())
            .or(tree.and_then(|tree| tree.target.as_ref()));
        Ok(Self {
            id: record.id.to_string(),
            name: record.name.clone(),
            state: if record.is_external() {
                WorkerState::External
            } else {
                WorkerState::of(record.life.phase)
            },
            attempts: record.life.attempt,
            command: record.command.iter().map(|bytes| word(bytes)).collect(),
            worktree: tree
                .filter(|tree| tree.holding != Holding::Removed)
                .and_then(|tree| Some(tree.folder()?.to_owned())),
            branch: tree.and_then(|tree| Some(word(tree.own_branch()?.short()))),
            target: target.map(|target| word(target.short())),
            pid: record.is_live().then_some(record.supervisor.pid),
            created: record.id.time(),
            started: record.started.map(time),
            ended: record.ended.filter(|_| !record.is_external()).map(time),
            status: record.status.map(ExitStatus::from_raw),
            reason,
            landing,
            commit,
            conflicts: conflicts.iter().map(|path| as_path(path).to_owned()).collect(),
            lands: record.lands,
        })
    }

    /// Whether it has succeeded and, if it was to land by itself, has landed.
    pub fn is_success(&self) -> bool {
        self.state == WorkerState::Succeeded
            && (!self.lands || self.landing == Some(LandingState::Landed))
    }
}
