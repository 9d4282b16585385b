//! Which of several installations of the hooks answers an agent.
//!
//! The user's settings, a project's and a plugin may each have them, and an agent then calls all. Which
//! of them it heeds depends on its flags and on what its user has trusted, so that is observed.
//!
//! **Resource:** one event of one process. **Invariant:** the first installation that is called for it
//! answers, and no other does.
//!
//! The registry's `sources-KEY` lists a process's latest events, each with the installations that have been
//! called for it. Hooks take turns under a lock on that file. One that finds itself listed knows that an equal
//! event has come again, and starts its entry anew. So no choice outlasts its event, and an installation may
//! come or go at any time, as a project's does with a switch of branch. If one comes just as another goes, the
//! repeat of an event without an id can pass unanswered, once.

use std::fs::File;
use std::io::{self, Read as _};
use std::os::unix::fs::{FileExt as _, OpenOptionsExt as _};
use std::time::Duration;

use super::identity::Registry;
use crate::sys::life::Life;
use crate::sys::{self, Backoff, range_lock};

/// More than can come between two hooks of one event.
const MOST_EVENTS: usize = 256;
/// An entry is the start of an event's hash, and then a bit for each installation.
const HASH: usize = 15;
const ENTRY: usize = HASH + 1;

/// Where a hook is installed.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Source {
    /// The user's own settings
    User,
    /// A project's settings
    Project,
    /// Interlock's plugin
    Plugin,
}

impl Source {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
            Self::Plugin => "plugin",
        }
    }
}

/// One place that has the hooks.
#[derive(Clone, Copy)]
pub(super) struct Installation {
    pub(super) source: Source,
    /// Whether it is in the settings of another agent than the one that has called it.
    pub(super) is_borrowed: bool,
}

impl Installation {
    /// Whether this is the first to be called for the `event`. In doubt it is.
    pub(super) fn answers(self, registry: &Registry, process: &Life, event: &[&[u8]]) -> bool {
        let own = 1 << (2 * self.source as u8 + u8::from(self.is_borrowed));
        let hash = blake3::hash(&event.join(&0));
        let hash = &hash.as_bytes()[..HASH];
        let note = || -> io::Result<bool> {
            let (file, mut bytes) =
                (open(registry, process)?, Vec::with_capacity(ENTRY * (MOST_EVENTS + 1)));
            range_lock::exclude_within(&file, Backoff::up_to(Duration::from_secs(1)))?;
            (&file).read_to_end(&mut bytes)?;
            let mut entries = Vec::from_iter(bytes.chunks_exact(ENTRY));
            let known = entries.iter().position(|entry| entry.starts_with(hash));
            let called = known.map_or(0, |place| entries.remove(place)[HASH]);
            let is_first = called == 0 || called & own != 0;
            let entry = [hash, &[if is_first { own } else { called | own }]].concat();
            entries.push(&entry);
            file.write_all_at(&entries[entries.len().saturating_sub(MOST_EVENTS)..].concat(), 0)?;
            Ok(is_first)
        };
        note().unwrap_or(true)
    }
}

fn open(registry: &Registry, process: &Life) -> io::Result<File> {
    let path = registry.folder.join(format!("sources-{}", process.key()));
    let open = || {
        File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)
    };
    open().or_else(|_| {
        sys::fs::create_private_folder(&registry.folder)?;
        open()
    })
}
