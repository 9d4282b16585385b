//! Runs the production transactions on the server's own schema, in an SQLite in memory.
//!
//! A transaction is a function of the rows, so each is run once for each set of rows and remembered.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use super::{Bug, LEASE, NOW, TICK, Want};
use crate::repo::paths::RepoPaths;
use crate::state::claims::{self, Area};
use crate::state::lock::entry::Entry;
use crate::state::lock::{Step, lease};
use crate::state::{Client, Fence, permit};
use crate::store::records::{Connection, Row, Transaction, Value};
use crate::store::sqlite::Sqlite;
use crate::{ErrorKind, Result, barrier};

const TABLES: [&str; 4] = ["namespaces", "queue", "claims", "fences"];
const FILE: &str = "file";

/// The rows of each of the `TABLES`, sorted.
type Rows = [Vec<Vec<Value>>; 4];

/// Stands for one set of rows. The default is the store at the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Snapshot(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Call {
    Ask,
    Renew { asked_at: u64 },
    Leave,
    Admit { token: u64 },
    MoveClock { forward: bool },
}

pub(super) struct Server {
    wants: Vec<Want>,
    client: Client,
    areas: Vec<Area>,
    memory: Mutex<Memory>,
    _checkout: tempfile::TempDir,
}

struct Memory {
    database: Database,
    snapshots: Vec<Rows>,
    known: HashMap<Rows, Snapshot>,
    answers: HashMap<(Snapshot, usize, Call), (Snapshot, Option<u64>)>,
}

impl Server {
    pub(super) fn new(wants: Vec<Want>, bug: Option<Bug>) -> Self {
        let checkout = tempfile::tempdir().unwrap();
        crate::repo::discover::init_for_test(checkout.path());
        let repo = RepoPaths::find(checkout.path()).unwrap();
        // Nothing connects to it: every transaction is handed its connection.
        let store = Some("postgres://model.invalid/?namespace=model".to_owned());
        let client =
            Client::new(&barrier::Caller { store, ..Default::default() }.into(), &repo).unwrap();
        let areas = Area::all(&client, repo.root(), &[FILE.into()]).unwrap();
        let start = [vec![vec!["".into(), 0.into()]], Vec::new(), Vec::new(), Vec::new()];
        let memory = Memory {
            database: Database::new(bug),
            snapshots: vec![start.clone()],
            known: [(start, Snapshot::default())].into(),
            answers: HashMap::new(),
        };
        Self { wants, client, areas, memory: memory.into(), _checkout: checkout }
    }

    /// `None` for a refusal or a wait. A grant is its token.
    pub(super) fn call(&self, store: &mut Snapshot, holder: usize, call: Call) -> Option<u64> {
        let memory = &mut *self.memory.lock().unwrap();
        let question = (*store, holder, call);
        let (after, answer) = memory.answers.get(&question).copied().unwrap_or_else(|| {
            let (rows, answer) =
                self.run(&mut memory.database, memory.snapshots[store.0].clone(), holder, call);
            let after = *memory.known.entry(rows).or_insert_with_key(|rows| {
                memory.snapshots.push(rows.clone());
                Snapshot(memory.snapshots.len() - 1)
            });
            *memory.answers.entry(question).or_insert((after, answer))
        });
        *store = after;
        answer
    }

    /// The token of the holder's live lock or claim, read from the rows alone.
    pub(super) fn token_of(&self, store: Snapshot, holder: usize) -> Option<u64> {
        let [_, queue, claims, _] = &self.memory.lock().unwrap().snapshots[store.0];
        let locks =
            queue.iter().filter(|row| row[1] == id(holder).into()).map(|row| (&row[3], &row[4]));
        let claims = claims
            .iter()
            .filter(|row| row[4] == actor(holder).into())
            .map(|row| (&row[1], &row[7]));
        locks.chain(claims).find_map(|(token, expires)| {
            Some(number(token)).filter(|&token| token != 0 && number(expires) > NOW)
        })
    }

    pub(super) fn numbers_drawn(&self, store: Snapshot) -> u64 {
        number(&self.memory.lock().unwrap().snapshots[store.0][0][0][1])
    }

    fn run(
        &self,
        database: &mut Database,
        mut rows: Rows,
        holder: usize,
        call: Call,
    ) -> (Rows, Option<u64>) {
        if let Call::MoveClock { forward } = call {
            let [_, queue, claims, _] = &mut rows;
            for expires in queue
                .iter_mut()
                .map(|row| &mut row[4])
                .chain(claims.iter_mut().map(|row| &mut row[7]))
            {
                let moved = if forward { number(expires) - TICK } else { number(expires) + TICK };
                // The clock goes back by one tick at most, so earlier times are all alike.
                *expires = moved.max(NOW - TICK).into();
            }
            return (rows, None);
        }
        database.load(&rows);
        let now = if let Call::Renew { asked_at } = call { asked_at } else { NOW };
        let transaction =
            &mut Transaction { connection: database, namespace: &[], now, clock: Vec::new() };
        match self.transact(transaction, holder, call) {
            Ok(answer) => (database.save(), answer),
            // Rolled back.
            Err(error) if matches!(error.kind(), ErrorKind::Claimed | ErrorKind::Fenced) => {
                (rows, None)
            }
            Err(error) => panic!("{error}"),
        }
    }

