//! `interlock commit`.

use serde_json::json;

use crate::ownership::shared;
use crate::support::*;

#[test]
fn eight_actors_commit_at_once_one_file_each() {
    for (commit, hook) in [
        ("interlock commit -m $0", false),
        ("interlock commit -m $0", true),
        ("interlock git add -A && interlock git commit -qm $0", false),
    ] {
        let repo = project();
        if hook {
            repo.script(
                ".git/hooks/pre-commit",
                "test $(git diff --cached --name-only | wc -l) = 1",
            );
        }
        let gate = repo.gate("start");
        let script =
            format!("{gate} && interlock edit --path $0 -- sh -c \"echo $0 > $0\" && {commit}");
        let actors: Vec<Running> = (1..=8)
            .map(|n| format!("actor{n}"))
            .map(|name| repo.sh(&script).arg(&name).env("INTERLOCK_ACTOR", &name).start())
            .collect();
        actors.iter().for_each(|_| gate.reached());
        actors.iter().for_each(|_| gate.open());
        actors.into_iter().for_each(|actor| drop(actor.ok()));
        let log = repo.git("log -8 --format=%s --name-only");
        let words: Vec<&str> = log.split_whitespace().collect();
        assert!(words.len() == 16 && words.chunks(2).all(|commit| commit[0] == commit[1]), "{log}");
        assert_eq!(repo.changes(), "");
        assert_eq!(repo.sh("git fsck --strict --no-dangling 2>&1").ok(), "");
    }
}

#[test]
fn a_shared_file_is_committed_hunk_by_hunk_in_either_order() {
    for (first, second, between) in [("ann", "bob", "A23456789"), ("bob", "ann", "1B3456789")] {
        let repo = shared();
        let id = repo.by(first, "commit -m ' subject ' -m body").ok();
        assert_eq!(repo.git("log -1 --format=%H|%B"), format!("{id}| subject\n\nbody"));
        assert_eq!(
            (repo.squeezed("HEAD:f"), repo.changes()),
            (between.into(), format!(" M f,?? {second}s"))
        );
        repo.by(first, "commit -m again").run().fails(65, "invalid");
        repo.by(second, "commit -m second").ok();
        assert_eq!((repo.squeezed("HEAD:f"), repo.changes()), ("AB3456789".into(), String::new()));
    }
}

#[test]
fn every_kind_of_change_gives_the_tree_that_git_gives() {
    let repo = project();
    repo.sh("mkdir -p d/e gone && echo x | tee d/e/x d/y gone/z > swap && echo '*.crlf text eol=crlf' > .gitattributes && git add . && git commit -qm more").ok();
    let script = r"rm -r gone swap d/e a.txt && mkdir -p swap n/e/w && echo in > swap/in && echo file > d/e && chmod +x f && ln -s f link
        printf '\0\1' > n/e/w/binary && printf 'a\r\nb\r\n' > x.crlf && : > '*
odd'";
    repo.edit_as("ann", ".", script);
    repo.by("ann", "commit -m all").ok();
    assert_eq!(repo.changes(), "");
    assert_eq!(
        repo.sh("rm .git/index && git add -A && git write-tree").ok(),
        repo.git("rev-parse HEAD^{tree}")
    );
}

#[test]
fn the_first_commit_and_a_detached_one_work() {
    let repo = sandbox().mkdir("repo");
    repo.git("init -q --object-format=sha256");
    repo.script(".git/hooks/pre-commit", "git diff --cached --quiet || touch ~/saw");
    repo.edit_as("ann", "a", "echo a > a");
    repo.by("ann", "commit -m first").ok();
    repo.git("switch -q --detach");
    repo.edit_as("ann", "a", "echo b > a");
    repo.by("ann", "commit -m second").ok();
    assert_eq!(
        (repo.squeezed("main:a") + &repo.squeezed("HEAD:a"), repo.changes()),
        ("ab".into(), String::new())
    );
    assert!(repo.home().has("saw"));
}

#[test]
fn unowned_changes_are_named_and_taken_only_as_paths() {
    let repo = shared();
    repo.sh("echo who > stray && sed -i s/9/U/ f").ok();
    let outcome = repo.by("bob", "commit -m mine").run();
    assert_eq!(
        outcome.stderr,
        "interlock: left out unowned changes in f, stray; name a path to commit them\n"
    );
    assert_eq!(repo.squeezed("HEAD:f"), "1B3456789");
    repo.by("bob", "commit -m theirs anns").run().fails(77, "owned");
    repo.by("bob", "commit -m typo missing").run().fails(65, "invalid");
    repo.by("bob", "commit -m '' f").run().fails(65, "invalid");
    let made: serde_json::Value =
        serde_json::from_str(&repo.by("bob", "--json commit -m rest .").ok()).unwrap();
    assert_eq!(
        (&made["files"], repo.squeezed("HEAD:f")),
        (&json!(["f", "stray"]), "1B345678U".into())
    );
}

