//! Records for many machines.
//!
//! A transaction whose connection fails is run again on a new one. It may have been committed, so
//! **every transaction here must be idempotent**. The first attempt cannot overtake the second: it
//! holds its row locks until the server has committed or dropped it, and the server drops one whose
//! client has gone quiet.
//!
//! A pooler may give each transaction another session, which other clients use too. So nothing
//! here outlives its transaction: settings are local, no statement is named, and nobody listens.

mod address;
mod connection;
mod parameters;
mod passfile;
#[cfg(test)]
mod tests;
mod tls;

use std::sync::atomic::Ordering;
use std::time::Duration;

pub(crate) use self::address::Address;
use self::connection::{Connection, Failure};
#[cfg(feature = "cli")]
pub(crate) use self::parameters::variables;
use super::records::{self, Access, Connection as _, Row, Transaction, Value};
use crate::sys::Backoff;
use crate::{Error, ErrorKind, Result, printable};

const VERSION: u64 = 1;
const BEGIN: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL search_path = interlock;
    SET LOCAL idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', true)
        WHERE current_setting('synchronous_commit') = 'off'";
const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
const UNDEFINED_TABLE: &str = "42P01";
/// Longer than the server bears with a paused client's transaction.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// A namespace on a server, and a connection to it that is made when needed.
#[derive(Debug)]
pub(crate) struct Postgres {
    address: Address,
    connection: Option<Connection>,
    /// Whether the last failure may not happen again on a new connection.
    may_recover: bool,
    /// How long to wait for one answer.
    pub(crate) answer_limit: Duration,
    /// How long to go on reconnecting to a server that has answered before.
    pub(crate) patience: Duration,
}

impl Postgres {
    pub(crate) fn new(address: &Address) -> Self {
        Self {
            address: address.clone(),
            connection: None,
            may_recover: false,
            answer_limit: ANSWER_LIMIT.max(address.connect_timeout.unwrap_or_default()),
            patience: address.lease.max(ANSWER_LIMIT),
        }
    }

    pub(crate) fn transaction<T>(
        &mut self,
        access: Access,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let patience = self.patience;
        let start_retrying = || {
            Backoff::up_to(patience)
                .with_pauses(Duration::from_millis(20), Duration::from_millis(250))
        };
        let mut retries = None;
        loop {
            self.may_recover = false;
            match self.attempt(access, &mut work) {
                Err(_)
                    if self.may_recover && retries.get_or_insert_with(start_retrying).pause() => {}
                done => return done,
            }
        }
    }

    /// Whether a lock's request is still in the queue. It takes one round trip and never reconnects.
    pub(crate) fn is_queued(&mut self, id: u64) -> Result<bool> {
        let sql = "SELECT FROM interlock.queue WHERE namespace = $1 AND id = $2";
        let parameters = vec![self.address.namespace.as_str().into(), id.into()];
        Ok(!self.query(sql, parameters)?.is_empty())
    }

    /// Whether the last transaction failed for want of a connection.
    pub(crate) fn may_recover(&self) -> bool {
        self.may_recover
    }

