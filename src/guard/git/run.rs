//! Runs one Git command according to its plan.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal as _, Read as _, Seek as _, Write as _};
use std::marker::PhantomData;
use std::os::unix::process::{CommandExt as _, ExitStatusExt as _};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::time::{Duration, Instant};

use super::command_line::CommandLine;
use super::context::GuardContext;
use super::plan::{LockPlan, Plan};
use super::protect::Protection;
use super::refresh::Refresh;
use super::sent;
use crate::barrier::{Guard, Level, Options, Request, Section};
use crate::commit;
use crate::commit::interrupted::{self, Killed, Run};
use crate::git::{Layout, Repository, index, index_shield, program};
use crate::guard::tools;
use crate::repo::paths::RepoPaths;
use crate::side::spool::Spool;
use crate::sys::keeper::{self, FileMonitor};
use crate::sys::{self, Backoff};
use crate::{Error, ErrorKind, Result, printable};

/// One run of the real Git, under the narrowest guard that its arguments need.
///
/// Made by [`Checkout::git`](crate::Checkout::git) or [`Section::git`].
/// Git's own failures are in its exit status.
#[derive(Debug)]
#[must_use = "nothing runs until `status` or `output` is called"]
pub struct Git<'owner> {
    /// For the caller, its sections and its options.
    request: Request,
    git: Result<Repository>,
    words: Vec<OsString>,
    owner: PhantomData<&'owner ()>,
}

/// What becomes of Git's standard streams, and of this process.
enum Mode<'a> {
    Inherit,
    Capture {
        stdout: &'a File,
        stderr: &'a File,
    },
    /// Like `Inherit`, but a Git that needs no guard takes this process's place.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Replace,
}

impl Mode<'_> {
    /// Passes on what a Git has printed to each stream. Nobody may be reading.
    fn print(&self, printed: &[Spool; 2]) {
        let [out, error] = printed.each_ref().map(|spool| spool.tail(u64::MAX));
        let _ = match *self {
            Self::Capture { mut stdout, mut stderr } => {
                stderr.write_all(&error).and(stdout.write_all(&out))
            }
            _ => io::stderr().write_all(&error).and(io::stdout().write_all(&out)),
        };
    }
}

