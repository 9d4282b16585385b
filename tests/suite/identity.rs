//! Which checkout a path is, and what nested checkouts mean for each other.

use std::os::unix::ffi::OsStrExt as _;

use serde_json::json;

use crate::support::*;

#[test]
fn every_spelling_of_a_checkout_is_the_same_checkout() {
    let repo = repository();
    let home = repo.home();
    home.sh(
        "mkdir -p repo/a/b && ln -s repo link && ln -s repo/a/b deep && ln -s repo/later dangling",
    )
    .ok();
    let _bulk = repo.hold("bulk");
    for path in [
        "repo/a/b",
        "link",
        "deep",
        "deep/..",
        "repo/not/yet",
        "dangling",
        "repo/a.txt",
        "repo/.git/hooks",
        "./repo//a/",
    ] {
        assert_eq!(home.json(&format!("-C {path} epoch"))["root"], repo.text(), "{path}");
        home.interlock(&format!("-C {path} edit -- true")).run().fails(75, "suspended");
    }
}

#[test]
fn a_renamed_checkout_keeps_its_holder() {
    let repo = repository();
    let _bulk = repo.hold("bulk");
    repo.home().sh("mv repo moved").ok();
    assert!(!repo.home().at("moved").admits_edits());
}

#[test]
fn a_symlink_out_of_a_checkout_leads_to_the_other_one() {
    let repo = repository();
    let other = repo.home().init("other");
    repo.sh("ln -s ../other out").ok();
    assert_eq!(repo.json("-C out epoch")["chain"], json!([other.text()]));
}

#[test]
fn an_empty_git_folder_makes_no_checkout() {
    let repo = repository();
    repo.mkdir("sub/.git");
    assert_eq!(repo.json("-C sub epoch")["chain"], json!([repo.text()]));
}

#[test]
fn outside_git_the_checkout_is_the_folder_that_was_named() {
    let folder = sandbox().mkdir("plain");
    let below = folder.mkdir("below");
    let bulk = folder.hold("bulk");
    assert!(!folder.admits_edits());
    assert!(below.admits_edits());
    bulk.release();
    assert_eq!(folder.epoch(), 2);
    assert_eq!(folder.sh("ls -A").ok(), "below");
    folder.interlock("-C missing edit -- true").run().fails(66, "lookup");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "APFS takes only UTF-8")]
fn paths_are_bytes() {
    let name = std::ffi::OsStr::from_bytes(b"caf\xe9 \n\x1b[2J");
    let home = sandbox();
    home.init("repo");
    std::fs::rename(home.path.join("repo"), home.path.join(name)).unwrap();
    let repo = home.at(name);
    let edit = repo.hold("edit");
    let switch = repo.queue(1, &mut repo.interlock("git reset --hard"));
    assert!(!repo.interlock("status").ok().contains('\x1b'));
    edit.release();
    switch.ok();
}

#[test]
fn an_outer_bulk_change_waits_for_and_suspends_inner_edits() {
    let outer = repository();
    let inner = outer.init("vendor/inner");
    assert_eq!(inner.json("epoch")["chain"], json!([outer.text(), inner.text()]));
    let edit = inner.hold("edit");
    let gate = outer.gate("bulk");
    let bulk = outer.queue(1, &mut outer.wrap("bulk", &gate.to_string()));
    assert!(!inner.admits_edits());
    edit.release();
    gate.reached();
    assert!(!inner.admits_edits() && !inner.is_free());
    gate.open();
    bulk.ok();
    assert!(inner.is_free());
}

#[test]
fn an_inner_bulk_change_excludes_only_the_outer_bulk_change() {
    let outer = repository();
    let (inner, neighbour) = (outer.init("inner"), outer.init("neighbour"));
    let _bulk = inner.hold("bulk");
    assert!(!outer.is_free());
    assert!(outer.admits_edits() && neighbour.is_free());
}

#[test]
fn a_folder_that_cannot_be_examined_is_a_lookup_error() {
    let home = unprivileged_sandbox();
    let repo = home.init("repo");
    repo.sh("ln -s loop loop && mkdir -p closed/in && chmod 0 closed").ok();
    for path in ["loop", "loop/below", "closed", "closed/in", "closed/missing"] {
        for command in [
            "edit -- touch ../ran",
            "bulk --skip-missing -- touch ../ran",
            "epoch",
            "status",
            "git status",
        ] {
            repo.interlock(&format!("--json -C {path} {command}")).run().fails(66, "lookup");
        }
    }
    repo.chmod("closed", 0o700);
    assert!(!repo.has("ran") && !home.has("ran"));
}

#[test]
fn edits_and_reads_work_where_git_is_read_only() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh("chmod -R a-w .git").ok();
    if POSIX {
        // The file that stands in for the folder has to be made once.
        assert_eq!(repo.json("status")["holders"], serde_json::json!([]));
        assert_says(
            &repo.interlock("edit -- true").run().fails(74, "read_only"),
            &["first `edit`"],
        );
        repo.sh("chmod u+w .git && interlock status && chmod -R a-w .git").ok();
    }
    let token = repo.token();
    repo.wrap(&format!("edit --epoch {token}"), "echo two >> a.txt").ok();
    assert_eq!(repo.interlock("git diff --name-only").ok(), "a.txt");
    repo.interlock("bulk -- true").run().fails(74, "read_only");
    repo.interlock("git add a.txt").run().fails(74, "read_only");

    let edit = repo.hold("edit");
    assert_eq!(repo.json("status")["holders"][0]["pid"], edit.pid());
    repo.sh("chmod -R u+w .git").ok();
    assert!(!repo.is_free());
    assert!(!repo.home().has(".local"));
}
