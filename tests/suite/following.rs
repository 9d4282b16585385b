//! Ownership follows the work wherever it goes, and one selection serves every command.

use crate::support::*;

/// Ann has changed line 1 of `f`, and Bob line 9.
fn apart() -> Dir {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "9", "B");
    repo
}

/// Commits Bob's lines and then Ann's, and returns the file after each commit.
#[track_caller]
fn commits(repo: &Dir, path: &str) -> [String; 2] {
    ["bob", "ann"].map(|actor| {
        repo.by(actor, "commit -m mine").ok();
        repo.squeezed(&format!("HEAD:{path}"))
    })
}

const BOTH: [&str; 2] = ["12345678B", "A2345678B"];

/// Each actor with its files, as `status` has them.
fn owners(repo: &Dir) -> String {
    let status = repo.json("status");
    let actors = status["actors"].as_array().unwrap().iter();
    let lines = actors.map(|one| format!("{} {}", one["actor"], one["files"]));
    let lines: Vec<String> = lines.chain([format!("unowned {}", status["unowned"])]).collect();
    lines.join("; ").replace(['"', '[', ']'], "").trim_end_matches("; unowned ").into()
}

#[test]
fn a_moved_file_keeps_its_owners_and_the_move_is_committed_first() {
    for (mv, discard) in
        [("git mv f g", "git reset --hard"), ("edit --path f --path g -- mv f g", "git clean -f")]
    {
        let repo = apart();
        repo.by("bob", mv).ok();
        assert!(repo.by("bob", discard).run().fails(77, "owned").contains("ann (g)"));
        let refusal = repo.by("ann", "commit -m mine").run().fails(73, "conflict");
        assert!(refusal.contains("your change of g is in a file that bob has moved"), "{refusal}");
        assert_eq!(commits(&repo, "g"), BOTH, "{mv}");
        assert_eq!(repo.changes(), "");
    }
}

#[test]
fn a_file_that_is_moved_and_edited_at_once_keeps_its_owners_if_it_is_still_alike() {
    let repo = apart();
    repo.by("bob", "edit --path . -- sh -c 'sed s/5/C/ f > g && rm f'").ok();
    assert_eq!(commits(&repo, "g"), ["1234C678B", "A234C678B"]);

    let repo = apart();
    repo.by("bob", "edit --path . -- sh -c 'echo other > g && rm f'").ok();
    assert_eq!(owners(&repo), "bob f,g");
}

#[test]
fn a_move_that_nothing_recorded_is_noticed_and_a_move_back_leaves_no_trace() {
    let repo = apart();
    repo.sh("mv f g").ok();
    assert!(repo.by("bob", "git clean -f").run().fails(77, "owned").contains("ann (g)"));
    repo.replace_as("bob", "g", "5", "C");
    assert_eq!(owners(&repo), "ann g; bob g; unowned f,g");
    repo.by("bob", "edit --path f --path g -- mv g f").ok();
    assert_eq!(commits(&repo, "f"), ["1234C678B", "A234C678B"]);
}

#[test]
fn a_stash_gives_the_lines_back_to_their_authors() {
    let upstream = "sed -i s/5/U/ f && git commit -qam upstream";
    for git in ["interlock git", "git"] {
        for (between, expected) in [("true", BOTH), (upstream, ["1234U678B", "A234U678B"])] {
            let repo = apart();
            let collect = "interlock status && interlock gc";
            repo.sh(&format!("{git} stash -q && {between} && {collect} && {git} stash pop -q"))
                .ok();
            assert_eq!(commits(&repo, "f"), expected, "{git}, {between}");
        }
    }
}

