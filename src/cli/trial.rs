//! `try`, and the hook that a guarded `git commit` runs in a side tree.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::objects;
use super::options::Globals;
use super::output;
use crate::barrier::Level;
use crate::commit::hooks;
use crate::git::HooksFolder;
use crate::printable::{self, some_of};
use crate::side::spool;
use crate::{Cause, Diagnosis, Result, TryOptions, trial};

#[derive(Args)]
pub(super) struct Try {
    /// Run it on HEAD alone
    #[arg(long, conflicts_with_all = ["actors", "blame"])]
    clean: bool,
    /// Take this actor's changes in place of yours; may be repeated; '' is the user
    #[arg(long = "actor", value_name = "NAME", conflicts_with = "blame")]
    actors: Vec<String>,
    /// Find whose changes make it fail, and which of their steps
    #[arg(long)]
    blame: bool,
    /// The command and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(
    globals: &Globals,
    Try { clean, actors, blame, command: words }: Try,
) -> Result<ExitStatus> {
    let (checkout, output, mut command) =
        (globals.checkout(), globals.output(), Command::new(&words[0]));
    command.args(&words[1..]);
    if !blame {
        return checkout.try_command(command, TryOptions { clean, actors });
    }
    let found = checkout.try_blame(&command)?;
    let object = || objects::Diagnosis {
        cause: found.cause.code().into(),
        actors: found.actors.clone(),
        operations: found.operations.iter().map(|event| event.id.clone()).collect(),
        fails_without: found.fails_without,
        runs: found.runs,
        output: objects::lossy(&found.output),
    };
    output.result(|| text(&found), object).map(|()| ExitStatus::default())
}

fn text(found: &Diagnosis) -> String {
    let names = Vec::from_iter(found.actors.iter().map(|name| name.clone().unwrap_or_default()));
    let names = trial::titles(&names);
    let mut text = match found.cause {
        Cause::None => "It passes with everyone's changes.\n".into(),
        Cause::Head => "It fails on HEAD too, without any uncommitted change.\n".into(),
        Cause::Actor => format!("The changes of {names} make it fail.\n"),
        Cause::Together => format!("The changes of {names} make it fail, and only together.\n"),
        Cause::Flaky => "It is flaky: it has both passed and failed on the same files.\n".into(),
    };
    for event in &found.operations {
        let files =
            some_of(event.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes()));
        let (actor, label) = (
            trial::titles(&[event.actor.clone().unwrap_or_default()]),
            printable::text(&event.label),
        );
        let what = format!("{} {label}", event.kind);
        let _ = writeln!(
            text,
            "  {}  {}  {actor}  {}  [{files}]",
            event.id,
            output::ago(event.time),
            what.trim_end()
        );
    }
    if let Some(event) = found.operations.last() {
        let _ = writeln!(
            text,
            "It starts to fail with that step; `interlock show {}` has its patch.",
            event.id
        );
    }
    if found.fails_without {
        text += "It fails without those changes too, so there may be another cause.\n";
    }
    let words = spool::last_words(&found.output);
    if words.is_empty() { text } else { format!("{text}Its output ends:{words}\n") }
}

#[derive(Args)]
pub(super) struct GitHook {
    /// The folder with the real hook
    folder: PathBuf,
    #[arg(value_parser = PossibleValuesParser::new(hooks::BEFORE))]
    name: String,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(super) fn git_hook(
    globals: &Globals,
    GitHook { folder, name, arguments }: GitHook,
) -> Result<ExitStatus> {
    let name = hooks::BEFORE.into_iter().find(|&known| known == name).unwrap_or_default();
    let request = globals.checkout().patient(Level::Edit, None, name)?;
    hooks::run_for_git(&request, HooksFolder::at(folder), name, &arguments)
}
