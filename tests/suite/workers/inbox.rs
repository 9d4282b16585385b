use serde_json::{Value, json};

use super::pausing;
use crate::support::{Run as _, eventually, repository};

#[test]
fn of_two_consumers_one_gets_the_outcome() {
    for step in ["inbox-take", "inbox-read"] {
        let repo = repository();
        let (gate, arrived) = (repo.gate("gate"), repo.gate("arrived"));
        repo.wrap("run --in-place", "true").ok();
        let first = pausing(&mut repo.interlock("inbox"), step, &gate).start();
        gate.reached();
        let second = pausing(&mut repo.interlock("inbox"), "inbox-take", &arrived).start();
        arrived.reached();
        arrived.open();
        // Inside its transaction the first excludes the second, and before it the second wins.
        let early = (step == "inbox-take").then(|| {
            eventually("it was taken", || repo.json("inbox --peek")[0]["deliveries"] == 1)
        });
        gate.open();
        let counts = [first, second].map(|consumer| consumer.ok().lines().count());
        assert_eq!(counts, if early.is_some() { [0, 1] } else { [1, 0] });
    }
}

#[test]
fn an_outcome_comes_again_with_the_same_id_until_it_is_acknowledged() {
    let repo = repository();
    assert_eq!(repo.json("inbox"), json!([]));
    let gate = repo.gate("gate");
    let worker = repo.detach("--in-place", &format!("{gate}; false"));
    assert!(
        repo.interlock(&format!("inbox ack {worker}"))
            .run()
            .fails(65, "invalid")
            .contains("no outcome yet")
    );
    gate.open();
    repo.end_of(&worker);
    let first = repo.json("inbox --visibility 50ms")[0].clone();
    assert!(
        first["worker"] == *worker && first["state"] == "failed" && first["deliveries"] == 1,
        "{first}"
    );
    let mut again = Value::Null;
    eventually("it came again", || {
        again = repo.json("inbox --visibility 0")[0].clone();
        !again.is_null()
    });
    assert!(again["id"] == first["id"] && again["deliveries"] == 2, "{again}");
    (0..2).for_each(|_| {
        _ = repo.interlock(&format!("inbox ack {}", first["id"].as_str().unwrap())).ok()
    });
    assert_eq!((repo.json("inbox"), repo.json("inbox --peek")), (json!([]), json!([])));
}

#[test]
fn outcomes_come_in_order_and_no_more_than_asked_for() {
    let repo = repository();
    for name in ["a", "b", "c"] {
        repo.wrap(&format!("run --in-place --name {name}"), "true").ok();
    }
    let names = |inbox: Value| {
        inbox
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["name"].as_str().unwrap())
            .collect::<String>()
    };
    assert_eq!(
        [repo.json("inbox --limit 2"), repo.json("inbox"), repo.json("inbox --peek")].map(names),
        ["ab", "c", "abc"]
    );
}

#[test]
fn a_notification_is_retried_and_its_success_is_the_receipt() {
    let repo = repository();
    repo.interlock("run --in-place --name w --notify")
        .arg("cat >> ~/told; test $(wc -l < ~/told) = 2")
        .arg("true")
        .ok();
    let told: Vec<Value> =
        repo.home().read("told").lines().map(|line| line.parse().unwrap()).collect();
    assert!(
        told.len() == 2
            && told
                .iter()
                .all(|one| one["id"] == repo.worker("w")["id"] && one["state"] == "succeeded")
    );
    assert_eq!(repo.json("inbox --peek"), json!([]));
}

#[test]
fn what_could_not_be_delivered_stays_visible() {
    let repo = repository();
    repo.set("interlock.visibility", "2s");
    let notify =
        "echo x >> ~/tries; echo no route >&2; test $(wc -l < ~/tries) = 1 && sleep 60; exit 3";
    repo.interlock("run --in-place --notify").args([notify, "true"]).ok();
    assert_eq!(repo.noted("tries"), "x x x x");
    let failure = repo.json("inbox")[0]["failure"].to_string();
    assert!(failure.contains("exited with 3") && failure.contains("no route"), "{failure}");
}

#[test]
fn a_receipt_before_the_retry_stops_it_and_one_during_it_stands() {
    for tries in ["x", "x x"] {
        let repo = repository();
        let gate = repo.gate("gate");
        let mut command = repo.interlock("run --in-place --name w --notify");
        match tries {
            "x" => command
                .arg("echo x >> ~/tries; false")
                .env("INTERLOCK_FAULT", format!("run notify#2 {gate}")),
            _ => command
                .arg(format!("echo x >> ~/tries; test $(wc -l < ~/tries) = 2 && {gate}; false")),
        };
        let running = command.arg("true").start();
        gate.reached();
        assert_eq!(repo.json("inbox"), json!([]));
        repo.interlock("inbox ack w").ok();
        gate.open();
        running.ok();
        assert_eq!((&repo.noted("tries")[..], repo.json("inbox --peek")), (tries, json!([])));
    }
}

#[test]
fn a_supervisor_that_dies_before_notifying_loses_no_outcome() {
    let repo = repository();
    repo.set("interlock.visibility", "50ms");
    repo.wrap("run --in-place --notify true", "true").env("INTERLOCK_FAULT", "kill notify#1").run();
    eventually("it became visible", || repo.json("inbox")[0]["state"] == "succeeded");
}

#[test]
fn retention_keeps_worktrees_and_outcomes_without_a_receipt() {
    let repo = repository();
    for name in ["read", "unread"] {
        repo.wrap(&format!("run --in-place --name {name}"), "echo words").ok();
    }
    repo.work("working", "echo words; touch new");
    repo.work("landed", "touch other");
    repo.sh("interlock land landed --check true && interlock inbox ack read working landed && interlock gc").ok();
    assert_eq!(repo.json("worker list").as_array().unwrap().len(), 4);
    assert_eq!(repo.git("worktree list").lines().count(), 2);
    repo.set("interlock.retention", "0");
    repo.interlock("gc").ok();
    repo.interlock("worker show read").run().fails(65, "invalid");
    assert_eq!(repo.json("inbox")[0]["name"], "unread");
    assert_eq!(
        ["unread", "working"].map(|name| repo.interlock(&format!("worker logs {name}")).ok()),
        ["", "words"]
    );
}
