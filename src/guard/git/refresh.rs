//! Lets `git status` refresh the index, without ever being in a writer's way.
//!
//! **Invariant:** the refreshed index replaces only the very file that it was made from.
//!
//! Git gets a private link to the index, and replaces that link if it has news. The result is then
//! put in place under the index's lock, if that is free at once. Otherwise it is dropped.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempPath;

use crate::barrier::{Guard, Level, Request, participants};
use crate::git::index;
use crate::repo::paths::RepoPaths;
use crate::sys::host;

pub(super) struct Refresh {
    repo: RepoPaths,
    index: PathBuf,
    /// It stays a link to the old index, which keeps that inode from being used again.
    original: TempPath,
    pub(super) private: TempPath,
}

impl Refresh {
    /// `None` where the index cannot be linked.
    pub(super) fn begin(repo: RepoPaths) -> Option<Self> {
        let index = index::path(repo.git_dir.as_ref()?);
        if !index.symlink_metadata().ok()?.is_file() {
            return None;
        }
        let links = repo.own.create_folder("indexes").ok()?;
        let link = |source: &Path| {
            let link = links.join(format!("{:x}", host::random()));
            std::fs::hard_link(source, &link).ok()?;
            TempPath::try_from_path(link).ok()
        };
        let original = link(&index)?;
        Some(Self { private: link(&original)?, original, index, repo })
    }

    pub(super) fn finish(self, request: &Request) {
        let has_news = !index::is_same_file(&self.private, &self.original) && self.private.exists();
        let is_idle =
            || participants(&self.repo.chain).is_ok_and(|all| !all.iter().any(|one| one.waiting));
        if !has_news || !is_idle() {
            return;
        }
        let mut request = request.whole(Level::Index);
        (request.path, request.options.wait) = (self.repo.root().to_owned(), Some(Duration::ZERO));
        // A read settles nothing, and is no contention.
        Arc::make_mut(&mut request.caller).duties = None;
        let git_dir = self.index.parent().and_then(|git_dir| git_dir.canonicalize().ok());
        let extras = Vec::from_iter(git_dir.map(|git_dir| (git_dir, Level::Index)));
        if let Ok(_section) = Guard::enter(request.with_extras(extras)) {
            let _ = index::replace(&self.index, &self.private, || {
                index::is_same_file(&self.index, &self.original)
            });
        }
    }
}
