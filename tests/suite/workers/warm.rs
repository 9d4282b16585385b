//! Worktrees with the ignored files.

use crate::support::{Dir, Run as _, project, unprivileged_sandbox};

fn built() -> Dir {
    let repo = project();
    repo.sh("mkdir -p build/deep/empty; for n in $(seq 200); do echo $n > build/deep/$n; done
        echo secret > .env; chmod 600 .env; touch -d 2001-01-01 build/deep/1; chmod +x build/deep/2
        ln -s deep/1 build/near; ln -s $PWD/f build/far; mkfifo build/pipe; git init -q build/clone
        git worktree add -q build/worktree; touch untracked")
        .ok();
    repo
}

#[test]
fn a_warm_worktree_has_all_ignored_files_as_they_are() {
    let repo = built();
    let tree = repo.at(repo.wrap("run --warm --name w", "pwd").ok());
    let list = "find .env build -path build/worktree -prune -o -type f -printf '%p %m %T@ %s\\n' -o -type d -print | sort";
    assert_eq!(tree.sh(list).ok(), repo.sh(list).ok());
    assert_eq!(tree.sh("readlink build/near build/far").ok(), format!("deep/1\n{}/f", tree.text()));
    assert!(!tree.has("build/worktree") && !tree.has("untracked") && tree.changes().is_empty());
    tree.write("build/deep/3", "changed");
    assert_eq!(repo.read("build/deep/3"), "3\n");
}

#[test]
fn the_first_cold_worker_is_told_what_it_lacks() {
    let repo = built();
    let [first, second] =
        ["a", "b"].map(|name| repo.wrap(&format!("run --name {name}"), "touch new").run().stderr);
    assert!(
        first.contains("lacks the ignored build/, .env; `run --warm`") && !second.contains("lacks"),
        "{first}"
    );
    let refusal = repo.interlock("land a --check 'test -e .env'").run().fails(1, "check_failed");
    repo.sh(crate::undoing_many::quoted_command(&refusal, "git config")).ok();
    repo.interlock("land a --check 'test -e .env'").ok();
    repo.wrap("run", "test -e .env").ok();
}

#[test]
fn its_check_has_the_packages_that_it_installed_and_nothing_stale() {
    let repo = built();
    repo.sh("echo forgotten >> .git/info/exclude").ok();
    repo.set("interlock.check", "echo $(cat build/new build/deep/1 build/junk forgotten) $(find f -newer build/new) >> ~/seen; echo junk | tee build/junk > build/deep/1");
    for name in ["a", "b"] {
        repo.wrap(
            &format!("run --warm --land --name {name}"),
            &format!("echo {name} | tee {name} forgotten > build/new"),
        )
        .ok();
    }
    assert_eq!(repo.noted("seen"), "a 1 f b 1 f");
}

#[test]
fn a_virtual_environment_runs_the_worktrees_own_code() {
    let repo = project();
    repo.sh("set -e; mkdir src; echo 'print(\"source\")' > src/app.py; printf '.venv\\n__pycache__\\n' >> .gitignore
        git add .; git commit -qm app; python3 -m venv --without-pip .venv
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth
        printf '#!%s\\nimport app\\n' $PWD/.venv/bin/python > .venv/bin/app; chmod +x .venv/bin/app").ok();
    let script = "sed -i s/source/worker/ src/app.py; .venv/bin/app; . .venv/bin/activate; python -c 'import app'";
    assert_eq!(repo.wrap("run --warm --name w", script).ok(), "worker\nworker");
    repo.interlock("land w --check '.venv/bin/app | grep worker'").ok();
}

#[test]
fn what_cannot_be_read_is_named_and_left() {
    let repo = unprivileged_sandbox().init("repo");
    repo.sh(
        "echo data > .git/info/exclude; mkdir -p data/closed; touch data/open; chmod 0 data/closed",
    )
    .ok();
    let outcome = repo.wrap("run --warm", "ls data").run();
    repo.sh("chmod 700 data/closed").ok();
    assert!(
        outcome.ok() == "open" && outcome.stderr.contains("data/closed, which cannot be read"),
        "{outcome:?}"
    );
}
