//! Saves the files of one checkout before and after the command writes them.
//!
//! **Resource:** one file. **Invariant:** all that the command does to it lies between a `Before` and the
//! next `After` in the journal, or is left to the scans, which then have a state to start from.
//!
//! | A file is | Next |
//! |---|---|
//! | At rest | A held call saves it, and makes it busy |
//! | Busy | It is idle once inotify has reported each call, and the close of each descriptor and mapping |
//! | Idle | It is saved again and at rest, unless another call comes first |
//!
//! A report that never comes, as for a call that fails, keeps the file busy until the command ends.
//! That can only credit the command with a change that someone else has made to that file meanwhile.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::io::Read as _;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::calls::Touch;
use super::folders::{Class, Folders};
use super::reports::{Report, Reports};
use super::writers::{Writer, Writers};
use crate::Result;
use crate::git::is_within;
use crate::history::checkpoint::capture::Budget;
use crate::repo::stamp::Stamp;
use crate::repo::version::{Found, SYMLINK};
use crate::repo::walk::files_within;
use crate::sys::host;
use crate::tracer::{Host, Journal, Record, Scans, Sight};

/// A file that is written again and again is saved no more often than this.
const REST: Duration = Duration::from_millis(50);
/// That are busy at once, or are moved with their folder.
const MOST_FILES: usize = 5000;

/// A file that is not at rest.
struct Write {
    class: Class,
    is_left: bool,
    opens: u32,
    /// Whether another kind of call has yet to be reported.
    awaits_report: bool,
    /// Until when it is not saved again.
    rest: Option<Instant>,
}

impl Write {
    fn is_idle(&self) -> bool {
        self.opens == 0 && !self.awaits_report
    }
}

pub(super) struct Recorder {
    journal: Journal,
    host: Host,
    folders: Folders,
    reports: Reports,
    writers: Writers,
    writes: BTreeMap<Vec<u8>, Write>,
    /// Of the files that have just been saved.
    rests: HashMap<Vec<u8>, Instant>,
    /// For the files that are not ignored and for the others, each after a write and before one.
    budgets: [[Budget; 2]; 2],
    device: Option<u64>,
}

impl Recorder {
    pub(super) fn new(journal: Journal, host: Host) -> Self {
        Self {
            folders: Folders::new(journal.top()),
            budgets: [Budget::FOR_SCANS, journal.ticket.for_ignored.clone()]
                .map(|one| [one.clone(), one]),
            device: journal.top().metadata().ok().map(|top| top.dev()),
            journal,
            host,
            reports: Reports::default(),
            writers: Writers::new(host),
            writes: BTreeMap::new(),
            rests: HashMap::new(),
        }
    }

    pub(super) fn start(&mut self) {
        let scans = if self.journal.ticket.expects_git { Scans::ForSome } else { Scans::No };
        self.journal.append(&[Record::Started]);
        self.journal.set(scans);
    }

    pub(super) fn has_stopped(&self) -> bool {
        self.journal.scans == Scans::ForAll
    }

    /// Leaves all that follows to the scans.
    pub(super) fn stop(&mut self) {
        self.settle_if(|_, _| true);
        self.journal.leave_to(Scans::ForAll, self.host);
        self.folders.forget();
    }

