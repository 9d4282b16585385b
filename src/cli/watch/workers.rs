//! The panels of workers and of the land queue.

use std::os::unix::ffi::OsStrExt as _;
use std::time::Duration;

use super::panel::{Panel, Row, Tone};
use super::panels::age;
use crate::cli::output;
use crate::printable::{self, some_of};
use crate::{Checkout, LandingState, Result, Worker, WorkerState};

/// How long a worker that has left nothing behind stays in view.
const LINGERS: Duration = Duration::from_secs(10 * 60);

/// This takes seconds if a worker is found lost, because its processes are stopped first.
pub(super) fn look(checkout: &Checkout) -> Vec<Panel> {
    let panel = |title, rows: Result<Vec<Row>>| {
        let rows = rows.unwrap_or_else(|error| vec![Row::new(Tone::Trouble, [error.to_string()])]);
        Panel { title, is_narrow: false, rows }
    };
    vec![
        panel("Workers", checkout.workers().map(workers)),
        panel("Land queue", checkout.land_queue().map(|queue| land_queue(&queue))),
    ]
}

/// The live ones in their order, and then the latest to end.
fn workers(mut workers: Vec<Worker>) -> Vec<Row> {
    workers.retain(|worker| {
        let is_old = |ended: std::time::SystemTime| ended.elapsed().unwrap_or_default() > LINGERS;
        worker.worktree.is_some() || !worker.ended.is_some_and(is_old)
    });
    workers.sort_by_key(|worker| worker.ended.map(std::cmp::Reverse));
    workers.iter().map(row).collect()
}

fn row(worker: &Worker) -> Row {
    let tone = match (worker.landing, worker.state) {
        (Some(LandingState::Landed), _) | (None, WorkerState::Cancelled) => Tone::Past,
        (Some(LandingState::Queued), _) | (None, WorkerState::Succeeded) => Tone::Plain,
        (None, WorkerState::Running) => Tone::Busy,
        (None, state) if !state.is_final() => Tone::Waiting,
        _ => Tone::Trouble,
    };
    let mut state = worker.state.to_string();
    if worker.attempts > 1 {
        state += &format!(" (attempt {})", worker.attempts);
    }
    match worker.landing {
        Some(LandingState::Queued) => state += ", landing",
        Some(landing) => state += &format!(", {}", landing.code()),
        None => {}
    }
    let when =
        worker.ended.map_or_else(|| age(worker.started.or(Some(worker.created))), output::ago);
    let conflicts = some_of(worker.conflicts.iter().map(|path| path.as_os_str().as_bytes()));
    let why = worker.reason.clone().unwrap_or(conflicts);
    Row::new(tone, [&worker.name, &state, &when, &printable::command_line(&worker.command), &why])
}

/// Each target has a queue of its own.
fn land_queue(queue: &[Worker]) -> Vec<Row> {
    let row = |(place, worker): (usize, &Worker)| {
        let ahead = queue[..place].iter().filter(|other| other.target == worker.target).count();
        let tone = if ahead == 0 { Tone::Busy } else { Tone::Waiting };
        let target = printable::path(worker.target.clone().unwrap_or_default());
        Row::new(tone, [&(ahead + 1).to_string(), &worker.name, &format!("onto {target}")])
    };
    queue.iter().enumerate().map(row).collect()
}
