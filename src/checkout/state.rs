//! The entry to shared state: facts, `once`, named locks and claims.

use std::ffi::OsString;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use super::Checkout;
use crate::repo::paths::RepoPaths;
use crate::state::lock::{self, LockSpec};
use crate::state::once::OnceCall;
use crate::state::task::Cancel;
#[cfg(feature = "tokio")]
use crate::state::task::off_thread;
use crate::state::{Client, claims, facts};
use crate::{Claim, Facts, LockGuard, LockOptions, LockRequest, OnceOptions, Outcome, Result};

/// All worktrees of a repository share this state. Outside Git, each folder has its own.
///
/// Every method here fails as [`Unavailable`](crate::ErrorKind::Unavailable) if the store cannot
/// be reached, and as [`Invalid`](crate::ErrorKind::Invalid) for a name or key that is empty, has
/// a NUL or is longer than 1,024 bytes.
impl Checkout {
    /// Keeps facts, `once`, locks and claims in this store, in place of the one in
    /// `INTERLOCK_STORE`: `local`, or `postgres://USER@HOST/DATABASE?namespace=NAME`.
    pub fn with_store(mut self, url: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.caller).store = Some(url.into());
        self
    }

    /// Sets the actor's own record under `key`. It waits for nobody.
    ///
    /// # Errors
    ///
    /// [`Usage`](crate::ErrorKind::Usage) if there is no actor.
    pub fn put_fact(&self, key: &str, value: &str) -> Result<()> {
        facts::put(&self.client()?, key, Some(value))
    }

    /// Removes the actor's own record under `key`, if there is one.
    ///
    /// # Errors
    ///
    /// As [`put_fact`](Self::put_fact).
    pub fn drop_fact(&self, key: &str) -> Result<()> {
        facts::put(&self.client()?, key, None)
    }

    /// Every actor's record under `key`.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn facts(&self, key: &str) -> Result<Facts> {
        let found = facts::get(&self.client()?, Some(key))?.pop();
        Ok(found.unwrap_or_else(|| Facts { key: key.to_owned(), by_actor: Vec::new() }))
    }

    /// The facts under every key, sorted.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn all_facts(&self) -> Result<Vec<Facts>> {
        facts::get(&self.client()?, None)
    }

    /// Runs `command` once for all who call with `key` meanwhile, and keeps a success for later
    /// callers. If the runner dies, one of those who wait takes over.
    ///
    /// # Errors
    ///
    /// [`Invalid`](crate::ErrorKind::Invalid) if the key is in use for another program or other
    /// arguments, [`Timeout`](crate::ErrorKind::Timeout), and
    /// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown).
    pub fn once(&self, key: &str, command: Command, options: OnceOptions) -> Result<Outcome> {
        OnceCall::new(key, command, options).make(&self.client()?, &Cancel::default())
    }

    /// Takes all the `names` exclusively, or none. First come, first served.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # std::fs::create_dir_all(folder.path().join(".git/objects"))?;
    /// # std::fs::create_dir(folder.path().join(".git/refs"))?;
    /// # unsafe { std::env::set_var("XDG_CACHE_HOME", folder.path().join(".git")) };
    /// # std::fs::write(folder.path().join(".git/HEAD"), "")?;
    /// let checkout = interlock::Checkout::at(folder.path());
    /// # let checkout = checkout.with_store("local");
    /// let first = checkout.lock(["database", "port-3000"])?.fence();
    /// assert!(checkout.lock(["database"])?.fence() > first);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Timeout`](crate::ErrorKind::Timeout) after 60 seconds, and
    /// [`Deadlock`](crate::ErrorKind::Deadlock) at once if the wait could never end.
    pub fn lock<N: AsRef<str>>(&self, names: impl IntoIterator<Item = N>) -> Result<LockGuard> {
        self.lock_with(names, LockOptions::new())
    }

    /// Like [`lock`](Self::lock), with options.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn lock_with<N: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = N>,
        options: LockOptions,
    ) -> Result<LockGuard> {
        LockSpec::new(names, options)
            .acquire(self.client()?, &Cancel::default())
            .map(LockGuard::new)
    }

    /// Who holds and who waits for named locks and `once` keys, in the order of their arrival.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn locks(&self) -> Result<Vec<LockRequest>> {
        lock::requests(&self.client()?)
    }

    /// Leases the paths that `globs` match to the actor. They are relative to this value's path.
    ///
    /// The claim ends `ttl` after the actor's last write or claim. The default is 15 minutes,
    /// unless `interlock.claimTtl` says otherwise. The same globs again give the same token.
    ///
    /// # Errors
    ///
    /// [`Claimed`](crate::ErrorKind::Claimed) if another actor's claim has a path in common with
    /// them, [`Usage`](crate::ErrorKind::Usage) if there is no actor, and
    /// [`Lookup`](crate::ErrorKind::Lookup) outside Git.
    pub fn claim<G: Into<OsString>>(
        &self,
        globs: impl IntoIterator<Item = G>,
        ttl: Option<Duration>,
    ) -> Result<Claim> {
        claims::claim(&self.client()?, &self.path, &collect(globs), ttl)
    }

    /// Gives up the actor's claims on these `globs`, as they were claimed.
    ///
    /// # Errors
    ///
    /// [`Usage`](crate::ErrorKind::Usage) if there is no actor.
    pub fn release<G: Into<OsString>>(&self, globs: impl IntoIterator<Item = G>) -> Result<()> {
        let globs = collect(globs);
        if globs.is_empty() { Ok(()) } else { claims::release(&self.client()?, &self.path, &globs) }
    }

    /// Gives up all of the actor's claims.
    ///
    /// # Errors
    ///
    /// As [`release`](Self::release).
    pub fn release_all(&self) -> Result<()> {
        claims::release(&self.client()?, &self.path, &[])
    }

    /// Every actor's live claims, oldest first.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        claims::list(&self.client()?)
    }

    fn client(&self) -> Result<Client> {
        Client::new(&self.caller, &RepoPaths::find(&self.path)?)
    }
}

