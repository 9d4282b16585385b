//! What an agent's hooks cost, with Claude Code's payloads.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use interlock::{Checkout, Options};
use serde_json::{Value, json};

use crate::harness::*;

const ROUNDS: usize = 201;

/// Times one kind of hook in a repository.
type Case = (&'static str, fn(&Path) -> Duration);

pub fn run(bench: &Bench) {
    let cases: [Case; 3] = [
        ("of a read", read),
        ("before a write", |top| write(top).0),
        ("after a write", |top| write(top).1),
    ];
    let [young, old] = [100, 100_000].map(|operations| with_history(bench, operations));
    let flock = || time(&mut command(&young, "flock", [".git/HEAD", "true"]));
    for (name, case) in cases {
        let beside_flock = medians(ROUNDS, || case(&young), flock);
        report(&format!("The hook {name} beside `flock FILE true`"), beside_flock, 3.0);
        let by_age = medians(ROUNDS, || case(&old), || case(&young));
        report("The same after 100,000 operations beside 100", by_age, 1.1);
    }
    time(&mut command(&young, INTERLOCK, ["--as", "other", "claim", "elsewhere"]));
    let claimed = medians(ROUNDS, || write(&young).0, flock);
    report("The hook before a write, where claims are in use", claimed, 3.0);

    let sizes =
        [(2_000, "2,000", 101, 2.75), (20_000, "20,000", 31, 2.2), (100_000, "100,000", 15, 2.2)];
    for (files, name, rounds, target) in sizes {
        let top = bench.repository(&format!("hooks-{files}"), files);
        (0..10).for_each(|number| change(&top, number * files / 10));
        shell(&top, IGNORED);
        // So that no file is as young as the index, which would make Git read them all.
        shell(&top, "sleep 2 && git update-index --force-write-index && git status && sync");
        let next = Cell::new(1);
        let changing = || both_hooks(&top, || change(&top, next.replace(next.get() + 1)));
        let status = || time(&mut command(&top, "git", ["status"]));
        let case = "Both hooks of a command beside `git status`";
        let times = medians(rounds, || both_hooks(&top, || {}), status);
        report(&format!("{case}, {name} files: it changes nothing"), times, target);
        report_floor(
            "two idle hooks, and two runs of Git",
            medians(rounds, || floor(&top), status),
        );
        report("The same: it changes a clean file", medians(rounds, changing, status), target);
        let making = || {
            both_hooks(&top, || {
                fs::write(top.join(format!("new-{}", next.replace(next.get() + 1))), "new").unwrap()
            })
        };
        report("The same: it makes a file", medians(rounds.min(31), making, status), target);
        shell(&top, "rm new-*");
        if files == 2_000 {
            beside_agents(&top, rounds);
            continue;
        }
        shell(&top, "git config core.untrackedCache true && git status && sleep 2 && git status");
        let cached = "The same with the untracked cache";
        report(cached, medians(rounds, changing, status), target);
        // It reports no change, as a monitor would that watches a quiet tree.
        shell(&top, MONITOR);
        let monitored = "The same with a monitor too, and no change";
        report(monitored, medians(rounds, || both_hooks(&top, || {}), status), target);
    }
}

/// A secret, a small folder of outputs, and 30,000 files of dependencies.
const IGNORED: &str = "printf '.env\\nout/\\ndeps/\\n' >> .git/info/exclude && echo secret > .env
    mkdir out && (cd out && seq 50 | xargs touch)
    for package in $(seq 300); do mkdir -p deps/$package && (cd deps/$package && seq 100 | xargs touch); done";

const MONITOR: &str = r#"printf '#!/bin/sh\nprintf "token\\\\0"\n' > .git/monitor && chmod +x .git/monitor
    git config core.fsmonitor .git/monitor && git status && git status"#;

fn both_hooks(top: &Path, command: impl FnOnce()) -> Duration {
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "make" } });
    let before = hook(top, "PreToolUse", &call);
    command();
    before + hook(top, "PostToolUse", &call)
}

