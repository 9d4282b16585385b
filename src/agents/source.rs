//! Which of several installations of the hooks answers an agent.
//!
//! The user's settings, a project's and a plugin may each have them, and an agent then calls all. Which
//! of them it heeds depends on its flags and on what its user has trusted, so that is observed.
//!
//! **Resource:** one kind of event in one conversation of one process, such as "before a shell command".
//! **Invariant:** one installation answers it. The first to be called makes a symlink in the registry's
//! `sources-KEY/` that names it, which fails for all others, and they stay silent from then on. A kind that
//! only one of them is called for is therefore that one's. `setup` removes the links, since it may have
//! removed a winner.

use std::fs;
use std::os::unix::fs::{DirBuilderExt as _, symlink};
use std::path::Path;

use super::identity::Registry;
use crate::sys::life::Life;

const PREFIX: &str = "sources-";

/// Where a hook is installed.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Source {
    /// The user's own settings
    User,
    /// A project's settings
    Project,
    /// Interlock's plugin
    Plugin,
}

impl Source {
    pub(super) fn code(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Project => "project",
            Self::Plugin => "plugin",
        }
    }
}

/// Whether `installation` answers this `kind` of event. In doubt it does.
pub(super) fn answers(
    registry: &Registry,
    process: &Life,
    kind: &[&str],
    installation: &str,
) -> bool {
    let folder = registry.folder.join(format!("{PREFIX}{}", process.key()));
    let link = folder.join(&blake3::hash(kind.join("\0").as_bytes()).to_hex()[..32]);
    let winner = fs::read_link(&link).or_else(|_| {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        symlink(installation, &link).map(|()| installation.into()).or_else(|_| link.read_link())
    });
    winner.ok().is_none_or(|winner| winner == Path::new(installation))
}

pub(super) fn forget_all(registry: &Registry) {
    for entry in fs::read_dir(&registry.folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
