//! `history`, `show` and `blame`.

use std::fmt::Write as _;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::files::files_text;
use super::objects::{self, lossy};
use super::options::Globals;
use super::{diff, output};
use crate::history::when;
use crate::json;
use crate::ownership::sweep::USER;
use crate::printable::{self, some_of};
use crate::{BlamedLine, Event, HistoryOptions, Result, Shown, sys};

#[derive(Args)]
pub(super) struct History {
    /// Only what changed these files and folders
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this actor's and its subagents'; '' is the unnamed user
    #[arg(long, value_name = "NAME")]
    actor: Option<String>,
    /// Only what came after an id, a duration such as 20m, or a time such as 14:05
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Only the newest N [default: 50 as text without --since, else all]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Go on, and print each new event; as JSON, one a line
    #[arg(short, long)]
    follow: bool,
}

#[derive(Args)]
pub(super) struct Show {
    /// An operation, checkpoint, kept copy, plan or worker; a unique prefix is enough
    id: String,
}

#[derive(Args)]
pub(super) struct Blame {
    /// The file
    file: PathBuf,
}

pub(super) fn history(globals: &Globals, history: History) -> Result<()> {
    const SCREENFUL: usize = 50;
    /// How soon it notices that its reader has gone.
    const PATIENCE: Duration = Duration::from_millis(250);
    let History { paths, actor, since, limit, follow } = history;
    let limit = limit.or((!globals.json && since.is_none()).then_some(SCREENFUL));
    let (checkout, options) = (globals.checkout(), HistoryOptions { paths, actor, since, limit });
    let object = |event: &Event| json::line(&objects::Event::from(event));
    if follow {
        let mut follower = checkout.follow_history(options)?;
        while !sys::fs::has_no_reader(io::stdout()) {
            let each = |event: &Event| if globals.json { object(event) } else { line(event) };
            output::print(follower.next_events(PATIENCE)?.iter().map(each).collect::<String>())?;
        }
        return Ok(());
    }
    let events = checkout.history_with(options)?;
    if !globals.json {
        return output::print(events.iter().map(line).collect::<String>());
    }
    // Piece by piece, since the JSON of a long history is many times its size.
    output::print("[")?;
    for (index, events) in events.chunks(1000).enumerate() {
        let lines = Vec::from_iter(events.iter().map(object));
        let objects = Vec::from_iter(lines.iter().map(|line| line.trim_end()));
        output::print([if index == 0 { "" } else { "," }, &objects.join(",")].concat())?;
    }
    output::print("]\n")
}

fn line(event: &Event) -> String {
    let Event { id, time, kind, .. } = event;
    let mut line =
        format!("{id}  {:>7}  {}  {kind}", output::ago(*time), actor(event.actor.as_deref()));
    let files = some_of(event.files.iter().map(|file| file.path.as_os_str().as_encoded_bytes()));
    let checkpoint = event.checkpoint.as_ref().filter(|&other| other != id);
    let details =
        [Some(files), event.commit.clone(), checkpoint.map(|id| format!("checkpoint {id}"))];
    let label = short_label(event);
    line.extend((!label.is_empty()).then(|| format!(" {}", printable::text(label))));
    let details = details.into_iter().flatten().filter(|detail| !detail.is_empty());
    line.extend(details.map(|detail| format!("  [{detail}]")));
    line + "\n"
}

/// The label, for after the kind.
pub(super) fn short_label(event: &Event) -> &str {
    let rest = event.label.strip_prefix(event.kind);
    rest.filter(|rest| rest.is_empty() || rest.starts_with(' '))
        .unwrap_or(&event.label)
        .trim_start()
}

pub(super) fn actor(name: Option<&str>) -> String {
    name.map_or_else(|| "(unnamed)".into(), printable::text)
}

pub(super) fn show(globals: &Globals, show: &Show) -> Result<()> {
    let output = globals.output();
    let Shown { event, diff, .. } =
        output.with_progress("comparing", || globals.checkout().show(&show.id))?;
    if globals.json {
        let object = objects::Shown { event: (&event).into(), diff: lossy(&diff) };
        return output::print(json::line(&object));
    }
    let mut heading = format!("{} {}\n", event.kind, event.id);
    let facts = [
        ("Who:", Some(actor(event.actor.as_deref()))),
        ("When:", Some(format!("{} ({})", when::show(event.time), output::ago(event.time)))),
        ("Why:", Some(printable::text(&event.label)).filter(|label| !label.is_empty())),
        ("Commit:", event.commit.clone()),
        (
            "Before:",
            event.checkpoint.filter(|id| *id != event.id).map(|id| format!("checkpoint {id}")),
        ),
    ];
    for (name, value) in facts {
        let _ = value.map(|value| writeln!(heading, "{name:8}{value}"));
    }
    // Indented, so that `git apply` takes the whole output.
    heading.push('\n');
    heading.extend(files_text(&event.files).lines().map(|line| format!("    {line}\n")));
    heading.extend((!event.files.is_empty() && !diff.is_empty()).then_some("\n"));
    diff::page(&heading, &diff, &globals.here())
}

pub(super) fn blame(globals: &Globals, blame: &Blame) -> Result<()> {
    let lines = globals.checkout().blame(&blame.file)?;
    let text = || {
        let owner = |line: &BlamedLine| {
            printable::text(line.actor.as_deref().unwrap_or(USER))
                + if line.likely { "?" } else { "" }
                + &line
                    .sent
                    .as_ref()
                    .map(|to| format!(", sent to {}", printable::text(to)))
                    .unwrap_or_default()
        };
        let names = lines.iter().map(|line| owner(line).chars().count()).max().unwrap_or(0);
        let numbers = lines.last().map_or(0, |last| last.line.to_string().len());
        let row = |line: &BlamedLine| {
            let start = format!("{:>numbers$}  {:names$}  ", line.line, owner(line));
            [start.as_bytes(), &output::for_stream(&line.text, &io::stdout()), b"\n"].concat()
        };
        lines.iter().flat_map(row).collect::<Vec<u8>>()
    };
    let object = |line: &BlamedLine| objects::BlamedLine {
        line: line.line,
        actor: line.actor.clone(),
        text: lossy(&line.text),
        likely: line.likely,
        sent: line.sent.clone(),
    };
    globals.output().result(text, || Vec::from_iter(lines.iter().map(object)))
}
