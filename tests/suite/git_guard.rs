//! Which guard real Git commands get.

use crate::support::*;

/// Whether the command waits for a running edit of `held`.
#[track_caller]
fn waits_for_edit(held: &Dir, mut command: std::process::Command) -> bool {
    let edit = held.hold("edit");
    let mut git = command.start();
    eventually("it ends or waits", || !git.is_running() || !held.admits_edits());
    let waited = git.is_running();
    edit.release();
    git.ok();
    waited
}

#[test]
fn an_edit_during_a_switch_is_refused_or_survives() {
    let repo = repository();
    let gate = repo.gate("switch");
    repo.add_branch(1000, Some(&gate));
    let append = "for n in 1 3 5 7 9; do echo mine >> z/$n.txt; done";
    let switch = repo.interlock("git switch -q other").start();
    gate.reached();
    repo.wrap("edit", append).run().fails(75, "suspended");
    let patient = repo.queue(1, &mut repo.wrap("edit --wait 60", append));
    gate.open();
    switch.ok();
    patient.ok();
    assert_eq!(
        repo.sh("cat z/1.txt z/3.txt z/5.txt z/7.txt z/9.txt").ok(),
        "other\nmine\n".repeat(5).trim()
    );

    // The same overlap without the guard loses the edit, and Git does not notice.
    repo.git("checkout -q -- z");
    let switch = repo.sh("git switch -q main").start();
    gate.reached();
    repo.sh(append).ok();
    gate.open();
    switch.ok();
    assert_eq!(repo.read("z/1.txt"), "main\n");
}

#[test]
fn parallel_worktree_adds_all_succeed() {
    let origin = repository();
    origin.git("clone -q . ../clone");
    let repo = origin.home().at("clone");
    let adds: Vec<Running> = (0..16)
        .map(|n| {
            repo.interlock(&format!("git worktree add -q -b b{n} ../w{n} origin/main")).start()
        })
        .collect();
    adds.into_iter().for_each(|add| drop(add.ok()));
    assert_eq!(repo.git("config --get-regexp '^branch.b.*merge'").lines().count(), 16);
}

#[test]
fn config_writers_queue_across_worktrees_and_suspend_nobody() {
    let repo = repository();
    repo.git("worktree add -q ../w");
    let gate = repo.gate("hook");
    repo.script(".git/hooks/post-checkout", &gate.to_string());
    let add = repo.interlock("git worktree add -q ../slow").start();
    gate.reached();
    let linked = repo.home().at("w");
    linked.set("interlock.wait", "0");
    for writer in
        ["config a.b c", "branch x", "remote add o u", "config -f ../repo/.git/config a.b c"]
    {
        linked.interlock(&format!("git {writer}")).run().fails(75, "timeout");
    }
    linked.interlock("git commit -q --allow-empty -m free").ok();
    assert!(repo.admits_edits() && linked.admits_edits());
    gate.open();
    add.ok();
}

#[test]
fn index_writers_queue_and_suspend_nobody() {
    let repo = repository();
    let gate = repo.gate("filter");
    repo.write(".git/info/attributes", "slow filter=stop\n");
    repo.set("filter.stop.clean", &format!("test -e ~/passed || {gate}; touch ~/passed; cat"));
    repo.sh("touch slow quick").ok();
    let slow = repo.interlock("git add slow").start();
    gate.reached();
    assert!(repo.has(".git/index.lock"));
    let quick = repo.queue(1, &mut repo.interlock("git add quick"));
    assert!(repo.admits_edits() && !repo.is_free());
    gate.open();
    slow.ok();
    quick.ok();
    assert_eq!((repo.git("ls-files").as_str(), repo.epoch()), ("a.txt\nquick\nslow", 0));
}

#[test]
fn diffs_never_write_the_index() {
    let repo = repository();
    repo.git("tag -am v1 v1");
    repo.set("alias.changes", "!git diff --stat | cat");
    let index = || repo.sh("stat -c '%i %y' .git/index").ok();
    for (day, read) in
        (1..).zip(["diff", "diff --name-only HEAD", "diff --quiet", "describe --dirty", "changes"])
    {
        repo.sh(&format!("touch -d 2001-01-0{day} a.txt")).ok();
        let before = index();
        let guarded = repo.interlock(&format!("git {read}")).ok();
        assert_eq!(index(), before, "{read}");
        assert_eq!(guarded, repo.git(read));
        assert_ne!(index(), before, "plain `git {read}` was expected to refresh the index");
    }
}

