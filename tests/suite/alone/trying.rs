//! What `try` runs a command on.

use interlock::{Cause, Checkout, LandOptions, TryOptions};

use super::{LOOK, shared};
use crate::support::{Run as _, assert_says, isolated, project, sandbox};

#[test]
fn it_runs_on_head_and_the_chosen_owners_changes() {
    let repo = shared();
    repo.edit_as("ann", "a.txt", "rm a.txt");
    let before = repo.everything();
    for (actor, options, seen) in [
        ("ann", "", "A23456789 ann"),
        ("bob", "", "1B3456789 bob"),
        ("", "", "123456789 notes"),
        ("ann", "--clean", "123456789"),
        ("", "--actor bob", "1B3456789 bob"),
        ("cy", "--actor bob --actor ann --actor ''", "AB3456789 ann bob notes"),
        ("cy", "", "123456789"),
    ] {
        assert_eq!(repo.tries(actor, options, LOOK).ok(), seen, "{actor} {options}");
    }
    let git = "echo $(git branch --show-current; git status -s; basename $PWD)";
    assert_eq!(repo.tries("ann", "", git).ok(), "main D a.txt A ann M f repo");
    repo.tries("ann", "--actor bobb", "true").fails(65, "invalid");
    assert_eq!(repo.everything(), before);
}

#[test]
fn streams_the_status_and_the_folder_pass_through() {
    let repo = shared();
    repo.edit_as("ann", "deep/file", "mkdir deep; echo found > deep/file");
    let line = "echo in | interlock --as ann try -- sh -c 'cat - file; echo err >&2; exit 7'";
    let outcome = repo.at("deep").sh(line).run();
    assert_eq!((outcome.code(), &*outcome.stdout), (Some(7), "in\nfound\n"));
    assert_eq!(
        outcome.stderr,
        "err\ninterlock: that ran without the other changes in bob, f, notes\n"
    );
    assert_eq!(repo.tries("ann", "", "kill -TERM $$").code(), None);
    assert_eq!(repo.interlock("try -- no-such-program").run().code(), Some(127));
    assert_says(
        &repo.tries("ann", "", &format!("cat {}/f", repo.text())).stderr,
        &["the checkout's own files"],
    );
    sandbox().interlock("try -- true").run().fails(2, "usage");
}

#[test]
fn lines_that_rewrite_anothers_are_refused_with_a_way_that_works() {
    let repo = shared();
    repo.replace_as("bob", "f", "A", "Z");
    let refusal = repo.tries("bob", "", "true").fails(73, "conflict");
    assert_says(&refusal, &["f (line 1) by bob rewrites lines that ann has changed"]);
    let way = refusal.split('`').nth(1).unwrap().replace("CMD", "head -1 f");
    assert_eq!(repo.sh(&way).ok(), "Z");
}

