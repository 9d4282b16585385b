//! Looks for damage in what Interlock has saved.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::checkpoint::CheckpointRecord;
use crate::apply::journal::{KEPT, Missing, Transaction, entries};
use crate::apply::{plan, sync};
use crate::ownership::upkeep;
use crate::repo::paths::RepoPaths;
use crate::store::{content, frame, log};
use crate::{Error, ErrorKind, Result, printable};

/// How long saved content is read for.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Survey {
    pub(crate) damage: Vec<Error>,
    /// How many saved versions were read, and how many there are.
    pub(crate) versions: (usize, usize),
}

pub(crate) fn survey(repo: &RepoPaths) -> Result<Survey> {
    let mut damage: Vec<Error> =
        CheckpointRecord::all(repo)?.into_iter().filter_map(Result::err).collect();
    let within = |folder: PathBuf| {
        let files = entries(&folder).unwrap_or_default().into_iter();
        files.filter(|file| {
            !file.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
        })
    };
    let own = |folder: &str| within(repo.own.path().join(folder));
    damage.extend(own(plan::PLANS).filter_map(|file| frame::load::<plan::Stored>(&file).err()));
    damage.extend(own(sync::BASES).filter_map(|file| frame::load::<sync::Base>(&file).err()));
    let unreadable = |folder: PathBuf| match Transaction::load(repo, folder.clone()) {
        Err(Missing::Unreadable(why)) => Some(Error::new(
            ErrorKind::Io,
            format!("{} cannot be read: {}", printable::path(&folder), printable::text(why)),
            "The files that a change displaced are still in that folder. Remove it when you no longer need them.",
        )),
        _ => None,
    };
    damage.extend(within(repo.shared.path().join(KEPT)).filter_map(unreadable));
    damage.extend(upkeep::verify(&repo.own).err());
    if let torn @ 1.. = log::damaged_bytes(&repo.shared)? {
        damage.push(Error::new(
            ErrorKind::Io,
            format!(
                "{torn} bytes of {} are damaged",
                printable::path(repo.shared.path().join("log"))
            ),
            "A crash can leave that. The steps there cannot be undone, and all others can.",
        ));
    }

    let (started, stored) = (Instant::now(), content::list(&repo.shared)?);
    let mut read = 0;
    for hash in stored.keys().take_while(|_| started.elapsed() < PATIENCE) {
        let is_still_there = |_: &Error| content::find(&repo.shared, hash).is_some();
        damage.extend(content::verify(&repo.shared, hash).err().filter(is_still_there));
        read += 1;
    }
    Ok(Survey { damage, versions: (read, stored.len()) })
}
