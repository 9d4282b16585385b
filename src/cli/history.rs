//! `checkpoint`, `commit` and `gc`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::events::actor;
use super::files::files_text;
use super::objects::{self, CheckpointRestored, Collected, Id};
use super::options::{Globals, parse_duration};
use super::output;
use crate::json::texts;
use crate::{CheckpointOptions, CommitOptions, RestoreOptions, Result, printable};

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

pub(super) fn checkpoint(globals: &Globals, checkpoint: Checkpoint) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    match checkpoint {
        Checkpoint::Save { label, pin } => {
            let saved = output.with_progress("saving", || {
                checkout.save_checkpoint(CheckpointOptions { label, pin })
            })?;
            output.result(|| format!("{}\n", saved.id), || objects::Checkpoint::from(&saved))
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
                || Vec::from_iter(all.iter().map(objects::Checkpoint::from)),
            )
        }
        Checkpoint::Diff { id } => crate::cli::diff::print(
            globals,
            &output.with_progress("comparing", || checkout.checkpoint_diff(&id))?,
        ),
        Checkpoint::Restore { id, paths, dry_run, wait } => {
            let report = output.with_progress("restoring", || {
                checkout.restore_checkpoint(&id, RestoreOptions { paths, dry_run, wait })
            })?;
            if !report.refs.is_empty() {
                output.notice(&format!("the lost commits are back, as {}", report.refs.join(", ")));
            }
            output.result(
                || {
                    report
                        .id
                        .as_ref()
                        .map_or_else(|| files_text(&report.files), |id| format!("{id}\n"))
                },
                || CheckpointRestored {
                    id: report.id.clone(),
                    checkpoint: report.checkpoint.clone(),
                    files: objects::files(&report.files),
                    refs: report.refs.clone(),
                },
            )
        }
        Checkpoint::Drop { id } => {
            checkout.drop_checkpoint(&id).and_then(|()| output.result(|| "", || Id { id }))
        }
    }
}

pub(super) fn commit(globals: &Globals, commit: Commit) -> Result<()> {
    let Commit { message, paths, no_verify, wait } = commit;
    let made = globals.checkout().commit(
        message.join("\n\n".as_ref()).as_encoded_bytes(),
        CommitOptions { paths, no_verify, wait },
    )?;
    globals.output().result(
        || format!("{}\n", made.id),
        || objects::Commit {
            id: made.id.clone(),
            files: texts(&made.files),
            unowned: texts(&made.unowned),
        },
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
    let collect =
        || options.max_size.map_or_else(|| checkout.gc(), |size| checkout.gc_within(size));
    let done = globals.output().with_progress("collecting", collect)?;
    globals.output().result(
        || {
            format!(
                "dropped: {}, freed: {}, kept: {}\n",
                done.dropped,
                output::size(done.freed_bytes),
                output::size(done.kept_bytes)
            )
        },
        || Collected {
            dropped: done.dropped,
            freed_bytes: done.freed_bytes,
            kept_bytes: done.kept_bytes,
        },
    )
}