impl Git<'_> {
    /// Without a `folder`, Git starts in this process's.
    pub(crate) fn new(
        mut request: Request,
        program: Result<PathBuf>,
        folder: Option<PathBuf>,
        words: Vec<OsString>,
    ) -> Self {
        let git = program.map(|program| Repository::as_typed(program, folder));
        // Git itself reports a checkout that is gone.
        request.options.skip_missing = true;
        Self { request, git, words, owner: PhantomData }
    }

    /// Waits this long at most for the guard, in place of the setting `interlock.wait`.
    pub fn wait(mut self, limit: Duration) -> Self {
        self.request.options.wait = Some(limit);
        self
    }

    /// For a command of our own, which `GIT_DIR` and its like must not redirect.
    pub(crate) fn ignoring_environment(mut self) -> Self {
        self.git = self.git.map(Repository::ignoring_environment);
        self
    }

    /// Runs Git with this process's standard streams.
    ///
    /// # Errors
    ///
    /// As [`Checkout::bulk_with`](crate::Checkout::bulk_with), or if Git cannot be started.
    pub fn status(self) -> Result<ExitStatus> {
        self.run(&Mode::Inherit)
    }

    /// Runs Git without input, and collects what it prints.
    ///
    /// # Errors
    ///
    /// As [`status`](Self::status).
    pub fn output(self) -> Result<Output> {
        // Files, because a daemon that Git starts could keep a pipe open for ever.
        let (stdout, stderr) = (spool()?, spool()?);
        let status = self.run(&Mode::Capture { stdout: &stdout, stderr: &stderr })?;
        let read = |mut file: &File| {
            let mut bytes = Vec::new();
            file.rewind()
                .and_then(|()| file.read_to_end(&mut bytes))
                .map(|_| bytes)
                .map_err(spool_failure)
        };
        Ok(Output { status, stdout: read(&stdout)?, stderr: read(&stderr)? })
    }

    #[cfg(feature = "cli")]
    pub(crate) fn take_over(self) -> Result<ExitStatus> {
        self.run(&Mode::Replace)
    }

    fn run(self, mode: &Mode<'_>) -> Result<ExitStatus> {
        const MOST_PLANS: usize = 4;
        let git = self.git?;
        if let Some(folder) = git.folder() {
            sys::fs::open_folder(folder).map_err(|error| Error::lookup(folder, error))?;
        }
        let mut command = git.user_command(&[]);
        if let Mode::Capture { stdout, stderr } = mode {
            let share = |file: &File| file.try_clone().map_err(spool_failure);
            command.stdin(Stdio::null()).stdout(share(stdout)?).stderr(share(stderr)?);
        }
        let label = || format!("git {}", printable::command_line(&self.words));

        let mut plan = Plan::of(&git, &self.words)?;
        // This is passed on when it is dropped, which is after the guard has ended.
        let _output = match (&plan, mode) {
            (Plan::Guarded(locks), Mode::Inherit | Mode::Replace) => {
                detach_from_pipeline(&mut command, locks)?
            }
            _ => None,
        };
        if let (Plan::Guarded(locks), Mode::Replace) = (&plan, mode)
            && locks.level.is_some()
        {
            // What an agent's command has changed so far gets its owner, before Git takes it.
            let mut request = self.request.clone();
            request.path.clone_from(&locks.checkout);
            tools::command::catch_up(&request);
        }
        for _ in 0..MOST_PLANS {
            let Plan::Guarded(locks) = &plan else {
                command.args(&self.words);
                return run_unguarded(command, &plan, &self.request, mode);
            };
            let mut request = self.request.clone();
            (request.path, request.level, request.options.label) =
                (locks.checkout.clone(), locks.level, Some(label()));
            // It holds for a moment, which is not worth a state folder in a repository that has none.
            request
                .options
                .label
                .take_if(|_| locks.invocation.as_ref().is_some_and(|typed| typed.is("config")));
            let section = Guard::enter(request.with_extras(locks.extras.clone()))?;
            // The change that it waited for may have brought hooks, aliases or submodules.
            let fresh = section.had_to_wait().then(|| Plan::of(&git, &self.words)).transpose()?;
            match fresh.filter(|fresh| *fresh != plan) {
                Some(fresh) => plan = fresh,
                None if let Some(printed) = sent::pull(&section, locks, &label())? => {
                    mode.print(&printed);
                    section.detach().conclude();
                    return Ok(ExitStatus::default());
                }
                None => {
                    let guarded = Guarded {
                        locks,
                        section: &section,
                        label: &label(),
                        wait: self.request.options.wait,
                        is_command: matches!(mode, Mode::Replace),
                    };
                    let ended = guarded.run(command, &self.words, &git);
                    section.detach().conclude();
                    return ended;
                }
            }
        }
        let message =
            format!("the repository changed each time that `{}` had waited for it", label());
        Err(Error::new(ErrorKind::Timeout, message, "Run the command again."))
    }
}

fn run_unguarded(
    mut command: Command,
    plan: &Plan,
    request: &Request,
    mode: &Mode<'_>,
) -> Result<ExitStatus> {
    let (caller, mut refresh) = (&request.caller, None);
    match plan {
        Plan::Read { shielded: Some(git_dir) } => {
            command.envs(index_shield::path(git_dir).map(|index| ("GIT_INDEX_FILE", index)));
        }
        Plan::Status { folder, may_refresh } if let Ok(repo) = RepoPaths::find(folder) => {
            let killed = Killed::in_checkout(&repo.chain).unwrap_or_default();
            killed
                .iter()
                .filter(|killed| killed.rewrote_tree)
                .for_each(|killed| caller.tell(&killed.notice()));
            refresh = may_refresh.then(|| Refresh::begin(repo)).flatten();
        }
        _ => {}
    }
    caller.export_env(&mut command);
    let started = Instant::now();
    if let Some(refresh) = refresh {
        let program = command.get_program().to_owned();
        command.env("GIT_INDEX_FILE", &refresh.private);
        let ended = keeper::run_without_locks(command, caller.signals)
            .map_err(|error| Error::spawn(&program, error));
        log_end(&ended, started);
        refresh.finish(request);
        return ended;
    }
    if *plan != Plan::AsItIs {
        command.env("GIT_OPTIONAL_LOCKS", "0");
    }
    let ended = match mode {
        Mode::Replace => Err(command.exec()),
        _ => command.status(),
    };
    let ended = ended.map_err(|error| Error::spawn(command.get_program(), error));
    log_end(&ended, started);
    ended
}

