//! Makes the changes of one commit in a workspace.

use std::collections::{HashMap, HashSet};

use super::checks::{check_kind, check_symlink, conflict, missing};
use super::commit::Commit;
use super::content;
use crate::apply::patch::change::{Body, Change, FileChange, Format, Operation};
use crate::apply::patch::edit::Expect;
use crate::apply::patch::fit;
use crate::apply::patch::limits::check_size;
use crate::apply::patch::workspace::Workspace;
use crate::apply::splice::Opened;
use crate::git::RepoPath;
use crate::git::convert::Conversion;
use crate::git::convert::lines::Ending;
use crate::repo::entry::{Entry, Kind};
use crate::{Error, ErrorKind, Result};

pub(super) struct Resolver<'a, W> {
    pub(super) workspace: &'a mut W,
    /// What earlier commits wrote or removed.
    pub(super) touched: HashSet<&'a RepoPath>,
    /// Bytes made by instructions that can make far more than their own size.
    pub(super) unpacked: usize,
}

impl<W: Workspace> Resolver<'_, W> {
    /// As in Git, names are freed before any is taken, so files can swap or turn into folders.
    pub(super) fn commit(&mut self, commit: &Commit<'_>) -> Result<()> {
        // The workspace keeps only the first and the latest state, so one between is held here.
        let mut held = HashMap::new();
        for source in commit.changes.iter().filter_map(Change::source) {
            if self.touched.contains(source) && !held.contains_key(source) {
                held.insert(source, self.workspace.current(source)?);
            }
        }
        for change in commit.changes {
            match &change.operation {
                Operation::Delete => self.delete(change)?,
                Operation::RenameFrom(source) => self.workspace.remove(source)?,
                _ => {}
            }
        }
        for change in commit.changes {
            let old = match (&change.operation, change.source()) {
                (Operation::Delete, _) => continue,
                (Operation::Create, _) => None,
                (_, None) => match self.workspace.open(&change.path)? {
                    Opened::Whole(entry) => entry,
                    Opened::Large(file) => match self.edit_in_pieces(change, file)? {
                        true => continue,
                        false => self.workspace.current(&change.path)?,
                    },
                },
                (_, Some(source)) => match held.get(source) {
                    Some(entry) => entry.clone(),
                    None => self.workspace.original(source)?,
                },
            };
            self.write(change, old)?;
        }
        Ok(())
    }

    /// Changes a large file without holding it. Returns false if that cannot be done.
    fn edit_in_pieces(&mut self, change: &FileChange<'_>, mut file: W::LargeFile) -> Result<bool> {
        let header = &change.header;
        let stays_what_it_is =
            header.new_kind.is_none() && !header.old_kind.is_some_and(|kind| kind.is_symlink());
        let (Body::Hunks(hunks), Format::Git | Format::Plain, true) =
            (&change.body, header.format, stays_what_it_is)
        else {
            return Ok(false);
        };
        let conversion = self.workspace.conversion(&change.path)?;
        if !conversion.stores_like(&Conversion::default()) {
            return Ok(false);
        }
        let ending = conversion.writes_crlf().then_some(Ending::CrLf);
        match fit::splices(&mut file, hunks, header.format, ending) {
            Some(splices) => self.workspace.splice(&change.path, file, &splices).map(|()| true),
            None => Ok(false),
        }
    }

    fn delete(&mut self, change: &FileChange<'_>) -> Result<()> {
        let path = &change.path;
        let old = self.workspace.current(path)?;
        self.check_expectation(change, old.as_ref())?;
        let old = self.with_stated_kind(change, old)?.ok_or_else(|| missing(path))?;
        if matches!(change.header.format, Format::Git | Format::Plain) {
            check_kind(change, old.kind)?;
            content::check_removes_all(change, old, self.workspace)?;
        }
        self.workspace.remove(path)
    }

    /// Where links are files on disk, only the patch can say that a file is a link.
    fn with_stated_kind(
        &self,
        change: &FileChange<'_>,
        old: Option<Entry>,
    ) -> Result<Option<Entry>> {
        if change.header.old_kind == Some(Kind::Symlink) && !self.workspace.has_symlinks()? {
            return Ok(old.map(|old| Entry { kind: Kind::Symlink, ..old }));
        }
        Ok(old)
    }

    fn write(&mut self, change: &FileChange<'_>, old: Option<Entry>) -> Result<()> {
        let path = &change.path;
        self.check_expectation(change, old.as_ref())?;
        let old = self.with_stated_kind(change, old)?;
        let may_be_absent = matches!(change.operation, Operation::Create | Operation::CreateOrEdit);
        match &old {
            Some(old) => check_kind(change, old.kind)?,
            None if may_be_absent => {}
            None => return Err(missing(change.source().unwrap_or(path))),
        }
        let old_kind = old.as_ref().map(|old| old.kind);
        let mut kind = change.header.new_kind.or(old_kind).unwrap_or(Kind::PLAIN);
        let old_size = old.as_ref().map_or(0, |old| old.bytes.len());
        let bytes = content::new_bytes(change, kind, old.map(|old| old.bytes), self.workspace)?;
        // A copy is all growth, however few bytes of the patch ask for it.
        let is_copy = matches!(change.operation, Operation::CopyFrom(_));
        self.unpacked += bytes.len().saturating_sub(if is_copy { 0 } else { old_size });
        check_size(self.unpacked)?;
        if kind.is_symlink() {
            check_symlink(path, &bytes)?;
            if !self.workspace.has_symlinks()? {
                kind = Kind::PLAIN;
            }
        }
        let new = Entry { kind, bytes };
        let takes_a_name =
            matches!(change.operation, Operation::Create) || change.source().is_some();
        if takes_a_name && let Some(existing) = self.workspace.current(path)? {
            let differs =
                existing.bytes != new.bytes || existing.kind.is_symlink() != kind.is_symlink();
            if differs {
                return Err(conflict(
                    format!("{path} already exists, with other content"),
                    "Change that file instead, delete it earlier in the patch, or choose another name.",
                ));
            } else if existing.kind == kind || change.header.new_kind.is_none() {
                return Ok(());
            }
        }
        let origin = match &change.operation {
            Operation::RenameFrom(source) => Some(source),
            _ => None,
        };
        self.workspace.put(path, new, origin)
    }

    /// An expectation is about the file before the patch, so every edit of it can carry the same.
    fn check_expectation(&mut self, change: &FileChange<'_>, read: Option<&Entry>) -> Result<()> {
        let Body::Json(edit) = &change.body else {
            return Ok(());
        };
        let Some(expected) = edit.expect else {
            return Ok(());
        };
        let path = change.source().unwrap_or(&change.path);
        let state = |entry: Option<&Entry>| {
            entry.map_or(Expect::Absent, |entry| Expect::Hash(blake3::hash(&entry.bytes)))
        };
        let found = match self.touched.contains(path) {
            true => state(self.workspace.original(path)?.as_ref()),
            false => state(read),
        };
        let problem = match (expected, found) {
            _ if expected == found => return Ok(()),
            (_, Expect::Absent) => "no longer exists".into(),
            (Expect::Absent, Expect::Hash(hash)) => {
                format!("was expected to be absent, but exists with the hash {hash}")
            }
            (_, Expect::Hash(hash)) => {
                format!("has changed since it was read: its hash is now {hash}")
            }
        };
        Err(Error::new(
            ErrorKind::Stale,
            format!("{path} {problem}"),
            "Read the file again, and redo the edit against what it holds now.",
        ))
    }
}
