//! Named locks.
//!
//! **Resource:** a name in a store. **Invariant:** two requests that share a name are never both
//! granted, unless both are shared or one is inside the other. **States:** waiting → holding → gone,
//! and waiting → gone by timeout, refusal or death.
//!
//! A store lists all requests. Listing them, [deciding](order) and recording a grant with its token
//! are one step, under the [table]'s turn or in an exclusive transaction.

mod acquire;
mod entry;
#[cfg(feature = "postgres")]
mod lease;
mod local;
#[cfg(all(test, feature = "postgres"))]
mod model;
mod order;
mod table;
#[cfg(test)]
mod tests;

use std::marker::PhantomData;
use std::ops::Deref;
use std::process::{Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::acquire::{QueuePosition, Step, Waiting, keep_listed_ancestors};
use self::entry::{Ancestor, Entry};
pub(super) use self::local::draw_token as draw_local_token;
use super::Fence;
use super::client::{Client, Store};
use super::task::Cancel;
use crate::barrier::Owner;
#[cfg(feature = "postgres")]
use crate::store::records::Access;
use crate::store::records::Transaction;
use crate::sys::keeper::{self, Ended};
use crate::sys::watchdog::Watchdog;
use crate::{Error, ErrorKind, Result};

/// The ids of the locks that a command runs inside, in hexadecimal with dots between.
const LINEAGE: &str = "INTERLOCK_LOCKS";

static OWNERS: Mutex<Vec<(Owner, u64)>> = Mutex::new(Vec::new());

fn owners() -> MutexGuard<'static, Vec<(Owner, u64)>> {
    OWNERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How to take a lock.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct LockOptions {
    pub(crate) shared: bool,
    pub(crate) wait: Option<Duration>,
}

impl LockOptions {
    /// The defaults: exclusive, and a wait of 60 seconds unless `interlock.wait` says otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// Holds the names beside other shared holders.
    pub fn shared(mut self, shared: bool) -> Self {
        self.shared = shared;
        self
    }

    /// Waits this long at most. Zero never waits.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }
}

/// Someone who holds or waits for named locks. It displays as a phrase that is safe to print.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LockRequest {
    /// The names. A very long list is cut short.
    pub names: Vec<String>,
    /// Whether it admits other shared holders.
    pub shared: bool,
    /// Whether it is a `once`, whose key is the one name.
    pub once: bool,
    /// `None` while it waits.
    pub fence: Option<Fence>,
    /// Who is acting.
    pub actor: Option<String>,
    /// Its process id, as that process sees it.
    pub pid: u32,
    /// Its machine, in a store for many.
    pub host: Option<String>,
}

/// The locks that a caller asks for, and its options. This can be sent to the thread that waits.
pub(crate) struct LockSpec {
    kind: &'static str,
    names: Vec<String>,
    pub(super) options: LockOptions,
    /// The locks that it may borrow from, outermost first.
    lineage: Vec<u64>,
    /// The locks that the calling thread or task owns.
    callers_own: Vec<u64>,
}

impl LockSpec {
    pub(crate) fn new<N: AsRef<str>>(
        names: impl IntoIterator<Item = N>,
        options: LockOptions,
    ) -> Self {
        let inherited = std::env::var(LINEAGE).unwrap_or_default();
        let lineage = inherited.split('.').filter_map(|id| u64::from_str_radix(id, 16).ok());
        let caller = Owner::current();
        Self {
            kind: "lock",
            names: names.into_iter().map(|name| name.as_ref().to_owned()).collect(),
            options,
            lineage: lineage.collect(),
            callers_own: owners().iter().filter(|own| own.0 == caller).map(|own| own.1).collect(),
        }
    }

    /// The lock of a `once`. Its keys are apart from lock names, and are never lent.
    pub(super) fn for_once(key: &str, wait: Option<Duration>) -> Self {
        Self { kind: "once", ..Self::new([key], LockOptions { shared: false, wait }) }
    }

