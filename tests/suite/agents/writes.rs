//! What a hook lets an agent write, and what it records.

use super::*;

#[test]
fn edits_of_one_file_are_each_their_authors() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.reads("f");
    bo.reads("f");
    ann.edits("f", "1", "A");
    assert_says(&bo.hears(&edit("f", "9", "B"), "sed -i s/9/B/ f").model, &["Changed by ann"]);
    let told = ann.hears(&write("new/file", "x"), "mkdir new && printf x > new/file");
    assert_says(&told.model, &["Changed by bo since you read it: f."]);
    assert_eq!(owners(&repo), "ann: f new/file; bo: f");
    bo.shell("interlock git reset --hard").run().fails(77, "owned");
    bo.shell("interlock commit -m mine").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "12345678B");
    ann.shell("interlock undo").ok();
    assert_eq!(repo.changes(), " M f");
}

#[test]
fn a_whole_file_is_not_written_over_an_unseen_change() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.reads("f");
    bo.edits("f", "3", "B");
    let reason = ann.is_denied(&write("f", "mine"));
    assert_says(&reason, &["f has been changed by bo since you read it (line 3)", "Read /"]);
    // An edit elsewhere passes, but does not show it that change.
    ann.edits("f", "7", "A");
    assert_says(&ann.is_denied(&write("f", "mine")), &["by bo since"]);
    ann.reads("f");
    repo.sh("echo typed >> f").ok();
    assert_says(&ann.is_denied(&write("f", "mine")), &["by someone unknown", "line 10"]);
    ann.reads("f");
    ann.uses(&write("f", "mine"), "printf mine > f");
    ann.uses(&write("f", "again"), "printf again > f");
    ann.shell("interlock undo").ok();
    assert_eq!(repo.read("f"), "mine");
}

#[test]
fn an_actors_own_changes_never_stop_it() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.reads("f");
    repo.replace_as("ann", "f", "1", "A");
    ann.uses(&write("f", "x"), "printf x > f");
    ann.runs("echo made > unread");
    ann.uses(&write("unread", "x"), "printf x > unread");
}

#[test]
fn a_file_that_was_never_read_may_be_replaced_only_if_git_has_it() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.uses(&write("a.txt", "x"), "printf x > a.txt");
    repo.replace_as("bo", "f", "1", "B");
    repo.sh("echo secret > .env; echo notes > 'n*'; mkdir build; echo x > build/out").ok();
    assert_says(&ann.is_denied(&write("f", "x")), &["uncommitted content by bo"]);
    for path in [".env", "n*", "build/out"] {
        assert_says(&ann.is_denied(&write(path, "x")), &["someone unknown"]);
    }
}

#[test]
fn an_edit_is_denied_only_if_anothers_change_took_its_text() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.reads("f");
    ann.uses(&edit("f", "never there", "x"), "true");
    bo.edits("f", "5", "B");
    assert_says(&ann.is_denied(&edit("f", "4\n5\n", "x")), &["by bo", "line 5", "is not there"]);
    ann.edits("f", "4", "A");
    assert_eq!(repo.squeezed("f"), "123AB6789");
}

#[test]
fn a_deletion_is_told_once() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.reads("f");
    repo.edit_as("bo", "f", "rm f");
    assert_says(&ann.is_denied(&write("f", "x")), &["deleted by bo"]);
    ann.uses(&write("f", "x"), "printf x > f");
}

#[test]
fn a_claimed_path_is_denied_by_any_of_its_names() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    repo.by("bo", "claim f").ok();
    repo.sh("ln -s f link && ln -s repo ../alias").ok();
    for path in ["f", "link", "../alias/f"] {
        assert_says(&ann.is_denied(&edit(path, "1", "A")), &["claimed by bo"]);
    }
    bo.edits("f", "1", "B");
}

#[test]
fn codex_reads_through_the_shell_and_writes_through_patches() {
    let repo = stage();
    let codex = Player::new(&repo, "codex", "cy", "one");
    codex.runs("nl -ba f | sed -n '1,20p'");
    repo.replace_as("bo", "f", "5", "B");
    for body in ["*** Update File: f\n@@\n 4\n-5\n+C", "*** Delete File: f", "*** Add File: f\n+x"]
    {
        assert_says(&codex.is_denied(&patch(body)), &["changed by bo"]);
    }
    let onto_f = "*** Update File: a.txt\n*** Move to: f\n@@\n-one\n+two";
    assert_says(&codex.is_denied(&patch(onto_f)), &["f has been changed by bo"]);
    let body = "*** Update File: f\n@@\n-1\n+C\n*** Update File: a.txt\n*** Move to: b.txt\n@@\n-one\n+two";
    codex.uses(&patch(body), "sed -i s/1/C/ f && rm a.txt && echo two > b.txt");
    assert_eq!(owners(&repo), "bo: f; cy: a.txt b.txt f");
    codex.runs("cat f");
    codex.uses(&patch("*** Delete File: f"), "rm f");
}

