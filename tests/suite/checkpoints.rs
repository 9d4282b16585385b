//! What is saved before work is discarded, and how it comes back.

use serde_json::json;

use crate::support::*;

/// Staged, unstaged, deleted and untracked work of every kind.
fn mess() -> Dir {
    let repo = project();
    repo.sh(
        r"echo staged > f && git add f && printf 'on disk\r\n\351' > f && chmod 750 f && rm a.txt
        mkdir new && echo added > new/added && git add new && echo loose > 'new/odd
name' && ln -s nowhere link && echo secret > .env && chmod 600 .env",
    )
    .ok();
    repo
}

fn checkpoints(repo: &Dir) -> Vec<serde_json::Value> {
    repo.json("checkpoint list").as_array().unwrap().clone()
}

/// Runs the command that the one line on stderr offers.
#[track_caller]
fn follow_advice(repo: &Dir, stderr: &str) {
    let advice: Vec<&str> =
        stderr.lines().filter(|line| line.starts_with("interlock: discarded")).collect();
    assert_eq!(advice.len(), 1, "{stderr}");
    repo.sh(advice[0].split('`').nth(1).unwrap()).ok();
}

#[test]
fn whatever_a_command_discards_comes_back_exactly() {
    for command in [
        "git reset --hard",
        "git checkout -- .",
        "git checkout HEAD -- f",
        "git checkout -f",
        "git restore -SW .",
        "git reset",
        "git switch -fc other main",
        "git clean -fd",
        "git clean -fdx",
        "git -C new clean -fq .",
        "git rm -qf f",
        "git mv -f f .env",
        "git read-tree -u --reset HEAD",
        "git -c 'alias.x=!rm -r f new .env' x",
        "bulk --checkpoint -- sh -c 'git reset -q --hard; git clean -qfdx'",
    ] {
        let repo = mess();
        let before = repo.snapshot();
        let outcome = repo.interlock(command).run();
        outcome.ok();
        assert_ne!(repo.snapshot(), before, "{command}");
        repo.git("gc -q --prune=now");
        follow_advice(&repo, &outcome.stderr);
        assert_eq!(repo.snapshot(), before, "undo of {command}");

        repo.sh("git reset -q --hard; git clean -qfd; git gc -q --prune=now").ok();
        repo.interlock(&format!("checkpoint restore {}", checkpoints(&repo)[0]["id"])).ok();
        assert_eq!(repo.snapshot(), before, "restore after {command}");
    }
}

#[test]
fn a_command_that_loses_nothing_says_nothing() {
    let repo = project();
    repo.sh("git branch other && echo mine >> f && echo new > new && echo secret > .env").ok();
    for command in
        ["switch -q other", "add new", "reset -q", "clean -qn", "merge -q main", "branch -qD main"]
    {
        let outcome = repo.interlock(&format!("git {command}")).run();
        assert_eq!((outcome.ok(), outcome.stderr), (String::new(), String::new()), "{command}");
    }
    let labels: Vec<_> =
        checkpoints(&repo).iter().map(|checkpoint| checkpoint["label"].clone()).collect();
    assert_eq!(labels, ["git reset -q", "git merge -q main"]);
    assert_eq!(repo.interlock("git stash -q").run().stderr, "");
}

#[test]
fn clean_keeps_a_large_untracked_file_and_small_ignored_ones_first() {
    let repo = project();
    repo.set("interlock.ignoredTotalSize", "10k");
    let large = "x".repeat(2 << 20);
    repo.write("data.bin", &large);
    repo.write(".env", "s".repeat(3000));
    (0..20).for_each(|n| repo.write(&format!("build/deep/{n}"), format!("{n:1000}")));
    repo.write("build/huge", &large);
    let stderr = repo.interlock("git clean -fdxq").run().stderr;
    assert!(stderr.lines().count() == 2 && stderr.ends_with(": build/\n"), "{stderr}");
    repo.interlock("undo").ok();
    assert!(
        repo.read("data.bin") == large
            && repo.read(".env").len() == 3000
            && !repo.has("build/huge")
    );
    assert_eq!(repo.sh("ls build/deep | wc -l").ok(), "7");
}

