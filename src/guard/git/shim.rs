//! The guarding `git`: a link to the `interlock` program, at a path that does not change.

pub(crate) fn is_turned_off() -> bool {
    std::env::var_os("INTERLOCK_OFF").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Where the shim is, once it has been installed.
#[cfg(feature = "cli")]
pub(crate) fn folder() -> crate::Result<std::path::PathBuf> {
    Ok(crate::repo::state::user_folder("XDG_DATA_HOME", ".local/share")?.join("bin"))
}

/// A path of this program that outlasts an upgrade.
#[cfg(feature = "cli")]
pub(crate) fn program() -> crate::Result<std::path::PathBuf> {
    use std::{env, fs};

    let failure = |error| crate::Error::io("find", "this program".as_ref(), error);
    let (actual, path) =
        (env::current_exe().map_err(failure)?, env::var_os("PATH").unwrap_or_default());
    // A package manager's link on PATH outlives the versioned folder that it points into.
    let on_path = env::split_paths(&path).map(|folder| folder.join("interlock")).find(|link| {
        link.is_absolute() && fs::canonicalize(link).is_ok_and(|target| target == actual)
    });
    Ok(on_path.unwrap_or(actual))
}

/// Points the shim at this program. Those who run it meanwhile get the old link or the new.
#[cfg(feature = "cli")]
pub(crate) fn install() -> crate::Result<std::path::PathBuf> {
    install_in(&crate::repo::state::user_folder("XDG_DATA_HOME", ".local/share")?)
}

/// The same, in a `folder` named `interlock`.
#[cfg(feature = "cli")]
pub(crate) fn install_in(folder: &std::path::Path) -> crate::Result<std::path::PathBuf> {
    use std::fs;

    use crate::Error;

    let (shim, program) = (folder.join("bin/git"), program()?);
    if fs::read_link(&shim).is_ok_and(|target| target == program) {
        return Ok(shim);
    }
    let link = || {
        shim.parent().map_or(Ok(()), fs::create_dir_all)?;
        crate::sys::atomic::atomic_symlink(&program, &shim)
    };
    link().map_err(|error| Error::state(&shim, error))?;
    Ok(shim)
}
