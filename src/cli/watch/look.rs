//! Looks at a checkout. Locks are read each time. The uncommitted files cost a run of Git, so they
//! and the history are read only when they may have changed.

use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::panel::{EVENTS, Panel, Row, Tone, View};
use super::panels;
use crate::cli::status::{self, actors, attention};
use crate::git::{Head, index, refs};
use crate::repo::paths::RepoPaths;
use crate::{Checkout, Epoch, Event, HistoryOptions, Result, Uncommitted};

/// An editor's first save of a file leaves no trace in the state, and shows after this long.
const LONGEST_MEMORY: Duration = Duration::from_secs(5);
/// How many uncommitted files are looked at each time, so that a further save shows at once.
const MOST_WATCHED: usize = 200;

pub(super) struct Observer {
    checkout: Checkout,
    past: Option<Past>,
}

/// What is costly to read.
struct Past {
    expires: Instant,
    stamp: Stamp,
    /// That of the uncommitted files.
    saves: Stamp,
    branch: Head,
    events: Vec<Event>,
    last_steps: Vec<Event>,
    uncommitted: Vec<Uncommitted>,
    problems: Vec<String>,
}

/// The epoch, and the identity, size and time of some files.
#[derive(PartialEq)]
struct Stamp(String, Vec<Option<(u64, u64, i64, i64)>>);

impl Observer {
    pub(super) fn new(checkout: Checkout) -> Self {
        Self { checkout, past: None }
    }

    pub(super) fn forget(&mut self) {
        self.past = None;
    }

    /// Fails only if the checkout is gone. A part that cannot be read is shown as a problem.
    pub(super) fn look(&mut self) -> Result<View> {
        let (checkout, status) = (&self.checkout, self.checkout.status()?);
        let repo = RepoPaths::find(status.epoch.root())?;
        // Taken first, so that a change during the reading is read next time.
        let stamp = Stamp::of(&repo, &status.epoch);
        self.past.take_if(|past| {
            past.stamp != stamp
                || past.expires < Instant::now()
                || past.saves != Stamp::of_saves(&repo, &past.uncommitted)
        });
        let past = self.past.get_or_insert_with(|| Past::read(checkout, &repo, stamp));

        let mut problems = past.problems.clone();
        problems.extend(
            status.interrupted.iter().map(attention::of_interrupted).map(|one| one.to_string()),
        );
        let locks = or_note(checkout.locks(), &mut problems);
        let claims = or_note(checkout.claims(), &mut problems);
        problems.dedup();

        let problems = problems.iter().map(|problem| Row::new(Tone::Trouble, [problem])).collect();
        let here = actors::here(&repo, &status, &locks, &claims, &past.last_steps);
        let panels = vec![
            Panel::wide("Needs attention", problems),
            Panel::wide("Actors", panels::actors(&here, &past.uncommitted)),
            Panel::wide("Holding and waiting", panels::sections(&status)),
            Panel::narrow("Locks", panels::locks(&locks)),
            Panel::narrow("Claims", panels::claims(&claims)),
            Panel::wide(EVENTS, panels::events(&past.events)),
        ];
        Ok(View::new(heading(&status.epoch, &past.branch).as_bytes(), panels))
    }
}

impl Past {
    fn read(checkout: &Checkout, repo: &RepoPaths, stamp: Stamp) -> Self {
        const MOST_EVENTS: usize = 200;
        let (started, mut problems) = (Instant::now(), Vec::new());
        let newest = HistoryOptions::new().limit(MOST_EVENTS);
        let mut events = or_note(checkout.history_with(newest), &mut problems);
        events.reverse();
        let last_steps = or_note(actors::last_steps(repo), &mut problems);
        let uncommitted = or_note(checkout.uncommitted(), &mut problems);
        let concerns = or_note(attention::in_checkout(repo), &mut problems);
        problems.extend(concerns.into_iter().map(|one| one.to_string()));
        // However large the repository, an idle view takes a fiftieth of a core at most.
        let expires = Instant::now() + LONGEST_MEMORY.max(started.elapsed() * 50);
        let (saves, branch) = (Stamp::of_saves(repo, &uncommitted), Head::of(repo));
        Self { expires, stamp, saves, branch, events, last_steps, uncommitted, problems }
    }
}

impl Stamp {
    /// Of the files that an operation writes.
    fn of(repo: &RepoPaths, epoch: &Epoch) -> Self {
        let ours = ["log", "checkpoints"].map(|name| repo.shared.path().join(name));
        let gits = repo.git_dir.iter().flat_map(|dir| [refs::head_file(dir), index::path(dir)]);
        Self::new(epoch.token(), ours.into_iter().chain(gits))
    }

    fn of_saves(repo: &RepoPaths, files: &[Uncommitted]) -> Self {
        let files = files.iter().filter(|file| file.crowd.is_none()).take(MOST_WATCHED);
        Self::new("", files.map(|file| repo.root().join(&file.path)))
    }

    fn new(epoch: &str, files: impl Iterator<Item = PathBuf>) -> Self {
        let stamps = files.map(|file| {
            let found = file.symlink_metadata().ok()?;
            Some((found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
        });
        Self(epoch.into(), stamps.collect())
    }
}

fn or_note<T: Default>(result: Result<T>, problems: &mut Vec<String>) -> T {
    result.map_err(|error| problems.push(error.to_string())).unwrap_or_default()
}

fn heading(epoch: &Epoch, head: &Head) -> String {
    format!("{}, epoch {}", status::place(epoch.root(), head), epoch.number())
}