fn log_end(ended: &Result<ExitStatus>, started: Instant) {
    let status = ended.as_ref().ok().and_then(ExitStatus::code);
    tracing::debug!(status, time = ?started.elapsed(), "git, as the caller typed it");
}

impl Section<'_> {
    /// Prepares to run Git inside this section, in its top folder.
    pub fn git<A: Into<OsString>>(&self, arguments: impl IntoIterator<Item = A>) -> Git<'_> {
        let (request, words) = (
            self.nested(Level::Edit, Options::new()),
            arguments.into_iter().map(Into::into).collect(),
        );
        Git::new(request, program::find(), Some(self.root().to_owned()), words)
    }
}

/// A command whose section has been entered.
struct Guarded<'a> {
    locks: &'a LockPlan,
    section: &'a Section<'a>,
    label: &'a str,
    wait: Option<Duration>,
    /// Whether this process is the `interlock` command, which can then be started again.
    is_command: bool,
}

impl Guarded<'_> {
    fn run(
        &self,
        mut command: Command,
        words: &[OsString],
        git: &Repository,
    ) -> Result<ExitStatus> {
        let Self { locks, section, label, wait, .. } = *self;
        for (git_dir, _) in &locks.indexes {
            interrupted::settle(git_dir, section);
        }
        if let Some((_, index)) = locks.indexes.first() {
            wait_for_index_lock(&index::lock_of(index), wait);
            commit::settle_refs(section)?;
        }
        let enter = |removal: &LockPlan| {
            let mut request = section.nested(Level::Deep, Options::new());
            request.path.clone_from(&removal.checkout);
            Guard::enter(request)
        };
        let sections = locks.removals.iter().map(enter).collect::<Result<Vec<_>>>()?;
        let protect = |section, locks| {
            let context = GuardContext::new(section, locks, git, label)?;
            context.map_or(Ok(None), Protection::prepare)
        };
        let removals =
            sections.iter().zip(&locks.removals).map(|(section, locks)| protect(section, locks));
        let removals = removals.collect::<Result<Vec<_>>>()?;
        let protection = protect(section, locks)?;
        let rewrite = protection.as_ref().map(|protection| &protection.rewrite);
        let words = rewrite.and_then(|rewrite| rewrite.words.as_deref()).unwrap_or(words);
        let (globals, rest) =
            words.split_at(CommandLine::parse(words).map_or(0, |line| line.globals.len()));
        let has_others = rewrite.is_some_and(|rewrite| rewrite.hides_from_hooks);
        command.args(globals).args(hook_options(locks, has_others && self.is_command)).args(rest);
        command.envs(
            rewrite
                .and_then(|rewrite| rewrite.index.as_deref())
                .map(|index| ("GIT_INDEX_FILE", index)),
        );
        if io::stdout().is_terminal() && (locks.level.is_some() || !locks.extras.is_empty()) {
            // A pager would keep the section for as long as someone reads.
            command.env("GIT_PAGER", "cat");
        }
        let started = Instant::now();
        let ended = self.run_recorded(command, protection.as_ref().and_then(Protection::monitor));
        log_end(&ended, started);
        let conclude =
            |protection: Protection<'_>| protection.conclude(ended.as_ref().ok().copied());
        // Each is concluded, whatever the one before has come to.
        let outcomes: Vec<_> =
            protection.into_iter().chain(removals.into_iter().flatten()).map(conclude).collect();
        outcomes.into_iter().collect::<Result<()>>().and(ended)
    }

    /// Leaves a record for the next command if Git is killed.
    fn run_recorded(&self, command: Command, monitor: Option<&FileMonitor>) -> Result<ExitStatus> {
        let (indexes, mut runs) = (&self.locks.indexes, Vec::new());
        let begun = indexes.iter().enumerate().try_for_each(|(position, (git_dir, index))| {
            let run = match position {
                0 => Run::begin(git_dir, index, self.locks.level >= Some(Level::Bulk), self.label),
                _ => Run::begin_inner(&indexes[0].0, index, self.label),
            };
            run.map(|run| runs.push(run))
        });
        let monitors: Vec<_> = runs.iter().map(|run| &run.monitor).chain(monitor).collect();
        let ended = begun.and_then(|()| self.section.run_monitored(command, &monitors));
        // Git tidies up when its reader goes away, and that is no accident.
        if !ended
            .as_ref()
            .is_ok_and(|status| status.signal().is_some_and(|signal| signal != libc::SIGPIPE))
        {
            runs.into_iter().for_each(Run::end);
        }
        ended
    }
}

