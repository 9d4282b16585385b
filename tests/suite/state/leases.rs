//! A lease as the library's user sees it.

use std::process::Command;

use interlock::{Checkout, ErrorKind};

use crate::support::postgres::Server;
use crate::support::*;

#[test]
fn a_dropped_lock_is_free_at_once_and_a_lost_one_starts_no_command() {
    let Some(server) = Server::start() else { return };
    let repo = repository();
    let checkout = |lease| Checkout::at(&repo.path).with_store(server.url(lease));
    let lock = |lease| checkout(lease).lock(["x"]).unwrap();
    for _ in 0..3 {
        let held = lock("1h");
        assert!(held.is_held());
        drop(held);
        assert!(checkout("1h").locks().unwrap().is_empty());
    }

    let lost = lock("2s");
    server.sql("DELETE FROM interlock.queue");
    eventually("the holder notices", || !lost.is_held());
    let error = lost.run(Command::new("true")).unwrap_err();
    assert!(error.kind() == ErrorKind::Fenced && error.to_string().ends_with("was not started"));
}

#[test]
fn a_waiter_leaves_the_server_alone_until_its_place_needs_renewing() {
    let Some(server) = Server::start() else { return };
    let repo = repository().on_store(server.url("1h"));
    let _held = Checkout::at(&repo.path).with_store(server.url("1h")).lock(["x"]).unwrap();
    let waiter = repo.wrap("lock x --wait 1h", "true").start();
    eventually("the notice", || waiter.stderr().contains("waiting up to"));
    let expiry = || server.sql("SELECT expires FROM interlock.queue ORDER BY ticket LIMIT 2");
    let before = expiry();
    repo.wrap("lock x --wait 200ms", "true").run().fails(75, "timeout");
    assert_eq!(expiry(), before);
}

#[test]
fn a_waiter_bears_with_an_outage_and_is_still_woken() {
    let Some(mut server) = Server::start() else { return };
    let repo = repository().on_store(server.url("1h"));
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    let waiter = repo.line_up(2, &mut repo.wrap("lock x --wait 10m", "true"));
    server.crash();
    // Longer than one try at the server lasts.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    server.restart();
    gate.open();
    holder.ok();
    waiter.ok();
}
