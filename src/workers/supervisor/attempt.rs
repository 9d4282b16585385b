//! One attempt: whatever set-up is still missing, and then the command.

use std::ffi::{OsStr, OsString};
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::DirBuilderExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use super::output::Audience;
use super::ports::Ports;
use super::watch::Watch;
use crate::git::{self, Repository, Unfinished, index, worktrees};
use crate::guard::git::shim;
use crate::printable::{self, some_of};
use crate::repo::paths::RepoPaths;
use crate::side::{bounded, include};
use crate::store::operation::{Kind, Mark, Operation};
use crate::store::presence;
use crate::sys::family::Member;
use crate::sys::life::Life;
use crate::workers::lifecycle::Phase;
use crate::workers::record::{Record, Tree, Verdict, as_path};
use crate::workers::registry::FOLDER;
use crate::workers::worktree::{self, Stage, Start};
use crate::workers::{Registry, VARIABLE, hosted, log, prepared};
use crate::{Error, ErrorKind, Result};

/// What a worker keeps from its first attempt to its last.
pub(super) struct Kit {
    /// The folder that it was started in, below its checkout's top.
    below_top: PathBuf,
    is_detached: bool,
    /// Until its failed landing has been dealt with.
    predecessor: Option<Record>,
    may_exist: bool,
    variables: Vec<(&'static str, Option<OsString>)>,
    ports: Option<Ports>,
    /// For a hosted worker, the process that it lasts as long as.
    host: Option<Member>,
}

impl Kit {
    pub(super) fn new(
        below_top: PathBuf,
        is_detached: bool,
        predecessor: Option<Record>,
        host: Option<u32>,
    ) -> Self {
        let (may_exist, host) =
            (predecessor.is_some(), host.and_then(|pid| Life::of(pid)?.member()));
        Self {
            below_top,
            is_detached,
            predecessor,
            may_exist,
            variables: Vec::new(),
            ports: None,
            host,
        }
    }

    /// `has_files` is called when the worktree has them. `None` if the worker was called off first.
    pub(super) fn attempt(
        &mut self,
        watch: &mut Watch<'_>,
        has_files: impl FnOnce(&Record),
    ) -> Result<Option<ExitStatus>> {
        if !watch.is_still(Phase::Running) {
            return Ok(None);
        }
        let (registry, record) = (watch.registry, watch.record.clone());
        let is_first = self.variables.is_empty();
        if is_first {
            self.variables = self.equip(registry, &record)?;
        }
        let tree =
            record.tree.as_ref().map(|tree| self.open(registry, &record, tree)).transpose()?;
        // One that resumes another goes on with that one's work.
        if is_first && self.predecessor.is_none() {
            note_start(registry, &record, tree.as_ref())?;
        }
        // Somebody else's worktree is as ready as they want it.
        let own = tree.as_ref().filter(|_| !record.more.is_foreign);
        if let Some(tree) = own.filter(|tree| !Stage::Filled.is_done(tree)) {
            if worktree::was_never_filled(tree) && !self.check_out(watch, tree)? {
                return Ok(None);
            }
            let source = worktrees::at(registry.common_dir()?, as_path(&record.source));
            source.map_or(Ok(()), |source| copy_ignored(registry, &record, &source, tree))?;
            Stage::Filled.finish(tree)?;
        }
        has_files(&record);
        if let Some(tree) = own.filter(|tree| !Stage::Prepared.is_done(tree)) {
            let steps = worktree::preparations(registry, tree)?;
            let has_steps = !steps.is_empty();
            for (what, command) in steps {
                if !self.step(watch, what, command)? {
                    return Ok(None);
                }
            }
            has_steps.then(|| prepared::record(tree)).transpose()?;
            Stage::Prepared.finish(tree)?;
        }
        if let (Some(predecessor), Some(tree)) = (self.predecessor.take(), &tree) {
            self.merge_target(watch, tree, &predecessor)?;
        }

        if record.more.is_hosted {
            hosted::announce(
                registry,
                &record,
                self.ports.as_ref().map(|ports| ports.range.clone()),
            )?;
            watch.outlast(self.host.and_then(Member::handle));
            return Ok(Some(ExitStatus::default()));
        }
        let top = tree.as_ref().map_or(registry.repo.root(), RepoPaths::root);
        let folder: PathBuf = top.join(&self.below_top).components().collect();
        let folder = if folder.is_dir() { &folder } else { top };
        let mut words = record.command.iter().map(|word| OsStr::from_bytes(word));
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).current_dir(folder).env("PWD", folder);
        self.run(watch, command, Audience::Both)
    }

