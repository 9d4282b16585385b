//! The processes that outlive a supervisor.
//!
//! They have been handed to another parent, so they are known by three signs, any of which will do:
//! the command's recorded identity, the worker's id in their environment, and a descriptor of the
//! worker's `tag` that they have inherited. Descendants of those count too. The tag carries a kernel
//! lock, which also tells of a survivor that the caller can neither see nor signal.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;

use super::lifecycle::Phase;
use super::record::{Record, as_path};
use super::report::WorkerState;
use super::{DETACHED, Registry, VARIABLE};
use crate::store::frame;
use crate::store::operation::Id;
use crate::sys::family::{self, Kinship, Member};
use crate::sys::life::{Facts, Life};
use crate::sys::range_lock;
use crate::{Error, ErrorKind, Result};

pub(super) const TAG: &str = "tag";

fn tag(registry: &Registry, id: Id) -> PathBuf {
    registry.folder(id).join(TAG)
}

fn is_tag_held(registry: &Registry, id: Id) -> bool {
    let found =
        File::open(tag(registry, id)).and_then(|tag| range_lock::find(tag, range_lock::ALL));
    found.is_ok_and(|lock| lock.is_some())
}

/// A worker that was started from within this one has a life of its own.
pub(super) fn is_another_supervisor(seen: &Facts) -> bool {
    seen.name == DETACHED.to_bytes()
}

/// What a worker's processes are known by.
pub(super) struct Signs {
    command: Option<Member>,
    variable: String,
    /// `None` if nobody holds it.
    tag: Option<PathBuf>,
}

impl Signs {
    pub(super) fn of(registry: &Registry, id: Id) -> Self {
        let tag = tag(registry, id);
        Self {
            command: frame::load::<Life>(&tag).ok().flatten().and_then(|command| command.member()),
            variable: format!("{VARIABLE}={id}"),
            tag: is_tag_held(registry, id).then(|| tag.canonicalize().unwrap_or(tag)),
        }
    }

    pub(super) fn fit(&self, seen: &Facts) -> bool {
        Some(seen.member()) == self.command
            || seen.has_variable(self.variable.as_bytes())
            || self.tag.as_ref().is_some_and(|tag| seen.has_locked(tag))
    }
}

/// Says what is left, if anything.
pub(super) fn stop(registry: &Registry, record: &Record) -> Option<String> {
    let signs = Signs::of(registry, record.id);
    let judge = |seen: &Facts| {
        if is_another_supervisor(seen) {
            Kinship::Spared
        } else if signs.fit(seen) {
            Kinship::Kin
        } else {
            Kinship::Unknown
        }
    };
    let left = family::stop(judge, Duration::from_millis(record.grace));
    describe(&left).or_else(|| is_tag_held(registry, record.id).then(|| UNSEEN.into()))
}

const UNSEEN: &str = "a process that it started still runs";

pub(super) fn describe(left: &[Member]) -> Option<String> {
    left.first().map(|member| format!("its process {} could not be stopped", member.pid))
}

/// Fails unless nothing of the worker runs any more.
pub(super) fn require_none(registry: &Registry, record: &Record) -> Result<()> {
    let id = record.id;
    if record.is_live() {
        let message = format!("{} is {}", record.shown(), WorkerState::of(record.life.phase));
        let hint = format!("Use `interlock worker wait {id}` or `interlock worker cancel {id}`.");
        return Err(Error::new(ErrorKind::InUse, message, hint));
    }
    let left = match record.life.phase {
        Phase::Lost => stop(registry, record),
        _ => is_tag_held(registry, id).then(|| UNSEEN.into()),
    };
    left.map_or(Ok(()), |left| {
        let tag = crate::printable::pasteable(tag(registry, id));
        let hint = format!("End it, then try again. `fuser {tag}` may name it.");
        Err(Error::new(ErrorKind::InUse, format!("{} has ended, but {left}", record.shown()), hint))
    })
}

pub(super) fn temp_name(id: Id) -> String {
    format!("interlock-{id}")
}

pub(super) fn remove_temp(record: &Record) {
    let temp = as_path(&record.temp);
    if temp.ends_with(temp_name(record.id)) {
        // What cannot be removed is left to whatever tidies the temporary folder.
        let _ = fs::remove_dir_all(temp);
    }
}
