//! Which commits the target gets.

use super::landing::land_together;
use super::{STRATEGIES, pausing};
use crate::support::{Dir, Run as _, project, repository};

const LINEAR: [&str; 2] = ["squash", "rebase"];

/// A worker `w` with commits of two authors and an uncommitted file, behind a target that has moved.
fn diverged() -> Dir {
    let repo = project();
    repo.work(
        "w",
        "sed -i s/1/one/ f; git commit -qam 'Spell one' -m Why. --author 'Ann <ann@example.com>' --date @1000000000
         git commit -q --allow-empty -m Mark --author 'Ann <ann@example.com>'
         sed -i s/3/three/ f; git commit -qam 'Spell three' -m 'Signed-off-by: Bo <bo@example.com>' --author 'Bo <bo@example.com>'
         touch rest",
    );
    repo.sh("sed -i s/9/nine/ f && git commit -qam theirs").ok();
    repo
}

#[test]
fn a_squash_is_one_commit_with_all_messages_and_authors() {
    let repo = diverged();
    let (before, landing) = (repo.tip(), repo.json("land w --strategy squash"));
    assert!(landing["commit"] == repo.tip() && landing["strategy"] == "squash", "{landing}");
    assert_eq!(repo.git("log -1 --format='%P %an %at'"), format!("{before} Ann 1000000000"));
    let trailers = format!(
        "Signed-off-by: Bo <bo@example.com>\nCo-authored-by: Bo <bo@example.com>\n{}",
        repo.git("log -1 --format='Co-authored-by: %cn <%ce>'")
    );
    assert_eq!(
        repo.git("log -1 --format=%B"),
        format!("Spell one\n\nWhy.\n\n* Mark\n\n* Spell three\n\n{trailers}")
    );
    assert_eq!((repo.squeezed("f"), repo.has("rest")), ("one2three45678nine".into(), true));
    assert_eq!(repo.git("branch"), "* main");
    let again = repo.json("land w");
    assert!(again["commit"] == repo.tip() && again["new"] == false, "{again}");

    let repo = diverged();
    repo.interlock("land w --strategy squash -m Chosen").ok();
    assert!(repo.git("log -1 --format=%B").starts_with("Chosen\n\nSigned-off-by"));
}

#[test]
fn a_rebase_keeps_each_commit_and_can_be_shown_and_undone_as_a_whole() {
    let repo = diverged();
    let before = repo.tip();
    repo.set("interlock.landStrategy", "rebase");
    repo.interlock("land w").ok();
    assert_eq!(repo.git("log -4 --format=%s"), "Work of w\nSpell three\nMark\nSpell one");
    assert_eq!(
        repo.git("log -1 --format='%P %an %at %b' main~3"),
        format!("{before} Ann 1000000000 Why.")
    );
    assert_eq!([repo.squeezed("main~3:f"), repo.git("branch")], ["one2345678nine", "* main"]);
    assert_eq!(
        repo.interlock("worker diff w --stat").ok(),
        "f     +2 -2\nrest  +0 -0\n2 files +2 -2"
    );
    repo.interlock("undo w").ok();
    assert_eq!(repo.tip(), before);
}

#[test]
fn commits_that_fit_stay_as_they_are_and_new_ones_are_signed() {
    for strategy in STRATEGIES {
        let repo = repository();
        repo.sh("ssh-keygen -qt ed25519 -N '' -f ~/key && echo \"* $(cat ~/key.pub)\" > ~/signers")
            .ok();
        repo.sh("git config gpg.format ssh; git config user.signingKey ~/key; git config gpg.ssh.allowedSignersFile ~/signers").ok();
        repo.set("commit.gpgSign", "true");
        let first = repo.tip();
        let own = repo.work("a", "touch a; git add a; git commit -qm a").git("rev-parse HEAD");
        repo.work("b", "touch b");
        repo.interlock(&format!("land a --strategy {strategy}")).ok();
        assert_eq!(repo.tip() == own, strategy != "merge");
        let second = repo.interlock(&format!("land b --strategy {strategy}")).run();
        if strategy == "ff-only" {
            assert!(
                second.fails(73, "conflict").contains("--strategy rebase") && repo.tip() == own
            );
            repo.interlock("land b --strategy rebase").ok();
        }
        let marks = repo.git(&format!("log --format=%G? {first}.."));
        assert!(repo.has("b") && marks.lines().all(|mark| mark == "G"), "{strategy}: {marks}");
    }
}

