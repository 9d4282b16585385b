//! Disks whose locks do not exclude.

use serde_json::{Value, json};

use crate::agents::{Player, write};
use crate::support::*;

/// A repository, and the same one as it is seen through a mount at `disk`.
fn mounted(backing: &Dir, quirks: &str) -> Option<(Disk, Dir)> {
    let disk = Disk::mount(&backing.at(".."), "disk", quirks)?;
    Some((disk, backing.home().at("disk/repo")))
}

fn backing() -> Dir {
    sandbox().init("backing/repo")
}

/// From outside the mount, where the current folder does not depend on the disk.
fn run_in(repo: &Dir, arguments: &str) -> Outcome {
    repo.home().by("ann", &format!("-C {} {arguments}", repo.text())).run()
}

fn finding(repo: &Dir) -> Value {
    let report: Value = serde_json::from_str(&run_in(repo, "--json doctor").stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    checks.iter().find(|check| check["name"] == "locks").unwrap().clone()
}

fn probes(repo: &Dir) -> usize {
    let outcome = repo.interlock("edit -- true").env("INTERLOCK_LOG", "1").run();
    outcome.ok();
    outcome.stderr.matches("probe locks").count()
}

#[test]
fn all_that_relies_on_a_lock_refuses_a_disk_that_ignores_locks() {
    let backing = backing();
    backing.edit_as("ann", "a.txt", "echo two >> a.txt");
    backing.by("ann", "claim other").ok();
    let Some((_disk, repo)) = mounted(&backing, "ignores-locks") else { return };
    let before = backing.snapshot();
    for arguments in [
        "edit -- touch ran",
        "bulk -- touch ran",
        "lock name -- touch ran",
        "once key -- touch ran",
        "claim a.txt",
        "release",
        "update a.txt -- echo",
        "commit -m message",
        "git stash",
        "undo",
        "gc",
        "try -- true",
        "run -- true",
    ] {
        let said = run_in(&repo, arguments).fails(74, "io");
        assert_says(&said, &["FUSE", "a file is not seen by another process", "a local disk"]);
    }
    assert_eq!(backing.snapshot(), before);
    assert_eq!(backing.git("worktree list").lines().count(), 1);
    assert_eq!(run_in(&repo, "git status -s").ok(), "M a.txt");

    let ann = Player::claude(&repo, "ann");
    let command = json!({ "tool_name": "Bash", "tool_input": { "command": "make" } });
    let steps = [("PreToolUse", write("new", "")), ("PreToolUse", command)];
    for (event, fields) in steps.into_iter().chain([("SessionStart", json!({}))]) {
        let answer = ann.hook(event, fields);
        assert_says(answer["systemMessage"].as_str().unwrap(), &["not guard", "locks do not work"]);
    }
    backing.set("interlock.hookStrict", "true");
    assert_says(&ann.is_denied(&write("new", "")), &["locks do not work"]);
}

#[test]
fn doctor_and_a_refusal_give_the_same_reason() {
    let backing = backing();
    for (quirk, reason) in [
        ("ignores-locks", "a lock on a file is not seen by another process"),
        ("ignores-flock", "`flock` on a file is not seen by another process"),
        ("refuses-locks", "a lock on a file is refused (No locks available"),
        ("new-inode-once", "a lock on a file is not seen by another process"),
    ] {
        let Some((_disk, repo)) = mounted(&backing, quirk) else { return };
        assert_says(&run_in(&repo, "bulk -- true").fails(74, "io"), &[reason]);
        let finding = finding(&repo);
        assert_eq!(finding["severity"], "failure");
        assert_says(finding["detail"].as_str().unwrap(), &[reason]);
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_disk_whose_locks_outlast_their_process_is_refused() {
    let Some((_disk, repo)) = mounted(&backing(), "keeps-locks") else { return };
    // The fault ends the wait for the lock to go.
    let outcome = repo.interlock("edit -- true").env("INTERLOCK_FAULT", "fail pause#1").run();
    assert_says(&outcome.fails(74, "io"), &["a lock on a file outlasts its process"]);
}

#[test]
#[cfg_attr(posix_backend, ignore = "only Linux locks folders")]
fn a_worktree_on_another_disk_than_its_state_is_probed_too() {
    let main = repository();
    main.git("worktree add -q ../backing/repo");
    let Some((_disk, tree)) = mounted(&main.at("../backing/repo"), "new-inodes") else { return };
    let reason = "a lock on a folder is not seen by another process";
    assert_says(&run_in(&tree, "bulk -- true").fails(74, "io"), &[reason]);
    assert_says(finding(&tree)["detail"].as_str().unwrap(), &[reason]);
}

#[test]
fn a_pass_does_not_count_for_the_next_mount_in_the_same_place() {
    let backing = backing();
    let Some((disk, repo)) = mounted(&backing, "") else { return };
    let holder = repo.hold("bulk");
    assert!(!repo.admits_edits());
    holder.release();
    assert_eq!(finding(&repo)["severity"], "warning");
    assert_eq!([probes(&repo), probes(&repo)], [1, 1]);
    drop(disk);
    let Some((_disk, repo)) = mounted(&backing, "ignores-locks") else { return };
    run_in(&repo, "bulk -- true").fails(74, "io");
}

#[test]
fn a_pass_is_remembered_for_this_boot_and_mount_only() {
    let repo = repository();
    assert_eq!([probes(&repo), probes(&repo)], [1, 0]);
    for part in ["s/^[^-]*/0/", "s/-[^-]*-/-ffffffffff-/"] {
        let change = format!("for f in *; do ln -sf $(readlink $f | sed '{part}') $f; done");
        repo.home().at(".cache/interlock/disks").sh(&change).ok();
        assert_eq!([probes(&repo), probes(&repo)], [1, 0]);
    }
    assert_eq!(repo.sh("ls -A .git | grep -c draft").run().stdout.trim(), "0");
}

#[test]
fn a_probe_needs_no_write_access_and_then_leaves_no_pass() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh("interlock bulk -- true && rm -r ~/.cache && chmod -R a-w .git").ok();
    assert_eq!([probes(&repo), probes(&repo)], [1, 1]);
    repo.sh("chmod -R u+w .git && rm -rf ~/.cache && chmod a-w ~").ok();
    assert_eq!([probes(&repo), probes(&repo)], [1, 1]);
    repo.sh("chmod u+w ~").ok();
}

#[test]
fn a_disk_that_ignores_locks_is_found_out_without_write_access() {
    let backing = backing();
    backing.interlock("bulk -- true").ok();
    let Some((_disk, repo)) = mounted(&backing, "ignores-locks read-only") else { return };
    assert_says(&run_in(&repo, "edit -- true").fails(74, "io"), &["a lock on a file is not seen"]);
}
