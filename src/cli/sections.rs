//! `edit` and `bulk`.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::Duration;

use clap::Args;

use super::objects::Held;
use super::options::{Globals, parse_duration};
use super::output;
use crate::json;
use crate::{Epoch, Error, Guard, Options, Result, Section, printable};

#[derive(Args)]
pub(super) struct Edit {
    /// Queue for this long if a bulk change waits or runs [default: refuse at once]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Refuse unless the epoch still has this token
    #[arg(long, value_name = "TOKEN")]
    epoch: Option<String>,
    /// Also exclude the other writers of this file or folder, and record the change as the actor's
    #[arg(long = "path", value_name = "P")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    body: Body,
}

#[derive(Args)]
pub(super) struct Bulk {
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Run even if the checkout is gone by then, without settlers
    #[arg(long)]
    skip_missing: bool,
    /// Save a checkpoint first
    #[arg(long)]
    checkpoint: bool,
    #[command(flatten)]
    body: Body,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
struct Body {
    /// Run no command: print one JSON line once inside, and leave when stdin closes
    #[arg(long)]
    hold: bool,
    /// The command and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(super) fn edit(globals: &Globals, edit: Edit) -> Result<ExitStatus> {
    let options =
        Options { wait: edit.wait, epoch: edit.epoch, paths: edit.paths, ..edit.body.options() };
    edit.body.run(globals, globals.checkout().edit_with(options)?)
}

pub(super) fn bulk(globals: &Globals, bulk: Bulk) -> Result<ExitStatus> {
    let options = Options {
        wait: bulk.wait,
        skip_missing: bulk.skip_missing,
        checkpoint: bulk.checkpoint,
        ..bulk.body.options()
    };
    bulk.body.run(globals, globals.checkout().bulk_with(options)?)
}

impl Body {
    fn options(&self) -> Options {
        Options::new().label(if self.hold {
            "--hold".into()
        } else {
            printable::command_line(&self.command)
        })
    }

    fn run(&self, globals: &Globals, guard: Guard<'_>) -> Result<ExitStatus> {
        let ended = match self.command.split_first() {
            None => hold(&guard).map(|()| ExitStatus::default()),
            Some((program, arguments)) => {
                let mut command = Command::new(program);
                command.args(arguments);
                run_in(globals.folder().as_deref(), command, &guard)
            }
        };
        guard.detach().conclude();
        ended
    }
}

fn run_in(
    folder: Option<&Path>,
    mut command: Command,
    section: &Section<'_>,
) -> Result<ExitStatus> {
    let Some(named) = folder else {
        return section.run(command);
    };
    let folder = if named.is_file() { named.parent().unwrap_or(named) } else { named };
    let folder = Path::new(".").join(folder);
    if let Ok(folder) = folder.canonicalize() {
        command.env("PWD", &folder).current_dir(folder);
        return section.run(command);
    }
    // In any other folder, the command's relative paths would hit files that were not meant.
    let empty = tempfile::tempdir()
        .map_err(|error| Error::io("make a folder in", &std::env::temp_dir(), error))?
        .keep();
    command.env("PWD", &empty).current_dir(&empty);
    let ended = section.run(command);
    if std::fs::remove_dir(&empty).is_err() {
        let (named, empty) = (printable::path(named), printable::path(&empty));
        section.caller().tell(&format!(
            "{named} did not exist, so the command ran in {empty} and left files there"
        ));
    }
    ended
}

fn hold(section: &Section<'_>) -> Result<()> {
    let epoch = section.found().map(|_| section.epoch()).transpose()?;
    let epoch = epoch.as_ref();
    output::print(json::line(&Held {
        root: json::text(epoch.map_or(section.root(), Epoch::root)),
        chain: epoch.map(|epoch| json::texts(epoch.chain())).unwrap_or_default(),
        epoch: epoch.map(Epoch::number),
        token: epoch.map(|epoch| epoch.token().into()),
        section: section.id(),
    }))?;
    // An input that fails is as closed as one that ends.
    let _ = io::copy(&mut io::stdin().lock(), &mut io::sink());
    Ok(())
}
