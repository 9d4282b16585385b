//! What a caller asks of the barrier.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::flag::{Level, SectionId};
use super::lineage::Lineage;
use super::{Duties, Settler};
use crate::sys::keeper::Signals;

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

type Listener = Arc<dyn Fn(&str) + Send + Sync>;

/// What all of one caller's sections have in common.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    pub(crate) actor: Option<String>,
    pub(crate) settlers: Vec<Arc<dyn Settler>>,
    pub(crate) duties: Option<&'static dyn Duties>,
    pub(crate) listener: Option<Listener>,
    pub(crate) signals: Signals,
    /// The URL of a store on a server. It may hold a password.
    pub(crate) store: Option<String>,
}

impl Caller {
    /// Makes `command` act as this caller, on the same store.
    pub(crate) fn export_env(&self, command: &mut std::process::Command) {
        command.envs(self.actor.iter().map(|actor| ("INTERLOCK_ACTOR", actor)));
        command.envs(self.store.iter().map(|store| ("INTERLOCK_STORE", store)));
    }

    /// Tells the user something in one line that is safe to print.
    pub(crate) fn tell(&self, notice: &str) {
        if let Some(listener) = &self.listener {
            listener(notice);
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Caller").field("actor", &self.actor).finish_non_exhaustive()
    }
}

/// Everything that is taken together, or not at all.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) caller: Arc<Caller>,
    /// A path in the checkout.
    pub(crate) path: PathBuf,
    /// `None` takes only the `extras`.
    pub(crate) level: Option<Level>,
    /// Other folders: the submodules that a command reaches, and the stand-ins for Git's index and
    /// config.
    pub(super) extras: Vec<(PathBuf, Level)>,
    /// The paths to lock, below the checkout's top. One that starts with NUL names something else.
    pub(super) paths: Option<Arc<[Vec<u8>]>>,
    /// Whether this section is itself what settles unfinished work.
    pub(crate) recovering: bool,
    pub(crate) options: Options,
    pub(super) lineage: Lineage,
    /// Sections held by the calling thread or task.
    pub(super) callers_own: Vec<SectionId>,
}

impl Request {
    pub(crate) fn new(
        caller: &Arc<Caller>,
        path: PathBuf,
        level: Option<Level>,
        options: Options,
    ) -> Self {
        Self {
            caller: Arc::clone(caller),
            path,
            level,
            extras: Vec::new(),
            paths: None,
            recovering: false,
            options,
            lineage: Lineage::inherited(),
            callers_own: Vec::new(),
        }
    }

    /// An edit by the same caller, from within the same sections, that locks `paths`.
    pub(crate) fn edit_of(&self, paths: impl Into<Arc<[Vec<u8>]>>) -> Self {
        let options = Options { paths: Vec::new(), ..self.options.clone() };
        Self {
            level: Some(Level::Edit),
            extras: Vec::new(),
            paths: Some(paths.into()),
            options,
            ..self.clone()
        }
    }

    /// From within the section that has this [id](super::Section::id), if it still stands.
    pub(crate) fn joining(self, section: &str) -> Self {
        Self { lineage: Lineage::parse(section), ..self }
    }

    pub(crate) fn with_level(self, level: Level) -> Self {
        Self { level: Some(level), ..self }
    }

    pub(crate) fn with_extras(self, extras: Vec<(PathBuf, Level)>) -> Self {
        Self { extras, ..self }
    }
}
