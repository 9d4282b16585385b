//! Records what changes in the paths that an edit has named, as its actor's.
//!
//! The old content is stored before the edit starts. If the edit's process is killed, its changes
//! are nobody's.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;

use crate::Result;
use crate::barrier::{Caller, Section};
use crate::git::{Repository, Speller};
use crate::ownership::underway::Announcement;
use crate::repo::paths::RepoPaths;
use crate::repo::version::Version;
use crate::store::content::{Batch, Pin};
use crate::store::log;
use crate::store::operation::{Change, Kind, Operation};

pub(crate) struct Watch {
    repo: RepoPaths,
    paths: Vec<Vec<u8>>,
    before: BTreeMap<Vec<u8>, Version>,
    _pin: Pin,
    _announcement: Option<Announcement>,
}

impl Watch {
    pub(crate) fn begin(repo: RepoPaths, section: &Section<'_>, paths: &[Vec<u8>]) -> Result<Self> {
        let pin = Pin::hold(&repo, section.wait())?;
        let announcement = Announcement::make(&repo, section, paths)?;
        Ok(Self {
            before: snapshot(&repo, paths, [])?,
            repo,
            paths: paths.to_vec(),
            _pin: pin,
            _announcement: announcement,
        })
    }

    pub(crate) fn end(self, caller: &Caller, label: &str) {
        if let Err(error) = self.record(caller, label) {
            caller.tell(&format!("the edit could not be recorded, so it is nobody's: {error}"));
        }
        let repo = self.repo.clone();
        drop(self);
        crate::guard::tidy_up(&repo, caller);
    }

    fn record(&self, caller: &Caller, label: &str) -> Result<()> {
        let after = snapshot(&self.repo, &self.paths, self.before.keys().cloned())?;
        let paths: BTreeSet<&Vec<u8>> = self.before.keys().chain(after.keys()).collect();
        let changes = paths.into_iter().map(|path| Change {
            path: path.clone(),
            before: self.before.get(path).copied(),
            after: after.get(path).copied(),
        });
        let changes: Vec<Change> = changes.filter(|change| change.before != change.after).collect();
        if changes.is_empty() {
            return Ok(());
        }
        log::append(
            &self.repo.shared,
            &Operation { changes, ..Operation::new(Kind::Edit, label, &self.repo, caller) },
        )
    }
}

/// Stores the files at `paths` and `known`. In a folder, those that Git ignores are left out.
fn snapshot(
    repo: &RepoPaths,
    paths: &[Vec<u8>],
    known: impl IntoIterator<Item = Vec<u8>>,
) -> Result<BTreeMap<Vec<u8>, Version>> {
    let mut speller = Speller::new(repo.chain.own());
    let (mut folders, mut files): (Vec<Vec<u8>>, Vec<Vec<u8>>) =
        paths.iter().map(|path| speller.spell(path)).partition(|path| repo.file(path).is_dir());
    if repo.git_dir.is_some() && !folders.is_empty() {
        let listed = Repository::at(repo.root())?.files_within(&folders)?;
        files.extend(listed.iter().map(|path| path.to_vec()));
    }
    while let Some(folder) = folders.pop().filter(|_| repo.git_dir.is_none()) {
        for entry in fs::read_dir(repo.file(&folder))
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.path() != repo.own.path())
        {
            let path = std::path::Path::new(OsStr::from_bytes(&folder))
                .join(entry.file_name())
                .as_os_str()
                .as_bytes()
                .to_vec();
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                folders.push(path)
            } else {
                files.push(path)
            }
        }
    }
    let (mut batch, mut versions) = (Batch::new(&repo.shared), BTreeMap::new());
    for path in files.into_iter().chain(known).collect::<BTreeSet<_>>() {
        let found = speller.open(repo, &path)?;
        versions.extend(batch.add_found(&path, &found)?.map(|version| (path, version)));
    }
    crate::history::gc::note_growth(repo, batch.size());
    batch.commit().map(|()| versions)
}
