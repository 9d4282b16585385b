//! The public options of a section.

use std::path::PathBuf;
use std::time::Duration;

/// How to enter a section.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct Options {
    pub(crate) wait: Option<Duration>,
    pub(crate) epoch: Option<String>,
    pub(crate) skip_missing: bool,
    pub(crate) label: Option<String>,
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) checkpoint: bool,
}

impl Options {
    /// The defaults: an edit does not wait, and a bulk change waits for 60 seconds, unless the
    /// settings `interlock.editWait` and `interlock.wait` say otherwise.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits this long at most. Zero never waits.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.wait = Some(limit);
        self
    }

    /// Fails as [`Stale`](crate::ErrorKind::Stale) unless the epoch still has this token.
    pub fn epoch(mut self, token: impl Into<String>) -> Self {
        self.epoch = Some(token.into());
        self
    }

    /// Enters even if the checkout is gone, and then runs no settlers.
    pub fn skip_missing(mut self, skip: bool) -> Self {
        self.skip_missing = skip;
        self
    }

    /// Makes an edit exclude the other writers of this file or folder, and records what changes
    /// there as the actor's. A relative path starts where the [`Checkout`](crate::Checkout) does.
    /// It needs write access to the state.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Makes a bulk change save a checkpoint first, after the settlers, and record what it changes.
    /// If that cannot be written, the section is not entered.
    pub fn checkpoint(mut self, checkpoint: bool) -> Self {
        self.checkpoint = checkpoint;
        self
    }

    /// What `status` and waiters show for this section, in place of the process's command line.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }
}
