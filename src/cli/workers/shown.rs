//! Workers as people read them.

use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;

use crate::cli::objects::{FileCounts, ListedWorker, Rival, WorkerCounts};
use crate::cli::output;
use crate::cli::status::changes::Diffstat;
use crate::git::FileStat;
use crate::json::{self, texts};
use crate::printable::{self, some_of};
use crate::workers::diff;
use crate::{Conflict, Delivery, Landing, LandingState, Worker, WorkerStat};

fn state(worker: &Worker) -> String {
    let landing = worker.landing.map(|landing| match landing {
        LandingState::Queued => "landing",
        other => other.code(),
    });
    [Some(worker.state.code()), landing].into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// A worker in a list.
pub(super) struct Row {
    worker: Worker,
    /// `None` if it has no branch and no worktree, or those cannot be read.
    stat: Option<WorkerStat>,
    size: Option<u64>,
    /// `None` where that has not been looked for.
    rivals: Option<Vec<(String, Vec<PathBuf>)>>,
}

impl Row {
    pub(super) fn bare(worker: Worker) -> Self {
        Self { worker, stat: None, size: None, rivals: None }
    }

    pub(super) fn measured(
        (worker, stat): (Worker, Option<WorkerStat>),
        with_size: bool,
        conflicts: &[Conflict],
    ) -> Self {
        let size = worker.worktree.as_deref().filter(|_| with_size).map(diff::size);
        let rival = |Conflict { between, paths }: &Conflict| {
            let is_own = |name: &String| {
                *name == worker.name || worker.worktree.as_deref() == Some(name.as_ref())
            };
            let own = between.iter().position(is_own)?;
            Some((between[1 - own].clone(), paths.clone()))
        };
        let rivals = worker.worktree.as_ref().map(|_| conflicts.iter().filter_map(rival).collect());
        Self { worker, stat, size, rivals }
    }

    pub(super) fn object(&self) -> ListedWorker {
        let counts = |WorkerStat { files, added, removed, ahead }| WorkerCounts {
            files,
            added,
            removed,
            ahead,
        };
        let rival = |(name, paths): &(String, Vec<PathBuf>)| Rival {
            name: name.clone(),
            paths: texts(paths),
        };
        ListedWorker {
            worker: (&self.worker).into(),
            counts: self.stat.map(counts),
            conflicts_with: self.rivals.as_ref().map(|all| all.iter().map(rival).collect()),
            size: self.size,
        }
    }

    fn cells(&self) -> [String; 9] {
        let Self { worker, stat, size, rivals } = self;
        let rivals = some_of(rivals.iter().flatten().map(|(name, _)| name));
        let WorkerStat { files, added, removed, ahead } = stat.unwrap_or_default();
        let last = match &worker.worktree {
            Some(top) if worker.command.is_empty() => printable::path(top),
            _ => printable::command_line(&worker.command).chars().take(60).collect(),
        };
        [
            worker.id.clone(),
            printable::text(&worker.name),
            state(worker),
            output::ago(worker.ended.unwrap_or(worker.created)),
            if files > 0 { Diffstat { files, added, removed }.to_string() } else { String::new() },
            if ahead > 0 { format!("{ahead} ahead") } else { String::new() },
            if rivals.is_empty() { rivals } else { format!("conflicts with {rivals}") },
            size.map(output::size).unwrap_or_default(),
            last,
        ]
    }
}

/// A column that is empty in every row is left out.
pub(super) fn table(rows: &[Row]) -> String {
    let rows: Vec<[String; 9]> = rows.iter().map(Row::cells).collect();
    let widths: [usize; 9] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; 9]| {
        let cells = row.iter().zip(widths).filter(|&(_, width)| width > 0);
        let text: String = cells.map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", text.trim_end())
    };
    rows.iter().map(line).collect()
}

pub(super) fn stat(files: &[FileStat]) -> String {
    let width =
        files.iter().map(|file| printable::text(&file.path).chars().count()).max().unwrap_or(0);
    let (mut total, mut text) = (Diffstat::default(), String::new());
    for FileStat { path, added_and_removed: lines @ [added, removed], .. } in files {
        total.add(*lines);
        text += &format!("{:width$}  +{added} -{removed}\n", printable::text(path));
    }
    if files.is_empty() { text } else { format!("{text}{total}\n") }
}

pub(super) fn file_counts(files: &[FileStat]) -> Vec<FileCounts> {
    let one = |file: &FileStat| {
        let [added, removed] = file.added_and_removed;
        FileCounts { path: json::text(file.path.as_path()), added, removed }
    };
    files.iter().map(one).collect()
}

pub(super) fn details(worker: &Worker) -> String {
    let conflicts: Vec<String> = worker.conflicts.iter().map(printable::path).collect();
    let facts = [
        ("id", Some(worker.id.clone())),
        ("name", Some(printable::text(&worker.name))),
        ("state", Some(state(worker))),
        ("attempts", Some(worker.attempts.to_string())),
        ("command", Some(printable::command_line(&worker.command)).filter(|line| !line.is_empty())),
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
        (crate::trial::titles(&[&landing.worker.name]), printable::text(landing.target.as_bytes()));
    let mut text = match landing.commit.as_ref().map(|commit| &commit[..commit.len().min(12)]) {
        Some(commit) if landing.is_new => {
            let verb = if landing.is_proposed { "was pushed to" } else { "landed on" };
            format!(
                "{name} {verb} {target} as {commit}, {}",
                if landing.checked { "checked" } else { "unchecked" }
            )
        }
        Some(commit) => format!("{name} had already landed on {target} as {commit}"),
        None => format!("{name} has nothing that {target} lacks"),
    };
    if !landing.kept_both.is_empty() {
        let paths = some_of(landing.kept_both.iter().map(|path| path.as_os_str().as_bytes()));
        text += &format!("; kept both sides in {paths}");
    }
    match landing.pull_request.as_ref().map(|request| (request.is_open, &request.url)) {
        Some((true, Some(url))) => format!("{text}\nits pull request is {url}"),
        Some((true, None)) => format!("{text}\nits pull request is open"),
        Some((false, Some(url))) => format!("{text}\nopen its pull request at {url}"),
        Some((false, None)) => {
            format!("{text}\nits remote has no address on the web, so no pull request was opened")
        }
        None => text,
    }
}

pub(super) fn conflict(Conflict { between, paths }: &Conflict) -> String {
    let [one, other] = between.each_ref().map(printable::text);
    format!(
        "{one} and {other}: {}\n",
        some_of(paths.iter().map(|path| path.as_os_str().as_bytes()))
    )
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