#[test]
fn an_ignored_file_that_another_branch_tracks_can_be_restored() {
    for command in [
        "switch -q other",
        "checkout -q -",
        "merge -q other",
        "reset -q --hard other",
        "pull -q . other",
        "checkout -q other -- .",
    ] {
        let repo = project();
        repo.sh("git switch -qc other && mkdir build && echo theirs | tee .env > build/x && git add -f . && git commit -qm tracks").ok();
        repo.sh("git switch -q main && mkdir build && echo mine | tee .env > build/x").ok();
        let stderr = repo.interlock(&format!("git {command}")).run().stderr;
        assert_eq!(repo.read(".env"), "theirs\n", "{command}");
        follow_advice(&repo, &stderr);
        assert_eq!(repo.read(".env") + &repo.read("build/x"), "mine\nmine\n", "{command}");
    }
}

#[test]
fn a_pull_does_not_read_a_large_ignored_folder_and_names_it_if_it_wrote_there() {
    let repo = project();
    repo.sh("git branch same && git switch -qc other && mkdir build && echo theirs > build/0 && git add -f . && git commit -qm tracks && git switch -q main").ok();
    (0..1001).for_each(|n| repo.write(&format!("build/{n}"), "mine"));
    assert_eq!(repo.interlock("git pull -q . same").run().stderr, "");
    assert!(repo.interlock("git pull -q . other").run().stderr.ends_with(": build/\n"));
}

#[test]
fn files_that_git_is_told_not_to_look_at_are_saved() {
    for version in [2, 4] {
        let repo = project();
        repo.sh(&format!(
            "git update-index --index-version {version} --assume-unchanged f && echo hidden > f"
        ))
        .ok();
        let id = repo.interlock("checkpoint save").ok();
        repo.write("f", "overwritten");
        repo.interlock(&format!("checkpoint restore {id}")).ok();
        assert_eq!(repo.read("f"), "hidden\n");
    }
}

#[test]
fn commits_that_lose_their_last_reference_survive_a_prune() {
    for (set_up, command, name) in [
        ("git commit -qam lost", "reset -q --hard HEAD~", "refs/heads/interlock/"),
        (
            "git switch -qc topic && git commit -qam lost && git switch -q main",
            "branch -qD topic",
            "refs/heads/topic",
        ),
        (
            "git switch -q --detach && git commit -qam lost",
            "switch -q main",
            "refs/heads/interlock/",
        ),
        ("git stash -q", "stash drop -q", "refs/stash"),
        (
            "git commit -qam lost && git tag -am v1 v1 && git reset -q --hard HEAD~",
            "tag -d v1",
            "refs/tags/v1",
        ),
    ] {
        let repo = project();
        repo.sh(&format!("echo precious > f && {set_up}")).ok();
        let stderr = repo.interlock(&format!("git {command}")).run().stderr;
        repo.sh("git reflog expire --expire=now --all && git gc -q --prune=now").ok();
        assert_eq!(repo.git("log --all --oneline").lines().count(), 2, "{command}");
        follow_advice(&repo, &stderr);
        let revived = repo.git(&format!("for-each-ref --format=%(refname) {name}"));
        assert_eq!(repo.git(&format!("show {revived}:f")), "precious", "{command}");
        repo.git("fsck --strict");
    }
}

#[test]
fn a_deleted_inner_repository_comes_back_with_its_state() {
    let outer = project();
    let inner = outer.init("inner");
    inner.sh("git gc -q && echo work > a.txt").ok();
    let id = inner.interlock("checkpoint save").ok();
    follow_advice(&outer, &outer.interlock("git clean -ffdq").run().stderr);
    assert_eq!((inner.changes().as_str(), &checkpoints(&inner)[0]["id"]), (" M a.txt", &json!(id)));
    inner.git("fsck --strict");
}

#[test]
fn a_removed_worktrees_work_can_be_restored_in_another() {
    let repo = project();
    repo.sh("git worktree add -q ../w && cd ../w && echo work > f && echo new > new && echo secret > .env").ok();
    let notice = repo.interlock("git worktree remove --force w").run().stderr;
    let id = checkpoints(&repo)[0]["id"].clone();
    follow_advice(&repo, &notice);
    assert_eq!(repo.changes(), "");
    repo.interlock(&format!("checkpoint restore {id}")).ok();
    for tree in [repo.at("../w"), repo] {
        assert_eq!(
            (tree.changes().as_str(), tree.read(".env").as_str()),
            (" M f,?? new", "secret\n")
        );
    }
}

