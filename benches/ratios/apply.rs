//! What an apply costs beside `git apply`, and how that grows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::harness::*;

const MIB: f64 = (1 << 20) as f64;
const DURABLE: &[&str] = &["apply"];
const NO_SYNC: &[&str] = &["apply", "--no-sync"];
const TARGETS: [(&[&str], f64); 2] = [(NO_SYNC, 1.1), (DURABLE, 2.0)];

/// A repository, a patch and its reverse, which are applied in turn.
struct Seesaw {
    top: PathBuf,
    patches: [PathBuf; 2],
    turn: usize,
}

impl Seesaw {
    /// One line changes in each file.
    fn files(bench: &Bench, name: &str, files: usize) -> Self {
        let top = bench.repository(&format!("{name}-{files}"), files);
        let diff = |[old, new]: [&str; 2], number: usize| {
            let (name, line) = (file_name(number), |line| format!("{line} of file {number}\n"));
            let context = |lines: [u8; 3]| lines.map(|at| line(format!(" line {at}"))).concat();
            format!("diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -8,7 +8,7 @@\n")
                + &context([7, 8, 9])
                + &line(format!("-{old} 10"))
                + &line(format!("+{new} 10"))
                + &context([11, 12, 13])
        };
        Self::new(top, |words| (0..files).map(|number| diff(words, number)).collect())
    }

