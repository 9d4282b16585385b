//! Recognizes the `!` aliases that only look: pipelines of Git's reads, text filters and pagers.
//!
//! Git runs such an alias with its own programs first on PATH, so the commands in it cannot be
//! guarded one by one. Any script that is not understood here is assumed to write.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};

use super::command_line::CommandLine;
use super::need::{Need, Work};
use super::subcommands::{self, is_listed};

const PREFIXES: &str = "{ } exec command";
const ONLY_LOOK: &str = ": [ bat cat cd column cut delta diff-so-fancy echo egrep false fold fzf gitg gitk \
    grep head less ls more nl printf pwd rev rg sleep sort tac tail test tig tr true uniq wc";

/// What `script` needs, if it writes nothing. `classify` judges one of its Git commands.
pub(super) fn if_it_only_reads(
    script: &[u8],
    appended: &[OsString],
    classify: impl Fn(&[OsString]) -> Need,
) -> Option<Need> {
    let mut commands = simple_commands(script)?;
    commands.last_mut()?.extend_from_slice(appended);
    let (mut functions, mut diffs, mut moves, mut drops_refs) = (Vec::new(), false, false, false);
    for command in &commands {
        let mut words = command.iter().skip_while(|word| is_listed(PREFIXES, word.as_bytes()));
        let Some(program) = words.next().map(|word| word.as_bytes()) else { continue };
        let arguments: Vec<OsString> = words.cloned().collect();
        if let Some(function) = program.strip_suffix(b"()") {
            functions.push(function);
        } else if program == b"git" {
            let Some(line) = CommandLine::parse(&arguments) else { continue };
            let expands = arguments.iter().any(|word| word.as_bytes().contains(&b'$'));
            let need = classify(&arguments);
            if !need.takes_no_lock() || (expands && !subcommands::never_locks(line.subcommand)) {
                return None;
            }
            drops_refs |= need.drops_refs;
            diffs |= need.work == Work::Diff;
            moves |= !line.globals.is_empty();
        } else if is_listed(ONLY_LOOK, program)
            && !(program == b"sort" && arguments.iter().any(names_an_output))
        {
            moves |= is_listed("cd gitg gitk tig", program);
        } else if !functions.contains(&program) {
            return None;
        }
    }
    // The stand-in for this repository's index must not reach another, or an interactive tool.
    Some(Need { drops_refs, ..if diffs && !moves { Work::Diff } else { Work::Status }.into() })
}

fn names_an_output(word: &OsString) -> bool {
    word.as_bytes().starts_with(b"-") && word.as_bytes().contains(&b'o')
}

/// The script's commands as words, with `NAME()` for the head of a function. `None` if it
/// substitutes a command, or redirects to anything but another descriptor or `/dev/null`.
fn simple_commands(script: &[u8]) -> Option<Vec<Vec<OsString>>> {
    let (mut commands, mut start, mut quote, mut at) = (Vec::new(), 0, None, 0);
    while let Some(&byte) = script.get(at) {
        let rest = &script[at + 1..];
        match (quote, byte) {
            (Some(open), _) if byte == open => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') => at += 1,
            (_, b'`') => return None,
            (_, b'$') if rest.starts_with(b"(") => return None,
            (Some(_), _) => {}
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'>') if rest.starts_with(b"&") => at += 1,
            (None, b'>') if !rest.trim_ascii_start().starts_with(b"/dev/null") => return None,
            (None, b'(') if rest.starts_with(b")") => {
                commands.push(vec![OsString::from_vec(
                    [script[start..at].trim_ascii(), b"()"].concat(),
                )]);
                at += 1;
                start = at + 1;
            }
            (None, b'|' | b'&' | b';' | b'\n' | b'(' | b')') => {
                commands.push(split(&script[start..at])?);
                start = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    commands.push(split(script.get(start..)?)?);
    Some(commands)
}

pub(super) fn split(line: &[u8]) -> Option<Vec<OsString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}
