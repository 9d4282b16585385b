//! Changes that an agent's own tools make, between two calls of its hooks.
//!
//! Each hook is a short process of its own. The first leaves a [`call`] record, and the second turns
//! it into an operation: [`write`] for a tool that names its files, [`command`] for a shell command.
//! The second may never come. Nothing here reads more of the log than was added since the first.

pub(crate) mod baseline;
pub(crate) mod call;
pub(crate) mod command;
mod compare;
pub(crate) mod evidence;
mod harm;
mod intake;
pub(crate) mod intent;
mod listing;
pub(crate) mod news;
mod others;
mod outputs;
mod rehearsal;
pub(crate) mod removal;
pub(crate) mod save;
mod scan;
mod seen;
mod spooled;
mod timeline;
pub(crate) mod trace;
mod turn;
mod window;
pub(crate) mod write;

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use borsh::BorshSerialize;

use self::call::{Call, Tool, Work};
use crate::apply::journal::entries;
use crate::history::gc;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::frame;
use crate::store::log::{self, Bookmark};
use crate::store::operation::{Change, Kind};
use crate::sys::{Durability, PendingFile};
use crate::{Error, Result};

/// A shell command that an agent is running. An edit tool holds a section instead.
pub(crate) struct OpenCall {
    pub(crate) actor: String,
    pub(crate) label: String,
    pub(crate) since: Option<std::time::SystemTime>,
}

/// Oldest first.
pub(crate) fn open_calls(repo: &RepoPaths) -> Vec<OpenCall> {
    let describe = |call: Call, since| OpenCall { actor: call.actor, label: call.label, since };
    let commands = window::Open::all(&repo.own).into_iter();
    let commands = commands.filter(|one| one.phase == window::Phase::Running);
    let mut calls: Vec<OpenCall> =
        commands.map(|one| describe(one.call, Some(one.window.id.time()))).collect();
    calls.sort_by_key(|call| call.since);
    calls
}

/// Ends the calls whose second hook will not come: those of this thread of the caller, which is
/// between two steps, and those of agents that have ended.
pub(crate) fn settle_open_calls(tool: &Tool<'_>) -> Result<()> {
    for (name, call) in Call::all(&tool.repo.own) {
        let is_ours = call.actor == tool.actor && call.thread == tool.thread;
        match call.work {
            _ if !is_ours && call.has_agent() => {}
            Work::Write(_) => write::abandon(&tool.request, &tool.repo, &name)?,
            Work::FirstCommand(_) => Call::remove(&tool.repo.own, &name),
            Work::Command(_) => {}
        }
    }
    if tool.may_run_git { command::abandon(tool) } else { Ok(()) }
}

/// As [`tidy_up`](super::tidy_up), for a hook. Returns what the user has to be told.
pub(crate) fn tidy_up(tool: &Tool<'_>) -> Option<String> {
    if tool.may_run_git {
        super::fold_if_due(&tool.repo);
    }
    tool.repo.shared.path().exists().then(|| super::collect_if_due(&tool.repo, tool.may_run_git))?
}

/// Drops the records that are older than `age`, and gives the content that the others name.
pub(super) fn sweep(state: &State, age: Duration) -> Result<Vec<Hash>> {
    let within = |folder: &str| entries(&state.path().join(folder)).unwrap_or_default();
    let records =
        [call::FOLDER, news::FOLDER, save::FOLDER, seen::FOLDER].into_iter().flat_map(within);
    for file in records.chain([state.path().join(others::FILE)]) {
        if gc::is_older(&file, age) {
            let _ = fs::remove_file(file);
        }
    }
    // A spool goes with its window, unless a hook was killed between the two.
    let open = window::Open::all(state);
    let is_in_use = |folder: &Path| {
        open.iter().flat_map(|one| &one.window.trace).any(|trace| trace.spool.path() == folder)
    };
    for folder in
        within(trace::FOLDER).iter().filter(|one| gc::is_older(one, age) && !is_in_use(one))
    {
        let _ = fs::remove_dir_all(folder);
    }
    // The last scan is written only when it differs, so its age says nothing while a command runs.
    let last = state.path().join(scan::FILE);
    if within(call::FOLDER).is_empty() && gc::is_older(&last, age) {
        let _ = fs::remove_file(last);
    }
    let mut held: Vec<Hash> = scan::content(&scan::load(state)).collect();
    for file in within(call::FOLDER) {
        match fs::read(&file).map(|bytes| frame::decode::<Call>(&bytes).map(|(call, _)| call)) {
            Ok(Ok(call)) => held.extend(call.content()),
            Ok(Err(frame::Unreadable::Newer)) => return Err(Error::newer_format(&file)),
            // Its hook was killed, or has just removed it.
            Ok(Err(frame::Unreadable::Damaged)) | Err(_) => {}
        }
    }
    Ok(held)
}

/// A logged change of one file, and its actor.
type Step = (Option<String>, Change);

/// What known authors have logged for this working tree since `bookmark`, oldest first.
fn steps_since(repo: &RepoPaths, bookmark: Bookmark) -> Result<Vec<Step>> {
    let (operations, worktree) = (log::read_since(&repo.shared, bookmark)?, repo.worktree());
    let here = operations
        .into_iter()
        .filter(|operation| operation.worktree == worktree && operation.kind != Kind::Found);
    Ok(here
        .flat_map(|operation| {
            operation.changes.into_iter().map(move |change| (operation.actor.clone(), change))
        })
        .collect())
}

/// Replaces a record in one step, unsynced.
fn replace(state: &State, path: &Path, record: &impl BorshSerialize) -> Result<()> {
    let write = || {
        let share = |file: &File| state.adopt_as(file, call::FOLDER);
        PendingFile::write_in(
            state.path(),
            &[&frame::encode(record)?],
            Durability::Unsynced,
            share,
        )?
        .replace(path)
    };
    write().map_err(|error| Error::state(path, error))
}

fn file_name(parts: &[&[u8]]) -> String {
    blake3::hash(&parts.join(&0)).to_hex()[..32].to_owned()
}
