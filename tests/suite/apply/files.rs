//! A file stays what it was, and a path stays in the checkout.

use std::os::unix::fs::{MetadataExt as _, chown};

use rustix::fs::{XattrFlags, getxattr, setxattr};

use super::tree::Tree;
use super::*;

const STRANGER: u32 = 12345;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn rename(path: &str, to: &str) -> Value {
    json!({ "op": "rename", "path": path, "to": to })
}

/// Its mode, owner, group and note.
fn traits(repo: &Dir, name: &str) -> (u32, u32, u32, Vec<u8>) {
    let (path, mut note) = (repo.path.join(name), [0; 64]);
    let (found, length) = (path.metadata().unwrap(), getxattr(&path, "user.note", &mut note));
    (found.mode(), found.uid(), found.gid(), note[..length.unwrap_or(0)].to_vec())
}

/// With as many traits as this user and disk allow.
fn make_special(repo: &Dir, name: &str, mode: u32) {
    repo.write(name, format!("{name}\n"));
    let _ = setxattr(repo.path.join(name), "user.note", name.as_bytes(), XattrFlags::empty());
    if is_root() {
        chown(repo.path.join(name), Some(STRANGER + mode), Some(STRANGER)).unwrap();
    }
    repo.chmod(name, mode);
}

#[test]
fn mode_owner_and_attributes_stay_whatever_the_umask() {
    let repo = repository();
    for mode in [0o600, 0o444, 0o666, 0o4750] {
        let name = format!("{mode:o}");
        make_special(&repo, &name, mode);
        let (before, patch) = (traits(&repo, &name), repo.save_patch(change(&name, &name, "new")));
        repo.sh(&format!("umask 077; interlock apply {patch}")).ok();
        assert_eq!((traits(&repo, &name), repo.read(&name)), (before, "new\n".into()));
    }
    let patch = repo.save_patch(edits([write("new/file", "")]));
    assert_eq!(
        repo.sh(&format!("umask 027; interlock apply {patch} >&2; stat -c %a new new/file")).ok(),
        "750\n640"
    );
}

#[test]
fn they_follow_a_file_through_renames_and_plans() {
    let moved =
        |from, to| format!("diff --git a/{from} b/{to}\nrename from {from}\nrename to {to}\n");
    let chain =
        edits([rename("one", "between"), rename("other", "one"), rename("between", "other")]);
    for patch in [moved("one", "other") + &moved("other", "one"), chain] {
        for script in ["interlock apply $0", "interlock apply --plan $(interlock plan $0)"] {
            let repo = repository();
            make_special(&repo, "one", 0o600);
            make_special(&repo, "other", 0o750);
            let before = [traits(&repo, "one"), traits(&repo, "other")];
            repo.sh(script).arg(repo.save_patch(&patch)).ok();
            assert_eq!([traits(&repo, "other"), traits(&repo, "one")], before, "{script} {patch}");
        }
    }
}

#[test]
fn a_file_whose_owner_cannot_be_kept_is_refused() {
    if !is_root() {
        return;
    }
    let repo = unprivileged_sandbox().init("repo");
    make_special(&repo, "theirs", 0o666);
    let outcome =
        repo.apply(change("a.txt", "one", "two") + &change("theirs", "theirs", "mine")).run();
    assert!(outcome.fails(65, "invalid").contains("same owner"));
    assert_eq!(repo.read("a.txt") + &repo.read("theirs"), "one\ntheirs\n");
}

#[test]
fn a_closed_folder_or_state_changes_nothing() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh("mkdir closed && echo one > closed/f && chmod 555 closed").ok();
    let patch = change("a.txt", "one", "two") + &change("closed/f", "one", "two");
    repo.apply(&patch).run().fails(74, "io");
    repo.sh("chmod 755 closed; chmod -R a-w .git").ok();
    repo.apply(&patch).run().fails(74, "read_only");
    assert_eq!(repo.sh("chmod -R u+w .git; cat a.txt closed/f").ok(), "one\none");
}

#[test]
fn a_file_with_another_hard_link_is_refused_but_may_be_deleted() {
    let repo = repository();
    repo.sh("ln a.txt twin").ok();
    assert!(
        repo.apply(change("a.txt", "one", "two")).run().fails(65, "invalid").contains("hard links")
    );
    repo.apply(edits([json!({ "op": "delete", "path": "twin" })])).ok();
    assert!(repo.read("a.txt") == "one\n" && !repo.has("twin"));
}

#[test]
fn a_symlink_stays_and_its_target_changes() {
    let repo = repository();
    repo.sh("ln -s a.txt link && ln -s . here").ok();
    repo.apply(change("link", "one", "two") + &change("here/link", "two", "three")).ok();
    assert_eq!(repo.sh("readlink link here; cat a.txt").ok(), "a.txt\n.\nthree");
}