    fn attempt<T>(
        &mut self,
        access: Access,
        work: &mut impl FnMut(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        if self.connection.is_none() {
            self.connect()?;
        }
        let namespace = self.address.namespace.clone().into_bytes();
        self.batch(BEGIN)?;
        if access == Access::Exclusive {
            // Tokens start at the time in microseconds, so that they rise even past a lost database.
            let take_turn = format!(
                "INSERT INTO namespaces VALUES ($1, ({NOW}) * 1000)
                 ON CONFLICT (namespace) DO UPDATE SET counter = 0 WHERE false"
            );
            self.query(&take_turn, vec![namespace.as_slice().into()])?;
        }
        let now = self.query(NOW, Vec::new())?.first().map_or(0, |row| row.number(0));
        let done = work(&mut Transaction {
            connection: self,
            namespace: &namespace,
            now,
            clock: Vec::new(),
        });
        match done {
            Ok(value) => self.batch("COMMIT").map(|()| value),
            Err(error) => {
                // A pooler would have to discard a session that was left inside a transaction.
                let limit = self.answer_limit;
                self.connection.take_if(|open| open.batch("ROLLBACK", limit).is_err());
                Err(error)
            }
        }
    }

    fn connect(&mut self) -> Result<()> {
        let tls = self.address.tls.connector()?;
        let limit = self.answer_limit;
        let connected = Connection::open(&self.address, &tls, limit)
            .and_then(|connection| Ok((schema_version(&connection, limit)?, connection)));
        let (version, connection) = connected.map_err(|failure| self.disconnect(&failure))?;
        if version > VERSION {
            let message = format!("the schema on {} is from a newer Interlock", self.address);
            let hint = "Upgrade Interlock. The store has not been changed.";
            return Err(Error::new(ErrorKind::Invalid, message, hint));
        }
        self.address.has_answered.store(true, Ordering::Relaxed);
        self.connection = Some(connection);
        Ok(())
    }

    fn batch(&mut self, sql: &'static str) -> Result<()> {
        let limit = self.answer_limit;
        self.on_connection(|connection| connection.batch(sql, limit))
    }

    fn on_connection<T>(
        &mut self,
        ask: impl FnOnce(&Connection) -> Result<T, Failure>,
    ) -> Result<T> {
        let Some(connection) = &self.connection else {
            return Err(unavailable(&self.address, "it hung up"));
        };
        ask(connection).map_err(|failure| self.disconnect(&failure))
    }

    fn disconnect(&mut self, failure: &Failure) -> Error {
        self.connection = None;
        // A server that has never answered is more likely a mistake in the URL than an outage.
        let has_answered = self.address.has_answered.load(Ordering::Relaxed);
        self.may_recover =
            failure.is_temporary() || (failure.is_connection_error() && has_answered);
        unavailable(&self.address, &failure.reason)
    }
}

impl records::Connection for Postgres {
    fn query(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let limit = self.answer_limit;
        self.on_connection(|connection| connection.query(sql, parameters, limit))
    }
}

/// Creates the schema if it is missing.
fn schema_version(connection: &Connection, limit: Duration) -> Result<u64, Failure> {
    let read = || connection.query("SELECT max(version) FROM interlock.version", Vec::new(), limit);
    let rows = match read() {
        Err(failure) if failure.has_code(&[UNDEFINED_TABLE]) => {
            connection.batch(include_str!("schema.sql"), limit)?;
            read()?
        }
        found => found?,
    };
    Ok(rows.first().map_or(0, |row| row.number(0)))
}

/// The next ticket or token, in an exclusive transaction.
pub(crate) fn draw(transaction: &mut Transaction<'_>) -> Result<u64> {
    let sql = "UPDATE namespaces SET counter = counter + 1 WHERE namespace = $1 RETURNING counter";
    Ok(transaction.query(sql, [])?.first().map_or(0, |row| row.number(0)))
}

/// Wakes the waiters of earlier releases, which listen for `id`, once the transaction commits.
pub(crate) fn announce(transaction: &mut Transaction<'_>, id: u64) -> Result<()> {
    transaction.query("SELECT pg_notify('interlock', $2::text)", [id.into()]).map(drop)
}

fn unavailable(address: &Address, reason: &str) -> Error {
    let hint = match reason.contains("TLS") {
        true => {
            "Interlock verifies every certificate: add `sslrootcert=FILE` to the URL if the server has its own authority. If it has no TLS, add `sslmode=disable`."
        }
        false => "Check the server and the URL in --store or INTERLOCK_STORE, then try again.",
    };
    let message = format!("cannot use {address}: {}", printable::text(reason));
    Error::new(ErrorKind::Unavailable, message, hint)
}
