//! `interlock.settler` commands.

use crate::support::*;

#[test]
fn settlers_run_inside_the_section_before_the_change() {
    let outer = repository();
    let inner = outer.init("inner");
    outer.interlock("bulk -- true").ok();
    let gate = outer.gate("settler");
    inner.set(
        "interlock.settler",
        &format!("{gate}; printf '%s\\n' \"$INTERLOCK_CHAIN\" $INTERLOCK_EPOCH \"$PWD\" >> log"),
    );
    inner.set(
        "interlock.settler",
        "echo noise; interlock edit --epoch $INTERLOCK_EPOCH_TOKEN -- sh -c 'echo edited >> log'",
    );
    let bulk = inner.mkdir("sub").wrap("bulk", "echo change >> ../log; echo result").start();
    gate.reached();
    assert!(!inner.admits_edits());
    gate.open();
    assert_eq!(bulk.ok(), "result");
    assert_eq!(
        inner.read("log"),
        format!("{}\n{1}\n3\n{1}\nedited\nchange\n", outer.text(), inner.text())
    );
}

#[test]
fn a_refusal_stops_the_change_and_reopens_admission() {
    let repo = repository();
    repo.set("interlock.settler", "echo half done >&2; exit 1");
    repo.set("interlock.settler", "touch second");
    repo.write("a.txt", "mine");
    for command in ["bulk -- touch ran", "git reset --hard"] {
        assert!(
            repo.interlock(command).run().fails(77, "recovery_required").starts_with("half done\n")
        );
    }
    assert!(
        !repo.has("ran")
            && !repo.has("second")
            && repo.read("a.txt") == "mine"
            && repo.admits_edits()
    );
}

#[test]
fn what_a_settler_starts_runs_no_settlers_again() {
    let repo = repository();
    repo.init("inner");
    let settler = "echo \"${INTERLOCK_ROOT##*/}\" >> ~/log; interlock bulk -- true && interlock git reset -q --hard && interlock -C ~/repo/inner bulk -- true";
    repo.command("git").args(["config", "--global", "interlock.settler", settler]).ok();
    repo.interlock("bulk -- interlock bulk -- true").ok();
    assert_eq!(repo.home().read("log"), "repo\n");
}

#[test]
fn a_joined_change_of_an_inner_checkout_runs_that_checkouts_settlers() {
    let repo = repository();
    repo.init("inner").set("interlock.settler", "false");
    repo.interlock("bulk -- interlock -C inner bulk -- true").run().fails(77, "recovery_required");
}

#[test]
fn settlers_are_found_wherever_git_finds_config() {
    let refusing = "printf '[InterLock]\\n\\tSettler = false\\n'";
    for set_up in [
        format!("{refusing} > ~/more && git config --global include.path '~/more'"),
        format!("{refusing} > .git/more && git config includeIf.onbranch:main.path more"),
        format!("{refusing} > '.git/a;b' && git config include.path 'a;b'"),
        format!("mkdir -p ~/.config/git && {refusing} > ~/.config/git/config"),
        "git config extensions.worktreeConfig true && git config --worktree interlock.settler false".into(),
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=interlock.settler GIT_CONFIG_VALUE_0=false".into(),
        "git config interlock.settler false && git worktree add -q ../w && cd ../w".into(),
    ] {
        repository().sh(&format!("{set_up} && interlock bulk -- true")).run().fails(77, "recovery_required");
    }
}

#[test]
fn settlers_that_git_would_not_see_do_not_run() {
    let repo = repository();
    repo.write(".git/more", "[interlock]\nsettler = false\n");
    repo.set("includeIf.onbranch:other.path", "more");
    repo.interlock("bulk -- true").ok();
    repo.git("config --global interlock.settler false");
    repo.set("interlock.settler", "");
    repo.interlock("bulk -- true").ok();
}
