//! What entering and leaving a section costs.

use std::fs;
use std::hint::black_box;

use interlock::Checkout;

use crate::harness::*;

pub fn run(bench: &Bench) {
    let (small, large) = (bench.repository("small", 1), bench.repository("large", 20_000));
    // Leaves the state that a checkout in use has.
    time(&mut command(&small, INTERLOCK, ["git", "reset", "--hard"]));
    shell(&small, "sync");
    let lock = bench.home.join("lock");
    let lock = lock.to_str().unwrap();
    let duel = |mut ours, mut peer| medians(1001, || time(&mut ours), || time(&mut peer));
    for kind in ["edit", "bulk"] {
        let ours = |top| command(top, INTERLOCK, [kind, "--", "true"]);
        report(
            &format!("`{kind} -- true` beside `flock FILE true`"),
            duel(ours(&small), command(&small, "flock", [lock, "true"])),
            1.7,
        );
        report(
            &format!("`{kind} -- true`, 20,000 files beside 1"),
            duel(ours(&large), ours(&small)),
            1.05,
        );
        report_memory(&format!("`{kind} -- true`, 20,000 files"), &ours(&large), 8.0);
    }
    let read = ["git", "rev-parse", "HEAD"];
    let times = duel(
        command(&small, INTERLOCK, read),
        command(&small, "flock", [lock].into_iter().chain(read)),
    );
    report("`git rev-parse HEAD` beside the same under `flock`", times, 1.1);

    let deep = small.join("a/b/c/d/e/f");
    fs::create_dir_all(&deep).unwrap();
    let stat = || per_call(1000, || _ = black_box(rustix::fs::stat(&deep).unwrap()));
    let edit = || per_call(100, || drop(Checkout::at(&deep).edit().unwrap()));
    let bulk = || per_call(100, || drop(Checkout::at(&deep).bulk().unwrap()));
    report("library edit, 6 folders deep, beside one `stat`", medians(301, edit, stat), 30.0);
    report("library bulk change, the same", medians(301, bulk, stat), 60.0);
}
