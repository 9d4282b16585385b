//! `apply`, `plan`, `sync`, `recover` and `kept`.

use std::fmt::Write as _;
use std::io::{self, IsTerminal as _, Read as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use super::meter;
use super::objects::{self, Id, Recovery, Synced, lossy};
use super::options::{Globals, parse_duration};
use super::output::{self, Output};
use crate::apply::patch::MAX_PATCH_BYTES;
use crate::json::texts;
use crate::{
    ApplyOptions, Error, ErrorKind, FileChange, KeptCopy, Receipt, Recovered, Result, SyncOptions,
    printable,
};

#[derive(Args)]
pub(super) struct Writing {
    /// Wait this long, for a bulk change too [default: only for writers of the same files]
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// Do not wait for the disk: the change survives a kill, but not a power cut
    #[arg(long)]
    no_sync: bool,
}

#[derive(Args)]
pub(super) struct Apply {
    /// A diff, a `*** Begin Patch` envelope or JSON edits [default: stdin]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Apply a plan in place of a patch
    #[arg(long, value_name = "ID", conflicts_with = "file")]
    plan: Option<String>,
    /// Make the call safe to repeat: the same key gets the first receipt
    #[arg(long, value_name = "K")]
    key: Option<String>,
    /// Refuse unless the epoch still has this token
    #[arg(long, value_name = "TOKEN")]
    epoch: Option<String>,
    /// Refuse unless the lock or claim with this token is still held
    #[arg(long, value_name = "TOKEN")]
    fence: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub(super) struct Plan {
    /// A patch, as for `apply` [default: stdin]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// Queue for this long if a bulk change waits or runs
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    wait: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Sync {
    /// What to remember this copy's base under
    #[arg(long)]
    name: String,
    /// The folder of the checkout that the copy stands for [default: as last time, else the top]
    #[arg(long, value_name = "SUBDIR")]
    into: Option<PathBuf>,
    /// Show what would happen
    #[arg(long)]
    dry_run: bool,
    /// Settle a conflict for what the checkout holds now, merged by hand or not
    #[arg(long, value_name = "PATH")]
    ours: Vec<PathBuf>,
    /// Settle a conflict for the outside copy
    #[arg(long, value_name = "PATH")]
    theirs: Vec<PathBuf>,
    /// Go ahead even if over half of the files would be deleted
    #[arg(long)]
    allow_mass_delete: bool,
    /// The outside copy
    #[arg(value_name = "DIR")]
    outside: PathBuf,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Args)]
pub(super) struct Recover {
    /// Give up on those that cannot be settled: leave the files as they are
    #[arg(long)]
    abandon: bool,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub(super) enum Kept {
    /// List the copies, oldest first
    List {
        /// Only those that hold work which a change did not know of
        #[arg(long)]
        attention: bool,
    },
    /// Show what restoring a copy would change
    Diff { id: String },
    /// Put a copy back, and keep what it replaces
    Restore {
        id: String,
        #[command(flatten)]
        writing: Writing,
    },
    /// Let a copy that needs attention expire like any other
    Dismiss { id: String },
}

impl Writing {
    pub(super) fn options(&self) -> ApplyOptions {
        let mut options = ApplyOptions::new().durable(!self.no_sync).progress(meter::count);
        options.section.wait = self.wait;
        options
    }
}

pub(super) fn apply(globals: &Globals, apply: Apply) -> Result<()> {
    let mut options = ApplyOptions { key: apply.key, ..apply.writing.options() };
    options.section.epoch = apply.epoch;
    options.fence = apply.fence.map(|token| token.parse()).transpose()?;
    let (checkout, output) = (globals.checkout(), globals.output());
    let receipt = match apply.plan {
        Some(id) => output.with_progress("applying", || checkout.apply_plan(&id, options))?,
        None => {
            let patch = read_patch(globals, apply.file)?;
            output.with_progress("applying", || checkout.apply(&patch, options))?
        }
    };
    print_receipt(&receipt, output)
}

pub(super) fn plan(globals: &Globals, plan: Plan) -> Result<()> {
    let mut options = ApplyOptions::new();
    options.section.wait = plan.wait;
    let (plan, output) =
        (globals.checkout().plan(&read_patch(globals, plan.file)?, options)?, globals.output());
    if !output.json {
        let _ = io::Write::write_all(
            &mut io::stderr(),
            &super::diff::for_stream(&plan.diff, &io::stderr(), &globals.here()),
        );
    }
    output.result(
        || format!("{}\n", plan.id),
        || objects::Plan {
            id: plan.id.clone(),
            files: objects::files(&plan.files),
            diff: lossy(&plan.diff),
        },
    )
}

pub(super) fn sync(globals: &Globals, sync: Sync) -> Result<()> {
    let Sync { name, into, dry_run, ours, theirs, allow_mass_delete, outside, writing } = sync;
    let options =
        SyncOptions { apply: writing.options(), into, dry_run, allow_mass_delete, ours, theirs };
    let report = globals
        .output()
        .with_progress("merging", || globals.checkout().sync(&name, &outside, options))?;
    let text = || match &report.id {
        Some(id) => format!("{id}\n"),
        None => files_text(&report.files),
    };
    globals.output().result(text, || Synced {
        id: report.id.clone(),
        files: objects::files(&report.files),
        conflicts: texts(&report.conflicts),
    })?;
    if report.conflicts.is_empty() {
        return Ok(());
    }
    let paths: Vec<String> = report.conflicts.iter().map(printable::path).collect();
    let outcome = if dry_run {
        "would be left as they are"
    } else {
        "were left as they are, and the rest was merged"
    };
    let hint = "`interlock kept list --attention` has the outside versions. Sync again with --theirs PATH, or with --ours PATH once the file is as you want it.";
    Err(Error::new(
        ErrorKind::Conflict,
        format!("these files changed on both sides and {outcome}: {}", paths.join(", ")),
        hint,
    ))
}

pub(super) fn recover(globals: &Globals, recover: &Recover) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    let abandoned = if recover.abandon { checkout.abandon_unfinished()? } else { Vec::new() };
    for folder in &abandoned {
        output.notice(&format!(
            "gave up an apply, which may be half in place; its files are in {}",
            printable::path(folder)
        ));
    }
    let recovered = checkout.recover()?;
    let attention: Vec<KeptCopy> =
        checkout.kept()?.into_iter().filter(|copy| copy.needs_attention).collect();
    if !attention.is_empty() {
        output.notice(&format!(
            "kept copies that need attention: {}; see `interlock kept list --attention`",
            attention.len()
        ));
    }
    let line = |one: &Recovered| {
        format!("{} {}\n", one.id, if one.applied { "applied" } else { "undone" })
    };
    let object = |one: &Recovered| objects::Recovered {
        id: one.id.clone(),
        applied: one.applied,
        files: one.files,
    };
    let report = || Recovery {
        recovered: recovered.iter().map(object).collect(),
        abandoned: texts(&abandoned),
        attention: copies(&attention),
    };
    output.result(|| recovered.iter().map(line).collect::<String>(), report)
}

pub(super) fn kept(globals: &Globals, kept: Kept) -> Result<()> {
    let (checkout, output) = (globals.checkout(), globals.output());
    match kept {
        Kept::List { attention } => {
            let listed: Vec<KeptCopy> = checkout
                .kept()?
                .into_iter()
                .filter(|copy| copy.needs_attention || !attention)
                .collect();
            let line = |copy: &KeptCopy| {
                let mark = if copy.needs_attention { "  needs attention" } else { "" };
                format!(
                    "{}  {:>7}  {}{mark}\n",
                    copy.id,
                    output::ago(copy.time),
                    printable::path(&copy.path)
                )
            };
            output.result(|| listed.iter().map(line).collect::<String>(), || copies(&listed))
        }
        Kept::Diff { id } => crate::cli::diff::print(globals, &checkout.kept_diff(&id)?),
        Kept::Restore { id, writing } => {
            let work = || checkout.restore_kept(&id, writing.options());
            print_receipt(&output.with_progress("restoring", work)?, output)
        }
        Kept::Dismiss { id } => {
            checkout.dismiss_kept(&id).and_then(|()| output.result(|| "", || Id { id }))
        }
    }
}

pub(super) fn print_receipt(receipt: &Receipt, output: Output) -> Result<()> {
    let Receipt { id, files, repeated } = receipt;
    output.result(
        || format!("{id}\n"),
        || objects::Receipt { id: id.clone(), files: objects::files(files), repeated: *repeated },
    )
}

pub(super) fn files_text(files: &[FileChange]) -> String {
    files.iter().fold(String::new(), |mut text, file| {
        let _ = writeln!(text, "{:9}{}", file.action.code(), printable::path(&file.path));
        text
    })
}

fn copies(copies: &[KeptCopy]) -> Vec<objects::KeptCopy> {
    copies.iter().map(Into::into).collect()
}

/// Read before anything is locked, so that a slow writer of the patch holds nobody up.
fn read_patch(globals: &Globals, file: Option<PathBuf>) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    let limit = MAX_PATCH_BYTES as u64 + 1;
    let Some(file) = file.filter(|file| file.as_os_str() != "-") else {
        if io::stdin().is_terminal() {
            return Err(Error::new(
                ErrorKind::Usage,
                "there is no patch",
                "Name a file, or pipe one in: `git diff | interlock apply`.",
            ));
        }
        return io::stdin()
            .lock()
            .take(limit)
            .read_to_end(&mut patch)
            .map(|_| patch)
            .map_err(|error| unreadable(Path::new("standard input"), &error));
    };
    let path = globals.folder().unwrap_or_default().join(file);
    let mut read = || {
        let file = std::fs::File::open(&path)?;
        match file.metadata()?.len() {
            size if size >= limit => return Err(io::Error::other("it is past the limit of 2 GiB")),
            size => patch.try_reserve_exact(size as usize + 1)?,
        }
        file.take(limit).read_to_end(&mut patch)
    };
    read().map_err(|error| unreadable(&path, &error))?;
    Ok(patch)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(
        ErrorKind::Invalid,
        format!("cannot read the patch in {}: {error}", printable::path(path)),
        "Check the file, then try again.",
    )
}
