//! Recognizes the `!` aliases that only look: pipelines of Git's reads, text filters and pagers.
//!
//! Git runs such an alias with its own programs first on PATH, so the commands in it cannot be
//! guarded one by one. Any script that is not understood here is assumed to write.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt as _, OsStringExt as _};

use super::command_line::CommandLine;
use super::need::{Need, Work};
use super::subcommands::{self, is_listed};
use crate::guard::shell::{self, Item, Simple};

const PREFIXES: &str = "exec command";
const ONLY_LOOK: &str = ": [ bat cat cd column cut delta diff-so-fancy echo egrep false fold fzf gitg gitk \
    grep head less ls more nl printf pwd rev rg sleep sort tac tail test tig tr true uniq wc";

/// What `script` needs, if it writes nothing. `classify` judges one of its Git commands.
pub(super) fn if_it_only_reads(
    script: &[u8],
    appended: &[OsString],
    classify: impl Fn(&[OsString]) -> Need,
) -> Option<Need> {
    let parsed = Some(shell::parse(script)).filter(|parsed| !parsed.has_gaps)?;
    let (mut commands, mut functions) = (Vec::new(), Vec::new());
    for item in parsed.items {
        match item {
            Item::Command(Simple { words, .. }) => {
                commands
                    .push(Vec::from_iter(words.iter().map(|word| OsString::from_vec(word.text()))));
            }
            Item::Function(name) => functions.push(name),
            Item::Redirect(file) if file.text() != b"/dev/null" => return None,
            // A variable may change what Git does.
            Item::Assign(..) => return None,
            Item::Redirect(_) | Item::Enter | Item::Leave => {}
        }
    }
    commands.last_mut()?.extend_from_slice(appended);
    let (mut diffs, mut moves, mut drops_refs) = (false, false, false);
    for command in &commands {
        let mut words = command.iter().skip_while(|word| is_listed(PREFIXES, word.as_bytes()));
        let Some(program) = words.next().map(|word| word.as_bytes()) else { continue };
        let arguments: Vec<OsString> = words.cloned().collect();
        if program == b"git" {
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
        } else if !functions.iter().any(|name| name == program) {
            return None;
        }
    }
    // The stand-in for this repository's index must not reach another, or an interactive tool.
    Some(Need { drops_refs, ..if diffs && !moves { Work::Diff } else { Work::Status }.into() })
}

fn names_an_output(word: &OsString) -> bool {
    word.as_bytes().starts_with(b"-") && word.as_bytes().contains(&b'o')
}

pub(super) fn split(line: &[u8]) -> Option<Vec<OsString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}
