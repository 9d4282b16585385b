//! What users build on: the command line, its manual, and the examples.

mod examples;
mod schema;

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::path::Path;

use crate::support::*;

/// One subcommand, as its help shows it.
struct Help {
    /// From `interlock` on.
    name: String,
    usage: Vec<String>,
    /// Each option and operand, without its description.
    arguments: Vec<String>,
}

/// The command and all its subcommands, sorted. The options of every command are listed once.
fn all_help(dir: &Dir, words: &str) -> Vec<Help> {
    let text = dir.interlock(&format!("help {words}")).ok();
    let name = format!("interlock {words}").trim_end().to_owned();
    let (mut own, mut below) = (Help { name, usage: vec![], arguments: vec![] }, vec![]);
    let mut heading = "";
    for line in text.lines() {
        let entry = line.trim_start_matches("Usage:").trim_start();
        if !line.is_empty() && !line.starts_with(' ') {
            heading = line.split(':').next().unwrap();
        }
        let (term, is_term) = (entry.split("  ").next().unwrap(), line.len() - entry.len() <= 6);
        let is_command = term != "help" && term.bytes().all(|byte| byte.is_ascii_lowercase());
        match heading {
            "Usage" if !entry.is_empty() => own.usage.push(entry.to_owned()),
            _ if !line.starts_with(' ') || entry.starts_with("-h, --help") => {}
            // At the top, the commands come in groups.
            _ if is_term && is_command && (heading == "Commands" || words.is_empty()) => {
                below.extend(all_help(dir, format!("{words} {term}").trim_start()));
            }
            "Options of every command" if !words.is_empty() => {}
            _ if is_term && term.starts_with(['-', '<', '[']) => {
                own.arguments.push(term.to_owned() + values(entry));
            }
            _ => {
                let listed = entry.strip_prefix("- ").and_then(|value| value.split(':').next());
                let value = listed.map_or(values(entry).to_owned(), |value| format!(" |{value}"));
                own.arguments.last_mut().into_iter().for_each(|last| *last += &value);
            }
        }
    }
    own.arguments.sort();
    below.push(own);
    below.sort_by(|one, other| one.name.cmp(&other.name));
    below
}

fn values(description: &str) -> &str {
    description.find(" [possible values").map_or("", |start| &description[start..])
}

fn options(help: &Help) -> impl Iterator<Item = &str> {
    let words =
        help.arguments.iter().flat_map(|argument| argument.split([' ', ',', '.', '[', '=']));
    words.filter_map(|word| word.strip_prefix("--")).filter(|name| !name.is_empty())
}

/// From the one table that decides them, since a non-exhaustive enum cannot be listed.
fn exit_codes() -> BTreeSet<(u8, &'static str)> {
    let (_, contract) = include_str!("../../../src/error.rs").split_once("fn contract").unwrap();
    let arms = contract.lines().take_while(|line| *line != "}");
    let arms = arms.filter_map(|line| line.split_once("=> (\"")?.1.split_once("\", "));
    arms.map(|(code, exit)| (exit.trim_end_matches("),").parse().unwrap(), code)).collect()
}

#[test]
fn the_command_line_is_as_in_its_snapshot() {
    let mut now = String::new();
    for help in all_help(&sandbox(), "") {
        let lines = help.usage.iter().map(|usage| format!("{usage}\n"));
        now.extend(lines.chain(help.arguments.iter().map(|argument| format!("    {argument}\n"))));
    }
    for (exit, code) in exit_codes() {
        writeln!(now, "exit {exit} {code}").unwrap();
    }
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/snapshots/command-line.txt");
    if std::env::var_os("INTERLOCK_TEST_UPDATE").is_some() {
        std::fs::write(&file, &now).unwrap();
    }
    let dir = sandbox();
    dir.write("now", now);
    let diff = dir.command("diff").args(["-u", "-F^interlock"]).arg(file).arg("now").run();
    assert!(
        diff.status.success(),
        "if this is meant, run `.ci/snapshots --update`\n{}",
        diff.stdout
    );
}

#[test]
fn the_man_page_and_the_completions_know_every_command_and_option() {
    let dir = sandbox();
    let page = dir.interlock("man").ok().replace("\\-", "-");
    let scripts = ["bash", "zsh", "fish"].map(|shell| dir.interlock("completions").arg(shell).ok());
    for help in all_help(&dir, "") {
        let heading = format!(".SS \"{}\"", help.name);
        let section = page.split_once(&heading).map(|(_, rest)| rest.split(".SS").next().unwrap());
        let section = section.or((help.name == "interlock").then_some(&page)).expect(&heading);
        for option in options(&help) {
            assert!(section.contains(&format!("--{option}")), "{}: --{option}", help.name);
            assert!(scripts.iter().all(|script| script.contains(option)), "--{option}");
        }
    }
    let (_, statuses) = page.split_once("EXIT STATUS").unwrap();
    for (exit, code) in exit_codes() {
        let has = |line: &str| line.contains(&exit.to_string()) && line.contains(code);
        assert!(statuses.lines().any(has), "docs/reference.md lacks exit {exit}, `{code}`");
    }
    assert!(page.contains("interlock.wait") && page.contains("INTERLOCK_SECTION"));
}

#[test]
fn bash_completes_subcommands_and_options() {
    let complete = |line: &str| {
        let script = r#"eval "$(interlock completions bash)"
            COMP_WORDS=(interlock "$@"); COMP_CWORD=$#
            _interlock interlock "${COMP_WORDS[$#]}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[@]}""#;
        sandbox().command("bash").args(["-c", script, "-"]).args(line.split(' ')).ok()
    };
    assert_eq!(complete("check"), "checkpoint");
    assert_eq!(complete("checkpoint restore --dr"), "--dry-run");
    assert_eq!(complete("facts get --merge s"), "sum");
}