#[test]
fn a_change_of_anothers_uncommitted_line_waits_for_that_commit() {
    let repo = shared();
    repo.replace_as("bob", "f", "A", "C");
    assert!(repo.by("bob", "commit -m early").run().fails(73, "conflict").contains("ann"));
    repo.by("ann", "commit -m first").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "A23456789");
    repo.by("bob", "commit -m second").ok();
    assert_eq!((repo.squeezed("HEAD:f"), repo.changes()), ("CB3456789".into(), String::new()));
}

#[test]
fn the_real_index_follows_and_keeps_others_staging() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.sh("echo staged > a.txt && git add . && echo unstaged > a.txt").ok();
    repo.replace_as("bob", "f", "9", "B");
    repo.by("bob", "commit -m mine").ok();
    assert_eq!(
        ["HEAD:f", ":f", ":a.txt", "a.txt"].map(|name| repo.squeezed(name)),
        ["12345678B", "A2345678B", "staged", "unstaged"]
    );
    repo.git("commit -qm plain");
    assert_eq!(repo.squeezed("HEAD:f"), "A2345678B");
}

#[test]
fn a_commit_after_anothers_switch_is_stale() {
    for commit in ["commit -m mine", "git commit -am mine"] {
        let repo = project();
        repo.replace_as("ann", "f", "1", "A");
        repo.by("bob", "git switch -c bobs").ok();
        assert!(repo.by("ann", commit).run().fails(73, "stale").contains("from main to bobs"));
        repo.by("ann", "git switch -c anns").ok();
        repo.by("ann", commit).ok();
        assert_eq!(
            ["main:f", "bobs:f", "anns:f"].map(|name| repo.squeezed(name)),
            ["123456789", "123456789", "A23456789"]
        );
    }
}

#[test]
fn a_commit_is_signed() {
    let repo = shared();
    repo.home().script("bin/signer", r"cat > /dev/null; printf '\n[GNUPG:] SIG_CREATED \n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\nsigned\n-----END PGP SIGNATURE-----\n'");
    repo.sh("git config gpg.program signer && git config commit.gpgSign true").ok();
    repo.by("ann", "commit -m mine").ok();
    assert!(repo.git("cat-file commit HEAD").contains("gpgsig -----BEGIN"));
}

#[test]
fn hooks_see_only_the_callers_changes_and_suspend_nobody() {
    let repo = shared();
    let gate = repo.gate("hook");
    repo.write("build/tool", "dependency\n");
    let look =
        "{ git branch --show-current; git status -s; tr -d '\\n' < f; cat build/tool; } > ~/saw";
    repo.script(
        ".git/hooks/pre-commit",
        &format!("test -e ~/saw && exit; {look}; git stash -qu; {gate}; git stash pop -q --index"),
    );
    repo.script(".git/hooks/commit-msg", "echo Checked >> \"$1\"");
    repo.script(".git/hooks/post-commit", "git rev-parse HEAD > ~/landed");
    let commit = repo.by("bob", "commit -m bobs").start();
    gate.reached();
    assert_eq!(repo.home().read("saw"), "main\nA  bobs\nM  f\n1B3456789dependency\n");
    assert!(
        repo.is_free() && repo.squeezed("f") == "AB3456789" && repo.git("stash list").is_empty()
    );
    repo.by("ann", "commit -m anns").ok();
    gate.open();
    assert_eq!(commit.ok(), repo.home().read("landed").trim());
    assert_eq!(
        (repo.git("log -2 --format=%s"), repo.squeezed("HEAD:f"), repo.changes()),
        ("bobs Checked\nanns Checked".into(), "AB3456789".into(), String::new())
    );
    assert_eq!(repo.read("build/tool"), "dependency\n");
}

#[cfg(debug_assertions)]
#[test]
fn hooks_see_the_head_that_the_changes_were_chosen_on() {
    let commits = "INTERLOCK_ACTOR=ann interlock commit --no-verify -m anns";
    let switches = "git switch -qc other && git commit -qnam other";
    for (start, meanwhile) in [
        ("true", commits),
        ("git switch -q --detach", commits),
        ("git switch -q --orphan unborn", commits),
        ("true", switches),
    ] {
        let repo = project();
        repo.sh(start).ok();
        repo.edit_as("ann", "f", "echo ann > f");
        repo.edit_as("bob", "bobs", "echo bob > bobs");
        let head = "git branch --show-current; git rev-parse -q --verify HEAD";
        let before = repo.sh(head).run().stdout;
        repo.script(".git/hooks/pre-commit", &format!("{{ {head}; git status -s; }} > ~/saw"));
        let fault = format!("run private-tree#1 {meanwhile}");
        let outcome = repo.by("bob", "commit -m bobs").env("INTERLOCK_FAULT", fault).run();
        assert_eq!(repo.home().read("saw"), before + "A  bobs\n", "{start}, then {meanwhile}");
        if meanwhile == commits {
            outcome.ok();
            assert_eq!(repo.git("log -2 --format=%s --name-only"), "bobs\n\nbobs\nanns\n\nf");
        } else {
            outcome.fails(73, "stale");
        }
    }
}

