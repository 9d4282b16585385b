//! Everything that happens around a guarded Git command for the sake of uncommitted work: the
//! refusals, the checkpoint, and the record of who did what. It all happens inside the command's
//! section, so what is checked and saved is what the command then finds.

use std::collections::HashSet;
use std::process::ExitStatus;

use super::arguments::Arguments;
use super::context::GuardContext;
use super::leave_out::{self, Rewrite};
use super::need::Invocation;
use super::plan::LockPlan;
use super::refusals;
use super::risk::{Brings, Discards, Risk, Role};
use crate::Result;
use crate::barrier::Level;
use crate::git::{Head, ObjectId, TreeChange, Unfinished};
use crate::guard::safeguard::{Effects, Safeguard};
use crate::history::checkpoint::capture::Scope;
use crate::ownership::ledger::{self, Ledger};
use crate::repo::discover::is_checkout_top;
use crate::store::operation::{Kind, Mark};

/// Larger ignored folders are not saved: reading `node_modules` would slow every `git pull`.
const MAX_IGNORED_ENTRIES: usize = 1000;

pub(super) struct Protection<'a> {
    context: GuardContext<'a>,
    risk: Risk,
    safeguard: Safeguard,
    pub(super) rewrite: Rewrite,
    /// Only for a named actor, and for a stash.
    before: Option<Marks>,
}

/// What tells afterwards whether a named actor has switched, stashed, committed or begun something.
struct Marks {
    branch: Head,
    unfinished: Option<Vec<u8>>,
    tip: Option<ObjectId>,
}

impl<'a> Protection<'a> {
    /// An error means that the command must not run.
    pub(super) fn prepare(context: GuardContext<'a>, locks: &LockPlan) -> Result<Option<Self>> {
        let is_revision = |name: &[u8]| {
            context
                .users_git
                .resolve([name, b"^{tree}"].concat())
                .is_ok_and(|found| found.is_some())
        };
        let judge = |invocation: &Invocation| {
            Risk::of(invocation, locks.level >= Some(Level::Bulk), is_revision)
        };
        let risk = locks.invocation.as_ref().map_or_else(Risk::unknown, judge);
        let uses_another_index = context.git.has_own_index() && locks.level < Some(Level::Bulk);
        let has_no_effect = (Risk { role: Role::Other, meaning: risk.meaning, ..Risk::default() })
            == Risk { role: Role::Other, ..risk.clone() };
        let is_detached = risk.role == Role::Switch && Head::of(&context.repo).branch().is_none();
        let finds_no_worktree = risk.discards == Discards::Worktree && locks.level.is_none();
        if uses_another_index
            || finds_no_worktree
            || (has_no_effect
                && !is_detached
                && (context.actor().is_none() || risk.role == Role::Other))
        {
            return Ok(None);
        }

        let at_risk = at_risk(&context, &risk, locks.invocation.as_ref())?;
        let mut rewrite = Rewrite::default();
        if context.actor().is_some() && !ledger::is_forced() {
            let ledger = Ledger::read(&context.repo, context.section.wait())?;
            refusals::check(&context, &ledger, &risk, at_risk.as_deref().unwrap_or_default())?;
            if risk.discards == Discards::Worktree
                && !locks.invocation.as_ref().is_some_and(is_forced)
            {
                refusals::refuse_removal(&context)?;
            }
            for step in &locks.script {
                let risk = judge(step);
                refusals::check(
                    &context,
                    &ledger,
                    &risk,
                    &self::at_risk(&context, &risk, Some(step))?.unwrap_or_default(),
                )?;
            }
            if let Some(invocation) = &locks.invocation {
                rewrite = leave_out::plan(&context, &ledger, &risk.role, invocation)?;
            }
        }
        tracing::info!(
            rewrites = risk.rewrites,
            moves_refs = risk.moves_refs,
            is_changed = rewrite.words.is_some(),
            "allow git"
        );
        let may_take_anything = risk.role == Role::Unknown || risk.discards == Discards::Worktree;
        let scope = Scope {
            uncommitted: risk.rewrites || at_risk.is_none(),
            any_untracked: may_take_anything,
            ignored_entries: match (may_take_anything, &at_risk) {
                (true, _) => usize::MAX,
                (false, None) => MAX_IGNORED_ENTRIES,
                (false, Some(_)) => 0,
            },
            nested: may_take_anything && locks.level == Some(Level::Deep),
            at_risk: at_risk.unwrap_or_default(),
            refs: risk.moves_refs || is_detached,
        };
        let safeguard = Safeguard::take(
            &context.repo,
            &context.git,
            context.section,
            context.label,
            &scope,
            false,
        )?;
        rewrite.start(&context)?;
        // Whoever makes a stash, the owners of its lines are kept for as long as it lasts.
        let is_marked = context.actor().is_some() || risk.role == Role::Stash;
        let before = is_marked.then(|| Marks::now(&context, &risk.role)).transpose()?;
        Ok(Some(Self { context, risk, safeguard, rewrite, before }))
    }

