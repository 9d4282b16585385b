//! Facts: each actor writes only its own record, and a read merges them.
//!
//! **Resource:** one actor's record under one key. Nobody else writes it and it is replaced all at
//! once, so there is no lock. On one machine it is a file, `facts/KEY/ACTOR` by their hashes:
//! SQLite has one writer at a time, who would make the others wait.
//!
//! A record's time is above that of every record which its writer could see, so the latest stays
//! the latest when a clock is set back.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use super::client::{Client, Store, check_name, file_name, publish, wall_clock};
#[cfg(feature = "postgres")]
use crate::store::records::Access;
use crate::store::records::millis;
use crate::{Error, ErrorKind, Result, printable};

const FOLDER: &str = "facts";
/// Then the time, key, actor and value, with NUL between.
const MAGIC: &str = "ifact1\0";
const LONGEST_VALUE: usize = 1 << 20;

/// What one actor has put under a key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fact {
    /// Who put it.
    pub actor: String,
    /// What they put.
    pub value: String,
    /// When, on the store's clock.
    pub written: SystemTime,
}

/// What all actors have put under one key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Facts {
    /// The key.
    pub key: String,
    /// One for each actor, sorted by name.
    pub by_actor: Vec<Fact>,
}

impl Facts {
    /// The one that was put last.
    pub fn latest(&self) -> Option<&Fact> {
        self.by_actor.iter().max_by_key(|fact| fact.written)
    }

    /// The sum of the values, which is exact for whole numbers up to 2^53.
    ///
    /// # Errors
    ///
    /// [`Invalid`](ErrorKind::Invalid) if one is not a number.
    pub fn sum(&self) -> Result<f64> {
        self.by_actor.iter().try_fold(0.0, |sum, fact| {
            let number = fact.value.trim().parse::<f64>().ok();
            number.map(|number| sum + number).filter(|sum| sum.is_finite()).ok_or_else(|| {
                let (actor, key) = (printable::text(&fact.actor), printable::pasteable(&self.key));
                let message = format!("what {actor} put under {key} cannot be added up");
                Error::new(ErrorKind::Invalid, message, format!("See `interlock facts get {key}`."))
            })
        })
    }
}

/// Sets the caller's record, or removes it.
pub(crate) fn put(client: &Client, key: &str, value: Option<&str>) -> Result<()> {
    let actor = client.named_actor("a fact", "each actor has a record of its own")?;
    check_name("a key", key)?;
    if value.is_some_and(|value| value.len() > LONGEST_VALUE) {
        let hint = "Put it in a file, and make the file's name the fact.";
        return Err(Error::new(ErrorKind::Invalid, "a fact holds at most 1 MiB", hint));
    }
    match (&client.store, value) {
        (Store::Local(state), Some(value)) => {
            state.create_folder(FOLDER)?;
            let folder = state.create_folder(&format!("{FOLDER}/{}", file_name(key)))?;
            let times = read_folder(&folder)?.into_iter().map(|(_, fact)| time_of(&fact) + 1);
            let written = times.fold(millis(wall_clock()), u64::max);
            let head = format!("{MAGIC}{written}\0{key}\0{actor}\0");
            publish(
                state,
                &folder.join(file_name(actor)),
                &[head.as_bytes(), value.as_bytes()],
                0o666,
            )
        }
        (Store::Local(state), None) => {
            let folder = state.path().join(FOLDER).join(file_name(key));
            let removed = fs::remove_file(folder.join(file_name(actor)));
            match removed.and_then(|()| crate::sys::disk::make_durable(&fs::File::open(&folder)?)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
                removed => removed.map_err(|error| Error::state(&folder, error)),
            }
        }
        #[cfg(feature = "postgres")]
        (Store::Server(_), _) => client.transaction(Access::Shared, |own| {
            match value {
                Some(value) => own.query(
                    "INSERT INTO facts SELECT $1, $2, $3, $4, greatest($5, max(written) + 1)
                         FROM facts WHERE namespace = $1 AND key = $2
                     ON CONFLICT (namespace, key, actor)
                         DO UPDATE SET value = $4, written = excluded.written",
                    [key.into(), actor.into(), value.into(), own.now.into()],
                ),
                None => own.query(
                    "DELETE FROM facts WHERE namespace = $1 AND key = $2 AND actor = $3",
                    [key.into(), actor.into()],
                ),
            }
            .map(drop)
        }),
    }
}

/// The facts under `key`, or under every key, sorted.
pub(crate) fn get(client: &Client, key: Option<&str>) -> Result<Vec<Facts>> {
    key.map(|key| check_name("a key", key)).transpose()?;
    let records = match &client.store {
        Store::Local(state) => {
            let top = state.path().join(FOLDER);
            let folders =
                key.map_or_else(|| list(&top), |key| Ok(vec![top.join(file_name(key))]))?;
            let records = folders.iter().map(|folder| read_folder(folder));
            records.collect::<Result<Vec<_>>>()?.concat()
        }
        #[cfg(feature = "postgres")]
        Store::Server(_) => client.transaction(Access::Shared, |reading| {
            let rows = reading.query(
                "SELECT key, actor, value, written FROM facts
                 WHERE namespace = $1 AND (key = $2 OR $2 = '')",
                [key.unwrap_or_default().into()],
            )?;
            Ok(rows
                .iter()
                .map(|row| (row.text(0), fact(row.text(1), row.text(2), row.number(3))))
                .collect())
        })?,
    };
    let mut merged: BTreeMap<String, Vec<Fact>> = BTreeMap::new();
    for (key, fact) in records {
        merged.entry(key).or_default().push(fact);
    }
    let sorted = |(key, mut by_actor): (String, Vec<Fact>)| {
        by_actor.sort_by(|one, other| one.actor.cmp(&other.actor));
        Facts { key, by_actor }
    };
    Ok(merged.into_iter().map(sorted).collect())
}

fn fact(actor: String, value: String, written: u64) -> Fact {
    Fact { actor, value, written: UNIX_EPOCH + Duration::from_millis(written) }
}

fn time_of(fact: &Fact) -> u64 {
    millis(fact.written.duration_since(UNIX_EPOCH).unwrap_or_default())
}

/// Without the drafts, whose names start with a dot.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(Error::io("read", folder, error)),
        Ok(mut entries) => {
            entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
            // A name that is replaced during the listing can be listed twice.
            let paths: std::collections::BTreeSet<_> =
                entries.iter().map(fs::DirEntry::path).collect();
            Ok(paths.into_iter().collect())
        }
    }
}

fn read_folder(folder: &Path) -> Result<Vec<(String, Fact)>> {
    let decode = |text: &str| {
        let mut fields = text.strip_prefix(MAGIC)?.splitn(4, '\0').map(str::to_owned);
        let (written, key) = (fields.next()?.parse().ok()?, fields.next()?);
        Some((key, fact(fields.next()?, fields.next()?, written)))
    };
    let mut records = Vec::new();
    for path in list(folder)? {
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error::io("read", &path, error)),
            Ok(text) => records.push(decode(&text).ok_or_else(|| Error::newer_format(&path))?),
        }
    }
    Ok(records)
}
