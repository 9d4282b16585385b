//! `update`.

use std::fs;
use std::os::unix::fs::MetadataExt as _;

use rustix::process::Signal;

use crate::support::*;

const INCREMENT: &str = "read n; echo $((n + 1))";

#[test]
fn a_hundred_parallel_increments_by_any_path_all_count() {
    for top in [repository(), sandbox().mkdir("plain")] {
        top.sh("mkdir sub && ln -s sub/n link && ln -s sub folder").ok();
        let gate = top.gate("first");
        let first = top.wrap("update sub/n", &format!("{gate}; {INCREMENT}")).start();
        gate.reached();
        let absolute = format!("{}/sub/n", top.text());
        let names = [(".", "link"), (".", "folder/n"), ("sub", "n"), ("..", &absolute)];
        let start = |&(folder, name): &(&str, &str)| {
            top.at(folder).wrap(&format!("update --no-sync {name}"), INCREMENT).start()
        };
        let all: Vec<Running> = names.iter().cycle().take(99).map(start).collect();
        top.at("sub").until_waiters(99);
        gate.open();
        all.into_iter().chain([first]).for_each(|one| assert_eq!(one.ok(), ""));
        assert_eq!(top.read("sub/n"), "100\n");
        assert!(top.path.join("link").is_symlink());
    }
}

#[test]
fn a_reader_never_sees_half_a_file() {
    let repo = repository();
    repo.write("list.json", "[0]");
    let gate = repo.gate("half");
    let filter = format!("tr -d ']'; {gate}; printf ',\"%09000d\"]' 0");
    repo.script("append", &filter);
    let script = "for _ in 1 2 3 4 5; do interlock update list.json -- ./append || exit; done";
    let writers = [(); 4].map(|()| repo.sh(script).start());
    let length =
        || serde_json::from_str::<Vec<serde_json::Value>>(&repo.read("list.json")).unwrap().len();
    for before in 1..=20 {
        gate.reached();
        assert_eq!(length(), before);
        gate.open();
        let started = std::time::Instant::now();
        while length() == before {
            assert!(started.elapsed() < PATIENCE);
        }
    }
    writers.into_iter().for_each(|writer| drop(writer.ok()));
}

#[test]
fn a_filter_that_fails_or_a_killed_update_changes_nothing() {
    let repo = repository();
    let failed = repo.wrap("update a.txt", "echo half; echo why >&2; exit 9").run();
    assert_eq!((failed.code(), &*failed.stderr), (Some(9), "why\n"));
    assert_eq!(repo.wrap("update new", "echo half; kill -9 $$").run().code(), None);
    repo.interlock("update a.txt -- no-such-program").run().fails(127, "command_not_found");
    let gate = repo.gate("filter");
    let killed = repo.wrap("update a.txt", &format!("echo half; {gate}")).start();
    gate.reached();
    signal(killed.pid(), Signal::KILL);
    assert_eq!(repo.json("update a.txt -- cat")["files"], serde_json::json!([]));
    assert_eq!(repo.git("status --porcelain"), "");
}

#[test]
fn a_writer_that_bypasses_interlock_causes_a_bounded_retry() {
    let repo = repository();
    let once = "cat; echo filter; [ -e saved ] || { touch saved; echo editor >> a.txt; }";
    repo.wrap("update a.txt", once).ok();
    assert_eq!(repo.read("a.txt"), "one\neditor\nfilter\n");
    repo.wrap("update new", "cat; echo filter; [ -e new ] || echo editor > new").ok();
    assert_eq!(repo.read("new"), "editor\nfilter\n");
    repo.wrap("update busy", "echo filter; echo editor >> busy").run().fails(73, "conflict");
    assert_eq!(repo.read("busy"), "editor\n".repeat(5));
}

#[test]
fn a_version_is_not_fooled_by_a_change_and_its_reversal() {
    let repo = repository();
    let version = |file: &str| repo.interlock(&format!("update --show-version {file}")).ok();
    let swap = |file: &str, version: &str| {
        repo.interlock(&format!("update {file} --if-version {version} -- echo swapped")).run()
    };
    for (file, there_and_back) in [
        ("a.txt", "interlock update a.txt -- echo two && interlock update a.txt -- echo one"),
        ("a.txt", "echo two > t && mv t a.txt && echo one > t && mv t a.txt"),
        ("new", "interlock update new -- echo two && rm new"),
    ] {
        let before = version(file);
        assert_eq!(version(file), before);
        repo.sh(there_and_back).ok();
        swap(file, &before).fails(73, "stale");
    }
    swap("a.txt", "junk").fails(65, "invalid");
    for file in ["a.txt", "new"] {
        let (current, edit) = (version(file), repo.hold(&format!("edit --path {file}")));
        let racers: Vec<Running> = (0..4)
            .map(|_| repo.wrap(&format!("update {file} --if-version {current}"), "echo $$").start())
            .collect();
        repo.until_waiters(4);
        edit.release();
        let mut codes: Vec<_> = racers.into_iter().map(|racer| racer.finish().code()).collect();
        codes.sort();
        assert_eq!(codes, [0, 73, 73, 73].map(Some));
    }
}

#[test]
fn bytes_and_permissions_stay_and_what_is_no_file_is_refused() {
    let repo = repository();
    repo.write("tool", b"\xe9\r\n\0");
    repo.chmod("tool", 0o750);
    repo.wrap("update tool", "cat; printf x").ok();
    assert_eq!(fs::read(repo.path.join("tool")).unwrap(), b"\xe9\r\n\0x");
    assert_eq!(repo.path.join("tool").metadata().unwrap().mode() & 0o777, 0o750);
    repo.sh("mkdir empty && mkfifo pipe && ln tool twin").ok();
    for name in ["empty", "pipe", "twin", ".git/config", "/"] {
        repo.interlock(&format!("update {name} -- echo")).run().fails(65, "invalid");
    }
}

#[test]
fn it_waits_for_a_bulk_change() {
    let repo = repository();
    let bulk = repo.hold("bulk");
    let update = repo.queue(1, &mut repo.wrap("update a.txt", "cat; echo after"));
    repo.write("a.txt", "switched\n");
    bulk.release();
    update.ok();
    assert_eq!(repo.read("a.txt"), "switched\nafter\n");
}
