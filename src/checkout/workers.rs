//! Workers, their landings and their outcomes. Wherever an id is asked for, a name stands for the
//! latest worker of that name. Any other branch, or the path of any worktree, will do too.

use std::process::Command;
use std::time::Duration;

use super::Checkout;
use crate::Result;
use crate::state::task::Cancel;
#[cfg(feature = "tokio")]
use crate::state::task::off_thread;
use crate::workers::control::Listing;
use crate::workers::removal::{self, Manner};
use crate::workers::{
    Delivery, LandOptions, Landing, Registry, RunOptions, Worker, WorkerStat, control, diff, inbox,
    land, launch, log,
};

fn owned<I: AsRef<str>>(ids: impl IntoIterator<Item = I>) -> Vec<String> {
    ids.into_iter().map(|id| id.as_ref().to_owned()).collect()
}

impl Checkout {
    /// Starts a worker that outlives this process, and returns once it has its files or has had to
    /// queue. Of `command`, the program, the arguments and the added or removed variables count.
    /// Its supervisor is the `interlock` command, which must be installed.
    ///
    /// ```no_run
    /// use interlock::{Checkout, LandOptions, RunOptions};
    ///
    /// let checkout = Checkout::at(".");
    /// let mut command = std::process::Command::new("cargo");
    /// let worker = checkout.start_worker(command.arg("fmt"), RunOptions::new())?;
    /// if checkout.wait_for_workers([&worker.id], None)?[0].is_success() {
    ///     checkout.land(&worker.id, LandOptions::new().check("cargo test"))?;
    /// }
    /// # Ok::<(), interlock::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InUse`](crate::ErrorKind::InUse) if its name or the worktree to resume is taken, and
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is nothing to start from.
    pub fn start_worker(&self, command: &Command, options: RunOptions) -> Result<Worker> {
        self.worker(&launch::start(&self.path, &self.caller, command, &options)?)
    }

