use super::pausing;
use crate::support::{Dir, Run as _, project, repository};

const REMOVALS: [&str; 2] = ["worker remove w", "--as ann git worktree remove w"];

/// Follows the hint that a forced removal gave.
#[track_caller]
fn restore(repo: &Dir, notice: &str) {
    repo.sh(notice.split('`').nth(1).unwrap()).ok();
}

#[test]
fn a_worktree_that_holds_unlanded_work_is_refused() {
    for work in [
        "echo two > a.txt",
        "touch new",
        "git commit -q --allow-empty -m mine",
        "git switch -q --detach; git commit -q --allow-empty -m mine",
        "git commit -q --allow-empty -m mine; git switch -q --detach main",
        "git rebase -q --exec false --root || true",
        "git init -q nested",
        "git worktree lock .",
        "git update-index --assume-unchanged a.txt; echo two > a.txt",
        "git submodule -q add ~/library l; git -C l commit -q --allow-empty -m mine; git -C l tag v2; git add l; git commit -qm l; git branch copy",
        "git submodule -q add ~/library l; git -C l commit -q --allow-empty -m mine; git add l; git commit -qm l; git branch copy",
    ] {
        let repo = repository();
        repo.home().init("library");
        let tree = repo.work("w", work);
        let before = tree.snapshot();
        REMOVALS.iter().for_each(|line| _ = repo.interlock(line).run().fails(77, "in_use"));
        assert_eq!(tree.snapshot(), before, "{work}");
        repo.interlock("worker remove --force w").ok();
        assert!(!tree.has("") && repo.git("worktree list").lines().count() == 1);
        assert_eq!(repo.has(".git/interlock/abandoned"), work.contains("submodule"));
    }
}

#[test]
fn a_worktree_that_is_in_use_is_refused() {
    let repo = repository();
    let gate = repo.gate("gate");
    repo.detach("--name w", &format!("cd /; {gate}"));
    gate.reached();
    REMOVALS.iter().for_each(|line| {
        assert!(repo.interlock(line).run().fails(77, "in_use").contains("is running"))
    });
    gate.open();
    repo.end_of("w");
    let tree = repo.worktree("w");
    let shell = tree.mkdir("deep").sh(&gate.to_string()).start();
    gate.reached();
    for line in REMOVALS {
        assert!(
            repo.interlock(line)
                .run()
                .fails(77, "in_use")
                .contains(&format!("process {}", shell.pid()))
        );
    }
    drop(shell);
    let edit = repo.hold(&format!("-C {} edit", tree.text()));
    repo.interlock("worker remove w").run().fails(77, "in_use");
    edit.release();
    repo.interlock("worker remove w").ok();
    assert!(
        !tree.has("")
            && repo.git("branch") == "* main"
            && repo.interlock("worker list").ok().is_empty()
    );
}

/// Runs `line` while a reader is in `tree`, which leaves only once `line` waits.
#[track_caller]
fn beside_a_reader(repo: &Dir, tree: &Dir, line: &str) {
    let [reading, waiting] = ["reading", "waiting"].map(|name| repo.gate(name));
    let reader = tree.sh(&reading.to_string()).start();
    reading.reached();
    let command = pausing(&mut repo.interlock(line), "pause", &waiting).start();
    waiting.reached();
    reading.open();
    reader.ok();
    waiting.open();
    command.ok();
}

#[test]
fn a_process_that_passes_through_does_not_keep_a_worktree() {
    for line in REMOVALS.into_iter().chain(["land w"]) {
        let repo = repository();
        let tree = repo.work("w", if line == "land w" { "touch new" } else { "true" });
        beside_a_reader(&repo, &tree, line);
        assert!(!tree.has(""), "{line}");
    }
}

#[test]
fn a_process_that_passes_through_does_not_keep_uncommitted_work_from_landing() {
    let repo = repository();
    repo.sh("git worktree add -q ../x; cd ../x; git commit -q --allow-empty -m one; touch two")
        .ok();
    beside_a_reader(&repo, &repo.home().at("x"), "land x");
    assert!(repo.has("two"));
}

#[test]
fn forcing_cancels_it_and_saves_its_files_and_commits() {
    let repo = project();
    repo.set("status.showUntrackedFiles", "no");
    let gate = repo.gate("gate");
    repo.detach(
        "--name w",
        &format!(
            "touch c; git add c; git commit -qm mine; echo two > a.txt; echo s > .env; {gate}"
        ),
    );
    gate.reached();
    let outcome = repo.interlock("worker remove --force w").run();
    assert_eq!(
        (outcome.ok(), repo.state_of("w"), repo.git("branch")),
        (String::new(), "cancelled".into(), "* main".into())
    );
    restore(&repo, &outcome.stderr);
    let tree = repo.home().at("repo.workers/w");
    assert_eq!(
        (tree.changes(), tree.read(".env"), tree.has("c")),
        (" M a.txt".into(), "s\n".into(), true)
    );
    assert_eq!(repo.changes(), "");
    assert!(repo.git("log --all --format=%s").contains("mine"));
}

