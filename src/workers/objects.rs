//! Workers and their outcomes as JSON, for the command and for `--notify`.

use std::os::unix::process::ExitStatusExt as _;

use super::{LandingState, WorkerState};
use crate::json::{Code, objects, text, texts, time};

objects! {
    /// A command in a worktree of its own, or a worktree or branch that Interlock has not made.
    Worker {
        id: String,
        name: String,
        state: Code<WorkerState>,
        attempts: u32,
        command: Vec<String>,
        worktree: Option<String>,
        branch: Option<String>,
        /// The branch that it lands on.
        target: Option<String>,
        /// The supervisor's.
        pid: Option<u32>,
        created: f64,
        started: Option<f64>,
        ended: Option<f64>,
        exit_code: Option<i32>,
        signal: Option<i32>,
        reason: Option<String>,
        landing: Option<Code<LandingState>>,
        commit: Option<String>,
        /// The paths that kept it from landing.
        conflicts: Vec<String>,
    }

    /// A worker that has ended. Its `id` is the outcome's.
    Outcome {
        #[serde(flatten)]
        ended: Worker,
        /// The worker's id.
        worker: String,
        deliveries: u32,
        /// Why its latest notification failed.
        failure: Option<String>,
    }
}

impl From<&super::Worker> for Worker {
    fn from(worker: &super::Worker) -> Self {
        Self {
            id: worker.id.clone(),
            name: worker.name.clone(),
            state: worker.state.code().into(),
            attempts: worker.attempts,
            command: texts(&worker.command),
            worktree: worker.worktree.as_ref().map(text),
            branch: worker.branch.as_ref().map(text),
            target: worker.target.as_ref().map(text),
            pid: worker.pid,
            created: time(worker.created),
            started: worker.started.map(time),
            ended: worker.ended.map(time),
            exit_code: worker.status.and_then(|status| status.code()),
            signal: worker.status.and_then(|status| status.signal()),
            reason: worker.reason.clone(),
            landing: worker.landing.map(|landing| landing.code().into()),
            commit: worker.commit.clone(),
            conflicts: texts(&worker.conflicts),
        }
    }
}

impl From<&super::Delivery> for Outcome {
    fn from(delivery: &super::Delivery) -> Self {
        Self {
            ended: Worker { id: delivery.id.clone(), ..Worker::from(&delivery.worker) },
            worker: delivery.worker.id.clone(),
            deliveries: delivery.deliveries,
            failure: delivery.failure.clone(),
        }
    }
}
