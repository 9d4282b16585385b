//! Answers questions about owners, and stores what it had to work out for them.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::time::Duration;

use super::activity::Activity;
use super::authorship::{Authorship, LIKELY, Owner};
use super::fold::{Fold, Sources, Subject, in_gits_form};
use super::record::{Record, Saved, Step};
use super::sweep::{Standing, Sweep};
use super::table::{self, Table};
use super::underway::{self, Underway};
use super::weave::OwnerId;
use crate::git::{
    Config, Head, ObjectId, RepoPath, Repository, Speller, Status, StatusEntry, Unfinished,
};
use crate::repo::entry::Entry;
use crate::repo::paths::RepoPaths;
use crate::repo::spelling::is_misspelled;
use crate::repo::version::Version;
use crate::store::content::{Batch, Pin};
use crate::store::log;
use crate::store::operation::Mark;
use crate::{Error, ErrorKind, Result, printable, sys};

/// Fewer operations and changes are read again faster than the table is synced.
const WORTH_STORING: usize = 64;

pub(crate) struct Ledger<'a> {
    pub(crate) repo: &'a RepoPaths,
    pub(super) table: Table,
    /// Whether the table has taken in so much more of the log than the stored one that it is worth storing.
    is_ahead: bool,
    /// The table's names, and after them those that only a change under way has. A subagent that has
    /// ended has its parent's.
    names: Vec<Option<String>>,
    /// The records that questions have folded.
    folded: RefCell<BTreeMap<Vec<u8>, Record>>,
    vanished: OnceCell<Vanished>,
    /// The files and folders that are being changed now, and by whom.
    underway: HashMap<Vec<u8>, OwnerId>,
    activity: Activity,
    /// Without it, nothing is stored.
    pin: Option<Pin>,
}

/// The last versions of files that are gone without a word in the log, by size, with their paths.
type Vanished = HashMap<u64, Vec<(Version, Vec<u8>)>>;

/// Which version of a dirty file is asked about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Disk,
    Index,
    /// An index as a command has left it, before the others' changes are taken out again.
    Proposal,
}

/// Owners by their [titles](Sweep::title), each with the paths in which it has uncommitted changes.
pub(crate) type OthersChanges<'a> = BTreeMap<&'a str, BTreeSet<RepoPath>>;

impl<'a> Ledger<'a> {
    /// To know the author of what a file or the index holds, read this after it. `wait` is for a
    /// collection that is running.
    pub(crate) fn read(repo: &'a RepoPaths, wait: Option<Duration>) -> Result<Self> {
        match (log::length(&repo.shared) > 0).then(|| Pin::hold(repo, wait)).transpose() {
            Err(error) if error.kind() == ErrorKind::Timeout => Err(error),
            // State that cannot be written is not collected either.
            pin => Self::with_pin(repo, pin.ok().flatten()),
        }
    }

    /// For a report, which holds no lock and does not wait for a collection. `asked` is the
    /// [time](sys::host::file_time) before it asked Git about HEAD.
    pub(crate) fn read_for_report(repo: &'a RepoPaths, asked: i128) -> Result<Self> {
        let mut ledger =
            Self::read(repo, Some(Duration::ZERO)).or_else(|_| Self::with_pin(repo, None))?;
        // A table that was stored since may know a later HEAD, and must not be taken back.
        let stored = table::file(&repo.own).metadata();
        if stored.is_ok_and(|table| sys::host::change_time(&table) >= asked) {
            ledger.pin = None;
        }
        Ok(ledger)
    }

    /// For questions about how things stood under an earlier HEAD, whose answers must not be stored.
    pub(crate) fn read_only(repo: &'a RepoPaths) -> Result<Self> {
        Self::with_pin(repo, None)
    }

