//! Patches for people: coloured and paged on a terminal, as Git's are.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::Command;

use super::objects::{Diff, lossy};
use super::options::Globals;
use super::output;
use crate::git::Repository;
use crate::{Result, json, sys};

/// What a line of a patch is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Header,
    Hunk,
    Removed,
    Added,
    Context,
}

/// Each line with its line break. A removed line may look like a header, so the order matters.
pub(super) fn parts(patch: &[u8]) -> impl Iterator<Item = (Part, &[u8])> {
    let mut is_in_hunk = false;
    patch.split_inclusive(|&byte| byte == b'\n').map(move |line| {
        is_in_hunk = line.starts_with(b"@@") || (is_in_hunk && !line.starts_with(b"diff "));
        let part = match line[0] {
            _ if !is_in_hunk => Part::Header,
            b'@' => Part::Hunk,
            b'-' => Part::Removed,
            b'+' => Part::Added,
            _ => Part::Context,
        };
        (part, line)
    })
}

/// As <https://no-color.org> has it.
pub(super) fn is_colour_wanted() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The files' own bytes for a program. For a terminal, text in the colours that Git's config in
/// `folder` asks for.
pub(super) fn for_stream(patch: &[u8], stream: &impl IsTerminal, folder: &Path) -> Vec<u8> {
    const SLOTS: [(Part, &str, &str); 4] = [
        (Part::Header, "color.diff.meta", "bold"),
        (Part::Hunk, "color.diff.frag", "cyan"),
        (Part::Removed, "color.diff.old", "red"),
        (Part::Added, "color.diff.new", "green"),
    ];
    let text = output::for_stream(patch, stream);
    let git = (stream.is_terminal() && is_colour_wanted()).then(|| Repository::at(folder).ok());
    let Some(git) = git.flatten().filter(Repository::colours_diffs) else { return text };
    let colours = SLOTS.map(|(part, key, default)| (part, git.colour(key, default)));
    let mut coloured = Vec::new();
    for (part, line) in parts(&text) {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        coloured.extend(match colours.iter().find(|(slot, _)| *slot == part) {
            Some((_, colour)) => [colour, line, b"\x1b[m\n"].concat(),
            None => [line, b"\n"].concat(),
        });
    }
    coloured
}

/// Prints the patch alone, in whichever form was asked for.
pub(super) fn print(globals: &Globals, patch: &[u8]) -> Result<()> {
    match globals.json {
        true => output::print(json::line(&Diff { diff: lossy(patch) })),
        false => page("", patch, &globals.here()),
    }
}

/// Prints `heading` and the patch. On a terminal this process becomes Git's pager.
pub(super) fn page(heading: &str, patch: &[u8], folder: &Path) -> Result<()> {
    let text = [heading.as_bytes(), &for_stream(patch, &io::stdout(), folder)].concat();
    if io::stdout().is_terminal()
        && !text.is_empty()
        && let Some(pager) = Repository::at(folder).ok().and_then(|git| git.pager())
        && let Ok(input) = sys::fs::in_memory(&text)
    {
        // The shell outlasts a Ctrl-C that the pager handles, and prints the text if there is none.
        let mut script = std::ffi::OsString::from("trap : INT QUIT\n");
        script.extend([&*pager, "\n[ $? -ne 127 ] || exec cat".as_ref()]);
        let defaults = [("LESS", "FRX"), ("LV", "-c")];
        let unset = defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        let _ = Command::new("sh").arg("-c").arg(script).envs(unset).stdin(input).exec();
    }
    output::print(text)
}
