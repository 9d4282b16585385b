//! Blocking work behind a future that is safe to drop.

use std::io::PipeReader;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::time::Duration;

use crate::sys::lifeline;
use crate::{Error, ErrorKind, Result};

/// Tells blocking work that nobody wants its result any more. The default never does.
#[derive(Debug, Default)]
pub(crate) struct Cancel(Option<PipeReader>);

impl Cancel {
    /// Sleeps until `source` is ready, which it then says, or `limit` has passed.
    pub(crate) fn sleep(&self, source: Option<BorrowedFd<'_>>, limit: Duration) -> Result<bool> {
        let woken = lifeline::sleep(source.into_iter().chain(self.source()), limit);
        self.check().map(|()| woken)
    }

    /// Becomes ready with the cancel.
    pub(crate) fn source(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(|pipe| pipe.as_fd())
    }

    pub(crate) fn check(&self) -> Result<()> {
        match &self.0 {
            Some(pipe) if lifeline::sleep([pipe.as_fd()], Duration::ZERO) => {
                Err(Error::new(ErrorKind::Timeout, "the wait was cancelled", "Try again."))
            }
            _ => Ok(()),
        }
    }
}

/// Runs `work` on a thread of its own: in the runtime's bounded pool, waiters could crowd out the
/// holder that they wait for. If the future is dropped, `work` is told and its result is dropped.
#[cfg(feature = "tokio")]
pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce(&Cancel) -> Result<T> + Send + 'static,
) -> Result<T> {
    use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

    let failure = |error| Error::io("start a thread for", "a task".as_ref(), error);
    let (cancelled, _hangs_up_when_dropped) = std::io::pipe().map_err(failure)?;
    let (answer, answered) = tokio::sync::oneshot::channel();
    let cancel = Cancel(Some(cancelled));
    std::thread::Builder::new()
        .spawn(move || drop(answer.send(catch_unwind(AssertUnwindSafe(|| work(&cancel))))))
        .map_err(failure)?;
    let ended = answered.await.map_err(|error| failure(std::io::Error::other(error)))?;
    ended.unwrap_or_else(|panic| resume_unwind(panic))
}
