//! What is logged and said after a Git command that stands.

use super::Protection;
use crate::guard::git::need::Invocation;
use crate::guard::git::recovery::Judgement;
use crate::guard::git::snapshot::{Observed, Tree};
use crate::guard::git::watch::{self, MAKE_COMMITS};
use crate::guard::git::{commits, hints};
use crate::guard::losses::Meaning;
use crate::guard::safeguard::Effects;
use crate::history::checkpoint::commits::Refs;
use crate::printable::some_of;
use crate::repo::discover::Chain;
use crate::store::operation::{Kind, Mark};

impl Protection<'_> {
    /// Without a `judgement`, each checkpoint finds out for itself what was lost.
    pub(super) fn log(self, judgement: Option<Judgement>, took: Option<Mark>, has_succeeded: bool) {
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
                let is_unmoved = !now.has_moved && now.unfinished == tree.unfinished;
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
        files.marks.extend(took);
        files.tells_user = context.sweep.spares_user;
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
            effects.stash =
                tree.new_stashes(now, context.typed("stash").is_some()).first().copied().cloned();
            effects
                .marks
                .extend(effects.stash.clone().filter(|_| may_be("stash")).map(Mark::Stashed));
        }
        if has_succeeded
            && context.is_bulk()
            && context.typed("stash").is_some_and(|typed| !watch::is_pop(typed))
        {
            // A stash that equals the newest one gets no entry of its own.
            effects.stash =
                now.tips.iter().find(|(name, _)| name.is_stash()).map(|(_, id)| id.clone());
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
        let names_branch = |typed: &Invocation| {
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
