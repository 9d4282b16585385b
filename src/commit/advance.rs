//! Moves a branch forward, together with the checkout that has it open.
//!
//! **Resource:** a ref, and that checkout's files and index. **Invariant:** once settled, all three
//! have moved or none has, and the checkout's uncommitted changes are still there.
//!
//! It is a bulk change. One journal merges the new commit's changes into the files and the index, and
//! installs a record, `advancing`. Until the ref moves, by compare-and-swap, they merely look staged.
//! Whoever next holds the index settles a record that is left: it tries the ref again if nothing has
//! changed since, and otherwise takes back what has not been committed. Both can be repeated.
//!
//! Where no checkout has the branch open, an edit of each keeps them from switching to it meanwhile.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::apply::journal::{Draft, Effect, recover};
use crate::apply::patching::with_conversions;
use crate::apply::{Filled, transact};
use crate::barrier::{Guard, Level, Request, Section, config_lane};
use crate::git::command::Launcher;
use crate::git::config::Config;
use crate::git::index::Index;
use crate::git::objects::{self, Blobs, Difference, Forms};
use crate::git::status;
use crate::git::unfinished::unfinished;
use crate::history::checkpoint::restore::restage;
use crate::history::merge;
use crate::repo::site::Site;
use crate::repo::state::State;
use crate::store::frame;
use crate::store::operation::{IndexEntry, Kind, Operation, Restaging};
use crate::sys::disk;
use crate::{ApplyOptions, Error, ErrorKind, Options, Receipt, Result, printable};

const RECORD: &str = "advancing";

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Advance {
    pub(crate) branch: Vec<u8>,
    pub(crate) old: String,
    pub(crate) new: String,
    /// For the reflog and the history.
    pub(crate) reason: String,
}

#[derive(BorshSerialize, BorshDeserialize)]
struct Record {
    /// The key of the section that is advancing.
    owner: u64,
    advance: Advance,
    index: Vec<Restaging>,
}

pub(crate) enum Outcome {
    Done,
    /// The ref is not at the old commit any more.
    Moved,
    /// These paths have uncommitted changes that the new commit's would overlap.
    Overlap(Vec<Vec<u8>>),
    /// Who has the branch open has changed since the caller looked.
    Switched,
}

impl Advance {
    /// `request` is for the checkout at `site`, which had the branch open.
    pub(crate) fn with_checkout(&self, request: Request, site: &Site) -> Result<Outcome> {
        let section = enter(request, site)?;
        let git = Launcher::at(site.root())?;
        self.refuse_if_unfinished(site)?;
        if site.branch() != self.branch {
            return Ok(Outcome::Switched);
        }
        if self.tip(&git)?.as_ref() != Some(&self.old) {
            return Ok(Outcome::Moved);
        }
        let changes = objects::differences(&git, Some(&self.old), &self.new)?;
        let overlaps = WorktreeUpdate { section: &section, site, git: &git, advance: self }
            .carry(&changes, Way::Forward)?;
        if !overlaps.is_empty() {
            return Ok(Outcome::Overlap(overlaps));
        }
        let moved = self.move_ref(&git);
        match (self.conclude(&section, site, &git, moved.is_ok())?, moved) {
            (false, Err(error)) if self.tip(&git)?.as_ref() == Some(&self.old) => Err(error),
            (false, _) => Ok(Outcome::Moved),
            (true, _) => Ok(Outcome::Done),
        }
    }

    /// `request` is for no checkout. `held` are those that might open the branch, and `all` lists
    /// every one anew.
    pub(crate) fn alone(
        &self,
        request: Request,
        common_dir: &Path,
        held: &[&Path],
        all: impl FnOnce() -> Vec<Site>,
    ) -> Result<Outcome> {
        let edits = held.iter().map(|&top| (top.to_owned(), Level::Edit));
        let extras = edits.chain([(config_lane(common_dir), Level::Index)]).collect();
        let _section = Guard::enter(request.with_extras(extras))?;
        for site in all() {
            self.refuse_if_unfinished(&site)?;
            if site.branch() == self.branch {
                return Ok(Outcome::Switched);
            }
        }
        let git = crate::git::worktrees::launcher(common_dir)?;
        match self.move_ref(&git) {
            Ok(()) => Ok(Outcome::Done),
            Err(error) if self.tip(&git)?.as_ref() == Some(&self.old) => Err(error),
            Err(_) => Ok(Outcome::Moved),
        }
    }

    fn tip(&self, git: &Launcher) -> Result<Option<String>> {
        objects::resolve(git, &self.branch)
    }

