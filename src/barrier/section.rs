//! A section that has been entered, and the caller that holds it.
//!
//! They are defined together because each refers to the other: a section keeps its caller for nested
//! requests, and the caller's settlers and duties are run with the section.

use std::ffi::OsString;
use std::fmt;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::admission::Admission;
use super::delay::Delay;
use super::epoch::Epoch;
use super::flag::{Level, SectionId};
use super::lineage::{self, Lineage};
use super::options::Options;
use super::refusal::Refusal;
use super::request::{RequestBy, Requester};
use crate::repo::discover::Chain;
use crate::repo::paths::RepoPaths;
use crate::sys::keeper::{self, FileMonitor, Signals};
use crate::{Error, Result};

/// A held edit or bulk change. Dropping it ends the section; a process that has joined it goes on
/// holding by itself.
///
/// A nested section borrows its owner for `'owner`, so it cannot outlive it:
///
/// ```compile_fail,E0505
/// let bulk = interlock::Checkout::at(".").bulk()?;
/// let nested = bulk.edit()?;
/// drop(bulk);
/// drop(nested);
/// # Ok::<(), interlock::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping this ends the section"]
pub struct Section<'owner> {
    // This field is dropped first, so the epilogue runs while the section is still held.
    pub(super) epilogue: RunOnDrop,
    pub(super) admission: Admission<Caller>,
    pub(super) settling: bool,
    interrupted: AtomicBool,
    owner: PhantomData<&'owner ()>,
}

#[derive(Default)]
pub(super) struct RunOnDrop(pub(super) Option<Epilogue>);

impl Drop for RunOnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|epilogue| epilogue());
    }
}

impl fmt::Debug for RunOnDrop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("RunOnDrop").finish_non_exhaustive()
    }
}

impl Section<'_> {
    /// The checkout's top folder. For one that is gone, the path that was asked for.
    pub fn root(&self) -> &Path {
        self.found().map_or(&self.admission.request.path, |chain| &chain.own().path)
    }

    /// The checkout and every checkout that encloses it, outermost first. Empty if it is gone.
    pub fn chain(&self) -> Vec<PathBuf> {
        self.found().map(Chain::paths).unwrap_or_default()
    }

    /// The epoch now.
    ///
    /// # Errors
    ///
    /// [`Lookup`](crate::ErrorKind::Lookup) if the checkout is gone.
    pub fn epoch(&self) -> Result<Epoch> {
        let chain = self
            .found()
            .ok_or_else(|| Error::lookup(self.root(), std::io::ErrorKind::NotFound.into()))?;
        Epoch::read(chain)
    }

    /// The value of `INTERLOCK_SECTION` with which another process joins this section.
    pub fn id(&self) -> String {
        self.lineage().to_string()
    }

    /// Runs `command` inside the section, and waits for it.
    ///
    /// Its descendants can join. If this process is killed, the section lasts until the command
    /// ends; a daemon that the command leaves behind holds nothing.
    ///
    /// # Errors
    ///
    /// If the command cannot be started.
    pub fn run(&self, command: Command) -> Result<ExitStatus> {
        self.run_monitored(command, &[])
    }

    /// Waits for the processes that have joined the section, and ends it. No further process can
    /// join.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) if one is still at work. It goes on holding by itself.
    pub fn finish(mut self) -> Result<()> {
        self.admission.close()?;
        while let Some(sleep) = self.admission.poll_members()? {
            sleep.run();
        }
        Ok(())
    }
}

#[cfg(feature = "tokio")]
impl Section<'_> {
    /// Like [`finish`](Self::finish), for a task.
    ///
    /// # Errors
    ///
    /// As [`finish`](Self::finish).
    pub async fn finish_async(mut self) -> Result<()> {
        self.admission.close()?;
        while let Some(sleep) = self.admission.poll_members()? {
            sleep.run_async().await;
        }
        Ok(())
    }
}