#[test]
fn one_patch_may_reach_several_checkouts() {
    let repo = stage();
    let inner = repo.init("build/inner");
    let body = "*** Add File: build/inner/x\n+x\n*** Add File: y\n+y\n*** Add File: ../z\n+z";
    let script = "echo x > build/inner/x; echo y > y; echo z > ../z";
    Player::new(&repo, "codex", "cy", "one").uses(&patch(body), script);
    assert_eq!([owners(&repo), owners(&inner)], ["cy: y", "cy: x"]);
}

#[test]
fn gemini_is_answered_in_its_own_words() {
    let repo = stage();
    let gemini = Player::new(&repo, "gemini", "gus", "one");
    let tool = |name: &str, input: Value| json!({ "tool_name": name, "tool_input": input });
    gemini.begin(&tool("read_many_files", json!({ "include": ["f", "*.md"] })));
    repo.replace_as("bo", "f", "5", "B");
    let whole = |content: &str| tool("write_file", json!({ "file_path": "f", "content": content }));
    assert_says(&gemini.is_denied(&whole("x")), &["changed by bo since you read it"]);
    gemini.begin(&tool("read_file", json!({ "file_path": "f" })));
    gemini.begin(&whole("x"));
    repo.write("f", "as the user changed it at the prompt");
    gemini.end(&whole("as the user changed it at the prompt"));
    assert_says(&owners(&repo), &["gus: f"]);
}

#[test]
fn what_a_hook_does_not_know_passes_in_silence() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    assert_eq!(ann.hook("NewEvent", json!({ "tool_name": 7 })), Value::Null);
    for odd in [
        call("NewTool", json!({ "file_path": "f" })),
        call("Write", json!("text")),
        call("Edit", json!({ "file_path": ["f"], "old_string": 1 })),
        call("Read", json!({ "file_path": "/dev/stdin" })),
        write("a\0b", "x"),
        write(".git/config", "x"),
        write("../outside", "x"),
    ] {
        ann.uses(&odd, "true");
    }
    assert!(!repo.home().has(".local/state/interlock/folders"));

    // Half a surrogate pair is JSON to JavaScript.
    repo.replace_as("bo", "f", "1", "B");
    let mut whole = write("f", "HALF");
    (whole["hook_event_name"], whole["new_field"]) = ("PreToolUse".into(), json!([{}]));
    let input = whole.to_string().replace("HALF", "\\ud83d").replace("\\\"\\ud83d", "");
    assert_says(&answer(ann.start_with_input(&input)).to_string(), &["deny", "by bo"]);
    let off = repo.sh("echo \"$0\" | INTERLOCK_OFF=1 interlock hook claude").arg(&input).ok();
    assert_eq!(off, "");
}

#[test]
fn a_failure_warns_unless_the_setting_makes_it_block() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    let warning = |answer: Value| {
        assert_eq!(answer.as_object().unwrap().len(), 1, "{answer}");
        answer["systemMessage"].as_str().unwrap().to_owned()
    };
    repo.write(".git/interlock/calls", "in the way");
    assert_says(&warning(ann.before(&edit("f", "1", "A"))), &["could not guard", "calls"]);
    assert_says(&warning(answer(ann.start_with_input("{"))), &["no JSON"]);
    assert!(repo.is_free());
    repo.set("interlock.hookStrict", "true");
    assert_says(&ann.is_denied(&edit("f", "1", "A")), &["hookStrict", "calls"]);
    assert_says(&ann.is_denied(&bash("make")), &["hookStrict"]);
    ann.reads("f");
}

#[test]
fn the_hooks_of_a_write_start_no_program_and_read_no_old_history() {
    let repo = project();
    let real = repo.sh("command -v git").ok();
    repo.home().script("bin/git", &format!("echo > ~/ran; exec {real} \"$@\""));
    let ann = Player::claude(&repo, "ann");
    ann.edits("f", "1", "A");
    // Each Git program is asked for its config until an answer has been cached.
    eventually("the config was cached", || {
        repo.sh("rm -f ~/ran; interlock bulk -- true").ok();
        !repo.home().has("ran")
    });
    // Reading the log from its start now fails.
    let mut log = std::fs::read(repo.path.join(".git/interlock/log")).unwrap();
    log[4] += 1;
    repo.write(".git/interlock/log", log);
    ann.reads("f");
    ann.edits("f", "2", "A");
    ann.uses(&write("f", "x"), "printf x > f");
    assert!(!repo.home().has("ran") && !repo.has(".git/interlock/records.sqlite"));
}

#[test]
fn a_file_is_read_only_if_its_text_reaches_the_agent() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.replace_as("bo", "f", "5", "B");
    for blind in [
        "cat f | wc -l",
        "cat f >/dev/null",
        "cat f &> /dev/null",
        "cat f | grep -c B",
        "cat f |\n nl | head > /dev/null 2>&1",
        "cat f | head > ../copy",
    ] {
        ann.runs(blind);
        assert_says(&ann.is_denied(&write("f", "x")), &["by bo"]);
    }
    ann.runs("cat f 2>/dev/null | head -20 || true");
    ann.uses(&write("f", "x"), "printf x > f");
}