    /// Ending a merge or a rebase would reset the branch, and drop what has landed meanwhile.
    fn refuse_if_unfinished(&self, site: &Site) -> Result<()> {
        let Some((git_dir, (what, _))) =
            site.git_dir.as_ref().and_then(|dir| Some((dir, unfinished(dir)?)))
        else {
            return Ok(());
        };
        let names_it = |folder: &&str| {
            std::fs::read(git_dir.join(folder).join("head-name"))
                .is_ok_and(|name| name.trim_ascii() == self.branch)
        };
        if site.branch() != self.branch && !["rebase-merge", "rebase-apply"].iter().any(names_it) {
            return Ok(());
        }
        let message =
            format!("{} has an unfinished {what} on the target", printable::path(site.root()));
        Err(Error::new(
            ErrorKind::Conflict,
            message,
            format!("Finish or abort the {what}, then try again."),
        ))
    }

    fn move_ref(&self, git: &Launcher) -> Result<()> {
        disk::milestone("advance-ref")
            .map_err(|error| Error::io("move", "the branch".as_ref(), error))?;
        let words = [
            b"update-ref",
            &b"-m"[..],
            self.reason.as_bytes(),
            &self.branch,
            self.new.as_bytes(),
            self.old.as_bytes(),
        ];
        git.feed_to_the_end(&words.map(OsStr::from_bytes), &[]).map(drop)
    }

    /// Makes the checkout agree with the ref, and ends the record. Returns whether the ref has moved.
    fn conclude(
        &self,
        section: &Section<'_>,
        site: &Site,
        git: &Launcher,
        has_moved: bool,
    ) -> Result<bool> {
        let failure = |error| Error::state(site.own.path(), error);
        disk::milestone("advance-conclude").map_err(failure)?;
        let has_moved = has_moved
            || self
                .tip(git)?
                .map_or(Ok(false), |tip| objects::is_ancestor(git, &self.new, &tip))?;
        if !has_moved {
            let committed = objects::tree(git, objects::resolve(git, b"HEAD")?.as_deref())?;
            let mut changes = objects::differences(git, Some(&self.new), &self.old)?;
            changes.retain(|(path, new, _)| committed.get(path) != new.as_ref());
            WorktreeUpdate { section, site, git, advance: self }.carry(&changes, Way::Back)?;
        }
        // The new entries have lost their times and their marks. Without these, Git is only slower,
        // or shows more files.
        let _ = git.feed_to_the_end(&["update-index", "-q", "--refresh"].map(OsStr::new), &[]);
        if is_sparse(site)? {
            let _ = git.feed_to_the_end(&["sparse-checkout", "reapply"].map(OsStr::new), &[]);
        }
        disk::remove(&file(&site.own)).map_err(failure).map(|()| has_moved)
    }
}

fn enter(request: Request, site: &Site) -> Result<Guard<'static>> {
    let index = site.git_dir.iter().map(|git_dir| (git_dir.clone(), Level::Index));
    Guard::enter(request.with_level(Level::Bulk).with_extras(index.collect()))
}

fn file(state: &State) -> PathBuf {
    state.path().join(RECORD)
}

pub(super) fn is_pending(state: &State) -> bool {
    file(state).exists()
}

/// Settles what a dead advance may have left at `site`, so that the ref tells the truth.
pub(crate) fn settle_at(request: Request, site: &Site) -> Result<()> {
    if is_pending(&site.own) || !recover::abandoned(&site.own).is_empty() {
        drop(enter(request, site)?);
    }
    Ok(())
}

/// Settles a dead advance's record. `section` holds the index.
pub(super) fn settle(section: &Section<'_>) -> Result<()> {
    let Some(chain) = section.found() else { return Ok(()) };
    let found = frame::load::<Record>(&file(&State::of(chain.own())?))?;
    let Some(Record { advance, index, .. }) =
        found.filter(|record| !section.descends_from(record.owner))
    else {
        return Ok(());
    };
    let (site, git) = (Site::of(chain.clone())?, Launcher::at(section.root())?);
    let now = Index::read(&git)?;
    let is_as_left = site.branch() == advance.branch
        && index.iter().all(|change| now.at(&change.path) == change.after);
    let has_moved = is_as_left && advance.move_ref(&git).is_ok();
    let outcome = match advance.conclude(section, &site, &git, has_moved)? {
        true => "it has landed",
        false => "nothing has landed",
    };
    section.caller().tell(&format!("settled an interrupted landing: {outcome}"));
    Ok(())
}

fn is_sparse(site: &Site) -> Result<bool> {
    Config::of(site.chain.own())?.is_on("core.sparsecheckout")
}

#[derive(Clone, Copy, PartialEq)]
enum Way {
    /// All or nothing, with the record.
    Forward,
    /// Whatever still can be taken back.
    Back,
}

struct WorktreeUpdate<'a> {
    section: &'a Section<'a>,
    site: &'a Site,
    git: &'a Launcher,
    advance: &'a Advance,
}

