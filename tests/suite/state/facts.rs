//! Facts, on both stores.

use serde_json::json;

use crate::support::postgres::on_both_stores;
use crate::support::*;

on_both_stores![every_actor_keeps_its_own_record, values_stay_text_and_bad_input_is_refused];

fn every_actor_keeps_its_own_record(repo: Dir) {
    let gate = repo.gate("all");
    let put =
        |actor| repo.sh(&format!("{gate}; interlock --as a{actor} facts put n {actor}")).start();
    let all: Vec<Running> = (1..=16).map(put).collect();
    all.iter().for_each(|_| gate.reached());
    all.iter().for_each(|_| gate.open());
    all.into_iter().for_each(|one| drop(one.ok()));
    assert_eq!(repo.json("facts get n --merge sum"), 136);

    repo.interlock("--as a1 facts put n -0.5").ok();
    (0..2).for_each(|_| drop(repo.interlock("--as a16 facts drop n").ok()));
    assert_eq!(repo.interlock("facts get n --merge sum").ok(), "118.5");
    assert_eq!(repo.interlock("facts get n --merge latest").ok(), "-0.5");
    assert_eq!(repo.json("facts get n")["a7"], "7");
}

fn values_stay_text_and_bad_input_is_refused(repo: Dir) {
    let odd = "'); DROP TABLE facts; --\n$1 \x1b[2J";
    repo.interlock("facts put").args([odd, odd, "--as", odd]).ok();
    repo.interlock("--as bo facts put ../k v").ok();
    assert_eq!(repo.json("facts get"), json!({ odd: { odd: odd }, "../k": { "bo": "v" } }));
    let listing = repo.interlock("facts get").ok();
    assert!(listing.ends_with("\n../k\tbo\tv") && !listing.contains('\x1b'), "{listing}");
    assert_eq!(repo.json("facts get unknown"), json!({}));
    assert!(repo.interlock("facts get ../k --merge sum").run().fails(65, "invalid").contains("bo"));
    repo.interlock("facts put k v").run().fails(2, "usage");
    repo.interlock("--as bo facts put '' v").run().fails(65, "invalid");
}
