//! Whose the files are that change during a shell command.

use super::*;

/// So that what has changed so far is older than the next command, on the disk's coarse clock.
pub(super) fn pass_a_tick(repo: &Dir) {
    let stamp = || {
        repo.write("../tick", "x");
        repo.path.join("../tick").metadata().unwrap().modified().unwrap()
    };
    let then = stamp();
    eventually("the clock has moved on", || stamp() > then + std::time::Duration::from_millis(20));
}

#[test]
fn what_a_command_changes_is_its_actors_and_can_be_undone() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("sed -i s/9/typed/ f && echo draft > notes && echo old > build.log").ok();
    let before = repo.snapshot();
    let (_, told) =
        ann.does("sed -i s/1/A/ f && rm a.txt build.log && echo x > new && ln -s f link");
    assert_says(&told.user, &["deleted uncommitted changes of yours in build.log."]);
    assert_eq!(owners(&repo), "ann: a.txt f link new; nobody: f notes");
    ann.shell("interlock undo").ok();
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn what_others_record_meanwhile_stays_theirs() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.begin(&bash("make"));
    bo.edits("f", "9", "B");
    bo.begin(&write("pending", "x"));
    repo.write("pending", "x");
    repo.sh("echo x > made").ok();
    ann.end(&bash("make"));
    bo.end(&write("pending", "x"));
    assert_eq!(owners(&repo), "ann: made; bo: f pending");
    assert_eq!(repo.json("history").as_array().unwrap().len(), 3);
}

#[test]
fn a_write_that_is_yet_to_be_recorded_is_not_the_commands() {
    let repo = project();
    repo.set("interlock.hookLease", "1ms");
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.begin(&bash("make"));
    bo.begin(&write("late", "x"));
    repo.edit_as("cy", "late", "true");
    let edit = repo.hold("--as cy edit --path held");
    repo.sh("printf x | tee late held").ok();
    ann.end(&bash("make"));
    assert_eq!(repo.json("history"), json!([]));
    edit.release();
    bo.end(&write("late", "x"));
    assert_eq!(owners(&repo), "bo: late; cy: held");
}

#[test]
fn what_overlapping_commands_do_not_name_is_nobodys() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    ann.begin(&bash("make"));
    repo.write("early", "x");
    pass_a_tick(&repo);
    bo.begin(&bash("make"));
    repo.write("both", "x");
    assert_says(&Told::of(&ann.after(&bash("make"))).model, &["not credited to you: both, early."]);
    ann.hook("PostToolBatch", json!({}));
    repo.write("late", "x");
    assert_says(&Told::of(&bo.after(&bash("make"))).model, &["not credited to you: both, late."]);
    assert_eq!(owners(&repo), "nobody: both early late");
    ann.hook("PostToolBatch", json!({}));
    assert_eq!(repo.sh("ls .git/interlock/calls").ok(), "");
}

#[test]
fn what_an_interrupted_or_repeated_command_may_have_changed_is_not_anothers() {
    let repo = stage();
    let [ann, bo, cy, di] = ["ann", "bo", "cy", "di"].map(|name| Player::claude(&repo, name));
    ann.begin(&bash("pytest"));
    bo.begin(&bash("make"));
    repo.write("interrupted", "x");
    bo.hook("UserPromptSubmit", json!({}));
    pass_a_tick(&repo);
    cy.hears(&bash("make"), "echo x > repeated");
    pass_a_tick(&repo);
    cy.uses(&bash("make"), "true");
    di.begin(&bash("make"));
    repo.write("killed", "x");
    drop(di);
    ann.after(&bash("pytest"));
    assert_eq!(owners(&repo), "nobody: interrupted killed repeated");
}

#[test]
fn the_wait_for_permission_is_not_part_of_a_command() {
    let repo = stage();
    let (ann, mut make) = (Player::claude(&repo, "ann"), bash("make"));
    ann.begin(&make);
    repo.write("typed", "x");
    let typed = std::time::Instant::now();
    eventually("the prompt has stood for a while", || typed.elapsed().as_millis() > 2100);
    repo.write("made", "x");
    make["duration_ms"] = 0.into();
    ann.after(&make);
    // On a busy machine the hook may come so late that `made` is nobody's too.
    assert_says(owners(&repo).split("nobody:").nth(1).unwrap_or_default(), &["typed"]);
}

#[test]
fn a_command_that_only_reads_or_never_ran_contests_nothing() {
    let repo = stage();
    let [ann, bo, cy, di] = ["ann", "bo", "cy", "di"].map(|name| Player::claude(&repo, name));
    bo.begin(&bash("git log | head"));
    cy.begin(&bash("denied"));
    cy.hook("PostToolBatch", json!({}));
    di.begin(&bash("killed"));
    drop(di);
    ann.runs("echo x > new");
    repo.write("typed", "x");
    bo.end(&bash("git log | head"));
    assert_eq!(owners(&repo), "ann: new; nobody: typed");
}

