//! A section that has been entered.

use std::ffi::OsString;
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};

use super::admission::Admission;
use super::flag::{Level, SectionId};
use super::lineage::{self, Lineage};
use super::request::{Caller, Options, Request};
use super::{Epilogue, Epoch, Guard, epoch, settler};
use crate::git::config::Config;
use crate::repo::place::Chain;
use crate::sys::keeper::{self, FileMonitor};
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
    // Dropped first, so it runs while the section is held.
    epilogue: Ending,
    admission: Admission,
    settling: bool,
    interrupted: AtomicBool,
    owner: PhantomData<&'owner ()>,
}

#[derive(Default)]
struct Ending(Option<Epilogue>);

impl Drop for Ending {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|epilogue| epilogue());
    }
}

impl std::fmt::Debug for Ending {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Ending").finish_non_exhaustive()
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

    /// An edit inside this section. It is admitted even while a bulk change waits outside.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) if a nested bulk change does not end in time.
    pub fn edit(&self) -> Result<Guard<'_>> {
        self.edit_with(Options::new())
    }

    /// Like [`edit`](Self::edit), with options.
    ///
    /// # Errors
    ///
    /// As [`Checkout::edit_with`](crate::Checkout::edit_with).
    pub fn edit_with(&self, options: Options) -> Result<Guard<'_>> {
        Guard::enter(self.nested(Level::Edit, options))
    }

    /// A bulk change inside this one. Nested changes run one at a time, and without settlers.
    ///
    /// # Errors
    ///
    /// [`Deadlock`](crate::ErrorKind::Deadlock) if this section is an edit.
    pub fn bulk(&self) -> Result<Guard<'_>> {
        self.bulk_with(Options::new())
    }

    /// Like [`bulk`](Self::bulk), with options.
    ///
    /// # Errors
    ///
    /// As [`Checkout::bulk_with`](crate::Checkout::bulk_with).
    pub fn bulk_with(&self, options: Options) -> Result<Guard<'_>> {
        Guard::enter(self.nested(Level::Deep, options))
    }

    /// Ends the section after the processes that have joined it. Later ones are strangers.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) if one is still at work. It goes on holding by itself.
    pub fn finish(mut self) -> Result<()> {
        self.admission.close()?;
        while let Some(nap) = self.admission.step_out()? {
            nap.block();
        }
        Ok(())
    }
}

#[cfg(feature = "tokio")]
impl Section<'_> {
    /// Like [`edit_with`](Self::edit_with), for a task.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn edit_async(&self, options: Options) -> Result<super::AsyncGuard<'_>> {
        super::AsyncGuard::enter(self.nested(Level::Edit, options)).await
    }

    /// Like [`bulk_with`](Self::bulk_with), for a task.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn bulk_async(&self, options: Options) -> Result<super::AsyncGuard<'_>> {
        super::AsyncGuard::enter(self.nested(Level::Deep, options)).await
    }

    /// Like [`finish`](Self::finish), for a task.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn finish_async(mut self) -> Result<()> {
        self.admission.close()?;
        while let Some(nap) = self.admission.step_out()? {
            nap.sleep().await;
        }
        Ok(())
    }
}

impl Section<'_> {
    pub(super) fn new(admission: Admission) -> Self {
        Self {
            epilogue: Ending::default(),
            admission,
            settling: false,
            interrupted: AtomicBool::new(false),
            owner: PhantomData,
        }
    }

    /// The request again, if a dead writer's work has to be settled first.
    pub(super) fn must_come_back(&self) -> Option<Request> {
        let request = &self.admission.request;
        let may_write = request.level.is_some() && !self.is_bulk() && !request.recovering;
        (may_write && request.caller.duties?.has_unfinished(self)).then(|| request.clone())
    }

    /// What comes between admission and the caller's work.
    pub(super) fn begin(&mut self) -> Result<()> {
        self.settle()?;
        // The locks need only their hashes, and there may be a great many.
        self.admission.request.paths = None;
        let wants_checkpoint =
            self.admission.request.options.checkpoint && self.is_bulk() && self.found().is_some();
        if let Some(duties) = self.caller().duties.filter(|_| wants_checkpoint) {
            self.epilogue = Ending(Some(duties.checkpoint(self)?));
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let admission = &self.admission;
        if let Some(token) = &admission.request.options.epoch {
            self.epoch()?.require(token)?;
        }
        let duties = admission.request.caller.duties;
        if let (Some(duties), Some(paths), false) =
            (duties, &admission.request.paths, admission.request.options.paths.is_empty())
        {
            self.epilogue = Ending(duties.watch(self, paths)?);
        }
        let admission = &self.admission;
        let (Some(chain), Some(board), true) =
            (&admission.chain, admission.own_board(), self.is_bulk())
        else {
            return Ok(());
        };
        epoch::start(chain.own(), &admission.boards, board)?;
        duties.map_or(Ok(()), |duties| duties.before_bulk(self))?;

        let already_settled =
            admission.party.claims[board].ancestors.iter().any(|&(_, level)| level >= Level::Bulk);
        if already_settled
            || admission
                .request
                .lineage
                .settling()
                .any(|section| admission.party.has_joined(section))
        {
            return Ok(());
        }
        let config = Config::of(chain.own())?;
        self.settling = true;
        for settler in &self.caller().settlers {
            settler.settle(self)?;
        }
        settler::run_configured(self, &config)?;
        self.settling = false;
        Ok(())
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
            .chain(self.admission.nameplates.descriptors())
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
        let caller = std::sync::Arc::clone(&self.admission.request.caller);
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

    pub(crate) fn caller(&self) -> &std::sync::Arc<Caller> {
        &self.admission.request.caller
    }

    pub(crate) fn had_to_wait(&self) -> bool {
        self.admission.waited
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
