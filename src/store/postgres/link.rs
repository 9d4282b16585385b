//! One connection. It runs on a thread of its own, so that any thread may block on it, even one of
//! the caller's runtime, and so that no answer is awaited without a limit.

use std::error::Error as _;
use std::future::poll_fn;
use std::io::Write as _;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;
use crate::store::records::{Row, Value};
use crate::sys::signals;

/// Why the server gave no answer, or refused.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) reason: String,
    /// The server's SQLSTATE, if it was the one to object.
    pub(super) code: Option<String>,
}

impl Fault {
    fn local(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), code: None }
    }

    /// Whether a new connection may fare better.
    pub(super) fn may_pass(&self) -> bool {
        let passing = ["08", "25P03", "40", "53300", "55P03", "57"];
        self.code.as_ref().is_none_or(|code| passing.iter().any(|class| code.starts_with(class)))
    }
}

impl From<tokio_postgres::Error> for Fault {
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

/// Rung when the awaited id is announced, and when the connection ends.
#[derive(Debug)]
pub(super) struct Bell {
    pub(super) awaited: AtomicU64,
    pub(super) rope: UnixStream,
}

impl Bell {
    fn ring(&self) {
        let _ = (&self.rope).write(&[0]);
    }
}

#[derive(Debug)]
pub(super) struct Link {
    client: Arc<Client>,
    runtime: Handle,
    _keeps_the_thread: oneshot::Sender<()>,
}

impl Link {
    pub(super) fn connect(
        address: &Address,
        tls: MakeRustlsConnect,
        bell: Arc<Bell>,
        limit: Duration,
    ) -> Result<Self, Fault> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
        let runtime = runtime.map_err(Fault::local)?;
        let (handle, (keeps_the_thread, dropped)) = (runtime.handle().clone(), oneshot::channel());
        signals::spawn_deaf(move || {
            let _ = runtime.block_on(dropped);
            runtime.shutdown_background();
        })
        .map_err(Fault::local)?;

        let config = address.config.clone();
        let client = within(&handle, limit, async move {
            let (client, mut connection) = config.connect(tls).await?;
            tokio::spawn(async move {
                while let Some(Ok(message)) = poll_fn(|task| connection.poll_message(task)).await {
                    if let AsyncMessage::Notification(news) = message
                        && news.payload().parse() == Ok(bell.awaited.load(Ordering::SeqCst))
                    {
                        bell.ring();
                    }
                }
                bell.ring();
            });
            Ok(Arc::new(client))
        })?;
        Ok(Self { client, runtime: handle, _keeps_the_thread: keeps_the_thread })
    }

    pub(super) fn batch(&self, sql: &'static str, limit: Duration) -> Result<(), Fault> {
        let client = Arc::clone(&self.client);
        within(&self.runtime, limit, async move { client.batch_execute(sql).await })
    }

    pub(super) fn query(
        &self,
        sql: &str,
        parameters: Vec<Value>,
        limit: Duration,
    ) -> Result<Vec<Row>, Fault> {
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
) -> Result<T, Fault> {
    let (answer, answered) = mpsc::channel();
    runtime.spawn(async move { drop(answer.send(work.await)) });
    Ok(answered.recv_timeout(limit).map_err(|_| Fault::local("it did not answer in time"))??)
}
