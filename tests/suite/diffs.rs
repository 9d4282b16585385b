//! Diffs and long work on a terminal.

use crate::support::*;

fn printed(repo: &Dir, arguments: &str) -> String {
    let terminal = Terminal::new(repo, 100, 40);
    terminal.start(arguments).ok();
    terminal.shows(&["last"]);
    String::from_utf8(terminal.bytes()).unwrap()
}

#[test]
fn a_diff_is_coloured_and_paged_as_gits_are() {
    let repo = project();
    repo.sh("printf -- '-- a/x\\nend\\n' > f && git commit -qam dashes").ok();
    let id = repo.replace_as("ann", "f", "-- a/x\nend", "\x1b[2Jlast");
    repo.set("core.pager", "sed \"s/^/$LESS:/\"");
    let show = format!("show {id}");
    let text = printed(&repo, &show);
    assert!(
        text.contains("FRX:\x1b[31m--- a/x\x1b[m") && text.contains("\x1b[1m--- a/f"),
        "{text:?}"
    );
    assert!(text.contains("\x1b[32m+\\u{1b}[2Jlast"), "{text:?}");
    assert!(repo.interlock(&show).ok().ends_with("\n-end\n+\x1b[2Jlast"));

    repo.set("color.diff.old", "blue");
    repo.set("core.pager", "no-such-pager");
    assert!(printed(&repo, &format!("undo {id} --dry-run")).contains("\x1b[34m-\\u{1b}"));
    repo.set("core.pager", "cat");
    repo.home().sh("mkdir plain && printf '#!/bin/sh\\nNO_COLOR=1 exec \"$@\"' > plain/run").ok();
    let terminal = Terminal::new(&repo, 100, 40);
    terminal.start(&format!("lock any -- sh ~/plain/run interlock {show}")).ok();
    terminal.shows(&["last"]);
    assert!(!terminal.bytes().contains(&0x1b));
    repo.set("color.ui", "never");
    assert!(!printed(&repo, &show).contains('\x1b'));
}

#[test]
fn long_work_shows_progress_and_takes_it_away_again() {
    let repo = project();
    repo.interlock("run --name job -- touch new").ok();
    let (gate, terminal) = (repo.gate("check"), Terminal::new(&repo, 100, 10));
    repo.set("interlock.check", &gate.to_string());
    let land = terminal.start(&format!("land job 2> {}", terminal.name()));
    gate.reached();
    terminal.shows(&["being checked: 1s"]);
    gate.open();
    land.ok();
    terminal.shows(&["job landed"]);
    terminal.hides("being checked:");
}
