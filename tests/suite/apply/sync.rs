//! Merging an outside copy.

use super::tree::Tree;
use super::*;

const SYNC: &str = "sync --name paper ../copy";
const PARAGRAPH: &str = "The quick fox jumps over the lazy dog.\n";

/// A checkout and a copy that have been synced.
fn pair() -> (Dir, Dir) {
    let repo = repository();
    let copy = repo.home().mkdir("copy");
    copy.write("main.tex", PARAGRAPH);
    copy.write("code.py", "one = 1\n\n\ntwo = 2\n");
    copy.write("figures/plot.png", b"\0old");
    repo.interlock(SYNC).ok();
    (repo, copy)
}

/// Returns the files in conflict.
#[track_caller]
fn conflicts(repo: &Dir, flags: &str) -> Value {
    let outcome = repo.interlock(&format!("--json {SYNC} {flags}")).run();
    outcome.fails(73, "conflict");
    serde_json::from_str::<Value>(&outcome.stdout).unwrap()["conflicts"].take()
}

#[test]
fn changes_on_both_sides_merge_and_prose_merges_by_words() {
    let (repo, copy) = pair();
    repo.write("main.tex", PARAGRAPH.replace("quick", "slow"));
    repo.write("code.py", "one = 10\r\n\r\n\r\ntwo = 2\r\n");
    copy.write("main.tex", PARAGRAPH.replace("lazy", "busy"));
    copy.sh("sed -i s/2/20/ code.py; rm -r figures; echo new > new.bib; mkdir .git; touch .git/x")
        .ok();
    let before = Tree::of(&repo.path);
    let preview = repo.interlock(&format!("{SYNC} --dry-run")).ok();
    assert_eq!(
        preview,
        "modified code.py\ndeleted  figures/plot.png\nmodified main.tex\nadded    new.bib"
    );
    assert_eq!(Tree::of(&repo.path), before);

    assert_eq!(repo.json(SYNC)["files"].as_array().unwrap().len(), 4);
    assert_eq!(repo.read("main.tex"), "The slow fox jumps over the busy dog.\n");
    assert_eq!(repo.read("code.py"), "one = 10\r\n\r\n\r\ntwo = 20\r\n");
    assert!(
        repo.has("new.bib") && repo.has("a.txt") && !repo.has("figures") && !repo.has(".git/x")
    );
}

#[test]
fn an_outside_change_comes_in_once() {
    let (repo, copy) = pair();
    copy.write("main.tex", "Theirs.\n");
    repo.interlock(SYNC).ok();
    repo.write("main.tex", PARAGRAPH);
    repo.sh("rm code.py").ok();
    assert_eq!(repo.json(SYNC)["files"], json!([]));
}

#[test]
fn a_conflict_keeps_both_sides_and_the_old_base_until_it_is_settled() {
    let [ours, theirs] = ["slow", "sly"].map(|word| PARAGRAPH.replace("quick", word));
    let by_hand = format!("printf '{theirs}' > main.tex");
    for (script, flags, result) in [
        ("", "--ours main.tex", &ours),
        ("", "--theirs main.tex", &theirs),
        (&by_hand, "", &theirs),
        (&format!("printf '{PARAGRAPH}' > main.tex"), "", &theirs),
    ] {
        let (repo, copy) = pair();
        repo.write("main.tex", &ours);
        copy.write("main.tex", &theirs);
        copy.write("other", "merged");
        for _ in 0..2 {
            assert_eq!(conflicts(&repo, ""), json!(["main.tex"]));
        }
        assert_eq!([repo.read("main.tex"), repo.read("other")], [&ours, "merged"]);
        let [kept] = &repo.attention()[..] else { panic!("the outside version is kept once") };
        assert!(repo.interlock(&format!("kept diff {kept}")).ok().contains("+The sly fox"));

        repo.sh(&format!("{script}\ninterlock {SYNC} {flags} && interlock {SYNC}")).ok();
        assert_eq!((&repo.read("main.tex"), repo.attention()), (result, vec![]));
    }
}

#[test]
fn choosing_ours_does_not_turn_down_a_version_that_was_never_shown() {
    let (repo, copy) = pair();
    repo.write("code.py", "ours\n");
    copy.write("code.py", "theirs\n");
    conflicts(&repo, "");
    copy.write("code.py", "theirs\nand more\n");
    conflicts(&repo, "--ours code.py");
    repo.interlock(&format!("{SYNC} --ours code.py")).ok();
}

#[test]
fn binary_files_and_deletions_against_changes_conflict() {
    let (repo, copy) = pair();
    repo.sh("printf '\\0ours' > figures/plot.png; rm code.py; echo more >> main.tex").ok();
    copy.sh("printf '\\0theirs' > figures/plot.png; echo more >> code.py; rm main.tex").ok();
    let before = Tree::of(&repo.path);
    assert_eq!(conflicts(&repo, ""), json!(["code.py", "figures/plot.png", "main.tex"]));
    assert_eq!(Tree::of(&repo.path), before);
}

