//! The user's own copy of the `interlock` program, which hooks and the shim run.
//!
//! Package managers move and delete what they have installed: with an upgrade, with a version of
//! Node.js, with a cache. The copy's path never changes, and a link beside it names the installation
//! that it was made from. Where that has changed, the copy hands each call over to it until
//! [`install`] has made a new copy. Where that is gone, the copy does the work itself.
//!
//! The link and the copy are each replaced in one step, and any pair of them works. So two who
//! install at once need no lock.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read as _};
use std::os::unix::fs::{MetadataExt as _, symlink};
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::{env, process};

use crate::sys::atomic::{TEMP_PREFIX, atomic_symlink};
use crate::sys::host::program as own;
use crate::{Error, Result, printable, sys};

const COPY: &str = "interlock/program/interlock";
const LINK: &str = "installed";

/// Where the copy is, once it has been installed.
pub(crate) fn path() -> Result<PathBuf> {
    Ok(crate::repo::state::user_folder("XDG_DATA_HOME", ".local/share")?.with_file_name(COPY))
}

/// Makes the copy one of this program, and returns its path.
pub(crate) fn install() -> Result<PathBuf> {
    let copy = path()?;
    let installed = installed()?;
    let link = copy.with_file_name(LINK);
    let write = || {
        if !fs::read_link(&link).is_ok_and(|target| target == installed) {
            copy.parent().map_or(Ok(()), fs::create_dir_all)?;
            atomic_symlink(&installed, &link)?;
        }
        if is_native(&installed) && !is_same_build(&installed, &copy) {
            replace(&copy, &installed)?;
        } else if !copy.exists() {
            replace(&copy, &own()?)?;
        }
        Ok(())
    };
    write().map_err(|error| Error::state(&copy, error))?;
    Ok(copy)
}

/// The copy if it is one of this program, and otherwise this program's installation.
pub(crate) fn lasting_path() -> Result<PathBuf> {
    match (path(), own()) {
        (Ok(copy), Ok(own)) if is_same_build(&copy, &own) => Ok(copy),
        _ => installed(),
    }
}

/// The path at which an upgrade will put this program's next release.
fn installed() -> Result<PathBuf> {
    let own = own().map_err(|error| Error::io("find", "this program".as_ref(), error))?;
    // A package manager's link on PATH outlives the versioned folder that it points into.
    let on_path = || {
        let path = env::var_os("PATH")?;
        env::split_paths(&path).map(|folder| folder.join("interlock")).find(|link| {
            let leads_here = || fs::canonicalize(link).is_ok_and(|target| target == own);
            link.is_absolute() && !link.ends_with(COPY) && leads_here()
        })
    };
    Ok(source_of(&own).or_else(on_path).unwrap_or(own))
}

/// Becomes the installed program, if this is the copy and that has been upgraded.
pub(crate) fn hand_over(words: &[OsString]) {
    if let Ok(own) = own()
        && let Some(installed) = source_of(&own)
        && !is_same_build(&installed, &own)
        && is_native(&installed)
        && let Some((name, arguments)) = words.split_first()
    {
        // This fails while the upgrade is still writing the file. The copy then does the work.
        let _ = process::Command::new(installed).arg0(name).args(arguments).exec();
    }
}

/// For the user, if this is the copy and no upgrade can reach it any more.
pub(crate) fn notice_of_uninstall() -> Option<String> {
    let own = own().ok()?;
    let gone = source_of(&own).filter(|installed| !is_native(installed))?;
    Some(format!(
        "{} is gone, so the hooks run a copy of it. Install Interlock again and run `interlock setup`, or turn it off with `{} setup --remove`.",
        printable::path(&gone),
        printable::pasteable(&own),
    ))
}

/// The installation that `program` follows, if it is a copy and that is not this program.
pub(crate) fn other_source(program: &Path) -> Option<PathBuf> {
    source_of(program).filter(|source| !own().is_ok_and(|own| is_same_build(source, &own)))
}

fn source_of(program: &Path) -> Option<PathBuf> {
    if !program.ends_with("program/interlock") {
        return None;
    }
    fs::read_link(program.with_file_name(LINK)).ok()
}

/// Whole seconds are all that some disks keep.
fn is_same_build(one: &Path, other: &Path) -> bool {
    let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.mtime()));
    stamp(one).is_some_and(|one| Some(one) == stamp(other))
}

/// A script, such as npm's launcher, would not learn that it had been called as `git`.
fn is_native(program: &Path) -> bool {
    let mut start = [0; 2];
    sys::fs::is_executable_file(program)
        && File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start != *b"#!"
}

fn replace(copy: &Path, installed: &Path) -> io::Result<()> {
    let folder = copy.parent().unwrap_or(copy);
    let drafts = tempfile::Builder::new().prefix(TEMP_PREFIX).tempdir_in(folder)?;
    let draft = drafts.path().join("interlock");
    let source = fs::canonicalize(installed)?;
    // A hard link takes no room, but needs the same disk and often the same owner.
    if fs::hard_link(&source, &draft).is_err() {
        fs::copy(&source, &draft)?;
        let file = File::open(&draft)?;
        file.set_modified(source.metadata()?.modified()?)?;
        // A shell would run a file that a power cut has left empty, and report success.
        sys::disk::sync_file(&file, &draft)?;
    }
    // No program runs from a disk that is mounted `noexec`, but a link there still works.
    if !sys::fs::is_executable_file(&draft) {
        fs::remove_file(&draft)?;
        symlink(installed, &draft)?;
    }
    sys::disk::rename(&draft, copy)
}
