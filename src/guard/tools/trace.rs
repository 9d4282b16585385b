//! What a window knows of its command's [journal](crate::tracer), as far as that has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::evidence::Footprint;
use super::outputs::Entered;
use super::scan::Scanned;
use crate::git::{Config, RepoPath, is_within};
use crate::history::checkpoint::capture::Budget;
use crate::repo::paths::RepoPaths;
use crate::repo::stamp::Stamp;
use crate::store::log::Bookmark;
use crate::sys::host;
use crate::tracer::{Record, Scans, Sight, Spool, Ticket};
use crate::{Error, Result, printable};

pub(super) const FOLDER: &str = "traces";

/// What the first hook knows of a command that may be traced.
#[derive(Clone, Copy)]
pub(crate) struct Offer {
    /// Whether its agent's commands have been. Otherwise the hook scans, in case this one is not.
    pub(crate) is_expected: bool,
    /// Whether it plainly has Git or Interlock change something.
    pub(crate) expects_git: bool,
    /// Whether its shell may be kept out of the Git folder.
    pub(crate) is_sandboxed: bool,
}

/// What a command has shown of its agent's shells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Traced,
    /// Its first hook has skipped its scan, and its shell has not come.
    Missed,
}

#[derive(Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Trace {
    pub(super) spool: Spool,
    read: u64,
    /// No write that has yet to be logged is older than this.
    pub(super) log: Bookmark,
    pub(super) scans: Scans,
    /// The file time from which the scans stand in for it.
    pub(super) scanned_since: i128,
    pub(super) is_started: bool,
    /// Whether its second hook has come, or never will.
    pub(super) is_in_background: bool,
    has_ended: bool,
    is_killed: bool,
    /// The files that it is writing, each as it was last seen, and when.
    pub(super) writing: BTreeMap<Vec<u8>, (i128, Scanned)>,
    /// The files whose changes are its own up to a file time, and for a scan to log.
    left: BTreeMap<Vec<u8>, i128>,
    leaves_no_more: bool,
    pub(super) entered: BTreeMap<Vec<u8>, Entered>,
    unprivileged: BTreeSet<Vec<u8>>,
    top: Vec<u8>,
}

/// The part of a journal that was new.
#[derive(Default)]
pub(super) struct Tail {
    /// Each with whether it comes before a write.
    pub(super) sights: Vec<(Sight, bool)>,
    /// When the supervisor has saved all uncommitted files.
    pub(super) saved_all: Option<i128>,
    /// Whether nothing more will come.
    pub(super) is_last: bool,
}

impl Trace {
    /// `None` where a scan would go by more than paths and lists of ignored files.
    pub(super) fn offer(
        repo: &RepoPaths,
        footprint: &Footprint,
        offer: Offer,
    ) -> Result<Option<Self>> {
        let config = Config::of(repo.chain.own())?;
        if config.is_on("core.ignorecase")? || config.is_off("status.showuntrackedfiles")? {
            return Ok(None);
        }
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let targets =
            footprint.targets().filter_map(|target| target.strip_prefix(repo.root()).ok());
        let ticket = Ticket {
            top: bytes(repo.root()),
            made: host::file_time(),
            targets: targets.map(bytes).collect(),
            for_ignored: Budget::for_ignored(&config)?,
            expects_git: offer.expects_git,
        };
        let parent = match offer.is_sandboxed {
            true => std::env::temp_dir(),
            false => repo.own.create_folder(FOLDER)?,
        };
        let (spool, read) =
            Spool::create(&parent, &ticket).map_err(|error| Error::state(&parent, error))?;
        Ok(Some(Self {
            spool,
            read,
            log: Bookmark::now(&repo.shared),
            scans: if offer.is_expected && !offer.expects_git { Scans::No } else { Scans::ForAll },
            scanned_since: ticket.made,
            is_started: false,
            is_in_background: false,
            has_ended: false,
            is_killed: false,
            writing: BTreeMap::new(),
            left: BTreeMap::new(),
            leaves_no_more: false,
            entered: BTreeMap::new(),
            unprivileged: BTreeSet::new(),
            top: ticket.top,
        }))
    }

    /// Keeps a shell that has not come by now from being traced. The scans then cover the command.
    pub(super) fn withdraw(&self) {
        self.spool
            .claim()
            .into_iter()
            .for_each(|mut journal| journal.append(&[Record::Scans(Scans::ForAll)]));
    }

