//! A landing that is asked for again, or in another way.

use crate::support::{Run as _, project, repository};

#[test]
fn work_does_not_slip_past_its_check_by_another_route() {
    let repo = repository();
    let gate = repo.gate("gate");
    repo.work("w", "touch bad");
    let checked =
        repo.interlock("land w --check").arg(format!("test -e ~/seen || {gate}; false")).start();
    gate.reached();
    repo.home().write("seen", "");
    repo.interlock("land w").run().fails(77, "in_use");
    gate.open();
    checked.finish().fails(1, "check_failed");
    repo.interlock("land --all").run().fails(1, "check_failed");
    assert_eq!(repo.merges(), 0);
    assert!(repo.interlock("land w").ok().ends_with("unchecked"));
}

#[test]
fn the_hint_repeats_the_target_and_the_check() {
    let repo = repository();
    repo.git("branch side");
    repo.wrap("run --name w --from side", "echo theirs > new").ok();
    repo.write("new", "mine");
    let refusal =
        repo.interlock("land w --onto main --check 'test -f new'").run().fails(73, "conflict");
    let printed = repo.sh(&format!("rm new; {}", refusal.split('`').nth(1).unwrap())).ok();
    assert!(printed.contains("on main") && printed.ends_with(", checked"), "{printed}");
}

#[test]
fn one_that_has_been_cleared_away_lands_where_its_work_is_missing() {
    let repo = repository();
    repo.git("branch side");
    repo.work("w", "touch new");
    repo.sh("interlock land w && git reset -q --hard HEAD~1 && interlock land w && interlock land w --onto side").ok();
    assert!(repo.has("new") && repo.git("ls-tree --name-only side").contains("new"));
    assert_eq!(repo.json("land w")["new"], false);
}

#[test]
fn all_takes_a_workers_workers_first_and_leaves_one_that_is_kept() {
    let repo = repository();
    repo.work("parent", "touch parent; interlock run --name child -- touch child");
    let kept = repo.work("kept", "touch kept");
    repo.interlock("land kept --keep").ok();
    kept.write("half-done", "");
    repo.interlock("land --all").ok();
    assert!(repo.git("ls-files") == "a.txt\nchild\nkept\nparent" && kept.has("half-done"));
}

#[test]
fn markers_that_a_resumed_worker_has_committed_do_not_land() {
    let repo = project();
    repo.work("w", "sed -i s/5/mine/ f");
    repo.sh("sed -i s/5/theirs/ f && git commit -qam theirs").ok();
    for script in ["git commit -qam unresolved", "seq 9 | sed s/5/both/ > f"] {
        repo.interlock("land w").run().fails(73, "conflict");
        repo.wrap("run --resume w", script).ok();
    }
    repo.interlock("land w").ok();
    assert_eq!(repo.squeezed("f"), "1234both6789");
}

#[test]
fn each_check_has_the_whole_tree_and_clean_submodules() {
    let repo = repository();
    repo.home().init("library");
    repo.sh("mkdir in out; touch in/x out/x; git submodule -q add ~/library in/l; git add .; git commit -qm more").ok();
    repo.work("w", "touch out/bad");
    repo.set("interlock.prepare", "git submodule -q update --init");
    repo.git("sparse-checkout set in");
    repo.interlock("land w --check 'touch in/l/junk; echo junk > in/l/a.txt; test ! -e out/bad'")
        .run()
        .fails(1, "check_failed");
    repo.interlock("land w --check 'test ! -e in/l/junk && grep -q one in/l/a.txt'").ok();
    assert!(!repo.has("out"));
}

#[test]
fn what_would_fail_at_the_end_is_refused_at_the_start() {
    let repo = repository();
    repo.git("update-ref refs/remotes/origin/topic main");
    repo.wrap("run --from origin/topic --land", "true").run().fails(65, "invalid");
    repo.work("w", "touch new");
    repo.set("user.name", "");
    assert!(repo.interlock("land w").run().fails(65, "invalid").contains("user.name"));
}
