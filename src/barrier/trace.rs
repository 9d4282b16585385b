//! Logs the life of one request for a section: asked for, entered and ended.

use std::path::Path;
use std::time::Instant;

use super::flag::{Level, Tag};

#[derive(Debug)]
pub(super) struct Trace {
    id: Tag,
    /// When it was asked for, and later when it was entered. `None` while nothing is logged.
    since: Option<Instant>,
    is_entered: bool,
}

impl Trace {
    /// The label is left out, because it is the user's command line.
    pub(super) fn ask(id: Tag, folder: &Path, level: Option<Level>, actor: Option<&str>) -> Self {
        tracing::debug!(?id, ?folder, ?level, actor, "ask for section");
        Self {
            id,
            since: tracing::enabled!(tracing::Level::DEBUG).then(Instant::now),
            is_entered: false,
        }
    }

    pub(super) fn enter(&mut self) {
        self.is_entered = true;
        if let Some(since) = &mut self.since {
            tracing::debug!(id = ?self.id, waited = ?since.elapsed(), "enter section");
            *since = Instant::now();
        }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        match self.since.map(|since| since.elapsed()) {
            Some(held) if self.is_entered => tracing::debug!(id = ?self.id, ?held, "leave section"),
            Some(waited) => tracing::debug!(id = ?self.id, ?waited, "give up section"),
            None => {}
        }
    }
}