#[test]
fn what_git_brings_or_uncovers_is_not_the_commands_work() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("echo secret > .env && echo 10 >> f && git commit -qam ten").ok();
    pass_a_tick(&repo);
    ann.runs("git reset -q HEAD~ && echo > .gitignore");
    assert_eq!(owners(&repo), "ann: .gitignore; nobody: .env f");

    ann.begin(&bash("make"));
    repo.wrap("bulk", "echo x > generated").ok();
    ann.after(&bash("make"));
    assert_eq!(owners(&repo), "ann: .gitignore; nobody: .env f generated");
}

#[test]
fn a_command_can_commit_what_it_has_just_changed() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.write("typed", "x");
    ann.runs("sed -i s/1/A/ f && interlock commit -m mine && sed -i s/2/A/ f");
    assert_eq!(repo.squeezed("HEAD:f"), "A23456789");
    assert_eq!(owners(&repo), "ann: f; nobody: typed");
}

#[test]
fn a_command_is_followed_into_another_repository_unless_that_names_programs() {
    let repo = stage();
    let (plain, odd) = (repo.home().init("plain"), repo.home().init("odd"));
    odd.set("core.fsmonitor", "echo > ~/ran; false");
    let ann = Player::claude(&repo, "ann");
    ann.runs("cd ../plain && echo x > new");
    ann.runs("cd ../odd && echo x > new");
    assert!(!repo.home().has("ran"));
    assert_eq!([owners(&plain), owners(&odd)], ["ann: new", "nobody: new"]);
}

#[test]
fn gemini_gets_guarded_git_where_its_shell_reads_no_start_up_file() {
    let repo = stage();
    let gemini = Player::new(&repo, "gemini", "gus", "one");
    let shell =
        |text: &str| json!({ "tool_name": "run_shell_command", "tool_input": { "command": text } });
    gemini.hook("SessionStart", json!({}));
    gemini.begin(&shell("git status"));
    repo.replace_as("bo", "f", "1", "B");
    let answer = gemini.before(&shell("echo x > new; git reset --hard"));
    let guarded = answer["hookSpecificOutput"]["tool_input"]["command"].as_str().unwrap();
    repo.sh(guarded).env("GEMINI_CLI", "1").run().fails(77, "owned");
    gemini.end(&shell(guarded));
    assert_eq!(owners(&repo), "bo: f; gus: new");
}

#[test]
fn moving_a_file_does_not_take_anothers_lines() {
    for mv in ["mv", "interlock git mv"] {
        let repo = stage();
        let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
        bo.edits("f", "5", "B");
        ann.runs("echo x > mine");
        ann.runs(&format!("{mv} f moved && mv mine renamed"));
        assert_eq!(owners(&repo), "ann: f moved renamed; bo: moved", "{mv}");
        ann.runs(&format!("{mv} moved f"));
        assert_eq!(owners(&repo), "ann: renamed; bo: f", "{mv}");
        ann.shell("interlock git reset --hard").run().fails(77, "owned");
    }
}

#[test]
fn a_change_that_the_same_command_stashes_and_pops_is_its_own() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.runs("sed -i s/1/A/ f && interlock git stash -q && interlock git stash pop -q");
    assert_eq!(owners(&repo), "ann: f");
}

#[test]
fn an_interrupt_of_codex_ends_its_command() {
    let repo = stage();
    repo.interlock("setup codex").ok();
    let hooks: Value = repo.home().read(".codex/hooks.json").parse().unwrap();
    assert_eq!(hooks["hooks"]["Interrupt"][0]["hooks"][0]["timeout"], 3);
    let codex = Player::new(&repo, "codex", "cy", "one");
    codex.begin(&bash("make"));
    codex.hook("Interrupt", json!({}));
    Player::claude(&repo, "ann").runs("echo x > new");
    assert_eq!(owners(&repo), "ann: new");
}

#[test]
fn a_damaged_copy_of_an_unchanged_file_is_saved_afresh_before_a_command() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.write("notes", "only here");
    // A scan trusts a stamp only once the file has not changed for a while.
    let written = std::time::Instant::now();
    eventually("the file has settled", || written.elapsed().as_millis() > 2100);
    for _ in 0..3 {
        pass_a_tick(&repo);
        ann.runs("touch a.txt");
    }
    repo.sh("truncate -s 0 .git/interlock/content/*").ok();
    ann.does("rm notes");
    repo.by("ann", "undo").ok();
    assert_eq!(repo.read("notes"), "only here");
}
