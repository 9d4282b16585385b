//! The time between a write's two hooks.

use super::*;

/// A project in which every second hook is late.
fn late_stage() -> Dir {
    let repo = project();
    repo.set("interlock.hookLease", "1ms");
    repo
}

#[track_caller]
fn report(answer: &Value) -> &str {
    assert_eq!(answer["systemMessage"], answer["hookSpecificOutput"]["additionalContext"]);
    answer["systemMessage"].as_str().expect("nothing was reported")
}

#[test]
fn a_write_waits_for_a_bulk_change_and_is_judged_after_it() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.reads("f");
    let bulk = repo.hold("bulk");
    let hook = ann.start_hook("PreToolUse", write("f", "x"));
    repo.until_waiters(1);
    repo.write("f", "switched");
    bulk.release();
    assert_says(&answer(hook).to_string(), &["deny", "since you read it"]);

    let _bulk = repo.hold("--as bo bulk");
    repo.set("interlock.hookWait", "10ms");
    assert_says(&ann.is_denied(&edit("a.txt", "one", "x")), &["bulk change by bo", "Try again"]);
}

#[test]
fn a_bulk_change_waits_for_the_lease_and_finds_the_write_recorded() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.begin(&edit("f", "1", "A"));
    assert_says(&repo.interlock("status").ok(), &["an edit by ann", "Edit f"]);
    let reset = repo.queue(1, &mut repo.by("bo", "git reset --hard"));
    repo.sh("sed -i s/1/A/ f").ok();
    assert_eq!(owners(&repo), "ann: f");
    // It passes the bulk change, which is waiting for it.
    ann.end(&edit("f", "1", "A"));
    assert_says(&reset.finish().fails(77, "owned"), &["ann"]);
}

#[test]
fn writers_of_the_file_wait_for_the_lease_and_no_others_do() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    bo.reads("f");
    ann.begin(&edit("f", "1", "A"));
    bo.edits("a.txt", "one", "two");
    repo.by("cy", "edit --wait 0 --path f -- true").run().fails(75, "timeout");
    let second = bo.start_hook("PreToolUse", write("f", "x"));
    eventually("both want the file", || {
        repo.json("status")["holders"].as_array().unwrap().len()
            + repo.json("status")["waiters"].as_array().unwrap().len()
            == 2
    });
    repo.sh("sed -i s/1/A/ f").ok();
    ann.end(&edit("f", "1", "A"));
    assert_says(&answer(second).to_string(), &["deny", "changed by ann"]);
}

#[test]
fn a_lease_ends_with_its_term_its_step_or_its_agent() {
    let lapsing = late_stage();
    let ann = Player::claude(&lapsing, "ann");
    ann.begin(&edit("f", "1", "A"));
    lapsing.interlock("bulk -- true").ok();

    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    for event in ["PostToolUseFailure", "PostToolBatch"] {
        let mut failed = edit("f", "1", "A");
        ann.begin(&failed);
        assert_eq!(ann.hook("PostToolBatch", json!({ "agent_id": "a subagent" })), Value::Null);
        assert!(!repo.is_free());
        repo.sh("echo typed >> f").ok();
        failed["error"] = "denied".into();
        assert_eq!(ann.hook(event, failed), Value::Null);
        repo.interlock("bulk -- true").ok();
    }
    ann.begin(&edit("f", "1", "A"));
    drop(ann);
    repo.interlock("bulk -- true").ok();
    assert_eq!(owners(&repo), "nobody: f");
}

#[test]
fn a_write_whose_second_hook_never_came_is_known_by_its_content() {
    let repo = late_stage();
    let ann = Player::claude(&repo, "ann");
    repo.write("notes", "uncommitted");
    ann.reads("notes");
    ann.begin(&write("notes", "x"));
    repo.write("notes", "x");
    drop(ann);
    repo.interlock("gc").ok();
    assert_eq!(Player::claude(&repo, "bo").hook("PostToolBatch", json!({})), Value::Null);
    repo.by("ann", "undo").ok();
    assert_eq!(repo.read("notes"), "uncommitted");
}

#[test]
fn a_late_write_that_crossed_nothing_is_recorded_once() {
    let repo = late_stage();
    let ann = Player::claude(&repo, "ann");
    ann.begin(&edit("f", "1", "A"));
    repo.edit_as("bo", "f", "true");
    repo.sh("sed -i s/1/A/ f").ok();
    let both = [(); 2].map(|()| ann.start_hook("PostToolUse", edit("f", "1", "A")));
    assert_eq!(both.map(answer), [Value::Null, Value::Null]);
    assert_eq!(repo.json("history").as_array().unwrap().len(), 1);
    assert_eq!(owners(&repo), "ann: f");
}

#[test]
fn a_late_write_over_anothers_is_reported_with_the_way_back() {
    let repo = late_stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.reads("f");
    ann.begin(&write("f", "mine"));
    bo.edits("f", "9", "B");
    repo.write("f", "mine");
    let answer = ann.after(&write("f", "mine"));
    assert_says(report(&answer), &["crossed a change by bo", "has replaced"]);
    ann.shell(report(&answer).split('`').nth(1).unwrap()).ok();
    assert_eq!((repo.squeezed("f"), owners(&repo)), ("12345678B".into(), "bo: f".into()));
}

