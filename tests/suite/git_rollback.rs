//! A named actor's Git is judged by what it did, and rolled back if that broke the rule.

use crate::support::*;

/// Ann has committed `anns`, and has changed line 1 of `f`. Bob has changed `a.txt`. The branch
/// `other` changes line 1 too, and `apart` conflicts with Bob's commit of `g`.
fn busy_with(ref_format: &str) -> Dir {
    let home = sandbox();
    home.init("library");
    let repo = home.mkdir("repo");
    repo.sh("git init -q && echo one > a.txt && seq 9 > f && mkdir d && echo g | tee g > d/h && echo .env > .gitignore
        git submodule -q add ../library sub && git add . && git commit -qm first
        git switch -qc other && sed -i s/1/O/ f && git commit -qam other
        git switch -qc apart main && echo theirs > g && git commit -qam apart && git switch -q main
        echo ours > g && git commit -qam ours && echo secret | tee .env > sub/.env")
        .env("GIT_DEFAULT_REF_FORMAT", ref_format)
        .ok();
    repo.edit_as("ann", "anns", "echo ann > anns");
    repo.by("ann", "commit -m 'of ann'").ok();
    repo.replace_as("ann", "f", "1", "A");
    repo.edit_as("bob", "a.txt", "echo bob > a.txt");
    repo
}

fn busy() -> Dir {
    busy_with("files")
}

/// Files, index, HEAD, branches, stashes, config and Git's state, also of the submodule.
fn everything(repo: &Dir) -> String {
    let git = "git symbolic-ref HEAD; git show-ref --head; git stash list; git config -l --local; git ls-files -v
        git status --long --ignored | grep -v detached; git rev-parse ORIG_HEAD";
    let files = "find . -name .git -prune -o -type f -exec cksum {} + | sort; git ls-files --stage";
    repo.sh(&format!("{files}; {git}; cd sub && {git}")).run().stdout
}

/// Runs each command that the text offers, as Bob.
#[track_caller]
fn follow(repo: &Dir, advice: &str) {
    let commands: Vec<&str> = advice.split('`').skip(1).step_by(2).collect();
    assert!(!commands.is_empty(), "{advice}");
    for command in commands {
        repo.by("bob", command.trim_start_matches("interlock ")).ok();
    }
}

#[test]
fn whatever_takes_anothers_changes_is_rolled_back_and_the_hint_works() {
    for ref_format in ["files", "reftable"] {
        for command in [
            "apply -R ../patch",
            "checkout other -- .",
            "switch --discard-ch other",
            "switch -m other",
            "reset --ha",
            "read-tree -u --reset HEAD",
            "checkout-index -af",
            "commit -m mine --pathspec-from-file=../list",
            "rebase --autostash apart",
            "merge --autostash other",
            "-c alias.x='!git stash -u' x",
            "-c alias.x='!git add -A && git commit -m all && git switch -c new' x",
            "-c alias.x='!rm f a.txt' x",
            "program reset --hard",
            "--git-dir=.git --work-tree=. checkout f",
        ] {
            let repo = busy_with(ref_format);
            repo.home().script("bin/git-program", "git \"$@\"");
            repo.sh("git diff f > ../patch && echo f > ../list").ok();
            let (before, owners) = (everything(&repo), repo.json("status")["actors"].clone());
            let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
            let (message, hint) = refusal.rsplit_once("hint: ").unwrap();
            assert!(
                message.contains(
                    "ann (f), so it has been rolled back; Git's output above no longer holds"
                ),
                "{refusal}"
            );
            assert_eq!(everything(&repo), before, "{ref_format}: {command}");
            assert_eq!(repo.json("status")["actors"], owners, "{command}");
            assert!(!hint.contains(":/f"), "{hint}");
            follow(&repo, hint);
            repo.by("ann", "commit -m mine").ok();
            assert_eq!(repo.squeezed("HEAD:f"), "A23456789", "{command}");
        }
    }
}

#[test]
fn the_rule_reaches_submodules_nested_checkouts_and_sparse_patterns() {
    for (path, command) in [
        ("sub/a.txt", "-c submodule.recurse=true reset --ha"),
        ("sub/a.txt", "submodule deinit -f sub"),
        ("sub/a.txt", "submodule foreach git checkout ."),
        ("sub/a.txt", "rm -f sub"),
        ("nested/f", "clean -ffd"),
        ("d/g", "--work-tree=d checkout HEAD -- g"),
        ("d/h", "sparse-checkout set elsewhere"),
    ] {
        let repo = busy();
        repo.sh("git checkout -q f && git worktree add -q --detach nested").ok();
        let (folder, name) = path.split_once('/').unwrap();
        repo.at(folder).edit_as(
            "ann",
            name,
            &format!("echo ann >> {name} && touch -d 2001-01-01 {name}"),
        );
        repo.git("add d");
        let before = everything(&repo);
        let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert!(refusal.contains(&format!("ann ({path})")), "{refusal}");
        assert_eq!(everything(&repo), before, "{command}");
        repo.at(folder).by("ann", "commit -m mine").ok();
    }
}

#[test]
fn what_leaves_their_changes_pending_passes() {
    for script in [
        "git checkout -q apart -- g",
        "git mv f moved",
        "git update-index f && git reset -q",
        "git switch -q apart",
        "git rebase -q --autostash --keep-base apart",
        "printf '%s\\n' '--- a/f' '+++ b/f' '@@ -8,2 +8 @@' ' 8' -9 | git apply",
        "git -c alias.fmt='!sed -i \"s/$/;/\" f' fmt",
        "git mv sub moved",
    ] {
        let repo = busy();
        repo.at("sub").edit_as("ann", "new", "echo ann > new");
        repo.sh(&format!("eval \"$(interlock env)\"; {script}")).env("INTERLOCK_ACTOR", "bob").ok();
        assert!(repo.sh("cat f moved").run().stdout.starts_with('A'), "{script}");
    }
}

#[test]
fn what_they_have_only_staged_is_protected_too() {
    let repo = busy();
    repo.by("ann", "git add f").ok();
    repo.replace_as("ann", "f", "A", "B");
    for command in ["update-index --info-only f", "update-index f", "reset -q", "read-tree HEAD"] {
        repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert_eq!(repo.squeezed(":f"), "A23456789", "{command}");
    }
}

#[test]
fn a_copy_that_was_there_all_along_is_no_move() {
    let repo = busy();
    repo.sh("cp f d/f").ok();
    repo.by("bob", "git -c alias.x='!rm f' x").run().fails(77, "owned");
}

#[test]
fn anothers_commit_cannot_be_amended_reset_away_or_dropped() {
    for ref_format in ["files", "reftable"] {
        for (set_up, command) in [
            ("true", "commit -a --amend -m mine"),
            ("git update-ref refs/remotes/origin/main HEAD", "commit -a --amend -m mine"),
            ("true", "reset --soft HEAD~"),
            ("true", "reset --keep HEAD~"),
            ("true", "update-ref refs/heads/main HEAD~"),
            ("true", "rebase --autostash --onto HEAD~2 HEAD"),
            ("true", "rebase --autostash --signoff -f HEAD~"),
            ("git switch -q apart", "branch -D main"),
            ("git switch -q apart", "branch -M main"),
            ("git switch -q apart", "push . :main"),
            ("git switch -q apart", "fetch . +apart:main"),
            ("git switch -q --detach && git branch -D main", "switch apart"),
        ] {
            let repo = busy_with(ref_format);
            repo.set("receive.denyDeleteCurrent", "ignore");
            repo.sh(set_up).ok();
            let before = everything(&repo);
            let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
            assert!(refusal.contains("would drop or change commits of ann ("), "{refusal}");
            assert_eq!(everything(&repo), before, "{ref_format}: {command}");
            follow(&repo, refusal.rsplit_once("hint: ").unwrap().1);
        }
    }
}

#[test]
fn a_rebase_that_keeps_their_commit_passes_and_the_new_one_is_theirs() {
    for actor in ["bob", ""] {
        let repo = busy();
        let old = repo.git("rev-parse HEAD");
        repo.by(actor, "git rebase --autostash -X theirs apart").ok();
        assert_ne!(repo.git("rev-parse HEAD"), old);
        repo.by("bob", "git commit --amend -m mine").run().fails(77, "owned");
        repo.by("ann", "git commit --amend -m hers").ok();
        repo.set("interlock.activeFor", "0");
        repo.by("bob", "git reset --soft HEAD~").ok();
    }
}

#[test]
fn a_branch_may_go_if_another_ref_has_their_commit_and_a_push_that_drops_it_is_said() {
    let repo = busy();
    repo.sh("git clone -q --bare . ../origin && git remote add origin ../origin && git fetch -q && git switch -q apart").ok();
    repo.by("bob", "git branch -D main").ok();
    let push = repo.by("bob", "git push -q --force origin apart:main").run();
    assert!(
        push.ok().is_empty() && push.stderr.contains("the remote has lost commits of ann"),
        "{push:?}"
    );
}

#[test]
fn continuing_a_sequence_does_not_commit_what_another_has_staged() {
    let repo = busy();
    assert_eq!(repo.by("bob", "git cherry-pick apart").run().code(), Some(1));
    repo.write("g", "both\n");
    repo.by("bob", "git add g").ok();
    repo.by("ann", "git add f").ok();
    let refusal = repo
        .by("bob", "git cherry-pick --continue")
        .env("GIT_EDITOR", ":")
        .run()
        .fails(77, "owned");
    follow(&repo, refusal.rsplit_once("hint: ").unwrap().1);
    assert_eq!(
        ["HEAD:g", "HEAD:f", ":f"].map(|name| repo.squeezed(name)),
        ["both", "123456789", "A23456789"]
    );
}

#[test]
fn the_rule_holds_in_a_folder_that_is_given_its_git_directory() {
    let repo = project();
    repo.sh("mv .git ../dotfiles").ok();
    let git = |actor, command: &str| {
        repo.by(actor, &format!("git --git-dir=../dotfiles --work-tree=. {command}")).run()
    };
    repo.edit_as("ann", "f", "sed -i s/1/A/ f");
    repo.edit_as("bob", "a.txt", "echo bob > a.txt");
    for command in ["reset --hard", "reset --ha HEAD~"] {
        git("bob", command).fails(77, "owned");
    }
    git("bob", "commit -qam mine").ok();
    git("ann", "commit -qam mine").ok();
    git("bob", "reset --soft HEAD~").fails(77, "owned");
    assert_eq!(git("", "log -2 --format= --name-only").ok(), "f\na.txt");
}

#[test]
fn a_commit_is_its_makers_whichever_command_made_it_and_a_fetched_one_is_nobodys() {
    for (command, is_anns) in [
        ("cherry-pick -x other", true),
        ("revert --no-edit HEAD~", true),
        ("pull -q --ff-only ../clone main", false),
    ] {
        let repo = busy();
        repo.sh("git checkout -q . && git clone -q . ../clone && git -C ../clone commit -q --allow-empty -m far").ok();
        repo.by("ann", &format!("git {command}")).ok();
        assert_eq!(
            repo.by("bob", "git reset -q --hard HEAD~").run().code(),
            Some(if is_anns { 77 } else { 0 }),
            "{command}"
        );
    }
}

#[test]
fn anothers_commits_outlast_the_worktree_that_alone_had_them() {
    let repo = busy();
    repo.git("worktree add -q --detach ../w");
    repo.at("../w").by("ann", "git commit --allow-empty -m alone").ok();
    repo.by("bob", "git worktree remove --force ../w").run().fails(77, "owned");
    repo.by("bob", "git -c alias.rmw='!git worktree remove -f' rmw ../w").run().fails(77, "owned");
    repo.sh("rm -r ../w").ok();
    assert!(
        repo.by("bob", "git worktree prune")
            .run()
            .fails(77, "owned")
            .contains("its commits are on interlock/")
    );
    assert_eq!(repo.git("log -1 --format=%s --branches=interlock/*"), "alone");
}

#[test]
fn anothers_stash_comes_back_in_its_place() {
    for command in [
        "reflog expire --expire=now --all",
        "update-ref -d refs/stash",
        "reflog delete stash@{1}",
        "symbolic-ref refs/stash refs/tags/v1",
        "-c alias.x='!git stash clear' x",
    ] {
        let repo = busy_with(if command.starts_with("symbolic") { "reftable" } else { "files" });
        repo.git("tag -am v1 v1");
        repo.by("ann", "git stash push -m hers").ok();
        repo.by("bob", "git stash push -m his").ok();
        let before = repo.git("stash list --format='%H %gs'");
        repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert_eq!(repo.git("stash list --format='%H %gs'"), before, "{command}");
    }
}

#[test]
fn anothers_merge_is_not_ended_by_any_command() {
    let repo = busy();
    assert_eq!(repo.by("ann", "git merge apart").run().code(), Some(1));
    let before = everything(&repo);
    for command in ["reset -q", "-c alias.x='!git merge --quit' x", "reset -q"] {
        let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert!(refusal.contains("unfinished merge or rebase of ann"), "{refusal}");
        assert_eq!(everything(&repo), before, "{command}");
    }
    repo.by("ann", "git merge --abort").ok();
}

#[test]
fn giving_up_ones_own_merge_in_any_way_keeps_their_edits_and_their_staging() {
    for command in ["reset --hard", "checkout -f main", "-c alias.x='!git reset --hard' x"] {
        let repo = busy();
        assert_eq!(repo.by("bob", "git merge apart").run().code(), Some(1));
        repo.by("ann", "git add f").ok();
        repo.replace_as("ann", "f", "A", "B");
        repo.by("bob", &format!("git {command}")).ok();
        assert_eq!(
            [repo.squeezed(":f"), repo.squeezed("f"), repo.changes()],
            ["A23456789", "B23456789", "MM f, ? sub"]
        );
    }
}

#[test]
fn what_others_do_to_their_own_commits_meanwhile_is_not_the_commands_doing() {
    for (actor, meanwhile) in [
        ("bob", "interlock --as ann git commit -q --amend -m new"),
        ("bob", "git commit -q --amend -m new"),
        ("bob", "cd ../w && interlock --as ann git reset -q --hard HEAD~"),
        ("bob", "interlock --as ann git stash drop -q"),
        (
            "",
            "interlock --as ann git stash drop -q && git -C ../w commit -q --amend --allow-empty -m new",
        ),
    ] {
        let repo = busy();
        repo.by("ann", "git stash").ok();
        repo.git("worktree add -q ../w other~ -b w");
        repo.at("../w").by("ann", "git commit --allow-empty -m hers").ok();
        let gate = repo.gate("fetch");
        repo.home().script("slow", &format!("{gate}; exec git upload-pack \"$@\""));
        let fetch = repo.by(actor, "git fetch -q --upload-pack ../slow . apart").start();
        gate.reached();
        repo.sh(meanwhile).ok();
        let then = everything(&repo);
        gate.open();
        let fetch = fetch.finish();
        assert_eq!(
            (fetch.ok(), fetch.stderr, everything(&repo)),
            (String::new(), String::new(), then),
            "{meanwhile}"
        );
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_drop_that_its_author_has_yet_to_log_is_waited_for() {
    let repo = busy();
    repo.by("ann", "git stash").ok();
    let (fetching, dropping) = (repo.gate("fetch"), repo.gate("drop"));
    repo.home().script("slow", &format!("{fetching}; exec git upload-pack \"$@\""));
    let mut fetch = repo
        .by("bob", "git fetch -q --upload-pack ../slow . apart")
        .env("INTERLOCK_LOG", "1")
        .start();
    fetching.reached();
    let drop = repo
        .by("ann", "git stash drop")
        .env("INTERLOCK_FAULT", format!("run judge#1 {dropping}"))
        .start();
    dropping.reached();
    fetching.open();
    eventually("it asks for the list of stashes, or ends", || {
        fetch.stderr().matches("ask for section").count() == 2 || !fetch.is_running()
    });
    dropping.open();
    drop.ok();
    fetch.ok();
    assert_eq!(repo.git("stash list"), "");
}

#[test]
fn a_switch_by_another_during_a_fetch_is_not_taken_for_the_callers() {
    let repo = busy();
    let gate = repo.gate("fetch");
    repo.home().script("slow", &format!("{gate}; exec git upload-pack \"$@\""));
    let fetch = repo.by("bob", "git fetch -q --upload-pack ../slow . apart").start();
    gate.reached();
    repo.by("ann", "git switch -qc hers").ok();
    gate.open();
    fetch.ok();
    assert!(repo.by("bob", "commit -m mine").run().stderr.contains("stale"));
}

#[test]
fn where_head_cannot_be_restored_no_clean_file_is_touched() {
    let repo = busy();
    let before = repo.snapshot();
    let script = "git symbolic-ref refs/heads/main HEAD; touch .git/refs/heads/main.lock";
    let mut git = repo.by("bob", &format!("git -c alias.x='!{script}' x"));
    assert!(git.run().fails(77, "owned").contains("HEAD stays where it is"));
    assert_eq!(repo.snapshot(), before);
}

#[test]
fn a_push_is_said_and_its_branch_stays() {
    let repo = busy();
    repo.sh("git clone -q --bare . ../origin && git remote add origin ../origin && git fetch -q")
        .ok();
    let refusal = repo
        .by("bob", "git -c alias.x='!git commit -qam all && git push -q origin main' x")
        .run()
        .fails(77, "owned");
    assert!(
        refusal.contains("the push to refs/remotes/origin/main cannot be taken back"),
        "{refusal}"
    );
    assert_eq!(repo.git("rev-parse HEAD"), repo.git("rev-parse origin/main"));
    assert_eq!(repo.squeezed("f"), "A23456789");
}

#[test]
fn when_git_says_to_stash_anothers_changes_there_is_a_way_forward() {
    let repo = project();
    repo.sh("git clone -q . ../clone && echo up > a.txt && git commit -qam up").ok();
    let clone = repo.at("../clone");
    clone.replace_as("ann", "f", "1", "A");
    clone.by("ann", "git add f").ok();
    let stderr = clone.by("bob", "git pull --rebase").run().stderr;
    follow(&clone, stderr.split("interlock: ").nth(1).unwrap());
    assert_eq!((clone.read("a.txt"), clone.squeezed("f")), ("up\n".into(), "A23456789".into()));
    assert_eq!(
        (&clone.json("status")["actors"][0]["actor"], clone.changes()),
        (&"ann".into(), "M  f".into())
    );
}

#[test]
fn a_rebase_that_anothers_edit_holds_up_can_be_given_up() {
    let repo = busy();
    repo.sh("git checkout -q .").ok();
    assert_eq!(repo.by("bob", "git rebase apart").run().code(), Some(1));
    repo.by("bob", "git add g").ok();
    repo.replace_as("ann", "f", "1", "A");
    let stderr = repo.by("bob", "git rebase --continue").run().stderr;
    follow(&repo, stderr.split("interlock: ").nth(1).unwrap());
    assert_eq!([repo.git("branch --show-current"), repo.squeezed("f")], ["main", "A23456789"]);
}

#[test]
fn a_rollback_leaves_a_stash_that_was_made_in_another_worktree() {
    let repo = busy();
    repo.git("worktree add -q ../w");
    let gate = repo.gate("script");
    repo.home().script("bin/git-slow", &format!("git stash -q; {gate}"));
    let git = repo.by("bob", "git slow").start();
    gate.reached();
    repo.at("../w").sh("echo cy > g && interlock --as cy git stash push -m kept").ok();
    gate.open();
    git.finish().fails(77, "owned");
    assert_eq!(repo.git("stash list"), "stash@{0}: On w: kept");
}

#[test]
fn an_edit_that_begins_during_a_commit_of_its_file_is_not_committed() {
    let repo = project();
    let gate = repo.gate("filter");
    repo.edit_as("bob", "a.txt", "echo bob > a.txt");
    repo.write(".git/info/attributes", "a.txt filter=stop\n");
    repo.set("filter.stop.clean", &format!("test -e ~/passed || {gate}; touch ~/passed; cat"));
    repo.sh("echo user >> f").ok();
    // Nobody else has written yet, so the command runs as it was typed.
    let commit = repo.by("bob", "git commit -qam mine").start();
    gate.reached();
    repo.replace_as("ann", "f", "1", "A");
    gate.open();
    assert!(
        commit.finish().fails(77, "owned").contains("would commit uncommitted changes of ann (f)")
    );
    repo.by("bob", "git commit -qam mine").ok();
    assert_eq!([repo.squeezed("HEAD:f"), repo.squeezed("f")], ["123456789user", "A23456789user"]);
}

#[test]
fn a_hint_names_only_the_callers_own_files() {
    let repo = busy();
    repo.edit_as("bob", "g", "echo bob > g");
    repo.by("bob", "git commit -m mine g").ok();
    repo.sh("echo user >> g && echo user > d/h").ok();
    for (command, hint) in [
        ("checkout .", "`git restore --staged --worktree -- :/a.txt`."),
        ("switch -f apart", "worktree of your own"),
    ] {
        let refusal = repo.by("bob", &format!("git {command}")).run().fails(77, "owned");
        assert!(refusal.contains(hint) && !refusal.contains("rolled back"), "{refusal}");
    }
    repo.git("checkout -q g");
    follow(
        &repo,
        repo.by("bob", "git switch -f apart")
            .run()
            .fails(77, "owned")
            .rsplit_once("hint: ")
            .unwrap()
            .1,
    );
    assert_eq!(repo.git("branch --show-current"), "apart");
}

#[test]
fn a_worktree_inside_the_checkout_is_not_added() {
    let repo = busy();
    repo.git("worktree add -q --detach trees/one");
    assert!(repo.by("bob", "git add -A").run().stderr.contains("left out trees/one"));
    assert_eq!(repo.git("diff --cached --name-only"), "a.txt");
}

const WRECKS: &str =
    "git -c alias.x='!git stash -q && git switch -q other && git branch -qD main' x";

#[cfg(debug_assertions)]
#[test]
fn a_save_between_git_and_its_rollback_survives() {
    for crashes in [false, true] {
        for (save, path, expected) in [
            ("echo saved > new", "new", "saved"),
            ("echo saved > d/h", "d/h", "saved"),
            ("echo saved > a.txt", "a.txt", "saved"),
            ("echo saved >> f", "f", "A23456789saved"),
            ("sed -i '1i saved' f", "f", "savedA23456789"),
        ] {
            let repo = busy();
            let fault = if crashes { "kill judge#1".into() } else { format!("run judge#1 {save}") };
            let outcome = repo.by("bob", WRECKS).env("INTERLOCK_FAULT", fault).run();
            if crashes {
                repo.sh(save).ok();
                assert!(
                    repo.interlock("recover").run().stderr.contains("rolled back the interrupted")
                );
            } else {
                outcome.fails(77, "owned");
            }
            assert_eq!(repo.squeezed(path), expected, "{crashes}: {save}");
            assert!(repo.read("f").contains("A\n") && repo.git("log -1 --format=%s") == "of ann");
        }
    }
}

#[test]
fn a_write_over_the_very_lines_that_come_back_is_kept_and_named() {
    let repo = busy();
    let refusal = repo.by("bob", "git -c alias.x='!echo saved > f' x").run().fails(77, "owned");
    assert!(
        refusal.contains("written to f meanwhile") && repo.squeezed("f") == "A23456789",
        "{refusal}"
    );
    repo.by("bob", "undo").ok();
    assert_eq!([repo.squeezed("f"), repo.squeezed("a.txt")], ["A23456789", "one"]);
    let id = refusal.split("the rollback ").nth(1).unwrap().split(',').next().unwrap();
    assert!(repo.interlock("kept list").ok().contains(id));
    repo.interlock(&format!("undo {id}")).ok();
    assert_eq!(repo.read("f"), "saved\n");
}

#[cfg(debug_assertions)]
#[test]
fn a_save_after_a_crash_survives_even_if_git_has_its_content() {
    let repo = busy();
    repo.by("bob", "git reset --ha").env("INTERLOCK_FAULT", "kill judge#1").run();
    // The clock of file times ticks coarsely.
    eventually("the save is younger than the command", || {
        repo.sh("echo saved > g && git add g && find g -cnewer .git/interlock/guarded/*/snapshot")
            .ok()
            == "g"
    });
    repo.interlock("recover").ok();
    assert_eq!([repo.squeezed("g"), repo.squeezed("f")], ["saved", "A23456789"]);
}

#[cfg(debug_assertions)]
#[test]
fn a_commit_that_a_person_makes_after_a_crash_stays() {
    let repo = busy();
    repo.by("bob", "git reset --ha HEAD~").env("INTERLOCK_FAULT", "kill judge#1").run();
    repo.sh("echo later > g && git commit -qam later").ok();
    repo.edit_as("cy", "new", "touch new");
    assert_eq!(
        (repo.git("log -1 --format=%s"), repo.squeezed("f")),
        ("later".into(), "A23456789".into())
    );
    assert_eq!(repo.git("log -1 --format=%s --branches=interlock/*"), "of ann");
}

#[cfg(debug_assertions)]
#[test]
fn a_persons_commit_beside_an_add_is_not_the_adds_doing() {
    let repo = busy();
    repo.by("bob", "git add a.txt")
        .env("INTERLOCK_FAULT", "run judge#1 git commit -qam person")
        .ok();
    assert_eq!(repo.git("log -1 --format=%s main"), "person");
}

#[cfg(debug_assertions)]
#[test]
fn a_rollback_is_whole_after_a_kill_at_any_step() {
    for (command, next) in [(WRECKS, "recover"), ("git commit -q --amend -m mine", "git add -n g")]
    {
        let repo = busy();
        let (before, owners) = (everything(&repo), repo.json("status")["actors"].clone());
        let mut rollbacks = 0;
        for step in 1.. {
            let outcome =
                repo.by("bob", command).env("INTERLOCK_FAULT", format!("kill {step}")).run();
            let settled = repo.interlock(next).run();
            settled.ok();
            rollbacks += usize::from(settled.stderr.contains("rolled back the interrupted"));
            assert_eq!(everything(&repo), before, "{command}, step {step}: {settled:?}");
            assert_eq!(repo.json("status")["actors"], owners, "{command}, step {step}");
            if outcome.code().is_some() {
                outcome.fails(77, "owned");
                break;
            }
        }
        assert!(rollbacks > 5, "{command}");
    }
}

#[test]
fn an_edit_waits_for_the_rollback_of_a_command_that_outlived_interlock() {
    let repo = busy();
    let gate = repo.gate("script");
    repo.home().script("bin/git-slow", &format!("{gate}; git reset -q --hard"));
    let git = repo.by("bob", "git slow").start();
    gate.reached();
    signal(git.pid(), rustix::process::Signal::KILL);
    let edit = repo.queue(1, &mut repo.wrap("--as ann edit --wait 60 --path f", "sed -i s/9/Z/ f"));
    gate.open();
    edit.ok();
    assert_eq!(repo.squeezed("f"), "A2345678Z");
}

#[test]
fn a_ref_that_leads_nowhere_is_rolled_back_too() {
    for ref_format in ["files", "reftable"] {
        for (start, command) in [
            ("git switch -q --detach", "checkout --no-force --orphan new --force HEAD"),
            ("git switch -q --detach HEAD~", "symbolic-ref refs/heads/main other"),
            ("git switch -q --detach HEAD~", "symbolic-ref refs/heads/main refs/heads/main"),
            (":", "symbolic-ref refs/heads/main HEAD"),
        ] {
            let repo = busy_with(ref_format);
            repo.sh(start).ok();
            let before = everything(&repo);
            let outcome = repo.by("bob", &format!("git {command}")).run();
            outcome.fails(77, "owned");
            assert!(!outcome.stderr.contains("but for"), "{outcome:?}");
            assert_eq!(everything(&repo), before, "{command}: {outcome:?}");
        }
    }
}

#[test]
fn a_submodule_that_git_has_broken_hides_no_loss() {
    let breaks = "git -c alias.x='!git checkout -q f; echo gitdir: ../gone > sub/.git' x";
    let repo = busy();
    repo.sh("git submodule -q deinit -f sub").ok();
    let before = repo.snapshot();
    repo.by("bob", breaks).run().fails(77, "owned");
    assert_eq!(repo.snapshot(), before);

    repo.by("", breaks).ok();
    assert_eq!(repo.squeezed("f"), "123456789");
    repo.by("", "undo").ok();
    assert_eq!(repo.squeezed("f"), "A23456789");
}

#[test]
fn a_worktree_that_stays_moved_is_not_called_rolled_back() {
    let repo = busy();
    repo.sh("git worktree add -q --detach ../w").ok();
    let worktree = repo.at("../w");
    worktree.replace_as("ann", "f", "2", "B");
    let outcome = worktree.by("bob", "git -c alias.x='!git worktree move . ../new' x").run();
    assert!(outcome.stderr.contains("has been moved or removed, and stays so"), "{outcome:?}");
    assert_eq!(repo.squeezed("../new/f"), "1B3456789");
}
