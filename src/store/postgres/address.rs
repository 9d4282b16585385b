//! Which servers a store's URL names, and how to connect to each. Nothing here shows a password.

use std::net::IpAddr;
use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fmt, io};

use tokio_postgres::config::{ChannelBinding, Config, LoadBalanceHosts, SslMode, SslNegotiation};

use super::parameters::{Environment, Parameters, invalid_url};
use super::passfile;
use super::tls::{Tls, Use};
use crate::repo::duration;
use crate::{Error, ErrorKind, Result, printable};

/// libpq's default is chosen when it is built. This is the choice of the Linux distributions.
const DEFAULT_SOCKET_FOLDER: &str = "/var/run/postgresql";
const DEFAULT_PORT: u16 = 5432;
const DEFAULT_LEASE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Address {
    /// They are tried in turn. There is at least one.
    pub(super) servers: Vec<Server>,
    pub(super) tls: Tls,
    pub(super) target: Option<Target>,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) is_load_balanced: bool,
    pub(super) namespace: String,
    /// How long a lock outlives the last sign of its holder.
    pub(crate) lease: Duration,
    /// Shared by the connections of one operation: a server that has answered is worth waiting for.
    pub(super) has_answered: Arc<AtomicBool>,
}

/// A value of `target_session_attrs`, and the SQL that tells whether a server has it.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) name: &'static str,
    pub(super) condition: &'static str,
}

const TARGETS: [Target; 4] = [
    Target { name: "read-write", condition: "current_setting('transaction_read_only') = 'off'" },
    Target { name: "read-only", condition: "current_setting('transaction_read_only') = 'on'" },
    Target { name: "primary", condition: "NOT pg_is_in_recovery()" },
    Target { name: "standby", condition: "pg_is_in_recovery()" },
];

#[derive(Clone)]
pub(super) struct Server {
    /// A host name, an IP address or the folder of a Unix socket.
    host: String,
    hostaddr: Option<IpAddr>,
    port: u16,
    pub(super) config: Config,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        Self::parse_in(url, &|name| std::env::var_os(name))
    }

    pub(super) fn parse_in(url: &str, environment: Environment<'_>) -> Result<Self> {
        let parameters = Parameters::parse(url, environment)?;
        let namespace = String::from_utf8_lossy(parameters.bytes("namespace").unwrap_or_default());
        if !(1..=255).contains(&namespace.len()) {
            return Err(invalid_url("needs a `namespace` of 1 to 255 bytes"));
        }
        let lease = match parameters.text("lease")? {
            None => DEFAULT_LEASE,
            Some(text) => duration::parse(text)
                .filter(|lease| (1..=3600).contains(&lease.as_secs()))
                .ok_or_else(|| parameters.invalid("lease", "is not from 1s to 1h"))?,
        };
        let mut tls = Tls::new(&parameters)?;
        let servers = servers(&parameters, tls.usage)?;
        if servers.iter().all(|server| server.config.get_ssl_mode() == SslMode::Disable) {
            tls.usage = Use::Never;
        }
        let connect_timeout = positive(&parameters, "connect_timeout")?;
        Ok(Self {
            servers,
            tls,
            target: TARGETS
                .into_iter()
                .find(|target| parameters.is("target_session_attrs", target.name)),
            connect_timeout: connect_timeout.map(|seconds| Duration::from_secs(seconds.into())),
            is_load_balanced: parameters.is("load_balance_hosts", "random"),
            namespace: namespace.into_owned(),
            lease,
            has_answered: Arc::default(),
        })
    }
}

/// Pairs up the lists in `host`, `hostaddr` and `port`.
fn servers(parameters: &Parameters, tls: Use) -> Result<Vec<Server>> {
    let hosts = parameters.list::<String>("host")?;
    let hostaddrs = parameters.list::<IpAddr>("hostaddr")?;
    let ports = parameters.list::<NonZeroU16>("port")?;
    let count = hosts.len().max(hostaddrs.len()).max(1);
    if !hosts.is_empty() && !hostaddrs.is_empty() && hosts.len() != hostaddrs.len() {
        return Err(parameters.invalid("hostaddr", "must have one address for each host"));
    }
    if ports.len() > 1 && ports.len() != count {
        return Err(parameters.invalid("port", "must have one port, or one for each host"));
    }
    let common = common_config(parameters)?;
    let server = |at: usize| {
        let hostaddr = hostaddrs.get(at).copied().flatten();
        let host = match (hosts.get(at).cloned().flatten(), hostaddr) {
            (Some(host), _) if host.starts_with('@') => {
                return Err(
                    parameters.invalid("host", "is an abstract socket, which is not supported")
                );
            }
            (Some(host), _) => host,
            (None, Some(hostaddr)) => hostaddr.to_string(),
            (None, None) => DEFAULT_SOCKET_FOLDER.to_owned(),
        };
        let port = ports.get(at).or(ports.first()).copied().flatten();
        let port = port.map_or(DEFAULT_PORT, u16::from);
        let mut server = Server { host, hostaddr, port, config: common.clone() };
        server.configure(parameters, tls).map(|()| server)
    };
    (0..count).map(server).collect()
}

