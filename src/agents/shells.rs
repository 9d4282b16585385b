//! How guarded Git gets to the front of PATH in an agent's shells.
//!
//! Where an agent has a start-up file or takes variables, its commands stay as the model wrote them, so
//! that the user's permission rules match. Otherwise they get a [`prefix`].

use std::io::Write as _;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Path, PathBuf};
use std::{env, fs};

use bstr::ByteSlice as _;

use super::identity::Registry;
use super::traces;
use crate::git::program;
use crate::guard::git::{program_copy, shim};
use crate::sys::life::Life;
use crate::sys::{self, Durability, atomic_write};
use crate::tracer::start_up;
use crate::workers::hosted::Hosted;
use crate::{Error, Result, printable};

/// The variable that names the actor of a shell command.
pub(super) const AGENT: &str = "INTERLOCK_AGENT";
pub(super) const ADD_TO_PROFILE: &str = "Add `eval \"$(interlock env)\"` to your shell's profile.";

/// Reads the user's own `.zshenv`. Zsh then finds the rest of their files as always.
const ZSHENV: &str = "interlock_zdotdir=$ZDOTDIR
unset ZDOTDIR
[ ! -r ~/.zshenv ] || . ~/.zshenv
";

/// A login shell's profiles put other folders first: on macOS, `path_helper` does so with `/usr/bin`.
/// So such a shell is sent to Interlock's `.zprofile` as well.
const ZSHENV_END: &str = r#"if [[ -o login ]]; then
    interlock_users_zdotdir=${ZDOTDIR-}
    ZDOTDIR=$interlock_zdotdir
fi
unset interlock_zdotdir
"#;

const ZPROFILE: &str = r#"ZDOTDIR=$interlock_users_zdotdir
[ -n "$ZDOTDIR" ] || unset ZDOTDIR
unset interlock_users_zdotdir
[ ! -r "${ZDOTDIR-$HOME}/.zprofile" ] || . "${ZDOTDIR-$HOME}/.zprofile"
"#;

/// A line for a POSIX shell.
pub(crate) fn put_first_on_path(folder: &Path) -> Vec<u8> {
    let quoted = printable::shell_word(folder.as_os_str().as_bytes());
    let parts: [&[u8]; 5] = [
        b"case \"$PATH\" in ",
        &quoted,
        b":*) ;; *) export PATH=",
        &quoted,
        b":\"$PATH\" ;; esac\n",
    ];
    parts.concat()
}

/// Puts guarded Git first on PATH, and `interlock` last: after `npx`, or under another version of
/// Node.js, an agent would not find the commands that it is advised to run.
fn path_lines() -> Result<Vec<u8>> {
    let copy = program_copy::path()?;
    let folder = word(copy.parent().unwrap_or(&copy));
    let parts: [&[u8]; 6] = [
        &put_first_on_path(&shim::folder()?),
        b"case \"$PATH:\" in *:",
        &folder,
        b":*) ;; *) export PATH=\"$PATH\":",
        &folder,
        b" ;; esac\n",
    ];
    Ok(parts.concat())
}

/// The folder of the start-up files, for `ZDOTDIR`.
pub(super) fn folder() -> Result<PathBuf> {
    Ok(shim::folder()?.with_file_name("shell"))
}

/// The start-up file for `BASH_ENV`.
pub(super) fn bash_file() -> Result<PathBuf> {
    Ok(folder()?.join("env.sh"))
}

/// Installs the shim and the start-up files, or mends them.
pub(super) fn install() -> Result<()> {
    install_with(traces::is_on())
}

pub(super) fn install_with(is_traced: bool) -> Result<()> {
    shim::install()?;
    let (folder, lines, trace) = (folder()?, path_lines()?, reading(&traces::file()?));
    let files = [
        (folder.join(".zprofile"), [ZPROFILE.as_bytes(), &lines].concat()),
        (
            folder.join(".zshenv"),
            [&trace, ZSHENV.as_bytes(), &lines, ZSHENV_END.as_bytes()].concat(),
        ),
        (bash_file()?, [trace, lines].concat()),
    ];
    for (file, content) in files
        .into_iter()
        .chain(is_traced.then_some((traces::file()?, start_up::lines(&program_copy::path()?))))
    {
        if !fs::read(&file).is_ok_and(|found| found == content) {
            fs::create_dir_all(&folder)
                .and_then(|()| atomic_write(&file, &content, Durability::Unsynced))
                .map_err(|error| Error::io("write", &file, error))?;
        }
    }
    Ok(())
}

