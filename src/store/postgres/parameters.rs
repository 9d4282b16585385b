//! libpq's connection parameters, from a URL and from the `PG*` variables.
//!
//! No error here shows a value, because a mistyped URL may have put the password anywhere.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::path::PathBuf;
use std::str::FromStr;

use self::Support::{Full, Only, Unsupported};
use crate::{Error, ErrorKind, Result};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<OsString>;

enum Support {
    Full,
    /// Any other value is refused.
    Only(&'static [&'static str]),
    Unsupported,
}

/// Every keyword that is supported or has a variable. A URL with any other keyword is refused.
///
/// `PGTZ`, `PGDATESTYLE` and `PGGEQO` are left out: they change the result of no query of the store.
const KEYWORDS: &[(&str, Option<&str>, Support)] = &[
    ("namespace", None, Full),
    ("lease", None, Full),
    ("host", Some("PGHOST"), Full),
    ("hostaddr", Some("PGHOSTADDR"), Full),
    ("port", Some("PGPORT"), Full),
    ("dbname", Some("PGDATABASE"), Full),
    ("user", Some("PGUSER"), Full),
    ("password", Some("PGPASSWORD"), Full),
    ("passfile", Some("PGPASSFILE"), Full),
    ("options", Some("PGOPTIONS"), Full),
    ("application_name", Some("PGAPPNAME"), Full),
    ("fallback_application_name", None, Full),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Full),
    ("tcp_user_timeout", None, Full),
    ("keepalives", None, Full),
    ("keepalives_idle", None, Full),
    ("keepalives_interval", None, Full),
    ("keepalives_count", None, Full),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), Only(&["disable", "random"])),
    (
        "target_session_attrs",
        Some("PGTARGETSESSIONATTRS"),
        Only(&["any", "read-write", "read-only", "primary", "standby"]),
    ),
    (
        "sslmode",
        Some("PGSSLMODE"),
        Only(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]),
    ),
    ("sslrootcert", Some("PGSSLROOTCERT"), Full),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), Only(&["postgres", "direct"])),
    ("channel_binding", Some("PGCHANNELBINDING"), Only(&["disable", "prefer", "require"])),
    (
        "ssl_min_protocol_version",
        Some("PGSSLMINPROTOCOLVERSION"),
        Only(&["", "TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]),
    ),
    // These values ask for what the driver does anyway.
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), Only(&["", "TLSv1.3"])),
    ("sslcertmode", Some("PGSSLCERTMODE"), Only(&["disable", "allow"])),
    ("sslcompression", Some("PGSSLCOMPRESSION"), Only(&["", "0"])),
    ("sslsni", Some("PGSSLSNI"), Only(&["1"])),
    ("gssencmode", Some("PGGSSENCMODE"), Only(&["disable", "prefer"])),
    ("gssdelegation", Some("PGGSSDELEGATION"), Only(&["", "0"])),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), Only(&["", "3.0"])),
    ("max_protocol_version", Some("PGMAXPROTOCOLVERSION"), Only(&["", "3.0", "3.2", "latest"])),
    (
        "client_encoding",
        Some("PGCLIENTENCODING"),
        Only(&["", "UTF8", "UTF-8", "utf8", "utf-8", "auto"]),
    ),
    ("service", Some("PGSERVICE"), Unsupported),
    ("sslcert", Some("PGSSLCERT"), Unsupported),
    ("sslkey", Some("PGSSLKEY"), Unsupported),
    ("sslcrl", Some("PGSSLCRL"), Unsupported),
    ("sslcrldir", Some("PGSSLCRLDIR"), Unsupported),
    ("require_auth", Some("PGREQUIREAUTH"), Unsupported),
    ("requirepeer", Some("PGREQUIREPEER"), Unsupported),
    ("krbsrvname", Some("PGKRBSRVNAME"), Unsupported),
    ("gsslib", Some("PGGSSLIB"), Unsupported),
];
/// The older way to demand TLS. It counts only where `sslmode` is not set.
const REQUIRE_SSL: &str = "PGREQUIRESSL";

/// The variables that a process needs in order to reach the same server in the same way.
#[cfg(feature = "cli")]
pub(crate) fn variables() -> impl Iterator<Item = &'static str> {
    KEYWORDS.iter().filter_map(|(_, variable, _)| *variable).chain([REQUIRE_SSL])
}

struct Parameter {
    value: Vec<u8>,
    /// The variable that it came from, if the URL did not set it.
    variable: Option<&'static str>,
}

/// The parameters by keyword. An empty value hides the keyword's variable, and means its default.
pub(super) struct Parameters {
    values: BTreeMap<String, Parameter>,
    home: Option<PathBuf>,
}

impl Parameters {
    pub(super) fn parse(url: &str, environment: Environment<'_>) -> Result<Self> {
        let home = environment("HOME").map(PathBuf::from);
        let mut parameters = Self { values: BTreeMap::new(), home };
        parameters.read_url(url)?;
        parameters.read_environment(environment);
        parameters.refuse_unsupported()?;
        Ok(parameters)
    }

