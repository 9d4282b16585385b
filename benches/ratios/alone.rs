//! What it costs to run a command on one actor's changes, to find a breaking step, and to see conflicts.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use interlock::{Checkout, Options};
use serde_json::{Value, json};

use crate::harness::*;
use crate::hooks::hook;

const ROUNDS: usize = 31;
/// So that no file is as young as an index, which would make Git read them all.
const SETTLE: &str = "sleep 2 && git update-index --force-write-index && git status && sync";

pub fn run(bench: &Bench) {
    [2_000, 20_000, 100_000].into_iter().for_each(|files| side_tree(bench, files));
    [2_000, 20_000].into_iter().for_each(|files| conflicts(bench, files));
    blame(bench);
}

/// Writes a file as that actor's step.
fn write(top: &Path, actor: &str, path: &str, content: &str) {
    let _edit = Checkout::at(top).with_actor(actor).edit_with(Options::new().path(path)).unwrap();
    fs::write(top.join(path), content).unwrap();
}

fn side_tree(bench: &Bench, files: usize) {
    let top = bench.repository(&format!("alone-{files}"), files);
    let interlock = |words: &[&str]| {
        time(command(&top, INTERLOCK, ["--as", "ann"]).args(words).stderr(Stdio::null()))
    };
    let round = Cell::new(0);
    let change =
        || write(&top, "ann", &file_name(0), &format!("{}\n", round.replace(round.get() + 1)));
    let status = || time(&mut command(&top, "git", ["status"]));
    let (rounds, attempt) =
        (if files > 20_000 { 9 } else { ROUNDS }, || interlock(&["try", "--", "true"]));
    change();
    write(&top, "bob", &file_name(1), "bob\n");
    let cold = attempt();
    shell(&top, SETTLE);
    let case = format!("A warm `try -- true` beside `git status`, {files} files, after an edit");
    let times = medians(rounds, || (change(), attempt()).1, status);
    if files == 20_000 {
        report(&case, times, 3.0)
    } else {
        report_ratio(&case, times)
    }
    report_ratio("The first, which makes the tree", (cold, times.1));

    let peer = bench.repository(&format!("alone-peer-{files}"), files);
    for top in [&top, &peer] {
        shell(
            top,
            "printf '#!/bin/sh\\n' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit",
        );
        shell(top, SETTLE);
    }
    let plain = || {
        fs::write(peer.join(file_name(0)), format!("{}\n", round.get())).unwrap();
        time(&mut command(&peer, "git", ["commit", "-qam", "next"]))
    };
    let case = "`interlock commit` with an empty hook beside `git commit -a` with it";
    let times = medians(rounds, || (change(), interlock(&["commit", "-m", "next"])).1, plain);
    if files == 20_000 {
        report(case, times, 4.0)
    } else {
        report_ratio(case, times)
    }
    let guarded = || (change(), interlock(&["git", "commit", "-qam", "next"])).1;
    report_ratio(
        "A guarded `git commit -a` with it, beside another's change",
        medians(rounds, guarded, plain),
    );

    if files == 20_000 {
        shell(&top, "echo node_modules >> .git/info/exclude
            for package in $(seq 300); do mkdir -p node_modules/$package && (cd node_modules/$package && seq 100 | xargs touch); done");
        report_ratio(
            "A warm `try -- true` with 30,000 more in `node_modules`",
            medians(rounds, || (change(), attempt()).1, status),
        );
    }
}

fn conflicts(bench: &Bench, files: usize) {
    let top = bench.repository(&format!("conflicts-{files}"), files);
    let trees =
        Vec::from_iter((0..8).map(|number| bench.home.join(format!("conflicts-{files}-{number}"))));
    for (number, tree) in trees.iter().enumerate() {
        time(command(&top, "git", ["worktree", "add", "-q"]).arg(tree));
        let change =
            |file: usize| fs::write(tree.join(file_name(file)), format!("{number}\n")).unwrap();
        (0..3).for_each(|file| change(100 + number * 10 + file));
        shell(tree, "git commit -qam work");
        (3..6).for_each(|file| change(100 + number * 10 + file));
        // Two pairs have changed one file.
        (number < 4).then(|| change(number / 2));
    }
    shell(
        &top,
        "git commit -q --allow-empty -m moved && sleep 2 && git update-index --force-write-index",
    );
    trees.iter().for_each(|tree| shell(tree, "git update-index --force-write-index && git status"));
    let each = || trees.iter().map(|tree| time(&mut command(tree, "git", ["status"]))).sum();
    let times = medians(ROUNDS, || time(&mut command(&top, INTERLOCK, ["conflicts"])), each);
    report(
        &format!("`conflicts` over 8 worktrees beside `git status` in each, {files} files"),
        times,
        1.5,
    );

    let (alone, round) =
        (bench.repository(&format!("conflicts-alone-{files}"), files), Cell::new(0));
    let after_write = |top: &Path| {
        let (path, content) =
            (top.join(file_name(1000)), format!("{}\n", round.replace(round.get() + 1)));
        let call = json!({ "tool_name": "Write", "tool_input": { "file_path": path, "content": content } });
        hook(
            top,
            "PreToolUse",
            &json!({ "tool_name": "Read", "tool_input": { "file_path": path } }),
        );
        hook(top, "PreToolUse", &call);
        fs::write(&path, content).unwrap();
        hook(top, "PostToolUse", &call)
    };
    let (with, without) = medians(101, || after_write(&trees[7]), || after_write(&alone));
    let (added, most) = (with.saturating_sub(without), Duration::from_millis(5));
    println!(
        "| The hook after a write among those, beside one without worktrees | {with:.2?} | {without:.2?} | +{added:.2?} | +{most:?}{} |",
        verdict(added <= most)
    );
}

/// Each step writes one line of a few shared files. One of them breaks the command.
fn blame(bench: &Bench) {
    let (mut right, mut within, mut runs) = (0, 0, 0);
    for seed in 0..100 {
        let (top, mut random) =
            (bench.repository(&format!("blame-{seed}"), 4), fastrand::Rng::with_seed(seed));
        let actors = random.usize(2..=8);
        let mut places = Vec::from_iter(0..80);
        random.shuffle(&mut places);
        let steps = random.usize(actors..=40);
        let (planted, mut expected) = (random.usize(..steps), Value::Null);
        for (step, place) in places.into_iter().take(steps).enumerate() {
            let actor =
                format!("actor-{}", if step < actors { step } else { random.usize(..actors) });
            let (path, line) = (file_name(place / 20), format!("line {} of", place % 20));
            let new = if step == planted { "broken".into() } else { format!("step {step}") };
            write(
                &top,
                &actor,
                &path,
                &fs::read_to_string(top.join(&path)).unwrap().replace(&line, &new),
            );
            if step == planted {
                expected =
                    json!([[actor], [Checkout::at(&top).history().unwrap().pop().unwrap().id]]);
            }
        }
        let mut search = command(
            &top,
            INTERLOCK,
            ["--json", "try", "--blame", "--", "sh", "-c", "! grep -rq broken src"],
        );
        let found: Value =
            serde_json::from_slice(&search.stdout(Stdio::piped()).output().unwrap().stdout)
                .unwrap();
        let count = found["runs"].as_u64().unwrap();
        right += usize::from(json!([found["actors"], found["operations"]]) == expected);
        within += usize::from(count as f64 <= 2.0 * (steps as f64).log2() + 3.0);
        runs += count;
    }
    println!(
        "| `try --blame` finds the actor and the step, in 100 seeded cases | {right} | | | 95{} |",
        verdict(right >= 95)
    );
    println!(
        "| Within 2·log2(steps) + 3 runs ({:.1} on average) | {within} | | | 100{} |",
        runs as f64 / 100.0,
        verdict(within == 100)
    );
}
