//! Reads what `strace` wrote under [`OPTIONS`].
//!
//! A line is `PID NAME(ARGUMENTS) = RESULT`. Every byte of a `"name"` and of a descriptor's `<path>`
//! is written as `\xNN`, so no file name can pass for syntax.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt as _;
use std::path::{Path, PathBuf};

use super::usage::{Access, Usage};

pub(super) const OPTIONS: [&str; 7] = [
    "-f",
    "-qq",
    "-y",
    "-xx",
    "-esignal=none",
    // Naming any status keeps each call on one line.
    "-estatus=successful,failed",
    "-etrace=%file,%process,fchdir,flock,/^fcntl",
];

struct Call<'a> {
    pid: u32,
    name: &'a str,
    arguments: &'a str,
    result: &'a str,
}

impl<'a> Call<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (pid, rest) = line.split_once(' ')?;
        let (name, rest) = rest.trim_start().split_once('(')?;
        let (arguments, result) = rest.rsplit_once(" = ")?;
        Some(Self { pid: pid.parse().ok()?, name, arguments, result })
    }

    fn has_succeeded(&self) -> bool {
        !self.result.starts_with(['-', '?'])
    }

    fn says(&self, word: &str) -> bool {
        self.arguments.contains(word)
    }

    /// The process that it started.
    fn child(&self) -> Option<u32> {
        let starts = matches!(self.name, "fork" | "vfork" | "clone" | "clone3");
        self.result.parse().ok().filter(|_| starts)
    }

    /// The files that it names, each from the descriptor before it, or else from `here`.
    fn files(&self, here: &Path) -> Vec<PathBuf> {
        let (mut files, mut folder) = (Vec::new(), None);
        for argument in self.arguments.split(", ") {
            let start = folder.take();
            match between(argument, '"', '"') {
                Some(name) => files.push(start.unwrap_or_else(|| here.to_owned()).join(name)),
                None => folder = between(argument, '<', '>'),
            }
        }
        files
    }

    /// What it did with its first file, and with its second.
    fn accesses(&self) -> [Vec<Access>; 2] {
        use Access::{CreateNew, Look, Miss, Read, Remove, Replace, Write};
        let is_done = self.has_succeeded();
        match self.name {
            "open" | "openat" | "openat2" => [self.opening(), vec![]],
            "execve" | "execveat" => [vec![Read], vec![]],
            // With an empty name, it is about a file that is already open.
            "stat" | "stat64" | "lstat" | "lstat64" | "newfstatat" | "fstatat64" | "statx"
            | "access" | "faccessat" | "faccessat2"
                if !self.says("\"\"") =>
            {
                [if self.result.contains("ENOENT") { vec![Look, Miss] } else { vec![Look] }, vec![]]
            }
            "readlink" | "readlinkat" if is_done => [vec![Read], vec![]],
            // A file that is missing now may be another command's a moment later.
            "unlink" | "unlinkat" if !self.says("AT_REMOVEDIR") => [vec![Remove], vec![]],
            "link" | "linkat" | "symlink" | "symlinkat" => [vec![], vec![CreateNew]],
            "creat" | "truncate" | "truncate64" if is_done => [vec![Write], vec![]],
            "rename" | "renameat" | "renameat2" if is_done => match self.says("RENAME_EXCHANGE") {
                true => [vec![Replace], vec![Replace]],
                false => [vec![Remove], vec![Replace]],
            },
            _ => [vec![], vec![]],
        }
    }

    fn opening(&self) -> Vec<Access> {
        let is_exclusive = self.says("O_CREAT") && self.says("O_EXCL");
        let is_excused = match is_exclusive {
            true => self.result.contains("EEXIST"),
            false => self.result.contains("ENOENT") && !self.says("O_WRONLY"),
        };
        if ["O_DIRECTORY", "O_PATH", "O_TMPFILE"].iter().any(|flag| self.says(flag))
            || !(self.has_succeeded() || is_excused)
        {
            return Vec::new();
        }
        let reads = !(is_exclusive || self.says("O_WRONLY") || self.says("O_TRUNC"));
        let besides = match () {
            () if is_exclusive => Some(Access::CreateNew),
            () if !self.has_succeeded() => Some(Access::Miss),
            () if self.says("O_TRUNC") => Some(Access::Write),
            () if self.says("O_RDONLY") => None,
            () if self.says("O_APPEND") => Some(Access::Append),
            () => Some(Access::Write),
        };
        reads.then_some(Access::Read).into_iter().chain(besides).collect()
    }

    fn takes_a_lock(&self) -> bool {
        match self.name {
            "flock" => !self.says("LOCK_UN"),
            name => name.starts_with("fcntl") && self.says("SETLK") && !self.says("F_UNLCK"),
        }
    }
}

/// The bytes that are spelled out between the first `open` and the next `close`.
fn between(text: &str, open: char, close: char) -> Option<PathBuf> {
    let (spelled, _) = text.split_once(open)?.1.split_once(close)?;
    let mut digits = spelled.split("\\x");
    digits.next().filter(|before| before.is_empty())?;
    let bytes = digits.map(|byte| u8::from_str_radix(byte, 16).ok()).collect::<Option<_>>()?;
    Some(OsString::from_vec(bytes).into())
}

/// The current folder of each process.
struct Folders {
    /// For each process, its parent and whether the two share one current folder.
    parents: HashMap<u32, (u32, bool)>,
    known: HashMap<u32, PathBuf>,
    first: PathBuf,
}

