//! A transaction's record, and where its files are.
//!
//! The record's file is the new content of every change, end to end, then a frame, then that frame's
//! offset as 64 little-endian bits.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek as _};
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::FileExt as _;
use std::path::{Component, Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Error;
use crate::repo::paths::RepoPaths;
use crate::repo::version::{Found, Version};
use crate::store::frame::{self, Unreadable};
use crate::store::operation::{Change, Operation};
use crate::sys::disk;

pub(crate) const APPLYING: &str = "applying";
pub(crate) const KEPT: &str = "kept";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Draft,
    Journal,
    Undoing,
    Done,
    Undone,
}

impl Phase {
    pub(super) const ALL: [Self; 5] =
        [Self::Done, Self::Undone, Self::Undoing, Self::Journal, Self::Draft];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Draft => "draft",
            Self::Journal => "journal",
            Self::Undoing => "undoing",
            Self::Done => "done",
            Self::Undone => "undone",
        }
    }
}

#[derive(Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Record {
    pub(crate) operation: Operation,
    /// One for each of the operation's changes.
    pub(super) places: Vec<Place>,
    /// Versions that go straight to the kept copies. Their slots follow those of the changes.
    pub(crate) offers: Vec<(Vec<u8>, Version)>,
    pub(super) effects: Vec<Effect>,
}

/// Where one change's new content and its slot are.
#[derive(Clone, Copy, Debug, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Place {
    /// Where the new content starts in the record's file.
    pub(super) offset: u64,
    /// For a slot that has to be inside the working tree: how many of the path's folders lead to it.
    pub(super) beside: Option<u16>,
    /// How many of the path's innermost folders did not exist.
    pub(super) new_folders: u16,
}

/// What else happens exactly if the change does. Content is staged in the file `effect-N`.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) enum Effect {
    /// Puts the content at this path in the working tree's state.
    Install(String),
    Remove(String),
    /// Gives the content to `git update-index -z --index-info`.
    Stage,
}

/// A record, and the folder that holds it.
pub(crate) struct Transaction<'a> {
    pub(super) repo: &'a RepoPaths,
    pub(crate) folder: PathBuf,
    pub(super) phase: Phase,
    pub(crate) record: Record,
    /// The changes whose old file some program still has open for writing.
    pub(super) still_written: Vec<usize>,
    pub(super) durable: bool,
}

/// Why a folder gave no transaction.
pub(crate) enum Missing {
    /// It never had a whole record, so nothing in the working tree was touched.
    NeverBegun,
    /// The folder holds no record at all.
    NoRecord,
    Unreadable(String),
}

impl<'a> Transaction<'a> {
    pub(super) fn new(repo: &'a RepoPaths, folder: PathBuf, phase: Phase, record: Record) -> Self {
        Self { repo, folder, phase, record, still_written: Vec::new(), durable: true }
    }

    pub(crate) fn load(repo: &'a RepoPaths, folder: PathBuf) -> Result<Self, Missing> {
        for phase in Phase::ALL {
            let read = disk::open(&folder.join(phase.name())).and_then(|file| Record::read(&file));
            return match read {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(error) => Err(Missing::Unreadable(error.to_string())),
                Ok(Ok(record)) => Ok(Self::new(repo, folder, phase, record)),
                Ok(Err(Unreadable::Damaged)) if phase == Phase::Draft => Err(Missing::NeverBegun),
                Ok(Err(Unreadable::Damaged)) => Err(Missing::Unreadable("it is damaged".into())),
                Ok(Err(Unreadable::Newer)) => {
                    Err(Missing::Unreadable("a newer Interlock wrote it".into()))
                }
            };
        }
        Err(Missing::NoRecord)
    }

    pub(crate) fn is_done(&self) -> bool {
        // A power cut can keep the move to `kept/` and lose the name `done`, but never `undone`.
        self.phase == Phase::Done
            || (self.phase == Phase::Journal
                && self.folder.parent().is_some_and(|parent| parent.ends_with(KEPT)))
    }

    pub(crate) fn changes(&self) -> &[Change] {
        &self.record.operation.changes
    }

    pub(crate) fn record_file(&self) -> PathBuf {
        self.folder.join(self.phase.name())
    }

