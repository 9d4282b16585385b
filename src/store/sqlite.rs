//! Records on one machine.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};

use super::records::{Access, ClockReading, Connection, Row, Transaction, Value, millis};
use crate::repo::state::State;
use crate::sys::host;
use crate::{Error, ErrorKind, Result, printable};

const VERSION: u64 = 1;

/// One database of the state.
#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) file: &'static str,
    pub(crate) tables: &'static str,
    /// Completes "`rm FILE` …".
    pub(crate) if_removed: &'static str,
}

const RECORDS: Schema =
    Schema { file: "records.sqlite", tables: CLAIMS, if_removed: "ends all claims" };
const CLAIMS: &str = "
    CREATE TABLE claims (
        namespace BLOB NOT NULL, token INTEGER NOT NULL, glob BLOB NOT NULL,
        covers_below INTEGER NOT NULL, actor BLOB NOT NULL, ttl INTEGER NOT NULL,
        clock BLOB NOT NULL, expires INTEGER NOT NULL);
    CREATE TABLE fences (
        namespace BLOB NOT NULL, path BLOB NOT NULL, token INTEGER NOT NULL,
        PRIMARY KEY (namespace, path)) WITHOUT ROWID;
    PRAGMA user_version = 1;";
/// The date at which each boot's clock read zero. It is created on demand and has no version of its
/// own, so that releases without it can go on using the database.
const CLOCKS: &str =
    "CREATE TABLE IF NOT EXISTS clocks (clock BLOB PRIMARY KEY, started INTEGER NOT NULL)";

/// The database in a state folder. Its clock is the time since boot, which nobody can set.
///
/// Another boot id need not mean an earlier boot, because some containers have their own. So the
/// clock of another boot is taken to be still running, and is read by way of the date.
#[derive(Debug)]
pub(crate) struct Sqlite {
    connection: rusqlite::Connection,
    path: PathBuf,
    schema: &'static Schema,
}

impl Sqlite {
    /// One `stat`. What cannot be examined counts as there, so that opening it reports why.
    pub(crate) fn exists(state: &State) -> bool {
        Self::has(state, &RECORDS)
    }

    pub(crate) fn has(state: &State, schema: &Schema) -> bool {
        !matches!(state.path().join(schema.file).try_exists(), Ok(false))
    }

    /// `patience` bounds each wait for another process's transaction.
    pub(crate) fn open(state: &State, patience: Duration) -> Result<Self> {
        Self::open_as(state, &RECORDS, patience)
    }

    pub(crate) fn open_as(
        state: &State,
        schema: &'static Schema,
        patience: Duration,
    ) -> Result<Self> {
        // Closing the descriptor that made the file would drop another thread's locks on it.
        static CREATING: Mutex<()> = Mutex::new(());
        let path = state.path().join(schema.file);
        let creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
        if !Self::has(state, schema) {
            state
                .create_file(schema.file, &[])
                .map_err(|error| Error::state(state.path(), error))?;
        }
        drop(creating);
        state.require_locks()?;
        path.metadata().iter().for_each(|found| state.restrict_if_exposed(schema.file, found));
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let open = || {
            let connection = rusqlite::Connection::open_with_flags(&path, flags)?;
            connection.busy_timeout(patience)?;
            // On macOS a commit would otherwise stay in the drive's cache. Elsewhere this does nothing.
            connection.pragma_update(None, "fullfsync", true)?;
            Ok(connection)
        };
        let mut database = Self {
            connection: open().map_err(|error| failure(&path, schema, error))?,
            path,
            schema,
        };
        if database.version()? == 0 {
            database.batch("BEGIN IMMEDIATE")?;
            if database.version()? == 0 {
                database.batch(schema.tables)?;
            }
            database.batch("COMMIT")?;
        }
        Ok(database)
    }

    /// An empty database without a schema, which stands in for a server in a model.
    #[cfg(all(test, feature = "postgres"))]
    pub(crate) fn in_memory() -> Self {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        Self { connection, path: PathBuf::new(), schema: &RECORDS }
    }

