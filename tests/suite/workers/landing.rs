use super::{is_running, pausing};
use crate::support::{Dir, Gate, Run as _, Running, eventually, project, repository};

/// Lands all of them with `check`. The first leads alone, and the rest are waiting when it goes on.
pub(super) fn land_together(repo: &Dir, gate: &Gate, names: &[&str], check: &str) -> Vec<Running> {
    let land = |name: &str| {
        let mut command = repo.interlock(&format!("land {name} --check"));
        command.arg(check);
        command
    };
    let mut landers = vec![pausing(&mut land(names[0]), "land-verdict", gate).start()];
    gate.reached();
    for (position, name) in names.iter().enumerate().skip(1) {
        landers.push(repo.line_up(position + 1, &mut land(name)));
    }
    gate.open();
    landers
}

#[test]
fn it_lands_committed_and_uncommitted_work_as_a_merge_and_clears_away() {
    let repo = project();
    let tree = repo.work("w", "echo c > committed; git add .; git commit -qm mine; sed -i s/1/one/ f; rm a.txt; echo n > new; echo s > .env");
    repo.sh("sed -i s/9/nine/ f && git commit -qam theirs").ok();
    let before = repo.tip();
    let outcome = repo.interlock("land w").run();
    assert!(outcome.ok().ends_with(", unchecked") && outcome.stderr.is_empty(), "{outcome:?}");
    assert_eq!(
        (repo.git("rev-parse main^"), repo.squeezed("f"), repo.changes()),
        (before, "one2345678nine".into(), String::new())
    );
    assert_eq!(repo.git("ls-files"), ".gitignore\ncommitted\nf\nnew");
    assert_eq!(
        (repo.git("branch"), repo.git("worktree list").lines().count()),
        ("* main".into(), 1)
    );
    assert!(!tree.has("") && repo.home().sh("ls -A repo.workers").ok().is_empty());
    let again = repo.json("land w");
    assert!(
        again["commit"] == repo.tip() && again["new"] == false && again["worktree"].is_null(),
        "{again}"
    );
    assert_eq!(repo.merges(), 1);
}

#[test]
fn eight_that_arrive_at_once_all_land() {
    let repo = repository();
    let names: Vec<String> = (0..8).map(|number| format!("w{number}")).collect();
    names.iter().for_each(|name| _ = repo.work(name, &format!("echo x > {name}")));
    let landers: Vec<_> = names
        .iter()
        .map(|name| repo.interlock(&format!("land {name} --check 'test -f a.txt'")).start())
        .collect();
    for outcome in landers.into_iter().map(Running::finish) {
        assert!(
            outcome.ok().ends_with(", checked") && !outcome.stderr.contains("not removed"),
            "{outcome:?}"
        );
    }
    assert!(names.iter().all(|name| repo.has(name)) && repo.changes().is_empty());
    assert_eq!((repo.merges(), repo.git("branch --list interlock/*")), (8, String::new()));
}

#[test]
fn those_that_wait_share_one_check() {
    let repo = repository();
    repo.set("interlock.landBatch", "3");
    let names = ["a", "b", "c", "d", "e"];
    names.iter().for_each(|name| _ = repo.work(name, &format!("touch {name}")));
    let landers =
        land_together(&repo, &repo.gate("gate"), &names, "echo ? | tr -d ' ' >> ~/checks");
    landers.into_iter().for_each(|lander| _ = lander.ok());
    assert_eq!(repo.noted("checks"), "a abcd abcde");
}

#[test]
fn a_batch_is_split_until_only_the_guilty_stay_out() {
    let repo = project();
    let works = [
        ("first", "touch first"),
        ("breaks", "touch broken; sed -i s/1/B/ f"),
        ("meets-breaks", "sed -i s/1/M/ f"),
        ("left", "touch left; sed -i s/5/L/ f"),
        ("meets-left", "sed -i s/5/R/ f"),
        ("right", "touch right"),
        ("last", "touch last"),
    ];
    works.iter().for_each(|(name, script)| _ = repo.work(name, script));
    let check = "git rev-parse HEAD >> ~/checked; echo found $(ls); test ! -e broken && ! test -e left -a -e right";
    let landers = land_together(&repo, &repo.gate("gate"), &works.map(|work| work.0), check);
    let codes: Vec<_> = landers.into_iter().map(|lander| lander.finish().code().unwrap()).collect();
    assert_eq!(codes, [0, 1, 0, 0, 73, 1, 0]);
    assert_eq!(
        (repo.squeezed("f"), repo.merges(), repo.changes()),
        ("M234L6789".into(), 4, String::new())
    );
    assert!(
        repo.git("reflog --format=%H main")
            .lines()
            .rev()
            .skip(2)
            .all(|tip| repo.noted("checked").contains(tip))
    );
    assert!(repo.interlock("worker logs --check breaks").ok().contains("broken"));
    assert_eq!(repo.worker("right")["landing"], "check_failed");
    assert!(repo.worktree("right").has("right"));
}

