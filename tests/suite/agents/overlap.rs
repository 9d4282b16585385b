//! Commands that run side by side: who is credited, and that all they destroy can be had back.

use super::*;

fn pair(repo: &Dir) -> [Player; 2] {
    ["ann", "bo"].map(|name| Player::claude(repo, name))
}

fn rows(repo: &Dir) -> Vec<String> {
    let history = repo.json("history");
    let row = |event: &Value| format!("{} {}", event["kind"], event["actor"]).replace('"', "");
    history.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_named_file_is_its_writers_beside_a_long_command() {
    let repo = stage();
    let [ann, bo] = pair(&repo);
    bo.begin(&bash("cargo test"));
    repo.write("typed", "x");
    for script in [
        "mkdir d && cd d && cat > a <<END\nx\nEND",
        "seq 3 | tee d/b.c d/c.c > /dev/null",
        "for file in d/*.c; do sed -i 1d \"$file\"; done",
        "python3 -c \"open('p', 'w').write('x')\"",
        "mv d e",
    ] {
        ann.runs(script);
    }
    assert_says(&Told::of(&bo.after(&bash("cargo test"))).model, &["not credited to you: typed."]);
    assert_eq!(owners(&repo), "ann: e/a e/b.c e/c.c p; nobody: typed");
}

#[test]
fn a_file_that_two_commands_name_is_neithers_until_one_takes_it() {
    let repo = stage();
    let ([ann, bo], call) = (pair(&repo), bash("echo x >> f"));
    bo.begin(&call);
    let told = ann.hears(&call, "echo x >> f");
    assert_says(&told.model, &["not credited to you: f.", "`git add FILE`"]);
    bo.after(&call);
    assert_eq!(owners(&repo), "nobody: f");
    ann.does("git add f && git commit -qm taken");
    assert_eq!(repo.changes(), "");
}

#[test]
fn a_file_that_is_named_beats_a_folder_and_a_folder_beats_time() {
    let repo = stage();
    let ([ann, bo], cy) = (pair(&repo), Player::claude(&repo, "cy"));
    repo.mkdir("src");
    bo.begin(&bash("generate src"));
    cy.begin(&bash("make"));
    repo.write("src/generated", "x");
    ann.runs("echo x > src/own");
    bo.end(&bash("generate src"));
    assert_eq!(owners(&repo), "ann: src/own; bo: src/generated");
}

#[test]
fn what_is_destroyed_by_nobody_known_can_be_undone() {
    let repo = stage();
    let [ann, bo] = pair(&repo);
    bo.begin(&bash("make"));
    repo.sh("echo typed >> f; echo draft > notes; mkdir build; echo x | tee .env > build/out").ok();
    ann.begin(&bash("./clean"));
    let before = repo.snapshot();
    repo.sh("rm -r f a.txt notes .env build").ok();
    let told = Told::of(&ann.after(&bash("./clean")));
    assert_says(&told.user, &["Discarded during a command of ann: .env, f, notes"]);
    bo.after(&bash("make"));
    assert_eq!(rows(&repo), ["found null"; 2]);
    repo.by("", "undo").run().fails(65, "invalid");
    follow_undo(&repo, &told.user);
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn the_undo_of_a_loss_keeps_what_the_user_typed_meanwhile() {
    let repo = stage();
    let [ann, bo] = pair(&repo);
    bo.begin(&bash("make"));
    repo.write("notes", "only here");
    ann.begin(&bash("./clean"));
    repo.sh("rm notes; mv a.txt moved; sed -i s/1/typed/ f; echo new > draft").ok();
    follow_undo(&repo, &Told::of(&ann.after(&bash("./clean"))).user);
    assert_eq!(repo.read("notes"), "only here");
    assert_eq!(repo.git("status --porcelain").trim(), "M f\n?? draft\n?? notes");
}

#[test]
fn the_user_is_told_when_nobody_known_resets_their_file() {
    let repo = stage();
    let [ann, bo] = pair(&repo);
    bo.begin(&bash("make"));
    repo.sh("sed -i s/1/typed/ f").ok();
    ann.begin(&bash("./reset"));
    repo.sh("git show HEAD:f > f").ok();
    let told = Told::of(&ann.after(&bash("./reset")));
    assert_says(&told.user, &["Discarded during a command of ann: f"]);
    follow_undo(&repo, &told.user);
    assert_eq!(repo.squeezed("f"), "typed23456789");
}

#[test]
fn what_a_command_destroys_before_its_end_is_reported_can_be_undone() {
    for ending in ["UserPromptSubmit", "a kill"] {
        let repo = stage();
        let [ann, bo] = pair(&repo);
        repo.write("notes", "only here");
        ann.begin(&bash("rm notes"));
        repo.sh("rm notes").ok();
        if ending == "a kill" {
            drop(ann)
        } else {
            drop(ann.news())
        }
        bo.news();
        assert_eq!(rows(&repo), ["found null"], "{ending}");
        repo.interlock(&format!("undo {}", repo.json("history")[0]["id"])).ok();
        assert_eq!(repo.read("notes"), "only here");
    }
}

#[test]
fn what_a_command_overwrites_just_before_anothers_edit_can_be_undone() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("sed -i s/1/typed/ f").ok();
    ann.begin(&bash("git show HEAD:f > f"));
    repo.sh("git show HEAD:f > f").ok();
    repo.replace_as("bo", "f", "9", "B");
    ann.after(&bash("git show HEAD:f > f"));
    repo.interlock(&format!("undo {}", repo.json("history")[1]["id"])).ok();
    assert_eq!(repo.squeezed("f"), "typed2345678B");
}

#[test]
fn what_is_destroyed_while_anothers_edit_waits_for_permission_can_be_undone() {
    for script in ["rm f", "echo x > f"] {
        let repo = stage();
        repo.set("interlock.hookLease", "1ms");
        let [ann, bo] = pair(&repo);
        repo.sh("sed -i s/1/typed/ f").ok();
        bo.begin(&edit("f", "9", "B"));
        ann.does(script);
        repo.edit_as("cy", "f", "true");
        bo.news();
        repo.interlock(&format!("undo {}", repo.json("history")[0]["id"])).ok();
        assert_eq!(repo.squeezed("f"), "typed23456789", "{script}");
    }
}

#[test]
fn a_save_beside_a_waiting_edit_is_kept_from_the_next_command() {
    let repo = stage();
    let ([ann, bo], cy) = (pair(&repo), Player::claude(&repo, "cy"));
    cy.begin(&bash("make"));
    bo.begin(&edit("f", "9", "B"));
    repo.sh("sed -i s/1/typed/ f").ok();
    let (_, told) = ann.does("rm f");
    bo.news();
    follow_undo(&repo, &told.user);
    assert_eq!(repo.squeezed("f"), "typed23456789");
}

#[test]
fn a_large_file_that_is_moved_is_not_called_destroyed() {
    let repo = stage();
    repo.sh("truncate -s 17M data").ok();
    Player::claude(&repo, "ann").runs("mv data moved");
}

#[test]
fn a_long_bulk_change_holds_no_command_up_and_takes_no_named_write_from_it() {
    let repo = stage();
    let (ann, bulk) = (Player::claude(&repo, "ann"), repo.hold("bulk"));
    ann.hears(&bash("echo x > named; make"), "echo x | tee named unnamed");
    bulk.release();
    assert_eq!(owners(&repo), "ann: named; nobody: unnamed");
}

#[test]
fn a_command_that_is_recorded_in_parts_is_undone_whole() {
    let repo = stage();
    let ([ann, bo], call) = (pair(&repo), bash("sed -i s/1/A/ f; sleep 9; rm a.txt"));
    ann.begin(&call);
    repo.sh("sed -i s/1/A/ f").ok();
    super::commands::pass_a_tick(&repo);
    bo.edits("f", "9", "B");
    repo.sh("rm a.txt").ok();
    ann.end(&call);
    assert_eq!(rows(&repo), ["edit ann", "edit bo", "edit ann"]);
    assert_eq!(owners(&repo), "ann: a.txt f; bo: f");
    ann.does("interlock undo");
    assert_eq!((repo.changes(), repo.squeezed("f")), (" M f".into(), "12345678B".into()));
}

#[test]
fn a_file_that_is_empty_while_it_is_being_rewritten_has_lost_nothing() {
    let repo = stage();
    let ([ann, bo], call) = (pair(&repo), bash("slow-filter > f"));
    bo.edits("f", "9", "B");
    let text = repo.read("f");
    ann.begin(&call);
    repo.write("f", "");
    super::commands::pass_a_tick(&repo);
    bo.runs("echo x > other");
    repo.write("f", text + "10\n");
    ann.end(&call);
    assert_eq!(owners(&repo), "ann: f; bo: f other");
}

#[test]
fn a_job_in_the_background_is_credited_with_what_it_names_until_it_ends() {
    let repo = stage();
    let ([ann, bo], gate) = (pair(&repo), repo.gate("job"));
    let call = bash("(slow-tool; echo late > made) &");
    ann.begin(&call);
    let job = repo.sh(&format!("{gate}; echo late > made")).start();
    gate.reached();
    ann.end(&call);
    ann.news();
    repo.write("typed", "x");
    gate.open();
    job.ok();
    bo.runs("echo x > other");
    assert_eq!(owners(&repo), "ann: made; bo: other; nobody: typed");
    assert_eq!(repo.sh("ls .git/interlock/calls").ok(), "");
}

#[test]
fn small_ignored_files_come_back_and_large_ones_are_named() {
    let repo = stage();
    repo.sh("mkdir -p d/e && echo x > d/e/tracked && echo big >> .gitignore && git add . && git commit -qm d").ok();
    let ann = Player::claude(&repo, "ann");
    ann.runs("touch f");
    repo.sh(
        "mkdir -p build new big; echo secret | tee d/e/.env new/.env new/x > build/out; git status
            head -c 2000000 /dev/zero > .env; cd big; seq 1001 | xargs touch; echo patched > 7",
    )
    .ok();
    let (_, told) = ann.does("rm -r d build new .env big/7 big");
    assert_says(
        &told.user,
        &["destroyed .env, big/. That was too large", "build/out, d/e/.env, new/.env"],
    );
    ann.does("interlock undo");
    assert_eq!(
        repo.sh("cat d/e/.env new/.env new/x build/out big/7").ok(),
        "secret\n".repeat(4) + "patched"
    );
}

#[test]
fn a_flood_of_untracked_files_does_not_crowd_out_an_agents_changes() {
    let repo = stage();
    repo.sh("mkdir data && cd data && seq 5100 | xargs touch").ok();
    let ann = Player::claude(&repo, "ann");
    ann.runs("sed -i s/1/A/ f && echo x > new");
    assert_says(&owners(&repo), &["ann: f new; nobody: data/"]);
}

#[test]
fn a_builds_output_is_neither_news_nor_the_last_step() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    ann.uses(&bash("make"), "mkdir build && echo 1 > build/out");
    ann.edits("f", "1", "A");
    ann.uses(&bash("make"), "echo 2 > build/out");
    ann.does("interlock undo");
    assert_eq!((repo.changes(), repo.read("build/out")), ("".into(), "2\n".into()));
    ann.runs("rm -r build");
}