#[test]
fn any_worktree_with_a_detached_commit_is_kept_from_a_named_actor_unless_forced() {
    let repo = repository();
    repo.sh("for name in x y; do git worktree add -q --detach ../$name && git -C ../$name commit -q --allow-empty -m $name; done; \
        git worktree add -q ../z && git -C ../z commit -q --allow-empty -m z").ok();
    assert!(
        repo.by("ann", "git worktree remove x")
            .run()
            .fails(77, "in_use")
            .contains("has not landed")
    );
    let notice = repo.by("ann", "git worktree remove --force x").run().stderr;
    repo.by("", "git worktree remove y").ok();
    repo.by("ann", "git worktree remove z").ok();
    assert_eq!(repo.git("worktree list").lines().count(), 1);
    restore(&repo, &notice);
    assert!(repo.git("log --all --format=%s").contains('x'));
}

#[test]
fn removing_what_is_gone_succeeds_and_keeps_unlanded_commits() {
    for (work, going, stays) in [
        ("true", "interlock worker remove w", false),
        ("true", "rm -rf ../repo.workers", false),
        ("true", "git worktree remove w; git branch -qD interlock/w", false),
        ("git commit -q --allow-empty -m mine", "rm -rf ../repo.workers", true),
        (
            "git switch -q --detach; git commit -q --allow-empty -m mine",
            "rm -rf ../repo.workers",
            true,
        ),
    ] {
        let repo = repository();
        repo.work("w", work);
        repo.sh(going).ok();
        (0..2).for_each(|_| assert!(repo.json("worker remove w")["worktree"].is_null()));
        assert_eq!(repo.git("log --all --format=%s").contains("mine"), stays, "{work}");
        assert!(
            stays
                || (repo.git("branch") == "* main"
                    && repo.git("worktree list").lines().count() == 1)
        );
        repo.work("w", "true");
    }
}

#[test]
fn a_worktree_that_has_been_removed_by_hand_is_resumed_from_its_branch() {
    let repo = repository();
    repo.work("w", "touch new; git add new; git commit -qm mine");
    repo.git("worktree remove w");
    assert_eq!(
        repo.wrap("run --resume w", "git branch --show-current; ls new").ok(),
        "interlock/w\nnew"
    );
}

#[test]
fn an_ignored_file_that_is_too_large_to_save_is_named() {
    let repo = project();
    repo.work("w", "mkdir build; head -c 2000000 /dev/zero > build/model");
    assert!(repo.interlock("worker remove w").run().stderr.contains("build/"));
}

#[test]
fn a_worktree_that_has_moved_is_not_taken_for_gone() {
    for (moving, needs_repair) in [
        ("mv all/repo new", true),
        ("mv all other; ln -s other/repo new", true),
        ("git -C all/repo worktree move w ~/elsewhere; ln -s all/repo new", false),
    ] {
        let home = crate::support::sandbox();
        home.init("all/repo").work("w", "touch uncommitted");
        let repo = home.at("new");
        home.sh(moving).ok();
        if needs_repair {
            repo.interlock("worker remove --force w").run().fails(66, "lookup");
            let refusal = repo.interlock("land w").run().fails(66, "lookup");
            repo.sh(refusal.split('`').nth(1).unwrap()).ok();
        }
        repo.interlock("land w").ok();
        assert!(
            repo.has("uncommitted") && repo.git("worktree list").lines().count() == 1,
            "{moving}"
        );
    }
}

#[test]
fn a_folder_that_is_not_its_worktree_any_more_is_left_alone() {
    let repo = repository();
    let tree = repo.work("w", "true");
    repo.git("worktree remove w");
    tree.write("precious", "");
    repo.interlock("worker remove --force w").ok();
    assert!(tree.has("precious"));
}

#[test]
fn a_removal_excludes_a_resume_and_a_landing_and_can_be_killed_or_doubled() {
    for step in ["remove-tree", "remove-entry"] {
        let repo = repository();
        let gate = repo.gate("gate");
        repo.work("w", "true");
        let first = pausing(&mut repo.interlock("worker remove w"), step, &gate).start();
        gate.reached();
        for line in ["run --resume w -- true", "land w"] {
            assert!(repo.interlock(line).run().fails(77, "in_use").contains("being removed"));
        }
        let second = repo.interlock("worker remove --force w").start();
        drop(first);
        second.ok();
        assert_eq!(
            (repo.git("branch"), repo.home().sh("ls -A repo.workers").ok()),
            ("* main".into(), String::new())
        );
    }
}