#[test]
fn the_check_sees_the_merged_and_prepared_tree_and_nothing_of_an_earlier_check() {
    let repo = project();
    repo.sh("echo secret > .env; echo .env > .worktreeinclude; echo dirty > untracked").ok();
    repo.set("interlock.prepare", "mkdir -p build; touch build/prepared");
    repo.set("interlock.checkKeep", "/build/cache");
    let daemon = repo.gate("daemon");
    let litter = format!(
        "mkdir -p build/cache; touch junk build/junk build/cache/x; echo spoilt > f; ({daemon}) & echo $! > ~/pid"
    );
    repo.set(
        "interlock.check",
        &format!("echo $(find * .env -type f | sort) $(head -1 f) > ~/seen; {litter}"),
    );
    repo.work("a", "touch a");
    repo.work("b", "touch b build/private");
    repo.interlock("land a").ok();
    assert!(!is_running(&repo.noted("pid")));
    repo.interlock("land b").ok();
    assert_eq!(repo.noted("seen"), ".env a a.txt b build/cache/x build/prepared f 1");
    assert_eq!(repo.squeezed("main:f"), "123456789");
    repo.work("c", "touch c");
    repo.interlock("land c --check 'rm .git; false'").run().fails(1, "check_failed");
    repo.interlock("land c --check 'test -f c'").ok();
}

#[test]
fn a_check_that_hangs_is_stopped() {
    let repo = repository();
    repo.work("w", "touch new");
    repo.set("interlock.checkTimeout", "2s");
    let refusal = repo
        .interlock("land w --check 'echo $$ > ~/pid; exec sleep 600'")
        .run()
        .fails(1, "check_failed");
    assert!(
        refusal.contains("did not end within 2s") && !is_running(&repo.noted("pid")),
        "{refusal}"
    );
}

#[test]
fn a_target_that_moves_during_the_check_is_merged_and_checked_again() {
    for is_open in [true, false] {
        let repo = repository();
        let gate = repo.gate("gate");
        repo.work("w", "touch new");
        let lander =
            repo.interlock("land w --check").arg(format!("echo $(ls) >> ~/checks; {gate}")).start();
        gate.reached();
        repo.sh("touch other && git add . && git commit -qm other").ok();
        (!is_open).then(|| repo.git("switch -q --detach"));
        (0..2).for_each(|_| gate.open());
        lander.ok();
        assert_eq!(repo.noted("checks"), "a.txt new a.txt new other");
        assert_eq!(
            (repo.git("ls-tree --name-only main"), repo.changes()),
            ("a.txt\nnew\nother".into(), String::new())
        );
    }
}

#[test]
fn a_conflict_is_resumed_in_the_same_worktree_with_the_conflicts_listed() {
    let repo = project();
    let tree = repo.work("w", "sed -i s/5/mine/ f; echo two > a.txt; touch new");
    repo.sh("sed -i s/5/theirs/ f && git rm -q a.txt && git commit -qam theirs").ok();
    let before = repo.tip();
    assert!(repo.interlock("land w").run().fails(73, "conflict").contains("run --resume"));
    let first = repo.worker("w");
    assert!(
        first["conflicts"] == serde_json::json!(["a.txt", "f"]) && first["state"] == "succeeded",
        "{first}"
    );
    assert_eq!((repo.tip(), tree.squeezed("f")), (before.clone(), "1234mine6789".into()));

    let printed =
        repo.wrap("run --resume w", "pwd; echo $INTERLOCK_CONFLICTS; grep -c '^<<<<<<<' f").ok();
    assert_eq!(printed, format!("{}\na.txt f\n1", tree.text()));
    assert_ne!(repo.worker("w")["id"], first["id"]);
    for (unresolved, script) in [
        ("a.txt, f", "git add f"),
        ("a.txt, f", "seq 9 | sed s/5/both/ > f"),
        ("a.txt\n", "git rm -q a.txt"),
    ] {
        assert!(
            repo.interlock("land w")
                .run()
                .fails(73, "conflict")
                .contains(&format!("in {unresolved}"))
        );
        assert_eq!(repo.tip(), before);
        repo.wrap("run --resume w", script).ok();
    }
    repo.interlock(&format!("land {}", first["id"].as_str().unwrap())).ok();
    assert_eq!(
        (repo.squeezed("f"), repo.has("new"), repo.has("a.txt")),
        ("1234both6789".into(), true, false)
    );
}

#[test]
fn a_failed_check_is_resumed_with_the_target_merged_in_and_its_output() {
    let repo = repository();
    repo.work("w", "touch left");
    repo.sh("touch right && git add . && git commit -qm right").ok();
    repo.set("interlock.check", "echo both are there; ! test -e left -a -e right");
    assert!(repo.interlock("land w").run().fails(1, "check_failed").contains("both are there"));
    assert_eq!(
        repo.wrap("run --resume w --land", "cat $INTERLOCK_CHECK_LOG; rm right").ok(),
        "both are there"
    );
    assert!(repo.has("left") && !repo.has("right"));
}

