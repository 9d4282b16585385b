//! Actors that are active for exactly as long as a process runs.
//!
//! `actors/` in the repository's state has a folder for each such actor, and in it a file for each
//! of its processes. Each file is written whole, once, so nothing is ever read, changed and written
//! back. Whether the process runs is asked of the kernel, so a death needs no clean-up.
//!
//! The files of ended processes stay: they are what says that the actor has ended. They go when the
//! actor acts again, and from then on it is like any actor that never had a process.
//!
//! A subagent is named `parent/child`. It has its parent's process, and leaves when it stops.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::frame;
use crate::repo::state::State;
use crate::sys::life::Life;
#[cfg(feature = "cli")]
use crate::{Error, Result};

const FOLDER: &str = "actors";
/// The kind of a worker. All others are hooked agents.
pub(crate) const WORKER: &str = "worker";
/// Ends the name of a process that may be an agent or any of its subagents.
pub(crate) const UNKNOWN_CHILD: &str = "/?";

pub(crate) fn parent_of(actor: &str) -> Option<&str> {
    Some(actor.rsplit_once('/')?.0)
}

/// Whether `actor` is `agent` or one of its subagents.
pub(crate) fn is_within(actor: &str, agent: &str) -> bool {
    actor == agent || parent_of(actor) == Some(agent)
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Presence {
    pub(crate) actor: String,
    /// What runs, such as `claude` or `worker`.
    pub(crate) kind: String,
    pub(crate) process: Life,
}

impl Presence {
    pub(crate) fn is_hooked(&self) -> bool {
        self.kind != WORKER
    }

    pub(crate) fn may_run(&self) -> bool {
        self.process.is_running() != Some(false)
    }
}

/// Makes `actor` active until `process` ends, and no longer. `shared` is the repository's state.
/// With several processes it is active until the last ends. A repeated call is one `stat`.
#[cfg(feature = "cli")]
pub(crate) fn register(shared: &State, actor: &str, kind: &str, process: &Life) -> Result<()> {
    let name = format!("{}/{}", folder_of(actor), process.key());
    if shared.path().join(&name).exists() {
        return Ok(());
    }
    shared.create_folder(FOLDER)?;
    shared.create_folder(&folder_of(actor))?;
    let presence = Presence { actor: actor.into(), kind: kind.into(), process: process.clone() };
    frame::encode(&presence)
        .and_then(|frame| shared.create_file(&name, &frame))
        .map_err(|error| Error::state(shared.path(), error))
}

/// Every process that has been registered, running or not.
pub(crate) fn all(shared: &State) -> impl Iterator<Item = Presence> {
    within(&shared.path().join(FOLDER)).flat_map(|actor| within(&actor)).filter_map(load)
}

pub(crate) fn of(shared: &State, actor: &str) -> impl Iterator<Item = Presence> + use<> {
    within(&shared.path().join(folder_of(actor))).filter_map(load)
}

/// For a subagent that has stopped. Its folder stays, since it may be registering again.
#[cfg(feature = "cli")]
pub(crate) fn leave(shared: &State, actor: &str) {
    within(&shared.path().join(folder_of(actor))).for_each(|file| drop(fs::remove_file(file)));
}

/// For a conversation that is over while its `process` goes on. The caller's own process, which is about to
/// end, takes that one's place.
#[cfg(feature = "cli")]
pub(crate) fn end(shared: &State, actor: &str, kind: &str, process: &Life) -> Result<()> {
    if let Some(own) = Life::of(std::process::id()) {
        register(shared, actor, kind, &own)?;
        let _ = fs::remove_file(shared.path().join(folder_of(actor)).join(process.key()));
    }
    Ok(())
}

/// For an actor that has just acted.
pub(super) fn forget_ended(shared: &State, actor: &str) {
    let files: Vec<PathBuf> = within(&shared.path().join(folder_of(actor))).collect();
    if files.iter().all(|file| has_ended(file)) {
        files.iter().for_each(|file| drop(fs::remove_file(file)));
    }
}

/// Removes the ended processes that were registered longer ago than `age`.
pub(crate) fn sweep(shared: &State, age: Duration) {
    let is_old = |path: &Path| {
        let changed = path.metadata().and_then(|found| found.modified());
        changed.is_ok_and(|changed| changed.elapsed().is_ok_and(|since| since > age))
    };
    for actor in within(&shared.path().join(FOLDER)).filter(|actor| is_old(actor)) {
        within(&actor).filter(|file| has_ended(file)).for_each(|file| drop(fs::remove_file(file)));
        let _ = fs::remove_dir(actor);
    }
}

fn has_ended(file: &Path) -> bool {
    load(file.to_owned()).is_some_and(|presence| !presence.may_run())
}

/// One that cannot be read says nothing, and leaves its actor to the clock.
fn load(file: PathBuf) -> Option<Presence> {
    frame::load(&file).ok()?
}

fn within(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn folder_of(actor: &str) -> String {
    format!("{FOLDER}/{}", &blake3::hash(actor.as_bytes()).to_hex()[..32])
}
