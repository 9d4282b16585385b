//! `race`.

use std::ffi::OsString;
use std::fmt::Write as _;
use std::process::ExitStatus;
use std::time::Duration;

use super::common::{failure_unless, stage};
use crate::cli::objects::{self, FailedRacer};
use crate::cli::options::{Globals, parse_duration};
use crate::cli::output;
use crate::prove::race::{self, Faults, Round};
use crate::{Result, sys};

#[derive(clap::Args)]
pub(in crate::cli) struct Race {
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

pub(in crate::cli) fn race(globals: &Globals, race: Race) -> Result<ExitStatus> {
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
    let rounds = || rounds.iter().map(round_object).collect();
    output.result(text, || objects::Race { passed, racers, seed, rounds: rounds() })?;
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

fn round_object(round: &Round) -> objects::Round {
    let example = round.example.as_ref();
    objects::Round {
        round: round.number,
        passed: round.has_passed(),
        overlapped: round.overlap.overlapped,
        peak: round.overlap.peak,
        succeeded: round.succeeded,
        failed: round.failed,
        timed_out: round.timed_out,
        killed: round.killed,
        paused: round.paused,
        check: (&round.check).into(),
        failure: example
            .map(|(racer, ending)| FailedRacer { racer: *racer, ending: ending.into() }),
    }
}
