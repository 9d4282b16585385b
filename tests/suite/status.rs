//! What `status` and `--help` tell a person.

use serde_json::json;

use crate::support::*;
use crate::undoing_many::quoted;

#[test]
fn it_says_who_is_here_and_whose_lines_are_uncommitted() {
    let repo = project();
    assert!(repo.interlock("status").ok().ends_with("Nothing is uncommitted."));
    repo.replace_as("ann", "f", "1", "A\nAA");
    repo.edit_as("bob", ".", r"sed -i /9/d f; rm a.txt; printf '\0' > binary");
    repo.sh("sed -i s/5/U/ f; seq 3 > notes").ok();
    let gate = repo.gate("worker");
    repo.wrap("run -d --name job", &gate.to_string()).ok();
    gate.reached();

    let text = repo.interlock("status").ok();
    let expected = "Uncommitted
  changed by the user: 2 files +4 -1
    f      +1 -1
    notes  +3 -0
  changed by ann: 1 file +2 -1
    f  +2 -1
  changed by bob: 3 files +0 -2
    a.txt   +0 -1
    binary
    f       +0 -1";
    assert!(
        text.starts_with("~/repo on main\n\nHere now\n  ann  ") && text.ends_with(expected),
        "{text}"
    );
    assert!(text.contains("ann  apply ") && text.contains("job  running (worker)"), "{text}");
    let status = repo.json("status");
    let paths = json!([{ "path": "f", "files": 1, "added": 2, "removed": 1 }]);
    let anns = json!({ "actor": "ann", "files": 1, "added": 2, "removed": 1, "paths": paths });
    assert_eq!((&status["changes"][1], &status["here"][2]["state"]), (&anns, &json!("busy")));
    gate.open();
}

#[test]
fn a_folder_of_many_untracked_files_is_one_line() {
    let repo = project();
    repo.sh("mkdir -p src/made/deep && touch src/kept && git add src && git commit -qm src").ok();
    repo.sh("cd src && seq 3000 | sed 's,^,made/deep/,' | xargs touch made/top new").ok();
    let text = repo.interlock("status").ok();
    assert!(text.ends_with("3002 files\n    src/made/  3001 files\n    src/new"), "{text}");
    assert_eq!(repo.json("status")["unowned"].as_array().unwrap().len(), 3002);

    repo.sh("seq 500 | xargs touch && seq 50 | sed 's,^,src/,' | xargs touch").ok();
    let text = repo.interlock("status").ok();
    assert!(text.contains("500 files") && text.lines().count() < 30, "{text}");
}

#[test]
fn what_needs_attention_comes_with_a_command_that_works() {
    let repo = project();
    repo.interlock("run --name good -- touch good").ok();
    repo.interlock("run --name bad -- sh -c 'touch bad; echo why; exit 1'").run();
    let text = repo.interlock("status").ok();
    assert_eq!(repo.sh(quoted(&text, "logs")).ok(), "why");
    repo.sh(quoted(&text, "land")).ok();
    repo.sh("git switch -qc side && echo 1 > f && git commit -qam side && git switch -q main").ok();
    repo.sh("echo 2 > f && git commit -qam main && git merge side").run();
    let attention = repo.json("status")["attention"].clone();
    let what = Vec::from_iter(attention.as_array().unwrap().iter().map(|one| &one["what"]));
    assert_eq!(what, ["unfinished merge", "worker bad has ended as failed"]);
}

#[test]
fn help_starts_with_what_a_person_needs_and_has_examples() {
    let home = sandbox();
    let help = home.interlock("--help").ok();
    let listed = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    assert_eq!(
        Vec::from_iter(listed.take(6)),
        ["setup", "status", "history", "undo", "run", "land"]
    );
    assert!(help.contains("--json"), "{help}");
    for command in ["undo --help", "help undo", "undo -h"] {
        assert!(home.interlock(command).ok().contains("Examples:\n  interlock undo\n"));
    }
    assert!(home.interlock("worker diff --help").ok().contains("interlock worker diff coupons"));
}
