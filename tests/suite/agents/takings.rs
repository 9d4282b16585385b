//! A shell command cannot quietly take another actor's work.

use super::*;

/// Bo has changed line 9 of `f`, and has made `lib/new`.
fn beside_bo() -> (Dir, Player, Player) {
    let repo = stage();
    let [ann, bo] = ["ann", "bo"].map(|name| Player::claude(&repo, name));
    bo.edits("f", "9", "B");
    bo.runs("mkdir lib && echo new > lib/new");
    (repo, ann, bo)
}

#[test]
fn deleted_or_emptied_files_are_put_back_and_stay_their_authors() {
    for script in [
        "rm -rf lib f a.txt",
        ": > f; truncate -s0 lib/*; rm a.txt",
        "find . -name 'new' -delete; rm f a.txt",
    ] {
        let (repo, ann, bo) = beside_bo();
        repo.by("bo", "claim lib").ok();
        let (_, told) = ann.does(script);
        assert_says(
            &told.model,
            &["Put back f, lib/new: your command deleted uncommitted changes of bo"],
        );
        assert_eq!(
            (repo.squeezed("f"), repo.squeezed("lib/new")),
            ("12345678B".into(), "new".into())
        );
        assert_eq!(owners(&repo), "ann: a.txt; bo: f lib/new", "{script}");
        assert_eq!(bo.news(), Told::default());
        repo.by("bo", "release").ok();
        ann.does("interlock undo");
        assert_eq!(owners(&repo), "bo: f lib/new");
    }
}

#[test]
fn a_deletion_is_put_back_before_the_same_command_commits_it() {
    let (repo, ann, _bo) = beside_bo();
    ann.does("rm f a.txt && git commit -qam gone");
    assert_eq!(repo.git("show --format= --name-only"), "a.txt");
    assert_eq!(owners(&repo), "bo: f lib/new");
}

#[test]
fn any_other_overwrite_is_told_to_both_once_with_the_way_back() {
    for (command, script) in [("sed -i s/B/A/ f", "sed -i s/B/A/ f"), ("./clean", "rm f")] {
        let (repo, ann, bo) = beside_bo();
        let told = ann.hears(&bash(command), script);
        assert_says(&told.model, &["uncommitted changes of bo in f."]);
        let news = bo.news();
        assert_says(&news.model, &["A command of ann", "uncommitted changes of yours in f."]);
        assert_eq!([ann.news(), bo.news()], [Told::default(), Told::default()]);
        follow_undo(&repo, &news.model);
        assert_eq!(
            (owners(&repo), repo.squeezed("f")),
            ("bo: f lib/new".into(), "12345678B".into())
        );
    }
}

#[test]
fn a_broken_claim_is_told_to_both() {
    let (repo, ann, bo) = beside_bo();
    repo.by("bo", "claim a.txt").ok();
    assert_says(
        &ann.does("echo more >> a.txt").1.model,
        &["changed a.txt, which bo has claimed", "undo"],
    );
    assert_says(&bo.news().model, &["ann changed a.txt, which you have claimed", "undo"]);
}

#[test]
fn what_an_ended_actor_has_left_may_be_deleted() {
    let (repo, ann, bo) = beside_bo();
    drop(bo);
    ann.runs("rm -r lib");
    assert!(!repo.has("lib"));
}

#[test]
fn a_formatters_rewrite_of_anothers_lines_stays_theirs_in_its_new_form() {
    let repo = stage();
    repo.sh("printf 'use b\\nuse c\\nold(1,2)\\nend\\n' > f && git commit -qam code").ok();
    let [ann, bo] = ["ann", "bo"].map(|name| Player::claude(&repo, name));
    bo.runs("sed -i -e '/use c/a use a' -e '/old/a new(x,y)' f");
    repo.home().write("formatted", "use a\nuse b\nuse c\nold(1, 2);\nnew(\n  x,\n  y,\n);\nend\n");
    ann.uses(&bash("format"), "cp ~/formatted f");
    assert_eq!(bo.news(), Told::default());
    bo.does("interlock commit -m mine");
    assert_eq!(repo.squeezed("HEAD:f"), "use ause buse cold(1,2)new(  x,  y,);end");
    ann.does("git commit -qam format");
    assert_eq!(repo.changes(), "");
}

#[test]
fn deleting_the_git_folder_is_denied() {
    let (repo, ann, _bo) = beside_bo();
    for script in [
        "rm -rf .git",
        "cd lib && rm -r ../.git/*",
        "sudo rm -fr .[a-z]*",
        "cd .. && rm -rf repo",
        "sh -c 'rm -R $PWD/'",
    ] {
        assert_says(&ann.is_denied(&bash(script)), &["would delete", ".git", "Nothing was run"]);
    }
    repo.home().init("other").replace_as("ann", "a.txt", "one", "two");
    ann.is_denied(&bash("rm -rf ../other/.git"));
    repo.home().init("scratch");
    for script in ["rm -f .git/index.lock", "echo rm -rf .git", "rm -rf ../scratch/.git ../other"] {
        ann.runs(script);
    }
    ann.does("rm -rf *");
}

#[test]
fn deleting_a_worktree_is_denied_for_anothers_work_and_saved_for_ones_own() {
    let (repo, ann, bo) = beside_bo();
    repo.sh("for name in bos anns typed; do git worktree add -q build/$name; done; echo x > build/typed/notes").ok();
    bo.runs("echo x > build/bos/draft");
    assert_says(&ann.does("echo mine > build/anns/draft").1.model, &["conflict with those of bo"]);
    assert_says(
        &ann.is_denied(&bash("rm -rf build")),
        &["build/bos, with uncommitted changes of bo (draft)"],
    );
    let denial = ann.is_denied(&bash("rm -rf build/typed"));
    let (_, told) = ann.does(denial.split('`').nth(1).unwrap());
    assert_says(&told.user, &["discarded uncommitted changes of yours in notes", "checkpoint"]);

    ann.runs("rm -rf build/anns && git worktree prune");
    let saved = repo.json("checkpoint list").as_array().unwrap().last().unwrap()["id"].clone();
    assert_says(&repo.interlock(&format!("checkpoint diff {saved}")).ok(), &["+mine"]);
}

#[test]
fn gemini_is_asked_for_the_real_path_where_it_would_guess_one() {
    let repo = stage();
    let gemini = Player::new(&repo, "gemini", "gus", "one");
    repo.sh("mkdir @types src && echo x > src/util").ok();
    let write = |path: &str| call("write_file", json!({ "file_path": path, "content": "x" }));
    let replace =
        call("replace", json!({ "file_path": "util", "old_string": "x", "new_string": "y" }));
    for call in [write("@f"), write("@/f"), replace] {
        assert_says(&gemini.is_denied(&call), &["absolute path"]);
    }
    gemini.uses(&write("@types/new"), "printf x > @types/new");
}

#[test]
fn a_file_that_is_put_back_is_still_its_owners_if_the_command_also_made_one() {
    let repo = stage();
    let (ann, bo) = (Player::claude(&repo, "ann"), Player::claude(&repo, "bo"));
    bo.runs("echo work > bos");
    assert_says(&ann.does("echo other > made; rm bos").1.model, &["Put back bos"]);
    assert_eq!(owners(&repo), "ann: made; bo: bos");
}
