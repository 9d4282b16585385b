//! What URLs and variables come to. Nothing here connects.

use std::os::unix::fs::PermissionsExt as _;
use std::time::Duration;

use tokio_postgres::config::SslMode::{Disable, Require};

use super::Address;
use crate::{ErrorKind, Result};

/// `variables` is a list of `NAME=VALUE`, with spaces between them.
fn parse(rest: &str, variables: &str) -> Result<Address> {
    let separator = if rest.contains('?') { '&' } else { '?' };
    let environment = |name: &str| {
        let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value.into())
    };
    Address::parse_in(&format!("postgres://{rest}{separator}namespace=n"), &environment)
}

#[test]
fn the_query_overrides_the_rest_of_the_url_which_overrides_the_variables() {
    for (rest, variables, servers) in [
        ("", "", "/var/run/postgresql:5432"),
        (":6000/d", "", "/var/run/postgresql:6000"),
        ("/d", "PGHOST=a,b PGPORT=7", "a:7 or b:7"),
        ("h/d", "PGHOST=a PGPORT=7", "h:7"),
        ("h:1/d?host=q&port=2&port=3", "PGHOST=a PGPORT=7", "q:3"),
        ("/d?host=&port=", "PGHOST=a PGPORT=7", "/var/run/postgresql:5432"),
        ("a,[::1]:2,%2Ftmp:3,/d", "", "a:5432 or ::1:2 or /tmp:3 or /var/run/postgresql:5432"),
        ("/d", "PGHOSTADDR=192.0.2.1,192.0.2.2", "192.0.2.1:5432 or 192.0.2.2:5432"),
    ] {
        let address = parse(&format!("u@{rest}"), variables).unwrap();
        assert_eq!(address.to_string(), format!("PostgreSQL at {servers}"), "{rest} {variables}");
    }
}

#[test]
fn each_setting_reaches_the_driver_in_libpqs_unit() {
    let query = "tcp_user_timeout=1500&keepalives_idle=2&keepalives_interval=3&keepalives_count=4";
    let variables = "PGUSER=ann PGAPPNAME=app PGOPTIONS=-cx=y PGCONNECT_TIMEOUT=5";
    let address = parse(&format!(":p%40ss:%ff@h?{query}"), variables).unwrap();
    let config = &address.servers[0].config;
    assert_eq!([config.get_user(), config.get_dbname()], [Some("ann"); 2]);
    assert_eq!(config.get_password(), Some(&b"p@ss:\xff"[..]));
    assert_eq!([config.get_application_name(), config.get_options()], ["app", "-cx=y"].map(Some));
    assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
    assert_eq!(config.get_keepalives_idle(), Duration::from_secs(2));
    assert_eq!(config.get_keepalives_interval(), Some(Duration::from_secs(3)));
    assert_eq!(config.get_keepalives_retries(), Some(4));
    assert_eq!(address.connect_timeout, Some(Duration::from_secs(5)));
}