    pub(super) fn with_pin(repo: &'a RepoPaths, pin: Option<Pin>) -> Result<Self> {
        let writes = underway::all(repo);
        let mut table = Table::load(&repo.own)?;
        let is_ahead = table.catch_up(&repo.shared, &repo.worktree())? >= WORTH_STORING;
        let config = Config::of(repo.chain.own())?;
        let mut activity = Activity::of(repo, &config, &table.last_steps)?;
        let (mut names, mut underway) = (table.names.clone(), HashMap::new());
        for Underway { actor, paths } in writes {
            let id = table.id_of(Some(&actor)).unwrap_or_else(|| {
                names.push(Some(actor.clone()));
                OwnerId(names.len() as u32 + 1)
            });
            underway.extend(paths.into_iter().map(|path| (path, id)));
            activity.active.insert(actor);
        }
        for name in names.iter_mut().flatten() {
            let actor = name.trim_end_matches(LIKELY);
            *name = [activity.heir(actor), &name[actor.len()..]].concat();
        }
        let (folded, vanished) = Default::default();
        Ok(Self { repo, table, is_ahead, names, folded, vanished, underway, activity, pin })
    }

    /// How the changes of `owner` stand to a step. Without a `path`, in a file that it does not name.
    pub(crate) fn standing(
        &self,
        sweep: &Sweep,
        path: Option<&[u8]>,
        owner: Owner<'_>,
    ) -> Standing {
        let is_active = owner.name().is_some_and(|name| self.activity.active.contains(name));
        sweep.standing(owner, is_active, path)
    }

    #[cfg(feature = "cli")]
    pub(crate) fn active(&self) -> impl Iterator<Item = &str> {
        let actors = self.activity.active.iter().map(String::as_str);
        actors.filter(|&actor| self.activity.heir(actor) == actor)
    }

    /// Whether the step has to leave the changes of `owner` in this file.
    pub(crate) fn protects(&self, sweep: &Sweep, path: &[u8], owner: Owner<'_>) -> bool {
        self.standing(sweep, Some(path), owner) == Standing::Protected
    }

    /// Whether this working tree may hold changes of that standing.
    pub(crate) fn may_hold(&self, sweep: &Sweep, standing: Standing) -> bool {
        let logged = self.table.records.values().flat_map(|record| record.writers.keys());
        let mut owners = self.underway.values().chain(logged).map(|&id| self.owner(id));
        sweep.spares_user || owners.any(|owner| self.standing(sweep, None, owner) == standing)
    }

    /// Whether this file may. Only the user and those who have lately changed it can have any.
    pub(crate) fn may_hold_in(&self, sweep: &Sweep, path: &[u8], standing: Standing) -> bool {
        let has = |id| self.standing(sweep, Some(path), self.owner(id)) == standing;
        has(OwnerId::NOBODY) || has(self.writer_of(path)) || {
            let record = self.table.records.get(path).or_else(|| Some(self.moved_to(path)?.1));
            record.is_some_and(|record| record.writers.keys().copied().any(has))
        }
    }

    /// The paths that `actor` or its subagents have lately changed.
    pub(crate) fn paths_of(&self, actor: Option<&str>) -> BTreeSet<&[u8]> {
        let is_its = |record: &Record| record.writers.keys().any(|&id| self.owner(id).is_of(actor));
        let touched = self.table.records.iter().filter(|(_, record)| is_its(record));
        touched.map(|(path, _)| &path[..]).collect()
    }

    pub(crate) fn has_seen(&self, path: &[u8]) -> bool {
        self.table.records.contains_key(path)
            || self.writer_of(path) != OwnerId::NOBODY
            || self.moved_to(path).is_some()
    }

    /// The authorship of each of these files. Submodules have none, and are left out.
    pub(crate) fn attribute<'d>(
        &self,
        git: &Repository,
        files: &[&'d StatusEntry],
        side: Side,
    ) -> Result<Vec<(&'d StatusEntry, Authorship<'_>)>> {
        let mut attributed = Vec::new();
        self.attribute_each(git, files, side, |file, authorship| {
            attributed.push((file, authorship))
        })?;
        Ok(attributed)
    }

