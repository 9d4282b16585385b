//! `completions` and `man`. Both are made from the parser, so neither can fall behind it.

use std::io;
use std::path::Path;

use clap::Command;
use clap_mangen::Man;
use clap_mangen::roff::{Inline, Roff, bold, roman};

use super::output;
use crate::{Error, Result};

const REFERENCE: &str = include_str!("../../docs/reference.md");

#[derive(clap::Args)]
pub(super) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

pub(super) fn completions(mut program: Command, Completions { shell }: Completions) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program, "interlock", &mut script);
    output::print(script)
}

pub(super) fn man(program: Command) -> Result<()> {
    output::print(
        page(program).map_err(|error| Error::io("write", Path::new("the man page"), error))?,
    )
}

fn page(program: Command) -> io::Result<String> {
    let mut program = program.disable_help_subcommand(true);
    program.build();
    let man = Man::new(program.clone()).source(concat!("Interlock ", env!("CARGO_PKG_VERSION")));
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let mut description = Roff::new();
    description.control("SH", ["SYNOPSIS"]);
    description.text([bold("interlock"), roman(" [OPTIONS] COMMAND [ARGUMENTS]")]);
    description.control("SH", ["DESCRIPTION"]).control("nf", []);
    for line in program.get_after_help().unwrap_or_default().to_string().lines() {
        description.text([roman(line)]);
    }
    description.control("fi", []).to_writer(&mut page)?;
    man.render_options_section(&mut page)?;
    Roff::new().control("SH", ["COMMANDS"]).to_writer(&mut page)?;
    subcommands(&program, &mut page)?;
    for heading in ["Exit status", "Settings", "Environment"] {
        reference_table(heading).to_writer(&mut page)?;
    }
    // Each piece begins with the same preamble.
    let (page, preamble) = (String::from_utf8_lossy(&page), Roff::new().render());
    Ok(preamble.clone() + &page.replace(&preamble, ""))
}

fn subcommands(parent: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let name = command.get_bin_name().unwrap_or_default();
        let about = command.get_long_about().or(command.get_about()).unwrap_or_default();
        let is_own =
            |argument: &clap::Arg| !argument.is_global_set() && argument.get_id() != "help";
        let own = command.clone().mut_args(|argument| match is_own(&argument) {
            true => argument,
            false => argument.hide(true),
        });
        let usage = own.clone().render_usage().to_string();
        let mut head = Roff::new();
        head.control("SS", [name]).text([roman(format!("{about}."))]);
        for form in usage.trim_start_matches("Usage:").lines().map(str::trim) {
            if form != name {
                head.control("PP", []).text([bold(form)]);
            }
        }
        for line in command.get_after_help().unwrap_or_default().to_string().lines().skip(1) {
            let is_own = !command.has_subcommands();
            is_own
                .then(|| head.control("PP", []).text([roman(format!("Example: {}", line.trim()))]));
        }
        head.to_writer(page)?;
        let mut options = Vec::new();
        Man::new(own).render_options_section(&mut options)?;
        let lines = options.split_inclusive(|&byte| byte == b'\n');
        page.extend(lines.filter(|line| !line.starts_with(b".SH")).flatten());
        subcommands(command, page)?;
    }
    Ok(())
}

/// The table under a heading of the reference. Its last column explains the others.
fn reference_table(heading: &str) -> Roff {
    let title = format!("## {heading}");
    let section = REFERENCE.lines().skip_while(|line| *line != title).skip(1);
    let rows = section.take_while(|line| !line.starts_with("## "));
    let mut roff = Roff::new();
    roff.control("SH", [&*heading.to_uppercase()]);
    for row in rows.filter_map(|line| line.strip_prefix("| ")?.strip_suffix(" |")).skip(1) {
        let (terms, meaning) = row.rsplit_once(" | ").unwrap_or((row, ""));
        let term = terms.split_once(" | ").map(|(name, detail)| format!("{name} ({detail})"));
        roff.control("TP", []).text(inlines(term.as_deref().unwrap_or(terms)));
        roff.text(inlines(meaning));
    }
    roff
}

/// Markdown's code becomes bold, and its links their text.
fn inlines(markdown: &str) -> Vec<Inline> {
    let mut text = markdown.to_owned();
    while let Some((before, target)) = text.split_once("](")
        && let (Some((start, label)), Some((_, end))) =
            (before.rsplit_once('['), target.split_once(')'))
    {
        text = [start, label, end].concat();
    }
    let piece = |(index, piece)| if index % 2 == 1 { bold(piece) } else { roman(piece) };
    text.split('`').enumerate().map(piece).collect()
}
