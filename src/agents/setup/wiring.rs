//! Where each agent keeps its settings, and which hooks belong there.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agents::{Agent, hook};
use crate::{Error, ErrorKind, Result, printable, sys};

/// Gemini CLI refuses a tool whose hook fails, so it would stop working once Interlock was removed.
const WHATEVER_HAPPENS: &str = " || true";
/// Codex allows that hook no more.
const LONGEST_INTERRUPT_SECONDS: u64 = 3;

impl Agent {
    pub(super) fn settings_folder(self) -> Result<PathBuf> {
        let named =
            |variable| env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        let folder = match self {
            Self::Claude => named("CLAUDE_CONFIG_DIR"),
            Self::Codex => named("CODEX_HOME"),
            Self::Gemini => named("GEMINI_CLI_HOME").map(|home| home.join(".gemini")),
        };
        folder.or_else(|| Some(env::home_dir()?.join(format!(".{}", self.code())))).ok_or_else(
            || Error::new(ErrorKind::Lookup, "this user has no home folder", "Set HOME."),
        )
    }

    pub(super) fn hooks_file(self) -> Result<PathBuf> {
        let name = if self == Self::Codex { "hooks.json" } else { "settings.json" };
        Ok(self.settings_folder()?.join(name))
    }

    pub(super) fn is_installed(self) -> bool {
        self.settings_folder().is_ok_and(|folder| folder.is_dir())
            || sys::fs::is_on_path(self.code())
    }

    /// Each event, with the group of hooks that Interlock adds to it.
    pub(super) fn hooks(
        self,
        program: &Path,
        makes_worktrees: bool,
    ) -> Result<Vec<(&'static str, Value)>> {
        let events: &[(&str, &str)] = match self {
            Self::Claude => &[
                ("SessionStart", ""),
                ("PreToolUse", "Read|Write|Edit|MultiEdit|NotebookEdit|Bash|mcp__interlock__.*"),
                ("PostToolUse", "Write|Edit|MultiEdit|NotebookEdit|Bash"),
                ("PostToolUseFailure", "Write|Edit|MultiEdit|NotebookEdit|Bash"),
                ("PostToolBatch", ""),
                ("UserPromptSubmit", ""),
                ("SubagentStart", ""),
                ("SubagentStop", ""),
            ],
            Self::Codex => &[
                ("SessionStart", ""),
                ("PreToolUse", "^(Bash|apply_patch|mcp__interlock__.*)$"),
                ("PostToolUse", "^(Bash|apply_patch)$"),
                ("UserPromptSubmit", ""),
                ("Stop", ""),
                ("Interrupt", ""),
                ("SubagentStart", ""),
                ("SubagentStop", ""),
            ],
            Self::Gemini => &[
                ("SessionStart", ""),
                (
                    "BeforeTool",
                    "^(read_file|read_many_files|write_file|replace|run_shell_command|mcp_interlock_read)$",
                ),
                ("AfterTool", "^(write_file|replace|run_shell_command)$"),
                ("BeforeAgent", ""),
                ("AfterAgent", ""),
            ],
        };
        let quoted = printable::shell_word(as_text(program)?.as_bytes());
        let command = format!("{} hook {}", String::from_utf8_lossy(&quoted), self.code());
        let handler = match self {
            Self::Gemini => json!({
                "name": "interlock",
                "type": "command",
                "command": command + WHATEVER_HAPPENS,
                "timeout": hook::TIMEOUT.as_secs() * 1000,
            }),
            _ => {
                json!({ "type": "command", "command": command, "timeout": hook::TIMEOUT.as_secs() })
            }
        };
        let group = |event: &str, matcher: &str| {
            let mut handler = handler.clone();
            if event == "Interrupt" {
                handler["timeout"] = LONGEST_INTERRUPT_SECONDS.into();
            }
            if hook::worktree::EVENTS.contains(&event) {
                handler["timeout"] = hook::worktree::TIMEOUT.as_secs().into();
            }
            match matcher {
                "" => json!({ "hooks": [handler] }),
                _ => json!({ "matcher": matcher, "hooks": [handler] }),
            }
        };
        let optional =
            hook::worktree::EVENTS.map(|event| (event, "")).into_iter().filter(|_| makes_worktrees);
        Ok(events
            .iter()
            .copied()
            .chain(optional)
            .map(|(event, matcher)| (event, group(event, matcher)))
            .collect())
    }

    /// The program of a handler that is Interlock's, wherever that was installed.
    pub(super) fn program_of(self, handler: &Value) -> Option<PathBuf> {
        let command = handler["command"].as_str()?;
        match &shlex::split(command.strip_suffix(WHATEVER_HAPPENS).unwrap_or(command))?[..] {
            [program, hook, agent] if hook == "hook" && agent == self.code() => {
                Some(program.into()).filter(|program: &PathBuf| is_interlock(program))
            }
            _ => None,
        }
    }
}

pub(super) fn is_interlock(program: &Path) -> bool {
    program.ends_with("interlock") || crate::sys::host::program().is_ok_and(|own| own == program)
}

/// Settings are text.
pub(super) fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| {
        let message = format!("{} is not UTF-8, so no setting can name it", printable::path(path));
        Error::new(ErrorKind::Invalid, message, "Move it to a folder with another name.")
    })
}
