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
    land(bench);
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

fn land(bench: &Bench) {
    let (top, made) = (bench.repository("workers-landing", 1000), Cell::new(0));
    let together = |count: usize| {
        let names: Vec<String> =
            (0..count).map(|_| format!("w{}", made.replace(made.get() + 1))).collect();
        for name in &names {
            time(
                command(&top, INTERLOCK, ["run", "--name", name, "--", "touch", name])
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
        "8 landings at once beside one, with a 1 s check",
        medians(5, || together(8), || together(1)),
        3.5,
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
