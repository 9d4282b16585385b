//! `race`, `audit` and `demo`.

mod audit;

use std::ffi::OsString;
use std::fmt::Write as _;
use std::os::unix::process::ExitStatusExt as _;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub(super) use self::audit::{Audit, audit};
use super::arguments::{Globals, parse_duration};
use super::output;
use crate::barrier::Caller;
use crate::prove::demo::{self, Score};
use crate::prove::race::{self, Faults, Round};
use crate::prove::{Ending, Stage};
use crate::{Result, sys};

#[derive(clap::Args)]
pub(super) struct Race {
    /// How many copies to start at once. Each gets its number in $INTERLOCK_RACER
    #[arg(short = 'n', value_name = "N", default_value_t = 20)]
    racers: usize,
    /// How often to race. A round that fails is the last
    #[arg(long, value_name = "R", default_value_t = 3)]
    rounds: usize,
    /// A shell command that resets the state before each round
    #[arg(long, value_name = "CMD")]
    setup: Option<OsString>,
    /// A shell command that succeeds if the state is right. It gets $INTERLOCK_SUCCEEDED
    #[arg(long, value_name = "CMD")]
    check: OsString,
    /// Stop this many racers of each round for a moment
    #[arg(long, value_name = "N", default_value_t = 0)]
    pause: usize,
    /// Kill this many racers of each round
    #[arg(long, value_name = "N", default_value_t = 0)]
    kill: usize,
    /// The latest moment for a pause or a kill after a racer's start, and the longest pause
    #[arg(long, value_name = "D", default_value = "100ms", value_parser = parse_duration)]
    within: Duration,
    /// Pause and kill the same racers at the same moments as the run that printed this
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Kill what still runs after this long, and fail the round
    #[arg(long, value_name = "D", default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// The command and its arguments
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(super) struct Demo {}

pub(super) fn race(globals: &Globals, race: Race) -> Result<ExitStatus> {
    let Race { racers, rounds, setup, check, pause, kill, within, seed, timeout, command } = race;
    // Short enough to type, and for JSON readers that have only floating point.
    let seed = seed.unwrap_or_else(|| sys::host::random() >> 32);
    let faults = Faults { seed, pauses: pause, kills: kill, within };
    let race = race::Race { command, setup, check, racers, rounds, timeout, faults };
    let output = globals.output();
    let show = |round: &Round| match output.json {
        true => Ok(()),
        false => output::print(round_text(round, racers)),
    };
    let rounds = race.run(&stage(globals)?, show)?;
    let passed = rounds.iter().all(Round::has_passed);
    if passed && rounds.iter().all(|round| round.overlap.overlapped == 0) {
        output
            .notice("no two racers overlapped, so this shows little; try a larger -n, or --pause");
    } else if passed && rounds.iter().all(|round| round.succeeded == 0) {
        output.notice("no racer succeeded, so this shows little");
    }
    let text = || {
        let verdict = if passed { "passed" } else { "FAILED" };
        let seed = if pause + kill > 0 { format!(" with --seed {seed}") } else { String::new() };
        format!("{verdict}{seed}\n")
    };
    let rounds = || rounds.iter().map(round_json).collect::<Value>();
    output.result(
        text,
        || json!({ "passed": passed, "racers": racers, "seed": seed, "rounds": rounds() }),
    )?;
    Ok(failure_unless(passed))
}

fn round_text(round: &Round, racers: usize) -> String {
    let (number, overlap) = (round.number, round.overlap);
    let mut text = format!(
        "round {number}: {} of {racers} overlapped, {} at once; {} succeeded",
        overlap.overlapped, overlap.peak, round.succeeded
    );
    let others = [
        (round.failed, "failed"),
        (round.timed_out, "timed out"),
        (round.killed, "killed"),
        (round.paused, "paused"),
    ];
    for (count, what) in others.into_iter().filter(|&(count, _)| count > 0) {
        let _ = write!(text, ", {count} {what}");
    }
    let _ = match round.check.status.success() {
        true => writeln!(text, "; the check passed"),
        false => writeln!(text, "; the check {}", round.check),
    };
    if let Some((racer, ending)) = &round.example {
        let _ = writeln!(text, "  racer {racer} {ending}");
    }
    text
}

fn round_json(round: &Round) -> Value {
    let example = round.example.as_ref().map(|(racer, ending)| {
        let mut object = ending_json(ending);
        object["racer"] = (*racer).into();
        object
    });
    json!({
        "round": round.number,
        "passed": round.has_passed(),
        "overlapped": round.overlap.overlapped,
        "peak": round.overlap.peak,
        "succeeded": round.succeeded,
        "failed": round.failed,
        "timed_out": round.timed_out,
        "killed": round.killed,
        "paused": round.paused,
        "check": ending_json(&round.check),
        "failure": example,
    })
}

fn ending_json(ending: &Ending) -> Value {
    json!({
        "exit": ending.status.code(),
        "signal": ending.status.signal(),
        "timed_out": ending.timed_out,
        "output": String::from_utf8_lossy(&ending.output),
    })
}

pub(super) fn demo(globals: &Globals, _: Demo) -> Result<ExitStatus> {
    let started = Instant::now();
    let scores = demo::run(&Stage::new("/".as_ref(), Caller::default())?)?;
    let seconds = started.elapsed().as_secs_f64();
    let text = || {
        let mut text =
            format!("{:46}{:>10}{:>10}\n", "The same work, on real Git", "without", "with");
        for Score { scene, lost_without, lost_with } in &scores {
            let [without, with] =
                [lost_without, lost_with].map(|lost| format!("{lost} of {}", scene.total));
            let _ = writeln!(text, "\n{}", scene.story);
            let _ = writeln!(text, "  {:44}{without:>10}{with:>10}   {}", scene.loss, scene.remedy);
        }
        text + &format!("\nCounted just now in temporary repositories, in {seconds:.1} s.\n")
    };
    let object = |Score { scene, lost_without, lost_with }: &Score| {
        json!({
            "name": scene.name,
            "story": scene.story,
            "total": scene.total,
            "lost_without": lost_without,
            "lost_with": lost_with,
            "command": scene.remedy,
        })
    };
    let scenes = || scores.iter().map(object).collect::<Value>();
    globals.output().result(text, || json!({ "scenes": scenes(), "seconds": seconds }))?;
    Ok(failure_unless(scores.iter().all(|score| score.lost_with == 0)))
}

fn stage(globals: &Globals) -> Result<Stage> {
    let (actor, store) = (globals.actor.clone(), globals.store.clone());
    let folder = globals.folder().unwrap_or_else(|| ".".into());
    Stage::new(&folder, Caller { actor, store, ..Caller::default() })
}

fn failure_unless(succeeded: bool) -> ExitStatus {
    ExitStatus::from_raw(i32::from(!succeeded) << 8)
}