#[test]
fn where_git_forbids_merges_the_default_makes_none() {
    let repo = diverged();
    repo.set("merge.ff", "only");
    assert_eq!((&repo.json("land w")["strategy"], repo.merges()), (&"rebase".into(), 0));
    repo.set("interlock.landStrategy", "octopus");
    assert!(repo.wrap("run", "true").run().fails(65, "invalid").contains("ff-only"));
}

#[test]
fn a_batch_shares_a_check_and_is_split_with_each_strategy() {
    for strategy in STRATEGIES {
        let repo = repository();
        repo.set("interlock.landStrategy", strategy);
        let names = ["a", "b", "c", "d", "x"];
        for (place, name) in names.iter().enumerate() {
            // Only a stack can be fast-forwarded one after the other.
            let below = place.checked_sub(1).filter(|_| strategy == "ff-only");
            let start = below
                .map_or("true".into(), |below| format!("git merge -q interlock/{}", names[below]));
            repo.work(name, &format!("{start}; touch {name}; git add .; git commit -qm {name}"));
        }
        let check = "echo ? | tr -d ' ' >> ~/checks; test ! -e x";
        let landers = land_together(&repo, &repo.gate("gate"), &names, check);
        let codes: Vec<_> =
            landers.into_iter().map(|lander| lander.finish().code().unwrap()).collect();
        assert_eq!(
            (codes, repo.noted("checks")),
            (vec![0, 0, 0, 0, 1], "a abcdx abc abcdx abcd abcdx".into())
        );
        assert_eq!(repo.git("log --no-merges --format=%s").lines().count(), 5, "{strategy}");
        assert_eq!(repo.merges(), if strategy == "merge" { 4 } else { 0 });
    }
}

#[test]
fn a_leader_waits_for_a_lander_that_is_still_committing() {
    let repo = repository();
    ["a", "b"].iter().for_each(|name| _ = repo.work(name, &format!("touch {name}")));
    repo.set("interlock.check", "echo ? | tr -d ' ' >> ~/checks");
    let (gate, pause) = (repo.gate("gate"), repo.gate("pause"));
    let late = pausing(&mut repo.interlock("land b"), "land-enter", &gate).start();
    gate.reached();
    let leader = pausing(&mut repo.interlock("land a"), "land-gather", &pause).start();
    pause.reached();
    gate.open();
    repo.until_lockers(2);
    pause.open();
    [leader, late].into_iter().for_each(|lander| _ = lander.ok());
    assert_eq!(repo.noted("checks"), "ab");
}

#[test]
fn a_conflict_that_a_merge_has_resolved_lands_in_a_line() {
    for strategy in LINEAR {
        let repo = project();
        repo.set("interlock.landStrategy", strategy);
        repo.work(
            "w",
            "touch new; git add .; git commit -qm new; sed -i s/5/mine/ f; git commit -qam mine",
        );
        repo.sh("sed -i s/5/theirs/ f && git commit -qam theirs").ok();
        repo.interlock("land w").run().fails(73, "conflict");
        repo.wrap("run --resume w --land", "seq 9 | sed s/5/both/ > f").ok();
        assert_eq!(
            (repo.squeezed("f"), repo.merges(), repo.git("branch")),
            ("1234both6789".into(), 0, "* main".into())
        );
        let expected =
            if strategy == "rebase" { "mine\nnew\ntheirs" } else { "new\ntheirs\nsecond" };
        assert_eq!(repo.git("log -3 --format=%s"), expected);
    }
}

#[test]
fn work_that_somebody_has_squashed_counts_as_landed_whatever_came_after() {
    for later in ["true", "sed -i s/mine/later/ f", "git rm -q new"] {
        let repo = project();
        for name in ["landed", "removed"] {
            repo.work(name, "sed -i s/5/mine/ f; git commit -qam one; echo new > new; git add .; git commit -qm two");
        }
        repo.sh("git merge -q --squash interlock/landed && git commit -qm 'Both (#12)'").ok();
        let squash = repo.tip();
        repo.sh(&format!("{later}; git commit -qam later --allow-empty")).ok();
        let (before, landing) = (repo.tip(), repo.json("land landed"));
        assert!(landing["new"] == false && landing["commit"] == squash, "{later}: {landing}");
        assert_eq!(repo.interlock("worker remove --all").ok(), "removed removed");
        assert_eq!((repo.tip(), repo.git("branch")), (before, "* main".into()));
    }
}

