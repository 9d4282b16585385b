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

use std::process::ExitStatus;
use std::time::SystemTime;

use super::carry_over::{self, Carried};
use super::check::Protected;
use super::context::{Aim, GuardContext};
use super::leave_out::{self, Rewrite};
use super::recovery::{self, Judgement, Record};
use super::snapshot::{Observed, Snapshot, Tree, as_bytes};
use super::watch::{self, MAKE_COMMITS, Watch};
use super::{commits, hints, refusals};
use crate::barrier::config_lane;
use crate::git::{Depth, Head, Repository, StateFiles, Status, Unfinished, config_file, worktrees};
use crate::guard::in_use;
use crate::guard::losses::Meaning;
use crate::guard::safeguard::{Effects, Safeguard};
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits::Refs;
use crate::ownership::ledger::{self, Ledger};
use crate::printable::some_of;
use crate::repo::discover::Chain;
use crate::repo::paths::RepoPaths;
use crate::store::operation::{Kind, Mark};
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

    fn capture(context: GuardContext<'a>, watch: Watch) -> Result<Self> {
        let GuardContext { section, repo, git, layout, label, aim, .. } = &context;
        let capture = |repo: &RepoPaths, git: &Repository, scope| {
            Safeguard::capture(repo, git, section, label, scope)
        };
        let of_git_dir = |staging, refs| Scope { staging, refs, ..Scope::default() };
        let capture_foreign = || {
            let (repo, git) = (
                RepoPaths::of_git_dir(&layout.git_dir)?,
                git.without_working_tree(&layout.git_dir),
            );
            capture(&repo, &git, of_git_dir(watch.scope.staging, watch.scope.refs))
        };
        let (own, folder) = match repo.git_dir {
            Some(_) => (capture(repo, git, watch.scope.clone())?, None),
            None => {
                let files = Scope { staging: false, refs: Refs::None, ..watch.scope.clone() };
                (capture_foreign()?, Some(capture(repo, git, files)?))
            }
        };
        let top = (*aim != Aim::RefsOnly || repo.has_files()).then(|| as_bytes(repo.root()));
        let is_held = *aim == Aim::Removal || !context.locks.indexes.is_empty();
        let mut trees = vec![tree_of(&own, git, top, Vec::new(), is_held)?];
        let mut others = Vec::new();
        if *aim == Aim::Borrowed && !worktrees::is_same(trees[0].git_dir(), &layout.git_dir) {
            others.push(capture_foreign()?);
            trees.push(tree_of(
                &others[0],
                &git.without_working_tree(&layout.git_dir),
                None,
                Vec::new(),
                true,
            )?);
        }
        let files = &folder.as_ref().unwrap_or(&own).captured;
        for (prefix, status) in &files.inner {
            let top = repo.file(&prefix[..prefix.len() - 1]);
            if section.reaches(&top) {
                let (inner, git) = (RepoPaths::find(&top)?, Repository::at(&top)?);
                let safeguard = capture(
                    &inner,
                    &git,
                    of_git_dir(status.files.iter().any(|file| file.is_staged()), Refs::All),
                )?;
                trees.push(tree_of(&safeguard, &git, Some(as_bytes(&top)), prefix.clone(), true)?);
                others.push(safeguard);
            }
        }
        let snapshot = Snapshot {
            state: Vec::new(),
            actor: context.actor().map(str::to_owned),
            label: (*label).to_owned(),
            checkpoint: files.record.id,
            is_bulk: context.is_bulk(),
            runs_programs: watch.runs_programs,
            trees,
        };
        let safeguards = [own].into_iter().chain(others).collect();
        let (rewrite, record, carried) = Default::default();
        Ok(Self { context, watch, snapshot, safeguards, folder, rewrite, record, carried })
    }

    fn get_ready(&mut self, ledger: Option<&Ledger<'_>>) -> Result<()> {
        if let Some(ledger) = ledger {
            self.note_others_work(ledger)?;
        }
        let (context, is_judged) =
            (&self.context, ledger.is_some() && self.context.aim != Aim::Removal);
        tracing::info!(
            is_judged,
            trees = self.snapshot.trees.len(),
            is_changed = self.rewrite.words.is_some(),
            "allow git"
        );
        let files = self.folder.as_mut().unwrap_or(&mut self.safeguards[0]);
        if files.holds_files() || (is_judged && files.scope.uncommitted) {
            files.save()?;
        } else if files.scope.refs == Refs::All && !files.captured.record.refs.is_empty() {
            // Git keeps the commits for a while, so a state that cannot be written stops no `push`.
            let _ = files.save();
        }
        if context.aim == Aim::Removal {
            in_use::save_submodules(
                &context.repo,
                &self.snapshot.checkpoint.to_string(),
                context.section.caller(),
            )?;
        }
        if is_judged {
            self.snapshot.state = recovery::state_of(&context.repo);
            self.record = match Record::begin(&context.repo.own, context.section, &self.snapshot) {
                Err(error)
                    if error.kind() == ErrorKind::ReadOnly && context.aim == Aim::RefsOnly =>
                {
                    None
                }
                begun => Some(begun?),
            };
        }
        self.rewrite.start(context)
    }

    /// Completes the snapshot for an actor whom the rule binds, and refuses what is plainly a breach.
    fn note_others_work(&mut self, ledger: &Ledger<'_>) -> Result<()> {
        let (context, actor) = (&self.context, self.context.actor());
        let files = &self.folder.as_ref().unwrap_or(&self.safeguards[0]).captured;
        let has_others = ledger.has_other_owners(actor);
        if files.is_blind && has_others && context.is_bulk() {
            return Err(refusals::of_unreadable(context));
        }
        let has_status =
            self.folder.is_none() && self.watch.scope.staging || self.watch.scope.uncommitted;
        let can_leave_out =
            context.aim == Aim::Own && (context.is_bulk() || !context.git.has_own_index());
        let needs_status = can_leave_out
            && !has_status
            && (context.typed("add stage").is_some()
                || (has_others && context.typed("commit").is_some()));
        let staged = match () {
            () if !needs_status => Status::default(),
            () if self.watch.scope.staging => context.git.status(Depth::Tracked)?,
            () => context.git.staged()?,
        };
        let status = if needs_status { &staged } else { &files.status };

        let holds_config = context
            .locks
            .extras
            .iter()
            .any(|(held, _)| *held == config_lane(&context.layout.common_dir));
        for (position, (tree, safeguard)) in
            self.snapshot.trees.iter_mut().zip(&self.safeguards).enumerate()
        {
            let inner = files
                .inner
                .iter()
                .find(|(prefix, _)| *prefix == tree.prefix)
                .map(|(_, status)| status);
            let other = (position > 0 || self.folder.is_some())
                .then(|| Ledger::read_only(&safeguard.repo))
                .transpose()?;
            let (own_ledger, git) = (other.as_ref().unwrap_or(ledger), tree.git()?);
            let began = tree.unfinished.clone().map(Mark::Began);
            tree.began_by =
                began.as_ref().and_then(|mark| own_ledger.author_of(mark)).map(str::to_owned);
            tree.is_anothers =
                began.is_some_and(|mark| own_ledger.other_author_of(&mark, actor).is_some());
            let mut further = Vec::new();
            if (position == 0 && holds_config)
                || (inner.is_some() && safeguard.repo.git_dir == safeguard.repo.common_dir)
            {
                further.extend(safeguard.repo.common_dir.as_deref().map(config_file));
            }
            further.extend(inner.map(|_| safeguard.repo.file(b".git")));
            tree.state = StateFiles::read(&git, tree.is_held.then(|| tree.git_dir()), &further)?;
            match inner {
                Some(status) => {
                    tree.protected =
                        Protected::among(own_ledger, &git, &status.files, actor, false)?
                }
                None if position > 0 => {}
                None if context.is_bulk() => {
                    tree.protected =
                        Protected::among(ledger, &context.git, &status.files, actor, false)?
                }
                None => {
                    tree.staged = status
                        .files
                        .iter()
                        .filter(|file| file.is_staged() && file.index.len() < 2)
                        .cloned()
                        .collect()
                }
            }
        }

        let own = &self.snapshot.trees[0];
        if context.aim == Aim::Removal {
            return refusals::of_removal(context, ledger, &self.snapshot.trees);
        }
        if can_leave_out {
            refusals::of_files(context, own, status)?;
            self.rewrite = leave_out::plan(context, ledger, status)?;
            if own.unfinished.is_some() && !own.is_anothers && !own.protected.is_empty() {
                self.carried = carry_over::carried(context, ledger, own)?;
            }
        }
        Ok(())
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
        if let Err(error) = std::mem::take(&mut self.rewrite).finish(context, has_succeeded) {
            caller.tell(&format!(
                "other actors' changes could not be put back as they were: {error}"
            ));
        }
        let ended = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as i128);
        let judged =
            disk::milestone("judge").map_err(|error| Error::state(context.repo.own.path(), error));
        let approved = self.record.as_ref().map(|_| &approved);
        let judgement = match judged
            .and_then(|()| Judgement::of(context.section, &self.snapshot, approved))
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
        self.record.take().into_iter().for_each(|(record, _)| record.end());
        self.log(judgement, has_succeeded);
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

    fn log(self, judgement: Option<Judgement>, has_succeeded: bool) {
        let (context, caller) = (&self.context, self.context.section.caller());
        let (observed, fates) =
            judgement.map(|found| (found.observed, found.fates)).unwrap_or_default();
        let (mut observed, mut fates) = (observed.into_iter(), fates.into_iter());
        let mut steps = Vec::new();
        for tree in &self.snapshot.trees {
            let (now, fate) = (observed.next().flatten(), fates.next().unwrap_or_default());
            let mut effects = Effects {
                meaning: self.watch.meaning,
                is_elsewhere: !steps.is_empty(),
                ..Effects::default()
            };
            if !fate.lost_in_remote.is_empty()
                && context.actor().is_some()
                && context.typed("fetch pull remote").is_none()
            {
                caller.tell(&format!(
                    "the remote has lost commits of {}, and a push cannot be taken back",
                    some_of(fate.lost_in_remote.keys())
                ));
            }
            let git = now.as_ref().map(|now| now.git.clone());
            if let Some(now) = now {
                self.read_effects(tree, &now, has_succeeded, &mut effects);
                let is_unmoved =
                    !now.has_moved && now.unfinished.is_none() && tree.unfinished.is_none();
                if steps.is_empty() && !has_succeeded && is_unmoved && !tree.protected.is_empty() {
                    hints::after_gits_refusal(context, tree).inspect(|notice| caller.tell(notice));
                }
                effects.dropped = Some(now.dropped);
            }
            effects.marks.extend(fate.marks);
            steps.push((git, effects));
        }
        let git = match context.repo.root().exists() {
            true => context.git.clone(),
            false => context.git.without_working_tree(&context.layout.common_dir),
        };
        let mut of_files = Effects {
            meaning: steps[0].1.meaning,
            stash: steps[0].1.stash.clone(),
            ..Effects::default()
        };
        let files = if self.folder.is_some() { &mut of_files } else { &mut steps[0].1 };
        (files.creates, files.beside_edits) = (self.watch.creates, !context.is_bulk());
        let around = Chain::find(&context.users_git.locate(b"."));
        files.is_elsewhere = around.is_ok_and(|around| around.own().path != context.repo.root());
        if context.typed("stash").is_some_and(watch::is_pop) {
            files.marks.push(Mark::Revives);
        }
        for (position, (safeguard, (own_git, effects))) in
            self.safeguards.into_iter().zip(steps).enumerate().rev()
        {
            match own_git.as_ref().filter(|_| position > 0 || self.folder.is_some()) {
                Some(git) => safeguard.conclude(git, caller, Kind::Git, effects),
                None if position == 0 => safeguard.conclude(&git, caller, Kind::Git, effects),
                // It has gone, and its files are in the first checkpoint.
                None => {}
            }
        }
        self.folder.into_iter().for_each(|folder| {
            folder.conclude(&git, caller, Kind::Git, std::mem::take(&mut of_files))
        });
    }

    /// Notes who has switched, stashed, committed or begun something, and what that means for files.
    fn read_effects(
        &self,
        tree: &Tree,
        now: &Observed,
        has_succeeded: bool,
        effects: &mut Effects,
    ) {
        let context = &self.context;
        let may_be = |names| context.locks.invocation.is_none() || context.typed(names).is_some();
        let began =
            now.unfinished.clone().filter(|_| tree.is_held && now.unfinished != tree.unfinished);
        // Whoever makes a stash, the owners of its lines are kept for as long as it lasts.
        if context.is_bulk() && may_be("merge pull rebase stash") {
            effects.stash = tree.new_stashes(now).first().copied().cloned();
            effects
                .marks
                .extend(effects.stash.clone().filter(|_| may_be("stash")).map(Mark::Stashed));
        }
        if began.is_some() && effects.meaning == Meaning::Rewritten {
            // An autostash holds the files until it has ended.
            effects.meaning = Meaning::Edited;
        } else if now.has_moved && !context.is_bulk() && context.typed("reset").is_some() {
            effects.meaning = Meaning::Rewritten;
        }
        if context.actor().is_none() {
            return;
        }
        let names_branch = |typed: &super::need::Invocation| {
            now.branch.branch().is_some_and(|branch| typed.scan("").operands == [branch.short()])
        };
        let chose_branch =
            has_succeeded && context.typed("checkout switch").is_some_and(names_branch);
        if chose_branch || (now.has_moved && now.branch != tree.branch) {
            effects.marks.push(Mark::Switched);
        }
        effects.marks.extend(began.map(Mark::Began));
        let made = match tree.refs {
            _ if !now.has_moved || now.head == tree.head => Vec::new(),
            Refs::Head => Vec::from_iter(now.head.clone()),
            Refs::All if may_be(MAKE_COMMITS) || may_be("update-ref") => {
                commits::made(tree, now).unwrap_or_default()
            }
            Refs::All | Refs::None => Vec::new(),
        };
        effects.marks.extend(made.into_iter().map(Mark::Committed));
    }
}

fn tree_of(
    safeguard: &Safeguard,
    git: &Repository,
    top: Option<Vec<u8>>,
    prefix: Vec<u8>,
    is_held: bool,
) -> Result<Tree> {
    let git_dir = safeguard.repo.git_dir.clone().unwrap_or_default();
    let git_dir = git_dir.canonicalize().unwrap_or(git_dir);
    Ok(Tree {
        top,
        prefix,
        is_held,
        log: safeguard.log,
        branch: Head::in_git_dir(&git_dir),
        head: git.head_commit(&git_dir)?,
        refs: safeguard.scope.refs,
        tips: safeguard.captured.record.refs.clone(),
        unfinished: Unfinished::in_git_dir(&git_dir)?.map(|found| found.identity),
        git_dir: as_bytes(&git_dir),
        began_by: None,
        is_anothers: false,
        state: StateFiles::default(),
        protected: Vec::new(),
        staged: Vec::new(),
    })
}