#[test]
fn run_lands_a_success_and_wait_reports_a_landing_that_failed() {
    let repo = repository();
    let gate = repo.gate("gate");
    let id = repo.interlock("run -d --land --check").args([&gate.to_string(), "touch", "new"]).ok();
    gate.reached();
    assert!(
        repo.interlock(&format!("worker wait {id} --wait 0"))
            .run()
            .fails(75, "timeout")
            .contains("landing")
    );
    gate.open();
    assert!(repo.end_of(&id) == "succeeded" && repo.has("new"));
    let id = repo.detach("--land --check false", "touch bad");
    assert_eq!(repo.interlock(&format!("worker wait {id}")).run().code(), Some(1));
    assert_eq!(repo.wrap("run --land", "touch worse; exit 4").run().code(), Some(4));
    assert_eq!(repo.merges(), 1);
}

#[test]
fn all_lands_those_that_succeeded_and_reports_the_rest() {
    let repo = repository();
    assert_eq!(repo.json("land --all"), serde_json::json!([]));
    for (name, script) in
        [("a", "echo a > a.txt"), ("b", "echo b > a.txt"), ("c", "touch c"), ("idle", "true")]
    {
        repo.work(name, script);
    }
    repo.wrap("run --name failed", "touch failed; false").run();
    let gate = repo.gate("gate");
    repo.detach("--name live", &format!("touch live; {gate}"));
    gate.reached();
    let outcome = repo.interlock("land --all --check 'echo x >> ~/checks'").run();
    assert!(outcome.fails(73, "conflict").contains("(b)"));
    assert_eq!((outcome.stdout.lines().count(), repo.noted("checks")), (3, "x".into()));
    assert_eq!(repo.git("ls-files"), "a.txt\nc");
    assert_eq!(repo.worker("live")["landing"], serde_json::Value::Null);
}

#[test]
fn one_that_is_being_landed_is_neither_resumed_nor_removed_and_lands_once() {
    let repo = repository();
    let gate = repo.gate("gate");
    let tree = repo.work("w", "touch new");
    repo.set("interlock.check", &gate.to_string());
    let first = repo.interlock("land w").start();
    gate.reached();
    assert_eq!(repo.worker("w")["landing"], "queued");
    for line in
        ["run --resume w -- true", "worker remove --force w", "--as ann git worktree remove w"]
    {
        assert!(repo.interlock(line).run().fails(77, "in_use").contains("being landed"));
    }
    assert!(repo.interlock("land w --wait 0").run().fails(75, "timeout").contains("land:main"));
    let second = repo.line_up(2, &mut repo.interlock("land w"));
    gate.open();
    [first, second].into_iter().for_each(|lander| _ = lander.ok());
    eventually("it was cleared away", || !tree.has(""));
    assert_eq!(repo.merges(), 1);
}

#[test]
fn what_cannot_land_is_refused_and_stays() {
    let repo = project();
    repo.git("branch side");
    repo.work("w", "touch new");
    for line in ["land w --onto nowhere", "land w --onto 'main^'", "land w --push"] {
        repo.interlock(line).run().fails(65, "invalid");
    }
    repo.wrap("run --in-place --name here", "true").ok();
    repo.interlock("land here").run().fails(65, "invalid");
    repo.work("switched", "git switch -q side; touch unchecked");
    repo.interlock("land switched --onto side").run().fails(65, "invalid");
    repo.work("rebasing", "git rebase -q --exec false HEAD~1 || true");
    assert!(
        repo.interlock("land rebasing").run().fails(73, "conflict").contains("unfinished rebase")
    );
    repo.work("unrelated", "git checkout -q --orphan lone; git commit -qm lone");
    assert!(repo.interlock("land unrelated").run().fails(73, "conflict").contains("unrelated"));
    assert_eq!((repo.merges(), repo.git("rev-parse side")), (0, repo.tip()));
}

#[test]
fn a_nested_repository_is_not_landed_and_keeps_the_worktree() {
    let repo = repository();
    let tree = repo.work("w", "touch new; git clone -q . inner");
    let outcome = repo.interlock("land w").run();
    assert!(outcome.stderr.contains("was not removed") && tree.has("inner/.git"), "{outcome:?}");
    assert_eq!(repo.git("ls-files"), "a.txt\nnew");
}

#[test]
fn it_lands_from_within_the_worktree_and_from_a_branch_whose_folder_is_gone() {
    let repo = repository();
    let tree = repo.work("a", "touch a");
    tree.sh("interlock land; ls a").ok();
    repo.work("b", "touch b; git add b; git commit -qm b").sh("rm -rf \"$PWD\"").ok();
    repo.interlock("land b").ok();
    assert_eq!(
        (repo.git("ls-files"), repo.git("branch --list interlock/b")),
        ("a\na.txt\nb".into(), String::new())
    );
}
