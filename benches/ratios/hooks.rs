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

    for (files, name, rounds) in [(2_000, "2,000", 51), (20_000, "20,000", 31)] {
        let top = bench.repository(&format!("hooks-{files}"), files);
        (0..10).for_each(|number| change(&top, number * files / 10));
        // So that no file is as young as the index, which would make Git read them all.
        shell(&top, "sleep 2 && git update-index --force-write-index && git status && sync");
        let next = Cell::new(1);
        for (what, changes) in [("nothing", false), ("a clean file", true)] {
            let both_hooks = || {
                let call = json!({ "tool_name": "Bash", "tool_input": { "command": "make" } });
                let before = hook(&top, "PreToolUse", &call);
                changes.then(|| change(&top, next.replace(next.get() + 1)));
                before + hook(&top, "PostToolUse", &call)
            };
            let status = || time(&mut command(&top, "git", ["status"]));
            let times = medians(rounds, both_hooks, status);
            let case = format!("Both hooks of a command that changes {what} beside `git status`");
            report(&format!("{case}, {name} files"), times, 2.5);
            let times = medians(rounds, || floor(&top, changes), status);
            report_floor("two idle hooks, and the runs of Git that they need", times);
        }
    }
}

/// Only Git can tell what is uncommitted, before and after, and what a file held while it was clean.
fn floor(top: &Path, has_changed: bool) -> Duration {
    let git = |arguments: &[&str]| time(&mut command(top, "git", arguments));
    let scan = || hook(top, "Unknown", &json!({})) + git(&["status", "--porcelain=v2", "-uall"]);
    let old = || git(&["cat-file", "blob", &format!("HEAD:{}", file_name(0))]);
    scan() + scan() + has_changed.then(old).unwrap_or_default()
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
    let (file, new) = (top.join(file_name(0)), format!("{:016x}", fastrand::u64(..)));
    let content = fs::read_to_string(&file).unwrap();
    let old = &content[..new.len()];
    let input = json!({ "file_path": file, "old_string": old, "new_string": new });
    let call = json!({ "tool_name": "Edit", "tool_input": input });
    let before = hook(top, "PreToolUse", &call);
    let edited = File::options().write(true).open(file).unwrap();
    std::io::Write::write_all(&mut &edited, new.as_bytes()).unwrap();
    (before, hook(top, "PostToolUse", &call))
}

fn change(top: &Path, number: usize) {
    fs::write(top.join(file_name(number)), format!("changed {number}\n")).unwrap();
}

fn hook(top: &Path, event: &str, call: &Value) -> Duration {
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
