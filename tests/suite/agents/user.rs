//! The user is an owner, whose changes a hooked agent takes only by name.

use super::*;

/// The user has changed line 9 of `f` and `a.txt`, and has made `notes`. Ann has changed line 1 of `f`.
fn shared() -> (Dir, Player) {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("sed -i s/9/typed/ f && echo typed | tee -a a.txt > notes").ok();
    ann.runs("sed -i s/1/A/ f");
    (repo, ann)
}

#[test]
fn a_sweeping_commit_leaves_the_users_changes_and_says_so() {
    for script in
        ["git add -A && git commit -qm x", "git add . && git commit -qm x", "git commit -qam x"]
    {
        let (repo, ann) = shared();
        let (notices, told) = ann.does(script);
        assert_says(&notices, &["left out the changes of the user (a.txt, f", "name each file"]);
        assert_eq!((repo.squeezed("HEAD:f"), told), ("A23456789".into(), Told::default()));
        assert_eq!(repo.changes(), " M a.txt, M f,?? notes");
    }
}

#[test]
fn a_sweeping_discard_is_refused_or_rolled_back() {
    let (repo, ann) = shared();
    let before = repo.snapshot();
    for script in [
        "git reset --hard",
        "git checkout .",
        "git restore '*.txt'",
        "git clean -f",
        "git checkout-index -af",
        "git -c alias.x='!git add -A && git commit -m all' x",
    ] {
        let refusal = ann.tries(script).0.fails(77, "owned");
        assert_says(&refusal, &["of the user ("]);
        assert!(!refusal.contains(":/a.txt"), "{refusal}");
        assert_eq!(repo.snapshot(), before, "{script}");
    }
    ann.does("git stash -uq");
    assert_eq!(
        (repo.squeezed("f"), repo.changes()),
        ("12345678typed".into(), " M a.txt, M f,?? notes".into())
    );
    ann.does("git stash pop -q");
    assert_eq!(owners(&repo), "ann: f; nobody: a.txt f notes");
}

#[test]
fn a_large_file_of_the_users_is_kept_from_a_sweep_too() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("truncate -s 17M data").ok();
    assert_says(
        &ann.tries("git -c alias.x='!git clean -f' x").0.fails(77, "owned"),
        &["the user (data)"],
    );
    assert!(repo.has("data"));
}

#[test]
fn what_an_agent_takes_by_name_is_told_to_the_user_with_the_undo() {
    for (script, verb, file) in [
        ("git checkout -- a.txt", "discarded", "a.txt"),
        ("git restore :/a.txt", "discarded", "a.txt"),
        ("git clean -f notes", "discarded", "notes"),
        ("git add notes && git commit -qm x", "committed", "notes"),
        ("git commit -qm x a.txt", "committed", "a.txt"),
        ("interlock commit -m x a.txt", "committed", "a.txt"),
        ("git clean -fx .env", "discarded", ".env"),
        ("rm notes", "deleted", "notes"),
        ("echo x > a.txt", "replaced", "a.txt"),
    ] {
        let (repo, ann) = shared();
        repo.write(".env", "secret");
        let before = (repo.snapshot(), repo.git("rev-parse HEAD"));
        let (_, told) = ann.does(script);
        assert_says(&told.user, &[&format!("ann {verb} uncommitted changes of yours in {file}.")]);
        assert_ne!((repo.snapshot(), repo.git("rev-parse HEAD")), before, "{script}");
        follow_undo(&repo, &told.user);
        assert_eq!((repo.snapshot(), repo.git("rev-parse HEAD")), before, "{script}");
        assert_eq!(owners(&repo), "ann: f; nobody: a.txt f notes", "{script}");
    }
}

#[test]
fn a_commit_is_not_taken_back_once_it_is_pushed_or_built_on() {
    for after in
        ["git update-ref refs/remotes/origin/main HEAD", "git commit -q --allow-empty -m next"]
    {
        let (repo, ann) = shared();
        let (_, told) = ann.does("git commit -qm x a.txt");
        repo.sh(after).ok();
        let head = repo.git("rev-parse HEAD");
        repo.sh(told.user.split('`').nth(1).unwrap()).run().fails(73, "conflict");
        assert_eq!(repo.git("rev-parse HEAD"), head);
    }
}

#[test]
fn what_the_user_has_staged_is_committed_and_one_line_says_so() {
    for (script, f) in [
        ("git commit -qm x", "12345678typed"),
        ("git commit -qam x", "A2345678typed"),
        ("git add -A && git commit -qm x", "A2345678typed"),
    ] {
        let repo = stage();
        let ann = Player::claude(&repo, "ann");
        repo.sh("sed -i s/9/typed/ f && echo typed > notes && git add . && sed -i s/5/later/ f")
            .ok();
        ann.runs("sed -i s/1/A/ f");
        assert_says(&ann.does(script).0, &["committed changes of the user (f, notes)"]);
        assert_eq!(
            (repo.squeezed("HEAD:f"), repo.squeezed("HEAD:notes")),
            (f.into(), "typed".into()),
            "{script}"
        );
        assert_eq!(
            (repo.changes(), repo.squeezed("f")),
            (" M f".into(), "A234later678typed".into())
        );
    }
}

