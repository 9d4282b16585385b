//! Takes a patch's changes through a workspace, one file at a time.

mod commit;
mod content;
mod replace;
mod series;
mod shortcuts;
mod text;

use std::collections::{HashMap, HashSet};

use self::commit::Commit;
use super::change::{Body, Change, Format, Operation};
use super::check_size;
use super::parse::json::{Action, Expect};
use crate::apply::content::{Conversion, Entry, Kind, Opened, RelPath, Splice};
use crate::{Error, ErrorKind, Result};

type FileChange<'a> = Change<'a, RelPath>;

/// The files that a patch reads, and a place for what it makes of them.
pub(crate) trait Workspace {
    type LargeFile: std::io::Read;

    /// The file as it was before this patch, even if it has since been put or removed.
    fn original(&mut self, path: &RelPath) -> Result<Option<Entry>>;

    /// The file as this patch has left it so far. A folder whose files were all removed is `None`,
    /// and so is a path below a removed file.
    fn current(&mut self, path: &RelPath) -> Result<Option<Entry>>;

    /// The same, except that a large file may be left to be read in pieces.
    fn open(&mut self, path: &RelPath) -> Result<Opened<Self::LargeFile>>;

    /// Changes a file from [`open`](Self::open) that has been read to its end.
    fn splice(&mut self, path: &RelPath, old: Self::LargeFile, splices: &[Splice]) -> Result<()>;

    /// `origin` is the file that this one was renamed from.
    fn put(&mut self, path: &RelPath, entry: Entry, origin: Option<&RelPath>) -> Result<()>;

    /// The source of a rename is removed before it is read, so it may turn out not to exist.
    fn remove(&mut self, path: &RelPath) -> Result<()>;

    /// A blob from Git's object store, by an id of 4 to 64 lower-case hex digits.
    fn base(&mut self, blob_id: &str) -> Option<Vec<u8>>;

    fn conversion(&mut self, path: &RelPath) -> Result<Conversion>;
}

pub(super) fn all(changes: &[FileChange<'_>], workspace: &mut impl Workspace) -> Result<()> {
    let mut changes = changes;
    let mut resolver = Resolver { workspace, touched: HashSet::new(), unpacked: 0 };
    while !changes.is_empty() {
        if resolver.take_replacements(&mut changes)? {
            continue;
        }
        let commit = Commit::take(&mut changes, resolver.workspace)?;
        resolver.commit(&commit)?;
        if !changes.is_empty() {
            resolver.touched.extend(commit.written_or_removed());
        }
    }
    Ok(())
}

struct Resolver<'a, W> {
    workspace: &'a mut W,
    /// What earlier commits wrote or removed.
    touched: HashSet<&'a RelPath>,
    /// Bytes made by instructions that can make far more than their own size.
    unpacked: usize,
}

impl<W: Workspace> Resolver<'_, W> {
    /// As in Git, names are freed before any is taken, so files can swap or turn into folders.
    fn commit(&mut self, commit: &Commit<'_>) -> Result<()> {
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

    fn delete(&mut self, change: &FileChange<'_>) -> Result<()> {
        let path = &change.path;
        let old = self.workspace.current(path)?;
        self.check_expectation(change, old.as_ref())?;
        let old = old.ok_or_else(|| missing(path))?;
        if matches!(change.header.format, Format::Git | Format::Plain) {
            check_kind(change, old.kind)?;
            content::check_removes_all(change, old, self.workspace)?;
        }
        self.workspace.remove(path)
    }

    fn write(&mut self, change: &FileChange<'_>, old: Option<Entry>) -> Result<()> {
        let path = &change.path;
        self.check_expectation(change, old.as_ref())?;
        let may_be_absent = matches!(change.operation, Operation::Create | Operation::CreateOrEdit);
        match &old {
            Some(old) => check_kind(change, old.kind)?,
            None if may_be_absent => {}
            None => return Err(missing(change.source().unwrap_or(path))),
        }
        let old_kind = old.as_ref().map(|old| old.kind);
        let kind = change.header.new_kind.or(old_kind).unwrap_or(Kind::PLAIN);
        let old_size = old.as_ref().map_or(0, |old| old.bytes.len());
        let bytes = content::new_bytes(change, kind, old.map(|old| old.bytes), self.workspace)?;
        // A copy is all growth, however few bytes of the patch ask for it.
        let is_copy = matches!(change.operation, Operation::CopyFrom(_));
        self.unpacked += bytes.len().saturating_sub(if is_copy { 0 } else { old_size });
        check_size(self.unpacked)?;
        if kind.is_symlink() {
            check_symlink(path, &bytes)?;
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

fn check_kind(change: &FileChange<'_>, found: Kind) -> Result<()> {
    let path = change.source().unwrap_or(&change.path);
    let header = &change.header;
    let keeps_content = match &change.body {
        Body::Json(edit) => matches!(edit.action, Action::KeepContent),
        body => body.is_none(),
    };
    if found.is_symlink() && header.old_kind.is_none() && !keeps_content {
        return Err(Error::new(
            ErrorKind::Invalid,
            format!("{path} is a symlink, and the patch treats it as a file"),
            "Name the file that it points to, or delete the link first.",
        ));
    }
    let mut stated = header.old_kind.iter().chain(&header.new_kind);
    if stated.any(|kind| kind.is_symlink() != found.is_symlink()) {
        let [is, is_not] =
            if found.is_symlink() { ["symlink", "file"] } else { ["file", "symlink"] };
        return Err(conflict(
            format!("{path} is a {is}, but the patch takes it for a {is_not}"),
            "Make the patch again from the current files.",
        ));
    }
    Ok(())
}

fn check_symlink(path: &RelPath, target: &[u8]) -> Result<()> {
    let name = path.as_path().file_name().unwrap_or_default();
    let problem = if target.is_empty() || target.len() > 4095 || target.contains(&0) {
        "its target is empty, too long or holds a NUL byte"
    } else if name.eq_ignore_ascii_case(".gitmodules") {
        "Git forbids it"
    } else {
        return Ok(());
    };
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{path} cannot be a symlink: {problem}"),
        "Correct that file's mode or content in the patch.",
    ))
}

fn missing(path: &RelPath) -> Error {
    conflict(
        format!("{path} does not exist"),
        "Check whether it was moved or deleted. A Git diff names files from the checkout's top, other formats from the current folder.",
    )
}

fn conflict(message: String, hint: &str) -> Error {
    Error::new(ErrorKind::Conflict, message, hint)
}
