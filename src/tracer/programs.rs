//! The programs that tracing would break or miss.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};

use crate::sys;

/// They have a daemon or another machine do their work, or start one that will serve the user too.
const CLIENTS: &str = "at bazel bazelisk buck2 buildah docker docker-compose emacsclient finch flatpak \
    flatpak-spawn gradle gradlew incus kubectl lxc machinectl mvnd nerdctl nix-daemon nx pants podman \
    podman-compose run0 sbt screen snap systemctl systemd-run tmux vagrant zellij";
/// These count wherever they are installed.
const SETUID: &str = "doas pkexec su sudo";

fn is_among(list: &str, name: &OsStr) -> bool {
    list.split(' ').any(|known| known == name)
}

pub(super) fn is_client(program: &Path) -> bool {
    program.file_name().is_some_and(|name| is_among(CLIENTS, name))
}

/// Whether starting it would give a process more rights.
pub(super) fn is_privileged(program: &Path) -> bool {
    let has_capabilities =
        || rustix::fs::getxattr(program, "security.capability", &mut [0; 0]).is_ok();
    program
        .metadata()
        .is_ok_and(|file| file.is_file() && (file.mode() & 0o6000 != 0 || has_capabilities()))
}

/// `programs` are those that the command is known to run, each a name or an absolute path. The rest of its `text` may
/// name more, as in `xargs sudo`.
pub(crate) fn can_trace(text: &[u8], programs: &[PathBuf]) -> bool {
    let words = text.split(|byte| !(byte.is_ascii_alphanumeric() || b"-_.".contains(byte)));
    let is_broken = |program: &PathBuf| {
        // A snap is a link to the program `snap`, which needs privileges.
        let file = sys::fs::find_on_path(program).and_then(|file| file.canonicalize().ok());
        is_client(program) || file.is_some_and(|file| is_client(&file) || is_privileged(&file))
    };
    let words = Vec::from_iter(words.filter(|word| !word.is_empty()).map(OsStr::from_bytes));
    !words.iter().any(|word| is_among(SETUID, word))
        // A worker may be an agent, whose commands need tracers of their own.
        && !words.windows(2).any(|pair| pair == ["interlock", "run"])
        && !programs.iter().any(is_broken)
}