    pub(crate) fn transaction<T>(
        &mut self,
        access: Access,
        work: impl FnOnce(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        self.batch(if access == Access::Exclusive { "BEGIN IMMEDIATE" } else { "BEGIN" })?;
        let (now, clock) = (host::uptime_millis(), host::boot_id());
        let done = work(&mut Transaction { connection: self, namespace: &[], now, clock })
            .and_then(|value| self.batch("COMMIT").map(|()| value));
        if done.is_err() {
            let _ = self.batch("ROLLBACK");
        }
        done
    }

    fn version(&mut self) -> Result<u64> {
        match self.query("PRAGMA user_version", Vec::new())?.first().map_or(0, |row| row.number(0))
        {
            version @ ..=VERSION => Ok(version),
            _ => Err(Error::newer_format(&self.path)),
        }
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| failure(&self.path, self.schema, error))
    }
}

impl Connection for Sqlite {
    fn query(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let parameters = parameters.iter().map(|value| match value {
            Value::Null => ValueRef::Null,
            Value::Number(number) => ValueRef::Integer(*number),
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
        });
        let run = || {
            // SQLite would number `$2` by where it first appears.
            let mut statement = self.connection.prepare(&sql.replace('$', "?"))?;
            let width = statement.column_count();
            // A statement need not name the namespace.
            let parameters = parameters.take(statement.parameter_count());
            let read = |row: &rusqlite::Row<'_>| {
                let value = |column| match row.get_ref(column) {
                    Ok(ValueRef::Integer(number)) => Value::Number(number),
                    Ok(ValueRef::Blob(bytes) | ValueRef::Text(bytes)) => bytes.into(),
                    _ => Value::Null,
                };
                Ok(Row((0..width).map(value).collect()))
            };
            statement.query_map(rusqlite::params_from_iter(parameters), read)?.collect()
        };
        let rows: rusqlite::Result<Vec<Row>> = run();
        rows.map_err(|error| failure(&self.path, self.schema, error))
    }

    fn other_clocks(&mut self, own: &[u8]) -> Result<Vec<ClockReading>> {
        let others =
            self.query("SELECT DISTINCT clock FROM claims WHERE clock <> $1", vec![own.into()])?;
        let has_table = "SELECT 1 FROM sqlite_schema WHERE name = 'clocks'";
        let mut starts = Vec::new();
        if !others.is_empty() && !self.query(has_table, Vec::new())?.is_empty() {
            starts = self.query("SELECT clock, started FROM clocks", Vec::new())?;
        }
        let read = |other: &Row| {
            let clock = other.bytes(0).to_vec();
            let now = match starts.iter().find(|start| start.bytes(0) == clock) {
                Some(start) => date().saturating_sub(start.number(1)),
                // A release that records no clock ends its claims with their boot.
                None => u64::MAX,
            };
            ClockReading { clock, now }
        };
        Ok(others.iter().map(read).collect())
    }

    fn record_clock(&mut self, own: &ClockReading) -> Result<()> {
        self.batch(CLOCKS)?;
        self.batch("DELETE FROM clocks WHERE clock NOT IN (SELECT clock FROM claims)")?;
        let started = date().saturating_sub(own.now);
        let parameters = vec![own.clock.as_slice().into(), started.into()];
        self.query("INSERT OR REPLACE INTO clocks VALUES ($1, $2)", parameters).map(drop)
    }
}

/// Milliseconds since 1970.
fn date() -> u64 {
    millis(UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn failure(path: &Path, schema: &Schema, error: rusqlite::Error) -> Error {
    let as_io = |kind| io::Error::new(kind, printable::text(error.to_string()));
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::new(
            ErrorKind::Timeout,
            format!("another process keeps {} locked", printable::path(path)),
            format!("It may be paused: `fuser {}` names it.", printable::pasteable(path)),
        ),
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied | ErrorCode::CannotOpen) => {
            Error::state(path, as_io(io::ErrorKind::PermissionDenied))
        }
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Error::new(
            ErrorKind::Io,
            format!("{} is damaged", printable::path(path)),
            format!(
                "`rm {}` {}, and loses no work.",
                printable::pasteable(path),
                schema.if_removed
            ),
        ),
        Some(ErrorCode::DiskFull) => Error::io("write", path, as_io(io::ErrorKind::StorageFull)),
        _ => Error::io("use", path, as_io(io::ErrorKind::Other)),
    }
}
