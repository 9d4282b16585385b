//! Facts, `once`, locks, claims and fences, on both stores.
//!
//! A lock ends with its holder, a local claim with its boot, and a fence is keyed by an absolute
//! path. Each test renews just those, and leaves the rest of the fixture as it was written.

use std::fs::File;
use std::os::fd::AsRawFd as _;
use std::os::unix::fs::FileExt as _;

use serde_json::json;

use super::{stored, table};
use crate::support::postgres::Server;
use crate::support::*;

/// The SQL that moves the fence of `g` to this repository. `bytes` spells hexadecimal digits.
fn move_fence(repo: &Dir, table: &str, bytes: impl Fn(blake3::Hash) -> String) -> String {
    let [new, old] =
        [repo.text(), "/mnt/repo"].map(|top| bytes(blake3::hash(format!("{top}/g").as_bytes())));
    format!("UPDATE {table} SET path = {new} WHERE path = {old}")
}

fn assert_all_is_there(repo: &Dir) {
    assert_eq!(repo.json("facts get fixed"), json!({ "ann": "3", "bo": "4" }));
    assert_eq!(repo.interlock("facts get fixed --merge latest").ok(), "4");

    let replay = repo.wrap("once key", "echo out; echo err >&2; : > ran").run();
    assert_eq!((&*replay.ok(), &*replay.stderr, repo.has("ran")), ("out", "err\n", false));

    let [claim, token] = ["claim", "token"].map(|file| repo.squeezed(file));
    let status = repo.json("status");
    assert_eq!(
        table(&status["claims"], &["actor", "globs", "token"]),
        [format!(r#"ann ["docs","src/*.rs"] {claim}"#)]
    );
    repo.by("bo", "update docs/below -- true").run().fails(77, "claimed");
    repo.by("ann", &format!("update src/x.rs --fence {claim} -- echo")).ok();

    assert_eq!(
        table(&status["locks"], &["actor", "names", "token"]),
        [format!(r#"bo ["port","db"] {token}"#)]
    );
    repo.interlock("lock db --wait 0 -- true").run().fails(75, "timeout");
    repo.interlock(&format!("update f --fence {token} -- echo")).ok();
    let refusal = repo.interlock(&format!("update g --fence {token} -- echo")).run();
    assert!(refusal.fails(77, "fenced").contains("has seen a token above"));

    let next = repo.wrap("lock other", "echo $INTERLOCK_FENCE").ok();
    assert!(next.parse::<u64>().unwrap() > token.parse::<u64>().unwrap() + 1);
}

/// Does what keeps the entry in the table's first slot live: locks the byte at its ticket.
#[allow(unsafe_code)]
fn stand_in_for_the_holder(repo: &Dir) -> File {
    let table = File::open(repo.path.join(".git/interlock/locks/table")).unwrap();
    let mut ticket = [0; 8];
    table.read_exact_at(&mut ticket, 1024 + 8).unwrap();
    let (l_type, l_start) = (libc::F_RDLCK as _, i64::from_le_bytes(ticket));
    let byte = libc::flock { l_type, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and `byte` outlives the call.
    assert_eq!(unsafe { libc::fcntl(table.as_raw_fd(), libc::F_OFD_SETLK, &byte) }, 0);
    table
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn the_local_store() {
    let repo = stored("shared-1");
    let database =
        rusqlite::Connection::open(repo.path.join(".git/interlock/records.sqlite")).unwrap();
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap();
    database.execute("UPDATE claims SET clock = ?1", [boot]).unwrap();
    database.execute(&move_fence(&repo, "fences", |hash| format!("x'{hash}'")), []).unwrap();
    let _holder = stand_in_for_the_holder(&repo);
    assert_all_is_there(&repo);
}

#[test]
fn a_postgres_store() {
    let Some(server) = Server::start() else { return };
    let repo = stored("postgres-1").on_store(server.url("4s"));
    server.sql(&repo.read("dump.sql"));
    server.sql("UPDATE interlock.queue SET expires = (SELECT max(expires) FROM interlock.claims)");
    server.sql(&move_fence(&repo, "interlock.fences", |hash| format!("'\\x{hash}'")));
    assert_all_is_there(&repo);
}