#[test]
fn tls_is_the_default_wherever_traffic_leaves_the_machine() {
    for (rest, variables, modes) in [
        ("db.example.com/d", "", &[Require][..]),
        ("db.example.com/d?sslmode=prefer", "", &[Require]),
        ("db.example.com/d?sslmode=disable", "PGSSLMODE=require", &[Disable]),
        ("db.example.com/d", "PGSSLMODE=disable PGREQUIRESSL=1", &[Disable]),
        ("localhost/d?hostaddr=192.0.2.1", "", &[Require]),
        ("/d?hostaddr=192.0.2.1", "", &[Require]),
        ("localhost/d", "PGSSLROOTCERT=ca.crt", &[Disable]),
        ("[::1],db.example.com/d", "", &[Disable, Require]),
        ("/d?host=%2Frun%2Fpostgresql", "", &[Disable]),
        ("/d?host=/run/postgresql,localhost", "PGSSLMODE=require", &[Disable, Require]),
        ("127.0.0.1/d?sslmode=require", "", &[Require]),
        ("127.0.0.1/d?sslrootcert=system", "", &[Require]),
        ("127.0.0.1/d", "PGSSLNEGOTIATION=direct", &[Require]),
    ] {
        let servers = parse(&format!("u@{rest}"), variables).unwrap().servers;
        let chosen: Vec<_> = servers.iter().map(|server| server.config.get_ssl_mode()).collect();
        assert_eq!(chosen, modes, "{rest} {variables}");
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (query, variables, name) in [
        ("sslmod=require", "", "`sslmod`"),
        ("ssl=1", "", "`ssl`"),
        ("sslmode=", "PGSSLMODE=require", "`sslmode`"),
        ("sslcert=c.crt", "", "`sslcert`"),
        ("replication=database", "", "`replication`"),
        ("gssencmode=require", "", "`gssencmode`"),
        ("target_session_attrs=prefer-standby", "", "`target_session_attrs`"),
        ("host=@abstract", "", "`host`"),
        ("port=1,2", "", "`port`"),
        ("port=65536", "", "`port`"),
        ("hostaddr=::1,::2", "", "`hostaddr`"),
        ("keepalives=yes", "", "`keepalives`"),
        ("sslmode=disable", "PGCHANNELBINDING=require", "PGCHANNELBINDING"),
        ("", "PGSSLMODE=required", "PGSSLMODE"),
        ("", "PGSERVICE=db", "PGSERVICE"),
        ("", "PGSSLCRL=list", "PGSSLCRL"),
        ("", "PGREQUIREAUTH=scram-sha-256", "PGREQUIREAUTH"),
        ("", "PGREQUIREPEER=postgres", "PGREQUIREPEER"),
        ("", "PGSSLCERTMODE=require", "PGSSLCERTMODE"),
    ] {
        let error = parse(&format!("u@h/d?{query}"), variables).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().starts_with(name), "{query} {variables}: {error}");
    }
    parse("u@h/d?service=", "PGSERVICE=db PGSSLKEY=").unwrap();
}

#[test]
fn a_bad_url_is_refused_without_being_shown() {
    for rest in [
        "@h/d",
        "@x@h/d?namespace=n",
        "?x@h/d?namespace=n",
        "/x@h?namespace=n",
        "/d?namespace=n",
        "%00@h/d?namespace=n",
        "@[::1/d?namespace=n",
        "@h/d?namespace=n&password=a&secret",
    ] {
        let error =
            Address::parse_in(&format!("postgres://u:secret{rest}"), &|_| None).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(!format!("{error:?}").contains("secret"), "{error:?}");
    }
}

#[test]
fn each_server_gets_the_first_matching_password_of_a_private_file() {
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".pgpass");
    let lines = "#*:*:*:*:no\n\\*:*:*:*:no\na:1:d:u:a\\:b\\\\:rest\r\n\\:\\:1:*:*:u:six\n\
                 localhost:5432:*:*:socket\nb:*:*:u\n*:*:d:*:any\n";
    std::fs::write(&file, lines).unwrap();
    let passwords = |mode, variable: &str| {
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(mode)).unwrap();
        let variables = format!("HOME={} {variable}", home.path().display());
        let password = |server: &super::address::Server| {
            String::from_utf8_lossy(server.config.get_password().unwrap_or(b"-")).into_owned()
        };
        let address = parse("u@a:1,[::1],,b/d", &variables)?;
        Result::<String>::Ok(address.servers.iter().map(password).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(passwords(0o600, "").unwrap(), "a:b\\ six socket any");
    assert_eq!(passwords(0o600, "PGPASSWORD=p").unwrap(), "p p p p");
    assert_eq!(passwords(0o644, "").unwrap(), "- - - -");
    let error = passwords(0o644, &format!("PGPASSFILE={}", file.display())).unwrap_err();
    assert!(error.to_string().contains("0600"), "{error}");
}
