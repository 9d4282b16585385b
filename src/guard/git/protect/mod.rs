//! Everything that happens around a guarded Git command for the sake of work that is not pushed.
//!
//! **Resource:** the files, the index and the refs that the command can reach. **Invariant:** what
//! it destroys can be had back, and after a named actor's command [the rule](super::check) holds.
//!
//! | Step | If it fails |
//! |---|---|
//! | Save a checkpoint, and note the others' work | The command does not run |
//! | Refuse a plain breach; store the [record](super::recovery) | The same |
//! | Run Git | |
//! | Check the rule, and roll back if it is broken | The next writer does it |
//! | Log what has changed, and remove the record | The checkpoint stays |
//!
//! It all happens inside the command's section, so what is saved is what the command then finds.

mod after;
mod before;

use std::process::ExitStatus;
use std::time::SystemTime;

use super::carry_over::{self, Carried};
use super::check::{self, Protected};
use super::context::{Aim, GuardContext};
use super::leave_out::Rewrite;
use super::recovery::{self, Judgement, Record};
use super::snapshot::Snapshot;
use super::watch::Watch;
use super::{hints, refusals};
use crate::guard::safeguard::Safeguard;
use crate::ownership::ledger::{self, Ledger};
use crate::ownership::sweep::Sweep;
use crate::sys::disk;
use crate::sys::keeper::FileMonitor;
use crate::{Error, ErrorKind, Result};

pub(super) struct Protection<'a> {
    context: GuardContext<'a>,
    watch: Watch,
    snapshot: Snapshot,
    /// They go with the snapshot's trees. The first has the files, unless `folder` does.
    safeguards: Vec<Safeguard>,
    /// For a working tree that is only a folder, whose state is apart from its Git directory's.
    folder: Option<Safeguard>,
    pub(super) rewrite: Rewrite,
    /// Only for an actor whom the rule binds.
    record: Option<(Record, FileMonitor)>,
    carried: Vec<Carried>,
    /// The context's, which also counts as named what the command is there to commit.
    sweep: Sweep,
    /// What it may take and has to tell of. Only before a bulk change.
    foreign: Vec<Protected>,
}

impl<'a> Protection<'a> {
    /// An error means that the command must not run.
    pub(super) fn prepare(context: GuardContext<'a>) -> Result<Option<Self>> {
        if context.typed("config init init-db").is_some() {
            return Ok(None);
        }
        let (section, repo) = (context.section, context.repo.clone());
        if context.aim == Aim::RefsOnly {
            recovery::settle_in(section, &repo)?;
        }
        let is_bound = context.actor().is_some() && !ledger::is_forced();
        let ledger = is_bound.then(|| Ledger::read(&repo, section.wait())).transpose()?;
        if let Some(ledger) = ledger.as_ref().filter(|_| context.aim != Aim::Borrowed) {
            refusals::of_history(&context, ledger)?;
        }
        let watch = Watch::of(&context, ledger.as_ref())?;
        let mut protection = Self::capture(context, watch)?;
        match protection.get_ready(ledger.as_ref()) {
            Ok(()) => Ok(Some(protection)),
            Err(error) => {
                protection.record.into_iter().for_each(|(record, _)| record.end());
                protection
                    .safeguards
                    .into_iter()
                    .chain(protection.folder)
                    .for_each(Safeguard::cancel);
                Err(error)
            }
        }
    }

    /// For Git's keeper.
    pub(super) fn monitor(&self) -> Option<&FileMonitor> {
        self.record.as_ref().map(|(_, monitor)| monitor)
    }

