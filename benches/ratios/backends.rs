//! The POSIX back end beside the Linux one. It needs such a build on PATH as `interlock-posix`.

use std::fs;
use std::io::Read as _;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::harness::*;

const POSIX: &str = "interlock-posix";

/// Times one program in a repository of its own.
type Case = (&'static str, usize, fn(&Path, &str) -> Duration);

pub fn run(bench: &Bench) {
    if !is_installed(POSIX) {
        return;
    }
    let cases: [Case; 12] = [
        ("`edit -- true`", 301, |top, program| words(top, program, "edit -- true")),
        ("`bulk -- true`", 301, |top, program| words(top, program, "bulk -- true")),
        ("`lock x -- true`", 301, |top, program| words(top, program, "lock x -- true")),
        ("50 contended bulk changes", 11, |top, program| crowd(top, program, "bulk -- true")),
        ("50 contended locks", 11, |top, program| crowd(top, program, "lock x -- true")),
        ("`apply` of 100 files", 31, |top, program| apply(top, program, "")),
        ("The same with `--no-sync`", 31, |top, program| apply(top, program, "--no-sync")),
        ("Both hooks of a write", 101, crate::hooks::both_of_a_write),
        ("A guarded `git commit` into a pipe", 31, commit),
        ("`run --in-place -- true`", 51, |top, program| {
            words(top, program, "run --in-place -- true")
        }),
        ("`try -- true`", 31, |top, program| words(top, program, "try --clean -- true")),
        ("`race` of 16", 11, |top, program| words(top, program, "race -n 16 --check true -- true")),
    ];
    let [posix, linux] = ["posix", "linux"].map(|name| bench.repository(name, 2_000));
    for top in [&posix, &linux] {
        // So that no file is as young as the index, which would make Git read them all.
        shell(top, "sleep 2 && git update-index --force-write-index && git status && sync");
    }
    for (case, rounds, measure) in cases {
        report(
            case,
            medians(rounds, || measure(&posix, POSIX), || measure(&linux, INTERLOCK)),
            2.0,
        );
    }
}

fn words(top: &Path, program: &str, line: &str) -> Duration {
    time(command(top, program, line.split_whitespace()).stderr(Stdio::null()))
}

fn crowd(top: &Path, program: &str, line: &str) -> Duration {
    let mut one = command(top, program, line.split(' '));
    let started = Instant::now();
    let all = Vec::from_iter((0..50).map(|_| one.spawn().unwrap()));
    all.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    started.elapsed()
}

fn apply(top: &Path, program: &str, options: &str) -> Duration {
    let content = format!("{:016x}\n", fastrand::u64(..));
    let write = |number| serde_json::json!({ "op": "write", "path": file_name(number), "content": content });
    let patch = serde_json::json!({ "edits": Vec::from_iter((100..200).map(write)) });
    fs::write(top.join(".git/patch"), patch.to_string()).unwrap();
    words(top, program, &format!("apply {options} .git/patch"))
}

fn commit(top: &Path, program: &str) -> Duration {
    let mut git = command(top, program, ["git", "commit", "--allow-empty", "-m", "next"]);
    let started = Instant::now();
    let mut child = git.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    assert!(child.wait().unwrap().success());
    started.elapsed()
}
