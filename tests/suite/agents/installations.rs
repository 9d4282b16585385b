//! Hooks and the shim, while package managers move, replace and delete the program.

use super::setup::{COPY, finding};
use super::*;

const NATIVE: &str = "lib/node_modules/git-interlock/node_modules/platform/interlock";
const FILES: [(&str, &str); 3] = [
    ("claude", ".claude/settings.json"),
    ("codex", ".codex/hooks.json"),
    ("gemini", ".gemini/settings.json"),
];

/// A project in a home that has no `interlock` on PATH.
fn without_interlock() -> Dir {
    let repo = project();
    repo.home().sh("rm bin/interlock").ok();
    repo
}

/// Puts a new file at `path`. Each `year` stands for another release.
fn install(home: &Dir, path: &str, year: u32) {
    let script =
        r#"mkdir -p "${1%/*}" && rm -f "$1" && cp "$0" "$1" && touch -t "$2"01010000 "$1""#;
    home.sh(script).args([env!("CARGO_BIN_EXE_interlock"), path, &year.to_string()]).ok();
}

/// The year of the release that hooks run.
fn release_of_copy(home: &Dir) -> i64 {
    let seconds = std::os::unix::fs::MetadataExt::mtime(&home.at(COPY).path.metadata().unwrap());
    1970 + (seconds + 86_400 * 30) / 31_556_952
}

/// Starts a session of `agent` with the command in its settings, and returns what the user is told.
#[track_caller]
fn start_session(repo: &Dir, (agent, file): (&str, &str)) -> String {
    let settings: Value = repo.home().read(file).parse().unwrap();
    let command = settings["hooks"]["SessionStart"][0]["hooks"][0]["command"].as_str().unwrap();
    let event = json!({ "hook_event_name": "SessionStart", "session_id": agent, "cwd": repo.path });
    let mut hook = repo.sh(&format!("printf %s \"$0\" | {command}"));
    let told = Told::of(&answer(hook.arg(event.to_string()).start()));
    assert_says(&told.model, &["In this repository you are"]);
    told.user
}

/// A shell as Codex and Gemini CLI start it.
fn agents_shell(repo: &Dir, script: &str) -> Command {
    let mut shell = repo.command("bash");
    let start_up = repo.home().path.join(".local/share/interlock/shell/env.sh");
    shell.args(["-c", script]).env("BASH_ENV", start_up);
    shell
}

#[test]
fn agents_stay_guarded_when_the_package_is_deleted_and_the_user_is_told() {
    // These go with an uninstall, with a version of Node.js, and with npx's cache.
    for folder in ["usr", ".nvm/versions/node/v20.1.0", ".npm/_npx/0a1b"] {
        let repo = without_interlock();
        let home = repo.home();
        let native = format!("{folder}/{NATIVE}");
        install(&home, &native, 2001);
        home.sh(&format!("{native} setup claude codex gemini")).ok();
        assert_eq!(start_session(&repo, FILES[0]), "");

        // Bash remembers where it has found `git`.
        let script = format!(
            "git status -s && rm -r ~/{folder} && git status -s &&
            interlock --as ann edit --path f -- sh -c 'echo ann >> f' &&
            INTERLOCK_ACTOR=bob git reset --hard"
        );
        agents_shell(&repo, &script).run().fails(77, "owned");
        let told = FILES.map(|agent| start_session(&repo, agent));
        assert_says(&told[0], &[&native, "is gone"]);
        let doctor = repo.sh(&format!("~/{COPY} doctor")).run().stdout;
        assert_says(&doctor, &["its hooks run a copy of", "which is gone"]);

        repo.sh(told[0].split('`').nth(3).unwrap()).ok();
        assert_eq!(home.sh("find .claude .codex .gemini -type f").ok(), "");
    }
}

#[test]
fn an_upgrade_takes_over_at_the_next_call() {
    let repo = without_interlock();
    let home = repo.home();
    install(&home, NATIVE, 2001);
    home.sh(&format!("{NATIVE} setup claude")).ok();
    let settings = home.read(FILES[0].1);

    // A shell in the new release's place shows that it is run, and under which name.
    home.sh(&format!("rm {NATIVE} && cp /bin/sh {NATIVE}")).ok();
    for program in [COPY, ".local/share/interlock/bin/git"] {
        assert_eq!(home.sh(&format!("{program} -c 'echo $0'")).ok(), program);
    }

    install(&home, NATIVE, 2002);
    assert_eq!(start_session(&repo, FILES[0]), "");
    assert_eq!(release_of_copy(&home), 2002);
    assert_eq!(home.read(FILES[0].1), settings);
}

