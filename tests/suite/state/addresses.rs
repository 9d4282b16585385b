//! A store's URL and the `PG*` variables mean what they mean to `psql`.

use std::os::unix::net::UnixListener;

use crate::support::postgres::{PASSWORD, Server};
use crate::support::*;

/// Tries a URL with both programs, and checks that both connect or that neither does. `variables`
/// are `NAME=VALUE`, with spaces between them.
#[track_caller]
fn connects(server: &Server, url: &str, variables: &str) -> bool {
    let fill = |text: &str| {
        text.replace("$PORT", &server.port.to_string())
            .replace("$SOCKETS", server.home.text())
            .replace("$PASSWORD", PASSWORD)
    };
    let (url, variables) = (fill(url), fill(variables));
    let variables = || variables.split(' ').filter_map(|pair| pair.split_once('='));
    let psql = server.program("psql").args(["-Xwqc", "", &url]).envs(variables()).run();
    let separator = if url.contains('?') { '&' } else { '?' };
    let store = format!("{url}{separator}namespace=n");
    let ours =
        server.home.interlock("facts get").env("INTERLOCK_STORE", store).envs(variables()).run();
    assert_eq!(ours.status.success(), psql.status.success(), "{url}: {ours:#?} {psql:#?}");
    assert!(!ours.stderr.contains(PASSWORD), "{ours:#?}");
    ours.status.success()
}

const LOGIN: &str = "postgres://test:$PASSWORD";
const TCP: &str = "postgres://test:$PASSWORD@127.0.0.1:$PORT/postgres";

#[test]
fn the_forms_of_an_address_that_psql_accepts_are_accepted() {
    let Some(mut server) = Server::start() else { return };
    server.listen("");
    let all = "PGHOST=$SOCKETS PGPORT=$PORT PGUSER=test PGPASSWORD=$PASSWORD PGDATABASE=postgres";
    assert!(connects(&server, "postgresql://", all));
    assert!(connects(&server, "postgres:///postgres", &format!("{all} PGDATABASE=missing")));
    assert!(!connects(&server, "postgres:///missing", all));
    let encoded = server.home.text().replace('/', "%2F");
    for (rest, variables) in [
        (":$PORT/postgres?host=$SOCKETS", ""),
        (&format!("{encoded}:$PORT/postgres"), "PGSSLMODE=require"),
        ("/postgres?hostaddr=127.0.0.1&port=$PORT", ""),
        ("/postgres", "PGHOSTADDR=127.0.0.1 PGPORT=$PORT"),
        ("%2Fmissing/missing?host=127.0.0.1&port=$PORT&dbname=postgres", ""),
        ("/postgres?host=$SOCKETS/missing,127.0.0.1&port=$PORT", ""),
    ] {
        assert!(connects(&server, &format!("{LOGIN}@{rest}"), variables), "{rest}");
    }
    for query in [
        "gssencmode=disable",
        "client_encoding=UTF8",
        "keepalives=1&keepalives_idle=9&keepalives_interval=9&keepalives_count=3",
        "target_session_attrs=primary",
        "target_session_attrs=read-write",
        "sslmode=prefer&channel_binding=prefer&connect_timeout=30",
        "application%5Fname=a%20b&options=-c%20geqo%3Doff",
    ] {
        assert!(connects(&server, &format!("{TCP}?{query}"), "PGTZ=UTC"), "{query}");
    }

    let without_password = TCP.replace(":$PASSWORD", "");
    assert!(!connects(&server, &without_password, ""));
    let line = format!("127.0.0.1:{}:*:test:{PASSWORD}", server.port);
    server.home.sh(&format!("umask 077; echo '{line}' > .pgpass")).ok();
    assert!(connects(&server, &without_password, ""));
    assert!(!connects(&server, &without_password, "PGPASSFILE=missing"));
}

#[test]
fn a_demand_that_the_server_cannot_meet_is_never_dropped() {
    let Some(mut server) = Server::start() else { return };
    server.listen("");
    assert!(connects(&server, TCP, ""));
    for (query, variable) in [
        ("sslmode=require", "PGSSLMODE=require"),
        ("sslmode=verify-ca", "PGSSLMODE=verify-ca"),
        ("sslmode=verify-full", "PGSSLMODE=verify-full"),
        ("sslmode=REQUIRE", "PGSSLMODE="),
        ("requiressl=1", "PGREQUIRESSL=1"),
        ("ssl=true", "PGSERVICE=missing"),
        ("channel_binding=require", "PGCHANNELBINDING=require"),
        ("gssencmode=require", "PGGSSENCMODE=require"),
        ("target_session_attrs=standby", "PGTARGETSESSIONATTRS=read-only"),
    ] {
        assert!(!connects(&server, &format!("{TCP}?{query}"), ""), "{query}");
        assert!(!connects(&server, TCP, variable), "{variable}");
    }
    assert!(connects(&server, &format!("{TCP}?sslmode=disable"), "PGSSLMODE=require"));
}

#[test]
fn a_silent_server_and_a_standby_are_passed_over() {
    let Some(primary) = Server::start() else { return };
    let Some(mut standby) = Server::start() else { return };
    standby.crash();
    standby.home.sh(": > data/standby.signal").ok();
    standby.boot("-c listen_addresses=");
    let silent = primary.home.mkdir("silent");
    let _never_answers = UnixListener::bind(silent.path.join(".s.PGSQL.5432")).unwrap();
    silent.chmod(".s.PGSQL.5432", 0o777);
    let hosts = format!("{},{},$SOCKETS", silent.text(), standby.home.text());
    let url = format!("{LOGIN}@/postgres?host={hosts}&connect_timeout=2");
    assert!(connects(&primary, &url, "PGTARGETSESSIONATTRS=primary"));
    assert_eq!(primary.sql("SELECT version FROM interlock.version"), "1");
}

#[test]
fn codex_is_set_up_to_hand_the_variables_to_the_mcp_server() {
    let repo = repository();
    repo.home().mkdir(".codex");
    repo.home().script("bin/codex", "echo codex-cli 0.177.3");
    repo.interlock("setup").ok();
    let config = repo.home().read(".codex/config.toml");
    let is_passed = |name| config.contains(&format!("\"{name}\""));
    assert_eq!(["PGHOST", "PGSSLMODE"].map(is_passed), [cfg!(feature = "postgres"); 2], "{config}");
}