/// Each future is safe to drop: a wait gives up its place, and work that has begun is finished.
/// Each fails as its blocking twin does.
#[cfg(feature = "tokio")]
impl Checkout {
    /// Like [`put_fact`](Self::put_fact), for a task.
    pub async fn put_fact_async(&self, key: &str, value: &str) -> Result<()> {
        let (checkout, key, value) = (self.clone(), key.to_owned(), value.to_owned());
        off_thread(move |_| checkout.put_fact(&key, &value)).await
    }

    /// Like [`facts`](Self::facts), for a task.
    pub async fn facts_async(&self, key: &str) -> Result<Facts> {
        let (checkout, key) = (self.clone(), key.to_owned());
        off_thread(move |_| checkout.facts(&key)).await
    }

    /// Like [`once`](Self::once), for a task.
    pub async fn once_async(
        &self,
        key: &str,
        command: Command,
        options: OnceOptions,
    ) -> Result<Outcome> {
        let (call, client) = (OnceCall::new(key, command, options), self.client()?);
        off_thread(move |cancel| call.make(&client, cancel)).await
    }

    /// Like [`lock_with`](Self::lock_with), for a task, which then owns the lock. To hand it to
    /// another, [`detach`](crate::Lock::detach) it.
    pub async fn lock_async<N: AsRef<str>>(
        &self,
        names: impl IntoIterator<Item = N>,
        options: LockOptions,
    ) -> Result<crate::Lock> {
        let (spec, client) = (LockSpec::new(names, options), self.client()?);
        off_thread(move |cancel| spec.acquire(client, cancel)).await.map(crate::Lock::owned)
    }

    /// Like [`claim`](Self::claim), for a task.
    pub async fn claim_async<G: Into<OsString>>(
        &self,
        globs: impl IntoIterator<Item = G>,
        ttl: Option<Duration>,
    ) -> Result<Claim> {
        let (checkout, globs) = (self.clone(), collect(globs));
        off_thread(move |_| checkout.claim(globs, ttl)).await
    }

    /// Like [`release_all`](Self::release_all), for a task.
    pub async fn release_all_async(&self) -> Result<()> {
        let checkout = self.clone();
        off_thread(move |_| checkout.release_all()).await
    }
}

fn collect<G: Into<OsString>>(globs: impl IntoIterator<Item = G>) -> Vec<OsString> {
    globs.into_iter().map(Into::into).collect()
}
