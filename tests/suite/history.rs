//! `history`, `show`, `blame`, and the ids that they and other commands take.

use std::io::{BufRead as _, BufReader};
use std::process::Stdio;
use std::time::Duration;

use interlock::{Checkout, HistoryOptions};
use serde_json::{Value, json};

use crate::support::*;

fn ids(repo: &Dir, arguments: &str) -> Vec<String> {
    let events = repo.json(&format!("history {arguments}"));
    events.as_array().unwrap().iter().map(|event| event["id"].as_str().unwrap().into()).collect()
}

#[test]
fn history_is_filtered_by_path_actor_and_moment() {
    let repo = project();
    repo.sh("mkdir src src2 && seq 3 | tee src/g src2/g && ln -s f link").ok();
    let first = repo.replace_as("ann", "f", "1", "A");
    let second = repo.replace_as("ann/child", "src/g", "1", "C");
    let third = repo.replace_as("anna", "src2/g", "1", "N");
    let fourth = repo.replace_as("", "f", "9", "U");
    for (arguments, expected) in [
        ("f".into(), vec![&first, &fourth]),
        ("src".into(), vec![&second]),
        ("src/g f -n 2".into(), vec![&second, &fourth]),
        ("link never-there".into(), vec![]),
        (". --since 1h".into(), vec![&first, &second, &third, &fourth]),
        ("--actor ann".into(), vec![&first, &second]),
        ("--actor ''".into(), vec![&fourth]),
        (format!("--since {second}"), vec![&third, &fourth]),
        (format!("--since {second}~ --actor ann"), vec![&second]),
        ("--since 2999-01-01".into(), vec![]),
        ("-n 0".into(), vec![]),
    ] {
        let arguments: String = arguments;
        assert_eq!(Vec::from_iter(&ids(&repo, &arguments)), expected, "{arguments}");
    }
    assert_eq!(ids(&repo.at("src"), "g"), [second]);
}

#[test]
fn a_moment_that_is_neither_id_nor_time_is_invalid_with_examples() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    for when in ["soon", "20", "25:61", "0000000000000000", "''"] {
        for command in ["history --since", "undo --since", "restore f --at"] {
            let error = repo.by("ann", &format!("{command} {when}")).run().fails(65, "invalid");
            assert!(error.contains("20m") && error.contains("14:05"), "{error}");
        }
    }
    assert_eq!(repo.squeezed("f"), "A23456789");
}

#[test]
fn following_gives_the_past_and_each_new_event_once_and_ends_with_its_reader() {
    let repo = project();
    let mut expected = vec![repo.replace_as("ann", "f", "1", "A")];
    let mut command = repo.interlock("--json history --follow --actor ann");
    let mut follower = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    for line in 2..6 {
        repo.edit_as("bob", "a.txt", "echo more >> a.txt");
        expected.push(repo.replace_as("ann", "f", &line.to_string(), &format!("x{line}x")));
        // This rewrites the log under the follower.
        if line == 3 {
            for id in expected.drain(..) {
                assert!(lines.next().unwrap().unwrap().contains(&id));
            }
            repo.interlock("gc --max-size 0").ok();
        }
    }
    for id in expected {
        let event: Value = serde_json::from_str(&lines.next().unwrap().unwrap()).unwrap();
        assert_eq!((&event["id"], &event["actor"]), (&json!(id), &json!("ann")));
    }
    drop(lines);
    eventually("it has noticed", || follower.try_wait().unwrap().is_some());
    assert!(follower.wait().unwrap().success());
}

#[test]
fn show_takes_every_kind_of_id() {
    let repo = project();
    let operation = repo.replace_as("ann", "f", "1", "A");
    repo.write(".env", "SECRET=1\n");
    let checkpoint = repo.by("bob", "checkpoint save --label 'before lunch'").ok();
    repo.write("../patch", "--- a/f\n+++ b/f\n@@ -8,2 +8,2 @@\n 8\n-9\n+P\n");
    let plan = repo.by("cy", "plan ../patch").ok();
    repo.interlock("run --name dee -- sh -c 'echo W > new'").ok();
    let worker = repo.json("worker show dee")["id"].as_str().unwrap().to_owned();
    repo.by("ann", "commit -m 'The first line'").ok();
    let commit = ids(&repo, "-n 1").concat();
    for (id, kind, actor, why, line) in [
        (&operation, "apply", "ann", "apply", "-1\n+A\n"),
        (&checkpoint, "checkpoint", "bob", "before lunch", "-1\n+A\n"),
        (&format!("{operation}-0"), "kept", "ann", "displaced by apply", "-A\n+1\n"),
        (&plan, "plan", "cy", "plan", "-9\n+P\n"),
        (&worker, "worker", "dee", "echo W", "+W\n"),
        (&commit, "commit", "ann", "The first line", "-1\n+A\n"),
    ] {
        let prefix = id.replacen(&id[..16], &id[..15], 1);
        let (shown, text) = (
            repo.json(&format!("show {prefix}")),
            repo.interlock(&format!("show {id}")).run().stdout,
        );
        assert_eq!([&shown["id"], &shown["kind"], &shown["actor"]], [id, kind, actor]);
        assert!(shown["diff"].as_str().unwrap().contains(line), "{shown}");
        assert!([actor, why, line, " ago"].iter().all(|part| text.contains(part)), "{text}");
        assert!(!text.contains("SECRET"), "{text}");
    }
    assert_eq!(repo.json("show dee")["files"][0]["action"], "added");
    repo.interlock("show nothing").run().fails(65, "invalid");
    repo.sh(&format!("interlock show {operation} | git apply -R")).ok();
    assert_eq!(repo.squeezed("f"), "123456789");
}