    /// An error means that the command has been rolled back, or has to be. `status` is `None` if Git
    /// could not be started.
    pub(super) fn conclude(mut self, status: Option<ExitStatus>) -> Result<()> {
        let (context, has_succeeded) =
            (&self.context, status.is_some_and(|status| status.success()));
        let (caller, approved) =
            (context.section.caller(), std::mem::take(&mut self.rewrite.approved));
        let restage =
            |()| match context.typed("merge pull rebase").filter(|_| context.aim == Aim::Own) {
                Some(_) => carry_over::restage_after_autostash(context, &self.snapshot.trees[0]),
                None => Ok(()),
            };
        if let Err(error) =
            std::mem::take(&mut self.rewrite).finish(context, has_succeeded).and_then(restage)
        {
            caller.tell(&format!(
                "other actors' changes could not be put back as they were: {error}"
            ));
        }
        let ended = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i128);
        let judged =
            disk::milestone("judge").map_err(|error| Error::state(context.repo.own.path(), error));
        let rights = self.record.as_ref().map(|_| (&self.sweep, &approved));
        let judgement = match judged
            .and_then(|()| Judgement::of(context.section, &self.snapshot, rights))
        {
            Ok(judgement) => Some(judgement),
            Err(error) if self.record.is_some() => {
                // The record stays.
                caller.tell(&format!("what the command did could not be checked, and the next writer will try again: {error}"));
                self.record = None;
                None
            }
            Err(_) => None,
        };
        if let Some(judgement) = judgement.as_ref().filter(|judgement| !judgement.breach.is_empty())
        {
            if !self.gives_up_own(judgement) {
                return Err(self.roll_back(judgement, ended));
            }
            if let Err(error) = carry_over::carry_over(context, &self.carried) {
                caller.tell(&format!(
                    "other actors' changes could not be put back as they were: {error}"
                ));
            }
        }
        let is_bound = self.record.take().map(|(record, _)| record.end()).is_some();
        let taken = judgement.as_ref().filter(|_| is_bound || !self.foreign.is_empty());
        let taken = taken.and_then(|found| {
            check::taken(&self.snapshot, found.observed[0].as_ref(), &self.foreign, &self.sweep)
                .ok()?
        });
        let took = taken.inspect(|taken| caller.tell(&taken.notice)).and_then(|taken| taken.mark);
        self.log(judgement, took, has_succeeded);
        Ok(())
    }

    /// Whether the caller has ended a merge or rebase of its own, or skipped a step of it.
    fn gives_up_own(&self, judgement: &Judgement) -> bool {
        let (tree, breach) = (&self.snapshot.trees[0], &judgement.breach);
        let has_ended =
            judgement.observed[0].as_ref().is_some_and(|now| now.unfinished != tree.unfinished);
        let is_carried = |path: &Vec<u8>| self.carried.iter().any(|file| file.path[..] == path[..]);
        breach.has_only_discarded()
            && breach.discarded.values().flatten().all(is_carried)
            && (has_ended || self.context.typed("am cherry-pick rebase revert").is_some())
    }

    fn roll_back(mut self, judgement: &Judgement, ended: i128) -> Error {
        let (context, breach) = (&self.context, &judgement.breach);
        let (label, caller) = (context.label, context.section.caller());
        let files = self.folder.as_mut().unwrap_or(&mut self.safeguards[0]);
        let saved = &files.captured.record.files;
        let is_changed = |(path, version): &&(Vec<u8>, _)| {
            context.repo.open(path).is_ok_and(|found| found.version().ok() != Some(*version))
        };
        let changed: Vec<Vec<u8>> =
            saved.iter().filter(is_changed).map(|(path, _)| path.clone()).collect();
        let rolled_back = files.keep(caller).and_then(|()| {
            let (record, _) = self.record.take().expect("only a command with a record is judged");
            let is_whole =
                record.roll_back(context.section, &self.snapshot, judgement, (ended, false))?;
            record.end();
            Ok(is_whole)
        });
        let what = format!("`{label}` would {}", breach.describe());
        match rolled_back {
            Ok(is_whole) => {
                let but = if is_whole { "" } else { ", but for what is said above" };
                let message = format!(
                    "{what}, so it has been rolled back{but}; Git's output above no longer holds"
                );
                let hint = hints::after(context, breach, |path| {
                    changed.binary_search_by(|known| known[..].cmp(path)).is_ok()
                });
                Error::new(ErrorKind::Owned, message, hint)
            }
            Err(error) => {
                let message = format!("{what}, and could not be rolled back yet: {error}");
                Error::new(
                    ErrorKind::RecoveryRequired,
                    message,
                    "Fix that, then run `interlock recover`.",
                )
            }
        }
    }
}
