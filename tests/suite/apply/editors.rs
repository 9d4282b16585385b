//! An editor that bypasses Interlock saves at the worst moment.

use std::collections::HashSet;
use std::fs::File;
use std::os::fd::AsRawFd as _;

use super::scenario::*;
use super::tree::{Node, Tree};
use super::*;

const SAVE: &str = "the user typed this";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Editor {
    InPlace,
    ByRename,
    /// Through a descriptor that it opened before the apply began.
    HoldsOpen,
}

/// Changes `changed`, adds `added` and deletes `deleted`, between two files that nobody else touches.
struct Desk {
    scenario: Scenario,
    image: Tree,
    patch: String,
}

impl Desk {
    fn new(disk: &'static str) -> Self {
        let scenario = Scenario::new(disk);
        let repo = scenario.fresh();
        repo.sh("rm -r *; for name in a changed deleted z; do echo old > $name; done").ok();
        let delete = "--- a/deleted\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n";
        let add = "--- /dev/null\n+++ b/added\n@@ -0,0 +1 @@\n+new\n";
        let changes = ["a", "changed", "z"].map(|name| change(name, "old", "new"));
        let patch = repo.save_patch(changes.concat() + delete + add);
        Self { image: Tree::read(&repo.path, &|_| true), scenario, patch }
    }

    fn apply(&self, repo: &Dir, rules: &str) -> Command {
        self.scenario.command(repo, &format!("apply {}", self.patch), rules)
    }

    fn steps(&self) -> Vec<String> {
        self.scenario
            .steps(|trace| drop(self.apply(&self.scenario.restore(&self.image), trace).ok()))
    }

    /// Runs `disturb` for each editor and file, with the script that saves. It returns what the user
    /// was told, and whether success was reported, if anything was.
    fn sweep(
        &self,
        steps: &[String],
        disturb: impl Fn(&Dir, &str, &str) -> (String, Option<bool>),
    ) {
        let mut seen = HashSet::new();
        for (editor, file) in [
            (Editor::InPlace, "changed"),
            (Editor::InPlace, "added"),
            (Editor::ByRename, "changed"),
            (Editor::ByRename, "deleted"),
            (Editor::HoldsOpen, "changed"),
            (Editor::HoldsOpen, "deleted"),
        ] {
            // That editor is played through `/proc`.
            for step in steps.iter().filter(|_| LINUX || editor != Editor::HoldsOpen) {
                let repo = self.scenario.restore(&self.image);
                let open = || File::options().append(true).open(repo.path.join(file)).unwrap();
                let held = (editor == Editor::HoldsOpen).then(open);
                let script = match &held {
                    Some(held) => format!(
                        "echo {SAVE} >> /proc/{}/fd/{}",
                        std::process::id(),
                        held.as_raw_fd()
                    ),
                    None if editor == Editor::InPlace => format!("echo {SAVE} >> {file}"),
                    None => format!("echo {SAVE} > swap; mv swap {file}"),
                };
                let (told, reported) = disturb(&repo, step, &script);
                let case = format!("{editor:?} saves {file} before {step}: {told}");
                let is_applied = repo.read("a") == "new\n";
                assert_eq!(repo.read("z"), repo.read("a"), "{case}");
                assert!(reported.is_none_or(|reported| reported == is_applied), "{case}");
                // Without leases nobody knows of an open descriptor, so only `status` tells.
                let told = (!POSIX || editor != Editor::HoldsOpen).then_some(told.as_str());
                seen.insert((is_applied, find_the_save(&repo, file, told, &case)));
            }
        }
        assert!(seen.len() >= 3, "applied or not, and in the file or kept: {seen:?}");
    }
}

/// Returns whether it is in its file.
fn find_the_save(repo: &Dir, file: &str, told: Option<&str>, case: &str) -> bool {
    if repo.has(file) && repo.read(file).contains(SAVE) {
        return true;
    }
    let has_it = |id: &String| repo.interlock(&format!("kept diff {id}")).ok().contains(SAVE);
    assert!(repo.attention().iter().any(has_it), "the save is lost. {case}");
    let tells = |told: &str| told.contains(file) && told.contains("interlock kept");
    assert!(told.is_none_or(tells), "nobody was told. {case}");
    false
}

fn saves_during_an_apply(disk: &'static str) {
    let desk = Desk::new(disk);
    desk.sweep(&desk.steps(), |repo, step, save| {
        let outcome = desk.apply(repo, &format!("run {step} {save}")).run();
        assert!(matches!(outcome.code(), Some(0 | 73)), "{outcome:#?}");
        (outcome.stderr, Some(outcome.status.success()))
    });
}

