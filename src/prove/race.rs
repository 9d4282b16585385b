//! Runs many copies of a command at once, and then the user's check of what they left.

use std::ffi::{OsStr, OsString};
use std::time::Duration;

use super::Stage;
use super::heat::{self, Ending, Entrant, Fault, Overlap};
use crate::{Error, ErrorKind, Result};

const MOST_RACERS: usize = 4096;

pub(crate) struct Race {
    pub(crate) command: Vec<OsString>,
    pub(crate) setup: Option<OsString>,
    pub(crate) check: OsString,
    pub(crate) racers: usize,
    pub(crate) rounds: usize,
    /// For the set-up, the racers and the check, each.
    pub(crate) timeout: Duration,
    pub(crate) faults: Faults,
}

/// How many racers of each round are disturbed, and how.
pub(crate) struct Faults {
    pub(crate) seed: u64,
    pub(crate) pauses: usize,
    pub(crate) kills: usize,
    /// The latest moment of a fault after its racer's start, and the longest pause.
    pub(crate) within: Duration,
}

pub(crate) struct Round {
    pub(crate) number: usize,
    pub(crate) overlap: Overlap,
    pub(crate) succeeded: usize,
    /// Those that ended badly by themselves.
    pub(crate) failed: usize,
    pub(crate) killed: usize,
    pub(crate) timed_out: usize,
    pub(crate) paused: usize,
    /// A racer that timed out or else failed, with its number.
    pub(crate) example: Option<(usize, Ending)>,
    pub(crate) check: Ending,
}

impl Round {
    pub(crate) fn has_passed(&self) -> bool {
        self.check.status.success() && self.timed_out == 0
    }
}

impl Race {
    /// Tells `listener` of each round. It stops at one that fails, so that its files can be examined.
    pub(crate) fn run(
        &self,
        stage: &Stage,
        mut listener: impl FnMut(&Round) -> Result<()>,
    ) -> Result<Vec<Round>> {
        self.check_numbers()?;
        let (mut random, mut rounds) = (fastrand::Rng::with_seed(self.faults.seed), Vec::new());
        while rounds.len() < self.rounds && rounds.last().is_none_or(Round::has_passed) {
            let faults = self.faults.deal(self.racers, &mut random);
            let round = self.round(stage, rounds.len() + 1, &faults)?;
            listener(&round)?;
            rounds.push(round);
        }
        Ok(rounds)
    }

    fn check_numbers(&self) -> Result<()> {
        let (message, hint) = if !(2..=MOST_RACERS).contains(&self.racers) {
            (format!("a race takes 2 to {MOST_RACERS} racers"), "Change -n.")
        } else if self.rounds == 0 || self.timeout.is_zero() {
            ("a race needs a round, and time to run it".into(), "Raise --rounds or --timeout.")
        } else if self.faults.pauses.saturating_add(self.faults.kills) > self.racers {
            ("there are more faults than racers".into(), "Lower --pause or --kill, or raise -n.")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Usage, message, hint))
    }

    fn round(&self, stage: &Stage, number: usize, faults: &[Option<Fault>]) -> Result<Round> {
        let variables = |more: &[(&'static str, usize)]| {
            let common = [("INTERLOCK_ROUND", number), ("INTERLOCK_RACERS", self.racers)];
            common.iter().chain(more).map(|(name, value)| (*name, value.to_string())).collect()
        };
        let script = |script: &OsStr, more: &[(&'static str, usize)]| {
            let words = ["/bin/sh".as_ref(), "-c".as_ref(), script].map(OsStr::to_owned).into();
            let entrant = Entrant { words, variables: variables(more), fault: None };
            heat::run_alone(stage, entrant, self.timeout)
        };
        let setup = self.setup.as_deref().map(|setup| script(setup, &[])).transpose()?;
        if let Some(setup) = setup.filter(|setup| !setup.status.success()) {
            let message = format!("the set-up of round {number} {setup}");
            return Err(Error::new(
                ErrorKind::Invalid,
                message,
                "Fix the --setup command, then race again.",
            ));
        }
        // Only now, because the set-up may build it.
        self.command.first().map_or(Ok(()), |program| stage.check_program(program))?;
        let entrant = |(racer, &fault)| Entrant {
            words: self.command.clone(),
            variables: variables(&[("INTERLOCK_RACER", racer)]),
            fault,
        };
        let entrants: Vec<Entrant> = (1..).zip(faults).map(entrant).collect();
        let (endings, overlap) = heat::run(stage, &entrants, self.timeout)?;

        let (mut succeeded, mut failed, mut killed, mut timed_out, mut paused) = (0, 0, 0, 0, 0);
        let mut failures = Vec::new();
        for ((racer, ending), fault) in (1..).zip(endings).zip(faults) {
            match fault.filter(|_| ending.was_hit) {
                Some(Fault::Kill { .. }) => {
                    killed += 1;
                    continue;
                }
                hit => paused += usize::from(hit.is_some()),
            }
            if ending.status.success() {
                succeeded += 1;
            } else {
                *(if ending.timed_out { &mut timed_out } else { &mut failed }) += 1;
                failures.push((racer, ending));
            }
        }
        let example = failures.into_iter().min_by_key(|(_, ending)| !ending.timed_out);
        let counts = [
            ("INTERLOCK_SUCCEEDED", succeeded),
            ("INTERLOCK_FAILED", failed),
            ("INTERLOCK_KILLED", killed + timed_out),
        ];
        let check = script(&self.check, &counts)?;
        Ok(Round { number, overlap, succeeded, failed, killed, timed_out, paused, example, check })
    }
}

impl Faults {
    /// The fault of each racer, if any.
    fn deal(&self, racers: usize, random: &mut fastrand::Rng) -> Vec<Option<Fault>> {
        // Spread over eight doublings, so that short commands are hit as well as long ones.
        let moment = |random: &mut fastrand::Rng| {
            (self.within / (1 << random.u32(0..8))) / 1024 * random.u32(512..=1024)
        };
        let fault = |number: usize| match number.checked_sub(self.kills) {
            None => Some(Fault::Kill { after: moment(random) }),
            Some(pause) if pause < self.pauses => {
                let length = self.within / 1024 * random.u32(256..=1024);
                Some(Fault::Pause { after: moment(random), length })
            }
            Some(_) => None,
        };
        let mut faults: Vec<Option<Fault>> = (0..racers).map(fault).collect();
        random.shuffle(&mut faults);
        faults
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_deals_the_same_faults_again() {
        let within = Duration::from_millis(100);
        let faults = Faults { seed: 0, pauses: 3, kills: 2, within };
        let deal = |seed| faults.deal(20, &mut fastrand::Rng::with_seed(seed));
        assert_eq!(deal(1), deal(1));
        assert_ne!(deal(1), deal(2));
        let dealt: Vec<Fault> = deal(1).into_iter().flatten().collect();
        let is_kill = |fault: &&Fault| matches!(fault, Fault::Kill { after } if *after <= within);
        assert_eq!((dealt.len(), dealt.iter().filter(is_kill).count()), (5, 2));
    }
}
