//! From format 1 to the log of version 2, compressed content and the table of owners.

use super::{stored, table};
use crate::retention::exposed;
use crate::support::*;

#[test]
fn old_owners_are_folded_before_the_old_log_is_dropped() {
    let repo = stored("log-1");
    repo.set("interlock.retention", "0");
    assert_ne!(repo.json("gc")["dropped"], 0);
    assert!(repo.by("ann", "git stash drop").run().fails(77, "owned").contains("cy"));
    repo.git("reset -q");
    repo.by("bo", "commit -m mine").ok();
    assert_eq!([repo.squeezed("HEAD:f"), repo.squeezed("f")], ["12345678B", "A2345678B"]);
}

#[test]
fn old_state_becomes_private_on_first_use() {
    for (name, text) in [("log-1", "echo edited"), ("hooks-1", "make"), ("workers-1", "sed")] {
        let repo = stored(name);
        assert_ne!(exposed(&repo, text), "", "{name}");
        repo.interlock(if name == "workers-1" { "worker list" } else { "status" }).ok();
        assert_eq!(exposed(&repo, text), "", "{name}");
    }
}

#[test]
fn the_table_and_compressed_content_open_whole() {
    let repo = stored("owners-1");
    assert_eq!(table(&repo.json("history"), &["actor", "kind"]), ["cy edit", "di edit"]);
    repo.by("di", "undo").ok();
    assert_eq!(repo.sh("wc -l < large").ok(), "5001");
    assert!(repo.by("bo", "commit -m mine").run().fails(73, "conflict").contains("f (line 1)"));
    repo.by("ann", "commit -m mine").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "A23456789");
    repo.by("bo", "commit -m mine").ok();
    assert_eq!(repo.squeezed("HEAD:f"), "X2345678B");
}

/// `INTERLOCK_TEST_RELEASE` is the command of 41deaea, which `.ci/release` builds.
#[test]
fn the_first_release_hands_its_work_over_and_then_refuses_to_touch_it() {
    let Some(release) = std::env::var_os("INTERLOCK_TEST_RELEASE") else {
        return skip("the first release, as its command was not given");
    };
    let repo = project();
    let old = |arguments: &str| repo.command(&release).args(shlex::split(arguments).unwrap()).run();
    let large = noise(1, 20_000) + "\n";
    repo.write("large", &large);
    old("--as ann edit --path f -- sed -i s/1/A/ f").ok();
    old("--as bob edit --path large -- sh -c 'echo old >> large'").ok();
    // A question changes nothing that the release could misread.
    repo.interlock("status").ok();
    old("--as bob edit --path f -- sed -i s/9/B/ f").ok();
    assert!(old("status").ok().contains("changed by bob"));

    repo.edit_as("bob", "large", "echo new >> large");
    repo.set("interlock.retention", "0");
    let listing = || repo.sh("cksum .git/interlock/log .git/interlock/content/*").ok();
    let before = listing();
    for command in
        ["gc", "history", "--as bob undo", "--as bob commit -m mine", "--as bob git reset --hard"]
    {
        let refused = old(command);
        assert!(
            refused.code() != Some(0) && refused.stderr.contains("newer"),
            "{command}: {refused:?}"
        );
    }
    assert_eq!(listing(), before);

    let ids = table(&repo.json("history"), &["id"]);
    for undone in [3, 1] {
        repo.by("bob", "undo").arg(&ids[undone]).ok();
    }
    assert_eq!(repo.read("large"), large);
    repo.interlock("gc").ok();
    assert!(old("gc").stderr.contains("newer"));
    repo.by("ann", "commit -m mine").ok();
    assert_eq!([repo.squeezed("HEAD:f"), repo.squeezed("f")], ["A23456789", "A2345678B"]);
}
