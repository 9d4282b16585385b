//! The guarding `git`: a link to the `interlock` program, at a path that does not change.

pub(crate) fn is_turned_off() -> bool {
    std::env::var_os("INTERLOCK_OFF").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Points the shim at this program. Those who run it meanwhile get the old link or the new.
#[cfg(feature = "cli")]
pub(crate) fn install() -> crate::Result<std::path::PathBuf> {
    install_in(&crate::repo::state::user_folder("XDG_DATA_HOME", ".local/share")?)
}

/// The same, in a `folder` named `interlock`.
#[cfg(feature = "cli")]
pub(crate) fn install_in(folder: &std::path::Path) -> crate::Result<std::path::PathBuf> {
    use std::path::PathBuf;
    use std::{env, fs};

    use crate::Error;

    let shim = folder.join("bin/git");
    let actual =
        env::current_exe().map_err(|error| Error::io("find", "this program".as_ref(), error))?;
    // A package manager's link on PATH outlives the versioned folder that it points into.
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join("interlock"))
        .collect::<Vec<_>>();
    let leads_here = |link: &PathBuf| {
        link.is_absolute() && fs::canonicalize(link).is_ok_and(|target| target == actual)
    };
    let program = on_path.into_iter().find(leads_here).unwrap_or(actual);
    if fs::read_link(&shim).is_ok_and(|target| target == program) {
        return Ok(shim);
    }
    let draft = shim.with_extension(format!("{:x}", crate::sys::host::random()));
    let link = || {
        shim.parent().map_or(Ok(()), fs::create_dir_all)?;
        std::os::unix::fs::symlink(&program, &draft)?;
        fs::rename(&draft, &shim)
    };
    link().map_err(|error| Error::state(&shim, error))?;
    Ok(shim)
}
