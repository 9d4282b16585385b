//! What Interlock writes for shells, in those that macOS has.
//!
//! `INTERLOCK_TEST_ZSH` names Zsh. Bash is `/bin/bash`, which on macOS is version 3.2. A newer one
//! runs at that compatibility level.

use super::*;

/// Every snippet has to quote this.
const DATA: &str = "it's $(odd) [*] ~";

fn zsh() -> Option<std::ffi::OsString> {
    let zsh = std::env::var_os("INTERLOCK_TEST_ZSH");
    if zsh.is_none() {
        skip("Zsh, as INTERLOCK_TEST_ZSH is not set");
    }
    zsh
}

fn command(repo: &Dir, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = repo.command(program);
    command.env("XDG_DATA_HOME", repo.home().path.join(DATA)).env("BASH_COMPAT", "3.2");
    command
}

/// A project that has been set up, and Interlock's folder.
fn set_up() -> (Dir, String) {
    let repo = project();
    command(&repo, "interlock").args(["setup", "claude"]).ok();
    let folder = format!("{}/{DATA}/interlock", repo.home().text());
    (repo, folder)
}

#[test]
fn each_snippet_puts_guarded_git_first_and_can_be_run_twice() {
    let (repo, folder) = set_up();
    let claudes = repo.home().path.join("claude.sh");
    let event = json!({ "hook_event_name": "SessionStart", "session_id": "s", "cwd": repo.path });
    let mut hook = command(&repo, "sh");
    hook.args(["-c", "printf %s \"$0\" | interlock hook claude", &event.to_string()]);
    hook.env("CLAUDE_ENV_FILE", claudes).ok();

    let snippets = [
        "eval \"$(interlock env)\"",
        ". ~/claude.sh",
        ". \"$XDG_DATA_HOME/interlock/shell/env.sh\"",
    ];
    for shell in ["/bin/sh".into(), "/bin/bash".into()].into_iter().chain(zsh()) {
        for snippet in snippets {
            let script = format!(
                "set -eu; {snippet}; once=$PATH; {snippet}; [ \"$PATH\" = \"$once\" ]
                git branch --show-current; sh -c 'command -v git'"
            );
            let printed = command(&repo, &shell).args(["-c", &script]).ok();
            assert_eq!(printed, format!("main\n{folder}/bin/git"), "{shell:?}: {snippet}");
        }
    }
}

#[test]
fn zsh_reads_the_users_files_and_keeps_guarded_git_first_after_a_login() {
    let Some(zsh) = zsh() else { return };
    let (repo, folder) = set_up();
    let home = repo.home();
    let run = |options: &str| {
        let script =
            "echo $seen ${ZDOTDIR-none} ${(k)parameters[(I)interlock*]}; sh -c 'command -v git'";
        command(&repo, &zsh).env("ZDOTDIR", format!("{folder}/shell")).args([options, script]).ok()
    };
    // The profile does what `path_helper` and Homebrew's `shellenv` do.
    home.mkdir("first").script("git", "");
    for place in [".", "moved"] {
        home.write(&format!("{place}/.zprofile"), format!("seen+=,{place}; PATH=~/first:$PATH"));
        home.write(&format!("{place}/.zlogin"), "seen+=,login");
    }
    home.write(".zshenv", "seen=env");
    assert_eq!(run("-c"), format!("env none\n{folder}/bin/git"));
    assert_eq!(run("-lc"), format!("env,.,login none\n{folder}/bin/git"));
    home.write(".zshenv", "seen=env; export ZDOTDIR=~/moved");
    assert_eq!(run("-lc"), format!("env,moved,login {}/moved\n{folder}/bin/git", home.text()));
}

#[test]
fn zsh_loads_its_completions() {
    let Some(zsh) = zsh() else { return };
    let script = "interlock completions zsh > _interlock; fpath+=$PWD
        autoload -U compinit; compinit -u -D; autoload +X _interlock; echo $_comps[interlock]";
    assert_eq!(sandbox().command(zsh).args(["-ec", script]).ok(), "_interlock");
}
