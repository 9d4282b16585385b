//! Finds whose uncommitted changes make a command fail, by running it on parts of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::process::{Command, Stdio};

use super::search::{Finding, Search, Trial};
use super::steps::Steps;
use super::{Files, Snapshot, titles, warn_of_escapes};
use crate::barrier::{Guard, Request};
use crate::git::{Config, ScratchOptions, StatusEntry};
use crate::history::checkpoint::repository;
use crate::ownership::authorship::{Authorship, Owner, Purpose};
use crate::ownership::ledger::{Ledger, Side};
use crate::repo::paths::RepoPaths;
use crate::side::spool::Spool;
use crate::side::{self, SideTree, bounded};
use crate::store::presence::is_within;
use crate::{ErrorKind, Event, Result};

/// Why a command fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum Cause {
    /// It does not: it passes with everyone's changes.
    None,
    /// It fails on HEAD too.
    Head,
    /// One owner's changes make it fail.
    Actor,
    /// The changes of several owners do, and only together.
    Together,
    /// It has both passed and failed on the same files.
    Flaky,
}

impl Cause {
    /// Its name in the command's output.
    pub fn code(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Head => "head",
            Self::Actor => "actor",
            Self::Together => "together",
            Self::Flaky => "flaky",
        }
    }
}

/// What running a command on parts of the uncommitted changes has shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Why it fails.
    pub cause: Cause,
    /// Whose changes make it fail. `None` is the user.
    pub actors: Vec<Option<String>>,
    /// For each of those, the step with which it starts to fail, if that step was recorded.
    pub operations: Vec<Event>,
    /// Whether it is known to fail without their changes too, so that there may be another cause.
    pub fails_without: bool,
    /// How often the command was run.
    pub runs: usize,
    /// The end of what it printed when it failed.
    pub output: Vec<u8>,
}

/// A checkout's changes at one moment, and a side tree to run a command on any part of them.
struct Bench<'a> {
    request: &'a Request,
    repo: &'a RepoPaths,
    command: &'a Command,
    snapshot: &'a Snapshot,
    files: Vec<(&'a StatusEntry, Authorship<'a>)>,
    /// Those with the most steps first, since halving finds those soonest.
    owners: Vec<(Option<&'a str>, Steps)>,
    side: SideTree,
    /// What each run has printed, if it has failed.
    runs: Vec<(Trial, Option<Vec<u8>>)>,
}

pub(crate) fn blame(request: &Request, command: &Command) -> Result<Diagnosis> {
    Bench::with(request, command, |bench| {
        let steps = Vec::from_iter(bench.owners.iter().map(|(_, steps)| steps.count()));
        let caller =
            bench.owners.iter().position(|(name, _)| *name == request.caller.actor.as_deref());
        let finding = Search::new(&mut |trial| bench.fails(trial)).blame(&steps, caller)?;
        let (cause, steps, shown, fails_without) = match finding {
            Finding::Passes => (Cause::None, Vec::new(), None, false),
            Finding::FailsOnHead => (Cause::Head, Vec::new(), Some(Trial::default()), false),
            Finding::Flaky => (Cause::Flaky, Vec::new(), None, false),
            Finding::Culprits { steps, least, is_not_all } => (
                if steps.len() == 1 { Cause::Actor } else { Cause::Together },
                steps,
                Some(least),
                is_not_all,
            ),
        };
        let operation = |&(owner, step): &(usize, usize)| bench.owners[owner].1.operation(step);
        let outputs = bench
            .runs
            .iter()
            .filter(|(trial, _)| shown.as_ref().is_none_or(|shown| shown == trial));
        Ok(Diagnosis {
            cause,
            actors: steps
                .iter()
                .map(|&(owner, _)| bench.owners[owner].0.map(str::to_owned))
                .collect(),
            operations: steps
                .iter()
                .filter_map(operation)
                .map(|one| Event::of(bench.repo, one.clone()))
                .collect(),
            fails_without,
            runs: bench.runs.len(),
            output: outputs
                .filter_map(|(_, output)| output.clone())
                .next_back()
                .unwrap_or_default(),
        })
    })
}

/// The others without whose changes those of `actor` fail the command, and with which they pass.
pub(crate) fn needs(request: &Request, actor: &str, command: &Command) -> Result<Vec<String>> {
    Bench::with(request, command, |bench| {
        let names = Vec::from_iter(bench.owners.iter().map(|(name, _)| name.unwrap_or_default()));
        let (own, others): (Vec<usize>, Vec<usize>) =
            (0..names.len()).partition(|&owner| is_within(names[owner], actor));
        if !others.is_empty() {
            request
                .caller
                .tell("the check has failed; trying it with others' uncommitted changes too");
        }
        let needed = Search::new(&mut |trial| bench.fails(trial)).needs(&own, &others)?;
        Ok(needed.into_iter().map(|owner| names[owner].to_owned()).collect())
    })
}