#[test]
fn only_what_is_new_since_a_squash_lands() {
    let repo = project();
    let tree = repo.work("w", "sed -i s/5/first/ f; git commit -qam first");
    repo.sh("git merge -q --squash interlock/w && git commit -qm squashed").ok();
    tree.sh("sed -i s/first/second/ f; git commit -qam second").ok();
    repo.interlock("worker remove w").run().fails(77, "in_use");
    repo.interlock("land w --strategy squash").ok();
    assert_eq!([repo.squeezed("f"), repo.git("log -1 --format=%B")], ["1234second6789", "second"]);
}

#[test]
fn a_killed_squash_is_found_again_after_others_have_changed_its_lines() {
    for strategy in LINEAR {
        let repo = diverged();
        repo.set("interlock.landStrategy", strategy);
        repo.interlock("land w").env("INTERLOCK_FAULT", "kill land-verdict#1").run();
        let landed = repo.tip();
        repo.sh("sed -i s/one/uno/ f; git commit -qam later").ok();
        assert_eq!(repo.json("land w")["commit"], landed);
        assert_eq!([repo.git("rev-parse main^"), repo.git("branch")], [landed, "* main".into()]);
        assert!(repo.interlock("worker diff w --stat").ok().ends_with("2 files +2 -2"));
    }
}

#[test]
fn two_insertions_at_one_place_are_both_kept_on_request_and_behind_a_check() {
    for strategy in ["merge", "squash", "rebase"] {
        let repo = project();
        repo.set("interlock.landStrategy", strategy);
        for (name, script) in [("a", "4a a\\\\nend"), ("b", "4a b\\\\nend"), ("c", "4c c")] {
            repo.work(name, &format!("sed -i \"{script}\" f"));
        }
        repo.interlock("land a").ok();
        repo.set("interlock.landKeepBoth", "true");
        repo.interlock("land b").run().fails(73, "conflict");
        repo.set("interlock.landKeepBoth", "false");
        repo.interlock("land b --keep-both").run().fails(2, "usage");
        repo.interlock("land b --check true").run().fails(73, "conflict");
        repo.interlock("land b --keep-both --check false").run().fails(1, "check_failed");
        let said = repo.interlock("land b --keep-both --check 'grep -q b f'").ok();
        assert!(said.ends_with("checked; kept both sides in f"), "{said}");
        assert_eq!(
            [repo.squeezed("f"), repo.git("branch --list '*/b'")],
            ["1234aendbend56789", ""]
        );
        repo.interlock("land c --keep-both --check true").run().fails(73, "conflict");
    }
}

#[test]
fn keeping_both_sides_solves_nothing_beside_another_kind_of_conflict() {
    for other in [["echo mine > g", "echo theirs > g"], ["git rm -q a.txt", "echo more >> a.txt"]] {
        let repo = project();
        repo.work("w", &format!("echo mine >> f; {}", other[0]));
        repo.sh(&format!("echo theirs >> f; {}; git add .; git commit -qm theirs", other[1])).ok();
        repo.interlock("land w --keep-both --check true").run().fails(73, "conflict");
    }
}

#[test]
fn a_merge_driver_resolves_for_a_landing() {
    let repo = project();
    repo.work("w", "sed -i s/5/mine/ f");
    repo.sh(
        "sed -i s/5/theirs/ f; git commit -qam theirs; echo 'f merge=both' > .git/info/attributes",
    )
    .ok();
    repo.set("merge.both.driver", "git merge-file --union %A %O %B");
    repo.interlock("land w --strategy rebase").ok();
    assert_eq!(repo.squeezed("f"), "1234theirsmine6789");
}

#[test]
fn a_name_and_a_message_survive_other_encodings() {
    let repo = project();
    repo.work("w", "touch new; git add .; git commit -qm 'Größe' --author 'Zoë <z@example.com>'");
    repo.git("commit -q --allow-empty -m theirs");
    repo.set("i18n.logOutputEncoding", "ISO-8859-1");
    repo.interlock("land w --strategy rebase").ok();
    assert_eq!(repo.git("log -1 --encoding=UTF-8 --format='%an %s'"), "Zoë Größe");
}
