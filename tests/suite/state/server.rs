//! What only PostgreSQL has: leases, lost connections, namespaces and TLS.

use rustix::process::Signal;

use crate::support::postgres::{PASSWORD, Server};
use crate::support::*;

/// Holds the kernel's lock on `alive` in a grandchild that ignores `SIGTERM`.
fn stubborn(gate: &Gate) -> String {
    format!("(trap '' TERM; exec 9> alive; flock 9; {gate}) & wait")
}

const NOBODY_IS_LEFT: &str = "flock --nonblock alive true";

#[test]
fn a_holder_that_is_cut_off_stops_its_command_before_the_next_starts() {
    let Some(server) = Server::start() else { return };
    let (repo, cable) = (repository().on_store(server.url("6s")), server.cable());
    let gate = repo.gate("holder");
    let holder =
        repo.wrap(&format!("--store {} lock x", cable.url("6s")), &stubborn(&gate)).start();
    gate.reached();
    let next = repo.line_up(2, &mut repo.wrap("lock x", NOBODY_IS_LEFT));
    cable.silence();
    next.ok();
    assert!(holder.finish().fails(77, "fenced").contains("was stopped"));
}

#[test]
fn the_command_of_a_paused_or_killed_holder_is_stopped_too() {
    let Some(server) = Server::start() else { return };
    let repo = repository().on_store(server.url("6s"));
    for (name, mishap) in [("paused", Signal::STOP), ("killed", Signal::KILL)] {
        let gate = repo.gate(name);
        let holder = repo.wrap("lock x", &stubborn(&gate)).start();
        gate.reached();
        signal(holder.pid(), mishap);
        repo.wrap("lock x", NOBODY_IS_LEFT).ok();
        if mishap == Signal::STOP {
            signal(holder.pid(), Signal::CONT);
            holder.finish().fails(77, "fenced");
        }
    }
}

#[test]
fn a_lock_outlives_its_lease_a_restart_and_a_lost_connection() {
    let Some(mut server) = Server::start() else { return };
    let cable = server.cable();
    let repo = repository().on_store(cable.url("8s"));
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &format!("{gate}; echo holder >> log")).start();
    gate.reached();
    let expiry =
        |server: &Server| server.sql("SELECT expires FROM interlock.queue WHERE token > 0");
    let first_expiry = expiry(&server);
    let waiters = [(2, "second"), (3, "third")].map(|(at, name)| {
        repo.line_up(at, &mut repo.wrap("lock x", &format!("echo {name} >> log")))
    });
    server.restart();
    let after_restart = expiry(&server);
    eventually("a renewal", || expiry(&server) != after_restart);
    cable.reset();
    server.sql(&format!("SELECT pg_sleep_until(to_timestamp({first_expiry} / 1000 + 1))"));
    gate.open();
    waiters.into_iter().chain([holder]).for_each(|one| drop(one.ok()));
    assert_eq!(repo.read("log"), "holder\nsecond\nthird\n");
}

#[test]
fn a_run_that_ends_while_the_server_is_down_is_still_kept() {
    let Some(mut server) = Server::start() else { return };
    let repo = repository().on_store(server.url("1h"));
    let gate = repo.gate("runner");
    let script = format!("[ -e ran ] || {gate}; echo $$; touch ran");
    let runner = repo.wrap("once k", &script).start();
    gate.reached();
    server.crash();
    gate.open();
    eventually("the command ended", || repo.has("ran"));
    server.restart();
    assert_eq!(runner.ok(), repo.wrap("once k", &script).ok());
}

#[test]
fn a_waiter_follows_a_release_without_waiting_for_the_lease() {
    let Some(server) = Server::start() else { return };
    // No renewal is due within the test's patience.
    let repo = repository().on_store(server.url("1h"));
    let gate = repo.gate("holder");
    let holder = repo.wrap("lock x", &gate.to_string()).start();
    gate.reached();
    let waiter = repo.line_up(2, &mut repo.wrap("lock x --wait 1h", "true"));
    signal(holder.pid(), Signal::TERM);
    waiter.ok();
}

