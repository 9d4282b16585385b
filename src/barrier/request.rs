//! What a caller asks of the barrier.

use std::path::PathBuf;
use std::sync::Arc;

use super::delay::Delay;
use super::flag::{Level, SectionId};
use super::lineage::Lineage;
use super::options::Options;

/// What admission needs from the one who asks. The only implementation is
/// [`Caller`](super::Caller), which also refers to the sections that admission produces.
pub(crate) trait Requester {
    fn actor(&self) -> Option<&str>;

    /// Tells the user whom the request is waiting for.
    fn on_long_wait(&self, notice: &str);

    /// Runs after a request that had to wait has left its section, or has given up.
    fn after_waiting(&self, delay: &Delay);
}

/// Everything that is taken together, or not at all.
#[derive(Clone, Debug)]
pub(crate) struct RequestBy<C> {
    pub(crate) caller: Arc<C>,
    /// A path in the checkout.
    pub(crate) path: PathBuf,
    /// Without a level, only the `extras` are taken.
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

impl<C: Clone> RequestBy<C> {
    pub(crate) fn new(
        caller: &Arc<C>,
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

    /// Returns an edit by the same caller, from within the same sections, that locks `paths`.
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

    /// Returns a request by the same caller, from within the same sections, for the checkout alone.
    pub(crate) fn whole(&self, level: Level) -> Self {
        Self { level: Some(level), paths: None, ..self.edit_of([]) }
    }

    /// Makes the request join the section that has this [id](super::Section::id), if that is still held.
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