#[test]
fn a_link_on_path_is_followed_into_the_next_versions_folder() {
    let repo = without_interlock();
    let home = repo.home();
    for year in [2001, 2002] {
        home.sh("rm -rf Cellar").ok();
        install(&home, &format!("Cellar/{year}/bin/interlock"), year);
        home.sh(&format!("ln -sf ../Cellar/{year}/bin/interlock bin")).ok();
        if year == 2001 {
            home.interlock("setup claude").ok();
        }
        assert_eq!(start_session(&repo, FILES[0]), "");
        assert_eq!(release_of_copy(&home), i64::from(year));
    }
}

#[test]
fn a_launcher_or_an_empty_file_in_the_programs_place_is_never_run() {
    let repo = without_interlock();
    let home = repo.home();
    install(&home, NATIVE, 2001);
    home.sh(&format!("{NATIVE} setup claude")).ok();
    for content in ["#!/bin/sh\necho launcher\n", ""] {
        let script = format!("rm {NATIVE} && printf %s \"$0\" > {NATIVE} && chmod +x {NATIVE}");
        home.sh(&script).arg(content).ok();
        assert_says(&start_session(&repo, FILES[0]), &["is gone"]);
        assert_eq!(agents_shell(&repo, "git branch --show-current").ok(), "main");
    }
}

#[test]
fn doctor_sees_hooks_that_follow_another_installation_or_point_at_nothing() {
    let repo = project();
    let home = repo.home();
    install(&home, NATIVE, 2001);
    home.sh(&format!("{NATIVE} setup claude")).ok();
    assert_says(&finding(&home, "claude"), &["warning", NATIVE, "another installation"]);
    home.interlock("setup claude").ok();
    start_session(&repo, FILES[0]);
    assert_says(&finding(&home, "claude"), &["ok", "active"]);

    home.sh(&format!("rm {COPY}")).ok();
    assert_says(&finding(&home, "claude"), &["warning", COPY, "which is gone"]);
    assert_eq!(agents_shell(&repo, "git branch --show-current").ok(), "main");
    home.interlock("setup claude").ok();
    start_session(&repo, FILES[0]);
}

#[test]
fn a_worker_keeps_the_shim_on_the_copy_and_never_replaces_that() {
    let repo = project();
    let home = repo.home();
    install(&home, NATIVE, 2001);
    home.sh(&format!("{NATIVE} setup claude")).ok();
    let shim =
        repo.sh(&format!("~/{NATIVE} run --in-place -- sh -c 'readlink $(command -v git)'")).ok();
    assert!(shim.ends_with(COPY), "{shim}");
    repo.wrap("run --in-place", "git status").ok();
    assert_eq!(release_of_copy(&home), 2001);
}

/// When root runs the tests, the program is not this user's, so Linux refuses a hard link to it.
#[test]
fn another_users_program_is_copied_once() {
    let home = unprivileged_sandbox();
    let program = home.path.join("bin/interlock");
    let mut backdate = Command::new("touch");
    backdate.args(["-c", "-h", "-t", "200101010000"]).arg(&program).ok();
    let inode = || home.sh(&format!("interlock env >/dev/null && ls -i {COPY}")).ok();
    assert_eq!(inode(), inode());
    std::fs::remove_file(program).unwrap();
    home.sh(".local/share/interlock/bin/git version").ok();
}

#[test]
fn the_first_releases_settings_are_taken_over_or_removed() {
    let Some(release) = std::env::var_os("INTERLOCK_TEST_RELEASE") else {
        return skip("the first release's settings, as INTERLOCK_TEST_RELEASE is not set");
    };
    let home = sandbox();
    let set_up_as_before =
        || home.command(&release).args(["setup", "claude", "codex", "gemini"]).ok();
    let settings = || home.sh("find .claude .codex .gemini -type f -exec cat {} +").ok();
    set_up_as_before();
    home.interlock("setup --remove").ok();
    assert_eq!(settings(), "");

    set_up_as_before();
    let old = release.to_str().unwrap();
    assert!(settings().contains(old));
    home.interlock("setup").ok();
    assert!(!settings().contains(old) && settings().contains(COPY));
}