/// A copy of the repository in which 15 more agents each have a command running.
fn beside_agents(top: &Path, rounds: usize) {
    let [alone, busy] = ["alone", "busy"].map(|name| {
        let copy = top.with_file_name(format!("hooks-{name}"));
        time(&mut command(top, "cp", ["-a".as_ref(), top.as_os_str(), copy.as_os_str()]));
        shell(&copy, "rm -r .git/interlock && sleep 2 && git status && sync");
        copy
    });
    for number in 0..15 {
        let input = json!({ "command": format!("sed -i 1d other-{number} && npm test") });
        let call =
            json!({ "tool_name": "Bash", "tool_input": input, "agent_id": format!("{number}") });
        hook(&busy, "PreToolUse", &call);
    }
    let times = medians(rounds, || both_hooks(&busy, || {}), || both_hooks(&alone, || {}));
    report("Both hooks among 16 agents with a command running, beside one agent's", times, 1.1);
}

/// Only Git can tell what is uncommitted, before and after.
fn floor(top: &Path) -> Duration {
    let status = ["--no-optional-locks", "status", "--porcelain=v2", "-uno"];
    let scan = || hook(top, "Unknown", &json!({})) + time(&mut command(top, "git", status));
    scan() + scan()
}

fn with_history(bench: &Bench, operations: usize) -> std::path::PathBuf {
    let top = bench.repository(&format!("hooks-after-{operations}"), 2);
    let checkout = Checkout::at(&top).with_actor("other");
    for number in 0..operations {
        let _edit = checkout.edit_with(Options::new().path(file_name(1))).unwrap();
        let file = File::options().write(true).open(top.join(file_name(1))).unwrap();
        std::io::Write::write_all(&mut &file, &[b'0' + (number % 2) as u8]).unwrap();
    }
    assert_eq!(checkout.history().unwrap().len(), operations);
    shell(&top, "sync");
    top
}

fn read(top: &Path) -> Duration {
    let input = json!({ "file_path": top.join(file_name(0)) });
    hook(top, "PreToolUse", &json!({ "tool_name": "Read", "tool_input": input }))
}

/// Both hooks of an edit that makes content which has never been stored.
fn write(top: &Path) -> (Duration, Duration) {
    write_with(INTERLOCK, top)
}

pub fn both_of_a_write(top: &Path, program: &str) -> Duration {
    let (before, after) = write_with(program, top);
    before + after
}

fn write_with(program: &str, top: &Path) -> (Duration, Duration) {
    let (file, new) = (top.join(file_name(0)), format!("{:016x}", fastrand::u64(..)));
    let content = fs::read_to_string(&file).unwrap();
    let old = &content[..new.len()];
    let input = json!({ "file_path": file, "old_string": old, "new_string": new });
    let call = json!({ "tool_name": "Edit", "tool_input": input });
    let before = hook_of(program, top, "PreToolUse", &call);
    let edited = File::options().write(true).open(file).unwrap();
    std::io::Write::write_all(&mut &edited, new.as_bytes()).unwrap();
    (before, hook_of(program, top, "PostToolUse", &call))
}

fn change(top: &Path, number: usize) {
    fs::write(top.join(file_name(number)), format!("changed {number}\n")).unwrap();
}

pub fn hook(top: &Path, event: &str, call: &Value) -> Duration {
    hook_of(INTERLOCK, top, event, call)
}

/// It must be silent, as it is when it has done its work.
pub fn hook_of(program: &str, top: &Path, event: &str, call: &Value) -> Duration {
    let mut input = call.clone();
    input["hook_event_name"] = event.into();
    (input["session_id"], input["cwd"]) = (json!(top), json!(top));
    let [stdin, stdout] = [(); 2].map(|()| tempfile::tempfile().unwrap());
    std::os::unix::fs::FileExt::write_all_at(&stdin, input.to_string().as_bytes(), 0).unwrap();
    let mut hook = command(top, program, ["hook", "claude"]);
    let taken = time(hook.stdin(stdin).stdout(stdout.try_clone().unwrap()));
    assert_eq!(stdout.metadata().unwrap().len(), 0, "{input}");
    taken
}
