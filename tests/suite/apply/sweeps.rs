//! A fault at every step of an apply, and of its recovery, in turn.

use std::collections::HashSet;

use super::scenario::*;
use super::tree::Tree;
use super::*;

fn needs_space(step: &str) -> bool {
    ["mkdir", "create", "symlink", "write"].iter().any(|name| step.starts_with(name))
}

/// A disk that fills at any other step first refuses the next one that needs space.
fn faults(steps: &[String]) -> Vec<String> {
    let every = |fault| steps.iter().map(move |step| format!("{fault} {step}"));
    let full = steps.iter().filter(|step| needs_space(step)).map(|step| format!("full {step}"));
    every("kill").chain(every("fail")).chain(full).collect()
}

fn sweep_the_apply(scenario: &Scenario) {
    let steps = scenario.steps(|trace| drop(scenario.apply(&scenario.fresh(), trace).ok()));
    let mut seen = HashSet::new();
    for fault in faults(&steps) {
        let repo = scenario.fresh();
        let outcome = scenario.apply(&repo, &fault).run();
        let reported = outcome.code().map(|code| code == 0);
        assert_eq!(reported.is_none(), fault.starts_with("kill"), "{fault}: {outcome:#?}");
        if reported == Some(false) {
            outcome.fails(74, "io");
            assert_eq!(Tree::of(&repo.path), scenario.old, "{fault}: {outcome:#?}");
        }
        let is_applied = scenario.settle(&repo).unwrap_or_else(|why| panic!("{fault}: {why}"));
        assert!(reported.is_none_or(|reported| reported == is_applied), "{fault}: {outcome:#?}");
        seen.insert((fault[..4].to_owned(), is_applied));
    }
    assert_eq!(seen.len(), 6, "each kind of fault comes both early and late: {seen:?}");
}

/// `crash` gives the rules under which the apply dies.
fn sweep_the_recovery(scenario: &Scenario, crash: &str) {
    let crashed = || {
        let repo = scenario.fresh();
        assert_eq!(scenario.apply(&repo, crash).run().code(), None);
        repo
    };
    let steps = scenario.steps(|trace| drop(scenario.command(&crashed(), "recover", trace).ok()));
    let image = Tree::read(&crashed().path, &|_| true);
    for fault in crate::support::share_of(faults(&steps)) {
        let repo = scenario.restore(&image);
        let outcome = scenario.command(&repo, "recover", &fault).run();
        assert!(matches!(outcome.code(), None | Some(0 | 74 | 77)), "{fault}: {outcome:#?}");
        let is_applied = scenario.settle(&repo).unwrap_or_else(|why| panic!("{fault}: {why}"));
        let denial = if is_applied { "undone" } else { "applied" };
        assert!(!outcome.stdout.contains(denial), "{fault}: {outcome:#?}");
    }
}

#[test]
fn an_apply_with_exchange() {
    sweep_the_apply(&Scenario::new(WITH_EXCHANGE));
}

#[test]
fn an_apply_without_exchange() {
    sweep_the_apply(&Scenario::new(WITHOUT_EXCHANGE));
}

#[test]
fn an_apply_whose_state_is_on_another_mount() {
    Scenario::across_mounts().iter().for_each(sweep_the_apply);
}

#[test]
fn a_recovery_that_discards_a_draft() {
    sweep_the_recovery(&Scenario::new(WITH_EXCHANGE), "kill symlink#2");
}

#[test]
fn a_recovery_that_finishes_with_exchange() {
    sweep_the_recovery(&Scenario::new(WITH_EXCHANGE), "kill rename#3");
}

#[test]
fn a_recovery_that_finishes_without_exchange() {
    sweep_the_recovery(&Scenario::new(WITHOUT_EXCHANGE), "kill unlink#2");
}

#[test]
fn a_recovery_that_goes_back_with_exchange() {
    sweep_the_recovery(&Scenario::new(WITH_EXCHANGE), "fail exchange#4\nkill exchange#5");
}

#[test]
fn a_recovery_that_goes_back_without_exchange() {
    sweep_the_recovery(&Scenario::new(WITHOUT_EXCHANGE), "fail link#8\nkill unlink#8");
}

#[test]
fn a_reported_success_is_never_taken_back() {
    let scenario = Scenario::new(WITH_EXCHANGE);
    let steps = scenario.steps(|trace| drop(scenario.apply(&scenario.fresh(), trace).ok()));
    let logging = steps.iter().rfind(|step| step.starts_with("write")).unwrap();
    let repo = scenario.fresh();
    let outcome = scenario.apply(&repo, &format!("fail {logging}")).run();
    assert!(outcome.status.success() && outcome.stderr.contains("the next writer finishes"));
    let image = Tree::read(&repo.path, &|_| true);
    for step in scenario.steps(|trace| drop(scenario.command(&repo, "recover", trace).ok())) {
        let repo = scenario.restore(&image);
        scenario.command(&repo, "recover", &format!("fail {step}")).run();
        assert_eq!(scenario.settle(&repo), Ok(true), "{step}");
    }
}

#[test]
fn a_disk_without_exchange_or_links_still_applies_and_goes_back() {
    let scenario = Scenario::new("lacks exchange\nlacks place\nlacks link");
    let repo = scenario.fresh();
    scenario.apply(&repo, "fail rename#12").run().fails(74, "io");
    assert_eq!(scenario.settle(&repo), Ok(false));
}
