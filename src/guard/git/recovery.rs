//! The record of a named actor's Git command, by which it is judged even if Interlock is killed.
//!
//! **Invariant:** a command that has broken the rule is rolled back before anyone else writes where
//! it did.
//!
//! A record is a folder in `guarded/`. Its states are:
//!
//! | It has | The command | Whoever finds it unlocked |
//! |---|---|---|
//! | No whole `snapshot` | Has not started, or is done | Removes it, once it is old |
//! | `snapshot` | Runs, or is not judged yet | Checks the rule, and goes on from there |
//! | `verdict` too | Is being rolled back | Repeats the rollback |
//!
//! `snapshot` is locked by the caller and by Git's keeper. The keeper writes at its start what
//! HEAD's reflog was when Git ended, which tells the command's moves from a person's later ones.
//! A rollback that fails is tried once more, and is then left to the checkpoint.

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::check::{Approved, Breach};
use super::commits::Fate;
use super::rollback::{Rollback, Verdict};
use super::snapshot::{Observed, Snapshot, as_bytes, as_path};
use crate::apply::journal::entries;
use crate::barrier::{Guard, Level, Options, Request, Section, config_lane};
use crate::git::{index, refs};
use crate::history::checkpoint::links;
use crate::history::gc;
use crate::ownership::sweep::{Act, Sweep};
use crate::repo::discover::common_dir_of;
use crate::repo::paths::RepoPaths;
use crate::repo::state::State;
use crate::store::content::Pin;
use crate::store::frame::{self, Unreadable};
use crate::sys::keeper::{FileMonitor, FileState, file_state};
use crate::sys::{disk, range_lock};
use crate::{Error, Result, printable};

const FOLDER: &str = "guarded";
const SNAPSHOT: &str = "snapshot";
const VERDICT: &str = "verdict";

pub(super) struct Record {
    folder: PathBuf,
    lock: File,
}

/// What has become of each tree of a snapshot.
pub(super) struct Judgement {
    pub(super) observed: Vec<Option<Observed>>,
    pub(super) fates: Vec<Fate>,
    pub(super) breach: Breach,
}

impl Judgement {
    /// Without `rights`, the rule does not bind the actor, and no breach is looked for.
    pub(super) fn of(
        section: &Section<'_>,
        snapshot: &Snapshot,
        rights: Option<(&Sweep, &Approved)>,
    ) -> Result<Self> {
        const PATIENCE: Duration = Duration::from_secs(5);
        let look = || {
            let observed = snapshot
                .trees
                .iter()
                .map(|tree| tree.observe(rights.is_some() && !snapshot.is_bulk))
                .collect::<Result<Vec<_>>>()?;
            let fate = |(tree, now): (_, &Option<Observed>)| {
                now.as_ref().map_or(Ok(Fate::default()), |now| {
                    Fate::in_tree(tree, now, snapshot.actor.as_deref())
                })
            };
            let fates =
                snapshot.trees.iter().zip(&observed).map(fate).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>((observed, fates))
        };
        let (mut observed, mut fates) = look()?;
        let Some(rights) = rights else {
            return Ok(Self { observed, fates, breach: Breach::default() });
        };
        if let Some(tree) =
            snapshot.trees.first().filter(|_| fates.iter().any(|fate| !fate.lost.is_empty()))
        {
            // Their author may have dropped them meanwhile, and has logged that by the time it lets go.
            let lane = config_lane(&common_dir_of(tree.git_dir()));
            let lane = lane.canonicalize().unwrap_or(lane);
            let mut request = section.nested(Level::Edit, Options::new().wait(PATIENCE));
            request.level = None;
            let _lane = Guard::enter(request.with_extras(vec![(lane, Level::Index)]));
            (observed, fates) = look()?;
        }
        let breach = Breach::find(snapshot, &observed, &fates, rights)?;
        Ok(Self { observed, fates, breach })
    }
}