    /// The new content of a change, until the transaction is compacted.
    pub(crate) fn new_content<'f>(
        &self,
        mut file: &'f File,
        index: usize,
    ) -> io::Result<impl Read + use<'f>> {
        file.seek(io::SeekFrom::Start(self.record.places[index].offset))?;
        Ok(file.take(self.changes()[index].after.map_or(0, |after| after.size)))
    }

    pub(super) fn enter(&mut self, phase: Phase) -> io::Result<()> {
        disk::rename(&self.record_file(), &self.folder.join(phase.name()))?;
        self.phase = phase;
        Ok(())
    }

    pub(super) fn sync(&self, paths: &[PathBuf]) -> io::Result<()> {
        if self.durable { disk::sync(paths) } else { Ok(()) }
    }

    pub(super) fn sync_folder(&self) -> io::Result<()> {
        self.sync(std::slice::from_ref(&self.folder))
    }

    pub(super) fn unwritable(&self, error: io::Error) -> Error {
        Error::state(&self.folder, error)
    }

    pub(super) fn effect_file(&self, number: usize) -> PathBuf {
        self.folder.join(format!("effect-{number}"))
    }

    pub(super) fn target(&self, index: usize) -> PathBuf {
        self.repo.file(&self.changes()[index].path)
    }

    /// Holds the new file, and after an exchange the old one.
    pub(super) fn slot(&self, index: usize) -> PathBuf {
        self.slot_folder(index).join(index.to_string())
    }

    /// Holds the old file if it was deleted, or if the disk cannot exchange.
    pub(super) fn aside(&self, index: usize) -> PathBuf {
        self.slot_folder(index).join(format!("{index}a"))
    }

    pub(super) fn slot_folder(&self, index: usize) -> PathBuf {
        let Some(depth) = self.record.places[index].beside else {
            return self.folder.clone();
        };
        let leading = Path::new(OsStr::from_bytes(&self.changes()[index].path))
            .components()
            .take(depth.into());
        self.repo
            .root()
            .join(leading.collect::<PathBuf>())
            .join(format!(".interlock-{}", self.record.operation.id))
    }

    /// Whether `found` is the change's new file. Modes count only if nothing else changed, because
    /// some disks keep none.
    pub(super) fn is_new(&self, index: usize, found: Option<Version>) -> bool {
        let Change { before, after, .. } = &self.changes()[index];
        match (found, after) {
            (Some(found), Some(after))
                if before.is_some_and(|before| before.has_content_of(after)) =>
            {
                found == *after
            }
            (Some(found), Some(after)) => found.has_content_of(after),
            (found, after) => found.is_none() && after.is_none(),
        }
    }
}

/// The version at `path`. What is neither a file nor a symlink gets one that no file has.
pub(super) fn version_at(path: &Path) -> io::Result<Option<Version>> {
    match Found::at(path)? {
        Found::Folder | Found::Special => Ok(Some(Version { mode: 0, size: 0, hash: [0; 32] })),
        found => found.version(),
    }
}

impl Record {
    /// The bytes that end a record's file after `content_length` bytes of content.
    pub(crate) fn trailer(&self, content_length: u64) -> io::Result<Vec<u8>> {
        let mut trailer = Vec::new();
        self.write_trailer(content_length, |piece| io::Write::write_all(&mut trailer, piece))?;
        Ok(trailer)
    }

    pub(super) fn write_trailer(
        &self,
        content_length: u64,
        mut emit: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        frame::write(self, &mut emit)?;
        emit(&content_length.to_le_bytes())
    }

    fn read(file: &File) -> io::Result<Result<Self, Unreadable>> {
        let Some(end) = file.metadata()?.len().checked_sub(8) else {
            return Ok(Err(Unreadable::Damaged));
        };
        let mut offset = [0; 8];
        file.read_exact_at(&mut offset, end)?;
        let start = u64::from_le_bytes(offset);
        let Some(length) = end.checked_sub(start).filter(|&length| length < 1 << 30) else {
            return Ok(Err(Unreadable::Damaged));
        };
        let mut bytes = vec![0; length as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok(frame::decode::<Self>(&bytes)
            .and_then(|(record, _)| record.is_sound().then_some(record).ok_or(Unreadable::Damaged)))
    }

    fn is_sound(&self) -> bool {
        let stays_inside = |path: &[u8]| {
            !path.is_empty()
                && Path::new(OsStr::from_bytes(path))
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
        };
        let effect_stays_inside = |effect: &Effect| match effect {
            Effect::Install(name) | Effect::Remove(name) => stays_inside(name.as_bytes()),
            Effect::Stage => true,
        };
        self.places.len() == self.operation.changes.len()
            && self.offers.iter().all(|(path, _)| stays_inside(path))
            && self.operation.changes.iter().all(|change| stays_inside(&change.path))
            && self.effects.iter().all(effect_stays_inside)
    }
}
