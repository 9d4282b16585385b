//! The public entry: a checkout, with Interlock's own settlers installed.

mod duties;
mod files;
mod history;
mod ids;
mod state;
mod trial;
mod update;
mod workers;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Result;
use crate::barrier::{self, Caller, Epoch, Guard, Level, Options, Participant, Request, Settler};
use crate::commit::interrupted::Killed;
use crate::doctor::{self, Finding};
use crate::git::program;
use crate::guard::git::Git;
use crate::repo::discover::Chain;

/// The checkout that a path is in: its Git top folder or, outside Git, that folder itself.
///
/// This holds nothing and is cheap to clone. The path is looked up anew for each operation, so a
/// subfolder, a symlink and a path that does not exist yet all lead to the same checkout.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkout {
    path: PathBuf,
    caller: Arc<Caller>,
}

/// Who is at work in a checkout.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The epoch, which also gives the root and the chain.
    pub epoch: Epoch,
    /// Those inside a section, here or in an enclosing checkout's change that reaches here.
    pub holders: Vec<Participant>,
    /// Those who wait, in the order of their turns.
    pub waiters: Vec<Participant>,
    /// Guarded Git commands that were killed since the last one ran.
    pub interrupted: Vec<String>,
}

impl Checkout {
    /// The checkout of `path`, for the actor named by `INTERLOCK_ACTOR`, if any.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        // Made absolute now, so that neither a later change of folder nor a rename redirects it.
        let path = if path.is_absolute() {
            path
        } else {
            std::env::current_dir()
                .map(|here| here.join(&path).components().collect())
                .unwrap_or(path)
        };
        let actor = std::env::var_os("INTERLOCK_ACTOR").filter(|name| !name.is_empty());
        let caller = Caller {
            actor: actor.map(|name| name.to_string_lossy().into_owned()),
            duties: Some(&duties::BuiltIn),
            store: std::env::var_os("INTERLOCK_STORE").map(|url| url.to_string_lossy().into()),
            ..Caller::default()
        };
        Self { path, caller: Arc::new(caller) }
    }

    /// Acts as `name`. An empty name is no name.
    pub fn with_actor(mut self, name: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.caller).actor = Some(name.into()).filter(|name| !name.is_empty());
        self
    }

    /// Runs `settler` before each bulk change made through this value: after those added earlier,
    /// and before the commands in the setting `interlock.settler`.
    pub fn with_settler(mut self, settler: impl Settler + 'static) -> Self {
        Arc::make_mut(&mut self.caller).settlers.push(Arc::new(settler));
        self
    }

    /// Hands `listener` what the user should be told, such as whom a long wait is for. Each notice
    /// is one line that is safe to print. The library itself prints nothing.
    pub fn with_notices(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.caller).listener = Some(Arc::new(listener));
        self
    }

    /// Enters an edit: a small write to some files. Many run at once, and none beside a bulk change.
    ///
    /// # Errors
    ///
    /// [`Suspended`](crate::ErrorKind::Suspended) while a bulk change waits or runs, and
    /// [`Lookup`](crate::ErrorKind::Lookup) if the folder cannot be examined.
    pub fn edit(&self) -> Result<Guard<'static>> {
        self.edit_with(Options::new())
    }

    /// Like [`edit`](Self::edit), with options.
    ///
    /// # Errors
    ///
    /// Also [`Timeout`](crate::ErrorKind::Timeout), [`Stale`](crate::ErrorKind::Stale), and
    /// [`Deadlock`](crate::ErrorKind::Deadlock) if this thread holds the bulk change.
    pub fn edit_with(&self, options: Options) -> Result<Guard<'static>> {
        Guard::enter(self.request(Level::Edit, options))
    }

    /// Enters a bulk change of this checkout and all that are nested in it. New edits are refused
    /// at once; running ones and earlier bulk changes finish first; then the settlers run.
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) after 60 seconds, and
    /// [`Deadlock`](crate::ErrorKind::Deadlock) at once if it would wait for the caller's own
    /// section. [`Lookup`](crate::ErrorKind::Lookup) if at its turn the path is gone or in another
    /// checkout, [`RecoveryRequired`](crate::ErrorKind::RecoveryRequired) if a settler refuses, and
    /// [`ReadOnly`](crate::ErrorKind::ReadOnly) if its start cannot be recorded.
    pub fn bulk(&self) -> Result<Guard<'static>> {
        self.bulk_with(Options::new())
    }

    /// Like [`bulk`](Self::bulk), with options.
    ///
    /// # Errors
    ///
    /// The same, and [`Stale`](crate::ErrorKind::Stale).
    pub fn bulk_with(&self, options: Options) -> Result<Guard<'static>> {
        Guard::enter(self.request(Level::Deep, options))
    }

    /// Like [`edit_with`](Self::edit_with), for a task on a runtime with I/O and time enabled.
    /// Dropping the future gives up its place.
    ///
    /// # Errors
    ///
    /// The same.
    #[cfg(feature = "tokio")]
    pub async fn edit_async(&self, options: Options) -> Result<crate::AsyncGuard<'static>> {
        crate::AsyncGuard::enter(self.request(Level::Edit, options)).await
    }

    /// Like [`bulk_with`](Self::bulk_with), for a task on a runtime with I/O and time enabled.
    /// Dropping the future reopens admission, once any settler that is running has returned.
    ///
    /// # Errors
    ///
    /// The same.
    #[cfg(feature = "tokio")]
    pub async fn bulk_async(&self, options: Options) -> Result<crate::AsyncGuard<'static>> {
        crate::AsyncGuard::enter(self.request(Level::Deep, options)).await
    }

    /// Prepares to run Git with these arguments, in this path.
    pub fn git<A: Into<OsString>>(&self, arguments: impl IntoIterator<Item = A>) -> Git<'static> {
        self.git_at(
            program::find(),
            Some(self.path.clone()),
            arguments.into_iter().map(Into::into).collect(),
        )
    }

    /// The epoch now. It takes no lock and needs no write access.
    ///
    /// # Errors
    ///
    /// [`Lookup`](crate::ErrorKind::Lookup) if the folder cannot be examined.
    pub fn epoch(&self) -> Result<Epoch> {
        Epoch::read(&Chain::find(&self.path)?)
    }

    /// Who holds and who waits. It takes no lock and needs no write access.
    ///
    /// # Errors
    ///
    /// As [`epoch`](Self::epoch).
    pub fn status(&self) -> Result<Status> {
        let chain = Chain::find(&self.path)?;
        let (waiters, holders) =
            barrier::participants(&chain)?.into_iter().partition(|participant| participant.waiting);
        let interrupted =
            Killed::in_checkout(&chain)?.into_iter().map(|killed| killed.command).collect();
        Ok(Status { epoch: Epoch::read(&chain)?, holders, waiters, interrupted })
    }

    /// Tries out what this disk and set-up support, and says what is unguarded.
    ///
    /// # Errors
    ///
    /// As [`epoch`](Self::epoch).
    pub fn doctor(&self) -> Result<Vec<Finding>> {
        Ok(doctor::examine(&Chain::find(&self.path)?))
    }

    pub(crate) fn git_at(
        &self,
        program: Result<PathBuf>,
        folder: Option<PathBuf>,
        words: Vec<OsString>,
    ) -> Git<'static> {
        Git::new(self.request(Level::Edit, Options::new()), program, folder, words)
    }

    /// For a process with one thread, that stands in for the commands it runs.
    #[cfg(feature = "cli")]
    pub(crate) fn relaying_signals(mut self) -> Self {
        Arc::make_mut(&mut self.caller).signals = crate::sys::keeper::Signals::Relayed;
        self
    }

    pub(crate) fn request(&self, level: Level, options: Options) -> Request {
        Request::new(&self.caller, self.path.clone(), Some(level), options)
    }
}
