//! The `interlock` command: arguments and output. Not part of the library's interface.

mod agents;
mod arguments;
mod files;
mod history;
mod log;
mod manual;
mod mcp;
mod meter;
mod options;
mod output;
mod prove;
mod reports;
mod sections;
mod state;
mod update;
mod watch;
mod workers;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt as _;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use clap::CommandFactory as _;

use self::arguments::{CommandLine, Subcommand};
use self::options::Globals;
use self::output::Output;
use crate::git::{Repository, program};
use crate::guard::git::shim;
use crate::{Error, Result, sys};

/// Runs the command line of this process.
#[must_use]
pub fn main() -> ExitCode {
    run_to_exit_code().into()
}

/// Runs the command line of this process, and returns the exit code as a number.
#[must_use]
pub fn run_to_exit_code() -> u8 {
    sys::signals::keep_exit_statuses();
    let _log = log::start();
    let started = std::time::Instant::now();
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let is_shim = words.first().is_some_and(|program| Path::new(program).ends_with("git"));
    let (output, outcome) = if is_shim {
        (Output::default(), run_shim(words.split_off(1)))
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
        Subcommand::Run(run) => workers::run(globals, *run),
        Subcommand::Worker(action) => workers::worker(globals, action),
        Subcommand::Land(land) => workers::land(globals, land),
        Subcommand::Inbox(inbox) => done(workers::inbox(globals, inbox)),
        Subcommand::Edit(edit) => sections::edit(globals, edit),
        Subcommand::Bulk(bulk) => sections::bulk(globals, bulk),
        Subcommand::Git { arguments } => {
            checkout.git_at(program::find(), globals.folder(), arguments).take_over()
        }
        Subcommand::Apply(apply) => done(files::apply(globals, apply)),
        Subcommand::Plan(plan) => done(files::plan(globals, plan)),
        Subcommand::Sync(sync) => done(files::sync(globals, sync)),
        Subcommand::Recover(recover) => done(files::recover(globals, &recover)),
        Subcommand::Kept(kept) => done(files::kept(globals, kept)),
        Subcommand::Checkpoint(checkpoint) => done(history::checkpoint(globals, checkpoint)),
        Subcommand::Undo(undo) => done(history::undo(globals, undo)),
        Subcommand::Commit(commit) => done(history::commit(globals, commit)),
        Subcommand::History(options) => done(history::history(globals, &options)),
        Subcommand::Gc => done(history::gc(globals)),
        Subcommand::Update(update) => update::update(globals, update),
        Subcommand::Facts(action) => done(state::facts(globals, action)),
        Subcommand::Once(once) => state::once(globals, once),
        Subcommand::Lock(lock) => state::lock(globals, lock),
        Subcommand::Claim(claim) => done(state::claim(globals, claim)),
        Subcommand::Release(release) => done(state::release(globals, release)),
        Subcommand::Watch(options) => done(watch::watch(globals, options)),
        Subcommand::Setup(setup) => done(agents::setup(globals, setup)),
        Subcommand::Hook(hook) => agents::hook(globals, hook),
        Subcommand::Mcp => done(mcp::serve(globals)),
        Subcommand::Race(race) => prove::race(globals, race),
        Subcommand::Audit(audit) => prove::audit(globals, audit),
        Subcommand::Demo(demo) => prove::demo(globals, demo),
        Subcommand::Completions(shell) => done(manual::completions(CommandLine::command(), shell)),
        Subcommand::Man => done(manual::man(CommandLine::command())),
        Subcommand::Epoch => done(reports::epoch(&checkout, output)),
        Subcommand::Status => done(reports::status(&checkout, output)),
        Subcommand::Doctor => {
            reports::doctor(&checkout, globals.folder().as_deref().unwrap_or(".".as_ref()), output)
        }
        Subcommand::Env { shell } => done(reports::env(shell, output)),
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
