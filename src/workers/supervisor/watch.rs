//! Keeps watch over one worker: its record, its deadline, its signals and its processes.

use std::fs::File;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::fs::FileExt as _;
use std::os::unix::process::ExitStatusExt as _;
use std::process::{Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::output::{Audience, Log, Pumps};
use crate::store::frame;
use crate::store::operation::Id;
use crate::sys::family::{self, Kinship, Member};
use crate::sys::life::{Facts, Life};
use crate::sys::process::Handle;
use crate::sys::subreaper::Subreaper;
use crate::sys::{lifeline, range_lock};
use crate::workers::Registry;
use crate::workers::lifecycle::{Event, Phase};
use crate::workers::record::{Record, as_path};
use crate::workers::registry::FOLDER;
use crate::workers::survivors::{self, Signs};
use crate::{Error, Result};

/// How soon to look again where no bell can say when.
const GLANCE: Duration = Duration::from_millis(200);
/// How long a reader of the output may hold up a final state.
const READER_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Watch<'a> {
    pub(super) registry: &'a Registry,
    /// As last read or written.
    pub(super) record: Record,
    pub(super) deadline: Option<Instant>,
    /// The signal that cancelled it.
    pub(super) signal: Option<i32>,
    /// Processes that even `SIGKILL` has not ended.
    pub(super) survivors: Vec<Member>,
    /// Those of a step of the set-up stay too, for what it has left running.
    pub(super) pumps: Vec<Pumps>,
    parent: &'a Subreaper,
    began: Instant,
    bell: Option<File>,
    log: Arc<Mutex<Log>>,
    /// Children that this process had before it became a supervisor.
    strangers: Vec<Member>,
    /// A cancel or a timeout that the store has not taken yet. It is acted on all the same.
    unwritten: Option<Event>,
    must_reread: bool,
    /// The last key that interrupted the command.
    key: Option<i32>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(
        registry: &'a Registry,
        parent: &'a Subreaper,
        record: Record,
        bell: Option<File>,
        log_size: u64,
    ) -> Self {
        let all = if parent.reap(|_, _| {}) { Facts::all() } else { Vec::new() };
        let children = all.iter().filter(|process| process.parent == std::process::id());
        Self {
            log: Log::new(registry.folder(record.id), log_size),
            strangers: children.map(Facts::member).collect(),
            registry,
            record,
            parent,
            began: Instant::now(),
            bell,
            deadline: None,
            signal: None,
            survivors: Vec::new(),
            pumps: Vec::new(),
            unwritten: None,
            must_reread: false,
            key: None,
        }
    }

    /// Sends `event` for the current attempt. `then` adds to the record if the event counts.
    pub(super) fn send(&mut self, event: Event, then: impl FnOnce(&mut Record)) -> Result<()> {
        let (earlier, attempt) = (self.unwritten, Some(self.record.life.attempt));
        self.record = self.registry.update(self.record.id, |record| {
            earlier.inspect(|&earlier| _ = record.hear(earlier, attempt));
            if record.hear(event, attempt) {
                then(record);
            }
        })?;
        self.unwritten = None;
        Ok(())
    }

    /// Writes a cancel or a timeout that the store did not take at first.
    pub(super) fn flush(&mut self) -> Result<()> {
        self.unwritten.map_or(Ok(()), |event| self.send(event, |_| {}))
    }

    fn call_off(&mut self, event: Event) {
        if self.send(event, |_| {}).is_err() {
            self.unwritten.get_or_insert(event);
            self.record.hear(event, None);
        }
    }

    /// Takes in all that has happened, and says whether the worker is still in `phase`.
    pub(super) fn is_still(&mut self, phase: Phase) -> bool {
        self.heed(false);
        self.record.life.phase == phase
    }

    fn heed(&mut self, has_command: bool) {
        for received in self.parent.take_signals() {
            // The command has got it too, and what it means is up to the command.
            if received.from_keyboard && has_command {
                self.key = Some(received.signal);
            } else {
                self.signal.get_or_insert(received.signal);
                self.call_off(Event::Cancel);
            }
        }
        if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
            let _ = self.registry.milestone("worker-timeout");
            self.call_off(Event::TimeOut);
        }
        if (self.bell.as_ref().is_none_or(lifeline::has_rung) || self.must_reread)
            && self.unwritten.is_none()
        {
            // A store that is busy is no reason to stop the work.
            self.must_reread =
                self.registry.get(self.record.id).map(|record| self.record = record).is_err();
        }
    }

    /// Until something may have happened, one of `others` may have ended, or `limit` has passed.
    pub(super) fn sleep(&self, others: &[Id], limit: Duration) {
        self.sleep_beside(others, None, limit);
    }

    /// Until a process that is not ours has ended, or the worker is called off.
    pub(super) fn outlast(&mut self, process: Option<Handle>) {
        let Some(process) = process else { return };
        let limit = if process.descriptor().is_some() { Duration::MAX } else { GLANCE };
        while self.is_still(Phase::Running) && !process.has_ended() {
            self.parent.reap(|_, _| {});
            self.sleep_beside(&[], process.descriptor(), limit);
        }
    }

    fn sleep_beside(&self, others: &[Id], source: Option<BorrowedFd<'_>>, limit: Duration) {
        let left = self.deadline.map_or(limit, |deadline| {
            limit.min(deadline.saturating_duration_since(Instant::now()))
        });
        let left = if self.bell.is_none() || self.must_reread { left.min(GLANCE) } else { left };
        let sources: Vec<_> =
            self.bell.iter().map(File::as_fd).chain([self.parent.as_fd()]).chain(source).collect();
        self.registry.sleep(others, &sources, left);
    }

    /// Runs `command` until it ends or the worker is called off. `None` if it was never started.
    pub(super) fn run(
        &mut self,
        mut command: Command,
        audience: Audience,
    ) -> Result<Option<ExitStatus>> {
        if !self.is_still(Phase::Running) {
            return Ok(None);
        }
        let program = command.get_program().to_owned();
        let failure = |error| Error::spawn(&program, error);
        let tag = self.registry.repo.shared.open(&format!(
            "{FOLDER}/{}/{}",
            self.record.id,
            survivors::TAG
        ))?;
        range_lock::share(&tag, range_lock::ALL).map_err(failure)?;
        self.pumps.push(Pumps::attach(&mut command, audience, &self.log).map_err(failure)?);
        let pid = self.parent.spawn(command, tag.as_fd()).map_err(failure)?;
        // Without this it is still known by its other two signs.
        let _ = Life::of(pid)
            .map(|life| frame::encode(&life).and_then(|frame| tag.write_all_at(&frame, 0)));
        drop(tag);

        let (mut status, parent) = (None, self.parent);
        let mut reap = || {
            parent.reap(|ended, how| status = status.or((ended == pid).then_some(how)));
            status
        };
        self.key = None;
        let status = loop {
            self.heed(true);
            if let Some(status) = reap() {
                break Some(status);
            }
            if self.record.life.phase != Phase::Running {
                self.stop_family();
                break reap();
            }
            self.sleep(&[], Duration::MAX);
        };
        // The key's signal may have reached the command before it reached us.
        self.heed(true);
        if let Some(key) = self.key.filter(|&key| {
            status.is_some_and(|status| {
                status.signal() == Some(key) || status.code() == Some(128 + key)
            })
        }) {
            self.signal.get_or_insert(key);
            self.call_off(Event::Cancel);
        }
        Ok(status)
    }

    /// Ends an attempt: nothing that it has started runs afterwards, and its output is in the log.
    pub(super) fn clear(&mut self, status: Option<ExitStatus>) {
        if self.survivors.is_empty() && (self.parent.reap(|_, _| {}) || !self.parent.adopts_orphans)
        {
            self.stop_family();
            self.parent.reap(|_, _| {});
        }
        self.pumps.retain_mut(|pumps| !pumps.finish(READER_GRACE));
        if self.record.life.phase != Phase::Running
            || status.is_some_and(|status| status.signal().is_some())
        {
            self.parent.restore_terminal();
        }
    }

    /// Where orphans are handed to this process, every descendant is found through its parents.
    /// Elsewhere an orphan is known by the signs of a survivor, by its session or by its folder.
    fn stop_family(&mut self) {
        let signs = (!self.parent.adopts_orphans).then(|| Signs::of(self.registry, self.record.id));
        let tree = self.record.held().map(|tree| as_path(&tree.path));
        let is_orphan = |process: &Facts| {
            signs.as_ref().is_some_and(|signs| {
                process.age() <= self.began.elapsed()
                    && (process.is_in_own_session()
                        || signs.fit(process)
                        || tree.is_some_and(|tree| process.is_unmarked_in(tree)))
            })
        };
        let is_called_off = self.record.life.phase != Phase::Running;
        let judge = |process: &Facts| {
            if self.strangers.contains(&process.member())
                || (!is_called_off && survivors::is_another_supervisor(process))
            {
                Kinship::Spared
            } else if process.parent == std::process::id() || is_orphan(process) {
                Kinship::Kin
            } else {
                Kinship::Unknown
            }
        };
        self.survivors = family::stop(judge, Duration::from_millis(self.record.grace));
    }
}
