//! Whose a traced command's changes are, and what is saved of what it destroys.

use super::*;

#[test]
fn overlapping_commands_and_a_person_each_keep_their_lines_of_one_file() {
    let Some(repo) = traced_stage() else { return };
    let [ann, bo] = ["ann", "bo"].map(|name| Player::traced(&repo, name));
    let scan = last_scan(&repo);
    let first = ann.pauses("sed -i s/1/A/ f; echo a > by-ann", "echo late >> f");
    repo.sh("sed -i s/3/typed/ f; echo draft > notes").ok();
    let second = bo.pauses("sed -i s/5/B/ f", "echo b > by-bo");
    repo.sh("sed -i s/7/again/ f").ok();
    assert_eq!([second.finish(), first.finish()], [Told::default(), Told::default()]);
    repo.sh("echo last >> f").ok();

    assert_eq!(blame(&repo, "f"), "ann:A -:typed bo:B -:again ann:late -:last");
    assert_eq!(owners(&repo), "ann: by-ann f; bo: by-bo f; nobody: f notes");
    assert!(last_scan(&repo) == scan && !has_spools(&repo));
    // It is certain, so it may be discarded without being named.
    repo.by("bo", "undo").ok();
    assert_eq!(repo.squeezed("f"), "A2typed456again89latelast");
}

#[test]
fn a_save_during_a_lone_test_run_is_the_users() {
    let Some(repo) = traced_stage() else { return };
    // The first command of a session is scanned for, and is exact all the same.
    let ann = Player::claude(&repo, "ann");
    let tests = ann.pauses("echo x > snapshot", "");
    repo.sh("sed -i s/1/typed/ f").ok();
    tests.finish();
    assert_eq!(owners(&repo), "ann: snapshot; nobody: f");
}

#[test]
fn a_file_is_saved_when_it_is_closed_and_not_when_the_command_ends() {
    let Some(repo) = traced_stage() else { return };
    let ([ann, bo], gate) =
        (["ann", "bo"].map(|name| Player::traced(&repo, name)), repo.gate("tests"));
    let script = format!("name=f; for n in $(seq 200); do echo line$n >> $name; done; {gate}");
    let command = ann.launch(&script);
    gate.reached();
    eventually("the last line is seen", || {
        bo.is_told("git add -A");
        blame(&repo, "f").contains("ann:line200")
    });
    repo.sh("echo typed >> f").ok();
    gate.open();
    ann.conclude(&script, command);
    assert!(blame(&repo, "f").ends_with("ann:line199 ann:line200 -:typed"));
}

#[test]
fn a_traced_write_is_logged_before_a_later_one_of_any_kind() {
    let Some(repo) = traced_stage() else { return };
    let (ann, bo) = (Player::traced(&repo, "ann"), Player::claude(&repo, "bo"));
    let writes: [(&str, &dyn Fn()); 4] = [
        ("1", &|| bo.edits("f", "2", "B")),
        ("3", &|| drop(repo.replace_as("bo", "f", "4", "B"))),
        ("5", &|| repo.edit_as("bo", "f", "sed -i s/6/B/ f")),
        ("7", &|| bo.runs("sed -i s/8/B/ f")),
    ];
    for (line, write) in writes {
        let command = ann.pauses(&format!("sed -i s/{line}/A/ f"), "");
        write();
        command.finish();
    }
    assert_eq!(blame(&repo, "f"), ["ann:A bo:B"; 4].join(" "));
}

#[test]
fn a_question_between_a_write_and_its_hook_does_not_give_it_to_the_user() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    // With something staged, an answer keeps the file as it has found it.
    repo.sh("sed -i s/1/typed/ f; git add f").ok();
    ann.is_seen("echo first >> f");
    for line in ["second", "third"] {
        let command = ann.pauses(&format!("echo {line} >> f"), "");
        assert!(blame(&repo, "f").ends_with(&format!("-:{line}")));
        repo.interlock("status").ok();
        command.finish();
    }
    assert_eq!(blame(&repo, "f"), "-:typed ann:first ann:second ann:third");
}

