//! `undo` and `restore`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::diff;
use super::files::print_receipt;
use super::objects::{self, lossy};
use super::options::{Globals, parse_duration};
use crate::json;
use crate::{PastVersion, Preview, RestoreOptions, Restored, Result, UndoOptions};

#[derive(Args)]
pub(super) struct Undo {
    /// This operation or landing, whoever's it is [default: the caller's last operation]
    id: Option<String>,
    /// All the steps of this actor and its subagents; '' is the unnamed user
    #[arg(long, value_name = "NAME", conflicts_with = "id")]
    actor: Option<String>,
    /// All the caller's, or that actor's, after an id, a duration such as 20m, or a time
    #[arg(long, value_name = "WHEN", conflicts_with = "id")]
    since: Option<String>,
    /// Print the patch, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Leave the files in which a later change overlaps, and undo the rest
    #[arg(long)]
    skip_conflicts: bool,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Restore {
    /// The files and folders
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A duration such as 20m, a time such as 14:05, an id, or ID~ for just before it
    #[arg(long, value_name = "WHEN")]
    at: String,
    /// Print the patch, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
}

pub(super) fn undo(globals: &Globals, undo: Undo) -> Result<()> {
    let Undo { id, actor, since, dry_run, skip_conflicts, wait } = undo;
    let options = UndoOptions { id, actor, since, skip_conflicts, wait };
    let (checkout, output) = (globals.checkout(), globals.output());
    if !dry_run {
        return print_receipt(&output.with_progress("undoing", || checkout.undo(options))?, output);
    }
    let Preview { files, diff, .. } =
        output.with_progress("comparing", || checkout.preview_undo(options))?;
    let object = || objects::Preview { id: (), files: objects::files(&files), diff: lossy(&diff) };
    if globals.json { output.result(|| "", object) } else { diff::page("", &diff, &globals.here()) }
}

pub(super) fn restore(globals: &Globals, restore: Restore) -> Result<()> {
    let (Restore { paths, at, dry_run, wait }, output) = (restore, globals.output());
    let work = || globals.checkout().restore_at(&at, RestoreOptions { paths, dry_run, wait });
    let Restored { id, files, versions, diff, .. } = output.with_progress("restoring", work)?;
    if dry_run && !globals.json {
        return diff::page("", &diff, &globals.here());
    }
    let version =
        |PastVersion { path, exact, time, source, .. }: &PastVersion| objects::PastVersion {
            path: json::text(path),
            exact: *exact,
            time: time.map(json::time),
            source: source.clone(),
        };
    let object = || objects::Restored {
        id: id.clone(),
        files: objects::files(&files),
        versions: versions.iter().map(version).collect(),
        diff: dry_run.then(|| lossy(&diff)),
    };
    output.result(|| id.iter().map(|id| format!("{id}\n")).collect::<String>(), object)
}