    pub(crate) fn acquire(&self, client: Client, cancel: &Cancel) -> Result<Lock> {
        let lent = self.lineage.iter().map(|&id| Ancestor { id, lends: self.kind == "lock" });
        let own = self.callers_own.iter().filter(|id| !self.lineage.contains(id));
        let ancestors = lent.chain(own.map(|&id| Ancestor { id, lends: false })).collect();
        let (mut place, id) =
            QueuePosition::new(&client, self.kind, &self.names, &self.options, ancestors)?;
        let started = std::time::Instant::now();
        let granted = place.await_grant(&client, &self.options, cancel);
        let token = granted.as_ref().ok();
        tracing::debug!(id, kind = self.kind, names = ?self.names, token, waited = ?started.elapsed(), "take lock");
        let fence = Fence(granted?);
        // Bounded for a daemon that keeps restarting itself through Interlock.
        let recent = &self.lineage[self.lineage.len().saturating_sub(63)..];
        Ok(Lock { client, place, fence, id, lineage: [recent, &[id]].concat() })
    }
}

/// Held names. Dropping it gives them up.
///
/// In PostgreSQL it is a lease that a thread renews, and that can be lost. [`run`](Self::run) stops
/// its command before then. Other work should pass the [`fence`](Self::fence) along with its writes.
#[derive(Debug)]
#[must_use = "dropping this gives the names up"]
pub struct Lock {
    client: Client,
    place: QueuePosition,
    fence: Fence,
    id: u64,
    lineage: Vec<u64>,
}

impl Lock {
    /// This grant's fencing token.
    pub fn fence(&self) -> Fence {
        self.fence
    }

    /// False once a lease could not be renewed in time. A lock on one machine is never lost.
    pub fn is_held(&self) -> bool {
        !self.watchdog().is_some_and(Watchdog::has_expired)
    }

    /// Runs `command` with the token in `INTERLOCK_FENCE`, and waits for it.
    ///
    /// Its descendants can borrow the names. If this process is killed, the command never overlaps
    /// the next holder; a daemon that the command leaves behind holds nothing.
    ///
    /// # Errors
    ///
    /// If the command cannot be started, and [`Fenced`](ErrorKind::Fenced) if it was stopped
    /// because the lease could not be renewed.
    pub fn run(&self, mut command: Command) -> Result<ExitStatus> {
        command.env("INTERLOCK_FENCE", self.fence.to_string());
        self.supervise(command).map(|ended| ended.status)
    }