#[test]
fn a_unique_prefix_is_enough_and_an_ambiguous_one_lists_the_candidates() {
    let repo = project();
    let operations = ["1", "9"].map(|line| repo.replace_as("ann", "f", line, "x"));
    let checkpoints = [(); 2].map(|()| repo.interlock("checkpoint save").ok());
    let workers = [(); 2].map(|()| repo.interlock("run -d --in-place -- true").ok());
    for (command, ids) in [
        ("show", &operations),
        ("history --since", &checkpoints),
        ("undo", &operations),
        ("checkpoint diff", &checkpoints),
        ("worker wait", &workers),
    ] {
        let error =
            repo.interlock(&format!("{command} {}", &ids[0][..2])).run().fails(65, "invalid");
        assert!(ids.iter().all(|id| error.contains(id)), "{command}: {error}");
        repo.interlock(&format!("{command} {}", ids[0][..15].to_uppercase())).ok();
    }
    repo.write("../patch", "--- a/f\n+++ b/f\n@@ -4,3 +4,3 @@\n 4\n-5\n+P\n 6\n");
    let plan = repo.interlock("plan ../patch").ok();
    repo.interlock(&format!("apply --plan {}", &plan[..6])).ok();
    assert_eq!(repo.squeezed("f"), "1234P678x");
    repo.interlock(&format!("kept restore {}-0", &operations[1][..15])).ok();
    assert_eq!(repo.squeezed("f"), "x23456789");
    let error = repo.interlock(&format!("undo {}", checkpoints[0])).run().fails(65, "invalid");
    assert!(error.contains(&format!("checkpoint restore {}", checkpoints[0])), "{error}");
}

#[test]
fn show_names_what_it_cannot_compare() {
    let repo = project();
    repo.edit_as("ann", ".", "head -c 9000000 /dev/zero > large; echo small > a.txt");
    let outcome = repo.interlock(&format!("show {}", ids(&repo, "").concat())).run();
    assert!(outcome.ok().contains("+small") && outcome.stderr.contains("too large: large"));
}

#[test]
fn blame_gives_each_uncommitted_line_its_owner() {
    let repo = project();
    repo.replace_as("ann", "f", "2", "A\nAA");
    repo.replace_as("bob", "f", "AA", "B");
    repo.edit_as("bob", "f", "sed -i /5/d f");
    repo.sh(r"sed -i 's/9/\tU\x1b/' f").ok();
    let expected = json!([
        { "line": 2, "actor": "ann", "text": "A" },
        { "line": 3, "actor": "bob", "text": "B" },
        { "line": 9, "actor": null, "text": "\tU\x1b" },
    ]);
    assert_eq!(repo.json("blame f"), expected);
    assert_eq!(
        repo.interlock("blame f").ok(),
        "2  ann       A\n3  bob       B\n9  the user  \tU\x1b"
    );

    repo.write("new", b"caf\xe9\r\nlast");
    let lines = repo.json("blame new");
    assert_eq!([&lines[0]["text"], &lines[1]["text"]], ["caf\u{fffd}", "last"]);
    repo.edit_as("ann", "binary", r"printf '\0' > binary");
    repo.write(".env", "x\n");
    for (file, why) in [("a.txt", "git blame"), ("binary", "of ann"), (".env", "ignored")] {
        let outcome = repo.interlock(&format!("--json blame {file}")).run();
        assert!(outcome.ok() == "[]" && outcome.stderr.contains(why), "{outcome:?}");
    }
    for path in ["missing", ".", "../elsewhere"] {
        repo.interlock(&format!("blame {path}")).run().fails(65, "invalid");
    }
}

#[test]
fn the_library_looks_back_too() {
    isolated(|home| {
        let repo = home.init("repo");
        let checkout = Checkout::at(&repo.path);
        let mut follower = checkout.follow_history(HistoryOptions::new().path("new")).unwrap();
        assert!(follower.next_events(Duration::ZERO).unwrap().is_empty());
        repo.edit_as("ann", "new", "echo text > new");
        repo.edit_as("bob", "a.txt", "echo text > a.txt");
        let [event] = &follower.next_events(Duration::from_secs(60)).unwrap()[..] else { panic!() };
        assert!(follower.next_events(Duration::ZERO).unwrap().is_empty());

        let anns = checkout.history_with(HistoryOptions::new().actor("ann").since("1h").limit(9));
        assert_eq!(anns.unwrap()[0].id, event.id);
        assert!(checkout.show(&event.id).unwrap().diff.ends_with(b"+text\n"));
        assert_eq!(checkout.blame("new").unwrap()[0].actor.as_deref(), Some("ann"));
        let undo = interlock::UndoOptions::new().actor("ann").skip_conflicts(true);
        assert!(checkout.preview_undo(undo).unwrap().diff.ends_with(b"-text\n") && repo.has("new"));
        let before = format!("{}~", event.id);
        let restored = checkout.restore_at(&before, interlock::RestoreOptions::new().path("new"));
        assert!(restored.unwrap().versions[0].exact && !repo.has("new"));
    });
}
