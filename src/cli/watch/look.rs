//! Looks at a checkout. Locks are read each time. The history and the uncommitted files cost a
//! pass over the log and a run of Git, so they are read only when they may have changed.

use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::Path;
use std::time::{Duration, Instant};

use super::panel::{Panel, Row, Tone, View};
use super::panels;
use crate::agents::identity;
use crate::git::{Config, Head, index, refs};
use crate::repo::paths::RepoPaths;
use crate::{Checkout, Epoch, Event, Result, Uncommitted};

/// An editor's save leaves no trace in the state, and shows after this long.
const LONGEST_MEMORY: Duration = Duration::from_secs(30);

pub(super) struct Observer {
    checkout: Checkout,
    past: Option<Past>,
}

/// What is costly to read.
struct Past {
    read: Instant,
    stamp: Stamp,
    branch: Head,
    events: Vec<Event>,
    last_acts: Vec<Event>,
    uncommitted: Vec<Uncommitted>,
    problems: Vec<String>,
}

/// The epoch, and the identity, size and time of each file that an operation writes.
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
        self.past.take_if(|past| past.stamp != stamp || past.read.elapsed() > LONGEST_MEMORY);
        let past = self.past.get_or_insert_with(|| Past::read(checkout, &repo, stamp));

        let mut problems = past.problems.clone();
        problems.extend(status.interrupted.iter().map(|command| format!("interrupted: {command}")));
        let locks = or_note(checkout.locks(), &mut problems);
        let claims = or_note(checkout.claims(), &mut problems);
        problems.dedup();

        let wide = |title, rows| Panel { title, is_narrow: false, rows };
        let narrow = |title, rows| Panel { title, is_narrow: true, rows };
        let problems = problems.iter().map(|problem| Row::new(Tone::Trouble, [problem])).collect();
        let agents = identity::running(&repo);
        let actors =
            panels::actors(&status, &locks, &claims, &agents, &past.last_acts, &past.uncommitted);
        let panels = vec![
            wide("Problems", problems),
            wide("Actors", actors),
            wide("Holding and waiting", panels::sections(&status)),
            narrow("Locks", panels::locks(&locks)),
            narrow("Claims", panels::claims(&claims)),
            wide("Events", panels::events(&past.events)),
        ];
        Ok(View::new(&heading(&status.epoch, &past.branch), panels))
    }
}

impl Past {
    fn read(checkout: &Checkout, repo: &RepoPaths, stamp: Stamp) -> Self {
        const MOST_EVENTS: usize = 200;
        let mut problems = Vec::new();
        let mut events = or_note(checkout.history(), &mut problems);
        events.reverse();
        let lately =
            Config::of(repo.chain.own()).and_then(|config| config.duration("interlock.activefor"));
        let lately = or_note(lately, &mut problems).unwrap_or(Duration::from_secs(30 * 60));
        let mut seen = std::collections::HashSet::new();
        let last_acts = events
            .iter()
            .take_while(|event| event.time.elapsed().unwrap_or_default() < lately)
            .filter(|event| seen.insert(&event.actor))
            .cloned()
            .collect();
        events.truncate(MOST_EVENTS);
        events.shrink_to_fit();
        let uncommitted = or_note(checkout.uncommitted(), &mut problems);
        let (read, branch) = (Instant::now(), Head::of(repo));
        Self { read, stamp, branch, events, last_acts, uncommitted, problems }
    }
}

impl Stamp {
    fn of(repo: &RepoPaths, epoch: &Epoch) -> Self {
        let ours = ["log", "checkpoints"].map(|name| repo.shared.path().join(name));
        let gits = repo.git_dir.iter().flat_map(|dir| [refs::head_file(dir), index::path(dir)]);
        let stamps = ours.into_iter().chain(gits).map(|file| {
            let found = file.metadata().ok()?;
            Some((found.ino(), found.len(), found.mtime(), found.mtime_nsec()))
        });
        Self(epoch.token().to_string(), stamps.collect())
    }
}

fn or_note<T: Default>(result: Result<T>, problems: &mut Vec<String>) -> T {
    result.map_err(|error| problems.push(error.to_string())).unwrap_or_default()
}

fn heading(epoch: &Epoch, head: &Head) -> Vec<u8> {
    let below_home = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(epoch.root().strip_prefix(home).ok()?)));
    let mut heading = below_home.as_deref().unwrap_or(epoch.root()).as_os_str().as_bytes().to_vec();
    if let Some(branch) = head.branch() {
        heading.extend([b" on ", branch.short()].concat());
    }
    [heading, format!(", epoch {}", epoch.number()).into()].concat()
}