#[test]
fn an_agent_concludes_or_gives_up_the_users_merge_and_keeps_their_other_edits() {
    for script in [
        "echo both > a.txt && git add a.txt && git -c core.editor=: merge --continue",
        "git merge --abort",
    ] {
        let repo = stage();
        repo.sh("git switch -qc other && echo theirs | tee a.txt > new && git add . && git commit -qm theirs
            git switch -q - && echo ours > a.txt && git commit -qam ours; git merge other; sed -i s/9/typed/ f")
            .ok();
        Player::claude(&repo, "ann").does(script);
        assert_eq!(
            (repo.changes(), repo.squeezed("f")),
            (" M f".into(), "12345678typed".into()),
            "{script}"
        );
    }
}

#[test]
fn an_actor_without_hooks_takes_unowned_changes() {
    let (repo, _ann) = shared();
    repo.by("script", "git add -A").ok();
    repo.by("script", "git commit -qm x").ok();
    assert_eq!((repo.squeezed("HEAD:f"), repo.changes()), ("12345678typed".into(), " M f".into()));
}

#[test]
fn a_workers_own_worktree_has_no_changes_of_the_users() {
    let repo = stage();
    let hook = r#"printf '{"hook_event_name":"SessionStart","session_id":"s"}' | CLAUDE_PID=$$ interlock hook claude"#;
    let script = format!(
        "{hook}; echo x > unseen && git add -A && git commit -qm all
        echo x > \"$INTERLOCK_SOURCE/typed\" && ! git -C \"$INTERLOCK_SOURCE\" clean -f"
    );
    repo.wrap("run --name lane", &script).ok();
    assert_eq!(repo.squeezed("interlock/lane:unseen"), "x");
}

#[test]
fn a_lone_agent_gets_what_its_tools_write_and_discards_that_only_by_name() {
    let repo = stage();
    let ann = Player::claude(&repo, "ann");
    repo.sh("echo typed >> a.txt").ok();
    let told =
        ann.hears(&bash("npm install"), "echo x > lock && echo 10 >> f && echo more >> a.txt");
    assert_says(&told.model, &["not credited to you: a.txt."]);
    let refusal = ann.tries("git checkout -- ':/[f]'").0.fails(77, "owned");
    assert_says(&refusal, &["you or the user (f)", "`git restore --staged --worktree -- :/f`"]);
    let (notices, told) = ann.does("git add -A && git commit -qm x");
    assert_says(&notices, &["committed changes of you or the user (f, lock)"]);
    assert_eq!((repo.changes(), told), (" M a.txt".into(), Told::default()));
    // Its next edit of that file is surely its own.
    ann.edits("f", "2", "A");
    ann.does("git checkout -- ':/[f]'");
}

#[test]
fn a_lone_agent_gets_them_within_one_command_too() {
    let repo = stage();
    repo.home().script("bin/format", "echo 10 >> f; echo x > new");
    Player::claude(&repo, "ann").does("format && git add -A && git commit -qm x");
    assert_eq!(repo.changes(), "");
}

#[test]
fn the_users_lines_that_an_edit_tool_changes_become_the_agents() {
    let (repo, ann) = shared();
    repo.sh("sed -i s/5/other/ f").ok();
    ann.reads("f");
    ann.edits("f", "typed", "edited");
    ann.does("git commit -qam x");
    assert_eq!(
        (repo.squeezed("HEAD:f"), repo.squeezed("f")),
        ("A2345678edited".into(), "A234other678edited".into())
    );
}

#[test]
fn a_move_of_the_users_file_is_no_deletion() {
    let (repo, ann) = shared();
    ann.runs("mv notes moved");
    ann.does("git add -A && git commit -qm x");
    assert_eq!((repo.read("moved"), repo.git("ls-files moved")), ("typed\n".into(), "".into()));
}

#[test]
fn an_ended_actors_changes_are_taken_and_one_line_says_so() {
    for (script, said) in [
        ("git add -A && git commit -qm x", "committed changes of bo (f)"),
        ("git reset --hard", "took changes of bo (f)"),
    ] {
        let repo = stage();
        Player::claude(&repo, "bo").edits("f", "9", "B");
        assert_eq!(owners(&repo), "bo: f");
        assert_says(&Player::claude(&repo, "ann").does(script).0, &[said]);
        assert_eq!(repo.changes(), "");
    }
}

#[test]
fn the_user_is_never_refused_and_may_turn_the_protection_off() {
    let (repo, ann) = shared();
    repo.set("interlock.protectUser", "false");
    assert_eq!(ann.does("git add -A && git commit -qm x"), Default::default());
    assert_eq!(repo.changes(), "");
    ann.runs("sed -i s/2/A/ f");
    repo.by("", "git reset --hard").ok();
    assert_eq!(repo.changes(), "");
}

#[test]
fn the_users_save_over_their_own_lines_during_an_agents_git_is_not_rolled_back() {
    let (repo, ann) = shared();
    repo.script(".git/hooks/pre-commit", &format!("sed -i s/typed/retyped/ {}/a.txt", repo.text()));
    ann.does("git commit -qam x");
    assert_eq!(
        (repo.squeezed("HEAD:f"), repo.squeezed("a.txt")),
        ("A23456789".into(), "oneretyped".into())
    );
}
