//! `update`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use clap::Args;

use super::objects::Version;
use super::options::{Globals, parse_duration};
use super::{files, state};
use crate::{ApplyOptions, Error, Result, UpdateOptions, sys};

#[derive(Args)]
pub(super) struct Update {
    /// The file. A missing one is empty input
    file: PathBuf,
    /// Print the file's version, and run no filter
    #[arg(long, conflicts_with_all = ["filter", "if_version", "fence", "wait", "no_sync"])]
    show_version: bool,
    /// Refuse unless the file still has this version
    #[arg(long, value_name = "V")]
    if_version: Option<String>,
    /// Refuse unless the lock or claim with this token is still held
    #[arg(long, value_name = "TOKEN")]
    fence: Option<String>,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Do not wait for the disk: the change survives a kill, but not a power cut
    #[arg(long)]
    no_sync: bool,
    /// A command that gets the old bytes on stdin and prints the new ones. It may run again
    #[arg(value_name = "FILTER", last = true, required_unless_present = "show_version")]
    filter: Vec<OsString>,
}

pub(super) fn update(globals: &Globals, update: Update) -> Result<ExitStatus> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let mut status = ExitStatus::default();
    if update.show_version {
        let version = checkout.version(&update.file)?;
        output.result(|| format!("{version}\n"), || Version { version: version.to_string() })?;
        return Ok(status);
    }
    let mut apply = ApplyOptions::new().durable(!update.no_sync);
    apply.section.wait = update.wait;
    apply.fence = update.fence.map(|token| token.parse()).transpose()?;
    let options = UpdateOptions { apply, if_version: update.if_version };
    // A filter needs no keeper: if this process dies, nothing that it prints is used.
    let receipt = checkout.update_in_section(&update.file, &options, |old, section| {
        let input =
            sys::fs::in_memory(old).map_err(|error| Error::io("copy", &update.file, error))?;
        let mut filter = state::command(globals, &update.filter)?;
        section.export_env(filter.stdin(input).stderr(Stdio::inherit()));
        let ended = filter.output().map_err(|error| Error::spawn(filter.get_program(), error))?;
        status = ended.status;
        Ok(status.success().then_some(ended.stdout))
    })?;
    if output.json && status.success() {
        files::print_receipt(&receipt, output)?;
    }
    Ok(status)
}