impl Bench<'_> {
    fn with<T>(
        request: &Request,
        command: &Command,
        work: impl FnOnce(&mut Bench<'_>) -> Result<T>,
    ) -> Result<T> {
        let repo = &repository(&request.path)?.0;
        let side = SideTree::take(repo, side::Purpose::Checkout, ScratchOptions::default())?;
        let section = Guard::enter(request.clone())?;
        // It pins nothing, since it is kept for as long as the runs take.
        let (snapshot, ledger) = (&Snapshot::now(repo)?, Ledger::read_only(repo)?);
        let files = ledger.attribute(&snapshot.git, &snapshot.files(&ledger, true), Side::Disk)?;
        let names: BTreeSet<Option<&str>> =
            files.iter().flat_map(|(_, authorship)| authorship.owners()).map(Owner::name).collect();
        let head: Files =
            files.iter().map(|(file, one)| (file.path.clone(), one.head().cloned())).collect();
        let (owners, runs) = Default::default();
        let mut bench = Bench { request, repo, command, snapshot, files, owners, side, runs };
        for name in names {
            let steps = Steps::of(repo, name, bench.files_of(&[name], true), &head)?;
            bench.owners.push((name, steps));
        }
        drop(section);
        bench.owners.sort_by_key(|(_, steps)| Reverse(steps.count()));
        warn_of_escapes(request, repo, snapshot, command);
        work(&mut bench)
    }

    /// The files that these have changed, with only their changes. Lines that stand on another's are
    /// left out, or else `with_base` bring that one's along.
    fn files_of(&self, names: &[Option<&str>], with_base: bool) -> Files {
        let is_taken = |owner: Owner<'_>| names.contains(&owner.name());
        let one = |(file, authorship): &(&StatusEntry, Authorship<'_>)| {
            authorship.owners().into_iter().any(is_taken).then_some(())?;
            let mut parts = authorship.split(Purpose::Copy, is_taken);
            if with_base && !parts.blocked.is_empty() {
                let is_base = |owner: Owner<'_>| parts.blocked.iter().any(|one| one.by == owner);
                parts = authorship.split(Purpose::Copy, |owner| is_taken(owner) || is_base(owner));
            }
            Some((file.path.clone(), parts.chosen))
        };
        self.files.iter().filter_map(one).collect()
    }

    fn fails(&mut self, trial: &Trial) -> Result<bool> {
        let names = Vec::from_iter(trial.owners.iter().map(|&owner| self.owners[owner].0));
        let mut files = self.files_of(&names, false);
        trial.cut.inspect(|&(owner, count)| self.owners[owner].1.cut(count, &mut files));
        let (tree, caller) =
            (self.snapshot.tree_with(&self.snapshot.store(&files)?)?, &self.request.caller);
        self.side.fill(self.snapshot.contents(&tree), caller)?;

        let (mut command, output) = (Command::new(self.command.get_program()), Spool::new()?);
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        output.take(command.args(self.command.get_args()).stdin(Stdio::null()))?;
        self.side.enter(&mut command, &self.repo.folder_below_top(&self.request.path));
        caller.export_env(&mut command);
        let limit = bounded::check_timeout(&Config::of(self.repo.chain.own())?)?;
        let failure = match bounded::run(command, limit, &[self.side.lock()], caller) {
            // The program may be among the changes.
            Err(error) if error.kind() != ErrorKind::Cancelled && !self.runs.is_empty() => {
                Ok(Some(error.to_string()))
            }
            ended => ended,
        };
        self.side.stop_leftovers();
        let failure = failure?;
        self.runs.push((trial.clone(), failure.as_ref().map(|_| output.tail(16 << 10))));
        let outcome = failure.as_deref().unwrap_or("passed");
        caller.tell(&format!("run {}, on {}: {outcome}", self.runs.len(), self.describe(trial)));
        Ok(failure.is_some())
    }

    fn describe(&self, trial: &Trial) -> String {
        let name = |owner: usize| self.owners[owner].0.unwrap_or_default().to_owned();
        let names = titles(&Vec::from_iter(trial.owners.iter().copied().map(name)));
        match trial.cut {
            _ if trial.owners.is_empty() => "HEAD alone".into(),
            None if trial.owners.len() == self.owners.len() => "everyone's changes".into(),
            None => format!("the changes of {names}"),
            Some((owner, count)) => {
                let (whose, all) = (titles(&[name(owner)]), self.owners[owner].1.count());
                format!("the changes of {names}, up to step {count} of the {all} by {whose}")
            }
        }
    }
}