#[test]
fn an_autostash_does_so_too_even_across_a_conflict() {
    for (conflict, end) in [
        ("true", "true"),
        (
            "echo ours > a.txt",
            "git checkout -q --theirs a.txt && git add a.txt && GIT_EDITOR=: interlock git rebase --continue",
        ),
    ] {
        for actor in ["", "cy"] {
            let repo = project();
            repo.sh(
                "git switch -qc up && sed -i s/5/U/ f && echo up > a.txt && git commit -qam up",
            )
            .ok();
            repo.sh(&format!(
                "git switch -q main && {conflict} && git commit -q --allow-empty -am ours"
            ))
            .ok();
            repo.replace_as("ann", "f", "1", "A");
            repo.replace_as("bob", "f", "9", "B");
            let script = format!("interlock git rebase --autostash up; interlock status; {end}");
            // A named actor may not leave others' lines in an autostash, unless it is forced.
            let force = if conflict == "true" { "" } else { "1" };
            repo.sh(&script).env("INTERLOCK_ACTOR", actor).env("INTERLOCK_FORCE", force).ok();
            assert_eq!(commits(&repo, "f"), ["1234U678B", "A234U678B"], "{actor}: {conflict}");
        }
    }
}

#[test]
fn a_restore_and_an_undo_bring_the_owners_back_with_the_lines() {
    let repo = apart();
    let id = repo.interlock("checkpoint save").ok();
    for turn in 0..40 {
        repo.edit_as("cy", "f", &format!("echo {turn} > f"));
    }
    repo.interlock("gc").ok();
    repo.interlock(&format!("checkpoint restore {id}")).ok();
    assert_eq!(commits(&repo, "f"), BOTH);

    for (actor, discard) in
        [("", "git reset -q --hard"), ("cy", "edit --path f -- sed -i /[AB]/d f")]
    {
        let repo = apart();
        repo.by(actor, discard).ok();
        repo.replace_as("di", "f", "5", "D");
        repo.by(actor, "undo").ok();
        assert_eq!(commits(&repo, "f"), BOTH, "{discard}");
    }
}

#[test]
fn commits_that_are_reset_softly_go_back_to_their_authors() {
    let repo = apart();
    commits(&repo, "f");
    repo.interlock("gc").ok();
    repo.git("reset -q --soft HEAD~2");
    assert_eq!(commits(&repo, "f"), BOTH);
}

#[test]
fn ownership_survives_the_pruning_of_the_commit_that_it_began_on() {
    let repo = apart();
    owners(&repo);
    repo.home().write("next", "1\n2\n3\n4\nU\n6\n7\n8\n9\n");
    let script = "git update-index --cacheinfo 100644,$(git hash-object -w ../next),f && git commit -q --amend -m new \
        && sed -i s/5/U/ f && git reflog expire --expire=now --all && git prune";
    repo.sh(script).ok();
    assert_eq!(commits(&repo, "f"), ["1234U678B", "A234U678B"]);
}

#[test]
fn what_was_staged_and_then_changed_again_is_still_its_authors() {
    for later in ["sed -i s/A/X/ f", "sed -i /A/d f", "git show HEAD:f > f", "rm f"] {
        let repo = project();
        repo.edit_as("ann", "f", "echo A >> f");
        repo.git("add f");
        repo.edit_as("ann", "f", later);
        repo.edit_as("bob", "a.txt", "echo bob > a.txt");
        repo.by("bob", "git add a.txt").ok();
        repo.by("bob", "git commit -qm mine").ok();
        assert_eq!(
            ["HEAD:f", ":f"].map(|name| repo.squeezed(name)),
            ["123456789", "123456789A"],
            "{later}"
        );
    }
}

#[test]
fn unowned_lines_between_anothers_are_committed_once_and_in_order() {
    let repo = project();
    for turn in ["1", "2"] {
        repo.edit_as("ann", "f", &format!("echo A{turn} >> f"));
        repo.sh(&format!("echo U{turn} >> f")).ok();
    }
    for _ in 0..3 {
        repo.by("bob", "git add -A").ok();
        repo.by("bob", "git commit -qm sweep").run();
        assert_eq!(["HEAD:f", ":f"].map(|name| repo.squeezed(name)), ["123456789U1U2"; 2]);
    }
    repo.by("ann", "commit -m mine").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "123456789A1U1A2U2");
}

