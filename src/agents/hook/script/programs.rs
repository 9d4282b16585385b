//! What the common programs do to the files that they are given.
//!
//! A wrong entry costs an attribution, and never data, unless it says that a program writes nothing:
//! a command that has only such programs gets no scans.

use std::path::Path;

use bstr::ByteSlice as _;

use super::words::Argument;

const SHOW_FILES: &str = "cat head nl tail";
const WRITE_NO_FILE: &str = ": [ basename cmp column cut date df diff dirname du echo egrep exit false \
    file grep id jq kill ls md5sum mkdir printf ps pwd read readlink realpath return rg rmdir seq set \
    sha256sum sleep stat test tr true type uname wait wc which whoami";
const GIT_READS: &str = "blame diff grep log ls-files rev-parse show status";
/// These change no file of the working tree, or log that themselves.
const KEEP_FILES: &str = "add branch claim commit fetch history push release status tag undo";
const RUN_THEIR_ARGUMENTS: &str = "command env exec nice nohup setsid stdbuf sudo time timeout";
const SHELLS: &str = "bash dash sh zsh";
const INTERPRETERS: &str = "bun deno node perl php python ruby ts-node tsx";
/// Their plain words are tasks, so `npm test` does not name the folder `test`.
const RUN_TASKS: &str = "bazel bun cargo deno docker dotnet git go gradle gradlew interlock just make mix \
    mvn npm pnpm rake swift task uv yarn";

pub(super) enum Effect<'a> {
    Shows(Vec<&'a Argument>),
    Nothing,
    /// It writes these and no others.
    Writes(Vec<Argument>),
    Moves {
        from: Vec<Argument>,
        to: Vec<Argument>,
    },
    Removes {
        targets: Vec<Argument>,
        folders_too: bool,
    },
    Runs(&'a [Argument]),
    Script(Vec<u8>),
    /// It may write anything. The first are named in code of its own, and the second are arguments.
    Unknown(Vec<Argument>, Vec<Argument>),
}

pub(super) fn is_among(list: &str, word: &[u8]) -> bool {
    list.split(' ').any(|known| known.as_bytes() == word)
}

struct Line<'a> {
    arguments: &'a [Argument],
    texts: Vec<Vec<u8>>,
}

impl<'a> Line<'a> {
    fn options(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.texts.iter().map(Vec::as_slice).take_while(|word| word != b"--");
        words.filter(|word| word.starts_with(b"-"))
    }

    /// Whether one of these letters is among its short options.
    fn has(&self, letters: &str) -> bool {
        let short = self.options().filter(|option| !option.starts_with(b"--"));
        let mut given =
            short.flat_map(|word| word[1..].iter().take_while(|one| one.is_ascii_alphanumeric()));
        given.any(|letter| letters.as_bytes().contains(letter))
    }

    fn has_start(&self, starts: &str) -> bool {
        self.options().any(|option| starts.split(' ').any(|start| option.starts_with_str(start)))
    }

    fn operands(&self) -> Vec<&'a Argument> {
        let end = self.texts.iter().position(|word| word == b"--").unwrap_or(usize::MAX);
        let is_operand = |&(at, _): &(usize, _)| at > end || !self.texts[at].starts_with(b"-");
        self.arguments.iter().enumerate().filter(is_operand).map(|(_, one)| one).collect()
    }

    /// The argument after a short option that ends in one of these letters.
    fn value(&self, letters: &str) -> Option<&'a Argument> {
        let is_it = |word: &Vec<u8>| {
            matches!(&word[..], [b'-', .., last] if word[1] != b'-' && letters.as_bytes().contains(last))
                || word == b"--eval"
        };
        self.arguments.get(self.texts.iter().position(is_it)? + 1)
    }
}

