//! Splits a Git command line at its subcommand.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt as _;

const TAKE_THE_NEXT_WORD: [&str; 9] = [
    "-C",
    "-c",
    "--git-dir",
    "--work-tree",
    "--namespace",
    "--config-env",
    "--shallow-file",
    "--super-prefix",
    "--attr-source",
];

/// After these, Git prints something and runs no subcommand.
const ONLY_PRINT: [&str; 8] =
    ["-h", "--help", "-v", "--version", "--exec-path", "--html-path", "--man-path", "--info-path"];

#[derive(Debug, PartialEq)]
pub(super) struct CommandLine<'a> {
    pub(super) globals: &'a [OsString],
    pub(super) subcommand: &'a [u8],
    pub(super) arguments: &'a [OsString],
}

impl<'a> CommandLine<'a> {
    /// `None` where Git would run no subcommand.
    pub(super) fn parse(words: &'a [OsString]) -> Option<Self> {
        let mut at = 0;
        loop {
            let word = words.get(at)?;
            if !word.as_bytes().starts_with(b"-") {
                return Some(Self {
                    globals: &words[..at],
                    subcommand: word.as_bytes(),
                    arguments: &words[at + 1..],
                });
            }
            if ONLY_PRINT.iter().any(|option| word == option)
                || word.as_bytes().starts_with(b"--list-cmds=")
            {
                return None;
            }
            at += if TAKE_THE_NEXT_WORD.iter().any(|option| word == option) { 2 } else { 1 };
        }
    }
}
