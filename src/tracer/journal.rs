//! What passes between the hooks and the supervisor of one command in one checkout: a folder, the spool.
//!
//! **Resource:** the file `journal`, which is only appended to. **Invariant:** a record is in it before
//! the call that it announces goes on, and the bytes that it names are in `bytes` before that. So whoever
//! reads a file, and then the journal, knows whether the command may have written what it read.
//!
//! | The journal | Next |
//! |---|---|
//! | Has only its ticket | A shell [claims](Spool::claim) it, or the second hook does |
//! | Is locked | Its supervisor appends to it, until the command's last process has ended |
//! | Is free, and longer than its ticket | Nobody can claim it, and it is complete |
//!
//! A claim takes the lock, and appends before it lets go. So of any two, one wins. A supervisor that
//! cannot append removes the journal, which tells the hooks as much as a record would.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read as _, Seek as _, SeekFrom, Write as _};
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Host;
use crate::history::checkpoint::capture::Budget;
use crate::repo::stamp::Stamp;
use crate::store::frame;
use crate::sys::{disk, host, range_lock};

const JOURNAL: &str = "journal";
const BYTES: &str = "bytes";

/// What the first hook asks for.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Ticket {
    pub(crate) top: Vec<u8>,
    /// As [`host::file_time`] counts.
    pub(crate) made: i128,
    /// The paths that the command plainly writes, which are saved even in a large ignored folder.
    pub(crate) targets: Vec<Vec<u8>>,
    pub(crate) for_ignored: Budget,
    /// Whether the hook has scanned for the sake of Git, and others' scans will keep that up to date.
    pub(crate) expects_git: bool,
}

/// Which of a command's writes the hooks have to scan for.
#[derive(Clone, Copy, PartialEq, PartialOrd, BorshSerialize, BorshDeserialize)]
pub(crate) enum Scans {
    No,
    /// Those that are [left](Record::Left) to them.
    ForSome,
    ForAll,
}

/// Paths are below the top.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) enum Record {
    /// The supervisor sees the command's calls.
    Started,
    /// From here on.
    Scans(Scans),
    /// All uncommitted files are saved in the spool, as they were at about this [file time](host::file_time).
    SavedAll(i128),
    /// The command is about to write the file.
    Before(Sight),
    /// It has done so, and no longer has it open.
    After(Sight),
    /// Its change of this file is for the scans to record, if that is no later than this file time.
    Left(Vec<u8>, i128),
    /// Once a scan has recorded those, it needs none until it asks again.
    LeavesNoMore,
    /// At this file time it has first written in a folder in which files are not followed one by one.
    /// One that it has made has no stamp.
    Entered { folder: Vec<u8>, kind: FolderKind, stamp: Option<Stamp>, time: i128 },
    /// It moves this folder within the checkout, which destroys nothing in it.
    Moved(Vec<u8>),
    /// It has run this setuid program, which cannot have got its privileges.
    Unprivileged(Vec<u8>),
    /// Its last process has ended.
    Ended,
}

#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) enum FolderKind {
    /// Ignored. The files that it had at first are followed.
    Small,
    /// Ignored.
    Large,
    Repository,
    /// A linked one.
    Worktree,
}

/// One file at one moment.
#[derive(BorshSerialize, BorshDeserialize)]
pub(crate) struct Sight {
    pub(crate) path: Vec<u8>,
    /// In nanoseconds since 1970, and finer than a file's time.
    pub(crate) time: i128,
    pub(crate) is_ignored: bool,
    pub(crate) is_in_ignored_folder: bool,
    /// `None` where there was no file.
    pub(crate) stamp: Option<Stamp>,
    /// `None` also where it was past a limit, or unreadable.
    pub(crate) copy: Option<Saved>,
}

impl Sight {
    pub(crate) fn now() -> i128 {
        UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i128
    }
}

/// A file's content, by its place in the spool.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub(crate) struct Saved {
    offset: u64,
    size: u64,
    pub(crate) mode: u32,
}

/// The folder, by its path.
#[derive(Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Spool(Vec<u8>);

impl Spool {
    /// Makes one in `parent`. Also returns where its records will start.
    pub(crate) fn create(parent: &Path, ticket: &Ticket) -> io::Result<(Self, u64)> {
        let mut folder = tempfile::Builder::new();
        folder.prefix("interlock-trace-").permissions(fs::Permissions::from_mode(0o700));
        let (folder, ticket) = (folder.tempdir_in(parent)?, frame::encode(ticket)?);
        fs::write(folder.path().join(JOURNAL), &ticket)?;
        Ok((Self(folder.keep().into_os_string().into_vec()), ticket.len() as u64))
    }

