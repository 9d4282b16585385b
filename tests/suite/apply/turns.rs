//! Which writers overlap, and which take turns.

use super::*;

/// An apply that has read its files and stops just before the first swap.
fn paused(repo: &Dir, gate: &Gate, arguments: &str, patch: String) -> Running {
    let apply = repo.with_patch(arguments, patch).fault(&format!("run rename#1 {gate}")).start();
    gate.reached();
    apply
}

#[test]
fn applies_to_different_files_overlap() {
    let repo = repository();
    repo.write("d/one", "one\n");
    repo.write("d/other", "one\n");
    let gates = ["one", "other"].map(|name| repo.gate(name));
    let one = paused(&repo, &gates[0], "apply", change("d/one", "one", "two"));
    let other = paused(&repo, &gates[1], "apply", change("d/other", "one", "two"));
    assert!(repo.admits_edits() && !repo.is_free());
    gates[1].open();
    other.ok();
    assert_eq!([repo.read("d/one"), repo.read("d/other")], ["one\n", "two\n"]);
    gates[0].open();
    assert_eq!(one.finish().stderr, "");
    assert_eq!(repo.read("d/one"), "two\n");
}

#[test]
fn applies_to_one_file_take_turns_and_each_sees_the_last() {
    let repo = repository();
    let gate = repo.gate("first");
    std::os::unix::fs::symlink("a.txt", repo.path.join("alias")).unwrap();
    let first = paused(&repo, &gate, "apply", change("a.txt", "one", "two"));
    let second = repo.queue(1, &mut repo.apply(change("alias", "two", "three")));
    let third = repo.queue(2, &mut repo.apply(change("a.txt", "three", "four")));
    let refusal = repo.with_patch("apply --wait 0", change("a.txt", "one", "five")).run();
    assert!(refusal.fails(75, "timeout").contains("apply"));
    gate.open();
    [first, second, third].into_iter().for_each(|apply| drop(apply.ok()));
    assert_eq!(repo.read("a.txt"), "four\n");
}

#[test]
fn a_waiter_settles_the_holder_that_dies_in_front_of_it() {
    let repo = repository();
    repo.write("b.txt", "one\n");
    let (gate, both) =
        (repo.gate("dying"), change("a.txt", "one", "two") + &change("b.txt", "one", "two"));
    let dying = repo.apply(both).fault(&format!("run exchange#2 {gate}\nkill exchange#2")).start();
    gate.reached();
    let next = repo.queue(1, &mut repo.apply(change("b.txt", "two", "three")));
    gate.open();
    assert_eq!(dying.finish().code(), None);
    next.ok();
    assert_eq!([repo.read("a.txt"), repo.read("b.txt")], ["two\n", "three\n"]);
}

#[test]
fn an_edit_with_a_path_and_an_apply_exclude_each_other() {
    let repo = repository();
    let patch = |number: usize| edits([write("d/e/file", &number.to_string())]);
    for (number, path) in ["d/e/file", "d/e", "d", ".", "./d/../d/e/file"].into_iter().enumerate() {
        let edit = repo.hold(&format!("edit --path {path}"));
        let apply = repo.queue(1, &mut repo.apply(patch(number)));
        edit.release();
        apply.ok();

        let gate = repo.gate(&format!("gate-{number}"));
        let apply = paused(&repo, &gate, "apply", patch(number + 10));
        let edit = repo.queue(1, &mut repo.wrap(&format!("edit --path {path}"), "cat d/e/file"));
        gate.open();
        apply.ok();
        assert_eq!(edit.ok(), (number + 10).to_string());
    }
    let _neighbours = repo.hold("edit --path d/e/file2 --path d/ee --path a.txt");
    repo.with_patch("apply --wait 0", patch(0)).ok();
}

#[test]
fn applies_inside_an_edit_borrow_its_paths_and_still_take_turns() {
    let repo = repository();
    let (edit, gate) = (repo.hold("edit --path ."), repo.gate("first"));
    let outsider = repo.queue(1, &mut repo.apply(change("a.txt", "three", "four")));
    let mut first = edit.adopt(repo.apply(change("a.txt", "one", "two")));
    let first = first.fault(&format!("run rename#1 {gate}")).start();
    gate.reached();
    let second = repo.queue(2, &mut edit.adopt(repo.apply(change("a.txt", "two", "three"))));
    gate.open();
    first.ok();
    second.ok();
    edit.adopt(repo.wrap("edit --path a.txt", "interlock edit --path a.txt -- grep three a.txt"))
        .ok();
    edit.release();
    outsider.ok();
    assert_eq!(repo.read("a.txt"), "four\n");
}

