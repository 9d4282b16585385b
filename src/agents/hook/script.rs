//! What can be told of a shell command at a glance. In doubt, it may write and shows no file.
//!
//! A wrong guess costs little: a change stays nobody's, or the agent is asked to read a file again.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};

use bstr::ByteSlice as _;

const SHOW_FILES: [&str; 5] = ["cat", "head", "tail", "nl", "sed"];
const ONLY_READ: &str =
    "cd cut diff du echo file grep jq ls printf pwd rg sleep stat tr true wc which";
const GIT_READS: &str = "blame diff grep log ls-files rev-parse show status";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Script {
    pub(super) may_write: bool,
    /// Git or Interlock.
    pub(super) uses_git: bool,
    /// The words that may name a file whose content it prints.
    pub(super) shows: Vec<PathBuf>,
    /// Where it goes with a `cd` that comes first.
    pub(super) folder: PathBuf,
}

impl Script {
    pub(super) fn read(text: &[u8], folder: &Path) -> Self {
        let mut words = text.split(|byte| !(byte.is_ascii_alphanumeric() || b"_.".contains(byte)));
        let uses_git = words.any(|word| word == b"git" || word == b"interlock");
        let (commands, is_plain) = split(text);
        let mut script =
            Self { may_write: !is_plain, uses_git, shows: Vec::new(), folder: folder.into() };
        let mut here = folder.to_owned();
        for (position, Simple { words, .. }) in commands.iter().enumerate() {
            let Some((program, arguments)) = words.split_first() else { continue };
            let only_reads = only_reads(&program.to_str_lossy(), arguments);
            script.may_write |= !only_reads;
            if let (b"cd", [target]) = (&program[..], arguments) {
                here.push(OsStr::from_bytes(target));
                if position == 0 && here.is_dir() {
                    script.folder.clone_from(&here);
                }
            } else if reaches_the_agent(&commands[position..]) {
                let names = arguments.iter().filter(|word| !word.starts_with(b"-"));
                script.shows.extend(names.map(|name| here.join(OsStr::from_bytes(name))));
            }
        }
        script
    }
}

/// One simple command.
struct Simple {
    words: Vec<Vec<u8>>,
    output: Output,
}

#[derive(PartialEq)]
enum Output {
    Shown,
    Piped,
    Discarded,
}

/// Whether the first command prints what it reads, and so does the rest of its pipeline.
fn reaches_the_agent(commands: &[Simple]) -> bool {
    let passes_on = |command: &&Simple| {
        command.words.split_first().is_some_and(|(program, arguments)| {
            let program = program.to_str_lossy();
            SHOW_FILES.contains(&&*program) && only_reads(&program, arguments)
        })
    };
    let last = commands.iter().take_while(passes_on).find(|stage| stage.output != Output::Piped);
    last.is_some_and(|last| last.output == Output::Shown)
}

fn only_reads(program: &str, arguments: &[Vec<u8>]) -> bool {
    let is_among = |list: &str, word: &[u8]| list.split(' ').any(|known| known.as_bytes() == word);
    let lacks = |starts: &[&str]| {
        !arguments.iter().any(|word| starts.iter().any(|start| word.starts_with(start.as_bytes())))
    };
    match (program, arguments) {
        ("sed", [quiet, lines, ..]) if quiet == b"-n" => {
            lines.iter().all(|byte| b"0123456789,$p; ".contains(byte)) && lacks(&["-i", "--", "-e"])
        }
        ("sed", _) => false,
        ("git", [subcommand, ..]) => is_among(GIT_READS, subcommand) && lacks(&["--output"]),
        ("find", _) => lacks(&["-delete", "-exec", "-ok", "-fprint", "-fls"]),
        _ => SHOW_FILES.contains(&program) || is_among(ONLY_READ, program.as_bytes()),
    }
}

/// Each simple command, up to the first that redirects to a file or holds another
/// command, and whether there was none such.
fn split(text: &[u8]) -> (Vec<Simple>, bool) {
    const DISCARD: &str = ">/dev/null";
    let plainer =
        [("> /dev/null", DISCARD), ("&>/dev/null", DISCARD), ("2>/dev/null", ""), ("2>&1", "")];
    let text = plainer.iter().fold(text.to_vec(), |text, (old, new)| text.replace(old, new));
    let (mut commands, mut start, mut quote, mut is_escaped) = (Vec::new(), 0, None, false);
    for (at, &byte) in text.iter().chain(b"\n").enumerate() {
        match (quote, byte) {
            _ if std::mem::take(&mut is_escaped) => {}
            (Some(open), _) if open == byte => quote = None,
            (Some(b'\''), _) => {}
            (_, b'\\') => is_escaped = true,
            (None, b'>') if text[at..].starts_with(DISCARD.as_bytes()) => {}
            (_, b'`') | (None, b'<' | b'>' | b'(') => return (commands, false),
            (Some(_), b'$') if text.get(at + 1) == Some(&b'(') => return (commands, false),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b';' | b'|' | b'&' | b'\n') => {
                let command = &text[start..at];
                let Some(words) = shlex::bytes::split(&command.replace(DISCARD, "")) else { break };
                let output = match byte {
                    _ if command.contains_str(DISCARD) => Output::Discarded,
                    b'|' if text.get(at + 1) != Some(&b'|') => Output::Piped,
                    _ => Output::Shown,
                };
                commands.extend((!words.is_empty()).then_some(Simple { words, output }));
                start = at + 1;
            }
            _ => {}
        }
    }
    (commands, start > text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Script {
        Script::read(text.as_bytes(), Path::new("/missing"))
    }

    #[test]
    fn only_plain_reads_write_nothing() {
        for text in ["", "cat a | wc -l", "rg 'a>b|$(c)' 2>/dev/null; git diff", "sed -n '1,9p' a"]
        {
            assert!(!read(text).may_write, "{text}");
        }
        for text in [
            "cat a > b",
            "ls && make",
            "echo \"$(make)\"",
            "echo `make`",
            "sed -i s/a/b/ f",
            "sed -n 1p -i f",
            "sed -n 'w out' f",
            "git diff --output=f",
            "git stash",
            "find . -delete",
            "echo 'open",
            "echo \\",
        ] {
            assert!(read(text).may_write, "{text}");
        }
    }

    #[test]
    fn it_finds_the_files_that_are_shown() {
        let shown = read("cd src && nl -ba 'a b' | head; wc c; sed -i 1d d; cat e > f").shows;
        assert_eq!(shown, [Path::new("/missing/src/a b")]);
        assert!(read("/usr/bin/git log").uses_git && !read("cat .git/x digit").uses_git);
    }
}
