//! Writes against claims and fencing tokens, on both stores.

use rustix::process::Signal;

use crate::support::postgres::on_both_stores;
use crate::support::*;

on_both_stores![
    another_actors_writes_are_refused,
    another_actors_commit_is_refused,
    activity_renews_a_claim,
    a_holder_that_was_paused_past_its_lease_is_fenced,
    a_token_names_its_lock_or_claim,
    a_path_that_has_seen_a_higher_token_refuses_a_lower,
];

const PATCH: &str = "--- /dev/null\n+++ b/free\n@@ -0,0 +1 @@\n+new\n\
                     --- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+patched\n";

fn another_actors_writes_are_refused(repo: Dir) {
    repo.write("../patch", PATCH);
    repo.sh("mkdir src && ln -s a.txt link").ok();
    repo.interlock("--as ann claim a.txt 'src/*.rs'").ok();
    let writes = [
        "apply ../patch",
        "update a.txt -- tee ran",
        "update link -- tee ran",
        "update src/new.rs -- tee ran",
        "edit --path a.txt -- touch ran",
        "edit --path src -- touch ran",
    ];
    for (write, actor) in writes.iter().flat_map(|write| [(write, "--as bo"), (write, "")]) {
        let refusal = repo.interlock(&format!("{actor} {write}")).run().fails(77, "claimed");
        assert!(refusal.contains("by ann"), "{refusal}");
    }
    assert!(!repo.has("ran") && !repo.has("free") && repo.read("a.txt") == "one\n");
    repo.interlock("--as bo update src/notes.md -- echo free").ok();
    writes.iter().for_each(|write| drop(repo.interlock(&format!("--as ann {write}")).ok()));
    repo.interlock("--as ann release").ok();
    repo.interlock("--as bo update a.txt -- echo mine").ok();
}

fn another_actors_commit_is_refused(repo: Dir) {
    repo.interlock("--as bo update a.txt -- echo two").ok();
    repo.interlock("--as ann claim a.txt").ok();
    for commit in ["--as bo commit -m second", "commit -m second a.txt"] {
        assert!(repo.interlock(commit).run().fails(77, "claimed").contains("by ann"));
    }
    assert_eq!(repo.git("log --format=%s"), "first");
    repo.interlock("--as ann release").ok();
    repo.interlock("--as bo commit -m second").ok();
    assert_eq!(repo.git("show HEAD:a.txt"), "two");
}

fn activity_renews_a_claim(repo: Dir) {
    let left = || repo.json("status")["claims"][0]["seconds_left"].as_f64().unwrap();
    repo.interlock("--as ann claim a.txt --ttl 1h").ok();
    eventually("time passed", || left() < 3599.0);
    repo.interlock("--as bo update other -- echo bo").ok();
    let before = left();
    assert!(before < 3599.0);
    let started = std::time::Instant::now();
    repo.interlock("--as ann update other -- echo ann").ok();
    assert!(left() > 3599.9 - started.elapsed().as_secs_f64());
}

fn a_holder_that_was_paused_past_its_lease_is_fenced(repo: Dir) {
    let gate = repo.gate("filter");
    let token = repo.interlock("--as ann claim a.txt --ttl 1h").ok();
    let late = repo
        .wrap(&format!("--as ann update a.txt --fence {token}"), &format!("{gate}; echo late"))
        .start();
    gate.reached();
    late.signal_group(Signal::STOP);
    assert_eq!(repo.interlock("--as ann claim a.txt --ttl 50ms").ok(), token);
    eventually("it expired", || repo.interlock("--as bo claim a.txt").run().status.success());
    late.signal_group(Signal::CONT);
    gate.open();
    late.finish().fails(77, "fenced");
    assert_eq!(repo.read("a.txt"), "one\n");

    repo.interlock("--as bo update a.txt -- echo successor").ok();
    repo.interlock("--as bo release").ok();
    repo.write("../patch", PATCH);
    repo.interlock(&format!("--as ann apply --fence {token} ../patch")).run().fails(77, "fenced");
}

fn a_token_names_its_lock_or_claim(repo: Dir) {
    let write = |file: &str, token: &str| {
        repo.interlock(&format!("update {file} --fence {token} -- echo {token}")).run()
    };
    let claim = repo.interlock("--as ann claim a.txt").ok();
    write("a.txt", &claim).ok();
    assert!(write("other", &claim).fails(77, "fenced").contains("does not cover"));
    write("other", "7").fails(77, "fenced");
    write("other", "seven").fails(65, "invalid");
    for file in ["other", "../outside"] {
        let script =
            format!("interlock update {file} --fence $INTERLOCK_FENCE -- printenv INTERLOCK_FENCE");
        repo.wrap("lock x", &script).ok();
        write(file, repo.read(file).trim()).fails(77, "fenced");
    }
}

fn a_path_that_has_seen_a_higher_token_refuses_a_lower(repo: Dir) {
    let (gate, write) =
        (repo.gate("reader"), "interlock update n --fence $INTERLOCK_FENCE -- echo");
    let earlier = repo.wrap("lock x --shared", &format!("{gate}; {write} earlier")).start();
    gate.reached();
    repo.wrap("lock x --shared", &format!("{write} later && {write} again")).ok();
    gate.open();
    assert!(earlier.finish().fails(77, "fenced").contains("has seen"));
    assert_eq!(repo.read("n"), "again\n");
}