fn saves_after_a_crash(disk: &'static str) {
    let desk = Desk::new(disk);
    let mut steps = desk.steps();
    // A crash before one of these leaves the same files as one before the next step.
    steps.retain(|step| !step.starts_with("open") && !step.starts_with("fsync"));
    desk.sweep(&steps, |repo, step, save| {
        assert_eq!(desk.apply(repo, &format!("kill {step}")).run().code(), None);
        repo.sh(save).ok();
        let recovery = desk.scenario.command(repo, "recover", "").run();
        (recovery.ok() + &recovery.stderr, None)
    });
}

#[test]
fn a_save_before_any_step_of_an_apply_survives() {
    saves_during_an_apply(WITH_EXCHANGE);
}

#[test]
fn a_save_before_any_step_survives_without_exchange() {
    saves_during_an_apply(WITHOUT_EXCHANGE);
}

#[test]
fn a_save_between_any_crash_and_its_recovery_survives() {
    saves_after_a_crash(WITH_EXCHANGE);
}

#[test]
fn a_save_after_any_crash_survives_without_exchange() {
    saves_after_a_crash(WITHOUT_EXCHANGE);
}

#[test]
fn a_save_before_any_step_of_a_recovery_survives() {
    let desk = Desk::new(WITH_EXCHANGE);
    let recover = |repo: &Dir, rules: &str| {
        desk.apply(repo, "").killed_at("exchange#2");
        desk.scenario.command(repo, "recover", rules).run()
    };
    let repo = desk.scenario.restore(&desk.image);
    let mut steps = desk.scenario.steps(|trace| drop(recover(&repo, trace).ok()));
    steps.retain(|step| !step.starts_with("fsync"));
    desk.sweep(&steps, |repo, step, save| {
        let recovery = recover(repo, &format!("run {step} {save}"));
        (recovery.ok() + &recovery.stderr, None)
    });
}

#[test]
fn a_save_elsewhere_in_the_file_is_merged() {
    let repo = repository();
    let save = "run exchange#1 echo appended >> a.txt";
    repo.apply(change("a.txt", "one", "two")).fault(save).ok();
    assert_eq!((repo.read("a.txt"), repo.attention()), ("two\nappended\n".into(), vec![]));
}

#[test]
fn a_save_into_a_new_file_that_has_to_go_back_is_kept() {
    let repo = repository();
    repo.write("b.txt", "one\n");
    let patch = change("a.txt", "one", "two") + &change("b.txt", "one", "two");
    let saves = format!("run exchange#2 echo {SAVE} >> a.txt; echo too >> b.txt");
    let outcome = repo.apply(patch).fault(&saves).run();
    outcome.fails(73, "conflict");
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["one\n", "one\ntoo\n"]);
    assert!(!find_the_save(&repo, "a.txt", Some(&outcome.stderr), ""));
}

#[test]
fn a_writer_that_never_stops_ends_the_apply_and_loses_nothing() {
    let repo = repository();
    let saves = [1, 3, 5, 7, 9].map(|step| format!("run exchange#{step} echo {step} >> a.txt"));
    let outcome = repo.apply(change("a.txt", "one", "two")).fault(&saves.join("\n")).run();
    assert!(outcome.fails(73, "conflict").contains("keeps writing a.txt"));
    assert_eq!(repo.read("a.txt"), "one\n1\n3\n5\n7\n9\n");
}

#[test]
#[cfg_attr(posix_backend, ignore = "only Linux tells who has a file open")]
fn a_file_that_is_open_for_writing_is_never_copied_to_another_mount() {
    let Some(scenario) = Scenario::across_mounts() else { return };
    let repo = scenario.fresh();
    let mut held = File::options().append(true).open(repo.path.join("changed")).unwrap();
    scenario.apply(&repo, "").run().fails(73, "conflict");

    scenario.apply(&repo, "").killed_at("exchange#2");
    assert!(
        repo.interlock("recover").run().fails(77, "recovery_required").contains("open for writing")
    );
    std::io::Write::write_all(&mut held, SAVE.as_bytes()).unwrap();
    drop(held);
    let mut told = String::new();
    eventually("no fork has the file open", || {
        let recovery = repo.interlock("recover").run();
        told += &recovery.stderr;
        recovery.status.success()
    });
    assert!(!find_the_save(&repo, "changed", Some(&told), ""));
    assert_eq!(Tree::of(&repo.path).0[std::path::Path::new("link")], Node::Link("added".into()));
}
