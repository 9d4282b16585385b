//! One repository's workers: their records, and who is behind them now.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd as _, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::lifecycle::{Event, Phase};
use super::record::{Holding, Record};
use super::settings::Settings;
use super::table::{SCHEMA, Table};
use super::{external, inbox, queue, survivors};
use crate::barrier::{Caller, Level, Options, Request, default_wait};
use crate::git::{Config, Repository, worktrees};
use crate::repo::paths::RepoPaths;
use crate::store::operation::{self, Id};
use crate::store::prefix::Prefix;
use crate::store::records::Access;
use crate::store::sqlite::Sqlite;
use crate::sys::{self, lifeline, range_lock};
use crate::{Error, ErrorKind, Result};

pub(super) const FOLDER: &str = "workers";
pub(super) const LIFELINE: &str = "lifeline";
pub(super) const BELL: &str = "bell";

/// What a process is to a worker. It says so with a shared lock on the workers' folder, at an offset
/// made of the id and the role.
#[derive(Clone, Copy)]
pub(super) enum Role {
    Supervisor,
    Lander,
    Remover,
    /// A lander that has yet to join the queue.
    Sealer,
}

pub(crate) struct Registry {
    pub(super) repo: RepoPaths,
    /// Where a relative path starts.
    pub(super) here: PathBuf,
    pub(super) caller: Arc<Caller>,
    pub(super) settings: Settings,
    database: RefCell<Option<Sqlite>>,
    /// Holds no lock, and so sees all.
    roll: OnceCell<File>,
}

impl Registry {
    pub(crate) fn at(path: &Path, caller: &Arc<Caller>) -> Result<Self> {
        let repo = RepoPaths::find(path)?;
        Ok(Self {
            settings: Settings(Config::of(repo.chain.own())?),
            repo,
            here: path.to_owned(),
            caller: Arc::clone(caller),
            database: RefCell::default(),
            roll: OnceCell::new(),
        })
    }

