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
fn a_holder_gives_up_a_silent_connection_in_time_to_renew_on_a_new_one() {
    let Some(server) = Server::start() else { return };
    let (repo, cable) = (repository(), server.cable());
    let held = Checkout::at(&repo.path).with_store(cable.url("12s")).lock(["x"]).unwrap();
    cable.strand();
    let expiry = || server.sql("SELECT expires FROM interlock.queue");
    let first = expiry();
    eventually("a renewal", || !held.is_held() || expiry() != first);
    assert!(held.is_held());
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

#[test]
fn a_waiter_keeps_its_place_past_two_renewals_with_few_writes() {
    let Some(server) = Server::start() else { return };
    let repo = repository().on_store(server.url("6s"));
    let _held = Checkout::at(&repo.path).with_store(server.url("1h")).lock(["x"]).unwrap();
    let _waiter = repo.line_up(2, &mut repo.wrap("lock x --wait 1h", "true"));
    let number = |sql: &str| server.sql(sql).parse::<u64>().unwrap();
    let live = "FROM interlock.queue WHERE expires > extract(epoch FROM now()) * 1000";
    let look = || [&format!("SELECT max(ticket) {live}"), "SELECT txid_current()"].map(number);
    let [ticket, writes] = look();
    server.sql("SELECT pg_sleep(9)");
    let [ticket_now, writes_now] = look();
    assert_eq!(ticket_now, ticket);
    assert!(writes_now - writes < 30, "{} writes", writes_now - writes);
}

#[test]
fn a_nested_request_passes_a_waiter_that_only_later_comes_to_wait_for_it() {
    let Some(server) = Server::start() else { return };
    let repo = repository().on_store(server.url("1h"));
    let (sender, notices) = std::sync::mpsc::channel();
    let checkout = Checkout::at(&repo.path)
        .with_store(server.url("1h"))
        .with_notices(move |_| sender.send(()).unwrap());
    let [a, c] = ["a", "c"].map(|name| checkout.lock([name]).unwrap().detach());
    let stranger = repo.line_up(3, &mut repo.wrap("lock b c", "true"));
    let patiently = || interlock::LockOptions::new().wait(PATIENCE * 2);
    let nested = std::thread::spawn(move || a.lock_with(["b"], patiently()).map(drop));
    notices.recv_timeout(PATIENCE).unwrap();
    // Now the stranger waits for `c`, that for `a`, and that for the nested request.
    drop(c.lock_with(["a"], interlock::LockOptions::new().wait(PATIENCE)).unwrap());
    drop(c);
    nested.join().unwrap().unwrap();
    stranger.ok();
}
