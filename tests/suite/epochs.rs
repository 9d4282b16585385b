//! The epoch and its token.

use crate::support::*;

#[test]
fn the_epoch_advances_at_every_start_and_end() {
    let repo = repository();
    repo.interlock("edit -- true").ok();
    assert_eq!(repo.epoch(), 0);
    let bulk = repo.hold("bulk");
    assert_eq!((repo.epoch(), &bulk.line["epoch"]), (1, &1.into()));
    bulk.adopt(repo.interlock("bulk -- true")).ok();
    assert_eq!(repo.epoch(), 3);
    bulk.release();
    assert_eq!(repo.epoch(), 4);

    repo.interlock("bulk -- false").run();
    assert_eq!(repo.epoch(), 6);
    repo.hold("bulk").kill();
    assert_eq!(repo.epoch(), 8);
    repo.set("interlock.settler", "false");
    repo.interlock("bulk -- true").run().fails(77, "recovery_required");
    assert_eq!(repo.epoch(), 10);
}

#[test]
fn a_change_that_never_starts_leaves_the_epoch() {
    let repo = repository();
    let (token, _edit) = (repo.token(), repo.hold("edit"));
    repo.interlock("bulk --wait 20ms -- true").run().fails(75, "timeout");
    assert_eq!(repo.token(), token);
}

#[test]
fn an_inner_epoch_includes_the_outer_ones() {
    let outer = repository();
    let inner = outer.init("inner");
    inner.interlock("bulk -- true").ok();
    let token = inner.token();
    outer.interlock("bulk -- true").ok();
    assert_eq!((outer.epoch(), inner.epoch()), (2, 4));
    inner.interlock(&format!("edit --epoch {token} -- true")).run().fails(73, "stale");
}

#[test]
fn an_older_token_is_stale() {
    let repo = repository();
    let before = repo.token();
    repo.interlock(&format!("edit --epoch {before} -- true")).ok();
    let bulk = repo.hold("bulk");
    let during = repo.token();
    let queued = repo
        .queue(1, &mut repo.interlock(&format!("edit --wait 60 --epoch {during} -- touch ran")));
    bulk.kill();
    queued.finish().fails(73, "stale");
    repo.interlock(&format!("edit --epoch {before} -- touch ran")).run().fails(73, "stale");
    repo.interlock("edit --epoch nonsense -- touch ran").run().fails(65, "invalid");
    assert!(!repo.has("ran"));
}

#[test]
fn a_token_never_comes_back() {
    let home = sandbox();
    let repo = home.init("repo");
    let mut seen = std::collections::HashSet::new();
    for loss in [
        "true",
        "rm -rf repo/.git/interlock",
        ": > repo/.git/interlock/epoch",
        "echo damaged > repo/.git/interlock/epoch",
        "rm -rf repo && git init -q repo",
        "cp -a repo copy && rm -rf repo && mv copy repo",
    ] {
        home.sh(loss).ok();
        assert!(seen.insert(repo.token()), "{loss}");
        repo.interlock("bulk -- true").ok();
        assert!(seen.insert(repo.token()), "{loss}");
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs namespaces")]
fn a_token_does_not_outlive_a_reboot() {
    let repo = repository();
    let in_namespace =
        |script: &str| repo.command("unshare").args(["-rm", "sh", "-c", script]).run();
    let reboot = "echo another > ~/boot && mount --bind ~/boot /proc/sys/kernel/random/boot_id";
    if !in_namespace(reboot).status.success() {
        return skip("a reboot, which needs a mount namespace");
    }
    assert_eq!(in_namespace("interlock epoch").ok(), repo.token());
    in_namespace(&format!("{reboot} && interlock edit --epoch {} -- true", repo.token()))
        .fails(73, "stale");
}

#[test]
fn a_record_of_a_newer_release_is_refused_and_left_alone() {
    let repo = repository();
    let record = "interlock-epoch\x02 and whatever follows it";
    repo.write(".git/interlock/epoch", record);
    for command in ["epoch", "bulk -- true"] {
        assert!(repo.interlock(command).run().fails(65, "invalid").contains("newer Interlock"));
    }
    assert_eq!(repo.read(".git/interlock/epoch"), record);
}

#[test]
fn a_record_of_the_first_format_opens() {
    let repo = repository();
    let check = 21u64.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    repo.write(
        ".git/interlock/epoch",
        [&b"interlock-epoch\x01"[..], &21u64.to_le_bytes(), &[0; 8], &check.to_le_bytes()].concat(),
    );
    assert_eq!(repo.epoch(), 42);
}

#[test]
fn a_record_that_may_not_be_read_is_an_error_only_in_its_own_checkout() {
    let outer = unprivileged_sandbox().init("outer");
    let inner = outer.init("inner");
    outer.sh("interlock epoch && chmod 0 .git/interlock/epoch").ok();
    assert_eq!(inner.epoch(), 0);
    outer.interlock("epoch").run().fails(74, "io");
    outer.sh("ln -sf epoch .git/interlock/epoch").ok();
    inner.interlock("epoch").run().fails(74, "io");
}

#[test]
fn the_library_refuses_an_older_token() {
    isolated(|repo| {
        let checkout = interlock::Checkout::at(&repo.path);
        let options = interlock::Options::new().epoch(checkout.epoch().unwrap().token());
        drop(checkout.bulk_with(options.clone()).unwrap());
        assert_eq!(checkout.edit_with(options).unwrap_err().kind(), interlock::ErrorKind::Stale);
    });
}
