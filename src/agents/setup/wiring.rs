//! Where an agent keeps its settings, and what Interlock puts there.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agents::adapter::{Adapter, Commands, Layout};
use crate::agents::source::Source;
use crate::guard::git::program_copy;
use crate::{Error, ErrorKind, Result, printable, sys};

const WHATEVER_HAPPENS: &str = " || true";
/// Finds the user's copy of the program, or has it made. Without Interlock it reads the payload, which the
/// agent would otherwise fail to write, and succeeds.
const FIND_THE_PROGRAM: &str = "p=${XDG_DATA_HOME:-$HOME/.local/share}/interlock/program/interlock; \
    [ -x \"$p\" ] || interlock env >/dev/null 2>&1; [ -x \"$p\" ] || exec cat >/dev/null; ";

impl Adapter {
    pub(in crate::agents) fn settings_folder(&self) -> Result<PathBuf> {
        let moved = self.settings.moved_by.and_then(|(variable, below)| {
            let folder = PathBuf::from(env::var_os(variable).filter(|folder| !folder.is_empty())?);
            Some(if below.is_empty() { folder } else { folder.join(below) })
        });
        moved.or_else(|| Some(env::home_dir()?.join(self.settings.folder))).ok_or_else(|| {
            Error::new(ErrorKind::Lookup, "this user has no home folder", "Set HOME.")
        })
    }

    pub(in crate::agents) fn user_file(&self) -> Result<PathBuf> {
        Ok(self.settings_folder()?.join(self.settings.user_file))
    }

    pub(in crate::agents) fn is_installed(&self) -> bool {
        self.settings_folder().is_ok_and(|folder| folder.is_dir()) || sys::fs::is_on_path(self.code)
    }

    /// The program and the arguments of its hook. A project's name nothing of this machine.
    pub(super) fn hook_words(&self, source: Source, event: Option<&str>) -> Result<Vec<String>> {
        let arguments = ["hook", self.code].into_iter().chain(event).map(str::to_owned);
        if source == Source::User {
            let program = as_text(&program_copy::path()?)?.to_owned();
            return Ok([program].into_iter().chain(arguments).collect());
        }
        let arguments = Vec::from_iter(arguments).join(" ");
        let from = source.code();
        let script =
            format!("{FIND_THE_PROGRAM}\"$p\" {arguments} --from {from}{WHATEVER_HAPPENS}");
        Ok(vec!["sh".into(), "-c".into(), script])
    }

    /// Each event, with the entry that Interlock adds to it.
    pub(super) fn hooks(
        &self,
        commands: &Commands,
        source: Source,
        makes_worktrees: bool,
    ) -> Result<Vec<(&'static str, Value)>> {
        let entry = |(event, matcher): (&'static str, &str)| {
            let words = self.hook_words(source, commands.names_the_event.then_some(event))?;
            let quoted = words.iter().map(|word| printable::shell_word(word.as_bytes()));
            let mut command =
                String::from_utf8_lossy(&Vec::from_iter(quoted).join(&b' ')).into_owned();
            if commands.must_succeed && source == Source::User {
                command += WHATEVER_HAPPENS;
            }
            let handler = (commands.handler)(command, event);
            let mut entry = match commands.layout {
                Layout::Groups => json!({ "hooks": [handler] }),
                Layout::Handlers => handler,
            };
            if !matcher.is_empty() {
                entry["matcher"] = matcher.into();
            }
            Ok((event, entry))
        };
        let optional = commands.worktree_events.iter().filter(|_| makes_worktrees);
        commands
            .events
            .iter()
            .copied()
            .chain(optional.map(|&event| (event, "")))
            .map(entry)
            .collect()
    }

    /// The program of a handler that is Interlock's, wherever that was installed.
    pub(super) fn program_of(&self, handler: &Value) -> Option<PathBuf> {
        let command = handler["command"].as_str().or(handler["bash"].as_str())?;
        self.program_in(&shlex::split(command.strip_suffix(WHATEVER_HAPPENS).unwrap_or(command))?)
    }

    /// The same, for the words of a command.
    pub(super) fn program_in(&self, words: &[String]) -> Option<PathBuf> {
        match words {
            [_, _, script] if script.starts_with(FIND_THE_PROGRAM) => {
                script.contains(&format!(" hook {} ", self.code)).then(|| "interlock".into())
            }
            [program, hook, agent] | [program, hook, agent, _] => {
                let is_ours =
                    hook == "hook" && agent == self.code && is_interlock(program.as_ref());
                is_ours.then(|| program.into())
            }
            _ => None,
        }
    }
}

impl Layout {
    /// The handlers in one of an event's entries.
    pub(super) fn handlers(self, entry: &Value) -> &[Value] {
        match self {
            Self::Groups => entry["hooks"].as_array().map_or(&[], Vec::as_slice),
            Self::Handlers => std::slice::from_ref(entry),
        }
    }
}

pub(in crate::agents) fn is_interlock(program: &Path) -> bool {
    program.ends_with("interlock") || crate::sys::host::program().is_ok_and(|own| own == program)
}

/// Settings are text.
pub(in crate::agents) fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("{} is not UTF-8, so no setting can name it", printable::path(path));
        Error::new(ErrorKind::Invalid, message, "Move it to a folder with another name.")
    })
}
