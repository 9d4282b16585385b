//! `status`: who is here, whose changes are uncommitted, and what needs attention. `watch` shows
//! the same parts.

pub(super) mod actors;
pub(super) mod attention;
pub(super) mod changes;

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::path::Path;
use std::time::Duration;

use self::actors::{Actor, State};
use self::attention::Concern;
use self::changes::{Changes, Diffstat};
use super::objects::{self, ActorFiles, ChangedPath, Present};
use super::output::Output;
use super::state::Report;
use crate::git::Head;
use crate::json::{text, texts};
use crate::ownership::sweep::USER;
use crate::repo::duration;
use crate::repo::paths::RepoPaths;
use crate::{Checkout, ErrorKind, Participant, Result, Status, Uncommitted, Worker, printable};

/// How many lines each list gets. The JSON has all.
const MOST_LINES: usize = 20;
const LONGEST_DOING: usize = 100;

struct Overview {
    status: Status,
    head: Head,
    shared: Report,
    here: BTreeMap<String, Actor>,
    uncommitted: Vec<Uncommitted>,
    concerns: Vec<Concern>,
}

pub(super) fn status(checkout: &Checkout, output: Output) -> Result<()> {
    let overview = output.with_progress("looking", || Overview::of(checkout, output))?;
    output.result(|| overview.text(), || overview.object())
}

impl Overview {
    fn of(checkout: &Checkout, output: Output) -> Result<Self> {
        // Who holds and who waits matters most just when the rest cannot be read.
        fn or_tell<T: Default>(part: Result<T>, output: Output) -> T {
            let tell = |error: crate::Error| {
                (error.kind() != ErrorKind::ReadOnly).then(|| output.notice(&error.to_string()))
            };
            part.map_err(tell).unwrap_or_default()
        }
        let (status, shared) = (checkout.status()?, Report::of(checkout)?);
        let repo = RepoPaths::find(status.epoch.root())?;
        let uncommitted = or_tell(checkout.uncommitted(), output);
        // A log that cannot be read has just been reported.
        let last_steps = actors::last_steps(&repo).unwrap_or_default();
        let mut here = actors::here(&repo, &status, &shared.locks, &shared.claims, &last_steps);
        let workers = or_tell(checkout.workers(), output);
        for worker in workers.iter().filter(|worker| !worker.state.is_final()) {
            here.insert(worker.name.clone(), of_worker(worker));
        }
        let mut concerns = Vec::from_iter(status.interrupted.iter().map(attention::of_interrupted));
        concerns.extend(attention::in_checkout(&repo).unwrap_or_default());
        concerns.extend(workers.iter().filter_map(attention::of_worker));
        Ok(Self { head: Head::of(&repo), status, shared, here, uncommitted, concerns })
    }

    fn text(&self) -> String {
        let mut text = place(self.status.epoch.root(), &self.head) + "\n";

        let row = |(name, Actor { summary, doing, .. }): (&String, &Actor)| {
            [name, summary, doing]
                .map(|cell| printable::text(cell).chars().take(LONGEST_DOING).collect())
        };
        let mut here = columns(self.here.iter().map(row));
        for one in self.status.holders.iter().chain(&self.status.waiters) {
            let state = if one.waiting { "waiting" } else { "holding" };
            let age = age(one).map(|age| format!(", for {}", duration::show(age)));
            here.push(format!("{state}: {one}{}", age.unwrap_or_default()));
        }
        here.extend(self.shared.text().lines().map(str::to_owned));
        section(&mut text, "Here now", here, "No agent is here, and nobody holds or waits.");

        let owners = changes::by_owner(&self.uncommitted);
        let lines = owners.iter().flat_map(|(owner, changes)| changes_text(*owner, changes));
        section(&mut text, "Uncommitted", lines.collect(), "Nothing is uncommitted.");

        section(
            &mut text,
            "Needs attention",
            capped(self.concerns.iter().map(Concern::to_string).collect()),
            "",
        );
        text
    }