#[test]
fn git_searches_the_whole_tree_only_when_what_it_ignores_may_have_changed() {
    let repo = stage();
    let real = repo.sh("command -v git").ok();
    repo.home().script("bin/git", &format!("echo \"$*\" >> ~/asked; exec {real} \"$@\""));
    let ann = Player::claude(&repo, "ann");
    let searches = || repo.home().read("asked").matches("--ignored=matching --\n").count();
    repo.mkdir("empty/deep");
    ann.runs("sed -i s/1/A/ f && echo x > empty/deep/new && mkdir d");
    ann.runs("echo x > d/new && echo x > d/.env");
    assert_eq!((searches(), owners(&repo)), (1, "ann: d/new empty/deep/new f".into()));
    ann.runs("echo d > .gitignore");
    assert_eq!(searches(), 2);
}

#[test]
fn old_files_in_a_folder_that_takes_anothers_place_are_saved() {
    let repo = stage();
    repo.sh("mkdir d ../outside && echo old > ../outside/notes").ok();
    let written = std::time::Instant::now();
    eventually("the file is old", || written.elapsed().as_millis() > 2100);
    let ann = Player::claude(&repo, "ann");
    ann.runs("touch f");
    repo.sh("rmdir d && mv ../outside d").ok();
    ann.does("rm -r d");
    ann.does("interlock undo");
    assert_eq!(repo.read("d/notes"), "old\n");
}