    /// Every tenth line of one file changes, by a diff or by JSON edits.
    fn lines(bench: &Bench, changes: usize, json: bool) -> Self {
        let top = bench.repository(&format!("lines-{changes}-{json}"), 1);
        let content: String = (0..10 * changes).map(|at| format!("line {at};\n")).collect();
        fs::write(top.join("long"), content).unwrap();
        Self::new(top, |[old, new]| {
            let places = (0..changes).map(|change| 10 * change + 1);
            let hunk = |at: usize| {
                let (above, below) = (at - 1, at + 1);
                format!(
                    "@@ -{at},3 +{at},3 @@\n line {above};\n-{old} {at};\n+{new} {at};\n line {below};\n"
                )
            };
            let edit = |at| {
                format!(
                    r#"{{"op":"replace","path":"long","old":"{old} {at};","new":"{new} {at};"}}"#
                )
            };
            match json {
                true => format!(r#"{{"edits":[{}]}}"#, Vec::from_iter(places.map(edit)).join(",")),
                false => {
                    String::from("--- a/long\n+++ b/long\n") + &String::from_iter(places.map(hunk))
                }
            }
        })
    }

    fn new(top: PathBuf, patch: impl Fn([&str; 2]) -> String) -> Self {
        let patches = [["line", "LINE"], ["LINE", "line"]].map(|words| {
            let file = top.with_extension(format!("{}.patch", words[0].as_bytes()[0]));
            fs::write(&file, patch(words)).unwrap();
            file
        });
        Self { top, patches, turn: 0 }
    }

    fn next(&mut self, program: &str, arguments: &[&str]) -> Command {
        let mut next = command(&self.top, program, arguments);
        next.arg(&self.patches[self.turn % 2]);
        self.turn += 1;
        next
    }

    /// Times the first patch on files that `git checkout .` has just written. They have no blocks
    /// on disk yet, which makes them cheap for Git to unlink and leaves more for a sync to write.
    fn time_after_checkout(&self, program: &str, arguments: &[&str]) -> Duration {
        time(&mut command(&self.top, "git", ["checkout", "-q", "."]));
        time(command(&self.top, program, arguments).arg(&self.patches[0]))
    }

    /// Times the next patch on files that have been flushed to disk.
    fn time(&mut self, program: &str, arguments: &[&str]) -> Duration {
        flush(&self.top);
        time(&mut self.next(program, arguments))
    }

    fn report_memory(&mut self, case: &str) {
        let budget = 32.0 + 2.0 * fs::metadata(&self.patches[0]).unwrap().len() as f64 / MIB;
        report_memory(case, &self.next(INTERLOCK, NO_SYNC), budget);
    }
}

fn flush(folder: &Path) {
    assert!(std::process::Command::new("sync").arg("-f").arg(folder).status().unwrap().success());
}

pub fn run(bench: &Bench) {
    for (files, rounds) in [(1, 301), (100, 101), (1000, 21), (10_000, 5)] {
        let repository = Seesaw::files(bench, "both", files);
        flush(&repository.top);
        for (arguments, target) in TARGETS {
            let times = medians(
                rounds,
                || repository.time_after_checkout(INTERLOCK, arguments),
                || repository.time_after_checkout("git", DURABLE),
            );
            let case = format!("`{}` beside `git apply`, files: {files}", arguments.join(" "));
            report(&case, times, target);
        }
    }
    on_flushed_files(bench);
    beside_unflushed_writes(bench);
    growth(bench);
    memory(bench);
}

/// Here Git pays for freeing the old files' blocks, which Interlock leaves to `interlock gc`.
fn on_flushed_files(bench: &Bench) {
    let [mut ours, mut peer] = ["ours", "peer"].map(|name| Seesaw::files(bench, name, 100));
    for (arguments, target) in TARGETS {
        let times = medians(41, || ours.time(INTERLOCK, arguments), || peer.time("git", DURABLE));
        report(&format!("`{}`, 100 flushed files", arguments.join(" ")), times, target);
    }
}

fn beside_unflushed_writes(bench: &Bench) {
    let [mut ours, mut peer] = ["ours", "peer"].map(|name| Seesaw::files(bench, name, 1));
    let build = bench.home.join("build");
    for (arguments, target) in TARGETS {
        fs::write(&build, vec![1; 300_000_000]).unwrap();
        let times = medians(
            201,
            || time(&mut ours.next(INTERLOCK, arguments)),
            || time(&mut peer.next("git", DURABLE)),
        );
        fs::remove_file(&build).unwrap();
        let case = format!("`{}`, one file, beside 300 MB unflushed", arguments.join(" "));
        report(&case, times, target);
    }
    fs::write(&build, vec![1; 300_000_000]).unwrap();
    floors(bench, &mut peer);
    fs::remove_file(&build).unwrap();
}

/// What no code of an apply can save: starting the command, and the disk's part of the journal.
fn floors(bench: &Bench, peer: &mut Seesaw) {
    let top = tempfile::tempdir_in(&bench.home).unwrap();
    let top = top.path();
    shell(top, "mkdir applying kept tree && echo old > tree/file");
    let mut number = 0;
    for (how, is_durable) in [("without", false), ("with", true)] {
        // It is refused as soon as it looks for its patch.
        let mut start = command(top, INTERLOCK, ["apply", "missing"]);
        start.stderr(Stdio::null());
        let floor = || {
            let started = Instant::now();
            assert!(!start.status().unwrap().success());
            number += 1;
            bare_journal(top, number, is_durable);
            started.elapsed()
        };
        let times = medians(201, floor, || time(&mut peer.next("git", DURABLE)));
        report_floor(&format!("start-up and a bare journal, {how} `fsync`"), times);
    }
}

fn bare_journal(top: &Path, number: usize, is_durable: bool) {
    let sync = |paths: &[&Path]| {
        for path in paths.iter().filter(|_| is_durable) {
            fs::File::open(path).unwrap().sync_all().unwrap();
        }
    };
    let [applying, kept, tree] = ["applying", "kept", "tree"].map(|name| top.join(name));
    let folder = applying.join(number.to_string());
    let [slot, draft, journal, done] =
        ["0", "draft", "journal", "done"].map(|name| folder.join(name));
    fs::create_dir(&folder).unwrap();
    [&slot, &draft].into_iter().for_each(|file| fs::write(file, file_content(0)).unwrap());
    sync(&[&slot, &draft, &folder, &applying]);
    fs::rename(&draft, &journal).unwrap();
    renameat_with(CWD, &slot, CWD, tree.join("file"), RenameFlags::EXCHANGE).unwrap();
    sync(&[&tree, &folder]);
    fs::rename(&journal, done).unwrap();
    fs::rename(&folder, kept.join(number.to_string())).unwrap();
}

fn growth(bench: &Bench) {
    let many_files = &mut Seesaw::files(bench, "ours", 10_000);
    let compare = |case: &str, large: &mut Seesaw, mut small: Seesaw| {
        let times =
            medians(5, || large.time(INTERLOCK, DURABLE), || small.time(INTERLOCK, DURABLE));
        report(case, times, 12.0);
    };
    compare("10,000 files beside 1,000", many_files, Seesaw::files(bench, "ours", 1000));
    let lines = |changes, json| Seesaw::lines(bench, changes, json);
    compare(
        "100,000 hunks in a file beside 10,000",
        &mut lines(100_000, false),
        lines(10_000, false),
    );
    compare("10,000 JSON edits beside 1,000", &mut lines(10_000, true), lines(1000, true));
    many_files.report_memory("memory, 10,000 files");
}

fn memory(bench: &Bench) {
    Seesaw::files(bench, "ours", 100_000).report_memory("memory, 100,000 files");
    let lines = 1 << 20;
    let header = format!("--- /dev/null\n+++ b/large\n@@ -0,0 +1,{lines} @@\n");
    let add = |_: [&str; 2]| header.clone() + &format!("+{:126}\n", "text").repeat(lines);
    Seesaw::new(bench.repository("one-large", 1), add).report_memory("memory, a new 128 MiB file");
    let mut small_patch = Seesaw::lines(bench, 1, false);
    let mut long = fs::read(small_patch.top.join("long")).unwrap();
    long.extend(b"more lines here\n".repeat(4 << 20));
    fs::write(small_patch.top.join("long"), long).unwrap();
    small_patch.report_memory("memory, one line of a 64 MiB file");
}