impl Record {
    /// The monitor is for Git's keeper.
    pub(super) fn begin(
        state: &State,
        section: &Section<'_>,
        snapshot: &Snapshot,
    ) -> Result<(Self, FileMonitor)> {
        let folder = state.create_folder(FOLDER)?.join(format!("{:x}", section.key()));
        let head_log = refs::head_log(snapshot.trees[0].git_dir());
        let write = || {
            fs::create_dir(&folder)?;
            for (tree, saved) in snapshot.trees.iter().zip(saved_indexes(&folder, snapshot)) {
                let index = index::path(tree.git_dir());
                if tree.is_held && index.exists() {
                    index::copy(&index, &saved)?;
                }
            }
            let file = folder.join(SNAPSHOT);
            let mut lock = disk::create(&file, 0o600)?;
            let keepers = File::options().read(true).write(true).open(&file)?;
            range_lock::share(&lock, range_lock::ALL)?;
            range_lock::share(&keepers, range_lock::ALL)?;
            lock.write_all(&[&file_state(&head_log)[..], &frame::encode(snapshot)?].concat())?;
            Ok((lock, FileMonitor::new(&head_log, keepers)?))
        };
        let (lock, monitor) = write().map_err(|error| {
            let _ = fs::remove_dir_all(&folder);
            Error::state(state.path(), error)
        })?;
        Ok((Self { folder, lock }, monitor))
    }

    /// Returns whether all of the command has been taken back. After an error the record stays.
    pub(super) fn roll_back(
        &self,
        section: &Section<'_>,
        snapshot: &Snapshot,
        judgement: &Judgement,
        (ended, is_overtaken): (i128, bool),
    ) -> Result<bool> {
        let rollback =
            Rollback { section, snapshot, indexes: saved_indexes(&self.folder, snapshot) };
        let verdict =
            rollback.verdict(&judgement.breach, &judgement.observed, ended, is_overtaken)?;
        frame::save(&self.folder.join(VERDICT), &verdict)?;
        rollback.run(&verdict)
    }

    pub(super) fn end(self) {
        // One that stays is judged again, and found to be in order.
        if disk::remove(&self.folder.join(SNAPSHOT)).is_ok() {
            let _ = fs::remove_dir_all(&self.folder);
        }
        let _ = range_lock::unlock(&self.lock, range_lock::ALL);
    }

    /// Locks the record in `folder`, unless another has just done that or has ended it.
    fn take_over(folder: PathBuf) -> Option<Self> {
        let file = folder.join(SNAPSHOT);
        let lock = File::options().read(true).write(true).open(&file).ok()?;
        // An orderly end has removed the file before it let go.
        let is_ours = range_lock::try_exclude(&lock, range_lock::ALL).ok()? && file.exists();
        is_ours.then_some(Self { folder, lock })
    }

    /// Returns the breach, if there was one, and whether all has been taken back.
    fn settle(
        &self,
        section: &Section<'_>,
        snapshot: &Snapshot,
        head_log: FileState,
    ) -> Result<Option<(String, bool)>> {
        if let Some(verdict) = frame::load::<Verdict>(&self.folder.join(VERDICT))? {
            let indexes = saved_indexes(&self.folder, snapshot);
            return Rollback { section, snapshot, indexes }
                .run(&verdict)
                .map(|is_whole| Some((verdict.breach, is_whole)));
        }
        // Which files it named is not on record. What it has taken of the user's is in its commit.
        let act = if snapshot.is_bulk { Act::Discard } else { Act::Commit };
        let sweep = Sweep::among_actors(snapshot.actor.as_deref(), act);
        let judgement = Judgement::of(section, snapshot, Some((&sweep, &Approved::new())))?;
        if judgement.breach.is_empty() {
            return Ok(None);
        }
        let found = self.lock.metadata().map_err(|error| Error::state(&self.folder, error))?;
        let ended = i128::from(found.mtime()) * 1_000_000_000 + i128::from(found.mtime_nsec());
        let is_overtaken = file_state(refs::head_log(snapshot.trees[0].git_dir())) != head_log;
        let is_whole = self.roll_back(section, snapshot, &judgement, (ended, is_overtaken))?;
        Ok(Some((judgement.breach.describe(), is_whole)))
    }
}

fn saved_indexes(folder: &Path, snapshot: &Snapshot) -> Vec<PathBuf> {
    (0..snapshot.trees.len()).map(|position| folder.join(format!("index-{position}"))).collect()
}