#[test]
fn a_command_changes_nothing_of_the_checkout_or_of_the_next_run() {
    let repo = shared();
    repo.sh("echo node_modules >> .git/info/exclude; echo secret > .env; mkdir build node_modules
        echo built > build/out; echo package > node_modules/p; ln -s $PWD/f node_modules/linked")
        .ok();
    let (before, look) = (
        repo.everything(),
        format!("{LOOK}; echo $(cat a.txt .env node_modules/p; ls node_modules; git status -s)"),
    );
    for harm in [
        "echo x | tee f .env node_modules/p node_modules/new node_modules/linked build/out junk",
        "git commit -qm mine; git tag mine; git branch -m other; echo x > f; git stash -q",
        "git update-index --skip-worktree a.txt; echo x > a.txt; touch .git/index.lock",
        "echo x | tee a.txt > junk; git add -A",
        "git gc -q --prune=now; echo broken > .git/index",
        "rm -rf ./* .[a-z]*",
        "rm -rf .git node_modules; ln -s \"$INTERLOCK_SOURCE/.git\" .git; ln -s \"$INTERLOCK_SOURCE\" node_modules",
        "top=$PWD; cd ..; rm -rf \"$top\"; ln -s \"$INTERLOCK_SOURCE\" \"$top\"",
    ] {
        repo.tries("ann", "", harm);
        assert_eq!(
            repo.tries("bob", "", &look).ok(),
            "1B3456789 bob\none secret package linked p A bob M f",
            "{harm}"
        );
        assert_eq!(repo.everything(), before, "{harm}");
    }
}

#[test]
fn only_what_differs_is_written_and_what_was_built_stays() {
    let repo = shared();
    let stamps =
        "stat -c %y a.txt .gitignore; mkdir -p build; echo >> build/count; wc -l < build/count";
    let [first, second] = ["ann", "bob"].map(|actor| repo.tries(actor, "", stamps).ok());
    assert_eq!(first.strip_suffix('1'), Some(second.strip_suffix('2').unwrap()));
}

#[test]
fn the_checkouts_build_output_never_passes_for_fresh() {
    let repo = shared();
    let make = "mkdir -p build; for name in f a.txt; do test build/$name -nt $name || cp $name build/; done";
    let built = format!("{make}; cat build/f build/a.txt | tr -d '\\n'");
    assert_eq!(repo.tries("ann", "", &built).ok(), "A23456789one");
    // The checkout builds everyone's lines, and a change that is then taken back.
    repo.sh(&format!("echo two > a.txt; {make}; touch -d '1 hour ago' ~/t; touch build/*; echo one > a.txt; touch -d '1 second' a.txt")).ok();
    assert_eq!(repo.tries("ann", "", &built).ok(), "A23456789one");
}

#[test]
fn ignored_folders_are_copied_shared_or_left_to_the_tree_and_that_is_said() {
    let repo = project();
    repo.sh(
        "printf 'data/\\ntarget/\\nhuge/\\n' >> .git/info/exclude; mkdir build data target huge
        touch build/a data/a target/a target/CACHEDIR.TAG .env; truncate -s 2G huge/file",
    )
    .ok();
    repo.set("interlock.share", "data");
    let look =
        "echo $(ls -d .env */a huge/* 2> /dev/null; git status -s); touch data/new build/new";
    let first = repo.tries("", "--clean", look);
    assert_eq!(first.ok(), ".env build/a data/a");
    assert_says(
        &first.stderr,
        &[
            "has copies of build/; shares data/ with the checkout; builds its own target/; lacks huge/",
        ],
    );
    assert!(repo.has("data/new") && !repo.has("build/new"));
    repo.sh("rm .env build/a; touch build/b; git config --unset interlock.share").ok();
    assert_eq!(
        repo.tries("", "--clean", "echo $(ls -d .env */[ab] 2> /dev/null); rm data/a").ok(),
        "build/b data/a"
    );
    assert!(repo.has("data/a") && repo.tries("", "--clean", "true").stderr.is_empty());
}

#[test]
fn an_active_virtual_environment_and_old_bytecode_run_the_chosen_code() {
    let repo = project();
    repo.sh("set -e; mkdir src; echo 'print(0)' > src/app.py; printf '.venv\\n__pycache__\\n' >> .gitignore
        git add .; git commit -qm app; python3 -m venv --without-pip .venv
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth").ok();
    repo.edit_as("ann", "src/app.py", "echo 'print(1)' > src/app.py");
    // Both versions have one size, and get one time.
    let run = "-- sh -c 'touch -d @1000000000 src/app.py; python -c \"import app\"; git update-index -q --refresh'";
    let line = format!(
        ". .venv/bin/activate; for how in --clean --actor=ann --clean; do interlock try $how {run}; done"
    );
    assert_eq!(repo.sh(&line).ok(), "0\n1\n0");
}

#[test]
fn it_works_in_each_kind_of_repository() {
    for (init, then) in [
        ("--object-format=sha256", "true"),
        ("--separate-git-dir ../elsewhere", "true"),
        ("", "git switch -q --detach"),
        ("", "git config core.autocrlf input; git config status.showUntrackedFiles no"),
        ("", "git sparse-checkout set kept"),
        ("", "git worktree add -q ../linked; cd ../linked"),
        ("", "git switch -q --orphan unborn"),
    ] {
        let repo = sandbox().mkdir("repo");
        let start = format!(
            "git init -q {init}; mkdir left; echo 0 | tee left/file > f; git add .; git commit -qm first; {then}"
        );
        let repo = repo.at(repo.sh(&format!("set -e; {start}; pwd")).ok());
        repo.edit_as("ann", "new", "echo ann > new");
        repo.edit_as("bob", "other", "echo bob > other");
        let look = "ls | grep -v other; git status -s | grep -v other | cut -c4-";
        assert_eq!(
            repo.tries("ann", "", &format!("test ! -e other && {look}")).ok(),
            repo.sh(&look.replace("-s", "-s -uall")).ok(),
            "{start}"
        );
    }
}

#[test]
fn submodules_are_there_as_head_has_them() {
    let home = sandbox();
    let (_, repo) = (home.init("library"), home.init("repo"));
    repo.sh("git submodule -q add ../library l; git commit -qm library; echo two > l/a.txt").ok();
    for _ in 0..2 {
        let outcome =
            repo.tries("", "", "cat l/a.txt; git status -s; echo junk | tee l/a.txt > l/junk");
        assert_eq!(outcome.ok(), "one");
        assert_says(&outcome.stderr, &["submodule l"]);
    }
    repo.tries("", "", "rm -rf l; ln -s $INTERLOCK_SOURCE/l l").ok();
    assert_eq!(
        (repo.tries("", "", "cat l/a.txt").ok(), repo.read("l/a.txt")),
        ("one".into(), "two\n".into())
    );
}

#[test]
fn a_workers_own_unrecorded_changes_count_as_its_own() {
    let repo = project();
    assert_eq!(repo.wrap("run --name w", "echo made > new; interlock try -- cat new").ok(), "made");
}

#[test]
fn a_named_lock_in_there_is_the_checkouts() {
    let repo = project();
    let gate = repo.gate("gate");
    let holder = repo.wrap("lock database", &gate.to_string()).start();
    gate.reached();
    repo.tries("", "--clean", "interlock lock --wait 0 database -- true").fails(75, "timeout");
    gate.open();
    holder.ok();
}

#[test]
fn the_library_has_it_all() {
    isolated(|home| {
        let repo = home.init("repo");
        repo.edit_as("ann", "anns", "touch anns");
        repo.edit_as("bob", "bobs", "touch bobs");
        let (checkout, no_bob) = (Checkout::at(&repo.path), || repo.sh("test ! -e bobs"));
        let passes = |options| checkout.try_command(no_bob(), options).unwrap().success();
        assert!(passes(TryOptions::new().actor("ann")) && !passes(TryOptions::new().actor("bob")));
        let found = checkout.try_blame(&no_bob()).unwrap();
        assert_eq!((found.cause, found.actors), (Cause::Actor, vec![Some("bob".into())]));
        assert!(
            checkout.land_actor("ann", LandOptions::new().check("test ! -e bobs")).unwrap().checked
        );
        assert_eq!((repo.changes(), checkout.conflicts().unwrap()), ("?? bobs".into(), vec![]));
    });
}

#[test]
fn each_kind_of_difference_between_two_runs_is_made_up_for() {
    let repo = project();
    repo.sh("mkdir folder; touch folder/file; ln -s f link; git add .; git commit -qm more").ok();
    for (path, script) in [
        ("a.txt", "chmod +x a.txt"),
        ("link", "rm link; echo file > link"),
        ("folder", "rm -r folder; touch folder"),
        ("f", "rm f; mkdir f; touch f/inner"),
        ("*", "touch '*'"),
    ] {
        repo.edit_as("ann", path, script);
    }
    let look =
        "find . -name .git -prune -o ! -type d -printf '%p %M %s %l\\n' | sort; git ls-files -s";
    let fresh = ["--clean", "--actor ann"].map(|how| {
        repo.interlock("gc").ok();
        repo.tries("", how, look).ok()
    });
    assert!(fresh[0].contains("./folder/file") && fresh[1].contains("./f/inner"), "{fresh:?}");
    for _ in 0..2 {
        assert_eq!(["--clean", "--actor ann"].map(|how| repo.tries("", how, look).ok()), fresh);
    }
}

#[test]
fn a_tracked_file_wins_over_one_that_somebody_has_begun_to_ignore() {
    let repo = project();
    repo.sh("echo tracked > .rc; git add .rc; git commit -qm rc").ok();
    for step in
        ["true", "echo .rc >> .gitignore; git rm -q --cached .rc; echo theirs > .rc", "rm .rc"]
    {
        repo.sh(step).ok();
        assert_eq!(repo.tries("", "--clean", "cat .rc").ok(), "tracked", "{step}");
    }
}

#[test]
fn it_runs_during_a_merge_with_conflicts() {
    let repo = project();
    repo.sh("git switch -qc other; sed -i s/1/other/ f; git commit -qam other; git switch -q main
        sed -i s/1/main/ f; git commit -qam main; ! git merge other")
        .ok();
    repo.edit_as("ann", "f", "git show main:f | sed s/main/both/ > f");
    assert_eq!(
        ["--clean", "--actor ann --actor ''"].map(|how| repo.tries("", how, "head -1 f").ok()),
        ["main", "both"]
    );
}
