//! A save that the user's editor announces, so that no agent's command is credited with it.
//!
//! **Resource:** one file's change between two scans. **Invariant:** a change that an announced save has made
//! is logged as found, which is the user's, whatever the running commands name.
//!
//! A file has the record of its latest save in `saves/`. A scan reads that after the file, so it knows of each save that it saw.
//!
//! | The record says | A scan that finds the file changed |
//! |---|---|
//! | Under way | Puts it off, since it may be half written |
//! | Done, or under way for too long | Logs it as found, unless it has changed since then |
//!
//! [`end`] makes such a scan, so that what a command then writes is a change of its own. The editor holds
//! nothing and is never refused, and a record whose second event does not come does no harm.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::command;
use crate::Result;
use crate::barrier::Request;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::store::frame;
use crate::sys::host;

pub(super) const FOLDER: &str = "saves";
/// An editor may run its formatters between the first event and the write.
const LONGEST: Duration = Duration::from_secs(10);
/// The longest that the user waits for a scan, before a save.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Save {
    /// When it has ended or must have, as [`host::file_time`] counts.
    until: i128,
    is_done: bool,
}

/// Before the editor writes.
pub(crate) fn begin(request: &Request, repo: &RepoPaths, path: &[u8]) -> Result<()> {
    // Without this scan, what a command has written so far would count as the user's too.
    let mut brief = request.edit_of([]);
    brief.options.wait = Some(PATIENCE);
    if let Err(error) = command::catch_up_on(&brief, repo, &[path.to_vec()]) {
        tracing::info!(%error, "no scan was made before a save");
    }
    let until = host::file_time() + LONGEST.as_nanos() as i128;
    put(repo, path, &Save { until, is_done: false })
}

/// After the editor has written, with or without a [`begin`].
pub(crate) fn end(request: &Request, repo: &RepoPaths, path: &[u8]) -> Result<()> {
    let until = Stamp::at(&repo.file(path)).map_or_else(host::file_time, |file| file.changed);
    put(repo, path, &Save { until, is_done: true })?;
    command::catch_up_on_all(request, repo)
}

fn put(repo: &RepoPaths, path: &[u8], save: &Save) -> Result<()> {
    let folder = repo.own.create_folder(FOLDER)?;
    super::replace(&repo.own, &folder.join(super::file_name(&[path])), save)
}

impl Save {
    /// The latest of this file.
    pub(super) fn of(repo: &RepoPaths, path: &[u8]) -> Option<Self> {
        frame::load(&repo.own.path().join(FOLDER).join(super::file_name(&[path]))).ok()?
    }

    pub(super) fn is_under_way(&self) -> bool {
        !self.is_done && host::file_time() < self.until
    }

    /// Whether it accounts for the file, which has last changed at this time.
    pub(super) fn has_made(&self, changed: i128) -> bool {
        changed <= self.until
    }
}