#[test]
fn the_first_sync_overwrites_nothing_that_differs() {
    let repo = repository();
    repo.script("run", "true");
    let copy = repo.home().mkdir("copy");
    copy.write("a.txt", "one\nand more\n");
    copy.write("run", repo.read("run"));
    copy.write("new", "new");
    assert_eq!(conflicts(&repo, ""), json!(["a.txt"]));
    assert_eq!(repo.sh("./run && cat a.txt new").ok(), "one\nnew");
}

#[test]
fn deleting_over_half_needs_a_flag() {
    let (repo, copy) = pair();
    copy.sh("rm main.tex code.py; touch new").ok();
    assert!(repo.interlock(SYNC).run().fails(65, "invalid").contains("--allow-mass-delete"));
    assert!(repo.has("main.tex") && !repo.has("new"));
    repo.interlock(&format!("{SYNC} --allow-mass-delete")).ok();
    assert!(!repo.has("main.tex") && repo.has("new"));
}

#[test]
fn a_name_remembers_its_folder_and_has_its_own_base() {
    let (repo, copy) = pair();
    repo.interlock("sync --name second --into docs/paper ../copy").ok();
    copy.write("main.tex", "Later.\n");
    repo.interlock("sync --name second ../copy").ok();
    assert_eq!([repo.read("docs/paper/main.tex"), repo.read("main.tex")], ["Later.\n", PARAGRAPH]);
    repo.interlock("sync --name second --into elsewhere ../copy").run().fails(65, "invalid");
}

#[test]
fn wrong_calls_change_nothing() {
    let (repo, copy) = pair();
    repo.sh("ln -s ../copy out").ok();
    let before = Tree::of(&repo.path);
    repo.interlock("sync --name paper ../missing").run().fails(66, "lookup");
    repo.interlock("sync --name paper a.txt").run().fails(66, "lookup");
    for flags in [
        "'' ../copy",
        "x ..",
        "x --into .git ../copy",
        "x --into out ../copy",
        "paper --ours unknown ../copy",
        "paper --ours code.py --theirs code.py ../copy",
    ] {
        repo.interlock(&format!("sync --name {flags}")).run().fails(65, "invalid");
    }
    for escape in ["out/file", ".GIT/config"] {
        copy.write(escape, "");
        repo.interlock(SYNC).run().fails(65, "invalid");
        std::fs::remove_file(copy.path.join(escape)).unwrap();
    }
    assert_eq!(Tree::of(&repo.path), before);
}

#[cfg(debug_assertions)]
#[test]
fn a_file_that_vanishes_from_the_copy_meanwhile_is_not_deleted() {
    let (repo, _) = pair();
    repo.interlock(SYNC).fault("run open#1 rm ../copy/main.tex").run().fails(73, "stale");
    assert!(repo.has("main.tex"));
}

#[cfg(debug_assertions)]
#[test]
fn a_sync_that_waited_merges_against_the_base_that_the_first_adopted() {
    let (repo, copy) = pair();
    copy.sh("cp -r . ../later; echo First. > main.tex; echo Second. > ../later/main.tex").ok();
    let gate = repo.gate("first");
    let first = repo.interlock(SYNC).fault(&format!("run exchange#1 {gate}")).start();
    gate.reached();
    let second = repo.queue(1, &mut repo.interlock("sync --name paper ../later"));
    gate.open();
    first.ok();
    second.ok();
    assert_eq!(repo.read("main.tex"), "Second.\n");
}

/// With the files but not the base, the user's next edit would conflict. With the base but not the
/// files, the outside change would never arrive.
#[cfg(debug_assertions)]
#[test]
fn the_base_is_adopted_exactly_if_the_files_are_whenever_the_sync_dies() {
    let (start, copy) = pair();
    copy.sh("echo Theirs. > main.tex; echo theirs > code.py; echo new > new").ok();
    start.sh("rm -r .git/hooks; echo ours > code.py").ok();
    let (image, mut outcomes) =
        (Tree::read(&start.path, &|_| true), std::collections::HashSet::new());
    for step in
        scenario::steps(&start.home(), |trace| drop(start.interlock(SYNC).fault(trace).run()))
    {
        let repo = start.home().at(&step);
        image.write(&repo.path);
        repo.interlock(SYNC).killed_at(&step);
        repo.interlock("recover").ok();
        let is_merged = repo.has("new");
        assert_eq!(repo.read("main.tex") == "Theirs.\n", is_merged, "{step}");
        if is_merged {
            repo.write("main.tex", "Edited since.\n");
        }
        assert_eq!(conflicts(&repo, ""), json!(["code.py"]), "{step}");
        assert_eq!(repo.read("main.tex"), if is_merged { "Edited since.\n" } else { "Theirs.\n" });
        assert_eq!(repo.attention().len(), 1, "{step}");
        outcomes.insert(is_merged);
    }
    assert_eq!(outcomes.len(), 2);
}