    /// The command's outcome stands whatever happens here.
    pub(super) fn conclude(self, status: Option<ExitStatus>) {
        let Self { context, risk, safeguard, rewrite, before } = self;
        let caller = context.section.caller();
        let has_succeeded = status.is_some_and(|status| status.success());
        if let Err(error) = rewrite.finish(&context, has_succeeded) {
            caller.tell(&format!(
                "other actors' changes could not be put back as they were: {error}"
            ));
        }
        let mut marks =
            Vec::from_iter(matches!(risk.role, Role::Unstash(_)).then_some(Mark::Revives));
        if let Some(before) = before
            && let Ok(after) = Marks::now(&context, &risk.role)
        {
            let chose_branch = risk.role == Role::Switch && has_succeeded;
            if chose_branch || after.branch != before.branch {
                marks.push(Mark::Switched);
            }
            if after.unfinished != before.unfinished {
                marks.extend(after.unfinished.map(Mark::Began));
            }
            let made = after.tip.filter(|tip| Some(tip) != before.tip.as_ref());
            marks.extend(made.map(if risk.role == Role::Stash {
                Mark::Stashed
            } else {
                Mark::Committed
            }));
        }
        let effects = Effects { meaning: risk.meaning, creates: risk.creates, marks };
        safeguard.conclude(&context.git_afterwards(), caller, Kind::Git, effects);
    }
}

impl Marks {
    fn now(context: &GuardContext<'_>, role: &Role) -> Result<Self> {
        let tip = match role {
            Role::Stash => context.git.stashes()?.into_iter().next(),
            Role::Commit => context.git.resolve("HEAD")?,
            _ => None,
        };
        Ok(Self {
            branch: Head::of(&context.repo),
            unfinished: Unfinished::in_git_dir(&context.layout.git_dir)?
                .map(|found| found.identity),
            tip,
        })
    }
}

fn is_forced(invocation: &Invocation) -> bool {
    Arguments::scan(&invocation.arguments, "").has("-f --force")
}

/// The untracked and ignored paths that the command will delete or overwrite. `None` if that cannot
/// be known beforehand.
fn at_risk(
    context: &GuardContext<'_>,
    risk: &Risk,
    invocation: Option<&Invocation>,
) -> Result<Option<Vec<Vec<u8>>>> {
    Ok(match (&risk.discards, &risk.brings, invocation) {
        (Discards::Cleaned, _, Some(invocation)) => cleaned(context, invocation)?,
        (Discards::Destination(path), _, Some(invocation)) => {
            // A folder takes each source under its own name.
            let names = invocation
                .arguments
                .iter()
                .filter_map(|word| std::path::Path::new(word).file_name());
            let within = names.map(|name| [&path[..], b"/", name.as_encoded_bytes()].concat());
            let is_file = |path: &Vec<u8>| {
                context.repo.file(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
            };
            Some(
                within
                    .chain([path.clone()])
                    .filter_map(|path| context.below_top(&path))
                    .filter(is_file)
                    .collect(),
            )
        }
        (_, Brings::Revision(target), _) => in_the_way(context, target),
        (_, Brings::Unknown, _) => None,
        _ => Some(Vec::new()),
    })
}

fn cleaned(context: &GuardContext<'_>, invocation: &Invocation) -> Result<Option<Vec<Vec<u8>>>> {
    let rehearsal = invocation.arguments_with(&["--no-quiet", "--no-interactive", "--dry-run"]);
    let listed = context.users_git.clean_dry_run(&rehearsal)?;
    Ok(listed.and_then(|names| names.iter().map(|name| context.below_top(name)).collect()))
}

/// What is on disk where `target` has files that HEAD lacks.
fn in_the_way(context: &GuardContext<'_>, target: &[u8]) -> Option<Vec<Vec<u8>>> {
    let changes = context.git.changes_between("HEAD", target).ok()?;
    let tracked: HashSet<&[u8]> = changes
        .iter()
        .filter(|change| change.old.is_some())
        .map(|change| &change.path[..])
        .collect();
    let is_new_file = |change: &&TreeChange| {
        change.old.is_none() && change.new.as_ref().is_some_and(|new| !new.is_submodule())
    };
    let mut found = Vec::new();
    let mut unvisited = Vec::new();
    for TreeChange { path, .. } in changes.iter().filter(is_new_file) {
        let mut ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
        let is_no_folder = |&end: &usize| {
            end == path.len()
                || !context
                    .repo
                    .file(&path[..end])
                    .symlink_metadata()
                    .is_ok_and(|found| found.is_dir())
        };
        unvisited.extend(ends.find(is_no_folder).map(|end| path[..end].to_vec()));
    }
    unvisited.dedup();
    while let Some(path) = unvisited.pop() {
        let file = context.repo.file(&path);
        match file.symlink_metadata() {
            Ok(folder) if folder.is_dir() && !is_checkout_top(&file) => {
                unvisited.extend(
                    file.read_dir().ok()?.flatten().map(|entry| {
                        [&path[..], b"/", entry.file_name().as_encoded_bytes()].concat()
                    }),
                );
            }
            Ok(_) if !tracked.contains(&path[..]) => found.push(path),
            _ => {}
        }
    }
    Some(found)
}