/// Adds to a start-up file that the agent with this process has made.
pub(super) fn extend(file: &Path, process: Option<&Life>) -> Result<()> {
    let ports = process.map(ports_file).transpose()?.map(|ports| reading(&ports));
    append(file, &[reading(&traces::file()?), path_lines()?, ports.unwrap_or_default()].concat())
}

/// A line that reads the file, if that is there.
fn reading(file: &Path) -> Vec<u8> {
    [b"[ ! -r ", &word(file)[..], b" ] || . ", &word(file), b"\n"].concat()
}

/// Gives a worktree's ports to the commands that the agent starts in it. Its subagents all read the
/// same start-up file, so the working folder tells them apart.
pub(super) fn offer_ports(process: &Life, Hosted { top, ports, temp }: &Hosted) -> Result<()> {
    let Some((first, last)) = ports.clone().map(RangeInclusive::into_inner) else { return Ok(()) };
    let export = format!(
        " ] || export PORT={first} INTERLOCK_PORT={first} INTERLOCK_PORTS={first}-{last} ;; esac\n"
    );
    let line =
        [b"case \"$PWD/\" in ", &word(top)[..], b"/*) [ ! -d ", &word(temp), export.as_bytes()];
    append(&ports_file(process)?, &line.concat())
}

fn ports_file(process: &Life) -> Result<PathBuf> {
    Ok(Registry::open()?.folder.join(format!("ports-{}", process.key())))
}

fn word(path: &Path) -> Vec<u8> {
    printable::shell_word(path.as_os_str().as_bytes())
}

fn append(file: &Path, lines: &[u8]) -> Result<()> {
    let append = || {
        let folder = file.parent().unwrap_or(file);
        sys::fs::create_private_folder(folder)?;
        fs::File::options().append(true).create(true).open(file)?.write_all(lines)
    };
    append().map_err(|error| Error::io("write", file, error))
}

/// Whether a shell that is started as this hook was finds guarded Git by itself.
pub(super) fn are_guarded() -> bool {
    has_own_start_up() || program::on_path().next().is_some_and(|git| program::is_shim(&git))
}

/// Whether Bash would read Interlock's start-up file.
pub(super) fn has_own_start_up() -> bool {
    env::var_os("BASH_ENV").is_some_and(|file| bash_file().is_ok_and(|ours| ours == file))
}

pub(super) fn uses_zsh() -> bool {
    env::var_os("SHELL").is_some_and(|shell| Path::new(&shell).ends_with("zsh"))
}

/// The variables that give a shell a start-up file, but for those that the user has set otherwise.
pub(super) fn start_up_variables() -> Result<Vec<(&'static str, PathBuf)>> {
    let mut variables = vec![("BASH_ENV", bash_file()?)];
    variables.extend(uses_zsh().then_some(("ZDOTDIR", folder()?)));
    variables.retain(|(name, path)| env::var_os(name).is_none_or(|inherited| inherited == *path));
    Ok(variables)
}

/// This process's PATH as the start-up files would make it, if that is text.
pub(super) fn guarded_path() -> Option<String> {
    let (first, copy) = (shim::folder().ok()?, program_copy::path().ok()?);
    let last = copy.parent()?.to_owned();
    let inherited = env::var_os("PATH")?;
    let between = env::split_paths(&inherited).filter(|folder| *folder != first && *folder != last);
    let folders = [first.clone()].into_iter().chain(between).chain([last.clone()]);
    env::join_paths(folders).ok()?.into_string().ok()
}

/// What to put before a command where no start-up file is read. It is no command of its own.
pub(super) fn prefix(actor: Option<&str>) -> Result<Vec<u8>> {
    let naming = actor.map(|actor| {
        [b"export ", AGENT.as_bytes(), b"=", &printable::shell_word(actor.as_bytes()), b" "]
            .concat()
    });
    Ok([&naming.unwrap_or_default()[..], b"PATH=", &word(&shim::folder()?), b":\"$PATH\"; "]
        .concat())
}

/// The command as it was before the first hook changed it.
pub(super) fn without_prefix(command: Vec<u8>) -> Vec<u8> {
    let naming = format!("export {AGENT}=");
    let bare = prefix(None).ok().and_then(|path| {
        let (start, rest) = command.split_once_str(&path)?;
        (start.is_empty() || start.starts_with(naming.as_bytes())).then(|| rest.to_vec())
    });
    bare.unwrap_or(command)
}
