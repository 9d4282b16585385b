//! Workers as people read them.

use std::os::unix::ffi::OsStrExt as _;

use serde_json::{Value, json};

use crate::cli::output;
use crate::{Delivery, Landing, LandingState, Worker, printable};

fn state(worker: &Worker) -> String {
    let landing = worker.landing.map(|landing| match landing {
        LandingState::Queued => "landing",
        other => other.code(),
    });
    [Some(worker.state.code()), landing].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

pub(super) fn table(workers: &[Worker]) -> String {
    let rows: Vec<[String; 3]> = workers
        .iter()
        .map(|worker| {
            [
                printable::text(&worker.name),
                state(worker),
                output::ago(worker.ended.unwrap_or(worker.created)),
            ]
        })
        .collect();
    let [names, states, ages] = [0, 1, 2]
        .map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |(worker, [name, state, age]): (&Worker, &[String; 3])| {
        let command: String = printable::command_line(&worker.command).chars().take(60).collect();
        format!("{}  {name:names$}  {state:states$}  {age:>ages$}  {command}\n", worker.id)
    };
    workers.iter().zip(&rows).map(line).collect()
}

pub(super) fn details(worker: &Worker) -> String {
    let conflicts: Vec<String> = worker.conflicts.iter().map(printable::path).collect();
    let facts = [
        ("id", Some(worker.id.clone())),
        ("name", Some(printable::text(&worker.name))),
        ("state", Some(state(worker))),
        ("attempts", Some(worker.attempts.to_string())),
        ("command", Some(printable::command_line(&worker.command))),
        ("worktree", worker.worktree.as_ref().map(printable::path)),
        ("branch", worker.branch.as_ref().map(printable::path)),
        ("target", worker.target.as_ref().map(printable::path)),
        ("started", worker.started.map(output::ago)),
        ("ended", worker.ended.map(output::ago)),
        ("status", worker.status.map(|status| status.to_string())),
        ("commit", worker.commit.clone()),
        ("conflicts", Some(conflicts.join(", ")).filter(|paths| !paths.is_empty())),
        ("reason", worker.reason.clone()),
    ];
    facts.into_iter().filter_map(|(name, value)| Some(format!("{name:10}{}\n", value?))).collect()
}

pub(super) fn landing(landing: &Landing) -> String {
    let (name, target) =
        (printable::text(&landing.worker.name), printable::text(landing.target.as_bytes()));
    match landing.commit.as_ref().map(|commit| &commit[..commit.len().min(12)]) {
        Some(commit) if landing.is_new => {
            format!(
                "{name} landed on {target} as {commit}, {}",
                if landing.checked { "checked" } else { "unchecked" }
            )
        }
        Some(commit) => format!("{name} had already landed on {target} as {commit}"),
        None => format!("{name} has nothing that {target} lacks"),
    }
}

pub(super) fn landing_json(landing: &Landing) -> Value {
    let mut object = landing.worker.to_json();
    object["checked"] = json!(landing.checked);
    object["new"] = json!(landing.is_new);
    object
}

pub(super) fn delivery(delivery: &Delivery) -> String {
    let failure =
        delivery.failure.as_ref().map(|why| format!("  not delivered: {why}")).unwrap_or_default();
    format!(
        "{}  {}  {}{failure}\n",
        delivery.id,
        printable::text(&delivery.worker.name),
        state(&delivery.worker)
    )
}
