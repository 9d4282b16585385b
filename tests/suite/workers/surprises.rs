//! What must not land, and what has to follow a landing.

use crate::support::{Dir, Run as _, project, sandbox};
use crate::undoing_many::quoted_command;

#[test]
fn what_preparation_made_does_not_land_even_if_the_worker_has_committed_it() {
    for script in ["true", "git add -A; git commit -qm all -- f build", "git add -A"] {
        let repo = project();
        repo.set(
            "interlock.prepare",
            "ln -s /elsewhere build; echo made >> a.txt; echo made > notes",
        );
        let tree = repo.work("w", &format!("echo work | tee -a f >> notes; {script}"));
        let outcome = repo.interlock("land w").run();
        assert!(
            outcome.ok().contains("landed") && outcome.stderr.contains("left out"),
            "{outcome:?}"
        );
        assert_eq!(repo.git("diff --name-only main^ main"), "f\nnotes", "{script}");
        assert!(!tree.has(""), "{outcome:?}");
        let is_in_history = !repo.git("log --full-history --format=%s -- build").is_empty();
        assert_eq!(is_in_history, script.contains("commit"), "{script}");
    }
}

#[test]
fn a_live_worker_keeps_the_prepared_link_that_it_has_committed_as_an_untracked_file() {
    let repo = project();
    repo.set("interlock.prepare", "ln -s /elsewhere build");
    let left = repo
        .wrap("run", "touch new; git add -A; git commit -qm all; interlock land >&2; git status -s")
        .ok();
    assert!(
        left == "?? build" && repo.has("new") && repo.git("ls-files build").is_empty(),
        "{left}"
    );
}

/// A worker `slow` that started before two other landings, and then ran `script`.
fn overtaken(script: &str) -> Dir {
    let repo = project();
    repo.work("slow", "sed -i s/1/slow/ f; git commit -qam wip");
    for (name, work) in [("one", "sed -i s/9/fast/ f"), ("two", "touch two")] {
        repo.wrap(&format!("run --land --name {name}"), work).ok();
    }
    repo.wrap("run --resume slow", script).ok();
    repo
}

#[test]
fn a_branch_that_would_take_back_a_landing_is_refused_with_a_fix_that_works() {
    for script in [
        "git reset --soft main; git commit -qm squashed",
        "git reset main",
        "git reset --soft main; git commit -qm squashed; git commit -q --amend -m again",
        "git merge -q -s ours main",
        "git merge -q main^; git reset --soft main; git commit -qm squashed",
    ] {
        let repo = overtaken(script);
        let before = repo.tip();
        let refusal = repo.interlock("land slow").run().fails(73, "conflict");
        assert!(refusal.contains("take back") && repo.tip() == before, "{script}: {refusal}");
        repo.sh(quoted_command(&refusal, "git -C")).ok();
        repo.interlock("land slow").ok();
        assert_eq!(
            (repo.squeezed("f"), repo.has("two")),
            ("slow2345678fast".into(), true),
            "{script}"
        );
    }
}

#[test]
fn a_revert_on_purpose_lands() {
    for (script, flag) in [
        ("git merge -q main; git rm -q two", ""),
        ("git rebase -q main; git rm -q two", ""),
        ("git reset -q --hard main; git revert --no-edit -m 1 main", ""),
        ("git reset -q --hard main; git rm -q two", "--allow-revert"),
    ] {
        let repo = overtaken(script);
        repo.interlock(&format!("land slow {flag}")).ok();
        assert!(!repo.has("two") && repo.squeezed("f").ends_with("fast"), "{script}");
    }
}

#[test]
fn no_hook_in_a_worktree_inherits_its_git_folder() {
    let repo = project();
    let tests = "git rev-parse --show-toplevel >> ~/tops; git config core.hooksPath >> ~/tops
        cd $(mktemp -d ~/scratch.XXX) && git init -q && touch x && git add x && git commit -qm x";
    ["pre-commit", "post-checkout"]
        .iter()
        .for_each(|hook| repo.script(&format!(".git/hooks/{hook}"), tests));
    let tree = repo.work("w", "touch own; git add own; git commit -qm own; touch rest");
    repo.interlock("land w").ok();
    assert_eq!(repo.noted("tops"), [tree.text(); 3].join(" "));
    assert_eq!(
        [repo.git("config core.bare"), repo.git("ls-files")],
        ["false", ".gitignore\na.txt\nf\nown\nrest"]
    );
}

#[test]
fn post_merge_runs_in_the_targets_checkout_and_cannot_stop_the_landing() {
    let repo = project();
    repo.script(
        ".git/hooks/post-merge",
        "echo $1 $PWD $(git diff --name-only ORIG_HEAD) > ~/hook; echo broken; false",
    );
    repo.work("w", "touch new");
    let outcome = repo.interlock("land w").run();
    assert!(outcome.ok().contains("landed") && outcome.stderr.contains("broken"), "{outcome:?}");
    assert_eq!(repo.noted("hook"), format!("0 {} new", repo.text()));
}

#[test]
fn submodules_follow_unless_they_are_on_a_commit_of_their_own() {
    let home = sandbox();
    home.git("config --global protocol.file.allow always");
    let (_, repo) = (home.init("library"), home.init("repo"));
    repo.sh(
        "for name in one two; do git submodule -q add ../library $name; done; git commit -qm add",
    )
    .ok();
    let own = repo.sh("git -C two commit -q --allow-empty -m own; git -C two rev-parse HEAD").ok();
    repo.work(
        "w",
        "git submodule -q update --init; git submodule -q foreach 'touch new; git add new; git commit -qm new'
         git submodule -q add ~/library three",
    );
    let outcome = repo.interlock("land w").run();
    assert!(
        outcome.ok().contains("landed") && outcome.stderr.contains("submodule two"),
        "{outcome:?}"
    );
    assert!(repo.has("one/new") && repo.has("three/a.txt"), "{outcome:?}");
    assert_eq!([repo.git("-C two rev-parse HEAD"), repo.changes()], [own, " M two".into()]);
}

#[test]
fn whoever_has_claimed_a_landed_path_is_named() {
    let repo = project();
    repo.by("ann", "claim f").ok();
    repo.by("w", "claim a.txt").ok();
    repo.work("w", "echo more | tee -a f >> a.txt");
    let outcome = repo.interlock("land w").run();
    assert_eq!(outcome.stderr, "interlock: the landing changed f, which ann has claimed\n");
    assert!(repo.interlock("status").ok().contains("a landing changed f, which ann has claimed"));
}
