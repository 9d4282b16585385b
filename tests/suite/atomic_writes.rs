//! The shared atomic write and the shared wait, under injected faults.

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use crate::support::*;

fn under(rules: &str, mut command: Command) -> Command {
    command.env("INTERLOCK_FAULT", rules);
    command
}

/// The steps that `command` takes, as `NAME#N`.
fn steps(dir: &Dir, command: Command) -> Vec<String> {
    under(&format!("trace {}/trace", dir.home().text()), command).ok();
    let trace = dir.home().read("trace");
    let mut counts = HashMap::new();
    let names = trace.lines().map(|line| line.split('\t').next().unwrap());
    names
        .map(|name| format!("{name}#{}", counts.entry(name).and_modify(|n| *n += 1).or_insert(1)))
        .collect()
}

/// Injects each fault at each step of `command`. `read` must then give the old value or the new.
fn sweep(fresh: impl Fn() -> Dir, command: &str, read: impl Fn(&Dir) -> String) {
    let dir = fresh();
    let old = read(&dir);
    let steps = steps(&dir, dir.interlock(command));
    let new = read(&dir);
    let mut seen = BTreeSet::new();
    for step in &steps {
        for fault in ["kill", "fail", "full"] {
            let dir = fresh();
            let rule = format!("{fault} {step}");
            let outcome = under(&rule, dir.interlock(command)).run();
            let found = read(&dir);
            assert!(found == new || (found == old && outcome.code() != Some(0)), "{rule}: {found}");
            assert_eq!(outcome.code().is_none(), fault == "kill", "{rule}: {outcome:#?}");
            if fault != "kill" {
                assert_eq!(dir.home().sh("find . -name '.draft-*'").ok(), "", "{rule}");
            }
            dir.interlock(command).ok();
            assert_eq!(read(&dir), new, "after {rule}");
            seen.insert((fault, found == old));
        }
    }
    assert_eq!(seen.len(), 6, "each fault must come before and after the rename: {seen:?}");
}

fn with_a_fact() -> Dir {
    let repo = repository();
    repo.interlock("--as ann facts put k old").ok();
    repo
}

#[test]
fn a_state_file_is_old_or_new_after_any_fault() {
    sweep(with_a_fact, "--as ann facts put k new", |repo| repo.interlock("facts get k").ok());
}

#[test]
fn a_settings_file_is_old_or_new_and_keeps_its_link_mode_and_owner_after_any_fault() {
    let fresh = || {
        let home = sandbox();
        home.write("dotfiles/claude.json", "{}\n");
        home.chmod("dotfiles/claude.json", 0o640);
        // This works only for root. For anyone else the owner is the same anyway.
        let _ =
            std::os::unix::fs::chown(home.path.join("dotfiles/claude.json"), Some(12), Some(34));
        home.sh("mkdir .claude && ln -s ../dotfiles/claude.json .claude/settings.json").ok();
        home
    };
    let access = |home: &Dir| {
        home.sh("readlink .claude/settings.json && stat -c '%a %u %g' dotfiles/claude.json").ok()
    };
    let original = access(&fresh());
    sweep(fresh, "setup claude", |home| {
        assert_eq!(access(home), original);
        home.read("dotfiles/claude.json").replace(home.text(), "~")
    });
}

#[test]
fn a_synced_write_syncs_the_content_before_the_rename_and_the_folder_after_it() {
    let repo = with_a_fact();
    steps(&repo, repo.interlock("--as ann facts put k new"));
    let trace = repo.home().read("trace");
    let lines: Vec<Vec<&str>> = trace.lines().map(|line| line.split('\t').collect()).collect();
    let [.., write, sync, rename, sync_folder] = &lines[..] else { panic!("{trace}") };
    let (temp, folder) = (write[1], rename[2].rsplit_once('/').unwrap().0);
    assert_eq!(
        [&write[..2], &sync[..2], &rename[..2], &sync_folder[..2]],
        [["temp-write", temp], ["fsync", temp], ["temp-rename", temp], ["fsync", folder]]
    );
}

#[test]
fn a_wait_goes_on_once_the_lock_is_free_and_otherwise_ends_in_a_timeout() {
    let repo = repository();
    repo.write("a.txt", "changed\n");
    repo.interlock("checkpoint save").ok();
    repo.write("a.txt", "changed again\n");
    let collector = repo.lock_as_collector();
    under("fail pause#3", repo.interlock("checkpoint save")).run().fails(75, "timeout");

    let gate = repo.gate("waiting");
    let save = under(&format!("run pause#1 {gate}"), repo.interlock("checkpoint save")).start();
    gate.reached();
    collector.unlock().unwrap();
    gate.open();
    save.ok();
}