#[test]
fn a_status_refreshes_the_index_unless_a_writer_is_around() {
    let repo = repository();
    repo.set("core.untrackedCache", "true");
    repo.set("alias.st", "status -s");
    let is_fresh = || repo.sh("git diff-files --quiet").run().code() == Some(0);
    for (day, status) in (1..).zip(["status", "st", "-C .git/.. status --porcelain"]) {
        repo.sh(&format!("touch -d 2001-01-0{day} a.txt")).ok();
        let bulk = repo.hold("bulk");
        repo.interlock(&format!("git {status}")).ok();
        repo.interlock("git --no-optional-locks status").ok();
        assert!(!is_fresh());
        bulk.release();
        repo.interlock(&format!("git {status}")).ok();
        assert!(is_fresh(), "{status}");
    }
    repo.sh("grep -q UNTR .git/index && test -z \"$(ls .git/interlock/indexes)\"").ok();
}

#[test]
fn a_writer_overtakes_a_status_and_its_index_stands() {
    let repo = repository();
    let gate = repo.gate("status");
    repo.sh("touch -d 2001-01-01 a.txt && touch new").ok();
    // Git runs this hook when it has written the refreshed index.
    repo.script(".git/hooks/post-index-change", &format!("test -e ~/passed || {gate}"));
    let status = repo.interlock("git status").start();
    gate.reached();
    repo.home().write("passed", "");
    repo.set("interlock.wait", "0");
    repo.interlock("git add new").ok();
    gate.open();
    status.ok();
    assert_eq!(repo.changes(), "A  new");
}

#[test]
fn adds_beside_a_loop_of_reads_never_fail() {
    let repo = repository();
    let reader = repo.sh("until test -e ~/done; do touch a.txt; interlock git status && interlock git diff || exit; done").start();
    let writers = ["x", "y"].map(|name| {
        repo.sh(&format!(
            "for n in $(seq 50); do echo $n > ~/{name}; mv ~/{name} .; interlock git add {name} || exit; done"
        ))
        .start()
    });
    writers.into_iter().for_each(|writer| drop(writer.ok()));
    repo.home().write("done", "");
    reader.ok();
}

#[test]
fn reads_and_network_commands_run_during_a_bulk_change() {
    let repo = repository();
    repo.sh("git init -q --bare ../origin && git remote add origin ../origin && git config alias.lg '!git log | head'").ok();
    let _bulk = repo.hold("bulk");
    for command in [
        "status",
        "log",
        "diff",
        "lg",
        "hash-object -w a.txt",
        "push -q origin main",
        "fetch",
        "branch",
        "config user.name",
    ] {
        repo.interlock(&format!("git {command}")).ok();
    }
}

#[test]
fn the_tree_is_found_however_the_command_line_names_it() {
    let repo = repository();
    let home = repo.home();
    repo.mkdir("sub");
    repo.set("alias.Nuke", "-c a.b=c wipe --har");
    repo.set("alias.wipe", "reset");
    repo.set("alias.script", "!touch a.txt");
    home.script("bin/git-custom", "true");
    home.sh("git clone -q --bare repo dotfiles && git --git-dir dotfiles config core.bare false")
        .ok();
    for line in [
        "interlock git -C repo -C sub reset --hard",
        "interlock -C repo/sub git nuke",
        "interlock -C repo git script",
        "interlock -C repo git custom",
        "interlock -C repo git -c alias.x=stash x",
        "interlock -C repo git -c help.autocorrect=immediate resett --hard",
        "interlock git --git-dir=repo/.git --work-tree repo reset --hard",
        "GIT_DIR=repo/.git GIT_WORK_TREE=repo interlock git reset --hard",
        "cd repo && GIT_DIR=../dotfiles interlock git reset --hard",
        "git -C dotfiles config core.worktree ~/repo && interlock git --git-dir dotfiles reset --hard",
    ] {
        assert!(waits_for_edit(&repo, home.sh(line)), "{line}");
    }
}

#[test]
fn a_program_beats_an_alias_and_a_setting_frees_a_tool() {
    let repo = repository();
    repo.set("alias.custom", "log");
    assert!(!waits_for_edit(&repo, repo.interlock("git custom")));
    repo.home().script("bin/git-custom", "true");
    assert!(waits_for_edit(&repo, repo.interlock("git custom")));
    repo.set("interlock.unguarded", "custom");
    assert!(!waits_for_edit(&repo, repo.interlock("git custom")));
}