    fn below<'p>(&self, file: &'p Path) -> Option<&'p [u8]> {
        Some(file.strip_prefix(self.journal.top()).ok()?.as_os_str().as_bytes())
    }

    fn file(&self, path: &[u8]) -> PathBuf {
        self.journal.top().join(OsStr::from_bytes(path))
    }

    /// Whether a call on this file needs no record. It is quick, and never waits.
    pub(super) fn passes_over(&self, file: &Path) -> bool {
        self.below(file).is_none_or(|path| self.folders.passes_over(path))
    }

    /// Whether the call writes a file that may have another name in the checkout.
    pub(super) fn may_miss(&self, touch: &Touch) -> bool {
        let has_links = |file: std::fs::Metadata| {
            file.is_file() && file.nlink() > 1 && Some(file.dev()) == self.device
        };
        touch.is_in_place && touch.if_present && touch.file.symlink_metadata().is_ok_and(has_links)
    }

    pub(super) fn touch(&mut self, touch: &Touch, thread: u32) {
        if self.may_miss(touch) {
            return self.stop();
        }
        let will_work = match touch.file.symlink_metadata() {
            Ok(found) => touch.if_present && (found.is_file() || found.is_symlink()),
            Err(_) => touch.if_absent,
        };
        if let Some(path) = self.below(&touch.file).filter(|_| will_work) {
            self.expect(path, &[path.to_vec()], touch.opens, thread);
        }
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path, thread: u32) {
        if let [Some(folder), Some(_)] = [from, to].map(|file| self.below(file))
            && from.is_dir()
        {
            let _ = self.folders.enter(&[folder, b"/"].concat(), &mut self.journal);
            self.journal.append(&[Record::Moved(folder.into())]);
        }
        // The two may be exchanged, so each folder's files may appear under either name.
        let mut inner = Vec::new();
        for folder in [from, to].into_iter().filter(|one| one.is_dir() && !one.is_symlink()) {
            match self.moved_with(folder, [from, to]) {
                Some(names) => inner.extend(names),
                None => return self.stop(),
            }
        }
        if from.symlink_metadata().is_err() {
            return;
        }
        let paths = [from, to].map(|file| self.below(file));
        for path in paths.into_iter().flatten() {
            let all = inner.iter().map(|name| [path, b"/", name].concat());
            let own = (!from.is_dir() || from.is_symlink()).then(|| path.to_vec());
            self.expect(path, &Vec::from_iter(all.chain(own)), false, thread);
        }
        // Its close will be reported under the new name.
        let opens = paths[0].and_then(|from| self.writes.get_mut(from));
        let opens = opens.map_or(0, |write| std::mem::take(&mut write.opens));
        paths[1].and_then(|to| self.writes.get_mut(to)).into_iter().for_each(|to| to.opens = opens);
    }

    /// The files of a folder that is moved, below it. `None` if there are too many.
    fn moved_with(&mut self, folder: &Path, ends: [&Path; 2]) -> Option<Vec<Vec<u8>>> {
        let (mut names, mut counts_all) = (Vec::new(), false);
        for path in ends.map(|end| self.below(end)).into_iter().flatten() {
            let inside = [path, b"/"].concat();
            self.folders.enter(&inside, &mut self.journal).ok()?;
            counts_all |= !self.folders.passes_over(&inside);
            let followed = self.folders.followed_in(&inside).into_iter();
            names
                .extend(followed.filter_map(|file| Some(file.strip_prefix(&inside[..])?.to_vec())));
        }
        if counts_all { files_within(folder, b"", MOST_FILES) } else { Some(names) }
    }

    /// A call is about to change these `paths`, and will be reported under the path `named`.
    fn expect(&mut self, named: &[u8], paths: &[Vec<u8>], opens: bool, thread: u32) {
        // What has happened so far must not be taken for this call's report.
        self.take_reports();
        let mut expect = || -> Result<()> {
            for path in paths.iter().filter(|path| !path.ends_with(b"/")) {
                if !self.begin(path, thread)? {
                    continue;
                }
                if !self.reports.watch(self.journal.top(), named) {
                    // The call will fail, since its folder is missing.
                    break;
                }
                if let Some(write) = self.writes.get_mut(path) {
                    write.opens += u32::from(opens);
                    write.awaits_report |= !opens;
                }
            }
            Ok(())
        };
        if expect().is_err() || self.writes.len() > MOST_FILES {
            self.stop();
        }
    }

    /// Saves the file if it is at rest. False for one that is not followed.
    fn begin(&mut self, path: &[u8], thread: u32) -> Result<bool> {
        let class = match self.writes.get(path) {
            _ if self.has_stopped() => None,
            Some(write) => Some(write.class),
            None => self.folders.class_of(path, &mut self.journal)?,
        };
        let Some(class) = class else { return Ok(false) };
        let is_gits = match self.writers.of(thread) {
            Writer::Agent => return Ok(false),
            writer => writer == Writer::Git,
        };
        if self.writes.get(path).is_some_and(|write| write.is_left != is_gits) {
            self.settle_if(|other, write| other == path && write.is_idle());
        }
        if self.writes.contains_key(path) {
            return Ok(true);
        }
        if !self.journal.has_reader() {
            self.journal.set(Scans::ForAll);
            return Ok(false);
        }
        let sight = (!is_gits).then(|| self.sight(path, class, true));
        // Git may well have a file that is too large to copy, which only a scan can tell.
        let sight = sight.filter(|one| one.is_ignored || one.copy.is_some() || one.stamp.is_none());
        let is_left = sight.is_none();
        let record = sight.map_or_else(|| self.leave(path, i128::MAX), Record::Before);
        self.journal.append(&[record]);
        let rest = self.rests.get(path).copied();
        self.writes
            .insert(path.into(), Write { class, is_left, opens: 0, awaits_report: false, rest });
        Ok(true)
    }

    fn leave(&mut self, path: &[u8], until: i128) -> Record {
        self.journal.leave_to(Scans::ForSome, self.host);
        Record::Left(path.into(), until)
    }

    fn sight(&mut self, path: &[u8], class: Class, is_before: bool) -> Sight {
        let Class { is_ignored, is_in_ignored_folder } = class;
        let budget = &mut self.budgets[usize::from(is_ignored)][usize::from(is_before)];
        let (file, time) = (self.journal.top().join(OsStr::from_bytes(path)), Sight::now());
        let (stamp, copy) = match Found::at(&file) {
            Ok(Found::Nothing | Found::Folder | Found::Special) => (None, None),
            Ok(Found::Symlink(target)) => {
                (Stamp::at(&file), self.journal.copy(&target[..], SYMLINK).ok())
            }
            Ok(Found::File(content, facts)) if budget.take(facts.len()) => (
                Some(Stamp::of(&facts)),
                self.journal.copy(content.take(facts.len()), facts.mode()).ok(),
            ),
            _ => (Stamp::at(&file), None),
        };
        Sight { path: path.into(), time, is_ignored, is_in_ignored_folder, stamp, copy }
    }

    fn take_reports(&mut self) {
        for Report { path, is_close } in self.reports.take() {
            let inside = [&path[..], b"/"].concat();
            let own = self.writes.get_mut(&path).into_iter();
            own.for_each(|write| match is_close {
                true => write.opens = write.opens.saturating_sub(1),
                false => write.awaits_report = false,
            });
            let inner =
                self.writes.range_mut(inside..).take_while(|(one, _)| is_within(one, &path));
            inner.for_each(|(_, write)| write.awaits_report = false);
        }
        let now = Instant::now();
        self.rests.retain(|_, until| *until > now);
        self.settle_if(|_, write| write.is_idle() && write.rest.is_none_or(|until| until <= now));
    }

    fn settle_if(&mut self, is_due: impl Fn(&[u8], &Write) -> bool) {
        let due = Vec::from_iter(self.writes.extract_if(.., |path, write| is_due(path, write)));
        let mut records = Vec::new();
        for (path, write) in due {
            records.push(match write.is_left {
                true => {
                    let changed = Stamp::at(&self.file(&path)).map_or(0, |stamp| stamp.changed);
                    self.leave(&path, changed.max(host::file_time()))
                }
                false => Record::After(self.sight(&path, write.class, false)),
            });
            if path.ends_with(b".gitignore") {
                self.folders.forget();
            }
            if matches!(records.last(), Some(Record::After(Sight { copy: Some(_), .. }))) {
                self.rests.insert(path, Instant::now() + REST);
            }
        }
        if !records.is_empty() {
            self.journal.append(&records);
        }
    }

    /// Before a program starts, which may be one that reads the journal.
    pub(super) fn execute(&mut self, unprivileged: Option<&OsStr>) {
        self.writers.forget();
        self.settle_idle();
        unprivileged
            .inspect(|name| self.journal.append(&[Record::Unprivileged(name.as_bytes().into())]));
    }

    fn settle_idle(&mut self) {
        self.take_reports();
        self.settle_if(|_, write| write.is_idle());
    }

    /// Does what is due. Returns how soon more will be, if no call comes.
    pub(super) fn tend(&mut self, quiet_for: Duration) -> Option<Duration> {
        const ANSWERS_LAST: Duration = Duration::from_secs(2);
        self.take_reports();
        if quiet_for >= ANSWERS_LAST && self.folders.is_asking() {
            self.folders.forget();
        }
        let has_idle = self.writes.values().any(Write::is_idle);
        has_idle.then_some(REST).or(self.folders.is_asking().then_some(ANSWERS_LAST))
    }

    /// It is readable when there is something to [tend](Self::tend).
    pub(super) fn reports(&self) -> Option<Arc<OwnedFd>> {
        self.reports.descriptor().filter(|_| !self.has_stopped())
    }

    /// The shell has ended, and the second hook is about to come.
    pub(super) fn end_of_shell(&mut self) {
        self.settle_idle();
        // A daemon that it leaves must not keep all hooks scanning.
        if self.journal.scans == Scans::ForSome && !self.writes.values().any(|write| write.is_left)
        {
            self.journal.scans = Scans::No;
            self.journal.append(&[Record::LeavesNoMore]);
        }
    }

    pub(super) fn close(&mut self) {
        self.settle_if(|_, _| true);
        self.journal.close();
        self.folders.forget();
    }
}