#[test]
fn every_command_names_the_line_that_it_cannot_take() {
    let why = "rewrites lines that ann has changed and not committed";
    for (command, taken) in
        [("git add -A", ":f"), ("git commit -qam mine", "HEAD:f"), ("git stash -q", "stash:f")]
    {
        let repo = apart();
        repo.replace_as("bob", "f", "A", "X");
        let refusal = repo.by("bob", "commit -m mine").run().fails(73, "conflict");
        assert!(refusal.contains(&format!("your change of f (line 1) {why}")), "{refusal}");
        let outcome = repo.by("bob", command).run();
        outcome.ok();
        let notice = format!("left out your change of f (line 1) too: it {why}");
        assert!(
            outcome.stderr.contains(&notice) && outcome.stderr.contains("after ann has"),
            "{outcome:?}"
        );
        assert_eq!(repo.squeezed(taken), "12345678B", "{command}");
        assert!(repo.squeezed("f").starts_with('X'));
    }
}

#[test]
fn two_actors_who_have_rewritten_each_others_lines_can_follow_the_hint() {
    let repo = apart();
    repo.replace_as("bob", "f", "A", "X");
    repo.replace_as("ann", "f", "B", "Y");
    let refusal = repo.by("bob", "commit -m mine").run().fails(73, "conflict");
    assert!(refusal.contains("`interlock git add f`"), "{refusal}");
    repo.by("bob", "git add f").ok();
    repo.by("bob", "git commit -qm first").ok();
    for actor in ["ann", "bob"] {
        repo.by(actor, "commit -m mine").ok();
    }
    assert_eq!((repo.squeezed("HEAD:f"), repo.changes()), ("X2345678Y".into(), String::new()));
}

#[test]
fn stashed_lines_come_back_beside_what_others_have_written_since() {
    let repo = project();
    repo.edit_as("ann", "f", "echo A >> f");
    repo.edit_as("bob", "f", "echo B >> f");
    repo.by("bob", "git stash push -m 'my note'").ok();
    assert_eq!(repo.git("stash list"), "stash@{0}: On main: my note");
    repo.edit_as("ann", "f", "echo C >> f");
    repo.by("bob", "git stash pop --index").run().fails(77, "owned");
    repo.by("bob", "git stash pop").ok();
    assert_eq!((repo.git("stash list"), repo.changes()), (String::new(), " M f".into()));
    let [bobs, both] = commits(&repo, "f");
    assert_eq!(bobs, "123456789B");
    assert!(["123456789ABC", "123456789ACB"].contains(&&*both), "{both}");
}

