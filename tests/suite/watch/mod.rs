mod picture;
mod steps;
mod workers;

use std::os::unix::process::ExitStatusExt as _;

use rustix::process::Signal;

use crate::support::*;

const QUICKLY: &str = "watch --interval 20ms";

#[test]
fn it_follows_who_holds_and_who_waits_for_whom() {
    let repo = project();
    let terminal = Terminal::new(&repo, 120, 30);
    let _watch = terminal.start(QUICKLY);
    terminal.shows(&["~/repo on main, epoch 0"]);

    repo.replace_as("ann", "f", "1", "one");
    terminal.shows(&["ann", "apply", "ago", "f"]);
    let edit = repo.hold("--as ann edit");
    let bulk = repo.queue(1, &mut repo.by("bob", "git switch --detach"));
    let late = repo.queue(2, &mut repo.by("cy", "edit --wait 60 -- true"));
    terminal.shows(&["ann", "edit", "holds", "--hold"]);
    terminal.shows(&["bob", "bulk", "waits for ann  ", "git switch --detach"]);
    terminal.shows(&["cy", "edit", "waits for bob  "]);
    edit.kill();
    bulk.ok();
    late.ok();
    terminal.hides("Holding and waiting");
    terminal.shows(&["~/repo, epoch 2"]);

    repo.by("ann", "claim src docs").ok();
    terminal.shows(&["ann", "left", "docs"]);
    repo.by("ann", "release").ok();
    terminal.hides("Claims");
    repo.write("by-an-editor", "");
    terminal.press("r");
    terminal.shows(&["(unowned)", "by-an-editor"]);
}

#[test]
fn others_text_never_steers_the_terminal() {
    let repo = repository();
    let evil = "\x1b]0;title\x07\x1b[5m\u{9b}5m\r\u{202e}";
    let gate = repo.gate("inside");
    repo.edit_as(evil, &format!("file{evil}"), &format!("echo > 'file{evil}'"));
    repo.by(evil, "checkpoint save --label").arg(evil).ok();
    repo.by(evil, "claim").arg(evil.replace(['[', ']'], "")).ok();
    repo.sh("printf x > \"$(printf 'raw\\233')\" && git switch -qc 'b\u{9b}\u{202e}'").ok();
    let script = format!("{gate} # {evil}");
    let inside = ["--", "interlock", "edit", "--", "sh", "-c", &script];
    let _holder = repo.by(evil, "lock").arg(evil).args(inside).start();
    gate.reached();

    let terminal = Terminal::new(&repo, 400, 40);
    let watch = terminal.start(QUICKLY);
    terminal.shows(&[r"\u{1b}]0;title\u{7}", "holds", r"file\u{1b}"]);
    terminal.shows(&[r"raw\x9b"]);
    terminal.shows(&[r"on b\u{9b}\u{202e}"]);
    terminal.shows(&["checkpoint", r"\r\u{202e}"]);
    terminal.press("q");
    watch.ok();
    let piped = repo.interlock("watch").ok();
    assert!(!piped.contains('\x1b'));
    for shown in [String::from_utf8(terminal.bytes()).unwrap(), piped] {
        for code in ["\x1b]", "\x07", "\x1b[5m", "\u{9b}", "\r", "\u{202e}"] {
            assert!(!shown.contains(code), "{code:?} in {shown:?}");
        }
    }
}

#[test]
fn however_it_ends_the_terminal_is_as_it_was() {
    let repo = repository();
    for ending in [Ok("q"), Ok("\x03"), Err(Signal::TERM), Err(Signal::HUP), Err(Signal::INT)] {
        let terminal = Terminal::new(&repo, 80, 24);
        let (before, watch) = (terminal.stty("-g"), terminal.start("watch --interval 1h"));
        terminal.shows(&["Events"]);
        assert!(terminal.screen().alternate_screen() && terminal.stty("-g") != before);
        match ending {
            Ok(keys) => terminal.press(keys),
            Err(ending) => signal(watch.pid(), ending),
        }
        let ended = watch.finish();
        assert_eq!(ended.status.signal(), ending.err().map(Signal::as_raw));
        assert_eq!((ended.code(), &*ended.stderr), (ending.ok().map(|_| 0), ""));
        terminal.until("restored", |screen| !screen.alternate_screen() && !screen.hide_cursor());
        assert_eq!(terminal.stty("-g"), before);
    }
}

