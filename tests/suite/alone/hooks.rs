//! What a commit's hooks see of the repository, and what stays of their work.

use super::{LOOK, shared};
use crate::support::{Dir, Run as _, assert_says, project, skip};

/// Ann commits her changes, with `interlock commit` and with guarded Git.
const COMMITS: [&str; 2] =
    ["interlock commit -m mine", "interlock git add -A && interlock git commit -qm mine"];

fn as_ann(repo: &Dir, script: &str) -> crate::support::Outcome {
    repo.sh(script).env("INTERLOCK_ACTOR", "ann").run()
}

fn without_the_users_file() -> Dir {
    let repo = shared();
    repo.sh("rm notes").ok();
    repo
}

#[test]
fn a_guarded_commit_runs_its_hooks_on_what_it_commits() {
    for (commit, seen) in [
        (COMMITS[1], "A23456789 ann"),
        ("interlock git commit -qam mine", "A23456789"),
        ("git add ann; interlock git commit -qm mine ann", "123456789 ann"),
        (
            "git add ann; cd build; echo mine > text; interlock git commit -q --amend -F text",
            "123456789 ann",
        ),
    ] {
        let repo = without_the_users_file();
        repo.mkdir("build");
        repo.script(
            ".git/hooks/pre-commit",
            &format!("{LOOK} $(git branch --show-current) > ~/saw"),
        );
        repo.script(".git/hooks/commit-msg", "test ! -e bob && echo Checked >> \"$1\"");
        repo.script(".git/hooks/post-commit", "git tag done");
        as_ann(&repo, commit).ok();
        assert_eq!(repo.home().read("saw"), format!("{seen} main\n"), "{commit}");
        assert_eq!(repo.git("log -1 --format=%s done"), "mine Checked");
        assert_eq!(repo.squeezed("f"), "AB3456789");
    }
}

#[test]
fn a_commit_that_needs_anothers_uncommitted_file_is_caught() {
    for commit in COMMITS {
        let repo = without_the_users_file();
        repo.script(".git/hooks/pre-commit", "cat bob");
        let (head, outcome) = (repo.git("rev-parse HEAD"), as_ann(&repo, commit));
        assert_eq!((outcome.code(), repo.git("rev-parse HEAD")), (Some(1), head), "{outcome:?}");
        as_ann(&repo, &format!("{commit} --no-verify")).ok();
    }
}

#[test]
fn a_formatter_in_a_guarded_commit_changes_the_commit_and_the_file() {
    for commit in [COMMITS[1], "interlock git commit -qam mine"] {
        let repo = project();
        repo.replace_as("ann", "f", "1", "A");
        repo.replace_as("bob", "f", "9", "B");
        repo.script(".git/hooks/pre-commit", "sed -i 's/A/a/; s/B/b/' f; git add f");
        as_ann(&repo, commit).ok();
        assert_eq!(
            ["HEAD:f", ":f", "f"].map(|name| repo.squeezed(name)),
            ["a23456789", "a23456789", "a2345678B"]
        );
    }
}

#[test]
fn without_others_changes_a_guarded_commits_hooks_run_in_the_checkout() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.script(".git/hooks/pre-commit", "pwd -P > ~/saw");
    as_ann(&repo, COMMITS[1]).ok();
    assert_eq!(repo.home().read("saw").trim(), repo.text());
}

#[test]
fn hooks_have_the_config_that_the_checkouts_place_gives_it_once() {
    for pattern in ["~/repo/", "~/repo/.git", "~/"] {
        let repo = shared();
        repo.sh(&format!("git config -f ~/work a.b work; git config --global 'includeIf.gitdir:{pattern}.path' work; git config a.b own")).ok();
        repo.script(".git/hooks/pre-commit", "git config --get-all a.b > ~/saw");
        as_ann(&repo, COMMITS[0]).ok();
        assert_eq!(repo.home().read("saw"), "work\nown\n", "{pattern}");
    }
}

#[test]
fn refs_that_hooks_make_are_the_repositorys_but_never_replace_a_newer_one() {
    let repo = shared();
    let gate = repo.gate("gate");
    repo.sh("git branch side; git worktree add -q ../open").ok();
    repo.script(".git/hooks/pre-commit", "git tag -f before");
    let moves = "git notes add -m checked; git branch -f side; git branch -f open";
    repo.script(
        ".git/hooks/post-commit",
        &format!("{moves}; test -e bob || {{ git tag anns; {gate}; }}"),
    );
    let (open, first) = (repo.git("rev-parse open"), repo.by("ann", "commit -m anns").start());
    gate.reached();
    repo.by("bob", "commit -m bobs").ok();
    gate.open();
    assert_says(&first.finish().stderr, &["refs/heads/side stays", "refs/heads/open stays"]);
    assert_eq!(repo.git("log -2 --format=%s:%N").replace('\n', " "), "bobs:checked  anns:checked");
    assert_eq!(
        repo.git("rev-parse anns before side open"),
        repo.git(&format!("rev-parse HEAD~ HEAD~ HEAD {open}"))
    );
}

#[test]
fn a_filter_finds_its_key_in_the_git_directory() {
    for place in ["--git-dir", "--git-common-dir"] {
        let repo = project();
        repo.write(".git/crypt/key", "n-za-m");
        let cipher = format!("key=$(cat $(git rev-parse {place})/crypt/key) && tr a-z $key");
        ["clean", "smudge"]
            .iter()
            .for_each(|way| repo.set(&format!("filter.crypt.{way}"), &cipher));
        repo.set("filter.crypt.required", "true");
        repo.sh("echo '*.secret filter=crypt' > .gitattributes; echo word > a.secret; git add .; git commit -qm secret").ok();
        repo.script(".git/hooks/pre-commit", "grep word a.secret");
        repo.replace_as("ann", "f", "1", "A");
        as_ann(&repo, COMMITS[0]).ok();
    }
}

#[test]
fn real_git_lfs_keeps_what_a_hook_stages() {
    for commit in COMMITS {
        let repo = project();
        if repo.sh("git lfs install").run().code() != Some(0) {
            return skip("Git LFS, which is not installed");
        }
        repo.sh("git lfs track '*.bin'; echo old > old.bin; git add .; git commit -qm lfs").ok();
        repo.edit_as("ann", "new.bin", "echo draft > new.bin");
        repo.edit_as("bob", "bob.bin", "echo bob > bob.bin");
        repo.script(
            ".git/hooks/pre-commit",
            "echo $(cat *.bin) > ~/saw; echo final > new.bin; git add new.bin",
        );
        as_ann(&repo, commit).ok();
        assert_eq!(
            (repo.home().read("saw"), repo.changes()),
            ("draft old\n".into(), "?? bob.bin".into())
        );
        assert_says(&repo.git("show HEAD:new.bin"), &["git-lfs"]);
        assert_eq!(repo.sh("interlock gc > /dev/null; git lfs fsck > /dev/null && git cat-file --filters HEAD:new.bin").ok(), "final");
    }
}

#[test]
fn the_first_object_of_git_lfs_is_stored_in_the_real_repository() {
    let repo = project();
    if repo.sh("git lfs install --skip-repo").run().code() != Some(0) {
        return skip("Git LFS, which is not installed");
    }
    repo.write(".git/info/attributes", "*.bin filter=lfs\n");
    repo.replace_as("ann", "f", "1", "A");
    repo.script(".git/hooks/pre-commit", "echo made > made.bin; git add made.bin; rm made.bin");
    as_ann(&repo, COMMITS[0]).ok();
    assert_eq!(repo.git("cat-file --filters HEAD:made.bin"), "made");
}
