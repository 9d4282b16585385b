//! What a named actor's guarded Git costs beside plain Git, while another actor has changes pending.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::harness::*;

const IGNORED_FILES: usize = 30_000;

/// One of two equal repositories, each with its own way of running Git.
struct Side<'a> {
    top: &'a Path,
    is_guarded: bool,
    turn: Cell<usize>,
}

impl Side<'_> {
    fn git(&self, line: &str) -> Duration {
        let mut git = match self.is_guarded {
            true => command(self.top, INTERLOCK, ["--as", "bo", "git"]),
            false => command(self.top, "git", [""; 0]),
        };
        time(git.args(line.split(' ')).stderr(Stdio::null()))
    }

    /// Changes three files. It is not timed.
    fn edit(&self) {
        let (paths, turn) = ([1, 101, 201].map(file_name), self.turn.replace(self.turn.get() + 1));
        let mut edit = command(self.top, INTERLOCK, ["--as", "bo", "edit"]);
        let script = format!("for f in {}; do echo {turn} >> $f; done", paths.join(" "));
        time(
            edit.args(paths.iter().flat_map(|path| ["--path", path]))
                .args(["--", "sh", "-c", &script]),
        );
    }
}

pub fn run(bench: &Bench) {
    for (files, name, rounds) in [(2_000, "2,000", 61), (20_000, "20,000", 31)] {
        let tops =
            ["guarded", "plain"].map(|side| prepare(bench, &format!("git-{side}-{files}"), files));
        let [ours, peer] = [(&tops[0], true), (&tops[1], false)].map(|(top, is_guarded)| Side {
            top,
            is_guarded,
            turn: Cell::new(0),
        });
        let compare = |case: &str, target: Option<f64>, step: &dyn Fn(&Side<'_>) -> Duration| {
            let (case, times) =
                (format!("{case}, {name} files"), medians(rounds, || step(&ours), || step(&peer)));
            match target {
                Some(target) => report(&case, times, target),
                None => report_ratio(&case, times),
            }
        };
        let if_large = |target| (files > 2_000).then_some(target);

        for read in ["status", "diff", "log -20"] {
            compare(&format!("`{read}`"), Some(1.1), &|side| side.git(read));
        }
        let start_up = || time(&mut command(ours.top, "env", ["git", "log", "-20"]));
        report_floor(
            &format!("`log -20` through `env`, {name} files"),
            medians(rounds, start_up, || peer.git("log -20")),
        );
        compare("`switch BRANCH`", if_large(1.5), &|side| {
            (side.git("switch -q other") + side.git("switch -q main")) / 2
        });
        compare("`stash`", if_large(2.0), &|side| {
            side.edit();
            let taken = side.git("stash -q");
            side.git("stash pop -q");
            taken
        });
        compare("`commit -a`", Some(2.5), &|side| {
            side.edit();
            side.git("commit -qam turn")
        });
        compare("`add -A && commit`", Some(2.5), &|side| {
            side.edit();
            side.git("add -A") + side.git("commit -qm turn")
        });
        shell(&tops[0], "git config interlock.activeFor 0");
        compare("`commit -a` with nobody else active", Some(2.5), &|side| {
            side.edit();
            side.git("commit -qam turn")
        });
        tops.iter().for_each(|top| fs::remove_dir_all(top).unwrap());
    }
}

/// With a branch that differs in eleven files, a large ignored folder, and a change of Ann's.
fn prepare(bench: &Bench, name: &str, files: usize) -> std::path::PathBuf {
    let top = bench.repository(name, files);
    for number in 0..IGNORED_FILES {
        let file =
            top.join(format!("node_modules/{}/{}/{number}.js", number / 100, number / 10 % 10));
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    let others: Vec<String> = (0..10).map(|number| file_name(number * files / 10 + 2)).collect();
    let (others, anns) = (others.join(" "), file_name(3));
    shell(
        &top,
        &format!(
            "echo node_modules > .git/info/exclude && git switch -qc other && rm {others} && echo new > new \
         && git add -A && git commit -qm other && git switch -q main \
         && {INTERLOCK} --as ann edit --path {anns} -- sh -c 'echo ann >> {anns}'"
        ),
    );
    // So that no file is as young as the index, which would make Git read them all.
    shell(&top, "sleep 2 && git update-index --force-write-index && git status && sync");
    top
}
