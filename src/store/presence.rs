//! Actors that are active for exactly as long as a process runs.
//!
//! `actors/` in the repository's state has a folder for each such actor, and in it a file for each
//! of its processes. Each file is written whole, once, so nothing is ever read, changed and written
//! back. Whether the process runs is asked of the kernel, so a death needs no clean-up.
//!
//! The files of ended processes stay: they are what says that the actor has ended. They go when the
//! actor acts again, and from then on it is like any actor that never had a process.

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

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Presence {
    pub(crate) actor: String,
    /// What runs, such as `claude` or `worker`.
    pub(crate) kind: String,
    pub(crate) process: Life,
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
    load(file.to_owned()).is_some_and(|presence| presence.process.is_running() == Some(false))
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
