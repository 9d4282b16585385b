//! Guarded Git behaves as Git does.

use std::fs::File;
use std::io::{Read as _, Write as _};
use std::os::unix::process::ExitStatusExt as _;

use rustix::fs::{Mode, OFlags};

use crate::support::*;

fn with_shim(dir: &Dir, script: &str) -> std::process::Command {
    dir.sh(&format!("eval \"$(interlock env)\" && {script}"))
}

#[test]
fn output_and_status_are_gits_own() {
    let script = "export GIT_AUTHOR_DATE=2001-01-01T00:00Z GIT_COMMITTER_DATE=2001-01-01T00:00Z
        g() { git \"$@\"; echo \"exit $?\"; }
        g init -q; g; g --version; g --json; g nonsense; g -C missing status; g log; g add -h
        echo one > a; g add a; g commit -m '--as x'; echo two > a; g diff; g diff --exit-code; g stash; g stash pop
        g switch missing; g switch -c next; echo message | g commit -aF -; g log --format=%H%s; g status
        g -c alias.loop=loop loop; g worktree remove nowhere; g config --get no.such; g -- status
        echo '[broken alias.x' >> .git/config; g status; g reset --hard; g x";
    let [plain, guarded] = ["true", "eval \"$(interlock env)\""].map(|set_up| {
        let folder = sandbox().mkdir("repo");
        folder.sh(&format!("{set_up}\n{script}")).run()
    });
    assert_eq!(guarded, plain);
    assert!(plain.stdout.contains("exit 128"));
}

#[test]
fn every_word_after_git_is_gits() {
    let repo = repository();
    assert_eq!(
        repo.interlock("--as git --json -C . git rev-parse --sq-quote --json --as -C -- x").ok(),
        "'--json' '--as' '-C' '--' 'x'"
    );
    assert_eq!(repo.interlock("git --version").ok(), repo.git("--version"));
}

#[test]
fn death_by_a_signal_passes_through() {
    let repo = repository();
    repo.script(".git/hooks/pre-commit", "kill -TERM $PPID");
    assert_eq!(repo.interlock("git commit --allow-empty -m x").run().status.signal(), Some(15));
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn a_command_inherits_no_descriptor_or_blocked_signal() {
    let repo = repository();
    // The last seven digits: the C library keeps higher signals for itself.
    let probe = "ls /proc/self/fd; grep SigIgn /proc/self/status | tail -c 8";
    assert_eq!(repo.wrap("bulk", probe).ok(), repo.sh(probe).ok());
    assert_eq!(
        repo.interlock("bulk -- grep SigBlk /proc/self/status").ok(),
        repo.sh("exec grep SigBlk /proc/self/status").ok()
    );
}

#[test]
fn the_shim_guards_plain_git_until_it_is_turned_off() {
    let repo = repository();
    repo.set("interlock.wait", "0");
    let _edit = repo.hold("edit");
    with_shim(&repo, "git reset --hard").run().fails(75, "timeout");
    with_shim(&repo, "interlock git reset --hard").run().fails(75, "timeout");
    with_shim(&repo, "INTERLOCK_OFF=1 git reset --hard").ok();

    let shim = repo.json("env")["git"].as_str().unwrap().to_owned();
    assert_eq!(shim, format!("{}/.local/share/interlock/bin/git", repo.home().text()));
    repo.command(shim).args(["reset", "--hard"]).run().fails(75, "timeout");
}

#[test]
fn env_can_be_run_twice_and_from_any_home() {
    let home = sandbox();
    let mut command = with_shim(
        &home,
        "once=$PATH && eval \"$(interlock env)\" && test \"$PATH\" = \"$once\" && command -v git",
    );
    let odd = format!("{}/it's $(odd) *", home.text());
    assert_eq!(command.env("XDG_DATA_HOME", &odd).ok(), format!("{odd}/interlock/bin/git"));
}

#[test]
fn a_wrapper_before_the_shim_is_not_called_back() {
    let repo = repository();
    repo.mkdir("../wrapper")
        .script("git", "echo wrapped; exec ~/.local/share/interlock/bin/git \"$@\"");
    assert_eq!(with_shim(&repo, "PATH=~/wrapper:$PATH git ls-files").ok(), "wrapped\na.txt");
}

/// Runs a script in a session whose terminal is a new one, and returns that terminal.
fn on_terminal(dir: &Dir, script: &str) -> (Running, File) {
    let (terminal, name) = crate::support::open_terminal();
    drop(
        rustix::fs::open(
            name.as_str(),
            OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .unwrap(),
    );
    let session = dir
        .sh(&format!("exec setsid --wait --ctty sh -c \"$0\" <>{name} >&0 2>&0"))
        .arg(script)
        .start();
    (session, terminal.into())
}

fn screen(mut terminal: File) -> String {
    let mut text = String::new();
    // Ends with an error when the other side has closed.
    terminal.read_to_string(&mut text).unwrap_err();
    text
}

#[test]
fn ctrl_c_reaches_the_command_once_and_reopens_admission() {
    let repo = repository();
    let (working, tidying) = (repo.gate("working"), repo.gate("tidying"));
    repo.script("command", &format!("test -t 0 -a -t 1 || exit; trap 'echo >> ~/interrupts' INT; {working} & until test -e ~/interrupts; do sleep 0.01; done; {tidying}"));
    let (session, mut terminal) = on_terminal(&repo, "exec interlock bulk -- ./command");
    working.reached();
    terminal.write_all(b"\x03").unwrap();
    tidying.reached();
    assert!(!repo.admits_edits());
    tidying.open();
    session.ok();
    assert_eq!(repo.home().read("interrupts"), "\n");
    assert!(repo.admits_edits());
}

#[test]
fn a_pager_never_holds_a_section() {
    let repo = repository();
    let gate = repo.gate("pager");
    repo.set("core.pager", &format!("{gate}; cat"));
    repo.set("alias.lg", "!git log");
    repo.set("alias.both", "!git reset -q --hard && git log");
    let (session, _terminal) = on_terminal(&repo, "interlock git lg");
    gate.reached();
    assert!(repo.is_free());
    gate.open();
    session.ok();

    let (session, terminal) =
        on_terminal(&repo, "interlock git both && interlock git -p reset --hard");
    session.ok();
    let shown = screen(terminal);
    assert!(shown.contains("Author: Test") && shown.contains("HEAD is now at"), "{shown}");
}
