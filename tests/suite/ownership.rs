//! What a named actor's Git may do to the work of others.

use serde_json::json;

use crate::support::*;

/// Ann has changed line 1 of `f` and made `anns`. Bob has changed line 2 and made `bobs`.
pub fn shared() -> Dir {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.edit_as("ann", "anns", "echo ann > anns");
    repo.replace_as("bob", "f", "2", "B");
    repo.edit_as("bob", "bobs", "echo bob > bobs");
    repo
}

#[test]
fn discarding_anothers_changes_is_refused() {
    let repo = shared();
    repo.sh("git branch other && git config alias.nuke '!git fetch; git reset --hard'").ok();
    let before = repo.snapshot();
    for (command, path) in [
        ("reset --hard", "f"),
        ("checkout -- .", "f"),
        ("restore f", "f"),
        ("switch -f other", "f"),
        ("rm -f f", "f"),
        ("nuke", "f"),
        ("clean -fd", "anns"),
        ("mv -f a.txt anns", "anns"),
    ] {
        let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert!(
            refusal.contains(&format!("ann ({path})"))
                && refusal.contains("`git ")
                && !refusal.contains("FORCE"),
            "{refusal}"
        );
    }
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn the_narrower_command_in_the_hint_works() {
    let repo = shared();
    repo.edit_as("bob", "a.txt", "echo bob > a.txt");
    for command in ["clean -fd", "reset --hard"] {
        let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        let narrower = refusal.split("hint: ").nth(1).unwrap().split('`').nth(1).unwrap();
        repo.by("bob", narrower).ok();
    }
    assert_eq!(repo.changes(), " M f,?? anns");
}

#[test]
fn force_and_an_unnamed_user_get_through_and_undo_brings_it_back() {
    for (actor, force) in [("bob", "1"), ("", "")] {
        for command in ["reset --hard", "checkout -- .", "clean -fd"] {
            let repo = shared();
            let (before, owners) = (repo.snapshot(), repo.json("status")["actors"].clone());
            repo.by(actor, &format!("git {command}")).env("INTERLOCK_FORCE", force).ok();
            assert_ne!(repo.snapshot(), before);
            repo.by(actor, "undo").ok();
            assert_eq!(
                (repo.snapshot(), &repo.json("status")["actors"]),
                (before, &owners),
                "{command}"
            );
        }
    }
}

#[test]
fn work_that_is_committed_reverted_or_of_an_idle_actor_is_not_owned() {
    for ending in ["git commit -qam all", "git checkout -q f", "git config interlock.activeFor 0"] {
        let repo = shared();
        repo.sh(ending).ok();
        repo.replace_as("bob", "f", "9", "Z");
        repo.by("bob", "git reset --hard").ok();
    }
}

#[test]
fn what_an_actors_git_command_leaves_uncommitted_is_that_actors() {
    let repo = project();
    repo.by("ann", "git mv a.txt moved").ok();
    assert!(
        repo.by("bob", "git reset --hard").run().fails(77, "owned").contains("ann (a.txt, moved)")
    );
}

#[test]
fn a_restore_or_a_removal_may_not_discard_anothers_changes_either() {
    let repo = project();
    let id = repo.interlock("checkpoint save").ok();
    repo.replace_as("ann", "f", "1", "A");
    repo.by("bob", &format!("checkpoint restore {id}")).run().fails(77, "owned");
    repo.git("worktree add -q ../w");
    repo.home().at("w").edit_as("ann", "new", "touch new");
    repo.by("bob", "git worktree remove --force w").run().fails(77, "owned");
    assert_eq!(repo.by("bob", "git worktree remove --force nowhere").run().code(), Some(128));
}

#[test]
fn status_shows_each_actors_files_and_the_unowned_ones() {
    let repo = shared();
    repo.sh("echo who > stray && echo who >> anns").ok();
    let status = repo.json("status");
    assert_eq!(
        status["actors"],
        json!([{ "actor": "ann", "files": ["anns", "f"] }, { "actor": "bob", "files": ["bobs", "f"] }])
    );
    assert_eq!(status["unowned"], json!(["anns", "stray"]));
    let text = repo.interlock("status").ok();
    assert!(
        text.contains("changed by bob: 2 files") && text.contains("changed by the user: 2 files"),
        "{text}"
    );
}

#[test]
fn anothers_stash_is_owned_and_the_hint_names_ones_own() {
    let repo = project();
    repo.git("worktree add -q ../w");
    let linked = repo.home().at("w");
    for (actor, tree) in [("ann", &repo), ("bob", &linked)] {
        tree.edit_as(actor, "f", &format!("echo {actor} > f"));
        tree.by(actor, "git stash").ok();
    }
    for command in ["pop", "apply 0", "drop", "clear", "branch b"] {
        let refusal = repo.by("ann", &format!("git stash {command}")).run().fails(77, "owned");
        assert!(
            refusal.contains("bob's") && refusal.contains("git stash pop 'stash@{1}'"),
            "{refusal}"
        );
    }
    repo.by("ann", "git stash pop stash@{1}").ok();
    linked.by("bob", "git stash pop").ok();
    assert_eq!(repo.read("f") + &linked.read("f"), "ann\nbob\n");
    assert_eq!(repo.json("status")["actors"], json!([{ "actor": "ann", "files": ["f"] }]));
}

#[test]
fn a_commit_into_anothers_rebase_is_refused_and_the_edit_outlives_the_abort() {
    // Git itself refuses to give up a merge once a file that it merged has been edited.
    let merges_f = "sed -i s/9/Z/ f";
    for (start, abort, also) in
        [("rebase other", "rebase --abort", merges_f), ("merge other", "merge --abort", "true")]
    {
        let repo = project();
        repo.sh(&format!(
            "git switch -qc other && echo theirs > a.txt && {also} && git commit -qam theirs"
        ))
        .ok();
        repo.sh("git switch -q main && echo ours > a.txt && git commit -qam ours").ok();
        assert_eq!(repo.by("ann", &format!("git {start}")).run().code(), Some(1));
        repo.replace_as("bob", "f", "1", "B");
        repo.by("bob", "git add f").ok();
        for command in ["commit -m mine", "git commit -am mine", &format!("git {abort}")] {
            assert!(
                repo.by("bob", command).run().fails(77, "owned").contains("ann has an unfinished"),
                "{command}"
            );
        }
        repo.by("ann", &format!("git {abort}")).ok();
        assert_eq!((repo.squeezed("f"), repo.changes()), ("B23456789".into(), " M f".into()));
        repo.by("bob", "git switch main").ok();
        repo.by("bob", "commit -m mine").ok();
        assert_eq!(repo.squeezed("HEAD:f"), "B23456789");
    }
}

#[test]
fn add_and_commit_as_agents_type_them_take_only_ones_own() {
    for script in [
        "git add -A && git commit -qm mine",
        "git add . && git ci -m mine",
        "git add bobs && git commit -qam mine",
    ] {
        let repo = shared();
        repo.set("alias.ci", "-c a.b=c commit -q");
        let outcome = repo
            .sh(&format!("eval \"$(interlock env)\"; {script}"))
            .env("INTERLOCK_ACTOR", "bob")
            .run();
        outcome.ok();
        assert!(
            outcome.stderr.starts_with("interlock: left out the changes of ann (")
                && outcome.stderr.lines().count() == 1,
            "{outcome:?}"
        );
        assert_eq!(
            (repo.squeezed("HEAD:f"), repo.squeezed("HEAD:bobs")),
            ("1B3456789".into(), "bob".into())
        );
        assert_eq!(
            (repo.squeezed("f"), repo.changes()),
            ("AB3456789".into(), " M f,?? anns".into())
        );
    }
}

#[test]
fn a_change_that_is_still_being_made_is_left_out_too() {
    for script in
        ["interlock git add -A && interlock git commit -qm mine", "interlock git commit -qam mine"]
    {
        let repo = project();
        let gate = repo.gate("writing");
        repo.edit_as("bob", "a.txt", "echo bob > a.txt");
        let mut writers =
            vec![repo.wrap("--as ann edit --path f", &format!("echo half > f; {gate}")).start()];
        gate.reached();
        if cfg!(debug_assertions) {
            repo.home()
                .write("patch", r#"{"edits":[{"op":"write","path":".gitignore","content":"x"}]}"#);
            // After the swap, and before the log.
            writers.push(
                repo.by("carol", "apply --no-sync ../patch")
                    .env("INTERLOCK_FAULT", format!("run open#2 {gate}"))
                    .start(),
            );
            gate.reached();
            assert_eq!(repo.read(".gitignore"), "x");
        }
        repo.sh(script).env("INTERLOCK_ACTOR", "bob").ok();
        assert_eq!(repo.git("show --name-only --format="), "a.txt");
        writers.iter().for_each(|_| gate.open());
        writers.into_iter().for_each(|writer| drop(writer.ok()));
    }
}

#[test]
fn commit_all_concludes_a_merge_as_git_does() {
    let repo = project();
    repo.sh("git switch -qc other && echo theirs > a.txt && git commit -qam theirs && git switch -q main && echo ours > a.txt && git commit -qam ours").ok();
    repo.by("ann", "git merge other").run();
    repo.write("a.txt", "ours\n");
    repo.by("ann", "git commit -am merged").ok();
    assert_eq!(
        (repo.changes(), repo.git("rev-list --merges --count HEAD")),
        (String::new(), "1".into())
    );
}

#[test]
fn anothers_staging_survives_add_and_commit() {
    let repo = shared();
    for actor in ["ann", "bob"] {
        repo.by(actor, "git add -A").ok();
    }
    assert_eq!(repo.changes(), "A  anns,A  bobs,M  f");
    repo.by("bob", "git commit -m mine f").run().fails(77, "owned");
    repo.by("bob", "git commit -m mine").ok();
    assert_eq!(
        (repo.squeezed("HEAD:f"), repo.changes()),
        ("1B3456789".into(), "A  anns,M  f".into())
    );
    repo.by("ann", "git commit -m mine").ok();
    assert_eq!((repo.squeezed("HEAD:f"), repo.changes()), ("AB3456789".into(), String::new()));
}

#[test]
fn a_stash_takes_only_ones_own() {
    for (command, left) in [
        ("stash", "A  anns,M  f,?? bobs"),
        ("stash -u -m note", "A  anns,M  f"),
        ("stash save -u two words", "A  anns,M  f"),
        ("stash push -- .", "A  anns,M  f,?? bobs"),
    ] {
        let repo = shared();
        repo.edit_as("bob", "a.txt", "echo bob > a.txt");
        repo.git("add anns f a.txt");
        let stashed = repo.by("bob", &format!("git {command}")).run();
        assert!(
            stashed.ok().starts_with("Saved")
                && stashed.stderr == "interlock: left out the changes of ann (anns, f)\n",
            "{stashed:?}"
        );
        assert_eq!(
            (repo.changes().as_str(), repo.git("stash show --name-only").as_str()),
            (left, "a.txt\nf"),
            "{command}"
        );
        assert_eq!(
            ["f", ":f", "stash:f"].map(|name| repo.squeezed(name)),
            ["A23456789", "A23456789", "1B3456789"]
        );
        repo.by("bob", "git stash pop").ok();
        assert_eq!(repo.changes(), " M a.txt,A  anns,MM f,?? bobs");
        assert_eq!(repo.squeezed("f"), "AB3456789");
    }
}

#[test]
fn a_stash_leaves_the_shells_folder_and_anothers_new_file_in_it() {
    let repo = shared();
    repo.sh("mkdir sub new && echo old > sub/s && git add sub && git commit -qm sub").ok();
    repo.edit_as("bob", ".", "echo bob | tee sub/s > new/bobs");
    repo.edit_as("ann", "new/anns", "echo ann > new/anns");
    assert_eq!(
        repo.at("sub").sh("interlock --as bob git stash -qu && ls -A . ../new").ok(),
        ".:\ns\n\n../new:\nanns"
    );
}

#[test]
fn an_unnamed_user_gets_plain_git() {
    let repo = shared();
    assert_eq!(repo.sh("interlock git add -A && interlock git commit -qm all").run().stderr, "");
    assert_eq!(repo.changes(), "");
}

#[test]
fn an_empty_hooks_path_turns_off_only_the_hooks() {
    let repo = project();
    repo.set("core.hooksPath", "");
    repo.replace_as("ann", "f", "1", "A");
    repo.by("bo", "git reset --hard").run().fails(77, "owned");
    repo.by("ann", "commit -m mine").ok();
}
