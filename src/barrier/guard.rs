//! Guards tie a section to the thread or task that entered it, so that waiting for one's own
//! section is an error at once instead of a hang.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use super::admission::Admission;
use super::flag::{Level, SectionId};
use super::options::Options;
use super::section::{Request, Section};
use crate::{Error, ErrorKind, Result};

static OWNERS: Mutex<Vec<(Owner, SectionId)>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Owner {
    Thread(ThreadId),
    #[cfg(feature = "tokio")]
    Task(tokio::task::Id),
}

impl Owner {
    pub(crate) fn current() -> Self {
        #[cfg(feature = "tokio")]
        if let Some(task) = tokio::task::try_id() {
            return Self::Task(task);
        }
        Self::Thread(thread::current().id())
    }

    fn sections(self) -> Vec<SectionId> {
        owners().iter().filter(|(owner, _)| *owner == self).map(|&(_, section)| section).collect()
    }
}

fn owners() -> MutexGuard<'static, Vec<(Owner, SectionId)>> {
    OWNERS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(feature = "tokio")]
impl Request {
    /// Prepares the request for a thread that enters on behalf of the calling task, and so must not
    /// wait for that task's sections.
    pub(crate) fn for_another_thread(mut self) -> Self {
        self.callers_own = Owner::current().sections();
        self
    }
}

#[derive(Debug)]
struct Ownership(SectionId);

impl Ownership {
    fn take(section: &Section<'_>) -> Self {
        owners().push((Owner::current(), section.section_id()));
        Self(section.section_id())
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        owners().retain(|&(_, section)| section != self.0);
    }
}

/// Settles dead writers' work, and gives the request back for another try.
fn finish_unfinished(mut request: Request, retries: usize) -> Result<Request> {
    const MAX_RETRIES: usize = 32;
    if retries > MAX_RETRIES {
        let message = "writers keep dying faster than their work can be settled";
        return Err(Error::new(
            ErrorKind::Timeout,
            message,
            "Run `interlock recover`, then try again.",
        ));
    }
    match request.caller.duties.map_or(Ok(()), |duties| duties.finish_unfinished(&request)) {
        // A plain edit promises nothing about other files, and must work without the state.
        Err(error)
            if matches!(error.kind(), ErrorKind::ReadOnly | ErrorKind::RecoveryRequired)
                && (request.level, &request.paths) == (Some(Level::Edit), &None) =>
        {
            request.caller.tell(&format!("an apply is unfinished: {error}"));
            request.recovering = true;
            Ok(request)
        }
        settled => settled.map(|()| request),
    }
}

impl Section<'_> {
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
}

#[cfg(feature = "tokio")]
impl Section<'_> {
    /// Like [`edit_with`](Self::edit_with), for a task.
    ///
    /// # Errors
    ///
    /// As [`edit_with`](Self::edit_with).
    pub async fn edit_async(&self, options: Options) -> Result<AsyncGuard<'_>> {
        AsyncGuard::enter(self.nested(Level::Edit, options)).await
    }

    /// Like [`bulk_with`](Self::bulk_with), for a task.
    ///
    /// # Errors
    ///
    /// As [`bulk_with`](Self::bulk_with).
    pub async fn bulk_async(&self, options: Options) -> Result<AsyncGuard<'_>> {
        AsyncGuard::enter(self.nested(Level::Deep, options)).await
    }
}

/// A [`Section`] that belongs to the thread that entered it.
///
/// Other threads can borrow it to join. To hand it to one, [`detach`](Self::detach) it.
#[derive(Debug)]
#[must_use = "dropping this ends the section"]
pub struct Guard<'owner> {
    section: Section<'owner>,
    _ownership: Ownership,
    _stays_on_its_thread: PhantomData<MutexGuard<'static, ()>>,
}

impl<'owner> Guard<'owner> {
    pub(crate) fn enter(mut request: Request) -> Result<Self> {
        request.callers_own.extend(Owner::current().sections());
        let mut retries = 0;
        let mut section = loop {
            let mut admission = Admission::arrive(request)?;
            while let Some(sleep) = admission.poll_enter()? {
                sleep.run();
            }
            let section = Section::new(admission);
            let Some(again) = section.request_to_retry() else { break section };
            drop(section);
            retries += 1;
            request = finish_unfinished(again, retries)?;
        };
        let ownership = Ownership::take(&section);
        section.begin()?;
        Ok(Self { section, _ownership: ownership, _stays_on_its_thread: PhantomData })
    }

    /// Keeps the section but disowns it: it can be sent anywhere, and this thread waits for it as
    /// any other would.
    pub fn detach(self) -> Section<'owner> {
        self.section
    }

    /// See [`Section::finish`].
    ///
    /// # Errors
    ///
    /// As [`Section::finish`].
    pub fn finish(self) -> Result<()> {
        self.section.finish()
    }
}

impl<'owner> Deref for Guard<'owner> {
    type Target = Section<'owner>;

    fn deref(&self) -> &Self::Target {
        &self.section
    }
}

/// A [`Section`] that belongs to the task that entered it.
///
/// To hand it to another task, [`detach`](Self::detach) it.
#[cfg(feature = "tokio")]
#[derive(Debug)]
#[must_use = "dropping this ends the section"]
pub struct AsyncGuard<'owner> {
    section: Section<'owner>,
    _ownership: Ownership,
}

#[cfg(feature = "tokio")]
impl<'owner> AsyncGuard<'owner> {
    pub(crate) async fn enter(mut request: Request) -> Result<Self> {
        request.callers_own = Owner::current().sections();
        let (blocks, mut retries) = (!request.options.paths.is_empty(), 0);
        let mut section: Section<'static> = loop {
            let mut admission = Admission::arrive(request)?;
            while let Some(sleep) = admission.poll_enter()? {
                sleep.run_async().await;
            }
            let section = Section::new(admission);
            let Some(again) = section.request_to_retry() else { break section };
            drop(section);
            retries += 1;
            request = spawn_blocking(move || finish_unfinished(again, retries)).await?;
        };
        if blocks || section.is_bulk() {
            // Settlers block. If this future is dropped, the section ends when they have finished.
            let settle = move || {
                let _ownership = Ownership::take(&section);
                section.begin().map(|()| section)
            };
            section = spawn_blocking(settle).await?;
        } else {
            section.begin()?;
        }
        Ok(Self { _ownership: Ownership::take(&section), section })
    }

    /// Keeps the section but disowns it: this task waits for it as any other would.
    pub fn detach(self) -> Section<'owner> {
        self.section
    }

    /// See [`Section::finish`].
    ///
    /// # Errors
    ///
    /// As [`Section::finish`].
    pub async fn finish(self) -> Result<()> {
        self.section.finish_async().await
    }
}

#[cfg(feature = "tokio")]
impl<'owner> Deref for AsyncGuard<'owner> {
    type Target = Section<'owner>;

    fn deref(&self) -> &Self::Target {
        &self.section
    }
}

#[cfg(feature = "tokio")]
async fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| {
        match failure.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Err(Error::new(
                ErrorKind::Usage,
                "the runtime is shutting down",
                "Enter sections while it runs.",
            )),
        }
    })
}
