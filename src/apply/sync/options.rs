use std::path::PathBuf;

use crate::{ApplyOptions, FileChange};

/// How to merge an outside copy. Relative paths start where the [`Checkout`](crate::Checkout) does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use]
pub struct SyncOptions {
    pub(crate) apply: ApplyOptions,
    pub(crate) into: Option<PathBuf>,
    pub(crate) dry_run: bool,
    pub(crate) allow_mass_delete: bool,
    pub(crate) ours: Vec<PathBuf>,
    pub(crate) theirs: Vec<PathBuf>,
}

impl SyncOptions {
    /// The defaults: into the name's folder of last time, or else the checkout's top.
    pub fn new() -> Self {
        Self::default()
    }

    /// How the files are written. A key is ignored: a sync is always safe to repeat.
    pub fn apply(mut self, options: ApplyOptions) -> Self {
        self.apply = options;
        self
    }

    /// The folder of the checkout that the copy stands for.
    pub fn into_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.into = Some(folder.into());
        self
    }

    /// Reports what would happen, and changes nothing.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }

    /// Goes ahead even if over half of the name's files would be deleted.
    pub fn allow_mass_delete(mut self, allow: bool) -> Self {
        self.allow_mass_delete = allow;
        self
    }

    /// Settles a conflict in this file for what the checkout holds now, merged by hand or not.
    pub fn ours(mut self, path: impl Into<PathBuf>) -> Self {
        self.ours.push(path.into());
        self
    }

    /// Settles a conflict in this file for the outside copy.
    pub fn theirs(mut self, path: impl Into<PathBuf>) -> Self {
        self.theirs.push(path.into());
        self
    }
}

/// What a sync did, or would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SyncReport {
    /// The change's id. `None` for a dry run.
    pub id: Option<String>,
    /// The files that were merged.
    pub files: Vec<FileChange>,
    /// The files that were left as they are, relative to the checkout's top. The outside version
    /// of each is a kept copy.
    pub conflicts: Vec<PathBuf>,
}
