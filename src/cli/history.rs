//! `checkpoint`, `undo`, `commit`, `history` and `gc`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::{Value, json};

use super::files::{files_json, files_text, print_receipt};
use super::options::{Globals, parse_duration};
use super::output;
use crate::history::undo::Which;
use crate::printable::{self, some_of};
use crate::{CheckpointOptions, CommitOptions, Event, RestoreOptions, Result, UndoOptions};

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Checkpoint {
    /// Save what is staged, unstaged and untracked, and print the id
    Save {
        /// Any text, to know it by
        #[arg(long, default_value = "", hide_default_value = true)]
        label: String,
        /// Keep it until it is dropped
        #[arg(long)]
        pin: bool,
    },
    /// List the checkpoints, oldest first
    List,
    /// Show what restoring one would change
    Diff { id: String },
    /// Put the files and the index back, after saving another checkpoint
    Restore {
        id: String,
        /// Only these files and folders
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// List what would change
        #[arg(long)]
        dry_run: bool,
        /// Wait for this long at most [default: 60s]
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        wait: Option<Duration>,
    },
    /// Drop one, pinned or not
    Drop { id: String },
}

#[derive(Args)]
pub(super) struct Undo {
    /// This operation, whoever's it is [default: the caller's last]
    id: Option<String>,
    /// All of the caller's operations after this checkpoint
    #[arg(long, value_name = "ID", conflicts_with = "id")]
    since: Option<String>,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Commit {
    /// The message; each further one is a paragraph
    #[arg(short, long, value_name = "MSG", required = true, allow_hyphen_values = true)]
    message: Vec<OsString>,
    /// Only these files and folders, with their unowned changes too
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Skip the pre-commit and commit-msg hooks
    #[arg(short, long)]
    no_verify: bool,
    /// Wait for this long at most [default: 60s]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
}

#[derive(Args)]
pub(super) struct History {
    /// Only the newest N [default: 50 as text, all as JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

pub(super) fn checkpoint(globals: &Globals, checkpoint: Checkpoint) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    match checkpoint {
        Checkpoint::Save { label, pin } => {
            let saved = checkout.save_checkpoint(CheckpointOptions { label, pin })?;
            output.result(|| format!("{}\n", saved.id), || checkpoint_json(&saved))
        }
        Checkpoint::List => {
            let all = checkout.checkpoints()?;
            let line = |one: &crate::Checkpoint| {
                let (when, pinned) =
                    (output::ago(one.time), if one.pinned { " (pinned)" } else { "" });
                format!(
                    "{}  {when:>7}  {}  files: {}  {}{pinned}\n",
                    one.id,
                    actor(one.actor.as_deref()),
                    one.files,
                    printable::text(&one.label)
                )
            };
            output.result(
                || all.iter().map(line).collect::<String>(),
                || all.iter().map(checkpoint_json).collect(),
            )
        }
        Checkpoint::Diff { id } => output.diff(&checkout.checkpoint_diff(&id)?),
        Checkpoint::Restore { id, paths, dry_run, wait } => {
            let report =
                checkout.restore_checkpoint(&id, RestoreOptions { paths, dry_run, wait })?;
            if !report.refs.is_empty() {
                output.notice(&format!("the lost commits are back, as {}", report.refs.join(", ")));
            }
            output.result(
                || report.id.as_ref().map_or_else(|| files_text(&report.files), |id| format!("{id}\n")),
                || json!({ "id": report.id, "checkpoint": report.checkpoint, "files": files_json(&report.files), "refs": report.refs }),
            )
        }
        Checkpoint::Drop { id } => checkout
            .drop_checkpoint(&id)
            .and_then(|()| output.result(|| "", || json!({ "id": id }))),
    }
}

pub(super) fn undo(globals: &Globals, undo: Undo) -> Result<()> {
    let which = undo.since.map(Which::Since).or(undo.id.map(Which::Operation)).unwrap_or_default();
    print_receipt(
        &globals.checkout().undo(UndoOptions { which, wait: undo.wait })?,
        globals.output(),
    )
}

pub(super) fn commit(globals: &Globals, commit: Commit) -> Result<()> {
    let Commit { message, paths, no_verify, wait } = commit;
    let made = globals.checkout().commit(
        message.join("\n\n".as_ref()).as_encoded_bytes(),
        CommitOptions { paths, no_verify, wait },
    )?;
    globals.output().result(|| format!("{}\n", made.id), || json!({ "id": made.id, "files": paths_json(&made.files), "unowned": paths_json(&made.unowned) }))
}

pub(super) fn history(globals: &Globals, history: &History) -> Result<()> {
    let all = globals.checkout().history()?;
    let newest = &all[all.len().saturating_sub(history.limit.unwrap_or(if globals.json {
        usize::MAX
    } else {
        50
    }))..];
    let line = |event: &Event| {
        let mut line = format!(
            "{}  {:>7}  {}  {}",
            event.id,
            output::ago(event.time),
            actor(event.actor.as_deref()),
            event.kind
        );
        let label = event.label.strip_prefix(event.kind).unwrap_or(&event.label).trim_start();
        let files =
            some_of(event.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes()));
        let checkpoint = event
            .checkpoint
            .as_ref()
            .filter(|&id| *id != event.id)
            .map(|id| format!("checkpoint {id}"));
        line.extend((!label.is_empty()).then(|| format!(" {}", printable::text(label))));
        line.extend(
            [Some(files), event.commit.clone(), checkpoint]
                .into_iter()
                .flatten()
                .filter(|detail| !detail.is_empty())
                .map(|detail| format!("  [{detail}]")),
        );
        line + "\n"
    };
    let object = |event: &Event| {
        json!({
            "id": event.id, "time": output::time(event.time), "actor": event.actor, "kind": event.kind, "label": event.label,
            "files": files_json(&event.files), "checkpoint": event.checkpoint, "commit": event.commit,
        })
    };
    globals.output().result(
        || newest.iter().map(line).collect::<String>(),
        || newest.iter().map(object).collect(),
    )
}

#[derive(clap::Args)]
pub(super) struct Gc {
    /// Keep at most this much, such as 500m, in place of the setting interlock.retentionSize
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
}

fn size(text: &str) -> Result<u64, &'static str> {
    crate::git::parse_size(text).ok_or("use a number of bytes, with k, m or g after it if you like")
}

pub(super) fn gc(globals: &Globals, options: &Gc) -> Result<()> {
    let checkout = globals.checkout();
    let done = options.max_size.map_or_else(|| checkout.gc(), |size| checkout.gc_within(size))?;
    globals.output().result(
        || format!("dropped: {}, freed: {}, kept: {}\n", done.dropped, output::size(done.freed_bytes), output::size(done.kept_bytes)),
        || json!({ "dropped": done.dropped, "freed_bytes": done.freed_bytes, "kept_bytes": done.kept_bytes }),
    )
}

fn actor(name: Option<&str>) -> String {
    name.map_or_else(|| "(unnamed)".into(), printable::text)
}

fn paths_json(paths: &[PathBuf]) -> Value {
    paths.iter().map(output::path).collect()
}

fn checkpoint_json(checkpoint: &crate::Checkpoint) -> Value {
    json!({
        "id": checkpoint.id, "time": output::time(checkpoint.time), "actor": checkpoint.actor, "label": checkpoint.label,
        "pinned": checkpoint.pinned, "automatic": checkpoint.automatic, "files": checkpoint.files, "skipped": paths_json(&checkpoint.skipped),
    })
}
