//! One connection. It runs on a thread of its own, so that any thread may block on it, even one of
//! the caller's runtime, and so that no answer is awaited without a limit.

use std::error::Error as _;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;
use crate::store::records::{Row, Value};
use crate::sys::signals;

/// Why the server gave no answer, or refused.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) reason: String,
    /// The server's SQLSTATE, if it was the one to object.
    pub(super) code: Option<String>,
}

impl Failure {
    fn local(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), code: None }
    }

    /// Whether the server asked to be tried again, as it does while it starts or when it is full.
    pub(super) fn is_temporary(&self) -> bool {
        self.has_code(&["25P03", "40", "53300", "55P03", "57"])
    }

    /// Whether the server was not reached. PgBouncer also reports a wrong password in this way.
    pub(super) fn is_connection_error(&self) -> bool {
        self.code.is_none() || self.has_code(&["08"])
    }

    /// `prefixes` are SQLSTATEs, or their classes.
    pub(super) fn has_code(&self, prefixes: &[&str]) -> bool {
        self.code.as_ref().is_some_and(|code| prefixes.iter().any(|start| code.starts_with(start)))
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        match (error.as_db_error(), error.source()) {
            (Some(refusal), _) => {
                Self { reason: refusal.message().into(), code: Some(refusal.code().code().into()) }
            }
            (None, Some(cause)) => Self::local(format!("{error}: {cause}")),
            (None, None) => Self::local(error),
        }
    }
}

#[derive(Debug)]
pub(super) struct Connection {
    client: Arc<Client>,
    runtime: Handle,
    /// The thread ends when this is dropped.
    _stop: oneshot::Sender<()>,
}

impl Connection {
    /// Connects to the first suitable server of the address. `limit` applies to each.
    pub(super) fn open(
        address: &Address,
        tls: &MakeRustlsConnect,
        limit: Duration,
    ) -> Result<Self, Failure> {
        let limit = address.connect_timeout.map_or(limit, |timeout| timeout.min(limit));
        let mut servers: Vec<_> = address.servers.iter().collect();
        if address.is_load_balanced {
            fastrand::shuffle(&mut servers);
        }
        let mut last_failure = Failure::local("it names no server");
        for server in servers {
            let opened = Self::open_one(server.config.clone(), tls.clone(), limit);
            match opened.and_then(|connection| connection.check_target(address, limit)) {
                Ok(connection) => return Ok(connection),
                Err(failure) if failure.is_connection_error() || failure.is_temporary() => {
                    last_failure = failure;
                }
                // As in libpq, a refused login ends the search.
                Err(failure) => return Err(failure),
            }
        }
        Err(last_failure)
    }

    fn open_one(config: Config, tls: MakeRustlsConnect, limit: Duration) -> Result<Self, Failure> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
        let runtime = runtime.map_err(Failure::local)?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        signals::spawn_deaf(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })
        .map_err(Failure::local)?;

        let client = within(&handle, limit, async move {
            let (client, socket) = config.connect(tls).await?;
            tokio::spawn(socket);
            Ok(Arc::new(client))
        })?;
        Ok(Self { client, runtime: handle, _stop: stop })
    }

    fn check_target(self, address: &Address, limit: Duration) -> Result<Self, Failure> {
        let Some(target) = address.target else { return Ok(self) };
        let sql = format!("SELECT WHERE {}", target.condition);
        if self.query(&sql, Vec::new(), limit)?.is_empty() {
            let reason = format!("it is not {}, as `target_session_attrs` demands", target.name);
            return Err(Failure::local(reason));
        }
        Ok(self)
    }

    pub(super) fn batch(&self, sql: &'static str, limit: Duration) -> Result<(), Failure> {
        let client = Arc::clone(&self.client);
        within(&self.runtime, limit, async move { client.batch_execute(sql).await })
    }

    /// Takes one round trip, and leaves no prepared statement in the session.
    pub(super) fn query(
        &self,
        sql: &str,
        parameters: Vec<Value>,
        limit: Duration,
    ) -> Result<Vec<Row>, Failure> {
        let (client, sql) = (Arc::clone(&self.client), sql.to_owned());
        within(&self.runtime, limit, async move {
            let typed: Vec<_> = parameters.iter().map(typed).collect();
            let rows = client.query_typed(&sql, &typed).await?;
            Ok(rows
                .iter()
                .map(|row| Row((0..row.len()).map(|at| value(row, at)).collect()))
                .collect())
        })
    }
}

fn typed(value: &Value) -> (&(dyn ToSql + Sync), Type) {
    match value {
        Value::Null => (&None::<i64>, Type::INT8),
        Value::Number(number) => (number, Type::INT8),
        Value::Bytes(bytes) => (bytes, Type::BYTEA),
    }
}

fn value(row: &tokio_postgres::Row, column: usize) -> Value {
    let number = row.try_get(column).map(Value::Number);
    number.or_else(|_| row.try_get(column).map(Value::Bytes)).unwrap_or(Value::Null)
}

fn within<T: Send + 'static>(
    runtime: &Handle,
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>> + Send + 'static,
) -> Result<T, Failure> {
    let (answer, answered) = mpsc::channel();
    runtime.spawn(async move { drop(answer.send(work.await)) });
    Ok(answered.recv_timeout(limit).map_err(|_| Failure::local("it did not answer in time"))??)
}
