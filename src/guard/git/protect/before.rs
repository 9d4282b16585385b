//! What is saved and noted before Git runs.

use super::Protection;
use crate::barrier::config_lane;
use crate::git::{Depth, Head, Repository, StateFiles, Status, Unfinished, config_file, worktrees};
use crate::guard::git::check::Protected;
use crate::guard::git::context::{Aim, GuardContext};
use crate::guard::git::recovery::{self, Record};
use crate::guard::git::snapshot::{Snapshot, Tree, as_bytes};
use crate::guard::git::watch::{MAKE_COMMITS, Watch};
use crate::guard::git::{carry_over, leave_out, refusals};
use crate::guard::in_use;
use crate::guard::safeguard::Safeguard;
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits::Refs;
use crate::ownership::ledger::Ledger;
use crate::ownership::sweep::Standing;
use crate::repo::paths::RepoPaths;
use crate::store::operation::Mark;
use crate::{ErrorKind, Result};

impl<'a> Protection<'a> {
    /// Stores the content, and finds the trees that the command can reach.
    pub(super) fn capture(context: GuardContext<'a>, watch: Watch) -> Result<Self> {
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
        let ((rewrite, record, carried, foreign), sweep) =
            (Default::default(), context.sweep.clone());
        Ok(Self {
            context,
            watch,
            snapshot,
            safeguards,
            folder,
            rewrite,
            record,
            carried,
            sweep,
            foreign,
        })
    }

    /// `ledger` is there for an actor whom the rule binds.
    pub(super) fn get_ready(&mut self, ledger: Option<&Ledger<'_>>) -> Result<()> {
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
        let has_others = ledger.may_hold(&context.sweep, Standing::Protected);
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

        // What is staged is meant to be committed. During a merge it is also that merge's work.
        if context.typed(MAKE_COMMITS).is_some() || self.snapshot.trees[0].unfinished.is_some() {
            let staged = status.files.iter().filter(|file| file.is_staged());
            self.sweep.named.iter_mut().for_each(|named| {
                named.extend(staged.clone().map(|file| file.path.to_vec()));
            });
        }
        let (sweep, protected) = (&self.sweep, Standing::Protected);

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
                    let rights = (&sweep.within(&tree.prefix), protected);
                    tree.protected =
                        Protected::among(own_ledger, &git, &status.files, rights, false)?
                }
                None if position > 0 => {}
                None if context.is_bulk() => {
                    let among = |standing| {
                        Protected::among(
                            ledger,
                            &context.git,
                            &status.files,
                            (sweep, standing),
                            false,
                        )
                    };
                    (tree.protected, self.foreign) = (among(protected)?, among(Standing::Foreign)?);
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
                self.carried = carry_over::carried(context, ledger, own, sweep)?;
            }
        }
        Ok(())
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
