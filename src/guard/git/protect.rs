//! Everything that happens around a guarded Git command for the sake of uncommitted work: the
//! refusals, the checkpoint, and the record of who did what. It all happens inside the command's
//! section, so what is checked and saved is what the command then finds.

use std::collections::HashSet;
use std::ffi::OsString;
use std::process::ExitStatus;

use super::arguments::Arguments;
use super::leave_out::{self, Detour};
use super::need::Invocation;
use super::plan::Hold;
use super::refusals;
use super::risk::{Brings, Discards, Risk, Role};
use super::scene::Scene;
use crate::Result;
use crate::barrier::Level;
use crate::git::objects;
use crate::git::unfinished::unfinished;
use crate::guard::safeguard::{Aftermath, Safeguard};
use crate::history::checkpoint::capture::Scope;
use crate::history::checkpoint::commits;
use crate::ownership::ledger::{self, Ledger};
use crate::store::operation::{Kind, Mark};

pub(super) struct Protection<'a> {
    scene: Scene<'a>,
    risk: Risk,
    safeguard: Safeguard,
    pub(super) detour: Detour,
    before: Marks,
}

/// What tells afterwards whether a named actor has switched, stashed, committed or begun something.
#[derive(Default)]
struct Marks {
    branch: Vec<u8>,
    unfinished: Option<Mark>,
    tip: Option<String>,
}

impl<'a> Protection<'a> {
    /// An error means that the command must not run.
    pub(super) fn prepare(scene: Scene<'a>, hold: &Hold) -> Result<Option<Self>> {
        let is_revision = |name: &[u8]| {
            objects::resolve(&scene.users_git, &[name, b"^{tree}"].concat())
                .is_ok_and(|found| found.is_some())
        };
        let judge = |invocation: &Invocation| {
            Risk::of(invocation, hold.level >= Some(Level::Bulk), is_revision)
        };
        let risk = hold.invocation.as_ref().map_or_else(Risk::unknown, judge);
        let uses_another_index = scene.git.index.is_some() && hold.level < Some(Level::Bulk);
        let has_no_effect = (Risk { role: Role::Other, meaning: risk.meaning, ..Risk::default() })
            == Risk { role: Role::Other, ..risk.clone() };
        let is_detached = risk.role == Role::Switch && scene.site.branch().is_empty();
        let finds_no_worktree = risk.discards == Discards::Worktree && hold.level.is_none();
        if uses_another_index
            || finds_no_worktree
            || (has_no_effect
                && !is_detached
                && (scene.actor().is_none() || risk.role == Role::Other))
        {
            return Ok(None);
        }

        let doomed = doomed(&scene, &risk, hold.invocation.as_ref())?;
        let mut detour = Detour::default();
        if scene.actor().is_some() && !ledger::is_forced() {
            let ledger = Ledger::read(&scene.site)?;
            refusals::check(&scene, &ledger, &risk, doomed.as_deref().unwrap_or_default())?;
            if risk.discards == Discards::Worktree
                && !hold.invocation.as_ref().is_some_and(is_forced)
            {
                refusals::refuse_removal(&scene)?;
            }
            for step in &hold.script {
                let risk = judge(step);
                refusals::check(
                    &scene,
                    &ledger,
                    &risk,
                    &self::doomed(&scene, &risk, Some(step))?.unwrap_or_default(),
                )?;
            }
            if let Some(invocation) = &hold.invocation {
                detour = leave_out::plan(&scene, &ledger, &risk.role, invocation)?;
            }
        }
        let may_take_anything = risk.role == Role::Unknown || risk.discards == Discards::Worktree;
        let scope = Scope {
            uncommitted: risk.rewrites || doomed.is_none(),
            any_untracked: may_take_anything,
            ignored_entries: match (may_take_anything, &doomed) {
                (true, _) => usize::MAX,
                // Or every pull would read all of `node_modules`.
                (false, None) => 1000,
                (false, Some(_)) => 0,
            },
            nested: may_take_anything && hold.level == Some(Level::Deep),
            doomed: doomed.unwrap_or_default(),
            refs: risk.moves_refs || is_detached,
        };
        let safeguard = Safeguard::take(
            &scene.site,
            &scene.git,
            scene.section.caller(),
            scene.label,
            &scope,
            false,
        )?;
        let before = if scene.actor().is_some() {
            Marks::now(&scene, &risk.role)?
        } else {
            Marks::default()
        };
        Ok(Some(Self { scene, risk, safeguard, detour, before }))
    }

