//! `undo` of an actor's steps, its dry run, and what it says.

use crate::support::*;

/// The first command in backquotes that has `word` in it.
pub fn quoted<'a>(text: &'a str, word: &str) -> &'a str {
    let mut commands = text.split('`').skip(1).step_by(2);
    commands.find(|command| command.contains(word)).unwrap_or_else(|| panic!("{text}"))
}

#[test]
fn all_of_an_actors_steps_go_and_everyone_elses_stay() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "early");
    let start = repo.replace_as("bob", "f", "9", "B");
    repo.replace_as("ann", "f", "3", "A");
    repo.replace_as("ann/child", "f", "A", "AA");
    repo.edit_as("ann", ".", "rm a.txt; echo new > new; chmod +x f");
    repo.replace_as("bob", "f", "7", "BB");
    repo.sh("sed -i s/5/U/ f").ok();
    let before = repo.snapshot();

    let undo = format!("undo --actor ann --since {start}");
    let patch = repo.interlock(&format!("{undo} --dry-run")).ok();
    assert!(patch.contains("-AA\n+3\n") && patch.contains("deleted file"), "{patch}");
    assert_eq!(repo.json(&format!("{undo} --dry-run"))["files"].as_array().unwrap().len(), 3);
    assert_eq!(repo.snapshot(), before);

    let outcome = repo.interlock(&undo).run();
    assert_eq!(quoted(&outcome.stderr, "undo"), format!("interlock undo {}", outcome.ok()));
    assert!(outcome.stderr.contains("a.txt, f, new"), "{outcome:?}");
    assert_eq!((repo.squeezed("f"), repo.changes()), ("early234U6BB8B".into(), " M f".into()));
    assert_eq!(repo.git("diff --summary"), "");

    // What has been undone is not undone again.
    repo.interlock(&undo).run().fails(65, "invalid");
    repo.sh(quoted(&outcome.stderr, "undo")).ok();
    assert_eq!(repo.snapshot(), before);
    let owners = repo.json("blame f");
    let owners =
        owners.as_array().unwrap().iter().map(|line| line["actor"].as_str().unwrap_or("-"));
    assert_eq!(Vec::from_iter(owners), ["ann", "ann/child", "-", "bob", "bob"]);

    repo.interlock("undo --actor ann").ok();
    assert_eq!(repo.squeezed("f"), "1234U6BB8B");
    repo.interlock("undo --actor nobody").run().fails(65, "invalid");
}

#[test]
fn a_step_that_has_put_the_file_back_as_an_earlier_one_left_it_does_not_hide_the_rest() {
    let repo = project();
    let start = repo.interlock("checkpoint save").ok();
    repo.replace_as("ann", "f", "1", "A");
    repo.replace_as("bob", "f", "9", "B");
    repo.replace_as("ann", "f", "B", "9");
    repo.by("ann", &format!("undo --since {start}")).ok();
    assert_eq!(repo.squeezed("f"), "12345678B");
}

#[test]
fn conflicts_are_all_named_with_commands_that_work() {
    let repo = project();
    repo.sh("mkdir sub && seq 9 | tee 'g h' > sub/i && git add . && git commit -qm more").ok();
    repo.edit_as("an n", ".", "sed -i s/1/A/ f 'g h' sub/i");
    repo.edit_as("an n", "a.txt", "echo ann > a.txt");
    repo.edit_as("bob", ".", "sed -i s/A/B/ f 'g h'");
    let (before, sub) = (repo.snapshot(), repo.at("sub"));
    let error = sub.by("an n", "undo --since 1h").run().fails(73, "conflict");
    assert!(error.contains("f, g h have") && error.contains("2 files"), "{error}");
    assert_eq!(repo.snapshot(), before);

    let outcome = sub.sh(quoted(&error, "--skip-conflicts")).run();
    outcome.ok();
    assert!(outcome.stderr.contains("overlap: f, g h"), "{outcome:?}");
    assert_eq!(repo.changes(), " M f, M \"g h\"");
    let error = sub.interlock("undo --actor 'an n'").run().fails(73, "conflict");
    assert!(!error.contains("--skip-conflicts"), "{error}");
    assert!(sub.sh(quoted(&error, "show")).ok().contains("+A"));
    sub.sh(quoted(&error, "restore")).ok();
    assert_eq!(repo.changes(), " M \"g h\"");
}

#[cfg(debug_assertions)]
#[test]
fn a_step_that_the_actor_takes_meanwhile_is_undone_too() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    let edit = repo.gate("edit");
    let script = format!("{edit}; sed -i s/A/AA/ f");
    let writer = repo.by("ann", "edit --path f -- sh -c").arg(script).start();
    edit.reached();
    let undo = repo.queue(1, &mut repo.interlock("undo --actor ann"));
    edit.open();
    writer.ok();
    undo.ok();
    assert_eq!(repo.changes(), "");
}

#[test]
fn an_actor_that_undoes_anothers_steps_is_pointed_out_until_that_is_taken_back() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.by("bob", "undo --actor ann").ok();
    let status = repo.interlock("status").ok();
    assert!(status.contains("bob discarded work of ann in f"), "{status}");
    repo.sh(quoted(&status, "undo")).ok();
    assert_eq!(repo.squeezed("f"), "A23456789");
    assert!(!repo.interlock("status").ok().contains("attention"));
}

/// The first command in backticks that starts with `start`.
pub fn quoted_command<'a>(text: &'a str, start: &str) -> &'a str {
    text.split('`').skip(1).step_by(2).find(|command| command.starts_with(start)).expect(text)
}
