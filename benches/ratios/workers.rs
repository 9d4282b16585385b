//! What a worker costs to start, to keep, to list and to land.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::harness::*;

pub fn run(bench: &Bench) {
    let top = bench.repository("workers", 1);
    let flock = || time(&mut command(&top, "flock", [".git/lock", "true"]));
    let times = medians(301, || time(&mut in_place(&top)), flock);
    report("`run --in-place -- true` beside `flock FILE true`", times, 10.0);
    start(bench);
    start_warm(bench);
    ["merge", "squash", "rebase", "ff-only"].iter().for_each(|strategy| land(bench, strategy));
    idle(bench);
    list(bench);
}

fn in_place(top: &Path) -> Command {
    command(top, INTERLOCK, ["run", "--in-place", "--", "true"])
}

fn start(bench: &Bench) {
    let top = bench.repository("workers-20000", 20_000);
    // Nothing is deleted between rounds: a disk is slow to reuse what has just been freed.
    let fresh = |program, arguments: &[&str]| {
        shell(&top, "sync");
        time(command(&top, program, arguments).stderr(Stdio::null()))
    };
    let round = Cell::new(0);
    let peer = || {
        let path = format!("../plain/{}", round.replace(round.get() + 1));
        fresh("git", &["worktree", "add", "-q", &path])
    };
    let times = medians(9, || fresh(INTERLOCK, &["run", "--", "true"]), peer);
    report("`run -- true` beside `git worktree add`, 20,000 files", times, 1.1);
}

/// The ignored folder has the shape of a `node_modules`: many small files, and a few large ones.
fn start_warm(bench: &Bench) {
    for (tracked, ignored) in [(2000, 10_000), (20_000, 100_000)] {
        let top = bench.repository(&format!("workers-warm-{tracked}"), tracked);
        shell(&top, "echo /packages >> .git/info/exclude");
        for number in 0..ignored {
            let folder = top.join(format!("packages/{}/{}", number / 100, number / 10 % 10));
            fs::create_dir_all(&folder).unwrap();
            let size = if number % 1000 == 0 { 1 << 20 } else { 2000 };
            fs::write(folder.join(number.to_string()), vec![b'x'; size]).unwrap();
        }
        let fresh = |script: &str| {
            shell(&top, "sync");
            time(command(&top, "sh", ["-c", script]).stderr(Stdio::null()))
        };
        let peer =
            "to=../plain-$$; git worktree add -q --detach $to && cp -a --reflink=auto packages $to";
        let rounds = if tracked > 2000 { 3 } else { 9 };
        let times =
            medians(rounds, || fresh(&format!("{INTERLOCK} run --warm -- true")), || fresh(peer));
        let name = format!(
            "`run --warm -- true` beside `git worktree add` and `cp -a`, {tracked} and {ignored} files"
        );
        report(&name, times, 1.2);
    }
}

fn land(bench: &Bench, strategy: &str) {
    let (top, made) = (bench.repository(&format!("workers-{strategy}"), 1000), Cell::new(0));
    shell(&top, &format!("git config interlock.landStrategy {strategy}"));
    let together = |count: usize| {
        let names: Vec<String> =
            (0..count).map(|_| format!("w{}", made.replace(made.get() + 1))).collect();
        for (place, name) in names.iter().enumerate() {
            // Only a stack can be fast-forwarded one after the other.
            let script = match place.checked_sub(1).map(|below| &names[below]) {
                _ if strategy != "ff-only" => format!("touch {name}"),
                below => format!(
                    "git merge -q {}; touch {name}; git add {name}; git commit -qm {name}",
                    below.map_or("HEAD".into(), |below| format!("interlock/{below}"))
                ),
            };
            time(
                command(&top, INTERLOCK, ["run", "--name", name, "--", "sh", "-ec", &script])
                    .stderr(Stdio::null()),
            );
        }
        let started = Instant::now();
        let land = |name: &String| {
            command(&top, INTERLOCK, ["land", name, "--check", "sleep 1"])
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        let landers: Vec<_> = names.iter().map(land).collect();
        landers.into_iter().for_each(|mut lander| assert!(lander.wait().unwrap().success()));
        started.elapsed()
    };
    report(
        &format!("8 landings at once beside one, with a 1 s check: {strategy}"),
        medians(5, || together(8), || together(1)),
        2.0,
    );
}

fn idle(bench: &Bench) {
    const COUNT: usize = 200;
    const WINDOW: Duration = Duration::from_secs(5);
    let top = bench.repository("workers-idle", 1);
    shell(&top, &format!("git config interlock.workers {COUNT} && mkdir ../started"));
    let checkout = interlock::Checkout::at(&top);
    let mut sleeper = Command::new("sh");
    sleeper.args(["-c", "touch ~/started/$$; exec sleep 600"]);
    let start = |_| {
        checkout.start_worker(&sleeper, interlock::RunOptions::new().program(INTERLOCK)).unwrap()
    };
    let workers: Vec<interlock::Worker> = (0..COUNT).map(start).collect();
    while fs::read_dir(bench.home.join("started")).unwrap().count() < COUNT {
        std::thread::sleep(Duration::from_millis(100));
    }
    std::thread::sleep(Duration::from_secs(1));
    let folders: Vec<String> =
        workers.iter().map(|worker| format!("/proc/{}", worker.pid.unwrap())).collect();
    let first_number =
        |text: &str| text.split_whitespace().find_map(|word| word.parse::<u64>().ok()).unwrap();
    let on_cpu = || -> u64 {
        let threads =
            folders.iter().flat_map(|folder| fs::read_dir(format!("{folder}/task")).unwrap());
        threads
            .map(|thread| {
                first_number(&fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap())
            })
            .sum()
    };
    let before = on_cpu();
    std::thread::sleep(WINDOW);
    let spent = Duration::from_nanos(on_cpu() - before);
    let private_kib = |folder: &String| -> u64 {
        let facts = fs::read_to_string(format!("{folder}/smaps_rollup")).unwrap();
        facts.lines().filter(|line| line.starts_with("Private_")).map(first_number).sum()
    };
    let most = folders.iter().map(private_kib).max().unwrap() as f64 / 1024.0;
    workers.iter().for_each(|worker| drop(checkout.cancel_worker(&worker.id).unwrap()));
    println!(
        "| {COUNT} live workers: the largest supervisor's private memory | {most:.2} MiB | | | 4 MiB{} |",
        verdict(most < 4.0)
    );
    println!(
        "| {COUNT} live workers: CPU time of all in {WINDOW:?} | {spent:.2?} | | | none{} |",
        verdict(spent.is_zero())
    );
}

fn list(bench: &Bench) {
    let (full, empty) = (bench.repository("workers-full", 1), bench.repository("workers-empty", 1));
    (0..10_000).for_each(|_| _ = time(&mut in_place(&full)));
    let list = |top| time(&mut command(top, INTERLOCK, ["worker", "list"]));
    report(
        "`worker list` with 10,000 finished beside none",
        medians(301, || list(&full), || list(&empty)),
        3.0,
    );
}
