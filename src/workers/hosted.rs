//! A worker for an agent that asks for a worktree, and then goes on in it by itself.
//!
//! Its supervisor runs no command. It makes the worktree ready, holds the ports, and ends with the
//! agent's process, or earlier when the agent says that it has left.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::lifecycle::Event;
use super::record::{Record, Tree, as_path};
use super::registry::Role;
use super::removal::{self, Manner};
use super::{Registry, RunOptions, launch};
use crate::store::frame;
use crate::sys::Backoff;
use crate::{Error, ErrorKind, Result};

/// In the worker's folder once its worktree is ready, with its ports.
const READY: &str = "ready";

pub(crate) struct Hosted {
    pub(crate) top: PathBuf,
    pub(crate) ports: Option<RangeInclusive<u16>>,
    /// It exists for as long as the worker holds the ports.
    pub(crate) temp: PathBuf,
}

pub(super) fn announce(
    registry: &Registry,
    record: &Record,
    ports: Option<RangeInclusive<u16>>,
) -> Result<()> {
    frame::save(&registry.folder(record.id).join(READY), &ports.map(RangeInclusive::into_inner))
}

/// A warm worktree of that name, which is new unless one is there from before. `agent` is the name of
/// the process `host`.
pub(crate) fn start(
    registry: &Registry,
    name: &str,
    agent: &str,
    host: u32,
    limit: Duration,
) -> Result<Hosted> {
    let earlier = registry
        .read(|table| table.named(name))?
        .map(|record| registry.look(record))
        .transpose()?;
    let id = match earlier.filter(|record| record.held().is_some()) {
        Some(record) if record.is_live() && record.more.is_hosted => record.id,
        earlier => {
            let options = match earlier {
                Some(record) => RunOptions::new().resume(record.id.to_string()),
                None => RunOptions::new()
                    .name(name)
                    .warm(!registry.settings.0.is_off("interlock.warm")?),
            };
            let options = RunOptions {
                host: Some(host),
                program: crate::sys::host::program().ok(),
                ..options
            };
            let id = launch::start(
                registry.repo.root(),
                &registry.caller,
                &Command::new(agent),
                &options,
            )?;
            registry.find(&id)?.id
        }
    };
    let ready = registry.folder(id).join(READY);
    Backoff::up_to(limit).wait_until(|| {
        ready.exists() || !registry.is_attended(id, Role::Supervisor).unwrap_or(false)
    });
    let record = registry.look(registry.get(id)?)?;
    match frame::load::<Option<(u16, u16)>>(&ready)?.zip(record.held().and_then(Tree::folder)) {
        Some((ports, top)) => Ok(Hosted {
            top: top.to_owned(),
            ports: ports.map(|(first, last)| first..=last),
            temp: as_path(&record.temp).to_owned(),
        }),
        None => {
            let why = record.reason.as_deref().unwrap_or("it is not ready yet");
            let hint = format!("See `interlock worker logs {id}`.");
            Err(Error::new(
                ErrorKind::HookFailed,
                format!("{} has no worktree to use: {why}", record.shown()),
                hint,
            ))
        }
    }
}

/// Ends the hosted worker with this name or worktree, if there is one. Its worktree goes too, but
/// without force only if nothing would be lost.
pub(crate) fn end(registry: &Registry, name_or_path: &str, manner: Manner) -> Result<()> {
    let is_it = |record: &Record| {
        record.more.is_hosted
            && record.held().is_some_and(|tree| {
                record.name == name_or_path || tree.path == name_or_path.as_bytes()
            })
    };
    let Some(record) = registry.read(|table| table.listed(0))?.into_iter().find(is_it) else {
        return Ok(());
    };
    registry.update(record.id, |record| {
        record.hear(Event::Succeed, None).then(|| record.status = Some(0));
    })?;
    registry.ring(record.id);
    match removal::remove(registry, &record.id.to_string(), manner) {
        Err(error) if error.kind() == ErrorKind::InUse && manner != Manner::Forced => Ok(()),
        outcome => outcome.map(drop),
    }
}