#[test]
fn a_pop_that_overlaps_or_fails_leaves_the_file_and_the_stash() {
    for (actor, path, script) in
        [("ann", "f", "sed -i s/9/C/ f"), ("", "a.txt", "echo in the way > a.txt")]
    {
        let repo = apart();
        repo.edit_as("bob", "a.txt", "echo bob > a.txt");
        repo.by("bob", "git stash -q").ok();
        repo.edit_as(actor, path, script);
        let before = (repo.snapshot(), repo.git("stash list"));
        assert_ne!(repo.by("bob", "git stash pop").run().code(), Some(0));
        assert_eq!((repo.snapshot(), repo.git("stash list")), before, "{script}");
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_stash_or_a_pop_that_is_killed_at_any_step_loses_no_line() {
    for command in ["git stash -q", "git stash pop -q"] {
        for step in crate::support::share_of(1..) {
            let repo = apart();
            if command.contains("pop") {
                repo.by("bob", "git stash -q").ok();
            }
            let outcome =
                repo.by("bob", command).env("INTERLOCK_FAULT", format!("kill {step}")).run();
            repo.interlock("recover").ok();
            let (file, stashed) = (repo.squeezed("f"), repo.sh("git show stash:f").run().stdout);
            assert!(file.starts_with('A') && !stashed.contains('A'), "{command}, step {step}");
            assert!(file.ends_with('B') || stashed.contains('B'), "{command}, step {step}");
            if outcome.code() == Some(0) {
                assert!(step > 10);
                break;
            }
        }
    }
}

#[test]
fn a_worker_inherits_nothing_from_an_earlier_one_of_its_name() {
    let repo = project();
    repo.interlock("run --name job -- interlock edit --path new -- sh -c 'echo landed > new'").ok();
    repo.interlock("land job").ok();
    let again = repo.interlock("run --name job -- sh -c 'interlock undo; cat new'").run();
    assert!(
        again.stderr.contains("job has no operation to undo") && again.stdout == "landed\n",
        "{again:?}"
    );

    repo.interlock("run --in-place --name here -- interlock edit --path f -- sed -i s/1/A/ f").ok();
    assert_eq!(owners(&repo), "here f");
    repo.interlock("run --in-place --name here -- interlock undo").run().fails(65, "invalid");
    assert_eq!((repo.squeezed("f"), owners(&repo)), ("A23456789".into(), "unowned f".into()));
    assert!(!repo.interlock("history").ok().contains("start"));
}

#[test]
fn a_damaged_or_missing_table_is_made_anew_from_the_log() {
    for damage in ["truncate -s 30", "rm"] {
        let repo = apart();
        owners(&repo);
        repo.sh(&format!("{damage} .git/interlock/owners/table")).ok();
        assert_eq!(commits(&repo, "f"), BOTH);
    }
}

#[cfg(debug_assertions)]
#[test]
fn a_question_that_is_overtaken_stores_nothing_wrong() {
    let repo = apart();
    let gate = repo.gate("asking");
    // It has read the table and the log, and is about to read the file.
    let slow =
        repo.interlock("status").env("INTERLOCK_FAULT", format!("run open#1 {gate}")).start();
    gate.reached();
    repo.replace_as("cy", "f", "5", "C");
    repo.by("cy", "commit -m mine").ok();
    repo.replace_as("cy", "f", "3", "D");
    owners(&repo);
    repo.set("interlock.wait", "0");
    repo.interlock("gc").run().fails(75, "timeout");
    gate.open();
    slow.ok();
    assert_eq!(owners(&repo), "ann f; bob f; cy f");
    assert_eq!(commits(&repo, "f"), ["1234C678B", "A234C678B"]);
}

#[test]
fn a_report_that_has_seen_an_old_head_stores_nothing() {
    let repo = apart();
    let (gate, git) = (repo.gate("asked"), repo.sh("command -v git").ok());
    repo.home()
        .mkdir("slow")
        .script("git", &format!("{git} \"$@\" || exit; case \"$*\" in *porcelain*) {gate};; esac"));
    let slow = repo.sh("PATH=$HOME/slow:$PATH interlock status").start();
    gate.reached();
    repo.by("bob", "commit -m mine").ok();
    repo.by("ann", "git add f").ok();
    let table = || repo.sh("cksum .git/interlock/owners/table").ok();
    let before = table();
    gate.open();
    slow.ok();
    assert_eq!(table(), before);
}

#[test]
fn writers_fold_in_passing_so_that_a_question_needs_no_old_version() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    for turn in 0..90 {
        repo.edit_as("bob", "f", &format!("sed -i '$s/.*/turn {turn}/' f"));
    }
    repo.edit_as("bob", "f", "sed -i '$s/.*/B/' f");
    repo.sh(
        "rm -r .git/interlock/kept $(grep -lE '^(9|turn [1-4]?[0-9])$' .git/interlock/content/*)",
    )
    .ok();
    assert_eq!(commits(&repo, "f"), BOTH);
}
