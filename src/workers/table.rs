//! The records in SQLite. Every column but `record` is derived from it, so that each question reads
//! only the rows that it is about.
//!
//! A record is one frame, followed by a second if it has [more](More) than format 1 knows. The first
//! release skips the second, so its supervisors outlast an upgrade. Where it would then do harm, the
//! first frame has version 2, which it refuses.

use std::path::Path;

use super::lifecycle::Post;
use super::record::{Method, More, Record};
use crate::store::frame::{self, Unreadable};
use crate::store::operation::Id;
use crate::store::prefix::{MOST_LISTED, Prefix};
use crate::store::records::{Transaction, Value};
use crate::store::sqlite::Schema;
use crate::{Error, Result};

pub(super) const SCHEMA: Schema = Schema {
    file: "workers.sqlite",
    if_removed: "forgets all workers but keeps their worktrees and branches",
    tables: "
    CREATE TABLE workers (
        arrival INTEGER PRIMARY KEY, id INTEGER NOT NULL UNIQUE, name BLOB NOT NULL,
        live INTEGER NOT NULL, dismissed INTEGER NOT NULL, worktree BLOB, due INTEGER,
        landing_since INTEGER, idle_since INTEGER, record BLOB NOT NULL);
    CREATE INDEX by_name ON workers (name);
    CREATE INDEX live ON workers (arrival) WHERE live;
    CREATE INDEX holding ON workers (worktree) WHERE worktree IS NOT NULL;
    CREATE INDEX inbox ON workers (due) WHERE due IS NOT NULL;
    CREATE INDEX landing ON workers (landing_since) WHERE landing_since IS NOT NULL;
    CREATE INDEX idle ON workers (idle_since) WHERE idle_since IS NOT NULL;
    PRAGMA user_version = 1;",
};

/// An open transaction. Lists are in the order of arrival, unless they say otherwise.
pub(super) struct Table<'a, 't> {
    pub(super) transaction: &'a mut Transaction<'t>,
    pub(super) file: &'a Path,
}

impl Table<'_, '_> {
    fn select<const N: usize>(&mut self, which: &str, values: [Value; N]) -> Result<Vec<Record>> {
        let rows =
            self.transaction.query(&format!("SELECT record FROM workers {which}"), values)?;
        rows.iter()
            .map(|row| decode(row.bytes(0)).map_err(|why| why.into_error(self.file)))
            .collect()
    }

    pub(super) fn get(&mut self, id: Id) -> Result<Option<Record>> {
        Ok(self.select("WHERE id = $2", [id.number().into()])?.pop())
    }

    /// Newest first, and one more than an error lists.
    pub(super) fn starting_with(&mut self, prefix: Prefix<'_>) -> Result<Vec<Record>> {
        let (least, greatest) = prefix.range().into_inner();
        let which = "WHERE id BETWEEN $2 AND $3 ORDER BY id DESC LIMIT $4";
        self.select(which, [least.into(), greatest.into(), (MOST_LISTED as u64 + 1).into()])
    }

    /// The latest of that name.
    pub(super) fn named(&mut self, name: &str) -> Result<Option<Record>> {
        Ok(self.select("WHERE name = $2 ORDER BY arrival DESC LIMIT 1", [name.into()])?.pop())
    }

    pub(super) fn live(&mut self) -> Result<Vec<Record>> {
        self.select("WHERE live ORDER BY arrival", [])
    }

    /// The live ones, those that have a worktree, and the latest `finished` of the others.
    pub(super) fn listed(&mut self, finished: u64) -> Result<Vec<Record>> {
        let which = "WHERE arrival IN (SELECT arrival FROM workers WHERE live
            UNION ALL SELECT arrival FROM workers WHERE worktree IS NOT NULL
            UNION ALL SELECT * FROM (SELECT arrival FROM workers WHERE NOT live AND NOT dismissed
                ORDER BY arrival DESC LIMIT $2)) ORDER BY arrival";
        self.select(which, [finished.into()])
    }

    pub(super) fn holder_of(&mut self, worktree: &[u8]) -> Result<Option<Record>> {
        Ok(self.select("WHERE worktree = $2", [worktree.into()])?.pop())
    }

    /// Those whose outcome is nobody's at `now`.
    pub(super) fn due(&mut self, now: u64, most: u64) -> Result<Vec<Record>> {
        let which = "INDEXED BY inbox WHERE due <= $2 ORDER BY arrival LIMIT $3";
        self.select(which, [now.into(), most.into()])
    }

    /// Those without a verdict, in the order in which they joined the land queue.
    pub(super) fn landing(&mut self) -> Result<Vec<Record>> {
        self.select("WHERE landing_since IS NOT NULL ORDER BY landing_since, arrival", [])
    }

    /// Those that ended before `time`, and of which retention can take something.
    pub(super) fn idle(&mut self, time: u64, most: u64) -> Result<Vec<Record>> {
        self.select(
            "WHERE idle_since < $2 ORDER BY idle_since LIMIT $3",
            [time.into(), most.into()],
        )
    }

    pub(super) fn put(&mut self, record: &Record) -> Result<()> {
        let optional = |number: Option<u64>| number.map_or(Value::Null, Value::from);
        let due = match record.life.post {
            Post::Inbox { until, .. } => Some(until),
            Post::Unwritten | Post::Acknowledged => None,
        };
        let queued = record.landing.as_ref().filter(|entry| entry.verdict.is_none());
        let is_idle = record.held().is_none() && (record.has_files || due.is_none());
        let bytes = encode(record).map_err(|error| Error::state(self.file, error))?;
        let sql = "INSERT INTO workers
            (id, name, live, dismissed, worktree, due, landing_since, idle_since, record)
            VALUES ($2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (id) DO UPDATE SET
            (live, dismissed, worktree, due, landing_since, idle_since, record) =
            ($4, $5, $6, $7, $8, $9, $10)";
        let values = [
            record.id.number().into(),
            // An external one goes by its branch, and must not hide a worker of that name.
            if record.is_external() { "" } else { &record.name }.into(),
            u64::from(record.is_live()).into(),
            u64::from(record.dismissed).into(),
            record.held().map_or(Value::Null, |tree| tree.path[..].into()),
            optional(due),
            optional(queued.map(|entry| entry.since)),
            optional(record.ended.filter(|_| is_idle)),
            Value::Bytes(bytes),
        ];
        self.transaction.query(sql, values).map(drop)
    }

    pub(super) fn delete(&mut self, id: Id) -> Result<()> {
        self.transaction.query("DELETE FROM workers WHERE id = $2", [id.number().into()]).map(drop)
    }
}

fn encode(record: &Record) -> std::io::Result<Vec<u8>> {
    let method =
        record.landing.as_ref().map(|entry| entry.route.method.clone()).unwrap_or_default();
    let is_plain = method == Method::default();
    let waits = record.verdict().is_none();
    let (version, mut bytes) =
        (1 + u8::from(record.more.is_foreign || (waits && !is_plain)), Vec::new());
    frame::write_version(version, record, |piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    })?;
    if !is_plain || record.more != More::default() {
        bytes.extend(frame::encode(&(&record.more, method))?);
    }
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<Record, Unreadable> {
    let (mut record, rest): (Record, _) = frame::decode_up_to(2, bytes)?;
    if !rest.is_empty() {
        let ((more, method), _): ((More, Method), _) = frame::decode(rest)?;
        record.more = more;
        record.landing.iter_mut().for_each(|entry| entry.route.method = method.clone());
    }
    Ok(record)
}
