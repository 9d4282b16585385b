//! The time in which an agent's shell command may be running, and who is credited with a change.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};

use super::call::{Call, Work};
use super::evidence::{Evidence, Footprint};
use super::scan::FileState;
use super::trace::Trace;
use crate::repo::state::State;
use crate::repo::version::Hash;
use crate::store::log::Bookmark;
use crate::store::operation::Id;
use crate::sys::host;
use crate::sys::life::Life;
use crate::tracer::Scans;

/// A window that has been open for longer may have lost its second hook, and is credited no more.
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct Window {
    /// What the operations with its changes are marked with.
    pub(super) id: Id,
    /// As [`host::file_time`] counts.
    pub(super) opened: i128,
    pub(super) footprint: Footprint,
    /// Whether another actor's command has run beside it.
    pub(super) is_overlapped: bool,
    /// What it has left running. It is in the background if there is any.
    pub(super) jobs: Vec<Life>,
    /// The record of an untraced window ends before this.
    #[borsh(serialize_with = "write_if_any", deserialize_with = "read_if_any")]
    pub(super) trace: Option<Trace>,
}

fn write_if_any(trace: &Option<Trace>, record: &mut impl io::Write) -> io::Result<()> {
    if trace.is_some() { trace.serialize(record) } else { Ok(()) }
}

fn read_if_any(record: &mut impl io::Read) -> io::Result<Option<Trace>> {
    (record.read(&mut [0])? == 1).then(|| Trace::deserialize_reader(record)).transpose()
}

impl Window {
    pub(super) fn is_in_background(&self) -> bool {
        !self.jobs.is_empty() || self.trace.as_ref().is_some_and(|trace| trace.is_in_background)
    }

    /// Whether its trace says which files it has written, so that its words count for nothing.
    pub(super) fn is_exact(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.scans != Scans::ForAll)
    }

    /// Whether any of its processes is still traced.
    pub(super) fn has_supervisor(&self) -> bool {
        self.trace.as_ref().is_some_and(|trace| trace.spool.is_held())
    }
}

/// A window of the first release, which only has content to keep.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(super) struct FirstWindow {
    times: (i128, Option<i128>),
    flags: [bool; 2],
    files: BTreeMap<Vec<u8>, FileState>,
    contested: BTreeSet<Vec<u8>>,
}

impl FirstWindow {
    pub(super) fn content(&self) -> Vec<Hash> {
        let saved = |state: &FileState| match state {
            FileState::Saved(version) => Some((*version)?.hash),
            FileState::Unsaved => None,
        };
        self.files.values().filter_map(saved).collect()
    }
}

/// How a command stands when a scan is made.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// It may be in the middle of a write.
    Running,
    /// It has asked for the scan, and goes on afterwards.
    Paused,
    Ended,
    /// Its end will not be reported, and it may never have run.
    Abandoned,
}

pub(super) struct Open {
    /// Of its record.
    pub(super) name: String,
    pub(super) call: Call,
    pub(super) window: Window,
    pub(super) phase: Phase,
    /// It was waiting for the user's permission until then.
    pub(super) started: i128,
}

impl Open {
    pub(super) fn all(state: &State) -> Vec<Self> {
        let open = |(name, call): (String, Call)| {
            let Work::Command(window) = call.work.clone() else { return None };
            let has_ended = |job: &Life| job.is_running() == Some(false);
            let phase = match window.is_in_background() {
                false if !call.has_agent() => Phase::Abandoned,
                true if window.jobs.iter().all(has_ended) && !window.has_supervisor() => {
                    Phase::Ended
                }
                _ => Phase::Running,
            };
            Some(Self { name, call, phase, started: window.opened, window: *window })
        };
        Call::all(state).into_iter().filter_map(open).collect()
    }

    /// Whether its agent is waiting for it, as far as is known.
    pub(super) fn is_in_foreground(&self) -> bool {
        let is_recent = host::file_time() - self.window.opened < LONGEST.as_nanos() as i128;
        !self.window.is_in_background() && (is_recent || self.phase != Phase::Running)
    }

    /// For one whose shell has ended, or will not start.
    pub(super) fn close(&mut self, phase: Phase) {
        self.phase = phase;
        self.window.trace.iter().for_each(Trace::withdraw);
    }

    pub(super) fn is_behind(&self) -> bool {
        self.window.trace.as_ref().is_some_and(Trace::is_behind)
    }

    /// Whether it takes scans to tell what it has written.
    pub(super) fn is_scanned(&self) -> bool {
        self.window.trace.as_ref().is_none_or(|trace| trace.scans != Scans::No)
    }

    /// `changed` is when the file last did, where that tells when it was written.
    pub(super) fn evidence(&self, file: &Path, changed: Option<i128>) -> Option<Evidence> {
        let trace = self.window.trace.as_ref();
        if trace.is_some_and(|trace| trace.has_left(file, changed)) {
            return Some(Evidence::Trace);
        }
        let evidence = self.window.footprint.evidence(file).filter(|_| !self.window.is_exact())?;
        let started = Some(self.started).filter(|&started| started != self.window.opened);
        let since = started.max(trace.map(|trace| trace.scanned_since));
        let is_in_time = since.zip(changed).is_none_or(|(since, changed)| changed >= since);
        (is_in_time && (evidence == Evidence::Target || self.is_in_foreground()))
            .then_some(evidence)
    }
}

/// What has happened since the last scan, apart from the files.
#[derive(Default)]
pub(super) struct Interval {
    pub(super) log: Bookmark,
    pub(super) saw_bulk: bool,
    /// Whether one was running during this scan, which then shows half of its work.
    pub(super) is_in_bulk: bool,
    pub(super) has_head_moved: bool,
    /// When this scan began.
    pub(super) end: i128,
}

/// Who may have made a change.
pub(super) struct Credit<'a> {
    /// The commands with the strongest evidence.
    pub(super) suspects: Vec<&'a Open>,
    pub(super) author: Option<&'a Open>,
    /// Whether the user may just as well have made it.
    pub(super) is_likely: bool,
    pub(super) is_named: bool,
}

impl<'a> Credit<'a> {
    pub(super) fn of(
        open: &'a [Open],
        file: &Path,
        changed: Option<i128>,
        interval: &Interval,
    ) -> Self {
        // Among equals, a deletion is the work of the command that deletes, and a write is not. What a
        // running command says beats what one in the background once said.
        let is_gone = file.symlink_metadata().is_err();
        let rank = |one: &Open| {
            let fits = one.window.footprint.removes(file) == is_gone;
            Some((one.evidence(file, changed)?, fits, one.is_in_foreground()))
        };
        let best = open.iter().filter_map(rank).max();
        let best =
            best.filter(|&(evidence, ..)| evidence >= Evidence::Target || !interval.is_in_bulk);
        let suspects: Vec<&Open> =
            open.iter().filter(|one| best.is_some() && rank(one) == best).collect();
        let (evidence, _, is_in_foreground) = best.unwrap_or((Evidence::Time, false, false));
        let is_seen = evidence == Evidence::Trace;
        let is_likely = !is_seen && (evidence < Evidence::Mention || !is_in_foreground);
        let is_it = |one: &&Open| {
            (is_seen || one.phase != Phase::Abandoned)
                && suspects.iter().all(|other| other.call.actor == one.call.actor)
                && !(evidence == Evidence::Time && one.window.is_overlapped)
                && !(is_likely && interval.saw_bulk && !one.window.footprint.uses_git)
        };
        let author = suspects.iter().copied().filter(is_it).max_by_key(|one| one.window.opened);
        Self { suspects, author, is_likely, is_named: evidence > Evidence::Time }
    }
}