    fn transact(
        &self,
        turn: &mut Transaction<'_>,
        holder: usize,
        call: Call,
    ) -> Result<Option<u64>> {
        let (id, actor, term) = (id(holder), actor(holder), Duration::from_millis(LEASE));
        Ok(match (call, self.wants[holder]) {
            (Call::Ask, Want::Claim) => {
                Some(claims::grant(&self.client, turn, actor, &self.areas, term)?)
            }
            (Call::Ask, want) => {
                let mut entry = Entry {
                    id,
                    shared: want == Want::SharedLock,
                    keys: vec![1],
                    ..Entry::default()
                };
                match lease::step(turn, &mut entry, term, drop)?.0 {
                    Step::Granted(token) => Some(token),
                    _ => None,
                }
            }
            (Call::Renew { .. }, _) => lease::extend(turn, id, term)?.then_some(0),
            (Call::Leave, Want::Claim) => {
                claims::give_up(&self.client, turn, actor, &[]).map(|_| None)?
            }
            (Call::Leave, _) => lease::leave(turn, id).map(|()| None)?,
            (Call::Admit { token }, _) => {
                permit::admit(
                    &self.client,
                    turn,
                    &[Path::new(FILE)],
                    Some(actor),
                    Some(Fence(token)),
                )?;
                Some(token)
            }
            (Call::MoveClock { .. }, _) => None,
        })
    }
}

fn id(holder: usize) -> u64 {
    2 * (holder as u64 + 1)
}

fn actor(holder: usize) -> &'static str {
    ["ann", "bo", "cy"][holder]
}

fn number(value: &Value) -> u64 {
    Row(vec![value.clone()]).number(0)
}

pub(in crate::state::lock) struct Database {
    sqlite: Sqlite,
    /// What the tables hold, where that is known.
    loaded: [Option<Vec<Vec<Value>>>; 4],
    bug: Option<Bug>,
}

impl Database {
    /// With the namespace of no name, and nothing in it.
    pub(in crate::state::lock) fn empty() -> Self {
        let mut database = Self::new(None);
        database.load(&[vec![vec!["".into(), 0.into()]], vec![], vec![], vec![]]);
        database
    }

    fn new(bug: Option<Bug>) -> Self {
        let mut sqlite = Sqlite::in_memory();
        let schema = include_str!("../../../store/postgres/schema.sql").replace("interlock.", "");
        for table in schema.split("CREATE TABLE").skip(1) {
            let definition = table.split_once(';').unwrap().0;
            sqlite.query(&format!("CREATE TABLE {definition}"), Vec::new()).unwrap();
        }
        Self { sqlite, loaded: Default::default(), bug }
    }

    fn load(&mut self, rows: &Rows) {
        for ((table, rows), loaded) in TABLES.iter().zip(rows).zip(&mut self.loaded) {
            if loaded.replace(rows.clone()).as_ref() == Some(rows) {
                continue;
            }
            self.sqlite.query(&format!("DELETE FROM {table}"), Vec::new()).unwrap();
            for row in rows {
                let places = vec!["?"; row.len()].join(", ");
                self.sqlite
                    .query(&format!("INSERT INTO {table} VALUES ({places})"), row.clone())
                    .unwrap();
            }
        }
    }

    fn save(&mut self) -> Rows {
        std::array::from_fn(|at| {
            let read = || {
                let rows = self.sqlite.query(&format!("SELECT * FROM {}", TABLES[at]), Vec::new());
                let mut rows: Vec<Vec<Value>> =
                    rows.unwrap().into_iter().map(|row| row.0).collect();
                rows.sort();
                rows
            };
            self.loaded[at].get_or_insert_with(read).clone()
        })
    }
}

impl Connection for Database {
    fn query(&mut self, sql: &str, parameters: Vec<Value>) -> Result<Vec<Row>> {
        for (table, loaded) in TABLES.iter().zip(&mut self.loaded) {
            loaded.take_if(|_| !sql.starts_with("SELECT") && sql.contains(table));
        }
        // The two things that only PostgreSQL has.
        let sql = sql
            .replace("(extract(epoch FROM clock_timestamp()) * 1000)::bigint", &NOW.to_string())
            .replace("pg_notify('interlock', $2::text)", "$2");
        let sql = match self.bug {
            Some(Bug::ExpiredClaimsStay) => {
                sql.replace("expires <= $2 AND clock = $3", "clock <> $3")
            }
            Some(Bug::NoHighestToken) => sql.replace("WHERE fences.token <= $3", ""),
            Some(Bug::CounterStands) => sql.replace("counter = counter + 1", "counter = 1"),
            _ => sql,
        };
        let mut rows = self.sqlite.query(&sql, parameters)?;
        if self.bug == Some(Bug::RenewalAlwaysSucceeds) && sql.starts_with("UPDATE queue") {
            rows.push(Row(Vec::new()));
        }
        Ok(rows)
    }
}
