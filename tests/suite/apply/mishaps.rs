//! One fault or one stranger at one chosen step, and exactly what comes of it.

use std::os::unix::fs::MetadataExt as _;

use rustix::fs::{XattrFlags, setxattr};

use super::*;

fn mode(repo: &Dir) -> u32 {
    repo.path.join("a.txt").metadata().unwrap().mode() & 0o7777
}

fn apply_under(repo: &Dir, umask: &str, patch: &str, rules: &str) -> Command {
    let mut command =
        repo.sh(&format!("umask {umask}; interlock apply {}", repo.save_patch(patch)));
    command.fault(rules);
    command
}

#[test]
fn a_mode_is_set_only_where_the_new_file_lacks_it() {
    let repo = repository();
    let rewrite = |old: u32, first_needless: &str| {
        repo.chmod("a.txt", old);
        let patch = edits([write("a.txt", &format!("{old} {first_needless}"))]);
        apply_under(&repo, "022", &patch, &format!("fail {first_needless}")).ok();
        assert_eq!(mode(&repo), old);
    };
    rewrite(0o444, "chmod#1");
    rewrite(0o640, "chmod#1");
    if setxattr(repo.path.join("a.txt"), "user.note", b"", XattrFlags::empty()).is_ok() {
        rewrite(0o640, "chmod#2");
        rewrite(0o444, "chmod#3");
    }
}

#[test]
fn a_disk_without_modes_refuses_only_a_change_of_mode_alone() {
    let repo = repository();
    repo.chmod("a.txt", 0o644);
    let mode_alone = "diff --git a/a.txt b/a.txt\nold mode 100644\nnew mode 100755\n";
    let refusal = apply_under(&repo, "077", mode_alone, "lacks chmod").run().fails(65, "invalid");
    assert!(refusal.contains("same owner, mode"), "{refusal}");
    apply_under(&repo, "077", mode_alone, "").ok();
    assert_eq!(mode(&repo), 0o755);

    let content = change("a.txt", "one", "two");
    apply_under(&repo, "077", &content, "fail chmod#1").run().fails(74, "io");
    apply_under(&repo, "077", &content, "lacks chmod").ok();
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn a_new_folder_may_be_made_by_someone_else_but_may_not_fail() {
    let (repo, patch) = (repository(), edits([write("new/file", "")]));
    repo.apply(&patch).fault("fail mkdir#2").run().fails(74, "io");
    // A second try would need a third folder.
    repo.apply(&patch).fault("run mkdir#2 mkdir new\nfail mkdir#3").ok();
    assert!(repo.has("new/file"));
}

#[test]
fn an_empty_folder_that_cannot_give_way_to_a_file_stays() {
    let (repo, patch) = (repository(), edits([write("d", "")]));
    repo.mkdir("d");
    repo.apply(&patch).fault("fail rmdir#1").run().fails(74, "io");
    repo.apply(&patch).fault("run rmdir#1 echo save > d/file").run().fails(73, "conflict");
    assert_eq!(repo.read("d/file"), "save\n");
}

#[test]
fn the_folder_that_the_user_is_in_stays_when_it_is_emptied() {
    let repo = repository();
    repo.write("d/file", "");
    repo.at("d")
        .with_patch("-C .. apply", edits([json!({ "op": "delete", "path": "d/file" })]))
        .ok();
    assert!(repo.has("d") && !repo.has("d/file"));
}

#[test]
fn a_file_that_cannot_be_put_back_leaves_the_apply_unsettled() {
    let repo = repository();
    repo.write("gone", "old");
    let patch = edits([json!({ "op": "delete", "path": "gone" }), write("a.txt", "two")]);
    repo.apply(patch).fault("fail exchange#1\nfail place#1").run().fails(77, "recovery_required");
    assert_eq!(repo.json("recover")["recovered"][0]["applied"], false);
    assert_eq!(repo.read("gone"), "old");
}

#[test]
fn a_recovery_that_cannot_go_forward_goes_back() {
    let repo = repository();
    repo.write("b.txt", "one\n");
    repo.apply(edits([write("a.txt", "two"), write("b.txt", "two")])).killed_at("exchange#2");
    repo.interlock("recover").fault("fail exchange#1").ok();
    assert_eq!(repo.read("a.txt") + &repo.read("b.txt"), "one\none\n");
}

#[test]
fn going_back_on_another_mount_needs_no_space() {
    let Some(memory) = other_mount() else { return };
    let repo = repository();
    let linked = repo.at(memory.path().join("linked"));
    repo.git(&format!("worktree add -q {}", linked.text()));
    let full = "full exchange#1\nfail exchange#1";
    linked.apply(change("a.txt", "one", "two")).fault(full).run().fails(74, "io");
    assert_eq!(linked.sh("ls -A; cat a.txt").ok(), ".git\na.txt\none");
}

#[test]
fn a_recovery_that_cannot_go_back_any_more_reports_its_failure() {
    let repo = repository();
    repo.apply(edits([write("new", "")])).fault("lacks place\nkill unlink#1").run();
    repo.interlock("recover").fault("fail unlink#1").run().fails(77, "recovery_required");
    assert_eq!(repo.json("recover")["recovered"][0]["applied"], true);
}

/// A power cut that loses just one of these is too rare for the seeded sweeps.
#[test]
fn what_recovery_will_rely_on_is_flushed_before_the_next_step() {
    let repo = repository();
    repo.mkdir("shared").chmod(".", 0o2755);
    let flushes_between = |path: &str, rules: &str, first: &str, next: &str| {
        let mut apply = repo.apply(edits([write(path, "two")]));
        scenario::steps(&repo.home(), |trace| {
            drop(apply.fault(&format!("{rules}\n{trace}")).run())
        });
        let trace = repo.home().read("trace");
        let (between, _) = trace.split_once(first).unwrap().1.split_once(next).unwrap();
        between.lines().any(|step| step.starts_with("fsync") && step.contains("/applying/"))
    };
    assert!(flushes_between("a.txt", "fail exchange#1", "/undone\t", "\nunlink"));
    assert!(flushes_between("shared/new", "", "/beside-0\t", "\nmkdir"));
}
