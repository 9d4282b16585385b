//! Runs the check on a merged commit, in a worktree that holds that commit and nothing else.
//!
//! The worktree is kept for the next check, so that only the difference is written. A kernel lock says
//! whose it is, and lasts as long as any command that runs there. So a check that outlives its lander
//! never shares a tree with the next one, which takes another.

use std::fs::{self, File};
use std::os::fd::AsFd as _;
use std::os::unix::fs::{DirBuilderExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use super::strategy::Judgement;
use crate::git::{Checkout, Config, ObjectId, RepoPath, Repository, submodules, worktrees};
use crate::printable::some_of;
use crate::repo::paths::RepoPaths;
use crate::sys::family::{self, Kinship};
use crate::sys::life::Facts;
use crate::sys::{host, range_lock};
use crate::workers::log::{self, Spool};
use crate::workers::record::{Record, Route, Verdict, as_path};
use crate::workers::registry::FOLDER;
use crate::workers::{Registry, bounded, include, worktree};
use crate::{Error, ErrorKind, Result};

const MOST_TREES: usize = 64;
/// They go on one command line. Further folders are copied anew.
const MOST_KEPT: usize = 1000;
/// Marks the processes of one check.
const VARIABLE: &str = "INTERLOCK_CHECK";

/// Starts the name of such a worktree. No worker's has two dashes there.
const PREFIX: &str = "check--";

pub(in crate::workers) fn is_tree(top: &Path) -> bool {
    let name = top.file_name().unwrap_or_default().as_encoded_bytes();
    name.starts_with(PREFIX.as_bytes()) || name.starts_with(b".check-")
}

/// The judgement, if it fails.
pub(super) fn run(
    registry: &Registry,
    route: &Route,
    commit: &ObjectId,
    group: &[Record],
) -> Result<Option<Judgement>> {
    let Some(script) = &route.check else { return Ok(None) };
    let common_dir = registry.common_dir()?;
    let source = group.iter().find_map(|record| worktrees::at(common_dir, as_path(&record.source)));
    let source = source.or_else(|| worktrees::main(common_dir));
    let warmth =
        source.as_ref().map(|source| Warmth::of(registry, source, group)).transpose()?.flatten();
    let (held, kept) =
        (CheckTree::take_any(registry)?, warmth.as_ref().map_or(&[][..], |warmth| &warmth.paths));
    // An earlier check can have done anything to it.
    let tree = held.fill(commit, kept).or_else(|error| match error.kind() {
        ErrorKind::Cancelled => Err(error),
        _ => held.remove().and_then(|()| held.fill(commit, kept)),
    })?;
    source.iter().try_for_each(|source| include::copy(source, &tree, &registry.caller))?;
    let is_cold = warmth.is_none() && registry.settings.text("interlock.prepare")?.is_none();
    warmth.map_or(Ok(()), |warmth| warmth.give(registry, &tree, commit))?;

    let mut logs = Vec::new();
    for record in group {
        logs.push(
            registry
                .repo
                .shared
                .create_folder(&format!("{FOLDER}/{}", record.id))?
                .join(log::CHECK),
        );
    }
    let (output, mark) = (Spool::at_each(&logs)?, format!("{:x}", host::random()));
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
    output.trim(&logs, registry.settings.log_size()?);
    let Some(why) = failure? else { return Ok(None) };
    let missing =
        source.filter(|_| is_cold).map(|source| include::left_behind(&source)).transpose()?;
    let hint = missing.filter(|paths| !paths.is_empty()).map(|paths| {
        let paths = some_of(paths);
        format!(
            "It ran without the ignored {paths}; `git config interlock.warm true` copies those."
        )
    });
    Ok(Some(Judgement { hint, ..Verdict::CheckFailed(why).into() }))
}

/// The ignored files for a warm check, and where they come from.
struct Warmth {
    from: RepoPaths,
    paths: Vec<RepoPath>,
}

impl Warmth {
    /// A warm worker may have installed more packages, so its copies are taken. What only it has
    /// is not, because the target would lack that too.
    fn of(registry: &Registry, source: &RepoPaths, group: &[Record]) -> Result<Option<Self>> {
        let warm = group.iter().find(|record| record.more.is_warm);
        if warm.is_none() && !registry.settings.is_warm()? {
            return Ok(None);
        }
        let own =
            warm.and_then(Record::held).map(|tree| worktree::at(registry, as_path(&tree.path)));
        let from = own.transpose()?.flatten().unwrap_or_else(|| source.clone());
        let mut paths = include::ignored(&from)?;
        paths.retain(|path| source.file(path).symlink_metadata().is_ok());
        Ok(Some(Self { from, paths }))
    }

    fn give(self, registry: &Registry, tree: &RepoPaths, commit: &ObjectId) -> Result<()> {
        include::copy_these(self.paths, &self.from, tree, &registry.caller)?;
        // A build tool would take output from other sources for fresh, if it is newer than these.
        let now = SystemTime::now();
        for (path, entry) in Repository::at(tree.root())?.tree(Some(commit))? {
            let touch = || File::open(tree.file(&path))?.set_modified(now);
            entry
                .is_regular_file()
                .then(touch)
                .transpose()
                .map_err(|error| Error::io("touch", &tree.file(&path), error))?;
        }
        Ok(())
    }
}

pub(crate) fn remove_idle(registry: &Registry) -> Result<()> {
    let has_been_used =
        |&number: &usize| registry.repo.shared.path().join(lock_name(number)).exists();
    for number in (0..MOST_TREES).take_while(has_been_used) {
        CheckTree::take(registry, number)?.map_or(Ok(()), |held| held.remove())?;
    }
    Ok(())
}

/// `home`, unless that is in a hidden folder which the checkout is not in. Web servers, test runners
/// and linters skip what is in one.
fn plain_folder(registry: &Registry, home: PathBuf) -> Result<PathBuf> {
    let project = worktrees::project_folder(registry.common_dir()?);
    let is_hidden = |folder: &Path| {
        folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    };
    if !home.ancestors().any(|folder| is_hidden(folder) && !project.starts_with(folder)) {
        return Ok(home);
    }
    // Not TMPDIR, which is another one for each worker.
    let folder = PathBuf::from(format!("/var/tmp/interlock-{}", host::user()));
    let _ = fs::DirBuilder::new().mode(0o700).create(&folder);
    let is_own = |found: fs::Metadata| {
        found.is_dir() && found.uid() == host::user() && found.mode() & 0o077 == 0
    };
    Ok(if folder.symlink_metadata().is_ok_and(is_own) { folder } else { home })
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
        if !is_ours {
            return Ok(None);
        }
        let name = format!("{}-{number}", worktree::fingerprint(registry.common_dir()?));
        let home = worktree::home(registry)?;
        // The first release kept it in a hidden folder.
        let old = Self { registry, path: home.join(format!(".check-{name}")), lock };
        old.path.exists().then(|| old.remove()).transpose()?;
        Ok(Some(Self {
            path: plain_folder(registry, home)?.join(format!("{PREFIX}{name}")),
            ..old
        }))
    }

    /// Leaves only the commit's files, the `kept` folders, and what `interlock.checkKeep` names.
    fn fill(&self, commit: &ObjectId, kept: &[RepoPath]) -> Result<RepoPaths> {
        let registry = self.registry;
        let tree = match worktree::at(registry, &self.path)? {
            Some(tree) => tree,
            None => worktree::add(registry, &self.path, worktree::Start::Detached(commit))?,
        };
        let git = Repository::at(tree.root())?;
        let config = &registry.settings.0;
        let checkout = git.checkout_command(Checkout::Detached(commit), config)?;
        let escaped =
            |byte: u8| b"*?[\\".contains(&byte).then_some(b'\\').into_iter().chain([byte]);
        let pattern = |path: &RepoPath| {
            Vec::from_iter(b"/".iter().chain(path.iter()).copied().flat_map(escaped))
        };
        let kept = Vec::from_iter(
            kept.iter().filter(|path| path.ends_with(b"/")).take(MOST_KEPT).map(pattern),
        );
        let kept = kept.iter().map(Vec::as_slice).chain(config.list("interlock.checkkeep")?);
        let clean = git.clean_command(&Vec::from_iter(kept));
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
