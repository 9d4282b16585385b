//! Whatever a Git command destroys can be had back, and it says nothing where nothing was lost.

use crate::support::*;

/// Runs the command, lets Git prune, and follows the notice.
#[track_caller]
fn discard_and_undo(dir: &Dir, command: &str) {
    let outcome = dir.interlock(&format!("git {command}")).run();
    outcome.ok();
    dir.sh("git reflog expire --expire-unreachable=now --all; git gc -q --prune=now").run();
    let notice = outcome.stderr.lines().find(|line| line.starts_with("interlock: discarded"));
    dir.sh(notice.unwrap_or_else(|| panic!("{command}: {outcome:?}")).split('`').nth(1).unwrap())
        .ok();
}

/// With a submodule, and a remote whose branch `release-1.2` tracks `build/settings`.
fn cloned() -> Dir {
    let origin = project();
    origin.sh("git switch -qc release-1.2 && mkdir build && echo theirs > build/settings && git add -f . && git commit -qm tracks
        git switch -q main && git clone -q . ../library && git submodule -q add ~/library sub && git commit -qm sub
        git clone -q --recurse-submodules . ../clone").ok();
    origin.at("../clone")
}

#[test]
fn files_come_back_however_the_command_is_spelled() {
    for is_large in [false, true] {
        for (set_up, path, command) in [
            ("true", "build/settings", "switch -q --force release-1.2"),
            ("true", "build/settings", "checkout -q release-1.2"),
            ("true", "build/settings", "restore -s origin/release-1.2 build"),
            (
                "git checkout -q origin/release-1.2 build && git stash -q",
                "build/settings",
                "stash pop -q",
            ),
            ("true", "build/settings", "clean -qfd -e '!build/'"),
            ("true", "notes/todo", "clean -qfd --end-of-options notes"),
            ("git config status.showUntrackedFiles no", "notes/todo", "clean -qfd"),
            ("true", "sub/.env", "rm -qf sub"),
            ("true", "sub/build/settings", "submodule -q deinit -f sub"),
            ("true", "docs/f", "--work-tree=docs checkout -q HEAD -- f"),
            ("true", "../export/f", "--work-tree=../export checkout -q HEAD -- f"),
            ("true", "notes", "diff --output=notes"),
        ] {
            let repo = cloned();
            repo.sh(set_up).ok();
            repo.write(path, "only copy\n");
            if is_large && let Some((folder, _)) = path.split_once("/settings") {
                (0..1001).for_each(|number| repo.write(&format!("{folder}/{number}"), "output"));
            }
            discard_and_undo(&repo, command);
            assert_eq!(repo.read(path), "only copy\n", "{command}");
            assert_eq!(repo.sh("ls .git/interlock/links").run().stdout, "");
        }
    }
}

#[test]
fn commits_come_back_after_commands_that_only_drop_refs() {
    for (set_up, command) in [
        ("git branch a $1", "fetch -q origin +main:a"),
        ("git tag a $1", "fetch -q --prune --prune-tags"),
        ("git branch a $1", "push -q . :a"),
        ("git branch a $1", "update-ref -d refs/heads/a"),
        ("git branch a $1", "-c alias.x='!git fetch -q . +main:a' x"),
        ("git worktree add -q --detach ../w $1 && rm -r ../w", "worktree prune"),
        (
            "git update-ref --create-reflog refs/stash $1 && echo 0 > f && git stash -q",
            "reflog expire --expire=now --all",
        ),
    ] {
        let repo = cloned();
        let commit = repo.git("commit-tree -p HEAD -m lone HEAD^{tree}");
        repo.sh(set_up).args(["sh", &commit]).ok();
        discard_and_undo(&repo, command);
        assert!(
            repo.sh("git rev-list --all; git rev-list -g stash").run().stdout.contains(&commit),
            "{command}"
        );
    }
}

#[test]
fn what_only_a_remote_had_is_saved_without_a_word() {
    let repo = cloned();
    let commit = repo.git("rev-parse origin/release-1.2");
    assert_eq!(repo.interlock("git remote remove origin").run().stderr, "");
    repo.sh("git reflog expire --expire=now --all && git gc -q --prune=now && interlock undo").ok();
    assert_eq!(repo.git("rev-parse origin/release-1.2"), commit);
}

#[test]
fn a_bare_repository_has_its_commits_back() {
    let repo = project();
    repo.git("clone -q --bare . ../bare");
    let bare = repo.at("../bare");
    let commit = bare.git("commit-tree -p HEAD -m lone HEAD^{tree}");
    bare.git(&format!("branch a {commit}"));
    discard_and_undo(&bare, "branch -qD a");
    discard_and_undo(&repo, "--git-dir=../bare branch -qD a");
    assert_eq!(bare.git("rev-parse a"), commit);
    assert_eq!(bare.json("history").as_array().unwrap().len(), 4);
}

#[test]
fn a_submodules_commits_outlast_an_update_and_the_removal_of_their_worktree() {
    let repo = cloned();
    repo.sh("git worktree add -q ../w && git -C ../w submodule -q update --init").ok();
    let commit = |tree: &Dir| {
        tree.at("sub").sh("git commit -q --allow-empty -m unpushed && git rev-parse HEAD").ok()
    };
    let (here, there) = (commit(&repo), commit(&repo.at("../w")));
    discard_and_undo(&repo, "submodule -q update");
    assert!(repo.git("-C sub rev-list --all").contains(&here));
    repo.interlock("git worktree remove --force ../w").ok();
    repo.sh(&format!(
        "git --work-tree=. --git-dir .git/interlock/abandoned/*/sub cat-file -e {there}"
    ))
    .ok();
}

#[test]
fn a_worktree_that_a_script_removes_comes_back() {
    let repo = project();
    repo.sh("git worktree add -q ../w && echo work > ../w/f").ok();
    repo.set("alias.done", "!f() { git worktree remove -f \"$1\" && git branch -qD w; }; f");
    discard_and_undo(&repo, "done ../w");
    assert_eq!(repo.read("../w/f"), "work\n");
}

#[test]
fn a_staged_version_that_is_replaced_comes_back() {
    for command in ["add f", "commit -qam all"] {
        let repo = project();
        repo.sh("echo staged > f && git add f && echo later > f").ok();
        assert_eq!(repo.interlock(&format!("git {command}")).run().stderr, "");
        repo.sh("git gc -q --prune=now && interlock undo").ok();
        assert_eq!(repo.squeezed(":f"), "staged");
    }
}

#[cfg(debug_assertions)]
#[test]
fn linked_files_come_back_after_a_kill() {
    let repo = project();
    repo.write("build/settings", "only copy");
    repo.interlock("git clean -qfdx").env("INTERLOCK_FAULT", "kill judge#1").run();
    assert!(!repo.has("build"));
    repo.interlock(&format!("checkpoint restore {}", repo.json("checkpoint list")[0]["id"])).ok();
    assert_eq!(repo.read("build/settings"), "only copy");
}

#[test]
fn a_file_that_only_grew_or_was_merged_is_no_loss() {
    let repo = project();
    repo.sh("git switch -qc other && sed -i s/9/Z/ f && git commit -qam other && git switch -q main && sed -i s/1/A/ f && echo old | tee log > .env").ok();
    for script in [
        "switch -m other 2>err",
        "switch -m main 2>>log",
        "switch -m other 2>>.env",
        "rebase --autostash main 2>err",
        "stash >log && git stash apply && interlock git stash >log",
    ] {
        let outcome = repo
            .sh(&format!("interlock git {script}; cat err log .env"))
            .envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|name| (name, "2001-01-01T00:00Z")))
            .run();
        assert!(!format!("{outcome:?}").contains("interlock:"), "{script}: {outcome:?}");
    }
}