/// Keeps `GIT_DIR` from the hooks of a commit in a linked worktree, and runs them `aside` from others'
/// changes if asked. Where the state cannot be written, they run as Git has it.
fn hook_options(locks: &LockPlan, aside: bool) -> Vec<OsString> {
    let is_commit = locks.invocation.as_ref().is_some_and(|typed| typed.is("commit"));
    let Some(Layout { git_dir, common_dir, hooks, .. }) =
        locks.layout.as_ref().filter(|_| is_commit)
    else {
        return Vec::new();
    };
    let options = match crate::sys::host::program().ok().filter(|_| aside) {
        Some(program) => {
            hooks.handed_to(git_dir, &[program.into(), "git-hook".into()], &commit::hooks::BEFORE)
        }
        None if git_dir != common_dir => hooks.without_git_dir(git_dir),
        None => return Vec::new(),
    };
    options.unwrap_or_default()
}

/// A writer must not hold its guard while it waits for a neighbour in a pipeline, who may be
/// waiting for the guard.
fn detach_from_pipeline(command: &mut Command, locks: &LockPlan) -> Result<Option<HeldOutput>> {
    if locks.reads_input && sys::fs::is_pipe(io::stdin()) {
        let mut input = spool()?;
        io::copy(&mut io::stdin().lock(), &mut input)
            .and_then(|_| input.rewind())
            .map_err(spool_failure)?;
        command.stdin(input);
    }
    if sys::fs::widen_pipe(io::stdout()) {
        return Ok(None);
    }
    let output = spool()?;
    command.stdout(output.try_clone().map_err(spool_failure)?);
    if sys::fs::is_same(io::stdout(), io::stderr()) {
        command.stderr(output.try_clone().map_err(spool_failure)?);
    }
    Ok(Some(HeldOutput(output)))
}

/// What Git has printed for a pipe that could not be widened.
struct HeldOutput(File);

impl Drop for HeldOutput {
    fn drop(&mut self) {
        // Nobody may be reading any more, and Git's work is done either way.
        let mut stdout = io::stdout().lock();
        let _ = self.0.rewind().and_then(|()| io::copy(&mut self.0, &mut stdout));
        let _ = stdout.flush();
    }
}

/// Gives an unguarded Git, such as an editor's `git status`, a moment to finish.
fn wait_for_index_lock(lock: &Path, wait: Option<Duration>) {
    let patience = wait.unwrap_or(Duration::MAX).min(Duration::from_secs(1));
    Backoff::up_to(patience).wait_until(|| !lock.exists());
}

fn spool() -> Result<File> {
    tempfile::tempfile().map_err(spool_failure)
}

fn spool_failure(error: io::Error) -> Error {
    Error::io("buffer Git's input or output in", &std::env::temp_dir(), error)
}
