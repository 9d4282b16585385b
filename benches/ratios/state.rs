//! What named locks, `update` and `once` cost. `bkt` must be on PATH: `cargo install bkt`.

use std::fs;
use std::io::Read as _;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use interlock::Checkout;
use rustix::process::{Pid, Signal};

use crate::harness::*;

pub fn run(bench: &Bench) {
    let top = bench.repository("state", 1);
    let file = bench.home.join("state-lock");
    let file = file.to_str().unwrap();
    let duel = |mut ours, mut peer| medians(1001, || time(&mut ours), || time(&mut peer));
    let lock = || command(&top, INTERLOCK, ["lock", "x", "--", "true"]);
    let times = duel(lock(), command(&top, "flock", [file, "true"]));
    report("`lock x -- true` beside `flock FILE true`", times, 1.7);

    let once = command(&top, INTERLOCK, ["once", "k", "--", "echo", "token"]);
    let mut bkt = command(&top, "bkt", ["--ttl", "1h", "--", "echo", "token"]);
    bkt.env("BKT_TMPDIR", &bench.home);
    report("a `once` hit beside a hit of `bkt`", duel(once, bkt), 1.25);

    let filter = ["update", "--no-sync", "n", "--", "sh", "-c", "read n; echo $((n + 1))"];
    // Only the second is as safe for readers as `update` is.
    for (how, write) in [("in place", "> n"), ("by rename", "> n.new; mv n.new n")] {
        let script = format!("read n < n; echo $((n + 1)) {write}");
        let times = medians(
            21,
            || increments(&top, command(&top, INTERLOCK, filter)),
            || increments(&top, command(&top, "flock", [file, "sh", "-c", &script])),
        );
        report(&format!("100 contended `update --no-sync` beside `flock`, {how}"), times, 1.5);
    }

    let times = medians(201, || hand_over(&top), || time(&mut lock()));
    report("hand-over after a holder's death beside one `lock x -- true`", times, 1.0);
    crowd(&top, 1000);
}

fn finish(children: Vec<Child>) {
    children.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
}

fn increments(top: &Path, mut increment: Command) -> Duration {
    fs::write(top.join("n"), "0\n").unwrap();
    let started = Instant::now();
    finish((0..100).map(|_| increment.spawn().unwrap()).collect());
    let taken = started.elapsed();
    assert_eq!(fs::read_to_string(top.join("n")).unwrap(), "100\n");
    taken
}

fn until_lockers(top: &Path, count: usize) {
    while Checkout::at(top).locks().unwrap().len() != count {
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// From the kill of a holder and its command to the first output of the next holder's command.
fn hand_over(top: &Path) -> Duration {
    let start = |script: &[&str]| {
        let mut lock = command(top, INTERLOCK, ["lock", "x", "--"].iter().chain(script));
        std::os::unix::process::CommandExt::process_group(&mut lock, 0);
        lock.stdout(Stdio::piped()).spawn().unwrap()
    };
    let hear = |child: &mut Child| child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let mut holder = start(&["sh", "-c", "echo; exec sleep 60"]);
    hear(&mut holder);
    let mut next = start(&["echo"]);
    until_lockers(top, 2);
    std::thread::sleep(Duration::from_millis(2));
    let started = Instant::now();
    rustix::process::kill_process_group(Pid::from_child(&holder), Signal::KILL).unwrap();
    hear(&mut next);
    let taken = started.elapsed();
    holder.wait().unwrap();
    finish(vec![next]);
    taken
}

fn crowd(top: &Path, size: usize) {
    let checkout = Checkout::at(top);
    let held = checkout.lock(["x"]).unwrap();
    let mut lock = command(top, INTERLOCK, ["lock", "x", "--wait", "10m", "--", "true"]);
    let waiters: Vec<Child> =
        (0..size).map(|_| lock.stderr(Stdio::null()).spawn().unwrap()).collect();
    until_lockers(top, size + 1);
    // Each says once, after a second, whom it waits for.
    std::thread::sleep(Duration::from_secs(3));
    let on_cpu = || {
        let nanoseconds = |waiter: &Child| {
            let numbers = fs::read_to_string(format!("/proc/{}/schedstat", waiter.id())).unwrap();
            numbers.split(' ').next().unwrap().parse::<u64>().unwrap()
        };
        Duration::from_nanos(waiters.iter().map(nanoseconds).sum())
    };
    let before = on_cpu();
    assert!(!before.is_zero(), "this kernel does not count time on the CPU");
    std::thread::sleep(Duration::from_secs(5));
    let spent = on_cpu() - before;
    let verdict = if spent.is_zero() { "" } else { " missed" };
    println!("| CPU time of {size} waiters in 5 s | {spent:.2?} | | | none{verdict} |");
    let started = Instant::now();
    drop(held);
    finish(waiters);
    println!("| those {size} finish | {:.2?} | | | |", started.elapsed());
}