/// Whatever has been done to the tree, a command that then deletes everything can be undone.
#[test]
fn no_earlier_step_hides_a_file_from_the_next_scan() {
    let steps = [
        "mkdir -p d/e",
        "echo $0 > d/e/new",
        "echo $0 > d/.env",
        "mv d moved$0",
        "mv moved* d",
        "rm -rf d",
        "mkdir -p build; echo $0 > build/out",
        "echo d >> .gitignore",
        "git checkout -q .gitignore",
        "git add -A",
        "git reset -q",
        "git commit -qm x",
        "git rm -q --cached f",
        "rm -rf d; echo $0 > d",
        "echo $0 > .env",
        "echo '*' > d/.gitignore",
        "echo $0 >> f",
        "mv f d/f",
    ];
    for seed in 0..6 {
        let (repo, mut random) = (stage(), fastrand::Rng::with_seed(seed));
        let (ann, mut done) = (Player::claude(&repo, "ann"), Vec::new());
        for number in 0..20 {
            done.push(*random.choice(&steps).unwrap());
            repo.sh(done[number]).arg(number.to_string()).run();
            ann.hears(&bash("make"), "true");
        }
        let before = repo.snapshot();
        ann.hears(&bash("rm -rf ./* .env"), "rm -rf ./* .env");
        repo.by("ann", "undo").ok();
        assert_eq!(repo.snapshot(), before, "{done:?}");
    }
}

