//! `audit`, in both of its conversions.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::process::ExitStatus;
use std::time::Duration;

use super::common::stage;
use crate::cli::objects::{self, AuditedCommand, CommandAudit, HistoryAudit, SharedResource};
use crate::cli::options::{Globals, parse_duration};
use crate::json;
use crate::prove::audit::Advice;
use crate::prove::audit::recorded::{self, Resource, Shared, Tally};
use crate::prove::audit::traced::{SharedFile, Trial};
use crate::repo::duration;
use crate::{Error, ErrorKind, Result, printable};

#[derive(clap::Args)]
pub(in crate::cli) struct Audit {
    /// Look back this far in the history
    #[arg(long, value_name = "D", default_value = "14d", value_parser = parse_duration, conflicts_with = "commands")]
    since: Duration,
    /// Start the commands at once [default: one after another]
    #[arg(long, requires = "commands")]
    together: bool,
    /// Kill a command that still runs after this long, and report what it did until then
    #[arg(long, value_name = "D", default_value = "10m", value_parser = parse_duration, requires = "commands")]
    timeout: Duration,
    /// Commands to run and trace, with `:::` between them [default: report from the history]
    #[arg(value_name = "CMD", last = true)]
    commands: Vec<OsString>,
}

pub(in crate::cli) fn audit(globals: &Globals, audit: Audit) -> Result<ExitStatus> {
    let Audit { since, together, timeout, commands } = audit;
    if commands.is_empty() {
        history(globals, since)?;
    } else {
        let commands = commands.split(|word| word == ":::").map(<[OsString]>::to_vec).collect();
        trace(globals, &Trial { commands, together, timeout })?;
    }
    Ok(ExitStatus::default())
}

fn history(globals: &Globals, since: Duration) -> Result<()> {
    let shared = recorded::status(&globals.folder().unwrap_or_else(|| ".".into()), since)?;
    let entry = |Shared { resource, tally, advice }: &Shared| {
        let name = match resource {
            Resource::File(path) => printable::text(path),
            Resource::Checkout => "the whole checkout".into(),
            Resource::Index => "Git's index and config".into(),
            Resource::Lock(name) => format!("the lock {}", printable::text(name)),
            Resource::Once(key) => format!("once {}", printable::text(key)),
        };
        format!("{name}\n  {}\n{}", tally_text(tally), advice_text(advice))
    };
    let text = || match shared.is_empty() {
        true => format!(
            "In {} of history, no two actors wrote one file and nobody waited.\n\
            To examine commands that bypass Interlock: interlock audit -- CMD ::: CMD\n",
            duration::show(since)
        ),
        false => shared.iter().map(entry).collect(),
    };
    let object = |Shared { resource, tally, advice }: &Shared| {
        let (kind, path, name) = match resource {
            Resource::File(path) => ("file", Some(objects::lossy(path)), None),
            Resource::Checkout => ("checkout", None, None),
            Resource::Index => ("index", None, None),
            Resource::Lock(name) => ("lock", None, Some(name)),
            Resource::Once(key) => ("once", None, Some(key)),
        };
        SharedResource {
            kind,
            path,
            name: name.cloned(),
            actors: tally.actors.iter().cloned().collect(),
            writes: tally.writes,
            waits: tally.waits,
            waited_seconds: tally.waited.as_secs_f64(),
            longest_wait_seconds: tally.longest_wait.as_secs_f64(),
            gave_up: tally.gave_up,
            conflicts: tally.conflicts,
            bypassed: tally.bypassed,
            advice: advice_object(advice),
        }
    };
    globals.output().result(text, || HistoryAudit { shared: shared.iter().map(object).collect() })
}

fn tally_text(tally: &Tally) -> String {
    let actors =
        tally.actors.iter().map(|actor| actor.as_ref().map_or("(unnamed)".into(), printable::text));
    let mut text = actors.collect::<Vec<String>>().join(", ");
    let [waited, longest] = [tally.waited, tally.longest_wait].map(duration::show);
    let counts = [
        ("writes", tally.writes, String::new()),
        ("waits", tally.waits, format!(" ({waited} in all, the longest {longest})")),
        ("gave up", tally.gave_up, String::new()),
        ("conflicts", tally.conflicts, String::new()),
        ("bypassed", tally.bypassed, String::new()),
    ];
    for (what, count, detail) in counts.into_iter().filter(|(_, count, _)| *count > 0) {
        let _ = write!(text, "; {what}: {count}{detail}");
    }
    text
}

fn trace(globals: &Globals, trial: &Trial) -> Result<()> {
    if trial.commands.len() < 2 || trial.commands.iter().any(Vec::is_empty) {
        let hint = "Run `interlock audit -- CMD ::: CMD`. To see what a command shares with itself, give it twice.";
        return Err(Error::new(ErrorKind::Usage, "an audit needs two or more commands", hint));
    }
    let (endings, shared) = trial.run(&stage(globals)?)?;
    let numbered = || (1..).zip(trial.commands.iter().zip(&endings));
    let text = || {
        let mut text = String::new();
        for (number, (words, ending)) in numbered() {
            let _ = writeln!(text, "{number}: {}", printable::command_line(words));
            if !ending.status.success() {
                let _ = writeln!(text, "  it may not have done all of its work, for it {ending}");
            }
        }
        match shared.is_empty() {
            true => text + "\nNone of them wrote a file that another used.\n",
            false => text + "\n" + &shared.chunk_by(is_alike).map(files_text).collect::<String>(),
        }
    };
    let command = |(number, (words, ending)): (usize, (&Vec<OsString>, _))| AuditedCommand {
        number,
        command: json::texts(words),
        ending: objects::Ending::from(ending),
    };
    let file = |SharedFile { path, writers, readers, advice }: &SharedFile| objects::SharedFile {
        path: json::text(path),
        writers: writers.clone(),
        readers: readers.clone(),
        advice: advice_object(advice),
    };
    globals.output().result(text, || CommandAudit {
        commands: numbered().map(command).collect(),
        shared: shared.iter().map(file).collect(),
    })
}

fn is_alike(one: &SharedFile, other: &SharedFile) -> bool {
    (&one.writers, &one.readers, &one.advice) == (&other.writers, &other.readers, &other.advice)
}

/// For files of which the same can be said.
fn files_text(files: &[SharedFile]) -> String {
    let mut text: String = files.iter().map(|file| printable::path(&file.path) + "\n").collect();
    let SharedFile { writers, readers, advice, .. } = &files[0];
    let users = [("written", writers), ("read", readers)].into_iter();
    let users = users.filter(|(_, numbers)| !numbers.is_empty()).map(|(how, numbers)| {
        format!("{how} by {}", numbers.iter().map(usize::to_string).collect::<Vec<_>>().join(", "))
    });
    if let users @ [_, ..] = &users.collect::<Vec<_>>()[..] {
        let _ = writeln!(text, "  {}", users.join("; "));
    }
    text + &advice_text(advice)
}

fn advice_text(Advice { rung, reason, command }: &Advice) -> String {
    let command = command.as_ref().map(|command| format!("  use: {command}\n"));
    format!("  {}: {reason}\n{}", rung.code(), command.unwrap_or_default())
}

fn advice_object(Advice { rung, reason, command }: &Advice) -> objects::Advice {
    objects::Advice { rung: rung.code(), reason, command: command.clone() }
}
