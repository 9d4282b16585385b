use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::{Fence, Options};

/// How to write files.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct ApplyOptions {
    pub(crate) section: Options,
    pub(crate) key: Option<String>,
    pub(crate) fence: Option<Fence>,
    pub(crate) durable: bool,
    pub(crate) progress: Progress,
}

impl Default for ApplyOptions {
    fn default() -> Self {
        Self {
            section: Options::new(),
            key: None,
            fence: None,
            durable: true,
            progress: Progress::default(),
        }
    }
}

impl ApplyOptions {
    /// The defaults: durable, waits for other writers of the same files, and is refused during a
    /// bulk change.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits this long at most, for a bulk change too. Zero never waits.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.section = self.section.wait(limit);
        self
    }

    /// Fails as [`Stale`](crate::ErrorKind::Stale) unless the epoch still has this token.
    pub fn epoch(mut self, token: impl Into<String>) -> Self {
        self.section = self.section.epoch(token);
        self
    }

    /// Makes the call safe to repeat: with the same key it returns the first receipt and writes
    /// nothing, and with another payload it is [`Invalid`](crate::ErrorKind::Invalid).
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Fails as [`Fenced`](crate::ErrorKind::Fenced) if the lock or claim with this token is over,
    /// or a file has been written with a higher one.
    pub fn fence(mut self, fence: Fence) -> Self {
        self.fence = Some(fence);
        self
    }

    /// Whether a success survives a power cut. Without that it still survives the process's death.
    pub fn durable(mut self, durable: bool) -> Self {
        self.durable = durable;
        self
    }

    /// Calls `report` with the steps done and the steps in all, as the files are written.
    pub fn progress(mut self, report: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        self.progress = Progress(Some(Arc::new(report)));
        self
    }
}

type Report = dyn Fn(usize, usize) + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Progress(Option<Arc<Report>>);

impl Progress {
    pub(crate) fn tell(&self, done: usize, total: usize) {
        if let Some(report) = &self.0 {
            report(done, total);
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Progress").finish_non_exhaustive()
    }
}
