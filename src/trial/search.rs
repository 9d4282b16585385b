//! Chooses which changes to run a command on, to find those that make it fail. It does no I/O.
//!
//! It halves the owners, and then the steps of those that are left. Halving believes each answer, so
//! what is left of a budget of `2·log2(steps) + 3` runs goes into asking again. One repeat is always made.

use crate::Result;

/// The changes of these owners, in rising order. Of one of them, maybe only so many first steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Trial {
    pub(super) owners: Vec<usize>,
    pub(super) cut: Option<(usize, usize)>,
}

impl Trial {
    pub(super) fn of<'a>(owners: impl IntoIterator<Item = &'a usize>) -> Self {
        let mut owners = Vec::from_iter(owners.into_iter().copied());
        owners.sort_unstable();
        Self { owners, cut: None }
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    Passes,
    FailsOnHead,
    Flaky,
    Culprits {
        /// Each owner, and its step that broke it, from 0.
        steps: Vec<(usize, usize)>,
        /// The trial with the least that fails.
        least: Trial,
        /// Whether it is known to fail with only the other owners' changes too.
        is_not_all: bool,
    },
}

pub(super) struct Search<'a> {
    /// Says whether the command fails.
    run: &'a mut dyn FnMut(&Trial) -> Result<bool>,
    runs: Vec<(Trial, bool)>,
}

impl<'a> Search<'a> {
    pub(super) fn new(run: &'a mut dyn FnMut(&Trial) -> Result<bool>) -> Self {
        Self { run, runs: Vec::new() }
    }

    /// `steps` has how many each owner has made, most first. `caller` is one of them.
    pub(super) fn blame(&mut self, steps: &[usize], caller: Option<usize>) -> Result<Finding> {
        let all = Vec::from_iter(0..steps.len());
        if !self.fails(Trial::of(&all))? {
            return self.confirm(Finding::Passes, Trial::of(&all));
        }
        // The command may need the caller's own new test, or script.
        let mut base = Vec::new();
        if self.fails(Trial::default())? {
            base.extend(caller);
            if self.fails(Trial::of(&base))? {
                return self.confirm(Finding::FailsOnHead, Trial::of(&base));
            }
        }
        let suspects = Vec::from_iter(all.iter().copied().filter(|one| !base.contains(one)));
        let culprits = self.fewest(&base, &suspects, true)?;
        let least = Trial::of(base.iter().chain(&culprits));
        let up_to = |owner: usize, count: usize| match count {
            0 => Trial::of(least.owners.iter().filter(|&&other| other != owner)),
            _ => Trial { cut: (count < steps[owner]).then_some((owner, count)), ..least.clone() },
        };
        let (mut found, mut edges) = (Vec::new(), Vec::new());
        for &owner in &culprits {
            let count = halve(steps[owner], |count| self.fails(up_to(owner, count)))?;
            found.push((owner, count - 1));
            edges.extend([up_to(owner, count), up_to(owner, count - 1)]);
        }

        let budget = steps.iter().sum::<usize>().saturating_pow(2).ilog2() as usize + 3;
        let last = self.runs.last().map(|(trial, _)| trial.clone()).unwrap_or_default();
        if !self.repeats(&last)? {
            return Ok(Finding::Flaky);
        }
        let rest = Trial::of(all.iter().filter(|one| !culprits.contains(one)));
        if self.runs.len() < budget {
            self.fails(rest.clone())?;
        }
        for trial in edges.iter().cycle().take(4) {
            if self.runs.len() < budget && !self.repeats(trial)? {
                return Ok(Finding::Flaky);
            }
        }
        let is_not_all = self.known(&rest) == Some(true);
        Ok(Finding::Culprits { steps: found, least: edges.swap_remove(0), is_not_all })
    }

    /// Those of `others` with which the changes of `own` pass. None if they need none, or all do not help.
    pub(super) fn needs(&mut self, own: &[usize], others: &[usize]) -> Result<Vec<usize>> {
        if others.is_empty()
            || self.fails(Trial::of(own.iter().chain(others)))?
            || !self.fails(Trial::of(own))?
        {
            return Ok(Vec::new());
        }
        self.fewest(own, others, false)
    }

