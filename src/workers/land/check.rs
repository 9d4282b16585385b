//! Runs the check on a merged commit, in a worktree that holds that commit and nothing else.
//!
//! The worktree is kept for the next check, so that only the difference is written. A kernel lock says
//! whose it is, and lasts as long as any command that runs there. So a check that outlives its lander
//! never shares a tree with the next one, which takes another.

use std::fs::{self, File};
use std::os::fd::AsFd as _;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::git::{Checkout, Config, ObjectId, Repository, submodules, worktrees};
use crate::repo::paths::RepoPaths;
use crate::sys::family::{self, Kinship};
use crate::sys::life::Facts;
use crate::sys::{host, range_lock};
use crate::workers::log::Spool;
use crate::workers::record::{Record, Route, as_path};
use crate::workers::registry::FOLDER;
use crate::workers::{Registry, bounded, include, worktree};
use crate::{Error, ErrorKind, Result};

const MOST_TREES: usize = 64;
/// Marks the processes of one check.
const VARIABLE: &str = "INTERLOCK_CHECK";

pub(super) struct Failure {
    pub(super) why: String,
    pub(super) output: Spool,
}

pub(super) fn run(
    registry: &Registry,
    route: &Route,
    commit: &ObjectId,
    group: &[Record],
) -> Result<Option<Failure>> {
    let Some(script) = &route.check else { return Ok(None) };
    let held = CheckTree::take_any(registry)?;
    // An earlier check can have done anything to it.
    let tree = held.fill(commit).or_else(|error| match error.kind() {
        ErrorKind::Cancelled => Err(error),
        _ => held.remove().and_then(|()| held.fill(commit)),
    })?;
    let common_dir = registry.common_dir()?;
    let source = group.iter().find_map(|record| worktrees::at(common_dir, as_path(&record.source)));
    let source = source.or_else(|| worktrees::main(common_dir));
    source.iter().try_for_each(|source| include::copy(source, &tree, &registry.caller))?;

    let (output, mark) = (Spool::new()?, format!("{:x}", host::random()));
    let mut steps = worktree::preparations(registry, &tree)?;
    steps.push(("the check", bounded::shell(script, tree.root())));
    let run = |(what, mut command): (&str, Command)| {
        command
            .env(VARIABLE, &mark)
            .envs(source.iter().map(|source| ("INTERLOCK_SOURCE", source.root())));
        let failure = held.run(command, &output).transpose()?;
        Some(failure.map(|how| format!("{what} {how}{}", output.last_words())))
    };
    let failure = steps.into_iter().find_map(run).transpose();
    // They would go on writing into the next check's tree.
    let entry = format!("{VARIABLE}={mark}");
    let judge = |process: &Facts| {
        if process.has_variable(entry.as_bytes()) { Kinship::Kin } else { Kinship::Unknown }
    };
    family::stop(judge, Duration::from_secs(1));
    Ok(failure?.map(|why| Failure { why, output }))
}

pub(crate) fn remove_idle(registry: &Registry) -> Result<()> {
    let has_been_used =
        |&number: &usize| registry.repo.shared.path().join(lock_name(number)).exists();
    for number in (0..MOST_TREES).take_while(has_been_used) {
        CheckTree::take(registry, number)?.map_or(Ok(()), |held| held.remove())?;
    }
    Ok(())
}

fn lock_name(number: usize) -> String {
    format!("{FOLDER}/check-{number}")
}

/// One worktree for checks, held.
struct CheckTree<'a> {
    registry: &'a Registry,
    path: PathBuf,
    lock: File,
}

impl<'a> CheckTree<'a> {
    fn take_any(registry: &'a Registry) -> Result<Self> {
        let free = (0..MOST_TREES).find_map(|number| Self::take(registry, number).transpose());
        let message = format!("{MOST_TREES} checks are running already");
        free.unwrap_or_else(|| Err(Error::new(ErrorKind::Timeout, message, "Try again later.")))
    }

    fn take(registry: &'a Registry, number: usize) -> Result<Option<Self>> {
        let lock = registry.repo.shared.open(&lock_name(number))?;
        let is_ours = range_lock::try_exclude(&lock, range_lock::ALL)
            .map_err(|error| Error::state(registry.repo.shared.path(), error))?;
        let name = format!(".check-{}-{number}", worktree::fingerprint(registry.common_dir()?));
        let path = worktree::home(registry)?.join(name);
        Ok(is_ours.then_some(Self { registry, path, lock }))
    }

    /// Leaves only the commit's files, and what `interlock.checkKeep` names.
    fn fill(&self, commit: &ObjectId) -> Result<RepoPaths> {
        let registry = self.registry;
        let tree = match worktree::at(registry, &self.path)? {
            Some(tree) => tree,
            None => worktree::add(registry, &self.path, worktree::Start::Detached(commit))?,
        };
        let git = Repository::at(tree.root())?;
        let config = &registry.settings.0;
        let checkout = git.checkout_command(Checkout::Detached(commit), config)?;
        let clean = git.clean_command(&config.list("interlock.checkkeep")?);
        let mut steps = vec![("git checkout", checkout), ("git clean", clean)];
        // A new worktree takes after the one that it was added from.
        if Config::of(tree.chain.own())?.is_on("core.sparsecheckout")? {
            steps.push(("git sparse-checkout", git.disable_sparse_checkout_command()));
        }
        if tree.git_dir.as_ref().is_some_and(|git_dir| submodules::clones(git_dir).exists()) {
            steps.push(("git submodule", git.reset_submodules_command()));
        }
        for (what, command) in steps {
            let output = Spool::new()?;
            if self.run(command, &output)?.is_some() {
                return Err(worktree::failure(what, &output.tail(4096)));
            }
        }
        Ok(tree)
    }

    fn run(&self, mut command: Command, output: &Spool) -> Result<Option<String>> {
        let Self { registry, lock, .. } = self;
        command.stdout(output.stream()?).stderr(output.stream()?);
        bounded::run(command, registry.settings.check_timeout()?, &[lock.as_fd()], &registry.caller)
    }

    fn remove(&self) -> Result<()> {
        if self.path.exists() {
            fs::remove_dir_all(&self.path)
                .map_err(|error| Error::io("remove", &self.path, error))?;
        }
        let entries = worktrees::linked(self.registry.common_dir()?);
        let mut its_own = entries.filter(|linked| linked.top.file_name() == self.path.file_name());
        its_own.try_for_each(|linked| worktrees::remove_entry(&linked.git_dir))
    }
}