    fn object(&self) -> objects::Status {
        let Self { status, head, shared, here, uncommitted, concerns } = self;
        let present = |(name, one): (&String, &Actor)| Present {
            actor: name.clone(),
            state: one.state.code(),
            summary: one.summary.clone(),
            doing: one.doing.clone(),
        };
        let paths = |is_wanted: &dyn Fn(&&Uncommitted) -> bool| {
            texts(uncommitted.iter().filter(is_wanted).map(|file| &file.path))
        };
        let files_of = |&actor: &&str| ActorFiles {
            actor: actor.into(),
            files: paths(&|file| file.actors.iter().any(|one| one == actor)),
        };
        let concern = |Concern { what, next }: &Concern| objects::Concern {
            what: what.clone(),
            next: next.clone(),
        };
        let owners = changes::by_owner(uncommitted);
        objects::Status {
            epoch: (&status.epoch).into(),
            branch: head.branch().map(|name| objects::lossy(name.short())),
            holders: status.holders.iter().map(Into::into).collect(),
            waiters: status.waiters.iter().map(Into::into).collect(),
            interrupted: status.interrupted.clone(),
            here: here.iter().map(present).collect(),
            actors: owners.keys().flatten().map(files_of).collect(),
            unowned: paths(&|file| file.unowned),
            changes: owners.iter().map(|(owner, one)| changes_object(*owner, one)).collect(),
            attention: concerns.iter().map(concern).collect(),
            locks: shared.locks.iter().map(Into::into).collect(),
            claims: shared.claims.iter().map(Into::into).collect(),
        }
    }
}

/// Such as `~/shop on main`.
pub(super) fn place(root: &Path, head: &Head) -> String {
    let below_home = |home| Some(Path::new("~").join(root.strip_prefix(home).ok()?));
    let folder = std::env::home_dir().and_then(below_home);
    let branch = head.branch().map(|name| format!(" on {}", printable::text(name.short())));
    printable::path(folder.as_deref().unwrap_or(root)) + &branch.unwrap_or_default()
}

fn of_worker(worker: &Worker) -> Actor {
    let state = if worker.started.is_some() { State::Busy } else { State::Waiting };
    let (since, command) =
        (worker.started.unwrap_or(worker.created), printable::command_line(&worker.command));
    Actor {
        state,
        summary: format!("{} (worker)", worker.state),
        doing: actors::lasting(Some(since), &command),
    }
}

/// `otherwise` stands in the place of one without lines.
fn section(text: &mut String, title: &str, lines: Vec<String>, otherwise: &str) {
    let title = if lines.is_empty() { otherwise } else { title };
    if !title.is_empty() {
        let _ = writeln!(text, "\n{title}");
    }
    text.extend(lines.iter().map(|line| format!("  {line}\n")));
}

fn changes_text(owner: Option<&str>, changes: &Changes<'_>) -> Vec<String> {
    let row = |(path, stat): (&&Path, &Diffstat)| {
        let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let sent =
            changes.sent.get(path).map(|branch| format!("sent to {}", printable::text(branch)));
        [
            printable::path(path),
            if is_folder { stat.to_string() } else { stat.lines() },
            sent.unwrap_or_default(),
        ]
    };
    let heading =
        format!("changed by {}: {}", printable::text(owner.unwrap_or(USER)), changes.total);
    let files = capped(columns(changes.entries.iter().map(row)));
    [heading].into_iter().chain(files.iter().map(|line| format!("  {line}"))).collect()
}

fn changes_object(owner: Option<&str>, changes: &Changes<'_>) -> objects::Changes {
    let entry = |(path, &Diffstat { files, added, removed }): (&&Path, &Diffstat)| {
        let sent = changes.sent.get(path).map(|&branch| branch.into());
        ChangedPath { path: text(path), files, added, removed, sent }
    };
    let Diffstat { files, added, removed } = changes.total;
    let paths = changes.entries.iter().map(entry).collect();
    objects::Changes { actor: owner.map(Into::into), files, added, removed, paths }
}

fn capped(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES + 1 {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more, which --json lists"));
    }
    lines
}

/// The rows as lines, with their cells aligned. One long cell does not push all others aside.
fn columns<const N: usize>(rows: impl Iterator<Item = [String; N]>) -> Vec<String> {
    const WIDEST: usize = 48;
    let rows: Vec<[String; N]> = rows.collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        let widths = rows.iter().map(|row| row[column].chars().count());
        widths.filter(|&width| width <= WIDEST).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn age(participant: &Participant) -> Option<Duration> {
    participant.since?.elapsed().ok()
}