#[test]
fn an_edit_lends_only_its_own_paths() {
    let repo = repository();
    let (edit, _stranger) = (repo.hold("edit --path other"), repo.hold("edit --path a.txt"));
    let apply = repo.with_patch("apply --wait 0", change("a.txt", "one", "two"));
    edit.adopt(apply).run().fails(75, "timeout");
}

#[test]
fn a_bulk_change_waits_for_an_apply_and_refuses_the_next() {
    let repo = repository();
    let gate = repo.gate("apply");
    let apply = paused(&repo, &gate, "apply", change("a.txt", "one", "two"));
    let bulk = repo.queue(1, &mut repo.wrap("bulk", "cat a.txt; echo three > a.txt"));
    repo.apply(edits([write("other", "")])).run().fails(75, "suspended");
    let patient =
        repo.queue(2, &mut repo.with_patch("apply --wait 60s", change("a.txt", "three", "four")));
    gate.open();
    apply.ok();
    assert_eq!(bulk.ok(), "two");
    patient.ok();
    assert!(repo.read("a.txt") == "four\n" && !repo.has("other"));
}

#[test]
fn calls_with_one_key_take_turns_even_for_different_files() {
    let repo = repository();
    let (gate, patch) = (repo.gate("first"), change("a.txt", "one", "two"));
    let first = paused(&repo, &gate, "apply --key K", patch.clone());
    let other = repo.queue(1, &mut repo.with_patch("apply --key K", edits([write("other", "")])));
    let same = repo.queue(2, &mut repo.with_patch("apply --key K", patch));
    gate.open();
    assert_eq!(first.ok(), same.ok());
    other.finish().fails(65, "invalid");
    assert!(!repo.has("other"));
}

#[test]
fn of_two_callers_one_gets_the_plan() {
    let repo = repository();
    let gate = repo.gate("first");
    let apply =
        format!("apply --plan {}", repo.with_patch("plan", change("a.txt", "one", "two")).ok());
    let first = repo.interlock(&apply).fault(&format!("run rename#1 {gate}")).start();
    gate.reached();
    let second = repo.queue(1, &mut repo.interlock(&apply));
    gate.open();
    first.ok();
    assert!(second.finish().fails(65, "invalid").contains("used up"));
}

#[test]
fn a_folder_that_another_apply_empties_and_removes_is_made_again() {
    let repo = repository();
    let delete = repo.save_patch(edits([json!({ "op": "delete", "path": "d/last" })]));
    let add = |rules: &str| {
        repo.sh("rm -rf d; mkdir d; touch d/last").ok();
        repo.apply(edits([write("d/new", "new")])).fault(rules).ok();
    };
    add("");
    // The last write is to the log, under its lock.
    for step in scenario::steps(&repo.home(), add).iter().filter(|&step| step != "write#3") {
        add(&format!("run {step} interlock apply {delete}"));
        assert!(repo.read("d/new") == "new" && !repo.has("d/last"), "{step}");
    }
}

#[test]
fn a_long_apply_shows_progress_on_a_terminal_only() {
    let repo = repository();
    let (screen, terminal) = crate::support::open_terminal();
    let apply = |content: &str, rules: &str, redirect: &str| {
        let patch = repo.save_patch(edits([write("a.txt", content)]));
        repo.sh(&format!("interlock apply {patch} {redirect}"))
            .env("TERM", "xterm")
            .fault(rules)
            .run()
    };
    let slow = "run rename#1 sleep 0.6";
    let _stays_open = rustix::fs::open(
        &terminal,
        rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC,
        0.into(),
    )
    .unwrap();
    apply("slow", slow, &format!("2> {terminal} && echo end > {terminal}")).ok();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(std::fs::File::from(screen)));
    let mut shown = String::new();
    for line in lines.map(Result::unwrap) {
        shown += &line;
        if line.contains("end") {
            break;
        }
    }
    assert!(shown.contains("writing") && shown.contains('%'), "{shown:?}");
    assert_eq!(apply("piped", slow, "").stderr, "");
}
