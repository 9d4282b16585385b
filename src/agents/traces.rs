//! How an agent's shell comes to run under the [tracer](crate::tracer).
//!
//! Tracing is on while the start-up file `trace.sh` exists, which the other start-up files read. It has
//! each shell start again through [`run_shell`], so the command's text stays as the model wrote it. That
//! finds the command's [step](super::steps), and claims the spools that its first hook has left there.
//!
//! A first hook skips its scan only once the agent's process has had a command traced. So an agent whose
//! shells never get here loses nothing. If one of its shells then fails to come, it is scanned for from there on.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::process::CommandExt as _;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::{env, fs, io};

use super::identity::{self, Registry};
use super::steps::Claim;
use super::{adapters, shells};
use crate::guard::git::shim;
use crate::guard::tools::baseline;
use crate::guard::tools::trace::Outcome;
use crate::sys::life::{Facts, Life};
use crate::tracer::{self, Host};
use crate::{Error, Finding, Result, Severity, printable};

const LIMITS: [&str; 4] = [
    "A command that names sudo or another setuid program is not traced. One that a script runs gets no privileges.",
    "A command that runs Docker or another known client of a daemon is scanned. Other daemons' writes stay yours.",
    "A signal can make a file call fail with EINTR, in the few microseconds before the supervisor has it.",
    "If a supervisor gets SIGKILL, its command and its jobs can no longer write files or start programs.",
];

pub(super) fn file() -> Result<PathBuf> {
    Ok(shells::folder()?.join("trace.sh"))
}

pub(crate) fn is_on() -> bool {
    file().is_ok_and(|file| file.exists())
}

/// Running agents follow at their next command.
pub(crate) fn turn(on: bool) -> Result<()> {
    if on {
        return shells::install_with(true);
    }
    let file = file()?;
    match fs::remove_file(&file) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Error::io("remove", &file, error))
        }
        _ => Ok(()),
    }
}

/// For the user who turns it on.
pub(crate) fn notes() -> Vec<String> {
    match tracer::obstacle() {
        Some(obstacle) => {
            vec![format!("Commands will run untraced here, and be scanned: {obstacle}.")]
        }
        None => LIMITS.map(str::to_owned).into_iter().chain(exceptions()).collect(),
    }
}

fn proof(process: &Life) -> Result<PathBuf> {
    Ok(Registry::open()?.folder.join(format!("traced-{}", process.key())))
}

/// Whether this agent has had a command traced, and none that was expected to be has slipped through.
pub(super) fn has_worked_for(process: &Life) -> bool {
    proof(process).is_ok_and(|proof| proof.metadata().is_ok_and(|proof| proof.len() == 0))
}

pub(super) fn note(process: &Life, outcome: Outcome) {
    let _ = proof(process).map(|proof| match outcome {
        Outcome::Traced => fs::File::create_new(proof).map(drop),
        Outcome::Missed => fs::write(proof, "missed"),
    });
}

/// Runs `program` with these `words`, of which the first is its name. Nothing that fails here may keep
/// it from running.
pub(crate) fn run_shell(program: &OsString, words: &[OsString]) -> Result<ExitStatus> {
    let mut shell = Command::new(program);
    words.split_first().map(|(name, arguments)| shell.arg0(name).args(arguments));
    let is_agent = |process: &Facts| Registry::open().is_ok_and(|all| all.knows(&process.life()));
    let host = Host { save_all: baseline::save, is_agent };
    let line = words.join(" ".as_ref());
    let found = identity::steps_of_shell().filter(|_| !shim::is_turned_off());
    let outcome = match found.map(|(steps, actor)| steps.claim(&actor, line.as_bytes())) {
        Some(Claim::Own(journals)) => tracer::run(shell, journals, host),
        Some(Claim::Unclear(journals, all)) => tracer::run_untraced(shell, journals, &all, host),
        None => tracer::run_untraced(shell, Vec::new(), &[], host),
    };
    outcome.map_err(|error| Error::spawn(program, error))
}

/// For `doctor`, while tracing is on.
pub(super) fn examine() -> Option<Finding> {
    let finding = |severity, detail, hint| Finding { name: "trace", severity, detail, hint };
    let start_up = shells::bash_file().ok().filter(|_| is_on())?;
    Some(if let Some(obstacle) = tracer::obstacle() {
        let detail = format!("commands run untraced and are scanned: {obstacle}");
        finding(Severity::Warning, detail, Some("Run `interlock setup --no-trace`.".into()))
    } else if env::var_os("BASH_ENV").is_some() && !shells::has_own_start_up() {
        let detail = "your own BASH_ENV keeps most agents' commands from being traced".into();
        let hint = format!("Start that file with `. {}`.", printable::pasteable(start_up));
        finding(Severity::Warning, detail, Some(hint))
    } else {
        let details = ["agents' commands are traced".into()].into_iter().chain(exceptions());
        finding(Severity::Ok, Vec::from_iter(details).join("; "), None)
    })
}

/// A sentence for each installed agent that `setup` alone does not have traced.
fn exceptions() -> impl Iterator<Item = String> {
    adapters::ALL.iter().filter(|agent| agent.is_installed()).filter_map(|agent| {
        let note = agent
            .shell
            .trace_note?
            .replace("FILE", &printable::pasteable(shells::bash_file().ok()?));
        Some(format!("{} {note}", agent.title))
    })
}