#[test]
fn a_scan_does_not_give_a_traced_write_to_an_untraced_command() {
    let Some(repo) = traced_stage() else { return };
    let (ann, bo) = (Player::traced(&repo, "ann"), Player::claude(&repo, "bo"));
    let untraced = bash("sudo prettier --write f a.txt open");
    bo.begin(&untraced);
    let command = ann.pauses("sed -i s/1/A/ f; exec 3> open; echo half >&3", "echo whole >&3");
    repo.sh("echo B >> a.txt").ok();
    bo.end(&untraced);
    command.finish();
    assert_eq!(owners(&repo), "ann: f open; bo: a.txt");
    assert_eq!(blame(&repo, "open"), "ann:half ann:whole");
}

#[test]
fn what_it_takes_unnamed_is_put_back_or_told_and_can_be_undone() {
    let Some(repo) = traced_stage() else { return };
    let [ann, bo] = ["ann", "bo"].map(|name| Player::traced(&repo, name));
    bo.is_seen("mkdir lib; echo work > lib/bos; sed -i s/9/B/ f");
    repo.sh("echo secret > .env; echo draft > notes; mkdir build; echo kept > build/data").ok();
    let before = repo.snapshot();
    let told = ann.generates("rm -r lib .env notes build; seq 9 > f");
    assert_says(
        &told.model,
        &["Put back lib/bos", "of bo in f", "of the user in .env, build/data, notes"],
    );
    assert_says(&bo.news().model, &["A command of ann replaced uncommitted changes of yours in f"]);
    follow_undo(&repo, &told.user);
    assert_eq!(repo.snapshot(), before);
    assert_eq!(owners(&repo), "bo: f lib/bos; nobody: notes");
}

#[test]
fn moves_and_formatting_leave_lines_with_their_owners() {
    let Some(repo) = traced_stage() else { return };
    let [ann, bo] = ["ann", "bo"].map(|name| Player::traced(&repo, name));
    bo.is_seen("mkdir -p old/deep; echo work > old/deep/file; echo more > loose");
    ann.is_seen("echo end >> old/deep/file; mv old new; mv loose moved; sed -i 's/^/  /' moved; chmod +x a.txt; ln -s f link");
    assert_eq!(owners(&repo), "ann: a.txt link new/deep/file; bo: moved new/deep/file");
    assert_eq!(blame(&repo, "new/deep/file"), "bo:work ann:end");
    repo.by("ann", "undo").ok();
    assert_eq!(repo.changes(), "?? loose,?? old/deep/file");
}

#[test]
fn a_builds_output_is_nobodys_loss_and_a_large_folder_is_not_saved() {
    let Some(repo) = traced_stage() else { return };
    repo.write(".git/info/exclude", "*.o\ndeps\nforced/\n");
    repo.sh("mkdir deps forced; (cd deps; seq 1100 | xargs touch); echo 1 > forced/f; git add -f forced; git commit -qm f; git init -q nested").ok();
    let ann = Player::traced(&repo, "ann");
    ann.is_seen(
        "mkdir build; echo 1 > build/out; echo 1 > x.o; echo 1 > deps/1; echo 1 > nested/f",
    );
    ann.is_seen("for new in passing made; do git init -q $new; touch $new/f; done; rm -rf passing");
    ann.is_seen("rm -rf made build x.o; echo 2 > forced/f");
    assert_eq!(owners(&repo), "ann: forced/f");

    let told = ann.is_told("echo 2 > deps/1; rm deps/1");
    follow_undo(&repo, &told.user);
    assert_eq!(repo.read("deps/1"), "1\n");
    assert_eq!(ann.generates("mv nested moved; mv moved other"), Told::default());
    repo.sh("mv other nested").ok();
    assert_says(&ann.generates("rm -rf deps nested").user, &["ann destroyed deps/, nested/"]);
}

#[test]
fn only_what_the_lists_ignore_now_is_left_out() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    ann.is_seen("mkdir app; cd app; touch first; printf '*\\n!*/\\n!*.rs\\n' > .gitignore; mkdir src; touch src/a.rs src/b.o ':odd.rs'");
    assert_eq!(owners(&repo), "ann: app/:odd.rs app/src/a.rs");
    assert!(!repo.interlock("history").ok().contains("b.o"));
}