    /// After the scan that it needed, if any.
    pub(super) fn move_to_background(&mut self) {
        if self.leaves_no_more {
            (self.scans, self.left) = (Scans::No, BTreeMap::new());
        }
        self.is_in_background = true;
        self.unprivileged.clear();
    }

    /// Takes in what has been added to the journal.
    pub(super) fn read_on(&mut self) -> Tail {
        // The lock is looked at first, so that no record can follow the last that is read.
        let (is_held, mut tail) = (self.spool.is_held(), Tail::default());
        let records = match self.spool.read(self.read) {
            Ok((records, end)) => {
                self.read = end;
                records
            }
            // It is another user's.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return tail,
            Err(_) => vec![Record::Scans(Scans::ForAll), Record::Ended],
        };
        tail.is_last = self.is_started && !is_held;
        let is_sound = |path: &[u8]| RepoPath::new(path).is_ok_and(|clean| clean[..] == *path);
        for record in records {
            match record {
                Record::Started => self.is_started = true,
                Record::Scans(scans) => (self.scans, self.leaves_no_more) = (scans, false),
                Record::LeavesNoMore if self.left.is_empty() => self.scans = Scans::No,
                Record::LeavesNoMore => self.leaves_no_more = true,
                Record::Moved(moved) => self.entered.retain(|folder, _| !is_within(folder, &moved)),
                Record::SavedAll(time) => (self.scanned_since, tail.saved_all) = (time, Some(time)),
                Record::Before(sight) if is_sound(&sight.path) => tail.sights.push((sight, true)),
                Record::After(sight) if is_sound(&sight.path) => tail.sights.push((sight, false)),
                Record::Left(path, until) => _ = self.left.insert(path, until),
                Record::Entered { folder, kind, stamp, time } if is_sound(&folder) => {
                    let folder = [&folder[..], b"/"].concat();
                    self.entered.entry(folder).or_insert(Entered { kind, stamp, time });
                }
                Record::Unprivileged(name) => _ = self.unprivileged.insert(name),
                Record::Ended => self.has_ended = true,
                Record::Before(_) | Record::After(_) | Record::Entered { .. } => {}
            }
        }
        self.is_killed = tail.is_last && !self.has_ended;
        tail.is_last |= self.has_ended;
        tail
    }

    /// Whether the journal has records that are not taken in.
    pub(super) fn is_behind(&self) -> bool {
        self.spool.read(self.read).is_ok_and(|(records, _)| !records.is_empty())
    }

    pub(super) fn has_any_unlogged(&self) -> bool {
        !self.left.is_empty() || self.is_behind()
    }

    /// The files that it may have written, and that are not logged yet.
    pub(super) fn unlogged(&self) -> BTreeSet<Vec<u8>> {
        let mut ahead = self.clone();
        let new = ahead.read_on().sights.into_iter().map(|(sight, _)| sight.path);
        let left = ahead.left.into_iter().filter(|(path, _)| !self.left.contains_key(path));
        new.chain(ahead.writing.into_keys()).chain(left.map(|(path, _)| path)).collect()
    }

    /// Whether it has left more to the scans since it was last read.
    pub(super) fn asks_for_more(&self) -> bool {
        let mut ahead = self.clone();
        ahead.read_on();
        ahead.scans > self.scans
    }

    /// Whether a change of this file, which the journal does not have, is the command's all the same.
    pub(super) fn has_left(&self, file: &Path, changed: Option<i128>) -> bool {
        let path = file.as_os_str().as_bytes().strip_prefix(&self.top[..]);
        let until = path.and_then(|path| self.left.get(path.strip_prefix(b"/").unwrap_or(path)));
        // A missing file has the time of its folder, which any neighbour moves on.
        until.is_some_and(|&until| {
            changed.is_none_or(|time| time <= until) || Stamp::at(file).is_none()
        })
    }

    /// For the model, on how tracing has changed the command's course.
    pub(super) fn notices(&self) -> Vec<String> {
        let unprivileged = self.unprivileged.iter().map(|name| {
            let name = printable::text(name);
            format!("Your command was traced, so `{name}` ran without its privileges. A command that starts with `: sudo;` is not traced.")
        });
        let killed = self.is_killed.then(|| {
            "The supervisor that traced your command was killed. Since then the command and its jobs could not write files or start programs (\"Function not implemented\"). Run it again.".into()
        });
        unprivileged.chain(killed).collect()
    }
}