#[cfg(debug_assertions)]
#[test]
fn hooks_that_end_together_log_each_change_once() {
    let repo = stage();
    let ([ann, bo], gate) = (pair(&repo), repo.gate("scan"));
    let calls = [bash("echo x > anns"), bash("echo x > bos")];
    ann.begin(&calls[0]);
    bo.begin(&calls[1]);
    repo.sh("echo x | tee anns bos typed").ok();
    super::commands::pass_a_tick(&repo);
    let first = ann.start_faulty_hook("PostToolUse", &calls[0], &format!("run compared#1 {gate}"));
    gate.reached();
    // It pauses only while it waits for the first one's turn to end.
    let second = bo.start_faulty_hook("PostToolUse", &calls[1], "run pause#1 touch ~/waiting");
    eventually("the second hook waits", || repo.home().has("waiting"));
    gate.open();
    for hook in [first, second] {
        assert_says(&Told::of(&answer(hook)).model, &["not credited to you: typed."]);
    }
    let mut rows = rows(&repo);
    rows.sort();
    assert_eq!(rows, ["edit ann", "edit bo", "found null"]);
}

#[cfg(debug_assertions)]
#[test]
fn a_second_hook_that_is_killed_at_any_step_loses_nothing() {
    for step in 1.. {
        let repo = stage();
        let ([ann, bo], call) = (pair(&repo), bash("rm notes bos"));
        bo.runs("echo bo > bos");
        repo.write("notes", "only here");
        ann.begin(&call);
        repo.sh("rm notes bos").ok();
        let outcome = ann.start_faulty_hook("PostToolUse", &call, &format!("kill {step}")).finish();
        ann.news();
        let history = repo.json("history");
        repo.interlock(&format!("undo {}", history[1]["id"])).ok();
        assert_eq!(
            [repo.read("notes"), repo.read("bos")],
            ["only here", "bo\n"],
            "step {step}: {history}"
        );
        if outcome.code() == Some(0) {
            assert!(step > 5);
            break;
        }
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_bulk_change_waits_for_a_scan() {
    let repo = stage();
    let (ann, gate) = (Player::claude(&repo, "ann"), repo.gate("scan"));
    ann.begin(&bash("make"));
    repo.write("made", "x");
    let hook = ann.start_faulty_hook("PostToolUse", &bash("make"), &format!("run listed#1 {gate}"));
    gate.reached();
    let bulk = repo.queue(1, &mut repo.interlock("bulk --wait 60 -- true"));
    gate.open();
    bulk.ok();
    assert_eq!((answer(hook), owners(&repo)), (Value::Null, "ann: made".into()));
}

#[cfg(debug_assertions)]
#[test]
fn a_move_in_the_middle_of_anothers_scan_is_no_deletion() {
    let repo = stage();
    let ([ann, bo], call) = (pair(&repo), bash("mv f moved && make"));
    bo.edits("f", "9", "B");
    ann.begin(&call);
    answer(bo.start_faulty_hook("PreToolUse", &bash("touch x"), "run listed#1 mv f moved"));
    ann.end(&call);
    assert_eq!(owners(&repo), "ann: f moved; bo: moved");
}
