//! The one error type: what happened, and what to do next.

use std::path::Path;
use std::{fmt, io};

use crate::printable;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of a failure. Each has a stable [`code`](Self::code) and
/// [`exit_code`](Self::exit_code).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(rename_all = "snake_case"))]
pub enum ErrorKind {
    /// A wrong call.
    Usage,
    /// Malformed input, an unknown id, or past a stated limit. Nothing was written.
    Invalid,
    /// The folder cannot be examined, or now is another checkout.
    Lookup,
    /// The store cannot be reached.
    Unavailable,
    /// What was read no longer holds. Nothing was written.
    Stale,
    /// The change overlaps someone else's. Nothing was written.
    Conflict,
    /// The disk failed or is full.
    Io,
    /// Interlock's state cannot be written.
    ReadOnly,
    /// A bulk change is waiting or running. Try again later.
    Suspended,
    /// The deadline passed. Try again later.
    Timeout,
    /// The wait could never end.
    Deadlock,
    /// A settler refused the change.
    RecoveryRequired,
    /// It would discard or take another active actor's work.
    Owned,
    /// One of Git's hooks refused the commit.
    HookFailed,
    /// Another actor has claimed the path. Nothing was written.
    Claimed,
    /// The lease behind a fencing token is over, or a later one has been used.
    Fenced,
    /// A command that must not run twice was started, and nobody knows how it ended.
    #[cfg_attr(test, schemars(rename = "unknown"))]
    OutcomeUnknown,
    /// The command to run exists, but cannot be started.
    CommandNotRunnable,
    /// The command to run does not exist.
    CommandNotFound,
    /// The worktree is being used, or holds work that has not landed.
    InUse,
    /// The merged result failed its check. Nothing has landed.
    CheckFailed,
    /// The work was cancelled before its end.
    Cancelled,
}

impl ErrorKind {
    /// The `code` in the command's JSON errors.
    pub fn code(self) -> &'static str {
        self.contract().0
    }

    /// The command's exit status.
    pub fn exit_code(self) -> u8 {
        self.contract().1
    }

    /// For the errors that starting a worker can give.
    pub(crate) fn of_code(code: &str) -> Option<Self> {
        use ErrorKind::*;
        let known = [
            Usage,
            Invalid,
            Lookup,
            Unavailable,
            Io,
            ReadOnly,
            Timeout,
            Deadlock,
            HookFailed,
            CommandNotRunnable,
            CommandNotFound,
            InUse,
            Cancelled,
        ];
        known.into_iter().find(|kind| kind.code() == code)
    }

    fn contract(self) -> (&'static str, u8) {
        match self {
            Self::Usage => ("usage", 2),
            Self::Invalid => ("invalid", 65),
            Self::Lookup => ("lookup", 66),
            Self::Unavailable => ("unavailable", 69),
            Self::Stale => ("stale", 73),
            Self::Conflict => ("conflict", 73),
            Self::Io => ("io", 74),
            Self::ReadOnly => ("read_only", 74),
            Self::Suspended => ("suspended", 75),
            Self::Timeout => ("timeout", 75),
            Self::Deadlock => ("deadlock", 76),
            Self::RecoveryRequired => ("recovery_required", 77),
            Self::Owned => ("owned", 77),
            Self::HookFailed => ("hook_failed", 1),
            Self::Claimed => ("claimed", 77),
            Self::Fenced => ("fenced", 77),
            Self::OutcomeUnknown => ("unknown", 77),
            Self::CommandNotRunnable => ("command_not_runnable", 126),
            Self::CommandNotFound => ("command_not_found", 127),
            Self::InUse => ("in_use", 77),
            Self::CheckFailed => ("check_failed", 1),
            Self::Cancelled => ("cancelled", 1),
        }
    }
}

/// A failure. Its message and hint hold no terminal control codes other than line breaks.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    hint: String,
    source: Option<io::Error>,
}

impl Error {
    /// Text from outside must have passed through [`printable`].
    pub(crate) fn new(
        kind: ErrorKind,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { kind, message: message.into(), hint: hint.into(), source: None }
    }

    /// A failed system call; `action` completes "cannot …".
    pub(crate) fn io(action: &str, path: &Path, source: io::Error) -> Self {
        let hint = match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                "Free some disk space, then try again. `interlock gc` drops what has expired, `interlock gc --max-size 0` also the copies that undo needs, and `INTERLOCK_OFF=1 git …` runs Git without a checkpoint."
            }
            _ => "Check the path and the disk with `interlock doctor`, then try again.",
        };
        Self::caused(ErrorKind::Io, action, path, source, hint)
    }

    /// The system's error behind it, if there is one.
    pub(crate) fn cause(&self) -> Option<&io::Error> {
        self.source.as_ref()
    }

    /// A failed write of Interlock's own state.
    pub(crate) fn state(path: &Path, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Self::caused(
                ErrorKind::ReadOnly,
                "write Interlock's state in",
                path,
                source,
                "In an agent's sandbox, call the MCP server `interlock` instead: its tool `apply` to change files, `commit` to commit, or `try`, `land`, `checkpoint`, `undo`, `claim`, `release`, `facts` or `inbox`. Otherwise run this where that folder is writable. `interlock edit`, `epoch`, `status` and Git's reads work without it, though on macOS not the first `edit` of a checkout.",
            ),
            _ => Self::io("write", path, source),
        }
    }

    /// A folder that cannot be examined.
    pub(crate) fn lookup(path: &Path, source: io::Error) -> Self {
        let hint = format!("Check the path with `ls -ld {}`.", printable::pasteable(path));
        Self::caused(ErrorKind::Lookup, "examine", path, source, &hint)
    }

    /// State that a later release wrote.
    pub(crate) fn newer_format(path: &Path) -> Self {
        let message = format!("{} was written by a newer Interlock", printable::path(path));
        Self::new(ErrorKind::Invalid, message, "Upgrade Interlock. The state has not been changed.")
    }

    /// A signal that came while a program was running.
    pub(crate) fn interrupted() -> Self {
        Self::new(ErrorKind::Cancelled, "interrupted", "Run the command again.")
    }

    /// A program that could not be started.
    pub(crate) fn spawn(program: &std::ffi::OsStr, source: io::Error) -> Self {
        let kind = match source.kind() {
            io::ErrorKind::NotFound => ErrorKind::CommandNotFound,
            // One closed folder on PATH makes a missing program look forbidden.
            io::ErrorKind::PermissionDenied if is_missing_from_path(program) => {
                return Self::spawn(program, io::Error::from_raw_os_error(libc::ENOENT));
            }
            _ => ErrorKind::CommandNotRunnable,
        };
        let hint =
            format!("Check the command with `command -v {}`.", printable::pasteable(program));
        Self::caused(kind, "run", Path::new(program), source, &hint)
    }

    fn caused(kind: ErrorKind, action: &str, path: &Path, source: io::Error, hint: &str) -> Self {
        let message = format!("cannot {action} {}: {source}", printable::path(path));
        Self { source: Some(source), ..Self::new(kind, message, hint) }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The next step, for a person or a model.
    pub fn hint(&self) -> &str {
        &self.hint
    }
}

fn is_missing_from_path(program: &std::ffi::OsStr) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    !program.as_encoded_bytes().contains(&b'/')
        && !std::env::split_paths(&path).any(|folder| folder.join(program).exists())
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_ref().map(|source| source as _)
    }
}