impl Section<'_> {
    pub(super) fn new(admission: Admission<Caller>) -> Self {
        Self {
            epilogue: RunOnDrop::default(),
            admission,
            settling: false,
            interrupted: AtomicBool::new(false),
            owner: PhantomData,
        }
    }

    /// Lets `command` join this section, and act as its caller.
    pub(crate) fn export_env(&self, command: &mut Command) {
        self.caller().export_env(command.env(lineage::VARIABLE, self.id()));
    }

    pub(crate) fn run_monitored(
        &self,
        mut command: Command,
        monitors: &[&FileMonitor],
    ) -> Result<ExitStatus> {
        self.export_env(&mut command);
        let program: OsString = command.get_program().to_owned();
        let locks: Vec<BorrowedFd<'_>> = self
            .admission
            .boards
            .descriptors()
            .chain(self.admission.name_slots.descriptors())
            .collect();
        let ended = keeper::run(command, &locks, monitors, self.caller().signals)
            .map_err(|error| Error::spawn(&program, error))?;
        let killed = ended.status.code().is_none();
        self.interrupted.fetch_or(ended.signalled || killed, Ordering::Relaxed);
        Ok(ended.status)
    }

    /// Ends a section whose command's outcome stands, whatever its members do. An owner that was
    /// interrupted does not wait for them.
    pub(crate) fn conclude(self) {
        let caller = Arc::clone(&self.admission.request.caller);
        if !self.interrupted.load(Ordering::Relaxed)
            && let Err(error) = self.finish()
        {
            caller.tell(&format!("{error}; it holds the section by itself now"));
        }
    }

    pub(crate) fn found(&self) -> Option<&Chain> {
        self.admission.chain.as_ref()
    }

    /// Names this section on disk.
    pub(crate) fn key(&self) -> u64 {
        self.section_id().0
    }

    /// Whether the section with this key is one that this one was started from.
    pub(crate) fn descends_from(&self, key: u64) -> bool {
        self.admission.party.has_joined(SectionId(key))
    }

    pub(crate) fn label(&self) -> &str {
        self.admission.request.options.label.as_deref().unwrap_or_default()
    }

    /// Whether this bulk change excludes the edits of the nested checkout at `inner`.
    pub(crate) fn reaches(&self, inner: &Path) -> bool {
        let request = &self.admission.request;
        request.level == Some(Level::Deep)
            || request
                .extras
                .iter()
                .any(|(held, level)| *level == Level::Deep && inner.starts_with(held))
    }

    pub(crate) fn caller(&self) -> &Arc<Caller> {
        &self.admission.request.caller
    }

    /// The limit that its caller has set for waits, if any.
    pub(crate) fn wait(&self) -> Option<std::time::Duration> {
        self.admission.request.options.wait
    }

    pub(crate) fn had_to_wait(&self) -> bool {
        self.admission.waited
    }

    /// `None` for one that holds only other folders than its checkout.
    pub(crate) fn level(&self) -> Option<Level> {
        self.admission.request.level
    }

    pub(super) fn is_bulk(&self) -> bool {
        self.admission.request.level >= Some(Level::Bulk)
    }

    pub(super) fn section_id(&self) -> SectionId {
        self.admission.party.id
    }

    fn lineage(&self) -> Lineage {
        let mut lineage = self.admission.request.lineage.clone();
        lineage.push(self.section_id(), self.settling);
        lineage
    }

    pub(crate) fn nested(&self, level: Level, options: Options) -> Request {
        let caller = &self.admission.request.caller;
        let options =
            Options { skip_missing: options.skip_missing || self.found().is_none(), ..options };
        Request {
            lineage: self.lineage(),
            ..Request::new(caller, self.root().to_owned(), Some(level), options)
        }
    }
}

/// Everything that a [`Caller`] takes together, or not at all.
pub(crate) type Request = RequestBy<Caller>;

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// What all of one caller's sections have in common.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub(crate) actor: Option<String>,
    pub(crate) settlers: Vec<Arc<dyn Settler>>,
    pub(crate) duties: Option<&'static dyn Duties>,
    pub(crate) listener: Option<Listener>,
    pub(crate) signals: Signals,
    /// The URL of a store on a server. It may hold a password.
    pub(crate) store: Option<String>,
}

impl Caller {
    /// Makes `command` act as this caller, on the same store.
    pub(crate) fn export_env(&self, command: &mut std::process::Command) {
        command.envs(self.actor.iter().map(|actor| ("INTERLOCK_ACTOR", actor)));
        command.envs(self.store.iter().map(|store| ("INTERLOCK_STORE", store)));
    }

    /// Tells the user something in one line that is safe to print.
    pub(crate) fn tell(&self, notice: &str) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Caller").field("actor", &self.actor).finish_non_exhaustive()
    }
}

impl Requester for Caller {
    fn actor(&self) -> Option<&str> {
        self.actor.as_deref()
    }

    fn on_long_wait(&self, notice: &str) {
        self.tell(notice);
    }

    fn after_waiting(&self, delay: &Delay) {
        if let Some(duties) = self.duties {
            duties.after_waiting(self, delay);
        }
    }
}

/// Finishes unfinished work before a bulk change, or refuses the change.
///
/// A closure of the same shape is a settler too.
pub trait Settler: Send + Sync {
    /// Runs inside the bulk change's `section`, which gives the chain and the epoch. Edits made
    /// and commands run through it join the section, and run no settlers again.
    ///
    /// # Errors
    ///
    /// A refusal ends the section. The caller gets [`RecoveryRequired`](crate::ErrorKind::RecoveryRequired).
    fn settle(&self, section: &Section<'_>) -> Result<(), Refusal>;
}

impl<F: Fn(&Section<'_>) -> Result<(), Refusal> + Send + Sync> Settler for F {
    fn settle(&self, section: &Section<'_>) -> Result<(), Refusal> {
        self(section)
    }
}

/// Work to do when a section ends, while it is still held.
pub(crate) type Epilogue = Box<dyn FnOnce() + Send + Sync>;

/// What Interlock itself does around sections. The layers above the barrier implement this.
pub(crate) trait Duties: Send + Sync {
    /// Runs inside every bulk change, joined ones too, before the user's settlers.
    fn before_bulk(&self, section: &Section<'_>) -> Result<()>;

    /// Whether a dead writer's work must be settled before this section, which is no bulk change.
    fn has_unfinished(&self, section: &Section<'_>) -> bool;

    /// Settles that work. The section has been left, so that no writer waits while it holds.
    fn finish_unfinished(&self, request: &Request) -> Result<()>;

    /// Starts to watch the paths that an edit has named.
    fn watch(&self, section: &Section<'_>, paths: &[Vec<u8>]) -> Result<Option<Epilogue>>;

    /// Saves a checkpoint before a bulk change that asked for one.
    fn checkpoint(&self, section: &Section<'_>) -> Result<Epilogue>;

    /// Runs after a party that had to wait has left, or has given up.
    fn after_waiting(&self, caller: &Caller, delay: &Delay);

    /// Runs after a journaled change, when its locks have been let go.
    fn after_writing(&self, repo: &RepoPaths, caller: &Caller, files: usize);

    /// Refuses the removal of a worktree that a worker still needs.
    fn before_removal(&self, section: &Section<'_>, repo: &RepoPaths) -> Result<()>;
}
