//! How guarded Git gets to the front of PATH in an agent's shells.
//!
//! The commands themselves stay as the model wrote them, so that the user's permission rules match.

use std::io::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::git::program;
use crate::guard::git::shim;
use crate::sys::{Durability, atomic_write};
use crate::{Error, Result, printable};

/// A line for a POSIX shell.
pub(crate) fn put_first_on_path(folder: &Path) -> Vec<u8> {
    let quoted = printable::shell_word(folder.as_os_str().as_bytes());
    let parts: [&[u8]; 5] = [
        b"case \"$PATH\" in ",
        &quoted,
        b":*) ;; *) export PATH=",
        &quoted,
        b":\"$PATH\" ;; esac\n",
    ];
    parts.concat()
}

/// The folder of the start-up files, for `ZDOTDIR`.
pub(super) fn folder() -> Result<PathBuf> {
    Ok(shim::folder()?.with_file_name("shell"))
}

/// The start-up file for `BASH_ENV`.
pub(super) fn bash_file() -> Result<PathBuf> {
    Ok(folder()?.join("env.sh"))
}

/// Installs the shim and the start-up files, or mends them.
pub(super) fn install() -> Result<()> {
    shim::install()?;
    let (folder, line) = (folder()?, put_first_on_path(&shim::folder()?));
    // Zsh then reads the rest of the user's own files as always.
    let zsh = [&b"unset ZDOTDIR\n[ ! -r ~/.zshenv ] || . ~/.zshenv\n"[..], &line].concat();
    for (file, content) in [(bash_file()?, line), (folder.join(".zshenv"), zsh)] {
        if !fs::read(&file).is_ok_and(|found| found == content) {
            fs::create_dir_all(&folder)
                .and_then(|()| atomic_write(&file, &content, Durability::Unsynced))
                .map_err(|error| Error::io("write", &file, error))?;
        }
    }
    Ok(())
}

/// Claude Code runs this file before each command.
pub(super) fn extend_claudes_environment() -> Result<()> {
    let Some(file) = env::var_os("CLAUDE_ENV_FILE").filter(|file| !file.is_empty()) else {
        return Ok(());
    };
    let line = put_first_on_path(&shim::folder()?);
    let opened = fs::File::options().append(true).create(true).open(&file);
    opened
        .and_then(|mut opened| opened.write_all(&line))
        .map_err(|error| Error::io("write", file.as_ref(), error))
}

/// Whether a shell that is started as this hook was finds guarded Git by itself.
pub(super) fn are_guarded() -> bool {
    env::var_os("BASH_ENV").is_some_and(|file| bash_file().is_ok_and(|ours| ours == file))
        || program::on_path().next().is_some_and(|git| program::is_shim(&git))
}

/// What to put before a command where no start-up file is read. It is no command of its own.
pub(super) fn prefix() -> Result<Vec<u8>> {
    let quoted = printable::shell_word(shim::folder()?.as_os_str().as_bytes());
    Ok([b"PATH=", &quoted[..], b":\"$PATH\"; "].concat())
}
