//! Where the working trees that Interlock makes are.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};

use crate::git::{Config, worktrees};
use crate::repo::discover::{self, Chain};
use crate::repo::paths::RepoPaths;
use crate::repo::state::user_folder;
use crate::sys::{self, host};
use crate::{Error, ErrorKind, Result, printable};

/// The folder that holds this repository's worktrees. It may not exist yet.
pub(crate) fn home(common_dir: &Path, config: &Config) -> Result<PathBuf> {
    let main = worktrees::main(common_dir);
    let top = &worktrees::project_folder(common_dir);
    let name = top.file_name().unwrap_or(OsStr::new("repository"));
    let is_outside_git = |folder: &Path| {
        Chain::find_if_any(folder)
            .is_ok_and(|chain| chain.is_none_or(|chain| !chain.own().is_git()))
    };
    let chosen = config.get("interlock.worktrees")?.filter(|value| !value.is_empty());
    let home = match (chosen, top.parent()) {
        (Some([b'~', b'/', below @ ..]), _) => {
            std::env::home_dir().unwrap_or_default().join(OsStr::from_bytes(below))
        }
        (Some(chosen), _) => top.join(OsStr::from_bytes(chosen)),
        (None, Some(parent)) if sys::fs::is_writable(parent) && is_outside_git(parent) => {
            parent.join(OsString::from_iter([name, ".workers".as_ref()]))
        }
        (None, _) => {
            let name =
                OsString::from_iter([name, format!("-{}", fingerprint(common_dir)).as_ref()]);
            user_folder("XDG_DATA_HOME", ".local/share")?.join("workers").join(name)
        }
    };
    let home = discover::resolve(&home).map_err(|error| Error::lookup(&home, error))?;
    // There, tools would walk into them and `git clean` would delete them.
    if main.is_some() && home.starts_with(top) {
        let message =
            format!("the worktrees would be in {}, inside the checkout", printable::path(&home));
        let hint = "Choose a folder outside it with `git config interlock.worktrees DIR`.";
        return Err(Error::new(ErrorKind::Invalid, message, hint));
    }
    Ok(home)
}

/// Tells repositories apart in a folder that they share.
fn fingerprint(common_dir: &Path) -> String {
    blake3::hash(common_dir.as_os_str().as_bytes()).to_hex()[..8].to_owned()
}

/// The top of a side tree. It has the project's name, which some tools go by.
///
/// It is in the [`home`], unless that is another user's, is in the checkout, or is in a hidden folder
/// which the checkout is not in. Web servers, test runners and linters skip what is in one.
pub(super) fn of_side_tree(repo: &RepoPaths, config: &Config, number: usize) -> Result<PathBuf> {
    let common_dir = repo.common_dir.as_deref().unwrap_or(repo.root());
    let project = worktrees::project_folder(common_dir);
    let is_hidden = |folder: &Path| {
        folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."))
            && !project.starts_with(folder)
    };
    let is_users = common_dir.metadata().is_ok_and(|found| found.uid() == host::user());
    let folder = match home(common_dir, config) {
        Ok(home) if is_users && !home.ancestors().any(is_hidden) => home,
        home => users_own_folder().map_or(home, Ok)?,
    };
    let name = project.file_name().unwrap_or(OsStr::new("tree"));
    Ok(folder.join(folder_name(repo, number)).join(name))
}

/// Whether `top` is one that [`of_side_tree`] may have given.
pub(super) fn is_side_tree_of(repo: &RepoPaths, top: &Path, number: usize) -> bool {
    top.parent().is_some_and(|folder| folder.ends_with(folder_name(repo, number)))
}

/// No worker's name has two dashes there.
fn folder_name(repo: &RepoPaths, number: usize) -> String {
    format!("side--{}-{number}", fingerprint(repo.common_dir.as_deref().unwrap_or(repo.root())))
}

/// Not in `TMPDIR`, which is another one for each worker.
fn users_own_folder() -> Option<PathBuf> {
    let folder = PathBuf::from(format!("/var/tmp/interlock-{}", host::user()));
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let is_own = |found: fs::Metadata| {
        found.is_dir() && found.uid() == host::user() && found.mode() & 0o077 == 0
    };
    folder.symlink_metadata().is_ok_and(is_own).then(|| folder.canonicalize().ok()).flatten()
}