    /// Where there has never been a worker, the answer is the default and nothing is made.
    pub(super) fn read<T: Default>(
        &self,
        work: impl FnOnce(&mut Table<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        if self.is_unused() { Ok(T::default()) } else { self.transaction(Access::Shared, work) }
    }

    pub(super) fn is_unused(&self) -> bool {
        self.database.borrow().is_none() && !Sqlite::has(&self.repo.shared, &SCHEMA)
    }

    pub(super) fn write<T>(&self, work: impl FnOnce(&mut Table<'_, '_>) -> Result<T>) -> Result<T> {
        self.transaction(Access::Exclusive, work)
    }

    fn transaction<T>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Table<'_, '_>) -> Result<T>,
    ) -> Result<T> {
        let mut opened = self.database.borrow_mut();
        let database = match &mut *opened {
            Some(database) => database,
            None => {
                let patience = default_wait(&self.settings.0)?
                    .clamp(Duration::from_secs(5), Duration::from_secs(86_400));
                opened.insert(Sqlite::open_as(&self.repo.shared, &SCHEMA, patience)?)
            }
        };
        let file = &self.repo.shared.path().join(SCHEMA.file);
        database.transaction(access, |transaction| work(&mut Table { transaction, file }))
    }

    /// Reads, changes and writes one record as one step, and returns it as it then is.
    pub(super) fn update(&self, id: Id, change: impl FnOnce(&mut Record)) -> Result<Record> {
        self.update_among(id, |record, _| {
            change(record);
            Ok(())
        })
    }

    /// The same, for a change that depends on other records. If the state changes, those whose turn
    /// that may bring are rung.
    pub(super) fn update_among(
        &self,
        id: Id,
        change: impl FnOnce(&mut Record, &mut Table<'_, '_>) -> Result<()>,
    ) -> Result<Record> {
        let (record, live) = self.write(|table| {
            let before = table.get(id)?.ok_or_else(|| unknown(&id.to_string()))?;
            let mut record = before.clone();
            change(&mut record, table)?;
            if record != before {
                table.put(&record)?;
            }
            let has_moved = record.life.phase != before.life.phase;
            Ok((record, if has_moved { table.live()? } else { Vec::new() }))
        })?;
        queue::front(&live).for_each(|waiter| self.ring(waiter.id));
        Ok(record)
    }

    pub(super) fn get(&self, id: Id) -> Result<Record> {
        self.read(|table| table.get(id))?.ok_or_else(|| unknown(&id.to_string()))
    }

    /// The worker with this id, or else the latest with this name, or else all with this prefix.
    pub(super) fn candidates(&self, id_or_name: &str) -> Result<Vec<Record>> {
        self.read(|table| {
            let whole = Id::parse(id_or_name).map(|id| table.get(id)).transpose()?.flatten();
            match (
                whole.map_or_else(|| table.named(id_or_name), |one| Ok(Some(one)))?,
                Prefix::parse(id_or_name),
            ) {
                (None, Some(prefix)) => table.starting_with(prefix),
                (found, _) => Ok(Vec::from_iter(found)),
            }
        })
    }

    /// The only one of those, as it really is. Or else the worktree or the branch that the text names.
    pub(super) fn find(&self, id_or_name: &str) -> Result<Record> {
        let mut candidates = self.candidates(id_or_name)?;
        let found = match Prefix::parse(id_or_name) {
            Some(prefix) => prefix.sole(candidates, Record::shown)?,
            None => candidates.pop(),
        };
        match found {
            Some(found) => self.look(found),
            None => match external::find(self, id_or_name)?.ok_or_else(|| unknown(id_or_name))? {
                found if found.is_external() => Ok(found),
                found => self.look(found),
            },
        }
    }

    /// The same, or the worker that has resumed its worktree since.
    pub(super) fn find_holder(&self, id_or_name: &str) -> Result<Record> {
        let mut record = self.find(id_or_name)?;
        while let Some(Holding::PassedOn(next)) = record.tree.as_ref().map(|tree| tree.holding) {
            record = self.look(self.get(next)?)?;
        }
        super::worktree::locate(self, record)
    }

    /// Those that have succeeded, and whose supervisors are landing them.
    pub(super) fn landing_by_themselves(&self) -> Result<Vec<Record>> {
        let mut records = self.read(|table| table.listed(0))?;
        records.retain(|record| {
            record.lands
                && record.life.phase == Phase::Succeeded
                && self.lifeline(record.id).is_some()
        });
        Ok(records)
    }

    /// Those that really are live.
    pub(super) fn live(&self) -> Result<Vec<Record>> {
        let mut live = self.look_at_all(self.read(|table| table.live())?)?;
        live.retain(Record::is_live);
        Ok(live)
    }

    pub(super) fn look_at_all(&self, records: Vec<Record>) -> Result<Vec<Record>> {
        records.into_iter().map(|record| self.look(record)).collect()
    }

    /// Records it as lost if its supervisor has died.
    pub(super) fn look(&self, record: Record) -> Result<Record> {
        if record.is_external() {
            return external::refresh(self, record);
        }
        if !record.is_live() || self.is_attended(record.id, Role::Supervisor)? {
            // Whoever cancelled it may have died before ringing.
            (record.life.phase == Phase::Cancelling).then(|| self.ring(record.id));
            return Ok(record);
        }
        self.milestone("worker-look")?;
        // It may have ended in order since it was read.
        let record = self.get(record.id)?;
        if !record.is_live() {
            return Ok(record);
        }
        let (left, mut has_won) = (survivors::stop(self, &record), false);
        let record = self.update(record.id, |record| {
            has_won = record.hear(Event::Lose, None);
            if has_won {
                let more = left.map(|left| format!("; {left}")).unwrap_or_default();
                record.reason = Some(format!("its supervisor died{more}"));
            }
        })?;
        if has_won {
            survivors::remove_temp(&record);
            inbox::notify(self, &record, 1)?;
        }
        Ok(record)
    }

    /// The role lasts until the file is closed.
    pub(super) fn attend(&self, id: Id, role: Role) -> Result<File> {
        let folder = self.repo.shared.create_folder(FOLDER)?;
        let attend = || {
            let roll = self.repo.shared.open_folder_to_lock(FOLDER)?;
            range_lock::share(&roll, place(id, role)).map(|()| roll)
        };
        attend().map_err(|error| Error::state(&folder, error))
    }

    /// Fails if anyone has one of these roles. Inside a transaction that goes on to take a role or
    /// the worktree, this excludes them.
    pub(super) fn require_unattended(&self, record: &Record, roles: &[Role]) -> Result<()> {
        for &role in roles {
            if self.is_attended(record.id, role)? {
                return Err(taken(record, role));
            }
        }
        Ok(())
    }

    /// The same, for one who has the role through `own`.
    pub(super) fn require_sole(&self, own: &File, record: &Record, role: Role) -> Result<()> {
        let other = range_lock::find(own, place(record.id, role))
            .map_err(|error| Error::state(self.repo.shared.path(), error))?;
        other.map_or(Ok(()), |_| Err(taken(record, role)))
    }

    pub(super) fn is_attended(&self, id: Id, role: Role) -> Result<bool> {
        self.is_locked(place(id, role))
    }

    pub(super) fn has_any(&self, role: Role) -> Result<bool> {
        let first = (role as u64) << 61;
        self.is_locked(first..first + ((1 << 61) - 1))
    }

    fn is_locked(&self, range: std::ops::Range<u64>) -> Result<bool> {
        let folder = self.repo.shared.path().join(FOLDER);
        let failure = |error| Error::io("examine", &folder, error);
        let roll = match self.roll.get() {
            Some(roll) => roll,
            None => match self.repo.shared.open_folder_to_lock(FOLDER) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
                opened => {
                    let opened = opened.map_err(failure)?;
                    self.roll.get_or_init(|| opened)
                }
            },
        };
        Ok(range_lock::find(roll, range).map_err(failure)?.is_some())
    }

    /// The worker's own folder in the state.
    pub(super) fn folder(&self, id: Id) -> PathBuf {
        self.repo.shared.path().join(FOLDER).join(id.to_string())
    }

    pub(super) fn ring(&self, id: Id) {
        lifeline::ring(&self.folder(id).join(BELL));
    }

    /// `None` once the supervisor has done all that anyone waits for.
    pub(super) fn lifeline(&self, id: Id) -> Option<File> {
        lifeline::watch(&self.folder(id).join(LIFELINE))
    }

    /// Sleeps until one of these workers may have ended, one of `others` is ready, or `limit` passes.
    pub(super) fn sleep(&self, on: &[Id], others: &[BorrowedFd<'_>], limit: Duration) {
        // One that has just ended, or a disk without named pipes.
        const UNWATCHED: Duration = Duration::from_millis(50);
        let lines: Vec<File> = on.iter().filter_map(|&id| self.lifeline(id)).collect();
        let limit = if lines.len() < on.len() { limit.min(UNWATCHED) } else { limit };
        let limit = if lines.is_empty() { limit } else { limit.min(lifeline::RECHECK) };
        lifeline::sleep(lines.iter().map(File::as_fd).chain(others.iter().copied()), limit);
    }

    /// A patient request in the checkout at `path`. It has no actor, so that Git takes all the
    /// changes there, whoever made them.
    pub(super) fn request(&self, path: &Path, level: Level, label: &str) -> Result<Request> {
        let caller = Arc::new(Caller { actor: None, ..Caller::clone(&self.caller) });
        let options = Options::new().wait(default_wait(&self.settings.0)?).label(label);
        Ok(Request::new(&caller, path.to_owned(), Some(level), options))
    }

    /// Git for the repository as a whole, which goes on working when a worktree is removed.
    pub(super) fn git(&self) -> Result<Repository> {
        worktrees::whole_repository(self.common_dir()?)
    }

    pub(super) fn common_dir(&self) -> Result<&Path> {
        self.repo.common_dir.as_deref().ok_or_else(|| {
            let message =
                format!("{} is in no working tree of a Git repository", crate::printable::path(self.repo.root()));
            Error::new(
                ErrorKind::Usage,
                message,
                "Run this in one: `git init` makes one, as does `git worktree add DIR` for a bare repository. Or use `interlock run --in-place`.",
            )
        })
    }

    pub(super) fn milestone(&self, name: &'static str) -> Result<()> {
        sys::disk::milestone(name).map_err(|error| Error::state(self.repo.shared.path(), error))
    }
}

fn place(id: Id, role: Role) -> std::ops::Range<u64> {
    let offset = (id.number() % (1 << 61)) | (role as u64) << 61;
    offset..offset + 1
}

fn taken(record: &Record, role: Role) -> Error {
    let what = if matches!(role, Role::Lander) { "landed" } else { "removed" };
    let hint = format!("Try again later. See `interlock worker show {}`.", record.id);
    Error::new(ErrorKind::InUse, format!("{} is being {what}", record.shown()), hint)
}

fn unknown(id: &str) -> Error {
    operation::unknown("worker, worktree or branch", id, "worker list --all --branches")
}