#[test]
fn a_broken_head_or_index_can_be_repaired() {
    for (damage, command) in [
        ("git rev-parse HEAD | tr 1-9a-f 0 > .git/HEAD", "checkout -qf main --"),
        ("echo junk > .git/index", "read-tree -u --reset main"),
    ] {
        let repo = project();
        repo.sh(&format!("echo work > f && {damage}")).ok();
        let plain = repo.sh(&format!("cp -a . ../copy && git -C ../copy {command}")).run();
        assert_eq!(
            repo.interlock(&format!("git {command}")).run().code(),
            plain.code(),
            "{command}"
        );
        if plain.code() == Some(0) {
            repo.interlock("undo").ok();
        }
        assert_eq!(repo.read("f"), "work\n");
    }
}

#[test]
fn a_submodule_that_nothing_was_done_to_gets_no_state() {
    let repo = cloned();
    repo.write("sub/.env", "secret");
    for command in [
        "reset -q --hard",
        "switch -qc new main",
        "stash -q",
        "submodule -q update",
        "pull -q origin main",
    ] {
        for actor in ["", "bob"] {
            repo.by(actor, &format!("git {command}")).run();
        }
    }
    repo.interlock("git -C sub config a.b c").ok();
    assert!(repo.has(".git/interlock") && (POSIX || !repo.has(".git/modules/sub/interlock")));
    assert_eq!(repo.sh("find .git/modules -path '*/interlock/*' ! -name '*.lock'").ok(), "");
}

#[test]
fn a_home_folder_that_is_a_checkout_gets_no_untracked_cache_folder() {
    let home = sandbox();
    home.sh("git init -q && git add . && git commit -qm dotfiles && touch -d 2001-01-01 .gitconfig .git/config").ok();
    eventually("the config is old enough to be cached", || {
        home.interlock("git reset -q --hard").ok();
        assert_eq!(home.changes(), "");
        home.sh("XDG_CACHE_HOME=~/.git/cache interlock git reset -q --hard").ok();
        home.has(".git/cache")
    });
    home.interlock("git reset -q --hard").ok();
    assert_eq!(home.changes(), "");
}

#[test]
fn am_with_a_file_does_not_wait_for_its_input() {
    let repo = project();
    repo.sh(
        "git format-patch -1 --stdout > ../mail && git reset -q --hard HEAD~ && mkfifo ../pipe",
    )
    .ok();
    repo.sh("interlock git am -q -s ../mail <>../pipe").ok();
    assert!(repo.has("f"));
}
