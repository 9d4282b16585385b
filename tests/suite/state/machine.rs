//! What only the store of one machine does.

use std::fs;
use std::os::unix::fs::{FileExt as _, MetadataExt as _};

use rustix::process::Signal;

use crate::support::*;

#[test]
fn killing_only_the_wrapper_frees_nothing_until_the_command_ends() {
    let repo = repository();
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &format!("{gate}; echo first >> log")).start();
    gate.reached();
    let next = repo.line_up(2, &mut repo.wrap("lock x", "echo next >> log"));
    signal(holder.pid(), Signal::KILL);
    holder.finish();
    repo.wrap("lock x --wait 0", "true").run().fails(75, "timeout");
    gate.open();
    next.ok();
    assert_eq!(repo.read("log"), "first\nnext\n");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn a_waiter_is_not_scheduled_while_it_waits() {
    let repo = repository();
    let gate = repo.gate("holder");
    let _holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    let waiter = repo.wrap("lock x", "true").start();
    let status = || fs::read_to_string(format!("/proc/{}/status", waiter.pid())).unwrap();
    let switches = || status().split_once("voluntary_ctxt_switches").unwrap().1.to_owned();
    eventually("it sleeps", || {
        waiter.stderr().contains("waiting") && status().contains("sleeping")
    });
    let before = switches();
    repo.wrap("lock x --wait 300ms", "true").run().fails(75, "timeout");
    assert_eq!(switches(), before);
}

#[test]
fn all_but_claims_work_outside_git_and_without_a_database() {
    for folder in [sandbox().mkdir("plain"), repository()] {
        folder.interlock("lock x -- interlock --as ann facts put k v").ok();
        for _ in 0..2 {
            assert_eq!(folder.interlock("once k -- interlock facts get k").ok(), "ann\tv");
        }
        assert_eq!(folder.home().sh("find . -name '*.sqlite*'").ok(), "");
        let result = folder.home().sh("find . -path '*/once/*'").ok();
        assert_eq!(folder.home().path.join(result).metadata().unwrap().mode() & 0o077, 0);
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn the_command_loads_no_library_but_libc() {
    let mapped = repository().wrap("lock x", "cat /proc/$PPID/maps").ok();
    let libraries = mapped.lines().filter(|line| line.contains(".so"));
    let others: Vec<_> =
        libraries.filter(|line| !line.contains("/libc.") && !line.contains("/ld-")).collect();
    assert!(mapped.contains("/libc.") && others.is_empty(), "{others:#?}");
}

#[test]
fn tokens_rise_past_gc_and_the_loss_of_the_state() {
    let repo = repository();
    let token = || repo.wrap("lock x", "echo $INTERLOCK_FENCE").ok().parse::<u64>().unwrap();
    let first = token();
    repo.interlock("gc").ok();
    let before = token();
    assert!(before > first);
    fs::remove_dir_all(repo.path.join(".git/interlock")).unwrap();
    assert!(token() > before);
}

#[test]
fn state_from_a_newer_release_is_refused() {
    let repo = repository();
    repo.interlock("--as ann claim a").ok();
    let set = |file: &str, offset| {
        let path = repo.path.join(".git/interlock").join(file);
        fs::File::options().write(true).open(path).unwrap().write_all_at(&[2], offset).unwrap();
    };
    set("records.sqlite", 63);
    assert!(repo.interlock("--as bo claim b").run().fails(65, "invalid").contains("newer"));
    set("locks/table", 8);
    assert!(repo.interlock("lock x -- true").run().fails(65, "invalid").contains("newer"));
}

#[test]
fn state_that_cannot_be_written_is_read_only() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh("interlock --as ann claim a && interlock once k -- echo kept && chmod -R a-w .git")
        .ok();
    for write in ["lock x -- true", "once new -- true", "facts put k v", "claim b"] {
        repo.interlock(&format!("--as bo {write}")).run().fails(74, "read_only");
    }
    assert_eq!(repo.interlock("once k -- echo kept").ok(), "kept");
    assert_eq!(repo.json("status")["claims"][0]["actor"], "ann");
    repo.sh("chmod -R u+w .git").ok();
}

#[test]
fn a_store_that_cannot_be_used_is_never_replaced_by_the_local_one() {
    let repo = repository();
    let absent = format!("postgres://u:hunter2@/d?host={}&namespace=n", repo.text());
    for (store, exit, code) in
        [(&*absent, 69, "unavailable"), ("redis://u:hunter2@h", 65, "invalid")]
    {
        for command in ["lock x -- touch ran", "once k -- touch ran", "facts get", "claim a"] {
            let outcome = repo.interlock(&format!("--as ann --store {store} {command}")).run();
            assert!(!outcome.fails(exit, code).contains("hunter2") && !repo.has("ran"));
        }
    }
    let misplaced = repo.interlock(&format!("epoch {absent}")).run();
    assert!(!misplaced.fails(2, "usage").contains("hunter2"));
    let shown = repo.interlock(&format!("edit -- env X={absent} interlock status")).ok();
    assert!(shown.contains("u:***@") && !shown.contains("hunter2"), "{shown}");
    assert_eq!(repo.interlock("--store local git rev-parse --git-dir").ok(), ".git");
}