#[test]
fn a_formatters_output_is_merged_back_also_when_it_refuses() {
    let repo = shared();
    repo.script(".git/hooks/pre-commit", "grep -q B f || exit 0; sed -i s/B/b/ f; exit 1");
    repo.by("bob", "commit -m mine").run().fails(1, "hook_failed");
    assert_eq!(
        (repo.squeezed("f"), repo.squeezed("HEAD:f")),
        ("Ab3456789".into(), "123456789".into())
    );
    repo.script(".git/hooks/pre-commit", "sed -i s/b/c/ f; git add f");
    repo.by("bob", "commit -m mine").ok();
    assert_eq!(
        (repo.squeezed("f"), repo.squeezed("HEAD:f"), repo.changes()),
        ("Ac3456789".into(), "1c3456789".into(), " M f,?? anns".into())
    );
    repo.script(".git/hooks/pre-commit", "false");
    repo.by("ann", "commit --no-verify -m mine").ok();
}

#[test]
fn a_switch_while_the_hooks_run_is_stale() {
    let repo = shared();
    repo.script(".git/hooks/pre-commit", "git -C \"$INTERLOCK_ROOT\" switch -qc elsewhere");
    repo.by("bob", "commit -m mine").run().fails(73, "stale");
}

#[cfg(debug_assertions)]
#[test]
fn the_ref_and_the_index_advance_together_whenever_the_commit_dies() {
    for (commit, step) in [
        ("commit -m mine", "update-index#1"),
        ("commit -m mine", "update-ref#1"),
        ("commit -m mine", "unlink#1"),
        ("git commit -am mine", "follow-commit#1"),
    ] {
        for next in ["recover", "git add a.txt", "bulk -- true"] {
            let repo = project();
            repo.replace_as("ann", "f", "1", "A");
            repo.replace_as("bob", "f", "9", "B");
            assert_eq!(
                repo.by("bob", commit).env("INTERLOCK_FAULT", format!("kill {step}")).run().code(),
                None
            );
            assert!(repo.interlock(next).run().stderr.contains("settled an interrupted commit"));
            assert_eq!(
                ["HEAD:f", ":f", "f"].map(|name| repo.squeezed(name)),
                ["12345678B", "12345678B", "A2345678B"],
                "{step} {next}"
            );
        }
    }
}

#[cfg(debug_assertions)]
#[test]
fn neither_advances_if_the_ref_cannot() {
    let moves_head =
        "run update-ref#1 git update-ref HEAD $(git commit-tree -p HEAD -m other HEAD^{tree})";
    for (fault, exit, code) in [("fail update-ref#1", 74, "io"), (moves_head, 73, "stale")] {
        let repo = shared();
        repo.by("bob", "commit -m mine").env("INTERLOCK_FAULT", fault).run().fails(exit, code);
        assert_eq!(
            (repo.squeezed("HEAD:f"), repo.changes()),
            ("123456789".into(), " M f,?? anns,?? bobs".into())
        );
    }
}

/// `INTERLOCK_TEST_NODE_MODULES` names a `node_modules` with husky and lint-staged.
#[test]
fn real_husky_and_lint_staged_touch_only_the_callers_changes() {
    let Some(modules) = std::env::var_os("INTERLOCK_TEST_NODE_MODULES") else {
        return skip("husky and lint-staged, as INTERLOCK_TEST_NODE_MODULES is not set");
    };
    let repo = project();
    let gate = repo.gate("formatter");
    repo.command("cp").arg("-a").arg(modules).arg("node_modules").ok();
    repo.script("format", &format!("{gate}; sed -i s/B/b/ \"$@\""));
    repo.write("package.json", json!({ "lint-staged": { "f": "./format" } }).to_string());
    repo.sh("echo node_modules/ >> .gitignore && node_modules/.bin/husky && echo lint-staged > .husky/pre-commit && git add . && git commit -qnm tools").ok();
    repo.replace_as("ann", "f", "1", "A");
    repo.edit_as("ann", "a.txt", "echo ann > a.txt && git add a.txt");
    repo.replace_as("bob", "f", "5", "B");

    let commit = repo.by("bob", "commit -m mine").start();
    gate.reached();
    assert_eq!(repo.squeezed("f"), "A234B6789");
    repo.replace_as("ann", "f", "9", "Z");
    gate.open();
    commit.ok();
    assert_eq!(
        ["HEAD:f", "f", "HEAD:a.txt", ":a.txt"].map(|name| repo.squeezed(name)),
        ["1234b6789", "A234b678Z", "one", "ann"]
    );
    assert_eq!((repo.changes(), repo.git("stash list")), ("M  a.txt, M f".into(), String::new()));

    repo.replace_as("bob", "f", "7", "B");
    let commit = repo.by("bob", "git commit -qam again").start();
    gate.reached();
    gate.open();
    commit.ok();
    assert_eq!(["HEAD:f", "f"].map(|name| repo.squeezed(name)), ["1234b6b89", "A234b6b8Z"]);
    assert_eq!((repo.changes(), repo.git("stash list")), ("M  a.txt, M f".into(), String::new()));
}