    pub(crate) fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    fn file(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// `None` if someone else has, or it cannot be written from here.
    pub(crate) fn claim(&self) -> Option<Journal> {
        let file = File::options().read(true).append(true).open(self.file(JOURNAL)).ok()?;
        range_lock::try_exclude(&file, range_lock::ALL).ok().filter(|&is_ours| is_ours)?;
        let (ticket, _) = frame::decode(&frame::read_next(&file).ok()?).ok()?;
        self.is_waiting().then(|| Journal {
            ticket,
            spool: self.clone(),
            file,
            bytes: None,
            scans: Scans::No,
            is_lost: false,
        })
    }

    /// Whether it has nothing but its ticket.
    pub(crate) fn is_waiting(&self) -> bool {
        let has_only_ticket =
            |file: File| Ok(frame::read_next(&file)?.len() as u64 == file.metadata()?.len());
        disk::open(&self.file(JOURNAL)).and_then(has_only_ticket).unwrap_or(false)
    }

    /// Whether records may yet be added by one who has claimed it.
    pub(crate) fn is_held(&self) -> bool {
        let lock = |file| range_lock::find(file, range_lock::ALL);
        disk::open(&self.file(JOURNAL)).and_then(lock).is_ok_and(|lock| lock.is_some())
    }

    /// The whole records from `offset` on, and where they end.
    pub(crate) fn read(&self, offset: u64) -> io::Result<(Vec<Record>, u64)> {
        let (mut file, mut bytes) = (disk::open(&self.file(JOURNAL))?, Vec::new());
        file.seek(SeekFrom::Start(offset))?;
        file.read_to_end(&mut bytes)?;
        let (mut records, mut rest) = (Vec::new(), &bytes[..]);
        while let Ok((record, after)) = frame::decode(rest) {
            records.push(record);
            rest = after;
        }
        Ok((records, offset + (bytes.len() - rest.len()) as u64))
    }

    pub(crate) fn content(&self, copy: Saved) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; copy.size.min(Budget::FOR_SCANS.left()) as usize];
        disk::open(&self.file(BYTES))?.read_exact_at(&mut bytes, copy.offset).map(|()| bytes)
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_dir_all(self.path());
    }
}

/// The right to append.
pub(crate) struct Journal {
    pub(super) ticket: Ticket,
    spool: Spool,
    file: File,
    bytes: Option<File>,
    pub(super) scans: Scans,
    is_lost: bool,
}

impl Journal {
    pub(super) fn top(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.ticket.top))
    }

    /// In one write, so that a reader gets both halves of a move.
    pub(crate) fn append(&mut self, records: &[Record]) {
        let frames: io::Result<Vec<Vec<u8>>> = records.iter().map(frame::encode).collect();
        if frames.and_then(|frames| self.file.write_all(&frames.concat())).is_err() {
            self.give_up();
        }
    }

    pub(super) fn set(&mut self, scans: Scans) {
        self.scans = scans;
        self.append(&[Record::Scans(scans)]);
    }

    /// Has the hooks scan from here on, and first saves what a first hook's scan would have.
    pub(super) fn leave_to(&mut self, scans: Scans, host: Host) {
        if self.scans == Scans::No {
            let time = host::file_time();
            if (host.save_all)(self.top(), &self.spool).is_ok() {
                self.append(&[Record::SavedAll(time)]);
            }
        }
        if scans > self.scans {
            self.set(scans);
        }
    }

    pub(super) fn copy(&mut self, mut source: impl io::Read, mode: u32) -> io::Result<Saved> {
        let bytes = match &mut self.bytes {
            Some(bytes) => bytes,
            none => none.insert(File::create_new(self.spool.file(BYTES))?),
        };
        let offset = bytes.stream_position()?;
        Ok(Saved { offset, size: io::copy(&mut source, bytes)?, mode })
    }

    fn give_up(&mut self) {
        let _ = fs::remove_file(self.spool.file(JOURNAL));
        self.is_lost = true;
    }

    /// Whether any hook will still read it.
    pub(super) fn has_reader(&self) -> bool {
        !self.is_lost && self.file.metadata().is_ok_and(|file| file.nlink() > 0)
    }

    pub(super) fn close(&mut self) {
        self.append(&[Record::Ended]);
        let _ = range_lock::unlock(&self.file, range_lock::ALL);
    }
}