#[test]
fn a_pipe_is_refused_at_once() {
    let repo = repository();
    repo.sh("mkfifo pipe").ok();
    assert!(repo.apply(edits([write("pipe", "")])).run().fails(65, "invalid").contains("pipe"));
}

#[test]
fn a_new_file_takes_its_group_from_its_own_folder_and_not_from_the_state() {
    let repo = repository();
    let groups = rustix::process::getgroups().unwrap().into_iter().map(|group| group.as_raw());
    let own = traits(&repo, "a.txt").2;
    let Some(other) = groups.chain(is_root().then_some(STRANGER)).find(|&group| group != own)
    else {
        return;
    };
    repo.sh(&format!("mkdir shared && chgrp {other} shared .git && chmod g+s shared .git")).ok();
    let names = ["shared/new", "shared/deep/new", "plain"];
    repo.apply(edits(names.map(|name| write(name, "")))).ok();
    assert_eq!(names.map(|name| traits(&repo, name).2), [other, other, own]);
    assert_eq!(repo.sh("ls -A shared").ok(), "deep\nnew");
}

#[test]
fn a_worktree_on_another_mount_keeps_its_copies_in_the_repository() {
    let Some(memory) = other_mount() else { return };
    let repo = repository();
    let linked = repo.at(memory.path().join("linked"));
    repo.git(&format!("worktree add -q {}", linked.text()));
    let id = linked.apply(edits([write("a.txt", "two\n"), write("d/new", "")])).ok();
    assert_eq!(linked.sh("ls -A; cat a.txt").ok(), ".git\na.txt\nd\ntwo");
    linked.interlock(&format!("kept restore {id}-0")).ok();
    assert_eq!(linked.read("a.txt"), "one\n");
}

#[test]
fn folders_come_and_go_at_any_depth() {
    let repo = repository();
    let deep = "d/".repeat(40) + "file";
    repo.apply(edits([write(&deep, "deep")])).ok();
    assert_eq!(repo.read(&deep), "deep");
    repo.apply(edits([write("d", "")])).run().fails(73, "conflict");
    repo.apply(edits([write("a.txt/below", "")])).run().fails(73, "conflict");
    repo.apply(edits([json!({ "op": "delete", "path": deep })])).ok();
    assert!(!repo.has("d"));
}

#[test]
fn a_path_that_leaves_the_checkout_or_enters_git_is_refused() {
    let repo = repository();
    let outside = repo.home().mkdir("outside");
    outside.write("file", "one\n");
    repo.init("inner");
    repo.sh("ln -s ../outside out; ln -s .git state; ln -s ../outside/file leak; ln -s .git/config config; ln -s loop loop").ok();
    let look =
        || [Tree::of(&repo.path), Tree::of(&outside.path), Tree::of(&repo.path.join(".git/hooks"))];
    let (before, config, absolute) =
        (look(), repo.read(".git/config"), format!("{}/file", outside.text()));
    let leaving =
        ["../outside/file", &absolute, "out/file", "out/new/file", "loop/file", "inner/a.txt"];
    let entering = [".git/hooks/x", ".GIT/hooks/x", "d/.Git/x", "GIT~1/hooks/x", "state/hooks/x"];
    for path in leaving.into_iter().chain(entering) {
        repo.apply(edits([write("a.txt", ""), write(path, "")])).run().fails(65, "invalid");
        repo.apply(edits([rename("a.txt", path)])).run().fails(65, "invalid");
    }
    let message = repo.apply(edits([write("out/file", "")])).run().fails(65, "invalid");
    assert!(message.contains("leaves the checkout through a symlink"), "{message}");
    for link in ["leak", "config"] {
        repo.apply(change(link, "one", "two")).run().fails(65, "invalid");
        repo.apply(edits([write(link, "")])).run().fails(65, "invalid");
    }
    let link = "diff --git a/made b/made\nnew file mode 120000\n--- /dev/null\n+++ b/made\n@@ -0,0 +1 @@\n+../outside\n\\ No newline at end of file\n";
    let through = "diff --git a/made/x b/made/x\nnew file mode 100644\n--- /dev/null\n+++ b/made/x\n@@ -0,0 +1 @@\n+x\n";
    for patch in [
        [link, through].concat(),
        [through, link].concat(),
        edits([rename("out", "moved"), write("moved/x", "")]),
    ] {
        repo.apply(patch).run().fails(65, "invalid");
    }
    repo.interlock("edit --path .GIT/config -- true").run().fails(65, "invalid");
    assert_eq!((look(), repo.read(".git/config")), (before, config));
}

#[test]
fn a_git_directory_by_another_name_is_refused() {
    let repo = sandbox().mkdir("repo");
    repo.git("init -q --separate-git-dir store");
    repo.apply(edits([write("store/hooks/x", "")])).run().fails(65, "invalid");
}