#[test]
fn it_fits_any_size_and_scrolls_to_what_does_not() {
    let repo = repository();
    repo.sh("for n in $(seq 10 29); do interlock --as 俳優$n claim area-$n; done").ok();
    let terminal = Terminal::new(&repo, 60, 16);
    let mut watch = terminal.start(QUICKLY);
    terminal.shows(&["Claims", "more"]);
    terminal.hides("area-29");
    terminal.press(&"\t".repeat(5));
    terminal.press(&"j".repeat(30));
    terminal.shows(&["俳優29", "area-29"]);
    terminal.hides("area-10");
    terminal.press("\x1b");
    terminal.shows(&["Actors"]);
    for (columns, rows) in [(2, 2), (14, 200), (200, 3), (5, 12)] {
        let drawn = terminal.bytes().len();
        terminal.resize(columns, rows);
        eventually("it drew again", || terminal.bytes().len() > drawn);
    }
    terminal.resize(120, 60);
    terminal.shows(&["area-29"]);
    assert!(watch.is_running(), "{}", watch.stderr());
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "it uses /proc")]
fn while_nothing_happens_it_runs_no_git_and_writes_nothing() {
    let repo = repository();
    let git = repo.sh("command -v git").ok();
    repo.home().script("bin/git", &format!("echo >> ~/runs; exec {git} \"$@\""));
    let terminal = Terminal::new(&repo, 80, 24);
    let watch = terminal.start(QUICKLY);
    terminal.shows(&["╯"]);
    terminal.until("drawn", vt100::Screen::hide_cursor);
    let reads = || {
        let counts = repo.read(&format!("/proc/{}/io", watch.pid()));
        let count = counts.lines().find_map(|line| line.strip_prefix("syscr: "));
        count.unwrap().parse::<u64>().unwrap()
    };
    let traces = || (repo.home().read("runs"), terminal.bytes());
    repo.interlock("bulk -- true").ok();
    terminal.shows(&["epoch 2"]);
    let looks = |count| {
        let start = reads();
        eventually("it looked again", || reads() > start + count);
    };
    looks(20);
    let before = traces();
    looks(50);
    assert_eq!(traces(), before);
}

#[test]
fn it_outlives_a_checkout_or_a_store_that_is_away() {
    let repo = repository();
    let terminal = Terminal::new(&repo.home(), 120, 24);
    let _watch = terminal.start(&format!("-C repo --store nonsense {QUICKLY}"));
    terminal.shows(&["that kind of store is unknown"]);
    repo.home().sh("mv repo away").ok();
    terminal.shows(&["cannot examine"]);
    repo.home().sh("mv away repo").ok();
    terminal.shows(&["~/repo on main"]);
    repo.home().interlock("-C missing watch").run().fails(66, "lookup");
}

#[test]
fn without_a_terminal_it_prints_once() {
    let repo = repository();
    let _edit = repo.hold("--as ann edit");
    let text = repo.interlock("watch").ok();
    assert!(text.starts_with("~/repo on main, epoch 0\n\nActors\n  ann  holds\n"), "{text}");
    assert_eq!(repo.json("watch")["holders"][0]["actor"], "ann");
    let terminal = Terminal::new(&repo, 80, 24);
    terminal.start("watch --once").ok();
    terminal.shows(&["ann  holds"]);
    assert!(!terminal.bytes().contains(&0x1b));
}
