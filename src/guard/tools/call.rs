//! The record of a tool's call that has begun: one file in `calls/`.
//!
//! It is written before the tool runs, and removed only after what the tool did has been logged. So
//! whoever reads a file, then these records, then the log, knows who may have written what it read.

use std::fs;
use std::path::PathBuf;

use borsh::{BorshDeserialize, BorshSerialize};

use super::window::{FirstWindow, Window};
use super::write::Pending;
use crate::apply::journal::entries;
use crate::barrier::Request;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::frame;
use crate::store::log::{self, Bookmark};
use crate::store::operation::{Change, Kind, Mark, Operation};
use crate::sys::life::Life;
use crate::{Epoch, Result};

pub(super) const FOLDER: &str = "calls";

/// One call of a tool in one checkout, as either of its hooks knows it.
pub(crate) struct Tool<'a> {
    /// For an edit, with the call's label.
    pub(crate) request: Request,
    pub(crate) repo: RepoPaths,
    pub(crate) actor: &'a str,
    /// The subagent, or empty.
    pub(crate) thread: &'a str,
    /// The same in both hooks.
    pub(crate) id: &'a [u8],
    /// The agent's.
    pub(crate) process: Option<&'a Life>,
    /// False where the repository's config names commands that nobody has vouched for.
    pub(crate) may_run_git: bool,
}

impl Tool<'_> {
    pub(super) fn name(&self) -> String {
        super::file_name(&[self.actor.as_bytes(), self.thread.as_bytes(), self.id])
    }

    pub(super) fn save(&self, since: Since, work: Work) -> Result<()> {
        let call = Call {
            actor: self.actor.into(),
            thread: self.thread.into(),
            process: self.process.cloned(),
            label: self.request.options.label.clone().unwrap_or_default(),
            since,
            work,
        };
        frame::put(&self.repo.own, FOLDER, &self.name(), &call)
    }
}

/// Tells later what has happened in the meantime.
#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Since {
    pub(super) log: Bookmark,
    epoch: String,
}

impl Since {
    pub(super) fn now(repo: &RepoPaths) -> Result<Self> {
        let epoch = Epoch::read(&repo.chain)?.token().to_owned();
        Ok(Self { log: Bookmark::now(&repo.shared), epoch })
    }

    pub(super) fn saw_bulk_change(&self, repo: &RepoPaths) -> Result<bool> {
        Ok(!self.is_at(&Epoch::read(&repo.chain)?))
    }

    pub(super) fn is_at(&self, epoch: &Epoch) -> bool {
        epoch.token() == self.epoch
    }
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Call {
    pub(super) actor: String,
    pub(super) thread: String,
    process: Option<Life>,
    pub(super) label: String,
    pub(super) since: Since,
    pub(super) work: Work,
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) enum Work {
    Write(Pending),
    FirstCommand(FirstWindow),
    Command(Box<Window>),
}

impl Call {
    pub(super) fn file(state: &State, name: &str) -> PathBuf {
        state.path().join(FOLDER).join(name)
    }

    /// One that cannot be read has not let its tool run yet.
    pub(super) fn load(state: &State, name: &str) -> Option<Self> {
        frame::load(&Self::file(state, name)).ok()?
    }

    pub(super) fn has_any(state: &State) -> bool {
        fs::read_dir(state.path().join(FOLDER)).is_ok_and(|mut calls| calls.next().is_some())
    }

    /// Each with its name.
    pub(super) fn all(state: &State) -> Vec<(String, Self)> {
        let load = |file: PathBuf| {
            let name = file.file_name()?.to_str()?;
            Some((name.to_owned(), Self::load(state, name)?))
        };
        let files = entries(&state.path().join(FOLDER)).unwrap_or_default();
        files.into_iter().filter_map(load).collect()
    }

    /// In one step, so that no reader misses the call.
    pub(super) fn replace(&self, state: &State, name: &str, window: Window) -> Result<()> {
        let call = Self { work: Work::Command(window.into()), ..self.clone() };
        super::replace(state, &Self::file(state, name), &call)
    }

    pub(super) fn remove(state: &State, name: &str) {
        let _ = fs::remove_file(Self::file(state, name));
    }

    /// False once the agent's process is known to have ended.
    pub(super) fn has_agent(&self) -> bool {
        self.process.as_ref().is_none_or(|process| process.is_running() != Some(false))
    }

    /// Logs `changes` as the work of this call.
    pub(super) fn log(
        &self,
        request: &Request,
        repo: &RepoPaths,
        changes: Vec<Change>,
        marks: Vec<Mark>,
    ) -> Result<Operation> {
        let operation = Operation {
            actor: Some(self.actor.clone()),
            changes,
            marks,
            ..Operation::new(Kind::Edit, &self.label, repo, &request.caller)
        };
        log::append_on_behalf(&repo.shared, &operation).map(|()| operation)
    }

    pub(super) fn content(&self) -> Vec<Hash> {
        match &self.work {
            Work::Write(pending) => pending.content(),
            Work::FirstCommand(window) => window.content(),
            Work::Command(window) => {
                let writing = window.trace.iter().flat_map(|trace| trace.writing.values());
                writing.filter_map(|(_, file)| file.hash()).collect()
            }
        }
    }
}
