use rustix::process::Signal;

use super::QUICKLY;
use crate::support::*;

#[test]
fn it_follows_workers_through_the_land_queue() {
    let repo = repository();
    let (work, check) = (repo.gate("work"), repo.gate("check"));
    let terminal = Terminal::new(&repo, 200, 40);
    let _watch = terminal.start(QUICKLY);
    repo.wrap("run -d --name ann", &format!("echo ann > a.txt; {work}")).ok();
    terminal.shows(&["ann", "running", "echo ann"]);
    work.open();
    terminal.shows(&["ann", "succeeded", "ago"]);
    repo.wrap("run --name bob", "echo bob > a.txt # \x1b]0;title\x07").ok();
    terminal.shows(&["ann and bob", "a.txt"]);

    let first = repo.interlock("land ann --check").arg(check.to_string()).start();
    check.reached();
    let second = repo.interlock("land bob").start();
    terminal.shows(&["ann", "succeeded, landing"]);
    terminal.shows(&["1  ann  onto main"]);
    terminal.shows(&["2  bob  onto main"]);
    check.open();
    first.ok();
    second.finish().fails(73, "conflict");
    terminal.shows(&["ann", "succeeded, landed"]);
    terminal.shows(&["bob", "succeeded, conflict", "title", "a.txt"]);
    terminal.hides("Land queue");
    assert!(!terminal.bytes().contains(&7));
    assert!(repo.interlock("watch").ok().contains("\nWorkers\n  bob  succeeded, conflict"));
}

#[test]
fn settling_a_lost_worker_holds_up_nothing_else() {
    let repo = repository();
    let (work, stopping) = (repo.gate("work"), repo.gate("stopping"));
    let script = format!("trap '{stopping}; exit' TERM; {work} & wait");
    repo.wrap("run -d --name ann --grace 1h", &script).ok();
    work.reached();
    signal(repo.json("worker show ann")["pid"].as_u64().unwrap() as u32, Signal::KILL);

    let terminal = Terminal::new(&repo, 200, 24);
    let _watch = terminal.start(QUICKLY);
    stopping.reached();
    let _edit = repo.hold("--as bob edit");
    terminal.shows(&["bob", "edit", "holds"]);
    stopping.open();
    terminal.shows(&["ann", "lost", "its supervisor died"]);
}