#[test]
fn a_late_write_over_an_editors_save_keeps_what_the_tool_found() {
    let repo = late_stage();
    let (ann, mut whole) = (Player::claude(&repo, "ann"), write("f", "mine"));
    ann.begin(&whole);
    repo.edit_as("bo", "f", "true");
    repo.write("f", "mine");
    whole["tool_response"] = json!({ "originalFile": "typed at the prompt\n" });
    assert_says(report(&ann.after(&whole)), &["someone unknown", "interlock undo"]);
    ann.shell("interlock undo").ok();
    assert_eq!(repo.read("f"), "typed at the prompt\n");
}

#[test]
fn a_late_edit_after_a_switch_is_recorded_against_the_new_branch() {
    let repo = late_stage();
    repo.sh(
        "git switch -qc other && sed -i s/5/five/ f && git commit -qam five && git switch -q -",
    )
    .ok();
    let (codex, change) =
        (Player::new(&repo, "codex", "cy", "one"), patch("*** Update File: f\n-1\n+C"));
    codex.begin(&change);
    repo.interlock("git switch -q other").ok();
    repo.sh("sed -i s/1/C/ f").ok();
    assert_says(report(&codex.after(&change)), &["crossed a bulk change", "Read the file"]);
    assert_eq!(owners(&repo), "cy: f");
    codex.shell("interlock undo").ok();
    assert_eq!(repo.changes(), "");
}

#[test]
fn a_commands_change_during_the_lease_is_saved_from_a_whole_write() {
    // The second puts back what was there at the first hook.
    for content in ["mine", &project().read("f")] {
        let repo = stage();
        let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
        let mut whole = write("f", content);
        ann.begin(&whole);
        bo.runs("sed -i s/5/B/ f");
        whole["tool_response"] = json!({ "originalFile": repo.read("f") });
        repo.write("f", content);
        assert_says(report(&ann.after(&whole)), &["has replaced", "interlock undo"]);
        ann.shell("interlock undo").ok();
        assert_eq!(repo.squeezed("f"), "1234B6789");
    }
}

#[test]
fn a_commands_change_during_the_lease_is_not_part_of_an_edit() {
    for comes_first in [true, false] {
        let repo = stage();
        let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
        let mut change = edit("f", "1", "A");
        ann.begin(&change);
        bo.runs(if comes_first { "sed -i s/5/B/ f" } else { "true" });
        change["tool_response"] = json!({ "originalFile": repo.read("f") });
        repo.sh("sed -i s/1/A/ f").ok();
        bo.runs("sed -i s/5/B/ f");
        assert_says(report(&ann.after(&change)), &["crossed a change by someone unknown"]);
        ann.shell("interlock commit -m mine").ok();
        assert_eq!([repo.squeezed("HEAD:f"), repo.squeezed("f")], ["A23456789", "A234B6789"]);
    }
}

#[test]
fn an_edit_that_differs_only_in_white_space_is_the_tools_own() {
    let repo = stage();
    Player::claude(&repo, "ann").uses(&edit("f", "5", ""), "sed -i /5/d f");
    assert_eq!(owners(&repo), "ann: f");
}

#[test]
fn a_late_patch_takes_only_its_own_lines() {
    let repo = late_stage();
    let (codex, change) =
        (Player::new(&repo, "codex", "cy", "one"), patch("*** Update File: f\n@@\n-1\n+C"));
    codex.begin(&change);
    repo.edit_as("bo", "f", "true");
    repo.sh("sed -i -e s/5/T/ -e s/1/C/ f").ok();
    assert_says(report(&codex.after(&change)), &["someone unknown", "Read the file"]);
    assert_eq!(owners(&repo), "cy: f; nobody: f");
    codex.shell("interlock undo").ok();
    assert_eq!(repo.squeezed("f"), "1234T6789");
}

#[test]
fn a_patch_whose_second_hook_never_came_is_known_by_its_content() {
    let repo = stage();
    let codex = Player::new(&repo, "codex", "cy", "one");
    codex.begin(&patch("*** Update File: f\n@@\n 1\n-2\n+C\n@@\n-9\n+D\n*** End of File"));
    repo.sh("sed -i -e s/2/C/ -e s/9/D/ f").ok();
    assert_eq!(codex.hook("Stop", json!({})), Value::Null);
    codex.shell("interlock undo").ok();
    assert_eq!(repo.changes(), "");
}

#[test]
fn edits_of_one_file_whose_first_hooks_come_together_neither_wait_nor_cross() {
    for order in [[0, 1, 2], [2, 0, 1]] {
        let repo = stage();
        repo.set("interlock.hookWait", "0");
        let (ann, edits) =
            (Player::claude(&repo, "ann"), ["1", "5", "9"].map(|old| edit("f", old, "A")));
        edits.iter().for_each(|call| ann.begin(call));
        repo.sh("sed -i 's/[159]/A/' f").ok();
        repo.set("interlock.hookWait", "20s");
        for index in order {
            assert!(!repo.is_free());
            ann.end(&edits[index]);
        }
        assert_eq!(owners(&repo), "ann: f");
        repo.interlock("bulk -- true").ok();
    }
}
