//! The panels of workers and of the land queue.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt as _;
use std::time::{Duration, Instant};

use super::panel::{Panel, Row, Tone};
use super::panels::age;
use crate::cli::output;
use crate::cli::status::changes::Diffstat;
use crate::printable::{self, some_of};
use crate::workers::diff;
use crate::{Checkout, Conflict, LandingState, Result, Worker, WorkerState};

/// How long a worker that has left nothing behind stays in view.
const LINGERS: Duration = Duration::from_secs(10 * 60);
/// How often a live worker's changes are counted, which takes several runs of Git.
const RECOUNT: Duration = Duration::from_secs(2);

pub(super) struct Observer {
    checkout: Checkout,
    /// By the workers' ids.
    counts: HashMap<String, Count>,
    /// With the time at which to look again.
    conflicts: Option<(Instant, Vec<Conflict>)>,
}

struct Count {
    made: Instant,
    /// How the worker stood then.
    stage: (WorkerState, Option<LandingState>),
    text: String,
}

impl Observer {
    pub(super) fn new(checkout: Checkout) -> Self {
        Self { checkout, counts: HashMap::new(), conflicts: None }
    }

    pub(super) fn forget(&mut self) {
        self.counts.clear();
        self.conflicts = None;
    }

    /// This takes seconds if a worker is found lost, because its processes are stopped first.
    pub(super) fn look(&mut self) -> Vec<Panel> {
        let panel = |title, rows: Result<Vec<Row>>| {
            let failure = |error: crate::Error| vec![Row::new(Tone::Trouble, [error.to_string()])];
            Panel::wide(title, rows.unwrap_or_else(failure))
        };
        vec![
            panel("Workers", self.checkout.workers().map(|workers| self.rows(workers))),
            Panel::wide("Conflicts", self.conflicts()),
            panel("Land queue", self.checkout.land_queue().map(|queue| land_queue(&queue))),
        ]
    }

    /// Looking for them takes no more than a fifth of the time.
    fn conflicts(&mut self) -> Vec<Row> {
        let started = Instant::now();
        let known = self.conflicts.take().filter(|(due, _)| started < *due);
        let (_, all) = self.conflicts.insert(known.unwrap_or_else(|| {
            let all = self.checkout.conflicts().unwrap_or_default();
            (Instant::now() + RECOUNT.max(4 * started.elapsed()), all)
        }));
        let row = |Conflict { between: [one, other], paths }: &Conflict| {
            let paths = some_of(paths.iter().map(|path| path.as_os_str().as_bytes()));
            Row::new(Tone::Trouble, [&format!("{one} and {other}"), &paths])
        };
        all.iter().map(row).collect()
    }

    /// The live ones in their order, and then the latest to end.
    fn rows(&mut self, mut workers: Vec<Worker>) -> Vec<Row> {
        workers.retain(|worker| {
            let is_old =
                |ended: std::time::SystemTime| ended.elapsed().unwrap_or_default() > LINGERS;
            worker.worktree.is_some() || !worker.ended.is_some_and(is_old)
        });
        workers.sort_by_key(|worker| worker.ended.map(std::cmp::Reverse));
        let mut old = std::mem::take(&mut self.counts);
        let with_count = |worker: &Worker| {
            let is_fresh = |count: &Count| {
                count.stage == (worker.state, worker.landing)
                    && (worker.ended.is_some() || count.made.elapsed() < RECOUNT)
            };
            let count = old.remove(&worker.id).filter(is_fresh);
            let count = count.unwrap_or_else(|| Count::of(&self.checkout, worker));
            let row = row(worker, &count.text);
            self.counts.insert(worker.id.clone(), count);
            row
        };
        workers.iter().map(with_count).collect()
    }
}

impl Count {
    /// Without a worktree of its own, a worker's changes are among the actors'.
    fn of(checkout: &Checkout, worker: &Worker) -> Self {
        let files = checkout.registry().and_then(|registry| diff::stat(&registry, &worker.id));
        let mut total = Diffstat::default();
        files.iter().flatten().for_each(|file| total.add(file.added_and_removed));
        let text = if total.files > 0 { total.to_string() } else { String::new() };
        Self { made: Instant::now(), stage: (worker.state, worker.landing), text }
    }
}

fn row(worker: &Worker, changes: &str) -> Row {
    let tone = match (worker.landing, worker.state) {
        (Some(LandingState::Landed), _) | (None, WorkerState::Cancelled) => Tone::Past,
        (Some(LandingState::Queued), _)
        | (None, WorkerState::Succeeded | WorkerState::External) => Tone::Plain,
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
    let command = printable::command_line(&worker.command);
    Row::new(tone, [&worker.name, &state, &when, changes, &command, &why])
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