/// The settings that are the same for every server.
fn common_config(parameters: &Parameters) -> Result<Config> {
    let mut config = Config::new();
    let user = match parameters.text("user")? {
        Some(user) => user.to_owned(),
        None => whoami::username().map_err(|_| invalid_url("needs a user name"))?,
    };
    config.dbname(parameters.text("dbname")?.unwrap_or(&user)).user(&user);
    let fallback_name = parameters.text("fallback_application_name")?.unwrap_or("interlock");
    config.application_name(parameters.text("application_name")?.unwrap_or(fallback_name));
    if let Some(options) = parameters.text("options")? {
        config.options(options);
    }
    if parameters.is("load_balance_hosts", "random") {
        config.load_balance_hosts(LoadBalanceHosts::Random);
    }
    if parameters.is("sslnegotiation", "direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    config.channel_binding(match parameters.text("channel_binding")? {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    config.keepalives(parameters.integer("keepalives")? != Some(0));
    if let Some(seconds) = positive(parameters, "keepalives_idle")? {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = positive(parameters, "keepalives_interval")? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive(parameters, "keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(millis) = positive(parameters, "tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    Ok(config)
}

/// To libpq, zero or less means the default.
fn positive(parameters: &Parameters, keyword: &str) -> Result<Option<u32>> {
    Ok(parameters.integer(keyword)?.filter(|&number| number > 0).map(i32::unsigned_abs))
}

impl Server {
    fn configure(&mut self, parameters: &Parameters, tls: Use) -> Result<()> {
        let is_socket = self.hostaddr.is_none() && self.host.starts_with('/');
        let is_loopback = match self.hostaddr.or(self.host.parse().ok()) {
            Some(address) => address.is_loopback(),
            None => self.host == "localhost",
        };
        let uses_tls = match tls {
            Use::Never => false,
            Use::ExceptOnLoopback => !is_socket && !is_loopback,
            Use::Always => !is_socket,
        };
        self.config.host(&self.host).port(self.port);
        self.config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        if let Some(hostaddr) = self.hostaddr {
            self.config.hostaddr(hostaddr);
        }
        let password = match parameters.bytes("password") {
            Some(password) => Some(password.to_vec()),
            None => self.password_from_file(parameters)?,
        };
        if let Some(password) = password {
            self.config.password(password);
        }
        Ok(())
    }

    fn password_from_file(&self, parameters: &Parameters) -> Result<Option<Vec<u8>>> {
        let named = parameters.path("passfile");
        let Some(path) = named.clone().or_else(|| parameters.home_file(".pgpass")) else {
            return Ok(None);
        };
        let host = if self.host == DEFAULT_SOCKET_FOLDER { "localhost" } else { &self.host };
        let dbname = self.config.get_dbname().unwrap_or_default();
        let user = self.config.get_user().unwrap_or_default();
        match passfile::lookup(&path, [host, &self.port.to_string(), dbname, user]) {
            Ok(password) => Ok(password),
            // As in libpq, these do not stop a connection that needs no password.
            Err(error) if named.is_none() || error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(_) if path.as_os_str() == "/dev/null" => Ok(None),
            Err(error) => {
                let message = format!("cannot use {}: {error}", printable::path(&path));
                let hint = "Run `chmod 600` on it, or change `passfile` or PGPASSFILE.";
                Err(Error::new(ErrorKind::Invalid, message, hint))
            }
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |server: &Server| format!("{}:{}", printable::text(&server.host), server.port);
        let servers: Vec<String> = self.servers.iter().map(show).collect();
        write!(formatter, "PostgreSQL at {}", servers.join(" or "))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