#[test]
fn clones_share_a_namespace_and_nothing_else() {
    let Some(server) = Server::start() else { return };
    let (url, home) = (server.url("4s"), sandbox());
    let (one, other) = (home.init("one"), home.init("other"));
    one.interlock(&format!("--store {url} --as ann edit -- interlock claim src")).ok();
    let claim = |url: &str| other.interlock(&format!("--store {url} --as bo claim src/a")).run();
    claim(&url).fails(77, "claimed");
    claim(&url.replace("namespace=test", "namespace=other")).ok();
    assert!(claim(&url.replace("&namespace=test", "")).fails(65, "invalid").contains("namespace"));
    let refusal = claim(&url.replace(PASSWORD, "wrongsecret")).fails(69, "unavailable");
    assert!(refusal.contains("authentication") && !refusal.contains("secret"), "{refusal}");
    server.sql("UPDATE interlock.version SET version = 2");
    assert!(claim(&url).fails(65, "invalid").contains("newer"));
}

#[test]
fn a_clock_that_jumps_forth_and_back_leaves_one_holder() {
    let Some(server) = Server::start() else { return };
    let repo = repository().on_store(server.url("4s"));
    // To move every record's time is to move the clock the other way.
    let jump = |hours: i64| {
        server.sql(&format!("UPDATE interlock.claims SET expires = expires - ({hours} * 3600000)"))
    };
    repo.interlock("--as ann claim a").ok();
    jump(1);
    repo.interlock("--as bo claim a").ok();
    jump(-1);
    assert_eq!(repo.json("status")["claims"].as_array().unwrap().len(), 1);
    repo.interlock("--as ann claim a").run().fails(77, "claimed");
}

#[test]
fn tls_verifies_the_authority_and_the_name() {
    let Some(mut server) = Server::start() else { return };
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let script = format!(
        "{new} -subj /CN=ca -keyout ca.key -out ca.crt && {new} -subj /CN=ca -keyout x.key -out other.crt &&
         {new} -subj /CN=db -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=CA:FALSE -keyout data/server.key -out data/server.crt &&
         echo 'hostssl all all 127.0.0.1/32 scram-sha-256' > data/pg_hba.conf"
    );
    server.sql(&format!(
        "SET password_encryption = 'scram-sha-256'; ALTER ROLE test PASSWORD '{PASSWORD}'"
    ));
    server.home.sh(&script).ok();
    server.listen("-c ssl=on -c ssl_max_protocol_version=TLSv1.2");
    let (repo, folder, port) = (repository(), server.home.text(), server.port);
    let lock = |host: &str, tls: &str| {
        let url = format!("postgres://test@{host}:{port}/postgres?namespace=n&{tls}");
        repo.interlock(&format!("--store {url} lock x -- true")).env("PGPASSWORD", PASSWORD).run()
    };
    lock("127.0.0.1", &format!("sslrootcert={folder}/ca.crt")).ok();
    for (host, tls) in [
        ("127.0.0.1", format!("sslrootcert={folder}/other.crt")),
        ("127.0.0.1", "sslmode=require".into()),
        ("localhost", format!("hostaddr=127.0.0.1&sslrootcert={folder}/ca.crt")),
    ] {
        assert!(lock(host, &tls).fails(69, "unavailable").contains("certificate"), "{host} {tls}");
    }

    let authority = format!("{folder}/ca.crt");
    let bound = format!("postgres://test:{PASSWORD}@127.0.0.1:{port}/postgres?namespace=n");
    let with = |variable: &str, value: &str| {
        let mut lock = repo.interlock(&format!("--store {bound} lock x -- true"));
        lock.env("PGCHANNELBINDING", "require").env(variable, value).run()
    };
    with("PGSSLROOTCERT", &authority).ok();
    repo.home().write(".postgresql/root.crt", server.home.read("ca.crt"));
    with("PGSSLMODE", "verify-full").ok();
    with("PGSSLROOTCERT", "system").fails(69, "unavailable");
    with("PGSSLMINPROTOCOLVERSION", "TLSv1.3").fails(69, "unavailable");
    repo.home().write(".postgresql/root.crl", "");
    assert!(with("PGSSLMODE", "verify-full").fails(65, "invalid").contains("root.crl"));
}

#[test]
fn a_release_is_announced_to_the_waiters_of_earlier_releases() {
    let Some(server) = Server::start() else { return };
    let url = server.url("4s");
    let mut psql = server.program("psql");
    psql.args(["-X", url.split("&namespace").next().unwrap(), "-c", "LISTEN interlock"]);
    psql.args(["-c", "\\! interlock lock x -- true", "-c", "SELECT"]);
    let heard = psql.env("INTERLOCK_STORE", &url).ok();
    assert!(heard.contains("notification \"interlock\" with payload"), "{heard}");
}
