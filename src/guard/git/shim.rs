//! The guarding `git`: a link to the `interlock` program, at a path that does not change.

pub(crate) fn is_turned_off() -> bool {
    std::env::var_os("INTERLOCK_OFF").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Where the shim is, once it has been installed.
#[cfg(feature = "cli")]
pub(crate) fn folder() -> crate::Result<std::path::PathBuf> {
    Ok(crate::repo::state::user_folder("XDG_DATA_HOME", ".local/share")?.join("bin"))
}

/// Points the shim at the user's copy of this program. Those who run it meanwhile get the old link
/// or the new.
#[cfg(feature = "cli")]
pub(crate) fn install() -> crate::Result<std::path::PathBuf> {
    link(&folder()?, &super::program_copy::install()?)
}

/// The same for a worker, which leaves the copy, and so the agents' hooks, as they are.
#[cfg(feature = "cli")]
pub(crate) fn install_for_worker() -> crate::Result<std::path::PathBuf> {
    link(&folder()?, &super::program_copy::lasting_path()?)
}

/// Makes a shim for a short while, in a `folder` named `interlock`.
#[cfg(feature = "cli")]
pub(crate) fn install_in(folder: &std::path::Path) -> crate::Result<std::path::PathBuf> {
    link(&folder.join("bin"), &super::program_copy::lasting_path()?)
}

#[cfg(feature = "cli")]
fn link(folder: &std::path::Path, program: &std::path::Path) -> crate::Result<std::path::PathBuf> {
    let shim = folder.join("git");
    if !std::fs::read_link(&shim).is_ok_and(|target| target == program) {
        std::fs::create_dir_all(folder)
            .and_then(|()| crate::sys::atomic::atomic_symlink(program, &shim))
            .map_err(|error| crate::Error::state(&shim, error))?;
    }
    Ok(shim)
}
