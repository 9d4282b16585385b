//! Runs commands under `strace`, and lists the files that one writes and another uses.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead as _, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::advice::{Advice, Region, Sharing};
use super::strace;
use super::usage::{Access, Usage};
use crate::prove::heat::{self, Entrant};
use crate::prove::stage::scratch;
use crate::prove::{Ending, Stage};
use crate::repo::discover::resolve;
use crate::repo::paths::RepoPaths;
use crate::{Error, ErrorKind, Result, printable};

const TRACER: &str = "strace";

pub(crate) struct Trial {
    pub(crate) commands: Vec<Vec<OsString>>,
    /// Otherwise they run one after another, so that the audit itself loses nothing.
    pub(crate) together: bool,
    pub(crate) timeout: Duration,
}

pub(crate) struct SharedFile {
    /// Relative to the folder where the commands ran, if it is below that.
    pub(crate) path: PathBuf,
    /// Commands are numbered from 1.
    pub(crate) writers: Vec<usize>,
    pub(crate) readers: Vec<usize>,
    pub(crate) advice: Advice,
}

impl Trial {
    /// How each command ended, and what they share in the order of the paths.
    pub(crate) fn run(&self, stage: &Stage) -> Result<(Vec<Ending>, Vec<SharedFile>)> {
        let (repo, folder) = (RepoPaths::find(&stage.folder)?, scratch()?);
        let trace_of = |number: usize| folder.path().join(number.to_string());
        check_tracer(stage, &folder.path().join("probe"))?;
        let entrants: Vec<Entrant> = (0..)
            .zip(&self.commands)
            .map(|(number, words)| traced(words, &trace_of(number)))
            .collect();
        let mut endings = Vec::new();
        for group in entrants.chunks(if self.together { entrants.len().max(1) } else { 1 }) {
            // Only now, because an earlier command may build it.
            for words in &self.commands[endings.len()..][..group.len()] {
                words.first().map_or(Ok(()), |program| stage.check_program(program))?;
            }
            endings.extend(heat::run(stage, group, self.timeout)?.0);
        }
        let usages = (0..entrants.len()).map(|number| read(&trace_of(number), &stage.folder));
        let usages: Vec<HashMap<PathBuf, Usage>> = usages.collect::<Result<_>>()?;
        Ok((endings, shared_files(&usages, &repo, &stage.folder)))
    }
}

fn traced(words: &[OsString], trace: &Path) -> Entrant {
    let tracer = [TRACER].into_iter().chain(strace::OPTIONS).chain(["-o"]).map(OsString::from);
    let words = tracer.chain([trace.into(), "--".into()]).chain(words.iter().cloned()).collect();
    Entrant { words, ..Entrant::default() }
}

/// Finds out before any of the user's commands runs, so that silence is never taken for safety.
fn check_tracer(stage: &Stage, trace: &Path) -> Result<()> {
    let unavailable = |kind, why: String, remedy: &str| {
        let hint = format!("{remedy} `interlock audit` without commands needs no tracing.");
        Error::new(kind, format!("tracing is not available here: {why}"), hint)
    };
    if !cfg!(target_os = "linux") {
        let remedy = "Run it on Linux, or use `interlock race`.";
        return Err(unavailable(ErrorKind::CommandNotRunnable, "it needs Linux".into(), remedy));
    }
    stage.check_program(TRACER.as_ref()).map_err(|error| {
        unavailable(error.kind(), error.to_string(), "Install strace 5.3 or newer.")
    })?;
    let probe = traced(&["/bin/sh", "-c", ":"].map(OsString::from), trace);
    let ending = heat::run_alone(stage, probe, Duration::from_secs(60))?;
    if ending.status.success() && read(trace, &stage.folder).is_ok_and(|used| !used.is_empty()) {
        return Ok(());
    }
    let remedy = "It needs strace 5.3 or newer, and ptrace, which a container, a sandbox or a debugger may forbid.";
    Err(unavailable(ErrorKind::CommandNotRunnable, format!("a trial of {TRACER} {ending}"), remedy))
}

fn read(trace: &Path, folder: &Path) -> Result<HashMap<PathBuf, Usage>> {
    let open = || File::open(trace).map(BufReader::new);
    open().map_err(|error| Error::io("read", trace, error))?;
    let lines = || open().into_iter().flat_map(|file| file.lines().map_while(Result::ok));
    let mut physical: HashMap<PathBuf, PathBuf> = HashMap::new();
    let locate = |file: &Path| {
        let (Some(parent), Some(name)) = (file.parent(), file.file_name()) else {
            return file.to_owned();
        };
        let look_up = || resolve(parent).unwrap_or_else(|_| parent.to_owned());
        physical.entry(parent.to_owned()).or_insert_with(look_up).join(name)
    };
    Ok(strace::usages(lines, folder, locate))
}

fn shared_files(
    usages: &[HashMap<PathBuf, Usage>],
    repo: &RepoPaths,
    here: &Path,
) -> Vec<SharedFile> {
    let changed = usages.iter().flatten();
    let changed = changed.filter(|(_, usage)| usage.writes() || usage.has(Access::Lock));
    let candidates: BTreeSet<&PathBuf> = changed.map(|(file, _)| file).collect();
    let describe = |file: &PathBuf| {
        let of_file: Vec<Usage> =
            usages.iter().map(|used| used.get(file).copied().unwrap_or_default()).collect();
        let sharing = Sharing::of(region(file, repo)?, &of_file)?;
        let numbers = |test: fn(Usage) -> bool| {
            (1..)
                .zip(&of_file)
                .filter(|(_, usage)| test(**usage))
                .map(|(number, _)| number)
                .collect()
        };
        let below = file.strip_prefix(here).ok().filter(|below| *below != Path::new(""));
        let path = below.unwrap_or(file).to_owned();
        Some(SharedFile {
            writers: numbers(Usage::writes),
            readers: numbers(|usage| usage.has(Access::Read)),
            advice: sharing.advice(&printable::pasteable(&path)),
            path,
        })
    };
    candidates.into_iter().filter_map(describe).collect()
}

/// `None` for what is no file on a disk, and for what is made to be shared: Git's objects, which are
/// named by their content, and Interlock's state.
fn region(file: &Path, repo: &RepoPaths) -> Option<Region> {
    let is_kernels = ["/dev", "/proc", "/sys"].iter().any(|folder| file.starts_with(folder));
    let is_state = [&repo.own, &repo.shared].iter().any(|state| file.starts_with(state.path()));
    if !file.is_absolute() || (is_kernels && !file.starts_with("/dev/shm")) || is_state {
        return None;
    }
    let below = |folder: &Option<PathBuf>| file.strip_prefix(folder.as_ref()?).ok();
    let Some(in_git) = below(&repo.git_dir).or_else(|| below(&repo.common_dir)) else {
        let is_in_tree = repo.git_dir.is_some() && file.starts_with(repo.root());
        return Some(if is_in_tree { Region::WorkingTree } else { Region::Elsewhere });
    };
    // A worker has a branch of its own too.
    let is_branch = in_git.starts_with("refs/heads") || in_git.starts_with("logs/refs/heads");
    let name = in_git.to_string_lossy();
    let is_common = ["refs", "logs/refs", "packed-refs", "config", "reftable", "shallow", "hooks"]
        .iter()
        .any(|start| name.starts_with(start));
    match in_git.starts_with("objects") {
        true => None,
        false if is_common && !is_branch => Some(Region::CommonGit),
        false => Some(Region::WorktreeGit),
    }
}