    /// The `suspects` that turn the outcome of `base` into `fails`, as all of them are known to do.
    fn fewest(
        &mut self,
        base: &[usize],
        mut suspects: &[usize],
        fails: bool,
    ) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        while !suspects.is_empty() {
            let with = |more: &[usize]| Trial::of(base.iter().chain(&found).chain(more));
            if !found.is_empty() && self.fails(with(&[]))? == fails {
                break;
            }
            let count =
                halve(suspects.len(), |count| Ok(self.fails(with(&suspects[..count]))? == fails))?;
            found.insert(0, suspects[count - 1]);
            suspects = &suspects[..count - 1];
        }
        Ok(found)
    }

    fn confirm(&mut self, finding: Finding, trial: Trial) -> Result<Finding> {
        Ok(if self.repeats(&trial)? && self.repeats(&trial)? { finding } else { Finding::Flaky })
    }

    fn known(&self, trial: &Trial) -> Option<bool> {
        self.runs.iter().find(|(earlier, _)| earlier == trial).map(|&(_, fails)| fails)
    }

    fn fails(&mut self, trial: Trial) -> Result<bool> {
        if self.known(&trial).is_none() {
            self.repeats(&trial)?;
        }
        Ok(self.known(&trial) == Some(true))
    }

    /// Runs it, and says whether it came out as it has before.
    fn repeats(&mut self, trial: &Trial) -> Result<bool> {
        let fails = (self.run)(trial)?;
        self.runs.push((trial.clone(), fails));
        Ok(self.known(trial) == Some(fails))
    }
}

/// A count that `holds` and follows one that does not. It holds for `most`, and not for 0.
fn halve(most: usize, mut holds: impl FnMut(usize) -> Result<bool>) -> Result<usize> {
    let (mut low, mut high) = (0, most);
    while high - low > 1 {
        let middle = low.midpoint(high);
        *if holds(middle)? { &mut high } else { &mut low } = middle;
    }
    Ok(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has(trial: &Trial, (owner, step): (usize, usize)) -> bool {
        trial.owners.contains(&owner)
            && trial.cut.is_none_or(|(one, count)| one != owner || step < count)
    }

    fn search(
        steps: &[usize],
        caller: Option<usize>,
        mut fails: impl FnMut(&Trial) -> bool,
    ) -> (Finding, usize) {
        let mut run = |trial: &Trial| Ok(fails(trial));
        let mut search = Search::new(&mut run);
        (search.blame(steps, caller).unwrap(), search.runs.len())
    }

    fn culprits(finding: Finding) -> (Vec<(usize, usize)>, bool) {
        let Finding::Culprits { steps, is_not_all, .. } = finding else { panic!("{finding:?}") };
        (steps, is_not_all)
    }

    #[test]
    fn any_one_step_is_found_within_the_budget() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..2000 {
            let most = random.usize(1..12);
            let mut steps =
                Vec::from_iter((0..random.usize(2..=8)).map(|_| random.usize(1..=most)));
            steps.sort_by_key(|&count| std::cmp::Reverse(count));
            let owner = random.usize(..steps.len());
            let planted = (owner, random.usize(..steps[owner]));
            let (finding, runs) = search(&steps, None, |trial| has(trial, planted));
            assert_eq!(culprits(finding), (vec![planted], false));
            let budget = 2.0 * (steps.iter().sum::<usize>() as f64).log2() + 3.0;
            assert!(runs as f64 <= budget, "{runs} runs for {planted:?} in {steps:?}");
        }
    }

    #[test]
    fn two_that_fail_only_together_are_told_from_two_that_each_fail() {
        for (one, other) in
            (0..5).flat_map(|other| (0..other).map(move |one| ((one, 2), (other, 0))))
        {
            let (both, _) = search(&[4; 5], None, |trial| has(trial, one) && has(trial, other));
            assert_eq!(culprits(both), (vec![one, other], false));
            let (either, _) = search(&[4; 5], None, |trial| has(trial, one) || has(trial, other));
            assert_eq!(culprits(either), (vec![one], true));
        }
    }

    #[test]
    fn head_is_blamed_unless_the_callers_changes_pass() {
        assert_eq!(search(&[2, 2], Some(0), |_| true).0, Finding::FailsOnHead);
        assert_eq!(search(&[], None, |_| true).0, Finding::FailsOnHead);
        assert_eq!(search(&[2, 2], None, |_| false).0, Finding::Passes);
        let (finding, _) =
            search(&[2, 2, 2], Some(0), |trial| !has(trial, (0, 0)) || has(trial, (2, 1)));
        assert_eq!(culprits(finding), (vec![(2, 1)], false));
    }

    #[test]
    fn a_command_that_fails_every_other_time_is_flaky() {
        for (owners, first) in (1..=8).flat_map(|owners| [(owners, false), (owners, true)]) {
            let mut fails = first;
            let (finding, _) = search(&vec![3; owners], Some(0), |_| (fails = !fails, fails).1);
            assert_eq!(finding, Finding::Flaky);
        }
    }
}