    /// Folds the waiting steps of those of these files that are staged, with their staging in view.
    /// A [`Side::Proposal`] would fold them without it.
    pub(crate) fn note_staging<'d>(
        &self,
        git: &Repository,
        files: impl IntoIterator<Item = &'d StatusEntry>,
    ) -> Result<()> {
        let has_steps = |path: &[u8]| {
            self.table.records.get(path).is_some_and(|record| !record.steps.is_empty())
        };
        let staged = files.into_iter().filter(|file| file.is_staged() && has_steps(&file.path));
        self.attribute_each(git, &staged.collect::<Vec<_>>(), Side::Disk, |_, _| {})
    }

    /// As [`attribute`](Self::attribute), without holding all of them in memory.
    pub(crate) fn attribute_each<'s, 'd>(
        &'s self,
        git: &Repository,
        files: &[&'d StatusEntry],
        side: Side,
        visit: impl FnMut(&'d StatusEntry, Authorship<'s>),
    ) -> Result<()> {
        // After `git mv` of only the case, the old name still leads to the file.
        let mut speller = Speller::new(self.repo.chain.own());
        let removed = files.iter().filter(|file| file.head.is_some() && file.index.is_empty());
        let renamed =
            removed.map(|file| &file.path).filter(|&old| speller.other_name(old).is_some());
        let renamed = BTreeSet::from_iter(renamed);
        let read = |path: &RepoPath| {
            if renamed.contains(path) {
                return Ok(None);
            }
            let found = self.repo.open(path)?.read();
            found.map_err(|error| Error::io("read", &self.repo.file(path), error))
        };
        self.attribute_as(git, files, side, read, visit)
    }

    /// The same, as if the files held what `read` gives. Unless that is what they hold, the ledger
    /// must be [read-only](Self::read_only).
    pub(crate) fn attribute_as<'s, 'd>(
        &'s self,
        git: &Repository,
        files: &[&'d StatusEntry],
        side: Side,
        read: impl Fn(&RepoPath) -> Result<Option<(Version, Vec<u8>)>>,
        mut visit: impl FnMut(&'d StatusEntry, Authorship<'s>),
    ) -> Result<()> {
        let files: Vec<&StatusEntry> =
            files.iter().copied().filter(|file| !file.is_submodule()).collect();
        if files.is_empty() {
            return Ok(());
        }
        let records: Vec<Record> = files.iter().map(|file| self.record(file)).collect();
        let subjects: Vec<Subject<'_>> = files
            .iter()
            .zip(&records)
            .map(|(file, record)| Subject::of(file, record, side == Side::Proposal))
            .collect();
        let mut sources = Sources::new(self.repo, git, &subjects, self.table.last_committer())?;
        for (file, subject) in files.into_iter().zip(&subjects) {
            let (head, path) = (sources.blob(subject.head), &file.path);
            let found = read(path)?;
            let version = found.as_ref().map(|(version, _)| *version);
            let convert = |(version, bytes)| {
                in_gits_form(&mut sources.conversions, path, Entry::of(&version, bytes), &head)
            };
            let on_disk = found.map(convert).transpose()?.flatten();

            let mut fold = Fold::run(&mut sources, subject, Some((version, on_disk.clone())))?;
            let record = fold.finish(on_disk, self.writer_of(path), || self.save(path, version))?;
            if record != *subject.record {
                self.folded.borrow_mut().insert(path.to_vec(), record);
            }
            let difference = match side {
                Side::Disk => fold.difference,
                Side::Index | Side::Proposal => fold.staged_difference(self.writer_of(path))?,
            };
            visit(file, Authorship { head, difference, names: &self.names });
        }
        Ok(())
    }

    /// Whose changes among `files`, on disk or staged, the step has to leave.
    pub(crate) fn others_changes(
        &self,
        git: &Repository,
        files: &[&StatusEntry],
        sweep: &Sweep,
    ) -> Result<OthersChanges<'_>> {
        let on_disk: Vec<&StatusEntry> = files
            .iter()
            .copied()
            .filter(|file| self.may_hold_in(sweep, &file.path, Standing::Protected))
            .collect();
        let staged_apart: Vec<&StatusEntry> =
            on_disk.iter().copied().filter(|file| file.is_staged() && file.is_unstaged).collect();
        let mut others_changes = OthersChanges::new();
        for (files, side) in [(on_disk, Side::Disk), (staged_apart, Side::Index)] {
            self.attribute_each(git, &files, side, |file, authorship| {
                self.add_others(&mut others_changes, &file.path, authorship.owners(), sweep);
            })?;
        }
        Ok(others_changes)
    }

    /// Whether any file of `status` has such changes. It reads no more files than it takes to tell.
    pub(crate) fn holds_others(
        &self,
        git: &Repository,
        status: &Status,
        sweep: &Sweep,
    ) -> Result<bool> {
        let (seen, unseen): (Vec<&StatusEntry>, Vec<_>) =
            status.files.iter().partition(|file| self.has_seen(&file.path));
        Ok(unseen.iter().any(|file| self.protects(sweep, &file.path, Owner::Nobody))
            || !self.others_changes(git, &seen, sweep)?.is_empty())
    }

    /// Lists `path` for those of its `owners` whose changes the step has to leave.
    pub(crate) fn add_others<'o>(
        &self,
        others_changes: &mut OthersChanges<'o>,
        path: &RepoPath,
        owners: impl IntoIterator<Item = Owner<'o>>,
        sweep: &Sweep,
    ) {
        for owner in owners.into_iter().filter(|&owner| self.protects(sweep, path, owner)) {
            others_changes.entry(sweep.title(owner)).or_default().insert(path.clone());
        }
    }

    /// Fails if `actor` changed one of these paths on another branch, and has not itself come here.
    pub(crate) fn require_same_branch<'p>(
        &self,
        actor: Option<&str>,
        paths: impl IntoIterator<Item = &'p [u8]>,
    ) -> Result<()> {
        let branch = Head::of(self.repo);
        for path in paths {
            let writers = self.table.records.get(path).into_iter().flat_map(|one| &one.writers);
            let own = writers.filter(|(id, _)| self.owner(**id).is_of(actor));
            let believed: Vec<&Head> = own.map(|(_, then)| then).collect();
            let Some(then) = believed.first().filter(|_| !believed.contains(&&branch)) else {
                continue;
            };
            let short = |head: &Head| match head.branch() {
                Some(branch) => printable::pasteable_bytes(branch.short()),
                None => "--detach".into(),
            };
            let (path, then, now) = (printable::text(path), short(then), short(&branch));
            let message = format!(
                "the checkout has been switched from {then} to {now} since you changed {path}; nothing was committed"
            );
            let hint = format!(
                "Go back with `interlock git switch {then}`, or confirm that you mean to commit here with `interlock git switch {now}`."
            );
            return Err(Error::new(ErrorKind::Stale, message, hint));
        }
        Ok(())
    }

    /// Fails if another active actor has begun a merge, rebase or the like in `git_dir`.
    pub(crate) fn refuse_others_unfinished(
        &self,
        git_dir: &Path,
        actor: Option<&str>,
    ) -> Result<()> {
        let Some(Unfinished { sequence: what, identity, .. }) = Unfinished::in_git_dir(git_dir)?
        else {
            return Ok(());
        };
        let Some(owner) = self.other_author_of(&Mark::Began(identity), actor) else {
            return Ok(());
        };
        let message = format!(
            "{} has an unfinished {what} in this checkout; nothing was done",
            printable::text(owner)
        );
        let hint = format!(
            "Your changes stay where they are. Try again when the {what} has ended, or work in a worktree of your own: `interlock run -- CMD`."
        );
        Err(Error::new(ErrorKind::Owned, message, hint))
    }

    /// The actor whose operation left this mark, if it is active and is not `caller`.
    pub(crate) fn other_author_of(&self, mark: &Mark, caller: Option<&str>) -> Option<&str> {
        self.author_of(mark).filter(|&name| self.is_other_actor(name, caller))
    }

    /// The commits and stashes of active actors other than `caller`, with their authors.
    pub(crate) fn others_commits(&self, caller: Option<&str>) -> HashMap<&ObjectId, &str> {
        let mut commits = HashMap::new();
        for made in &self.table.made {
            let (Mark::Committed(id) | Mark::Stashed(id)) = &made.mark else { continue };
            match made.actor.as_deref().map(|actor| self.activity.heir(actor)) {
                Some(actor) if self.is_other_actor(actor, caller) => commits.insert(id, actor),
                _ => commits.remove(id),
            };
        }
        commits
    }

    pub(crate) fn author_of(&self, mark: &Mark) -> Option<&str> {
        let made = self.table.made.iter().rfind(|made| made.mark == *mark)?;
        Some(self.activity.heir(made.actor.as_deref()?))
    }

    /// Whether `actor` is active, and is neither `caller` nor a subagent of it.
    fn is_other_actor(&self, actor: &str, caller: Option<&str>) -> bool {
        self.activity.active.contains(actor) && !Owner::Named(actor).is_of(caller)
    }

    fn owner(&self, id: OwnerId) -> Owner<'_> {
        Owner::numbered(id, &self.names)
    }

    /// Who is changing the file now.
    fn writer_of(&self, path: &[u8]) -> OwnerId {
        let mut ends = [0, path.len()].into_iter().chain(memchr::memchr_iter(b'/', path));
        ends.find_map(|end| self.underway.get(&path[..end]).copied()).unwrap_or(OwnerId::NOBODY)
    }

    /// The newest record of the file. That of a file which was moved unseen starts with the move.
    fn record(&self, file: &StatusEntry) -> Record {
        if let Some(folded) = self.folded.borrow().get(&file.path[..]) {
            return folded.clone();
        }
        let mut record = self.table.records.get(&file.path[..]).cloned().unwrap_or_default();
        let (at, renamed) = self.renamed_unknown_to_git(file, &record).unzip();
        let source = match (&record.folded, record.steps.first()) {
            _ if file.head.is_some() || renamed.is_some() => renamed,
            (None, None) => self.moved_to(&file.path),
            (None, Some(Step::Change(first))) => {
                first.before.and_then(|first| self.last_holder(first))
            }
            _ => None,
        };
        if let Some((from, source)) = source.filter(|(from, _)| *from != &file.path[..]) {
            record.writers = source.writers.clone().into_iter().chain(record.writers).collect();
            let arrival = source.last_saved().map(|saved| Step::Change(saved.unchanged()));
            let (from, source) = (from.to_vec(), Box::new(source.clone()));
            let moved = Step::Move { from, record: source, mover: OwnerId::NOBODY };
            let at = at.unwrap_or(0);
            record.steps.splice(at..at, [moved].into_iter().chain(arrival));
        }
        record
    }

    /// Git goes on using the old name after a rename of only the case. So the file's record has to
    /// come back from the new name, after the step that took it there.
    fn renamed_unknown_to_git(
        &self,
        file: &StatusEntry,
        record: &Record,
    ) -> Option<(usize, (&[u8], &Record))> {
        let removes = |step: &Step| matches!(step, Step::Change(change) if change.after.is_none());
        let at = record.steps.iter().rposition(removes).filter(|_| !file.index.is_empty())?;
        is_misspelled(&self.repo.file(&file.path)).then_some(())?;
        let listed = Speller::new(self.repo.chain.own()).as_listed(&file.path);
        let (path, renamed) = self.table.records.get_key_value(&listed)?;
        Some((at + 1, (path, renamed)))
    }

    /// The vanished file whose content is now at `path`, as after a person's plain `mv`.
    fn moved_to(&self, path: &[u8]) -> Option<(&[u8], &Record)> {
        let vanished = Some(self.vanished()).filter(|vanished| !vanished.is_empty())?;
        vanished.get(&self.repo.file(path).symlink_metadata().ok()?.len())?;
        self.last_holder(self.repo.open(path).ok()?.version().ok()??)
    }

    fn last_holder(&self, version: Version) -> Option<(&[u8], &Record)> {
        let (_, path) = self
            .vanished()
            .get(&version.size)?
            .iter()
            .find(|(last, _)| last.hash == version.hash)?;
        Some((path, self.table.records.get(path)?))
    }

    fn vanished(&self) -> &Vanished {
        self.vanished.get_or_init(|| {
            let mut vanished = HashMap::<_, Vec<_>>::new();
            let mut speller = Speller::new(self.repo.chain.own());
            let mut is_gone = |path: &[u8]| {
                self.repo.file(path).symlink_metadata().is_err()
                    || speller.other_name(path).is_some()
            };
            for (path, record) in &self.table.records {
                // All empty files are alike, so none is known by its content.
                let last = record
                    .last_saved()
                    .and_then(|saved| saved.version)
                    .filter(|last| last.size > 0);
                if let Some(last) = last.filter(|_| is_gone(path)) {
                    vanished.entry(last.size).or_default().push((last, path.clone()));
                }
            }
            vanished
        })
    }

    /// Puts the file into the content store, if it still is this version and that can be done.
    fn save(&self, path: &[u8], version: Option<Version>) -> Option<Saved> {
        let mut batch = self.pin.as_ref().map(|_| Batch::new(&self.repo.shared))?;
        let saved = batch.add_found(path, &self.repo.open(path).ok()?).ok()?;
        (saved == version && batch.commit().is_ok()).then_some(Saved { operation: None, version })
    }

    /// Puts a record in the place of the table's.
    pub(super) fn replace(&self, path: &[u8], record: Record) {
        self.folded.borrow_mut().insert(path.to_vec(), record);
    }

    /// The table with the folded records, for a caller that stores it itself.
    pub(super) fn into_table(mut self) -> Table {
        let mut table = std::mem::take(&mut self.table);
        table.records.extend(self.folded.take());
        self.pin = None;
        table
    }

    fn store(&mut self) -> Result<()> {
        let folded = self.folded.take();
        if self.pin.is_none() || (folded.is_empty() && !self.is_ahead) {
            return Ok(());
        }
        let own = &self.repo.own;
        let folder = own.create_folder(table::FOLDER)?;
        let lock =
            own.open_folder_to_lock(table::FOLDER).map_err(|error| Error::state(&folder, error))?;
        if !sys::Backoff::up_to(Duration::from_millis(20)).wait_until(|| lock.try_lock().is_ok()) {
            return Ok(());
        }
        let saved = self.table.merge_into_stored(self.repo, folded);
        // Not left to closing, which another thread's fork could put off.
        let _ = lock.unlock();
        saved
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        // The next question does the same work again.
        if let Err(error) = self.store() {
            tracing::info!(%error, "ownership was not stored");
        }
    }
}

/// Actors and their paths, for one line of a message.
pub(crate) fn describe(others_changes: &OthersChanges<'_>) -> String {
    let one = |(actor, paths): (&&str, &BTreeSet<RepoPath>)| {
        format!("{} ({})", printable::text(actor), printable::some_of(paths))
    };
    others_changes.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// Whether the user has switched the refusals off.
pub(crate) fn is_forced() -> bool {
    std::env::var_os("INTERLOCK_FORCE").is_some_and(|value| value == "1")
}
