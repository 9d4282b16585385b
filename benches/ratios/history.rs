//! What checkpoints and commits cost in a large repository with ten changed files.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::*;

pub fn run(bench: &Bench) {
    for (files, name, rounds) in [(20_000, "20,000", 151), (200_000, "200,000", 9)] {
        let top = bench.repository(&format!("history-{files}"), files);
        let changed: Vec<String> =
            (0..10).map(|number| file_name(number * files / 10 + 1)).collect();
        let turn = Cell::new(0);
        let script = || {
            format!(
                "for f in {}; do echo {} >> $f; done",
                changed.join(" "),
                turn.replace(turn.get() + 1)
            )
        };
        // The other branch differs in ten more files.
        let others: Vec<String> =
            (0..10).map(|number| file_name(number * files / 10 + 2)).collect();
        shell(
            &top,
            &format!(
                "git switch -qc other && rm {} && echo new > new && git add -A && git commit -qm other",
                others.join(" ")
            ),
        );
        // So that no file is as young as the index, which would make Git read them all.
        shell(
            &top,
            "git switch -q main && sleep 2 && git update-index --force-write-index && git status && sync",
        );

        let edit_then = |program: &str, arguments: &[&str]| {
            shell(&top, &script());
            // Each save names the folders that jj ignores.
            time(command(&top, program, arguments).stderr(Stdio::null()))
        };
        let save = || edit_then(INTERLOCK, &["checkpoint", "save"]);
        report(
            &format!("`checkpoint save` beside `git status`, {name} files"),
            medians(rounds, save, || edit_then("git", &["status"])),
            1.25,
        );

        let there_and_back = |program: &str, prefix: &[&str]| {
            let switch = |branch| {
                time(&mut command(&top, program, [prefix, &["switch", "-q", branch]].concat()))
            };
            (switch("other") + switch("main")) / 2
        };
        let times =
            medians(rounds, || there_and_back(INTERLOCK, &["git"]), || there_and_back("git", &[]));
        report(&format!("guarded `git switch` beside plain, {name} files"), times, 1.25);
        let floor = || {
            let questions = [
                (INTERLOCK, &["git", "rev-parse", "--git-dir"][..]),
                ("git", &["diff-tree", "-r", "--no-renames", "main", "other"]),
            ];
            let asked = questions.map(|(program, words)| time(&mut command(&top, program, words)));
            asked.into_iter().sum::<Duration>() + there_and_back("git", &[])
        };
        let times = medians(rounds, floor, || there_and_back("git", &[]));
        report_floor("start-up, two questions to Git, and the switch", times);

        shell(&top, "git commit -qam settled");
        let paths: Vec<&str> = changed.iter().map(String::as_str).collect();
        let ours = || {
            let edit = ["--as", "bench", "edit"]
                .into_iter()
                .chain(paths.iter().flat_map(|path| ["--path", path]));
            time(command(&top, INTERLOCK, edit).args(["--", "sh", "-c", &script()]));
            time(&mut command(&top, INTERLOCK, ["--as", "bench", "commit", "-m", "turn"]))
        };
        let peer = || edit_then("git", &[&["commit", "-qm", "turn", "--"], &paths[..]].concat());
        report(
            &format!("`commit` beside `git commit -- PATH`, {name} files"),
            medians(rounds, ours, peer),
            1.5,
        );

        if has_jj(&top) {
            report(
                &format!("`checkpoint save` beside `jj status`, {name} files"),
                medians(rounds, save, || edit_then("jj", &["--quiet", "status"])),
                0.75,
            );
        }
        fs::remove_dir_all(&top).unwrap();
    }
}

/// Makes the repository one of jj's too, if jj is installed.
fn has_jj(top: &Path) -> bool {
    if !is_installed("jj") {
        return false;
    }
    shell(
        top,
        "jj --quiet git init --colocate && sleep 2 && jj --quiet status && git status && sync",
    );
    true
}
