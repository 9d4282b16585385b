//! The waits and conflicts that really happened, for `audit`.
//!
//! This is a measurement, and nothing relies on it: it takes no lock, is not synced, and a failure
//! to write it is passed over. An incident is one frame in one appending write, so frames never mix.
//! The one writer whose frame crosses the size limit renames the file over the generation before.
//! A writer that opened it earlier appends to that generation, which is still read.

use std::fs::{self, File};
use std::io::{self, Seek as _, Write as _};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::frame;
use super::operation::Id;
use crate::barrier::Caller;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::sys::disk;
use crate::{Error, Result};

const LATEST: &str = "contention";
const EARLIER: &str = "contention.old";
const GENERATION_BYTES: u64 = 256 << 10;
const MOST_PATHS: usize = 16;

/// What was contended for. Variants are only ever added at the end.
#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Subject {
    /// One or more of these files.
    Files(Vec<Vec<u8>>),
    /// A whole checkout: one side was a bulk change.
    Checkout,
    /// Git's index or config.
    Index,
    Lock(String),
    Once(String),
}

impl Subject {
    /// Leaves out the path locks that stand for something else.
    pub(crate) fn files<P: AsRef<[u8]>>(paths: impl IntoIterator<Item = P>) -> Self {
        let files = paths.into_iter().filter(|path| !path.as_ref().starts_with(b"\0"));
        Self::Files(files.take(MOST_PATHS).map(|path| path.as_ref().to_vec()).collect())
    }
}

/// Variants are only ever added at the end.
#[derive(Clone, Copy, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum Outcome {
    /// It waited, and then got in unless it gave up.
    Waited { micros: u64, gave_up: bool },
    /// A change was refused, because the file no longer was what it was made for.
    Conflict,
    /// A writer that takes no lock got in between.
    Bypassed,
}

impl Outcome {
    pub(crate) fn waited(time: Duration, gave_up: bool) -> Self {
        Self::Waited { micros: time.as_micros().try_into().unwrap_or(u64::MAX), gave_up }
    }
}

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Incident {
    pub(crate) id: Id,
    /// Who waited or was refused.
    pub(crate) actor: Option<String>,
    pub(crate) worktree: Vec<u8>,
    pub(crate) subject: Subject,
    pub(crate) outcome: Outcome,
}

pub(crate) fn record(repo: &RepoPaths, caller: &Caller, subject: Subject, outcome: Outcome) {
    let (actor, worktree) = (caller.actor.clone(), repo.worktree());
    let _ = append(&repo.shared, &Incident { id: Id::new(), actor, worktree, subject, outcome });
}

fn append(state: &State, incident: &Incident) -> io::Result<()> {
    let (path, frame) = (state.path().join(LATEST), frame::encode(incident)?);
    let open = || File::options().append(true).open(&path);
    let mut file = match open() {
        // A checkout that is being removed must not get its state back.
        Err(error) if error.kind() == io::ErrorKind::NotFound && state.path().is_dir() => {
            state.create_file(LATEST, &[]).and_then(|()| open())?
        }
        opened => opened?,
    };
    file.write_all(&frame)?;
    let end = file.stream_position()?;
    // Any multiple of the limit, in case the writer that crossed it first has died.
    if end.saturating_sub(frame.len() as u64) / GENERATION_BYTES < end / GENERATION_BYTES {
        disk::rename(&path, &state.path().join(EARLIER)).or_else(|_| file.set_len(0))?;
    }
    Ok(())
}

/// Oldest first. What a later release wrote is left out.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
pub(crate) fn read(state: &State) -> Result<Vec<Incident>> {
    let mut incidents = Vec::new();
    for path in [EARLIER, LATEST].map(|name| state.path().join(name)) {
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            read => read.map_err(|error| Error::io("read", &path, error))?,
        };
        incidents.extend(frame::scan(frame::VERSION, &bytes).flatten().map(|(_, one)| one));
    }
    Ok(incidents)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn incident(number: u64) -> Incident {
        Incident {
            id: Id::new(),
            actor: None,
            worktree: Vec::new(),
            subject: Subject::Lock("x".repeat(1000)),
            outcome: Outcome::Waited { micros: number, gave_up: false },
        }
    }

    #[test]
    fn the_record_stays_small_and_keeps_the_latest() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::in_git_dir(folder.path());
        assert!(append(&state, &incident(0)).is_err() && !state.path().exists());
        fs::create_dir(state.path()).unwrap();
        let all: Vec<Incident> = (0..1200).map(incident).collect();
        all.iter().for_each(|incident| append(&state, incident).unwrap());
        let kept = read(&state).unwrap();
        assert!((240..500).contains(&kept.len()), "{}", kept.len());
        assert!(all.ends_with(&kept));
    }

    #[test]
    fn a_torn_frame_hides_no_other() {
        let folder = tempfile::tempdir().unwrap();
        let (state, whole) = (State::in_git_dir(folder.path()), incident(1));
        state.create_file(LATEST, &frame::encode(&incident(0)).unwrap()[..100]).unwrap();
        append(&state, &whole).unwrap();
        assert_eq!(read(&state).unwrap(), [whole]);
    }
}
