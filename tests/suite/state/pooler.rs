//! Behind PgBouncer in transaction mode. The tests of both stores run through it too.

use crate::support::postgres::{PASSWORD, Server};
use crate::support::*;

#[test]
fn holders_and_waiters_share_one_session_and_leave_nothing_in_it() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler(1) else { return };
    server.sql("ALTER ROLE test SET synchronous_commit = off");
    // No renewal is due within the test's patience.
    let url = pooler.url("1h");
    let session = || {
        let sql = "SELECT pg_backend_pid(),
            (SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session'
                AND name NOT IN ('application_name', 'client_encoding')),
            (SELECT count(*) FROM pg_listening_channels()),
            (SELECT count(*) FROM pg_prepared_statements),
            (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
        server.program("psql").args(["-XAtc", sql, url.split("&namespace").next().unwrap()]).ok()
    };
    let untouched = session();
    assert!(untouched.ends_with("||0|0|0"), "{untouched}");

    let repo = repository().on_store(url.clone());
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &format!("{gate}; echo holder >> log")).start();
    gate.reached();
    let waiters = [(2, "second"), (3, "third")].map(|(at, name)| {
        repo.line_up(at, &mut repo.wrap("lock x --wait 1h", &format!("echo {name} >> log")))
    });
    repo.by("ann", "claim f").ok();
    repo.by("bo", "claim f").run().fails(77, "claimed");
    assert_eq!(session(), untouched);
    gate.open();
    waiters.into_iter().chain([holder]).for_each(|one| drop(one.ok()));
    assert_eq!(repo.read("log"), "holder\nsecond\nthird\n");
    assert_eq!(session(), untouched);
}

#[test]
fn another_clients_settings_do_not_reach_a_transaction() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler(1) else { return };
    let url = pooler.url("1h");
    let repo = repository().on_store(url.clone());
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    let mut psql = server.program("psql");
    psql.args(["-Xc", "SET search_path = public", url.split("&namespace").next().unwrap()]).ok();
    gate.open();
    holder.ok();
    assert_eq!(server.sql("SELECT count(*) FROM interlock.queue"), "0");
}

#[test]
fn a_wrong_password_is_not_retried() {
    let Some(server) = Server::start() else { return };
    let Some(pooler) = server.pooler(1) else { return };
    // Retries would go on for the length of the lease.
    let repo = repository().on_store(pooler.url("1h").replace(PASSWORD, "wrong"));
    assert!(repo.by("ann", "claim f").run().fails(69, "unavailable").contains("authentication"));
}
