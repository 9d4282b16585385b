//! Decides what a whole Git command line needs, following aliases as Git does.

use std::ffi::OsString;

use super::command_line::CommandLine;
use super::need::{Invocation, Need, Reach, Work};
use super::shell_alias;
use super::subcommands::{self, Facts};

const DEEPEST_ALIAS: usize = 16;

/// What a name that is not built in stands for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Meaning {
    Program,
    /// A program that the user has listed in `interlock.unguarded`, or an alias so listed.
    Unguarded,
    Alias(Vec<u8>),
    /// Git may run a guess.
    Guess,
    /// Git will only complain.
    Nothing,
}

/// The repository that a command line addresses.
pub(super) trait Context: Facts + Sized {
    fn meaning(&self, name: &[u8]) -> Meaning;

    /// The same, as seen after further global options.
    fn with_globals(&self, globals: &[OsString]) -> Self;
}

/// `context` has already been given the line's own global options.
pub(super) fn classify(line: &CommandLine<'_>, context: &impl Context) -> Need {
    follow(line, context, DEEPEST_ALIAS)
}

fn follow(line: &CommandLine<'_>, context: &impl Context, aliases_left: usize) -> Need {
    if let Some(need) = subcommands::built_in(line.subcommand, line.arguments, context) {
        let invocation = Invocation {
            globals: Vec::new(),
            subcommand: line.subcommand.to_vec(),
            arguments: line.arguments.to_vec(),
        };
        return Need { invocation: Some(invocation), ..need };
    }
    let assume_it_writes = || Need::from(Work::Tree(Reach::Submodules));
    let inner = |words: &[OsString]| match CommandLine::parse(words) {
        None => Need::default(),
        Some(line) if line.globals.is_empty() => follow(&line, context, aliases_left - 1),
        Some(line) => {
            let mut need = follow(&line, &context.with_globals(line.globals), aliases_left - 1);
            need.invocation.iter_mut().for_each(|invocation| {
                drop(invocation.globals.splice(..0, line.globals.iter().cloned()))
            });
            need
        }
    };
    match context.meaning(line.subcommand) {
        Meaning::Nothing | Meaning::Unguarded => Need::default(),
        _ if line.arguments.first().is_some_and(|word| word == "--help") => Need::default(),
        Meaning::Program => Need {
            removes: removed_worktrees(b"", line.arguments),
            ..subcommands::installed(line.subcommand, line.arguments)
        },
        Meaning::Alias(alias) if aliases_left > 0 => match alias.strip_prefix(b"!") {
            Some(script) => shell_alias::if_it_only_reads(script, line.arguments, inner)
                .unwrap_or_else(|| {
                    let reach = if forces_twice(script) { Reach::All } else { Reach::Submodules };
                    Need {
                        removes: removed_worktrees(script, line.arguments),
                        ..Work::Tree(reach).into()
                    }
                }),
            None => shell_alias::split(&alias)
                .map_or_else(assume_it_writes, |words| inner(&[&words, line.arguments].concat())),
        },
        Meaning::Alias(_) | Meaning::Guess => assume_it_writes(),
    }
}

/// Every word after a `worktree remove` in a script or its arguments. A removal cannot be rolled
/// back, and the Git commands inside a script are not guarded one by one.
fn removed_worktrees(script: &[u8], arguments: &[OsString]) -> Vec<Vec<u8>> {
    let words = script.split(|byte| byte.is_ascii_whitespace() || b";&|()'\"".contains(byte));
    let words = words.chain(arguments.iter().map(|word| word.as_encoded_bytes()));
    let after = words.skip_while(|&word| word != b"worktree").skip_while(|&word| word != b"remove");
    after.skip(1).filter(|word| !word.is_empty()).map(<[u8]>::to_vec).collect()
}

/// Whether a script may hold a `clean -ff`, which deletes nested repositories.
fn forces_twice(script: &[u8]) -> bool {
    let after_clean = script.split(u8::is_ascii_whitespace).skip_while(|&word| word != b"clean");
    let options = after_clean.filter(|word| word.starts_with(b"-"));
    options.flatten().filter(|&&letter| letter == b'f').count() > 1
}

#[cfg(test)]
mod tests;