#[test]
fn a_submodules_uncommitted_files_are_saved_too() {
    let outer = project();
    outer.home().init("library");
    outer
        .sh("git submodule -q add ../library sub && git commit -qm sub && echo work > sub/a.txt")
        .ok();
    let stderr = outer.interlock("git reset -q --hard --recurse-submodules").run().stderr;
    assert_eq!(outer.read("sub/a.txt"), "one\n");
    follow_advice(&outer, &stderr);
    assert_eq!(outer.read("sub/a.txt"), "work\n");
}

#[test]
fn a_home_folders_repository_does_not_save_the_whole_home() {
    let repo = project();
    repo.set("status.showUntrackedFiles", "no");
    repo.sh("echo work > f && echo unrelated > photo").ok();
    repo.interlock("git reset -q --hard").ok();
    assert_eq!(checkpoints(&repo)[0]["files"], 1);
    repo.interlock(&format!("checkpoint restore {}", checkpoints(&repo)[0]["id"])).ok();
    assert!(repo.has("photo") && repo.read("f") == "work\n");
}

#[test]
fn without_a_checkpoint_the_command_does_not_run() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh("interlock checkpoint save && echo work > a.txt && chmod 500 .git/interlock/content")
        .ok();
    for command in ["git reset --hard", "bulk --checkpoint -- git reset --hard"] {
        repo.interlock(command).run().fails(74, "read_only");
    }
    repo.sh("chmod 700 .git/interlock/content && chmod 200 a.txt").ok();
    repo.interlock("git reset --hard").run().fails(74, "io");
    repo.chmod("a.txt", 0o600);
    assert_eq!(repo.read("a.txt"), "work\n");
}

#[test]
fn restore_brings_back_a_moment_and_saves_what_it_replaces() {
    let repo = mess();
    let (then, id) =
        (repo.snapshot(), repo.interlock("checkpoint save --label 'turn 1' --pin").ok());
    repo.sh("git add -A && git commit -qm later && echo later > f && echo later > later && echo x > .gitignore && mkdir build && echo out > build/out").ok();
    repo.sh("git checkout -q .gitignore").ok();
    let (now, epoch) = (repo.snapshot(), repo.epoch());

    assert_eq!(
        repo.interlock(&format!("checkpoint restore --dry-run {id}")).ok(),
        "modified f\ndeleted  later"
    );
    assert!(repo.interlock(&format!("checkpoint diff {id}")).ok().contains("\n-later\n+on disk"));
    assert_eq!((repo.snapshot(), repo.epoch()), (now.clone(), epoch));

    let report = repo.json(&format!("checkpoint restore {id}"));
    assert_eq!(repo.epoch(), epoch + 2);
    repo.sh("mv build ~").ok();
    assert_eq!(repo.snapshot(), then);
    repo.sh("mv ~/build .").ok();
    repo.interlock(&format!("checkpoint restore {}", report["checkpoint"])).ok();
    assert_eq!(repo.snapshot(), now);
    repo.interlock("undo").ok();
    repo.sh("rm -r build").ok();
    assert_eq!(repo.snapshot(), then);
}

#[test]
fn restore_can_be_limited_to_paths() {
    let repo = mess();
    let id = repo.interlock("checkpoint save").ok();
    repo.sh("git reset -q --hard && git clean -qfd && echo other > other && mkdir new").ok();
    repo.at("new").interlock(&format!("checkpoint restore {id} added ../f")).ok();
    assert_eq!(repo.changes(), "MM f,A  new/added,?? other");
    repo.interlock(&format!("checkpoint restore {id} typo")).run().fails(65, "invalid");
}