/// `input` is what it gets on standard input, where that is known.
pub(super) fn effect<'a>(
    program: &[u8],
    arguments: &'a [Argument],
    input: Option<&[u8]>,
    folder: &Path,
) -> Effect<'a> {
    let line = Line { arguments, texts: arguments.iter().map(Argument::text).collect() };
    let operands = line.operands();
    let owned = |skipped: usize| operands.iter().skip(skipped).map(|&one| one.clone()).collect();
    let first = operands.first().map(|first| first.text()).unwrap_or_default();
    // `python3.12` is `python`.
    let family = program.trim_end_with(|end| end.is_ascii_digit() || end == '.');
    match program {
        _ if is_among(SHOW_FILES, program) => Effect::Shows(operands),
        _ if is_among(WRITE_NO_FILE, program) => Effect::Nothing,
        b"rm" | b"unlink" => Effect::Removes {
            targets: owned(0),
            folders_too: line.has("rR") || line.has_start("--r"),
        },
        b"chmod" | b"tee" | b"touch" | b"truncate" => Effect::Writes(owned(0)),
        b"cp" | b"install" | b"ln" => Effect::Writes(copies(&line, folder).1),
        b"mv" => {
            let (from, to) = copies(&line, folder);
            Effect::Moves { from, to }
        }
        b"dd" => {
            let files = line.texts.iter().filter_map(|word| word.strip_prefix(b"of="));
            Effect::Writes(files.map(Argument::literal).collect())
        }
        b"sed" | b"perl" if line.has("i") || line.has_start("--in-place") => {
            let files: Vec<Argument> = owned(1);
            let suffix = line.options().find_map(|option| Some(&option[option.find("i.")? + 1..]));
            let backups = suffix.map(Argument::literal).into_iter();
            let backups = backups.flat_map(|end| files.iter().map(move |file| file.and(&end)));
            Effect::Writes(backups.chain(files.clone()).collect())
        }
        b"sed" if line.has("n") && first.iter().all(|byte| b"0123456789,$p; ".contains(byte)) => {
            Effect::Shows(operands.into_iter().skip(1).collect())
        }
        b"sed" if !line.has("f") && !line.texts.iter().any(|word| word.contains_str("w ")) => {
            Effect::Nothing
        }
        b"awk"
            if !line.has("if")
                && first.find_byteset(b">|").is_none()
                && !first.contains_str("system") =>
        {
            Effect::Nothing
        }
        b"sort" if !line.has("o") && !line.has_start("--o") => Effect::Nothing,
        b"uniq" => Effect::Writes(owned(1)),
        b"find" if !line.has_start("-delete -exec -ok -fprint -fls") => Effect::Nothing,
        b"git" if is_among(GIT_READS, &first) && !line.has_start("--output") => Effect::Nothing,
        b"git" | b"interlock" if is_among(KEEP_FILES, &first) => Effect::Writes(Vec::new()),
        b"eval" => Effect::Script(line.texts.join(&b' ')),
        _ if is_among(RUN_THEIR_ARGUMENTS, program) => {
            let is_program = |word: &Vec<u8>| {
                !word.contains(&b'=')
                    && word.first().is_some_and(|one| *one != b'-' && !one.is_ascii_digit())
            };
            match line.texts.iter().position(is_program) {
                Some(start) if !(program == b"command" && line.texts[0] == b"-v") => {
                    Effect::Runs(&arguments[start..])
                }
                _ => Effect::Nothing,
            }
        }
        _ if is_among(SHELLS, program)
            && let Some(script) = line.value("c").map(Argument::text).or(input.map(Vec::from)) =>
        {
            Effect::Script(script)
        }
        _ => {
            let runs_code = is_among(INTERPRETERS, family) || is_among(SHELLS, program);
            let code = line.value("cepr").filter(|_| runs_code).map(Argument::text);
            let code = code.or(input.map(Vec::from)).unwrap_or_default();
            // It reads its script, and does not write it.
            let given =
                operands.into_iter().skip(usize::from(runs_code && !line.has("m"))).cloned();
            let values = line.options().filter_map(|option| Some(option.split_once_str("=")?.1));
            let mut named: Vec<Argument> = given.chain(values.map(Argument::literal)).collect();
            if is_among(RUN_TASKS, program) {
                named.retain(|word| word.text().find_byteset(b"/.").is_some());
            }
            Effect::Unknown(paths_in(&code), named)
        }
    }
}

/// What `cp` and its like read, and what they write.
fn copies(line: &Line<'_>, folder: &Path) -> (Vec<Argument>, Vec<Argument>) {
    let mut sources = line.operands();
    let Some(target) = line.value("t").or_else(|| sources.pop()) else { return Default::default() };
    sources.retain(|&source| !std::ptr::eq(source, target));
    let written = match target.split(folder).0.is_dir() && !line.has("T") {
        true => sources.iter().map(|source| target.and(&source.last_name())).collect(),
        false => vec![target.clone()],
    };
    (sources.into_iter().cloned().collect(), written)
}

/// The strings in a piece of code that may be paths, and the files that a patch names.
fn paths_in(code: &[u8]) -> Vec<Argument> {
    const LONGEST: usize = 256;
    let pieces = code.split(|byte| b"'\"`".contains(byte));
    let mut pieces: Vec<&[u8]> = pieces.skip(1).collect();
    pieces.pop();
    let patched = code.lines().filter_map(|line| line.strip_prefix(b"+++ ")?.fields().next());
    pieces.extend(patched.map(|path| path.strip_prefix(b"b/").unwrap_or(path)));
    let is_path = |piece: &&[u8]| {
        piece.len() < LONGEST
            && piece.iter().any(u8::is_ascii_alphanumeric)
            && piece.find_byteset(b"\n\\();=").is_none()
    };
    pieces.into_iter().filter(is_path).flat_map(Argument::pattern).collect()
}