    /// The command's outcome stands whatever happens here.
    pub(super) fn conclude(self, status: Option<ExitStatus>) {
        let Self { scene, risk, safeguard, detour, before } = self;
        let caller = scene.section.caller();
        if let Err(error) = detour.finish(&scene) {
            caller.tell(&format!(
                "other actors' changes could not be put back as they were: {error}"
            ));
        }
        let mut marks =
            Vec::from_iter(matches!(risk.role, Role::Unstash(_)).then_some(Mark::Revives));
        if scene.actor().is_some()
            && let Ok(after) = Marks::now(&scene, &risk.role)
        {
            let chose_branch =
                risk.role == Role::Switch && status.is_some_and(|status| status.success());
            marks.extend((chose_branch || after.branch != before.branch).then_some(Mark::Switched));
            marks
                .extend(after.unfinished.filter(|began| Some(began) != before.unfinished.as_ref()));
            let made = after.tip.filter(|tip| Some(tip) != before.tip.as_ref());
            marks.extend(made.map(if risk.role == Role::Stash {
                Mark::Stashed
            } else {
                Mark::Committed
            }));
        }
        let aftermath = Aftermath { meaning: risk.meaning, creates: risk.creates, marks };
        safeguard.conclude(&scene.git_afterwards(), caller, Kind::Git, aftermath);
    }
}

impl Marks {
    fn now(scene: &Scene<'_>, role: &Role) -> Result<Self> {
        let tip = match role {
            Role::Stash => commits::stashes(&scene.git)?.into_iter().next(),
            Role::Commit => objects::resolve(&scene.git, b"HEAD")?,
            _ => None,
        };
        Ok(Self {
            branch: scene.site.branch(),
            unfinished: unfinished(&scene.layout.git_dir).map(|(_, mark)| mark),
            tip,
        })
    }
}

fn is_forced(invocation: &Invocation) -> bool {
    Arguments::scan(&invocation.arguments, "").has("-f --force")
}

/// The untracked and ignored paths that the command will delete or overwrite. `None` if that cannot
/// be known beforehand.
fn doomed(
    scene: &Scene<'_>,
    risk: &Risk,
    invocation: Option<&Invocation>,
) -> Result<Option<Vec<Vec<u8>>>> {
    Ok(match (&risk.discards, &risk.brings, invocation) {
        (Discards::Cleaned, _, Some(invocation)) => cleaned(scene, invocation)?,
        (Discards::Destination(path), _, Some(invocation)) => {
            // A folder takes each source under its own name.
            let names = invocation
                .arguments
                .iter()
                .filter_map(|word| std::path::Path::new(word).file_name());
            let within = names.map(|name| [&path[..], b"/", name.as_encoded_bytes()].concat());
            let is_file = |path: &Vec<u8>| {
                scene.site.file(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
            };
            Some(
                within
                    .chain([path.clone()])
                    .filter_map(|path| scene.below_top(&path))
                    .filter(is_file)
                    .collect(),
            )
        }
        (_, Brings::Revision(target), _) => in_the_way(scene, target),
        (_, Brings::Unknown, _) => None,
        _ => Some(Vec::new()),
    })
}

fn cleaned(scene: &Scene<'_>, invocation: &Invocation) -> Result<Option<Vec<Vec<u8>>>> {
    let rehearsal = invocation.arguments_with(&["--no-quiet", "--no-interactive", "--dry-run"]);
    let mut command = scene.users_git.quiet([OsString::from("clean")].into_iter().chain(rehearsal));
    let answer = command
        .env("LC_ALL", "C")
        .env_remove("LANGUAGE")
        .output()
        .map_err(|error| crate::Error::spawn(command.get_program(), error))?;
    let lines = answer
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.strip_prefix(b"Would remove "));
    let unquoted = |name: &[u8]| scene.below_top(&gix_quote::ansi_c::undo(name.into()).ok()?.0);
    // With wrong arguments the command itself fails too, and deletes nothing.
    Ok(lines.map(unquoted).collect())
}

/// What is on disk where `target` has files that HEAD lacks.
fn in_the_way(scene: &Scene<'_>, target: &[u8]) -> Option<Vec<Vec<u8>>> {
    let differences =
        objects::differences(&scene.git, Some("HEAD"), str::from_utf8(target).ok()?).ok()?;
    let tracked: HashSet<&[u8]> = differences
        .iter()
        .filter(|(_, old, _)| old.is_some())
        .map(|(path, ..)| &path[..])
        .collect();
    let (mut found, mut unvisited) = (Vec::new(), Vec::new());
    for (path, ..) in differences.iter().filter(|(_, old, new)| {
        old.is_none() && new.as_ref().is_some_and(|new| !new.is_submodule())
    }) {
        let mut ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
        let is_no_folder = |&end: &usize| {
            end == path.len()
                || !scene
                    .site
                    .file(&path[..end])
                    .symlink_metadata()
                    .is_ok_and(|found| found.is_dir())
        };
        unvisited.extend(ends.find(is_no_folder).map(|end| path[..end].to_vec()));
    }
    unvisited.dedup();
    while let Some(path) = unvisited.pop() {
        let file = scene.site.file(&path);
        match file.symlink_metadata() {
            Ok(folder) if folder.is_dir() && !file.join(".git").exists() => {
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
