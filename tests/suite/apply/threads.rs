//! A change that is large enough for several threads to share its files keeps the same promises.

use super::scenario::*;
use super::tree::Tree;
use super::*;

const FILES: usize = 60;

#[test]
fn a_fault_in_either_thread_leaves_all_of_the_change_or_none() {
    let scenario = Scenario::with_files(WITH_EXCHANGE, FILES);
    let steps = scenario.steps(|trace| drop(scenario.apply(&scenario.fresh(), trace).ok()));
    let last_open = steps.iter().rposition(|step| step.starts_with("open#")).unwrap();
    // The last files to be opened are those that the swaps displaced.
    let comparing = &steps[last_open - FILES / 2];
    assert!(comparing.starts_with("open#"), "{comparing}");
    for step in
        ["create#20", "create#21", "write#40", "write#41", "fsync#30", "fsync#31", comparing]
    {
        for fault in ["fail", "kill"] {
            let repo = scenario.fresh();
            let outcome = scenario.apply(&repo, &format!("{fault} {step}")).run();
            if fault == "fail" {
                outcome.fails(74, "io");
                assert_eq!(Tree::of(&repo.path), scenario.old, "{step}");
            }
            let is_applied = fault == "kill" && step == comparing;
            assert_eq!(scenario.settle(&repo), Ok(is_applied), "{fault} {step}");
        }
    }
}

fn many_files() -> (Dir, String) {
    let repo = repository();
    let names = Vec::from_iter((0..FILES).map(|number| format!("f{number:02}")));
    names.iter().for_each(|name| repo.write(name, "old\n"));
    (repo, names.iter().map(|name| change(name, "old", "new")).collect())
}

#[test]
fn a_save_to_any_one_file_is_noticed() {
    for name in ["f00", "f01", "f30", "f31", "f58", "f59"] {
        let (repo, patch) = many_files();
        let save = format!("run exchange#1 echo saved > {name}");
        repo.apply(patch).fault(&save).run().fails(73, "conflict");
        assert_eq!(repo.read(name), "saved\n");
        assert_eq!(repo.sh("cat f?? | grep -c old").ok(), (FILES - 1).to_string());
    }
}

#[test]
#[cfg_attr(posix_backend, ignore = "only Linux tells who has a file open")]
fn every_file_that_is_open_for_writing_is_reported() {
    let (repo, patch) = many_files();
    let names = ["f10", "f11", "f40", "f41"];
    let open = |name| std::fs::File::options().append(true).open(repo.path.join(name)).unwrap();
    let _writers = names.map(open);
    let outcome = repo.apply(patch).run();
    outcome.ok();
    let reported = outcome.stderr.split_whitespace().filter(|word| repo.has(word));
    assert_eq!(Vec::from_iter(reported), names);
}

#[test]
fn files_that_are_read_ahead_keep_their_mode_and_are_refused_like_any_other() {
    let (repo, patch) = many_files();
    repo.sh("chmod 751 f20 && seq 100000 >> f21 && ln f50 second-name").ok();
    let patch =
        patch.replace("f21\n@@ -1 +1 @@\n-old\n+new\n", "f21\n@@ -1,2 +1,2 @@\n-old\n+new\n 1\n");
    assert!(repo.apply(&patch).run().fails(65, "invalid").contains("f50 has other hard links"));
    repo.sh("rm second-name").ok();
    // A file that could not be read ahead is read again when the patch reaches it.
    repo.apply(&patch).fault("fail open#10").ok();
    assert_eq!(repo.sh("cat f?? | grep -c new").ok(), FILES.to_string());
    assert_eq!(repo.sh("stat -c %a f20 && tail -n 1 f21").ok(), "751\n100000");
}