    /// The workers that are live or have a worktree, and the latest 20 others, oldest first. Then come
    /// the [external](crate::WorkerState::External) worktrees. Like
    /// every look at a worker, this settles one whose supervisor has died.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn workers(&self) -> Result<Vec<Worker>> {
        control::list(&self.registry()?, Listing::default())
    }

    /// The same, with all that have been neither removed nor dropped by retention.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn all_workers(&self) -> Result<Vec<Worker>> {
        control::list(&self.registry()?, Listing { all: true, branches: false })
    }

    /// The [`workers`](Self::workers), and then the branches that have no worktree.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn workers_and_branches(&self) -> Result<Vec<Worker>> {
        control::list(&self.registry()?, Listing { all: false, branches: true })
    }

    /// One worker.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for an unknown id, as everywhere.
    pub fn worker(&self, id: &str) -> Result<Worker> {
        control::show(&self.registry()?, id)
    }

    /// Sleeps until these workers have ended, or with no ids all that are live. Without a `limit`,
    /// the setting `interlock.workerWait` is the deadline.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout), and [`Deadlock`](crate::ErrorKind::Deadlock) for the
    /// worker that the caller runs in.
    pub fn wait_for_workers<I: AsRef<str>>(
        &self,
        ids: impl IntoIterator<Item = I>,
        limit: Option<Duration>,
    ) -> Result<Vec<Worker>> {
        control::wait(&self.registry()?, &owned(ids), limit, &Cancel::default())
    }

    /// Stops a worker and all its processes. Returns it in the final state that won, which may not
    /// be [`Cancelled`](crate::WorkerState::Cancelled).
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) if its supervisor does not answer. The cancel stands.
    pub fn cancel_worker(&self, id: &str) -> Result<Worker> {
        control::cancel(&self.registry()?, id, &Cancel::default())
    }

    /// The end of what it has printed so far.
    ///
    /// # Errors
    ///
    /// If the log cannot be read.
    pub fn worker_log(&self, id: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        log::copy(&self.registry()?, id, log::Which::SoFar, &mut bytes).map(|()| bytes)
    }

    /// All that it has changed, committed or not, as a patch.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) for one that works in place.
    pub fn worker_diff(&self, id: &str) -> Result<Vec<u8>> {
        diff::of(&self.registry()?, id)
    }

    /// How much that is, and how many of its commits have not landed.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn worker_stat(&self, id: &str) -> Result<WorkerStat> {
        diff::total(&self.registry()?, id)
    }

    /// Removes all that have ended and whose work has landed, and returns them. One that is in use stays.
    ///
    /// # Errors
    ///
    /// If the state cannot be written.
    pub fn remove_landed_workers(&self) -> Result<Vec<Worker>> {
        removal::remove_landed(&self.registry()?)
    }

    /// Removes its worktree and branch, unless they are gone.
    ///
    /// # Errors
    ///
    /// [`InUse`](crate::ErrorKind::InUse) if anything works there, or it holds work that has not landed.
    pub fn remove_worker(&self, id: &str) -> Result<Worker> {
        removal::remove(&self.registry()?, id, Manner::Careful)
    }

    /// Cancels it, saves its work as a checkpoint, and removes it.
    ///
    /// # Errors
    ///
    /// [`InUse`](crate::ErrorKind::InUse) while it is being landed, or if one of its processes
    /// cannot be stopped.
    pub fn force_remove_worker(&self, id: &str) -> Result<Worker> {
        removal::remove(&self.registry()?, id, Manner::Forced)
    }

    /// Queues a worker, checks its work merged onto the target, and advances the
    /// target. It can be repeated: work lands once.
    ///
    /// # Errors
    ///
    /// [`Conflict`](crate::ErrorKind::Conflict) and [`CheckFailed`](crate::ErrorKind::CheckFailed)
    /// leave the target and the worktree as they were. [`InUse`](crate::ErrorKind::InUse) before
    /// its worktree is ready, and if a process has outlived it.
    pub fn land(&self, id: &str, options: LandOptions) -> Result<Landing> {
        land::one(&self.registry()?, Some(id), &options, &Cancel::default())
    }

    /// Makes one commit of an actor's uncommitted lines on the target, checks it alone, and lands it.
    /// The target is the checkout's branch, unless the options name another. The checkout keeps its
    /// branch and its files. The empty name is the user's.
    ///
    /// # Errors
    ///
    /// As [`land`](Self::land). Also [`Conflict`](crate::ErrorKind::Conflict) if the lines rewrite
    /// another's uncommitted ones, and [`Owned`](crate::ErrorKind::Owned) if the caller is another actor.
    pub fn land_actor(&self, name: &str, options: LandOptions) -> Result<Landing> {
        let request = self.patient(crate::barrier::Level::Edit, None, "land")?;
        crate::guard::tools::command::catch_up(&request);
        land::actor::land(&self.registry()?, &request, name, &options, &Cancel::default())
    }

    /// Lands every worker that has succeeded and has a worktree. One's failure stops no other.
    ///
    /// # Errors
    ///
    /// If the queue or the target cannot be used at all.
    pub fn land_all(&self, options: LandOptions) -> Result<Vec<Result<Landing>>> {
        land::all(&self.registry()?, &options, &Cancel::default())
    }

    /// Which worktrees would conflict with each other or with their target, by what their files hold
    /// now, committed or not. It changes no file, index or ref.
    ///
    /// # Errors
    ///
    /// If Git cannot read one of them.
    pub fn conflicts(&self) -> Result<Vec<crate::Conflict>> {
        crate::workers::conflicts::all(&self.registry()?)
    }

    /// The workers that wait to land or are being checked, in the order of their turns.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn land_queue(&self) -> Result<Vec<Worker>> {
        land::queue(&self.registry()?)
    }

    /// Takes at most `most` outcomes. Each is hidden from other takers for `visibility`, or else
    /// the setting `interlock.visibility`, and then comes again unless it has been acknowledged.
    ///
    /// # Errors
    ///
    /// If the state cannot be written.
    pub fn take_outcomes(
        &self,
        most: usize,
        visibility: Option<Duration>,
    ) -> Result<Vec<Delivery>> {
        inbox::take(&self.registry()?, most as u64, visibility)
    }

    /// At most `most` of the outcomes that have not been acknowledged, without taking them.
    ///
    /// # Errors
    ///
    /// If the state cannot be read.
    pub fn peek_outcomes(&self, most: usize) -> Result<Vec<Delivery>> {
        inbox::peek(&self.registry()?, most as u64)
    }

    /// The receipt for a [`Delivery`]: it is never handed out again. It can be repeated.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is no such outcome.
    pub fn acknowledge_outcome(&self, id: &str) -> Result<()> {
        inbox::acknowledge(&self.registry()?, id)
    }

    pub(crate) fn registry(&self) -> Result<Registry> {
        Registry::at(&self.path, &self.caller)
    }

    /// Makes this process the worker's supervisor.
    #[cfg(feature = "cli")]
    pub(crate) fn supervise(
        &self,
        command: &[std::ffi::OsString],
        options: &RunOptions,
        starter: Option<crate::workers::supervisor::Starter<'_>>,
    ) -> Result<(std::process::ExitStatus, Option<Landing>)> {
        crate::workers::supervisor::run(&self.path, &self.caller, command, options, starter)
    }
}

#[cfg(feature = "tokio")]
impl Checkout {
    /// Like [`wait_for_workers`](Self::wait_for_workers), for a task. Dropping the future ends only
    /// the wait.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn wait_for_workers_async<I: AsRef<str>>(
        &self,
        ids: impl IntoIterator<Item = I>,
        limit: Option<Duration>,
    ) -> Result<Vec<Worker>> {
        let (checkout, ids) = (self.clone(), owned(ids));
        off_thread(move |cancel| control::wait(&checkout.registry()?, &ids, limit, cancel)).await
    }

    /// Like [`cancel_worker`](Self::cancel_worker), for a task. Dropping the future ends only the wait.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn cancel_worker_async(&self, id: &str) -> Result<Worker> {
        let (checkout, id) = (self.clone(), id.to_owned());
        off_thread(move |cancel| control::cancel(&checkout.registry()?, &id, cancel)).await
    }

    /// Like [`land`](Self::land), for a task. Dropping the future leaves the queue, but a batch that
    /// is being checked goes on to its end.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn land_async(&self, id: &str, options: LandOptions) -> Result<Landing> {
        let (checkout, id) = (self.clone(), id.to_owned());
        off_thread(move |cancel| land::one(&checkout.registry()?, Some(&id), &options, cancel))
            .await
    }
}
