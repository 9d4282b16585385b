//! Finds the real Git, past Interlock's own `git` on PATH, and asks what it can do.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::Repository;
use crate::{Error, ErrorKind, Result, printable, sys};

/// Every `git` on PATH, in order.
pub(crate) fn on_path() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    let candidates: Vec<PathBuf> =
        env::split_paths(&path).map(|folder| folder.join("git")).collect();
    candidates.into_iter().filter(|git| sys::fs::is_executable_file(git))
}

/// Whether `git` is a link to some release of Interlock.
pub(crate) fn is_shim(git: &Path) -> bool {
    let leads_here = |target: PathBuf| {
        target.file_name() == Some(OsStr::new("interlock"))
            || crate::sys::host::program().is_ok_and(|own| own == target)
    };
    git.parent().is_some_and(|folder| folder.ends_with("interlock/bin"))
        || (git.is_symlink() && fs::canonicalize(git).is_ok_and(leads_here))
}

/// The first Git on PATH that is not the shim.
pub(crate) fn find() -> Result<PathBuf> {
    first_real(on_path())
}

/// The Git that the shim stands in for. One before the shim on PATH may be a wrapper that called
/// the shim, and calling it back would never end.
#[cfg(feature = "cli")]
pub(crate) fn find_behind_shim() -> Result<PathBuf> {
    first_real(on_path().skip_while(|git| !is_shim(git))).or_else(|_| find())
}

fn first_real(mut candidates: impl Iterator<Item = PathBuf>) -> Result<PathBuf> {
    let found = candidates.find(|git| !is_shim(git)).and_then(|git| std::path::absolute(git).ok());
    found.ok_or_else(|| {
        Error::new(
            ErrorKind::CommandNotFound,
            "Git is not on PATH",
            "Install Git, or add its folder to PATH.",
        )
    })
}

impl Repository {
    /// What `git version` prints.
    pub(crate) fn version(&self) -> Result<String> {
        Ok(printable::text(self.command("version").output()?.trim_ascii()))
    }

    /// Whether `git NAME` is a built-in command, or a program that Git finds.
    pub(crate) fn has_subcommand(&self, name: &[u8]) -> Result<bool> {
        let listing = self.command("--list-cmds=main,others").try_output()?.unwrap_or_default();
        Ok(listing.split(|&byte| byte == b'\n').any(|command| command == name))
    }
}