#[test]
fn git_in_a_command_changes_owners_as_without_the_tracer() {
    let Some(repo) = traced_stage() else { return };
    repo.add_branch(4, None);
    let [ann, bo] = ["ann", "bo"].map(|name| Player::traced(&repo, name));
    repo.sh("sed -i s/5/P/ f; git diff > ../patch; git checkout f; sed -i s/9/typed/ f").ok();
    let tests = bo.pauses("echo b > bos", "");
    ann.traces("git switch -q other");
    // These run Git where no hook expects it.
    ann.generates("sed -i s/1/A/ f; git stash -q; git switch -q main; git stash pop -q");
    let command = ann.pauses("git apply -C0 ../patch; git show HEAD:a.txt > copy", "");
    repo.sh("echo typed > notes").ok();
    command.finish();
    tests.finish();
    assert_eq!(blame(&repo, "f"), "ann:A ann:P -:typed");
    assert_eq!(owners(&repo), "ann: copy f; bo: bos; nobody: f notes");

    ann.generates("echo new > made; git add -A; git commit -qm mine");
    assert_eq!(repo.git("show --format= --name-only"), "copy\nf\nmade");
    assert_eq!(repo.squeezed("HEAD:f"), "A234P6789");
}

#[test]
fn a_daemon_that_a_command_with_git_leaves_makes_no_hook_scan() {
    let Some(repo) = traced_stage() else { return };
    let (ann, gate) = (Player::traced(&repo, "ann"), repo.gate("daemon"));
    repo.add_branch(2, None);
    ann.traces(&format!("git switch -q other; ({gate}; git checkout -q main m-stop) &"));
    gate.reached();
    ann.is_seen("echo x > made");
    gate.open();
    eventually("the job is over", || ann.news() == Told::default() && !has_spools(&repo));
    assert_eq!(owners(&repo), "ann: m-stop made");
}

#[test]
fn what_an_unguarded_git_discards_has_been_saved() {
    let Some(repo) = traced_stage() else { return };
    let (ann, git) = (Player::traced(&repo, "ann"), repo.sh("command -v git").ok());
    repo.sh("sed -i s/9/typed/ f; echo draft > notes").ok();
    let told = ann.generates(&format!("{git} checkout -q .; {git} clean -qf"));
    assert_eq!(repo.changes(), "");
    follow_undo(&repo, &told.user);
    assert_eq!((&*repo.changes(), &*repo.squeezed("f")), (" M f,?? notes", "12345678typed"));
}

#[test]
fn each_shell_finds_its_own_call_or_none_is_traced() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    let [one, two] = ["one", "two"].map(|thread| ann.child(thread, &repo));
    repo.home().script("bin/make", "echo x > made-$1");
    // All first hooks come before any shell, and one command only reads.
    let calls = [(&one, "make 1"), (&two, "make 2"), (&two, "cat f")];
    calls.iter().for_each(|(player, script)| player.begin(&bash(script)));
    calls.iter().rev().for_each(|(player, script)| drop(player.bash(script).ok()));
    calls.iter().for_each(|(player, script)| player.end(&bash(script)));
    assert_eq!(owners(&repo), "ann/one: made-1; ann/two: made-2");

    let same = "make $NAME";
    [&one, &two].iter().for_each(|player| player.begin(&bash(same)));
    one.bash(same).env("NAME", "3").ok();
    two.bash(same).env("NAME", "4").ok();
    [&one, &two].iter().for_each(|player| drop(player.after(&bash(same))));
    assert_says(&owners(&repo), &["nobody: made-3 made-4"]);
}

#[test]
fn a_hook_that_is_killed_costs_a_repeat() {
    let Some(repo) = traced_stage() else { return };
    let ann = Player::traced(&repo, "ann");
    for number in 0.. {
        let script = format!("name=f; echo line{number} >> $name");
        ann.launch(&script).ok();
        let fault = format!("kill {}", number + 1);
        let was_killed =
            ann.start_faulty_hook("PostToolUse", &bash(&script), &fault).finish().code() != Some(0);
        ann.news();
        let expected = Vec::from_iter((0..=number).map(|line| format!("ann:line{line}")));
        assert_eq!(blame(&repo, "f"), expected.join(" "));
        assert_eq!(repo.json("history f").as_array().unwrap().len(), number + 1);
        if !was_killed {
            assert!(number > 2 && !has_spools(&repo), "{number}");
            break;
        }
    }
}