    fn read_url(&mut self, url: &str) -> Result<()> {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        let authority = rest.split('/').next().unwrap_or_default();
        let (credentials, rest) = match authority.find('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        // The rest of such a password would be taken for the host, which errors show.
        if location.contains('@') || credentials.contains('?') || url.contains(char::is_whitespace)
        {
            return Err(invalid_url("has an `@`, `/`, `?` or space that is not percent-encoded"));
        }
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (servers, dbname) = location.split_once('/').unwrap_or((location, ""));
        let servers: Result<(Vec<_>, Vec<_>)> = servers.split(',').map(split_port).collect();
        let (hosts, ports) = servers?;
        for (keyword, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts.join(",")),
            ("port", &ports.join(",")),
            ("dbname", dbname),
        ] {
            if !value.is_empty() {
                self.set(keyword, value)?;
            }
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (keyword, value) =
                pair.split_once('=').ok_or_else(|| invalid_url("has a parameter without `=`"))?;
            let keyword = percent_encoding::percent_decode_str(keyword).decode_utf8_lossy();
            match (&*keyword, value) {
                ("ssl", "true") | ("requiressl", "1") => self.set("sslmode", "require")?,
                ("requiressl", "0") => self.set("sslmode", "prefer")?,
                // The driver's name for it, which earlier releases accepted.
                ("keepalives_retries", _) => self.set("keepalives_count", value)?,
                _ => self.set(&keyword, value)?,
            }
        }
        Ok(())
    }

    fn set(&mut self, keyword: &str, encoded: &str) -> Result<()> {
        let value: Vec<u8> = percent_encoding::percent_decode_str(encoded).collect();
        if value.contains(&0) {
            return Err(invalid_url("has `%00`"));
        }
        if !keyword.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter)) {
            return Err(invalid_url("has a parameter with a malformed name"));
        }
        self.values.insert(keyword.to_owned(), Parameter { value, variable: None });
        Ok(())
    }

    fn read_environment(&mut self, environment: Environment<'_>) {
        let mut set_default = |keyword: &str, value, variable| {
            self.values.entry(keyword.to_owned()).or_insert(Parameter { value, variable });
        };
        for &(keyword, variable, _) in KEYWORDS {
            if let Some(value) = variable.and_then(environment) {
                set_default(keyword, value.into_vec(), variable);
            }
        }
        if environment(REQUIRE_SSL).is_some_and(|value| value.as_bytes().starts_with(b"1")) {
            set_default("sslmode", "require".into(), Some(REQUIRE_SSL));
        }
    }

    fn refuse_unsupported(&self) -> Result<()> {
        for (keyword, Parameter { value, .. }) in &self.values {
            match KEYWORDS.iter().find(|(known, ..)| known == keyword) {
                Some((.., Full)) => {}
                Some((.., Unsupported)) if value.is_empty() => {}
                Some((.., Only(values))) => {
                    if !values.iter().any(|allowed| allowed.as_bytes() == value) {
                        let values: Vec<_> =
                            values.iter().copied().filter(|value| !value.is_empty()).collect();
                        let complaint = format!("can only be {}", values.join(" or "));
                        return Err(self.invalid(keyword, &complaint));
                    }
                }
                Some((.., Unsupported)) | None => {
                    return Err(self.invalid(keyword, "is not supported"));
                }
            }
        }
        Ok(())
    }

    pub(super) fn bytes(&self, keyword: &str) -> Option<&[u8]> {
        self.values.get(keyword).map(|found| &*found.value).filter(|value| !value.is_empty())
    }

    pub(super) fn is(&self, keyword: &str, value: &str) -> bool {
        self.bytes(keyword) == Some(value.as_bytes())
    }

    pub(super) fn is_in_url(&self, keyword: &str) -> bool {
        self.bytes(keyword).is_some() && self.values[keyword].variable.is_none()
    }

    pub(super) fn text(&self, keyword: &str) -> Result<Option<&str>> {
        let text = self.bytes(keyword).map(str::from_utf8).transpose();
        text.map_err(|_| self.invalid(keyword, "is not UTF-8"))
    }

    pub(super) fn integer(&self, keyword: &str) -> Result<Option<i32>> {
        let number = self.text(keyword)?.map(|text| text.trim().parse()).transpose();
        number.map_err(|_| self.invalid(keyword, "is not a whole number"))
    }

    /// The items between commas. An empty one, which means the default, is `None`.
    pub(super) fn list<T: FromStr>(&self, keyword: &str) -> Result<Vec<Option<T>>> {
        let items = self.text(keyword)?.into_iter().flat_map(|text| text.split(','));
        let parse = |item: &str| match item {
            "" => Ok(None),
            _ => item.parse().map(Some).map_err(|_| self.invalid(keyword, "is malformed")),
        };
        items.map(parse).collect()
    }

    pub(super) fn path(&self, keyword: &str) -> Option<PathBuf> {
        self.bytes(keyword).map(|path| OsString::from_vec(path.to_vec()).into())
    }

    /// One of libpq's default files, if it exists.
    pub(super) fn home_file(&self, name: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(name)).filter(|path| path.exists())
    }

    /// Names the parameter as the user gave it.
    pub(super) fn invalid(&self, keyword: &str, complaint: &str) -> Error {
        let (message, hint) = match self.values.get(keyword).and_then(|found| found.variable) {
            Some(variable) => (
                format!("{variable} {complaint}"),
                format!("Change or unset {variable}, or set `{keyword}` in the store's URL."),
            ),
            None => (
                format!("`{keyword}` in the store's URL {complaint}"),
                format!("Change or remove `{keyword}` in --store or INTERLOCK_STORE."),
            ),
        };
        Error::new(ErrorKind::Invalid, message, hint)
    }
}

/// Splits `host:port` or `[IPv6 address]:port`. Either part may be empty.
fn split_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    match bracketed.split_once(']') {
        Some((host, port)) if !host.is_empty() && (port.is_empty() || port.starts_with(':')) => {
            Ok((host, port.get(1..).unwrap_or_default()))
        }
        _ => Err(invalid_url("has a malformed IPv6 address")),
    }
}

pub(super) fn invalid_url(complaint: &str) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("the store's URL {complaint}"),
        "Write it as postgres://USER@HOST/DATABASE?namespace=NAME, with the password in PGPASSWORD.",
    )
}
