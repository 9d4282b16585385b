//! Changes that are on disk before they are in the log.
//!
//! An edit says whose paths it has before it writes, and takes that back only after its operation
//! has been logged; an apply's journal does the same. So whoever reads a file, then this, then the
//! log, knows the author of what it read.

use std::fs;
use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::apply::journal::{APPLYING, Transaction, entries};
use crate::barrier::{self, Section};
use crate::repo::paths::RepoPaths;
use crate::store::frame;
use crate::{Error, Result};

const FOLDER: &str = "editing";

#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Underway {
    pub(crate) actor: String,
    /// Files and folders.
    pub(crate) paths: Vec<Vec<u8>>,
}

/// Stands until it is dropped, or its section ends.
pub(crate) struct Announcement(PathBuf);

impl Announcement {
    /// `None` for an unnamed user, who owns nothing.
    pub(crate) fn make(
        repo: &RepoPaths,
        section: &Section<'_>,
        paths: &[Vec<u8>],
    ) -> Result<Option<Self>> {
        let Some(actor) = section.caller().actor.clone() else { return Ok(None) };
        let file = repo.own.create_folder(FOLDER)?.join(format!("{:x}", section.key()));
        let written = frame::encode(&Underway { actor, paths: paths.to_vec() })
            .and_then(|frame| fs::write(&file, frame));
        written.map_err(|error| Error::state(&file, error))?;
        Ok(Some(Self(file)))
    }
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// One that cannot be read has not begun to write, or has been logged.
pub(crate) fn all(repo: &RepoPaths) -> Vec<Underway> {
    let within =
        |folder: &str| entries(&repo.own.path().join(folder)).unwrap_or_default().into_iter();
    let edit = |file: PathBuf| {
        let announced = frame::load(&file).ok()?;
        if barrier::holds_paths(
            &repo.own,
            u64::from_str_radix(file.file_name()?.to_str()?, 16).ok()?,
        ) {
            return announced;
        }
        // Its edit was killed, and will never be logged.
        let _ = fs::remove_file(file);
        None
    };
    let apply = |folder: PathBuf| {
        let operation = Transaction::load(repo, folder).ok()?.record.operation;
        Some(Underway {
            actor: operation.actor?,
            paths: operation.changes.into_iter().map(|change| change.path).collect(),
        })
    };
    within(FOLDER).filter_map(edit).chain(within(APPLYING).filter_map(apply)).collect()
}
