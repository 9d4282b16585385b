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