#[test]
fn removing_or_moving_a_worktree_waits_for_its_edits() {
    for (command, from) in [
        ("remove ../w", "."),
        ("remove w", "."),
        ("move ../../w ../../moved", "sub"),
        ("remove ../link", "."),
    ] {
        let repo = repository();
        repo.sh("git worktree add -q ../w && ln -s w ../link && mkdir sub w").ok();
        let _own_edit = repo.hold("edit");
        assert!(
            waits_for_edit(
                &repo.home().at("w"),
                repo.at(from).interlock(&format!("git worktree {command}"))
            ),
            "{command}"
        );
        assert!(!repo.home().has("w"));
    }
}

#[test]
fn an_edit_cannot_vanish_in_a_hook_that_stashes() {
    let repo = repository();
    let (nested, gate) = (repo.init("nested"), repo.gate("hook"));
    repo.sh("git worktree add -q ../w && mkdir ~/hooks && git config core.hooksPath ~/hooks").ok();
    repo.home().script("hooks/pre-commit", &format!("git stash -q; {gate}; git reset -q --hard"));
    let commit = repo.interlock("git commit -q --allow-empty -m hooked").start();
    gate.reached();
    repo.wrap("edit", "echo lost > a.txt").run().fails(75, "suspended");
    let edit = repo.queue(1, &mut repo.wrap("edit --wait 60", "echo kept > a.txt"));
    assert!(nested.is_free());
    repo.home().at("w").interlock("git switch -qc elsewhere main").ok();
    gate.open();
    commit.ok();
    edit.ok();
    assert_eq!(repo.read("a.txt"), "kept\n");
    assert!(!waits_for_edit(&repo, repo.interlock("git commit --no-verify -qam quick")));
}

#[test]
fn git_reaches_only_the_inner_checkouts_that_it_can_touch() {
    let outer = repository();
    outer.home().init("library");
    outer.sh("git submodule -q add ../library 'sub module' && git commit -qm sub").ok();
    let (submodule, project) = (outer.at("sub module"), outer.init("projects/one"));
    for command in ["reset -q --hard --recurse-submodules", "submodule update"] {
        assert!(
            waits_for_edit(&submodule, outer.interlock(&format!("git {command}"))),
            "{command}"
        );
        assert!(!waits_for_edit(&project, outer.interlock(&format!("git {command}"))), "{command}");
    }
    assert!(!waits_for_edit(&project, outer.interlock("git clean -fdq")));
    outer.sh("touch projects/list && git add projects/list").ok();
    assert!(waits_for_edit(&project, outer.interlock("git mv projects work")));
    assert!(waits_for_edit(&outer.at("work/one"), outer.interlock("git clean -ffdq")));
    assert!(!outer.has("work/one"));
}

#[test]
fn a_command_is_classified_again_after_a_wait() {
    let repo = repository();
    let (bulk, gate) = (repo.hold("bulk"), repo.gate("hook"));
    let commit = repo.queue(1, &mut repo.interlock("git commit -q --allow-empty -m late"));
    repo.script(".git/hooks/pre-commit", &gate.to_string());
    bulk.release();
    gate.reached();
    assert!(!repo.admits_edits());
    gate.open();
    commit.ok();
}

#[test]
fn a_writer_does_not_hold_while_it_waits_for_its_input() {
    let repo = repository();
    repo.write("a.txt", "two\n");
    // The first write outgrows the pipe, so it returns only once `apply` has started to read.
    let upstream =
        "yes '' | head -c 3000000; interlock git stash -q && interlock git stash show -p";
    repo.set("interlock.wait", "10");
    repo.sh(&format!("({upstream}) | interlock git apply")).ok();
    assert_eq!(repo.read("a.txt"), "two\n");
}

#[test]
fn a_writer_does_not_wait_for_the_reader_of_its_output() {
    let repo = repository();
    (0..1000).for_each(|n| repo.write(&format!("{n:0200}"), ""));
    repo.set("interlock.wait", "10");
    repo.sh("interlock git add -v . | { read -r _; interlock git commit -qm all && cat; }").ok();
    assert_eq!(repo.git("ls-tree HEAD").lines().count(), 1001);
}
