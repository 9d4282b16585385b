//! Claims, on both stores.

use serde_json::json;

use crate::support::postgres::on_both_stores;
use crate::support::*;

on_both_stores![
    of_overlapping_claims_one_is_granted,
    globs_are_relative_and_cover_folders,
    a_claim_ends_by_release_or_expiry,
];

fn of_overlapping_claims_one_is_granted(repo: Dir) {
    let gate = repo.gate("all");
    let globs =
        ["src", "'src/**'", "'**/*.rs'", "src/a.rs", "'s?c/[a-c]*'", ".", "'*/a.*'", "'**'"];
    let claim = |(at, glob)| repo.sh(&format!("{gate}; interlock --as a{at} claim {glob}")).start();
    let all: Vec<Running> = globs.iter().enumerate().map(claim).collect();
    all.iter().for_each(|_| gate.reached());
    all.iter().for_each(|_| gate.open());
    let outcomes = all.into_iter().map(Running::finish).enumerate();
    let (won, lost): (Vec<_>, Vec<_>) = outcomes.partition(|(_, outcome)| outcome.status.success());
    assert_eq!(won.len(), 1, "{won:#?}");
    for (_, outcome) in lost {
        assert!(outcome.fails(77, "claimed").contains(&format!("claimed by a{}", won[0].0)));
    }
}

fn globs_are_relative_and_cover_folders(repo: Dir) {
    repo.write("app/[id]/page.tsx", "");
    let claim = repo.at("app").json("--as ann claim '[id]' '*.css' ../a.txt");
    assert_eq!(claim["globs"], json!(["a.txt", "app/*.css", "app/\\[id]"]));
    for taken in ["'app/[id]/page.tsx'", "app/new.css", "'*.txt'", "'**/*.tsx'"] {
        repo.interlock(&format!("--as bo claim docs {taken}")).run().fails(77, "claimed");
    }
    repo.interlock("--as cy claim docs app/i new.css").ok();
    for bad in ["../outside", "'[a'", "'{a,b}'", "''", "'*/..'", "x --ttl 0"] {
        repo.interlock(&format!("--as bo claim {bad}")).run().fails(65, "invalid");
    }
    repo.interlock("claim x").run().fails(2, "usage");
    repo.home().interlock("--as bo claim x").run().fails(66, "lookup");
}

fn a_claim_ends_by_release_or_expiry(repo: Dir) {
    let claim = |arguments: &str| repo.interlock(&format!("claim {arguments}")).run();
    repo.interlock("--as ann release").ok();
    let first = claim("--as ann a b").ok();
    assert_eq!(claim("--as ann b a").ok(), first);
    repo.interlock("--as bo release a").ok();
    claim("--as bo a").fails(77, "claimed");
    repo.interlock("--as ann release a").ok();
    let second = claim("--as bo a --ttl 100ms").ok();
    claim("--as bo b").fails(77, "claimed");
    eventually("it expired", || claim("--as cy a").status.success());
    repo.interlock("--as ann release").ok();
    let claims = &repo.json("status")["claims"];
    assert_eq!((claims.as_array().unwrap().len(), &claims[0]["actor"]), (1, &json!("cy")));
    let tokens = [&*first, &*second, claims[0]["token"].as_str().unwrap()];
    assert!(tokens.map(|token| token.parse::<u64>().unwrap()).is_sorted_by(|a, b| a < b));
}

/// Makes the stored claims look as they do to a caller with another boot id, whose clock is
/// `ahead` milliseconds ahead of the claimant's.
fn move_to_another_boot(repo: &Dir, ahead: i64) -> rusqlite::Connection {
    let database =
        rusqlite::Connection::open(repo.path.join(".git/interlock/records.sqlite")).unwrap();
    let sql = format!(
        "UPDATE claims SET clock = x'01', expires = expires - ({ahead});
         UPDATE clocks SET clock = x'01', started = started + ({ahead})"
    );
    database.execute_batch(&sql).unwrap();
    database
}

#[test]
fn a_claim_from_another_boot_lasts_for_its_term() {
    const HOUR: i64 = 3_600_000;
    let repo = repository();
    let token = repo.by("ann", "claim f --ttl 1h").ok();
    move_to_another_boot(&repo, -100 * HOUR);
    repo.by("bo", "claim g").ok();
    assert!(repo.by("bo", "claim f").run().fails(77, "claimed").contains("for 59m more"));
    repo.by("bo", "update f -- echo").run().fails(77, "claimed");
    assert_eq!(repo.by("ann", "claim f --ttl 1h").ok(), token);

    let database = move_to_another_boot(&repo, 0);
    let pass = |time: i64| database.execute("UPDATE clocks SET started = started - ?1", [time]);
    pass(HOUR).unwrap();
    repo.by("bo", "claim f").ok();
    pass(-HOUR).unwrap();
    assert_eq!(repo.json("status")["claims"].as_array().unwrap().len(), 1);
}

#[test]
fn a_claim_on_a_clock_that_an_older_release_did_not_record_has_ended() {
    let repo = repository();
    repo.by("ann", "claim f").ok();
    move_to_another_boot(&repo, 0).execute_batch("DROP TABLE clocks").unwrap();
    repo.by("bo", "update f -- echo").ok();
    repo.by("bo", "claim f").ok();
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it needs namespaces")]
fn claims_hold_between_a_host_and_a_container_with_its_own_boot_id() {
    let repo = repository();
    repo.home().write("boot", "another\n");
    let contained = |command: &str| {
        let script = format!("mount --bind ~/boot /proc/sys/kernel/random/boot_id && {command}");
        repo.command("unshare").args(["-rm", "sh", "-c", &script]).run()
    };
    if !contained("true").status.success() {
        return skip("another boot id, which needs a mount namespace");
    }
    repo.by("ann", "claim f").ok();
    contained("interlock --as bo claim g").ok();
    contained("interlock --as bo claim f").fails(77, "claimed");
    for path in ["f", "g"] {
        repo.by("cy", &format!("claim {path}")).run().fails(77, "claimed");
    }
}
