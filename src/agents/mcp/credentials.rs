//! The variables that signing and pushing need, which a client may keep from its servers.

use std::env;

use crate::sys::{life, process};

const FOR_SIGNING: [&str; 6] = [
    "SSH_AUTH_SOCK",
    "GNUPGHOME",
    "GPG_TTY",
    "GIT_CONFIG_GLOBAL",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
];
const FOR_PUSHING: [&str; 18] = [
    "GIT_ASKPASS",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "SSH_ASKPASS",
    "DBUS_SESSION_BUS_ADDRESS",
    "GH_CONFIG_DIR",
    "GH_HOST",
    "GH_TOKEN",
    "GH_ENTERPRISE_TOKEN",
    "GITHUB_TOKEN",
    "GITLAB_HOST",
    "GITLAB_TOKEN",
    "ALL_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "all_proxy",
    "https_proxy",
    "no_proxy",
];
/// The client, and the launchers that may stand between it and the server.
const NEAREST: usize = 3;

/// Those that `setup` has a client pass on. Tokens are for the user to add: the tool `try` runs the
/// model's commands with whatever the server has.
pub(in crate::agents) fn variables() -> impl Iterator<Item = &'static str> {
    FOR_SIGNING.into_iter().chain(FOR_PUSHING).filter(|name| !name.ends_with("_TOKEN"))
}

/// What to do, if the client has some of them and this server has not.
pub(super) fn hint(pushes: bool) -> Option<String> {
    let clients = life::ancestors().take(NEAREST);
    let theirs = Vec::from_iter(clients.flat_map(|client| process::variable_names(client.pid)));
    let needed = FOR_SIGNING.into_iter().chain(FOR_PUSHING.into_iter().filter(|_| pushes));
    let is_withheld = |name: &&str| {
        env::var_os(name).is_none() && theirs.iter().any(|one| one == name.as_bytes())
    };
    let names = Vec::from_iter(needed.filter(is_withheld)).join(", ");
    let purpose = if pushes { "pushing" } else { "signing" };
    (!names.is_empty()).then(|| {
        format!(
            "Your client has started this server without {names}, which {purpose} may need. Ask the user to add that to the variables that it passes on to the server `interlock` (in its settings, as `env_vars` or `env`), and to restart it."
        )
    })
}
