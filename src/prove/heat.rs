//! Starts commands at one instant, and sees which of them really ran side by side.
//!
//! Each command waits in a shell of its own that reads one shared pipe. Closing that pipe wakes them
//! all. They go on only if the file `go` exists, so none runs if this process dies before then.
//!
//! A command counts as running from when its shell hands over to it, which closes a pipe, until it
//! ends. The kernel keeps these events in order, so the overlap does not depend on any clock.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read as _, Seek as _};
use std::os::unix::process::ExitStatusExt as _;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use bstr::ByteSlice as _;
use rustix::process::Signal;

use super::stage::{Group, Stage, interrupted, scratch, unwatchable};
use crate::sys::arrivals::Arrivals;
use crate::{Error, Result, printable};

const STARTING_BLOCK: &str =
    r#"printf .; read -r _; [ -e "$1" ] && shift && exec "$@" </dev/null >&2"#;
/// Otherwise, the key `2n` is the start of entrant `n`, and `2n + 1` its end.
const INTERRUPT: usize = usize::MAX;

#[derive(Clone, Default)]
pub(super) struct Entrant {
    pub(super) words: Vec<OsString>,
    pub(super) variables: Vec<(&'static str, String)>,
    pub(super) fault: Option<Fault>,
}

/// What is done to a command, this long after its start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    Kill { after: Duration },
    Pause { after: Duration, length: Duration },
}

/// How one command ended.
pub(crate) struct Ending {
    pub(crate) status: ExitStatus,
    /// Whether it was killed at the deadline.
    pub(crate) timed_out: bool,
    /// Whether its fault came while it still ran.
    pub(super) was_hit: bool,
    /// The end of what it printed, unless it succeeded.
    pub(crate) output: Vec<u8>,
}

/// Completes "the command …" for one that did not succeed, and adds its output. Safe to print.
impl fmt::Display for Ending {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.timed_out, self.status.signal(), self.status.code()) {
            (true, ..) => write!(formatter, "did not end in time"),
            (_, Some(signal), _) => write!(formatter, "died by signal {signal}"),
            (.., code) => write!(formatter, "exited with {}", code.unwrap_or_default()),
        }?;
        self.output
            .lines()
            .try_for_each(|line| write!(formatter, "\n  | {}", printable::text(line)))
    }
}

/// How many commands ran at once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Overlap {
    /// The most at any one instant.
    pub(crate) peak: usize,
    /// Those that ran beside at least one other.
    pub(crate) overlapped: usize,
    running: usize,
    has_loner: bool,
}

impl Overlap {
    fn start(&mut self) {
        if self.running > 0 {
            self.overlapped += 1 + usize::from(self.has_loner);
        }
        self.has_loner = self.running == 0;
        self.running += 1;
        self.peak = self.peak.max(self.running);
    }

    fn end(&mut self) {
        self.running = self.running.saturating_sub(1);
    }
}

struct Runner {
    group: Group,
    log: PathBuf,
    fault: Option<Fault>,
    has_ended: bool,
    was_paused: bool,
    timed_out: bool,
}

pub(super) fn run(
    stage: &Stage,
    entrants: &[Entrant],
    timeout: Duration,
) -> Result<(Vec<Ending>, Overlap)> {
    let folder = scratch()?;
    let go = folder.path().join("go");
    let mut arrivals = Arrivals::with_room_for(2 * entrants.len()).map_err(unwatchable)?;
    let (gate, latch) = io::pipe().map_err(unwatchable)?;
    let mut runners = Vec::new();
    for (number, entrant) in entrants.iter().enumerate() {
        let log = folder.path().join(number.to_string());
        let mut command = stage.shell(STARTING_BLOCK);
        command.arg(&go).args(&entrant.words).envs(entrant.variables.iter().cloned());
        command.stdin(gate.try_clone().map_err(unwatchable)?).stdout(Stdio::piped());
        command.stderr(File::create(&log).map_err(|error| Error::io("create", &log, error))?);
        let (group, fault) = (Group::start(command)?, entrant.fault);
        let (has_ended, was_paused, timed_out) = (false, false, false);
        runners.push(Runner { group, log, fault, has_ended, was_paused, timed_out });
    }
    let mut get_ready = || {
        for (number, runner) in runners.iter_mut().enumerate() {
            let mut ready = runner.group.leader.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
            ready.read_exact(&mut [0])?;
            arrivals.add(ready.into(), 2 * number)?;
            arrivals.add_end(&runner.group.leader, 2 * number + 1)?;
        }
        arrivals.add(stage.interrupts.source()?, INTERRUPT)
    };
    get_ready().map_err(unwatchable)?;
    if stage.interrupts.have_come() {
        return Err(interrupted());
    }
    File::create(&go).map_err(|error| Error::io("create", &go, error))?;
    drop(latch);
    let overlap = watch(&mut runners, &mut arrivals, timeout)?;
    Ok((runners.iter_mut().map(Runner::ending).collect::<Result<_>>()?, overlap))
}