    fn equip(
        &mut self,
        registry: &Registry,
        record: &Record,
    ) -> Result<Vec<(&'static str, Option<OsString>)>> {
        let temp = as_path(&record.temp);
        let (first_port, port_count) = registry.settings.ports()?;
        presence::register(
            &registry.repo.shared,
            &record.name,
            presence::WORKER,
            &record.supervisor,
        )?;
        DirBuilder::new()
            .mode(0o700)
            .create(temp)
            .map_err(|error| Error::io("make", temp, error))?;
        let shim =
            shim::install_for_worker().or_else(|_| shim::install_in(&temp.join("interlock")))?;
        let others =
            std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let others =
            std::env::split_paths(&others).filter(|folder| Some(folder.as_path()) != shim.parent());
        let path =
            std::env::join_paths(shim.parent().map(Path::to_owned).into_iter().chain(others))
                .map_err(|error| Error::io("put on PATH", &shim, std::io::Error::other(error)))?;
        if port_count > 0 {
            self.ports = Ports::reserve(first_port, port_count);
            self.ports.is_none().then(|| {
                registry.caller.tell("no range of ports is free; see interlock.firstPort")
            });
        }
        let range = self.ports.as_ref().map(|ports| &ports.range);
        let port = range.map(|range| OsString::from(range.start().to_string()));
        let mut variables = vec![
            (VARIABLE, Some(record.id.to_string().into())),
            // Otherwise an agent's shells would count as traced already.
            ("INTERLOCK_SHELL", None),
            ("INTERLOCK_ACTOR", Some(record.name.as_str().into())),
            ("INTERLOCK_SOURCE", Some(as_path(&record.source).into())),
            ("INTERLOCK_PORT", port.clone()),
            (
                "INTERLOCK_PORTS",
                range.map(|range| format!("{}-{}", range.start(), range.end()).into()),
            ),
            ("INTERLOCK_CONFLICTS", None),
            ("INTERLOCK_CHECK_LOG", None),
            ("TMPDIR", Some(temp.into())),
            ("PATH", Some(path)),
        ];
        variables.extend(port.map(|port| ("PORT", Some(port))));
        Ok(variables)
    }

    fn open(&mut self, registry: &Registry, record: &Record, tree: &Tree) -> Result<RepoPaths> {
        let path = as_path(&tree.path);
        let repo = match worktree::at(registry, path)?.filter(|_| self.may_exist) {
            Some(repo) if record.more.is_foreign => return Ok(repo),
            None if record.more.is_foreign => {
                return Err(Error::lookup(path, std::io::ErrorKind::NotFound.into()));
            }
            Some(repo) => repo,
            None if self.may_exist && registry.git()?.resolve(&tree.branch)?.is_some() => {
                worktree::add(registry, path, Start::Branch(&tree.branch))?
            }
            None => worktree::add(
                registry,
                path,
                Start::NewBranch { name: &tree.branch, from: &tree.from },
            )?,
        };
        self.may_exist = true;
        worktree::label(&repo, &tree.branch)?;
        Ok(repo)
    }

    fn check_out(&self, watch: &mut Watch<'_>, tree: &RepoPaths) -> Result<bool> {
        // Only a checkout of ours that was killed can have left it.
        if let Some(git_dir) = &tree.git_dir {
            let _ = std::fs::remove_file(index::lock_of(&index::path(git_dir)));
        }
        let config = &watch.registry.settings.0;
        let command = Repository::at(tree.root())?.checkout_command(config)?;
        self.step(watch, "checking out its files", command)
    }

