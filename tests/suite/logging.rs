//! `INTERLOCK_LOG`.

use crate::support::{Dir, Run as _, repository};

const SECRET: &str = "hunter2";

/// Runs `script` with the log on, and returns the log.
fn log_of(repo: &Dir, script: &str) -> String {
    let home = repo.home();
    repo.sh(script).env("INTERLOCK_LOG", home.path.join("log")).ok();
    home.read("log")
}

#[test]
fn every_git_that_is_started_is_logged_with_its_time() {
    let repo = repository();
    let real = repo.sh("command -v git").ok();
    let home = repo.home();
    home.script("bin/git", &format!("echo >> {}/starts; exec {real} \"$@\"", home.text()));
    let log = log_of(
        &repo,
        "set -e; export INTERLOCK_ACTOR=ann
         interlock edit --path a.txt -- sh -c 'echo two > a.txt'
         interlock checkpoint save; interlock status; interlock commit -m second
         echo three > a.txt; interlock git reset --hard; interlock undo",
    );
    let calls: Vec<&str> = log.lines().filter(|line| line.contains(": git")).collect();
    assert!(calls.len() > 10 && calls.iter().all(|call| call.contains(" time=")), "{log}");
    assert_eq!(calls.len(), home.read("starts").lines().count(), "{log}");
}

#[test]
fn locks_and_decisions_are_logged() {
    let repo = repository();
    let holder = repo.hold("bulk");
    let log = log_of(&repo, "! interlock edit -- true");
    assert!(log.contains("give up section") && log.contains(r#"error="suspended""#), "{log}");
    holder.release();

    let log = log_of(
        &repo,
        "set -e; interlock lock deploy -- true
         interlock --as ann edit --path a.txt -- sh -c 'echo two > a.txt'
         ! interlock --as bo git reset --hard",
    );
    for event in [
        "take lock",
        "deploy",
        "release lock",
        "enter section",
        " waited=",
        "leave section",
        " held=",
        r#"plan git subcommand="reset""#,
        r#"error="owned""#,
    ] {
        assert!(log.contains(event), "no {event} in {log}");
    }
}

#[test]
fn no_content_is_logged() {
    let repo = repository();
    let patch = format!("--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-{SECRET} old\n+{SECRET} new\n");
    repo.home().write("patch", patch);
    let request = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"initialize","params":{{"protocolVersion":"2025-06-18","capabilities":{{}},"clientInfo":{{"name":"{SECRET}","version":"1"}}}}}}"#
    );
    repo.home().write("request", request + "\n");
    let log = log_of(
        &repo,
        &format!(
            "set -e; export INTERLOCK_ACTOR=ann
             ! interlock apply ~/patch
             interlock edit --path a.txt -- sh -c 'echo {SECRET} old > a.txt'
             interlock apply ~/patch; interlock commit -m {SECRET}
             interlock git -c http.extraHeader={SECRET} commit --allow-empty -m {SECRET}
             interlock facts put key {SECRET}; interlock once key -- echo {SECRET}
             interlock run --land -- sh -c 'echo {SECRET} > b.txt'
             interlock mcp < ~/request"
        ),
    );
    assert!(log.contains("write files") && log.contains("judge landing"), "{log}");
    assert!(!log.contains(SECRET), "{log}");
}

#[test]
fn the_variable_chooses_between_nothing_stderr_and_a_file() {
    let repo = repository();
    let stderr = |value: &str| {
        let outcome = repo.interlock("edit -- true").env("INTERLOCK_LOG", value).run();
        assert_eq!((outcome.code(), &outcome.stdout[..]), (Some(0), ""));
        outcome.stderr
    };
    assert_eq!([stderr(""), stderr("0")], ["", ""]);
    assert!(stderr("1").contains("enter section") && stderr("debug").contains("enter section"));
    assert!(stderr("./log").contains("must be absolute") && !repo.has("log"));
    assert!(stderr(&format!("{}/missing/log", repo.text())).contains("cannot open"));
}