/// Runs one command by itself.
pub(super) fn run_alone(stage: &Stage, entrant: Entrant, timeout: Duration) -> Result<Ending> {
    Ok(run(stage, &[entrant], timeout)?.0.remove(0))
}

/// Returns when all have ended. None is reaped before then, so no signal can reach a stranger.
fn watch(runners: &mut [Runner], arrivals: &mut Arrivals, timeout: Duration) -> Result<Overlap> {
    let (released, mut overlap, mut left) = (Instant::now(), Overlap::default(), runners.len());
    let mut agenda: BTreeMap<(Duration, usize), Signal> = BTreeMap::new();
    while left > 0 {
        let next = agenda.keys().next().map_or(timeout, |&(due, _)| due.min(timeout));
        let mut keys =
            arrivals.next(next.saturating_sub(released.elapsed())).map_err(unwatchable)?;
        if !arrivals.keeps_order() {
            least_overlap_first(&mut keys);
        }
        let now = released.elapsed();
        for key in keys {
            let number = key / 2;
            if key == INTERRUPT {
                return Err(interrupted());
            } else if key % 2 == 1 {
                overlap.end();
                (runners[number].has_ended, left) = (true, left - 1);
                continue;
            }
            overlap.start();
            agenda.extend(runners[number].fault.map(|fault| match fault {
                Fault::Kill { after } => ((now.saturating_add(after), number), Signal::KILL),
                Fault::Pause { after, .. } => ((now.saturating_add(after), number), Signal::STOP),
            }));
        }
        if now >= timeout {
            for runner in runners.iter_mut().filter(|runner| !runner.has_ended) {
                runner.group.signal(Signal::KILL);
                runner.timed_out = true;
            }
            break;
        }
        while let Some(due) = agenda.first_entry().filter(|entry| entry.key().0 <= now) {
            let ((_, number), signal) = due.remove_entry();
            let runner = &mut runners[number];
            if signal == Signal::CONT {
                runner.was_paused = !runner.has_ended;
            } else if runner.has_ended {
                continue;
            } else if let Some(Fault::Pause { length, .. }) = runner.fault {
                agenda.insert((now.saturating_add(length), number), Signal::CONT);
            }
            runner.group.signal(signal);
        }
    }
    // A leader may have ended just as its group was paused.
    for (&(_, number), _) in agenda.iter().filter(|(_, signal)| **signal == Signal::CONT) {
        runners[number].group.signal(Signal::CONT);
    }
    Ok(overlap)
}

/// Puts starts and ends whose order is unknown into the one that claims the least overlap: the ends of
/// those that were running, then each that both started and ended, then the other starts.
fn least_overlap_first(keys: &mut [usize]) {
    let all = BTreeSet::from_iter(keys.iter().copied());
    keys.sort_by_key(|&key| (all.contains(&(key & !1)), !all.contains(&(key | 1)), key));
}

impl Runner {
    fn ending(&mut self) -> Result<Ending> {
        let status = self.group.reap()?;
        let is_killed = status.signal() == Some(libc::SIGKILL);
        let timed_out = self.timed_out && is_killed;
        let was_hit = match self.fault {
            Some(Fault::Kill { .. }) => is_killed && !timed_out,
            _ => self.was_paused,
        };
        let output = if status.success() { Vec::new() } else { last_lines(&self.log) };
        Ok(Ending { status, timed_out, was_hit, output })
    }
}

pub(super) fn last_lines(log: &Path) -> Vec<u8> {
    const MOST_BYTES: u64 = 4096;
    const MOST_LINES: usize = 20;
    let mut tail = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(io::SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_BYTES)))?;
        file.take(MOST_BYTES).read_to_end(&mut tail)
    });
    let text = tail.trim_ascii_end();
    let start = memchr::memrchr_iter(b'\n', text).nth(MOST_LINES - 1).map_or(0, |end| end + 1);
    text[start..].to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_that_closes_without_the_word_starts_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let run = |go: &str| {
            let mut shell = std::process::Command::new("/bin/sh");
            shell.args(["-c", STARTING_BLOCK, "sh", go, "touch", "ran"]).current_dir(&folder);
            shell.output().unwrap();
            folder.path().join("ran").exists()
        };
        assert_eq!([run("missing"), run(".")], [false, true]);
    }

    #[test]
    fn an_unknown_order_claims_no_overlap_that_it_cannot_prove() {
        // The first has only started, the second and third came and went, and the fourth has ended.
        let mut keys = [0, 2, 4, 3, 5, 7];
        least_overlap_first(&mut keys);
        assert_eq!(keys, [7, 2, 3, 4, 5, 0]);
    }

    #[test]
    fn overlap_follows_from_the_order_of_starts_and_ends() {
        for (order, peak, overlapped) in
            [("()", 1, 0), ("()()()", 1, 0), ("(())()", 2, 2), ("(()())", 2, 3), ("()((()))", 3, 3)]
        {
            let mut overlap = Overlap::default();
            order.bytes().for_each(|end| if end == b'(' { overlap.start() } else { overlap.end() });
            assert_eq!((overlap.peak, overlap.overlapped), (peak, overlapped), "{order}");
        }
    }
}
