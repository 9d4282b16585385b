//! The `interlock` command: arguments and output. Not part of the library's interface.

mod agents;
mod arguments;
mod diff;
mod events;
mod files;
mod help;
mod history;
mod log;
mod manual;
mod mcp;
mod meter;
mod objects;
mod options;
mod output;
mod prove;
mod reports;
mod sections;
mod state;
mod status;
mod trial;
mod undo;
mod update;
mod watch;
mod workers;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use self::arguments::{
    AgentCommand, ChangeCommand, HistoryCommand, SectionCommand, StateCommand, Subcommand,
    ToolCommand, WorkerCommand,
};
use self::options::Globals;
use self::output::Output;
use crate::agents::traces;
use crate::git::{Repository, program};
use crate::guard::git::{program_copy, shim};
use crate::{Error, Result, sys};

/// Runs the command line of this process.
#[must_use]
pub fn main() -> ExitCode {
    run_to_exit_code().into()
}

/// Runs the command line of this process, and returns the exit code as a number.
#[must_use]
pub fn run_to_exit_code() -> u8 {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    // Nothing may keep an agent's shell from starting: no bad setting, and no other release.
    let is_shell = words.get(1).is_some_and(|word| word == crate::tracer::start_up::COMMAND);
    if !is_shell {
        program_copy::hand_over(&words);
    }
    sys::signals::keep_exit_statuses();
    let _log = log::start();
    let started = std::time::Instant::now();
    let is_shim = words.first().is_some_and(|program| Path::new(program).ends_with("git"));
    let (output, outcome) = if is_shim {
        (Output::default(), run_shim(words.split_off(1)))
    } else if is_shell && let [_, _, program, words @ ..] = &words[..] {
        (Output::default(), traces::run_shell(program, words))
    } else {
        match arguments::parse(&words) {
            Ok(Some((globals, subcommand))) => (globals.output(), run(&globals, subcommand)),
            Ok(None) => return 0,
            Err(error) => (Output { json: arguments::asks_for_json(&words) }, Err(error)),
        }
    };
    tracing::info!(
        status = outcome.as_ref().ok().and_then(ExitStatus::code),
        error = outcome.as_ref().err().map(|error| error.kind().code()),
        time = ?started.elapsed(),
        "end"
    );
    match outcome {
        Ok(status) => match status.signal() {
            Some(signal) => sys::signals::die_by(signal),
            None => status.code().unwrap_or(1) as u8,
        },
        Err(error) => {
            output.error(&error);
            error.kind().exit_code()
        }
    }
}

fn run(globals: &Globals, subcommand: Subcommand) -> Result<ExitStatus> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let done = |result: Result<()>| result.map(|()| ExitStatus::default());
    match subcommand {
        Subcommand::Workers(command) => match command {
            WorkerCommand::Run(run) => workers::run(globals, *run),
            WorkerCommand::Worker(action) => workers::worker(globals, action),
            WorkerCommand::Land(land) => workers::land(globals, land),
            WorkerCommand::Conflicts => done(workers::conflicts(globals)),
            WorkerCommand::Inbox(inbox) => done(workers::inbox(globals, inbox)),
        },
        Subcommand::Changes(command) => match command {
            ChangeCommand::Apply(apply) => done(files::apply(globals, apply)),
            ChangeCommand::Plan(plan) => done(files::plan(globals, plan)),
            ChangeCommand::Sync(sync) => done(files::sync(globals, sync)),
            ChangeCommand::Commit(commit) => done(history::commit(globals, commit)),
            ChangeCommand::Try(options) => trial::run(globals, options),
            ChangeCommand::GitHook(hook) => trial::git_hook(globals, hook),
        },
        Subcommand::Sections(command) => match command {
            SectionCommand::Edit(edit) => sections::edit(globals, edit),
            SectionCommand::Bulk(bulk) => sections::bulk(globals, bulk),
            SectionCommand::Git { arguments } => {
                checkout.git_at(program::find(), globals.folder(), arguments).take_over()
            }
            SectionCommand::Epoch => done(reports::epoch(&checkout, output)),
        },
        Subcommand::State(command) => match command {
            StateCommand::Update(update) => update::update(globals, update),
            StateCommand::Facts(action) => done(state::facts(globals, action)),
            StateCommand::Once(once) => state::once(globals, once),
            StateCommand::Lock(lock) => state::lock(globals, lock),
            StateCommand::Claim(claim) => done(state::claim(globals, claim)),
            StateCommand::Release(release) => done(state::release(globals, release)),
            StateCommand::Env { shell } => done(reports::env(shell, output)),
        },
        Subcommand::History(command) => match command {
            HistoryCommand::Recover(recover) => done(files::recover(globals, &recover)),
            HistoryCommand::Kept(kept) => done(files::kept(globals, kept)),
            HistoryCommand::Checkpoint(checkpoint) => {
                done(history::checkpoint(globals, checkpoint))
            }
            HistoryCommand::Undo(undo) => done(undo::undo(globals, undo)),
            HistoryCommand::Restore(restore) => done(undo::restore(globals, restore)),
            HistoryCommand::History(options) => done(events::history(globals, options)),
            HistoryCommand::Show(show) => done(events::show(globals, &show)),
            HistoryCommand::Blame(blame) => done(events::blame(globals, &blame)),
            HistoryCommand::Gc(options) => done(history::gc(globals, &options)),
            HistoryCommand::Status => done(status::status(&checkout, output)),
        },
        Subcommand::Agents(command) => match command {
            AgentCommand::Watch(options) => done(watch::watch(globals, options)),
            AgentCommand::Setup(setup) => done(agents::setup(globals, setup)),
            AgentCommand::Hook(hook) => agents::hook(globals, hook),
            AgentCommand::Mcp => done(mcp::serve(globals)),
            AgentCommand::Doctor => reports::doctor(&checkout, &globals.here(), output),
        },
        Subcommand::Tools(command) => match command {
            ToolCommand::Race(race) => prove::race(globals, race),
            ToolCommand::Audit(audit) => prove::audit(globals, audit),
            ToolCommand::Demo(demo) => prove::demo(globals, demo),
            ToolCommand::Completions(shell) => {
                done(manual::completions(arguments::command(), shell))
            }
            ToolCommand::Man => done(manual::man(arguments::command())),
        },
    }
}

fn run_shim(arguments: Vec<OsString>) -> Result<ExitStatus> {
    let git = program::find_behind_shim()?;
    if shim::is_turned_off() {
        use std::os::unix::process::CommandExt as _;
        return Err(Error::spawn(
            git.as_os_str(),
            Repository::as_typed(git.clone(), None).user_command(&arguments).exec(),
        ));
    }
    Globals::default().checkout().git_at(Ok(git), None, arguments).take_over()
}
