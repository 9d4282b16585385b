//! The selected step's diff, and its undo.

use crate::support::*;

#[test]
fn a_step_is_selected_shown_and_undone_after_a_confirmation() {
    for columns in [80, 140] {
        let repo = project();
        let anns = repo.replace_as("ann", "f", "1", "anns-line");
        repo.replace_as("bob", "f", "9", "bobs-line");
        let terminal = Terminal::new(&repo, columns, 30);
        let _watch = terminal.start("watch --interval 20ms");
        terminal.shows(&["ann", "1 file +1 -1"]);
        terminal.shows(&["+bobs-line"]);
        terminal.press("j");
        terminal.shows(&["+anns-line"]);

        terminal.press("u");
        terminal.shows(&[&format!("Undo {anns}?")]);
        terminal.press("n");
        terminal.hides("Undo");
        // Only an answer to the question counts.
        terminal.press("yu");
        terminal.shows(&[&format!("Undo {anns}?")]);
        assert_eq!(repo.squeezed("f"), "anns-line2345678bobs-line");

        // A step that comes meanwhile does not take the chosen one's place.
        repo.edit_as("cyril", "a.txt", "echo c > a.txt");
        terminal.shows(&["cyril", "edit"]);
        terminal.press("y");
        terminal.shows(&[&format!("undid {anns}")]);
        assert_eq!([repo.squeezed("f"), repo.squeezed("a.txt")], ["12345678bobs-line", "c"]);
        terminal.shows(&["-anns-line"]);
    }
}

#[test]
fn a_step_that_cannot_be_undone_says_why_and_asks_nothing() {
    let repo = project();
    repo.replace_as("ann", "f", "1", "A");
    repo.sh("sed -i s/A/U/ f").ok();
    let terminal = Terminal::new(&repo, 80, 24);
    let _watch = terminal.start("watch --interval 20ms");
    terminal.shows(&["+A"]);
    terminal.press("u");
    terminal.shows(&["f has since been changed"]);
    terminal.press("y");
    terminal.hides("has since");
    assert_eq!(repo.squeezed("f"), "U23456789");
}

#[test]
fn the_diffstats_follow_a_worker_and_an_editor() {
    let repo = project();
    repo.write("notes", "one\n");
    let gate = repo.gate("worker");
    repo.wrap("run -d --name job", &format!("seq 2 > new; {gate}; seq 7 > new; {gate}")).ok();
    gate.reached();
    let terminal = Terminal::new(&repo, 80, 24);
    let _watch = terminal.start("watch --interval 20ms");
    terminal.shows(&["job", "1 file +2 -0"]);
    terminal.shows(&["the user", "1 file +1 -0"]);
    gate.open();
    repo.write("notes", "one\ntwo\nthree\n");
    terminal.shows(&["job", "1 file +7 -0"]);
    terminal.shows(&["the user", "1 file +3 -0"]);
    gate.open();
}