/// The folder, the snapshot and HEAD's reflog of each dead command. Usually this is one `stat`.
fn abandoned(state: &State) -> Vec<(PathBuf, Snapshot, FileState)> {
    const TIME_TO_START: Duration = Duration::from_secs(3600);
    let records = state.path().join(FOLDER);
    // Most disks count a folder's subfolders in its links, after two of its own.
    if !fs::metadata(&records).is_ok_and(|records| records.nlink() != 2) {
        return Vec::new();
    }
    let mut found = Vec::new();
    for folder in entries(&records).unwrap_or_default() {
        let file = folder.join(SNAPSHOT);
        let is_locked = || {
            File::open(&file)
                .is_ok_and(|file| !matches!(range_lock::find(file, range_lock::ALL), Ok(None)))
        };
        if is_locked() {
            continue;
        }
        let bytes = fs::read(&file).unwrap_or_default();
        match bytes.split_first_chunk().map(|(head_log, rest)| (frame::decode(rest), *head_log)) {
            // It is locked before it is written, so it may have been both since the first look.
            Some((Ok((snapshot, _)), head_log)) if !is_locked() => {
                found.push((folder, snapshot, head_log))
            }
            None | Some((Err(Unreadable::Damaged), _)) if gc::is_older(&folder, TIME_TO_START) => {
                let _ = fs::remove_dir_all(&folder);
            }
            _ => {}
        }
    }
    found
}

/// The level under which a writer at `level` has to settle dead commands, if there are any.
fn level_to_settle(state: &State, level: Option<Level>) -> Option<Level> {
    let needs = |(_, snapshot, _): (_, Snapshot, _)| {
        if snapshot.is_bulk { Level::Bulk } else { Level::Index }
    };
    // An edit does not mind the index or the refs.
    abandoned(state)
        .into_iter()
        .map(needs)
        .max()
        .filter(|&needed| needed == Level::Bulk || level == Some(Level::Index))
}

pub(crate) fn is_due(state: &State, level: Option<Level>) -> bool {
    level_to_settle(state, level).is_some()
}

/// Settles what is in the way of `request`, which has not been entered.
pub(crate) fn settle_for(request: &Request) -> Result<()> {
    let Some(level) = level_to_settle(&RepoPaths::find(&request.path)?.own, request.level) else {
        return Ok(());
    };
    let mut request = request.whole(level);
    (request.recovering, request.options.epoch) = (true, None);
    let section = Guard::enter(request)?;
    // A bulk change has done all this as it began.
    if level == Level::Index {
        crate::commit::interrupted::settle_before(&section)?;
        crate::commit::settle_refs(&section)?;
        settle(&section)?;
    }
    Ok(())
}

/// Judges the dead commands of the checkout that `section` holds, and rolls them back if need be.
pub(crate) fn settle(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    settle_in(section, &RepoPaths::of(chain.clone())?)
}

pub(super) fn settle_in(section: &Section<'_>, repo: &RepoPaths) -> Result<()> {
    let (caller, is_bulk) = (section.caller(), section.level() >= Some(Level::Bulk));
    if is_bulk {
        links::settle(repo, caller, section.wait())?;
    }
    for (folder, snapshot, head_log) in abandoned(&repo.own) {
        let needs_more = if snapshot.is_bulk {
            !is_bulk
        } else {
            snapshot.trees[0].is_held && section.level().is_none() && repo.has_files()
        };
        let Some(record) = (!needs_more).then(|| Record::take_over(folder)).flatten() else {
            continue;
        };
        if let Some(snapshot) = snapshot.relocated(as_path(&state_of(repo))) {
            let (_pin, label) =
                (Pin::hold(repo, section.wait())?, printable::text(&snapshot.label));
            match record.settle(section, &snapshot, head_log) {
                Ok(None) => {}
                Ok(Some((breach, is_whole))) => {
                    let but = if is_whole { "" } else { ", but for what is said above" };
                    caller.tell(&format!("rolled back the interrupted `{label}`{but}; it would {breach}"));
                }
                Err(error) => caller.tell(&format!(
                    "the interrupted `{label}` could not be checked and rolled back: {error}; `interlock checkpoint restore {}` brings back what was there",
                    snapshot.checkpoint
                )),
            }
        }
        record.end();
    }
    Ok(())
}

/// For [`Snapshot::state`].
pub(super) fn state_of(repo: &RepoPaths) -> Vec<u8> {
    let state = repo.own.path();
    as_bytes(&crate::repo::discover::resolve(state).unwrap_or_else(|_| state.to_owned()))
}
