//! When a connection uses TLS, and whom it trusts.
//!
//! This is stricter than libpq in two ways. Traffic that leaves the machine never falls back to
//! plain text, and every use of TLS verifies the certificate and the host name.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use crate::{Error, ErrorKind, Result, printable};

/// The values that only a connection with TLS can satisfy.
const DEMANDS: [(&str, &str); 6] = [
    ("sslmode", "require"),
    ("sslmode", "verify-ca"),
    ("sslmode", "verify-full"),
    ("sslrootcert", "system"),
    ("sslnegotiation", "direct"),
    ("channel_binding", "require"),
];

/// Which TCP connections use TLS. As in libpq, a Unix socket never does.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Never,
    ExceptOnLoopback,
    Always,
}

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) usage: Use,
    /// `None` stands for the system's authorities.
    root_certificates: Option<PathBuf>,
    needs_version_1_3: bool,
    revocation_list: Option<PathBuf>,
}

impl Tls {
    pub(super) fn new(parameters: &Parameters) -> Result<Self> {
        let demand = DEMANDS.iter().find(|(keyword, value)| parameters.is(keyword, value));
        let usage = match (parameters.is("sslmode", "disable"), demand) {
            (true, Some((keyword, _))) => {
                return Err(parameters.invalid(keyword, "needs TLS, which `sslmode` disables"));
            }
            (true, None) => Use::Never,
            (false, None) if !parameters.is_in_url("sslrootcert") => Use::ExceptOnLoopback,
            (false, _) => Use::Always,
        };
        let root_certificates = match parameters.path("sslrootcert") {
            Some(_) if parameters.is("sslrootcert", "system") => None,
            Some(path) => Some(path),
            None => parameters.home_file(".postgresql/root.crt"),
        };
        Ok(Self {
            usage,
            root_certificates,
            needs_version_1_3: parameters.is("ssl_min_protocol_version", "TLSv1.3"),
            revocation_list: parameters.home_file(".postgresql/root.crl"),
        })
    }

    fn authorities(&self) -> Result<Vec<CertificateDer<'static>>> {
        if self.usage == Use::Never {
            return Ok(Vec::new());
        }
        if let Some(path) = &self.revocation_list {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("the revocation list {} is not supported", printable::path(path)),
                "Move it away if the server's certificate need not be checked against it.",
            ));
        }
        let Some(path) = &self.root_certificates else {
            return Ok(rustls_native_certs::load_native_certs().certs);
        };
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| {
            let message = printable::text(format!("cannot read {}: {error}", path.display()));
            let hint = "Set `sslrootcert` or PGSSLROOTCERT to a PEM file of authorities.";
            Error::new(ErrorKind::Invalid, message, hint)
        })
    }

    pub(super) fn connector(&self) -> Result<MakeRustlsConnect> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities()?);
        let versions: &[_] = match self.needs_version_1_3 {
            true => &[&rustls::version::TLS13],
            false => rustls::DEFAULT_VERSIONS,
        };
        // The other provider runs code at start-up, which every command would pay for.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = rustls::ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|error| {
                let hint = "Check `ssl_min_protocol_version` and PGSSLMINPROTOCOLVERSION.";
                Error::new(ErrorKind::Invalid, format!("cannot set up TLS: {error}"), hint)
            })?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        // A server insists on this with `sslnegotiation=direct`.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}
