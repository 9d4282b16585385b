//! Records for many machines.
//!
//! A transaction whose connection fails is run again on a new one. It may have been committed, so
//! **every transaction here must be idempotent**. The first attempt cannot overtake the second: it
//! holds its row locks until the server has committed or dropped it, and the server drops one whose
//! client has gone quiet.

mod address;
mod link;

use std::io::Read as _;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

pub(crate) use self::address::Address;
use self::link::{Bell, Fault, Link};
use super::records::{Access, Connection, Row, Transaction, Value};
use crate::{Error, ErrorKind, Result, printable};

const VERSION: u64 = 1;
const SESSION: &str = "
    SET search_path = interlock;
    SET idle_in_transaction_session_timeout = '5s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";
const NOW: &str = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// Longer than the server bears with a paused client's transaction.
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// A namespace on a server, and a connection to it that is made when needed.
#[derive(Debug)]
pub(crate) struct Postgres {
    address: Address,
    link: Option<Link>,
    /// Whether the last failure was one that a new connection may mend.
    may_recover: bool,
    listens: bool,
    bell: Arc<Bell>,
    rung: UnixStream,
    /// How long to wait for one answer.
    pub(crate) answer_limit: Duration,
    /// How long to go on reconnecting to a server that has answered before.
    pub(crate) patience: Duration,
}

impl Postgres {
    pub(crate) fn new(address: &Address) -> Result<Self> {
        let pair = UnixStream::pair().and_then(|(rope, rung)| {
            rope.set_nonblocking(true).and(rung.set_nonblocking(true)).map(|()| (rope, rung))
        });
        let (rope, rung) = pair.map_err(|error| unavailable(address, &error.to_string()))?;
        Ok(Self {
            address: address.clone(),
            link: None,
            may_recover: false,
            listens: false,
            bell: Arc::new(Bell { awaited: 0.into(), rope }),
            rung,
            answer_limit: ANSWER_LIMIT,
            patience: address.lease.max(ANSWER_LIMIT),
        })
    }

    /// Like [`new`](Self::new), for a caller that will wait for [`news`](Self::news).
    pub(crate) fn listening(address: &Address) -> Result<Self> {
        Ok(Self { listens: true, ..Self::new(address)? })
    }

    /// A function that says which id the caller waits for. Called in an exclusive transaction, it
    /// misses no later one's [`announce`].
    pub(crate) fn subscriber(&self) -> impl Fn(u64) + use<> {
        while (&self.rung).read(&mut [0; 64]).is_ok_and(|length| length > 0) {}
        let bell = Arc::clone(&self.bell);
        move |id| bell.awaited.store(id, Ordering::SeqCst)
    }

    /// Becomes readable when that id is announced, or the connection ends.
    pub(crate) fn news(&self) -> BorrowedFd<'_> {
        self.rung.as_fd()
    }

    pub(crate) fn transaction<T>(
        &mut self,
        access: Access,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let (mut first_failure, mut pause) = (None, Duration::ZERO);
        loop {
            self.may_recover = false;
            match self.attempt(access, &mut work) {
                Err(_)
                    if self.may_recover
                        && first_failure.get_or_insert_with(Instant::now).elapsed()
                            < self.patience =>
                {
                    std::thread::sleep(pause);
                    pause =
                        (pause * 2).clamp(Duration::from_millis(20), Duration::from_millis(250));
                }
                done => return done,
            }
        }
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
        if self.link.is_none() {
            self.connect()?;
        }
        let namespace = self.address.namespace.clone().into_bytes();
        self.batch("BEGIN ISOLATION LEVEL READ COMMITTED")?;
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
                // Closing the connection rolls back.
                self.link = None;
                Err(error)
            }
        }
    }

    fn connect(&mut self) -> Result<()> {
        let (tls, limit) = (self.address.tls()?, self.answer_limit);
        let version =
            |link: &Link| link.query("SELECT max(version) FROM version", Vec::new(), limit);
        let connect = || {
            let link = Link::connect(&self.address, tls, Arc::clone(&self.bell), limit)?;
            link.batch(SESSION, limit)?;
            let rows = match version(&link) {
                Err(fault) if fault.code.as_deref() == Some("42P01") => {
                    link.batch(include_str!("schema.sql"), limit).and_then(|()| version(&link))?
                }
                found => found?,
            };
            if self.listens {
                link.batch("LISTEN interlock", limit)?;
            }
            Ok((link, rows.first().map_or(0, |row| row.number(0))))
        };
        let (link, version) = connect().map_err(|fault| self.failure(&fault))?;
        if version > VERSION {
            let message = format!("the schema on {} is from a newer Interlock", self.address);
            let hint = "Upgrade Interlock. The store has not been changed.";
            return Err(Error::new(ErrorKind::Invalid, message, hint));
        }
        self.address.has_answered.store(true, Ordering::Relaxed);
        self.link = Some(link);
        Ok(())
    }

    fn batch(&mut self, sql: &'static str) -> Result<()> {
        let limit = self.answer_limit;
        self.use_link(|link| link.batch(sql, limit))
    }

    fn use_link<T>(&mut self, ask: impl FnOnce(&Link) -> Result<T, Fault>) -> Result<T> {
        let link = self.link.as_ref().ok_or_else(|| unavailable(&self.address, "it hung up"))?;
        ask(link).map_err(|fault| self.failure(&fault))
    }

    fn failure(&mut self, fault: &Fault) -> Error {
        self.link = None;
        // A server that says "not now" is at least there.
        let is_there = fault.code.is_some() || self.address.has_answered.load(Ordering::Relaxed);
        self.may_recover = fault.may_pass() && is_there;
        unavailable(&self.address, &fault.reason)
    }
}

impl Connection for Postgres {
    fn query(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        let limit = self.answer_limit;
        self.use_link(|link| link.query(sql, parameters, limit))
    }
}

/// The next ticket or token, in an exclusive transaction.
pub(crate) fn draw(transaction: &mut Transaction<'_>) -> Result<u64> {
    let sql = "UPDATE namespaces SET counter = counter + 1 WHERE namespace = $1 RETURNING counter";
    Ok(transaction.query(sql, [])?.first().map_or(0, |row| row.number(0)))
}

/// Wakes those who wait for `id`, once the transaction commits.
pub(crate) fn announce(transaction: &mut Transaction<'_>, id: u64) -> Result<()> {
    transaction.query("SELECT pg_notify('interlock', $2::text)", [id.into()]).map(drop)
}

fn unavailable(address: &Address, reason: &str) -> Error {
    let hint = match reason.contains("TLS") {
        true => {
            "Add `sslrootcert=FILE` to the URL if the server has its own authority, or `sslmode=disable` if it has no TLS."
        }
        false => "Check the server and the URL in --store or INTERLOCK_STORE, then try again.",
    };
    let message = format!("cannot use {address}: {}", printable::text(reason));
    Error::new(ErrorKind::Unavailable, message, hint)
}