    /// A lock inside this one, which borrows the names that this one holds exclusively.
    ///
    /// # Errors
    ///
    /// As [`Checkout::lock_with`](crate::Checkout::lock_with).
    pub fn lock_with<N: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = N>,
        options: LockOptions,
    ) -> Result<LockGuard> {
        let spec = LockSpec { lineage: self.lineage.clone(), ..LockSpec::new(names, options) };
        spec.acquire(self.client.clone(), &Cancel::default()).map(LockGuard::new)
    }

    /// Like [`lock_with`](Self::lock_with), for a task.
    ///
    /// # Errors
    ///
    /// The same.
    #[cfg(feature = "tokio")]
    pub async fn lock_async<N: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = N>,
        options: LockOptions,
    ) -> Result<Self> {
        let spec = LockSpec { lineage: self.lineage.clone(), ..LockSpec::new(names, options) };
        let client = self.client.clone();
        super::task::off_thread(move |cancel| spec.acquire(client, cancel)).await.map(Self::owned)
    }

    /// Keeps the lock but disowns it: the task that took it now waits for it as any other would.
    pub fn detach(self) -> Self {
        owners().retain(|&(_, id)| id != self.id);
        tracing::debug!(id = self.id, "release lock");
        self
    }

    /// Makes it the calling thread's or task's, so that a wait of theirs for it is a deadlock.
    pub(crate) fn owned(self) -> Self {
        owners().push((Owner::current(), self.id));
        self
    }

    pub(super) fn supervise(&self, mut command: Command) -> Result<Ended> {
        let lost = |what: &str| {
            let message =
                format!("the lease on the lock could not be renewed, so the command {what}");
            Error::new(ErrorKind::Fenced, message, "Check the store, then run the command again.")
        };
        if !self.is_held() {
            return Err(lost("was not started"));
        }
        let lineage: Vec<String> = self.lineage.iter().map(|id| format!("{id:x}")).collect();
        self.client.caller.export_env(command.env(LINEAGE, lineage.join(".")));
        let descriptors = match &self.place {
            QueuePosition::Local(place) => place.descriptors(),
            #[cfg(feature = "postgres")]
            QueuePosition::Server(_) => Vec::new(),
        };
        let program = command.get_program().to_owned();
        let ended = keeper::run_with_watchdog(
            command,
            &descriptors,
            &[],
            self.watchdog(),
            self.client.caller.signals,
        )
        .map_err(|error| Error::spawn(&program, error))?;
        if self.watchdog().is_some_and(Watchdog::has_fired) {
            Err(lost("was stopped"))
        } else {
            Ok(ended)
        }
    }

    fn watchdog(&self) -> Option<&Watchdog> {
        match &self.place {
            QueuePosition::Local(_) => None,
            #[cfg(feature = "postgres")]
            QueuePosition::Server(place) => Some(&place.watchdog),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        owners().retain(|&(_, id)| id != self.id);
        tracing::debug!(id = self.id, "release lock");
    }
}

/// A [`Lock`] that belongs to the thread that took it, so that waiting for one's own lock is an
/// error and not a hang.
#[derive(Debug)]
#[must_use = "dropping this gives the names up"]
pub struct LockGuard {
    lock: Lock,
    _stays_on_its_thread: PhantomData<MutexGuard<'static, ()>>,
}

impl LockGuard {
    pub(crate) fn new(lock: Lock) -> Self {
        Self { lock: lock.owned(), _stays_on_its_thread: PhantomData }
    }

    /// Keeps the lock but disowns it: it can be sent anywhere, and this thread waits for it as any
    /// other would.
    pub fn detach(self) -> Lock {
        self.lock.detach()
    }
}

impl Deref for LockGuard {
    type Target = Lock;

    fn deref(&self) -> &Lock {
        &self.lock
    }
}

/// Holders and waiters, in the order of their arrival.
pub(crate) fn requests(client: &Client) -> Result<Vec<LockRequest>> {
    let mut entries = match &client.store {
        Store::Local(state) => table::Table::peek(state)?,
        #[cfg(feature = "postgres")]
        Store::Server(_) => client.transaction(Access::Shared, |reading| live(client, reading))?,
    };
    entries.sort_by_key(|entry| entry.ticket);
    Ok(entries.iter().map(Entry::public).collect())
}

/// Whether the lock that was granted with `fence` is still held.
pub(super) fn is_held(
    client: &Client,
    transaction: &mut Transaction<'_>,
    fence: Fence,
) -> Result<bool> {
    Ok(live(client, transaction)?.iter().any(|entry| entry.token == fence.0))
}

#[cfg_attr(not(feature = "postgres"), allow(unused_variables))]
fn live(client: &Client, transaction: &mut Transaction<'_>) -> Result<Vec<Entry>> {
    match &client.store {
        Store::Local(state) => table::Table::peek(state),
        #[cfg(feature = "postgres")]
        Store::Server(_) => {
            let entries = lease::list(transaction)?;
            Ok(entries.into_iter().filter(|entry| entry.deadline > transaction.now).collect())
        }
    }
}

fn key(kind: &str, name: &str) -> u64 {
    let hash = blake3::hash(format!("{kind}\0{name}").as_bytes());
    entry::numbers(hash.as_bytes()).next().unwrap_or_default()
}
