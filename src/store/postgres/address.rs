//! A store's URL. Nothing here ever shows the URL or a part that might be its password.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::repo::duration;
use crate::{Error, ErrorKind, Result, printable};

#[derive(Clone)]
pub(crate) struct Address {
    pub(super) config: Config,
    pub(super) namespace: String,
    root_certificates: Option<PathBuf>,
    /// How long a lock outlives the last sign of its holder.
    pub(crate) lease: Duration,
    /// Shared by the connections of one operation: a server that has answered is worth waiting for.
    pub(super) has_answered: Arc<AtomicBool>,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        let (server, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver would take the rest of such a password for the host, and show it.
        let authority = server.split_once("://").map_or("", |(_, rest)| rest);
        let user = authority.rsplit_once('@').map_or("", |(user, _)| user);
        if user.contains(['@', '/']) || url.contains(char::is_whitespace) {
            return Err(invalid("has an `@`, a `/` or a space that is not percent-encoded"));
        }
        let (mut namespace, mut root_certificates, mut tls) = (None, None, None);
        let (mut lease, mut passed_on) = (Duration::from_secs(15), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            match (key, &*value) {
                ("namespace", name) => namespace = Some(name.to_owned()),
                ("sslrootcert", "system") | ("sslmode", "prefer" | "allow") => {}
                ("sslrootcert", path) => root_certificates = Some(PathBuf::from(path)),
                ("sslmode", "disable") => tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => tls = Some(true),
                ("sslmode", _) => return Err(invalid("has an unknown `sslmode`")),
                ("lease", text) => {
                    lease = duration::parse(text)
                        .filter(|lease| (1..=3600).contains(&lease.as_secs()))
                        .ok_or_else(|| invalid("has a `lease` that is not from 1s to 1h"))?;
                }
                _ => passed_on.push(pair),
            }
        }
        let mut config: Config = format!("{server}?{}", passed_on.join("&"))
            .parse()
            .map_err(|_| invalid("is malformed, or has an unknown parameter"))?;
        let namespace = namespace
            .filter(|name| (1..=255).contains(&name.len()))
            .ok_or_else(|| invalid("needs a `namespace` of 1 to 255 bytes"))?;
        if config.get_hosts().is_empty() {
            return Err(invalid("names no host"));
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("interlock");
        }
        let stays_here = config.get_hosts().iter().all(is_this_machine)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let tls = tls.unwrap_or(!stays_here || root_certificates.is_some());
        config.ssl_mode(if tls { SslMode::Require } else { SslMode::Disable });
        Ok(Self { config, namespace, root_certificates, lease, has_answered: Arc::default() })
    }

    /// Verifies the server's certificate and name, whenever TLS is used at all.
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let certificates = match &self.root_certificates {
            _ if self.config.get_ssl_mode() == SslMode::Disable => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .map_err(|error| invalid(&format!("has an unreadable `sslrootcert`: {error}")))?,
        };
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        // The other provider runs code at start-up, which every command would pay for.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| invalid(&format!("needs TLS, which cannot be set up: {error}")))?;
        Ok(MakeRustlsConnect::new(config.with_root_certificates(roots).with_no_client_auth()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => printable::text(name),
            Some(Host::Unix(folder)) => printable::path(folder),
            None => String::new(),
        };
        let port = self.config.get_ports().first().unwrap_or(&5432);
        write!(formatter, "PostgreSQL at {host}:{port}")
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    }
}

fn invalid(complaint: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        printable::text(format!("the store's URL {complaint}")),
        "Write it as postgres://USER@HOST/DATABASE?namespace=NAME, with the password in PGPASSWORD.",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_the_default_wherever_traffic_leaves_the_machine() {
        for (url, mode) in [
            ("db.example.com/d?", SslMode::Require),
            ("db.example.com/d?sslmode=prefer&", SslMode::Require),
            ("db.example.com/d?sslmode=disable&", SslMode::Disable),
            ("localhost/d?hostaddr=192.0.2.1&", SslMode::Require),
            ("localhost/d?", SslMode::Disable),
            ("[::1]/d?", SslMode::Disable),
            ("/d?host=%2Frun%2Fpostgresql&", SslMode::Disable),
            ("127.0.0.1/d?sslmode=require&", SslMode::Require),
        ] {
            let address = Address::parse(&format!("postgres://u@{url}namespace=n")).unwrap();
            assert_eq!(address.config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_being_shown() {
        for rest in ["@h/d", "@x@h/d?namespace=n", "?x@h/d?namespace=n", "/x@h?namespace=n"] {
            let error = Address::parse(&format!("postgres://u:secret{rest}")).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(!format!("{error:?}").contains("secret"), "{error:?}");
        }
    }
}
