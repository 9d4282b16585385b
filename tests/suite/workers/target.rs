//! The checkout that has the target open.

use super::pausing;
use crate::support::{Run as _, project, repository, sandbox};

#[test]
fn staged_and_unstaged_changes_stay_even_in_the_same_file() {
    let repo = project();
    repo.work("w", "sed -i s/5/five/ f; chmod +x a.txt; ln -s f link; mkdir d; echo x > d/x");
    repo.sh("sed -i s/1/staged/ f; git add f; echo mine > untracked").ok();
    repo.replace_as("ann", "f", "9", "nine");
    let epoch = repo.epoch();
    repo.interlock("land w").ok();
    assert_eq!(
        ["f", ":f", "HEAD:f"].map(|name| repo.squeezed(name)),
        ["staged234five678nine", "staged234five6789", "1234five6789"]
    );
    assert_eq!((repo.changes(), repo.epoch()), ("MM f,?? untracked".into(), epoch + 2));
    repo.sh("test -x a.txt && test -L link && git diff-files --quiet a.txt d/x").ok();
    let before = repo.snapshot();
    let undo = repo.interlock(&format!("undo {}", repo.json("worker show w")["id"])).ok();
    assert_eq!(
        ["f", ":f"].map(|name| repo.squeezed(name)),
        ["staged2345678nine", "staged23456789"]
    );
    repo.interlock(&format!("undo {undo}")).ok();
    assert_eq!(repo.snapshot(), before);
    repo.by("ann", "commit -m nine").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "1234five678nine");
}

#[test]
fn an_overlap_with_uncommitted_changes_is_a_conflict_before_the_ref_moves() {
    for (theirs, mine, path) in [
        ("sed -i s/5/five/ f", "sed -i s/5/mine/ f", "f"),
        ("sed -i s/5/five/ f", "sed -i s/5/mine/ f; git add f; seq 9 > f", "f"),
        ("sed -i s/5/five/ f", "rm f", "f"),
        ("rm f", "echo 10 >> f", "f"),
        ("echo theirs > new", "echo mine > new", "new"),
        ("echo theirs > .env; git add -f .env", "echo mine > .env", ".env"),
        ("echo theirs > new", "mkdir new; echo mine > new/x", "new"),
        ("mkdir new; echo theirs > new/x", "echo mine > new", "new"),
    ] {
        let repo = project();
        let tree = repo.work("w", &format!("touch beside; {theirs}"));
        repo.sh(mine).ok();
        let before = (repo.tip(), repo.snapshot());
        assert!(repo.interlock("land w").run().fails(73, "conflict").contains(path), "{mine}");
        assert_eq!((repo.tip(), repo.snapshot()), before);
        repo.sh("git reset -q --hard; git clean -qfdx; interlock land w").ok();
        assert!(repo.has("beside") && repo.changes().is_empty() && !tree.has(""));
    }
}

#[test]
fn it_waits_for_edits_and_keeps_what_they_write() {
    let repo = project();
    repo.work("w", "sed -i s/5/five/ f");
    let mut edit = repo.hold("edit");
    let lander = repo.queue(1, &mut repo.interlock("land w"));
    repo.sh("sed -i s/1/one/ f").ok();
    assert_eq!(repo.merges(), 0);
    edit.dismiss();
    lander.ok();
    assert_eq!(repo.squeezed("f"), "one234five6789");
}

#[test]
fn a_checkout_that_opens_or_leaves_the_target_during_the_check_is_found() {
    for (before, during, has_it) in
        [("switch -qc side", "switch -q main", true), ("status", "switch -qc side", false)]
    {
        let repo = repository();
        let gate = repo.gate("gate");
        repo.work("w", "touch new");
        repo.git(before);
        let lander = pausing(&mut repo.interlock("land w"), "land-advance", &gate).start();
        gate.reached();
        let mut bulk = repo.hold("bulk");
        gate.open();
        repo.until_waiters(1);
        repo.git(during);
        bulk.dismiss();
        lander.ok();
        assert_eq!((repo.has("new"), repo.changes(), repo.merges()), (has_it, String::new(), 1));
    }
}

#[test]
fn a_merge_or_a_rebase_of_the_target_is_not_landed_into() {
    for start in ["merge --no-ff --no-commit side", "rebase --exec false HEAD~1"] {
        let repo = project();
        repo.sh("git switch -qc side; git commit -q --allow-empty -m side; git switch -q main")
            .ok();
        repo.work("w", "touch new");
        repo.sh(&format!("git {start}")).run();
        assert!(repo.interlock("land w").run().fails(73, "conflict").contains("unfinished"));
        assert!(repo.merges() == 0 && repo.worker("w")["landing"] == "refused");
    }
}

#[test]
fn a_ref_that_is_moved_past_the_barrier_is_not_overwritten() {
    let repo = repository();
    repo.work("w", "touch new");
    let sneak = "run advance-ref#1 git update-ref refs/heads/main $(git commit-tree -p main -m sneaked main:)";
    repo.interlock("land w").env("INTERLOCK_FAULT", sneak).ok();
    assert_eq!(
        (repo.git("log -1 --format=%s main^"), repo.changes()),
        ("sneaked".into(), String::new())
    );
    assert!(repo.has("new"));
}

#[test]
fn line_endings_type_changes_and_submodules_come_out_as_git_would_have_them() {
    let repo = project();
    repo.home().init("library");
    repo.sh("echo '*.bat text eol=crlf' > .gitattributes; seq 5 > x.bat; mkdir d; touch d/x; git add .; git commit -qm more; rm x.bat; git checkout -q x.bat").ok();
    repo.work("w", "sed -i s/1/one/ x.bat; rm -r d a.txt; echo file > d; mkdir a.txt; touch a.txt/x; git submodule -q add ~/library library");
    repo.sh("sed -i s/5/five/ x.bat; interlock land w").ok();
    assert_eq!(
        (repo.read("x.bat"), repo.changes()),
        ("one\r\n2\r\n3\r\n4\r\nfive\r\n".into(), " M x.bat".into())
    );
    assert!(repo.read("d") == "file\n" && repo.has("a.txt/x"));
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    let repo = repository();
    repo.sh("mkdir in out; echo 1 | tee in/x out/x; git add .; git commit -qm folders").ok();
    repo.work("w", "echo 2 | tee in/x out/x out/new");
    repo.sh("git sparse-checkout set in && interlock land w").ok();
    assert_eq!(
        (repo.read("in/x"), repo.has("out"), repo.changes()),
        ("2\n".into(), false, String::new())
    );
}

#[test]
fn the_target_may_be_open_in_a_linked_worktree_a_submodule_or_beside_its_git_directory() {
    let home = sandbox();
    home.init("origin");
    home.sh(
        "git clone -q --bare origin bare.git && git -C bare.git worktree add -q ../linked main; \
        git clone -q --separate-git-dir apart.git origin apart",
    )
    .ok();
    home.init("outer").git("submodule -q add ../origin inner");
    for checkout in ["linked", "outer/inner", "apart"].map(|path| home.at(path)) {
        checkout.work("w", "touch new").interlock("land --keep --check 'test -f new'").ok();
        assert!(checkout.has("new") && checkout.changes().is_empty(), "{}", checkout.text());
        checkout.interlock("worker remove w").ok();
    }
}
