//! Two agents and a person in one checkout.
//!
//! The agents are scripts. Each of their commands runs between the two calls of the hook that a real
//! agent would make, and with the guarded `git` that its shell would have.

use serde_json::json;

use super::sandbox::Sandbox;
use crate::{Result, printable};

const PERSON: &str = "you";
/// Stands for the first word that the command before has printed.
const ID: &str = "ID";

const FILES: &str = r"printf 'let tax = 0;\n\nlet fee = 0;\n' > cart.js; echo '# Shop' > notes.md";

/// Who, the command, and its exit status. GNU's and BSD's `sed` agree on `-i` only with a suffix.
const STEPS: [(&str, &str, u8); 10] = [
    ("claude-1", "sed -i.bak 's/tax = 0/tax = 19/' cart.js && rm cart.js.bak", 0),
    ("codex-1", "sed -i.bak 's/fee = 0/fee = 5/' cart.js && rm cart.js.bak", 0),
    (PERSON, "echo 'Ask about coupons' >> notes.md", 0),
    (PERSON, "interlock blame cart.js", 0),
    ("codex-1", "git reset --hard", 77),
    ("claude-1", "git commit -qam 'Add the tax'", 0),
    ("codex-1", "git commit -qam 'Add the fee'", 0),
    ("codex-1", "rm notes.md", 0),
    (PERSON, "interlock history notes.md", 0),
    (PERSON, "interlock undo ID", 0),
];

/// Each commit has one line, and the person's work is back and uncommitted.
const ENDING: &str = r#"[ "$(git log -2 --format= --numstat | tr -d '\n\t')" = 11cart.js11cart.js ]
    [ "$(git diff --numstat | tr -d '\t')" = 10notes.md ]"#;

/// A command, and all that it printed.
pub(crate) struct Line {
    pub(crate) who: &'static str,
    pub(crate) command: String,
    pub(crate) output: String,
}

pub(super) fn play(sandbox: &Sandbox<'_>) -> Result<Vec<Line>> {
    sandbox.start_repository(FILES)?;
    let mut lines: Vec<Line> = Vec::new();
    for (who, command, status) in STEPS {
        let id = lines.last().and_then(|last| last.output.split(' ').next()).unwrap_or_default();
        let command = command.replace(ID, id);
        let script = format!("{{ {command}; }} 2>&1; [ $? = {status} ] || exit");
        let script = match who.split_once('-') {
            Some((agent, _)) => {
                let [before, after] = ["before_tool", "after_tool"].map(|event| {
                    let call = json!({
                        "version": 1,
                        "event": event,
                        "agent": agent,
                        "session": who,
                        "cwd": sandbox.folder.to_string_lossy(),
                        "tool": "shell",
                        "id": lines.len().to_string(),
                        "input": { "command": command },
                    });
                    let call = printable::pasteable(call.to_string());
                    format!("printf %s {call} | interlock hook generic >&2")
                });
                format!(
                    "export INTERLOCK_ACTOR={who}; eval \"$(interlock env --shell sh)\"\n{before}\n{script}\n{after}"
                )
            }
            None => script,
        };
        lines.push(Line { who, output: sandbox.step(&script)?, command });
    }
    sandbox.step(&format!("set -e; {ENDING}")).map(|_| lines)
}