impl WorktreeUpdate<'_> {
    /// Merges `changes` into the files and the index. Returns the paths where that cannot be done.
    fn carry(&self, changes: &[Difference], way: Way) -> Result<Vec<Vec<u8>>> {
        let Self { section, site, git, advance } = *self;
        let index = Index::read(git)?;
        let entries =
            changes.iter().flat_map(|(path, old, new)| index.at(path).iter().chain(old).chain(new));
        let blobs = Blobs::read(git, entries)?;
        let hidden = if is_sparse(site)? {
            status::hidden_files(git, site.git_dir.as_deref())?
        } else {
            Vec::new()
        };
        let left_out: HashSet<&[u8]> =
            hidden.iter().filter(|path| !site.file(path).exists()).map(Vec::as_slice).collect();

        let mut overlaps = Vec::new();
        let fill = |draft: &mut Draft<'_>| {
            let mut staging = Vec::new();
            overlaps.clear();
            with_conversions(site, |conversions| {
                let mut forms = Forms(conversions);
                for change @ (path, ..) in changes {
                    match self.staged(&blobs, index.at(path), change)? {
                        Some(after)
                            if left_out.contains(&path[..])
                                || carry_file(draft, &mut forms, &blobs, change)? =>
                        {
                            staging.extend(index.restaging(path, &after));
                        }
                        _ => overlaps.push(path.clone()),
                    }
                }
                Ok(())
            })?;
            if way == Way::Forward && !overlaps.is_empty() {
                return Ok(Filled::Answer(Receipt::new(draft.id(), Vec::new())));
            }
            let marks = Vec::from_iter(restage(draft, &staging));
            if way == Way::Forward {
                let record =
                    Record { owner: section.key(), advance: advance.clone(), index: staging };
                let frame =
                    frame::encode(&record).map_err(|error| Error::state(site.own.path(), error))?;
                draft.also(Effect::Install(RECORD.into()), frame);
            }
            let operation = Operation::new(Kind::Land, &advance.reason, site, section.caller());
            Ok(Filled::Commit(Operation { marks, actor: None, ..operation }))
        };
        let paths = changes.iter().map(|(path, ..)| path.clone()).collect();
        let request = section.nested(Level::Edit, Options::new());
        transact(&request, site, paths, &ApplyOptions::new(), || blake3::hash(&[]), fill)?;
        if way == Way::Forward && overlaps.is_empty() {
            // The journal leaves its last steps to the next writer if they fail, and the ref must too.
            if !is_pending(&site.own) {
                let message =
                    "the checkout's index could not be updated, so the landing is unfinished";
                return Err(Error::new(
                    ErrorKind::RecoveryRequired,
                    message,
                    "Run `interlock recover`.",
                ));
            }
            // Git reads a submodule without its folder as deleted.
            let submodules = changes
                .iter()
                .filter(|(.., new)| new.as_ref().is_some_and(IndexEntry::is_submodule));
            crate::history::checkpoint::restore::revive_folders(
                site,
                submodules.map(|(path, ..)| path),
            );
        }
        Ok(overlaps)
    }

    /// The index entries that have both the change and what is staged. `None` if the two overlap.
    fn staged(
        &self,
        blobs: &Blobs,
        now: &[IndexEntry],
        (_, old, new): &Difference,
    ) -> Result<Option<Vec<IndexEntry>>> {
        if now == old.as_slice() || now == new.as_slice() {
            return Ok(Some(Vec::from_iter(new.clone())));
        }
        if now.iter().chain(old).chain(new).any(|entry| entry.stage > 0 || entry.is_submodule()) {
            return Ok(None);
        }
        let [base, ours, theirs] =
            [old.as_ref(), now.first(), new.as_ref()].map(|entry| blobs.file(entry));
        let merged = merge(base.as_ref(), ours.as_ref(), theirs.as_ref());
        let stored =
            merged.map(|merged| objects::store(self.git, &[merged.as_ref()])).transpose()?;
        Ok(stored.map(|entries| entries.into_iter().flatten().collect()))
    }
}

/// False if the change overlaps the file's own.
fn carry_file(
    draft: &mut Draft<'_>,
    forms: &mut Forms<'_>,
    blobs: &Blobs,
    (path, old, new): &Difference,
) -> Result<bool> {
    let [base, theirs] = [old, new].map(|entry| blobs.file(entry.as_ref()));
    let ours =
        draft.current(path)?.map(|file| forms.for_git(path, file, base.as_ref())).transpose()?;
    let Some(merged) = merge(base.as_ref(), ours.as_ref(), theirs.as_ref()) else {
        return Ok(false);
    };
    if merged != ours {
        draft.set(path, merged.map(|file| forms.for_disk(path, file)).transpose()?.as_ref())?;
    }
    Ok(true)
}
