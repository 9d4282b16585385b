//! Locks on a real table. Only the last step of a request waits, so one thread plays every party.

#[cfg(feature = "postgres")]
mod leases;
mod requests;
mod table;

use std::fs;
use std::sync::Arc;

use super::table::Table;
use super::*;
use crate::barrier::Caller;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;

struct Machine {
    client: Client,
    state: State,
    notices: Arc<Mutex<Vec<String>>>,
    _folder: tempfile::TempDir,
}

impl Machine {
    fn new() -> Self {
        let (folder, notices) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        crate::repo::discover::init_for_test(folder.path());
        let (repo, heard) = (RepoPaths::find(folder.path()).unwrap(), Arc::clone(&notices));
        let listener = Arc::new(move |notice: &str| heard.lock().unwrap().push(notice.to_owned()));
        let caller = Caller { listener: Some(listener), ..Caller::default() };
        let client = Client::new(&caller.into(), &repo).unwrap();
        Self { client, state: repo.shared, notices, _folder: folder }
    }

    fn table(&self) -> Table {
        Table::open(&self.state).unwrap()
    }

    fn lock(&self, name: &str, options: LockOptions) -> Result<Lock> {
        LockSpec::new([name], options).acquire(self.client.clone(), &Cancel::default())
    }

    /// The tickets in the file, dead or alive.
    fn tickets(&self) -> Vec<u64> {
        let table = self.table();
        let turn = table.turn(Duration::ZERO).unwrap().unwrap();
        turn.entries.iter().map(|entry| entry.ticket).collect()
    }
}

fn within(millis: u64) -> LockOptions {
    LockOptions::new().wait(Duration::from_millis(millis))
}

fn entry(ticket: u64) -> Entry {
    Entry { id: 2 * ticket, ticket, keys: vec![ticket], ..Entry::default() }
}
