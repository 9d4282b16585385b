//! Where a path really leads. Symlinks within the checkout are followed, so that each file has one
//! name and one lock. A path that leaves the checkout, enters `.git` or enters another checkout is
//! refused.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use crate::git::RepoPath;
use crate::repo::discover::{follow_links, resolve};
use crate::repo::paths::RepoPaths;
use crate::repo::spelling::as_listed;
use crate::{Error, ErrorKind, Result, printable};

pub(super) struct Physical<'a> {
    repo: &'a RepoPaths,
    /// Paths that the change itself replaces: a symlink there is not followed.
    replaced: HashSet<Vec<u8>>,
    /// Git directories that are inside the checkout under another name than `.git`.
    forbidden: Vec<PathBuf>,
    folders: HashMap<Vec<u8>, PathBuf>,
}

impl<'a> Physical<'a> {
    pub(super) fn new(repo: &'a RepoPaths, replaced: HashSet<Vec<u8>>) -> Self {
        let dot_git = repo.root().join(".git");
        let elsewhere = [repo.git_dir.as_deref(), repo.common_dir.as_deref()].into_iter().flatten();
        let state = (!repo.chain.own().is_git()).then(|| repo.own.path());
        let forbidden = elsewhere
            .filter(|folder| *folder != dot_git || dot_git.is_symlink())
            .chain(state)
            .filter_map(|folder| resolve(folder).ok());
        Self { repo, replaced, forbidden: forbidden.collect(), folders: HashMap::new() }
    }

    /// With `follow`, a symlink at the path itself is followed too.
    pub(super) fn locate(&mut self, named: &RepoPath, follow: bool) -> Result<RepoPath> {
        let path = named.as_path();
        let folder = self.folder(path.parent().unwrap_or(Path::new("")), named)?;
        let mut file = folder.join(path.file_name().unwrap_or_default());
        if follow && file.is_symlink() {
            file = self.through_link(&file, named)?;
        }
        let below = file.strip_prefix(self.repo.root()).unwrap_or(&file);
        if below == path {
            Ok(named.clone())
        } else {
            RepoPath::new(below.as_os_str().as_bytes())
                .map_err(|_| refusal(named, "enters .git through a symlink"))
        }
    }

    fn folder(&mut self, folder: &Path, named: &RepoPath) -> Result<PathBuf> {
        let key = folder.as_os_str().as_bytes();
        let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else {
            return Ok(self.repo.root().to_owned());
        };
        if let Some(known) = self.folders.get(key) {
            return Ok(known.clone());
        }
        let mut found = self.folder(parent, named)?.join(name);
        let is_replaced =
            || folder.ancestors().any(|above| self.replaced.contains(above.as_os_str().as_bytes()));
        match fs::symlink_metadata(&found) {
            // At or behind a symlink that is about to go.
            Ok(_) if is_replaced() && !follow_links(&found).is_ok_and(|real| real == found) => {}
            Ok(link) if link.is_symlink() => found = self.through_link(&found, named)?,
            Ok(_) => self.check(&found, named)?,
            Err(_) => {}
        }
        self.folders.insert(key.to_vec(), found.clone());
        Ok(found)
    }

    fn through_link(&self, link: &Path, named: &RepoPath) -> Result<PathBuf> {
        let target = resolve(link).map_err(|error| {
            refusal(named, &format!("leads through a symlink that cannot be followed ({error})"))
        })?;
        if !target.starts_with(self.repo.root()) {
            return Err(refusal(named, "leaves the checkout through a symlink"));
        }
        target
            .ancestors()
            .take_while(|&above| above != self.repo.root())
            .try_for_each(|above| self.check(above, named))?;
        Ok(target)
    }

    fn check(&self, folder: &Path, named: &RepoPath) -> Result<()> {
        if self.forbidden.iter().any(|forbidden| *forbidden == as_listed(folder.to_owned())) {
            return Err(refusal(named, "enters the Git directory"));
        }
        if crate::repo::discover::is_checkout_top(folder) {
            let message = format!(
                "{named} belongs to the nested checkout {}; nothing was written",
                printable::path(folder)
            );
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                format!("Change it there, with `interlock -C {} …`.", printable::pasteable(folder)),
            ));
        }
        Ok(())
    }
}

fn refusal(path: &RepoPath, problem: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("{path} {problem}; nothing was written"),
        "Name a file inside the checkout and outside .git.",
    )
}
