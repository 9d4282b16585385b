//! The entry to `update`.

use std::path::Path;

use super::Checkout;
use crate::apply::update;
use crate::barrier::{Level, Request};
use crate::{Error, Receipt, Result, Section, UpdateOptions};

impl Checkout {
    /// Replaces `file` with what `filter` makes of its bytes, as one step for every Interlock
    /// caller. A missing file is empty. A relative path starts at this value's path.
    ///
    /// `filter` runs again if a writer that bypasses Interlock gets in between. If it fails, or
    /// changes no byte, nothing is written.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # std::fs::create_dir_all(folder.path().join(".git/objects"))?;
    /// # std::fs::create_dir(folder.path().join(".git/refs"))?;
    /// # unsafe { std::env::set_var("XDG_CACHE_HOME", folder.path().join(".git")) };
    /// # std::fs::write(folder.path().join(".git/HEAD"), "")?;
    /// use interlock::{Checkout, UpdateOptions};
    ///
    /// let checkout = Checkout::at(folder.path());
    /// # let checkout = checkout.with_store("local");
    /// let append = |old: &[u8]| interlock::Result::<_>::Ok([old, b"done\n"].concat());
    /// checkout.update("tasks.txt", UpdateOptions::new(), append)?;
    /// # assert_eq!(std::fs::read(folder.path().join("tasks.txt"))?, b"done\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The filter's own, [`Stale`](crate::ErrorKind::Stale),
    /// [`Claimed`](crate::ErrorKind::Claimed), [`Fenced`](crate::ErrorKind::Fenced),
    /// [`Timeout`](crate::ErrorKind::Timeout), and [`Conflict`](crate::ErrorKind::Conflict) if
    /// another writer keeps getting in between.
    pub fn update<E: From<Error>>(
        &self,
        file: impl AsRef<Path>,
        options: UpdateOptions,
        filter: impl FnMut(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Receipt, E> {
        run(self.writing(&options.apply, "update"), file.as_ref(), &options, filter)
    }

    /// Like [`update`](Self::update), for a task. Once the future is dropped the filter is not
    /// called, but a write that has begun is finished.
    ///
    /// # Errors
    ///
    /// The same.
    #[cfg(feature = "tokio")]
    pub async fn update_async<E: From<Error> + Send + 'static>(
        &self,
        file: impl AsRef<Path>,
        options: UpdateOptions,
        mut filter: impl FnMut(&[u8]) -> Result<Vec<u8>, E> + Send + 'static,
    ) -> Result<Receipt, E> {
        let request = self.writing(&options.apply, "update").for_another_thread();
        let file = file.as_ref().to_owned();
        let work = move |cancel: &crate::state::task::Cancel| {
            Ok(run(request, &file, &options, |old| {
                cancel.check()?;
                filter(old)
            }))
        };
        crate::state::task::off_thread(work).await?
    }

    /// An opaque version of `file`, for [`UpdateOptions::if_version`]. Ask for it before reading
    /// the file. It takes no lock and needs no write access.
    ///
    /// # Errors
    ///
    /// If the file cannot be read. A missing file has a version too.
    pub fn version(&self, file: impl AsRef<Path>) -> Result<String> {
        update::version(&self.path, file.as_ref())
    }

    /// `filter` also gets the section, which its command's descendants join.
    #[cfg(feature = "cli")]
    pub(crate) fn update_in_section(
        &self,
        file: &Path,
        options: &UpdateOptions,
        filter: impl FnMut(&[u8], &Section<'_>) -> Result<Option<Vec<u8>>>,
    ) -> Result<Receipt> {
        let label = format!("update {}", crate::printable::pasteable(file));
        update::update(self.writing(&options.apply, &label), file, options, filter)
    }
}

impl Section<'_> {
    /// Like [`Checkout::update`], inside this section. A relative path starts at its top folder.
    ///
    /// # Errors
    ///
    /// The same.
    pub fn update<E: From<Error>>(
        &self,
        file: impl AsRef<Path>,
        options: UpdateOptions,
        filter: impl FnMut(&[u8]) -> Result<Vec<u8>, E>,
    ) -> Result<Receipt, E> {
        run(
            self.nested(Level::Edit, options.apply.section.clone()),
            file.as_ref(),
            &options,
            filter,
        )
    }
}

fn run<E: From<Error>>(
    request: Request,
    file: &Path,
    options: &UpdateOptions,
    mut filter: impl FnMut(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Receipt, E> {
    let mut failure = None;
    let receipt = update::update(request, file, options, |old, _| {
        Ok(filter(old).map_err(|error| failure = Some(error)).ok())
    })?;
    failure.map_or(Ok(receipt), Err)
}
