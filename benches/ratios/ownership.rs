//! What ownership and saved content cost as one file is edited again and again.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use interlock::{Checkout, Options};
use serde_json::json;

use crate::harness::*;
use crate::hooks::hook_of;

const FILE: &str = "large.txt";
const LINES: usize = 6000;
const WIDTH: usize = 50;
const ACTORS: [&str; 4] = ["a0", "a1", "a2", "a3"];
/// The first release, which `.ci/release` builds.
const RELEASE: &str = "interlock-41deaea";

pub fn run(bench: &Bench) {
    let [few, more, most] = [100, 1_000, 10_000].map(|edits| edited(bench, edits));
    report_size("state after 1,000 edits", &more, 30.0);
    for (top, edits) in [(&few, "100"), (&more, "1,000"), (&most, "10,000")] {
        let status = |top: &Path| command(top, INTERLOCK, ["status"]);
        report_memory(
            &format!("memory of the first `status` after {edits} edits"),
            &status(top),
            32.0,
        );
        report_memory(&format!("memory of `commit` after {edits} edits"), &next_commit(top), 32.0);
    }
    for (top, edits) in [(&more, "1,000"), (&most, "10,000")] {
        // Each question has one new edit to fold in, as when an agent asks.
        let status = |top: &Path| {
            edit(top, 1);
            time(&mut command(top, INTERLOCK, ["status"]))
        };
        let times = medians(31, || status(top), || status(&few));
        report(&format!("`status` after {edits} edits beside 100"), times, 1.5);
        let times = medians(31, || time(&mut next_commit(top)), || time(&mut next_commit(&few)));
        report(&format!("`commit` after {edits} edits beside 100"), times, 1.5);
    }

    if is_installed(RELEASE) {
        let [ours, theirs] = ["ours", "theirs"].map(|name| with_large_file(bench, name));
        // In batches, so that the folds in passing count.
        let batch = |program: &str, top: &Path| {
            (0..100).map(|_| hooks(program, top)).sum::<Duration>() / 100
        };
        let times = medians(9, || batch(INTERLOCK, &ours), || batch(RELEASE, &theirs));
        report("an edit's two hooks, on average, beside those of 41deaea", times, 1.5);
    }
    report_size("state after 100 commands that each change 4 KB of 15 MB", &rewritten(bench), 60.0);
}

/// Random, so that it compresses worse than real text.
fn line(random: &mut fastrand::Rng) -> Vec<u8> {
    (1..WIDTH).map(|_| random.alphanumeric() as u8).chain([b'\n']).collect()
}

fn with_large_file(bench: &Bench, name: &str) -> PathBuf {
    let (top, mut random) =
        (bench.repository(&format!("ownership-{name}"), 1), fastrand::Rng::with_seed(0));
    fs::write(top.join(FILE), Vec::from_iter((0..LINES).flat_map(|_| line(&mut random)))).unwrap();
    shell(&top, "git add . && git commit -qm large");
    top
}

fn edited(bench: &Bench, edits: usize) -> PathBuf {
    let top = with_large_file(bench, &edits.to_string());
    (0..edits).for_each(|number| edit(&top, number));
    top
}

/// Rewrites one of 50 lines that are spread over the file. Each line has one actor.
fn edit(top: &Path, number: usize) {
    let checkout = Checkout::at(top).with_actor(ACTORS[number % 50 % ACTORS.len()]);
    let _edit = checkout.edit_with(Options::new().path(FILE)).unwrap();
    overwrite(top, number % 50 * (LINES / 50) * WIDTH, &line(&mut fastrand::Rng::new()));
}

fn overwrite(top: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(top.join(FILE)).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, bytes, offset as u64).unwrap();
}

fn next_commit(top: &Path) -> std::process::Command {
    edit(top, 0);
    command(top, INTERLOCK, ["--as", ACTORS[0], "commit", "-m", "next"])
}

fn hooks(program: &str, top: &Path) -> Duration {
    let (offset, new) =
        (fastrand::usize(..50) * (LINES / 50) * WIDTH, line(&mut fastrand::Rng::new()));
    let content = fs::read_to_string(top.join(FILE)).unwrap();
    let (old, text) = (&content[offset..offset + WIDTH], str::from_utf8(&new).unwrap());
    let input = json!({ "file_path": top.join(FILE), "old_string": old, "new_string": text });
    let call = json!({ "tool_name": "Edit", "tool_input": input });
    let before = hook_of(program, top, "PreToolUse", &call);
    overwrite(top, offset, &new);
    before + hook_of(program, top, "PostToolUse", &call)
}

/// The file and its changes are random bytes, and each command changes another place.
fn rewritten(bench: &Bench) -> PathBuf {
    let (top, mut random) =
        (bench.repository("ownership-rewritten", 1), fastrand::Rng::with_seed(0));
    let mut bytes = vec![0; 15_000_000];
    random.fill(&mut bytes);
    // The agent makes the file, or it would be the user's.
    let call =
        json!({ "tool_name": "Bash", "tool_input": { "command": format!("generate > {FILE}") } });
    hook_of(INTERLOCK, &top, "PreToolUse", &call);
    fs::write(top.join(FILE), &bytes).unwrap();
    hook_of(INTERLOCK, &top, "PostToolUse", &call);
    for number in 0..100 {
        hook_of(INTERLOCK, &top, "PreToolUse", &call);
        random.fill(&mut bytes[..4096]);
        overwrite(&top, number * 149_000, &bytes[..4096]);
        hook_of(INTERLOCK, &top, "PostToolUse", &call);
    }
    assert_eq!(Checkout::at(&top).history().unwrap().len(), 101);
    top
}

/// The blocks that the state takes.
fn report_size(case: &str, top: &Path, target_mib: f64) {
    let mut du = command(top, "du", ["-sk", ".git/interlock"]);
    let output = du.stdout(std::process::Stdio::piped()).output().unwrap().stdout;
    let mib =
        String::from_utf8(output).unwrap().split('\t').next().unwrap().parse::<f64>().unwrap()
            / 1024.0;
    println!("| {case} | {mib:.1} MiB | | | {target_mib:.1} MiB{} |", verdict(mib < target_mib));
}