impl Folders {
    /// A child's calls can come before the call that started it. Until that has returned, its parent
    /// is still where the child began.
    fn of(&mut self, pid: u32) -> &mut PathBuf {
        // Bounded, because ids that were used twice can form a cycle.
        let line = std::iter::successors(Some(pid), |pid| Some(self.parents.get(pid)?.0)).take(256);
        let is_own = |pid: &u32| self.parents.get(pid).is_none_or(|(_, shares)| !shares);
        let owner = line.clone().find(is_own).unwrap_or(pid);
        if !self.known.contains_key(&owner) {
            let inherited = line.clone().find_map(|pid| self.known.get(&pid));
            self.known.insert(owner, inherited.unwrap_or(&self.first).clone());
        }
        self.known.entry(owner).or_default()
    }
}

/// What a command that started in `folder` did with each file. `lines` is called twice. `locate`
/// says where a name that could not be opened leads.
pub(super) fn usages<L: Iterator<Item = String>>(
    lines: impl Fn() -> L,
    folder: &Path,
    mut locate: impl FnMut(&Path) -> PathBuf,
) -> HashMap<PathBuf, Usage> {
    let birth = |line: String| {
        let call = Call::parse(&line)?;
        Some((call.child()?, (call.pid, call.says("CLONE_FS"))))
    };
    let parents = lines().filter_map(birth).collect();
    let mut folders = Folders { parents, known: HashMap::new(), first: folder.to_owned() };
    let mut usages: HashMap<PathBuf, Usage> = HashMap::new();
    for line in lines() {
        let Some(call) = Call::parse(&line) else { continue };
        let descriptor = || between(call.arguments, '<', '>');
        if let Some(child) = call.child() {
            folders.of(child);
            continue;
        }
        let here = folders.of(call.pid);
        let moved = match call.name {
            "chdir" if call.has_succeeded() => call.files(here).pop(),
            "fchdir" if call.has_succeeded() => descriptor(),
            _ if call.arguments.starts_with("AT_FDCWD<") => descriptor(),
            _ => None,
        };
        if let Some(moved) = moved {
            *here = moved;
        }
        if call.takes_a_lock() {
            descriptor()
                .into_iter()
                .for_each(|file| usages.entry(file).or_default().add(Access::Lock));
        }
        let opened = between(call.result, '<', '>');
        for (accesses, file) in call.accesses().into_iter().zip(call.files(here)) {
            for access in accesses {
                let file = opened.clone().unwrap_or_else(|| locate(&file));
                usages.entry(file).or_default().add(access);
            }
        }
    }
    usages
}

#[cfg(test)]
mod tests {
    use super::Access::*;
    use super::*;

    /// Spells out what is between `{` and `}`.
    fn read(trace: &str) -> Vec<(String, Usage)> {
        let spell = |piece: &str| match piece.split_once('}') {
            Some((name, rest)) => {
                name.bytes().map(|byte| format!("\\x{byte:02x}")).collect::<String>() + rest
            }
            None => piece.to_owned(),
        };
        let trace: String = trace.split('{').map(spell).collect();
        let lines = || trace.lines().map(|line| line.trim().to_owned());
        let found = usages(lines, Path::new("/top"), Path::to_owned).into_iter();
        let mut found: Vec<_> =
            found.map(|(file, usage)| (file.display().to_string(), usage)).collect();
        found.sort_by(|one, other| one.0.cmp(&other.0));
        found
    }

    fn used<const N: usize>(file: &str, accesses: [Access; N]) -> (String, Usage) {
        (file.into(), accesses.into_iter().collect())
    }

    #[test]
    fn flags_and_results_tell_what_an_open_was_for() {
        let found = read(
            r#"1 openat(AT_FDCWD<{/top}>, "{a}", O_RDONLY) = -1 ENOENT (No such file or directory)
            1 openat(AT_FDCWD<{/top}>, "{a}", O_WRONLY|O_CREAT|O_TRUNC, 0666) = 3<{/top/a}>
            1 open("{link}", O_WRONLY|O_CREAT|O_APPEND, 0666) = 3<{/top/b", ) = <c>}>
            1 openat(4<{/d}>, "{c}", O_RDWR|O_CREAT|O_EXCL, 0666) = -1 EEXIST (File exists)
            1 openat(AT_FDCWD<{/top}>, "{no}", O_WRONLY|O_CREAT, 0666) = -1 EACCES (Permission denied)
            1 openat(AT_FDCWD<{/top}>, "{sub}", O_RDONLY|O_DIRECTORY) = 3<{/top/sub}>
            1 flock(3<{/top/e}>(deleted), LOCK_EX) = 0
            not a call"#,
        );
        let odd = used(r#"/top/b", ) = <c>"#, [Append]);
        assert_eq!(
            found,
            [
                used("/d/c", [CreateNew]),
                used("/top/a", [Read, Miss, Write]),
                odd,
                used("/top/e", [Lock])
            ]
        );
    }

    #[test]
    fn a_relative_name_starts_where_its_process_is() {
        let found = read(
            r#"1 chdir("{one}") = 0
            2 unlink("{early}") = 0
            1 vfork() = 2
            1 clone(child_stack=NULL, flags=SIGCHLD) = 3
            1 clone3(flags=CLONE_VM|CLONE_FS, 88) = 4
            4 chdir("{/two}") = 0
            3 rename("{a}", "{b}") = 0
            1 unlink("{moved}") = 0"#,
        );
        let expected = [
            used("/top/one/a", [Remove]),
            used("/top/one/b", [Replace]),
            used("/top/one/early", [Remove]),
            used("/two/moved", [Remove]),
        ];
        assert_eq!(found, expected);
    }
}