    /// Brings into the worktree what kept its last worker from landing, and says what that was.
    fn merge_target(
        &mut self,
        watch: &mut Watch<'_>,
        tree: &RepoPaths,
        predecessor: &Record,
    ) -> Result<()> {
        /// Well below the kernel's limit for one variable.
        const LONGEST_LIST: usize = 64 << 10;
        let (registry, Some(entry)) = (watch.registry, &predecessor.landing) else { return Ok(()) };
        match &entry.verdict {
            Some(verdict @ (Verdict::Conflict(paths) | Verdict::Overlap(paths))) => {
                let what = match verdict {
                    Verdict::Conflict(_) => "conflicts to resolve",
                    _ => "conflicts with uncommitted changes in the target's checkout",
                };
                registry.caller.tell(&format!("{what}: {}", some_of(paths)));
                let mut length = 0;
                let fitting = paths.iter().take_while(|path| {
                    length += path.len() + 1;
                    length < LONGEST_LIST
                });
                let list = fitting.map(|path| &path[..]).collect::<Vec<_>>().join(&b'\n');
                self.variables.push(("INTERLOCK_CONFLICTS", Some(OsStr::from_bytes(&list).into())));
            }
            Some(Verdict::CheckFailed(_)) => {
                let output = registry.folder(predecessor.id).join(log::CHECK);
                registry
                    .caller
                    .tell(&format!("the check that failed printed {}", printable::path(&output)));
                self.variables.push(("INTERLOCK_CHECK_LOG", Some(output.into())));
            }
            _ => return Ok(()),
        }
        if Unfinished::at(tree)?.is_none() {
            let merge = git::merge_command(tree.root(), &entry.route.local_name());
            let has_failed =
                self.run(watch, merge, Audience::Stderr)?.is_some_and(|status| !status.success());
            // It is expected to stop at the conflicts.
            if has_failed && Unfinished::at(tree)?.is_none() {
                registry
                    .caller
                    .tell("the target could not be merged in; the command starts without it");
            }
        }
        Ok(())
    }

    /// False if the worker was called off.
    fn step(&self, watch: &mut Watch<'_>, what: &str, command: Command) -> Result<bool> {
        let status = self.run(watch, command, Audience::Stderr)?;
        match status.map(bounded::complaint) {
            Some(None) => Ok(true),
            Some(Some(how)) if watch.is_still(Phase::Running) => {
                let hint = format!("See `interlock worker logs {}`.", watch.record.id);
                Err(Error::new(ErrorKind::HookFailed, format!("{what} {how}"), hint))
            }
            _ => Ok(false),
        }
    }

    fn run(
        &self,
        watch: &mut Watch<'_>,
        mut command: Command,
        audience: Audience,
    ) -> Result<Option<ExitStatus>> {
        watch.registry.caller.export_env(&mut command);
        if watch.record.tree.is_some() {
            git::clear_repository_variables(&mut command);
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        watch.run(command, if self.is_detached { Audience::Nobody } else { audience })
    }
}

/// The first worktree that goes without ignored files is told which those are.
fn copy_ignored(
    registry: &Registry,
    record: &Record,
    source: &RepoPaths,
    tree: &RepoPaths,
) -> Result<()> {
    let (caller, told) = (&registry.caller, format!("{FOLDER}/told-of-ignored"));
    if record.more.is_warm {
        include::copy_these(include::ignored(source)?, source, tree, caller)?;
    } else if !registry.repo.shared.path().join(&told).exists() {
        let paths = some_of(include::left_behind(source)?);
        if !paths.is_empty() {
            caller.tell(&format!(
                "its worktree lacks the ignored {paths}; `run --warm` copies all those, and .worktreeinclude the ones that it lists"
            ));
            registry.repo.shared.open(&told)?;
        }
    }
    include::copy(source, tree, caller)
}

/// Says in the log that the worker inherits nothing from an earlier one with its name or folder.
fn note_start(registry: &Registry, record: &Record, new_tree: Option<&RepoPaths>) -> Result<()> {
    let start =
        Operation::new(Kind::Start, "", new_tree.unwrap_or(&registry.repo), &registry.caller);
    let marks = Vec::from_iter(new_tree.map(|_| Mark::NewWorktree));
    let start = Operation { actor: Some(record.name.clone()), marks, ..start };
    crate::store::log::append_on_behalf(&registry.repo.shared, &start)
}