#[cfg(debug_assertions)]
#[test]
fn a_killed_restore_is_whole_or_absent() {
    let repo = mess();
    let (then, id) = (repo.snapshot(), repo.interlock("checkpoint save").ok());
    let mut outcomes = std::collections::BTreeSet::new();
    for step in 1.. {
        repo.sh("git reset -q --hard && git clean -qfd && echo later > later").ok();
        let now = repo.snapshot();
        let killed = repo
            .interlock(&format!("checkpoint restore {id}"))
            .env("INTERLOCK_FAULT", format!("kill {step}"))
            .run()
            .code()
            .is_none();
        repo.interlock("recover").ok();
        assert!([&then, &now].contains(&&repo.snapshot()), "step {step}");
        if !killed {
            break;
        }
        outcomes.insert(repo.snapshot() == then);
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn checkpoints_are_listed_and_dropped_and_make_no_ref() {
    let repo = mess();
    repo.write("build/out", "");
    let (refs, saved) =
        (repo.git("show-ref"), repo.by("ann", "checkpoint save --label 'a\x1b[2J' --pin").run());
    assert!(saved.stderr.ends_with(": build/\n"), "{saved:?}");
    let listed = &checkpoints(&repo)[0];
    assert_eq!(
        json!([listed["id"], listed["actor"], listed["label"], listed["pinned"]]),
        json!([saved.ok(), "ann", "a\x1b[2J", true])
    );
    assert!(
        !repo.interlock("checkpoint list").ok().contains('\x1b') && repo.git("show-ref") == refs
    );
    repo.interlock(&format!("checkpoint drop {}", saved.ok())).ok();
    for command in ["drop", "restore", "diff"] {
        repo.interlock(&format!("checkpoint {command} {}", saved.ok())).run().fails(65, "invalid");
        repo.interlock(&format!("checkpoint {command} ../log")).run().fails(65, "invalid");
    }
    repo.home().interlock("checkpoint save").run().fails(2, "usage");
}

#[test]
fn a_repository_without_commits_has_checkpoints_too() {
    let repo = sandbox().mkdir("repo");
    repo.sh("git init -q && echo a > a && git add a && echo b > b").ok();
    let (then, id) = (repo.snapshot(), repo.interlock("checkpoint save").ok());
    repo.sh("echo c > c && git add . && git commit -qm first").ok();
    repo.interlock(&format!("checkpoint restore {id}")).ok();
    assert_eq!(repo.snapshot(), then);
}

/// After any edits and destructive commands, every version that a command found can be had back.
#[test]
fn no_version_is_ever_lost() {
    const FILES: [&str; 6] = ["f", "a.txt", "new", "d/new", ".env", "build/out"];
    const COMMANDS: [&str; 16] = [
        "reset -q --hard",
        "reset -q --hard HEAD~",
        "checkout -q -- .",
        "clean -qfd",
        "clean -qfdx",
        "stash -qa",
        "stash -q",
        "stash clear",
        "switch -qf other",
        "switch -q other",
        "switch -qf main",
        "restore -s other .",
        "rm -qrf f",
        "merge -q other",
        "merge --abort",
        "mv -f f new",
    ];
    for seed in 0..6 {
        let (mut random, repo) = (fastrand::Rng::with_seed(seed), project());
        repo.sh("git switch -qc other && mkdir build && echo o | tee .env new f > build/out && git add -f . && git commit -qm other && git switch -q main").ok();
        let mut found = std::collections::BTreeSet::new();
        for turn in 0..12 {
            for _ in 0..random.usize(1..4) {
                let file = FILES[random.usize(..FILES.len())];
                repo.write(file, format!("version {seed}.{turn}.{}\n", random.u32(..)));
                let next = [
                    "true",
                    "true",
                    "git add -f \"$0\"",
                    "git add -f \"$0\" && git commit -qm turn",
                ][random.usize(..4)];
                repo.sh(next).arg(file).run();
            }
            let versions = || {
                FILES.map(|file| std::fs::read_to_string(repo.path.join(file)).unwrap_or_default())
            };
            let (before, command) = (versions(), COMMANDS[random.usize(..COMMANDS.len())]);
            repo.interlock(&format!("git {command}")).run();
            // What a command cannot touch is still on disk, until this test writes over it.
            let is_at_risk = |file| {
                file != "build/out" && !["switch -q other", "stash clear"].contains(&command)
            };
            let at_stake = FILES
                .into_iter()
                .zip(before)
                .zip(versions())
                .filter(|((file, before), after)| is_at_risk(*file) || before != after);
            found.extend(
                at_stake.map(|((_, text), _)| text).filter(|text| text.starts_with("version")),
            );
        }
        repo.sh("git reflog expire --expire=now HEAD main other; git gc -q --prune=now").ok();
        let mut seen = String::new();
        let mut look = || {
            seen += &repo.sh("cat f a.txt new d/new .env build/out 2>/dev/null; git cat-file --batch-all-objects --batch").run().stdout
        };
        look();
        for checkpoint in checkpoints(&repo) {
            repo.interlock(&format!("checkpoint restore {}", checkpoint["id"])).ok();
            look();
        }
        assert!(found.len() > 12);
        found.retain(|version| !seen.contains(version));
        assert!(found.is_empty(), "seed {seed} lost {found:?}");
    }
}
