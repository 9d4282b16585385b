//! Who is acting, in which checkout, on which store.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::barrier::{Caller, default_wait};
use crate::git::Config;
use crate::repo::discover::Root;
use crate::repo::paths::RepoPaths;
use crate::repo::spelling::Folding;
use crate::repo::state::State;
#[cfg(feature = "postgres")]
use crate::store::postgres::{self, Address, Postgres};
use crate::store::records::{Access, Transaction};
use crate::store::sqlite::Sqlite;
use crate::sys::{Durability, PendingFile};
use crate::{Error, ErrorKind, Result, printable};

const LONGEST_NAME: usize = 1024;

#[derive(Clone, Debug)]
pub(super) enum Store {
    Local(State),
    #[cfg(feature = "postgres")]
    Server(Arc<Address>),
}

#[derive(Clone, Debug)]
pub(crate) struct Client {
    pub(super) caller: Arc<Caller>,
    pub(super) root: Root,
    pub(super) store: Store,
    folding: OnceLock<Folding>,
}

impl Client {
    pub(crate) fn new(caller: &Arc<Caller>, repo: &RepoPaths) -> Result<Self> {
        let store = match caller.store.as_deref() {
            None | Some("" | "local") => Store::Local(repo.shared.origin()),
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                server(url)?
            }
            Some(_) => {
                let hint = "Set --store or INTERLOCK_STORE to `local`, or to postgres://USER@HOST/DATABASE?namespace=NAME.";
                return Err(Error::new(ErrorKind::Invalid, "that kind of store is unknown", hint));
            }
        };
        Ok(Self {
            caller: Arc::clone(caller),
            root: repo.chain.own().clone(),
            store,
            folding: OnceLock::new(),
        })
    }

    pub(super) fn folding(&self) -> Folding {
        *self.folding.get_or_init(|| Folding::of(&self.root))
    }

    /// False if no claim was ever made and no fence ever used, as far as one `stat` can tell.
    pub(super) fn has_records(&self) -> bool {
        match &self.store {
            Store::Local(state) => Sqlite::exists(state),
            #[cfg(feature = "postgres")]
            Store::Server(_) => true,
        }
    }

    /// `work` may run again after it has been committed.
    pub(super) fn transaction<T>(
        &self,
        access: Access,
        #[allow(unused_mut)] mut work: impl FnMut(&mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.store {
            Store::Local(state) => {
                let mut attempt =
                    |patience| Sqlite::open(state, patience)?.transaction(access, &mut work);
                match attempt(Duration::from_secs(1)) {
                    Err(error) if error.kind() == ErrorKind::Timeout => {
                        self.caller.tell(&format!("waiting: {error}"));
                        attempt(self.default_wait()?.min(Duration::from_secs(86_400)))
                    }
                    done => done,
                }
            }
            #[cfg(feature = "postgres")]
            Store::Server(address) => Postgres::new(address).transaction(access, work),
        }
    }

    /// A token above all that this store has given out, for a lock or a claim.
    #[cfg_attr(not(feature = "postgres"), allow(unused_variables))]
    pub(super) fn draw_token(&self, exclusive: &mut Transaction<'_>) -> Result<u64> {
        match &self.store {
            Store::Local(state) => super::lock::draw_local_token(state),
            #[cfg(feature = "postgres")]
            Store::Server(_) => postgres::draw(exclusive),
        }
    }

    pub(super) fn default_wait(&self) -> Result<Duration> {
        default_wait(&Config::of(&self.root)?)
    }

    pub(super) fn duration_setting(&self, key: &str) -> Result<Option<Duration>> {
        Config::of(&self.root)?.duration(key)
    }

    /// `why` completes "… needs a name, because".
    pub(super) fn named_actor(&self, what: &str, why: &str) -> Result<&str> {
        let actor = self.caller.actor.as_deref().ok_or_else(|| {
            let message = format!("{what} needs to know who is acting, because {why}");
            Error::new(ErrorKind::Usage, message, "Add `--as NAME`, or set INTERLOCK_ACTOR.")
        })?;
        check_name("an actor's name", actor).map(|()| actor)
    }
}

#[cfg(feature = "postgres")]
fn server(url: &str) -> Result<Store> {
    Ok(Store::Server(Address::parse(url)?.into()))
}

#[cfg(not(feature = "postgres"))]
fn server(_url: &str) -> Result<Store> {
    let (message, hint) = ("this build has no PostgreSQL", "Build with the feature `postgres`.");
    Err(Error::new(ErrorKind::Unavailable, message, hint))
}

pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    if (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    let start: String = name.chars().take(40).collect();
    Err(Error::new(
        ErrorKind::Invalid,
        format!("`{}` cannot be {what}", printable::text(start)),
        format!("Use 1 to {LONGEST_NAME} bytes, without NUL."),
    ))
}

/// The name of the file that stands for `name`.
pub(super) fn file_name(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..32].to_owned()
}

/// Replaces the file at `path` in the state, all at once and durably. Its mode is at most `bits`.
pub(super) fn publish(state: &State, path: &Path, parts: &[&[u8]], bits: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    PendingFile::write_in(folder, parts, Durability::Synced, |file| state.adopt(file, bits))
        .and_then(|file| file.replace(path))
        .map_err(|error| Error::state(folder, error))
}

pub(super) fn wall_clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}
